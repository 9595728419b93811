/* The kit's ways to find, check and read inputs; the contracts are in <tenon/kit.h>. */
#include "executor/op/call.h"
#include <stdio.h>
#include <string.h>

/* Finding inputs and outputs */

const tn_tensor *tn_input(const tn_call *call, size_t input) {
  return input < call->input_count ? call->inputs[input] : NULL;
}

/* Where the declared input or output of that name starts, and how many it stands for. */
static size_t find_arg(const tn_call *call, const tn_arg_def *args, size_t count, const char *name, size_t *length) {
  size_t first = 0;
  for (size_t i = 0; i < count; i++) {
    *length = tn_op_arg_length(call->use, &args[i], call->input_count);
    if (!strcmp(args[i].name, name)) return first;
    first += *length;
  }
  *length = 0;
  return first;
}

tn_list tn_input_list(const tn_call *call, const char *name) {
  size_t length, first = find_arg(call, call->use->op->inputs, call->use->op->input_count, name, &length);
  return length ? (tn_list){length, call->inputs + first} : TN_NO_TENSORS;
}

size_t tn_first_input(const tn_call *call, const char *name) {
  return find_arg(call, call->use->op->inputs, call->use->op->input_count, name, &(size_t){0});
}

size_t tn_first_output(const tn_call *call, const char *name) {
  return find_arg(call, call->use->op->outputs, call->use->op->output_count, name, &(size_t){0});
}

const char *tn_input_name(const tn_call *call, size_t input, char *buffer, size_t size) {
  const tn_op *op = call->use->op;
  snprintf(buffer, size, "input %zu", input); /* a bare kernel declares no names */
  for (const tn_arg_def *arg = op->inputs; arg < op->inputs + op->input_count && *arg->name; arg++) {
    size_t length = tn_op_arg_length(call->use, arg, call->input_count);
    if (input >= length) {
      input -= length;
      continue;
    }
    if (tn_arg_length_attr(arg))
      snprintf(buffer, size, "%s[%zu]", arg->name, input);
    else
      snprintf(buffer, size, "%s", arg->name);
    break;
  }
  return buffer;
}

/* Checking their shapes */

static tn_shape shape_of(const tn_call *call, size_t input) {
  return input < call->input_count ? call->inputs[input]->shape : TN_ANY_SHAPE;
}

tn_status tn_require_rank_of(tn_call *call, const char *name, tn_shape shape, int rank) {
  TN_REQUIRE(call, shape.rank < 0 || shape.rank == rank, "%s must have rank %d%s, but has shape %s", name, rank,
             rank ? "" : " (a scalar)", TN_SHAPE_TEXT(shape));
  return TN_OK;
}

/* The refusals stand apart, so that a check that passes pays nothing for the room that their texts take. */
static __attribute__((cold, noinline)) tn_status refuse_rank(tn_call *call, size_t input, int rank) {
  return tn_require_rank_of(call, TN_INPUT_NAME(call, input), shape_of(call, input), rank);
}

static __attribute__((cold, noinline)) tn_status refuse_several(tn_call *call, size_t input) {
  return tn_call_fail(call, TN_INVALID_ARGUMENT, "%s must be a single value, but has shape %s",
                      TN_INPUT_NAME(call, input), TN_SHAPE_TEXT(shape_of(call, input)));
}

tn_status tn_require_rank(tn_call *call, size_t input, int rank) {
  int has = shape_of(call, input).rank;
  return TN_LIKELY(has == rank || has < 0) ? TN_OK : refuse_rank(call, input, rank);
}

tn_status tn_require_ranks(tn_call *call, size_t input, int least, int most) {
  tn_shape shape = shape_of(call, input);
  bool is_low = shape.rank >= 0 && shape.rank < least;
  TN_REQUIRE(call, !is_low && shape.rank <= most, "%s must have a rank of at %s %d, but has shape %s",
             TN_INPUT_NAME(call, input), is_low ? "least" : "most", is_low ? least : most, TN_SHAPE_TEXT(shape));
  return TN_OK;
}

tn_status tn_require_shape(tn_call *call, size_t input, tn_shape wanted) {
  tn_shape shape = shape_of(call, input);
  TN_REQUIRE(call, tn_shape_compatible(shape, wanted), "%s must have shape %s, but has shape %s",
             TN_INPUT_NAME(call, input), TN_SHAPE_TEXT(wanted), TN_SHAPE_TEXT(shape));
  return TN_OK;
}

tn_status tn_require_single(tn_call *call, size_t input) {
  tn_shape shape = shape_of(call, input);
  for (int i = 0; i < shape.rank; i++)
    if (shape.dims[i] != 1 && shape.dims[i] >= 0) return refuse_several(call, input);
  return TN_OK;
}

/* Reading their values */

const char *tn_integers_format(const tn_integers *vector, char *buffer, size_t size) {
  size_t length = (size_t)snprintf(buffer, size, "[");
  for (int i = 0; i < vector->count && length < size; i++)
    length += (size_t)snprintf(buffer + length, size - length, "%s%" PRId64, i ? ", " : "", vector->items[i]);
  if (length + 1 < size)
    memcpy(buffer + length, "]", 2);
  else if (size >= 5)
    memcpy(buffer + size - 5, "...]", 5);
  return buffer;
}

static __attribute__((cold, noinline)) void refuse_items(tn_call *call, size_t input, int64_t count) {
  const char *name = TN_INPUT_NAME(call, input);
  if (count <= TN_MAX_RANK)
    tn_call_fail(call, TN_INVALID_ARGUMENT, "%s must hold integers", name);
  else
    tn_call_fail(call, TN_INVALID_ARGUMENT, "%s has %" PRId64 " entries, but no tensor has more than %d dimensions",
                 name, count, TN_MAX_RANK);
}

static inline __attribute__((always_inline)) tn_status read_items(tn_call *call, size_t input, int64_t count, int width,
                                                                  tn_integers *result) {
  if (input >= call->input_count || !(TN_INTEGERS >> call->inputs[input]->dtype & 1) || count > TN_MAX_RANK) {
    refuse_items(call, input, count);
    return TN_INVALID_ARGUMENT;
  }
  const tn_tensor *value = count ? tn_call_value(call, input) : NULL;
  result->count = (int)count;
  result->is_known = value || !count;
  for (int i = 0; i < count * width; i++) result->items[i] = value ? tn_index_at(value, (size_t)i) : TN_UNKNOWN;
  return TN_OK;
}

tn_status tn_read_integer(tn_call *call, size_t input, tn_integers *result) {
  TN_TRY(tn_require_single(call, input));
  return read_items(call, input, 1, 1, result);
}

tn_status tn_read_vector(tn_call *call, size_t input, tn_integers *result) {
  TN_TRY(tn_require_rank(call, input, 1));
  return read_items(call, input, tn_shape_dim(shape_of(call, input), 0), 1, result);
}

tn_status tn_read_dims(tn_call *call, size_t input, int64_t least, tn_integers *result) {
  bool is_scalar = shape_of(call, input).rank == 0;
  TN_TRY(is_scalar ? tn_read_integer(call, input, result) : tn_read_vector(call, input, result));
  for (int i = 0; result->is_known && i < result->count; i++)
    TN_REQUIRE(call, result->items[i] >= least, "%s is %s, but no dimension may be below %" PRId64,
               TN_INPUT_NAME(call, input), TN_INTEGERS_TEXT(result), least);
  return TN_OK;
}

tn_status tn_read_pairs(tn_call *call, size_t input, tn_integers *result) {
  tn_shape shape = shape_of(call, input);
  TN_REQUIRE(call, tn_shape_compatible(shape, TN_SHAPE(TN_UNKNOWN, 2)),
             "%s must be a matrix of 2 columns, but has shape %s", TN_INPUT_NAME(call, input), TN_SHAPE_TEXT(shape));
  TN_TRY(read_items(call, input, tn_shape_dim(shape, 0), 2, result));
  for (int i = 0; result->is_known && i < 2 * result->count; i++)
    TN_REQUIRE(call, result->items[i] >= 0, "%s[%d, %d] is %" PRId64 ", but must not be negative",
               TN_INPUT_NAME(call, input), i / 2, i % 2, result->items[i]);
  return TN_OK;
}

tn_status tn_read_axis(tn_call *call, size_t input, tn_shape shape, int *axis) {
  *axis = TN_UNKNOWN;
  tn_integers given;
  TN_TRY(tn_require_rank(call, input, 0));
  TN_TRY(read_items(call, input, 1, 1, &given));
  return given.is_known ? tn_resolve_axis(call, given.items[0], shape, axis) : TN_OK;
}

tn_status tn_match_rank(tn_call *call, const tn_integers *vector, const char *name, tn_shape *shape) {
  if (shape->rank < 0) *shape = tn_shape_of_rank(vector->count);
  TN_REQUIRE(call, vector->count < 0 || vector->count == shape->rank,
             "%s has %d entries, but needs one for each dimension of shape %s", name, vector->count,
             TN_SHAPE_TEXT(*shape));
  return TN_OK;
}
