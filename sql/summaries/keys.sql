-- A run's `pair_by` keys, in an order that keeps each condition's together.
SELECT replicate_index
FROM {{episodes}}
GROUP BY replicate_index
ORDER BY min(hash(config_hash)), replicate_index
