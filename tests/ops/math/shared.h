/* What the tests of the arithmetic ops share. */
#ifndef TENON_TESTS_OPS_MATH_SHARED_H
#define TENON_TESTS_OPS_MATH_SHARED_H

#include "tests/support/support.h"
#include <math.h>
#include <string.h>

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define apply(op_type, ...) tn_op_apply(s, op_type, TN_LIST(__VA_ARGS__), TN_NO_ATTRS)
#define vector_of(dtype, ...) tensor_of(dtype, TN_SHAPE(COUNT_OF(((double[]){__VA_ARGS__}))), __VA_ARGS__)
#define floats(...) vector_of(TN_FLOAT32, __VA_ARGS__)
#define ints(...) vector_of(TN_INT32, __VA_ARGS__)
#define bools(...) vector_of(TN_BOOL, __VA_ARGS__)
#define zeros(...) tn_tensor_copy(s, TN_FLOAT32, TN_SHAPE(__VA_ARGS__), NULL)
#define spec(...) tn_tensor_spec(s, TN_FLOAT32, TN_SHAPE(__VA_ARGS__), NULL)

/* Runs `test` on a new context for each vector width, and on one with several threads. */
void on_each_context(void (*test)(void));

/* A shape of at most `most` elements whose dimensions straddle the vector widths and the block sizes. */
tn_shape random_shape(int64_t dims[5], size_t most);

/* A shape that broadcasts to `shape`. */
tn_shape random_part(tn_shape shape, int64_t dims[5]);

/* The output of an op in a graph, on inputs that are specs or constants; NULL if it is refused. */
const tn_tensor *infer(const char *op_type, tn_list inputs, tn_attrs attrs);

/* Asserts the same type, shape and bits, except that a NaN may be any NaN. */
void assert_identical(const tn_tensor *got, const tn_tensor *expected, const char *what);

#endif
