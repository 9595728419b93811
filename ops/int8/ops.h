/* The ops that plans use for 8-bit values. ops/int8/fuse.c makes them of float ops that stand between dequantising and
 * quantising nodes. */
#ifndef TENON_OPS_INT8_OPS_H
#define TENON_OPS_INT8_OPS_H

#include "ops/int8/kernels.h"

/* So that no sum of products of bytes, and no sum of bytes, passes 32 bits. */
enum { TN_INT8_DEEPEST = INT32_MAX / (255 * 255), TN_INT8_MOST_ADDED = INT32_MAX / 255 };

/* The taps of a pool. */
enum { TN_INT8_MOST_POOLED = 256 };

/* The inputs of _Int8Product. */
enum { TN_INT8_INPUT, TN_INT8_ZERO, TN_INT8_FILTER, TN_INT8_FILTER_ZEROS, TN_INT8_TERMS, TN_INT8_RESIDUAL };

/* Whether the padded input that the kernels make for a window is in proportion to its input and output. */
bool tn_int8_takes_window(const tn_window *window);

/* From the attrs NAME_scale and NAME_zero; and from low, high and output_zero. */
#define TN_INT8_GRID(call, name, dtype)                                                                                \
  ((tn_int8_grid){(float)tn_call_float(call, name "_scale"), (uint8_t)tn_call_int(call, name "_zero"),                 \
                  tn_int8_flip(dtype)})
tn_int8_rounding tn_int8_rounding_of(const tn_call *call);

#define TN_INT8_ROUNDING_ATTRS "low: float, high: float, output_zero: int"

tn_status tn_register_int8_product(tn_scope *s);

#endif
