/* Products that become _Int8Product: fused ones of dequantised values, and those of integers that fit in bytes. */
#include "executor/graph/fold.h"
#include "ops/int8/fuse.h"
#include "ops/nn/describe.h"
#include "ops/nn/kernels.h"
#include <float.h>

/* No sum of 32 bits overflows with terms up to this size. */
#define LARGEST_TERM 0x1p60

enum { FUSED_INPUT, FUSED_FILTER, FUSED_TERMS, FUSED_RESIDUAL };

typedef struct making {
  tn_edge inputs[TN_INT8_RESIDUAL + 1];
  tn_window window;
  tn_shape filter_shape;
  size_t channels;
  bool is_transposed, has_slopes, leaks, has_residual;
  int32_t *filter_zeros;
  float *terms; /* with room for slopes */
  tn_int8_grid residual;
  tn_int8_rounding rounding;
} making;

static tn_status make_room(tn_narrowing *n, making *m) {
  m->channels = (size_t)m->filter_shape.dims[3];
  m->filter_zeros = tn_arena_zeroed(n->s, &n->arena, m->channels, sizeof *m->filter_zeros);
  m->terms = tn_arena_zeroed(n->s, &n->arena, m->channels, 3 * sizeof *m->terms);
  m->rounding = (tn_int8_rounding){.low = -INFINITY, .high = INFINITY};
  return m->filter_zeros && m->terms ? TN_OK : tn_failure(n->s);
}

static tn_status replace(tn_narrowing *n, uint32_t index, making *m) {
  const tn_window_axis *y = &m->window.y, *x = &m->window.x;
  const tn_tensor *output = n->graph->nodes.items[index]->outputs[0];
  int64_t channels = (int64_t)m->channels;
  TN_TRY(
      tn_add_elements(n->s, n->graph, TN_INT32, TN_SHAPE(channels), m->filter_zeros, &m->inputs[TN_INT8_FILTER_ZEROS]));
  TN_TRY(tn_add_elements(n->s, n->graph, TN_FLOAT32, TN_SHAPE(2 + m->has_slopes, channels), m->terms,
                         &m->inputs[TN_INT8_TERMS]));
  if (!m->has_residual)
    TN_TRY(tn_add_elements(n->s, n->graph, TN_FLOAT32, TN_SHAPE(0), m->terms, &m->inputs[TN_INT8_RESIDUAL]));
  tn_attrs attrs = TN_ATTRS(
      tn_attr_type("out_type", output->dtype), tn_attr_shape("output_shape", output->shape),
      tn_attr_shape("input_shape", TN_SHAPE(m->window.batch, y->input, x->input, m->window.channels)),
      tn_attr_shape("filter_shape", m->filter_shape), tn_attr_bool("transposed", m->is_transposed),
      tn_attr_ints("strides", TN_SHAPE(1, y->stride, x->stride, 1)), tn_attr_string("padding", "EXPLICIT"),
      tn_attr_ints("explicit_paddings", TN_SHAPE(0, 0, y->before, y->after, x->before, x->after, 0, 0)),
      tn_attr_ints("dilations", TN_SHAPE(1, y->dilation, x->dilation, 1)), tn_attr_bool("has_slopes", m->has_slopes),
      tn_attr_bool("leaks", m->leaks), tn_attr_float("residual_scale", m->residual.scale),
      tn_attr_int("residual_zero", m->residual.zero), tn_attr_float("low", m->rounding.low),
      tn_attr_float("high", m->rounding.high), tn_attr_int("output_zero", m->rounding.zero));
  return tn_narrow_node(n, index, "_Int8Product", m->inputs, TN_COUNT_OF(m->inputs), attrs);
}

/* Float products, as tn_fuse_chosen_products makes them: with one stage at most */

static bool read_window(tn_call *fused, const tn_narrow_weights *weights, making *m) {
  m->filter_shape = tn_call_attr(fused, "filter_shape")->as.shape;
  m->is_transposed = tn_call_bool(fused, "transposed");
  const int64_t *dims = m->filter_shape.dims;
  int64_t depth = dims[0] * dims[1] * dims[2];
  bool is_by_channel =
      dims[3] % (int64_t)weights->length == 0 && (int64_t)weights->inner == (m->is_transposed ? depth : 1);
  return (weights->length == 1 || is_by_channel) && depth <= TN_INT8_DEEPEST &&
         !tn_window_read(fused, "input", tn_call_attr(fused, "input_shape")->as.shape, dims[0], dims[1], &m->window) &&
         tn_int8_takes_window(&m->window);
}

/* The terms count in steps of the output, each of which is `step`. False if they are not moderate. */
static bool fill_terms(const tn_call *fused, const float *given, const tn_narrow_weights *weights, double input_scale,
                       double step, making *m) {
  size_t channels = m->channels, stages = (size_t)tn_call_int(fused, "stages");
  int64_t activation = tn_call_int(fused, "activation");
  double gain = activation == TN_ACTIVATION_ABS_SLOPE ? 2 * tn_call_float(fused, "gain") : 1;
  m->has_slopes = activation > TN_ACTIVATION_CLAMP;
  m->leaks = activation == TN_ACTIVATION_LEAK;
  if (activation == TN_ACTIVATION_CLAMP) {
    m->rounding.high = (float)(tn_call_float(fused, "high") / step);
    m->rounding.low = fminf((float)(tn_call_float(fused, "low") / step), m->rounding.high);
  }
  for (size_t i = 0; i < channels; i++) {
    size_t at = i % weights->length;
    double scale = input_scale * tn_at_channel(weights->scales, at) * (stages ? given[i] : 1) / step;
    double terms[] = {scale, stages ? given[channels + i] / step : TN_NO_SHIFT,
                      m->has_slopes ? given[2 * stages * channels + i] * gain : 0};
    for (size_t k = 0; k < TN_COUNT_OF(terms); k++) {
      if (!(fabs(terms[k]) <= LARGEST_TERM / (k == 2 ? 0x1p40 : 1))) return false;
      m->terms[k * channels + i] = (float)terms[k];
    }
    if (scale != 0 && fabs(scale) < FLT_MIN && fabs(terms[1]) < 0x1p-60) return false;
    m->filter_zeros[i] = ((const uint8_t *)weights->zeros->data)[at] ^ tn_int8_flip(weights->zeros->dtype);
  }
  return true;
}

tn_status tn_narrow_product(tn_narrowing *n, uint32_t index, const tn_narrow *output, bool *did) {
  const tn_graph *graph = n->graph;
  tn_node *node = output ? tn_maker_of(graph, output->input) : graph->nodes.items[index];
  if (!tn_node_is_free(node) || !tn_node_is(node, "_FusedProduct") || !node->outputs[0]->count ||
      (output && n->readers[output->input.node] != 1))
    return TN_OK;
  tn_call fused = {.use = &node->use, .scope = n->s}; /* for its attrs, which `check` has accepted */
  const tn_tensor *terms = tn_node_input(graph, node, FUSED_TERMS);
  const tn_tensor *added = tn_node_input(graph, node, FUSED_RESIDUAL);
  tn_narrow input, residual = {.input = node->inputs[FUSED_RESIDUAL], .grid.scale = 1};
  tn_narrow_weights weights;
  making m = {.has_residual = added->count != 0};
  if (!terms->data || !tn_shape_is_known(added->shape) || !tn_node_input(graph, node, FUSED_INPUT)->count ||
      !tn_read_dequantized(graph, tn_maker_of_elements(graph, node->inputs[FUSED_INPUT]), &input) ||
      !tn_read_weights(graph, tn_maker_of_elements(graph, node->inputs[FUSED_FILTER]), &weights) ||
      !read_window(&fused, &weights, &m))
    return TN_OK;
  /* A float residual may be NaN, which is for the node that quantises to see. */
  if (m.has_residual && !tn_read_dequantized(graph, tn_maker_of_elements(graph, residual.input), &residual) && output)
    return TN_OK;
  TN_TRY(make_room(n, &m));
  double step = output ? output->grid.scale : 1;
  if (!fill_terms(&fused, terms->data, &weights, input.grid.scale, step, &m)) return TN_OK;
  m.inputs[TN_INT8_INPUT] = input.input;
  m.inputs[TN_INT8_ZERO] = input.zero;
  m.inputs[TN_INT8_FILTER] = weights.bytes;
  m.inputs[TN_INT8_RESIDUAL] = residual.input;
  m.residual = (tn_int8_grid){.scale = (float)(residual.grid.scale / step), .zero = residual.grid.zero};
  if (output) m.rounding.zero = output->grid.zero;
  TN_TRY(replace(n, index, &m));
  if (output) node->is_dead = true;
  *did = true;
  return TN_OK;
}

/* Integer products */

/* Whether a value is bytes, or is cast from them; then `edge` becomes those. */
static bool find_bytes(const tn_graph *graph, tn_edge *edge) {
  const tn_node *node = tn_maker_of(graph, *edge);
  if (tn_node_is_free(node) && tn_node_is(node, "Cast") && node->outputs[0]->dtype == TN_INT32) *edge = node->inputs[0];
  return tn_is_byte_type(tn_graph_value(graph, *edge)->dtype);
}

/* The first operand is bytes, with or without a zero point taken off. */
static tn_status find_input(tn_narrowing *n, tn_edge edge, making *m, bool *is_found) {
  const tn_node *node = tn_maker_of_elements(n->graph, edge);
  tn_edge *bytes = &m->inputs[TN_INT8_INPUT], *zero = &m->inputs[TN_INT8_ZERO];
  bool subtracts = tn_node_is_free(node) && tn_node_is(node, "Sub") && node->outputs[0]->dtype == TN_INT32;
  *bytes = subtracts ? node->inputs[0] : edge;
  if (!find_bytes(n->graph, bytes)) return TN_OK;
  tn_dtype dtype = tn_graph_value(n->graph, *bytes)->dtype;
  int64_t constant = 0;
  if (subtracts) {
    *zero = node->inputs[1];
    const tn_tensor *given = tn_graph_value(n->graph, *zero);
    if (given->count != 1) return TN_OK;
    *is_found = !given->data && find_bytes(n->graph, zero) && tn_graph_value(n->graph, *zero)->dtype == dtype;
    if (!given->data) return TN_OK;
    constant = tn_tensor_integer(given, 0);
  }
  *is_found = (uint64_t)(constant + tn_int8_flip(dtype)) <= UINT8_MAX;
  return *is_found ? tn_add_elements(n->s, n->graph, dtype, TN_SCALAR, &(uint8_t){(uint8_t)constant}, zero) : TN_OK;
}

/* Folding has made int32 of weights that were bytes. Their low bytes tell them apart again if they span no more. */
static tn_status find_weights(tn_narrowing *n, tn_edge edge, making *m, bool *is_found) {
  tn_tensor *given = tn_graph_value(n->graph, edge), *bytes;
  int32_t zero = tn_int8_flip(given->dtype), low = 0, high = 0;
  m->inputs[TN_INT8_FILTER] = edge;
  for (size_t i = 0; given->dtype == TN_INT32 && i < given->count; i++) {
    low = TN_MIN(low, ((const int32_t *)given->data)[i]);
    high = TN_MAX(high, ((const int32_t *)given->data)[i]);
  }
  *is_found = tn_is_byte_type(given->dtype) || (given->dtype == TN_INT32 && (int64_t)high - low <= UINT8_MAX);
  if (*is_found && given->dtype == TN_INT32) {
    zero = low >= INT8_MIN && high <= INT8_MAX ? 128 : -low;
    tn_edge added;
    tn_tensor *moved;
    TN_TRY(tn_add_elements(n->s, n->graph, TN_UINT8, TN_SCALAR, &(uint8_t){(uint8_t)zero}, &added));
    tn_op_use cast = {.op = tn_registry_literal(n->s, "Cast"), .attrs = TN_ATTRS(tn_attr_type("DstT", TN_UINT8))};
    TN_TRY(tn_fold_value(n->s, n->graph, &cast, TN_LIST(given), &bytes));
    tn_status status = tn_fold_value(n->s, n->graph, &(tn_op_use){.op = tn_registry_literal(n->s, "AddV2")},
                                     TN_LIST(bytes, tn_graph_value(n->graph, added)), &moved);
    tn_release(bytes);
    TN_TRY(status);
    status = tn_graph_add_constant(n->s, n->graph, NULL, moved, &m->inputs[TN_INT8_FILTER]);
    tn_release(moved);
    TN_TRY(status);
  }
  for (size_t i = 0; i < m->channels; i++) {
    m->filter_zeros[i] = zero;
    m->terms[i] = 1;
  }
  return TN_OK;
}

tn_status tn_narrow_integer_product(tn_narrowing *n, uint32_t index) {
  const tn_node *node = n->graph->nodes.items[index];
  tn_product_kind kind = tn_node_is_free(node) ? tn_product_kind_of(node) : TN_PRODUCT_NONE;
  if (kind != TN_PRODUCT_MATRIX && kind != TN_PRODUCT_CONVOLUTION) return TN_OK;
  const tn_tensor *a = tn_node_input(n->graph, node, 0), *b = tn_node_input(n->graph, node, 1), *y = node->outputs[0];
  if (!tn_dtype_in(a->dtype, TN_INTEGERS) || !b->data || !a->count || !y->count ||
      (y->dtype != TN_INT32 && y->dtype != TN_FLOAT32))
    return TN_OK;
  int64_t depth = tn_shape_dim(a->shape, -1), dims[] = {1, 1, depth, tn_shape_dim(y->shape, -1)};
  making m = {.filter_shape = {4, dims}, .is_transposed = tn_node_transposes(node, 1)};
  if (kind == TN_PRODUCT_CONVOLUTION) {
    m.filter_shape = b->shape;
    tn_call call = {.use = &node->use, .scope = n->s};
    if (tn_window_read(&call, "input", a->shape, b->shape.dims[0], b->shape.dims[1], &m.window) ||
        m.window.channels_first || !tn_int8_takes_window(&m.window))
      return TN_OK;
  } else {
    if (tn_node_transposes(node, 0) || b->count != (size_t)(depth * dims[3])) return TN_OK;
    m.window = (tn_window){1, depth, tn_window_axis_plain(1), tn_window_axis_plain((int64_t)a->count / depth), false};
  }
  bool is_found = false;
  if (y->dtype == TN_INT32 || depth <= TN_INT8_DEEPEST) TN_TRY(find_input(n, node->inputs[0], &m, &is_found));
  if (is_found) TN_TRY(make_room(n, &m));
  if (is_found) TN_TRY(find_weights(n, node->inputs[1], &m, &is_found));
  return is_found ? replace(n, index, &m) : TN_OK;
}
