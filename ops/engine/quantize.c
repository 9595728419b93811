/* Decides which values of an engine are bytes. A product always reads bytes. Any other value is bytes only if it is
 * made of bytes and all its readers can take them, so that nothing is rounded that would have to be widened again. */
#include "ops/engine/quantize.h"
#include "executor/graph/lowering.h"
#include "ops/int8/fuse.h"
#include "ops/layers/fake_quantize.h"
#include "ops/nn/describe.h"

typedef enum role {
  ROLE_FLOAT,
  ROLE_PRODUCT,
  ROLE_TAIL, /* part of the product before it, as a bias or a residual is */
  ROLE_MAP,  /* part of a function of one value, such as swish */
  ROLE_MOVE,
  ROLE_PAIR, /* a sum or a product of two values */
  ROLE_MEAN,
  ROLE_GRID /* fake quantisation, which becomes the real one */
} role;

/* A node of the float graph, and its one output. */
typedef struct step {
  role role;
  uint32_t source; /* what a tail extends, or what a map is a function of */
  tn_weighing weighing;
  bool has_clamp, has_residual; /* of a tail, so far */
  int64_t block;                /* of a transposed convolution and its tail, whose pixels are still in the channels */
  bool is_extended;
  bool has_range;
  float low, high;

  bool has_float_reader;
  bool has_plain_reader; /* that is no tail of it, and no further part of its map */
  bool has_other_reader; /* than products, and what joins their windows */

  tn_edge floats, bytes; /* in the new graph; the second is dequantised again */
  bool has_bytes;
  bool is_of_bytes, is_narrow; /* it is made of them; and all its readers take them */
  bool follows_product;
} step;

typedef struct quantizer {
  tn_scope *s;
  tn_arena arena;
  const tn_graph *from;
  tn_graph *to;
  uint32_t *readers;
  step *steps;
} quantizer;

static const tn_node *node_at(const quantizer *q, uint32_t index) { return q->from->nodes.items[index]; }
static step *step_of(const quantizer *q, const tn_node *node, size_t input) {
  return &q->steps[node->inputs[input].node];
}

static void set_range(step *value, const double range[2]) {
  value->low = fminf((float)range[0], 0);
  value->high = fmaxf((float)range[1], 0);
  float width = value->high - value->low;
  value->has_range = range[0] <= range[1] && width > 0x1p-30f && width < 0x1p30f;
}

static tn_status read_ranges(const quantizer *q, const tn_engine *engine) {
  const tn_attr *names = engine->range_names;
  tn_table table = {0};
  tn_status status = TN_OK;
  for (uint32_t i = 0; !status && i < names->count; i++)
    status = tn_table_add(q->s, &table, tn_hash_text(names->as.strings[i].bytes), i);
  for (uint32_t i = 0, found; !status && i < q->from->nodes.count; i++) {
    const char *name = node_at(q, i)->use.name;
    for (size_t cursor = 0; tn_table_next(&table, tn_hash_text(name), &cursor, &found);)
      if (!strcmp(names->as.strings[found].bytes, name))
        set_range(&q->steps[i], engine->node_ranges->as.reals + 2 * (size_t)found);
    if (i < q->from->inputs.count) set_range(&q->steps[i], engine->input_ranges->as.reals + 2 * (size_t)i);
  }
  tn_table_free(q->s->context, &table);
  return status;
}

bool tn_read_fake_range(const tn_graph *graph, const tn_node *node, double range[2]) {
  bool has_attrs = tn_node_is(node, "FakeQuantWithMinMaxArgs");
  if ((!has_attrs && !tn_node_is(node, "FakeQuantWithMinMaxVars")) || !tn_has_constants_from(graph, node, 1) ||
      tn_node_attr(node, "num_bits")->as.integer != 8 || tn_node_attr(node, "narrow_range")->as.boolean)
    return false;
  static const char *const bounds[] = {"min", "max"};
  for (size_t i = 0; i < 2; i++)
    range[i] = has_attrs ? tn_node_attr(node, bounds[i])->as.real : tn_at_channel(tn_node_input(graph, node, 1 + i), 0);
  tn_grid grid = tn_nudged_grid((float)range[0], (float)range[1], 8, false);
  range[0] = grid.low;
  range[1] = grid.high;
  return grid.low < grid.high && isfinite(grid.high - grid.low);
}

/* Roles */

/* The side of the square that a transposed convolution makes of each pixel, if those tile its output; else 0. */
static int64_t block_of(const quantizer *q, const tn_node *node) {
  tn_shape filter = tn_node_input(q->from, node, 1)->shape, input = tn_node_input(q->from, node, 2)->shape;
  int64_t block = filter.dims[0], strides[4], dilations[4];
  tn_call call = {.use = &node->use, .scope = q->s};
  if (block < 2 || tn_node_has_channels_first(node) || !tn_node_input(q->from, node, 0)->data ||
      !node->outputs[0]->count || tn_attr_is(tn_node_attr(node, "padding"), "EXPLICIT") ||
      tn_window_read_list(&call, "strides", strides) || tn_window_read_list(&call, "dilations", dilations) ||
      node->outputs[0]->shape.dims[3] != filter.dims[2])
    return 0;
  for (int axis = 1; axis < 3; axis++)
    if (filter.dims[axis - 1] != block || strides[axis] != block || dilations[axis] != 1 ||
        tn_shape_dim(input, axis) * block != node->outputs[0]->shape.dims[axis])
      return 0;
  return block;
}

static bool is_product(const quantizer *q, const tn_node *node, step *self) {
  tn_weighing *weighing = &self->weighing;
  if (!tn_read_weighing(q->from, node, weighing) || tn_node_input(q->from, node, weighing->data_input)->data)
    return false;
  const tn_tensor *weights = tn_node_input(q->from, node, 1);
  bool has_weights =
      weights->data ? tn_are_finite(weights)
                    : tn_read_weights(q->from, tn_maker_of_elements(q->from, node->inputs[1]), &(tn_narrow_weights){0});
  if (has_weights && weighing->data_input) self->block = block_of(q, node);
  return has_weights && (!weighing->data_input || self->block);
}

/* This only foresees what fusion will do. Where it is wrong, some ops run on floats. */
static bool extends_product(const quantizer *q, const tn_node *node, size_t side, step *self) {
  step *before = step_of(q, node, side);
  if ((before->role != ROLE_PRODUCT && before->role != ROLE_TAIL) || q->readers[node->inputs[side].node] != 1)
    return false;
  bool is_reshuffle = tn_op_has(node->use.op, TN_OP_RESHAPES) || tn_node_is(node, "BatchToSpaceND");
  if (!is_reshuffle && tn_node_input(q->from, node, side)->count != node->outputs[0]->count) return false;
  tn_pointwise what = tn_pointwise_of(q->from, node, side);
  bool is_constant = true, is_sum = what.kind == TN_POINTWISE_ADD;
  for (size_t i = 0; i < what.operand_count; i++) is_constant &= what.operands[i]->data != NULL;
  bool is_affine = is_constant && tn_pointwise_is_affine(&what), is_clamp = what.kind == TN_POINTWISE_CLAMP;
  bool is_residual = !is_constant && is_sum && what.operands[0]->count == node->outputs[0]->count;
  if (!is_reshuffle && !is_clamp && what.kind != TN_POINTWISE_LEAKY &&
      (before->has_clamp || !(is_affine || (is_residual && !before->has_residual))))
    return false;
  for (size_t i = 0; before->block && i < what.operand_count; i++)
    if (!is_constant || what.has_channels_first || what.operands[i]->shape.rank > 4 ||
        (what.operands[i]->count > 1 && (int64_t)what.operands[i]->count != tn_shape_dim(what.operands[i]->shape, -1)))
      return false;
  if (before->block && is_reshuffle) return false;
  before->is_extended = true;
  self->block = before->block;
  self->source = node->inputs[side].node;
  self->has_clamp = before->has_clamp || is_clamp || what.kind == TN_POINTWISE_LEAKY;
  self->has_residual = before->has_residual || is_residual;
  return true;
}

static bool is_map(const quantizer *q, const tn_node *node, step *self) {
  if (!tn_op_has(node->use.op, TN_OP_ELEMENTWISE) || tn_pointwise_kind_of(node) == TN_POINTWISE_SQRT) return false;
  bool has_source = false;
  for (size_t i = 0; i < node->input_count; i++) {
    const tn_tensor *input = tn_node_input(q->from, node, i);
    const step *before = step_of(q, node, i);
    if (input->data && input->count == 1) continue;
    uint32_t source = before->role == ROLE_MAP ? before->source : node->inputs[i].node;
    if (input->data || (has_source && source != self->source)) return false;
    self->source = source;
    has_source = true;
  }
  return has_source;
}

static role role_of(const quantizer *q, const tn_node *node, step *self) {
  if (node->is_faulty || !node->output_count || !node->input_count) return ROLE_FLOAT;
  if (is_product(q, node, self)) return ROLE_PRODUCT;
  double range[2];
  if (tn_read_fake_range(q->from, node, range)) {
    set_range(self, range);
    if (self->has_range) return ROLE_GRID;
  }
  for (size_t side = 0; side < (node->input_count == 2 ? 2u : 1u); side++)
    if (extends_product(q, node, side, self)) return ROLE_TAIL;
  if (is_map(q, node, self)) return ROLE_MAP;
  if (tn_int8_moved_inputs(node) || tn_node_is(node, "SpaceToBatchND")) return ROLE_MOVE;
  if (tn_node_is(node, "Mean")) return ROLE_MEAN;
  tn_pointwise_kind kind = tn_pointwise_kind_of(node);
  bool pairs = kind == TN_POINTWISE_ADD || kind == TN_POINTWISE_SUBTRACT || kind == TN_POINTWISE_MULTIPLY;
  return pairs && !tn_node_input(q->from, node, 0)->data && !tn_node_input(q->from, node, 1)->data ? ROLE_PAIR
                                                                                                   : ROLE_FLOAT;
}

/* A move before products alone, which their windows take in. It reads bytes, and its own value is not rounded. */
static bool joins_window(const tn_node *node, const step *self) {
  return self->role == ROLE_MOVE && !self->has_other_reader &&
         (tn_op_has(node->use.op, TN_OP_RESHAPES) || tn_node_is(node, "Pad") || tn_node_is(node, "SpaceToBatchND"));
}

static bool may_be_bytes(const step *value) {
  return !value->has_float_reader && (value->has_range || !value->has_plain_reader);
}

static void note_readers(const quantizer *q, const tn_node *node, const step *self) {
  bool is_near_product = self->role == ROLE_PRODUCT || joins_window(node, self);
  bool takes_bytes = is_near_product || self->role == ROLE_TAIL || self->role == ROLE_MEAN ||
                     (self->role != ROLE_FLOAT && self->role != ROLE_GRID && may_be_bytes(self));
  for (size_t i = 0; i < node->input_count; i++) {
    step *input = step_of(q, node, i);
    bool continues = (self->role == ROLE_TAIL && self->source == node->inputs[i].node) ||
                     (self->role == ROLE_MAP && input->role == ROLE_MAP);
    input->has_float_reader |= !takes_bytes || node->inputs[i].output;
    input->has_plain_reader |= !continues;
    input->has_other_reader |= !is_near_product;
    /* Parts that have the grid of their whole are only copied into it. */
    if (self->role == ROLE_MOVE && tn_node_is(node, "ConcatV2") && takes_bytes && self->has_range &&
        input->role != ROLE_GRID) {
      input->low = self->low;
      input->high = self->high;
    }
  }
}

/* The new graph */

static tn_status add_op(const quantizer *q, const char *op_name, const tn_edge *inputs, size_t count, tn_edge *edge) {
  tn_node_def def = {{.op = tn_registry_literal(q->s, op_name)}, inputs, count, NULL, 0};
  edge->output = 0;
  return tn_graph_add(q->s, q->to, &def, &edge->node);
}

static tn_status make_bytes(const quantizer *q, step *value) {
  if (value->has_bytes) return TN_OK;
  float scale = (value->high - value->low) / UINT8_MAX;
  uint8_t zero = (uint8_t)lrintf(-value->low / scale);
  tn_edge inputs[] = {value->floats, {0}, {0}};
  TN_TRY(tn_add_elements(q->s, q->to, TN_FLOAT32, TN_SCALAR, &scale, &inputs[1]));
  TN_TRY(tn_add_elements(q->s, q->to, TN_UINT8, TN_SCALAR, &zero, &inputs[2]));
  TN_TRY(add_op(q, "_Int8Quantize", inputs, 3, &value->bytes));
  inputs[0] = value->bytes;
  value->has_bytes = true;
  return add_op(q, "OnnxDequantizeLinear", inputs, 3, &value->bytes);
}

/* Stores what a node reads, and whether all of that which is not constant is made of bytes. */
static tn_status link_inputs(const quantizer *q, const tn_node *node, step *self, tn_edge *inputs) {
  bool needs_bytes = self->role == ROLE_PRODUCT || joins_window(node, self);
  self->is_of_bytes = self->role != ROLE_FLOAT && self->role != ROLE_MEAN;
  for (size_t i = 0; i < node->input_count; i++) {
    step *input = step_of(q, node, i);
    const tn_tensor *value = tn_node_input(q->from, node, i);
    self->follows_product |= input->follows_product;
    inputs[i] = (tn_edge){input->floats.node, node->inputs[i].output};
    if (value->data || (needs_bytes && i != (self->role == ROLE_PRODUCT ? self->weighing.data_input : 0))) continue;
    /* The small operand of a pair, such as a gate, costs little to round. */
    bool is_gate = self->role == ROLE_PAIR && value->count < node->outputs[0]->count && may_be_bytes(self) &&
                   step_of(q, node, 1 - i)->is_narrow;
    bool takes_bytes = input->is_narrow || ((needs_bytes || is_gate) && (input->has_range || input->has_bytes));
    if (takes_bytes && !node->inputs[i].output && value->dtype == TN_FLOAT32) {
      TN_TRY(make_bytes(q, input));
      inputs[i] = input->bytes;
    } else if (self->role == ROLE_TAIL) {
      if (self->source == node->inputs[i].node) self->is_of_bytes = input->is_of_bytes;
    } else if (self->role != ROLE_MAP || input->role != ROLE_MAP || !input->is_of_bytes) {
      self->is_of_bytes = false;
    }
  }
  return TN_OK;
}

/* Whether a root may be of a zero that stands for a negative number, whose root is NaN. */
static bool is_doubtful_root(const quantizer *q, const tn_node *node, const step *self) {
  if (!self->follows_product || tn_pointwise_kind_of(node) != TN_POINTWISE_SQRT) return false;
  const tn_node *source = node_at(q, node->inputs[0].node);
  if (tn_pointwise_kind_of(source) != TN_POINTWISE_ADD) return node->outputs[0]->dtype == TN_FLOAT32;
  const tn_tensor *added = tn_node_input(q->from, source, 1);
  return node->outputs[0]->dtype == TN_FLOAT32 && !(added->data && added->count == 1 && tn_at_channel(added, 0) > 0);
}

/* A move keeps the grid of its input, so that it has nothing to round. */
static void inherit_grid(const quantizer *q, const tn_node *node, step *self) {
  const step *input = step_of(q, node, 0);
  if (self->role != ROLE_MOVE || !self->is_of_bytes || tn_node_is(node, "ConcatV2")) return;
  self->has_range = true;
  self->low = input->low;
  self->high = input->high;
  if (!joins_window(node, self)) return;
  self->bytes = self->floats;
  self->has_bytes = true;
}

static tn_status add_with_vector(const quantizer *q, const char *op_name, tn_shape vector, tn_edge *edge) {
  tn_edge inputs[] = {*edge, {0}};
  TN_TRY(tn_add_elements(q->s, q->to, TN_INT64, TN_SHAPE(vector.rank), vector.dims, &inputs[1]));
  return add_op(q, op_name, inputs, 2, edge);
}

/* Such a transposed convolution is a matrix product that makes a pixel's whole square, and then DepthToSpace. */
static tn_status place_in_depth(const quantizer *q, const tn_node *node, step *self, tn_edge *inputs) {
  tn_node_def def = {node->use, inputs, node->input_count, NULL, 0};
  tn_attr turns = tn_attr_bool("adj_y", true), block = tn_attr_int("block_size", self->block);
  if (self->role == ROLE_PRODUCT) {
    TN_TRY(add_with_vector(q, "Reshape", TN_SHAPE(-1, tn_node_input(q->from, node, 1)->shape.dims[3]), &inputs[1]));
    inputs[0] = inputs[2];
    def = (tn_node_def){
        {tn_registry_literal(q->s, "BatchMatMulV2"), NULL, node->use.name, {1, &turns}}, inputs, 2, NULL, 0};
  }
  for (size_t i = 0; self->role == ROLE_TAIL && i < node->input_count; i++) {
    const tn_tensor *value = tn_node_input(q->from, node, i);
    if (!value->data || (value->count == 1 && node->outputs[0]->shape.dims[3] > 1)) continue;
    TN_TRY(add_with_vector(q, "Reshape", TN_SHAPE(-1), &inputs[i]));
    TN_TRY(add_with_vector(q, "Tile", TN_SHAPE(self->block * self->block), &inputs[i]));
  }
  TN_TRY(tn_graph_add(q->s, q->to, &def, &self->floats.node));
  if (self->is_extended) return TN_OK;
  step deep = *self;
  bool moves_bytes = self->is_of_bytes && self->has_range && !self->has_float_reader;
  if (moves_bytes) TN_TRY(make_bytes(q, &deep));
  def = (tn_node_def){{.op = tn_registry_literal(q->s, "DepthToSpace"), .attrs = {1, &block}},
                      moves_bytes ? &deep.bytes : &deep.floats,
                      1,
                      NULL,
                      0};
  return tn_graph_add(q->s, q->to, &def, &self->floats.node);
}

static tn_status place_node(quantizer *q, const tn_node *node, step *self) {
  tn_edge *inputs = tn_arena_allocate(q->s, &q->arena, node->input_count, sizeof *inputs);
  if (!inputs) return tn_failure(q->s);
  TN_TRY(link_inputs(q, node, self, inputs));
  if (self->role == ROLE_PRODUCT) {
    const tn_tensor *weights = tn_node_input(q->from, node, 1);
    self->follows_product = true;
    if (weights->data && self->is_of_bytes)
      TN_TRY(tn_add_quantized_weights(q->s, q->to, weights, &self->weighing, &inputs[1]));
  }
  if (self->role == ROLE_GRID) {
    self->floats = inputs[0];
    TN_TRY(make_bytes(q, self));
    self->floats = self->bytes;
    self->is_of_bytes = self->is_narrow = true;
    return TN_OK;
  }
  tn_node_def def = {node->use, inputs, node->input_count, NULL, 0};
  TN_TRY(self->block ? place_in_depth(q, node, self, inputs) : tn_graph_add(q->s, q->to, &def, &self->floats.node));
  if (is_doubtful_root(q, node, self)) TN_TRY(add_op(q, "_Int8NoZeros", (tn_edge[]){self->floats}, 1, &self->floats));
  inherit_grid(q, node, self);
  self->is_narrow = self->is_of_bytes && self->has_range && self->has_plain_reader && !self->has_float_reader &&
                    node->outputs[0]->dtype == TN_FLOAT32;
  return TN_OK;
}

static bool is_computed(const quantizer *q, uint32_t index) {
  return index >= q->from->inputs.count && tn_node_runs(q->s, node_at(q, index));
}

static tn_status quantize(quantizer *q, const tn_engine *engine) {
  const tn_graph *from = q->from;
  uint32_t count = (uint32_t)from->nodes.count;
  q->readers = tn_rewrite_count_readers(q->s, from);
  q->steps = tn_arena_zeroed(q->s, &q->arena, count, sizeof *q->steps);
  if (!q->readers || !q->steps) return tn_failure(q->s);
  TN_TRY(read_ranges(q, engine));
  for (uint32_t i = 0; i < count; i++)
    if (is_computed(q, i)) q->steps[i].role = role_of(q, node_at(q, i), &q->steps[i]);
  for (size_t i = 0; i < from->outputs.count; i++) {
    step *output = &q->steps[from->outputs.items[i].edge.node];
    output->has_float_reader = output->has_plain_reader = output->has_other_reader = true;
  }
  for (uint32_t i = count; i--;)
    if (is_computed(q, i)) note_readers(q, node_at(q, i), &q->steps[i]);
  for (uint32_t i = 0; i < count; i++) {
    const tn_node *node = node_at(q, i);
    if (i < from->inputs.count)
      TN_TRY(tn_graph_add_input(q->s, q->to, node->use.name, NULL, node->outputs[0], &q->steps[i].floats));
    else if (is_computed(q, i))
      TN_TRY(place_node(q, node, &q->steps[i]));
    else if (!node->is_dead && node->output_count != 1)
      return tn_fail(q->s, TN_UNSUPPORTED, "node '%s' has several constant outputs", node->use.name);
    else if (!node->is_dead)
      TN_TRY(tn_graph_add_constant(q->s, q->to, node->use.name, node->outputs[0], &q->steps[i].floats));
  }
  for (size_t i = 0; i < from->outputs.count; i++) {
    tn_edge edge = from->outputs.items[i].edge;
    TN_TRY(tn_graph_add_output(q->s, q->to, NULL, (tn_edge){q->steps[edge.node].floats.node, edge.output}));
  }
  return TN_OK;
}

tn_status tn_engine_quantize(tn_scope *s, tn_arena *arena, const tn_engine *engine, tn_list specs,
                             const tn_graph **quantized) {
  quantizer q = {.s = s, .to = tn_arena_adopt(s, arena, tn_graph_new(s, engine->fallback->name))};
  if (q.to) q.from = tn_arena_adopt(s, arena, tn_graph_specialize(s, engine->fallback, specs));
  tn_status status = q.from ? quantize(&q, engine) : tn_failure(s);
  tn_free(s->context, q.readers);
  tn_arena_free(s->context, &q.arena);
  *quantized = q.to;
  return status;
}
