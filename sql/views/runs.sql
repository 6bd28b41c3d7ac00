-- A row per run, oldest first, as the manifests stood when the view was made.
SELECT * EXCLUDE (tags) {{tags}}
FROM (
    SELECT unnest(
        from_json({{runs}}, '[{
            "run_id": "VARCHAR",
            "name": "VARCHAR",
            "status": "VARCHAR",
            "created_at": "TIMESTAMP",
            "target_id": "VARCHAR",
            "backend": "VARCHAR",
            "t_unit": "VARCHAR",
            "run_salt": "VARCHAR",
            "axes": "VARCHAR[]",
            "successes": "VARCHAR[]",
            "failures": "VARCHAR[]",
            "problem": "VARCHAR",
            "tags": "JSON"
        }]'),
        recursive := true
    )
)
