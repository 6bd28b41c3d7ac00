-- A row per rule of the format that a run's episodes break: how many do, and the first part that holds one.
WITH broken AS (
    SELECT
        _part,
        CASE
            WHEN run_id IS NULL OR config_hash IS NULL OR config IS NULL OR seed IS NULL
                OR replicate_index IS NULL OR meta IS NULL OR wall_time IS NULL OR backend_meta IS NULL
                THEN 'a required column is missing or null'
            WHEN run_id <> {{run_id}} THEN 'run_id names another run'
            WHEN replicate_index < 0 THEN 'replicate_index is negative'
            WHEN (outcome IS NULL) = (error IS NULL) THEN 'there is not exactly one of outcome and error'
            WHEN outcome = '' THEN 'the outcome is empty'
            WHEN error IS NOT NULL AND coalesce(t, horizon, confidence) IS NOT NULL
                THEN 'an error comes with t, horizon or confidence'
            WHEN outcome IS NOT NULL AND (t BETWEEN 0 AND horizon AND horizon > 0 AND NOT isnan(horizon)) IS NOT TRUE
                THEN 't is not between 0 and a positive horizon'
            WHEN confidence NOT BETWEEN 0 AND 1 THEN 'confidence is not between 0 and 1'
        END AS rule,
        hash(trace, trace_obs, case_id) AS unchecked  -- read all the same, so that a broken page shows
    FROM {{episodes}}
)

SELECT rule, count(*) AS episodes, parse_filename(min(_part)) AS part, bit_xor(unchecked)
FROM broken
GROUP BY rule
ORDER BY rule
