-- One run as bit masks: a row per condition and block of 64 positions, a bit per episode.
-- Two runs then pair by joining blocks, and a count of pairs is a count of bits.
SELECT
    config_hash,
    position >> 6 AS block,
    any_value(config) AS config,
    max(horizon) AS horizon,
    min(case_id) AS first_case,
    max(case_id) AS last_case,
    count(*) AS rows,
    bit_or(place) AS present,
    bit_or(CASE WHEN outcome IS NOT NULL THEN place ELSE 0 END) AS ended,
    bit_or(CASE WHEN COLUMNS('^event_') THEN place ELSE 0 END),
    -- Imports store the key as the seed. Leaving those out, equal checksums hold whatever rows are missing.
    bit_xor(CASE WHEN seed <> replicate_index THEN hash(seed, replicate_index) ELSE 0 END) AS seeds
FROM (SELECT *, 1::UBIGINT << (position & 63)::UBIGINT AS place, {{events}} FROM {{episodes}})
GROUP BY config_hash, block
ORDER BY config_hash, block
