-- The columns of poisson.table/1, for a store that has no artifact yet.
SELECT
    '' AS artifact_id, '' AS event, '' AS condition, '' AS condition_hash, '' AS arm, '' AS metric,
    0::DOUBLE AS value, '' AS note, 0::DOUBLE AS level
WHERE false
