/* Depthwise convolutions, with vectors along the channels. */
#include "ops/nn/vectors.h"

enum { HEIGHT = 8 };

TN_INLINE void depthwise_tile(const tn_sums *sums, const float *const *corners, size_t pixel, size_t rows,
                              size_t channel, bool is_whole, size_t count) {
  tn_floats tile[HEIGHT];
  const float *weights = sums->weights + channel;
  UNROLLED (row, HEIGHT) tile[row] = tn_splat(0);
  for (size_t tap_y = 0; tap_y < sums->run_rows; tap_y++) {
    size_t at = tap_y * sums->row_step + channel;
    for (size_t tap_x = 0; tap_x < sums->run_columns; tap_x++) {
      tn_floats factor = is_whole ? tn_load(weights) : tn_load_first(weights, count);
      UNROLLED (row, HEIGHT) {
        tile[row] =
            tn_fma(is_whole ? tn_load(corners[row] + at) : tn_load_first(corners[row] + at, count), factor, tile[row]);
      }
      at += sums->column_step;
      weights += sums->block.stride;
      FORGET(at);
    }
  }
  finish_tile(tile, HEIGHT, 1, rows, count, &sums->block, pixel, channel);
}

void TN_SIMD_NAME(tn_nn_depthwise)(const tn_sums *sums) {
  size_t channels = sums->block.channels, count = sums->block.pixels;
  for (size_t pixel = 0; pixel < count; pixel += HEIGHT) {
    const float *corners[HEIGHT];
    size_t rows = count - pixel, channel = 0;
    UNROLLED (row, HEIGHT) corners[row] = sums->corners[pixel + row];
    for (; channel + TN_LANES <= channels; channel += TN_LANES)
      depthwise_tile(sums, corners, pixel, rows, channel, true, TN_LANES);
    if (channel < channels) depthwise_tile(sums, corners, pixel, rows, channel, false, channels - channel);
  }
}

/* The three input rows under one output row. A row of padding is one vector of zeros, with a step of 0. */
typedef struct strip {
  const float *rows[3];
  size_t steps[3];
  int64_t width;
} strip;

/* The most that a bias and a batch norm take. */
enum { SLIDING_STAGES = 3 };

typedef struct channel_terms {
  tn_floats weights[9], scales[SLIDING_STAGES], shifts[SLIDING_STAGES], low, high;
} channel_terms;

TN_INLINE void load_column(tn_floats *column, const strip *input, int64_t x) {
  if (TN_LIKELY((uint64_t)x < (uint64_t)input->width))
    UNROLLED (y, 3) column[y] = tn_load(input->rows[y] + (size_t)x * input->steps[y]);
  else
    UNROLLED (y, 3) column[y] = tn_splat(0);
}

TN_INLINE tn_floats add_column(tn_floats sum, const tn_floats *column, const channel_terms *terms, size_t tap_x) {
  UNROLLED (y, 3) sum = tn_fma(column[y], terms->weights[3 * y + tap_x], sum);
  return sum;
}

/* Each column is loaded once, and adds its part to every sum that it lies under. */
TN_INLINE void slide(float *output, size_t channels, const tn_window_axis *axis, const strip *input,
                     const channel_terms *terms, int64_t stride, size_t stages) {
  const tn_floats zero = tn_splat(0);
  tn_floats column[3], next = zero;
  int64_t x = -axis->before;
  load_column(column, input, x++);
  tn_floats sum = add_column(zero, column, terms, 0);
  if (stride == 1) {
    load_column(column, input, x++);
    sum = add_column(sum, column, terms, 1);
    next = add_column(zero, column, terms, 0);
  }
  for (int64_t left = axis->output;; output += channels) {
    if (stride == 2) {
      load_column(column, input, x++);
      sum = add_column(sum, column, terms, 1);
    }
    load_column(column, input, x++);
    sum = add_column(sum, column, terms, 2);
    UNROLLED (stage, stages) sum = tn_fma(sum, terms->scales[stage], terms->shifts[stage]);
    tn_store(output, clamp(sum, terms->low, terms->high));
    if (!--left) return;
    if (stride == 1) sum = add_column(next, column, terms, 1);
    next = add_column(zero, column, terms, 0);
    if (stride == 2) sum = next;
  }
}

/* Rows are taken in bands that stay in the nearest cache while one vector of channels after another passes over. */
enum { BAND_FLOATS = 4096 };

TN_INLINE void slide_rows(const tn_block *block, const tn_window *geometry, const float *images, const float *weights,
                          const tn_epilogue *epilogue, int64_t stride, size_t stages) {
  static const float zeros[TN_LANES];
  const tn_window window = *geometry;
  size_t channels = block->stride, width = (size_t)window.x.output, height = (size_t)window.y.output;
  size_t input_row = (size_t)window.x.input * channels,
         band = BAND_FLOATS / (input_row * (size_t)window.y.stride + 1) + 1;
  size_t first = block->first_pixel / width, end = first + block->pixels / width;
  bool is_clamped = epilogue->activation == TN_ACTIVATION_CLAMP;
  channel_terms terms = {.low = tn_splat(is_clamped ? epilogue->low : -__builtin_inff()),
                         .high = tn_splat(is_clamped ? epilogue->high : __builtin_inff())};
  while (first < end) {
    size_t first_y = first % height, rows = TN_MIN(TN_MIN(band, end - first), height - first_y);
    const float *image = images + first / height * (size_t)window.y.input * input_row;
    for (size_t next = 0; next < channels; next += TN_LANES) {
      size_t channel = TN_MIN(next, channels - TN_LANES); /* the last vector overlaps the one before */
      UNROLLED (tap, 9) terms.weights[tap] = tn_load(weights + tap * channels + channel);
      UNROLLED (stage, stages) {
        terms.scales[stage] = tn_load(epilogue->terms + 2 * stage * channels + channel);
        terms.shifts[stage] = tn_load(epilogue->terms + (2 * stage + 1) * channels + channel);
      }
      for (size_t row = 0; row < rows; row++) {
        strip input = {.width = window.x.input};
        UNROLLED (tap_y, 3) {
          int64_t y = (int64_t)(first_y + row) * window.y.stride + (int64_t)tap_y * window.y.dilation - window.y.before;
          bool is_inside = (uint64_t)y < (uint64_t)window.y.input;
          input.rows[tap_y] = is_inside ? image + (size_t)y * input_row + channel : zeros;
          input.steps[tap_y] = is_inside ? channels : 0;
        }
        slide(block->output + (first + row) * width * channels + channel, channels, &window.x, &input, &terms, stride,
              stages);
      }
    }
    first += rows;
  }
}

#define SLIDES(stages)                                                                                                 \
  static void slides_##stages(const tn_block *block, const tn_window *window, const float *input,                      \
                              const float *weights, const tn_epilogue *epilogue) {                                     \
    if (window->x.stride == 1)                                                                                         \
      slide_rows(block, window, input, weights, epilogue, 1, stages);                                                  \
    else                                                                                                               \
      slide_rows(block, window, input, weights, epilogue, 2, stages);                                                  \
  }

SLIDES(0)
SLIDES(1)
SLIDES(2)
SLIDES(3)
static __typeof__(slides_0) *const slides[SLIDING_STAGES + 1] = {slides_0, slides_1, slides_2, slides_3};

void TN_SIMD_NAME(tn_nn_depthwise_3x3)(const tn_block *block, const tn_window *window, const float *input,
                                       const float *weights) {
  const tn_epilogue *epilogue = block->epilogue;
  bool is_simple = !epilogue->residual && epilogue->activation <= TN_ACTIVATION_CLAMP &&
                   epilogue->stages <= SLIDING_STAGES && !epilogue->divisions;
  const tn_epilogue early = is_simple ? *epilogue : (tn_epilogue){0};
  slides[early.stages](block, window, input, weights, &early);
  if (!is_simple) TN_SIMD_NAME(tn_nn_finish)(block);
}

/* Wide windows. One vector of channels of a patch of the image is copied, with its padding, to where it stays in the
 * nearest cache. Each input is then loaded once for all the sums of a tile that it lies under. */
enum { WIDTH = 8, PATCH_COLUMNS = 2 * WIDTH, PATCH_VECTORS = 448, MOST_TAPS = 7 };

typedef struct patch {
  tn_floats inputs[PATCH_VECTORS];
  size_t pitch;                /* of their rows */
  size_t pixel, rows, columns; /* its outputs */
} patch;

TN_INLINE void add_rows(tn_floats *tile, const tn_floats *inputs, size_t pitch, const tn_floats *weights, size_t rows,
                        size_t taps, size_t stride) {
  for (; rows; rows--, inputs += pitch, weights += taps) {
    tn_floats factors[MOST_TAPS];
    UNROLLED (tap, taps) factors[tap] = weights[tap];
    UNROLLED (x, (WIDTH - 1) * stride + taps) {
      tn_floats input = inputs[x];
      KEEP_IN_REGISTER(input);
      UNROLLED (tap, taps) {
        size_t column = (x - tap) / stride;
        if (x >= tap && (x - tap) % stride == 0 && column < WIDTH)
          tile[column] = tn_fma(input, factors[tap], tile[column]);
      }
    }
  }
}

static void convolve_patch(const patch *part, const tn_block *block, const tn_window *window, const tn_floats *weights,
                           size_t channel, size_t count) {
  size_t rows = (size_t)window->y.taps, stride = (size_t)window->x.stride, pitch = part->pitch;
  for (size_t y = 0; y < part->rows; y++)
    for (size_t x = 0; x < part->columns; x += WIDTH) {
      const tn_floats *inputs = part->inputs + y * (size_t)window->y.stride * pitch + x * stride;
      tn_floats tile[WIDTH];
      UNROLLED (column, WIDTH) tile[column] = tn_splat(0);
      if (window->x.taps == 5 && stride == 1)
        add_rows(tile, inputs, pitch, weights, rows, 5, 1);
      else if (window->x.taps == 5)
        add_rows(tile, inputs, pitch, weights, rows, 5, 2);
      else if (stride == 1)
        add_rows(tile, inputs, pitch, weights, rows, 7, 1);
      else
        add_rows(tile, inputs, pitch, weights, rows, 7, 2);
      finish_tile(tile, WIDTH, 1, part->columns - x, count, block, part->pixel + y * (size_t)window->x.output + x,
                  channel);
    }
}

/* The patch's first input lies at `top` and `left` in the image. */
static void run_patch(patch *part, const tn_block *block, const tn_window *window, const float *image, int64_t top,
                      int64_t left, const float *weights) {
  size_t channels = block->stride, taps = (size_t)(window->y.taps * window->x.taps);
  int64_t height = tn_window_span(&window->y, (int64_t)part->rows), pitch = (int64_t)part->pitch;
  int64_t end_y = TN_MIN(top + height, window->y.input), first_x = TN_MAX(left, 0);
  int64_t inside = TN_MIN(left + pitch, window->x.input) - first_x;
  memset(part->inputs, 0, (size_t)(height * pitch) * sizeof(tn_floats));
  for (size_t channel = 0; channel < channels; channel += TN_LANES) {
    size_t count = TN_MIN(TN_LANES, channels - channel);
    tn_floats factors[MOST_TAPS * MOST_TAPS];
    for (size_t tap = 0; tap < taps; tap++) factors[tap] = load_some(weights + tap * channels + channel, count);
    for (int64_t y = TN_MAX(top, 0); y < end_y && inside > 0; y++) {
      const float *from = image + (size_t)(y * window->x.input + first_x) * channels + channel;
      tn_floats *to = part->inputs + (y - top) * pitch + (first_x - left);
      for (int64_t x = 0; x < inside; x++) to[x] = load_some(from + (size_t)x * channels, count);
    }
    convolve_patch(part, block, window, factors, channel, count);
  }
}

void TN_SIMD_NAME(tn_nn_depthwise_wide)(const tn_block *block, const tn_window *window, const float *input,
                                        const float *weights) {
  const tn_window_axis *y = &window->y, *x = &window->x;
  size_t width = (size_t)x->output, height = (size_t)y->output, first = block->first_pixel / width;
  patch part;
  part.pitch = (size_t)tn_window_span(x, width > WIDTH ? PATCH_COLUMNS : WIDTH);
  size_t most_rows = (PATCH_VECTORS / part.pitch - (size_t)y->taps) / (size_t)y->stride + 1;
  for (size_t row = first, end = first + block->pixels / width; row < end; row += part.rows) {
    const float *image = input + row / height * (size_t)(y->input * x->input) * block->stride;
    int64_t top = (int64_t)(row % height) * y->stride - y->before;
    part.rows = TN_MIN(TN_MIN(most_rows, end - row), height - row % height);
    for (size_t column = 0; column < width; column += PATCH_COLUMNS) {
      part.pixel = (row - first) * width + column;
      part.columns = TN_MIN((size_t)PATCH_COLUMNS, width - column);
      run_patch(&part, block, window, image, top, (int64_t)column * x->stride - x->before, weights);
    }
  }
}
