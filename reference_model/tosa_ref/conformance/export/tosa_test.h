/* Tests from `tosa-ref export`, and a judge for their results.
 *
 * It is C99, and needs no allocation and no library. Floats are compared by their bits; only the
 * statistics of a dot product take arithmetic in double.
 */
#ifndef TOSA_TEST_H
#define TOSA_TEST_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* An array has one entry for each element, in row-major order, of the C type on the right. */
typedef enum {
    TOSA_BOOL,                           /* uint8_t; any but 0 is true */
    TOSA_INT4, TOSA_INT8, TOSA_MXINT8,   /* int8_t */
    TOSA_INT16,                          /* int16_t */
    TOSA_INT32,                          /* int32_t */
    TOSA_INT48, TOSA_INT64, TOSA_SHAPE,  /* int64_t */
    TOSA_FP32,                           /* float */
    TOSA_FP16, TOSA_BF16,                /* uint16_t, with its bits */
    TOSA_FP8E4M3, TOSA_FP8E5M2, TOSA_FP8UE8M0,
    TOSA_FP6E2M3, TOSA_FP6E3M2, TOSA_FP4E2M1  /* uint8_t, with its bits at the low end */
} tosa_type;

typedef struct tosa_tensor {
    const char *name;
    tosa_type type;
    size_t rank;
    const int64_t *shape;
    size_t count;                     /* of elements */
    const void *data;                 /* of an input or constant; a variable's first value */
    const struct tosa_tensor *scales; /* of block-scaled values */
    int is_variable;
} tosa_tensor;

/* It has one of `integers`, `number` and `text`. */
typedef struct {
    const char *name;
    size_t count;
    const int64_t *integers; /* a flag, an integer, a list or bytes */
    const double *number;    /* a limit of a float CLAMP */
    const char *text;        /* a mode, a type or a name */
} tosa_attribute;

typedef struct {
    const char *op; /* such as "CONV2D" */
    size_t input_count, output_count, attribute_count;
    const tosa_tensor *const *inputs;
    const tosa_tensor *const *outputs;
    const tosa_attribute *attributes;
} tosa_operator;

typedef struct {
    const tosa_tensor *tensor;
    const char *stem;     /* of its file, for `tosa-ref check --results` */
    const void *expected; /* one right result */
} tosa_output;

/* A float that is one of these passes just if that bit is set in its element of `special`. */
enum {
    TOSA_PLUS_ZERO = 1, TOSA_MINUS_ZERO = 2, TOSA_PLUS_INF = 4, TOSA_MINUS_INF = 8, TOSA_NAN = 16
};

typedef struct {
    const void *low, *high; /* any other value must lie between these */
    const int8_t *special;
    int is_unsigned;
    const double *reference, *unit; /* if the errors of the whole tensor have limits too */
    double max_sum, max_squares;
} tosa_limits;

typedef enum {
    TOSA_RESULTS,
    TOSA_REJECTION, /* the graph is illegal */
    TOSA_ANYTHING   /* it is unpredictable as well */
} tosa_expect;

typedef struct {
    const char *name;
    tosa_expect expect;
    const char *undecided; /* why its limits can fail a result but not pass one; or NULL */
    size_t input_count, operator_count, output_count, limit_set_count;
    const tosa_tensor *const *inputs;
    const tosa_operator *operators; /* in running order, without the constants */
    const tosa_output *outputs;
    const tosa_limits *limits; /* for each output. Further sets are for flushed subnormals */
} tosa_test;

/* In tosa_tests.c. */
extern const tosa_test *const tosa_tests[];
extern const size_t tosa_test_count;

/* These are the exit codes of tosa-ref. Only TOSA_PASS is a pass. */
typedef enum { TOSA_PASS = 0, TOSA_FAIL = 2, TOSA_UNDECIDED = 3 } tosa_verdict;

/* The first wrong element. If the fault is in the whole output, it is the count of elements. */
typedef struct {
    size_t output, element;
} tosa_fault;

typedef struct {
    uint8_t size, bits;
    uint8_t fraction_bits, bias; /* these three are of floats only */
    uint32_t largest;            /* the bits of the largest finite value */
} tosa_format;

static inline tosa_format tosa_format_of(tosa_type type)
{
    static const tosa_format formats[] = {
        {1, 8, 0, 0, 0},
        {1, 4, 0, 0, 0}, {1, 8, 0, 0, 0}, {1, 8, 0, 0, 0},
        {2, 16, 0, 0, 0},
        {4, 32, 0, 0, 0},
        {8, 48, 0, 0, 0}, {8, 64, 0, 0, 0}, {8, 64, 0, 0, 0},
        {4, 32, 23, 127, 0x7f7fffff},
        {2, 16, 10, 15, 0x7bff}, {2, 16, 7, 127, 0x7f7f},
        {1, 8, 3, 7, 0x7e}, {1, 8, 2, 15, 0x7b}, {1, 8, 0, 127, 0xfe},
        {1, 6, 3, 1, 0x1f}, {1, 6, 2, 3, 0x1f}, {1, 4, 1, 1, 0x7}
    };
    return formats[type];
}

/* The size of a tensor's array. */
static inline size_t tosa_bytes(const tosa_tensor *tensor)
{
    return tensor->count * tosa_format_of(tensor->type).size;
}

/* An operator's attribute, or NULL. */
static inline const tosa_attribute *tosa_find(const tosa_operator *op, const char *name)
{
    for (size_t i = 0; i < op->attribute_count; i++) {
        const char *own = op->attributes[i].name, *sought = name;
        for (; *own && *own == *sought; own++) sought++;
        if (*own == *sought) return &op->attributes[i];
    }
    return NULL;
}

/* An entry of an array, as an unsigned number. The array need not be aligned. */
static inline uint64_t tosa_entry(tosa_type type, const void *array, size_t index)
{
    union { unsigned char bytes[8]; uint16_t u16; uint32_t u32; uint64_t u64; } entry = {{0}};
    size_t size = tosa_format_of(type).size;
    const unsigned char *bytes = (const unsigned char *)array + index * size;
    for (size_t i = 0; i < size; i++) entry.bytes[i] = bytes[i];
    if (type == TOSA_BOOL) return entry.bytes[0] != 0;
    return size == 1 ? entry.bytes[0] : size == 2 ? entry.u16 : size == 4 ? entry.u32 : entry.u64;
}

/* The word for an element in a .hex file of results. */
static inline uint64_t tosa_word(tosa_type type, const void *array, size_t index)
{
    return tosa_entry(type, array, index) & (UINT64_MAX >> (64 - tosa_format_of(type).bits));
}

/* The sign bit of a float type, if it has one. */
static inline uint64_t tosa_sign(tosa_type type)
{
    return type == TOSA_FP8UE8M0 ? 0 : (uint64_t)1 << (tosa_format_of(type).bits - 1);
}

/* A key that is in the same order as the values of a type. */
static inline uint64_t tosa_key(tosa_type type, int is_unsigned, uint64_t entry)
{
    tosa_format format = tosa_format_of(type);
    uint64_t sign = tosa_sign(type);
    if (format.largest) return entry & sign ? sign - (entry ^ sign) : sign + entry;
    return is_unsigned ? entry : entry ^ (uint64_t)1 << (8 * format.size - 1);
}

/* A float's bit in `special`, or 0. */
static inline int tosa_special(tosa_type type, uint64_t entry)
{
    uint64_t sign = tosa_sign(type), magnitude = entry & ~sign;
    uint64_t largest = tosa_format_of(type).largest;
    int has_infinity = type != TOSA_FP8E4M3 && type != TOSA_FP8UE8M0;
    if (sign && magnitude == 0) return entry ? TOSA_MINUS_ZERO : TOSA_PLUS_ZERO;
    if (has_infinity && magnitude == largest + 1)
        return entry & sign ? TOSA_MINUS_INF : TOSA_PLUS_INF;
    return magnitude > largest ? TOSA_NAN : 0;
}

/* The value of a finite float that has a sign. */
static inline double tosa_number(tosa_type type, uint64_t entry)
{
    tosa_format format = tosa_format_of(type);
    uint64_t sign = tosa_sign(type), one = (uint64_t)1 << format.fraction_bits;
    int exponent = (int)((entry & ~sign) >> format.fraction_bits);
    double value = (double)((entry & (one - 1)) | (exponent ? one : 0));
    exponent = (exponent ? exponent : 1) - format.bias - format.fraction_bits;
    for (; exponent > 0; exponent--) value *= 2;
    for (; exponent < 0; exponent++) value /= 2;
    return entry & sign ? -value : value;
}

static inline int tosa_is_within(tosa_type type, const tosa_limits *limits, const void *result,
                                 size_t i)
{
    uint64_t entry = tosa_entry(type, result, i), key = tosa_key(type, limits->is_unsigned, entry);
    if (limits->special) {
        if (entry >> tosa_format_of(type).bits) return 0;
        if (tosa_special(type, entry)) return (limits->special[i] & tosa_special(type, entry)) != 0;
    }
    return tosa_key(type, limits->is_unsigned, tosa_entry(type, limits->low, i)) <= key &&
           tosa_key(type, limits->is_unsigned, tosa_entry(type, limits->high, i)) >= key;
}

/* The bias and the variance of a dot product's errors. */
static inline tosa_verdict tosa_check_statistics(const tosa_tensor *tensor,
                                                 const tosa_limits *limits, const void *result)
{
    double sum = 0, squares = 0;
    const double over = 1.000001, under = 0.999999; /* tosa-ref adds them up in another order */
    for (size_t i = 0; i < tensor->count; i++) {
        if (!(limits->special[i] & TOSA_NAN)) {
            double value = tosa_number(tensor->type, tosa_entry(tensor->type, result, i));
            double error = (value - limits->reference[i]) / limits->unit[i];
            sum += error;
            squares += error * error;
        }
    }
    sum = sum < 0 ? -sum : sum;
    if (sum > limits->max_sum * over || squares > limits->max_squares * over) return TOSA_FAIL;
    if (sum <= limits->max_sum * under && squares <= limits->max_squares * under) return TOSA_PASS;
    return TOSA_UNDECIDED;
}

/* Every output, by one set of limits. */
static inline tosa_verdict tosa_check_set(const tosa_test *test, const tosa_limits *limits,
                                          const void *const *results, tosa_fault *fault)
{
    tosa_verdict verdict = test->undecided ? TOSA_UNDECIDED : TOSA_PASS;
    for (size_t o = 0; o < test->output_count; o++) {
        const tosa_tensor *tensor = test->outputs[o].tensor;
        tosa_verdict whole = TOSA_PASS;
        size_t i = 0;
        if (results[o])
            while (i < tensor->count && tosa_is_within(tensor->type, &limits[o], results[o], i)) i++;
        if (i < tensor->count) whole = TOSA_FAIL;
        else if (limits[o].reference) whole = tosa_check_statistics(tensor, &limits[o], results[o]);
        if (whole == TOSA_FAIL) {
            if (fault) fault->output = o, fault->element = i;
            return TOSA_FAIL;
        }
        if (whole == TOSA_UNDECIDED) verdict = TOSA_UNDECIDED;
    }
    return verdict;
}

/* Judge a device's results: an array for each output. `fault` is set for TOSA_FAIL; it may be NULL.
 *
 * Pass NULL for `results` if the device rejected the graph. For an illegal graph that is right, but
 * TOSA_UNDECIDED: a device that runs nothing rejects them all.
 */
static inline tosa_verdict tosa_check(const tosa_test *test, const void *const *results,
                                      tosa_fault *fault)
{
    int may_be_right = test->expect == TOSA_ANYTHING || (test->expect == TOSA_REJECTION && !results);
    tosa_verdict best = may_be_right ? TOSA_UNDECIDED : TOSA_FAIL;
    if (fault) fault->output = fault->element = 0;
    for (size_t set = 0; results && set < test->limit_set_count && best != TOSA_PASS; set++) {
        const tosa_limits *limits = &test->limits[set * test->output_count];
        tosa_verdict verdict = tosa_check_set(test, limits, results, set ? NULL : fault);
        if (verdict != TOSA_FAIL) best = verdict;
    }
    return best;
}

#ifdef __cplusplus
}
#endif

#endif
