-- A row per episode, with the axes as typed columns.
-- A run's id and name come from the part's path, so a filter on either opens no other run's files.
SELECT
    parse_path(_part)[-3] AS run_id,
    url_decode(split_part(split_part({{names}}, '/' || parse_path(_part)[-3] || '\', 2), '/', 1)) AS run_name,
    {{axes}}
    * EXCLUDE (run_id, _part)
FROM {{parts}}
