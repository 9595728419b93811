/* ONNX's ops, as rows that build them from Tenon's.
 *
 * To add an op, put a row in the table of the fitting file (a new file's table is listed in rows.c). A node takes the
 * row of its type with the highest `since` that its opset has reached. The row has one of:
 *   - the name of one of our ops, which takes all the inputs:    {"Erf", 9, 1, "Erf", NULL}
 *   - a formula, as for tn_onnx_formula:                         {"Mish", 18, 1, "Mul($0, Tanh(Softplus($0)))", NULL}
 *   - a function, which may read `b->row->text`:                 {"Gemm", 1, 2, NULL, gemm}
 *
 * A function runs inside a trace, so tn_while and the like work in `b->s`. Its values are symbolic, or constants that
 * it made; their types and shapes come from our ops' own checks, and any dimension or rank may be unknown. Prefer ops
 * that compute with a value to reading it here, for a plan folds them. All calls pass a NULL on, and the first failure
 * fails the node, so only a value that is looked into needs a test. Then run `make ops-page`. */
#ifndef TENON_FORMATS_ONNX_ROWS_H
#define TENON_FORMATS_ONNX_ROWS_H

#include "formats/onnx/onnx.h"
#include <tenon/control.h>

typedef struct tn_onnx_row tn_onnx_row;

/* The builder of one node. In a body of tn_if or tn_while, use a copy that has the body's scope. */
typedef struct tn_onnx {
  tn_scope *s;
  const tn_onnx_row *row;
  int opset;
  size_t input_count, output_count;
  tn_tensor **in;  /* NULL where one is left out; has at least TN_ONNX_PLACES items */
  tn_tensor **out; /* as many; the function returns the first, and stores here any others that are wanted */
  const tn_onnx_import *import;
  tn_tensor **links; /* the inputs that are given, then what the node's bodies take from around them */
} tn_onnx;

enum { TN_ONNX_PLACES = 16 };

struct tn_onnx_row {
  const char *type; /* "DOMAIN.Type" for an op that is not ONNX's own */
  int since;
  size_t least_inputs; /* these are never NULL */
  const char *text;
  tn_tensor *(*build)(tn_onnx *b);
};

typedef struct tn_onnx_rows {
  size_t count;
  const tn_onnx_row *items;
} tn_onnx_rows;

#define TN_ONNX_ROWS(name, table) const tn_onnx_rows name = {TN_COUNT_OF(table), table}

/* The row for a node, or NULL; each row in turn, or NULL past the last; and the row of a call of a model's function. */
const tn_onnx_row *tn_onnx_find_row(const char *domain, const char *type, int opset);
const tn_onnx_row *tn_onnx_row_at(size_t index);
extern const tn_onnx_row tn_onnx_call_row;

/* Builds by `b->row`, so that one op can stand on another. */
tn_tensor *tn_onnx_build(tn_onnx *b);

/* Each fails the node and returns NULL: for what ONNX forbids, for what Tenon lacks, or with the scope's error. */
tn_tensor *tn_onnx_invalid(tn_onnx *b, const char *format, ...) TN_PRINTF(2);
tn_tensor *tn_onnx_refuse(tn_onnx *b, const char *format, ...) TN_PRINTF(2);
tn_tensor *tn_onnx_fail(tn_onnx *b);

bool tn_onnx_wants(const tn_onnx *b, size_t output);

/* The node's attributes. One of another kind fails the node. A list that is not there has no items. */
const tn_attr *tn_onnx_attr(tn_onnx *b, const char *name, tn_attr_kind kind, bool is_list);
int64_t tn_onnx_int(tn_onnx *b, const char *name, int64_t otherwise);
double tn_onnx_float(tn_onnx *b, const char *name, double otherwise);
const char *tn_onnx_string(tn_onnx *b, const char *name, const char *otherwise);
tn_shape tn_onnx_ints(tn_onnx *b, const char *name);
tn_dtype tn_onnx_type(tn_onnx *b, const char *name, tn_dtype otherwise);

/* What was an attribute and became an input: that input, else the attribute's integers as a vector, else NULL. */
tn_tensor *tn_onnx_input_or_ints(tn_onnx *b, size_t input, const char *name);

/* Adds one of Tenon's ops, and returns its first output; or stores the first `count`. */
tn_tensor *tn_onnx_op(tn_onnx *b, const char *op, tn_list inputs, tn_attrs attrs);
tn_tensor *tn_onnx_op_all(tn_onnx *b, const char *op, tn_list inputs, tn_attrs attrs, size_t count,
                          tn_tensor **outputs);
#define OP(b, op, ...) tn_onnx_op(b, op, TN_LIST(__VA_ARGS__), TN_NO_ATTRS)

/* Adds the ops of a formula such as "Maximum(Mul($0, @alpha:0.2), -1)":
 *   $0 to $9         the values
 *   -1.5, inf        a scalar of the type of the last operand beside it that is not such a number, or else of $0
 *   @alpha:0.2       the same from a float attribute, with its default
 *   #3, [0, -1]      an int64 scalar or vector
 *   Like(x, y)       x as the type of y
 *   Shape(x)         of type int64, as are Size and Rank */
tn_tensor *tn_onnx_formula(tn_onnx *b, const char *text, tn_list values);
#define FORMULA(b, text, ...) tn_onnx_formula(b, text, TN_LIST(__VA_ARGS__))

/* Constants: a scalar with the type of `like`; an int64 scalar; and an int64 vector, as of TN_SHAPE(0, 2, 1). */
tn_tensor *tn_onnx_number(tn_onnx *b, const tn_tensor *like, double value);
tn_tensor *tn_onnx_integer(tn_onnx *b, int64_t value);
tn_tensor *tn_onnx_vector(tn_onnx *b, tn_shape values);

/* The concrete value of `x` if that is known, or NULL. */
const tn_tensor *tn_onnx_value(const tn_tensor *x);

/* Whether `x` is known to be at most 2 * TN_MAX_RANK integers, which are then stored. */
typedef struct tn_onnx_list {
  int count;
  int64_t items[2 * TN_MAX_RANK];
} tn_onnx_list;
bool tn_onnx_read_list(const tn_tensor *x, tn_onnx_list *list);

/* The rank of `x`, or -1 with the node refused; and an axis of it counted from the front, or -1 likewise. */
int tn_onnx_rank(tn_onnx *b, const tn_tensor *x);
int tn_onnx_axis(tn_onnx *b, const tn_tensor *x, int64_t axis);

/* Dimensions as int64 values, which are constants where they are known: all; one; and those from `begin` up to `end`.
 * Negative positions count from the back, and the last two need no known rank. */
tn_tensor *tn_onnx_shape(tn_onnx *b, tn_tensor *x);
tn_tensor *tn_onnx_dim(tn_onnx *b, tn_tensor *x, int64_t axis);
tn_tensor *tn_onnx_dims(tn_onnx *b, tn_tensor *x, int64_t begin, int64_t end);

/* An int64 vector with an item for each axis of `x`: `values` at `axes` (the first ones, if NULL), else `otherwise`. */
tn_tensor *tn_onnx_by_axis(tn_onnx *b, tn_tensor *x, tn_tensor *axes, tn_tensor *values, int64_t otherwise);

/* Indices, of which the negative ones count from `size`. */
tn_tensor *tn_onnx_wrap(tn_onnx *b, tn_tensor *indices, tn_tensor *size);

/* These add nothing where they would change nothing. */
tn_tensor *tn_onnx_cast(tn_onnx *b, tn_tensor *x, tn_dtype dtype);
tn_tensor *tn_onnx_scalar(tn_onnx *b, tn_tensor *x); /* from any tensor of one element */
tn_tensor *tn_onnx_transpose(tn_onnx *b, tn_tensor *x, tn_shape order);

/* Drops an axis of size 1. */
tn_tensor *tn_onnx_squeeze(tn_onnx *b, tn_tensor *x, int64_t axis);

/* A matrix whose rows are the dimensions of `x` from the axis on. */
tn_tensor *tn_onnx_flatten(tn_onnx *b, tn_tensor *x, int64_t axis);

/* For an op that has only float32. Refuses float64, whose precision would be lost. */
tn_tensor *tn_onnx_as_float32(tn_onnx *b, tn_tensor *x);

/* Moves an axis to another place. With 1 and -1 it puts the channels last, and with -1 and 1 back. */
tn_tensor *tn_onnx_move_axis(tn_onnx *b, tn_tensor *x, int64_t from, int64_t to);

/* An op such as "Sum" over some axes. */
tn_tensor *tn_onnx_reduce(tn_onnx *b, const char *op, tn_tensor *x, tn_tensor *axes, bool keeps_dims);

/* The axes of `x` from one on, as a vector. */
tn_tensor *tn_onnx_axes_from(tn_onnx *b, tn_tensor *x, int64_t first);

/* A vector in the shape that lays it along axis 1 of `x`. */
tn_tensor *tn_onnx_per_channel(tn_onnx *b, tn_tensor *x, tn_tensor *vector);

/* Pads by two int64 vectors with an amount for each axis; a negative one cuts. A NULL `value` is zero. */
tn_tensor *tn_onnx_pad(tn_onnx *b, tn_tensor *x, tn_tensor *before, tn_tensor *after, tn_tensor *value);

/* ONNX's MatMul; and its Conv, with the node's attributes and an optional bias. */
tn_tensor *tn_onnx_multiply(tn_onnx *b, tn_tensor *x, tn_tensor *y);
tn_tensor *tn_onnx_convolve(tn_onnx *b, tn_tensor *x, tn_tensor *filter, tn_tensor *bias);

/* Tensor lists: a new one; its items, which are like `item`, as one tensor; and a list noted to hold such items. */
tn_tensor *tn_onnx_empty_list(tn_onnx *b, tn_dtype dtype);
tn_tensor *tn_onnx_stack(tn_onnx *b, tn_tensor *list, const tn_tensor *item);
tn_tensor *tn_onnx_holding(tn_onnx *b, tn_tensor *list, const tn_tensor *item);

#endif
