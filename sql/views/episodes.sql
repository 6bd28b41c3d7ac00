-- A row per episode, with the axes and the kept columns as typed columns.
-- A run's id and name come from the part's path, so a filter on either opens no other run's files.
SELECT
    parse_path(_part)[-3] AS run_id,
    {{run_name}} AS run_name,
    {{axes}}
    {{stored}}
    {{kept}}
FROM {{parts}}
