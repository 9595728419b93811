#include "ops/host/ctype.h"
#include "executor/tensor/half.h"
#include <inttypes.h>
#include <math.h>
#include <stdio.h>

#define FACTS(type, name, dtype)                                                                                       \
  { name, dtype, sizeof(type), _Alignof(type) }

const tn_ctype_facts tn_ctypes[TN_C_STRUCT + 1] = {
    [TN_C_VOID] = {"void", TN_NO_DTYPE, 0, 1},
    [TN_C_CHAR] = FACTS(char, "char", TN_STRING),
    [TN_C_BOOL] = FACTS(bool, "bool", TN_BOOL),
    [TN_C_INT8] = FACTS(int8_t, "int8_t", TN_INT8),
    [TN_C_UINT8] = FACTS(uint8_t, "uint8_t", TN_UINT8),
    [TN_C_INT16] = FACTS(int16_t, "int16_t", TN_INT16),
    [TN_C_UINT16] = FACTS(uint16_t, "uint16_t", TN_UINT16),
    [TN_C_INT32] = FACTS(int32_t, "int32_t", TN_INT32),
    [TN_C_UINT32] = FACTS(uint32_t, "uint32_t", TN_UINT32),
    [TN_C_INT64] = FACTS(int64_t, "int64_t", TN_INT64),
    [TN_C_UINT64] = FACTS(uint64_t, "uint64_t", TN_UINT64),
    [TN_C_FLOAT] = FACTS(float, "float", TN_FLOAT32),
    [TN_C_DOUBLE] = FACTS(double, "double", TN_FLOAT64),
    [TN_C_LONG_DOUBLE] = FACTS(long double, "long double", TN_FLOAT64),
    [TN_C_FLOAT_COMPLEX] = FACTS(float _Complex, "float complex", TN_COMPLEX64),
    [TN_C_DOUBLE_COMPLEX] = FACTS(double _Complex, "double complex", TN_COMPLEX128),
    [TN_C_LONG_DOUBLE_COMPLEX] = FACTS(long double _Complex, "long double complex", TN_COMPLEX128),
    [TN_C_POINTER] = FACTS(void *, "void *", TN_NO_DTYPE),
    [TN_C_STRING] = FACTS(char *, "char *", TN_STRING),
    [TN_C_OBJECT] = FACTS(void *, "void *", TN_RESOURCE),
    [TN_C_STRUCT] = {"struct", TN_NO_DTYPE, 0, 1},
};

bool tn_fault_set(tn_fault *fault, tn_status code, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  tn_vformat(fault->context, fault->text, sizeof fault->text, format, arguments);
  va_end(arguments);
  fault->code = code;
  return false;
}

const char *tn_cvalue_format(const tn_context *context, tn_cvalue value, char buffer[48]) {
  tn_fault real = {.context = context};
  switch (value.kind) {
  case TN_CVALUE_INTEGER:
    snprintf(buffer, 48, "%s%" PRIu64, value.integer < 0 ? "-" : "",
             (uint64_t)(value.integer < 0 ? -value.integer : value.integer));
    return buffer;
  case TN_CVALUE_REAL: tn_fault_set(&real, TN_OK, "%.9g", value.real); return memcpy(buffer, real.text, 48);
  case TN_CVALUE_TEXT:
    snprintf(buffer, 48, "\"%.*s\"", (int)TN_MIN(value.text.length, 40), value.text.bytes);
    return buffer;
  case TN_CVALUE_LIST: return "a list";
  default: return "unknown";
  }
}

tn_cvalue tn_cvalue_load(tn_ctype ctype, const void *from) {
  switch (tn_ctype_part(ctype)) {
  case TN_C_BOOL: return tn_cvalue_integer(*(const uint8_t *)from != 0);
  case TN_C_INT8: return tn_cvalue_integer(*(const int8_t *)from);
  case TN_C_CHAR:
  case TN_C_UINT8: return tn_cvalue_integer(*(const uint8_t *)from);
  case TN_C_INT16: return tn_cvalue_integer(*(const int16_t *)from);
  case TN_C_UINT16: return tn_cvalue_integer(*(const uint16_t *)from);
  case TN_C_INT32: return tn_cvalue_integer(*(const int32_t *)from);
  case TN_C_UINT32: return tn_cvalue_integer(*(const uint32_t *)from);
  case TN_C_INT64: return tn_cvalue_integer(*(const int64_t *)from);
  case TN_C_FLOAT: return tn_cvalue_real(*(const float *)from);
  case TN_C_DOUBLE: return tn_cvalue_real(*(const double *)from);
  case TN_C_LONG_DOUBLE: return tn_cvalue_real((double)*(const long double *)from);
  default: return tn_cvalue_integer(*(const uint64_t *)from);
  }
}

static void store_real(tn_ctype part, void *to, size_t index, double value) {
  if (part == TN_C_FLOAT)
    ((float *)to)[index] = (float)value;
  else if (part == TN_C_DOUBLE)
    ((double *)to)[index] = value;
  else
    ((long double *)to)[index] = value;
}

static bool holds_integer(tn_ctype ctype, tn_wide value) {
  if (ctype == TN_C_BOOL) return value == 0 || value == 1;
  if (ctype == TN_C_CHAR) return value >= INT8_MIN && value <= UINT8_MAX;
  tn_wide span = (tn_wide)1 << 8 * tn_ctypes[ctype].size;
  if (tn_dtype_in(tn_ctypes[ctype].dtype, TN_SIGNED)) return value >= -span / 2 && value < span / 2;
  return value >= 0 && value < span;
}

bool tn_cvalue_store(tn_cvalue value, tn_ctype ctype, void *to, const char *name, tn_fault *fault) {
  if (ctype == TN_C_CHAR && value.kind == TN_CVALUE_TEXT && value.text.length == 1)
    value = tn_cvalue_integer((unsigned char)value.text.bytes[0]);
  if (tn_ctype_is_floating(ctype)) {
    if (value.kind == TN_CVALUE_INTEGER) value = tn_cvalue_real((double)value.integer);
    if (value.kind == TN_CVALUE_REAL) {
      store_real(tn_ctype_part(ctype), to, 0, value.real);
      if (tn_ctype_is_complex(ctype)) store_real(tn_ctype_part(ctype), to, 1, 0);
      return true;
    }
  } else {
    if (value.kind == TN_CVALUE_REAL && fabs(value.real) < 0x1p64 && value.real == trunc(value.real))
      value = tn_cvalue_integer((tn_wide)value.real);
    if (value.kind == TN_CVALUE_INTEGER && holds_integer(ctype, value.integer)) {
      uint64_t bits = (uint64_t)value.integer;
      tn_copy_small(to, &bits, TN_MIN(tn_ctypes[ctype].size, sizeof bits));
      return true;
    }
  }
  return tn_fault_set(fault, TN_INVALID_ARGUMENT, "'%s' would be %s, which its type, %s, cannot hold", name,
                      TN_CVALUE_TEXT_OF(fault, value), tn_ctypes[ctype].name);
}

bool tn_ctype_takes(tn_ctype ctype, tn_dtype dtype) {
  enum {
    UP_TO_U8 = 1 << TN_BOOL | 1 << TN_UINT8,
    UP_TO_U16 = UP_TO_U8 | 1 << TN_UINT16,
    UP_TO_U32 = UP_TO_U16 | 1 << TN_UINT32,
    UP_TO_I16 = UP_TO_U8 | 1 << TN_INT8 | 1 << TN_INT16,
    UP_TO_I32 = UP_TO_U16 | UP_TO_I16 | 1 << TN_INT32,
    UP_TO_F32 = UP_TO_U16 | UP_TO_I16 | 1 << TN_FLOAT16 | 1 << TN_BFLOAT16 | 1 << TN_FLOAT32,
    UP_TO_F64 = UP_TO_U32 | UP_TO_I32 | TN_FLOATS
  };
  static const uint32_t narrower[TN_DTYPE_LIMIT] = {
      [TN_INT8] = 1 << TN_BOOL, [TN_UINT8] = UP_TO_U8,
      [TN_INT16] = UP_TO_I16,   [TN_UINT16] = UP_TO_U16,
      [TN_INT32] = UP_TO_I32,   [TN_UINT32] = UP_TO_U32,
      [TN_UINT64] = UP_TO_U32,  [TN_INT64] = UP_TO_U32 | UP_TO_I32,
      [TN_FLOAT32] = UP_TO_F32, [TN_COMPLEX64] = UP_TO_F32,
      [TN_FLOAT64] = UP_TO_F64, [TN_COMPLEX128] = UP_TO_F64 | TN_COMPLEXES,
  };
  tn_dtype own = tn_ctypes[ctype].dtype;
  return dtype == own || tn_dtype_in(dtype, narrower[own]);
}

bool tn_ctype_gives(tn_ctype ctype, tn_dtype dtype) {
  if (!tn_ctype_is_floating(ctype)) return tn_ctypes[ctype].dtype == dtype;
  return tn_dtype_in(dtype, tn_ctype_is_complex(ctype) ? TN_COMPLEXES : TN_FLOATS);
}

static double imaginary_part(const tn_tensor *tensor, size_t index) {
  if (tensor->dtype == TN_COMPLEX64) return ((const float *)tensor->data)[2 * index + 1];
  return tensor->dtype == TN_COMPLEX128 ? ((const double *)tensor->data)[2 * index + 1] : 0;
}

void tn_ctype_widen(tn_ctype ctype, void *to, const tn_tensor *from) {
  size_t count = from->count, size = tn_ctypes[ctype].size;
  if (ctype == TN_C_DOUBLE && from->dtype == TN_FLOAT32) {
    for (size_t i = 0; i < count; i++) ((double *)to)[i] = ((const float *)from->data)[i];
  } else if (ctype == TN_C_INT64 && from->dtype == TN_INT32) {
    for (size_t i = 0; i < count; i++) ((int64_t *)to)[i] = ((const int32_t *)from->data)[i];
  } else if (tn_ctype_is_complex(ctype)) {
    for (size_t i = 0; i < count; i++) {
      store_real(tn_ctype_part(ctype), to, 2 * i, tn_tensor_number(from, i));
      store_real(tn_ctype_part(ctype), to, 2 * i + 1, imaginary_part(from, i));
    }
  } else if (tn_ctype_is_floating(ctype)) {
    for (size_t i = 0; i < count; i++) store_real(ctype, to, i, tn_tensor_number(from, i));
  } else {
    /* What widens to an integer has 32 bits at most, so a double holds it. */
    for (size_t i = 0; i < count; i++) {
      int64_t value = (int64_t)tn_tensor_number(from, i);
      tn_copy_small((char *)to + i * size, &value, TN_MIN(size, sizeof value));
    }
  }
}

/* Rounds to an odd last bit when inexact, so that rounding the result again is the same as rounding once. */
static float round_to_odd(double value) {
  float nearest = (float)value;
  if (nearest == value || value != value || tn_float_bits(nearest) & 1) return nearest;
  return tn_bits_float(tn_float_bits(nearest) + (fabsf(nearest) > fabs(value) ? -1 : 1));
}

void tn_ctype_round(tn_ctype ctype, const void *from, tn_dtype dtype, void *to, size_t count) {
  if (tn_ctype_is_complex(ctype)) count *= 2;
  ctype = tn_ctype_part(ctype);
  bool to_float = dtype == TN_FLOAT32 || dtype == TN_COMPLEX64;
  if (ctype == TN_C_DOUBLE && to_float) {
    for (size_t i = 0; i < count; i++) ((float *)to)[i] = (float)((const double *)from)[i];
    return;
  }
  for (size_t i = 0; i < count; i++) {
    double value = tn_cvalue_load(ctype, (const char *)from + i * tn_ctypes[ctype].size).real;
    if (dtype == TN_FLOAT16)
      ((uint16_t *)to)[i] = tn_float_to_float16(round_to_odd(value));
    else if (dtype == TN_BFLOAT16)
      ((uint16_t *)to)[i] = tn_float_to_bfloat16(round_to_odd(value));
    else
      store_real(to_float ? TN_C_FLOAT : TN_C_DOUBLE, to, i, value);
  }
}
