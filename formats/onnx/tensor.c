/* ONNX's types and stored tensors, with their data in the model or in files beside it. */
#include "formats/onnx/reader.h"
#include <stdlib.h>
#include <sys/stat.h>

enum { RAW_DATA = 9 };

tn_dtype tn_onnx_dtype(int64_t number) {
  static const uint8_t dtypes[] = {TN_NO_DTYPE, TN_FLOAT32, TN_UINT8,     TN_INT8,       TN_UINT16,  TN_INT16,
                                   TN_INT32,    TN_INT64,   TN_STRING,    TN_BOOL,       TN_FLOAT16, TN_FLOAT64,
                                   TN_UINT32,   TN_UINT64,  TN_COMPLEX64, TN_COMPLEX128, TN_BFLOAT16};
  return (uint64_t)number < TN_COUNT_OF(dtypes) ? dtypes[number] : TN_NO_DTYPE;
}

tn_status tn_onnx_refuse_type(tn_scope *s, int64_t number) {
  enum { FIRST_NARROW_TYPE = 17 };
  static const char names[][16] = {"float8e4m3fn", "float8e4m3fnuz", "float8e5m2", "float8e5m2fnuz", "uint4",
                                   "int4",         "float4e2m1",     "float8e8m0", "uint2",          "int2"};
  uint64_t index = (uint64_t)number - FIRST_NARROW_TYPE;
  if (index < TN_COUNT_OF(names)) return tn_fail(s, TN_UNSUPPORTED, "the type %s is not supported", names[index]);
  return tn_fail(s, TN_UNSUPPORTED, "the type with the number %lld is not supported", (long long)number);
}

tn_status tn_onnx_charge(tn_onnx_reader *r, size_t bytes) {
  size_t limit = r->s->context->options.max_bytes;
  if (tn_size_add(r->byte_count, bytes, &r->byte_count) && r->byte_count <= limit) return TN_OK;
  return tn_fail(r->s, TN_LIMIT_EXCEEDED, "the model's constants and calls pass the limit of %zu bytes (max_bytes)",
                 limit);
}

static tn_status check_rank(tn_scope *s, size_t rank) {
  if (rank <= (size_t)s->context->options.max_rank) return TN_OK;
  return tn_fail(s, TN_LIMIT_EXCEEDED, "a shape has rank %zu, and the limit is %d (max_rank)", rank,
                 s->context->options.max_rank);
}

tn_status tn_onnx_read_value(tn_onnx_reader *r, tn_bytes bytes, tn_model_value *value) {
  const TnPb__OnnxValue *proto = tn_proto_unpack(r->s, &r->scratch, &tn_pb__onnx_value__descriptor, bytes);
  const char *name = proto ? tn_arena_text(r->s, r->kept, proto->name, strlen(proto->name)) : NULL;
  if (!name) return tn_failure(r->s);
  *value = (tn_model_value){name, name, TN_NO_DTYPE, TN_ANY_SHAPE};
  if (proto->type && proto->type->sequence) *value = (tn_model_value){name, name, TN_VARIANT, TN_SCALAR};
  const TnPb__OnnxTensorType *tensor = proto->type ? proto->type->tensor : NULL;
  if (tensor) value->dtype = tn_onnx_dtype(tensor->type);
  if (!tensor || !tensor->shape) return TN_OK;
  TN_TRY(check_rank(r->s, tensor->shape->n_dim));
  int64_t *dims = tn_arena_allocate(r->s, r->kept, tensor->shape->n_dim, sizeof *dims);
  if (!dims) return tn_failure(r->s);
  for (size_t i = 0; i < tensor->shape->n_dim; i++) {
    const TnPb__OnnxDim *dim = tensor->shape->dim[i];
    dims[i] = dim->value_case == TN_PB__ONNX_DIM__VALUE_SIZE && dim->size >= 0 ? dim->size : TN_UNKNOWN;
  }
  value->shape = (tn_shape){(int)tensor->shape->n_dim, dims};
  return TN_OK;
}

/* Open while the model is read. */
typedef struct tn_onnx_data_file {
  tn_object object;
  tn_file file;
  const char *location;
} data_file;

static void finish_data_file(tn_object *object) { tn_file_close(object->context, &((data_file *)object)->file); }

static const tn_class data_file_class = {.name = "external data", .finish = finish_data_file};

static tn_status open_data_file(tn_onnx_reader *r, const char *location, tn_file *file) {
  tn_scope *s = r->s;
  if (!r->folder)
    return tn_fail(s, TN_FAILED_PRECONDITION, "its data is in '%s', so the model must be loaded from its folder",
                   location);
  const char *path = tn_arena_printf(s, &r->scratch, "%s/%s", r->folder, location);
  bool is_inside = tn_stays_inside(location);
  TN_TRY(path ? TN_OK : tn_failure(s));
  if (is_inside) TN_TRY(tn_resolves_inside(s, r->folder, path, &is_inside));
  if (!is_inside)
    return tn_fail(s, TN_INVALID_ARGUMENT, "its external data '%s' is, or links to, a file outside the model's folder",
                   location);
  struct stat facts;
  if (stat(path, &facts) == 0 && !S_ISREG(facts.st_mode))
    return tn_fail(s, TN_INVALID_ARGUMENT, "its external data '%s' is not a regular file", location);
  return tn_file_open(s, path, file) == TN_OK ? TN_OK : tn_fail_within(s, "its external data");
}

static const data_file *find_data_file(tn_onnx_reader *r, const char *location) {
  uint64_t hash = tn_hash_text(location);
  uint32_t index;
  for (size_t cursor = 0; tn_table_next(&r->data_file_names, hash, &cursor, &index);)
    if (!strcmp(r->data_files.items[index]->location, location)) return r->data_files.items[index];
  data_file *made = tn_arena_adopt(r->s, &r->lasting, tn_object_new(r->s, &data_file_class, sizeof *made));
  if (made) made->location = tn_arena_text(r->s, &r->lasting, location, strlen(location));
  if (!made || !made->location || open_data_file(r, location, &made->file) ||
      tn_onnx_charge(r, made->file.mapping ? 0 : made->file.length) || TN_PUSH(r->s, &r->data_files, made) ||
      tn_table_add(r->s, &r->data_file_names, hash, (uint32_t)r->data_files.count - 1))
    return NULL;
  return made;
}

static const char *external_entry(const TnPb__OnnxTensor *proto, const char *key) {
  for (size_t i = 0; i < proto->n_external_data; i++)
    if (!strcmp(proto->external_data[i]->key, key)) return proto->external_data[i]->value;
  return "";
}

static tn_status external_number(tn_scope *s, const TnPb__OnnxTensor *proto, const char *key, uint64_t *number) {
  const char *text = external_entry(proto, key);
  if (text[strspn(text, "0123456789")])
    return tn_fail(s, TN_DATA_LOSS, "the %s of its external data is '%s', which is no number", key, text);
  if (*text) *number = strtoull(text, NULL, 10);
  return TN_OK;
}

/* A tensor's elements: each is the low bytes of an item. */
typedef struct elements {
  const void *items;
  size_t bytes, item_size;
  const tn_file *file; /* NULL if they are listed in the message */
} elements;

static tn_status find_external(tn_onnx_reader *r, const TnPb__OnnxTensor *proto, size_t needed, elements *found) {
  const char *location = external_entry(proto, "location");
  uint64_t offset = 0, length = needed;
  TN_TRY(external_number(r->s, proto, "offset", &offset));
  TN_TRY(external_number(r->s, proto, "length", &length));
  const data_file *data = find_data_file(r, location);
  if (!data) return tn_failure(r->s);
  found->file = &data->file;
  size_t size = data->file.length;
  if (offset > size || length > size - offset)
    return tn_fail(r->s, TN_DATA_LOSS,
                   "its external data '%s' is too short: it has %zu bytes, and %llu from %llu on are needed", location,
                   size, (unsigned long long)length, (unsigned long long)offset);
  found->items = data->file.bytes + offset;
  found->bytes = length;
  return TN_OK;
}

static elements listed_elements(const TnPb__OnnxTensor *proto, tn_dtype dtype) {
  switch (dtype) {
  case TN_FLOAT32:
  case TN_COMPLEX64: return (elements){proto->floats, proto->n_floats * 4, tn_dtype_sizes[dtype], NULL};
  case TN_FLOAT64:
  case TN_COMPLEX128: return (elements){proto->doubles, proto->n_doubles * 8, tn_dtype_sizes[dtype], NULL};
  case TN_INT64: return (elements){proto->int64s, proto->n_int64s * 8, 8, NULL};
  case TN_UINT32:
  case TN_UINT64: return (elements){proto->uint64s, proto->n_uint64s * 8, 8, NULL};
  case TN_STRING:
    return (elements){proto->strings, proto->n_strings * sizeof *proto->strings, sizeof *proto->strings, NULL};
  default: return (elements){proto->int32s, proto->n_int32s * 4, 4, NULL};
  }
}

static void copy_elements(elements from, tn_tensor *tensor) {
  size_t size = tn_dtype_sizes[tensor->dtype];
  uint8_t *data = tensor->data;
  if (tensor->dtype == TN_STRING)
    for (size_t i = 0; i < tensor->count; i++)
      ((tn_string *)tensor->data)[i] = tn_string_of(((const ProtobufCBinaryData *)from.items)[i]);
  else if (from.item_size == size && from.bytes)
    memcpy(data, from.items, from.bytes);
  else
    for (size_t i = 0; i < tensor->count; i++)
      memcpy(data + i * size, (const char *)from.items + i * from.item_size, size);
  for (size_t i = 0; tensor->dtype == TN_BOOL && i < tensor->count; i++) data[i] = data[i] != 0;
}

static tn_status make_tensor(tn_onnx_reader *r, const TnPb__OnnxTensor *proto, tn_bytes raw, tn_tensor **tensor) {
  tn_scope *s = r->s;
  tn_dtype dtype = tn_onnx_dtype(proto->type);
  if (!dtype) return tn_onnx_refuse_type(s, proto->type);
  TN_TRY(check_rank(s, proto->n_dims));
  tn_shape shape = {(int)proto->n_dims, proto->dims};
  size_t size = tn_dtype_sizes[dtype], bytes = size;
  for (int i = 0; i < shape.rank; i++)
    if (shape.dims[i] < 0 || !tn_size_multiply(bytes, shape.dims[i], &bytes))
      return tn_fail(s, TN_DATA_LOSS, "its shape is negative or too large, with %lld", (long long)shape.dims[i]);

  elements from = listed_elements(proto, dtype);
  if (dtype != TN_STRING && (raw.at < raw.end || proto->is_external)) {
    from = (elements){raw.at, tn_bytes_left(raw), size, r->file};
    if (proto->is_external) TN_TRY(find_external(r, proto, bytes, &from));
  }
  if (from.bytes % from.item_size || from.bytes / from.item_size != bytes / size)
    return tn_fail(s, TN_DATA_LOSS,
                   "its data does not match its shape: %s%s has %zu elements, and there are %zu (%zu bytes)",
                   tn_dtype_name(dtype), TN_SHAPE_TEXT(shape), bytes / size, from.bytes / from.item_size, from.bytes);
  bool is_shared = from.file && dtype != TN_BOOL && tn_mapping_keeps(from.file->mapping, from.items, bytes);
  if (!is_shared) TN_TRY(tn_onnx_charge(r, bytes));
  *tensor =
      is_shared ? tn_tensor_over(s, dtype, shape, from.items, from.file->mapping) : tn_tensor_new(s, dtype, shape);
  if (!tn_arena_adopt(s, r->kept, *tensor)) return tn_failure(s);
  if (!is_shared) copy_elements(from, *tensor);
  return tn_tensor_seal(s, *tensor);
}

tn_tensor *tn_onnx_read_tensor(tn_onnx_reader *r, tn_bytes bytes) {
  tn_text rest = {.context = r->s->context};
  tn_bytes raw = {bytes.at, bytes.at}, left = bytes;
  tn_field field;
  for (; tn_take_field(&left, &field); bytes = left) {
    if (field.number == RAW_DATA)
      raw = field.bytes;
    else
      tn_text_append(&rest, bytes.at, (size_t)(left.at - bytes.at));
  }
  tn_status status = tn_text_status(r->s, &rest);
  if (bytes.at < bytes.end) status = tn_fail(r->s, TN_DATA_LOSS, "the tensor is cut short or damaged");
  const uint8_t *start = (const uint8_t *)tn_text_string(&rest);
  const TnPb__OnnxTensor *proto = status ? NULL
                                         : tn_proto_unpack(r->s, &r->scratch, &tn_pb__onnx_tensor__descriptor,
                                                           (tn_bytes){start, start + rest.length});
  tn_text_free(&rest);
  tn_tensor *tensor = NULL;
  return proto && make_tensor(r, proto, raw, &tensor) == TN_OK ? tensor : NULL;
}
