"""Speed as ratios: each module times one feature beside its best alternative."""
