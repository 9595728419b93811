/* Einsum, as transposes and sums around one batched product. */
#include "executor/op/call.h"
#include "ops/compose.h"
#include "ops/nn/ops.h"
#include <string.h>

/* A label is a letter. The axes that "..." stands for get the labels from ELLIPSIS up, starting with the last one. */
enum { ELLIPSIS = 128, LABEL_COUNT = ELLIPSIS + TN_MAX_RANK, RESULT = 2 };

typedef struct term {
  int count;
  int ellipsis_at; /* -1 if there is none */
  uint8_t labels[TN_MAX_RANK];
} term;

typedef struct equation {
  term terms[3];             /* of each input, then of the RESULT; with each label once */
  term written[3];           /* the same, with a label for each axis: one that repeats stands for a diagonal */
  uint8_t uses[LABEL_COUNT]; /* bit i says that term i has the label */
  int64_t dims[LABEL_COUNT];
} equation;

static bool is_letter(char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z'); }

static bool take(tn_string *text, const char *word) {
  size_t length = strlen(word);
  if (text->length < length || memcmp(text->bytes, word, length) != 0) return false;
  text->bytes += length;
  text->length -= length;
  return true;
}

static void take_term(tn_string *text, term *t) {
  for (t->ellipsis_at = -1; text->length;) {
    if (t->ellipsis_at < 0 && take(text, "...")) {
      t->ellipsis_at = t->count;
    } else if (is_letter(*text->bytes) && t->count < TN_MAX_RANK) {
      t->labels[t->count++] = (uint8_t)*text->bytes++;
      text->length--;
    } else {
      break;
    }
  }
}

static tn_status parse(tn_call *call, equation *e) {
  TN_REQUIRE(call, call->input_count == 1 || call->input_count == 2, "takes one or two inputs, not %zu",
             call->input_count);
  tn_string whole = tn_call_string(call, "equation"), text = whole;
  bool is_sound = true;
  for (size_t i = 0; i < call->input_count; i++) {
    take_term(&text, &e->terms[i]);
    is_sound &= take(&text, i + 1 < call->input_count ? "," : "->");
  }
  take_term(&text, &e->terms[RESULT]);
  TN_REQUIRE(call, is_sound && !text.length, "the equation '%.*s' must have the form '%s'",
             (int)TN_MIN(whole.length, 120), whole.bytes, call->input_count == 1 ? "...ab->...ba" : "...ab,bc->...ac");
  return TN_OK;
}

/* Puts `count` labels in the place of the ellipsis, notes which labels the term has, and drops those that repeat. */
static tn_status expand(tn_call *call, equation *e, size_t which, int count) {
  term *t = &e->terms[which];
  TN_REQUIRE(call, t->count + count <= TN_MAX_RANK, "the result would have more than %d dimensions", TN_MAX_RANK);
  if (count)
    memmove(t->labels + t->ellipsis_at + count, t->labels + t->ellipsis_at, (size_t)(t->count - t->ellipsis_at));
  for (int i = 0; i < count; i++) t->labels[t->ellipsis_at + i] = (uint8_t)(ELLIPSIS + count - 1 - i);
  t->count += count;
  e->written[which] = *t;
  t->count = 0;
  for (int i = 0; i < e->written[which].count; i++) {
    uint8_t label = e->written[which].labels[i];
    if (e->uses[label] >> which & 1) continue;
    t->labels[t->count++] = label;
    TN_REQUIRE(call, which != RESULT || e->uses[label], "no input has the result's label '%c'", label);
    e->uses[label] |= 1 << which;
  }
  return TN_OK;
}

/* The axis that has a label, or -1. */
static int axis_of(const term *t, uint8_t label) {
  const uint8_t *found = memchr(t->labels, label, (size_t)t->count);
  return found ? (int)(found - t->labels) : -1;
}

static tn_status measure(tn_call *call, equation *e, size_t input) {
  tn_shape shape = call->inputs[input]->shape;
  const term *t = &e->written[input];
  for (int i = 0; i < t->count; i++) {
    uint8_t label = t->labels[i];
    int64_t dim = tn_shape_dim(shape, i), *known = &e->dims[label];
    bool broadcasts = label >= ELLIPSIS;
    if (axis_of(t, label) < i) {
      TN_REQUIRE(call, !tn_dims_differ(*known, dim), "the axes '%c' of the shape %s must be equally long", label,
                 TN_SHAPE_TEXT(shape));
      *known = TN_MAX(*known, dim);
    } else if (e->uses[label] == 1 << input || (broadcasts && *known == 1)) {
      *known = dim;
    } else if (!broadcasts || dim != 1) {
      TN_REQUIRE(call, !tn_dims_differ(*known, dim), "the shapes %s and %s disagree on '%s'",
                 TN_SHAPE_TEXT(call->inputs[0]->shape), TN_SHAPE_TEXT(shape),
                 broadcasts ? "..." : (char[2]){(char)label});
      *known = TN_MAX(*known, dim);
    }
  }
  return TN_OK;
}

static tn_shape shape_of(const equation *e, const term *t, int64_t *dims) {
  for (int i = 0; i < t->count; i++) dims[i] = e->dims[t->labels[i]];
  return (tn_shape){t->count, dims};
}

static tn_status check_einsum(tn_call *call) {
  equation *e = tn_call_params(call, sizeof *e);
  if (!e) return tn_call_status(call);
  TN_TRY(parse(call, e));
  int most_hidden = 0;
  for (size_t i = 0; i < call->input_count; i++) {
    const term *t = &e->terms[i];
    tn_shape shape = call->inputs[i]->shape;
    if (shape.rank < 0 && t->ellipsis_at >= 0) return TN_OK;
    int hidden = shape.rank < 0 ? 0 : shape.rank - t->count;
    TN_REQUIRE(call, hidden == 0 || (hidden > 0 && t->ellipsis_at >= 0), "input %zu has shape %s, but %d labels", i,
               TN_SHAPE_TEXT(shape), t->count);
    most_hidden = TN_MAX(most_hidden, hidden);
    TN_TRY(expand(call, e, i, hidden));
    TN_TRY(measure(call, e, i));
  }
  TN_REQUIRE(call, !most_hidden || e->terms[RESULT].ellipsis_at >= 0, "the result of the equation lacks the '...'");
  TN_TRY(expand(call, e, RESULT, most_hidden));
  int64_t dims[TN_MAX_RANK];
  return tn_call_set_shape(call, 0, shape_of(e, &e->written[RESULT], dims));
}

/* Sums over the axes whose labels are not among `wanted`, and puts the others in its order. */
static tn_tensor *arrange(tn_call *call, tn_tensor *x, const term *given, const term *wanted) {
  term kept = {0};
  for (int i = 0; i < given->count; i++)
    if (axis_of(wanted, given->labels[i]) >= 0) kept.labels[kept.count++] = given->labels[i];
  tn_tensor *summed = x ? tn_compose_new(call, TN_INT32, TN_SHAPE(given->count - kept.count)) : NULL;
  tn_tensor *order = summed ? tn_compose_new(call, TN_INT32, TN_SHAPE(kept.count)) : NULL;
  if (!order) return NULL;
  int32_t *next = summed->data;
  for (int i = 0; i < given->count; i++)
    if (axis_of(&kept, given->labels[i]) < 0) *next++ = i;
  next = order->data;
  for (int i = 0; i < wanted->count; i++)
    if (axis_of(&kept, wanted->labels[i]) >= 0) *next++ = axis_of(&kept, wanted->labels[i]);
  return TN_COMPOSE(call, "Transpose", summed->count ? TN_COMPOSE(call, "Sum", x, summed) : x, order);
}

/* The places of the diagonal's elements in a tensor of that shape, with an axis for each label of the term. */
static tn_tensor *diagonal_places(tn_call *call, const equation *e, size_t which, tn_shape shape) {
  const term *t = &e->terms[which], *written = &e->written[which];
  int64_t dims[TN_MAX_RANK], steps[TN_MAX_RANK] = {0};
  for (int i = 0; i < written->count; i++) {
    int axis = axis_of(t, written->labels[i]);
    dims[axis] = shape.dims[i];
    steps[axis] += tn_dims_product(shape, i + 1, shape.rank);
  }
  tn_tensor *places = tn_compose_new(call, TN_INT64, (tn_shape){t->count, dims});
  if (!places || !places->count) return places;
  int64_t *at = places->data, count = 1;
  at[0] = 0;
  for (int axis = t->count - 1; axis >= 0; count *= dims[axis--])
    for (int64_t i = count; i < count * dims[axis]; i++) at[i] = at[i - count] + steps[axis];
  return places;
}

/* An input, or its diagonal. */
static tn_tensor *operand(tn_call *call, const equation *e, size_t input) {
  tn_tensor *x = call->inputs[input];
  if (e->terms[input].count == e->written[input].count) return x;
  return TN_COMPOSE(call, "Gather", tn_compose_reshape(call, x, TN_SHAPE((int64_t)x->count)),
                    diagonal_places(call, e, input, x->shape));
}

/* The result, from its diagonal; the rest is zero. */
static tn_tensor *inflate(tn_call *call, const equation *e, tn_tensor *x) {
  if (e->terms[RESULT].count == e->written[RESULT].count) return x;
  int64_t dims[TN_MAX_RANK];
  tn_shape shape = shape_of(e, &e->written[RESULT], dims);
  int64_t count = tn_dims_product(shape, 0, shape.rank);
  x = TN_COMPOSE(call, "UnsortedSegmentSum", x, diagonal_places(call, e, RESULT, shape),
                 tn_compose_integers(call, TN_SCALAR, &count));
  return tn_compose_reshape(call, x, shape);
}

/* The part that a label plays in the product, as the terms that have it. */
enum { LEFT_ONLY = 1 | 1 << RESULT, RIGHT_ONLY = 2 | 1 << RESULT, CONTRACTED = 1 | 2, BATCH = 1 | 2 | 1 << RESULT };

/* Appends the labels that play a part, in the order of a term that has them all, and returns their elements. */
static int64_t append_part(const equation *e, int part, term *to) {
  const term *from = &e->terms[part == BATCH ? RESULT : part == RIGHT_ONLY];
  int64_t elements = 1;
  for (int i = 0; i < from->count; i++) {
    if (e->uses[from->labels[i]] != part) continue;
    to->labels[to->count++] = from->labels[i];
    elements *= e->dims[from->labels[i]];
  }
  return elements;
}

static tn_tensor *as_matrices(tn_call *call, const equation *e, size_t input, int rows, int columns) {
  tn_tensor *x = operand(call, e, input);
  if (!x) return NULL;
  term wanted = {0};
  append_part(e, BATCH, &wanted);
  int64_t dims[TN_MAX_RANK + 2];
  int batch_rank = wanted.count;
  for (int i = 0; i < batch_rank; i++) dims[i] = x->shape.dims[axis_of(&e->terms[input], wanted.labels[i])];
  dims[batch_rank] = append_part(e, rows, &wanted);
  dims[batch_rank + 1] = append_part(e, columns, &wanted);
  return tn_compose_reshape(call, arrange(call, x, &e->terms[input], &wanted), (tn_shape){batch_rank + 2, dims});
}

static tn_status run_einsum(tn_call *call) {
  const equation *e = call->params;
  tn_tensor *result = NULL;
  term made = e->terms[0];
  if (call->input_count == 2) {
    tn_tensor *left = as_matrices(call, e, 0, LEFT_ONLY, CONTRACTED);
    tn_tensor *right = left ? as_matrices(call, e, 1, CONTRACTED, RIGHT_ONLY) : NULL;
    made.count = 0;
    append_part(e, BATCH, &made);
    append_part(e, LEFT_ONLY, &made);
    append_part(e, RIGHT_ONLY, &made);
    int64_t dims[TN_MAX_RANK];
    result = tn_compose_reshape(call, TN_COMPOSE(call, "BatchMatMulV2", left, right), shape_of(e, &made, dims));
  } else {
    result = operand(call, e, 0);
  }
  result = arrange(call, result, &made, &e->terms[RESULT]);
  return tn_compose_give(call, 0, inflate(call, e, result));
}

tn_status tn_register_einsum_op(tn_scope *s) {
  static const tn_op_def einsum =
      TN_OP_ROW(TN_OP_MAKES_OUTPUTS, "Einsum", "inputs: N * T", "output: T",
                "equation: string, N: int, T: {floats, complexes, int32, int64}", check_einsum, run_einsum);
  return tn_op_register_all(s, &einsum, 1);
}
