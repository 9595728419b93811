#include "ops/layout/layout.h"
#include "executor/graph/fold.h"
#include "executor/op/stages.h"
#include "ops/builtin.h"
#include "ops/int8/fuse.h"

struct tn_transposed {
  tn_pending value;
  tn_edge edge;
};

tn_pending tn_layout_input(const tn_layout *l, size_t input) {
  tn_edge edge = tn_layout_node(l)->inputs[input];
  return l->values[edge.node][edge.output];
}

const tn_tensor *tn_layout_known(const tn_layout *l, size_t input) {
  tn_edge edge = tn_layout_node(l)->inputs[input];
  return l->old[edge.node]->outputs[edge.output];
}

tn_order tn_order_inverse(tn_order order) {
  tn_order inverse = {.rank = order.rank};
  for (int i = 0; i < order.rank; i++) inverse.axes[order.axes[i]] = (uint8_t)i;
  return inverse;
}

tn_pending tn_pending_then(tn_pending value, tn_order order) {
  bool is_plain = true;
  for (int i = 0; i < order.rank; i++) {
    if (value.order.rank) order.axes[i] = value.order.axes[order.axes[i]];
    is_plain &= order.axes[i] == i;
  }
  return (tn_pending){value.base, is_plain ? (tn_order){0} : order};
}

tn_status tn_layout_add(tn_layout *l, tn_op_use use, const tn_edge *inputs, size_t input_count, tn_edge *edge) {
  const tn_node *like = tn_layout_node(l);
  tn_node *node = tn_arena_allocate(l->s, &l->graph->arena, 1, sizeof *node);
  if (!node || TN_MAKE_ROOM(l->s, &l->graph->nodes, 1)) return tn_failure(l->s);
  use.name = like->use.name;
  TN_TRY(tn_node_make(l->s, l->graph, &(tn_node_def){use, inputs, input_count, NULL, 0}, node));
  node->origin = like->origin;
  node->first_watcher = like->first_watcher;
  *edge = (tn_edge){(uint32_t)l->graph->nodes.count, 0};
  l->graph->nodes.items[l->graph->nodes.count++] = node;
  return TN_OK;
}

tn_status tn_layout_integers(tn_layout *l, tn_dtype dtype, tn_shape shape, const int64_t *values, tn_edge *edge) {
  tn_tensor *tensor = tn_tensor_new(l->s, dtype, shape);
  for (size_t i = 0; tensor && i < tensor->count; i++) tn_store_integer(tensor->data, dtype, i, (uint64_t)values[i]);
  return tn_append_constant(l->s, l->graph, tn_layout_node(l)->use.name, tensor, edge);
}

/* Adds an op on `from` and a vector; or its result, if `from` is a constant. */
static tn_status apply(tn_layout *l, const char *op, tn_edge from, tn_shape vector, tn_edge *edge) {
  const tn_node *maker = tn_maker_of(l->graph, from);
  tn_narrow narrow;
  if (tn_read_dequantized(l->graph, maker, &narrow)) { /* bytes are less to move, and a product can read them */
    TN_TRY(apply(l, op, narrow.input, vector, edge));
    return tn_layout_add(l, maker->use, (tn_edge[]){*edge, maker->inputs[1], narrow.zero}, 3, edge);
  }
  tn_op_use use = {.op = tn_registry_literal(l->s, op)};
  tn_edge inputs[] = {from, {0}};
  TN_TRY(tn_layout_integers(l, TN_INT64, TN_SHAPE(vector.rank), vector.dims, &inputs[1]));
  tn_tensor *known = tn_graph_value(l->graph, from);
  if (!known->data) return tn_layout_add(l, use, inputs, 2, edge);
  use.name = tn_layout_node(l)->use.name;
  return tn_append_fold(l->s, l->graph, &use, TN_LIST(known, tn_graph_value(l->graph, inputs[1])), edge);
}

tn_status tn_layout_reshape(tn_layout *l, tn_edge from, tn_shape shape, tn_edge *edge) {
  const tn_node *source = l->graph->nodes.items[from.node];
  if (tn_op_has(source->use.op, TN_OP_RESHAPES) && tn_node_is_free(source) &&
      tn_shape_is_known(tn_node_input(l->graph, source, 0)->shape))
    from = source->inputs[0];
  *edge = from;
  return tn_shape_equal(tn_graph_value(l->graph, from)->shape, shape) ? TN_OK : apply(l, "Reshape", from, shape, edge);
}

static uint64_t hash_of(tn_pending value) {
  uint64_t hash = tn_hash_bytes(value.order.axes, (size_t)value.order.rank);
  return tn_hash_mix(tn_hash_mix(hash, value.base.node), value.base.output);
}

static const tn_edge *find_made(const tn_layout *l, tn_pending value) {
  uint32_t index;
  for (size_t cursor = 0; tn_table_next(&l->made_table, hash_of(value), &cursor, &index);) {
    const struct tn_transposed *made = &l->made.items[index];
    if (tn_edge_equal(made->value.base, value.base) &&
        !memcmp(made->value.order.axes, value.order.axes, (size_t)value.order.rank))
      return &made->edge;
  }
  return NULL;
}

tn_status tn_layout_remember(tn_layout *l, tn_pending value, tn_edge edge) {
  if (!value.order.rank) return TN_OK;
  TN_TRY(TN_PUSH(l->s, &l->made, (struct tn_transposed){value, edge}));
  return tn_table_add(l->s, &l->made_table, hash_of(value), (uint32_t)l->made.count - 1);
}

/* Whether the transpose moves only axes of length 1. */
static bool is_reshape(const tn_layout *l, tn_pending value) {
  const int64_t *dims = tn_graph_value(l->graph, value.base)->shape.dims;
  for (int i = 0, last = -1; i < value.order.rank; i++) {
    if (dims[value.order.axes[i]] == 1) continue;
    if (value.order.axes[i] < last) return false;
    last = value.order.axes[i];
  }
  return true;
}

bool tn_layout_is_settled(const tn_layout *l, tn_pending value) {
  return is_reshape(l, value) || tn_graph_value(l->graph, value.base)->data || find_made(l, value);
}

tn_status tn_layout_settle(tn_layout *l, tn_pending value, tn_edge *edge) {
  const tn_edge *made = value.order.rank ? find_made(l, value) : &value.base;
  if (made) {
    *edge = *made;
    return TN_OK;
  }
  int64_t axes[TN_LAYOUT_RANK], dims[TN_LAYOUT_RANK];
  for (int i = 0; i < value.order.rank; i++) {
    axes[i] = value.order.axes[i];
    dims[i] = tn_graph_value(l->graph, value.base)->shape.dims[axes[i]];
  }
  TN_TRY(is_reshape(l, value) ? tn_layout_reshape(l, value.base, (tn_shape){value.order.rank, dims}, edge)
                              : apply(l, "Transpose", value.base, (tn_shape){value.order.rank, axes}, edge));
  return tn_layout_remember(l, value, *edge);
}

static bool is_measured(const tn_tensor *value) {
  return tn_shape_is_known(value->shape) && value->shape.rank <= TN_LAYOUT_RANK && value->count &&
         !tn_dtype_in(value->dtype, TN_OPAQUES);
}

static bool may_change(const tn_layout *l) {
  const tn_node *node = tn_layout_node(l);
  if (!tn_node_is_free(node) || node->is_kept || !node->input_count || !node->output_count) return false;
  for (size_t i = 0; i < node->input_count; i++)
    if (!is_measured(tn_layout_known(l, i))) return false;
  return is_measured(node->outputs[0]);
}

/* The node goes into the new graph as it is, which then owns its outputs. */
static tn_status keep_node(tn_layout *l) {
  tn_node *node = l->old[l->at];
  for (size_t i = 0; i < node->input_count; i++) {
    tn_edge settled;
    TN_TRY(tn_layout_settle(l, tn_layout_input(l, i), &settled));
    node->inputs[i] = settled;
  }
  for (uint32_t i = 0; i < node->output_count; i++)
    l->values[l->at][i] = (tn_pending){.base = {(uint32_t)l->graph->nodes.count, i}};
  TN_TRY(TN_PUSH(l->s, &l->graph->nodes, node));
  node->is_dead = false;
  return TN_OK;
}

static tn_status place_nodes(tn_layout *l, size_t count, const bool *is_live) {
  for (l->at = 0; l->at < count; l->at++) {
    tn_node *node = l->old[l->at];
    if (!is_live[l->at]) continue;
    l->values[l->at] = tn_arena_allocate(l->s, &l->arena, node->output_count, sizeof(tn_pending));
    if (!l->values[l->at]) return tn_failure(l->s);
    bool did = false;
    node->is_dead = false;
    tn_status status = may_change(l) ? tn_layout_apply_rules(l, &did) : TN_OK;
    node->is_dead = true;
    TN_TRY(status || did ? status : keep_node(l));
  }
  tn_port_vector *ports[] = {&l->graph->inputs, &l->graph->outputs};
  for (size_t i = 0; i < TN_COUNT_OF(ports); i++)
    for (size_t k = 0; k < ports[i]->count; k++) {
      tn_port *port = &ports[i]->items[k];
      l->at = port->edge.node;
      TN_TRY(tn_layout_settle(l, l->values[l->at][port->edge.output], &port->edge));
    }
  return TN_OK;
}

static bool has_work(const tn_graph *graph) {
  for (size_t i = 0; i < graph->nodes.count; i++) {
    const tn_node *node = graph->nodes.items[i];
    if (tn_node_is_free(node) &&
        (tn_node_is(node, "Transpose") || tn_node_is(node, "Einsum") || tn_layout_has_channels_first(node)))
      return true;
  }
  return false;
}

tn_status tn_move_transposes(tn_scope *s, tn_graph *graph) {
  if (!has_work(graph)) return TN_OK;
  size_t count = graph->nodes.count;
  tn_layout l = {.s = s, .graph = graph, .old = graph->nodes.items};
  l.values = tn_arena_allocate(s, &l.arena, count, sizeof *l.values);
  bool *is_live = tn_arena_allocate(s, &l.arena, count, sizeof *is_live);
  if (!l.values || !is_live) {
    tn_arena_free(s->context, &l.arena);
    return tn_failure(s);
  }
  /* From here on, an old node is dead unless the new graph has taken it. */
  for (size_t i = 0; i < count; i++) {
    is_live[i] = !l.old[i]->is_dead;
    l.old[i]->is_dead = true;
  }
  memset(&graph->nodes, 0, sizeof graph->nodes);
  graph->is_rewritten = true;
  tn_status status = place_nodes(&l, count, is_live);
  for (size_t i = 0; i < count; i++)
    for (size_t j = 0; l.old[i]->is_dead && j < l.old[i]->output_count; j++) tn_release(l.old[i]->outputs[j]);
  tn_free(s->context, l.old);
  tn_free(s->context, l.made.items);
  tn_table_free(s->context, &l.made_table);
  tn_arena_free(s->context, &l.arena);
  return status;
}
