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
      UNROLLED(x, 3) {
        UNROLLED(y, 3)
        grid[4 * y + x] = load_some(from + ((3 * y + x) * rows + row) * stride + i, TN_MIN(TN_LANES, count - i));
        widen_line(grid + x, 4);
      }
      UNROLLED(y, 4) widen_line(grid + 4 * y, 1);
      UNROLLED(point, TN_SQUARE_POINTS) tn_store(to + point * point_step, grid[point]);
    }
}

TN_INLINE void spread_line(tn_floats *line, size_t step) {
  tn_floats a = line[0], b = line[step], c = line[2 * step], d = line[3 * step];
  line[0] = a - c;
  line[step] = b + c;
  line[2 * step] = c - b;
  line[3 * step] = b - d;
}

TN_INLINE void spread(const float *input, size_t row_step, size_t channels, float *points, size_t point_step,
                      size_t count) {
  tn_floats grid[TN_SQUARE_POINTS];
  UNROLLED(x, 4) {
    UNROLLED(y, 4) {
      const float *from = input + y * row_step + x * channels;
      grid[4 * y + x] = count == TN_LANES ? tn_load(from) : tn_load_first(from, count);
    }
    spread_line(grid + x, 4);
  }
  UNROLLED(y, 4) {
    spread_line(grid + 4 * y, 1);
    UNROLLED(x, 4) tn_store(points + (4 * y + x) * point_step, grid[4 * y + x]);
  }
}

void TN_SIMD_NAME(tn_nn_spread_squares)(const tn_squares *squares) {
  size_t channels = squares->channels, rest = channels % TN_LANES, whole = channels - rest;
  size_t row_step = squares->row_step, point_step = squares->point_step;
  for (size_t i = 0; i < squares->count; i++) {
    const float *input = squares->items[i].corner;
    float *points = squares->points + i * squares->square_step;
    for (size_t at = 0; at < whole; at += TN_LANES)
      spread(input + at, row_step, channels, points + at, point_step, TN_LANES);
    if (rest) spread(input + whole, row_step, channels, points + whole, point_step, rest);
  }
}

bool TN_SIMD_NAME(tn_nn_gather_squares)(const tn_squares *squares, const tn_block *block) {
  size_t channels = squares->channels, point_step = squares->point_step, width = squares->row_step / channels;
  tn_floats zeros = tn_splat(0); /* until 0 meets an infinity or a NaN */
  for (size_t i = 0; i < squares->count; i++) {
    const tn_square square = squares->items[i];
    for (size_t channel = 0; channel < channels; channel += TN_LANES) {
      const float *points = squares->points + i * squares->square_step + channel;
      tn_floats lines[2][4], sums[2][2];
      UNROLLED(x, 4) {
        tn_floats column[4];
        UNROLLED(y, 4) column[y] = tn_load(points + (4 * y + x) * point_step);
        lines[0][x] = column[0] + (column[1] + column[2]);
        lines[1][x] = (column[1] - column[2]) - column[3];
      }
      UNROLLED(y, 2) {
        sums[y][0] = lines[y][0] + (lines[y][1] + lines[y][2]);
        sums[y][1] = (lines[y][1] - lines[y][2]) - lines[y][3];
      }
      zeros = tn_fma((sums[0][0] + sums[0][1]) + (sums[1][0] + sums[1][1]), tn_splat(0), zeros);
      size_t count = TN_MIN(TN_LANES, channels - channel);
      finish_tile(sums[0], 2, 1, square.columns, count, block, square.pixel, channel);
      if (square.rows == 2) finish_tile(sums[1], 2, 1, square.columns, count, block, square.pixel + width, channel);
    }
  }
  bool is_finite = true;
  for (size_t lane = 0; lane < TN_LANES; lane++) is_finite &= zeros[lane] == 0;
  return is_finite;
}
