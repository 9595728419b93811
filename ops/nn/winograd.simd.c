/* The transforms of Winograd's F(2 x 2, 3 x 3) and F(4 x 4, 3 x 3), which take 4 and 2.25 multiplications for an output
 * where the definition takes 9. The small form mixes no input into an output whose window does not hold it, and its
 * constants are exact. The large one evaluates at 0, infinity, +-NEAR and +-FAR, where it rounds less than at +-1 and
 * +-2. */
#include "ops/nn/vectors.h"

#define NEAR .625f
#define FAR 1.5f
#define NEAR_2 (NEAR * NEAR)
#define FAR_2 (FAR * FAR)

enum { MOST_SIDE = 4, MOST_LINE = MOST_SIDE + 2 };

TN_INLINE tn_floats add_times(tn_floats sum, float factor, tn_floats x) { return tn_fma(tn_splat(factor), x, sum); }

/* From three weights to a line of points. */
TN_INLINE void widen_line(tn_floats *line, size_t step, size_t side) {
  tn_floats a = line[0], b = line[step], c = line[2 * step];
  line[(side + 1) * step] = c;
  if (side == 2) {
    line[step] = (a + c) * .5f + b * .5f;
    line[2 * step] = (a + c) * .5f - b * .5f;
    return;
  }
  tn_floats near = add_times(a, NEAR_2, c), far = add_times(a, FAR_2, c);
  line[0] = a * (1 / (NEAR_2 * FAR_2));
  line[step] = add_times(near, NEAR, b) * (.5f / (NEAR_2 * (NEAR_2 - FAR_2)));
  line[2 * step] = add_times(near, -NEAR, b) * (.5f / (NEAR_2 * (NEAR_2 - FAR_2)));
  line[3 * step] = add_times(far, FAR, b) * (.5f / (FAR_2 * (FAR_2 - NEAR_2)));
  line[4 * step] = add_times(far, -FAR, b) * (.5f / (FAR_2 * (FAR_2 - NEAR_2)));
}

TN_INLINE void pack_points(float *to, const float *from, size_t rows, size_t count, size_t stride, size_t point_step,
                           size_t side) {
  size_t line = side + 2;
  for (size_t row = 0; row < rows; row++)
    for (size_t i = 0; i < count; i += TN_LANES, to += TN_LANES) {
      tn_floats grid[MOST_LINE * MOST_LINE];
      UNROLLED (x, 3) {
        UNROLLED (y, 3)
          grid[line * y + x] = load_some(from + ((3 * y + x) * rows + row) * stride + i, TN_MIN(TN_LANES, count - i));
        widen_line(grid + x, line, side);
      }
      UNROLLED (y, line) {
        widen_line(grid + line * y, 1, side);
        UNROLLED (x, line) tn_store(to + (line * y + x) * point_step, grid[line * y + x]);
      }
    }
}

void TN_SIMD_NAME(tn_nn_pack_points)(float *to, const float *from, size_t rows, size_t count, size_t stride,
                                     size_t point_step, size_t side) {
  if (side == 2)
    pack_points(to, from, rows, count, stride, point_step, 2);
  else
    pack_points(to, from, rows, count, stride, point_step, 4);
}

/* From a line of inputs to one of points. */
TN_INLINE void spread_line(tn_floats *line, size_t step, size_t side) {
  tn_floats a = line[0], b = line[step], c = line[2 * step], d = line[3 * step];
  if (side == 2) {
    line[0] = a - c;
    line[step] = b + c;
    line[2 * step] = c - b;
    line[3 * step] = b - d;
    return;
  }
  tn_floats e = line[4 * step], near_even = add_times(e, -FAR_2, c), near_odd = add_times(d, -FAR_2, b);
  tn_floats far_even = add_times(e, -NEAR_2, c), far_odd = add_times(d, -NEAR_2, b);
  line[0] = add_times(near_even, -NEAR_2, add_times(c, -FAR_2, a));
  line[step] = add_times(near_even, NEAR, near_odd);
  line[2 * step] = add_times(near_even, -NEAR, near_odd);
  line[3 * step] = add_times(far_even, FAR, far_odd);
  line[4 * step] = add_times(far_even, -FAR, far_odd);
  line[5 * step] = add_times(add_times(line[5 * step], -FAR_2, d), -NEAR_2, near_odd);
}

/* From a line of points to one of outputs, at its start. */
TN_INLINE void gather_line(tn_floats *line, size_t side) {
  tn_floats near_even = line[1] + line[2], near_odd = line[1] - line[2];
  if (side == 2) {
    line[0] += near_even;
    line[1] = near_odd - line[3];
    return;
  }
  tn_floats far_even = line[3] + line[4], far_odd = line[3] - line[4];
  line[0] += near_even + far_even;
  line[1] = add_times(near_odd * NEAR, FAR, far_odd);
  line[2] = add_times(near_even * NEAR_2, FAR_2, far_even);
  line[3] = add_times(add_times(line[5], NEAR * NEAR_2, near_odd), FAR * FAR_2, far_odd);
}

/* Which of a line of neighbours from `first` on lie in the image, as bits. */
TN_INLINE unsigned bits_inside(int64_t first, int64_t length) {
  unsigned bits = 0;
  UNROLLED (i, MOST_LINE) bits |= (unsigned)((uint64_t)first + i < (uint64_t)length) << i;
  return bits;
}

typedef struct patch {
  const float *images;
  int64_t corner; /* may lie outside them */
  int64_t row_step, channels;
  unsigned rows, columns; /* from bits_inside */
} patch;

TN_INLINE void spread(const patch *input, int64_t channel, size_t count, bool is_inside, float *points,
                      size_t point_step, size_t side) {
  tn_floats grid[MOST_LINE * MOST_LINE];
  size_t line = side + 2;
  int64_t row = input->corner + channel;
  UNROLLED (y, line) {
    FORGET(row);
    UNROLLED (x, line) {
      bool is_padding = !is_inside && !(input->rows >> y & input->columns >> x & 1);
      grid[line * y + x] =
          is_padding ? tn_splat(0) : load_some(input->images + (row + (int64_t)x * input->channels), count);
    }
    spread_line(grid + line * y, 1, side);
    row += input->row_step;
  }
  UNROLLED (x, line) {
    float *point = points + x * point_step;
    spread_line(grid + x, line, side);
    UNROLLED (y, line) {
      FORGET(point);
      tn_store(point, grid[line * y + x]);
      if (y + 1 < line) point += line * point_step;
    }
  }
}

TN_INLINE void spread_squares(const tn_squares *squares, const float *images, size_t side) {
  const tn_window *window = squares->window;
  patch input = {.images = images, .row_step = window->x.input * window->channels, .channels = window->channels};
  for (size_t i = 0; i < squares->count; i++) {
    const tn_square *square = &squares->items[i];
    int64_t y = (int64_t)square->y - window->y.before, x = (int64_t)square->x - window->x.before;
    int64_t line = (int64_t)side + 2;
    input.corner = ((int64_t)square->image * window->y.input + y) * input.row_step + x * input.channels;
    bool is_inside = y >= 0 && x >= 0 && y + line <= window->y.input && x + line <= window->x.input;
    if (!is_inside) {
      input.rows = bits_inside(y, window->y.input);
      input.columns = bits_inside(x, window->x.input);
    }
    float *points = squares->points + i * squares->square_step;
    for (int64_t channel = 0; channel < input.channels; channel += TN_LANES) {
      size_t count = (size_t)TN_MIN(TN_LANES, input.channels - channel);
      if (is_inside && count == TN_LANES)
        spread(&input, channel, TN_LANES, true, points + channel, squares->point_step, side);
      else if (is_inside)
        spread(&input, channel, count, true, points + channel, squares->point_step, side);
      else
        spread(&input, channel, count, false, points + channel, squares->point_step, side);
    }
  }
}

void TN_SIMD_NAME(tn_nn_spread_squares)(const tn_squares *squares, const float *images) {
  if (squares->side == 2)
    spread_squares(squares, images, 2);
  else
    spread_squares(squares, images, 4);
}

/* Leaves each row of outputs as a line of points. */
TN_INLINE void gather_columns(tn_floats rows[MOST_SIDE][MOST_LINE], const float *points, size_t point_step,
                              size_t side) {
  size_t line = side + 2;
  UNROLLED (x, line) {
    tn_floats column[MOST_LINE];
    UNROLLED (y, line) column[y] = tn_load(points + line * y * point_step);
    points += point_step;
    FORGET(points);
    gather_line(column, side);
    UNROLLED (y, side) rows[y][x] = column[y];
  }
}

TN_INLINE bool gather_squares(const tn_squares *squares, const tn_block *task, size_t side) {
  size_t height = (size_t)squares->window->y.output, width = (size_t)squares->window->x.output;
  size_t channels = task->channels, point_step = squares->point_step;
  const tn_epilogue epilogue = *task->epilogue;
  const tn_block block = {.output = task->output, .stride = channels, .epilogue = &epilogue};
  tn_floats zeros = tn_splat(0); /* until 0 meets an infinity or a NaN */
  for (size_t i = 0; i < squares->count; i++) {
    const tn_square square = squares->items[i];
    size_t pixel = (square.image * height + square.y) * width + square.x;
    for (size_t channel = 0; channel < channels; channel += TN_LANES) {
      size_t count = TN_MIN(TN_LANES, channels - channel);
      tn_floats rows[MOST_SIDE][MOST_LINE];
      gather_columns(rows, squares->points + i * squares->square_step + channel, point_step, side);
      UNROLLED (y, side) {
        if (y && square.y + y >= height) break;
        gather_line(rows[y], side);
        tn_floats total = rows[y][0] + rows[y][1];
        if (side == 4) total += rows[y][2] + rows[y][3];
        zeros = add_times(zeros, 0, total);
        finish_tile(rows[y], side, 1, width - square.x, count, &block, pixel + y * width, channel);
      }
    }
  }
  bool is_finite = true;
  for (size_t lane = 0; lane < TN_LANES; lane++) is_finite &= zeros[lane] == 0;
  return is_finite;
}

bool TN_SIMD_NAME(tn_nn_gather_squares)(const tn_squares *squares, const tn_block *task) {
  return squares->side == 2 ? gather_squares(squares, task, 2) : gather_squares(squares, task, 4);
}
