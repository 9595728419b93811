/* The kit's ways to make outputs, within the limits; the contracts are in <tenon/kit.h>. */
#include "executor/op/call.h"
#include "executor/tensor/resource.h"
#include <string.h>

enum { FIRST_CAPACITY = 256 };

tn_status tn_call_poll(tn_call *call) { return tn_scope_poll(call->scope); }

const tn_context_options *tn_call_options(const tn_call *call) { return &call->scope->context->options; }

static tn_status set_all_shapes(tn_call *call, tn_shape shape) {
  for (size_t i = 0; i < call->output_count; i++) TN_TRY(tn_call_set_shape(call, i, shape));
  return TN_OK;
}

tn_status tn_check_like_input(tn_call *call) { return set_all_shapes(call, tn_input_shape(call, 0)); }
tn_status tn_check_scalars(tn_call *call) { return set_all_shapes(call, TN_SCALAR); }

void tn_store_integer(void *elements, tn_dtype dtype, size_t at, uint64_t value) {
  switch (tn_dtype_sizes[dtype]) {
  case 1: ((uint8_t *)elements)[at] = (uint8_t)value; break;
  case 2: ((uint16_t *)elements)[at] = (uint16_t)value; break;
  case 4: ((uint32_t *)elements)[at] = (uint32_t)value; break;
  default: ((uint64_t *)elements)[at] = value;
  }
}

tn_status tn_give_integers(tn_call *call, size_t output, tn_shape shape, const int64_t *values) {
  tn_dtype dtype = tn_call_output_dtype(call, output);
  TN_REQUIRE(call, dtype == TN_INT32 || dtype == TN_INT64, "output %zu is neither int32 nor int64", output);
  size_t count = (size_t)tn_dims_product(shape, 0, shape.rank);
  for (size_t i = 0; dtype == TN_INT32 && i < count; i++)
    TN_REQUIRE(call, values[i] == (int32_t)values[i], "the result %" PRId64 " does not fit int32; ask for int64",
               values[i]);
  tn_tensor *result = tn_tensor_new(call->scope, dtype, shape);
  for (size_t i = 0; result && i < count; i++) tn_store_integer(result->data, dtype, i, (uint64_t)values[i]);
  return tn_call_give(call, output, result);
}

/* Blobs */

/* The old bytes stay until the op is done, so that what is appended may come from the blob itself. */
static tn_status make_room(tn_call *call, tn_blob *blob, size_t more) {
  if (blob->bytes && more <= blob->capacity - blob->length) return TN_OK;
  size_t needed;
  if (!tn_size_add(blob->length, more, &needed)) needed = SIZE_MAX;
  size_t doubled = TN_MAX(2 * blob->capacity, (size_t)FIRST_CAPACITY);
  size_t ample = TN_MIN(doubled, tn_call_options(call)->max_bytes), capacity = TN_MAX(needed, ample);
  char *bytes = tn_call_memory(call, capacity, 1);
  if (!bytes) return tn_call_status(call);
  if (blob->bytes) memcpy(bytes, blob->bytes, blob->length);
  blob->bytes = bytes;
  blob->capacity = capacity;
  return TN_OK;
}

void *tn_blob_extend(tn_call *call, tn_blob *blob, size_t length) {
  if (make_room(call, blob, length)) return NULL;
  char *added = blob->bytes + blob->length;
  blob->length += length;
  return added;
}

tn_status tn_blob_append(tn_call *call, tn_blob *blob, const void *bytes, size_t length) {
  void *added = tn_blob_extend(call, blob, length);
  if (!added) return tn_call_status(call);
  if (length) memcpy(added, bytes, length);
  return TN_OK;
}

tn_status tn_blob_printf(tn_call *call, tn_blob *blob, const char *format, ...) {
  /* A text that does not fit the room that is left tells its length, and fits the second time. */
  for (size_t needed = 1;;) {
    TN_TRY(make_room(call, blob, needed));
    size_t room = blob->capacity - blob->length;
    va_list arguments;
    va_start(arguments, format);
    int length = tn_vformat(call->scope->context, blob->bytes + blob->length, room, format, arguments);
    va_end(arguments);
    TN_REQUIRE(call, length >= 0, "the format \"%s\" gives no text, or too much", format);
    needed = (size_t)length + 1;
    if (needed > room) continue;
    blob->length += (size_t)length;
    return TN_OK;
  }
}

tn_status tn_give_blob(tn_call *call, size_t output, tn_shape shape, const tn_blob *blob) {
  void *elements = tn_call_allocate(call, output, shape);
  if (!elements) return tn_call_status(call);
  const tn_tensor *tensor = call->outputs[output];
  TN_REQUIRE(call, tn_dtype_in(tensor->dtype, TN_PLAIN) && tn_tensor_bytes(tensor) == blob->length,
             "%zu bytes are not the elements of output %zu, which is %s%s", blob->length, output,
             tn_dtype_name(tensor->dtype), TN_SHAPE_TEXT(shape));
  if (blob->length) memcpy(elements, blob->bytes, blob->length);
  return TN_OK;
}

/* Strings */

tn_status tn_strings_end(tn_call *call, tn_strings *strings) {
  TN_TRY(tn_blob_append(call, &strings->ends, &strings->text.length, sizeof(size_t)));
  strings->count++;
  return tn_call_poll(call);
}

tn_status tn_strings_add(tn_call *call, tn_strings *strings, const char *bytes, size_t length) {
  TN_TRY(tn_blob_append(call, &strings->text, bytes, length));
  return tn_strings_end(call, strings);
}

tn_status tn_give_strings(tn_call *call, size_t output, tn_shape shape, const tn_strings *strings) {
  tn_string *elements = tn_call_allocate(call, output, shape);
  if (!elements) return tn_call_status(call);
  const tn_tensor *tensor = call->outputs[output];
  TN_REQUIRE(call, tensor->dtype == TN_STRING && tensor->count == strings->count,
             "%zu strings are not the elements of output %zu, which is %s%s", strings->count, output,
             tn_dtype_name(tensor->dtype), TN_SHAPE_TEXT(shape));
  const size_t *ends = (const void *)strings->ends.bytes;
  for (size_t i = 0; i < strings->count; i++) {
    size_t start = i ? ends[i - 1] : 0;
    elements[i] = (tn_string){ends[i] - start, strings->text.bytes ? strings->text.bytes + start : ""};
  }
  return TN_OK;
}

/* Resources */

tn_status tn_give_resource(tn_call *call, size_t output, const tn_resource_kind *kind, void *object,
                           tn_string shared_name) {
  tn_tensor *resource = tn_resource_make(call->scope, kind, object, NULL);
  return tn_call_give(call, output, tn_resource_share(call->scope, resource, shared_name));
}

void *tn_input_resource(tn_call *call, size_t input, const tn_resource_kind *kind) {
  void *object = tn_resource_get(call->scope, tn_input(call, input), kind);
  if (!object) tn_fail_within(call->scope, "%s", TN_INPUT_NAME(call, input));
  return object;
}
