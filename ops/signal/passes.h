/* The vector passes of the Fourier transform. */
#ifndef TENON_OPS_SIGNAL_PASSES_H
#define TENON_OPS_SIGNAL_PASSES_H

#include "ops/simd.h"

enum {
  TN_FFT_SLACK = 8,         /* a pass may read and write this many numbers past the end of its arrays */
  TN_FFT_LARGEST_RADIX = 61 /* beyond it, a convolution is cheaper than a plain sum */
};

/* Complex numbers, with their parts apart. Several lines are interleaved: element k of each, then k + 1 of each. */
typedef struct tn_split {
  double *re, *im;
} tn_split;

typedef struct tn_root {
  double re, im;
} tn_root;

typedef struct tn_fft_passes {
  /* One step of Stockham's algorithm: turns `width` lines of radix * `rest` elements into radix * `width` lines of
   * `rest`. roots[k * root_step] is exp(-2 pi i k / (radix * rest)). The radix is 4 or a prime. */
  void (*split)(tn_split to, tn_split from, size_t radix, size_t rest, size_t width, const tn_root *roots,
                size_t root_step);
  /* Turns the transform of a real line's `half` pairs, taken as complex numbers, into its half + 1 frequencies; or, if
   * `is_inverse`, goes back. roots[k] is exp(-pi i k / half). */
  void (*untangle)(tn_split to, tn_split from, size_t half, size_t width, const tn_root *roots, bool is_inverse);
  /* Multiplies element k of each line by factors[k]. */
  void (*multiply)(tn_split to, tn_split from, size_t length, size_t width, const tn_root *factors);
} tn_fft_passes;

TN_SIMD_DECLARE(const tn_fft_passes, tn_fft_passes);

#endif
