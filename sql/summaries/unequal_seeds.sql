-- A pair, in the suspected conditions, whose two episodes had different seeds.
SELECT config_hash, replicate_index
FROM {{before}} AS a
JOIN {{after}} AS b USING (config_hash, replicate_index)
WHERE config_hash IN (SELECT config_hash FROM suspects)
  AND a.outcome IS NOT NULL AND b.outcome IS NOT NULL AND a.seed <> b.seed
LIMIT 1
