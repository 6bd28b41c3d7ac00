"""The Poisson artifact format on disk, and DuckDB over it."""
