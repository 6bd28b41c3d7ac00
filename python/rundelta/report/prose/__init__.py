"""The result in words, for a reader who knows no statistics."""
