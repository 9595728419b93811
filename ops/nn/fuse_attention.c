/* Finds attention: a product of queries and keys, edits of its scores with a softmax among them, and a product with
 * values. The products may be spelled in any way that has an equation. */
#include "executor/graph/match.h"
#include "ops/math/shared.h"
#include "ops/nn/attention.h"
#include "ops/nn/equation.h"
#include "ops/nn/kernels.h"
#include "ops/nn/ops.h"

typedef struct finding {
  const tn_matcher *matcher;
  tn_shape scores;
  /* From the last edit back to the first product. */
  const tn_node *nodes[TN_MOST_EDITS], *product;
  tn_edit edits[TN_MOST_EDITS];
  size_t edit_count;

  tn_edge inputs[TN_ATTENTION_INPUTS];
  tn_view views[TN_ATTENTION_INPUTS + 1];
  size_t input_count;
  float scales[TN_VALUES];
} finding;

static const tn_node *node_at(const finding *f, tn_edge edge) { return f->matcher->graph->nodes.items[edge.node]; }
static const tn_tensor *input_of(const finding *f, const tn_node *node, size_t input) {
  return tn_node_input(f->matcher->graph, node, input);
}

static bool equation_of(const finding *f, const tn_node *node, tn_equation *equation) {
  return node->input_count == 2 &&
         tn_equation_of(f->matcher->s, node, input_of(f, node, 0), input_of(f, node, 1), equation);
}

static bool is_scores(const finding *f, tn_edge edge, uint32_t readers) {
  const tn_node *node = node_at(f, edge);
  return !edge.output && tn_node_is_free(node) && f->matcher->readers[edge.node] == readers &&
         tn_shape_equal(node->outputs[0]->shape, f->scores);
}

/* PyTorch makes zeros of the rows that are wholly masked: SelectV2(IsNan(p), 0, p). */
static bool clears_nan(const finding *f, const tn_node *node) {
  if (!tn_node_is(node, "SelectV2") || !is_scores(f, node->inputs[0], 1) || !is_scores(f, node->inputs[2], 2))
    return false;
  const tn_node *test = node_at(f, node->inputs[0]);
  const tn_tensor *zero = input_of(f, node, 1);
  return tn_node_is(test, "IsNan") && tn_edge_equal(test->inputs[0], node->inputs[2]) &&
         tn_node_is(node_at(f, node->inputs[2]), "Softmax") && zero->data && zero->count == 1 &&
         *(const uint32_t *)zero->data == 0;
}

static bool is_edit(tn_operation operation, size_t side) {
  switch (operation) {
  case TN_ADD:
  case TN_DIVIDE:
  case TN_MAXIMUM:
  case TN_MINIMUM:
  case TN_MULTIPLY:
  case TN_SUBTRACT:
  case TN_TANH: return true;
  case TN_SELECT: return side > 0;
  default: return false;
  }
}

static bool find_product(finding *f, const tn_node *node, bool is_past_softmax);

static bool find_behind(finding *f, const tn_node *node, tn_edit edit, bool is_past_softmax) {
  if (f->edit_count == TN_MOST_EDITS) return false;
  f->nodes[f->edit_count] = node;
  f->edits[f->edit_count++] = edit;
  if (find_product(f, node_at(f, node->inputs[edit.side]), is_past_softmax)) return true;
  f->edit_count--;
  return false;
}

/* Goes back from a node that holds scores. The depth is at most TN_MOST_EDITS. */
static bool find_product(finding *f, const tn_node *node, bool is_past_softmax) {
  if (clears_nan(f, node)) return find_behind(f, node, (tn_edit){TN_EDIT_CLEAR_NAN, 2}, is_past_softmax);
  if (tn_node_is(node, "Softmax"))
    return is_scores(f, node->inputs[0], 1) && find_behind(f, node, (tn_edit){TN_EDIT_SOFTMAX, 0}, true);
  tn_operation operation = tn_elementwise_operation(&node->use);
  f->product = node;
  if (operation == TN_OPERATION_COUNT) return is_past_softmax && equation_of(f, node, &(tn_equation){0});
  for (size_t side = 0; node->input_count == tn_operation_arity(operation) && side < node->input_count; side++) {
    tn_edit edit = {operation, (int64_t)side};
    if (is_edit(operation, side) && is_scores(f, node->inputs[side], 1) && find_behind(f, node, edit, is_past_softmax))
      return true;
  }
  return false;
}

/* The labels that make up the rows, the columns and the batch of a view. */
typedef struct roles {
  tn_term of[TN_VIEW_BATCH + 1];
} roles;

static tn_term part_of(const tn_term *term, int first, int end) {
  tn_term part = {.count = end - first};
  memcpy(part.labels, term->labels + first, (size_t)part.count);
  return part;
}

/* Those labels of a term that another has not. */
static tn_term difference(const tn_term *term, const tn_term *other) {
  tn_term rest = {0};
  for (int i = 0; i < term->count; i++)
    if (tn_term_axis(other, term->labels[i]) < 0) rest.labels[rest.count++] = term->labels[i];
  return rest;
}

/* Views a tensor whose axes have those labels. It is repeated along the labels that it lacks. */
static bool view_by_labels(const tn_equation *e, const tn_term *term, tn_shape shape, const roles *parts,
                           tn_view *view) {
  *view = tn_view_of_one();
  for (int role = 0; role <= TN_VIEW_BATCH; role++)
    for (int i = parts->of[role].count; i--;) {
      uint8_t label = parts->of[role].labels[i];
      int axis = tn_term_axis(term, label);
      int64_t step = axis < 0 || shape.dims[axis] == 1 ? 0 : tn_dims_product(shape, axis + 1, shape.rank);
      if (!tn_view_append(view, role, (tn_stride){e->dims[label], step})) return false;
    }
  return true;
}

/* Steps back over a product with one number, once. */
static bool take_scale(const finding *f, tn_edge *edge, float *scale) {
  const tn_node *node = node_at(f, *edge);
  if (!scale || *scale != 1 || !tn_node_is_free(node) || tn_op_operation(node->use.op) != TN_MULTIPLY) return false;
  for (size_t side = 0; side < 2; side++) {
    const tn_tensor *factor = input_of(f, node, 1 - side);
    if (!factor->data || factor->count != 1 || !input_of(f, node, side)->count) continue;
    *scale = *(const float *)factor->data;
    *edge = node->inputs[side];
    return true;
  }
  return false;
}

static bool add_operand(finding *f, const tn_node *product, const tn_equation *e, size_t side, const roles *parts,
                        size_t input) {
  tn_edge edge = product->inputs[side];
  tn_view view;
  if (!view_by_labels(e, &e->terms[side], input_of(f, product, side)->shape, parts, &view)) return false;
  float scale = 1;
  /* It keeps the earliest view whose rows or columns lie together. */
  for (bool is_first = true;; is_first = false) {
    if (is_first || view.axes[TN_VIEW_ROWS].step == 1 || view.axes[TN_VIEW_COLUMNS].step == 1) {
      f->inputs[input] = edge;
      f->views[input] = view;
      if (input < TN_VALUES) f->scales[input] = scale;
    }
    /* A few queries read their keys in place, which a scale would prevent. */
    bool may_scale = input == TN_QUERIES || (input == TN_KEYS && tn_shape_dim(f->scores, -2) > TN_FEW_ROWS);
    if (!tn_view_step_back(f->matcher->graph, &edge, &view) && !take_scale(f, &edge, may_scale ? &scale : NULL))
      return true;
  }
}

static bool add_queries_and_keys(finding *f, const tn_equation *e) {
  const tn_term *scores = &e->terms[TN_RESULT];
  int rank = scores->count;
  size_t side = e->uses[scores->labels[rank - 2]] == TN_RIGHT_ONLY; /* of the queries */
  if (e->uses[scores->labels[rank - 2]] == TN_BATCHED ||
      e->uses[scores->labels[rank - 1]] != (side ? TN_LEFT_ONLY : TN_RIGHT_ONLY))
    return false;
  tn_term depth = difference(&e->terms[side], scores), batch = part_of(scores, 0, rank - 2);
  /* Constant keys are the weights of a layer, which its own product packs just once. */
  return !input_of(f, f->product, !side)->data &&
         add_operand(f, f->product, e, side, &(roles){{part_of(scores, rank - 2, rank - 1), depth, batch}},
                     TN_QUERIES) &&
         add_operand(f, f->product, e, !side, &(roles){{depth, part_of(scores, rank - 1, rank), batch}}, TN_KEYS);
}

/* `e` is the equation of the first product. */
static bool add_edit_operands(finding *f, const tn_equation *e) {
  const tn_term *scores = &e->terms[TN_RESULT];
  int rank = scores->count;
  roles parts = {{part_of(scores, rank - 2, rank - 1), part_of(scores, rank - 1, rank), part_of(scores, 0, rank - 2)}};
  f->input_count = TN_FIRST_OPERAND;
  for (size_t i = f->edit_count; i--;)
    for (size_t side = 0; f->edits[i].operation >= 0 && side < f->nodes[i]->input_count; side++) {
      if (side == (size_t)f->edits[i].side) continue;
      const tn_tensor *operand = input_of(f, f->nodes[i], side);
      if (!operand->count) return false;
      tn_term last = part_of(scores, rank - operand->shape.rank, rank);
      if (!view_by_labels(e, &last, operand->shape, &parts, &f->views[f->input_count])) return false;
      f->inputs[f->input_count++] = f->nodes[i]->inputs[side];
    }
  return true;
}

/* The scores are input `side` of the last product, which the root may transpose. */
static bool add_values_and_output(finding *f, const tn_node *product, size_t side, const tn_node *root) {
  tn_equation e;
  if (!equation_of(f, product, &e) || input_of(f, product, !side)->data) return false;
  const tn_term *scores = &e.terms[side];
  int rank = scores->count;
  if (e.uses[scores->labels[rank - 1]] != TN_CONTRACTED || e.uses[scores->labels[rank - 2]] == TN_BATCHED ||
      difference(scores, &e.terms[TN_RESULT]).count != 1)
    return false;
  for (int i = 0; i < rank; i++)
    if (e.dims[scores->labels[i]] != f->scores.dims[i]) return false;
  tn_term width = difference(&e.terms[!side], scores), batch = part_of(scores, 0, rank - 2),
          result = e.terms[TN_RESULT];
  for (int i = 0; root != product && i < result.count; i++)
    result.labels[i] =
        e.terms[TN_RESULT].labels[(tn_index_at(input_of(f, root, 1), (size_t)i) + result.count) % result.count];
  tn_view *output = &f->views[f->input_count];
  return add_operand(f, product, &e, !side, &(roles){{part_of(scores, rank - 1, rank), width, batch}}, TN_VALUES) &&
         view_by_labels(&e, &result, root->outputs[0]->shape,
                        &(roles){{part_of(scores, rank - 2, rank - 1), width, batch}}, output) &&
         output->axes[TN_VIEW_COLUMNS].step <= 1;
}

static bool find(const tn_match *match, finding *f) {
  const tn_node *last = tn_match_node(match, 'p');
  f->matcher = match->matcher;
  for (size_t side = 0; side < 2; side++) {
    const tn_tensor *scores = input_of(f, last, side);
    tn_equation first;
    f->scores = scores->shape;
    f->edit_count = 0;
    if (scores->dtype == TN_FLOAT32 && scores->count && scores->shape.rank >= 2 &&
        is_scores(f, last->inputs[side], 1) && find_product(f, node_at(f, last->inputs[side]), false) &&
        equation_of(f, f->product, &first) && add_queries_and_keys(f, &first) && add_edit_operands(f, &first) &&
        add_values_and_output(f, last, side, tn_match_node(match, TN_MATCH_ROOT)))
      return true;
  }
  return false;
}

static bool is_attention(const tn_match *match) {
  finding f;
  return find(match, &f);
}

static tn_status make_attention(const tn_match *match) {
  finding f = {0};
  (void)find(match, &f); /* the condition has found it */
  tn_edit edits[TN_MOST_EDITS];
  for (size_t i = 0; i < f.edit_count; i++) edits[i] = f.edits[f.edit_count - 1 - i];
  return tn_match_replace(match, "_Attention", f.inputs, f.input_count,
                          TN_ATTRS(tn_attr_list("views", TN_ATTR_INT, (f.input_count + 1) * TN_VIEW_FIELDS, f.views),
                                   tn_attr_list("edits", TN_ATTR_INT, f.edit_count * TN_EDIT_FIELDS, edits),
                                   tn_attr_shape("output_shape", tn_match_value(match, TN_MATCH_ROOT)->shape),
                                   tn_attr_float("query_scale", f.scales[TN_QUERIES]),
                                   tn_attr_float("key_scale", f.scales[TN_KEYS])));
}

#define PRODUCT "p=Einsum|BatchMatMulV2|BatchMatMul|MatMul(a, b)"

static const tn_rule rules[] = {
    {"Transpose(" PRODUCT ", #t)", is_attention, make_attention},
    {PRODUCT, is_attention, make_attention},
};

tn_status tn_fuse_attention(tn_scope *s, tn_graph *graph) { return TN_REWRITE_AROUND(s, graph, "Softmax", rules); }
