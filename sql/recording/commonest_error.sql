-- The commonest way that a run's episodes errored. A traceback's last line names its cause.
SELECT string_split(error, chr(10))[-1] AS cause
FROM {{episodes}}
WHERE error IS NOT NULL
GROUP BY cause
ORDER BY count(*) DESC, cause
LIMIT 1
