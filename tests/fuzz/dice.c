/* Seeded numbers, tensors and specs. */
#include "executor/tensor/tensor.h"
#include "tests/fuzz/fuzz.h"
#include <float.h>
#include <math.h>
#include <string.h>

dice dice_from(const uint8_t *bytes, size_t length) {
  dice d = {1};
  for (size_t i = 0; i < length; i++) d.state = roll(&d, UINT64_MAX) + bytes[i];
  return d;
}

uint64_t roll(dice *d, uint64_t limit) {
  uint64_t bits = d->state += 0x9e3779b97f4a7c15u;
  bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9u;
  bits = (bits ^ bits >> 27) * 0x94d049bb133111ebu;
  return limit ? (bits ^ bits >> 31) % limit : 0;
}

int64_t roll_between(dice *d, int64_t least, int64_t most) {
  return most > least ? least + (int64_t)roll(d, (uint64_t)(most - least) + 1) : least;
}

int64_t roll_extreme(dice *d) {
  return ONE_OF(d, int64_t, -1, -2, 0, 31, 32, 33, 64, 127, -128, 255, 32767, -32768, 65536, 1 << 30, INT32_MAX,
                INT32_MAX - 1, INT32_MIN, INT32_MIN + 1, 1LL << 31, 1LL << 32, (1LL << 32) + 1, 1LL << 62, INT64_MAX,
                INT64_MAX - 1, INT64_MIN, INT64_MIN + 1);
}

tn_dtype roll_dtype(dice *d) {
  return ONE_OF(d, tn_dtype, TN_FLOAT32, TN_FLOAT64, TN_INT32, TN_UINT8, TN_INT16, TN_INT8, TN_STRING, TN_COMPLEX64,
                TN_INT64, TN_BOOL, TN_BFLOAT16, TN_UINT16, TN_COMPLEX128, TN_FLOAT16, TN_UINT32, TN_UINT64);
}

static double roll_real(dice *d, bool is_wild) {
  if (!is_wild || !one_in(d, 4)) return (double)roll_between(d, -24, 24) / 8;
  return ONE_OF(d, double, NAN, INFINITY, -INFINITY, -0.0, 1e-42, 1e-20, 100, -100, 3e9, -1e19, FLT_MAX, -FLT_MAX);
}

static int64_t roll_small(dice *d) { return roll_between(d, one_in(d, 4) ? -4 : 1, 6); }

static void roll_element(dice *d, tn_dtype dtype, void *data, size_t i, bool is_wild) {
  bool is_extreme = is_wild && one_in(d, 4);
  int64_t bits = is_extreme ? roll_extreme(d) : roll_small(d);
  switch (dtype) {
  case TN_FLOAT32:
  case TN_COMPLEX64: ((float *)data)[i] = (float)roll_real(d, is_wild); return;
  case TN_FLOAT64:
  case TN_COMPLEX128: ((double *)data)[i] = roll_real(d, is_wild); return;
  case TN_STRING: ((tn_string *)data)[i] = (tn_string){roll(d, 5), &"ab\0\xff\"cd\n"[roll(d, 4)]}; return;
  case TN_RESOURCE:
  case TN_VARIANT: return; /* these point to objects, so they stay empty */
  case TN_BOOL: bits = (int64_t)roll(d, 2); break;
  case TN_FLOAT16:
    bits = (int64_t)(is_extreme ? roll(d, 1 << 16) : 0x3800 + (roll(d, 16) << 8) + (roll(d, 2) << 15));
    break;
  case TN_BFLOAT16:
    bits = (int64_t)(is_extreme ? roll(d, 1 << 16) : 0x3f00 + (roll(d, 16) << 5) + (roll(d, 2) << 15));
    break;
  default: break;
  }
  memcpy((char *)data + i * tn_dtype_size(dtype), &bits, tn_dtype_size(dtype));
}

tn_tensor *roll_tensor(tn_scope *s, dice *d, tn_dtype dtype, tn_shape shape, bool is_wild) {
  tn_tensor *draft = tn_tensor_new(s, dtype, shape);
  if (!draft) return NULL;
  size_t parts = draft->count * (dtype == TN_COMPLEX64 || dtype == TN_COMPLEX128 ? 2 : 1);
  for (size_t i = 0; i < parts; i++) roll_element(d, dtype, draft->data, i, is_wild);
  tn_tensor *tensor = tn_tensor_seal(s, draft) == TN_OK ? tn_scope_hold(s, draft) : NULL;
  tn_release(draft);
  return tensor;
}

tn_tensor *roll_spec(tn_scope *s, dice *d, const tn_tensor *tensor) {
  int64_t dims[TN_MAX_RANK];
  tn_shape shape = tn_tensor_shape(tensor);
  uint64_t manner = roll(d, 6);
  for (int i = 0; i < shape.rank; i++)
    dims[i] = manner == 1 || (manner > 2 && one_in(d, 3)) ? TN_UNKNOWN : shape.dims[i];
  return tn_tensor_spec(s, tn_tensor_dtype(tensor), manner == 0 ? TN_ANY_SHAPE : (tn_shape){shape.rank, dims}, NULL);
}
