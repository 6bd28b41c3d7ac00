-- The numbers of one run's episodes that did not error, by condition and key.
SELECT condition, replicate_index AS key, {{columns}}
FROM {{episodes}}
JOIN wanted USING (config_hash)
WHERE outcome IS NOT NULL
