/* The inner loops of the arithmetic ops, in tables by operation and element type. A type with no loop of its own is
 * computed in a wider one. */
#ifndef TENON_OPS_MATH_LOOPS_H
#define TENON_OPS_MATH_LOOPS_H

#include "executor/tensor/tensor.h"
#include "ops/simd.h"

// clang-format off
typedef enum tn_operation {
  /* One operand. */
  TN_ABS, TN_ACOS, TN_ACOSH, TN_ANGLE, TN_ASIN, TN_ASINH, TN_ATAN, TN_ATANH, TN_CEIL, TN_COMPLEX_ABS, TN_CONJUGATE,
  TN_COS, TN_COSH, TN_ELU, TN_ERF, TN_ERFC, TN_EXP, TN_EXPM1, TN_FLOOR, TN_IMAGINARY_PART, TN_INVERT, TN_IS_FINITE,
  TN_IS_INF, TN_IS_NAN, TN_LEAKY_RELU, TN_LGAMMA, TN_LOG, TN_LOG1P, TN_NEGATE, TN_NOT, TN_REAL_PART, TN_RECIPROCAL,
  TN_RELU, TN_RELU6, TN_ROUND, TN_RSQRT, TN_SELU, TN_SIGMOID, TN_SIGN, TN_SIN, TN_SINH, TN_SOFTPLUS, TN_SOFTSIGN,
  TN_SQRT, TN_SQUARE, TN_TAN, TN_TANH, TN_TRUNCATE,
  /* x times a gate, for float32 alone. The constant of swish scales what its sigmoid reads. That of the others is not
   * zero if their factor, 1/2 or 1/6, comes after the product with x, which may then overflow. */
  TN_GELU_ERF, TN_GELU_ERFC, TN_GELU_TANH, TN_HARD_SWISH, TN_SWISH,
  /* Two. */
  TN_ADD, TN_AND, TN_ATAN2, TN_COMPLEX, TN_DIVIDE, TN_DIVIDE_NO_NAN, TN_EQUAL, TN_FLOOR_DIVIDE, TN_FLOOR_MOD,
  TN_GREATER, TN_GREATER_EQUAL, TN_LESS, TN_LESS_EQUAL, TN_MAXIMUM, TN_MINIMUM, TN_MULTIPLY, TN_MULTIPLY_NO_NAN,
  TN_NOT_EQUAL, TN_OR, TN_POWER, TN_SHIFT_LEFT, TN_SHIFT_RIGHT, TN_SQUARED_DIFFERENCE, TN_SUBTRACT, TN_TRUNCATE_DIVIDE,
  TN_TRUNCATE_MOD, TN_X_DIVIDE_Y, TN_X_LOG1P_Y, TN_X_LOG_Y, TN_XOR,
  TN_ELU_GRAD, TN_LEAKY_RELU_GRAD, TN_RECIPROCAL_GRAD, TN_RELU_GRAD, TN_RELU6_GRAD, TN_RSQRT_GRAD, TN_SELU_GRAD,
  TN_SIGMOID_GRAD, TN_SOFTPLUS_GRAD, TN_SOFTSIGN_GRAD, TN_SQRT_GRAD, TN_TANH_GRAD,
  /* Three. */
  TN_CLIP, TN_SELECT,
  TN_OPERATION_COUNT
} tn_operation;
// clang-format on

#define TN_GELU_SLOPE 0.7978845608028654 /* sqrt(2 / pi) */

static inline size_t tn_operation_arity(tn_operation operation) {
  if (operation < TN_ADD) return 1;
  return operation < TN_CLIP ? 2 : 3;
}

/* The operation in the row of a built-in elementwise op, or TN_OPERATION_COUNT for any other op. */
tn_operation tn_op_operation(const struct tn_op *op);

/* Computes `count` elements; `out` may be one of the operands. Bit i of `repeats` says that operand i is one element
 * for them all; with a count above 1, some operand is not. The pointers past the last operand lead to a double, which
 * is the attr `alpha` or the bits in the type of a shift. False if an element has no result. */
typedef bool (*tn_loop)(size_t count, void *out, const void *a, const void *b, const void *c, unsigned repeats);

typedef enum tn_fold { TN_FOLD_SUM, TN_FOLD_PRODUCT, TN_FOLD_MAX, TN_FOLD_MIN, TN_FOLD_COUNT } tn_fold;

/* A reduction folds a longer row in such pieces, and then their results. */
enum { TN_ROW_PIECE = 1024 };

/* Loops along an axis of `length` elements. It is never 0, except for `rows`, which then gives the neutral element. */
typedef struct tn_fold_loops {
  /* Folds each of `count` adjacent rows. */
  void (*rows)(size_t count, size_t length, const void *in, void *out);
  /* Folds each of `count` adjacent columns, whose elements are `stride` apart. */
  void (*columns)(size_t count, size_t length, size_t stride, const void *in, void *out);
  /* Sums and products: stores the running result for one column. `stride` may be negative. */
  void (*scan)(size_t length, ptrdiff_t stride, bool exclusive, const void *in, void *out);
  /* Maxima and minima: the position of the first extreme in one column. NaN is passed over. */
  size_t (*locate)(size_t length, size_t stride, const void *in);
} tn_fold_loops;

/* Softmax, or its logarithm, of `count` adjacent rows that are not empty; `out` may be `in`. */
typedef void (*tn_softmax_loop)(size_t count, size_t length, bool logarithm, const void *in, void *out);

/* For float32. Where an operation also has a plain float32 loop, the two give the same numbers. */
typedef struct tn_vector_loops {
  tn_loop operations[TN_OPERATION_COUNT];
  tn_loop from_float16, to_float16; /* NULL where the CPU has no instruction for it */
  /* Writes each of `count` 4-byte elements `times` times, and may write up to 64 bytes past the end. */
  void (*spread)(size_t count, size_t times, const void *in, void *out);
} tn_vector_loops;

typedef struct tn_vector_folds {
  tn_fold_loops folds[TN_FOLD_COUNT]; /* `rows` and `columns` alone */
  size_t (*locate_max)(size_t length, const float *row), (*locate_min)(size_t length, const float *row);
  tn_softmax_loop softmax;
} tn_vector_folds;

TN_SIMD_DECLARE(const tn_vector_loops, tn_math_loops);
TN_SIMD_DECLARE(const tn_vector_folds, tn_math_folds);
extern const tn_loop tn_plain_loops[TN_OPERATION_COUNT][TN_DTYPE_LIMIT];
extern const tn_fold_loops tn_plain_folds[TN_DTYPE_LIMIT][TN_FOLD_COUNT];

/* The entry of the tables for exactly this type, which may hold NULL. A few elements are quicker without vectors. */
static inline const tn_loop *tn_loop_entry(const tn_context *context, tn_operation operation, tn_dtype dtype,
                                           size_t count) {
  const tn_loop *plain = &tn_plain_loops[operation][dtype];
  if (dtype != TN_FLOAT32 || (count < 4 && *plain)) return plain;
  const tn_loop *vector = &TN_SIMD_PICK(context, tn_math_loops)->operations[operation];
  return *vector ? vector : plain;
}

/* The next type that holds every value of this one, or TN_NO_DTYPE. */
tn_dtype tn_wider_dtype(tn_dtype dtype);

/* The loop that converts one plain type to another in a single step, or NULL. There is one between a type and each
 * that tn_wider_dtype leads to, except between the 16-bit floats and float64; and between any two integer types. */
tn_loop tn_cast_loop(const tn_context *context, tn_dtype from, tn_dtype to);

/* The loops with `rows` and `columns` for a type that has some. */
static inline const tn_fold_loops *tn_fold_loops_of(const tn_context *context, tn_fold fold, tn_dtype dtype) {
  return dtype == TN_FLOAT32 ? &TN_SIMD_PICK(context, tn_math_folds)->folds[fold] : &tn_plain_folds[dtype][fold];
}

/* A tn_softmax_loop. */
void tn_softmax_f64(size_t count, size_t length, bool logarithm, const void *in, void *out);

/* What TN_ADD gives for strings: the two pieces of each sum. */
typedef struct tn_string_pair {
  tn_string first, second;
} tn_string_pair;

#endif
