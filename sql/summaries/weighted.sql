-- As tally.sql, for a table of counts, whose rows each stand for `weight` episodes.
SELECT
    config_hash,
    any_value(config) AS config,
    max(horizon) AS horizon,
    min(case_id) AS first_case,
    max(case_id) AS last_case,
    sum(weight)::BIGINT AS rows,
    sum(if(outcome IS NULL, 0, weight))::BIGINT AS n,
    sum(if(COLUMNS('^event_'), weight, 0))::BIGINT,
    false AS may_repeat
FROM (SELECT *, {{events}} FROM {{episodes}})
GROUP BY config_hash
ORDER BY config_hash
