-- The numbers of one run's episodes that did not error, by condition and key.
SELECT conditions.index::BIGINT AS condition, replicate_index AS key, {{columns}}
FROM (SELECT *, {{numbers}} FROM {{episodes}} WHERE outcome IS NOT NULL)
JOIN {{conditions}} AS conditions USING (config_hash)
