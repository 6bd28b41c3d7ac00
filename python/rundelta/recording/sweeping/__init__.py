"""Running a function over a grid, and recording it."""
