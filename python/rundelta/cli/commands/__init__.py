"""Each module defines one `command`, and imports engines only when it runs."""
