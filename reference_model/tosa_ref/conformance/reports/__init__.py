"""A run of `check` as text, JSON, JUnit XML or a page; shards as one run; `diff` as a page."""
