/* INT8 convolutions with few channels. One instruction takes 4 input channels to 16 output channels, so with fewer of
 * either, most of it is wasted. Here such a convolution becomes an equal one with more. */
#include "onednn.h"
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { INPUT_LANES = 4, OUTPUT_LANES = 16, CHUNK = 16, LONGEST_FREE_RUN = 64, MOST_OVERLAP = 4 };

/* How many neighbouring outputs along x can be taken as the channels of one. */
static int64_t pixels_to_join(const tn_layer *layer) {
  if (layer->groups > 1 || layer->x.dilation > 1 || layer->x.taps <= layer->x.stride) return 1;
  int64_t pixels = OUTPUT_LANES / layer->output_channels;
  while (pixels > 1 && layer->x.output % pixels) pixels--;
  return pixels > 1 ? pixels : 1;
}

tn_status join_outputs(builder *b, tn_layer *layer, float **block) {
  size_t pixels = (size_t)pixels_to_join(layer), channels = (size_t)layer->output_channels;
  if (pixels == 1) return TN_OK;
  size_t inputs = (size_t)layer->input_channels, shift = (size_t)layer->x.stride * inputs;
  size_t run = (size_t)layer->x.taps * inputs, joined_run = run + (pixels - 1) * shift, rows = (size_t)layer->y.taps;
  float *bias = *block = calloc(rows * joined_run + 1, pixels * channels * sizeof *bias);
  if (!bias) return out_of_memory(b->s);
  float *weights = bias + pixels * channels;
  for (size_t pixel = 0; pixel < pixels; pixel++) {
    memcpy(bias + pixel * channels, layer->bias, channels * sizeof *bias);
    for (size_t row = 0; row < rows; row++)
      for (size_t i = 0; i < run; i++)
        memcpy(weights + ((row * joined_run + pixel * shift + i) * pixels + pixel) * channels,
               layer->weights + (row * run + i) * channels, channels * sizeof *weights);
  }
  layer->weights = weights;
  layer->bias = bias;
  layer->output_channels *= (int64_t)pixels;
  layer->x.taps = (int64_t)(joined_run / inputs);
  layer->x.stride *= (int64_t)pixels;
  layer->x.output /= (int64_t)pixels;
  return TN_OK;
}

/* Signed features tend to have a few values far larger than the rest. The lanes that would idle then hold copies that
 * are rounded differently, and so add up to a finer number. */
static int64_t copies_for(const tn_layer *layer) { return layer->low < 0 ? INPUT_LANES / layer->input_channels : 1; }

bool gathers_input(const tn_layer *layer) {
  if (layer->precision != TN_PRECISION_INT8 || layer->groups > 1 || layer->x.dilation > 1 ||
      layer->input_channels >= INPUT_LANES)
    return false;
  return layer->x.taps * layer->input_channels * copies_for(layer) <= LONGEST_FREE_RUN ||
         layer->x.taps <= MOST_OVERLAP * layer->x.stride;
}

static tn_status add_gather_step(builder *b, const tn_layer *layer, const gathering *g, buffer **gathered) {
  size_t rows = (size_t)(layer->y.before + layer->y.input + layer->y.after) * (size_t)layer->batch;
  *gathered = new_buffer(b, IN_WORKSPACE, 0, rows * (size_t)layer->x.output * g->run + CHUNK);
  buffer *input = buffer_of(b, layer->input, (form){dnnl_f32, 1}), *row = new_buffer(b, IN_WORKSPACE, 0, g->row_bytes);
  layout unused = layout_new(b, dnnl_u8, 1, (dnnl_dims_t){1}, (dnnl_dims_t){1});
  step *t = add_step(b);
  TN_TRY(add_argument(b, t, DNNL_ARG_SRC, unused, input));
  TN_TRY(add_argument(b, t, DNNL_ARG_DST, unused, *gathered));
  TN_TRY(add_argument(b, t, DNNL_ARG_SCRATCHPAD, unused, row));
  t->gathering = g;
  return TN_OK;
}

tn_status gather_input(builder *b, tn_layer *layer, float **block, source *gathered) {
  size_t copies = (size_t)copies_for(layer), channels = (size_t)layer->output_channels, rows = (size_t)layer->y.taps;
  size_t inputs = (size_t)layer->input_channels, taps = (size_t)layer->x.taps * inputs;
  size_t run = (taps * copies + INPUT_LANES - 1) / INPUT_LANES * INPUT_LANES;
  gathering *g = own_zeroed(b, 1, sizeof *g);
  if (!g) return failure(b);
  float *weights = *block = calloc(rows * run, channels * sizeof *weights);
  if (!weights) return out_of_memory(b->s);
  for (size_t row = 0; row < rows; row++)
    for (size_t i = 0; i < taps * copies; i++)
      memcpy(weights + (row * run + i) * channels, layer->weights + (row * taps + i / copies) * channels,
             channels * sizeof *weights);

  float low = fminf(layer->low, 0), scale = fmaxf(fmaxf(layer->high, 0) / 255 - low / 255, LEAST_SCALE);
  size_t row_bytes = (size_t)(layer->x.before + layer->x.input + layer->x.after) * inputs * copies + CHUNK;
  *g = (gathering){layer->batch,
                   layer->y,
                   layer->x,
                   inputs,
                   copies,
                   run,
                   row_bytes,
                   (float)copies / scale,
                   (uint8_t)lrintf(-low / scale)};
  *gathered = (source){.form = {dnnl_u8, scale / (float)copies}, .zero = g->zero};
  TN_TRY(add_gather_step(b, layer, g, &gathered->buffer));
  layer->weights = weights;
  layer->input_channels = (int64_t)run;
  layer->y.input += layer->y.before + layer->y.after;
  layer->y.before = layer->y.after = 0;
  layer->x = (tn_layer_axis){layer->x.output, layer->x.output, .taps = 1, .stride = 1, .dilation = 1};
  return TN_OK;
}

/* Inlined for each number of copies, so that it becomes vector code. */
static inline __attribute__((always_inline)) void quantize_row(const gathering *g, size_t copies,
                                                               const float *restrict from, uint8_t *restrict to) {
  float factor = g->factor, offset = (float)(g->zero * copies) + 0.5f, top = 255 * (float)copies;
  for (size_t i = 0, count = (size_t)g->x.input * g->channels; i < count; i++) {
    float value = from[i] * factor + offset;
    value = value > 0 ? value : 0;
    uint32_t total = (uint32_t)(int32_t)(value < top ? value : top);
    for (uint32_t copy = 0; copy < copies; copy++) to[i * copies + copy] = (uint8_t)((total + copy) / (uint32_t)copies);
  }
}

void run_gathering(const gathering *g, const float *from, uint8_t *to, uint8_t *row) {
  size_t pixel = g->channels * g->copies, step = (size_t)g->x.stride * pixel, outputs = (size_t)g->x.output;
  size_t run = g->run, above = (size_t)g->y.before * outputs * run, below = (size_t)g->y.after * outputs * run;
  uint8_t *inside = row + (size_t)g->x.before * pixel;
  memset(row, g->zero, g->row_bytes);
  for (int64_t image = 0; image < g->batch; image++) {
    to = (uint8_t *)memset(to, g->zero, above) + above;
    for (int64_t y = 0; y < g->y.input; y++, from += (size_t)g->x.input * g->channels) {
      if (g->copies == 1) quantize_row(g, 1, from, inside);
      if (g->copies == 2) quantize_row(g, 2, from, inside);
      if (g->copies == 4) quantize_row(g, 4, from, inside);
      /* A chunk may reach past its run; the next one, or the slack at the end, takes that. */
      for (size_t x = 0; x < outputs; x++, to += run)
        for (size_t at = 0; at < run; at += CHUNK) memcpy(to + at, row + x * step + at, CHUNK);
    }
    to = (uint8_t *)memset(to, g->zero, below) + below;
  }
}
