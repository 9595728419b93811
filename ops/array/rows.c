/* Ops that keep a tensor's shape, and rotate, reverse or blank parts of its rows. */
#include "ops/array/move.h"
#include "ops/array/register.h"
#include <string.h>

static tn_status check_roll(tn_call *call) {
  tn_shape input = call->inputs[0]->shape, shifts = call->inputs[1]->shape, axes = call->inputs[2]->shape;
  TN_REQUIRE(call, input.rank != 0, "input must have at least one dimension");
  TN_REQUIRE(call, shifts.rank <= 1 && axes.rank <= 1 && tn_shape_compatible(shifts, axes),
             "shift has shape %s and axis %s, but they must be scalars or equally long vectors", TN_SHAPE_TEXT(shifts),
             TN_SHAPE_TEXT(axes));
  return tn_call_set_shape(call, 0, input);
}

static tn_status run_roll(tn_call *call) {
  const tn_tensor *input = call->inputs[0];
  const int64_t *dims = input->shape.dims;
  int64_t shifts[TN_MAX_RANK] = {0}, steps[TN_MAX_RANK];
  int last = 0; /* what lies past the last axis that is shifted moves as one piece */
  for (size_t i = 0; i < call->inputs[1]->count; i++) {
    int axis;
    TN_TRY(tn_wrap_axis(call, tn_index_at(call->inputs[2], i), input->shape.rank, &axis));
    if (input->count)
      shifts[axis] = (shifts[axis] + tn_index_at(call->inputs[1], i) % dims[axis] + dims[axis]) % dims[axis];
    last = TN_MAX(last, axis);
  }
  if (!input->count) return TN_OK;
  tn_dense_steps(input->shape, steps);
  int64_t size = tn_dtype_sizes[input->dtype], row = dims[last] * steps[last], wrapped = shifts[last] * steps[last];
  for (int64_t from = 0; from < (int64_t)input->count; from += row) {
    int64_t to = 0;
    for (int axis = 0; axis < last; axis++) to += (from / steps[axis] + shifts[axis]) % dims[axis] * steps[axis];
    const char *source = (const char *)input->data + from * size;
    char *target = (char *)call->outputs[0]->data + to * size;
    memcpy(target + wrapped * size, source, (size_t)((row - wrapped) * size));
    memcpy(target, source + (row - wrapped) * size, (size_t)(wrapped * size));
  }
  return TN_OK;
}

typedef struct sequence_axes {
  int64_t batch, time;
} sequence_axes;

static tn_status check_reverse_sequence(tn_call *call) {
  tn_shape input = call->inputs[0]->shape, lengths = call->inputs[1]->shape;
  sequence_axes *axes = tn_call_params(call, sizeof *axes);
  if (!axes) return tn_call_status(call);
  *axes = (sequence_axes){tn_call_int(call, "batch_dim"), tn_call_int(call, "seq_dim")};
  TN_REQUIRE(call,
             axes->batch != axes->time && TN_MIN(axes->batch, axes->time) >= 0 &&
                 TN_MAX(axes->batch, axes->time) < (input.rank < 0 ? TN_MAX_RANK : input.rank),
             "batch_dim is %" PRId64 " and seq_dim %" PRId64 ", but they must be two dimensions of shape %s",
             axes->batch, axes->time, TN_SHAPE_TEXT(input));
  TN_REQUIRE(call, tn_shape_compatible(lengths, TN_SHAPE(tn_shape_dim(input, (int)axes->batch))),
             "seq_lengths has shape %s, but must hold a length for each index of dimension %" PRId64 " of %s",
             TN_SHAPE_TEXT(lengths), axes->batch, TN_SHAPE_TEXT(input));
  return tn_call_set_shape(call, 0, input);
}

static tn_status run_reverse_sequence(tn_call *call) {
  const sequence_axes *axes = call->params;
  const tn_tensor *input = call->inputs[0], *lengths = call->inputs[1];
  const int64_t *dims = input->shape.dims;
  for (size_t i = 0; i < lengths->count; i++)
    TN_REQUIRE(call, tn_index_at(lengths, i) >= 0 && tn_index_at(lengths, i) <= dims[axes->time],
               "seq_lengths[%zu] is %" PRId64 ", but must be from 0 to %" PRId64, i, tn_index_at(lengths, i),
               dims[axes->time]);
  int64_t steps[TN_MAX_RANK], size = tn_dtype_sizes[input->dtype];
  tn_dense_steps(input->shape, steps);
  int64_t piece = steps[TN_MAX(axes->batch, axes->time)];
  for (int64_t to = 0; to < (int64_t)input->count; to += piece) {
    int64_t length = tn_index_at(lengths, (size_t)(to / steps[axes->batch] % dims[axes->batch]));
    int64_t time = to / steps[axes->time] % dims[axes->time];
    int64_t from = time < length ? to + (length - 1 - 2 * time) * steps[axes->time] : to;
    memcpy((char *)call->outputs[0]->data + to * size, (const char *)input->data + from * size, (size_t)(piece * size));
  }
  return TN_OK;
}

static tn_status check_band(tn_call *call) {
  tn_shape input = call->inputs[0]->shape;
  TN_REQUIRE(call, input.rank < 0 || input.rank >= 2, "input has shape %s, but must have a rank of at least 2",
             TN_SHAPE_TEXT(input));
  TN_TRY(tn_require_rank(call, 1, 0));
  TN_TRY(tn_require_rank(call, 2, 0));
  return tn_call_set_shape(call, 0, input);
}

static tn_status run_band(tn_call *call) {
  const tn_tensor *input = call->inputs[0];
  int64_t rows = tn_shape_dim(input->shape, -2), columns = tn_shape_dim(input->shape, -1);
  int64_t lower = tn_index_at(call->inputs[1], 0), upper = tn_index_at(call->inputs[2], 0);
  TN_REQUIRE(call, lower <= rows && upper <= columns,
             "num_lower is %" PRId64 " and num_upper %" PRId64 ", but each must be negative or fit shape %s", lower,
             upper, TN_SHAPE_TEXT(input->shape));
  int64_t size = tn_dtype_sizes[input->dtype];
  char *output = memset(call->outputs[0]->data, 0, tn_tensor_bytes(input));
  for (int64_t at = 0, row = 0; at < (int64_t)input->count; at += columns, row = (row + 1) % rows) {
    int64_t first = lower < 0 ? 0 : TN_MAX(row - lower, 0),
            end = upper < 0 ? columns : TN_MIN(row + upper + 1, columns);
    if (first < end)
      memcpy(output + (at + first) * size, (const char *)input->data + (at + first) * size,
             (size_t)((end - first) * size));
  }
  return TN_OK;
}

static const tn_op_def ops[] = {
    TN_ARRAY_OP("Roll", "input: T, shift: Tshift, axis: Taxis", "output: T",
                "T: {numbers, bool, string}, Tshift: {indices}, Taxis: {indices}", check_roll, run_roll),
    TN_ARRAY_OP("ReverseSequence", "input: T, seq_lengths: Tlen", "output: T",
                "seq_dim: int, batch_dim: int = 0, T: {numbers, bool, string}, Tlen: {indices} = int64",
                check_reverse_sequence, run_reverse_sequence),
    TN_ARRAY_OP("MatrixBandPart", "input: T, num_lower: Tindex, num_upper: Tindex", "band: T",
                "T: {numbers, bool}, Tindex: {indices} = int64", check_band, run_band),
    TN_ARRAY_OP("BatchMatrixBandPart", "input: T, num_lower: int64, num_upper: int64", "band: T", "T: {numbers, bool}",
                check_band, run_band),
};

tn_status tn_register_row_ops(tn_scope *s) { return tn_op_register_all(s, ops, TN_COUNT_OF(ops)); }
