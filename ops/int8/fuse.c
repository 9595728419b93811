/* Turns float ops that read dequantised values, with the node that quantises their result, into ops on bytes. What fits
 * no rule here runs as it is written. */
#include "ops/int8/fuse.h"
#include "executor/graph/lowering.h"
#include "ops/builtin.h"
#include "ops/nn/describe.h"

/* So that no quotient or product of a few scales overflows or vanishes. */
#define LEAST_SCALE 0x1p-40f
#define MOST_SCALE 0x1p24f

enum { MOST_MAPPED = 24 }; /* nodes of one table */

tn_status tn_add_elements(tn_scope *s, tn_graph *graph, tn_dtype dtype, tn_shape shape, const void *elements,
                          tn_edge *edge) {
  tn_tensor *tensor = tn_tensor_new(s, dtype, shape);
  if (!tensor) return tn_failure(s);
  if (tensor->count) memcpy(tensor->data, elements, tn_tensor_bytes(tensor));
  tn_status status = tn_graph_add_constant(s, graph, NULL, tensor, edge);
  tn_release(tensor);
  return status;
}

tn_status tn_narrow_node(tn_narrowing *n, uint32_t index, const char *op_name, const tn_edge *inputs, size_t count,
                         tn_attrs attrs) {
  tn_node_def def = {{.op = tn_registry_literal(n->s, op_name), .attrs = attrs}, inputs, count, NULL, 0};
  return tn_rewrite_node(n->s, n->graph, index, &def);
}

static bool read_narrow(const tn_graph *graph, const tn_node *node, tn_narrow *narrow) {
  if (!tn_node_is_free(node) || !node->outputs[0]->count || !tn_has_constants_from(graph, node, 1)) return false;
  const tn_tensor *scale = tn_node_input(graph, node, 1), *zero = tn_node_input(graph, node, 2);
  if (!tn_is_byte_type(zero->dtype) || scale->count != 1 || zero->count != 1 ||
      !(tn_at_channel(scale, 0) >= LEAST_SCALE && tn_at_channel(scale, 0) <= MOST_SCALE))
    return false;
  uint8_t flip = tn_int8_flip(zero->dtype);
  *narrow = (tn_narrow){node->inputs[0],
                        node->inputs[2],
                        zero->dtype,
                        {(float)tn_at_channel(scale, 0), *(const uint8_t *)zero->data ^ flip, flip}};
  return true;
}

bool tn_read_quantized(const tn_graph *graph, const tn_node *node, tn_narrow *narrow) {
  return tn_node_quantizes(node) && read_narrow(graph, node, narrow);
}

bool tn_read_dequantized(const tn_graph *graph, const tn_node *node, tn_narrow *narrow) {
  return tn_node_dequantizes(node) && read_narrow(graph, node, narrow);
}

/* Tables: any elementwise function of one dequantised value is worked out, by its own ops, for all 256 bytes. */

typedef struct mapping {
  size_t count;
  uint32_t nodes[MOST_MAPPED]; /* each after those that it reads; the first dequantises */
  tn_tensor *values[MOST_MAPPED];
} mapping;

static size_t place_of(const mapping *m, uint32_t index) {
  size_t place = 0;
  while (place < m->count && m->nodes[place] != index) place++;
  return place;
}

static bool gather(const tn_graph *graph, uint32_t index, size_t depth, mapping *m) {
  const tn_node *node = graph->nodes.items[index];
  if (place_of(m, index) < m->count) return true;
  if (tn_read_dequantized(graph, node, &(tn_narrow){0})) {
    if (m->count) return false;
  } else {
    if (depth == MOST_MAPPED || !tn_node_is_free(node) || !tn_op_has(node->use.op, TN_OP_ELEMENTWISE)) return false;
    for (size_t i = 0; i < node->input_count; i++) {
      const tn_tensor *input = tn_node_input(graph, node, i);
      if (input->data ? input->count != 1 : !gather(graph, node->inputs[i].node, depth + 1, m)) return false;
    }
    if (!m->count || m->count == MOST_MAPPED) return false;
  }
  m->nodes[m->count++] = index;
  return true;
}

/* `first` stands for input 0, unless it is NULL. */
static tn_status evaluate(tn_narrowing *n, const mapping *m, const tn_node *node, tn_tensor *first, tn_tensor **value) {
  tn_tensor **inputs = tn_arena_allocate(n->s, &n->arena, node->input_count, sizeof *inputs);
  if (!inputs) return tn_failure(n->s);
  for (size_t i = 0; i < node->input_count; i++) {
    inputs[i] = tn_graph_value(n->graph, node->inputs[i]);
    if (!i && first)
      inputs[i] = first;
    else if (!inputs[i]->data)
      inputs[i] = m->values[place_of(m, node->inputs[i].node)];
  }
  TN_TRY(tn_evaluate(n->s, &node->use, (tn_list){node->input_count, inputs}, 1, value));
  return tn_arena_adopt(n->s, &n->arena, *value) ? TN_OK : tn_failure(n->s);
}

static tn_status work_out_table(tn_narrowing *n, mapping *m, const tn_node *last, tn_dtype dtype, tn_tensor **table) {
  tn_tensor *all = tn_arena_adopt(n->s, &n->arena, tn_tensor_new(n->s, dtype, TN_SHAPE(256)));
  if (!all) return tn_failure(n->s);
  for (size_t i = 0; i < all->count; i++) ((uint8_t *)all->data)[i] = (uint8_t)i;
  for (size_t i = 0; i < m->count; i++)
    TN_TRY(evaluate(n, m, n->graph->nodes.items[m->nodes[i]], i ? NULL : all, &m->values[i]));
  return evaluate(n, m, last, NULL, table);
}

static tn_status narrow_map(tn_narrowing *n, uint32_t index, const tn_narrow *output, bool *did) {
  const tn_node *node = n->graph->nodes.items[index];
  mapping m = {0};
  tn_narrow input;
  if (!gather(n->graph, output->input.node, 0, &m) ||
      !tn_read_dequantized(n->graph, n->graph->nodes.items[m.nodes[0]], &input) ||
      !tn_shape_equal(tn_graph_value(n->graph, input.input)->shape, node->outputs[0]->shape))
    return TN_OK;
  tn_tensor *table = NULL;
  tn_status status = work_out_table(n, &m, node, input.dtype, &table);
  /* Some byte gives what an op or a guard refuses, so it is for each run to see whether that byte comes. */
  if (status) return tn_stops_lowering(status) ? status : TN_OK;
  tn_edge inputs[] = {input.input, {0}};
  TN_TRY(tn_add_elements(n->s, n->graph, table->dtype, TN_SHAPE(256), table->data, &inputs[1]));
  *did = true;
  return tn_narrow_node(n, index, "_Int8Table", inputs, 2, TN_NO_ATTRS);
}

/* Sums and products of two tensors, and means */

/* Whether `whole` is [outer, rows, count], and `part` broadcasts to it as [outer, 1, count]. */
static bool find_rows(tn_shape whole, tn_shape part, int64_t *rows, int64_t *count) {
  int64_t outer = 1;
  *rows = *count = 1;
  for (int axis = -1; axis >= -whole.rank; axis--) {
    int64_t length = tn_shape_dim(whole, axis), own = axis >= -part.rank ? tn_shape_dim(part, axis) : 1;
    if (own != length && outer > 1) return false;
    if (own != length)
      *rows *= length;
    else
      *(*rows > 1 ? &outer : count) *= length;
  }
  return true;
}

/* Takes the clamps off the end of a value. */
static const tn_node *behind_clamps(const tn_narrowing *n, tn_edge edge, tn_int8_rounding *bounds) {
  for (;; edge = tn_maker_of(n->graph, edge)->inputs[0]) {
    const tn_node *node = tn_maker_of(n->graph, edge);
    if (!tn_node_is_free(node) || n->readers[edge.node] != 1) return NULL;
    tn_pointwise step = tn_pointwise_of(n->graph, node, 0);
    if (step.kind != TN_POINTWISE_CLAMP) return node;
    float low = fminf(fmaxf(step.low, bounds->low), bounds->high);
    bounds->high = fminf(fmaxf(step.high, bounds->low), bounds->high);
    bounds->low = low;
  }
}

static tn_status narrow_pair(tn_narrowing *n, uint32_t index, const tn_narrow *output, bool *did) {
  const tn_graph *graph = n->graph;
  tn_int8_rounding bounds = {.low = -INFINITY, .high = INFINITY};
  const tn_node *node = behind_clamps(n, output->input, &bounds);
  tn_pointwise_kind kind = node ? tn_pointwise_kind_of(node) : TN_POINTWISE_NONE;
  if (kind != TN_POINTWISE_ADD && kind != TN_POINTWISE_SUBTRACT && kind != TN_POINTWISE_MULTIPLY) return TN_OK;
  tn_shape shape = graph->nodes.items[index]->outputs[0]->shape;
  size_t whole = !tn_shape_equal(tn_node_input(graph, node, 0)->shape, shape);
  tn_narrow a, b;
  int64_t rows, count;
  if (!tn_shape_equal(tn_node_input(graph, node, whole)->shape, shape) ||
      !tn_read_dequantized(graph, tn_maker_of(graph, node->inputs[whole]), &a) ||
      !tn_read_dequantized(graph, tn_maker_of_elements(graph, node->inputs[1 - whole]), &b) ||
      !find_rows(shape, tn_node_input(graph, node, 1 - whole)->shape, &rows, &count) || (rows > 1 && count < 4))
    return TN_OK;
  if (kind == TN_POINTWISE_SUBTRACT) (whole ? &a : &b)->grid.scale *= -1;
  double step = output->grid.scale, factor = kind == TN_POINTWISE_MULTIPLY ? b.grid.scale : 1;
  tn_attrs attrs = TN_ATTRS(tn_attr_type("out_type", output->dtype),
                            tn_attr_bool("multiplies", kind == TN_POINTWISE_MULTIPLY), tn_attr_int("rows", rows),
                            tn_attr_int("count", count), tn_attr_float("a_scale", a.grid.scale * factor / step),
                            tn_attr_int("a_zero", a.grid.zero), tn_attr_float("b_scale", b.grid.scale / step),
                            tn_attr_int("b_zero", b.grid.zero), tn_attr_float("low", bounds.low / step),
                            tn_attr_float("high", bounds.high / step), tn_attr_int("output_zero", output->grid.zero));
  *did = true;
  return tn_narrow_node(n, index, "_Int8Pair", (tn_edge[]){a.input, b.input}, 2, attrs);
}

static tn_status narrow_mean(tn_narrowing *n, uint32_t index) {
  const tn_node *node = n->graph->nodes.items[index];
  tn_narrow a;
  if (!tn_node_is_free(node) || !tn_node_is(node, "Mean") || !tn_has_constants_from(n->graph, node, 1) ||
      !node->outputs[0]->count || !tn_read_dequantized(n->graph, tn_maker_of_elements(n->graph, node->inputs[0]), &a))
    return TN_OK;
  const tn_tensor *axes = tn_node_input(n->graph, node, 1);
  tn_shape shape = tn_node_input(n->graph, node, 0)->shape;
  tn_dims kept;
  tn_dims_copy(&kept, shape);
  for (size_t i = 0; i < axes->count && shape.rank > 0; i++)
    kept.items[(tn_tensor_integer(axes, i) + shape.rank) % shape.rank] = 1;
  int64_t rows, count;
  if (shape.rank < 0 || !find_rows(shape, tn_dims_shape(&kept), &rows, &count) || rows > TN_INT8_MOST_ADDED ||
      count < 4)
    return TN_OK;
  return tn_narrow_node(n, index, "_Int8Sum", &a.input, 1,
                        TN_ATTRS(tn_attr_shape("output_shape", node->outputs[0]->shape), tn_attr_int("rows", rows),
                                 tn_attr_int("count", count), tn_attr_float("a_scale", a.grid.scale / (double)rows),
                                 tn_attr_int("a_zero", a.grid.zero)));
}

/* Moves: with one grid on both sides, an op that only picks elements picks bytes as well. */

size_t tn_int8_moved_inputs(const tn_node *node) {
  static const char names[][22] = {"Transpose", "DepthToSpace", "SpaceToDepth", "Slice",   "StridedSlice",
                                   "Tile",      "Pad",          "MirrorPad",    "MaxPool", "ResizeNearestNeighbor"};
  if (tn_node_is(node, "ConcatV2")) return node->input_count - 1;
  for (size_t i = 0; i < TN_COUNT_OF(names); i++)
    if (tn_node_is(node, names[i])) return 1;
  return tn_op_has(node->use.op, TN_OP_RESHAPES);
}

static bool suits_bytes(tn_scope *s, const tn_node *node, tn_dtype dtype) {
  if (!tn_node_is(node, "MaxPool")) {
    const tn_attr_def *type = tn_op_attr_def(node->use.op, "T");
    return type && tn_dtype_in(dtype, type->dtypes) && !tn_node_has_channels_first(node);
  }
  int64_t size[4];
  return !tn_node_has_channels_first(node) &&
         !tn_window_read_list(&(tn_call){.use = &node->use, .scope = s}, "ksize", size) && size[3] == 1 &&
         size[1] * size[2] <= TN_INT8_MOST_POOLED;
}

static tn_status narrow_move(tn_narrowing *n, uint32_t index, const tn_narrow *output, bool *did) {
  const tn_node *node = tn_maker_of(n->graph, output->input);
  size_t moved = tn_node_is_free(node) ? tn_int8_moved_inputs(node) : 0;
  if (!moved || !tn_has_constants_from(n->graph, node, moved) || !suits_bytes(n->s, node, output->dtype)) return TN_OK;
  tn_edge *inputs = tn_arena_allocate(n->s, &n->arena, node->input_count + 1, sizeof *inputs);
  tn_attr *attrs = tn_arena_allocate(n->s, &n->arena, node->use.attrs.count, sizeof *attrs);
  if (!inputs || !attrs) return tn_failure(n->s);
  memcpy(inputs, node->inputs, node->input_count * sizeof *inputs);
  for (size_t i = 0; i < moved; i++) {
    tn_narrow input;
    if (!tn_read_dequantized(n->graph, tn_maker_of(n->graph, inputs[i]), &input) || input.dtype != output->dtype ||
        input.grid.scale != output->grid.scale || input.grid.zero != output->grid.zero)
      return TN_OK;
    inputs[i] = input.input;
  }
  tn_node_def def = {{.op = node->use.op, .attrs = {0, attrs}}, inputs, node->input_count, NULL, 0};
  if (tn_node_is(node, "MaxPool")) def.use.op = tn_registry_literal(n->s, "_Int8MaxPool");
  if (tn_node_is(node, "Pad")) {
    def.use.op = tn_registry_literal(n->s, "PadV2");
    TN_TRY(tn_add_elements(n->s, n->graph, output->dtype, TN_SCALAR, tn_graph_value(n->graph, output->zero)->data,
                           &inputs[def.input_count++]));
  }
  for (const tn_attr *attr = node->use.attrs.items; attr && attr < node->use.attrs.items + node->use.attrs.count;
       attr++)
    if (strcmp(attr->name, "T") != 0 && tn_op_attr_def(def.use.op, attr->name)) attrs[def.use.attrs.count++] = *attr;
  *did = true;
  return tn_rewrite_node(n->s, n->graph, index, &def);
}

/* From the last node on, so that a product is met with the node that quantises it before it is met alone. */
static tn_status narrow_nodes(tn_narrowing *n) {
  if (!(n->readers = tn_rewrite_count_readers(n->s, n->graph))) return tn_failure(n->s);
  for (uint32_t index = (uint32_t)n->graph->nodes.count; index--;) {
    tn_narrow output;
    bool did = false;
    if (tn_read_quantized(n->graph, n->graph->nodes.items[index], &output)) {
      TN_TRY(tn_narrow_product(n, index, &output, &did));
      if (!did) TN_TRY(narrow_move(n, index, &output, &did));
      if (!did) TN_TRY(narrow_map(n, index, &output, &did));
      if (!did) TN_TRY(narrow_pair(n, index, &output, &did));
    } else {
      TN_TRY(tn_narrow_product(n, index, NULL, &did));
      TN_TRY(narrow_mean(n, index));
      TN_TRY(tn_narrow_integer_product(n, index));
    }
  }
  return TN_OK;
}

static bool has_bytes(const tn_graph *graph) {
  for (size_t i = 0; i < graph->nodes.count; i++) {
    const tn_node *node = graph->nodes.items[i];
    if (!node->is_dead && node->output_count && (tn_is_byte_type(node->outputs[0]->dtype) || tn_node_dequantizes(node)))
      return true;
  }
  return false;
}

tn_status tn_fuse_int8(tn_scope *s, tn_graph *graph) {
  if (!has_bytes(graph)) return TN_OK;
  TN_TRY(tn_settle_weights(s, graph));
  tn_prune(graph);
  TN_TRY(tn_fuse_chosen_products(s, graph, tn_is_narrow_product));
  tn_prune(graph);
  tn_narrowing n = {.s = s, .graph = graph};
  tn_status status = narrow_nodes(&n);
  tn_free(s->context, n.readers);
  tn_arena_free(s->context, &n.arena);
  TN_TRY(status);
  tn_prune(graph);
  return tn_widen_weights(s, graph);
}
