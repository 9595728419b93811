/* Small work on elements that are not in a tensor yet. */
#ifndef TENON_EXECUTOR_TENSOR_ELEMENTS_H
#define TENON_EXECUTOR_TENSOR_ELEMENTS_H

#include "executor/tensor/half.h"
#include <tenon/kit.h>

/* Stores an element of a float type, as tn_store_integer does one of an integer type. */
static inline void tn_store_real(void *elements, tn_dtype dtype, size_t at, double value) {
  switch (dtype) {
  case TN_FLOAT32: ((float *)elements)[at] = (float)value; break;
  case TN_FLOAT64: ((double *)elements)[at] = value; break;
  case TN_FLOAT16: ((uint16_t *)elements)[at] = tn_float_to_float16((float)value); break;
  default: ((uint16_t *)elements)[at] = tn_float_to_bfloat16((float)value);
  }
}

/* Fills `length` bytes with copies of the `size` at `pattern`, which may be their start. */
static inline void tn_repeat_bytes(void *to, size_t length, const void *pattern, size_t size) {
  if (length && pattern != to) memcpy(to, pattern, size);
  for (size_t done = size; done < length; done *= 2) memcpy((char *)to + done, to, TN_MIN(done, length - done));
}

static inline bool tn_strings_equal(tn_string a, tn_string b) {
  return a.length == b.length && (!a.length || !memcmp(a.bytes, b.bytes, a.length));
}

static inline bool tn_string_is(tn_string string, const char *text) {
  return tn_strings_equal(string, (tn_string){strlen(text), text});
}

#endif
