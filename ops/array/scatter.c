/* Putting slices in place by index: the inverse of GatherNd. */
#include "executor/op/call.h"
#include "ops/array/register.h"
#include <string.h>

/* The updates are the input after the indices. */
static tn_status check_scatter(tn_call *call, tn_shape target, size_t indices_input) {
  tn_shape indices = call->inputs[indices_input]->shape, updates = call->inputs[indices_input + 1]->shape;
  TN_REQUIRE(call, target.rank != 0 && indices.rank != 0, "neither the output nor indices may be a scalar");
  int64_t depth = tn_shape_dim(indices, -1);
  if (target.rank > 0 && depth >= 0) {
    TN_REQUIRE(call, depth <= target.rank, "tuples of %" PRId64 " indices are too long for shape %s", depth,
               TN_SHAPE_TEXT(target));
    tn_dims wanted;
    tn_dims_copy(&wanted, (tn_shape){indices.rank - 1, indices.dims});
    tn_dims_append(&wanted, target, (int)depth, target.rank);
    TN_REQUIRE(call, tn_shape_compatible(updates, tn_dims_shape(&wanted)), "updates has shape %s, but must have %s",
               TN_SHAPE_TEXT(updates), TN_SHAPE_TEXT(tn_dims_shape(&wanted)));
  }
  return tn_call_set_shape(call, 0, target);
}

static tn_status check_into_tensor(tn_call *call) { return check_scatter(call, call->inputs[0]->shape, 1); }

static tn_status check_into_zeros(tn_call *call) {
  tn_integers dims;
  TN_TRY(tn_require_rank(call, 2, 1));
  TN_TRY(tn_read_dims(call, 2, 0, &dims));
  return check_scatter(call, (tn_shape){dims.count, dims.items}, 0);
}

/* Elements are copied in and out, since integers wrap around as unsigned ones. */
#define ADD_ELEMENTS(type)                                                                                             \
  for (size_t at = 0; at < bytes; at += sizeof(type)) {                                                                \
    type sum, addend;                                                                                                  \
    memcpy(&sum, to + at, sizeof sum);                                                                                 \
    memcpy(&addend, from + at, sizeof addend);                                                                         \
    sum += addend;                                                                                                     \
    memcpy(to + at, &sum, sizeof sum);                                                                                 \
  }

static void add_slice(tn_dtype dtype, char *to, const char *from, size_t bytes) {
  switch (dtype) {
  case TN_FLOAT32:
  case TN_COMPLEX64: ADD_ELEMENTS(float) break;
  case TN_FLOAT64:
  case TN_COMPLEX128: ADD_ELEMENTS(double) break;
  case TN_INT32: ADD_ELEMENTS(uint32_t) break;
  default: ADD_ELEMENTS(uint64_t)
  }
}

static tn_status scatter(tn_call *call, size_t indices_input, bool adds) {
  const tn_tensor *indices = call->inputs[indices_input], *updates = call->inputs[indices_input + 1];
  const tn_tensor *output = call->outputs[0];
  if (indices_input)
    memcpy(output->data, call->inputs[0]->data, tn_tensor_bytes(output));
  else
    memset(output->data, 0, tn_tensor_bytes(output));
  int depth = (int)tn_shape_dim(indices->shape, -1);
  size_t bytes = (size_t)tn_dims_product(output->shape, depth, output->shape.rank) * tn_dtype_sizes[output->dtype];
  for (size_t done = 0, at = 0; done < tn_tensor_bytes(updates); done += bytes) {
    size_t place = 0;
    for (int axis = 0; axis < depth; axis++, at++) {
      int64_t index = tn_index_at(indices, at), dim = output->shape.dims[axis];
      TN_REQUIRE(call, index >= 0 && index < dim,
                 "index %" PRId64 ", element %zu of indices, is not in [0, %" PRId64 ")", index, at, dim);
      place = place * (size_t)dim + (size_t)index;
    }
    if (adds)
      add_slice(output->dtype, (char *)output->data + place * bytes, (const char *)updates->data + done, bytes);
    else
      memcpy((char *)output->data + place * bytes, (const char *)updates->data + done, bytes);
  }
  return TN_OK;
}

static tn_status run_update(tn_call *call) { return scatter(call, 1, false); }
static tn_status run_add(tn_call *call) { return scatter(call, 1, true); }
static tn_status run_add_to_zeros(tn_call *call) { return scatter(call, 0, true); }

#define SUMMED "T: {float32, float64, complexes, indices}, "
#define INDEXED "Tindices: {int16, indices}, bad_indices_policy: {'', 'DEFAULT', 'ERROR'} = ''"

static const tn_op_def ops[] = {
    TN_ARRAY_OP("TensorScatterUpdate", "tensor: T, indices: Tindices, updates: T", "output: T",
                "T: {numbers, bool, string}, " INDEXED, check_into_tensor, run_update),
    TN_ARRAY_OP("TensorScatterAdd", "tensor: T, indices: Tindices, updates: T", "output: T", SUMMED INDEXED,
                check_into_tensor, run_add),
    TN_ARRAY_OP("ScatterNd", "indices: Tindices, updates: T, shape: Tindices", "output: T", SUMMED INDEXED,
                check_into_zeros, run_add_to_zeros),
};

tn_status tn_register_scatter_ops(tn_scope *s) { return tn_op_register_all(s, ops, TN_COUNT_OF(ops)); }
