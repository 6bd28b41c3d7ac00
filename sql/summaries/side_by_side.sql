-- The wanted conditions' episodes, a row per replicate.
SELECT
    condition,
    replicate_index,
    a.condition IS NOT NULL AS present_a,
    b.condition IS NOT NULL AS present_b,
    a.outcome AS outcome_a,
    b.outcome AS outcome_b,
    a.t AS t_a,
    b.t AS t_b
FROM (SELECT * FROM {{before}} JOIN wanted USING (config_hash)) AS a
FULL JOIN (SELECT * FROM {{after}} JOIN wanted USING (config_hash)) AS b USING (condition, replicate_index)
ORDER BY condition, replicate_index
