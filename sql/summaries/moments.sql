-- For each of some columns of one run: how many finite values it has, and their mean and variance.
SELECT unnest([{{columns}}], recursive := true)
FROM (SELECT if(isfinite(COLUMNS('^kept_')::DOUBLE), COLUMNS('^kept_')::DOUBLE, NULL) FROM {{episodes}} WHERE outcome IS NOT NULL)
