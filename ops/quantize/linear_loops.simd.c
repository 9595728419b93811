#include "ops/quantize/linear_loops.h"

/* Adding this leaves no bits for a fraction, so it rounds. */
#define ROUNDER 0x1.8p23f

TN_INLINE int32_t quantize(float x, float scale, int32_t zero, int32_t low, int32_t high) {
  float steps = x / scale, fewest = (float)(low - zero), most = (float)(high - zero);
  steps = steps > fewest ? steps : fewest;
  steps = steps < most ? steps : most;
  return (int32_t)(steps + ROUNDER - ROUNDER) + zero;
}

#define DEFINE_LOOP(name, from_type, to_type, zero_type, formula)                                                      \
  static void name(size_t count, void *output, const void *input, const float *scales, const void *zero_points,        \
                   bool varies) {                                                                                      \
    to_type *restrict to = output;                                                                                     \
    const from_type *from = input;                                                                                     \
    const zero_type *zeros = zero_points;                                                                              \
    float scale = scales[0];                                                                                           \
    zero_type zero = zeros[0];                                                                                         \
    for (size_t i = 0; !varies && i < count; i++) to[i] = (to_type)(formula);                                          \
    for (size_t i = 0; varies && i < count; i++) {                                                                     \
      scale = scales[i];                                                                                               \
      zero = zeros[i];                                                                                                 \
      to[i] = (to_type)(formula);                                                                                      \
    }                                                                                                                  \
  }

#define DEFINE_LOOPS(suffix, type, low, high)                                                                          \
  DEFINE_LOOP(quantize_##suffix, float, type, type, quantize(from[i], scale, zero, low, high))                         \
  DEFINE_LOOP(dequantize_##suffix, type, float, type, (float)(from[i] - zero) * scale)

DEFINE_LOOPS(i8, int8_t, INT8_MIN, INT8_MAX)
DEFINE_LOOPS(u8, uint8_t, 0, UINT8_MAX)
DEFINE_LOOPS(i16, int16_t, INT16_MIN, INT16_MAX)
DEFINE_LOOPS(u16, uint16_t, 0, UINT16_MAX)
DEFINE_LOOP(dequantize_i32, int32_t, float, int32_t, (float)((int64_t)from[i] - zero) * scale)

const tn_linear_loops TN_SIMD_NAME(tn_linear_loops) = {
    {[TN_INT8] = quantize_i8, [TN_UINT8] = quantize_u8, [TN_INT16] = quantize_i16, [TN_UINT16] = quantize_u16},
    {[TN_INT8] = dequantize_i8,
     [TN_UINT8] = dequantize_u8,
     [TN_INT16] = dequantize_i16,
     [TN_UINT16] = dequantize_u16,
     [TN_INT32] = dequantize_i32}};
