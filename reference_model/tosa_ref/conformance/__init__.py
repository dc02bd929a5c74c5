"""Judging results by the specification, and testing backends with that judgement."""
