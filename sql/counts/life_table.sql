-- A row per wanted condition and time: how each run's episodes ended there.
WITH endings AS (
    SELECT config_hash, t, outcome, false AS is_after, outcome IN ({{censored_before}}) AS censored FROM {{before}}
    UNION ALL
    SELECT config_hash, t, outcome, true, outcome IN ({{censored_after}}) FROM {{after}}
),

flagged AS (
    SELECT condition, t, is_after, true AS is_ended, censored AS is_censored, {{events}}
    FROM endings JOIN wanted USING (config_hash)
    WHERE outcome IS NOT NULL
)

SELECT
    condition,
    t,
    count_if(COLUMNS('^is_(ended|censored|event_\d+)$') AND NOT is_after)::INTEGER AS 'a_\1',
    count_if(COLUMNS('^is_(ended|censored|event_\d+)$') AND is_after)::INTEGER AS 'b_\1'
FROM flagged
GROUP BY condition, t
