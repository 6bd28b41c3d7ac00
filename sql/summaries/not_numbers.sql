-- A value of a text column that is no number, truth value or blank, among episodes that did not error.
SELECT min(text)
FROM (SELECT trim(kept_0::VARCHAR) AS text FROM {{episodes}} WHERE outcome IS NOT NULL)
WHERE try_cast(text AS DOUBLE) IS NULL AND lower(text) NOT IN ('true', 'false', '', 'na', 'n/a', 'null', '<na>', '#n/a')
