-- Whether a list of tags holds this one, or a lone value is it.
CREATE MACRO has(tags, tag) AS list_contains(
    list_append(
        json_extract_string(try_cast(tags::VARCHAR AS JSON), '$[*]'),
        regexp_replace(tags::VARCHAR, '\.0$', '')
    ),
    tag
)
