-- How often each outcome occurs in one run.
SELECT outcome, count(*) AS episodes
FROM {{episodes}}
WHERE outcome IS NOT NULL
GROUP BY outcome
