/* Products and pools as layers. */
#include "executor/tensor/half.h"
#include "ops/engine/layers.h"
#include "ops/nn/kernels.h"
#include <float.h>
#include <math.h>

/* What a product is besides its window. */
typedef struct product {
  int64_t outputs, filter_inputs;
  bool is_transposed;
  const float *scale, *bias; /* both or neither */
  const float *slope;        /* of any fused product */
  float gain;
} product;

float tn_largest_weight(tn_precision precision) {
  if (precision == TN_PRECISION_FP16) return 65504;
  return precision == TN_PRECISION_BF16 ? 0x1.fep127f : FLT_MAX;
}

static tn_status read_window(const tn_layering *l, tn_shape images, int64_t height, int64_t width, tn_window *window) {
  return tn_window_read(&(tn_call){.use = &l->node->use, .scope = l->s}, "input", images, height, width, window);
}

static tn_layer_axis axis_of(const tn_window_axis *axis) {
  return (tn_layer_axis){axis->input,    axis->output, axis->taps, axis->stride,
                         axis->dilation, axis->before, axis->after};
}

static bool has_empty_window(const tn_window_axis *axis) {
  for (int64_t i = 0; i < axis->output; i++) {
    int64_t start = i * axis->stride - axis->before;
    int64_t tap = start < 0 ? (axis->dilation - 1 - start) / axis->dilation : 0;
    if (tap >= axis->taps || start + tap * axis->dilation >= axis->input) return true;
  }
  return false;
}

/* Kernels tend to go wrong where a window lies wholly in the padding; oneDNN's crash. Such padding is written out. */
static tn_status write_padding(tn_layering *l, tn_window *window, size_t *value) {
  tn_window_axis *y = &window->y, *x = &window->x;
  if (!has_empty_window(y) && !has_empty_window(x)) return TN_OK;
  tn_operand images = {*value, TN_SHAPE(window->batch, y->input, x->input, window->channels)};
  const int64_t before[] = {0, y->before, x->before, 0};
  y->input += y->before + y->after;
  x->input += x->before + x->after;
  y->before = y->after = x->before = x->after = 0;
  size_t count = (size_t)(window->batch * window->channels);
  if (!tn_size_multiply(count, y->input, &count) || !tn_size_multiply(count, x->input, &count) ||
      count > l->s->context->options.max_bytes / sizeof(float))
    return tn_fail(l->s, TN_LIMIT_EXCEEDED, "its padded input is too large (max_bytes)");
  return tn_layering_pad(l, images, TN_SHAPE(window->batch, y->input, x->input, window->channels), before, value);
}

/* Appends a layer that slides a window over the node's first input, with the channels moved last if they are not. */
static tn_layer *add_window(tn_layering *l, tn_layer_kind kind, tn_window *window, int64_t outputs) {
  tn_operand x;
  if (tn_layering_input(l, 0, &x)) return NULL;
  if (window->channels_first && tn_layering_permute(l, x, (const int64_t[]){0, 2, 3, 1}, &x.value)) return NULL;
  if (kind == TN_LAYER_PRODUCT && write_padding(l, window, &x.value)) return NULL;
  tn_layer *layer = tn_layering_add(l, kind, x.value, l->node->outputs[0]->count);
  if (!layer) return NULL;
  layer->batch = window->batch;
  layer->input_channels = window->channels;
  layer->output_channels = outputs;
  layer->y = axis_of(&window->y);
  layer->x = axis_of(&window->x);
  return layer;
}

static tn_status finish_window(tn_layering *l, const tn_window *window, const tn_layer *layer, size_t *output) {
  *output = layer->output;
  if (!window->channels_first) return TN_OK;
  tn_operand y = {layer->output, TN_SHAPE(layer->batch, layer->y.output, layer->x.output, layer->output_channels)};
  return tn_layering_permute(l, y, (const int64_t[]){0, 3, 1, 2}, output);
}

tn_status tn_add_pool_layers(tn_layering *l, int kind, size_t *output) {
  int64_t size[4];
  tn_window window;
  TN_TRY(tn_window_read_list(&(tn_call){.use = &l->node->use, .scope = l->s}, "ksize", size));
  if (size[3] != 1) return tn_fail(l->s, TN_UNSUPPORTED, "it pools channels");
  TN_TRY(read_window(l, tn_layering_tensor(l, 0)->shape, size[1], size[2], &window));
  const tn_layer *layer = add_window(l, kind, &window, window.channels);
  return layer ? finish_window(l, &window, layer, output) : tn_failure(l->s);
}

/* Each run of neighbouring axes is one pool. */
tn_status tn_add_mean_layers(tn_layering *l, int variant, size_t *output) {
  (void)variant;
  tn_operand x;
  TN_TRY(tn_layering_input(l, 0, &x));
  const tn_tensor *axes = tn_layering_tensor(l, 1);
  bool is_reduced[TN_MAX_RANK] = {0};
  for (size_t i = 0; i < axes->count && x.shape.rank; i++)
    is_reduced[(tn_tensor_integer(axes, i) + x.shape.rank) % x.shape.rank] = true;
  *output = x.value;
  int64_t inner = 1;
  for (int axis = x.shape.rank; axis > 0;) {
    int64_t length = 1;
    for (; axis > 0 && !is_reduced[axis - 1]; axis--) inner *= x.shape.dims[axis - 1];
    for (; axis > 0 && is_reduced[axis - 1]; axis--) length *= x.shape.dims[axis - 1];
    if (length == 1) continue;
    size_t count = l->values.items[*output].count / (size_t)length;
    tn_layer *layer = tn_layering_add(l, TN_LAYER_AVERAGE_POOL, *output, count);
    if (!layer) return tn_failure(l->s);
    layer->batch = (int64_t)count / inner;
    layer->input_channels = layer->output_channels = inner;
    layer->y = (tn_layer_axis){.input = length, .output = 1, .taps = length, .stride = 1, .dilation = 1};
    layer->x = (tn_layer_axis){.input = 1, .output = 1, .taps = 1, .stride = 1, .dilation = 1};
    *output = layer->output;
  }
  return TN_OK;
}

static tn_status read_matrix(const tn_layering *l, product *p, tn_window *window) {
  const tn_tensor *a = tn_layering_tensor(l, 0), *b = tn_layering_tensor(l, 1);
  p->filter_inputs = tn_shape_dim(a->shape, -1);
  p->outputs = tn_shape_dim(l->node->outputs[0]->shape, -1);
  p->is_transposed = tn_node_transposes(l->node, 1);
  if (tn_node_transposes(l->node, 0) || !b->count || b->count != (size_t)(p->filter_inputs * p->outputs))
    return tn_fail(l->s, TN_UNSUPPORTED, "it transposes its input, or has other than one matrix of weights");
  *window = (tn_window){.batch = 1,
                        .channels = p->filter_inputs,
                        .y = tn_window_axis_plain(1),
                        .x = tn_window_axis_plain((int64_t)a->count / p->filter_inputs)};
  return TN_OK;
}

/* A file may hold a fused product that was not made for engines. Attrs that it leaves out have their defaults. */
static tn_status read_terms(const tn_layering *l, size_t channels, product *p) {
  const tn_call call = {.use = &l->node->use, .scope = l->s};
  int64_t stages = tn_call_int(&call, "stages");
  if (stages > 1 || tn_call_int(&call, "late_stages") || tn_call_int(&call, "divisions"))
    return tn_fail(l->s, TN_UNSUPPORTED, "it has more than a scale and a bias");
  const float *terms = tn_layering_tensor(l, 2)->data;
  p->scale = stages ? terms : NULL;
  p->bias = stages ? terms + channels : NULL;
  p->slope = terms + 2 * (size_t)stages * channels;
  p->gain = (float)tn_call_float(&call, "gain");
  return TN_OK;
}

static tn_status read_product(const tn_layering *l, int variant, product *p, tn_window *window) {
  const tn_tensor *weights = tn_layering_tensor(l, 1);
  if (!weights->data || weights->dtype != TN_FLOAT32 ||
      (variant == TN_PRODUCT_FUSED && !tn_layering_tensor(l, 2)->data))
    return tn_fail(l->s, TN_UNSUPPORTED, "its weights are not constant float32");
  if (variant == TN_PRODUCT_MATRIX) return read_matrix(l, p, window);
  tn_shape images = tn_layering_tensor(l, 0)->shape, filter = weights->shape;
  if (variant == TN_PRODUCT_FUSED) {
    images = tn_node_attr(l->node, "input_shape")->as.shape;
    filter = tn_node_attr(l->node, "filter_shape")->as.shape;
    p->is_transposed = tn_node_attr(l->node, "transposed")->as.boolean;
    TN_TRY(read_terms(l, (size_t)filter.dims[3], p));
  }
  p->filter_inputs = variant == TN_PRODUCT_DEPTHWISE ? 1 : filter.dims[2];
  p->outputs = variant == TN_PRODUCT_DEPTHWISE ? filter.dims[2] * filter.dims[3] : filter.dims[3];
  return read_window(l, images, filter.dims[0], filter.dims[1], window);
}

/* A sum is never -0, but one that is scaled may be. A bias of -0 tells the guard so. */
static const float *make_bias(tn_layering *l, const product *p) {
  float *bias = tn_arena_zeroed(l->s, l->arena, (size_t)p->outputs, sizeof *bias);
  for (int64_t i = 0; bias && p->bias && i < p->outputs; i++) {
    float zero = p->scale[i] > 0 ? 0.f : -0.f;
    bias[i] = p->bias[i] == 0 ? zero : p->bias[i];
  }
  return bias;
}

/* Whether each channel that is not all zeros has a weight that is a normal float16. Below that, they lose their bits.
 */
static bool suit_float16(const float *weights, size_t rows, size_t outputs) {
  for (size_t column = 0; column < outputs; column++) {
    float largest = 0;
    for (size_t row = 0; row < rows && largest < 0x1p-14f; row++)
      largest = fmaxf(largest, fabsf(weights[row * outputs + column]));
    if (largest > 0 && largest < 0x1p-14f) return false;
  }
  return true;
}

/* Folds the scale into the weights and rounds them. A layer stays in FP32 if one is too large, or a channel's all too
 * small. */
static tn_status fill_weights(tn_layering *l, const product *p, tn_layer *layer) {
  const tn_tensor *given = tn_layering_tensor(l, 1);
  size_t outputs = (size_t)p->outputs, rows = given->count / outputs;
  float *weights = tn_arena_allocate(l->s, l->arena, given->count, sizeof *weights);
  layer->bias = make_bias(l, p);
  layer->weights = weights;
  if (!weights || !layer->bias) return tn_failure(l->s);
  const float *from = given->data;
  float largest = tn_largest_weight(l->engine->precision);
  bool fits = true, may_overflow = false;
  for (size_t row = 0; row < rows; row++)
    for (size_t column = 0; column < outputs; column++) {
      float weight = from[p->is_transposed ? column * rows + row : row * outputs + column];
      may_overflow |= fabsf(weight) > TN_LARGEST_ORDINARY;
      if (p->scale) weight *= p->scale[column];
      fits &= fabsf(weight) <= largest;
      weights[row * outputs + column] = weight;
    }
  l->guard->never_passes |= may_overflow && p->scale; /* a small scale would hide that */
  if (l->engine->precision == TN_PRECISION_FP16 && fits) fits = suit_float16(weights, rows, outputs);
  layer->precision = fits ? l->engine->precision : TN_PRECISION_FP32;
  for (size_t i = 0; layer->precision == TN_PRECISION_FP16 && i < given->count; i++)
    weights[i] = tn_float16_to_float(tn_float_to_float16(weights[i]));
  for (size_t i = 0; layer->precision == TN_PRECISION_BF16 && i < given->count; i++)
    weights[i] = tn_bfloat16_to_float(tn_float_to_bfloat16(weights[i]));
  return TN_OK;
}

static tn_status fill_range(const tn_layering *l, tn_layer *layer) {
  const tn_engine *engine = l->engine;
  uint32_t source = l->node->inputs[0].node;
  const char *name = l->graph->nodes.items[source]->use.name;
  const double *range = source < l->graph->inputs.count ? engine->input_ranges->as.reals + 2 * (size_t)source : NULL;
  for (size_t i = 0; !range && i < engine->range_names->count; i++)
    if (!strcmp(engine->range_names->as.strings[i].bytes, name)) range = engine->node_ranges->as.reals + 2 * i;
  if (!range || range[0] > range[1]) return tn_fail(l->s, TN_NOT_FOUND, "its input '%s' has no range", name);
  layer->low = (float)range[0];
  layer->high = (float)range[1];
  return TN_OK;
}

/* max(x, 0) + slope * min(x, 0), with a slope for each channel. */
static tn_status add_slopes(tn_layering *l, const product *p, size_t *value) {
  tn_shape rows = TN_SHAPE((int64_t)l->values.items[*value].count / p->outputs, p->outputs);
  tn_operand above = {.shape = rows}, below = {.shape = rows}, slopes = {.shape = TN_SHAPE(p->outputs)};
  TN_TRY(tn_layering_value(l, (size_t)p->outputs, p->slope, &slopes.value));
  TN_TRY(tn_layering_map(l, *value, (tn_map){TN_MAP_CLAMP, 0, INFINITY}, &above.value));
  TN_TRY(tn_layering_map(l, *value, (tn_map){TN_MAP_CLAMP, -INFINITY, 0}, &below.value));
  TN_TRY(tn_layering_combine(l, TN_LAYER_MULTIPLY, below, slopes, &below.value));
  return tn_layering_combine(l, TN_LAYER_ADD, above, below, value);
}

static tn_status add_activation(tn_layering *l, product *p, tn_layer *layer, size_t *output) {
  int64_t activation = tn_node_attr(l->node, "activation")->as.integer;
  float low = (float)tn_node_attr(l->node, "low")->as.real, high = (float)tn_node_attr(l->node, "high")->as.real;
  if (activation == TN_ACTIVATION_CLAMP)
    layer->maps[layer->map_count++] = (tn_map){TN_MAP_CLAMP, TN_MIN(low, high), high};
  if (activation <= TN_ACTIVATION_CLAMP) return TN_OK;
  float *slopes = tn_arena_copy(l->s, l->arena, p->slope, (size_t)p->outputs, sizeof *slopes);
  if (!slopes) return tn_failure(l->s);
  p->slope = slopes;
  bool are_equal = true;
  for (int64_t i = 0; i < p->outputs; i++) {
    if (activation == TN_ACTIVATION_ABS_SLOPE) slopes[i] *= 2 * p->gain;
    are_equal &= slopes[i] == slopes[0];
  }
  if (!are_equal) return add_slopes(l, p, output);
  layer->maps[layer->map_count++] = (tn_map){TN_MAP_LEAKY, slopes[0], 0};
  return TN_OK;
}

tn_status tn_add_product_layers(tn_layering *l, int variant, size_t *output) {
  product p = {0};
  tn_window window = {0};
  TN_TRY(read_product(l, variant, &p, &window));
  tn_layer *layer = add_window(l, TN_LAYER_PRODUCT, &window, p.outputs);
  if (!layer) return tn_failure(l->s);
  layer->groups = window.channels / p.filter_inputs;
  TN_TRY(fill_weights(l, &p, layer));
  if (layer->precision == TN_PRECISION_INT8) TN_TRY(fill_range(l, layer));
  TN_TRY(finish_window(l, &window, layer, output));
  if (variant == TN_PRODUCT_FUSED && tn_layering_tensor(l, 3)->count) {
    tn_operand residual;
    TN_TRY(tn_layering_input(l, 3, &residual));
    layer->other = residual.value;
  }
  if (p.slope) TN_TRY(add_activation(l, &p, layer, output));
  if (*output == layer->output) l->open_product[l->index] = layer;
  return TN_OK;
}
