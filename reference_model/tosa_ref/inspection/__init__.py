"""The summary and the listing that `inspect` prints."""
