#include "formats/tensorflow/sorted_table.h"
#include "formats/crc32c.h"
#include <string.h>

#define MAGIC UINT64_C(0xdb4775248b80fb57)

enum { FOOTER_BYTES = 48, RAW_BLOCK = 0, SNAPPY_BLOCK = 1, MOST_GROWTH = 128 };

int tn_compare_keys(tn_string a, tn_string b) {
  int order = a.length && b.length ? memcmp(a.bytes, b.bytes, TN_MIN(a.length, b.length)) : 0;
  return order ? order : (a.length > b.length) - (a.length < b.length);
}

typedef struct reader {
  tn_scope *s;
  tn_bytes file;
  tn_arena *arena;
  size_t budget; /* keys share bytes, and blocks could be listed many times, so a small file could stand for much */
} reader;

static tn_status refuse(const reader *r, const char *fault) {
  return tn_fail(r->s, TN_DATA_LOSS, "it is damaged: %s", fault);
}

/* Snappy is a run of literals, and of copies from what came before. Each starts with a byte that tells which. */
static bool expand_snappy(tn_bytes bytes, uint8_t *out, size_t size) {
  size_t done = 0;
  for (uint64_t tag, length, distance; tn_take_fixed(&bytes, 1, &tag); done += length) {
    length = tag >> 2;
    if (tag % 4 == 0) {
      tn_bytes literal;
      if (length >= 60 && !tn_take_fixed(&bytes, length - 59, &length)) return false;
      if (++length > size - done || !tn_take_bytes(&bytes, length, &literal)) return false;
      memcpy(out + done, literal.at, length);
      continue;
    }
    if (!tn_take_fixed(&bytes, tag % 4 == 3 ? 4 : tag % 4, &distance)) return false;
    if (tag % 4 == 1) distance |= tag >> 5 << 8;
    length = tag % 4 == 1 ? length % 8 + 4 : length + 1;
    if (distance == 0 || distance > done || length > size - done) return false;
    for (size_t i = done; i < done + length; i++) out[i] = out[i - distance];
  }
  return done == size;
}

static tn_status expand_block(reader *r, uint8_t compression, tn_bytes *block) {
  if (compression == RAW_BLOCK) return TN_OK;
  if (compression != SNAPPY_BLOCK) return refuse(r, "a block has an unknown compression");
  uint64_t size;
  if (!tn_take_varint(block, &size) || size > r->budget) return refuse(r, "a compressed block claims too many bytes");
  r->budget -= size;
  uint8_t *bytes = tn_arena_allocate(r->s, r->arena, size, 1);
  if (!bytes) return tn_failure(r->s);
  if (!expand_snappy(*block, bytes, size)) return refuse(r, "a compressed block is malformed");
  *block = (tn_bytes){bytes, bytes + size};
  return TN_OK;
}

/* The entries of the block whose handle is next in `handle`. */
static tn_status open_block(reader *r, tn_bytes *handle, tn_bytes *entries) {
  uint64_t offset, size, checksum, restarts;
  tn_bytes rest = r->file, skipped, block;
  if (!tn_take_varint(handle, &offset) || !tn_take_varint(handle, &size) || size > r->budget ||
      !tn_take_bytes(&rest, offset, &skipped) || !tn_take_bytes(&rest, size + 1, &block) ||
      !tn_take_fixed(&rest, 4, &checksum))
    return refuse(r, "a block lies outside the file");
  r->budget -= size;
  if (checksum != tn_crc32c_mask(tn_crc32c(0, block.at, size + 1))) return refuse(r, "a block's checksum is wrong");
  uint8_t compression = *--block.end;
  TN_TRY(expand_block(r, compression, &block));
  size = tn_bytes_left(block);
  if (size < 4) return refuse(r, "a block is too short");
  tn_take_fixed(&(tn_bytes){block.at + size - 4, block.at + size}, 4, &restarts);
  if (restarts > size / 4 - 1) return refuse(r, "a block has too many restarts");
  *entries = (tn_bytes){block.at, block.at + size - 4 * (restarts + 1)};
  return TN_OK;
}

static tn_status take_row(reader *r, tn_bytes *entries, tn_table_row *row) {
  uint64_t shared, fresh, value_length;
  tn_bytes key, value;
  if (!tn_take_varint(entries, &shared) || !tn_take_varint(entries, &fresh) ||
      !tn_take_varint(entries, &value_length) || shared > row->key.length || !tn_take_bytes(entries, fresh, &key) ||
      !tn_take_bytes(entries, value_length, &value) || shared > r->budget)
    return refuse(r, "an entry is malformed");
  r->budget -= shared;
  uint8_t *bytes = tn_arena_allocate(r->s, r->arena, shared + fresh + value_length, 1);
  if (!bytes) return tn_failure(r->s);
  if (shared) memcpy(bytes, row->key.bytes, shared);
  memcpy(bytes + shared, key.at, fresh + value_length);
  *row = (tn_table_row){{shared + fresh, (const char *)bytes},
                        {bytes + shared + fresh, bytes + shared + fresh + value_length}};
  return TN_OK;
}

static tn_status read_data_block(reader *r, tn_bytes handle, tn_table_rows *rows) {
  tn_bytes entries = {0};
  TN_TRY(open_block(r, &handle, &entries));
  for (tn_table_row row = {0}; entries.at < entries.end;) {
    TN_TRY(take_row(r, &entries, &row));
    if (rows->count && tn_compare_keys(rows->items[rows->count - 1].key, row.key) >= 0)
      return refuse(r, "its keys are out of order");
    TN_TRY(TN_PUSH(r->s, rows, row));
  }
  return TN_OK;
}

tn_status tn_sorted_table_read(tn_scope *s, tn_bytes file, tn_arena *arena, tn_table_rows *rows) {
  reader r = {s, file, arena, tn_bytes_left(file) * MOST_GROWTH};
  uint64_t magic, ignored;
  if (tn_bytes_left(file) < FOOTER_BYTES || !tn_take_fixed(&(tn_bytes){file.end - 8, file.end}, 8, &magic) ||
      magic != MAGIC)
    return refuse(&r, "it is cut short, or is no index");
  tn_bytes footer = {file.end - FOOTER_BYTES, file.end - 8}, index = {0};
  for (int i = 0; i < 2; i++) /* the handle of a block that is always empty */
    if (!tn_take_varint(&footer, &ignored)) return refuse(&r, "its footer is malformed");
  TN_TRY(open_block(&r, &footer, &index));
  for (tn_table_row row = {0}; index.at < index.end;) {
    TN_TRY(take_row(&r, &index, &row));
    TN_TRY(read_data_block(&r, row.value, rows));
  }
  return TN_OK;
}

/* Writes a block in which each entry is a restart, so that it can be searched, and appends its handle to `handles`. */
static void write_block(const tn_table_row *rows, size_t count, tn_text *out, tn_text *handles) {
  size_t start = out->length;
  tn_text restarts = {.context = out->context};
  for (size_t i = 0; i < count; i++) {
    tn_put_fixed(&restarts, 4, out->length - start);
    tn_put_varint(out, 0);
    tn_put_varint(out, rows[i].key.length);
    tn_put_varint(out, tn_bytes_left(rows[i].value));
    tn_text_append(out, rows[i].key.bytes, rows[i].key.length);
    tn_text_append(out, rows[i].value.at, tn_bytes_left(rows[i].value));
  }
  if (count == 0) tn_put_fixed(&restarts, 4, 0);
  tn_text_append(out, tn_text_string(&restarts), restarts.length);
  out->failed |= restarts.failed;
  tn_text_free(&restarts);
  tn_put_fixed(out, 4, TN_MAX(count, 1));
  tn_put_varint(handles, start);
  tn_put_varint(handles, out->length - start);
  tn_put_fixed(out, 1, RAW_BLOCK);
  if (!out->failed) tn_put_fixed(out, 4, tn_crc32c_mask(tn_crc32c(0, out->bytes + start, out->length - start)));
}

tn_status tn_sorted_table_write(tn_scope *s, const tn_table_row *rows, size_t count, tn_text *out) {
  tn_text data_handle = {.context = s->context}, footer = {.context = s->context};
  write_block(rows, count, out, &data_handle);
  write_block(NULL, 0, out, &footer);
  const uint8_t *handle = (const uint8_t *)tn_text_string(&data_handle);
  tn_table_row index = {count ? rows[count - 1].key : (tn_string){0, ""}, {handle, handle + data_handle.length}};
  write_block(&index, 1, out, &footer);
  while (!footer.failed && footer.length < FOOTER_BYTES - 8) tn_put_fixed(&footer, 1, 0);
  tn_put_fixed(&footer, 8, MAGIC);
  tn_text_append(out, tn_text_string(&footer), footer.length);
  out->failed |= data_handle.failed || footer.failed;
  tn_text_free(&data_handle);
  tn_text_free(&footer);
  return tn_text_status(s, out);
}
