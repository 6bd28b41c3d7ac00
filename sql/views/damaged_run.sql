-- Stands in `episodes` for a run that has lost its manifest or a part: only a query that includes the run fails.
SELECT {{run_id}} AS run_id, {{run_name}} AS run_name
FROM range(1)
WHERE error({{problem}} || repeat(' ', range))
