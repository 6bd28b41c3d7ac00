-- The objects under one key of JSON results, as rows. Keys that an object lacks are null.
SELECT parse_path(filename)[-2] AS artifact_id, unnest(from_json(content, {{shape}}).{{key}}, max_depth := 2)
FROM {{results}}
