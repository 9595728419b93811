/* Reading a recording. Its bytes are read, never mapped, so that a file which shrinks meanwhile is an error and not a
 * signal; records point back to all that they need, so a reader keeps only caches. */
#ifndef TENON_FORMATS_RECORDING_READER_H
#define TENON_FORMATS_RECORDING_READER_H

#include "executor/base/text.h"
#include "formats/recording/format.h"
#include <tenon/recording.h>

enum { TN_READER_BLOCKS = 16, TN_READER_BLOCK_SIZE = 1 << 14 };

/* A run of whole records. */
typedef struct tn_log_span {
  uint64_t begin, end; /* positions */
  uint64_t offset;     /* of `begin` in the file */
} tn_log_span;

typedef struct tn_begun_op {
  uint64_t position, thread, depth;
} tn_begun_op;

typedef struct tn_node_record {
  uint64_t position;
  const char *op_type, *name, *graph_name;
  uint64_t graph_id, graph_version;
  tn_attrs attrs;
} tn_node_record;

/* A place in a recording, for one thread. Start with {.recording = recording}. */
typedef struct tn_reader {
  const tn_recording *recording;
  size_t extent;
  uint64_t next; /* a position in that extent, or 0 for its beginning */

  tn_recorded_op op; /* the one that was read last; `op_type` is NULL if there is none */
  uint64_t op_position;
  tn_arena op_memory;

  TN_VECTOR(tn_node_record) nodes;
  tn_table node_table;
  tn_arena node_memory;
  size_t node_bytes;

  uint8_t *blocks;
  uint64_t block_numbers[TN_READER_BLOCKS]; /* each plus 1 */
} tn_reader;

/* Only `reader` changes once it is open. */
struct tn_recording {
  tn_object object;
  tn_recording_info info;
  int descriptor; /* -1 if the bytes are in memory */
  const uint8_t *bytes;
  uint64_t size;
  tn_log_span extents[TN_SEGMENTS]; /* oldest first */
  size_t extent_count;
  TN_VECTOR(tn_begun_op) running;
  tn_arena memory;
  tn_reader reader;
};

/* Fails with TN_DATA_LOSS, saying what is wrong at an offset of the file. */
tn_status tn_recording_damaged(tn_scope *s, const tn_recording *recording, uint64_t offset, const char *what);

/* The cursor's failure, if any, with a message. */
tn_status tn_reader_verdict(tn_scope *s, const tn_reader *reader, const tn_cursor *cursor, uint64_t position);

/* Fails if the scope was cancelled. A deadline is for graphs, and must not keep one from reading why it was missed. */
static inline tn_status tn_reader_poll(tn_scope *s) {
  return atomic_load_explicit(&s->work->interrupt, memory_order_relaxed) & TN_INTERRUPT_CANCEL ? tn_scope_poll(s)
                                                                                               : TN_OK;
}

/* Reads bytes that lie within the file. */
tn_status tn_reader_bytes(tn_scope *s, tn_reader *reader, uint64_t offset, void *bytes, size_t length);

/* Reads and verifies the record at `position`, and gives a cursor on its fields, in `arena`. */
tn_status tn_reader_record(tn_scope *s, tn_reader *reader, uint64_t position, tn_record_kind kind, tn_arena *arena,
                           tn_cursor *cursor);

/* As their public namesakes. tn_reader_op reads the TN_KIND_OP or TN_KIND_BEGUN record at a position. */
tn_status tn_reader_next(tn_scope *s, tn_reader *reader, const tn_recorded_op **op);
const tn_recorded_op *tn_reader_op(tn_scope *s, tn_reader *reader, uint64_t position, tn_record_kind kind);
tn_tensor *tn_reader_tensor(tn_scope *s, tn_reader *reader, const tn_recorded_value *value);
tn_status tn_reader_health(tn_scope *s, tn_reader *reader, const tn_recorded_value *value, tn_health *health);

/* Walks the nodes in place of the ops; `position` is 0 after the last. A node is valid until more is read. */
tn_status tn_reader_next_node(tn_scope *s, tn_reader *reader, tn_node_record *node);

void tn_reader_free(tn_reader *reader);

#endif
