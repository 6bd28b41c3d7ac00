"""Results as text, Markdown, charts and pages. It draws numbers and computes none."""
