"""The public face: `Store`, the functions that need no store, and the results that they return."""
