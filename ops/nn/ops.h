/* What each file of this folder registers, and the checks that they share. */
#ifndef TENON_OPS_NN_OPS_H
#define TENON_OPS_NN_OPS_H

#include "ops/builtin.h"

tn_status tn_register_batch_norm_ops(tn_scope *s);
tn_status tn_register_convolution_ops(tn_scope *s);
tn_status tn_register_einsum_op(tn_scope *s);
tn_status tn_register_local_response_op(tn_scope *s);
tn_status tn_register_matmul_ops(tn_scope *s);
tn_status tn_register_pool_ops(tn_scope *s);
tn_status tn_register_resize_ops(tn_scope *s);

/* A shape as text for a message, valid until the end of the block. */
#define TN_NN_SHAPE_TEXT(shape) tn_shape_format(shape, (char[96]){0}, 96)

/* Refuses a shape whose rank is known and is not `rank`. `name` is the input's. */
static inline tn_status tn_nn_require_rank(tn_call *call, const char *name, tn_shape shape, int rank) {
  if (shape.rank < 0 || shape.rank == rank) return TN_OK;
  return tn_call_fail(call, TN_INVALID_ARGUMENT, "%s has shape %s, but must have rank %d", name,
                      TN_NN_SHAPE_TEXT(shape), rank);
}

static inline bool tn_nn_dims_differ(int64_t a, int64_t b) { return a >= 0 && b >= 0 && a != b; }

static inline size_t tn_nn_divide_up(size_t count, size_t part) { return count / part + (count % part != 0); }

#endif
