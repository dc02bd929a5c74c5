"""A run of `check` as text, JSON, JUnit XML or a page."""
