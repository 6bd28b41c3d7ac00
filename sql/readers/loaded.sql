-- A table held in memory, under the episode columns that a comparison reads.
SELECT
    config_hash,
    config,
    replicate_index AS seed,
    replicate_index,
    outcome,
    {{t}} AS t,
    {{horizon}} AS horizon,
    {{case_id}} AS case_id{{more}}
FROM {{episodes}}
