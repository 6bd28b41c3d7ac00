-- One run of a group. Its replicates get numbers that no other run's have.
SELECT
    config_hash, config, seed, outcome, t, horizon, case_id,
    (hash(replicate_index, {{run}}) >> 1)::BIGINT AS replicate_index
    {{kept}}
FROM {{episodes}}
