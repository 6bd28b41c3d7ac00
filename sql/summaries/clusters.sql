-- One run, a row per cluster and condition: how many episodes ended in each event.
SELECT
    kept_0::VARCHAR AS cluster,
    config_hash,
    sum({{weight}})::BIGINT AS rows,
    sum(if(outcome IS NULL, 0, {{weight}}))::BIGINT AS n,
    sum(if(COLUMNS('^event_'), {{weight}}, 0))::BIGINT
FROM (SELECT *, {{events}} FROM {{episodes}})
GROUP BY cluster, config_hash
