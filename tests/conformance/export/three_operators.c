/* A bench as a user would write one: ADD of int32, CLAMP of int8 and RECIPROCAL of fp32.
 * Its first argument names an operator to break. With a second, it prints its results as hex. */
#include <stdio.h>
#include <string.h>

#include "tosa_test.h"

static union { int8_t int8[1 << 16]; int32_t int32[1 << 16]; float fp32[1 << 16]; } result;

/* The element of an operand that is broadcast to the output's element `index`. */
static size_t source(const tosa_tensor *operand, const tosa_tensor *output, size_t index)
{
    size_t found = 0, stride = 1;
    for (size_t axis = output->rank; axis--; index /= output->shape[axis]) {
        found += index % output->shape[axis] % operand->shape[axis] * stride;
        stride *= operand->shape[axis];
    }
    return found;
}

static void run(const tosa_operator *op, int is_broken)
{
    const tosa_tensor *output = op->outputs[0];
    for (size_t i = 0; i < output->count; i++) {
        if (!strcmp(op->op, "ADD")) {
            const int32_t *a = op->inputs[0]->data, *b = op->inputs[1]->data;
            size_t j = is_broken ? i % op->inputs[1]->count : source(op->inputs[1], output, i);
            result.int32[i] = (int32_t)((int64_t)a[source(op->inputs[0], output, i)] + b[j]);
        } else if (!strcmp(op->op, "CLAMP")) {
            int64_t x = ((const int8_t *)op->inputs[0]->data)[i];
            int64_t low = tosa_find(op, "min_val")->integers[0] + is_broken;
            int64_t high = tosa_find(op, "max_val")->integers[0];
            result.int8[i] = (int8_t)(x < low ? low : x > high ? high : x);
        } else {
            float y = 1 / ((const float *)op->inputs[0]->data)[i];
            result.fp32[i] = is_broken && y == 0 ? 0.0f : y; /* it loses the sign of a zero */
        }
    }
}

int main(int argc, char **argv)
{
    const void *results[] = {&result};
    size_t passed = 0;
    for (size_t t = 0; t < tosa_test_count; t++) {
        const tosa_test *test = tosa_tests[t];
        const tosa_tensor *output = test->outputs[0].tensor;
        tosa_fault fault;
        run(test->operators, argc > 1 && !strcmp(argv[1], test->operators->op));
        if (argc > 2) {
            printf("%s/%s.hex", test->name, test->outputs[0].stem);
            for (size_t i = 0; i < output->count; i++)
                printf(" %llx", (unsigned long long)tosa_word(output->type, &result, i));
            printf("\n");
        } else if (tosa_check(test, results, &fault) == TOSA_PASS) {
            passed++;
        } else {
            printf("%s %zu\n", test->name, fault.element);
        }
    }
    return argc <= 2 && passed != tosa_test_count;
}
