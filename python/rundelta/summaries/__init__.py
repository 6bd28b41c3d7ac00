"""The only code that sees episodes: the queries in sql/summaries turn runs into per-condition arrays."""
