-- Episodes as seen by their condition's horizon. One that ran past it ends there, under the empty label.
SELECT
    episodes.config_hash,
    config,
    seed,
    replicate_index,
    CASE WHEN t > horizons.horizon THEN '' ELSE outcome END AS outcome,
    CASE WHEN t > horizons.horizon THEN horizons.horizon ELSE t END AS t,
    episodes.horizon,
    case_id,
    {{weight}} AS weight
FROM {{episodes}} AS episodes
LEFT JOIN horizons USING (config_hash)
