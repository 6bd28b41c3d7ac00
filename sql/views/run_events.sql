-- A row per whole, readable line of each run's events.jsonl. What follows the last newline is still being written.
WITH logs AS (
    SELECT
        parse_path(filename)[-2] AS run_id,
        {{run_name}} AS run_name,
        string_split(content::VARCHAR, '\x0A')[:-2] AS lines
    FROM read_blob({{logs}})
),

lines AS (
    SELECT run_id, run_name, generate_subscripts(lines, 1) AS line, unnest(lines) AS bytes
    FROM logs
),

events AS (
    SELECT *, TRY(decode(bytes::BLOB)::JSON) AS event FROM lines
)

SELECT
    run_id,
    run_name,
    line,
    TRY_CAST(event ->> 'at' AS TIMESTAMP) AS "at",
    event ->> 'kind' AS kind,
    event -> 'detail' AS detail
FROM events
WHERE kind IS NOT NULL AND CASE
    WHEN (event ->> 'schema') LIKE 'poisson.run-event/%' AND (event ->> 'schema') <> 'poisson.run-event/1'
    THEN error('run ' || run_id || ' logs ' || (event ->> 'schema') || ', and this rundelta reads poisson.run-event/1: upgrade rundelta')
    ELSE true
END
