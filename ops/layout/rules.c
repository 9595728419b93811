/* How each kind of op works on elements that are in another order than it was written for. */
#include "ops/int8/fuse.h"
#include "ops/layout/layout.h"
#include "ops/nn/equation.h"

/* The node being placed, as it is made again on its inputs' bases. */
typedef struct remake {
  tn_layout *l;
  const tn_node *node;
  tn_order order;        /* that the inputs are left under */
  tn_order result_order; /* of the outputs; at first the same */
  tn_op_use use;
  tn_attr *attrs;
  tn_edge *inputs;
  bool *is_set; /* the other inputs are settled as they are */
} remake;

static tn_status start(tn_layout *l, tn_order order, remake *r) {
  const tn_node *node = tn_layout_node(l);
  *r = (remake){l, node, order, order, node->use, NULL, NULL, NULL};
  r->attrs = tn_arena_copy(l->s, &l->arena, node->use.attrs.items, node->use.attrs.count, sizeof *r->attrs);
  r->inputs = tn_arena_allocate(l->s, &l->arena, node->input_count, sizeof *r->inputs);
  r->is_set = tn_arena_zeroed(l->s, &l->arena, node->input_count, sizeof *r->is_set);
  r->use.attrs.items = r->attrs;
  return r->attrs && r->inputs && r->is_set ? TN_OK : tn_failure(l->s);
}

static tn_status finish(remake *r) {
  tn_layout *l = r->l;
  for (size_t i = 0; i < r->node->input_count; i++)
    if (!r->is_set[i]) TN_TRY(tn_layout_settle(l, tn_layout_input(l, i), &r->inputs[i]));
  tn_edge made;
  TN_TRY(tn_layout_add(l, r->use, r->inputs, r->node->input_count, &made));
  for (uint32_t i = 0; i < r->node->output_count; i++) {
    bool is_turned = r->node->outputs[i]->shape.rank == r->result_order.rank;
    l->values[l->at][i] =
        tn_pending_then((tn_pending){.base = {made.node, i}}, is_turned ? r->result_order : (tn_order){0});
  }
  return TN_OK;
}

/* What an input is before the transpose of `order`. */
static tn_pending beneath(const tn_layout *l, size_t input, tn_order order) {
  return tn_pending_then(tn_layout_input(l, input), tn_order_inverse(order));
}

/* An input of a lower rank gets its leading ones first. */
static tn_status take_tensor(remake *r, size_t input) {
  tn_layout *l = r->l;
  tn_pending value = tn_layout_input(l, input);
  tn_shape shape = tn_layout_known(l, input)->shape;
  if (shape.rank < r->order.rank) {
    int64_t dims[TN_LAYOUT_RANK];
    for (int i = 0, added = r->order.rank - shape.rank; i < r->order.rank; i++)
      dims[i] = i < added ? 1 : shape.dims[i - added];
    tn_edge settled;
    TN_TRY(tn_layout_settle(l, value, &settled));
    value.order.rank = 0;
    TN_TRY(tn_layout_reshape(l, settled, (tn_shape){r->order.rank, dims}, &value.base));
  }
  r->is_set[input] = true;
  return tn_layout_settle(l, tn_pending_then(value, tn_order_inverse(r->order)), &r->inputs[input]);
}

/* Stores `width` values for each axis, in the order of the base's axes. */
static void reorder(tn_order order, size_t width, const int64_t *values, int64_t *reordered) {
  for (int i = 0; i < order.rank; i++)
    memcpy(reordered + order.axes[i] * width, values + i * width, width * sizeof *values);
}

static tn_status replace_integers(remake *r, size_t input, const int64_t *values) {
  const tn_tensor *known = tn_layout_known(r->l, input);
  r->is_set[input] = true;
  return tn_layout_integers(r->l, known->dtype, known->shape, values, &r->inputs[input]);
}

/* A constant with one or two values for each axis. */
static tn_status take_by_axis(remake *r, size_t input) {
  const tn_tensor *known = tn_layout_known(r->l, input);
  int64_t values[2 * TN_LAYOUT_RANK] = {0}, reordered[2 * TN_LAYOUT_RANK];
  for (size_t i = 0; i < known->count; i++) values[i] = tn_index_at(known, i);
  reorder(r->order, known->count / (size_t)r->order.rank, values, reordered);
  return replace_integers(r, input, reordered);
}

/* A constant that names axes. Stores the set of them in the base. */
static tn_status take_axes(remake *r, size_t input, unsigned *named) {
  const tn_tensor *known = tn_layout_known(r->l, input);
  int64_t axes[TN_LAYOUT_RANK];
  for (size_t i = 0; i < known->count; i++) {
    axes[i] = r->order.axes[(tn_index_at(known, i) + r->order.rank) % r->order.rank];
    *named |= 1u << axes[i];
  }
  return replace_integers(r, input, axes);
}

/* The order of the largest of some inputs that is under a transpose, if all the others can follow it for less. */
static tn_order leading_order(const tn_layout *l, size_t first, size_t end) {
  const tn_tensor *result = tn_layout_node(l)->outputs[0];
  tn_order order = {0};
  size_t saved = 0, moved = 0;
  for (size_t i = first, most = 0; i < end; i++) {
    tn_order offered = tn_layout_input(l, i).order;
    if (offered.rank != result->shape.rank || tn_layout_known(l, i)->count <= most) continue;
    order = offered;
    most = tn_layout_known(l, i)->count;
  }
  for (size_t i = first; order.rank && i < end; i++) {
    const tn_tensor *known = tn_layout_known(l, i);
    if (known->data || known->count == 1) continue;
    if (known->shape.rank == order.rank && tn_layout_is_settled(l, beneath(l, i, order)))
      saved += known->count;
    else
      moved += known->count;
  }
  return moved < saved && result->count <= 2 * saved ? order : (tn_order){0};
}

static tn_status turn_elementwise(tn_layout *l, tn_order order) {
  remake r;
  TN_TRY(start(l, order, &r));
  if (tn_node_is(r.node, "BiasAdd") || tn_node_is(r.node, "BiasAddV1"))
    r.use = (tn_op_use){.op = tn_registry_literal(l->s, "AddV2")};
  for (size_t i = 0; i < r.node->input_count; i++)
    if (tn_layout_known(l, i)->count > 1) TN_TRY(take_tensor(&r, i));
  return finish(&r);
}

bool tn_layout_has_channels_first(const tn_node *node) {
  if (!tn_op_has(node->use.op, TN_OP_WANTS_CHANNELS_LAST)) return false;
  return strncmp(tn_node_attr(node, "data_format")->as.string.bytes, "NC", 2) == 0;
}

static tn_status turn_channels_last(tn_layout *l, int rank) {
  tn_order order = {.rank = rank, .axes = {0, (uint8_t)(rank - 1)}};
  for (int i = 2; i < rank; i++) order.axes[i] = (uint8_t)(i - 1);
  remake r;
  TN_TRY(start(l, order, &r));
  for (tn_attr *attr = r.attrs; attr < r.attrs + r.use.attrs.count; attr++) {
    if (!strcmp(attr->name, "data_format")) {
      *attr = tn_attr_string(attr->name, attr->as.string.length == 5 ? "NDHWC" : "NHWC");
    } else if (attr->kind == TN_ATTR_INT && attr->is_list && attr->count && attr->count % (size_t)rank == 0) {
      int64_t *reordered = tn_arena_allocate(l->s, &l->arena, attr->count, sizeof *reordered);
      if (!reordered) return tn_failure(l->s);
      reorder(order, attr->count / (size_t)rank, attr->as.items, reordered);
      attr->as.items = reordered;
    }
  }
  bool has_sizes = tn_layout_known(l, 0)->shape.rank == 1;
  if (has_sizes && tn_layout_known(l, 0)->count == (size_t)rank) TN_TRY(take_by_axis(&r, 0));
  TN_TRY(take_tensor(&r, has_sizes ? r.node->input_count - 1 : 0));
  return finish(&r);
}

/* Ops that are told of axes by their inputs. A letter for each input, of which the first may stand for a list:
 *   t  a tensor to work on     a  a constant that names axes     r  the same, for axes that are reduced
 *   e  a constant with a value or a pair for each axis           v  a vector       .  anything else */
static const struct axis_rule {
  const char *op, *inputs;
} axis_rules[] = {
    {"ConcatV2", "ta"},  {"Split", "at"},  {"SplitV", "t.a"}, {"Pad", "te"},       {"PadV2", "te."},
    {"MirrorPad", "te"}, {"Slice", "tee"}, {"Tile", "te"},    {"ReverseV2", "ta"}, {"StridedSlice", "teee"},
    {"GatherV2", "tva"}, {"Cumsum", "ta"}, {"Mean", "tr"},    {"Sum", "tr"},       {"Max", "tr"},
    {"Min", "tr"},       {"Prod", "tr"},   {"ArgMax", "tr"},  {"ArgMin", "tr"},    {"OnnxResize", "ta..."},
};

static char part_of_input(const tn_node *node, const char *parts, size_t input) {
  size_t listed = node->input_count - strlen(parts);
  return parts[input <= listed ? 0 : input - listed];
}

static bool is_given(const tn_node *node, const char *attr) {
  const tn_attr *found = tn_node_attr(node, attr);
  return found && (found->kind == TN_ATTR_BOOL ? found->as.boolean : found->as.integer != 0);
}

/* The order that the op can work under, or none. */
static tn_order order_for_axes(const tn_layout *l, const char *parts) {
  const tn_node *node = tn_layout_node(l);
  static const char *const obstacles[] = {"ellipsis_mask", "new_axis_mask", "shrink_axis_mask", "batch_dims"};
  for (size_t i = 0; i < TN_COUNT_OF(obstacles); i++)
    if (is_given(node, obstacles[i])) return (tn_order){0};
  size_t first = (size_t)(strchr(parts, 't') - parts), end = first + 1 + node->input_count - strlen(parts);
  tn_order order = end - first > 1 ? leading_order(l, first, end) : tn_layout_input(l, first).order;
  for (size_t i = 0; i < node->input_count; i++) {
    const tn_tensor *known = tn_layout_known(l, i);
    char part = part_of_input(node, parts, i);
    bool fits = part == 't' || part == '.' || (part == 'v' ? known->shape.rank == 1 : known->data != NULL);
    if (part == 'e') fits = fits && known->shape.rank && known->shape.dims[0] == order.rank;
    if (part == 'a' || part == 'r') fits = fits && known->count <= TN_LAYOUT_RANK;
    if (!fits) return (tn_order){0};
  }
  return order;
}

static tn_order without_axes(tn_order order, unsigned dropped) {
  tn_order rest = {0};
  for (int i = 0; i < order.rank; i++) {
    unsigned axis = order.axes[i];
    if (!(dropped >> axis & 1)) rest.axes[rest.rank++] = (uint8_t)__builtin_popcount(~dropped & ((1u << axis) - 1));
  }
  return rest;
}

static tn_status turn_axes(tn_layout *l, const char *parts, tn_order order) {
  remake r;
  TN_TRY(start(l, order, &r));
  for (size_t i = 0; i < r.node->input_count; i++) {
    unsigned named = 0;
    char part = part_of_input(r.node, parts, i);
    if (part == 't') TN_TRY(take_tensor(&r, i));
    if (part == 'e') TN_TRY(take_by_axis(&r, i));
    if (part == 'a' || part == 'r') TN_TRY(take_axes(&r, i, &named));
    if (part == 'r' && !is_given(r.node, "keep_dims")) r.result_order = without_axes(order, named);
  }
  for (tn_attr *attr = r.attrs; attr < r.attrs + r.use.attrs.count; attr++) {
    if (strcmp(attr->name, "begin_mask") != 0 && strcmp(attr->name, "end_mask") != 0) continue;
    uint64_t mask = (uint64_t)attr->as.integer;
    attr->as.integer = 0;
    for (int i = 0; i < order.rank; i++) attr->as.integer |= (int64_t)(mask >> i & 1) << order.axes[i];
  }
  return finish(&r);
}

/* A run of axes before a reshape and the run that holds the same elements after it. Axes of length 1 are in none. */
typedef struct group {
  int from, from_end, to, to_end;
  int place; /* of its innermost axis in the base */
} group;

static int find_groups(tn_shape from, tn_shape to, tn_order order, group *groups) {
  int count = 0;
  for (int i = 0, j = 0;; count++) {
    while (i < from.rank && from.dims[i] == 1) i++;
    while (j < to.rank && to.dims[j] == 1) j++;
    if (i == from.rank) return count;
    group *g = &groups[count];
    *g = (group){.from = i, .to = j};
    for (int64_t before = 1, after = 1; before == 1 || before != after;) {
      if (before > after) {
        after *= to.dims[j++];
        continue;
      }
      if (from.dims[i] > 1) g->place = TN_MAX(g->place, order.axes[i]);
      before *= from.dims[i++];
    }
    g->from_end = i;
    g->to_end = j;
  }
}

/* The order that undoes a reshape's groups being sorted by their places, with the axes of length 1 before them all. */
static tn_order order_by_places(tn_shape shape, const group *groups, int count, bool is_after) {
  tn_order sorted = {0};
  for (int i = 0; i < shape.rank; i++)
    if (shape.dims[i] == 1) sorted.axes[sorted.rank++] = (uint8_t)i;
  for (int place = 0; place < TN_LAYOUT_RANK; place++)
    for (const group *g = groups; g < groups + count; g++) {
      int end = is_after ? g->to_end : g->from_end;
      for (int i = is_after ? g->to : g->from; g->place == place && i < end; i++)
        if (shape.dims[i] > 1) sorted.axes[sorted.rank++] = (uint8_t)i;
    }
  return sorted;
}

/* Reshapes the base. Where axes that are merged lie apart in it, they are first brought together, which keeps a
 * shuffle of channels in the last axis; the plain way is then also made, for a reader that wants it. */
static tn_status turn_reshape(tn_layout *l) {
  tn_pending value = tn_layout_input(l, 0);
  tn_shape from = tn_layout_known(l, 0)->shape, to = tn_layout_node(l)->outputs[0]->shape;
  group groups[TN_LAYOUT_RANK];
  int count = find_groups(from, to, value.order, groups);
  tn_order before = order_by_places(from, groups, count, false), after = order_by_places(to, groups, count, true);
  tn_pending gathered = tn_pending_then(value, before), result = {0};
  bool is_free = tn_layout_is_settled(l, gathered);
  int64_t dims[TN_LAYOUT_RANK];
  for (int i = 0; i < to.rank; i++) dims[i] = to.dims[after.axes[i]];
  tn_edge edge;
  TN_TRY(tn_layout_settle(l, gathered, &edge));
  TN_TRY(tn_layout_reshape(l, edge, (tn_shape){to.rank, dims}, &result.base));
  result = tn_pending_then(result, tn_order_inverse(after));
  l->values[l->at][0] = result;
  if (is_free || tn_layout_is_settled(l, result)) return TN_OK;
  TN_TRY(tn_layout_settle(l, value, &edge));
  TN_TRY(tn_layout_reshape(l, edge, to, &edge));
  return tn_layout_remember(l, result, edge);
}

static tn_status put_off_transpose(tn_layout *l) {
  const tn_tensor *axes = tn_layout_known(l, 1);
  tn_order order = {.rank = (int)axes->count};
  for (int i = 0; i < order.rank; i++)
    order.axes[i] = (uint8_t)((tn_index_at(axes, (size_t)i) + order.rank) % order.rank);
  l->values[l->at][0] = tn_pending_then(tn_layout_input(l, 0), order);
  return TN_OK;
}

/* The transpose from one order of labels to another. */
static tn_order order_between(const tn_term *from, const tn_term *to) {
  tn_order order = {.rank = to->count};
  for (int i = 0; i < to->count; i++) order.axes[i] = (uint8_t)tn_term_axis(from, to->labels[i]);
  return order;
}

/* The transposes and the product that an Einsum would run become nodes, so constants are turned and packed just once,
 * and the product takes in its neighbours. */
static tn_status expand_einsum(tn_layout *l, const tn_equation *equation) {
  tn_as_matrices m;
  tn_equation_as_matrices(equation, tn_layout_known(l, 0)->shape, tn_layout_known(l, 1)->shape, &m);
  tn_edge factors[2], product;
  for (size_t i = 0; i < 2; i++) {
    tn_pending arranged = tn_pending_then(tn_layout_input(l, i), order_between(&equation->terms[i], &m.terms[i]));
    TN_TRY(tn_layout_settle(l, arranged, &factors[i]));
    TN_TRY(tn_layout_reshape(l, factors[i], (tn_shape){m.ranks[i], m.dims[i]}, &factors[i]));
  }
  TN_TRY(tn_layout_add(l, (tn_op_use){.op = tn_registry_literal(l->s, "BatchMatMulV2")}, factors, 2, &product));
  TN_TRY(tn_layout_reshape(l, product, (tn_shape){m.ranks[TN_RESULT], m.dims[TN_RESULT]}, &product));
  l->values[l->at][0] =
      tn_pending_then((tn_pending){.base = product}, order_between(&m.terms[TN_RESULT], &equation->terms[TN_RESULT]));
  return TN_OK;
}

tn_status tn_layout_apply_rules(tn_layout *l, bool *did) {
  const tn_node *node = tn_layout_node(l);
  int rank = node->outputs[0]->shape.rank;
  *did = true;
  if (tn_node_is(node, "Transpose") && tn_layout_known(l, 1)->data) return put_off_transpose(l);
  if (tn_layout_has_channels_first(node)) {
    const tn_tensor *first = tn_layout_known(l, 0);
    /* A layer norm may be written as a batch norm that trains on one image. It is quickest as it is. */
    bool is_layer_norm =
        is_given(node, "is_training") && first->shape.dims[0] == 1 && !tn_layout_input(l, 0).order.rank;
    *did = rank > 2 && (first->shape.rank > 1 || first->data) && !is_layer_norm;
    return *did ? turn_channels_last(l, rank) : TN_OK;
  }
  tn_equation equation;
  if (tn_node_is(node, "Einsum") && node->input_count == 2 &&
      tn_equation_of(l->s, node, tn_layout_known(l, 0), tn_layout_known(l, 1), &equation))
    return expand_einsum(l, &equation);
  if (tn_op_has(node->use.op, TN_OP_RESHAPES) && tn_layout_input(l, 0).order.rank) return turn_reshape(l);
  bool has_one_scale = (tn_node_quantizes(node) || tn_node_dequantizes(node)) && tn_layout_known(l, 1)->count == 1;
  tn_order order = has_one_scale || tn_op_has(node->use.op, TN_OP_ELEMENTWISE) ? leading_order(l, 0, node->input_count)
                                                                               : (tn_order){0};
  if (order.rank) return turn_elementwise(l, order);
  for (const struct axis_rule *rule = axis_rules; rule < axis_rules + TN_COUNT_OF(axis_rules); rule++) {
    if (tn_node_is(node, rule->op)) order = order_for_axes(l, rule->inputs);
    if (order.rank) return turn_axes(l, rule->inputs, order);
  }
  *did = false;
  return TN_OK;
}
