"""From the measures' tests to one verdict at one error rate. Nothing here asks which kind a measure is."""
