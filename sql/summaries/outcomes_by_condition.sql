-- A row per wanted condition and outcome: how often each run ended in it.
SELECT condition, outcome, count_if(NOT is_after)::BIGINT AS ended_a, count_if(is_after)::BIGINT AS ended_b
FROM (
    SELECT config_hash, outcome, false AS is_after FROM {{before}} WHERE outcome NOT IN ({{censored_before}})
    UNION ALL
    SELECT config_hash, outcome, true FROM {{after}} WHERE outcome NOT IN ({{censored_after}})
)
JOIN wanted USING (config_hash)
GROUP BY condition, outcome
