-- The values in a JSON file, unparsed: one a line, the items of an array, or a single object.
SELECT json
FROM read_json_objects(
    {{file}}, format = 'auto', compression = {{compression}}, maximum_object_size = {{most}}, hive_partitioning = false
)
