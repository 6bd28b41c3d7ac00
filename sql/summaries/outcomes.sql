-- How often each outcome occurs in one run.
SELECT outcome, sum({{weight}})::BIGINT AS episodes
FROM {{episodes}}
WHERE outcome IS NOT NULL
GROUP BY outcome
