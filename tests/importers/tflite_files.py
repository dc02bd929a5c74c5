"""Small TensorFlow Lite files. Fields are numbered as in its schema."""

import flatbuffers
import numpy as np

FLOAT32, INT32, INT8 = 0, 2, 9
CODES = {"RELU": 19, "ABS": 101, "MATRIX_DIAG": 113, "QUANTIZE": 114}
CUSTOM = 32


def chain(operators, shape, dtype=FLOAT32, scales=None):
    """Unary operators, from the tensor `t0` on. A name that is not in CODES is a custom one."""
    b, count = flatbuffers.Builder(), len(operators)

    def table(offsets, numbers=None):
        b.StartObject(8)
        for field, offset in offsets.items():
            b.PrependUOffsetTRelativeSlot(field, offset, 0)
        for field, number in (numbers or {}).items():  # a byte reads the first of the four
            b.PrependInt32Slot(field, number, 0)
        return b.EndObject()

    def tables(offsets):
        b.StartVector(4, len(offsets), 4)
        for offset in reversed(offsets):
            b.PrependUOffsetTRelative(offset)
        return b.EndVector()

    def vector(*values, dtype=np.int32):
        return b.CreateNumpyVector(np.array(values, dtype))

    def tensor(index):
        fields = {0: vector(*shape), 3: b.CreateString(f"t{index}")}
        if scales:
            scale, zero_point = vector(scales[index], dtype=np.float32), vector(0, dtype=np.int64)
            fields[4] = table({2: scale, 3: zero_point})
        return table(fields, {1: dtype})

    def code(name):
        number = CODES.get(name, CUSTOM)
        return table({1: b.CreateString(name)} if number == CUSTOM else {}, {0: number, 3: number})

    tensors = tables([tensor(index) for index in range(count + 1)])
    steps = tables([table({1: vector(i), 2: vector(i + 1)}, {0: i}) for i in range(count)])
    main = table({0: tensors, 1: vector(0), 2: vector(count), 3: steps})
    fields = {1: tables([*map(code, operators)]), 2: tables([main]), 4: tables([table({})])}
    b.Finish(table(fields, {0: 3}), b"TFL3")
    return bytes(b.Output())
