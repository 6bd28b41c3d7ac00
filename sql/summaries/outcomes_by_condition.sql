-- A row per wanted condition and outcome: how often each run ended in it.
SELECT condition, outcome, sum(a)::BIGINT AS ended_a, sum(b)::BIGINT AS ended_b
FROM (
    SELECT config_hash, outcome, {{weight_before}} AS a, 0 AS b FROM {{before}} WHERE outcome NOT IN ({{censored_before}})
    UNION ALL
    SELECT config_hash, outcome, 0, {{weight_after}} FROM {{after}} WHERE outcome NOT IN ({{censored_after}})
)
JOIN wanted USING (config_hash)
GROUP BY condition, outcome
