-- Per wanted condition, 1 if it holds several outcomes besides the compared events, else 0.
SELECT condition, (min(outcome) <> max(outcome))::BIGINT AS several
FROM (
    SELECT config_hash, if(outcome IN ({{censored_before}}), '', outcome) AS outcome FROM {{before}}
    UNION ALL
    SELECT config_hash, if(outcome IN ({{censored_after}}), '', outcome) FROM {{after}}
)
JOIN wanted USING (config_hash)
WHERE outcome NOT IN ({{events}})
GROUP BY condition
