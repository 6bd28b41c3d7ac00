-- Stands in `episodes` for a run whose manifest cannot be read: only a query that includes the run fails.
SELECT {{run_id}} AS run_id, {{run_id}} AS run_name
FROM range(1)
WHERE error({{problem}} || repeat(' ', range))
