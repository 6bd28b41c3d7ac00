"""From two runs to counts, and from counts to cells, levels and a verdict."""
