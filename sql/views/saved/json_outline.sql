-- What a JSON result says of itself, and every condition that it holds. What is missing or of another type is null.
WITH result AS (
    SELECT unnest(
        from_json(content, '{
            "schema": "VARCHAR",
            "verdict": "VARCHAR",
            "comparison_verdict": "VARCHAR",
            "threshold": "DOUBLE",
            "by_event": "MAP(VARCHAR, STRUCT(kind VARCHAR, cells STRUCT(config JSON)[]))",
            "coverage": [{"config": "JSON"}]
        }')
    )
    FROM read_text({{files}})
)

SELECT
    schema,
    coalesce(comparison_verdict, verdict) AS comparison_verdict,
    threshold,
    [(event.key, event.value.kind) FOR event IN map_entries(by_event)] AS events,
    [[cell.config FOR cell IN event.cells] FOR event IN map_values(by_event)] AS configs,
    [condition.config FOR condition IN coalesce(coverage, [])] AS covered
FROM result
