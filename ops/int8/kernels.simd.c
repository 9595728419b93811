/* A product sums a strip of pixels for one span of channels into a small buffer, and then finishes that. */
#include "ops/int8/vectors.h"

enum { TALL_ROWS = PANEL_VECTORS == 4 ? 8 : TILE_ROWS, STRIP_ROWS = 48, STEP_BYTES = 4 / DEPTH };

/* Finishing */

typedef struct finishing {
  const tn_int8_job *job;
  const words *sums; /* [rows, SPAN] */
  size_t rows, pixel, channel;
} finishing;

TN_INLINE tn_floats load_terms(const float *terms, size_t v, size_t count) {
  return tn_load_first(terms + v * TN_LANES, lanes_in(count, v));
}

/* `joined` rows fill one span, if they are narrow and lie side by side. */
TN_INLINE void finish_bytes(const finishing *f, bool has_residual, size_t joined, size_t vectors, size_t count) {
  const tn_int8_ending *ending = &f->job->ending;
  size_t step = f->job->outputs, at = f->pixel * step + f->channel, row_vectors = vectors / joined;
  uint8_t *output = ending->output;
  const uint8_t *residual = ending->residual;
  tn_int8_grid grid = ending->residual_grid;
  int32_t zero = ending->rounding.zero;
  tn_floats scales[SPAN], shifts[SPAN];
  UNROLLED for (size_t v = 0; v < row_vectors; v++) {
    scales[v] = load_terms(ending->scales + f->channel, v, count);
    shifts[v] = load_terms(ending->shifts + f->channel, v, count);
  }
  const words *sums = f->sums, *end = sums + f->rows * SPAN;
  for (; sums < end; sums += joined * SPAN, at += joined * step) {
    words rounded[SPAN] = {{0}};
    UNROLLED for (size_t v = 0; v < vectors; v++) {
      size_t own = v % row_vectors;
      tn_floats value = to_floats(sums[v / row_vectors * SPAN + own]) * scales[own] + shifts[own];
      if (has_residual)
        value += to_floats(load_vector(residual + at, v, vectors, count) - (uint32_t)grid.zero) * grid.scale;
      rounded[v] = to_integers(value);
    }
    store_span(output + at, to_bytes(rounded, zero), count);
  }
}

TN_INLINE void finish_plainly(finishing f, bool has_residual, size_t count) {
  size_t step = f.job->outputs, joined = step == TN_LANES ? 4 : 2, rest = f.rows & (joined - 1);
  if (count == step && (step == TN_LANES || step == 2 * TN_LANES)) {
    f.rows -= rest;
    if (joined == 4)
      finish_bytes(&f, has_residual, 4, SPAN, SPAN_CHANNELS);
    else
      finish_bytes(&f, has_residual, 2, SPAN, SPAN_CHANNELS);
    if (!rest) return;
    f = (finishing){f.job, f.sums + f.rows * SPAN, rest, f.pixel + f.rows, f.channel};
  }
  BY_VECTORS(count, finish_bytes, &f, has_residual, 1);
}

TN_INLINE void store_lanes(float *to, tn_floats value, size_t lanes) {
  if (lanes == TN_LANES)
    tn_store(to, value);
  else
    tn_store_first(to, value, lanes);
}

TN_INLINE void finish_any(const finishing *f, size_t vectors, size_t count) {
  const tn_int8_ending ending = f->job->ending;
  size_t step = f->job->outputs, at = f->pixel * step + f->channel;
  rounder r = rounder_of(ending.rounding);
  tn_floats scales[SPAN], shifts[SPAN], low = tn_splat(ending.rounding.low), high = tn_splat(ending.rounding.high);
  UNROLLED for (size_t v = 0; v < vectors; v++) {
    scales[v] = load_terms(ending.scales + f->channel, v, count);
    shifts[v] = load_terms(ending.shifts + f->channel, v, count);
  }
  for (const words *sums = f->sums, *end = sums + f->rows * SPAN; sums < end; sums += SPAN, at += step) {
    tn_floats values[SPAN];
    UNROLLED for (size_t v = 0; v < vectors; v++) values[v] = to_floats(sums[v]) * scales[v] + shifts[v];
    if (ending.residual) {
      UNROLLED for (size_t v = 0; v < vectors; v++) {
        tn_floats added =
            ending.has_float_residual
                ? load_terms((const float *)ending.residual + at, v, count)
                : steps_of(load_vector((const uint8_t *)ending.residual + at, v, vectors, count), ending.residual_grid);
        values[v] += added * ending.residual_grid.scale;
      }
    }
    if (ending.slopes) {
      UNROLLED for (size_t v = 0; v < vectors; v++) {
        tn_floats x = values[v], slopes = load_terms(ending.slopes + f->channel, v, count), zero = {0};
        values[v] = ending.leaks ? tn_blend(x > 0, x, x * slopes) : tn_raise(zero, x) + tn_lower(zero, x) * slopes;
      }
    }
    if (ending.dtype == TN_FLOAT32 || ending.dtype == TN_INT32) {
      UNROLLED for (size_t v = 0; v < vectors; v++) {
        tn_floats value = ending.dtype == TN_INT32 ? (tn_floats)sums[v] : tn_lower(high, tn_raise(low, values[v]));
        store_lanes((float *)ending.output + at + v * TN_LANES, value, lanes_in(count, v));
      }
      continue;
    }
    words rounded[SPAN] = {{0}};
    UNROLLED for (size_t v = 0; v < vectors; v++) rounded[v] = round_below(&r, values[v]);
    store_bytes((uint8_t *)ending.output + at, &r, rounded, count);
  }
}

static void finish(const finishing *f, size_t count) {
  const tn_int8_ending *ending = &f->job->ending;
  if (!ending->is_plain)
    BY_VECTORS(count, finish_any, f);
  else if (ending->residual)
    finish_plainly(*f, true, count);
  else
    finish_plainly(*f, false, count);
}

/* The inputs are multiplied with their zero in them, so the sums start with that taken out. */
static void find_starts(const tn_int8_job *job, size_t channel, words starts[SPAN]) {
  uint32_t zero = (uint32_t)(job->input_grid.zero - INPUT_FLIP);
  for (size_t v = 0; v < SPAN; v++) starts[v] = -zero * load_words(job->weights.totals + channel + v * TN_LANES);
}

/* Products */

static void stage(void *to, const uint8_t *from, size_t count, uint8_t flip) {
  size_t i = 0;
  if (DEPTH == 4) {
    for (; i < count; i += SPAN_CHANNELS)
      store_span((uint8_t *)to + i, load_span(from + i, count - i) ^ (uint8_t)(flip ^ INPUT_FLIP), count - i);
    return;
  }
  uint16_t *wide = to;
#if TN_LANES == 8
  for (; i + 16 <= count; i += 16) {
    __m128i narrow = _mm_loadu_si128((const __m128i *)(from + i)) ^ _mm_set1_epi8((char)flip);
    store_words(wide + i, (words)_mm256_cvtepu8_epi16(narrow));
  }
#endif
  for (; i < count; i++) wide[i] = from[i] ^ flip;
}

typedef struct panel {
  const tn_int8_job *job;
  const char *const *inputs; /* of each row */
  const words *weights, *starts;
  words *sums;
} panel;

/* With each step, `ahead` moves `pace` bytes through the next panel. */
TN_INLINE void multiply_tile(const panel *p, size_t first, size_t rows, size_t vectors, size_t *ahead, size_t pace) {
  const tn_int8_job *job = p->job;
  const words *weights = p->weights;
  words sums[TALL_ROWS][PANEL_VECTORS];
  UNROLLED for (size_t row = 0; row < rows; row++) {
    UNROLLED for (size_t v = 0; v < vectors; v++) sums[row][v] = p->starts[v];
  }
  const char *inputs[TALL_ROWS];
  UNROLLED for (size_t row = 0; row < rows; row++) inputs[row] = p->inputs[first + row];
  const size_t *run = job->run_offsets, *last_run = run + job->run_count * job->weights.passes;
  do {
    size_t at = *run, end = at + 4 * job->run_words;
    do {
      words loaded[PANEL_VECTORS];
      UNROLLED for (size_t v = 0; v < vectors; v++) loaded[v] = load_words(weights + v);
      if (vectors > 1) fetch_ahead(p->weights, *ahead += pace, false);
      UNROLLED for (size_t row = 0; row < rows; row++) {
        words input = repeat_word(inputs[row] + at);
        UNROLLED for (size_t v = 0; v < vectors; v++) sums[row][v] = dot(sums[row][v], input, loaded[v]);
      }
      weights += vectors;
      at += 4;
    } while (at < end);
  } while (++run < last_run);
  words *to = p->sums + first * SPAN;
  UNROLLED for (size_t row = 0; row < rows; row++) {
    UNROLLED for (size_t v = 0; v < vectors; v++) to[row * SPAN + v] = sums[row][v];
  }
}

/* A tile may go past the rows; their inputs and sums have room for that. */
TN_INLINE void multiply_rows(const panel *p, size_t rows, size_t vectors) {
  size_t height = vectors <= PANEL_VECTORS / 2 ? TALL_ROWS : TILE_ROWS, first = 0;
  size_t step = vectors * sizeof(words), pace = TN_MIN((step * height + rows - 1) / rows, (size_t)64);
  size_t ahead = p->job->weights.passes * p->job->run_count * p->job->run_words * step;
  for (; first + 2 < rows; first += height) multiply_tile(p, first, height, vectors, &ahead, pace);
  if (first < rows) multiply_tile(p, first, 2, vectors, &ahead, pace);
}

static __attribute__((noinline)) void multiply_panel(const panel *p, size_t rows, size_t vectors) {
  if (vectors >= PANEL_VECTORS)
    multiply_rows(p, rows, PANEL_VECTORS);
  else if (PANEL_VECTORS > 2 && vectors == 3)
    multiply_rows(p, rows, PANEL_VECTORS - 1);
  else if (PANEL_VECTORS > 2 && vectors == 2)
    multiply_rows(p, rows, 2);
  else
    multiply_rows(p, rows, 1);
}

static void multiply_span(const tn_int8_job *job, const tn_int8_band *band, size_t group, size_t column) {
  size_t group_outputs = job->outputs / job->groups, count = TN_MIN(group_outputs - column, (size_t)SPAN_CHANNELS);
  size_t vectors = (count + TN_LANES - 1) / TN_LANES, depth = job->weights.passes * job->run_count * job->run_words;
  size_t width = (size_t)job->window->x.output, step = band->pixel_step, x = 0;
  if (width == 1) { /* one long row is quicker to list */
    width = band->pixels;
    step = band->row_step;
  }
  const words *weights =
      (const words *)(job->weights.words + (group * tn_round_up(group_outputs, TN_LANES) + column) * depth);
  const char *row_start = band->input + group * ((size_t)job->window->channels / job->groups) * STEP_BYTES;
  const char *inputs[STRIP_ROWS + 2 * TALL_ROWS];
  words starts[SPAN], sums[(STRIP_ROWS + 2 * TALL_ROWS) * SPAN];
  finishing f = {job, sums, 0, band->first_pixel, group * group_outputs + column};
  find_starts(job, f.channel, starts);
  for (size_t left = band->pixels; left; left -= f.rows, f.pixel += f.rows) {
    f.rows = left <= STRIP_ROWS + TALL_ROWS ? left : STRIP_ROWS;
    for (size_t row = 0, taken; row < f.rows; row += taken, x += taken) {
      if (x == width) {
        x = 0;
        row_start += band->row_step;
      }
      taken = TN_MIN(width - x, f.rows - row);
      UNROLLED for (size_t i = 0; i < taken; i++) inputs[row + i] = row_start + (x + i) * step;
    }
    for (size_t row = 0; row < TALL_ROWS; row++) inputs[f.rows + row] = inputs[0];
    for (size_t v = 0; v < vectors; v += PANEL_VECTORS)
      multiply_panel(&(panel){job, inputs, weights + v * depth, starts + v, sums + v}, f.rows, vectors - v);
    finish(&f, count);
  }
}

/* Winograd's form. The weights were doubled along each axis to keep them whole, so the sums are four times too large.
 */

typedef uint16_t halves __attribute__((vector_size(TN_LANES * 4)));

static void spread_square(const char *from, size_t pixel_step, size_t row_step, char *to, size_t point_step) {
  for (size_t at = 0; at < pixel_step; at += sizeof(halves)) {
    halves rows[4][4];
    UNROLLED for (size_t y = 0; y < 4; y++) {
      halves in[4];
      UNROLLED for (size_t x = 0; x < 4; x++) in[x] = (halves)load_words(from + y * row_step + x * pixel_step + at);
      rows[y][0] = in[0] - in[2];
      rows[y][1] = in[1] + in[2];
      rows[y][2] = in[2] - in[1];
      rows[y][3] = in[1] - in[3];
    }
    UNROLLED for (size_t x = 0; x < 4; x++) {
      store_words(to + x * point_step + at, (words)(rows[0][x] - rows[2][x]));
      store_words(to + (4 + x) * point_step + at, (words)(rows[1][x] + rows[2][x]));
      store_words(to + (8 + x) * point_step + at, (words)(rows[2][x] - rows[1][x]));
      store_words(to + (12 + x) * point_step + at, (words)(rows[1][x] - rows[3][x]));
    }
  }
}

/* A point's sums of neighbouring squares are SPAN apart, so two points share those places. */
enum { SQUARE_ROOM = TN_INT8_SQUARES + TILE_ROWS, PAIRED_POINTS = SPAN / PANEL_VECTORS };

TN_INLINE size_t place_of_point(size_t point) {
  return point / PAIRED_POINTS * SQUARE_ROOM * SPAN + point % PAIRED_POINTS * PANEL_VECTORS;
}

TN_INLINE void gather_square(const words *points, words start, words *upper, words *lower) {
  words rows[4][2];
  UNROLLED for (size_t y = 0; y < 4; y++) {
    words second = points[place_of_point(4 * y + 1)], third = points[place_of_point(4 * y + 2)];
    rows[y][0] = points[place_of_point(4 * y)] + second + third;
    rows[y][1] = second - third - points[place_of_point(4 * y + 3)];
  }
  UNROLLED for (size_t x = 0; x < 2; x++) {
    words second = rows[1][x] + 4 * start;
    upper[x * SPAN] = (words)((tn_ints)(rows[0][x] + second + rows[2][x]) >> 2);
    lower[x * SPAN] = (words)((tn_ints)(second - rows[2][x] - rows[3][x]) >> 2);
  }
}

/* For one span of `count` squares from number `first` on, whose points are ready. */
static void multiply_points(const tn_int8_job *job, const tn_int8_band *band, size_t first, size_t count,
                            size_t channel) {
  size_t channels = TN_MIN(job->outputs - channel, (size_t)SPAN_CHANNELS),
         vectors = (channels + TN_LANES - 1) / TN_LANES;
  size_t point_bytes = tn_int8_point_bytes((size_t)job->window->channels);
  words starts[SPAN], points[TN_INT8_POINTS / PAIRED_POINTS * SQUARE_ROOM * SPAN], sums[2][2 * TN_INT8_SQUARES * SPAN];
  const words zeros[PANEL_VECTORS] = {{0}};
  const words *weights = (const words *)(job->weights.words + channel * TN_INT8_POINTS * job->run_words);
  const char *inputs[SQUARE_ROOM];
  for (size_t i = 0; i < SQUARE_ROOM; i++) inputs[i] = band->points + (i < count ? i : 0) * point_bytes;
  size_t offset;
  tn_int8_job one_point = {.run_count = 1, .run_words = job->run_words, .run_offsets = &offset, .weights.passes = 1};
  find_starts(job, channel, starts);
  for (size_t v = 0; v < vectors; v += PANEL_VECTORS) {
    size_t width = TN_MIN(vectors - v, (size_t)PANEL_VECTORS);
    for (size_t point = 0; point < TN_INT8_POINTS; point++, weights += job->run_words * width) {
      offset = point * tn_int8_point_step(point_bytes);
      multiply_panel(&(panel){&one_point, inputs, weights, zeros, points + place_of_point(point)}, count, width);
    }
    for (size_t i = 0; i < count; i++)
      for (size_t k = 0, at = 2 * i * SPAN + v; k < width; k++)
        gather_square(points + i * SPAN + k, starts[v + k], &sums[0][at + k], &sums[1][at + k]);
  }
  size_t width = (size_t)job->window->x.output, across = (width + 1) / 2;
  for (size_t i = 0, taken; i < count; i += taken) {
    size_t x = (first + i) % across * 2, pixel = (first + i) / across * 2 * width + x;
    taken = TN_MIN(count - i, across - x / 2);
    for (size_t y = 0; y < 2 && pixel < band->pixels; y++, pixel += width)
      finish(
          &(finishing){job, &sums[y][2 * i * SPAN], TN_MIN(2 * taken, width - x), band->first_pixel + pixel, channel},
          channels);
  }
}

static void multiply_squares(const tn_int8_job *job, const tn_int8_band *band) {
  size_t width = (size_t)job->window->x.output, across = (width + 1) / 2, all = (band->pixels / width + 1) / 2 * across;
  size_t point_bytes = tn_int8_point_bytes((size_t)job->window->channels);
  for (size_t first = 0, count; first < all; first += count) {
    count = all - first <= TN_INT8_SQUARES ? all - first : 4 * TILE_ROWS;
    for (size_t i = 0; i < count; i++)
      spread_square(band->input + 2 * ((first + i) / across * band->row_step + (first + i) % across * band->pixel_step),
                    band->pixel_step, band->row_step, band->points + i * point_bytes, tn_int8_point_step(point_bytes));
    for (size_t span = band->first_span; span < band->end_span; span++)
      multiply_points(job, band, first, count, span * SPAN_CHANNELS);
  }
}

static void multiply(const tn_int8_job *job, const tn_int8_band *band) {
  if (DEPTH == 2 && band->points) {
    multiply_squares(job, band);
    return;
  }
  size_t spans = (job->outputs / job->groups + SPAN_CHANNELS - 1) / SPAN_CHANNELS;
  for (size_t span = band->first_span; span < band->end_span; span++)
    multiply_span(job, band, span / spans, span % spans * SPAN_CHANNELS);
}

/* Depthwise products. A lane is a channel, and its word holds the inputs of neighbouring taps, the last one lowest. The
 * staged rows go round in a ring that is as tall as the window. */

TN_INLINE void stage_words(const tn_int8_job *job, const tn_int8_strip *strip, int64_t y, words *to, size_t vectors,
                           size_t count) {
  const tn_window_axis *axis = &job->window->x;
  int64_t dilation = axis->dilation, reach = (DEPTH - 1) * dilation;
  int64_t first = (int64_t)strip->column * axis->stride - axis->before;
  int64_t positions =
      ((int64_t)strip->columns - 1) * axis->stride + ((int64_t)job->run_words - 1) * DEPTH * dilation + 1;
  size_t step = job->outputs, length = y >= 0 && y < job->window->y.input ? (size_t)axis->input : 0;
  const uint8_t *row = strip->image + (length ? (size_t)y * length * step : 0) + strip->channel;
  size_t below = 2 * length * step;
  uint32_t flip = job->input_grid.flip ^ INPUT_FLIP, padding = (uint32_t)job->input_grid.zero ^ INPUT_FLIP;
  for (int64_t phase = 0; phase < dilation; phase++) {
    words recent[SPAN] = {{0}};
    for (int64_t at = phase - reach; at < positions; at += dilation) {
      size_t x = (size_t)(first + at + reach);
      if (TN_LIKELY(x < length)) {
        fetch_ahead(row + x * step, below, true);
        UNROLLED for (size_t v = 0; v < vectors; v++) recent[v] =
            recent[v] << 32 / DEPTH | (load_vector(row + x * step, v, vectors, count) ^ flip);
      } else {
        UNROLLED for (size_t v = 0; v < vectors; v++) recent[v] = recent[v] << 32 / DEPTH | padding;
      }
      if (at < 0) continue;
      UNROLLED for (size_t v = 0; v < vectors; v++) to[(size_t)at * SPAN + v] = recent[v];
    }
  }
}

TN_INLINE void sum_taps(const tn_int8_job *job, const tn_int8_strip *strip, size_t top, const words *starts, words *to,
                        size_t vectors) {
  enum { PIXELS = TN_REGISTERS == 32 ? 4 : 2 };
  const tn_window *window = job->window;
  size_t height = (size_t)tn_window_span(&window->y, 1), taps = (size_t)window->y.taps, row_words = job->run_words;
  size_t width = tn_int8_strip_width(&window->x, row_words, DEPTH) * SPAN, rise = (size_t)window->y.dilation;
  size_t step = (size_t)window->x.stride * SPAN, reach = (size_t)window->x.dilation * DEPTH * SPAN;
  size_t runs = job->weights.passes * taps;
  const words *first_weights = (const words *)(job->weights.words + strip->channel * runs * row_words);
  const words *rows[runs];
  for (size_t run = 0, tap = 0, slot = top; run < runs; run++) {
    rows[run] = (const words *)strip->scratch + slot * width;
    tap = tap + 1 < taps ? tap + 1 : 0;
    slot = tap ? slot + rise : top;
    if (slot >= height) slot -= height;
  }
  for (size_t x = 0, columns = strip->columns; x < columns; x += PIXELS) {
    words sums[PIXELS][SPAN];
    UNROLLED for (size_t pixel = 0; pixel < PIXELS; pixel++) {
      UNROLLED for (size_t v = 0; v < vectors; v++) sums[pixel][v] = starts[v];
    }
    const words *weights = first_weights;
    size_t run = 0;
    do {
      const words *inputs = rows[run] + x * step;
      size_t left = row_words;
      do {
        UNROLLED for (size_t v = 0; v < vectors; v++) {
          words loaded = load_words(weights + v);
          UNROLLED for (size_t pixel = 0; pixel < PIXELS; pixel++) sums[pixel][v] =
              dot(sums[pixel][v], inputs[pixel * step + v], loaded);
        }
        weights += vectors;
        inputs += reach;
      } while (--left);
    } while (++run < runs);
    UNROLLED for (size_t pixel = 0; pixel < PIXELS; pixel++) {
      UNROLLED for (size_t v = 0; v < vectors; v++) to[(x + pixel) * SPAN + v] = sums[pixel][v];
    }
  }
}

TN_INLINE void run_strip(const tn_int8_job *job, const tn_int8_strip *strip, size_t vectors, size_t count) {
  const tn_window *window = job->window;
  size_t height = (size_t)tn_window_span(&window->y, 1), stride = (size_t)window->y.stride;
  size_t width = tn_int8_strip_width(&window->x, job->run_words, DEPTH) * SPAN;
  int64_t first = (int64_t)(strip->row * stride) - window->y.before;
  words starts[SPAN], sums[TN_INT8_COLUMNS * SPAN];
  find_starts(job, strip->channel, starts);
  for (size_t row = 0, staged = 0; row < strip->rows; row++) {
    size_t top = row * stride;
    for (staged = TN_MAX(staged, top); staged < top + height; staged++)
      stage_words(job, strip, first + (int64_t)staged, (words *)strip->scratch + staged % height * width, vectors,
                  count);
    // NOLINTNEXTLINE(clang-analyzer-core.DivideZero): a window has a tap
    sum_taps(job, strip, top % height, starts, sums, vectors);
    size_t pixel = strip->first_pixel + (strip->row + row) * (size_t)window->x.output + strip->column;
    finish(&(finishing){job, sums, strip->columns, pixel, strip->channel}, count);
  }
}

#if TN_LANES == 16
/* A 3 x 3 window needs no staging. A word holds a column of its inputs, which is added to each sum that it lies under.
 */

typedef struct columns {
  const uint8_t *rows[3];
  __mmask64 masks[3]; /* empty for a row of padding */
  size_t step, length;
  bytes padding, flip;
  words weights[3][SPAN];
} columns;

TN_INLINE void load_column(words column[SPAN], const columns *from, int64_t x) {
  bytes rows[3] = {from->padding, from->padding, from->padding};
  if (TN_LIKELY((size_t)x < from->length)) {
    UNROLLED for (size_t y = 0; y < 3; y++) rows[y] =
        (bytes)_mm512_mask_loadu_epi8((__m512i)from->padding, from->masks[y], from->rows[y] + (size_t)x * from->step);
  }
  interleave(column, rows[0] ^ from->flip, rows[1] ^ from->flip, rows[2] ^ from->flip);
}

TN_INLINE void add_column(words *to, const words *sums, const words *column, const words *weights, size_t vectors) {
  UNROLLED for (size_t v = 0; v < vectors; v++) to[v] = dot(sums[v], column[v], weights[v]);
}

TN_INLINE void slide(const columns *from, int64_t x, const words *starts, words *to, size_t count, size_t stride,
                     size_t vectors) {
  words column[SPAN], sums[SPAN], next[SPAN];
  load_column(column, from, x++);
  add_column(sums, starts, column, from->weights[0], vectors);
  if (stride == 1) {
    load_column(column, from, x++);
    add_column(sums, sums, column, from->weights[1], vectors);
    add_column(next, starts, column, from->weights[0], vectors);
  }
  for (; count; count--, to += SPAN) {
    if (stride == 2) {
      load_column(column, from, x++);
      add_column(sums, sums, column, from->weights[1], vectors);
    }
    load_column(column, from, x++);
    add_column(to, sums, column, from->weights[2], vectors);
    if (stride == 1) add_column(sums, next, column, from->weights[1], vectors);
    add_column(stride == 1 ? next : sums, starts, column, from->weights[0], vectors);
  }
}

TN_INLINE void run_3x3(const tn_int8_job *job, const tn_int8_strip *strip, size_t vectors, size_t count) {
  const tn_window_axis *y = &job->window->y, *x = &job->window->x;
  columns from = {.step = job->outputs, .length = (size_t)x->input};
  from.flip += job->input_grid.flip;
  from.padding += (uint8_t)(job->input_grid.zero ^ job->input_grid.flip);
  const words *packed_rows = (const words *)(job->weights.words + strip->channel * 3);
  UNROLLED for (size_t tap = 0; tap < 9; tap++) {
    UNROLLED for (size_t v = 0; v < vectors; v++) from.weights[tap % 3][v] |=
        (packed_rows[tap / 3 * vectors + v] >> 8 * (3 - tap % 3) & UINT8_MAX) << 8 * (tap / 3);
  }
  words starts[SPAN], sums[TN_INT8_COLUMNS * SPAN];
  find_starts(job, strip->channel, starts);
  for (size_t row = strip->row; row < strip->row + strip->rows; row++) {
    UNROLLED for (int64_t tap = 0; tap < 3; tap++) {
      size_t at = (size_t)((int64_t)row * y->stride + tap * y->dilation - y->before);
      bool is_inside = at < (size_t)y->input;
      from.rows[tap] = strip->image + (is_inside ? at : 0) * from.length * from.step + strip->channel;
      from.masks[tap] = is_inside ? first_bytes(count) : 0;
    }
    int64_t left = (int64_t)strip->column * x->stride - x->before;
    if (x->stride == 1)
      slide(&from, left, starts, sums, strip->columns, 1, vectors);
    else
      slide(&from, left, starts, sums, strip->columns, 2, vectors);
    size_t pixel = strip->first_pixel + row * (size_t)x->output + strip->column;
    finish(&(finishing){job, sums, strip->columns, pixel, strip->channel}, count);
  }
}
#endif

static void depthwise(const tn_int8_job *job, const tn_int8_strip *strip) {
  size_t count = job->outputs - strip->channel;
#if TN_LANES == 16
  const tn_window_axis *x = &job->window->x;
  if (job->window->y.taps == 3 && x->taps == 3 && x->dilation == 1 && x->stride <= 2 && job->weights.passes == 1) {
    BY_VECTORS(count, run_3x3, job, strip);
    return;
  }
#endif
  BY_VECTORS(count, run_strip, job, strip);
}

/* What lies between products */

TN_INLINE void quantize_span(uint8_t *to, const float *from, float factor, const rounder *r, tn_ints *sizes,
                             size_t vectors, size_t count) {
  words rounded[SPAN] = {{0}};
  UNROLLED for (size_t v = 0; v < vectors; v++) {
    tn_floats value = count == SPAN_CHANNELS ? tn_load(from + v * TN_LANES) : load_terms(from, v, count);
    sizes[1] |= sizes[0] - ((tn_ints)value & INT32_MAX);
    rounded[v] = round_below(r, value * factor);
  }
  store_bytes(to, r, rounded, count);
}

static bool quantize(uint8_t *to, const float *from, size_t count, float factor, tn_int8_rounding rounding,
                     float largest) {
  rounder r = rounder_of(rounding);
  tn_ints sizes[2] = {(tn_ints)tn_splat(largest)}; /* the limit, and what is negative once that is passed */
  for (size_t i = 0; i < count; i += SPAN_CHANNELS)
    BY_VECTORS(count - i, quantize_span, to + i, from + i, factor, &r, sizes);
  bool is_within = true;
  for (size_t lane = 0; lane < TN_LANES; lane++) is_within &= sizes[1][lane] >= 0;
  return is_within;
}

static void look_up(uint8_t *to, const uint8_t *from, size_t count, const uint8_t table[256]) {
  _Alignas(64) uint8_t arranged[256];
  arrange_table(arranged, table);
  size_t i = 0;
  for (; i + SPAN_CHANNELS <= count; i += SPAN_CHANNELS)
    store_span(to + i, look_up_span(load_span(from + i, SPAN_CHANNELS), arranged), SPAN_CHANNELS);
  for (; i < count; i++) to[i] = table[from[i]];
}

TN_INLINE void pair_span(uint8_t *to, const uint8_t *a, const uint8_t *b, const tn_int8_pairing *how, const rounder *r,
                         size_t vectors, size_t count) {
  words rounded[SPAN] = {{0}};
  UNROLLED for (size_t v = 0; v < vectors; v++) {
    tn_floats x = steps_of(load_vector(a, v, vectors, count), how->a) * how->a.scale;
    rounded[v] = round_below(r, x + steps_of(load_vector(b, v, vectors, count), how->b) * how->b.scale);
  }
  store_bytes(to, r, rounded, count);
}

TN_INLINE void multiply_pairs(uint8_t *to, const uint8_t *a, const uint8_t *b, size_t rows, size_t step,
                              const tn_int8_pairing *how, const rounder *r, size_t vectors, size_t count) {
  tn_floats factors[SPAN];
  UNROLLED for (size_t v = 0; v < vectors; v++) factors[v] =
      steps_of(load_vector(b, v, vectors, count), how->b) * how->a.scale;
  for (size_t at = 0; at < rows * step; at += step) {
    words rounded[SPAN] = {{0}};
    UNROLLED for (size_t v = 0; v < vectors; v++) rounded[v] =
        round_below(r, steps_of(load_vector(a + at, v, vectors, count), how->a) * factors[v]);
    store_bytes(to + at, r, rounded, count);
  }
}

static void pair(uint8_t *to, const uint8_t *a, const uint8_t *b, size_t rows, size_t count,
                 const tn_int8_pairing *pairing) {
  enum { NEAR_ROWS = 16 };
  const tn_int8_pairing how = *pairing;
  rounder r = rounder_of(how.rounding);
  for (size_t row = 0; how.multiplies && row < rows; row += NEAR_ROWS)
    for (size_t i = 0, at = row * count, taken = TN_MIN(rows - row, (size_t)NEAR_ROWS); i < count; i += SPAN_CHANNELS)
      BY_VECTORS(count - i, multiply_pairs, to + at + i, a + at + i, b + i, taken, count, &how, &r);
  for (size_t at = 0; !how.multiplies && at < rows * count; at += count)
    for (size_t i = 0; i < count; i += SPAN_CHANNELS)
      BY_VECTORS(count - i, pair_span, to + at + i, a + at + i, b + i, &how, &r);
}

TN_INLINE void add_span(float *to, const uint8_t *from, size_t rows, size_t step, tn_int8_grid grid, size_t vectors,
                        size_t count) {
  words sums[SPAN] = {{0}};
  for (size_t row = 0; row < rows; row++) {
    UNROLLED for (size_t v = 0; v < vectors; v++) sums[v] +=
        load_vector(from + row * step, v, vectors, count) ^ grid.flip;
  }
  UNROLLED for (size_t v = 0; v < vectors; v++) store_lanes(
      to + v * TN_LANES, to_floats(sums[v] - (uint32_t)rows * (uint32_t)grid.zero) * grid.scale, lanes_in(count, v));
}

static void add_rows(float *to, const uint8_t *from, size_t rows, size_t count, tn_int8_grid grid) {
  for (size_t i = 0; i < count; i += SPAN_CHANNELS)
    BY_VECTORS(count - i, add_span, to + i, from + i, rows, count, grid);
}

static void largest(uint8_t *to, const uint8_t *const *rows, size_t row_count, size_t count, uint8_t flip) {
  for (size_t i = 0; i < count; i += SPAN_CHANNELS) {
    bytes most = {0};
    for (size_t row = 0; row < row_count; row++) most = larger_bytes(most, load_span(rows[row] + i, count - i) ^ flip);
    store_span(to + i, most ^ flip, count - i);
  }
}

const tn_int8_kernels TN_SIMD_NAME(tn_int8_kernels) = {
    TN_LANES, PANEL_VECTORS, DEPTH, INPUT_FLIP, stage, multiply, depthwise, quantize, look_up, pair, add_rows, largest};
