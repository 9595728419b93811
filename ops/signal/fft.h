/* The one Fourier transform: any length in O(n log n), worked in float64 on several lines at once. */
#ifndef TENON_OPS_SIGNAL_FFT_H
#define TENON_OPS_SIGNAL_FFT_H

#include "executor/op/call.h"

/* The tables for one length. It does not change once it is made, so threads may share it. */
typedef struct tn_fft tn_fft;

/* Makes one in the call's memory, or returns NULL. `length` is positive. A real transform goes forward from `length`
 * real numbers to the length / 2 + 1 lowest frequencies, or back from those. */
const tn_fft *tn_fft_new(tn_call *call, size_t length, bool is_real, bool is_inverse);

/* Where lines lie in an array: element k of line (i, j) is number i * outer_step + j * inner_step + k * step. */
typedef struct tn_lines {
  void *data;
  tn_dtype dtype; /* float32, float64, complex64 or complex128 */
  size_t length, outer_step, inner_step, step;
} tn_lines;

typedef struct tn_fft_job {
  const tn_fft *fft;
  size_t outer, inner;  /* there are outer * inner lines */
  tn_lines from;        /* cropped, or padded with zeros, to what the transform takes */
  tn_lines to;          /* of the length that it gives. Real ones get the squared magnitudes of a forward transform */
  const double *window; /* multiplies the elements of a real line that is read; may be NULL */
} tn_fft_job;

/* Transforms the lines, on the context's threads. An inverse transform divides by the length. */
tn_status tn_fft_run(tn_call *call, const tn_fft_job *job);

#endif
