-- A row per saved comparison or check, oldest first, as the descriptors stood when the view was made.
SELECT unnest(
    from_json({{artifacts}}, '[{
        "artifact_id": "VARCHAR",
        "kind": "VARCHAR",
        "verdict": "VARCHAR",
        "before_id": "VARCHAR",
        "after_id": "VARCHAR",
        "before_name": "VARCHAR",
        "after_name": "VARCHAR",
        "created_at": "TIMESTAMP",
        "is_current": "BOOLEAN",
        "method": "VARCHAR",
        "sentence": "VARCHAR",
        "settings": "JSON",
        "tables_only": "BOOLEAN",
        "tool": "VARCHAR",
        "tool_version": "VARCHAR",
        "folder": "VARCHAR",
        "problem": "VARCHAR"
    }]'),
    max_depth := 2
)
