-- The wanted conditions that hold several outcomes besides the compared events.
SELECT condition
FROM (
    SELECT config_hash, min(outcome) <> max(outcome) AS several
    FROM (
        SELECT config_hash, if(outcome IN ({{censored_before}}), '', outcome) AS outcome FROM {{before}}
        UNION ALL
        SELECT config_hash, if(outcome IN ({{censored_after}}), '', outcome) FROM {{after}}
    )
    WHERE outcome NOT IN ({{events}})
    GROUP BY config_hash
)
JOIN wanted USING (config_hash)
WHERE several
