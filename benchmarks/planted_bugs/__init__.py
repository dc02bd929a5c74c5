"""Bugs that a backend could have, planted in our operators, to score a suite of test vectors.

    python -m benchmarks.planted_bugs SUITE [SUITE ...]

To add bugs, add a module whose name starts with `bugs_`, and use the helpers in `planting`.
"""
