-- The first episode key that occurs twice, or is missing, in the suspected conditions of one run.
SELECT config_hash, replicate_index
FROM {{episodes}}
WHERE config_hash IN (SELECT config_hash FROM suspects)
GROUP BY config_hash, replicate_index
HAVING count(*) > 1 OR replicate_index IS NULL
ORDER BY config_hash, replicate_index
LIMIT 1
