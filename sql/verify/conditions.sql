-- A row per rule of the format that a run's conditions break: how many do, and the first one's config.
WITH conditions AS (
    SELECT
        config,
        CASE
            WHEN config_hash <> sha256(config)[:16] THEN 'config_hash is not the digest of config'
            WHEN NOT json_valid(config) OR NOT starts_with(config, '{') THEN 'config is not a JSON object'
            WHEN len(list_distinct(list(replicate_index))) < count(replicate_index) THEN 'a replicate is stored twice'
        END AS rule
    FROM {{episodes}}
    GROUP BY config_hash, config
)

SELECT rule, count(*) AS conditions, min(config)[:200] AS config
FROM conditions
WHERE rule IS NOT NULL
GROUP BY rule
ORDER BY rule
