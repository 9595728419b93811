#include "callbacks/stream/partial.h"
#include <inttypes.h>
#include <string.h>

enum { REFERENCE_OFFSET = 100, QINT8 = 11, QUINT8 = 12, QINT32 = 13, QINT16 = 15, QUINT16 = 16 };

/* A quantized type is taken as the integers that it holds. */
static tn_dtype dtype_of(int number) {
  if (number > REFERENCE_OFFSET) number -= REFERENCE_OFFSET;
  switch (number) {
  case QINT8: return TN_INT8;
  case QUINT8: return TN_UINT8;
  case QINT32: return TN_INT32;
  case QINT16: return TN_INT16;
  case QUINT16: return TN_UINT16;
  default: return number > 0 && number <= TN_UINT64 && tn_dtype_size((tn_dtype)number) ? (tn_dtype)number : TN_NO_DTYPE;
  }
}

static bool has_elements(tn_dtype dtype) { return dtype != TN_NO_DTYPE && dtype != TN_RESOURCE && dtype != TN_VARIANT; }

static tn_shape shape_of(const tn_partial *partial) { return (tn_shape){partial->rank, partial->dims}; }

static tn_status fail_size(tn_intake *intake, const tn_partial *partial, const char *comparison) {
  char shape[128];
  return tn_fail(intake->s, TN_DATA_LOSS, "it has %s elements than a %s tensor of shape %s", comparison,
                 tn_dtype_name(partial->dtype), tn_shape_format(shape_of(partial), shape, sizeof shape));
}

static tn_status read_layout(tn_intake *intake, const TnStream__Tensor *piece, tn_partial *layout) {
  size_t rank = piece->n_shape ? piece->shape[0]->n_dim : 0;
  if (piece->n_shape > 1) return tn_fail(intake->s, TN_DATA_LOSS, "it has %zu shapes", piece->n_shape);
  if (rank > TN_MAX_RANK)
    return tn_fail(intake->s, TN_LIMIT_EXCEEDED, "its rank is %zu, and the limit is %d", rank, TN_MAX_RANK);
  *layout = (tn_partial){true, piece->dtype, dtype_of(piece->dtype), .rank = (int)rank};
  size_t bytes = has_elements(layout->dtype) ? tn_dtype_size(layout->dtype) : 0;
  for (size_t i = 0; i < rank; i++) {
    int64_t size = layout->dims[i] = piece->shape[0]->dim[i]->size;
    if (size < 0) return tn_fail(intake->s, TN_DATA_LOSS, "it has a dimension of %" PRId64, size);
    if (__builtin_mul_overflow(bytes, size, &bytes)) bytes = SIZE_MAX;
  }
  layout->total_bytes = bytes;
  if (bytes <= intake->options.max_held_bytes) return TN_OK;
  char shape[128];
  return tn_fail(intake->s, TN_LIMIT_EXCEEDED, "a %s tensor of shape %s passes the limit of %zu bytes (max_held_bytes)",
                 tn_dtype_name(layout->dtype), tn_shape_format(shape_of(layout), shape, sizeof shape),
                 intake->options.max_held_bytes);
}

static tn_status add_strings(tn_intake *intake, tn_partial *partial, const TnStream__Tensor *piece) {
  if (piece->content.len) return tn_fail(intake->s, TN_UNSUPPORTED, "its strings are not in string_val");
  size_t bytes = piece->n_strings * sizeof(tn_string), length = 0;
  if (bytes > partial->total_bytes - partial->elements.length) return fail_size(intake, partial, "more");
  for (size_t i = 0; i < piece->n_strings; i++) length += piece->strings[i].len;
  tn_string *strings = (void *)tn_held_extend(intake, &partial->elements, bytes, partial->total_bytes);
  /* The text's size is not known ahead, so it grows by no more than an eighth. */
  size_t most = partial->text.length + partial->text.length / 8;
  char *text = strings ? tn_held_extend(intake, &partial->text, length, most) : NULL;
  if (!text) return tn_stream_failure(intake->s);
  for (size_t i = 0; i < piece->n_strings; text += strings[i++].length) {
    strings[i].length = piece->strings[i].len;
    if (strings[i].length) memcpy(text, piece->strings[i].data, strings[i].length);
  }
  return TN_OK;
}

/* TensorFlow's debug ops never use these lists, but its Python helpers do for small tensors. An element is the low
 * bytes of an item, and the last item stands for all that are missing. */
static tn_status add_listed(tn_intake *intake, tn_partial *partial, const TnStream__Tensor *piece) {
  const struct {
    tn_dtype dtype;
    const void *items;
    size_t count, stride;
  } lists[] = {{TN_FLOAT32, piece->floats, piece->n_floats, 4},
               {TN_FLOAT64, piece->doubles, piece->n_doubles, 8},
               {TN_COMPLEX64, piece->complex_floats, piece->n_complex_floats / 2, 8},
               {TN_COMPLEX128, piece->complex_doubles, piece->n_complex_doubles / 2, 16},
               {TN_INT64, piece->longs, piece->n_longs, 8},
               {TN_UINT32, piece->unsigned_ints, piece->n_unsigned_ints, 4},
               {TN_UINT64, piece->unsigned_longs, piece->n_unsigned_longs, 8},
               {TN_BOOL, piece->bools, piece->n_bools, 4},
               {TN_FLOAT16, piece->halves, piece->n_halves, 4},
               {TN_BFLOAT16, piece->halves, piece->n_halves, 4},
               {partial->dtype, piece->ints, piece->n_ints, 4}},
    *list = lists;
  while (list->dtype != partial->dtype) list++;
  if (!list->count) return TN_OK;
  size_t size = tn_dtype_size(partial->dtype), count = partial->total_bytes / size;
  /* A few bytes must not stand for gigabytes. */
  if (count > list->count && partial->total_bytes > intake->options.max_message_bytes)
    return fail_size(intake, partial, "fewer");
  char *elements = tn_held_extend(intake, &partial->elements, partial->total_bytes, partial->total_bytes);
  if (!elements) return tn_stream_failure(intake->s);
  for (size_t i = 0; i < count; i++)
    memcpy(elements + i * size, (const char *)list->items + TN_MIN(i, list->count - 1) * list->stride, size);
  return TN_OK;
}

tn_status tn_partial_add(tn_intake *intake, tn_partial *partial, const TnStream__Tensor *piece, bool is_only_piece) {
  tn_partial layout = {0};
  TN_TRY(read_layout(intake, piece, &layout));
  if (!partial->has_started) {
    *partial = layout;
    tn_held_reuse(intake, &partial->elements, partial->total_bytes);
  } else if (layout.type_number != partial->type_number || layout.rank != partial->rank ||
             memcmp(layout.dims, partial->dims, sizeof layout.dims) != 0) {
    return tn_fail(intake->s, TN_DATA_LOSS, "its pieces differ in type or shape");
  }
  if (!has_elements(partial->dtype)) return TN_OK;
  if (partial->dtype == TN_STRING) return add_strings(intake, partial, piece);
  if (is_only_piece && !piece->content.len) return add_listed(intake, partial, piece);
  if (piece->content.len > partial->total_bytes - partial->elements.length) return fail_size(intake, partial, "more");
  return tn_held_append(intake, &partial->elements, piece->content.data, piece->content.len, partial->total_bytes);
}

tn_status tn_partial_finish(tn_intake *intake, tn_partial *partial, tn_tensor **tensor) {
  tn_scope *s = intake->s;
  tn_dtype dtype = partial->dtype;
  tn_held *elements = &partial->elements;
  *tensor = NULL;
  if (dtype == TN_NO_DTYPE) return TN_OK;
  if (!elements->length) {
    bool is_empty = has_elements(dtype) && !partial->total_bytes;
    *tensor = is_empty ? tn_tensor_copy(s, dtype, shape_of(partial), NULL)
                       : tn_tensor_spec(s, dtype, shape_of(partial), NULL);
  } else if (elements->length != partial->total_bytes) {
    return fail_size(intake, partial, "fewer");
  } else if (dtype == TN_STRING) {
    tn_string *strings = (void *)elements->bytes;
    const char *text = partial->text.bytes;
    for (size_t i = 0; i < elements->length / sizeof *strings; text += strings[i++].length) strings[i].bytes = text;
    *tensor = tn_tensor_copy(s, dtype, shape_of(partial), strings);
  } else {
    *tensor = tn_held_to_tensor(intake, elements, dtype, shape_of(partial));
  }
  tn_partial_free(intake, partial);
  return *tensor ? TN_OK : tn_stream_failure(s);
}

void tn_partial_free(tn_intake *intake, tn_partial *partial) {
  tn_held_free(intake, &partial->elements);
  tn_held_free(intake, &partial->text);
}
