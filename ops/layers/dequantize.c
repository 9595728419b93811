/* TensorFlow's Dequantize, which its graph transforms put behind 8-bit weights. */
#include "ops/compose.h"
#include "ops/layers/ops.h"
#include <math.h>

enum { MIN_COMBINED, MIN_FIRST, SCALED };

/* A value is its integer, plus `shift`, times `scale`, plus `offset`. */
typedef struct line {
  float shift, scale, offset;
} line;

static line line_for(const tn_call *call, float low, float high) {
  tn_dtype dtype = call->inputs[0]->dtype;
  float steps = ldexpf(1, 8 * tn_dtype_sizes[dtype]), least = tn_dtype_in(dtype, TN_SIGNED) ? -steps / 2 : 0;
  float step = (high - low) / (steps - 1);
  switch (tn_call_choice(call, "mode")) {
  case MIN_COMBINED: return (line){-least, step, low};
  case MIN_FIRST: return (line){0, step, (low == high ? low : roundf(low / step) * step) - least * step};
  default:
    step = high / (least + steps - 1);
    return (line){0, least ? fmaxf(low / (least + (float)tn_call_bool(call, "narrow_range")), step) : step, 0};
  }
}

static tn_status run_dequantize(tn_call *call) {
  tn_tensor *x = call->inputs[0];
  int64_t axis = tn_call_int(call, "axis");
  TN_REQUIRE(call, axis >= -1 && axis < x->shape.rank, "axis is %" PRId64 ", but the shape is %s", axis,
             TN_SHAPE_TEXT(x->shape));
  size_t channels = axis < 0 ? 1 : (size_t)x->shape.dims[axis];
  size_t run = axis < 0 ? x->count : (size_t)tn_dims_product(x->shape, (int)axis + 1, x->shape.rank);
  TN_REQUIRE(call, tn_input_size(call, 1) == channels && tn_input_size(call, 2) == channels,
             "min_range and max_range must each have %zu elements", channels);
  tn_tensor *y = tn_compose_new(call, TN_FLOAT32, x->shape);
  if (!y) return tn_call_status(call);
  const float *lows = tn_input_data(call, 1), *highs = tn_input_data(call, 2);
  for (size_t start = 0; start < x->count; start += run) {
    line l = line_for(call, lows[start / run % channels], highs[start / run % channels]);
    for (size_t i = start; i < start + run; i++)
      ((float *)y->data)[i] = ((float)tn_index_at(x, i) + l.shift) * l.scale + l.offset;
  }
  return tn_compose_give(call, 0, tn_compose_cast(call, y, tn_call_output_dtype(call, 0)));
}

tn_status tn_register_dequantize_op(tn_scope *s) {
  static const tn_op_def op = TN_OP_ROW(
      TN_OP_MAKES_OUTPUTS, "Dequantize", "input: T, min_range: float32, max_range: float32", "output: dtype",
      "T: {int8, uint8, int16, uint16, int32}, mode: {'MIN_COMBINED', 'MIN_FIRST', 'SCALED'} = 'MIN_COMBINED', "
      "narrow_range: bool = false, axis: int = -1, dtype: {bfloat16, float32} = float32",
      tn_check_like_input, run_dequantize);
  return tn_op_register_all(s, &op, 1);
}
