/* Einsum, as transposes and sums around one batched product. */
#include "executor/op/call.h"
#include "ops/compose.h"
#include "ops/nn/describe.h"
#include "ops/nn/equation.h"
#include "ops/nn/ops.h"
#include <string.h>

static bool is_letter(char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z'); }

static bool take(tn_string *text, const char *word) {
  size_t length = strlen(word);
  if (text->length < length || memcmp(text->bytes, word, length) != 0) return false;
  text->bytes += length;
  text->length -= length;
  return true;
}

static void take_term(tn_string *text, tn_term *t) {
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

static tn_status parse(tn_call *call, tn_string whole, tn_equation *e) {
  TN_REQUIRE(call, call->input_count == 1 || call->input_count == 2, "takes one or two inputs, not %zu",
             call->input_count);
  tn_string text = whole;
  bool is_sound = true;
  for (size_t i = 0; i < call->input_count; i++) {
    take_term(&text, &e->terms[i]);
    is_sound &= take(&text, i + 1 < call->input_count ? "," : "->");
  }
  take_term(&text, &e->terms[TN_RESULT]);
  TN_REQUIRE(call, is_sound && !text.length, "the equation '%.*s' must have the form '%s'",
             (int)TN_MIN(whole.length, 120), whole.bytes, call->input_count == 1 ? "...ab->...ba" : "...ab,bc->...ac");
  return TN_OK;
}

/* Puts `count` labels in the place of the ellipsis, notes which labels the term has, and drops those that repeat. */
static tn_status expand(tn_call *call, tn_equation *e, size_t which, int count) {
  tn_term *t = &e->terms[which];
  TN_REQUIRE(call, t->count + count <= TN_MAX_RANK, "the result would have more than %d dimensions", TN_MAX_RANK);
  if (count)
    memmove(t->labels + t->ellipsis_at + count, t->labels + t->ellipsis_at, (size_t)(t->count - t->ellipsis_at));
  for (int i = 0; i < count; i++) t->labels[t->ellipsis_at + i] = (uint8_t)(TN_ELLIPSIS + count - 1 - i);
  t->count += count;
  e->written[which] = *t;
  t->count = 0;
  for (int i = 0; i < e->written[which].count; i++) {
    uint8_t label = e->written[which].labels[i];
    if (e->uses[label] >> which & 1) continue;
    t->labels[t->count++] = label;
    TN_REQUIRE(call, which != TN_RESULT || e->uses[label], "no input has the result's label '%c'", label);
    e->uses[label] |= 1 << which;
  }
  return TN_OK;
}

static tn_status measure(tn_call *call, tn_equation *e, size_t input) {
  tn_shape shape = call->inputs[input]->shape;
  const tn_term *t = &e->written[input];
  for (int i = 0; i < t->count; i++) {
    uint8_t label = t->labels[i];
    int64_t dim = tn_shape_dim(shape, i), *known = &e->dims[label];
    bool broadcasts = label >= TN_ELLIPSIS;
    if (tn_term_axis(t, label) < i) {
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

static tn_shape shape_of(const tn_equation *e, const tn_term *t, int64_t *dims) {
  for (int i = 0; i < t->count; i++) dims[i] = e->dims[t->labels[i]];
  return (tn_shape){t->count, dims};
}

/* Into a zeroed `e`. An ellipsis over an input of unknown rank leaves it unfinished. */
static tn_status read_equation(tn_call *call, tn_string text, tn_equation *e, bool *is_ranked) {
  *is_ranked = false;
  TN_TRY(parse(call, text, e));
  int most_hidden = 0;
  for (size_t i = 0; i < call->input_count; i++) {
    const tn_term *t = &e->terms[i];
    tn_shape shape = call->inputs[i]->shape;
    if (shape.rank < 0 && t->ellipsis_at >= 0) return TN_OK;
    int hidden = shape.rank < 0 ? 0 : shape.rank - t->count;
    TN_REQUIRE(call, hidden == 0 || (hidden > 0 && t->ellipsis_at >= 0), "input %zu has shape %s, but %d labels", i,
               TN_SHAPE_TEXT(shape), t->count);
    most_hidden = TN_MAX(most_hidden, hidden);
    TN_TRY(expand(call, e, i, hidden));
    TN_TRY(measure(call, e, i));
  }
  TN_REQUIRE(call, !most_hidden || e->terms[TN_RESULT].ellipsis_at >= 0, "the result of the equation lacks the '...'");
  *is_ranked = true;
  return expand(call, e, TN_RESULT, most_hidden);
}

static tn_status check_einsum(tn_call *call) {
  tn_equation *e = tn_call_params(call, sizeof *e);
  if (!e) return tn_call_status(call);
  bool is_ranked;
  TN_TRY(read_equation(call, tn_call_string(call, "equation"), e, &is_ranked));
  int64_t dims[TN_MAX_RANK];
  return is_ranked ? tn_call_set_shape(call, 0, shape_of(e, &e->written[TN_RESULT], dims)) : TN_OK;
}

/* Sums over the axes whose labels are not among `wanted`, and puts the others in its order. */
static tn_tensor *arrange(tn_call *call, tn_tensor *x, const tn_term *given, const tn_term *wanted) {
  tn_term kept = {0};
  for (int i = 0; i < given->count; i++)
    if (tn_term_axis(wanted, given->labels[i]) >= 0) kept.labels[kept.count++] = given->labels[i];
  tn_tensor *summed = x ? tn_compose_new(call, TN_INT32, TN_SHAPE(given->count - kept.count)) : NULL;
  tn_tensor *order = summed ? tn_compose_new(call, TN_INT32, TN_SHAPE(kept.count)) : NULL;
  if (!order) return NULL;
  int32_t *next = summed->data;
  for (int i = 0; i < given->count; i++)
    if (tn_term_axis(&kept, given->labels[i]) < 0) *next++ = i;
  next = order->data;
  for (int i = 0; i < wanted->count; i++)
    if (tn_term_axis(&kept, wanted->labels[i]) >= 0) *next++ = tn_term_axis(&kept, wanted->labels[i]);
  return TN_COMPOSE(call, "Transpose", summed->count ? TN_COMPOSE(call, "Sum", x, summed) : x, order);
}

/* The places of the diagonal's elements in a tensor of that shape, with an axis for each label of the term. */
static tn_tensor *diagonal_places(tn_call *call, const tn_equation *e, size_t which, tn_shape shape) {
  const tn_term *t = &e->terms[which], *written = &e->written[which];
  int64_t dims[TN_MAX_RANK], steps[TN_MAX_RANK] = {0};
  for (int i = 0; i < written->count; i++) {
    int axis = tn_term_axis(t, written->labels[i]);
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
static tn_tensor *operand(tn_call *call, const tn_equation *e, size_t input) {
  tn_tensor *x = call->inputs[input];
  if (e->terms[input].count == e->written[input].count) return x;
  return TN_COMPOSE(call, "Gather", tn_compose_reshape(call, x, TN_SHAPE((int64_t)x->count)),
                    diagonal_places(call, e, input, x->shape));
}

/* The result, from its diagonal; the rest is zero. */
static tn_tensor *inflate(tn_call *call, const tn_equation *e, tn_tensor *x) {
  if (e->terms[TN_RESULT].count == e->written[TN_RESULT].count) return x;
  int64_t dims[TN_MAX_RANK];
  tn_shape shape = shape_of(e, &e->written[TN_RESULT], dims);
  int64_t count = tn_dims_product(shape, 0, shape.rank);
  x = TN_COMPOSE(call, "UnsortedSegmentSum", x, diagonal_places(call, e, TN_RESULT, shape),
                 tn_compose_integers(call, TN_SCALAR, &count));
  return tn_compose_reshape(call, x, shape);
}

/* Appends the labels that play a part, in the order of a term that has them all, and returns their elements. */
static int64_t append_part(const tn_equation *e, int part, tn_term *to) {
  const tn_term *from = &e->terms[part == TN_BATCHED ? TN_RESULT : part == TN_RIGHT_ONLY];
  int64_t elements = 1;
  for (int i = 0; i < from->count; i++) {
    if (e->uses[from->labels[i]] != part) continue;
    to->labels[to->count++] = from->labels[i];
    elements *= e->dims[from->labels[i]];
  }
  return elements;
}

void tn_equation_as_matrices(const tn_equation *e, tn_shape left, tn_shape right, tn_as_matrices *matrices) {
  static const int parts[3][2] = {
      {TN_LEFT_ONLY, TN_CONTRACTED}, {TN_CONTRACTED, TN_RIGHT_ONLY}, {TN_LEFT_ONLY, TN_RIGHT_ONLY}};
  for (size_t which = 0; which <= TN_RESULT; which++) {
    tn_term *t = &matrices->terms[which];
    int64_t *dims = matrices->dims[which];
    t->count = 0;
    append_part(e, TN_BATCHED, t);
    int batch_rank = t->count;
    matrices->ranks[which] = batch_rank + 2;
    for (int i = 0; i < 2; i++) dims[batch_rank + i] = append_part(e, parts[which][i], t);
    for (int i = 0; which != TN_RESULT && i < batch_rank; i++)
      dims[i] = (which ? right : left).dims[tn_term_axis(&e->written[which], t->labels[i])];
  }
  matrices->ranks[TN_RESULT] = shape_of(e, &matrices->terms[TN_RESULT], matrices->dims[TN_RESULT]).rank;
}

static tn_tensor *multiply(tn_call *call, const tn_equation *e, tn_term *made) {
  tn_as_matrices m;
  tn_tensor *factors[2];
  tn_equation_as_matrices(e, call->inputs[0]->shape, call->inputs[1]->shape, &m);
  *made = m.terms[TN_RESULT];
  for (size_t i = 0; i < 2; i++) {
    tn_tensor *arranged = arrange(call, operand(call, e, i), &e->terms[i], &m.terms[i]);
    if (!(factors[i] = tn_compose_reshape(call, arranged, (tn_shape){m.ranks[i], m.dims[i]}))) return NULL;
  }
  return tn_compose_reshape(call, TN_COMPOSE(call, "BatchMatMulV2", factors[0], factors[1]),
                            (tn_shape){m.ranks[TN_RESULT], m.dims[TN_RESULT]});
}

static tn_status run_einsum(tn_call *call) {
  const tn_equation *e = call->params;
  tn_term made = e->terms[0];
  tn_tensor *result = call->input_count == 2 ? multiply(call, e, &made) : operand(call, e, 0);
  result = arrange(call, result, &made, &e->terms[TN_RESULT]);
  return tn_compose_give(call, 0, inflate(call, e, result));
}

static tn_string text_of(const tn_node *node) {
  static const char *const products[2][2] = {{"...ab,...bc->...ac", "...ab,...cb->...ac"},
                                             {"...ba,...bc->...ac", "...ba,...cb->...ac"}};
  if (tn_node_is(node, "Einsum")) return tn_node_attr(node, "equation")->as.string;
  const char *text = products[tn_node_transposes(node, 0)][tn_node_transposes(node, 1)];
  return (tn_string){.bytes = text, .length = strlen(text)};
}

bool tn_equation_of(tn_scope *s, const tn_node *node, const tn_tensor *left, const tn_tensor *right, tn_equation *e) {
  if (!tn_node_is_free(node) || !(tn_node_is(node, "Einsum") || tn_product_kind_of(node) == TN_PRODUCT_MATRIX) ||
      left->dtype != TN_FLOAT32 || right->dtype != TN_FLOAT32 || !left->count || !right->count)
    return false;
  tn_tensor *const inputs[] = {(tn_tensor *)left, (tn_tensor *)right};
  tn_call call = {.inputs = inputs, .input_count = 2, .use = &node->use, .scope = s}; /* which `check` has accepted */
  bool is_ranked;
  memset(e, 0, sizeof *e);
  if (read_equation(&call, text_of(node), e, &is_ranked) != TN_OK) return false;
  for (size_t which = 0; which <= TN_RESULT; which++) {
    if (e->terms[which].count != e->written[which].count) return false;
    for (int i = 0; i < e->terms[which].count; i++)
      if (e->uses[e->terms[which].labels[i]] == 1 << which) return false;
  }
  return true;
}

tn_status tn_register_einsum_op(tn_scope *s) {
  static const tn_op_def einsum =
      TN_OP_ROW(TN_OP_MAKES_OUTPUTS, "Einsum", "inputs: N * T", "output: T",
                "equation: string, N: int, T: {floats, complexes, int32, int64}", check_einsum, run_einsum);
  return tn_op_register_all(s, &einsum, 1);
}
