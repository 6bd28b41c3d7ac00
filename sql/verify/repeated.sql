-- The first episode key that occurs twice.
SELECT config, replicate_index
FROM ({{episodes}})
GROUP BY ALL
HAVING count(*) > 1
ORDER BY ALL
LIMIT 1
