/* Fitting arguments to an input signature. */
#include "executor/function/function.h"
#include <inttypes.h>
#include <string.h>
#include <tenon/control.h>

/* The spec of an iterator's elements; NULL for any other tensor. */
static const tn_tensor *element_of(const tn_tensor *tensor) {
  const tn_tensor *content = tn_typed_content(tensor, false);
  return content ? tn_typed_content(content, true) : NULL;
}

static tn_status check_specs(tn_scope *s, tn_value value, const tn_path *path) {
  tn_value_kind kind = tn_value_kind_of(value);
  if (tn_kind_has_items(kind)) {
    const tn_nest *nest = value;
    for (size_t i = 0; i < nest->count; i++) TN_TRY(check_specs(s, nest->items[i], &(tn_path){path, nest->keys, i}));
    return TN_OK;
  }
  const tn_tensor *spec = tn_value_as_tensor(value);
  if (spec && tn_tensor_is_spec(spec) && (spec->dtype != TN_RESOURCE || element_of(spec))) return TN_OK;
  tn_fail(s, TN_INVALID_ARGUMENT, "a signature holds only specs of tensors and iterators, not %s",
          spec && spec->dtype == TN_RESOURCE ? "a variable or iterator" : tn_kind_phrase(kind));
  return tn_fail_at(s, path);
}

tn_status tn_signature_check(tn_scope *s, const tn_nest *signature) { return check_specs(s, signature, NULL); }

/* What a symbolic tensor does not know of its shape is checked when the graph runs. */
static bool tensor_fits(const tn_tensor *spec, const tn_tensor *tensor) {
  if (!tensor || tensor->dtype != spec->dtype || !tn_shape_compatible(spec->shape, tensor->shape)) return false;
  return spec->dtype != TN_RESOURCE || tensor_fits(element_of(spec), element_of(tensor));
}

static bool has_outline_of(const tn_nest *expected, tn_value value) {
  const tn_nest *nest = tn_object_as(value, &tn_nest_class);
  return nest && nest->kind == expected->kind && nest->count == expected->count &&
         tn_key_compare(nest->name, expected->name) == 0 && tn_key_compare(nest->keys, expected->keys) == 0;
}

bool tn_signature_fits(const tn_nest *signature, const tn_nest *arguments) {
  for (size_t i = 0; i < signature->count; i++) {
    tn_value expected = signature->items[i], given = arguments->items[i];
    if (tn_value_is_tensor(expected) ? !tensor_fits(expected, tn_value_as_tensor(given))
                                     : !has_outline_of(expected, given) || !tn_signature_fits(expected, given))
      return false;
  }
  return true;
}

/* Plain values as tensors */

static bool is_sequence(tn_value value) {
  return tn_value_kind_of(value) == TN_VALUE_TUPLE || tn_value_kind_of(value) == TN_VALUE_LIST;
}

static tn_status store_element(tn_scope *s, tn_tensor *tensor, size_t index, tn_value value) {
  tn_value_kind kind = tn_value_kind_of(value);
  tn_dtype dtype = tensor->dtype;
  void *element = (char *)tensor->data + index * tn_dtype_sizes[dtype];
  if (dtype == TN_STRING && kind == TN_VALUE_STRING) {
    *(tn_string *)element = (tn_string){strlen(tn_value_as_string(value)), tn_value_as_string(value)};
    return TN_OK;
  }
  int64_t integer = tn_value_as_int(value);
  if (kind == TN_VALUE_INT && (dtype == TN_INT64 || (dtype == TN_UINT64 && integer >= 0))) {
    *(int64_t *)element = integer; /* a double would round it */
    return TN_OK;
  }
  if (dtype == TN_BOOL ? kind != TN_VALUE_BOOL
                       : !tn_dtype_in(dtype, TN_NUMBERS) || (kind != TN_VALUE_INT && kind != TN_VALUE_FLOAT))
    return tn_fail(s, TN_INVALID_ARGUMENT, "%s cannot be an element of a %s tensor", tn_kind_phrase(kind),
                   tn_dtype_name(dtype));
  tn_tensor *scalar = tn_tensor_scalar(s, dtype, tn_value_as_float(value));
  if (!scalar) return tn_failure(s);
  memcpy(element, scalar->data, tn_dtype_sizes[dtype]);
  return tn_scope_drop(s, scalar);
}

static tn_status fail_uneven(tn_scope *s, int64_t length) {
  return tn_fail(s, TN_INVALID_ARGUMENT, "the rows of a tensor must be sequences of one length, here %" PRId64, length);
}

static tn_status store_elements(tn_scope *s, tn_tensor *tensor, int axis, size_t *next, tn_value value) {
  if (axis == tensor->shape.rank) return store_element(s, tensor, (*next)++, value);
  tn_values items = tn_value_items(value);
  if (!is_sequence(value) || (int64_t)items.count != tensor->shape.dims[axis])
    return fail_uneven(s, tensor->shape.dims[axis]);
  for (size_t i = 0; i < items.count; i++) TN_TRY(store_elements(s, tensor, axis + 1, next, items.items[i]));
  return TN_OK;
}

static tn_tensor *tensor_from_plain(tn_scope *s, tn_dtype dtype, tn_value value) {
  int64_t dims[TN_MAX_RANK];
  int rank = 0;
  size_t count = 1;
  for (tn_value row = value; is_sequence(row) && rank < TN_MAX_RANK; row = tn_value_at(row, 0)) {
    dims[rank++] = (int64_t)tn_value_items(row).count;
    /* The first rows may promise far more elements than there are values. */
    if (tn_size_multiply(count, tn_value_items(row).count, &count) && count <= ((const tn_nest *)value)->size) continue;
    fail_uneven(s, dims[rank - 1]);
    return NULL;
  }
  tn_tensor *tensor = tn_tensor_new(s, dtype, (tn_shape){rank, dims});
  size_t next = 0;
  if (!tensor || (!store_elements(s, tensor, 0, &next, value) && !tn_tensor_seal(s, tensor))) return tensor;
  tn_release(tensor);
  return NULL;
}

/* Conversion */

static void fail_mismatch(tn_scope *s, tn_value expected, tn_value given) {
  const char *wanted = tn_trace_type_format(s, tn_trace_type_of(s, expected));
  if (!wanted) return;
  const tn_nest *nest = tn_object_as(given, &tn_nest_class);
  const char *got = nest && nest->has_objects ? tn_kind_phrase(nest->kind) /* its type might fail for another reason */
                                              : tn_trace_type_format(s, tn_trace_type_of(s, given));
  if (got) tn_fail(s, TN_INVALID_ARGUMENT, "the signature asks for %s, but it is %s", wanted, got);
}

static tn_value convert_tensor(tn_scope *s, const tn_tensor *spec, tn_value given) {
  tn_tensor *tensor = tn_value_as_tensor(given);
  const tn_tensor *content = tensor ? tn_typed_content(tensor, false) : NULL;
  if (tensor_fits(spec, content)) return tn_retain(tn_variable_read(s, tensor));
  if (tn_kind_is_plain(tn_value_kind_of(given)) || is_sequence(given)) {
    tensor = tn_scope_adopt(s, tensor_from_plain(s, spec->dtype, given));
    if (!tensor) return NULL;
    given = tensor;
  }
  if (tensor_fits(spec, tensor)) return tn_retain(tensor);
  fail_mismatch(s, spec, given);
  return NULL;
}

typedef struct conversion {
  const tn_nest *expected, *given;
  const tn_path *path;
} conversion;

static tn_value convert_item(tn_scope *s, size_t index, void *user) {
  const conversion *outer = user;
  tn_path path = {outer->path, outer->expected->keys, index};
  tn_value expected = outer->expected->items[index], given = outer->given->items[index], converted = NULL;
  if (tn_value_is_tensor(expected))
    converted = convert_tensor(s, expected, given);
  else if (has_outline_of(expected, given))
    return tn_nest_generate(s, expected, convert_item, &(conversion){expected, given, &path});
  else
    fail_mismatch(s, expected, given);
  if (!converted) tn_fail_at(s, &path);
  return converted;
}

const tn_nest *tn_signature_convert(tn_scope *s, const tn_nest *signature, const tn_nest *arguments) {
  return tn_nest_generate(s, signature, convert_item, &(conversion){signature, arguments, NULL});
}
