#include "analysis/shape.h"

#include "base/alloc.h"

typedef struct {
    const char *name;
    int size;
} dtype;

/* By PyTorch's numbers, which its file format fixes. */
static const dtype DTYPES[] = {
    {"uint8", 1},           {"int8", 1},
    {"int16", 2},           {"int32", 4},
    {"int64", 8},           {"float16", 2},
    {"float32", 4},         {"float64", 8},
    {"complex32", 4},       {"complex64", 8},
    {"complex128", 16},     {"bool", 1},
    [15] = {"bfloat16", 2}, [23] = {"float8_e5m2", 1},
    {"float8_e4m3fn", 1},   [27] = {"uint16", 2},
    {"uint32", 4},          {"uint64", 8},
};

static dtype dtype_of(const wo_shape *shape) {
    uint64_t number = (uint64_t)shape->type - 1;
    return number < WO_COUNT(DTYPES) ? DTYPES[number] : (dtype){0};
}

const char *wo_shape_dtype(const wo_shape *shape) { return dtype_of(shape).name; }

double wo_shape_elements(const wo_shape *shape) {
    double elements = shape->type != 0;
    for (int64_t i = 0; i < WO_MIN(shape->rank, WO_MOST_DIMENSIONS); i++)
        elements *= (double)shape->sizes[i];
    return elements;
}

double wo_shape_bytes(const wo_shape *shape) {
    return wo_shape_elements(shape) * dtype_of(shape).size;
}
