-- A row per run and shape of `meta`: its keys, and the JSON type of each.
-- A whole number past 63 bits is an id, which only text holds exactly.
SELECT DISTINCT
    parse_path(_part)[-3],
    json_keys(meta),
    CASE
        WHEN regexp_matches(meta, ': ?-?[0-9]{19}') THEN [
            if(regexp_full_match(value, '-?[0-9]+') AND TRY_CAST(value::VARCHAR AS BIGINT) IS NULL, 'VARCHAR', json_type(value))
            FOR value IN json_extract(meta, '$.*')
        ]
        ELSE json_type(meta, '$.*')
    END
FROM {{episodes}}
WHERE meta <> '{}' AND starts_with(meta, '{') AND json_valid(meta)
