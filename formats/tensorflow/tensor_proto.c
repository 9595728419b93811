#include "formats/tensorflow/tensor_proto.h"
#include "executor/tensor/elements.h"
#include "executor/tensor/mapping.h"
#include <string.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "files hold elements in little-endian order");

enum { REFERENCE_OFFSET = 100, LEAST_SHARED_BYTES = 256 };

tn_dtype tn_dtype_from_proto(int number) {
  /* A quantised type is read as the integers that it holds. */
  static const tn_dtype twins[] = {[11] = TN_INT8, [12] = TN_UINT8, [13] = TN_INT32, [15] = TN_INT16, [16] = TN_UINT16};
  tn_dtype dtype = (tn_dtype)(number > REFERENCE_OFFSET ? number - REFERENCE_OFFSET : number);
  if ((unsigned)dtype < TN_COUNT_OF(twins) && twins[dtype]) return twins[dtype];
  return tn_dtype_in(dtype, TN_ALL_DTYPES) ? dtype : TN_NO_DTYPE;
}

static tn_status read_shape(tn_scope *s, const TnPb__Shape *proto, int64_t dims[TN_MAX_RANK], tn_shape *shape) {
  *shape = proto && proto->unknown_rank ? TN_ANY_SHAPE : TN_SCALAR;
  if (!proto || proto->unknown_rank) return TN_OK;
  if (proto->n_dim > (size_t)s->context->options.max_rank)
    return tn_fail(s, TN_LIMIT_EXCEEDED, "a shape has rank %zu, and the limit is %d (max_rank)", proto->n_dim,
                   s->context->options.max_rank);
  for (size_t i = 0; i < proto->n_dim; i++) dims[i] = TN_MAX(proto->dim[i]->size, TN_UNKNOWN);
  *shape = (tn_shape){(int)proto->n_dim, dims};
  return TN_OK;
}

tn_status tn_shape_from_proto(tn_scope *s, tn_arena *arena, const TnPb__Shape *proto, tn_shape *shape) {
  int64_t dims[TN_MAX_RANK];
  tn_shape read;
  TN_TRY(read_shape(s, proto, dims, &read));
  *shape = (tn_shape){read.rank, NULL};
  if (read.rank <= 0) return TN_OK;
  shape->dims = tn_arena_copy(s, arena, dims, (size_t)read.rank, sizeof *dims);
  return shape->dims ? TN_OK : tn_failure(s);
}

TnPb__Shape *tn_shape_to_proto(tn_scope *s, tn_arena *arena, tn_shape shape) {
  TnPb__Shape *proto = TN_PROTO_NEW(s, arena, shape);
  if (!proto) return NULL;
  proto->unknown_rank = shape.rank < 0;
  proto->n_dim = (size_t)TN_MAX(shape.rank, 0);
  proto->dim = TN_PROTO_NEW_LIST(s, arena, dim, proto->n_dim);
  if (!proto->dim) return NULL;
  for (size_t i = 0; i < proto->n_dim; i++) proto->dim[i]->size = shape.dims[i];
  return proto;
}

/* The list that holds a plain type's values. An element is the low bytes of an item. */
typedef struct value_list {
  const void *items;
  size_t count, item_size;
} value_list;

static value_list list_for(const TnPb__Tensor *proto, tn_dtype dtype) {
  switch (dtype) {
  case TN_FLOAT32: return (value_list){proto->float_val, proto->n_float_val, 4};
  case TN_FLOAT64: return (value_list){proto->double_val, proto->n_double_val, 8};
  case TN_COMPLEX64: return (value_list){proto->scomplex_val, proto->n_scomplex_val / 2, 8};
  case TN_COMPLEX128: return (value_list){proto->dcomplex_val, proto->n_dcomplex_val / 2, 16};
  case TN_INT64: return (value_list){proto->int64_val, proto->n_int64_val, 8};
  case TN_UINT32: return (value_list){proto->uint32_val, proto->n_uint32_val, 4};
  case TN_UINT64: return (value_list){proto->uint64_val, proto->n_uint64_val, 8};
  case TN_BOOL: return (value_list){proto->bool_val, proto->n_bool_val, sizeof(protobuf_c_boolean)};
  case TN_FLOAT16:
  case TN_BFLOAT16: return (value_list){proto->half_val, proto->n_half_val, 4};
  default: return (value_list){proto->int_val, proto->n_int_val, 4};
  }
}

/* Fills a tensor from a list whose last value stands for all that it lacks. */
static void spread(value_list list, tn_tensor *tensor) {
  size_t size = tn_dtype_sizes[tensor->dtype], given = TN_MIN(list.count, tensor->count);
  uint8_t *data = tensor->data;
  if (given == 0) {
    memset(data, 0, tn_tensor_bytes(tensor));
    return;
  }
  if (list.item_size == size)
    memcpy(data, list.items, given * size);
  else
    for (size_t i = 0; i < given; i++) memcpy(data + i * size, (const char *)list.items + i * list.item_size, size);

  uint8_t *last = data + (given - 1) * size;
  tn_repeat_bytes(last, (tensor->count - given + 1) * size, last, size);
  if (tensor->dtype == TN_BOOL)
    for (size_t i = 0; i < tensor->count; i++) data[i] = data[i] != 0;
}

static tn_tensor *plain_tensor(tn_scope *s, const TnPb__Tensor *proto, tn_dtype dtype, tn_shape shape, size_t count,
                               const void *owner) {
  size_t size = tn_dtype_sizes[dtype], length = proto->tensor_content.len;
  if (length && (length % size || length / size != count)) {
    tn_fail(s, TN_DATA_LOSS, "a tensor of type %s and shape %s has %zu bytes of content", tn_dtype_name(dtype),
            TN_SHAPE_TEXT(shape), length);
    return NULL;
  }
  value_list list = length ? (value_list){proto->tensor_content.data, count, size} : list_for(proto, dtype);
  bool may_share = tn_object_as(owner, &tn_mapping_class) ||
                   (owner && count * size >= LEAST_SHARED_BYTES && (uintptr_t)list.items % TN_ALIGNMENT == 0);
  if (may_share && dtype != TN_BOOL && list.item_size == size && list.count == count)
    return tn_tensor_over(s, dtype, shape, list.items, owner);
  tn_tensor *tensor = NULL;
  if (owner && dtype != TN_BOOL && list.count <= 1 &&
      tn_tensor_repeating(s, dtype, shape, count, list.count ? list.items : (char[16]){0}, &tensor))
    return NULL;
  if (tensor) return tensor;
  tensor = tn_tensor_new(s, dtype, shape);
  if (tensor) spread(list, tensor);
  return tensor;
}

/* Content holds all the lengths, then all the bytes. */
static bool split_content(ProtobufCBinaryData content, tn_string *strings, size_t count) {
  tn_bytes bytes = {content.data, content.data + content.len}, taken;
  for (size_t i = 0; i < count; i++) {
    uint64_t length;
    if (!tn_take_varint(&bytes, &length)) return false;
    strings[i].length = length;
  }
  for (size_t i = 0; i < count; i++) {
    if (!tn_take_bytes(&bytes, strings[i].length, &taken)) return false;
    strings[i].bytes = (const char *)taken.at;
  }
  return bytes.at == bytes.end;
}

static tn_status refuse_strings(tn_scope *s, size_t count) {
  return tn_fail(s, TN_DATA_LOSS, "a tensor's content does not hold the %zu strings of its shape", count);
}

static tn_tensor *string_tensor(tn_scope *s, const TnPb__Tensor *proto, tn_shape shape, size_t count) {
  size_t length = proto->tensor_content.len;
  if (length && length < count) {
    refuse_strings(s, count);
    return NULL;
  }
  tn_tensor *tensor = tn_tensor_new(s, TN_STRING, shape);
  if (!tensor) return NULL;
  tn_string *strings = tensor->data;
  for (size_t i = 0; !length && proto->n_string_val && i < count; i++) {
    ProtobufCBinaryData value = proto->string_val[TN_MIN(i, proto->n_string_val - 1)];
    strings[i] = (tn_string){value.len, (const char *)value.data};
  }
  bool is_whole = !length || split_content(proto->tensor_content, strings, count);
  if ((is_whole ? tn_tensor_seal(s, tensor) : refuse_strings(s, count)) == TN_OK) return tensor;
  tn_release(tensor);
  return NULL;
}

tn_tensor *tn_tensor_from_proto(tn_scope *s, const TnPb__Tensor *proto, const void *owner) {
  tn_dtype dtype = proto ? tn_dtype_from_proto((int)proto->dtype) : TN_NO_DTYPE;
  if (!tn_dtype_in(dtype, TN_PLAIN | TN_DTYPE_BIT(TN_STRING))) {
    tn_fail(s, TN_UNSUPPORTED, "a stored tensor has type number %d, which is not supported",
            proto ? (int)proto->dtype : 0);
    return NULL;
  }
  int64_t dims[TN_MAX_RANK];
  tn_shape shape;
  if (read_shape(s, proto->tensor_shape, dims, &shape) != TN_OK) return NULL;
  if (!tn_shape_is_known(shape)) {
    tn_fail(s, TN_DATA_LOSS, "a stored tensor has the unknown shape %s", TN_SHAPE_TEXT(shape));
    return NULL;
  }
  size_t count = 1;
  for (int i = 0; i < shape.rank; i++)
    if (!tn_size_multiply(count, dims[i], &count)) count = SIZE_MAX; /* refused when the tensor is made */
  return dtype == TN_STRING ? string_tensor(s, proto, shape, count)
                            : plain_tensor(s, proto, dtype, shape, count, owner);
}

TnPb__Tensor *tn_tensor_to_proto(tn_scope *s, tn_arena *arena, const tn_tensor *tensor) {
  TnPb__Tensor *proto = tn_mapped_verify(s, tensor) ? NULL : TN_PROTO_NEW(s, arena, tensor);
  if (!proto) return NULL;
  proto->dtype = (TnPb__DataType)tensor->dtype;
  proto->tensor_shape = tn_shape_to_proto(s, arena, tensor->shape);
  if (!proto->tensor_shape) return NULL;
  if (tn_dtype_in(tensor->dtype, TN_PLAIN))
    proto->tensor_content = (ProtobufCBinaryData){tn_tensor_bytes(tensor), tensor->data};
  if (tensor->dtype != TN_STRING) return proto;

  proto->n_string_val = tensor->count;
  proto->string_val = tn_arena_allocate(s, arena, tensor->count, sizeof *proto->string_val);
  if (!proto->string_val) return NULL;
  const tn_string *strings = tensor->data;
  for (size_t i = 0; i < tensor->count; i++)
    proto->string_val[i] = (ProtobufCBinaryData){strings[i].length, (uint8_t *)strings[i].bytes};
  return proto;
}
