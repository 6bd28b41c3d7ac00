-- Per wanted condition, the pairs with two different outcomes of which neither is a compared event.
SELECT condition, count(*) AS pairs
FROM {{before}} AS a
JOIN {{after}} AS b USING (config_hash, replicate_index)
JOIN wanted USING (config_hash)
WHERE a.outcome NOT IN ({{events}})
  AND b.outcome NOT IN ({{events}})
  AND if(a.outcome IN ({{censored_before}}), '', a.outcome) <> if(b.outcome IN ({{censored_after}}), '', b.outcome)
GROUP BY condition
