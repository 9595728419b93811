/* Reading the shapes, axes and paddings that array ops are given, as far as they are known. */
#ifndef TENON_OPS_ARRAY_ARGUMENTS_H
#define TENON_OPS_ARRAY_ARGUMENTS_H

#include "executor/op/call.h"
#include <inttypes.h>

/* Fails the op with a message unless `condition` holds. */
#define TN_REQUIRE(call, condition, ...)                                                                               \
  do {                                                                                                                 \
    if (TN_UNLIKELY(!(condition))) {                                                                                   \
      tn_call_fail(call, TN_INVALID_ARGUMENT, __VA_ARGS__);                                                            \
      return TN_INVALID_ARGUMENT;                                                                                      \
    }                                                                                                                  \
  } while (0)

typedef struct tn_integers {
  int count;                      /* of items, or of pairs; TN_UNKNOWN if not even that is known */
  bool is_known;                  /* otherwise every item is TN_UNKNOWN */
  int64_t items[2 * TN_MAX_RANK]; /* pairs lie one after the other */
} tn_integers;

/* For "%s" in a message. */
const char *tn_integers_format(const tn_integers *vector, char *buffer, size_t size);
#define TN_INTEGERS_TEXT(vector) tn_integers_format(vector, (char[96]){0}, 96)

/* Each reads an input that messages call `name`: a tensor of one element; a vector of at most TN_MAX_RANK; such a
 * vector or a scalar, with no negative item unless `least` allows it; and a matrix of rows of two, none negative. */
tn_status tn_read_integer(tn_call *call, size_t input, const char *name, tn_integers *result);
tn_status tn_read_vector(tn_call *call, size_t input, const char *name, tn_integers *result);
tn_status tn_read_dims(tn_call *call, size_t input, const char *name, int64_t least, tn_integers *result);
tn_status tn_read_pairs(tn_call *call, size_t input, const char *name, tn_integers *result);

/* Requires one item for each dimension of `*shape`. If its rank is unknown, the count of items gives it one. */
tn_status tn_match_rank(tn_call *call, const tn_integers *vector, const char *name, tn_shape *shape);

/* Require that an input has that rank, or exactly one element, if that can be told. */
tn_status tn_require_rank(tn_call *call, size_t input, const char *name, int rank);
tn_status tn_require_single(tn_call *call, size_t input, const char *name);

/* Turns an axis in [-rank, rank) into one in [0, rank). */
tn_status tn_wrap_axis(tn_call *call, int64_t given, int rank, int *axis);

/* The sum and the product of dimensions, unknown if they must be. They fail on overflow. */
tn_status tn_dims_add(tn_call *call, int64_t a, int64_t b, int64_t *sum);
tn_status tn_dims_multiply(tn_call *call, int64_t a, int64_t b, int64_t *product);

/* A shape being put together. It has room for three whole shapes; tn_call_set_shape refuses too high a rank. */
typedef struct tn_dims {
  int rank;
  int64_t items[3 * TN_MAX_RANK];
} tn_dims;

static inline tn_shape tn_dims_shape(const tn_dims *dims) { return (tn_shape){dims->rank, dims->items}; }

static inline void tn_dims_append(tn_dims *dims, tn_shape shape, int begin, int end) {
  for (int i = begin; i < end; i++) dims->items[dims->rank++] = shape.dims[i];
}

/* Sets `dims` to a shape, whose rank may be unknown; to one with `dim` put in at `axis`; and to one without `axis`. */
void tn_dims_copy(tn_dims *dims, tn_shape shape);
void tn_dims_with(tn_dims *dims, tn_shape shape, int axis, int64_t dim);
void tn_dims_without(tn_dims *dims, tn_shape shape, int axis);

/* A shape of which only the rank is known, if that. */
tn_shape tn_shape_of_rank(int rank);

/* The product of some known dimensions of a tensor. */
static inline int64_t tn_dims_product(tn_shape shape, int begin, int end) {
  int64_t product = 1;
  for (int i = begin; i < end; i++) product *= shape.dims[i];
  return product;
}

/* An element of a concrete tensor of a signed type or uint8; quick for the usual types of indices. */
static inline int64_t tn_index_at(const tn_tensor *indices, size_t at) {
  if (indices->dtype == TN_INT32) return ((const int32_t *)indices->data)[at];
  if (indices->dtype == TN_INT64) return ((const int64_t *)indices->data)[at];
  return tn_tensor_integer(indices, at);
}

/* Stores the low bits of `value` as an element of an integer type. */
void tn_store_integer(void *elements, tn_dtype dtype, size_t at, uint64_t value);

/* Gives an output of type int32 or int64 from `values`, which must fit it. */
tn_status tn_give_integers(tn_call *call, size_t output, tn_shape shape, const int64_t *values);

#endif
