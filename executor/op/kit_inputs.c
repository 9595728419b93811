/* The kit's ways to read and check attrs and inputs; the contracts are in <tenon/kit.h>. */
#include "executor/op/call.h"
#include <stdio.h>
#include <string.h>

/* Attrs */

static const tn_attr *single_attr(const tn_call *call, const char *name, tn_attr_kind kind) {
  const tn_attr *attr = tn_call_attr(call, name);
  return attr && attr->kind == kind && !attr->is_list ? attr : NULL;
}

int64_t tn_call_int(const tn_call *call, const char *name) {
  const tn_attr *attr = single_attr(call, name, TN_ATTR_INT);
  if (TN_LIKELY(attr)) return attr->as.integer;
  const tn_op *op = call->use->op;
  for (const tn_arg_def *arg = op->inputs; arg < op->inputs + op->input_count; arg++)
    if (arg->count_attr && !strcmp(arg->count_attr->value.name, name))
      return (int64_t)tn_op_arg_length(call->use, arg, call->input_count);
  return 0;
}

double tn_call_float(const tn_call *call, const char *name) {
  const tn_attr *attr = single_attr(call, name, TN_ATTR_FLOAT);
  return attr ? attr->as.real : 0;
}

bool tn_call_bool(const tn_call *call, const char *name) {
  const tn_attr *attr = single_attr(call, name, TN_ATTR_BOOL);
  return attr && attr->as.boolean;
}

tn_string tn_call_string(const tn_call *call, const char *name) {
  const tn_attr *attr = single_attr(call, name, TN_ATTR_STRING);
  return attr && attr->as.string.length ? attr->as.string : (tn_string){0, ""};
}

bool tn_call_is(const tn_call *call, const char *name, const char *text) {
  const tn_attr *attr = tn_call_attr(call, name);
  return attr && tn_attr_is(attr, text);
}

int tn_call_choice(const tn_call *call, const char *name) {
  const tn_attr_def *def = tn_op_attr_def(call->use->op, name);
  for (size_t i = 0; def && i < def->choice_count; i++)
    if (tn_call_is(call, name, def->choices[i])) return (int)i;
  return -1;
}

tn_status tn_call_ints(tn_call *call, const char *name, size_t count, int64_t *items) {
  const tn_attr *attr = tn_call_attr(call, name);
  size_t given = attr && attr->is_list && attr->kind == TN_ATTR_INT ? attr->count : 0;
  TN_REQUIRE(call, given == count, "attr '%s' has %zu items, but must have %zu", name, given, count);
  for (size_t i = 0; i < count; i++) items[i] = attr->as.integers[i];
  return TN_OK;
}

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

tn_status tn_require_rank(tn_call *call, size_t input, int rank) {
  tn_shape shape = shape_of(call, input);
  if (TN_LIKELY(shape.rank == rank)) return TN_OK;
  return tn_require_rank_of(call, TN_INPUT_NAME(call, input), shape, rank);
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
    TN_REQUIRE(call, shape.dims[i] == 1 || shape.dims[i] < 0, "%s must be a single value, but has shape %s",
               TN_INPUT_NAME(call, input), TN_SHAPE_TEXT(shape));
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

static tn_status read_items(tn_call *call, size_t input, int64_t count, int width, tn_integers *result) {
  TN_REQUIRE(call, input < call->input_count && tn_dtype_in(call->inputs[input]->dtype, TN_INTEGERS),
             "%s must hold integers", TN_INPUT_NAME(call, input));
  TN_REQUIRE(call, count <= TN_MAX_RANK, "%s has %" PRId64 " entries, but no tensor has more than %d dimensions",
             TN_INPUT_NAME(call, input), count, TN_MAX_RANK);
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
