"""Saved results in the Poisson artifact format: saving, reading back and verifying."""
