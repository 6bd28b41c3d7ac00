-- The episodes that a run holds already, so that a resume adds only the others.
SELECT config_hash, list(replicate_index) AS replicates, count(error) AS errored
FROM {{episodes}}
GROUP BY config_hash
