#include "formats/tensorflow/checkpoint.h"
#include "formats/crc32c.h"
#include "formats/file.h"
#include "formats/tensorflow/saved_model.pb-c.h"
#include "formats/tensorflow/sorted_table.h"
#include "formats/tensorflow/tensor_proto.h"
#include "formats/tensorflow/versions.h"
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define LFS_POINTER "version https://git-lfs"
#define LFS_ADVICE "is a Git LFS pointer, not the file itself. Run `git lfs pull` to fetch it"

struct tn_checkpoint {
  const tn_context *context;
  tn_arena arena;
  const char *prefix;
  tn_table_rows rows;
  bool *was_read; /* for each row */
  int shard_count;

  /* The shard that is open: */
  int shard, descriptor;
  uint64_t shard_size;
  tn_mapping *mapping; /* NULL unless it is large */
  tn_text shard_path;
};

void tn_checkpoint_close(tn_checkpoint *c) {
  if (!c) return;
  if (c->descriptor >= 0) close(c->descriptor);
  tn_release(c->mapping);
  tn_text_free(&c->shard_path);
  tn_free(c->context, c->rows.items);
  tn_arena_free(c->context, &c->arena);
  tn_free(c->context, c);
}

/* A pipe or a device in a model's folder would block, or never end. */
static tn_status require_regular_file(tn_scope *s, const char *path, uint64_t *size) {
  struct stat facts;
  if (stat(path, &facts) != 0) return tn_file_fail(s, "read the checkpoint file", path);
  *size = (uint64_t)facts.st_size;
  return S_ISREG(facts.st_mode) ? TN_OK : tn_fail(s, TN_IO_ERROR, "the checkpoint's '%s' is not a regular file", path);
}

static tn_status read_rows(tn_scope *s, tn_checkpoint *c, const tn_file *file) {
  if (file->length >= strlen(LFS_POINTER) && !memcmp(file->bytes, LFS_POINTER, strlen(LFS_POINTER)))
    return tn_fail(s, TN_DATA_LOSS, "it " LFS_ADVICE);
  TN_TRY(tn_sorted_table_read(s, (tn_bytes){file->bytes, file->bytes + file->length}, &c->arena, &c->rows));
  if (!c->rows.count || c->rows.items[0].key.length) return tn_fail(s, TN_DATA_LOSS, "it has no header");
  const TnPb__BundleHeader *header =
      tn_proto_unpack(s, &c->arena, &tn_pb__bundle_header__descriptor, c->rows.items[0].value);
  c->was_read = header ? tn_arena_zeroed(s, &c->arena, c->rows.count, sizeof *c->was_read) : NULL;
  if (!c->was_read) return tn_failure(s);
  TN_TRY(tn_check_consumer(s, header->version, TN_CHECKPOINT_CONSUMER));
  c->shard_count = header->num_shards;
  return header->endianness ? tn_fail(s, TN_UNSUPPORTED, "it was written on a big-endian machine") : TN_OK;
}

static tn_status read_index(tn_scope *s, tn_checkpoint *c, const char *prefix) {
  c->prefix = tn_arena_text(s, &c->arena, prefix, strlen(prefix));
  const char *path = c->prefix ? tn_arena_printf(s, &c->arena, "%s.index", prefix) : NULL;
  if (!path) return tn_failure(s);
  uint64_t size;
  tn_file file;
  TN_TRY(require_regular_file(s, path, &size));
  TN_TRY(tn_file_open(s, path, &file));
  tn_status status = read_rows(s, c, &file);
  tn_file_close(s->context, &file);
  return status == TN_OK ? TN_OK : tn_fail_within(s, "checkpoint index '%s'", path);
}

tn_checkpoint *tn_checkpoint_open(tn_scope *s, const char *prefix) {
  tn_checkpoint *c = tn_allocate(s, 1, sizeof *c);
  if (!c) return NULL;
  *c = (tn_checkpoint){.context = s->context, .descriptor = -1, .shard_path = {.context = s->context}};
  if (read_index(s, c, prefix) == TN_OK) return c;
  tn_checkpoint_close(c);
  return NULL;
}

static tn_status open_shard(tn_scope *s, tn_checkpoint *c, int shard) {
  if (c->descriptor >= 0 && c->shard == shard) return TN_OK;
  if (c->descriptor >= 0) close(c->descriptor);
  tn_release(c->mapping);
  c->mapping = NULL;
  c->descriptor = -1;
  c->shard = shard;
  c->shard_path.length = 0;
  tn_text_printf(&c->shard_path, "%s.data-%05d-of-%05d", c->prefix, shard, c->shard_count);
  TN_TRY(tn_text_status(s, &c->shard_path));
  TN_TRY(require_regular_file(s, c->shard_path.bytes, &c->shard_size));
  c->descriptor = open(c->shard_path.bytes, O_RDONLY | O_CLOEXEC);
  struct stat facts;
  if (c->descriptor < 0 || fstat(c->descriptor, &facts) != 0)
    return tn_file_fail(s, "read the checkpoint file", c->shard_path.bytes);
  c->shard_size = (uint64_t)facts.st_size;
  if (c->shard_size < TN_LEAST_KEPT_FILE) return TN_OK;
  return tn_mapping_open(s, c->shard_path.bytes, c->descriptor, &facts, &c->mapping);
}

static tn_status refuse_shard(tn_scope *s, const tn_checkpoint *c, const char *fault) {
  char start[sizeof LFS_POINTER] = "";
  if (pread(c->descriptor, start, sizeof start - 1, 0) > 0 && !strcmp(start, LFS_POINTER))
    return tn_fail(s, TN_DATA_LOSS, "the checkpoint shard '%s' " LFS_ADVICE, c->shard_path.bytes);
  return tn_fail(s, TN_DATA_LOSS, "the checkpoint shard '%s' is %s", c->shard_path.bytes, fault);
}

static tn_status read_bytes(tn_scope *s, const tn_checkpoint *c, const TnPb__BundleEntry *entry, void *bytes) {
  for (int64_t done = 0; done < entry->size;) {
    ssize_t got = pread(c->descriptor, (char *)bytes + done, (size_t)(entry->size - done), entry->offset + done);
    if (got == 0) return refuse_shard(s, c, "cut short");
    if (got < 0 && errno != EINTR) return tn_file_fail(s, "read the checkpoint file", c->shard_path.bytes);
    if (got > 0) done += got;
  }
  return TN_OK;
}

/* Strings are stored as their lengths, a checksum of those, then their bytes. The entry's own checksum covers the
 * lengths as 32-bit numbers, and then all that follows them. */
static uint32_t checksum_of_lengths(const tn_string *strings, size_t count) {
  uint32_t crc = 0;
  for (size_t i = 0; i < count; i++) crc = tn_crc32c(crc, &strings[i].length, strings[i].length > UINT32_MAX ? 8 : 4);
  return crc;
}

static bool split_strings(tn_bytes bytes, tn_string *strings, size_t count, uint32_t *crc) {
  uint64_t number;
  for (size_t i = 0; i < count; i++) {
    if (!tn_take_varint(&bytes, &number)) return false;
    strings[i].length = number;
  }
  *crc = tn_crc32c(checksum_of_lengths(strings, count), bytes.at, tn_bytes_left(bytes));
  if (!tn_take_fixed(&bytes, 4, &number)) return false;
  for (size_t i = 0; i < count; i++) {
    tn_bytes taken;
    if (!tn_take_bytes(&bytes, strings[i].length, &taken)) return false;
    strings[i].bytes = (const char *)taken.at;
  }
  return true;
}

static tn_status fill_tensor(tn_scope *s, tn_checkpoint *c, const TnPb__BundleEntry *entry, tn_tensor *tensor) {
  bool is_text = tensor->dtype == TN_STRING, is_whole = true;
  uint8_t *bytes = is_text ? tn_allocate(s, (size_t)entry->size, 1) : tensor->data;
  if (!bytes) return tn_failure(s);
  tn_status status = read_bytes(s, c, entry, bytes);
  uint32_t crc = 0;
  if (status == TN_OK && is_text)
    is_whole = split_strings((tn_bytes){bytes, bytes + entry->size}, tensor->data, tensor->count, &crc);
  else if (status == TN_OK)
    crc = tn_crc32c(0, bytes, (size_t)entry->size);
  if (status == TN_OK && (!is_whole || tn_crc32c_mask(crc) != entry->crc32c))
    status = refuse_shard(s, c, "damaged: a checksum is wrong");
  for (size_t i = 0; status == TN_OK && tensor->dtype == TN_BOOL && i < tensor->count; i++) bytes[i] = bytes[i] != 0;
  if (status == TN_OK) status = tn_tensor_seal(s, tensor);
  if (is_text) tn_free(s->context, bytes);
  return status;
}

static tn_status refuse_entry(tn_scope *s, const tn_checkpoint *c, const char *fault) {
  return tn_fail(s, TN_DATA_LOSS, "the checkpoint index '%s.index' is damaged: %s", c->prefix, fault);
}

static bool is_readable(tn_dtype dtype) { return tn_dtype_in(dtype, TN_PLAIN | TN_DTYPE_BIT(TN_STRING)); }

static size_t count_of(tn_shape shape) {
  size_t count = 1;
  for (int i = 0; i < shape.rank; i++)
    if (!tn_size_multiply(count, shape.dims[i], &count)) count = SIZE_MAX;
  return count;
}

/* Refuses an entry that its shard cannot hold before anything is allocated for it. */
static tn_status locate_entry(tn_scope *s, tn_checkpoint *c, const TnPb__BundleEntry *entry, tn_shape *shape) {
  tn_dtype dtype = tn_dtype_from_proto((int)entry->dtype);
  if (!is_readable(dtype))
    return tn_fail(s, TN_UNSUPPORTED, "its entry in the checkpoint has the unsupported type %d", (int)entry->dtype);
  TN_TRY(tn_shape_from_proto(s, &c->arena, entry->shape, shape));
  if (!tn_shape_is_known(*shape) || entry->offset < 0 || entry->size < 0 || entry->shard_id < 0 ||
      entry->shard_id >= c->shard_count)
    return refuse_entry(s, c, "an entry has a bad shape or place");
  size_t count = count_of(*shape), size = (size_t)entry->size;
  if (dtype == TN_STRING ? size < count : size % tn_dtype_sizes[dtype] || size / tn_dtype_sizes[dtype] != count)
    return refuse_entry(s, c, "an entry's size does not fit its shape");
  TN_TRY(open_shard(s, c, entry->shard_id));
  return (uint64_t)entry->offset + size <= c->shard_size ? TN_OK : refuse_shard(s, c, "cut short");
}

static tn_status verify_mapped(tn_scope *s, const tn_checkpoint *c, const TnPb__BundleEntry *entry) {
  enum { STEP = 4 << 20 };
  uint32_t crc = 0;
  for (int64_t done = 0; done < entry->size; done += STEP) {
    const uint8_t *bytes = c->mapping->bytes + entry->offset + done;
    size_t length = (size_t)TN_MIN(entry->size - done, (int64_t)STEP);
    crc = tn_crc32c(crc, bytes, length);
    tn_mapping_give_back(c->mapping, bytes, bytes + length);
  }
  return tn_crc32c_mask(crc) == entry->crc32c ? TN_OK : refuse_shard(s, c, "damaged: a checksum is wrong");
}

static tn_tensor *read_stored(tn_scope *s, tn_checkpoint *c, const TnPb__BundleEntry *entry) {
  tn_shape shape = TN_SCALAR;
  if (locate_entry(s, c, entry, &shape) != TN_OK) return NULL;
  tn_dtype dtype = tn_dtype_from_proto((int)entry->dtype);
  const uint8_t *mapped = c->mapping && tn_dtype_in(dtype, TN_NUMBERS) ? c->mapping->bytes + entry->offset : NULL;
  bool may_stay = s->context->options.flags & TN_CONTEXT_MAPS_FILES;
  if (may_stay && mapped && tn_mapping_keeps(c->mapping, mapped, (size_t)entry->size))
    return verify_mapped(s, c, entry) == TN_OK ? tn_tensor_over(s, dtype, shape, mapped, c->mapping) : NULL;
  tn_tensor *tensor = tn_tensor_new(s, dtype, shape);
  if (!tensor || fill_tensor(s, c, entry, tensor) == TN_OK) return tensor;
  tn_release(tensor);
  return NULL;
}

static int compare_with_row(const void *key, const void *row) {
  return tn_compare_keys(*(const tn_string *)key, ((const tn_table_row *)row)->key);
}

static const TnPb__BundleEntry *find_entry(tn_scope *s, tn_checkpoint *c, tn_string key, tn_string name) {
  const tn_table_row *row = bsearch(&key, c->rows.items + 1, c->rows.count - 1, sizeof *row, compare_with_row);
  if (!row) {
    tn_fail(s, TN_NOT_FOUND, "the checkpoint '%s.index' has no entry for '%.*s'", c->prefix, (int)name.length,
            name.bytes);
    return NULL;
  }
  c->was_read[row - c->rows.items] = true;
  return tn_proto_unpack(s, &c->arena, &tn_pb__bundle_entry__descriptor, row->value);
}

/* A part of a partitioned variable. */
typedef struct box {
  int64_t start[TN_MAX_RANK], size[TN_MAX_RANK];
} box;

static bool fits(const box *b, tn_shape whole) {
  for (int i = 0; i < whole.rank; i++)
    if (b->start[i] < 0 || b->size[i] < 0 || b->start[i] > whole.dims[i] || b->size[i] > whole.dims[i] - b->start[i])
      return false;
  return true;
}

static bool parse_slice(const char *text, tn_shape whole, box *b) {
  const char *at = strrchr(text, ' ');
  for (int i = 0; i < whole.rank; i++) {
    b->start[i] = 0;
    b->size[i] = whole.dims[i];
    if (!*text) continue;
    if (!at || !*at) return false;
    if (at[1] == '-') {
      at += 2;
      continue;
    }
    char *end;
    b->start[i] = strtoll(at + 1, &end, 10);
    if (*end != ',') return false;
    b->size[i] = strtoll(end + 1, &end, 10);
    at = end;
  }
  return fits(b, whole);
}

/* Numbers in a piece's key are coded so that their bytes sort as they do: a run of ones tells the length. */
static void put_ordered(tn_text *key, int64_t value) {
  uint64_t magnitude = (uint64_t)(value < 0 ? ~value : value);
  int length = 1;
  while (length < 8 && magnitude >> (7 * length - 1)) length++;
  uint64_t coded = (uint64_t)value ^ ((UINT64_C(1) << length) - 1) << 7 * length;
  for (int i = length; i-- > 0;) tn_put_fixed(key, 1, coded >> 8 * i);
}

static void put_piece_key(tn_text *key, tn_string name, const TnPb__Slice *slice) {
  tn_put_fixed(key, 1, 0);
  for (size_t i = 0; i < name.length; i++) {
    uint8_t byte = (uint8_t)name.bytes[i];
    tn_put_fixed(key, byte == 0 || byte == 255 ? 2 : 1, byte == 0 ? 0xff00 : byte);
  }
  tn_put_fixed(key, 2, 0x0100);
  tn_put_fixed(key, slice->n_extent ? 2 : 1, slice->n_extent ? slice->n_extent << 8 | 1 : 0);
  for (size_t i = 0; i < slice->n_extent; i++) {
    put_ordered(key, slice->extent[i]->start);
    put_ordered(key, slice->extent[i]->has_length_case ? slice->extent[i]->length : -1);
  }
}

static size_t overlap(const box *a, const box *b, int rank, box *both) {
  for (int i = 0; i < rank; i++) {
    both->start[i] = TN_MAX(a->start[i], b->start[i]);
    both->size[i] = TN_MAX(0, TN_MIN(a->start[i] + a->size[i], b->start[i] + b->size[i]) - both->start[i]);
  }
  return count_of((tn_shape){rank, both->size});
}

static size_t offset_in(const box *b, const box *both, int rank, size_t element) {
  size_t offset = 0, stride = 1;
  for (int i = rank; i-- > 0; stride *= (size_t)b->size[i], element /= (size_t)both->size[i])
    offset += ((size_t)(both->start[i] - b->start[i]) + element % (size_t)both->size[i]) * stride;
  return offset;
}

typedef struct assembly {
  tn_string name;
  tn_shape whole;
  box wanted;
  tn_tensor *result;
  size_t filled;
  tn_arena pieces; /* keeps the strings that the result borrows until it is sealed */
} assembly;

static tn_status add_piece(tn_scope *s, tn_checkpoint *c, assembly *a, const TnPb__BundleEntry *entry,
                           const box *held) {
  int rank = a->whole.rank;
  box both;
  size_t count = overlap(&a->wanted, held, rank, &both);
  if (!count) return TN_OK;
  char *mark = a->pieces.next;
  tn_tensor *piece = read_stored(s, c, entry);
  if (!tn_arena_adopt(s, &a->pieces, piece)) return tn_failure(s);
  if (piece->dtype != a->result->dtype || !tn_shape_equal(piece->shape, (tn_shape){rank, held->size}) ||
      count > a->result->count - a->filled)
    return refuse_entry(s, c, "the pieces of a partitioned variable do not fit it");
  size_t row = rank ? (size_t)both.size[rank - 1] : 1, size = tn_dtype_sizes[piece->dtype];
  for (size_t i = 0; i < count; i += row)
    memcpy((char *)a->result->data + offset_in(&a->wanted, &both, rank, i) * size,
           (const char *)piece->data + offset_in(held, &both, rank, i) * size, row * size);
  a->filled += count;
  if (piece->dtype != TN_STRING) tn_arena_rewind(s->context, &a->pieces, mark);
  return TN_OK;
}

static tn_status add_slice(tn_scope *s, tn_checkpoint *c, assembly *a, const TnPb__Slice *slice) {
  box held, both;
  if (slice->n_extent != (size_t)a->whole.rank) return refuse_entry(s, c, "a slice has the wrong rank");
  for (int i = 0; i < a->whole.rank; i++) {
    held.start[i] = slice->extent[i]->start;
    held.size[i] = slice->extent[i]->has_length_case ? slice->extent[i]->length : a->whole.dims[i];
  }
  if (!fits(&held, a->whole)) return refuse_entry(s, c, "a slice lies outside its variable");
  if (!overlap(&a->wanted, &held, a->whole.rank, &both)) return TN_OK;
  tn_text key = {.context = s->context};
  put_piece_key(&key, a->name, slice);
  const TnPb__BundleEntry *entry =
      tn_text_status(s, &key) == TN_OK ? find_entry(s, c, (tn_string){key.length, key.bytes}, a->name) : NULL;
  tn_text_free(&key);
  return entry ? add_piece(s, c, a, entry, &held) : tn_failure(s);
}

static tn_status assemble(tn_scope *s, tn_checkpoint *c, assembly *a, const TnPb__BundleEntry *entry,
                          const char *slice) {
  tn_dtype dtype = tn_dtype_from_proto((int)entry->dtype);
  TN_TRY(tn_shape_from_proto(s, &c->arena, entry->shape, &a->whole));
  if (!is_readable(dtype) || !tn_shape_is_known(a->whole))
    return refuse_entry(s, c, "an entry has a bad type or shape");
  if (!parse_slice(slice, a->whole, &a->wanted))
    return tn_fail(s, TN_DATA_LOSS, "the slice '%s' does not fit the saved shape %s", slice, TN_SHAPE_TEXT(a->whole));
  a->result = tn_tensor_new(s, dtype, (tn_shape){a->whole.rank, a->wanted.size});
  if (!a->result) return tn_failure(s);
  for (size_t i = 0; i < entry->n_slices; i++) TN_TRY(add_slice(s, c, a, entry->slices[i]));
  if (!entry->n_slices) {
    box all;
    parse_slice("", a->whole, &all);
    TN_TRY(add_piece(s, c, a, entry, &all));
  }
  if (a->filled != a->result->count) return refuse_entry(s, c, "a partitioned variable lacks a piece");
  return tn_tensor_seal(s, a->result);
}

tn_tensor *tn_checkpoint_read(tn_scope *s, tn_checkpoint *c, tn_string key, const char *slice) {
  const TnPb__BundleEntry *entry = find_entry(s, c, key, key);
  if (!entry) return NULL;
  if (!entry->n_slices && !*slice) return read_stored(s, c, entry);
  assembly a = {.name = key};
  tn_status status = assemble(s, c, &a, entry, slice);
  tn_arena_free(s->context, &a.pieces);
  if (status == TN_OK) return a.result;
  tn_release(a.result);
  return NULL;
}

tn_status tn_checkpoint_verify_rest(tn_scope *s, tn_checkpoint *c) {
  for (size_t i = 1; i < c->rows.count; i++) {
    if (c->was_read[i]) continue;
    const TnPb__BundleEntry *entry = find_entry(s, c, c->rows.items[i].key, c->rows.items[i].key);
    if (!entry) return tn_failure(s);
    if (entry->n_slices || !is_readable(tn_dtype_from_proto((int)entry->dtype))) continue;
    tn_tensor *tensor = read_stored(s, c, entry);
    if (!tensor) return tn_failure(s);
    tn_release(tensor);
  }
  return TN_OK;
}

static tn_status write_strings(tn_scope *s, tn_file_writer *shard, const tn_tensor *value, TnPb__BundleEntry *entry) {
  const tn_string *strings = value->data;
  tn_text text = {.context = s->context};
  for (size_t i = 0; i < value->count; i++) tn_put_varint(&text, strings[i].length);
  size_t lengths_end = text.length;
  uint32_t crc = checksum_of_lengths(strings, value->count);
  tn_put_fixed(&text, 4, tn_crc32c_mask(crc));
  for (size_t i = 0; i < value->count; i++) tn_text_append(&text, strings[i].bytes, strings[i].length);
  tn_status status = tn_text_status(s, &text);
  if (status == TN_OK) {
    entry->size = (int64_t)text.length;
    entry->crc32c = tn_crc32c_mask(tn_crc32c(crc, text.bytes + lengths_end, text.length - lengths_end));
    status = tn_file_append(s, shard, text.bytes, text.length);
  }
  tn_text_free(&text);
  return status;
}

static tn_status pack_row(tn_scope *s, tn_arena *arena, const char *key, const void *message, tn_table_row *row) {
  uint8_t *bytes = tn_arena_allocate(s, arena, protobuf_c_message_get_packed_size(message), 1);
  if (!bytes) return tn_failure(s);
  *row = (tn_table_row){{strlen(key), key}, {bytes, bytes + protobuf_c_message_pack(message, bytes)}};
  return TN_OK;
}

static tn_status write_values(tn_scope *s, tn_arena *arena, tn_file_writer *shard, size_t count,
                              const char *const *keys, tn_tensor *const *values, tn_table_row *rows) {
  TnPb__BundleEntry entry = TN_PB__BUNDLE_ENTRY__INIT;
  for (size_t i = 0; i < count; i++, entry.offset += entry.size) {
    const tn_tensor *value = values[i];
    entry.dtype = (TnPb__DataType)value->dtype;
    entry.shape = tn_shape_to_proto(s, arena, value->shape);
    if (!entry.shape) return tn_failure(s);
    if (value->dtype == TN_STRING) {
      TN_TRY(write_strings(s, shard, value, &entry));
    } else {
      entry.size = (int64_t)tn_tensor_bytes(value);
      entry.crc32c = tn_crc32c_mask(tn_crc32c(0, value->data, tn_tensor_bytes(value)));
      TN_TRY(tn_file_append(s, shard, value->data, tn_tensor_bytes(value)));
    }
    TN_TRY(pack_row(s, arena, keys[i], &entry, &rows[i]));
  }
  return TN_OK;
}

tn_status tn_checkpoint_write(tn_scope *s, const char *prefix, size_t count, const char *const *keys,
                              tn_tensor *const *values) {
  tn_arena arena = {0};
  tn_text index = {.context = s->context};
  TnPb__Versions version = TN_PB__VERSIONS__INIT;
  TnPb__BundleHeader header = TN_PB__BUNDLE_HEADER__INIT;
  version.producer = header.num_shards = 1;
  header.version = &version;
  tn_table_row *rows = tn_arena_allocate(s, &arena, count + 1, sizeof *rows);
  const char *shard_path = tn_arena_printf(s, &arena, "%s.data-00000-of-00001", prefix);
  const char *index_path = tn_arena_printf(s, &arena, "%s.index", prefix);
  tn_file_writer shard;
  tn_status status = rows && shard_path && index_path ? pack_row(s, &arena, "", &header, rows) : tn_failure(s);
  if (status == TN_OK) status = tn_file_begin(s, shard_path, &shard);
  if (status == TN_OK) status = tn_file_end(s, &shard, write_values(s, &arena, &shard, count, keys, values, rows + 1));
  if (status == TN_OK) status = tn_sorted_table_write(s, rows, count + 1, &index);
  if (status == TN_OK) status = tn_file_write(s, index_path, index.bytes, index.length);
  tn_text_free(&index);
  tn_arena_free(s->context, &arena);
  return status;
}
