/* Making and comparing tensors. */
#include "tests/support/support.h"
#include <math.h>
#include <stdlib.h>
#include <string.h>

static uint64_t random_state = 1;

void seed_random(uint64_t seed) { random_state = seed; }

/* SplitMix64. */
static uint64_t random_bits(void) {
  uint64_t bits = random_state += 0x9e3779b97f4a7c15u;
  bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9u;
  bits = (bits ^ bits >> 27) * 0x94d049bb133111ebu;
  return bits ^ bits >> 31;
}

uint64_t random_below(uint64_t limit) { return limit ? random_bits() % limit : 0; }

double random_between(double low, double high) { return low + (high - low) * (double)(random_bits() >> 11) * 0x1p-53; }

static size_t count_of(tn_shape shape) {
  size_t count = 1;
  for (int i = 0; i < shape.rank; i++) count *= (size_t)shape.dims[i];
  return count;
}

static bool is_complex(tn_dtype dtype) { return dtype == TN_COMPLEX64 || dtype == TN_COMPLEX128; }

static bool is_inexact(tn_dtype dtype) {
  return dtype == TN_FLOAT16 || dtype == TN_BFLOAT16 || dtype == TN_FLOAT32 || dtype == TN_FLOAT64 || is_complex(dtype);
}

tn_tensor *tensor_from(tn_dtype dtype, tn_shape shape, const double *values) {
  size_t count = count_of(shape), size = tn_dtype_size(dtype);
  char *bytes = malloc(count * size + 1);
  bool is_whole = true;
  for (size_t i = 0; is_whole && i < count; i++) {
    if (dtype == TN_FLOAT32) {
      ((float *)bytes)[i] = (float)values[i];
      continue;
    }
    tn_tensor *element = tn_tensor_scalar(s, dtype, values[i]);
    if (!(is_whole = element)) break;
    memcpy(bytes + i * size, tn_tensor_data(element), size);
    tn_scope_drop(s, element);
  }
  tn_tensor *tensor = is_whole ? tn_tensor_copy(s, dtype, shape, bytes) : NULL;
  free(bytes);
  return tensor;
}

tn_tensor *random_tensor(tn_dtype dtype, tn_shape shape, double low, double high) {
  int64_t count = (int64_t)count_of(shape) * (is_complex(dtype) ? 2 : 1);
  double *values = calloc((size_t)count + 1, sizeof *values);
  for (int64_t i = 0; i < count; i++)
    values[i] = is_inexact(dtype) ? random_between(low, high) : floor(random_between(low, high));
  tn_tensor *tensor;
  if (is_complex(dtype)) {
    tensor = tensor_from(dtype == TN_COMPLEX64 ? TN_FLOAT32 : TN_FLOAT64, TN_SHAPE(count), values);
    if (tensor) tensor = tn_tensor_copy(s, dtype, shape, tn_tensor_data(tensor));
  } else {
    tensor = tensor_from(dtype, shape, values);
  }
  free(values);
  return tensor;
}

void check_error(const char *file, int line, bool failed, const char *const *texts) {
  cr_assert(failed, "%s:%d: should have failed", file, line);
  cr_assert_neq(tn_error_code(s), TN_OK, "%s:%d: failed with no error set", file, line);
  for (; *texts; texts++)
    cr_assert_not_null(strstr(tn_error_message(s), *texts), "%s:%d: \"%s\" is not in: %s", file, line, *texts,
                       tn_error_message(s));
}

void check_shape(const char *file, int line, const tn_tensor *tensor, const char *text) {
  char shape[256];
  cr_assert_not_null(tensor, "%s:%d: %s", file, line, tn_error_message(s));
  tn_shape_format(tn_tensor_shape(tensor), shape, sizeof shape);
  cr_assert_str_eq(shape, text, "%s:%d: the shape is %s, not %s", file, line, shape, text);
}

/* A complex element is two parts. */
static double part_of(const tn_tensor *tensor, size_t i) {
  if (tn_tensor_dtype(tensor) == TN_COMPLEX64) return ((const float *)tn_tensor_data(tensor))[i];
  if (tn_tensor_dtype(tensor) == TN_COMPLEX128) return ((const double *)tn_tensor_data(tensor))[i];
  return tn_tensor_number(tensor, i);
}

static bool is_close(const tn_tensor *got, const tn_tensor *expected, size_t i, double tolerance) {
  tn_dtype dtype = tn_tensor_dtype(got);
  if (dtype == TN_STRING) {
    tn_string a = ((const tn_string *)tn_tensor_data(got))[i], b = ((const tn_string *)tn_tensor_data(expected))[i];
    return a.length == b.length && !memcmp(a.bytes, b.bytes, a.length);
  }
  size_t size = tn_dtype_size(dtype);
  if (!is_inexact(dtype) && tolerance == 0)
    return !memcmp((const char *)tn_tensor_data(got) + i * size, (const char *)tn_tensor_data(expected) + i * size,
                   size);
  double a = part_of(got, i), b = part_of(expected, i);
  return a == b || (isnan(a) && isnan(b)) || (isfinite(b) && fabs(a - b) <= tolerance * (1 + fabs(b)));
}

void check_close(const char *file, int line, const tn_tensor *got, const tn_tensor *expected, double tolerance) {
  char shape[256];
  cr_assert(tn_tensor_data(got) && tn_tensor_data(expected), "%s:%d: no value: %s", file, line, tn_error_message(s));
  cr_assert_eq(tn_tensor_dtype(got), tn_tensor_dtype(expected), "%s:%d: the type is %s, not %s", file, line,
               tn_dtype_name(tn_tensor_dtype(got)), tn_dtype_name(tn_tensor_dtype(expected)));
  check_shape(file, line, got, tn_shape_format(tn_tensor_shape(expected), shape, sizeof shape));
  size_t count = tn_tensor_count(got) * (is_complex(tn_tensor_dtype(got)) ? 2 : 1);
  for (size_t i = 0; i < count; i++)
    if (!is_close(got, expected, i, tolerance))
      cr_assert_fail("%s:%d: element %zu of %s is %.17g, not %.17g", file, line, i, shape, part_of(got, i),
                     part_of(expected, i));
}
