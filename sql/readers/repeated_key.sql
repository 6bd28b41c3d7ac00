-- An episode key that a run holds twice, if there is one.
SELECT config_hash, replicate_index
FROM {{episodes}}
GROUP BY ALL
HAVING count(*) > 1
ORDER BY ALL
LIMIT 1
