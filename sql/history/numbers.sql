-- The measured columns of one run's episodes that did not error.
SELECT config, {{columns}}
FROM {{episodes}}
WHERE outcome IS NOT NULL
