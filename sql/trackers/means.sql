-- The mean of each kept column, over its finite values in the episodes that did not error.
-- A FILTER would not do: it asks every column to be finite at once.
SELECT favg(CASE WHEN isfinite(COLUMNS(*)) THEN COLUMNS(*) END)
FROM (SELECT TRY_CAST(COLUMNS('^kept_\d+$') AS DOUBLE) FROM {{episodes}} WHERE outcome IS NOT NULL)
