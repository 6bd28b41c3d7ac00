-- The objects at one path of JSON results, as rows. Keys that a result lacks are null.
SELECT artifact_id, unnest(from_json(object, {{shape}}))
FROM (
    SELECT parse_path(filename)[-2] AS artifact_id, unnest(json_extract(content, {{path}})) AS object
    FROM read_text({{files}})
)
