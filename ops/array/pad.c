/* Padding with a constant or with a mirror image. */
#include "ops/array/move.h"
#include "ops/array/register.h"

typedef enum pad_mode { PAD_ZEROS, PAD_CONSTANT, PAD_REFLECT, PAD_SYMMETRIC } pad_mode;

/* Plans one side of one axis. It spans the input's extent along the earlier axes and the output's along the later
 * ones, so a mirror finds all that it reads once the later axes are done. */
static tn_status plan_border(tn_call *call, pad_mode mode, const tn_integers *pads, tn_shape shape, int axis,
                             bool after) {
  const int64_t *dims = call->inputs[0]->shape.dims;
  int64_t width = pads->items[2 * axis + after];
  if (!width) return TN_OK;
  tn_move move;
  int source = TN_FROM_OUTPUT;
  if (mode == PAD_ZEROS) source = TN_FROM_ZEROS;
  if (mode == PAD_CONSTANT) source = 2;
  tn_move_start_dense(&move, source, shape);
  for (int i = 0; i < axis; i++) {
    if (!dims[i]) return TN_OK;
    move.axes[i].count = dims[i];
    move.to += pads->items[2 * i] * move.axes[i].to;
  }
  int64_t step = move.axes[axis].to, corner = move.to;
  int64_t edge = pads->items[2 * axis] + (after ? dims[axis] : 0), skip = mode == PAD_REFLECT;
  move.axes[axis].count = width;
  if (after) move.to += edge * step;
  if (move.source == TN_FROM_OUTPUT) {
    move.from = corner + (after ? edge - 1 - skip : edge + width - 1 + skip) * step;
    move.axes[axis].from = -step;
  } else {
    for (int i = 0; i < move.rank; i++) move.axes[i].from = 0;
  }
  return tn_plan_move(call, &move);
}

static tn_status plan_pad(tn_call *call, pad_mode mode, const tn_integers *pads, tn_shape shape) {
  const tn_tensor *input = call->inputs[0];
  if (tn_shape_equal(shape, input->shape)) return tn_call_forward(call, 0, 0, shape);
  if (!tn_dims_product(shape, 0, shape.rank)) return TN_OK;
  if (input->count) {
    int64_t steps[TN_MAX_RANK];
    tn_dense_steps(shape, steps);
    tn_move inside;
    tn_move_start_dense(&inside, 0, input->shape);
    for (int i = 0; i < shape.rank; i++) {
      inside.axes[i].to = steps[i];
      inside.to += pads->items[2 * i] * steps[i];
    }
    TN_TRY(tn_plan_move(call, &inside));
  }
  for (int axis = shape.rank - 1; axis >= 0; axis--) {
    TN_TRY(plan_border(call, mode, pads, shape, axis, false));
    TN_TRY(plan_border(call, mode, pads, shape, axis, true));
  }
  return TN_OK;
}

static tn_status check_pad_with(tn_call *call, pad_mode mode) {
  tn_shape input = call->inputs[0]->shape;
  tn_integers pads;
  TN_TRY(tn_read_pairs(call, 1, &pads));
  TN_TRY(tn_match_rank(call, &pads, "paddings", &input));
  if (!pads.is_known) return tn_call_set_shape(call, 0, tn_shape_of_rank(input.rank));
  int64_t dims[TN_MAX_RANK];
  for (int i = 0; i < input.rank; i++) {
    int64_t dim = input.dims[i], before = pads.items[2 * i], after = pads.items[2 * i + 1];
    TN_REQUIRE(call, mode < PAD_REFLECT || dim < 0 || TN_MAX(before, after) <= dim - (mode == PAD_REFLECT),
               "paddings[%d] is [%" PRId64 ", %" PRId64 "], but must be %s that dimension of shape %s", i, before,
               after, mode == PAD_REFLECT ? "less than" : "at most", TN_SHAPE_TEXT(input));
    TN_TRY(tn_dims_add(call, dim, before, &dims[i]));
    TN_TRY(tn_dims_add(call, dims[i], after, &dims[i]));
  }
  tn_shape shape = {input.rank, dims};
  TN_TRY(tn_call_set_shape(call, 0, shape));
  return tn_shape_is_known(call->inputs[0]->shape) ? plan_pad(call, mode, &pads, shape) : TN_OK;
}

static tn_status check_pad(tn_call *call) { return check_pad_with(call, PAD_ZEROS); }

static tn_status check_pad_v2(tn_call *call) {
  TN_TRY(tn_require_rank(call, 2, 0));
  return check_pad_with(call, PAD_CONSTANT);
}

static tn_status check_mirror_pad(tn_call *call) {
  return check_pad_with(call, tn_call_is(call, "mode", "REFLECT") ? PAD_REFLECT : PAD_SYMMETRIC);
}

static const tn_op_def ops[] = {
    TN_MOVING_OP("Pad", "input: T, paddings: Tpaddings", "output: T",
                 "T: {numbers, bool, string}, Tpaddings: {indices} = int32", check_pad),
    TN_MOVING_OP("PadV2", "input: T, paddings: Tpaddings, constant_values: T", "output: T",
                 "T: type, Tpaddings: {indices} = int32", check_pad_v2),
    TN_MOVING_OP("MirrorPad", "input: T, paddings: Tpaddings", "output: T",
                 "T: type, Tpaddings: {indices} = int32, mode: {'REFLECT', 'SYMMETRIC'}", check_mirror_pad),
};

tn_status tn_register_pad_ops(tn_scope *s) { return tn_op_register_all(s, ops, TN_COUNT_OF(ops)); }
