/* OnnxQuantizeLinear and OnnxDequantizeLinear. The scale is one number; or a vector along `axis`; or, with a
 * `block_size`, shaped as x with one item for each block along `axis`. The zero point has the scale's shape. */
#include "executor/op/call.h"
#include "ops/builtin.h"
#include "ops/quantize/linear_loops.h"

enum { THREAD_ELEMENTS = 64 * 1024 };

/* x as [outer, length, inner]; all zero for one scale. */
typedef struct linear_params {
  size_t length, inner, block;
} linear_params;

typedef struct linear_job {
  const tn_call *call;
  tn_linear_loop loop;
} linear_job;

static tn_status check_linear(tn_call *call) {
  tn_shape x = tn_input_shape(call, 0), scale = tn_input_shape(call, 1), zero = tn_input_shape(call, 2);
  int64_t block = tn_call_int(call, "block_size");
  linear_params *params = tn_call_params(call, sizeof *params);
  if (!params) return tn_call_status(call);
  TN_REQUIRE(call, block >= 0, "block_size is %" PRId64 ", but must not be negative", block);
  TN_TRY(tn_call_set_shape(call, 0, x));
  if (!tn_shape_is_known(x) || !tn_shape_is_known(scale) || !tn_shape_is_known(zero)) return TN_OK;
  if (tn_input_size(call, 1) == 1 && (!block || scale.rank < 2)) return tn_require_single(call, 2);
  int axis;
  TN_TRY(tn_resolve_axis(call, tn_call_int(call, "axis"), x, &axis));
  int64_t length = x.dims[axis];
  tn_dims blocks;
  tn_dims_copy(&blocks, x);
  if (block) blocks.items[axis] = length / block + (length % block != 0);
  TN_TRY(tn_require_shape(call, 1, block ? tn_dims_shape(&blocks) : TN_SHAPE(length)));
  *params = (linear_params){(size_t)length, (size_t)tn_dims_product(x, axis + 1, x.rank), (size_t)block};
  return tn_require_shape(call, 2, scale);
}

/* The elements from `at` on that one call of the loop can take. Stores the number of their first scale. */
static size_t run_from(const linear_params *params, size_t at, size_t *scale, bool *varies) {
  size_t length = params->length, inner = params->inner, block = params->block;
  if (!length) return SIZE_MAX;
  size_t position = at / inner % length;
  *varies = block ? inner > 1 : inner == 1;
  *scale = position;
  if (block) *scale = (at / inner / length * ((length - 1) / block + 1) + position / block) * inner + at % inner;
  if (inner > 1) return inner - at % inner;
  return block ? TN_MIN(block - position % block, length - position) : length - position;
}

static char *element_at(const tn_tensor *tensor, size_t index) {
  return (char *)tensor->data + index * tn_dtype_sizes[tensor->dtype];
}

static void convert_range(size_t begin, size_t end, size_t thread, void *user) {
  (void)thread;
  const linear_job *job = user;
  tn_tensor *const *inputs = job->call->inputs;
  for (size_t at = begin, count; at < end; at += count) {
    size_t scale = 0;
    bool varies = false;
    count = run_from(job->call->params, at, &scale, &varies);
    count = TN_MIN(count, end - at);
    job->loop(count, element_at(job->call->outputs[0], at), element_at(inputs[0], at),
              (const float *)inputs[1]->data + scale, element_at(inputs[2], scale), varies);
  }
}

static tn_status run_linear(tn_call *call) {
  const tn_linear_loops *loops = TN_SIMD_PICK(call->scope->context, tn_linear_loops);
  const tn_linear_loop *by_type = call->inputs[0]->dtype == TN_FLOAT32 ? loops->quantize : loops->dequantize;
  linear_job job = {call, by_type[call->inputs[2]->dtype]};
  tn_call_parallel(call, call->inputs[0]->count, THREAD_ELEMENTS, convert_range, &job);
  return TN_OK;
}

#define LINEAR_OP(flags, name, from, to, more_types)                                                                   \
  TN_OP_ROW(TN_OP_BORROWS | (flags), name, "x: " from ", scale: float32, zero_point: T", "y: " to,                     \
            "T: {int8, uint8, int16, uint16" more_types "}, axis: int = 1, block_size: int = 0", check_linear,         \
            run_linear)

static const tn_op_def ops[] = {
    LINEAR_OP(0, "OnnxQuantizeLinear", "float32", "T", ""),
    /* ops/int8/weights.c folds it, where no product takes the integers. */
    LINEAR_OP(TN_OP_NEVER_FOLDED, "OnnxDequantizeLinear", "T", "float32", ", int32"),
};

tn_status tn_register_quantize_ops(tn_scope *s) { return tn_op_register_all(s, ops, TN_COUNT_OF(ops)); }
