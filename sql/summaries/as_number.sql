-- A measured column's value, and its text where that is no number, truth value or blank.
-- Text may be numbers that were kept in their own spelling, such as 0.50.
coalesce(
    number_{{at}},
    CASE lower(text_{{at}}) WHEN 'true' THEN 1 WHEN 'false' THEN 0 ELSE try_cast(text_{{at}} AS DOUBLE) END
) AS kept_{{at}},
CASE
    WHEN lower(text_{{at}}) NOT IN ('true', 'false', '', 'na', 'n/a', 'null', '<na>', '#n/a')
        AND try_cast(text_{{at}} AS DOUBLE) IS NULL
    THEN text_{{at}}
END AS stray_{{at}}
