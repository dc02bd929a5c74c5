"""Running a suite of tests on a backend, and judging what it does with each."""
