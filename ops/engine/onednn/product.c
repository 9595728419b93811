/* Convolutions and matrix products, with their weights quantized and packed. */
#include "onednn.h"
#include <math.h>
#include <stdlib.h>

form working_form(const device *d, const tn_layer *layer) {
  if (layer->precision == TN_PRECISION_BF16 && d->has_bf16) return (form){dnnl_bf16, 1};
  if (layer->precision != TN_PRECISION_INT8) return (form){dnnl_f32, 1};
  if (layer->low >= 0) return (form){dnnl_u8, fmaxf(layer->high / 255, LEAST_SCALE)};
  return (form){dnnl_s8, fmaxf(fmaxf(-layer->low, layer->high) / 127, LEAST_SCALE)};
}

form input_form(const device *d, const tn_layer *layer) {
  return gathers_input(layer) ? (form){dnnl_f32, 1} : working_form(d, layer);
}

static size_t weight_rows(const tn_layer *layer) {
  return (size_t)(layer->y.taps * layer->x.taps * (layer->input_channels / layer->groups));
}

/* Without VNNI, two products of an unsigned input and a weight are added in 16 bits, so a weight may have only 7. Each
 * is stored as a multiple of `unit`. */
static void quantize(const device *d, const tn_layer *layer, int unit, float *scales, int8_t *quantized) {
  size_t columns = (size_t)layer->output_channels, rows = weight_rows(layer);
  float largest = d->has_vnni ? 127 : 63;
  for (size_t row = 0; row < rows; row++)
    for (size_t column = 0; column < columns; column++) {
      float magnitude = fabsf(layer->weights[row * columns + column]);
      if (magnitude > scales[column]) scales[column] = magnitude;
    }
  for (size_t column = 0; column < columns; column++) scales[column] = fmaxf(scales[column] / largest, LEAST_SCALE);
  for (size_t row = 0; row < rows; row++)
    for (size_t column = 0; column < columns; column++)
      quantized[row * columns + column] =
          (int8_t)(unit * lrintf(layer->weights[row * columns + column] / scales[column]));
  for (size_t column = 0; column < columns; column++) scales[column] /= (float)unit;
}

static bool may_overflow(const tn_layer *layer, const int8_t *quantized) {
  size_t columns = (size_t)layer->output_channels, rows = weight_rows(layer), most = INT32_MAX / UINT8_MAX;
  for (size_t column = 0; rows > most / INT8_MAX && column < columns; column++) {
    size_t sum = 0;
    for (size_t row = 0; row < rows; row++) sum += (size_t)abs(quantized[row * columns + column]);
    if (sum > most) return true;
  }
  return false;
}

/* The layout of the weights as they are given, or one for the primitive to choose. */
static layout weights_layout(builder *b, const tn_layer *layer, dnnl_data_type_t type, bool is_given) {
  int64_t outputs = layer->output_channels, inputs = layer->input_channels / layer->groups;
  dnnl_dims_t dims = {layer->groups, outputs / layer->groups, inputs, layer->y.taps, layer->x.taps};
  dnnl_dims_t strides = {outputs / layer->groups, 1, outputs, layer->x.taps * inputs * outputs, inputs * outputs};
  int skipped = layer->groups == 1;
  return layout_new(b, type, 5 - skipped, dims + skipped, is_given ? strides + skipped : NULL);
}

static dnnl_status_t reorder(dnnl_engine_t engine, layout from, const void *source, layout to, void *destination) {
  dnnl_primitive_desc_t description = NULL;
  dnnl_primitive_t primitive = NULL;
  dnnl_stream_t stream = NULL;
  dnnl_exec_arg_t arguments[] = {{DNNL_ARG_SRC, NULL}, {DNNL_ARG_DST, NULL}};
  dnnl_status_t status = dnnl_reorder_primitive_desc_create(&description, from, engine, to, engine, NULL);
  if (!status) status = dnnl_primitive_create(&primitive, description);
  if (!status) status = dnnl_memory_create(&arguments[0].memory, from, engine, (void *)source);
  if (!status) status = dnnl_memory_create(&arguments[1].memory, to, engine, destination);
  if (!status) status = dnnl_stream_create(&stream, engine, dnnl_stream_default_flags);
  if (!status) status = dnnl_primitive_execute(primitive, stream, 2, arguments);
  if (!status) status = dnnl_stream_wait(stream);
  dnnl_stream_destroy(stream);
  dnnl_memory_destroy(arguments[0].memory);
  dnnl_memory_destroy(arguments[1].memory);
  dnnl_primitive_destroy(primitive);
  dnnl_primitive_desc_destroy(description);
  return status;
}

static tn_status add_weights(builder *b, step *t, layout given, const void *weights, layout packed) {
  size_t bytes = dnnl_memory_desc_get_size(packed);
  void *block = given ? new_constant(b, bytes) : NULL;
  if (!block) return failure(b);
  tn_status status = check_dnnl(b->s, reorder(b->x->device->engine, given, weights, packed, block));
  if (status != TN_OK) {
    free(block);
    return status;
  }
  return add_argument(b, t, DNNL_ARG_WEIGHTS, packed, share_constant(b, block, bytes));
}

/* For a signed input without VNNI, some kernels halve the weights as they pack them, which would cost another bit.
 * Those get even weights. Only packing tells which they are; `zeros` has room for the weights, and is written over. */
static tn_status find_unit(builder *b, const step *t, const tn_layer *layer, layout bias, const window *w,
                           dnnl_primitive_attr_t attr, int8_t *zeros, int *unit) {
  layout any = weights_layout(b, layer, dnnl_s8, false), given = weights_layout(b, layer, dnnl_s8, true);
  if (!any || !given) return failure(b);
  dnnl_primitive_desc_t description;
  TRY_DNNL(b->s, describe_convolution(b, t, any, bias, w, attr, &description));
  layout packed = dnnl_primitive_desc_query_md(description, dnnl_query_weights_md, 0);
  int8_t *block = new_constant(b, dnnl_memory_desc_get_size(packed));
  zeros[0] = 2;
  tn_status status = block ? check_dnnl(b->s, reorder(b->x->device->engine, given, zeros, packed, block)) : failure(b);
  if (block && block[0] == 1) *unit = 2;
  free(block);
  dnnl_primitive_desc_destroy(description);
  return status;
}

/* Whether the output's scale can be applied before the maps instead of after them. */
static bool scales_through(const tn_layer *layer) {
  for (size_t i = 0; i < layer->map_count; i++)
    if (layer->maps[i].kind != TN_MAP_CLAMP && layer->maps[i].kind != TN_MAP_LEAKY) return false;
  return true;
}

/* `early` is the part of the output's scale that the sums have already been divided by. */
static dnnl_status_t append_maps(dnnl_post_ops_t ops, const tn_layer *layer, form output, float early) {
  dnnl_status_t status = layer->other != TN_NO_OPERAND ? append_sum(ops) : dnnl_success;
  for (size_t i = 0; !status && i < layer->map_count; i++) {
    tn_map map = layer->maps[i];
    if (map.kind == TN_MAP_CLAMP) {
      map.a /= early;
      map.b /= early;
    }
    bool saturation_does_it = i + 1 == layer->map_count && map.kind == TN_MAP_CLAMP && output.type == dnnl_u8 &&
                              early == output.scale && map.a <= 0 && map.b > 254.5f;
    float alpha, beta;
    dnnl_alg_kind_t function = function_for(map, &alpha, &beta);
    if (!saturation_does_it) status = append_function(ops, function, alpha, beta);
  }
  return status || early == output.scale ? status : append_function(ops, dnnl_eltwise_linear, 1 / output.scale, 0);
}

static tn_status set_maps(const builder *b, dnnl_primitive_attr_t attr, const tn_layer *layer, float early) {
  dnnl_post_ops_t ops;
  TRY_DNNL(b->s, dnnl_post_ops_create(&ops));
  dnnl_status_t status = append_maps(ops, layer, form_of(b, layer->output), early);
  if (!status) status = dnnl_primitive_attr_set_post_ops(attr, ops);
  dnnl_post_ops_destroy(ops);
  return check_dnnl(b->s, status);
}

/* For INT8, `terms` has room for the scales and the biases, and `quantized` for the weights. */
static tn_status add_convolution(builder *b, const tn_layer *layer, source input, float *terms, int8_t *quantized) {
  size_t channels = (size_t)layer->output_channels;
  /* A residual is added to what the destination holds. */
  if (layer->other != TN_NO_OPERAND) TN_TRY(add_plain_copy(b, layer->other, layer->output));
  window w;
  step *t = add_window_step(b, layer, input, &w);
  dnnl_primitive_attr_t attr = t ? attr_new(b) : NULL;
  if (!attr) return failure(b);
  float early = scales_through(layer) ? form_of(b, layer->output).scale : 1;
  TN_TRY(set_maps(b, attr, layer, early));
  const float *bias = layer->bias;
  layout bias_layout = layout_new(b, dnnl_f32, 1, (dnnl_dims_t){layer->output_channels}, (dnnl_dims_t){1});
  if (!bias_layout) return failure(b);
  if (quantized) {
    int unit = 1;
    if (input.form.type == dnnl_s8 && !b->x->device->has_vnni)
      TN_TRY(find_unit(b, t, layer, bias_layout, &w, attr, quantized, &unit));
    quantize(b->x->device, layer, unit, terms, quantized);
    if (may_overflow(layer, quantized)) return tn_fail(b->s, TN_UNSUPPORTED, "its sums could overflow 32 bits");
    for (size_t i = 0; i < channels; i++) {
      int64_t sum = 0;
      for (size_t row = 0, rows = input.zero ? weight_rows(layer) : 0; row < rows; row++)
        sum += quantized[row * channels + i];
      terms[i] *= input.form.scale / early;
      terms[channels + i] = bias_for_scale(layer->bias[i] / early - (float)(sum * input.zero) * terms[i], terms[i]);
    }
    bias = terms + channels;
    TN_TRY(set_scales(b, t, attr, DNNL_ARG_WEIGHTS, channels, terms, layer->groups > 1));
  }
  TN_TRY(add_argument(b, t, DNNL_ARG_BIAS, bias_layout, copy_constant(b, bias, channels * sizeof *bias)));
  layout any = weights_layout(b, layer, quantized ? dnnl_s8 : input.form.type, false);
  if (!any) return failure(b);
  dnnl_primitive_desc_t description;
  TRY_DNNL(b->s, describe_convolution(b, t, any, bias_layout, &w, attr, &description));
  TN_TRY(finish_step(b, t, description));
  return add_weights(b, t, weights_layout(b, layer, quantized ? dnnl_s8 : dnnl_f32, true),
                     quantized ? (const void *)quantized : layer->weights,
                     dnnl_primitive_desc_query_md(description, dnnl_query_weights_md, 0));
}

static tn_status add_quantized(builder *b, const tn_layer *layer, source input) {
  float *terms = calloc((size_t)layer->output_channels, 2 * sizeof *terms);
  int8_t *quantized = calloc((size_t)layer->output_channels, weight_rows(layer));
  tn_status status = terms && quantized ? add_convolution(b, layer, input, terms, quantized) : out_of_memory(b->s);
  free(terms);
  free(quantized);
  return status;
}

tn_status add_product(builder *b, const tn_layer *layer) {
  form f = input_form(b->x->device, layer);
  source input = {buffer_of(b, layer->input, f), f, 0};
  if (layer->precision != TN_PRECISION_INT8) return add_convolution(b, layer, input, NULL, NULL);
  tn_layer wider = *layer;
  float *joined = NULL, *gathered = NULL;
  tn_status status = join_outputs(b, &wider, &joined);
  if (status == TN_OK && gathers_input(layer)) status = gather_input(b, &wider, &gathered, &input);
  if (status == TN_OK) status = add_quantized(b, &wider, input);
  free(joined);
  free(gathered);
  return status;
}
