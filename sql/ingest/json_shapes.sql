-- The sets of keys that a file's records have. All are read, as a key may first appear in the last.
SELECT starts_with(json, '{') AS is_object, json_keys(json) AS keys, count(*) AS records, sum(strlen(json)) AS bytes
FROM ({{records}})
GROUP BY ALL
