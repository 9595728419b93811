/* Fake quantisation: floats rounded to the values that a few bits can stand for. Each op works out a grid for each
 * channel, and then runs one elementwise program. The order of the arithmetic decides ties, and is that of TensorFlow's
 * builds for CPUs with fused multiply-add. */
#include "ops/layers/fake_quantize.h"
#include "executor/tensor/elements.h"
#include "ops/layers/ops.h"
#include "ops/math/shared.h"
#include "ops/nn/staging.h"
#include <float.h>
#include <math.h>

/* The program's inputs. */
enum { X, LOW, HIGH, SHIFT, INVERSE_STEP, ZERO, STEP, HALF, TERM_COUNT };

static size_t apply(tn_program *program, tn_operation operation, size_t x, size_t y) {
  return tn_program_apply(program, operation, (const size_t[]){x, y}, 0);
}

/* The ways from a clamped value to its level, before that is rounded. */
static size_t scale(tn_program *program, size_t value) { return apply(program, TN_MULTIPLY, value, INVERSE_STEP); }

static size_t shift_and_scale(tn_program *program, size_t value) {
  const size_t operands[] = {apply(program, TN_SUBTRACT, value, SHIFT), INVERSE_STEP, ZERO};
  return tn_program_append(program, *TN_SIMD_PICK(program->context, tn_multiply_subtract), TN_FLOAT32, 3, operands, 0);
}

static size_t shift_and_divide(tn_program *program, size_t value) {
  value = apply(program, TN_DIVIDE_NO_NAN, apply(program, TN_SUBTRACT, value, SHIFT), STEP);
  return apply(program, TN_SUBTRACT, value, ZERO);
}

typedef size_t (*level_steps)(tn_program *program, size_t value);

/* Each channel along `axis` has its own grid; with a negative one, all share one. */
static tn_status plan_rounding(tn_call *call, int axis, level_steps to_level, bool rounds_up) {
  const tn_tensor *x = call->inputs[0];
  TN_TRY(tn_call_set_shape(call, 0, x->shape));
  if (!tn_shape_is_known(x->shape)) return TN_OK;
  tn_program *program = tn_program_start(call, 1);
  if (!program) return tn_call_status(call);
  tn_dtype dtype = tn_working_dtype(x->dtype);
  int64_t dims[TN_MAX_RANK];
  for (int i = 0; i < x->shape.rank; i++) dims[i] = i == axis ? x->shape.dims[i] : 1;
  tn_shape shapes[TERM_COUNT] = {x->shape};
  for (; program->input_count < TERM_COUNT; program->input_count++) {
    program->values[program->input_count] = (tn_program_value){.dtype = dtype, .size = tn_dtype_sizes[dtype]};
    shapes[program->input_count] = (tn_shape){x->shape.rank, dims};
  }
  size_t value = tn_program_apply(program, TN_CLIP, (const size_t[]){tn_program_cast(program, X, dtype), LOW, HIGH}, 0);
  value = to_level(program, value);
  if (rounds_up) value = apply(program, TN_ADD, value, HALF);
  value = apply(program, rounds_up ? TN_FLOOR : TN_ROUND, value, 0);
  tn_program_cast(program, apply(program, TN_MULTIPLY, value, STEP), x->dtype);
  return tn_program_finish(call, program, shapes, x->shape);
}

static tn_status round_to_grids(tn_call *call, const tn_grid *grids, size_t count) {
  tn_dtype dtype = tn_working_dtype(call->inputs[0]->dtype);
  double *terms = tn_call_memory(call, count, TERM_COUNT * sizeof *terms);
  if (!terms) return tn_call_status(call);
  const void *inputs[TERM_COUNT] = {call->inputs[0]->data};
  for (size_t term = LOW; term < TERM_COUNT; term++) {
    void *row = terms + term * count;
    inputs[term] = row;
    for (size_t i = 0; i < count; i++) {
      const tn_grid *g = &grids[i];
      double value = (const double[]){0, g->low, g->high, g->shift, g->inverse_step, g->zero, g->step, 0.5}[term];
      tn_store_real(row, dtype, i, value);
    }
  }
  tn_program_run(call, inputs, call->outputs[0]->data); /* floats always have a result */
  return TN_OK;
}

/* FakeQuantWithMinMax */

tn_grid tn_nudged_grid(float min, float max, int bits, bool is_narrow) {
  if (min == 0 && max == 0) return (tn_grid){0};
  float first = is_narrow, last = (float)((1 << bits) - 1);
  float step = (max - min) / (last - first), inverse_step = (last - first) / (max - min);
  float zero_point = roundf(fminf(fmaxf(first - min / step, first), last)), low = (first - zero_point) * step;
  return (tn_grid){low, (last - zero_point) * step, low, inverse_step, floorf(-low * inverse_step + 0.5f), step};
}

static tn_status check_nudged(tn_call *call, int axis, level_steps to_level) {
  int64_t bits = tn_call_int(call, "num_bits");
  TN_REQUIRE(call, bits >= 2 && bits <= 16, "num_bits is %" PRId64 ", but must be from 2 to 16", bits);
  return plan_rounding(call, axis, to_level, true);
}

static tn_status check_args(tn_call *call) {
  TN_REQUIRE(call, tn_call_float(call, "min") < tn_call_float(call, "max"), "attr min must be less than max");
  return check_nudged(call, -1, shift_and_scale);
}

static tn_status check_vars(tn_call *call) {
  for (size_t i = 1; i <= 2; i++) TN_TRY(tn_require_single(call, i));
  return check_nudged(call, -1, shift_and_divide);
}

static tn_status check_per_channel(tn_call *call) {
  tn_shape shape = call->inputs[0]->shape;
  TN_TRY(tn_require_ranks(call, 0, 1, TN_MAX_RANK));
  for (size_t i = 1; i <= 2; i++) TN_TRY(tn_require_shape(call, i, TN_SHAPE(tn_shape_dim(shape, -1))));
  return check_nudged(call, shape.rank - 1, shift_and_scale);
}

/* A bound of a channel's range: from an input, or else from an attr. */
static double bound(const tn_call *call, size_t input, const char *attr, size_t channel) {
  return input < call->input_count ? tn_tensor_number(call->inputs[input], channel) : tn_call_float(call, attr);
}

static tn_status run_nudged(tn_call *call) {
  size_t count = call->input_count > 1 ? call->inputs[1]->count : 1;
  tn_grid *grids = tn_call_memory(call, count, sizeof *grids);
  if (!grids) return tn_call_status(call);
  int bits = (int)tn_call_int(call, "num_bits");
  bool is_narrow = tn_call_bool(call, "narrow_range");
  for (size_t i = 0; i < count; i++)
    grids[i] = tn_nudged_grid((float)bound(call, 1, "min", i), (float)bound(call, 2, "max", i), bits, is_narrow);
  return round_to_grids(call, grids, count);
}

/* QuantizeAndDequantize */

static int64_t axis_of(const tn_call *call) { return tn_call_attr(call, "axis") ? tn_call_int(call, "axis") : -1; }

static tn_status check_symmetric(tn_call *call) {
  tn_shape shape = call->inputs[0]->shape;
  int64_t axis = axis_of(call);
  TN_REQUIRE(call, axis >= -1 && axis < (shape.rank < 0 ? TN_MAX_RANK : shape.rank),
             "attr axis is %" PRId64 ", but must be -1 or an axis of the input", axis);
  for (size_t i = 1; i <= 2 && i < call->input_count && tn_call_bool(call, "range_given"); i++)
    TN_TRY(axis < 0 ? tn_require_single(call, i) : tn_require_shape(call, i, TN_SHAPE(tn_shape_dim(shape, (int)axis))));
  if (call->input_count == 4) TN_TRY(tn_require_single(call, 3));
  return plan_rounding(call, (int)axis, scale, tn_call_is(call, "round_mode", "HALF_UP"));
}

/* Sets the low and the high of each grid to the range of its channel. */
static tn_status find_ranges(tn_call *call, int axis, tn_grid *grids, size_t count) {
  const tn_tensor *x = call->inputs[0];
  if (tn_call_bool(call, "range_given")) {
    for (size_t i = 0; i < count; i++) {
      grids[i] = (tn_grid){.low = bound(call, 1, "input_min", i), .high = bound(call, 2, "input_max", i)};
      TN_REQUIRE(call, !(grids[i].low > grids[i].high), "input_min %g is above input_max %g", grids[i].low,
                 grids[i].high);
    }
    return TN_OK;
  }
  for (size_t i = 0; i < count; i++) grids[i] = (tn_grid){.low = INFINITY, .high = -INFINITY};
  size_t run = (size_t)tn_dims_product(x->shape, axis + 1, x->shape.rank);
  for (size_t at = 0, channel = 0; at < x->count; channel = channel + 1 < count ? channel + 1 : 0)
    for (size_t end = at + run; at < end; at++) {
      double value = x->dtype == TN_FLOAT32 ? ((const float *)x->data)[at] : tn_tensor_number(x, at);
      grids[channel].low = TN_MIN(value, grids[channel].low);
      grids[channel].high = TN_MAX(value, grids[channel].high);
    }
  return TN_OK;
}

static double rounded(double value, bool is_double) { return is_double ? value : (float)value; }

/* Widens a range to the levels from `first` to `last`, with level 0 at 0. */
static tn_grid symmetric_grid(tn_grid range, double first, double last, bool is_double) {
  double most = is_double ? DBL_MAX : FLT_MAX;
  double from_low = first * range.low > 0 ? rounded(first / range.low, is_double) : most;
  double from_high = last * range.high > 0 ? rounded(last / range.high, is_double) : most;
  range.inverse_step = TN_MIN(from_low, from_high);
  range.step = rounded(from_low < from_high ? range.low / first : range.high / last, is_double);
  if (from_low < from_high)
    range.high = last * range.step;
  else
    range.low = first * range.step;
  return range;
}

static tn_status run_symmetric(tn_call *call) {
  const tn_tensor *x = call->inputs[0];
  int64_t bits = call->input_count == 4 ? tn_tensor_integer(call->inputs[3], 0) : tn_call_int(call, "num_bits");
  bool is_signed = tn_call_bool(call, "signed_input"), is_given = tn_call_bool(call, "range_given");
  TN_REQUIRE(call, bits > 0 && bits < 63 - is_signed, "num_bits is %" PRId64 ", but must be from 1 to %d", bits,
             62 - is_signed);
  if (!x->count) return TN_OK;
  int axis = (int)axis_of(call);
  size_t count = axis < 0 ? 1 : (size_t)x->shape.dims[axis];
  tn_grid *grids = tn_call_memory(call, count, sizeof *grids);
  if (!grids) return tn_call_status(call);
  TN_TRY(find_ranges(call, axis, grids, count));
  double last = ldexp(1, (int)bits - is_signed) - 1;
  double first = is_signed ? -last - !tn_call_bool(call, "narrow_range") : 0;
  for (size_t i = 0; i < count; i++) {
    grids[i] = symmetric_grid(grids[i], first, last, x->dtype == TN_FLOAT64);
    if (is_given) continue;
    grids[i].low = -INFINITY;
    grids[i].high = INFINITY;
  }
  return round_to_grids(call, grids, count);
}

#define NUDGED_OP(name, inputs, attrs, check)                                                                          \
  TN_OP_ROW(TN_OP_BORROWS, name, "inputs: float32" inputs, "outputs: float32",                                         \
            attrs "num_bits: int = 8, narrow_range: bool = false", check, run_nudged)
#define SYMMETRIC_OP(name, inputs, attrs)                                                                              \
  TN_OP_ROW(TN_OP_BORROWS, name, "input: T" inputs, "output: T", "signed_input: bool = true, " attrs ", T: {floats}",  \
            check_symmetric, run_symmetric)
#define RANGE ", input_min: T, input_max: T"
#define BITS "num_bits: int = 8, range_given: bool = false, "
#define CHANNELS "narrow_range: bool = false, axis: int = -1"
#define ROUNDING "round_mode: {'HALF_TO_EVEN', 'HALF_UP'} = 'HALF_TO_EVEN', "

static const tn_op_def ops[] = {
    NUDGED_OP("FakeQuantWithMinMaxArgs", "", "min: float = -6, max: float = 6, ", check_args),
    NUDGED_OP("FakeQuantWithMinMaxVars", ", min: float32, max: float32", "", check_vars),
    NUDGED_OP("FakeQuantWithMinMaxVarsPerChannel", ", min: float32, max: float32", "", check_per_channel),
    SYMMETRIC_OP("QuantizeAndDequantize", "", BITS "input_min: float = 0, input_max: float = 0"),
    SYMMETRIC_OP("QuantizeAndDequantizeV2", RANGE, BITS ROUNDING CHANNELS),
    SYMMETRIC_OP("QuantizeAndDequantizeV3", RANGE ", num_bits: int32", "range_given: bool = true, " CHANNELS),
    SYMMETRIC_OP("QuantizeAndDequantizeV4", RANGE, BITS ROUNDING CHANNELS),
};

tn_status tn_register_fake_quantize_ops(tn_scope *s) { return tn_op_register_all(s, ops, TN_COUNT_OF(ops)); }
