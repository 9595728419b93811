/* Dealing slices out by their ids, and putting them together again. */
#include "ops/sparse/sparse.h"
#include <string.h>

static tn_status check_partition(tn_call *call) {
  tn_dims dims;
  TN_TRY(tn_shape_of_slices(call, 0, 1, &dims));
  for (size_t i = 0; i < call->output_count; i++) TN_TRY(tn_call_set_shape(call, i, tn_dims_shape(&dims)));
  return TN_OK;
}

static size_t bytes_of_slice(const tn_call *call, const tn_dims *dims) {
  return (size_t)tn_dims_product(tn_dims_shape(dims), 1, dims->rank) * tn_dtype_sizes[tn_call_output_dtype(call, 0)];
}

static tn_status run_partition(tn_call *call) {
  const int32_t *ids = tn_input_data(call, 1);
  size_t count = tn_input_size(call, 1), parts = call->output_count;
  int64_t *sizes = tn_arena_zeroed(call->scope, call->arena, parts, sizeof *sizes);
  char **ends = tn_call_memory(call, parts, sizeof *ends);
  if (!sizes || !ends) return tn_call_status(call);
  for (size_t i = 0; i < count; i++) {
    TN_REQUIRE(call, (size_t)ids[i] < parts, "partitions[%zu] is %d, which is not in [0, %zu)", i, ids[i], parts);
    sizes[ids[i]]++;
  }
  tn_dims dims;
  TN_TRY(tn_shape_of_slices(call, 0, 1, &dims));
  for (size_t part = 0; part < parts; part++) {
    dims.items[0] = sizes[part];
    ends[part] = tn_call_allocate(call, part, tn_dims_shape(&dims));
    if (!ends[part]) return tn_call_status(call);
  }
  const char *data = tn_input_data(call, 0);
  for (size_t i = 0, bytes = bytes_of_slice(call, &dims); i < count; i++) {
    memcpy(ends[ids[i]], data + i * bytes, bytes);
    ends[ids[i]] += bytes;
  }
  return TN_OK;
}

/* The first dimension is known once all the indices are. */
static tn_status shape_of_stitched(tn_call *call, tn_dims *result) {
  size_t lists = call->input_count / 2;
  int64_t length = 0;
  result->rank = TN_UNKNOWN;
  for (size_t i = 0; i < lists; i++) {
    tn_dims dims;
    TN_TRY(tn_shape_of_slices(call, lists + i, i, &dims));
    TN_REQUIRE(call, tn_shape_compatible(tn_dims_shape(result), tn_dims_shape(&dims)),
               "the slices of data[%zu] have another shape than those before", i);
    if (dims.rank >= 0) tn_dims_copy(result, tn_dims_shape(&dims));
    const tn_tensor *indices = tn_call_value(call, i);
    if (!indices) length = TN_UNKNOWN;
    for (size_t j = 0; length >= 0 && j < indices->count; j++) {
      TN_REQUIRE(call, tn_index_at(indices, j) >= 0, "element %zu of indices[%zu] is negative", j, i);
      length = TN_MAX(length, tn_index_at(indices, j) + 1);
    }
  }
  result->items[0] = length;
  return TN_OK;
}

static tn_status check_stitch(tn_call *call) {
  tn_dims dims;
  TN_TRY(shape_of_stitched(call, &dims));
  return tn_call_set_shape(call, 0, tn_dims_shape(&dims));
}

/* Of equal indices the last one counts. A slice that none names is zero. */
static tn_status run_stitch(tn_call *call) {
  tn_dims dims;
  TN_TRY(shape_of_stitched(call, &dims));
  char *merged = tn_call_allocate(call, 0, tn_dims_shape(&dims));
  if (!merged) return tn_call_status(call);
  size_t lists = call->input_count / 2, bytes = bytes_of_slice(call, &dims);
  memset(merged, 0, (size_t)dims.items[0] * bytes);
  for (size_t i = 0; i < lists; i++) {
    const int32_t *indices = tn_input_data(call, i);
    const char *data = tn_input_data(call, lists + i);
    for (size_t j = 0; j < tn_input_size(call, i); j++) memcpy(merged + indices[j] * bytes, data + j * bytes, bytes);
  }
  return TN_OK;
}

#define TYPES "T: {numbers, bool, string}"
#define STITCH_OP(name)                                                                                                \
  TN_SPARSE_OP(name, "indices: N * int32, data: N * T", "merged: T", "N: int, " TYPES, check_stitch, run_stitch)

static const tn_op_def ops[] = {
    TN_SPARSE_OP("DynamicPartition", "data: T, partitions: int32", "outputs: num_partitions * T",
                 "num_partitions: int, " TYPES, check_partition, run_partition),
    STITCH_OP("DynamicStitch"),
    STITCH_OP("ParallelDynamicStitch"),
};

tn_status tn_register_partition_ops(tn_scope *s) { return tn_op_register_all(s, ops, TN_COUNT_OF(ops)); }
