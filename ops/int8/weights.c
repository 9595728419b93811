/* Dequantising is never folded while a graph is specialised, so that products can have their weights as bytes. These
 * functions move reshapes and transposes of weights before it, and fold what no product takes. */
#include "executor/graph/fold.h"
#include "executor/graph/lowering.h"
#include "ops/int8/fuse.h"
#include "ops/nn/describe.h"

bool tn_has_constants_from(const tn_graph *graph, const tn_node *node, size_t first) {
  for (size_t i = first; i < node->input_count; i++)
    if (!tn_node_input(graph, node, i)->data) return false;
  return true;
}

static bool is_reshape(const tn_graph *graph, const tn_node *node) {
  return tn_node_is_free(node) && tn_op_has(node->use.op, TN_OP_RESHAPES) && tn_has_constants_from(graph, node, 1) &&
         tn_node_input(graph, node, 0)->count && node->outputs[0]->count;
}

const tn_node *tn_maker_of_elements(const tn_graph *graph, tn_edge edge) {
  const tn_node *node = tn_maker_of(graph, edge);
  for (int i = 0; i < 8 && is_reshape(graph, node); i++) node = tn_maker_of(graph, node->inputs[0]);
  return node;
}

bool tn_read_weights(const tn_graph *graph, const tn_node *node, tn_narrow_weights *weights) {
  if (!tn_node_is_free(node) || !tn_node_dequantizes(node) || !tn_has_constants_from(graph, node, 0)) return false;
  const tn_tensor *bytes = tn_node_input(graph, node, 0), *scales = tn_node_input(graph, node, 1);
  if (!tn_is_byte_type(bytes->dtype) || !bytes->count || tn_node_attr(node, "block_size")->as.integer) return false;
  *weights = (tn_narrow_weights){node->inputs[0], scales, tn_node_input(graph, node, 2), 1, scales->count};
  if (scales->count == 1) return true;
  int rank = bytes->shape.rank, axis = (int)(tn_node_attr(node, "axis")->as.integer + rank) % rank;
  weights->inner = (size_t)tn_dims_product(bytes->shape, axis + 1, rank);
  return true;
}

static bool may_join_window(const tn_node *node) {
  return tn_node_is(node, "Pad") || tn_node_is(node, "PadV2") || tn_node_is(node, "SpaceToBatchND");
}

bool tn_is_narrow_product(const tn_graph *graph, const tn_node *node) {
  if (!tn_node_is_free(node) || !tn_product_kind_of(node)) return false;
  const tn_node *source = tn_maker_of_elements(graph, node->inputs[0]);
  for (int i = 0; i < 4 && may_join_window(source); i++) source = tn_maker_of_elements(graph, source->inputs[0]);
  return tn_read_dequantized(graph, source, &(tn_narrow){0}) &&
         tn_read_weights(graph, tn_maker_of_elements(graph, node->inputs[1]), &(tn_narrow_weights){0});
}

/* The axis that has the scales once the node has moved the weights, or -1 if there is none. */
static int moved_axis(const tn_graph *graph, const tn_node *node, const tn_narrow_weights *weights) {
  if (weights->length == 1) return 0;
  bool transposes = tn_node_is(node, "Transpose");
  tn_shape shape = transposes ? tn_node_input(graph, node, 0)->shape : node->outputs[0]->shape;
  for (int axis = 0; axis < shape.rank; axis++) {
    int source = axis;
    if (transposes) source = (int)(tn_tensor_integer(tn_node_input(graph, node, 1), axis) + shape.rank) % shape.rank;
    if ((size_t)shape.dims[source] == weights->length &&
        (size_t)tn_dims_product(shape, source + 1, shape.rank) == weights->inner)
      return axis;
  }
  return -1;
}

static tn_status move_bytes(tn_scope *s, tn_graph *graph, uint32_t index) {
  const tn_node *node = graph->nodes.items[index];
  bool transposes = tn_node_is_free(node) && tn_node_is(node, "Transpose") && tn_has_constants_from(graph, node, 1);
  if (!transposes && !is_reshape(graph, node)) return TN_OK;
  const tn_node *source = tn_maker_of(graph, node->inputs[0]);
  tn_narrow_weights weights;
  int axis = tn_read_weights(graph, source, &weights) ? moved_axis(graph, node, &weights) : -1;
  if (axis < 0) return TN_OK;
  tn_shape shape = node->outputs[0]->shape;
  tn_edge argument, inputs[] = {{0}, source->inputs[1], source->inputs[2]};
  if (transposes)
    argument = node->inputs[1];
  else
    TN_TRY(tn_add_elements(s, graph, TN_INT64, TN_SHAPE(shape.rank), shape.dims, &argument));
  tn_op_use use = {.op = transposes ? node->use.op : tn_registry_literal(s, "Reshape")};
  tn_tensor *moved;
  TN_TRY(tn_fold_value(s, graph, &use, TN_LIST(tn_graph_value(graph, weights.bytes), tn_graph_value(graph, argument)),
                       &moved));
  tn_status status = tn_graph_add_constant(s, graph, NULL, moved, &inputs[0]);
  tn_release(moved);
  TN_TRY(status);
  tn_node_def def = {{.op = source->use.op, .attrs = TN_ATTRS(tn_attr_int("axis", axis))}, inputs, 3, NULL, 0};
  return tn_rewrite_node(s, graph, index, &def);
}

static bool has_weights(const tn_graph *graph) {
  for (size_t i = 0; i < graph->nodes.count; i++) {
    const tn_node *node = graph->nodes.items[i];
    if (tn_node_is_free(node) && tn_node_dequantizes(node) && tn_has_constants_from(graph, node, 0)) return true;
  }
  return false;
}

static tn_status fold_node(tn_scope *s, tn_graph *graph, tn_node *node) {
  if (!tn_node_is_free(node) || node->output_count != 1 || !node->input_count ||
      !tn_has_constants_from(graph, node, 0) ||
      node->outputs[0]->count > tn_fold_budget(graph, node) / tn_dtype_sizes[node->outputs[0]->dtype] ||
      (node->use.op->def.flags & (TN_OP_NEVER_FOLDED | TN_OP_ANY_SHAPES) && !tn_node_dequantizes(node)))
    return TN_OK;
  tn_tensor **inputs = tn_graph_values(s, graph, node->inputs, node->input_count), *value;
  if (!inputs) return tn_failure(s);
  tn_status status = tn_fold_value(s, graph, &node->use, (tn_list){node->input_count, inputs}, &value);
  if (status) return tn_stops_lowering(status) ? status : TN_OK; /* it is for the run to report */
  tn_recycle(s, node->outputs[0]);
  node->outputs[0] = value;
  tn_node_make_constant(s, node);
  graph->is_rewritten = true;
  return TN_OK;
}

/* `is_spared` may be NULL. */
static tn_status fold_all_but(tn_scope *s, tn_graph *graph, const bool *is_spared) {
  char *mark = s->work->temporary.next;
  uint64_t first_watcher = s->work->first_watcher;
  s->work->first_watcher = UINT64_MAX; /* ops that a kernel issues while it is folded must fire no hook */
  tn_status status = TN_OK;
  for (size_t i = 0; !status && i < graph->nodes.count; i++)
    if (!is_spared || !is_spared[i]) status = fold_node(s, graph, graph->nodes.items[i]);
  s->work->first_watcher = first_watcher;
  tn_arena_rewind(s->context, &s->work->temporary, mark);
  return status;
}

tn_status tn_widen_weights(tn_scope *s, tn_graph *graph) {
  return has_weights(graph) ? fold_all_but(s, graph, NULL) : TN_OK;
}

tn_status tn_settle_weights(tn_scope *s, tn_graph *graph) {
  if (!has_weights(graph)) return TN_OK;
  for (uint32_t i = 0; i < graph->nodes.count; i++) TN_TRY(move_bytes(s, graph, i));
  tn_prune(graph);
  bool *is_spared = tn_allocate_zeroed(s, graph->nodes.count, sizeof *is_spared);
  if (!is_spared) return tn_failure(s);
  for (size_t i = graph->nodes.count; i--;) {
    const tn_node *node = graph->nodes.items[i];
    if (tn_is_narrow_product(graph, node)) is_spared[node->inputs[1].node] = true;
    if (is_spared[i] && !tn_node_dequantizes(node)) is_spared[node->inputs[0].node] = true;
  }
  tn_status status = fold_all_but(s, graph, is_spared);
  tn_free(s->context, is_spared);
  return status;
}
