"""Showing what `check` and `diff` found, and merging the reports of shards."""
