-- Some columns of a file of JSON records, as text, so that no id is rounded or read as a date.
SELECT {{cells}}
FROM (SELECT json_extract_string(json, [{{pointers}}]) AS cells FROM ({{records}}))
