-- The first episode key that occurs twice in the suspected conditions of one run.
SELECT any_value(config) AS config, replicate_index
FROM {{episodes}}
WHERE config_hash IN (SELECT config_hash FROM suspects)
GROUP BY config_hash, replicate_index
HAVING count(*) > 1
ORDER BY config_hash, replicate_index
LIMIT 1
