-- A row per fact in each Plan and Run, as the documents stood when the view was made.
WITH facts AS (
    SELECT run_id, run_name, attempt, document, digest, unnest(facts) AS fact
    FROM (
        SELECT unnest(
            from_json({{documents}}, '[{
                "run_id": "VARCHAR",
                "run_name": "VARCHAR",
                "attempt": "BIGINT",
                "document": "VARCHAR",
                "digest": "VARCHAR",
                "facts": [["VARCHAR"]]
            }]'),
            max_depth := 2
        )
    )
)

SELECT
    run_id,
    run_name,
    attempt,
    document,
    fact[1] AS kind,
    fact[2] AS name,
    fact[3] AS value,
    CASE WHEN kind IN ('parameter', 'metric') THEN TRY_CAST(value AS DOUBLE) END AS number,
    fact[4] AS origin,
    fact[5] AS note,
    digest
FROM facts
