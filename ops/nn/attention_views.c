/* Follows a view back through the ops that only move elements, so that they need not run. */
#include "ops/nn/attention.h"

/* Where the elements of a node's output lie in one of its inputs: a step for each axis, innermost first. */
typedef struct moving {
  size_t input;
  int64_t start;
  int rank;
  tn_stride axes[2 * TN_MAX_RANK];
} moving;

static int64_t step_of(tn_shape shape, int axis) { return tn_dims_product(shape, axis + 1, shape.rank); }

static void add_axis(moving *move, int64_t count, int64_t step) {
  if (count > 1) move->axes[move->rank++] = (tn_stride){count, step};
}

/* Takes `count` positions of one axis, from `first` on. */
static bool describe_range(tn_shape from, int64_t axis, int64_t first, int64_t count, moving *move) {
  if (axis < 0) axis += from.rank;
  if (first < 0 || first > from.dims[axis] - count) return false; /* the op will say so */
  int64_t step = step_of(from, (int)axis);
  move->start = first * step;
  add_axis(move, count * step, 1);
  add_axis(move, tn_dims_product(from, 0, (int)axis), from.dims[axis] * step);
  return true;
}

static bool describe_split(const tn_node *node, tn_edge edge, tn_shape from, int64_t axis, moving *move) {
  int64_t first = 0;
  for (size_t i = 0; i < edge.output; i++) first += tn_shape_dim(node->outputs[i]->shape, (int)axis);
  return describe_range(from, axis, first, tn_shape_dim(node->outputs[edge.output]->shape, (int)axis), move);
}

/* Repeats, after a transpose if there is an `order`. */
static bool describe_repeats(tn_shape from, tn_shape to, const tn_tensor *order, moving *move) {
  for (int axis = to.rank - 1; axis >= 0; axis--) {
    int source = order ? (int)(tn_index_at(order, (size_t)axis) + to.rank) % to.rank : axis - (to.rank - from.rank);
    int64_t count = source < 0 ? 1 : from.dims[source];
    add_axis(move, count, source < 0 ? 0 : step_of(from, source));
    add_axis(move, to.dims[axis] / count, 0);
  }
  return true;
}

static bool describe_move(const tn_graph *graph, tn_edge edge, moving *move) {
  const tn_node *node = graph->nodes.items[edge.node];
  *move = (moving){.input = tn_node_is(node, "Split")};
  for (size_t i = 0; i < node->input_count; i++)
    if (i != move->input && !tn_node_input(graph, node, i)->data) return false;
  if (!tn_node_input(graph, node, move->input)->count) return false;
  tn_shape from = tn_node_input(graph, node, move->input)->shape, to = node->outputs[edge.output]->shape;
  const tn_tensor *last = tn_node_input(graph, node, node->input_count - 1);
  if (tn_node_is(node, "Transpose")) return describe_repeats(from, to, last, move);
  if (tn_node_is(node, "Tile") || tn_node_is(node, "BroadcastTo")) return describe_repeats(from, to, NULL, move);
  if (tn_node_is(node, "Split"))
    return describe_split(node, edge, from, tn_index_at(tn_node_input(graph, node, 0), 0), move);
  if (tn_node_is(node, "SplitV")) return describe_split(node, edge, from, tn_index_at(last, 0), move);
  if (tn_node_is(node, "Unpack"))
    return describe_range(from, tn_node_attr(node, "axis")->as.integer, edge.output, 1, move);
  if (!tn_node_is(node, "GatherV2") || tn_node_attr(node, "batch_dims")->as.integer) return false;
  const tn_tensor *indices = tn_node_input(graph, node, 1);
  return indices->count == 1 && describe_range(from, tn_index_at(last, 0), tn_index_at(indices, 0), 1, move);
}

bool tn_view_append(tn_view *view, int role, tn_stride axis) {
  if (axis.count == 1) return true;
  tn_stride *last = &view->axes[role], *end = role == TN_VIEW_BATCH ? view->axes + TN_VIEW_AXES : last + 1;
  while (last + 1 < end && last[1].count > 1) last++;
  if (last->count == 1)
    *last = axis;
  else if (last->count * last->step == axis.step)
    last->count *= axis.count;
  else if (last + 1 < end)
    last[1] = axis;
  else
    return false;
  return true;
}

/* Cuts an axis of a view into parts that each run along one axis of the move, and adds to how far they reach there. */
static bool map_axis(const moving *move, tn_stride axis, int role, tn_view *mapped, int64_t *reaches) {
  if (!axis.step) return tn_view_append(mapped, role, axis);
  for (int i = 0; i < move->rank && axis.count > 1; i++) {
    int64_t length = move->axes[i].count;
    if (axis.step % length == 0) {
      axis.step /= length;
      continue;
    }
    int64_t part = (axis.count - 1) * axis.step < length ? axis.count : length / axis.step;
    if (part < axis.count && (length % axis.step || axis.count % part)) return false;
    if (!tn_view_append(mapped, role, (tn_stride){part, axis.step * move->axes[i].step})) return false;
    reaches[i] += (part - 1) * axis.step;
    axis = (tn_stride){axis.count / part, 1};
  }
  return true;
}

static bool map_view(const moving *move, tn_view *view) {
  tn_view mapped = tn_view_of_one();
  int64_t reaches[2 * TN_MAX_RANK], place = view->start;
  mapped.start = move->start;
  for (int i = 0; i < move->rank; place /= move->axes[i++].count) {
    reaches[i] = place % move->axes[i].count;
    mapped.start += reaches[i] * move->axes[i].step;
  }
  for (int i = 0; i < TN_VIEW_AXES; i++)
    if (!map_axis(move, view->axes[i], TN_MIN(i, TN_VIEW_BATCH), &mapped, reaches)) return false;
  /* Places add up only while none carries into the next axis. */
  for (int i = 0; i < move->rank; i++)
    if (reaches[i] >= move->axes[i].count) return false;
  *view = mapped;
  return true;
}

bool tn_view_step_back(const tn_graph *graph, tn_edge *edge, tn_view *view) {
  const tn_node *node = graph->nodes.items[edge->node];
  if (!tn_node_is_free(node) || !node->input_count) return false;
  moving move = {0};
  if (tn_op_has(node->use.op, TN_OP_RESHAPES)) {
    if (edge->output || tn_node_input(graph, node, 0)->count != node->outputs[0]->count) return false;
  } else if (!describe_move(graph, *edge, &move) || !map_view(&move, view)) {
    return false;
  }
  *edge = node->inputs[move.input];
  return true;
}
