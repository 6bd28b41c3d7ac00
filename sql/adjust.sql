-- The rows of a table, view or WITH clause, in their order, with `p` adjusted within each `family`.
-- A window over lists would hand every row a copy of its family, so each family is folded and unfolded once.
CREATE MACRO adjust(source, p, family := NULL) AS TABLE
WITH _numbered AS MATERIALIZED (
    SELECT row_number() OVER () AS _row, p::DOUBLE AS _p, family AS _family, *
    FROM query_table(source)
),
_adjusted AS (
    SELECT unnest(list(_row ORDER BY _row)) AS _row,
           unnest(benjamini_hochberg(list(_p ORDER BY _row))) AS q,
           unnest(holm(list(_p ORDER BY _row))) AS q_holm
    FROM _numbered
    GROUP BY _family
)
SELECT * EXCLUDE (_row)
-- An earlier q goes, or a filter on that name would quietly read it.
FROM (SELECT COLUMNS(lambda name: lower(name) NOT IN ('_p', '_family', 'q', 'q_holm')) FROM _numbered)
JOIN _adjusted USING (_row)
ORDER BY _row
