/* _Int8Product: a convolution or a matrix product of bytes, with all that tn_int8_ending does after it. */
#include "ops/int8/ops.h"
#include <math.h>
#include <stdlib.h>

enum {
  THREAD_WORK = 1 << 20, /* multiply-adds that repay waking a thread */
  LEAST_BAND = 24 << 10, /* bytes of input and output that are worked on together */
  MOST_BAND = 192 << 10,
  MOST_RING = 1 << 12, /* vectors of staged input for a depthwise strip */
  MOST_PASSES = 3,
  MOST_COLUMNS = 64, /* of a panel */
  WHOLE_POINT = 5    /* of a square: the one that weighs by the sum of all taps */
};

typedef struct product {
  const tn_int8_kernels *kernels;
  tn_window window;
  tn_int8_job job;
  size_t group_inputs, depth; /* the weights of one output */
  size_t run_length;          /* in weights */
  size_t joined;              /* neighbouring pixels that are computed as one, with all their channels */
  size_t given_taps, given_stride, given_depth, given_outputs; /* before that; the first two along x */
  bool is_depthwise, is_transposed, has_squares;
  size_t staged_bytes;           /* of a band; the points of squares come after them */
  bool is_staged;                /* else the input serves as it is */
  size_t row_bytes;              /* of staged input */
  size_t band_rows, bands;       /* of one image */
  size_t spans, parts;           /* of the channels; the parts of a depthwise product are of its columns */
  size_t scratch_bytes, threads; /* the first for each thread */
} product;

static size_t divide_up(size_t a, size_t b) { return (a + b - 1) / b; }

bool tn_int8_takes_window(const tn_window *window) {
  const tn_window_axis *axes[] = {&window->y, &window->x};
  for (size_t i = 0; i < TN_COUNT_OF(axes); i++) {
    int64_t most = 4 * TN_MAX(axes[i]->input, axes[i]->output) + 64;
    if (axes[i]->stride > most || axes[i]->dilation > most || tn_window_span(axes[i], axes[i]->output) > most)
      return false;
  }
  return true;
}

/* Planning */

/* Bands are cut along y, so that is where the pixels of a matrix or a sequence go. */
static void turn_upright(tn_window *window) {
  if (tn_window_is_plain(window)) {
    window->y = tn_window_axis_plain(window->batch * window->y.input * window->x.input);
    window->x = tn_window_axis_plain(1);
    window->batch = 1;
  } else if (tn_window_axis_is_plain(&window->y)) {
    window->batch *= window->y.input;
    window->y = window->x;
    window->x = tn_window_axis_plain(1);
  }
}

/* Few channels would leave most lanes idle. So a run of pixels becomes one, whose window covers all of theirs. */
static void join_pixels(product *p) {
  tn_window_axis *x = &p->window.x;
  size_t lanes = p->kernels->lanes, outputs = p->job.outputs;
  if (p->job.groups > 1 || x->dilation > 1 || x->stride > x->taps || 2 * outputs > lanes) return;
  for (size_t joined = 2; joined * outputs <= p->kernels->panel_vectors * lanes; joined++) {
    bool adds_little = 4 * (joined - 1) * (size_t)x->stride <= (size_t)x->taps;
    if ((size_t)x->output % joined == 0 &&
        (joined * outputs <= lanes || (adds_little && joined * outputs % lanes == 0)))
      p->joined = joined;
  }
  x->taps += ((int64_t)p->joined - 1) * x->stride;
  x->stride *= (int64_t)p->joined;
  x->output /= (int64_t)p->joined;
  p->job.outputs *= p->joined;
  p->depth = (size_t)(p->window.y.taps * x->taps) * p->group_inputs;
}

static void cut_bands(product *p, size_t rows) {
  size_t height = (size_t)p->window.y.output, bands = divide_up(height, TN_MAX(rows, (size_t)1));
  size_t others = (size_t)p->window.batch * p->parts;
  if (others < 4 * p->threads && others % p->threads) bands = divide_up(bands, p->threads) * p->threads;
  p->band_rows = tn_round_up(divide_up(height, bands), 1 + p->has_squares);
  if (p->window.x.output == 1) p->band_rows = TN_MIN(divide_up(p->band_rows, 24) * 24, height); /* whole tiles */
  p->bands = divide_up(height, p->band_rows);
}

static bool plan_depthwise(product *p) {
  const tn_int8_kernels *kernels = p->kernels;
  tn_window window = p->window;
  if (p->group_inputs != 1 || p->job.groups != p->job.outputs || p->job.groups == 1) return false;
  if (tn_window_axis_is_plain(&window.x) && window.x.input == 1) {
    window.x = window.y;
    window.y = p->window.x;
  }
  size_t row_words = divide_up((size_t)window.x.taps, kernels->depth);
  if (tn_window_span(&window.y, 1) > MOST_RING || tn_int8_strip_vectors(&window, row_words, kernels->depth) > MOST_RING)
    return false;
  p->window = window;
  p->run_length = (size_t)window.x.taps;
  p->job.run_count = (size_t)window.y.taps;
  p->job.run_words = row_words;
  p->spans = divide_up(p->job.outputs, TN_INT8_SPAN * kernels->lanes);
  p->parts = divide_up((size_t)window.x.output, TN_INT8_COLUMNS) * p->spans;
  p->scratch_bytes = tn_int8_strip_vectors(&window, row_words, kernels->depth) * kernels->lanes * sizeof(int32_t);
  cut_bands(p, MOST_BAND / ((size_t)(window.x.input * window.y.stride) * p->job.outputs) + 16);
  return true;
}

static tn_status list_runs(tn_call *call, product *p) {
  const tn_window *window = &p->window;
  size_t element = 4 / p->kernels->depth, pixel_bytes = (size_t)window->channels * element;
  bool joins_taps = p->job.groups == 1 && window->x.dilation == 1;
  size_t row_runs = joins_taps ? 1 : (size_t)window->x.taps, count = row_runs * (size_t)window->y.taps;
  if (joins_taps && window->y.dilation == 1 && window->x.input == 1 && tn_window_axis_is_plain(&window->x)) count = 1;
  size_t *offsets = tn_call_memory(call, count, MOST_PASSES * sizeof *offsets);
  if (!offsets) return tn_call_status(call);
  p->row_bytes = (size_t)tn_window_span(&window->x, window->x.output) * pixel_bytes;
  p->run_length = p->depth / count;
  p->job.run_count = count;
  p->job.run_words = divide_up(p->run_length, p->kernels->depth);
  p->job.run_offsets = offsets;
  p->is_staged = element > 1 || p->job.input_grid.flip != p->kernels->input_flip || p->run_length % 4 ||
                 tn_window_axis_is_padded(&window->y) || tn_window_axis_is_padded(&window->x);
  if (!p->is_staged) p->row_bytes = (size_t)window->x.input * pixel_bytes;
  for (size_t i = 0; i < count * MOST_PASSES; i++)
    offsets[i] = i % count / row_runs * (size_t)window->y.dilation * p->row_bytes +
                 i % row_runs * (size_t)window->x.dilation * pixel_bytes;
  return TN_OK;
}

/* Their weights are larger, which only many squares repay; and their sums need two more bits. */
static bool suits_squares(const product *p) {
  const tn_window_axis *y = &p->window.y, *x = &p->window.x;
  return p->kernels->depth == 2 && p->job.groups == 1 && p->joined == 1 && y->taps == 3 && x->taps == 3 &&
         y->stride == 1 && x->stride == 1 && y->dilation == 1 && x->dilation == 1 && p->group_inputs >= 16 &&
         p->job.outputs >= 8 && p->depth <= TN_INT8_DEEPEST / 4 && y->output > 3 && x->output > 3 &&
         y->output * x->output >= 49;
}

static void plan_squares(product *p) {
  p->has_squares = true;
  p->row_bytes = (tn_round_up((size_t)p->window.x.output, 2) + 2) * p->group_inputs * sizeof(int16_t);
  p->run_length = p->group_inputs;
  p->job.run_count = TN_INT8_POINTS;
  p->job.run_words = divide_up(p->run_length, 2);
}

/* Each band reads all the weights, so it is about as large as they are. */
static tn_status plan_bands(tn_call *call, product *p) {
  const tn_window *window = &p->window;
  join_pixels(p);
  turn_upright(&p->window);
  TN_TRY(list_runs(call, p));
  if (suits_squares(p)) plan_squares(p);
  size_t weight_bytes = p->depth * p->job.outputs * 4 / p->kernels->depth, stride = (size_t)window->y.stride;
  size_t bytes = TN_MAX(weight_bytes, (size_t)LEAST_BAND), width = (size_t)window->x.output;
  size_t rows =
      TN_MIN(bytes, (size_t)MOST_BAND) / (stride * p->row_bytes + width * TN_MIN(p->job.outputs, (size_t)128));
  size_t shared_rows = (size_t)tn_window_span(&window->y, 1) - 1;
  rows = TN_MAX(rows, 2 * shared_rows / stride);
  rows = TN_MAX(rows, divide_up(48, width));
  // NOLINTNEXTLINE(clang-analyzer-core.UndefinedBinaryOperatorResult): read_geometry has found a group
  p->spans = p->job.groups * divide_up(p->job.outputs / p->job.groups, TN_INT8_SPAN * p->kernels->lanes);
  bool has_few_bands = (size_t)(window->batch * window->y.output) < p->threads * rows;
  p->parts = has_few_bands && p->spans >= p->threads ? p->threads : 1;
  cut_bands(p, rows);
  size_t staged = (size_t)tn_window_span(&window->y, (int64_t)p->band_rows) * p->row_bytes;
  /* The kernels read a little past the end. */
  p->scratch_bytes = p->staged_bytes = p->is_staged ? tn_round_up(staged, TN_ALIGNMENT) + TN_ALIGNMENT : 0;
  if (p->has_squares) p->scratch_bytes += TN_INT8_POINTS * tn_int8_point_step(tn_int8_point_bytes(p->group_inputs));
  return TN_OK;
}

/* Packing */

/* The weights less their zeros, as a matrix of [depth, outputs]. */
typedef struct filter {
  const product *p;
  const uint8_t *bytes;
  const int32_t *zeros;
  size_t row_step, column_step;
  uint8_t flip;
  size_t passes;
} filter;

static inline int32_t weight_at(const filter *f, size_t row, size_t column) {
  return (f->bytes[row * f->row_step + column * f->column_step] ^ f->flip) - (uint8_t)f->zeros[column];
}

static void count_passes(void *into, const void *user) {
  const filter *f = user;
  size_t passes = 1;
  for (size_t column = 0; f->p->kernels->depth == 4 && column < f->p->given_outputs; column++)
    for (size_t row = 0; (uint8_t)f->zeros[column] != 128 && row < f->p->given_depth; row++) {
      int32_t weight = weight_at(f, row, column);
      size_t needed = weight < 0 ? divide_up((size_t)-weight, -INT8_MIN) : divide_up((size_t)weight, INT8_MAX);
      passes = TN_MAX(passes, needed);
    }
  *(size_t *)into = passes;
}

/* What a pass takes of a weight that earlier ones have left. */
static inline int32_t share_of(int32_t weight, size_t pass) {
  int32_t most = weight < 0 ? -INT8_MIN : INT8_MAX, left = abs(weight) - (int32_t)pass * most;
  left = TN_MAX(left, 0);
  left = TN_MIN(left, most);
  return weight < 0 ? -left : left;
}

/* Stores what input `channel` is weighed by in a run, for `count` outputs from `first` on. */
static void weights_at(const filter *f, size_t run, size_t channel, size_t first, size_t count, int32_t *weights) {
  static const int8_t factors[4][3] = {{2, 0, 0}, {1, 1, 1}, {1, -1, 1}, {0, 0, 2}};
  const product *p = f->p;
  memset(weights, 0, count * sizeof *weights);
  if (p->joined > 1) {
    size_t row = run * p->run_length + channel, taps = p->given_taps + (p->joined - 1) * p->given_stride;
    size_t y = row / p->group_inputs / taps, x = row / p->group_inputs % taps;
    for (size_t column = 0; column < count; column++) {
      size_t tap = x - (first + column) / p->given_outputs * p->given_stride;
      if (tap < p->given_taps)
        weights[column] = weight_at(f, (y * p->given_taps + tap) * p->group_inputs + row % p->group_inputs,
                                    (first + column) % p->given_outputs);
    }
    return;
  }
  for (size_t tap = 0; tap < (p->has_squares ? 9u : 1u); tap++) {
    int32_t factor = p->has_squares ? factors[run / 4][tap / 3] * factors[run % 4][tap % 3] : 1;
    size_t row = (p->has_squares ? tap : run) * p->run_length + channel;
    if (!factor) continue;
    for (size_t column = 0; column < count; column++) weights[column] += factor * weight_at(f, row, first + column);
  }
}

/* Packs `count` outputs from `first` on, and returns the end of their panel. */
static int32_t *pack_panel(filter f, int32_t *to, uint32_t *totals, size_t first, size_t count) {
  const product *p = f.p;
  size_t depth = p->kernels->depth, bits = 32 / depth, width = tn_round_up(count, p->kernels->lanes);
  size_t passes = f.passes, run_words = p->job.run_words;
  uint32_t mask = (1u << bits) - 1;
  memset(to, 0, passes * p->job.run_count * run_words * width * sizeof *to);
  for (size_t pass = 0; pass < passes; pass++)
    for (size_t run = 0; run < p->job.run_count; run++, to += run_words * width)
      for (size_t i = 0; i < p->run_length; i++) {
        uint32_t *restrict words = (uint32_t *)to + i / depth * width;
        size_t shift = bits * (p->is_depthwise ? depth - 1 - i % depth : i % depth);
        int32_t weights[MOST_COLUMNS];
        weights_at(&f, run, i, first, count, weights);
        for (size_t column = 0; column < count; column++) {
          int32_t weight = weights[column];
          if (passes > 1) weight = share_of(weight, pass);
          words[column] |= ((uint32_t)weight & mask) << shift;
          if (!p->has_squares || run == WHOLE_POINT) totals[first + column] += (uint32_t)weight;
        }
      }
  return to;
}

/* The totals come first, with room for whole spans. */
static size_t count_totals(const product *p) {
  return tn_round_up(p->job.outputs + TN_INT8_SPAN * p->kernels->lanes, TN_ALIGNMENT / sizeof(int32_t));
}

static size_t packed_groups(const product *p) { return p->is_depthwise ? 1 : p->job.groups; }

static size_t packed_bytes(const filter *f) {
  const product *p = f->p;
  size_t columns = packed_groups(p) * tn_round_up(p->job.outputs / packed_groups(p), p->kernels->lanes);
  return (count_totals(p) + columns * f->passes * p->job.run_count * p->job.run_words) * sizeof(int32_t);
}

static void pack(void *into, const void *user) {
  const filter *f = user;
  const product *p = f->p;
  size_t outputs = p->job.outputs / packed_groups(p);
  size_t width = p->kernels->lanes * (p->is_depthwise ? TN_INT8_SPAN : p->kernels->panel_vectors);
  memset(into, 0, count_totals(p) * sizeof(int32_t));
  int32_t *to = (int32_t *)into + count_totals(p);
  for (size_t group = 0; group < packed_groups(p); group++)
    for (size_t column = 0; column < outputs; column += width)
      to = pack_panel(*f, to, into, group * outputs + column, TN_MIN(width, outputs - column));
}

static filter filter_of(const product *p, const tn_tensor *given, const tn_tensor *zeros) {
  return (filter){p,
                  given->data,
                  zeros->data,
                  p->is_transposed ? 1 : p->given_outputs,
                  p->is_transposed ? p->given_depth : 1,
                  tn_int8_flip(given->dtype),
                  0};
}

static tn_int8_weights weights_in(const filter *f, const int32_t *packed) {
  return (tn_int8_weights){f->passes, packed + count_totals(f->p), packed};
}

static bool has_plain_ending(tn_call *call, const product *p) {
  const tn_int8_ending *ending = &p->job.ending;
  const tn_tensor *terms = tn_call_value(call, TN_INT8_TERMS);
  float zero = (float)ending->rounding.zero;
  if (!terms || terms->shape.dims[0] > 2 || ending->dtype != TN_UINT8 || ending->has_float_residual ||
      ending->residual_grid.flip || ending->rounding.low > .25f - zero ||
      ending->rounding.high < UINT8_MAX - .25f - zero)
    return false;
  const float *scales = terms->data, *shifts = scales + p->given_outputs;
  float largest_sum = (float)p->depth * UINT8_MAX * UINT8_MAX, room = 0x1p30f - UINT8_MAX * ending->residual_grid.scale;
  for (size_t i = 0; i < p->given_outputs; i++)
    if (!(fabsf(scales[i]) * largest_sum + fabsf(shifts[i]) < room)) return false;
  return true;
}

static tn_status prepare_product(tn_call *call) {
  product *p = call->params;
  p->job.ending.is_plain = has_plain_ending(call, p);
  const tn_tensor *given = tn_call_value(call, TN_INT8_FILTER), *zeros = tn_call_value(call, TN_INT8_FILTER_ZEROS);
  if (!given || !zeros) return TN_OK;
  filter f = filter_of(p, given, zeros);
  /* The zeros are made anew for each plan, so they are known by their elements. */
  const size_t sizes[] = {p->job.outputs,   p->job.groups,  p->run_length, p->depth,      p->is_depthwise,
                          p->is_transposed, p->has_squares, p->joined,     p->given_taps, p->given_stride};
  size_t layout_size = sizeof sizes + zeros->count;
  uint8_t *layout = tn_call_memory(call, layout_size, 1);
  if (!layout) return tn_call_status(call);
  memcpy(layout, sizes, sizeof sizes);
  for (size_t i = 0; i < zeros->count; i++) layout[sizeof sizes + i] = (uint8_t)f.zeros[i];
  const size_t *passes =
      tn_call_shared(call, &(tn_recipe){1u << TN_INT8_FILTER, layout, layout_size, sizeof *passes, count_passes, &f});
  if (!passes) return tn_call_status(call);
  f.passes = *passes;
  const int32_t *packed =
      tn_call_shared(call, &(tn_recipe){1u << TN_INT8_FILTER, layout, layout_size, packed_bytes(&f), pack, &f});
  if (!packed) return tn_call_status(call);
  p->job.weights = weights_in(&f, packed);
  tn_call_spare_input(call, TN_INT8_FILTER);
  return TN_OK;
}

static tn_status pack_for_one_run(tn_call *call, tn_int8_weights *weights) {
  filter f = filter_of(call->params, call->inputs[TN_INT8_FILTER], call->inputs[TN_INT8_FILTER_ZEROS]);
  count_passes(&f.passes, &f);
  int32_t *packed = tn_call_memory(call, packed_bytes(&f), 1);
  if (!packed) return tn_call_status(call);
  pack(packed, &f);
  *weights = weights_in(&f, packed);
  return TN_OK;
}

/* Running */

typedef struct running {
  const product *p;
  tn_int8_job job;
  const uint8_t *input;
  char *scratch;
} running;

static void pad(const running *r, char *to, size_t count) {
  const tn_int8_kernels *kernels = r->p->kernels;
  if (kernels->depth == 4) memset(to, r->job.input_grid.zero ^ kernels->input_flip, count);
  for (size_t i = 0; kernels->depth == 2 && i < count; i++) ((uint16_t *)to)[i] = (uint16_t)r->job.input_grid.zero;
}

/* Stages the rows of padded input from `top` up to `bottom`, numbered as those of the image. */
static void stage_rows(const running *r, const uint8_t *image, int64_t top, int64_t bottom, char *to) {
  const product *p = r->p;
  const tn_window_axis *x = &p->window.x;
  size_t element = 4 / p->kernels->depth, channels = (size_t)p->window.channels, length = p->row_bytes / element;
  size_t given = (size_t)x->input * channels, before = TN_MIN((size_t)x->before * channels, length);
  size_t inside = TN_MIN(given, length - before), after = length - before - inside;
  for (int64_t y = top, rows; y < bottom; y += rows, to += (size_t)rows * p->row_bytes) {
    if (y < 0 || y >= p->window.y.input) {
      rows = (y < 0 ? TN_MIN(bottom, 0) : bottom) - y;
      pad(r, to, (size_t)rows * length);
      continue;
    }
    rows = inside == length && inside == given ? TN_MIN(bottom, p->window.y.input) - y : 1;
    pad(r, to, before);
    p->kernels->stage(to + before * element, image + (size_t)y * given, (size_t)rows * inside, r->job.input_grid.flip);
    pad(r, to + (before + inside) * element, after);
  }
}

static void run_band(const running *r, const uint8_t *image, size_t first_pixel, size_t row, size_t part,
                     char *scratch) {
  const product *p = r->p;
  const tn_window *window = &p->window;
  size_t rows = TN_MIN(p->band_rows, (size_t)window->y.output - row), width = (size_t)window->x.output;
  if (p->is_depthwise) {
    size_t column = part / p->spans * TN_INT8_COLUMNS, channel = part % p->spans * TN_INT8_SPAN * p->kernels->lanes;
    p->kernels->depthwise(&r->job, &(tn_int8_strip){image, first_pixel, channel, row, rows, column,
                                                    TN_MIN(width - column, (size_t)TN_INT8_COLUMNS), (void *)scratch});
    return;
  }
  int64_t top = (int64_t)row * window->y.stride - window->y.before;
  int64_t bottom = top + tn_window_span(&window->y, (int64_t)tn_round_up(rows, 1 + p->has_squares));
  if (p->is_staged) stage_rows(r, image, top, bottom, scratch);
  tn_int8_band band = {.input = p->is_staged ? scratch : (const char *)image + (size_t)top * p->row_bytes,
                       .first_pixel = first_pixel + row * width,
                       .pixels = rows * width,
                       .pixel_step = (size_t)(window->x.stride * window->channels) * 4 / p->kernels->depth,
                       .row_step = (size_t)window->y.stride * p->row_bytes,
                       .first_span = p->spans * part / p->parts,
                       .end_span = p->spans * (part + 1) / p->parts,
                       .points = p->has_squares ? scratch + p->staged_bytes : NULL};
  p->kernels->multiply(&r->job, &band);
}

static void run_tasks(size_t begin, size_t end, size_t thread, void *user) {
  const running *r = user;
  const product *p = r->p;
  const tn_window *window = &p->window;
  for (size_t task = begin; task < end; task++) {
    size_t band = task / p->parts, image = band / p->bands;
    run_band(r, r->input + image * (size_t)(window->y.input * window->x.input * window->channels),
             image * (size_t)(window->y.output * window->x.output), band % p->bands * p->band_rows, task % p->parts,
             r->scratch + thread * p->scratch_bytes);
  }
}

static tn_status run_product(tn_call *call) {
  const product *p = call->params;
  tn_tensor *const *inputs = call->inputs;
  running r = {p, p->job, inputs[TN_INT8_INPUT]->data, NULL};
  if (!(r.scratch = tn_call_memory(call, p->threads, p->scratch_bytes))) return tn_call_status(call);
  if (!r.job.weights.words) TN_TRY(pack_for_one_run(call, &r.job.weights));
  r.job.window = &p->window;
  r.job.input_grid.zero = *(const uint8_t *)inputs[TN_INT8_ZERO]->data ^ r.job.input_grid.flip;
  tn_int8_ending *ending = &r.job.ending;
  ending->scales = inputs[TN_INT8_TERMS]->data;
  float repeated[3 * MOST_COLUMNS];
  for (size_t row = 0; p->joined > 1 && row < (size_t)inputs[TN_INT8_TERMS]->shape.dims[0] * p->joined; row++)
    memcpy(repeated + row * p->given_outputs, ending->scales + row / p->joined * p->given_outputs,
           p->given_outputs * sizeof *repeated);
  if (p->joined > 1) ending->scales = repeated;
  ending->shifts = ending->scales + r.job.outputs;
  if (inputs[TN_INT8_TERMS]->shape.dims[0] > 2) ending->slopes = ending->shifts + r.job.outputs;
  if (inputs[TN_INT8_RESIDUAL]->count) ending->residual = inputs[TN_INT8_RESIDUAL]->data;
  ending->output = call->outputs[0]->data;
  size_t tasks = (size_t)p->window.batch * p->bands * p->parts;
  if (p->threads > 1)
    tn_call_parallel(call, tasks, 1, run_tasks, &r);
  else
    run_tasks(0, tasks, 0, &r);
  return TN_OK;
}

/* Checking */

static bool has_count(tn_shape shape, size_t count) {
  size_t product = 1;
  for (int axis = 0; axis < shape.rank; axis++)
    if (shape.dims[axis] <= 0 || !tn_size_multiply(product, shape.dims[axis], &product)) return false;
  return shape.rank >= 0 && product == count;
}

static tn_status read_geometry(tn_call *call, product *p, tn_shape output) {
  tn_tensor *const *inputs = call->inputs;
  tn_shape images = tn_call_attr(call, "input_shape")->as.shape, taps = tn_call_attr(call, "filter_shape")->as.shape;
  TN_REQUIRE(call,
             images.rank == 4 && taps.rank == 4 && has_count(images, inputs[TN_INT8_INPUT]->count) &&
                 has_count(taps, inputs[TN_INT8_FILTER]->count) && images.dims[3] % taps.dims[2] == 0 &&
                 taps.dims[3] % (images.dims[3] / taps.dims[2]) == 0,
             "input_shape %s and filter_shape %s must fit the inputs and each other", TN_SHAPE_TEXT(images),
             TN_SHAPE_TEXT(taps));
  TN_TRY(tn_window_read(call, "input", images, taps.dims[0], taps.dims[1], &p->window));
  size_t count = 0, residuals = inputs[TN_INT8_RESIDUAL]->count;
  TN_REQUIRE(
      call,
      tn_int8_takes_window(&p->window) &&
          tn_size_multiply((size_t)(images.dims[0] * p->window.y.output * p->window.x.output), taps.dims[3], &count) &&
          has_count(output, count) && (!residuals || residuals == count),
      "output_shape %s, the padding and the residual must fit the product", TN_SHAPE_TEXT(output));
  p->group_inputs = (size_t)taps.dims[2];
  p->depth = (size_t)tn_dims_product(taps, 0, 3);
  p->job.outputs = (size_t)taps.dims[3];
  p->job.groups = (size_t)(images.dims[3] / taps.dims[2]);
  TN_TRY(tn_require_single(call, TN_INT8_ZERO));
  TN_TRY(tn_require_shape(call, TN_INT8_FILTER_ZEROS, TN_SHAPE(taps.dims[3])));
  return tn_require_shape(call, TN_INT8_TERMS, TN_SHAPE(2 + tn_call_bool(call, "has_slopes"), taps.dims[3]));
}

static tn_status check_product(tn_call *call) {
  tn_shape output = tn_call_attr(call, "output_shape")->as.shape;
  for (size_t i = 0; i < call->input_count; i++)
    if (!tn_shape_is_known(call->inputs[i]->shape)) return tn_call_set_shape(call, 0, output);
  product *p = tn_call_params(call, sizeof *p);
  if (!p) return tn_call_status(call);
  TN_TRY(read_geometry(call, p, output));
  TN_TRY(tn_call_set_shape(call, 0, output));
  const tn_tensor *residual = call->inputs[TN_INT8_RESIDUAL];
  p->kernels = tn_int8_kernels_for(call->scope->context);
  p->is_transposed = tn_call_bool(call, "transposed");
  p->job.input_grid.flip = tn_int8_flip(call->inputs[TN_INT8_INPUT]->dtype);
  p->job.ending = (tn_int8_ending){.has_float_residual = residual->count && residual->dtype == TN_FLOAT32,
                                   .residual_grid = TN_INT8_GRID(call, "residual", residual->dtype),
                                   .rounding = tn_int8_rounding_of(call),
                                   .leaks = tn_call_bool(call, "leaks"),
                                   .dtype = tn_call_output_dtype(call, 0)};
  /* Finishing an output costs as much as many multiply-adds. */
  double work = (double)tn_dims_product(output, 0, output.rank) * (double)(p->depth + 64);
  p->threads = (size_t)fmin(call->scope->context->options.threads, work / THREAD_WORK + 1);
  p->joined = 1;
  p->given_taps = (size_t)p->window.x.taps;
  p->given_stride = (size_t)p->window.x.stride;
  p->given_depth = p->depth;
  p->given_outputs = p->job.outputs;
  p->is_depthwise = plan_depthwise(p);
  if (!p->is_depthwise) TN_TRY(plan_bands(call, p));
  if (p->threads > 1) p->threads = (size_t)call->scope->context->options.threads; /* any of them may take a task */
  return TN_OK;
}

tn_status tn_register_int8_product(tn_scope *s) {
  static const tn_op_def def = TN_OP_ROW(
      TN_OP_BORROWS, "_Int8Product", "input: T, zero: T, filter: W, filter_zeros: int32, terms: float32, residual: R",
      "output: out_type",
      "T: {int8, uint8}, W: {int8, uint8}, R: {float32, int8, uint8}, out_type: {float32, int32, int8, uint8}, "
      "input_shape: shape, filter_shape: shape, output_shape: shape, transposed: bool, strides: list(int), "
      "padding: {'EXPLICIT'}, explicit_paddings: list(int), dilations: list(int), has_slopes: bool, leaks: bool, "
      "residual_scale: float, residual_zero: int, " TN_INT8_ROUNDING_ATTRS,
      check_product, run_product, .prepare = prepare_product);
  return tn_op_register_all(s, &def, 1);
}
