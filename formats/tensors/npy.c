/* NumPy's NPY format: a magic string, a version, a Python dict that describes the array, and its bytes. */
#include "formats/tensors/npy.h"
#include "formats/utf8.h"

#include "executor/tensor/half.h"
#include "formats/tensors/element.h"
#include <stdio.h>
#include <tenon/io.h>

#define MAGIC "\x93NUMPY"
#define IS_BIG_ENDIAN (__BYTE_ORDER__ == __ORDER_BIG_ENDIAN__)
enum { MAGIC_LENGTH = 6, HEADER_ALIGNMENT = 64, PIECE_BYTES = 1 << 20 };

static const char kinds[TN_DTYPE_LIMIT] = {
    [TN_FLOAT16] = 'f', [TN_FLOAT32] = 'f', [TN_FLOAT64] = 'f',   [TN_INT8] = 'i',       [TN_INT16] = 'i',
    [TN_INT32] = 'i',   [TN_INT64] = 'i',   [TN_UINT8] = 'u',     [TN_UINT16] = 'u',     [TN_UINT32] = 'u',
    [TN_UINT64] = 'u',  [TN_BOOL] = 'b',    [TN_COMPLEX64] = 'c', [TN_COMPLEX128] = 'c', [TN_STRING] = 'S'};

typedef struct npy_header {
  tn_dtype dtype;
  size_t item_size;
  bool is_unicode, is_swapped, is_column_major;
  int rank;
  int64_t dims[TN_MAX_RANK];
} npy_header;

typedef struct cursor {
  const char *at, *end;
} cursor;

static bool take(cursor *text, const char *word) {
  while (text->at < text->end && (*text->at == ' ' || *text->at == '\n' || *text->at == '\t')) text->at++;
  size_t length = strlen(word);
  if ((size_t)(text->end - text->at) < length || memcmp(text->at, word, length) != 0) return false;
  text->at += length;
  return true;
}

static bool take_quoted(cursor *text, tn_string *string) {
  if (!take(text, "'") && !take(text, "\"")) return false;
  const char *closing = memchr(text->at, text->at[-1], (size_t)(text->end - text->at));
  if (!closing) return false;
  *string = (tn_string){(size_t)(closing - text->at), text->at};
  text->at = closing + 1;
  return true;
}

static bool take_count(cursor *text, int64_t *count) {
  take(text, "");
  const char *first = text->at;
  for (*count = 0; text->at < text->end && tn_is_digit(*text->at); text->at++)
    if (!tn_size_multiply(*count, 10, count) || !tn_size_add(*count, *text->at - '0', count)) return false;
  return text->at > first;
}

static tn_status fail_header(tn_scope *s, const char *part) {
  return tn_fail(s, TN_DATA_LOSS, "the NPY header is damaged: cannot read %s", part);
}

static tn_status read_type(tn_scope *s, cursor *text, npy_header *header) {
  tn_string name;
  if (take(text, "["))
    return tn_fail(s, TN_UNSUPPORTED, "the array has named fields; save each as an array of its own");
  if (!take_quoted(text, &name) || name.length < 2) return fail_header(s, "'descr'");
  cursor type = {name.bytes, name.bytes + name.length};
  header->is_swapped = *type.at == (IS_BIG_ENDIAN ? '<' : '>');
  if (tn_is_among(*type.at, "<>|=")) type.at++;
  char kind = *type.at++;
  if (kind == 'O')
    return tn_fail(s, TN_UNSUPPORTED, "the array holds pickled Python objects; convert it with astype before saving");
  int64_t size;
  header->dtype = TN_NO_DTYPE;
  header->is_unicode = kind == 'U';
  if (kind && take_count(&type, &size) && type.at == type.end &&
      tn_size_multiply(size, header->is_unicode ? 4 : 1, &header->item_size)) {
    for (int dtype = 0; dtype < TN_DTYPE_LIMIT; dtype++)
      if (kinds[dtype] == kind && tn_dtype_sizes[dtype] == size) header->dtype = (tn_dtype)dtype;
    if (kind == 'S' || kind == 'U') header->dtype = TN_STRING;
  }
  if (header->dtype) return TN_OK;
  return tn_fail_word(s, name, "is a NumPy type that no tensor has; convert the array with astype before saving");
}

static tn_status read_shape(tn_scope *s, cursor *text, npy_header *header) {
  if (!take(text, "(")) return fail_header(s, "'shape'");
  header->rank = 0;
  for (bool may_go_on = true; !take(text, ")"); may_go_on = take(text, ",")) {
    if (header->rank == TN_MAX_RANK)
      return tn_fail(s, TN_LIMIT_EXCEEDED, "the array has more than %d dimensions", TN_MAX_RANK);
    if (!may_go_on || !take_count(text, &header->dims[header->rank++])) return fail_header(s, "'shape'");
    take(text, "L"); /* as Python 2 wrote it */
  }
  return TN_OK;
}

static tn_status read_dict(tn_scope *s, cursor text, npy_header *header) {
  bool has_order = false;
  *header = (npy_header){.rank = TN_UNKNOWN};
  if (!take(&text, "{")) return fail_header(s, "its opening brace");
  while (!take(&text, "}")) {
    tn_string key;
    if (!take_quoted(&text, &key) || !take(&text, ":")) return fail_header(s, "a key");
    if (tn_word_is(key, "descr")) {
      TN_TRY(read_type(s, &text, header));
    } else if (tn_word_is(key, "shape")) {
      TN_TRY(read_shape(s, &text, header));
    } else if (tn_word_is(key, "fortran_order")) {
      header->is_column_major = take(&text, "True");
      has_order = header->is_column_major || take(&text, "False");
    } else {
      return fail_header(s, "a key");
    }
    take(&text, ",");
  }
  if (!has_order) return fail_header(s, "'fortran_order'");
  if (!header->dtype) return fail_header(s, "'descr'");
  return header->rank < 0 ? fail_header(s, "'shape'") : TN_OK;
}

static tn_status read_header(tn_scope *s, const tn_file *file, npy_header *header, size_t *data_offset) {
  const uint8_t *bytes = file->bytes;
  if (file->length >= 4 && memcmp(bytes, "PK\3\4", 4) == 0)
    return tn_fail(s, TN_UNSUPPORTED, "this is a zip archive, as numpy.savez writes; unzip it to get the NPY files");
  if (file->length < MAGIC_LENGTH || memcmp(bytes, MAGIC, MAGIC_LENGTH) != 0)
    return tn_fail(s, TN_DATA_LOSS, "this is not an NPY file: it does not start with \\x93NUMPY");
  if (file->length < MAGIC_LENGTH + 6) return tn_fail(s, TN_DATA_LOSS, "the NPY header is cut short");
  int version = bytes[MAGIC_LENGTH];
  if (version < 1 || version > 3) return tn_fail(s, TN_UNSUPPORTED, "NPY version %d is not 1, 2 or 3", version);
  size_t start = MAGIC_LENGTH + 2 + (version == 1 ? 2 : 4), length = 0;
  for (size_t i = start - 1; i >= MAGIC_LENGTH + 2; i--) length = length << 8 | bytes[i];
  if (length > file->length - start) return tn_fail(s, TN_DATA_LOSS, "the NPY header is cut short");
  *data_offset = start + length;
  return read_dict(s, (cursor){(const char *)bytes + start, (const char *)bytes + start + length}, header);
}

/* Gives, for each item of the file in turn, its row-major position. */
typedef struct item_order {
  const npy_header *header;
  size_t position, strides[TN_MAX_RANK];
  int64_t index[TN_MAX_RANK];
} item_order;

static void order_start(item_order *order, const npy_header *header) {
  *order = (item_order){.header = header};
  size_t stride = 1;
  for (int axis = header->rank - 1; axis >= 0; axis--) {
    order->strides[axis] = stride;
    stride *= (size_t)header->dims[axis];
  }
}

static size_t order_next(item_order *order) {
  const npy_header *header = order->header;
  if (!header->is_column_major) return order->position++;
  size_t position = order->position;
  for (int axis = 0; axis < header->rank; axis++) {
    order->position += order->strides[axis];
    if (++order->index[axis] < header->dims[axis]) break;
    order->position -= order->strides[axis] * (size_t)header->dims[axis];
    order->index[axis] = 0;
  }
  return position;
}

static void swap_bytes(uint8_t *bytes, size_t length, size_t width) {
  for (uint8_t *part = bytes; part < bytes + length; part += width)
    for (size_t low = 0, high = width - 1; low < high; low++, high--) {
      uint8_t byte = part[low];
      part[low] = part[high];
      part[high] = byte;
    }
}

static void decode_numbers(const tn_file *file, const uint8_t *items, const npy_header *header, tn_tensor *tensor) {
  size_t size = header->item_size, bytes = tn_tensor_bytes(tensor);
  uint8_t *data = tensor->data;
  item_order order;
  order_start(&order, header);
  for (size_t start = 0; start < bytes; start += PIECE_BYTES) {
    size_t end = TN_MIN(bytes, start + PIECE_BYTES);
    if (header->is_column_major)
      for (size_t at = start; at < end; at += size) memcpy(data + order_next(&order) * size, items + at, size);
    else
      memcpy(data + start, items + start, end - start);
    tn_file_done_with(file, items + start, items + end);
  }
  if (header->is_swapped) swap_bytes(data, bytes, tn_dtype_in(tensor->dtype, TN_COMPLEXES) ? size / 2 : size);
  if (tensor->dtype == TN_BOOL)
    for (size_t i = 0; i < bytes; i++) data[i] = data[i] != 0;
}

static tn_status recode_unicode(tn_scope *s, const npy_header *header, const uint8_t *item, char *utf8,
                                size_t *length) {
  *length = 0;
  for (size_t at = 0; at < header->item_size; at += sizeof(uint32_t)) {
    uint32_t code;
    memcpy(&code, item + at, sizeof code);
    if (header->is_swapped) code = __builtin_bswap32(code);
    size_t added = tn_utf8_encode(code, utf8 + *length);
    if (!added) return tn_fail(s, TN_DATA_LOSS, "a string holds U+%X, which is not a character", code);
    *length += added;
  }
  return TN_OK;
}

/* `utf8` has as much room as the items, which is enough for any text. */
static tn_status decode_strings(tn_scope *s, const uint8_t *items, const npy_header *header, char *utf8,
                                tn_tensor *tensor) {
  item_order order;
  order_start(&order, header);
  for (size_t i = 0; i < tensor->count; i++) {
    size_t offset = i * header->item_size;
    tn_string string = {header->item_size, (utf8 ? utf8 : (const char *)items) + offset};
    if (utf8) TN_TRY(recode_unicode(s, header, items + offset, utf8 + offset, &string.length));
    while (string.length > 0 && string.bytes[string.length - 1] == '\0') string.length--;
    ((tn_string *)tensor->data)[order_next(&order)] = string;
  }
  return TN_OK;
}

tn_tensor *tn_npy_decode(tn_scope *s, const tn_file *file) {
  npy_header header = {0};
  size_t offset = 0;
  if (read_header(s, file, &header, &offset) != TN_OK) return NULL;
  tn_shape shape = {header.rank, header.dims};
  size_t bytes = header.item_size;
  for (int i = 0; i < shape.rank; i++)
    if (!tn_size_multiply(bytes, shape.dims[i], &bytes)) bytes = SIZE_MAX;
  if (bytes > file->length - offset) {
    tn_fail(s, TN_DATA_LOSS, "the NPY file is cut short: %zu bytes are too few for a %s array of shape %s",
            file->length - offset, tn_dtype_name(header.dtype), TN_SHAPE_TEXT(shape));
    return NULL;
  }
  char *utf8 = NULL;
  if (header.is_unicode && !(utf8 = tn_allocate(s, bytes, 1))) return NULL;
  tn_tensor *tensor = tn_tensor_new(s, header.dtype, shape);
  tn_status status = TN_OK;
  if (tensor && header.dtype == TN_STRING)
    status = decode_strings(s, file->bytes + offset, &header, utf8, tensor);
  else if (tensor)
    decode_numbers(file, file->bytes + offset, &header, tensor);
  tensor = tn_element_finish(s, tensor, status);
  tn_free(s->context, utf8);
  return tensor;
}

tn_tensor *tn_npy_parse(tn_scope *s, const void *bytes, size_t length) {
  if (!s || (!bytes && length)) {
    tn_fail_null(s, "the NPY data");
    return NULL;
  }
  return tn_npy_decode(s, &(tn_file){.bytes = bytes, .length = length});
}

static tn_status write_header(tn_scope *s, tn_file_writer *writer, char kind, size_t item_size, tn_shape shape) {
  enum { START = MAGIC_LENGTH + 4 };
  char header[256 + 24 * TN_MAX_RANK] = MAGIC "\1";
  char order = IS_BIG_ENDIAN ? '>' : '<';
  if (item_size == 1 || kind == 'S') order = '|';
  int length = START;
  length += sprintf(header + length, "{'descr': '%c%c%zu', 'fortran_order': False, 'shape': (", order, kind, item_size);
  for (int i = 0; i < shape.rank; i++)
    length += sprintf(header + length, i ? ", %lld" : "%lld", (long long)shape.dims[i]);
  length += sprintf(header + length, shape.rank == 1 ? ",), }" : "), }");
  while ((length + 1) % HEADER_ALIGNMENT) header[length++] = ' ';
  header[length++] = '\n';
  header[START - 2] = (char)((length - START) & 0xff);
  header[START - 1] = (char)((length - START) >> 8);
  return tn_file_append(s, writer, header, (size_t)length);
}

/* Strings and bfloat16 are not stored as the tensor holds them. */
static tn_status write_converted(tn_scope *s, tn_file_writer *writer, const tn_tensor *tensor, size_t item_size) {
  size_t room = TN_MAX(1, TN_MIN(tensor->count, PIECE_BYTES / item_size));
  char *piece = tn_allocate(s, room, item_size);
  tn_status status = piece ? TN_OK : tn_failure(s);
  for (size_t first = 0; first < tensor->count && status == TN_OK; first += room) {
    size_t count = TN_MIN(room, tensor->count - first);
    memset(piece, 0, count * item_size);
    for (size_t i = 0; i < count; i++) {
      if (tensor->dtype == TN_BFLOAT16) {
        ((float *)piece)[i] = tn_bfloat16_to_float(((const uint16_t *)tensor->data)[first + i]);
      } else {
        tn_string string = ((const tn_string *)tensor->data)[first + i];
        if (string.length) memcpy(piece + i * item_size, string.bytes, string.length);
      }
    }
    status = tn_file_append(s, writer, piece, count * item_size);
  }
  tn_free(s->context, piece);
  return status;
}

static tn_status write_array(tn_scope *s, tn_file_writer *writer, const tn_tensor *tensor) {
  tn_dtype stored = tensor->dtype == TN_BFLOAT16 ? TN_FLOAT32 : tensor->dtype;
  size_t item_size = stored == TN_STRING ? 1 : tn_dtype_sizes[stored];
  for (size_t i = 0; stored == TN_STRING && i < tensor->count; i++)
    item_size = TN_MAX(item_size, ((const tn_string *)tensor->data)[i].length);
  TN_TRY(write_header(s, writer, kinds[stored], item_size, tensor->shape));
  if (stored == TN_STRING || stored != tensor->dtype) return write_converted(s, writer, tensor, item_size);
  return tn_file_append(s, writer, tensor->data, tn_tensor_bytes(tensor));
}

tn_status tn_npy_save(tn_scope *s, const tn_tensor *tensor, const char *path) {
  if (!s || !tensor || !path) return tn_fail_null(s, tensor ? "the path" : "the tensor to save");
  if (!tensor->data) return tn_fail(s, TN_INVALID_ARGUMENT, "cannot save '%s': the tensor has no data", path);
  if (tn_dtype_in(tensor->dtype, TN_OPAQUES))
    return tn_fail(s, TN_UNSUPPORTED, "cannot save '%s': NPY has no type for a %s", path, tn_dtype_name(tensor->dtype));
  tn_file_writer writer;
  TN_TRY(tn_file_begin(s, path, &writer));
  return tn_file_end(s, &writer, write_array(s, &writer, tensor));
}
