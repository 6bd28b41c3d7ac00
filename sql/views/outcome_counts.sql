-- A row per run, condition and outcome. Errored episodes have a null outcome.
SELECT run_id, run_name, {{axes}} outcome, episodes, config_hash, config
FROM (
    SELECT run_id, run_name, config_hash, outcome, any_value(config) AS config, count(*) AS episodes
    FROM ({{episodes}})
    GROUP BY run_id, run_name, config_hash, outcome
)
