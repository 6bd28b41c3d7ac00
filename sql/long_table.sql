-- poisson.table/1: each cell as 24 rows, one per arm and metric.
-- The number `cell` stands for the four keys that come first: artifact_id, event, condition and condition_hash.
WITH metrics AS (
    SELECT
        cell, ci_level, mde_level, mde_rise_note, mde_fall_note,
        unnest(['a', 'b', 'a', 'b', 'a', 'b', 'a', 'a', 'a', 'b', 'b', 'b'] || repeat(['both'], 12)) AS arm,
        unnest([
            'n', 'n', 'events', 'events', 'rate', 'rate',
            'share', 'share_lo', 'share_hi', 'share', 'share_lo', 'share_hi',
            'delta', 'stat', 'p', 'q', 'q_holm', 'ci_lo', 'ci_hi',
            'mde_rise', 'mde_fall', 'mde_rise_verdict', 'mde_fall_verdict', 'p_min'
        ]) AS metric,
        unnest([
            n_a, n_b, events_a, events_b, rate_a, rate_b,
            share_a, share_a_lo, share_a_hi, share_b, share_b_lo, share_b_hi,
            delta, stat, p, q, q_holm, ci_lo, ci_hi,
            mde_rise, mde_fall, mde_rise_verdict, mde_fall_verdict, p_min
        ]) AS value
    FROM {{cells}}
)

SELECT
    cell,
    arm,
    metric,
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
