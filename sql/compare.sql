-- One table of a comparison that is made when it is asked for. `_comparison` gives a file, or `!` and a refusal.
CREATE MACRO IF NOT EXISTS _or_refuse(answer) AS if(answer ^@ '!', error(answer[2:]), answer);

CREATE MACRO {{name}}(before := 'previous', after := 'latest', {{settings}}) AS TABLE
SELECT *{{more}}
FROM read_parquet(
    _or_refuse(_comparison({{table}}, to_json(struct_pack(before := before, after := after, {{passed}}))::VARCHAR)),
    hive_partitioning = false
)
