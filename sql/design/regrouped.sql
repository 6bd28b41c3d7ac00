-- A run's episodes in new conditions. Those whose values `groups` does not list were filtered out.
SELECT episodes.* {{hidden}} REPLACE (
    {{conditions}}.config_hash AS config_hash,
    {{conditions}}.config AS config,
    {{index}} AS replicate_index,
    {{seed}} AS seed
)
FROM {{episodes}} AS episodes
{{join}}
