-- Episodes by run, condition and outcome, which is null for an error and empty past the horizon.
SELECT run, config, may_repeat, unnest(outcomes, recursive := true)
FROM (
    SELECT
        {{run}} AS run,
        config,
        count(DISTINCT replicate_index) < count(*) OR count(config_hash) < count(*) AS may_repeat,
        list_append(
            map_entries(histogram(CASE WHEN t > {{horizon}} AND outcome IS NOT NULL THEN '' ELSE outcome END)),
            {'key': NULL, 'value': (count(*) - count(outcome))::UBIGINT}
        ) AS outcomes
    FROM {{episodes}}
    GROUP BY ALL
)
