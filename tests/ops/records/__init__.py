"""One record for each operator: its oracle, samples, illegal cases and unpredictable cases.

To test a new operator, add its record to the RECORDS of its chapter's module.
"""

from tests.ops.records import (
    conversion,
    data_layout,
    elementwise,
    graphs,
    image,
    reduction,
    separate_scales,
    shapes,
    tensor_ops,
)

_MODULES = (
    tensor_ops,
    elementwise,
    reduction,
    data_layout,
    image,
    conversion,
    graphs,
    shapes,
    separate_scales,
)
RECORDS = {record.op: record for module in _MODULES for record in module.RECORDS}


def check(case, *arguments, **options):
    return RECORDS[case.op].check(case, *arguments, **options)
