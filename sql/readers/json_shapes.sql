-- The sets of keys that a file's records have. All are read, as a key may first appear in the last.
SELECT is_object, any_value(keys) AS keys, count(*) AS records, sum(bytes) AS bytes
FROM (SELECT starts_with(json, '{') AS is_object, json_keys(json) AS keys, strlen(json) AS bytes FROM ({{records}}))
GROUP BY is_object, hash(keys)  -- grouping by the lists themselves is much slower
