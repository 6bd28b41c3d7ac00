-- Every member of each record, as text. Looking a key up walks the record, which is too slow for thousands of keys.
SELECT json_keys(json) AS keys, json_extract_string(json, '$.*') AS cells
FROM ({{records}})
