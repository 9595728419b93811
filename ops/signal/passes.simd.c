/* Vectors run across the lines. Where there are too few of those, the spare lanes land on what is stored next. */
#include "ops/signal/passes.h"

enum { LANES = TN_LANES / 2 };
typedef double doubles __attribute__((vector_size(LANES * sizeof(double)), aligned(sizeof(double)), may_alias));

typedef struct numbers {
  doubles re, im;
} numbers;

TN_INLINE numbers load(tn_split from, size_t at) {
  return (numbers){*(const doubles *)(from.re + at), *(const doubles *)(from.im + at)};
}

TN_INLINE void store(tn_split to, size_t at, numbers value) {
  *(doubles *)(to.re + at) = value.re;
  *(doubles *)(to.im + at) = value.im;
}

TN_INLINE numbers add(numbers a, numbers b) { return (numbers){a.re + b.re, a.im + b.im}; }
TN_INLINE numbers subtract(numbers a, numbers b) { return (numbers){a.re - b.re, a.im - b.im}; }
TN_INLINE numbers scale(numbers a, double factor) { return (numbers){a.re * factor, a.im * factor}; }
TN_INLINE numbers times_i(numbers a) { return (numbers){-a.im, a.re}; }
TN_INLINE numbers times(numbers a, tn_root b) {
  return (numbers){a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re};
}

/* The line at which the vector after that of `line` starts, or `width`. The last one overlaps its neighbour. */
TN_INLINE size_t next_line(size_t line, size_t width) {
  return line + LANES >= width ? width : TN_MIN(line + LANES, width - LANES);
}

/* The transform of `radix` elements. roots[k * step] is exp(-2 pi i k / radix). */
TN_INLINE void butterfly(numbers *y, numbers *x, size_t radix, const tn_root *roots, size_t step) {
  if (radix == 2) {
    y[0] = add(x[0], x[1]);
    y[1] = subtract(x[0], x[1]);
    return;
  }
  if (radix == 4) {
    numbers even_sum = add(x[0], x[2]), even_gap = subtract(x[0], x[2]);
    numbers odd_sum = add(x[1], x[3]), odd_gap = times_i(subtract(x[1], x[3]));
    y[0] = add(even_sum, odd_sum);
    y[1] = subtract(even_gap, odd_gap);
    y[2] = subtract(even_sum, odd_sum);
    y[3] = add(even_gap, odd_gap);
    return;
  }
  y[0] = x[0];
#pragma GCC unroll 2
  for (size_t j = 1; j <= radix / 2; j++) {
    numbers sum = add(x[j], x[radix - j]);
    x[radix - j] = times_i(subtract(x[j], x[radix - j]));
    x[j] = sum;
    y[0] = add(y[0], sum);
  }
#pragma GCC unroll 2
  for (size_t k = 1; k <= radix / 2; k++) {
    numbers cosines = x[0], sines = {{0}, {0}};
    size_t turn = 0;
#pragma GCC unroll 2
    for (size_t j = 1; j <= radix / 2; j++) {
      turn = turn + k < radix ? turn + k : turn + k - radix;
      cosines = add(cosines, scale(x[j], roots[turn * step].re));
      sines = add(sines, scale(x[radix - j], roots[turn * step].im));
    }
    y[k] = add(cosines, sines);
    y[radix - k] = subtract(cosines, sines);
  }
}

TN_INLINE void split_by(tn_split to, tn_split from, size_t radix, size_t rest, size_t width, const tn_root *roots,
                        size_t root_step, numbers *x, numbers *y) {
  for (size_t p = 0; p < rest; p++)
    for (size_t line = 0; line < width; line = next_line(line, width)) {
#pragma GCC unroll 5
      for (size_t j = 0; j < radix; j++) x[j] = load(from, (p + j * rest) * width + line);
      butterfly(y, x, radix, roots, rest * root_step);
#pragma GCC unroll 5
      for (size_t k = 0; k < radix; k++)
        store(to, (p * radix + k) * width + line, k && p ? times(y[k], roots[p * k * root_step]) : y[k]);
    }
}

#define SPLIT_BY(radix, most)                                                                                          \
  split_by(to, from, radix, rest, width, roots, root_step, (numbers[most]){0}, (numbers[most]){0})

static void split(tn_split to, tn_split from, size_t radix, size_t rest, size_t width, const tn_root *roots,
                  size_t root_step) {
  switch (radix) {
  case 2: SPLIT_BY(2, 2); break;
  case 3: SPLIT_BY(3, 3); break;
  case 4: SPLIT_BY(4, 4); break;
  case 5: SPLIT_BY(5, 5); break;
  default: SPLIT_BY(radix, TN_FFT_LARGEST_RADIX);
  }
}

static void untangle(tn_split to, tn_split from, size_t half, size_t width, const tn_root *roots, bool is_inverse) {
  size_t end = is_inverse ? half : 0; /* where element `half` is: a transform repeats itself */
  for (size_t k = 0; k < half + !is_inverse; k++) {
    tn_root turn = {roots[k].im, is_inverse ? roots[k].re : -roots[k].re};
    for (size_t line = 0; line < width; line = next_line(line, width)) {
      numbers a = load(from, (k < half ? k : end) * width + line), b = load(from, (k ? half - k : end) * width + line);
      b.im = -b.im;
      store(to, k * width + line, scale(add(add(a, b), times(subtract(a, b), turn)), .5));
    }
  }
}

static void multiply(tn_split to, tn_split from, size_t length, size_t width, const tn_root *factors) {
  for (size_t k = 0; k < length; k++)
    for (size_t line = 0; line < width; line = next_line(line, width))
      store(to, k * width + line, times(load(from, k * width + line), factors[k]));
}

const tn_fft_passes TN_SIMD_NAME(tn_fft_passes) = {split, untangle, multiply};
