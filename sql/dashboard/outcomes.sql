-- One run in one row: its conditions, its episodes without an outcome, and a map from outcome to episodes.
SELECT
    count(DISTINCT config_hash) AS conditions,
    count(*) - count(outcome) AS errored,
    histogram(outcome) AS outcomes
FROM {{episodes}}
