-- Cells out of JSON results, with their shares made flat. In the format's own results, Holm's test is what counts.
WITH events AS (
    SELECT
        parse_path(filename)[-2] AS artifact_id,
        unnest(map_values(from_json(content, {{shape}}).by_event), max_depth := 2)
    FROM {{results}}
),

cells AS (
    SELECT artifact_id, event, unnest(cells, max_depth := 2)
    FROM events
)

SELECT
    * REPLACE (coalesce(counted, holm) AS counted, share_a.value AS share_a, share_b.value AS share_b),
    share_a.lo AS share_a_lo,
    share_a.hi AS share_a_hi,
    share_b.lo AS share_b_lo,
    share_b.hi AS share_b_hi
FROM cells
