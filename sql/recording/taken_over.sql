-- The episodes that a sweep takes over from the run that it extends, but for those that it has already.
SELECT {{columns}}
FROM {{episodes}} AS source
ANTI JOIN (SELECT config_hash, unnest(replicates) AS replicate_index FROM {{stored}})
    USING (config_hash, replicate_index)
WHERE error IS NULL OR NOT {{retry_errors}}
