-- Episodes with a position for their key. Hashes and seeds lie far apart, and would each take a block.
-- A key that is not listed has no partner, and gets the sign bit, which no listed position has.
SELECT episodes.*, coalesce(keys.position::BIGINT, replicate_index | -9223372036854775808) AS position
FROM {{episodes}} AS episodes
LEFT JOIN keys USING (replicate_index)
