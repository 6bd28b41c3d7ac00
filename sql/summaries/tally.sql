-- One run, a row per condition: how many episodes ended in each event.
SELECT
    config_hash,
    any_value(config) AS config,
    max(horizon) AS horizon,
    min(case_id) AS first_case,
    max(case_id) AS last_case,
    count(*) AS rows,
    count(outcome) AS n,
    count_if(COLUMNS('^event_'))::BIGINT,
    -- Over replicates 0 to rows - 1, each once, every hash cancels but the first and the last.
    bit_xor(xor(hash(replicate_index - 1), hash(replicate_index))) <> xor(hash(-1::BIGINT), hash(rows - 1))
        AND (rows > 1 OR count(replicate_index) = 0) AS may_repeat
FROM (SELECT *, {{events}} FROM {{episodes}})
GROUP BY config_hash
ORDER BY config_hash
