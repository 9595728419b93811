/* LRN: each element over a power of the summed squares of the channels around it. */
#include "executor/op/call.h"
#include "ops/nn/ops.h"
#include "ops/nn/staging.h"
#include <math.h>

typedef struct response {
  size_t radius;
  float bias, alpha, beta;
} response;

static tn_status check_response(tn_call *call) {
  int64_t radius = tn_call_int(call, "depth_radius");
  TN_TRY(tn_require_rank(call, 0, 4));
  TN_REQUIRE(call, radius >= 0, "depth_radius is %" PRId64 ", but must not be negative", radius);
  response *r = tn_call_params(call, sizeof *r);
  if (!r) return tn_call_status(call);
  *r = (response){(size_t)radius, (float)tn_call_float(call, "bias"), (float)tn_call_float(call, "alpha"),
                  (float)tn_call_float(call, "beta")};
  return tn_call_set_shape(call, 0, call->inputs[0]->shape);
}

static tn_status run_response(tn_call *call) {
  const response *r = call->params;
  size_t count = call->inputs[0]->count, channels = (size_t)tn_shape_dim(call->inputs[0]->shape, -1);
  const float *x = tn_stage_input(call, 0, TN_FLOAT32, false);
  float *y = x ? tn_stage_output(call, false) : NULL;
  if (!y) return tn_call_status(call);
  for (size_t pixel = 0; pixel < count; pixel += channels) {
    for (size_t c = 0; c < channels; c++) {
      float sum = 0;
      for (size_t k = c - TN_MIN(c, r->radius); k <= TN_MIN(c + r->radius, channels - 1); k++)
        sum += x[pixel + k] * x[pixel + k];
      y[pixel + c] = x[pixel + c] * powf(r->bias + r->alpha * sum, -r->beta);
    }
  }
  return tn_unstage_output(call, y, false);
}

tn_status tn_register_local_response_op(tn_scope *s) {
  static const tn_op_def lrn = TN_OP_ROW(TN_OP_BORROWS, "LRN", "input: T", "output: T",
                                         "depth_radius: int = 5, bias: float = 1, alpha: float = 1, beta: float = 0.5, "
                                         "T: {float16, bfloat16, float32} = float32",
                                         check_response, run_response);
  return tn_op_register_all(s, &lrn, 1);
}
