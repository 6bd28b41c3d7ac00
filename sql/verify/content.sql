-- A digest of a run's episodes that depends neither on their order nor on the run's id.
SELECT count(*), sum(hash(config, replicate_index, seed, outcome, t, horizon, meta, error, case_id))
FROM {{episodes}}
