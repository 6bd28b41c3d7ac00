-- One Parquet table of many artifacts. The id comes from the path, so a filter on it opens no other's file.
SELECT parse_path(artifact_id)[-2] AS artifact_id, {{columns}}
FROM read_parquet({{files}}, hive_partitioning = false, filename = 'artifact_id')
