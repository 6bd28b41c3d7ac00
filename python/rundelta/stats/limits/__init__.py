"""Exact power and detection limits of Fisher's and McNemar's tests."""
