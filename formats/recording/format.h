/* The bytes of a recording; docs/recording-format.md describes them. */
#ifndef TENON_FORMATS_RECORDING_FORMAT_H
#define TENON_FORMATS_RECORDING_FORMAT_H

#include "executor/tensor/tensor.h"
#include <string.h>

#if __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "recordings are little-endian, and are written from memory as it is"
#endif

#define TN_RECORDING_MAGIC "\x89TNR\r\n\x1a\n"

enum {
  TN_RECORDING_VERSION = 1,
  TN_RECORDING_HEADER_SIZE = 16,
  TN_WORD = 8, /* records are whole words, and begin with one that holds their length and checksum */
  TN_SEGMENTS = 4,
  TN_MAX_VARINT = 10
};

typedef enum tn_record_kind {
  TN_KIND_ABOUT = 1,
  TN_KIND_SEGMENT,
  TN_KIND_NODE,
  TN_KIND_HEALTH,
  TN_KIND_DATA,
  TN_KIND_BEGUN,
  TN_KIND_OP,
  TN_KIND_FAILED_CALL,
  TN_KIND_FULL,
  TN_KIND_END
} tn_record_kind;

typedef struct tn_segment_record {
  uint64_t kind, position, previous_end;
} tn_segment_record;

typedef struct tn_end_record {
  uint64_t kind, op_total, last_position, offset;
} tn_end_record;

/* The first word of the record at `position`, for a payload of `length` bytes with the checksum `crc`. */
static inline uint64_t tn_record_head(uint64_t position, uint64_t length, uint32_t crc) {
  return length / TN_WORD | (uint64_t)(crc ^ (uint32_t)(position / TN_WORD)) << 32;
}

static inline uint64_t tn_record_length(uint64_t head) { return (head & UINT32_MAX) * TN_WORD; }

/* Each tn_put_* writes where the caller has made room, and returns the end. */
static inline uint8_t *tn_put_number(uint8_t *at, uint64_t value) {
  for (; value >= 0x80; value >>= 7) *at++ = (uint8_t)(value | 0x80);
  *at++ = (uint8_t)value;
  return at;
}

static inline uint8_t *tn_put_bytes(uint8_t *at, const void *bytes, size_t length) {
  if (length) memcpy(at, bytes, length);
  return at + length;
}

static inline uint8_t *tn_put_text(uint8_t *at, const char *bytes, size_t length) {
  return tn_put_bytes(tn_put_number(at, length), bytes, length);
}

static inline size_t tn_shape_room(tn_shape shape) { return 1 + TN_MAX_VARINT * (size_t)TN_MAX(shape.rank, 0); }

static inline uint8_t *tn_put_shape(uint8_t *at, tn_shape shape) {
  *at++ = (uint8_t)(shape.rank + 1);
  for (int i = 0; i < shape.rank; i++) at = tn_put_number(at, (uint64_t)shape.dims[i] + 1);
  return at;
}

/* Fills up the last word of a payload, and returns its length. Needs a word of room. */
static inline size_t tn_pad_payload(const uint8_t *payload, uint8_t *end) {
  memset(end, 0, TN_WORD);
  return tn_round_up((size_t)(end - payload), TN_WORD);
}

/* Takes a payload apart. After a failure all calls give zeros and empty texts, so one check at the end is enough. */
typedef struct tn_cursor {
  const uint8_t *at, *end;
  tn_scope *scope;
  tn_arena *arena;  /* for texts, shapes and lists */
  tn_status status; /* TN_DATA_LOSS has no message yet */
} tn_cursor;

void tn_cursor_refuse(tn_cursor *cursor);
uint64_t tn_take_number(tn_cursor *cursor);
uint64_t tn_take_at_most(tn_cursor *cursor, uint64_t most);
double tn_take_double(tn_cursor *cursor);
tn_string tn_take_text(tn_cursor *cursor);
tn_dtype tn_take_dtype(tn_cursor *cursor);
tn_shape tn_take_shape(tn_cursor *cursor);

/* Takes a count of items that each have at least a byte of the payload, and makes a zeroed array for them. */
void *tn_take_array(tn_cursor *cursor, size_t item_size, size_t *count);

/* The most bytes that tn_put_attrs writes. Objects are left out. */
size_t tn_attrs_room(tn_attrs attrs);
uint8_t *tn_put_attrs(uint8_t *at, tn_attrs attrs);
tn_attrs tn_take_attrs(tn_cursor *cursor);

#endif
