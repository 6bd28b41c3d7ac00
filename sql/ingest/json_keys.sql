-- The columns of a file of JSON records: every key of every record, however late it first appears.
SELECT DISTINCT unnest(json_keys(json)) AS name
FROM read_json_objects({{file}}, format = 'auto', hive_partitioning = false)
ORDER BY name
