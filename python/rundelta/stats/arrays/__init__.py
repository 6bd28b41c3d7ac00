"""What every kernel is built from: checked arguments, distinct rows, blocks, segments and searches."""
