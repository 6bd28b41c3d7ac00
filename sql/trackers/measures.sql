-- Statistics of the kept columns, each over its finite values in the episodes that did not error.
WITH numbers AS (
    SELECT TRY_CAST(COLUMNS('^kept_\d+$') AS DOUBLE) FROM {{episodes}} WHERE outcome IS NOT NULL
),

finite AS (
    SELECT CASE WHEN isfinite(COLUMNS(*)) THEN COLUMNS(*) END AS '\0' FROM numbers
)

SELECT {{statistics}} FROM finite
