-- poisson.table/1: a row per cell, arm and metric. A rate has the format's 24 rows.
-- A mean or a quantile has its `value` in place of `rate`, and no events or shares.
WITH keyed AS (
    SELECT
        *,
        -- The table spells non-ASCII text as it is, where runs escape it. Numbers keep their spelling.
        CASE
            WHEN NOT contains(config, '\u') THEN config
            ELSE array_to_string([
                if(piece LIKE '"%', json(piece)::VARCHAR, piece)
                FOR piece IN regexp_extract_all(config, '"(?:[^"\\]|\\.)*"|[^"]+')
            ], '')
        END AS condition
    FROM {{cells}}
),

metrics AS (
    SELECT
        artifact_id, event, condition, config_hash, ci_level, mde_level, mde_rise_note, mde_fall_note,
        value_unit = 'number' AS is_number,
        unnest(['a', 'b', 'a', 'b', 'a', 'b', 'a', 'a', 'a', 'b', 'b', 'b'] || repeat(['both'], 12)) AS arm,
        unnest([
            'n', 'n', 'events', 'events', 'rate', 'rate',
            'share', 'share_lo', 'share_hi', 'share', 'share_lo', 'share_hi',
            'delta', 'stat', 'p', 'q', 'q_holm', 'ci_lo', 'ci_hi',
            'mde_rise', 'mde_fall', 'mde_rise_verdict', 'mde_fall_verdict', 'p_min'
        ]) AS metric,
        unnest([
            n_a, n_b, events_a, events_b, if(is_number, value_a, rate_a), if(is_number, value_b, rate_b),
            share_a, share_a_lo, share_a_hi, share_b, share_b_lo, share_b_hi,
            delta, stat, p, q, q_holm, ci_lo, ci_hi,
            mde_rise, mde_fall, mde_rise_verdict, mde_fall_verdict, p_min
        ]) AS value
    FROM keyed
)

SELECT
    artifact_id,
    event,
    condition,
    config_hash AS condition_hash,
    arm,
    if(is_number AND metric = 'rate', 'value', metric) AS metric,
    value,
    CASE
        WHEN value IS NOT NULL THEN NULL
        WHEN metric = 'mde_rise' THEN mde_rise_note
        WHEN metric = 'mde_fall' THEN mde_fall_note
        WHEN metric LIKE 'share%' THEN 'no episode with an outcome'
        ELSE 'not computed'
    END AS note,
    CASE
        WHEN metric LIKE 'share%' THEN 0.95::DOUBLE
        WHEN metric IN ('ci_lo', 'ci_hi') THEN ci_level
        WHEN metric IN ('mde_rise', 'mde_fall') THEN mde_level
    END AS level
FROM metrics
WHERE NOT (is_number AND (metrics.metric IN ('events', 'stat') OR metrics.metric LIKE 'share%'))
