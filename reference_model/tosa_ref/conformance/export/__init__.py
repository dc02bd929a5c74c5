"""A suite in the form that a testbench takes: C, raw bytes, hex or MLIR.

export_suite(find_tests("suite"), "out", "c")

`bundle` works out what a bench needs of one test, with the `limits` that the judge would apply.
`c_source` or `data_files` gives that a format, and `folder` puts it in place.
"""

from tosa_ref.conformance.export.suite import FORMATS, Outcome, export_suite

__all__ = ["FORMATS", "Outcome", "export_suite"]
