-- How many episodes of each run ended in each way, per wanted condition and time.
-- An ending is 0 for censored, 1 for an outcome that is not compared, and from 2 for the events.
SELECT
    0::TINYINT AS arm, condition, t,
    CASE WHEN outcome IN ({{censored_before}}) THEN 0 {{events}} ELSE 1 END::TINYINT AS ending,
    sum({{weight_before}})::BIGINT AS episodes
FROM {{before}} JOIN wanted USING (config_hash)
WHERE outcome IS NOT NULL
GROUP BY condition, t, ending

UNION ALL

SELECT
    1::TINYINT, condition, t,
    CASE WHEN outcome IN ({{censored_after}}) THEN 0 {{events}} ELSE 1 END::TINYINT AS ending,
    sum({{weight_after}})::BIGINT
FROM {{after}} JOIN wanted USING (config_hash)
WHERE outcome IS NOT NULL
GROUP BY condition, t, ending
