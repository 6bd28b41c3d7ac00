-- Episodes with a position for their key. Hashes and seeds lie far apart, and would each take a block.
-- A key that is not listed has no partner, and goes below zero, where no key is.
SELECT episodes.*, coalesce(keys.position::BIGINT, ~replicate_index) AS position
FROM {{episodes}} AS episodes
LEFT JOIN keys USING (replicate_index)
