-- Both runs' episodes in the wanted conditions, side by side: each with its partner, or else by their order.
WITH a AS (SELECT condition, {{place}} AS place, {{before_columns}} FROM {{before}} JOIN wanted USING (config_hash)),
     b AS (SELECT condition, {{place}} AS place, {{after_columns}} FROM {{after}} JOIN wanted USING (config_hash))
FROM a FULL JOIN b USING (condition, place)
WHERE {{keep}}
ORDER BY condition, place
{{limit}}
