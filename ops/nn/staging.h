/* Kernels work with channels last, and on float32 in place of the 16-bit floats. Other tensors pass through a copy. */
#ifndef TENON_OPS_NN_STAGING_H
#define TENON_OPS_NN_STAGING_H

#include "executor/op/call.h"

static inline tn_dtype tn_working_dtype(tn_dtype dtype) {
  return dtype == TN_FLOAT16 || dtype == TN_BFLOAT16 ? TN_FLOAT32 : dtype;
}

/* Turns a [rows, columns] matrix of elements of `size` bytes into a [columns, rows] one. */
void tn_transpose_matrix(void *to, const void *from, size_t rows, size_t columns, size_t size);

/* An input's elements as `dtype`, with axis 1 moved last if `channels_first`; or NULL. Any real type converts to
 * float32, and any integer type to another. */
const void *tn_stage_input(tn_call *call, size_t input, tn_dtype dtype, bool channels_first);

/* Where to write output 0 in its working type and with channels last, or NULL; and the way from there to the output. */
void *tn_stage_output(tn_call *call, bool channels_first);
tn_status tn_unstage_output(tn_call *call, const void *staged, bool channels_first);

#endif
