/* The transforms of Winograd's F(2 x 2, 3 x 3), which has 16 multiplications where the definition has 36. Unlike the
 * larger forms, it mixes no input into an output whose window does not hold it, and its constants are exact. */
#include "ops/nn/vectors.h"

/* From three weights to four. */
TN_INLINE void widen_line(tn_floats *line, size_t step) {
  tn_floats ends = (line[0] + line[2 * step]) * .5f, middle = line[step] * .5f;
  line[3 * step] = line[2 * step];
  line[2 * step] = ends - middle;
  line[step] = ends + middle;
}

void TN_SIMD_NAME(tn_nn_pack_points)(float *to, const float *from, size_t rows, size_t count, size_t stride,
                                     size_t point_step) {
  for (size_t row = 0; row < rows; row++)
    for (size_t i = 0; i < count; i += TN_LANES, to += TN_LANES) {
      tn_floats grid[TN_SQUARE_POINTS];
      UNROLLED (x, 3) {
        UNROLLED (y, 3)
          grid[4 * y + x] = load_some(from + ((3 * y + x) * rows + row) * stride + i, TN_MIN(TN_LANES, count - i));
        widen_line(grid + x, 4);
      }
      UNROLLED (y, 4) widen_line(grid + 4 * y, 1);
      UNROLLED (point, TN_SQUARE_POINTS) tn_store(to + point * point_step, grid[point]);
    }
}

TN_INLINE void spread_line(tn_floats *line, size_t step) {
  tn_floats a = line[0], b = line[step], c = line[2 * step], d = line[3 * step];
  line[0] = a - c;
  line[step] = b + c;
  line[2 * step] = c - b;
  line[3 * step] = b - d;
}

/* Which of four neighbours from `first` on lie in the image, as bits. */
TN_INLINE unsigned bits_inside(int64_t first, int64_t length) {
  unsigned bits = 0;
  UNROLLED (i, 4) bits |= (unsigned)((uint64_t)first + i < (uint64_t)length) << i;
  return bits;
}

typedef struct patch {
  const float *images;
  int64_t corner; /* may lie outside them */
  int64_t row_step, channels;
  unsigned rows, columns; /* from bits_inside */
} patch;

TN_INLINE void spread(const patch *input, int64_t channel, size_t count, bool is_inside, float *points,
                      size_t point_step) {
  tn_floats grid[TN_SQUARE_POINTS];
  int64_t row = input->corner + channel;
  UNROLLED (y, 4) {
    FORGET(row);
    UNROLLED (x, 4) {
      bool is_padding = !is_inside && !(input->rows >> y & input->columns >> x & 1);
      grid[4 * y + x] =
          is_padding ? tn_splat(0) : load_some(input->images + (row + (int64_t)x * input->channels), count);
    }
    spread_line(grid + 4 * y, 1);
    row += input->row_step;
  }
  UNROLLED (x, 4) spread_line(grid + x, 4);
  UNROLLED (point, TN_SQUARE_POINTS) {
    tn_store(points, grid[point]);
    points += point_step;
    FORGET(points);
  }
}

void TN_SIMD_NAME(tn_nn_spread_squares)(const tn_squares *squares, const float *images) {
  const tn_window *window = squares->window;
  patch input = {.images = images, .row_step = window->x.input * window->channels, .channels = window->channels};
  for (size_t i = 0; i < squares->count; i++) {
    const tn_square *square = &squares->items[i];
    int64_t y = (int64_t)square->y - window->y.before, x = (int64_t)square->x - window->x.before;
    input.corner = ((int64_t)square->image * window->y.input + y) * input.row_step + x * input.channels;
    bool is_inside = y >= 0 && x >= 0 && y + 4 <= window->y.input && x + 4 <= window->x.input;
    if (!is_inside) {
      input.rows = bits_inside(y, window->y.input);
      input.columns = bits_inside(x, window->x.input);
    }
    float *points = squares->points + i * squares->square_step;
    for (int64_t channel = 0; channel < input.channels; channel += TN_LANES) {
      size_t count = (size_t)TN_MIN(TN_LANES, input.channels - channel);
      if (is_inside && count == TN_LANES)
        spread(&input, channel, TN_LANES, true, points + channel, squares->point_step);
      else if (is_inside)
        spread(&input, channel, count, true, points + channel, squares->point_step);
      else
        spread(&input, channel, count, false, points + channel, squares->point_step);
    }
  }
}

bool TN_SIMD_NAME(tn_nn_gather_squares)(const tn_squares *squares, const tn_block *task) {
  size_t height = (size_t)squares->window->y.output, width = (size_t)squares->window->x.output;
  size_t channels = task->channels, point_step = squares->point_step;
  const tn_epilogue epilogue = *task->epilogue;
  const tn_block block = {.output = task->output, .stride = channels, .epilogue = &epilogue};
  tn_floats zeros = tn_splat(0); /* until 0 meets an infinity or a NaN */
  for (size_t i = 0; i < squares->count; i++) {
    const tn_square square = squares->items[i];
    size_t pixel = (square.image * height + square.y) * width + square.x;
    for (size_t channel = 0; channel < channels; channel += TN_LANES) {
      const float *points = squares->points + i * squares->square_step + channel;
      tn_floats lines[2][4], sums[2][2];
      UNROLLED (x, 4) {
        tn_floats column[4];
        UNROLLED (y, 4) column[y] = tn_load(points + 4 * y * point_step);
        points += point_step;
        FORGET(points);
        lines[0][x] = column[0] + (column[1] + column[2]);
        lines[1][x] = (column[1] - column[2]) - column[3];
      }
      UNROLLED (y, 2) {
        sums[y][0] = lines[y][0] + (lines[y][1] + lines[y][2]);
        sums[y][1] = (lines[y][1] - lines[y][2]) - lines[y][3];
      }
      zeros = tn_fma((sums[0][0] + sums[0][1]) + (sums[1][0] + sums[1][1]), tn_splat(0), zeros);
      size_t count = TN_MIN(TN_LANES, channels - channel);
      finish_tile(sums[0], 2, 1, width - square.x, count, &block, pixel, channel);
      if (square.y + 1 < height) finish_tile(sums[1], 2, 1, width - square.x, count, &block, pixel + width, channel);
    }
  }
  bool is_finite = true;
  for (size_t lane = 0; lane < TN_LANES; lane++) is_finite &= zeros[lane] == 0;
  return is_finite;
}
