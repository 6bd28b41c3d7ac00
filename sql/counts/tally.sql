-- One run, a row per condition: how many episodes ended in each event.
WITH tally AS (
    SELECT
        config_hash,
        any_value(config) AS config,
        max(horizon) AS horizon,
        min(case_id) AS first_case,
        max(case_id) AS last_case,
        count(*) AS rows,
        count(outcome) AS n,
        count_if(COLUMNS('^event_'))::BIGINT,
        bit_xor(hash(replicate_index)) AS replicates
    FROM (SELECT *, {{events}} FROM {{episodes}})
    GROUP BY config_hash
),

-- The same checksum for replicates 0 to rows - 1. A condition that matches it has no repeated key.
numbered AS (
    SELECT range + 1 AS rows, bit_xor(hash(range)) OVER (ORDER BY range) AS replicates
    FROM (SELECT unnest(range(max(rows))) AS range FROM tally)
)

SELECT tally.* EXCLUDE (replicates), tally.replicates <> numbered.replicates AS may_repeat
FROM tally JOIN numbered USING (rows)
ORDER BY config_hash
