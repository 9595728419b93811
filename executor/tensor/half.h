/* Conversions of the two 16-bit float types, rounding to the nearest even. */
#ifndef TENON_EXECUTOR_TENSOR_HALF_H
#define TENON_EXECUTOR_TENSOR_HALF_H

#include <stdint.h>
#include <string.h>

static inline uint32_t tn_float_bits(float value) {
  uint32_t bits;
  memcpy(&bits, &value, sizeof bits);
  return bits;
}

static inline float tn_bits_float(uint32_t bits) {
  float value;
  memcpy(&value, &bits, sizeof value);
  return value;
}

static inline float tn_bfloat16_to_float(uint16_t bits) { return tn_bits_float((uint32_t)bits << 16); }

static inline uint16_t tn_float_to_bfloat16(float value) {
  uint32_t bits = tn_float_bits(value);
  if (value != value) return (uint16_t)(bits >> 16 | 0x40);
  return (uint16_t)((bits + 0x7fff + (bits >> 16 & 1)) >> 16);
}

static inline float tn_float16_to_float(uint16_t bits) {
  uint32_t sign = (uint32_t)(bits & 0x8000) << 16, magnitude = bits & 0x7fff;
  if (magnitude >= 0x7c00) return tn_bits_float(sign | 0x7f800000 | (magnitude & 0x3ff) << 13);
  if (magnitude < 0x400) return tn_bits_float(sign | tn_float_bits((float)magnitude * 0x1p-24f));
  return tn_bits_float(sign | ((magnitude << 13) + (112u << 23)));
}

static inline uint16_t tn_float_to_float16(float value) {
  uint32_t bits = tn_float_bits(value), magnitude = bits & 0x7fffffff, sign = bits >> 16 & 0x8000;
  if (magnitude > 0x7f800000) return (uint16_t)(sign | 0x7e00);
  if (magnitude >= 0x477ff000) return (uint16_t)(sign | 0x7c00);
  /* Below the least normal, adding 0.5 has the hardware round to a multiple of 2^-24. */
  if (magnitude < 0x38800000) return (uint16_t)(sign | (tn_float_bits(tn_bits_float(magnitude) + 0.5f) & 0x7ff));
  return (uint16_t)(sign | (magnitude - (112u << 23) + 0xfff + (magnitude >> 13 & 1)) >> 13);
}

#endif
