-- A table held in memory, under the episode columns that a comparison reads.
SELECT
    conditions.config_hash,
    conditions.config,
    replicate_index AS seed,
    replicate_index,
    outcome::VARCHAR AS outcome,
    {{t}} AS t,
    {{horizon}} AS horizon,
    {{case_id}} AS case_id
FROM {{episodes}}
JOIN {{conditions}} AS conditions USING (condition)
