-- About one in 256 of each column's values, chosen by their hashes, so that every run chooses the same.
SELECT list(DISTINCT COLUMNS(*)) FILTER (COLUMNS(*) & 255 = 0)
FROM (SELECT {{hashes}} FROM {{episodes}})
