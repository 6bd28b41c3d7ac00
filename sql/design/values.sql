-- The combinations of values that a run has in some columns, and how many episodes have each.
SELECT {{values}} sum({{weight}})::BIGINT AS episodes
FROM {{episodes}}
GROUP BY ALL
