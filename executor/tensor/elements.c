/* Making tensors from a program's data, and reading them. */
#include "executor/tensor/half.h"
#include "executor/tensor/tensor.h"
#include <math.h>

typedef struct foreign_memory {
  tn_object object;
  void *user;
  tn_destructor destroy;
} foreign_memory;

static void finish_foreign_memory(tn_object *object) {
  const foreign_memory *memory = (const foreign_memory *)object;
  if (memory->destroy) memory->destroy(memory->user);
}

static const tn_class foreign_memory_class = {.name = "wrapped memory", .finish = finish_foreign_memory};

tn_tensor *tn_tensor_copy(tn_scope *s, tn_dtype dtype, tn_shape shape, const void *data) {
  if (!s) return NULL;
  if (tn_dtype_in(dtype, TN_OPAQUES)) {
    tn_fail(s, TN_INVALID_ARGUMENT, "a %s tensor cannot be made from bytes", tn_dtype_name(dtype));
    return NULL;
  }
  tn_tensor *tensor = tn_tensor_new(s, dtype, shape);
  if (!tensor) return NULL;
  if (!data)
    memset(tensor->data, 0, tn_tensor_bytes(tensor));
  else if (dtype == TN_BOOL)
    for (size_t i = 0; i < tensor->count; i++) ((uint8_t *)tensor->data)[i] = ((const uint8_t *)data)[i] != 0;
  else
    memcpy(tensor->data, data, tn_tensor_bytes(tensor));
  if (tn_tensor_seal(s, tensor) == TN_OK) return tn_scope_adopt(s, tensor);
  tn_recycle(s, tensor);
  return NULL;
}

static bool holds_only_truths(const tn_tensor *tensor) {
  uint8_t bits = 0;
  for (size_t i = 0; i < tensor->count; i++) bits |= ((const uint8_t *)tensor->data)[i];
  return bits <= 1;
}

static tn_tensor *wrap_or_copy(tn_scope *s, tn_dtype dtype, tn_shape shape, const void *data, const void *owner) {
  size_t alignment = tn_dtype_size(dtype) / (tn_dtype_in(dtype, TN_COMPLEXES) ? 2 : 1);
  if (!tn_dtype_in(dtype, TN_PLAIN) || (uintptr_t)data % alignment) return tn_tensor_copy(s, dtype, shape, data);
  tn_tensor *tensor = tn_tensor_over(s, dtype, shape, data, owner);
  if (!tensor) return NULL;
  tensor->is_lent = !owner;
  if (data ? dtype != TN_BOOL || holds_only_truths(tensor) : !tensor->count) return tn_scope_adopt(s, tensor);
  tn_recycle(s, tensor);
  if (!data) {
    tn_fail(s, TN_INVALID_ARGUMENT, "the data to wrap is NULL");
    return NULL;
  }
  return tn_tensor_copy(s, dtype, shape, data);
}

tn_tensor *tn_tensor_wrap(tn_scope *s, tn_dtype dtype, tn_shape shape, const void *data, void *user,
                          tn_destructor destroy) {
  if (!destroy) return s ? wrap_or_copy(s, dtype, shape, data, NULL) : NULL;
  foreign_memory *memory = s ? tn_object_new(s, &foreign_memory_class, sizeof *memory) : NULL;
  if (!memory) {
    destroy(user);
    return NULL;
  }
  memory->user = user;
  memory->destroy = destroy;
  tn_tensor *tensor = wrap_or_copy(s, dtype, shape, data, memory);
  tn_release(memory);
  return tensor;
}

static bool fits_integer(tn_dtype dtype, double value) {
  double span = dtype == TN_BOOL ? 2 : ldexp(1, 8 * tn_dtype_sizes[dtype]);
  double least = tn_dtype_in(dtype, TN_SIGNED) ? -span / 2 : 0;
  return value == trunc(value) && value >= least && value < least + span;
}

tn_tensor *tn_tensor_scalar(tn_scope *s, tn_dtype dtype, double value) {
  union {
    uint8_t bits8;
    uint16_t bits16;
    uint32_t bits32;
    uint64_t bits64;
    float floats[2];
    double doubles[2];
  } element = {.doubles = {0, 0}};
  if (!tn_dtype_in(dtype, TN_PLAIN)) {
    tn_fail(s, TN_INVALID_ARGUMENT, "a %s tensor cannot be made from a number", tn_dtype_name(dtype));
    return NULL;
  }
  switch (dtype) {
  case TN_FLOAT16: element.bits16 = tn_float_to_float16((float)value); break;
  case TN_BFLOAT16: element.bits16 = tn_float_to_bfloat16((float)value); break;
  case TN_FLOAT32:
  case TN_COMPLEX64: element.floats[0] = (float)value; break;
  case TN_FLOAT64:
  case TN_COMPLEX128: element.doubles[0] = value; break;
  default:
    if (!fits_integer(dtype, value)) {
      tn_fail(s, TN_OUT_OF_RANGE, "%.17g does not fit %s", value, tn_dtype_name(dtype));
      return NULL;
    }
    uint64_t bits = value < 0 ? (uint64_t)(int64_t)value : (uint64_t)value;
    switch (tn_dtype_sizes[dtype]) {
    case 1: element.bits8 = (uint8_t)bits; break;
    case 2: element.bits16 = (uint16_t)bits; break;
    case 4: element.bits32 = (uint32_t)bits; break;
    default: element.bits64 = bits;
    }
  }
  return tn_tensor_copy(s, dtype, TN_SCALAR, &element);
}

tn_tensor *tn_tensor_string(tn_scope *s, const char *text) {
  if (!text) {
    tn_fail_null(s, "the text");
    return NULL;
  }
  return tn_tensor_copy(s, TN_STRING, TN_SCALAR, &(tn_string){strlen(text), text});
}

tn_tensor *tn_tensor_spec(tn_scope *s, tn_dtype dtype, tn_shape shape, const char *name) {
  return s ? tn_scope_adopt(s, tn_spec_new(s, dtype, shape, name, NULL)) : NULL;
}

tn_dtype tn_tensor_dtype(const tn_tensor *tensor) { return tensor ? tensor->dtype : TN_NO_DTYPE; }

tn_shape tn_tensor_shape(const tn_tensor *tensor) { return tensor ? tensor->shape : TN_ANY_SHAPE; }

size_t tn_tensor_count(const tn_tensor *tensor) { return tensor ? tensor->count : 0; }

const void *tn_tensor_data(const tn_tensor *tensor) { return tensor ? tensor->data : NULL; }

const char *tn_tensor_name(const tn_tensor *tensor) {
  if (tensor && tensor->data) tensor = tn_tensor_content(tensor);
  return tensor ? tn_spec_tail_of(tensor)->name : "";
}

int64_t tn_tensor_integer(const tn_tensor *tensor, size_t index) {
  const void *data = tensor->data;
  switch (tensor->dtype) {
  case TN_INT32: return ((const int32_t *)data)[index];
  case TN_INT16: return ((const int16_t *)data)[index];
  case TN_INT8: return ((const int8_t *)data)[index];
  case TN_UINT32: return ((const uint32_t *)data)[index];
  case TN_UINT16: return ((const uint16_t *)data)[index];
  case TN_UINT8:
  case TN_BOOL: return ((const uint8_t *)data)[index];
  default: return ((const int64_t *)data)[index];
  }
}

double tn_tensor_number(const tn_tensor *tensor, size_t index) {
  if (!tensor || !tensor->data || index >= tensor->count || !tn_dtype_in(tensor->dtype, TN_PLAIN)) return NAN;
  const void *data = tensor->data;
  switch (tensor->dtype) {
  case TN_FLOAT16: return tn_float16_to_float(((const uint16_t *)data)[index]);
  case TN_BFLOAT16: return tn_bfloat16_to_float(((const uint16_t *)data)[index]);
  case TN_FLOAT32: return ((const float *)data)[index];
  case TN_FLOAT64: return ((const double *)data)[index];
  case TN_COMPLEX64: return ((const float *)data)[2 * index];
  case TN_COMPLEX128: return ((const double *)data)[2 * index];
  case TN_UINT64: return (double)((const uint64_t *)data)[index];
  default: return (double)tn_tensor_integer(tensor, index);
  }
}

bool tn_tensor_identical(const tn_tensor *a, const tn_tensor *b) {
  if (a->dtype != b->dtype || !tn_shape_equal(a->shape, b->shape)) return false;
  if (a->data == b->data) return true;
  if (a->dtype != TN_STRING) return !memcmp(a->data, b->data, tn_tensor_bytes(a));
  const tn_string *left = a->data, *right = b->data;
  for (size_t i = 0; i < a->count; i++)
    if (left[i].length != right[i].length || memcmp(left[i].bytes, right[i].bytes, left[i].length) != 0) return false;
  return true;
}
