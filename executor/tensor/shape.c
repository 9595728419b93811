/* Element types and shapes. */
#include "executor/tensor/tensor.h"
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

/* clang-format off */
#define DTYPES(X) \
  X(TN_FLOAT16, "float16", 2) \
  X(TN_BFLOAT16, "bfloat16", 2) \
  X(TN_FLOAT32, "float32", 4) \
  X(TN_FLOAT64, "float64", 8) \
  X(TN_COMPLEX64, "complex64", 8) \
  X(TN_COMPLEX128, "complex128", 16) \
  X(TN_INT8, "int8", 1) \
  X(TN_INT16, "int16", 2) \
  X(TN_INT32, "int32", 4) \
  X(TN_INT64, "int64", 8) \
  X(TN_UINT8, "uint8", 1) \
  X(TN_UINT16, "uint16", 2) \
  X(TN_UINT32, "uint32", 4) \
  X(TN_UINT64, "uint64", 8) \
  X(TN_BOOL, "bool", 1) \
  X(TN_STRING, "string", sizeof(tn_string)) \
  X(TN_RESOURCE, "resource", sizeof(void *)) \
  X(TN_VARIANT, "variant", sizeof(void *))
/* clang-format on */

#define SIZE(dtype, name, size) [dtype] = size,
#define NAME(dtype, name, size) [dtype] = name,
const uint8_t tn_dtype_sizes[TN_DTYPE_LIMIT] = {DTYPES(SIZE)};
static const char *const names[TN_DTYPE_LIMIT] = {DTYPES(NAME)};

const char *tn_dtype_name(tn_dtype dtype) { return tn_dtype_in(dtype, TN_ALL_DTYPES) ? names[dtype] : "invalid"; }

size_t tn_dtype_size(tn_dtype dtype) { return tn_dtype_in(dtype, TN_ALL_DTYPES) ? tn_dtype_sizes[dtype] : 0; }

tn_dtype tn_dtype_named(const char *name) {
  for (int dtype = 0; name && dtype < TN_DTYPE_LIMIT; dtype++)
    if (names[dtype] && names[dtype][0] == name[0] && !strcmp(names[dtype], name)) return (tn_dtype)dtype;
  return TN_NO_DTYPE;
}

const char *tn_shape_format(tn_shape shape, char *buffer, size_t size) {
  size_t used = (size_t)snprintf(buffer, size, shape.rank < 0 ? "[..." : "[");
  for (int i = 0; i < shape.rank && used < size; i++) {
    const char *lead = i ? ", " : "";
    used +=
        (size_t)(shape.dims[i] == TN_UNKNOWN ? snprintf(buffer + used, size - used, "%s?", lead)
                                             : snprintf(buffer + used, size - used, "%s%" PRId64, lead, shape.dims[i]));
  }
  if (used < size) snprintf(buffer + used, size - used, "]");
  return buffer;
}

bool tn_shape_compatible(tn_shape a, tn_shape b) {
  if (a.rank < 0 || b.rank < 0) return true;
  if (a.rank != b.rank) return false;
  for (int i = 0; i < a.rank; i++)
    if (a.dims[i] != b.dims[i] && a.dims[i] >= 0 && b.dims[i] >= 0) return false;
  return true;
}

bool tn_shape_covers(tn_shape general, tn_shape special) {
  if (general.rank < 0) return true;
  if (general.rank != special.rank) return false;
  for (int i = 0; i < general.rank; i++)
    if (general.dims[i] != special.dims[i] && general.dims[i] >= 0) return false;
  return true;
}

tn_shape tn_shape_merge(tn_shape a, tn_shape b, int64_t dims[TN_MAX_RANK]) {
  int rank = TN_MAX(a.rank, b.rank);
  for (int i = 0; i < rank; i++) dims[i] = TN_MAX(tn_shape_dim(a, i), tn_shape_dim(b, i));
  return (tn_shape){rank, dims};
}

tn_shape tn_shape_relax(tn_shape a, tn_shape b, int64_t dims[TN_MAX_RANK]) {
  if (a.rank != b.rank) return TN_ANY_SHAPE;
  for (int i = 0; i < a.rank; i++) dims[i] = a.dims[i] == b.dims[i] ? a.dims[i] : TN_UNKNOWN;
  return (tn_shape){a.rank, dims};
}
