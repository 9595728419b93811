#include "formats/recording/reader.h"
#include "formats/crc32c.h"
#include "formats/file.h"
#include "formats/recording/health.h"
#include <errno.h>
#include <inttypes.h>
#include <unistd.h>

enum { MOST_NODE_BYTES = 8 << 20 };

/* A value as the reader holds it. */
typedef struct held_value {
  tn_recorded_value value;
  tn_tensor *tensor; /* once it is loaded */
} held_value;

tn_status tn_recording_damaged(tn_scope *s, const tn_recording *recording, uint64_t offset, const char *what) {
  return tn_fail(s, TN_DATA_LOSS, "the recording '%s' is damaged: %s, at byte %" PRIu64, recording->info.path, what,
                 offset);
}

/* The extent in which a record could begin at `position`, or NULL. */
static const tn_log_span *extent_of(const tn_recording *recording, uint64_t position) {
  for (const tn_log_span *extent = recording->extents; extent < recording->extents + recording->extent_count; extent++)
    if (position >= extent->begin && position < extent->end && extent->end - position >= 2 * TN_WORD) return extent;
  return NULL;
}

static uint64_t offset_of(const tn_recording *recording, uint64_t position) {
  const tn_log_span *extent = extent_of(recording, position);
  return extent ? position - extent->begin + extent->offset : position;
}

static tn_status damaged(tn_scope *s, const tn_reader *reader, uint64_t position, const char *what) {
  return tn_recording_damaged(s, reader->recording, offset_of(reader->recording, position), what);
}

tn_status tn_reader_verdict(tn_scope *s, const tn_reader *reader, const tn_cursor *cursor, uint64_t position) {
  return cursor->status == TN_DATA_LOSS ? damaged(s, reader, position, "a record is malformed") : cursor->status;
}

static tn_status read_file(tn_scope *s, const tn_recording *recording, uint64_t offset, void *bytes, size_t length) {
  for (size_t done = 0; done < length;) {
    ssize_t got = pread(recording->descriptor, (char *)bytes + done, length - done, (off_t)(offset + done));
    if (got < 0 && errno != EINTR) return tn_file_fail(s, "read the recording", recording->info.path);
    /* A recorder that finishes gives back the space that it had reserved, which read as zeros. */
    if (got == 0) memset((char *)bytes + done, 0, length - done);
    if (got >= 0) done = got ? done + (size_t)got : length;
  }
  return TN_OK;
}

tn_status tn_reader_bytes(tn_scope *s, tn_reader *reader, uint64_t offset, void *bytes, size_t length) {
  const tn_recording *recording = reader->recording;
  if (recording->descriptor < 0) {
    tn_put_bytes(bytes, recording->bytes + offset, length);
    return TN_OK;
  }
  if (length >= TN_READER_BLOCK_SIZE) return read_file(s, recording, offset, bytes, length);
  if (!reader->blocks && !(reader->blocks = tn_allocate(s, TN_READER_BLOCKS, TN_READER_BLOCK_SIZE)))
    return tn_failure(s);
  for (size_t done = 0; done < length;) {
    uint64_t number = (offset + done) / TN_READER_BLOCK_SIZE, start = number * TN_READER_BLOCK_SIZE;
    size_t slot = number % TN_READER_BLOCKS, skip = offset + done - start;
    uint8_t *block = reader->blocks + slot * TN_READER_BLOCK_SIZE;
    if (reader->block_numbers[slot] != number + 1) {
      reader->block_numbers[slot] = 0;
      TN_TRY(read_file(s, recording, start, block, TN_MIN((uint64_t)TN_READER_BLOCK_SIZE, recording->size - start)));
      reader->block_numbers[slot] = number + 1;
    }
    size_t piece = TN_MIN(length - done, TN_READER_BLOCK_SIZE - skip);
    memcpy((char *)bytes + done, block + skip, piece);
    done += piece;
  }
  return TN_OK;
}

/* The first two words of a record, which lies wholly within the file. */
typedef struct record_start {
  uint64_t head, first_word;
  uint64_t payload; /* its offset */
  size_t length;
  tn_record_kind kind;
} record_start;

static tn_status read_start(tn_scope *s, tn_reader *reader, uint64_t position, record_start *start) {
  *start = (record_start){0};
  const tn_log_span *extent = extent_of(reader->recording, position);
  if (!extent) return damaged(s, reader, reader->op_position, "a record refers to one that is not there");
  uint64_t offset = position - extent->begin + extent->offset, words[2] = {0};
  TN_TRY(tn_reader_bytes(s, reader, offset, words, sizeof words));
  *start = (record_start){words[0], words[1], offset + TN_WORD, tn_record_length(words[0]), (uint8_t)words[1]};
  if (start->length == 0 || start->length > extent->end - position - TN_WORD)
    return damaged(s, reader, position, "a record's length is wrong");
  return TN_OK;
}

static tn_status expect(tn_scope *s, tn_reader *reader, uint64_t position, tn_record_kind kind, record_start *start) {
  TN_TRY(read_start(s, reader, position, start));
  return start->kind == kind ? TN_OK : damaged(s, reader, position, "a record is not of the kind that is referred to");
}

static tn_status verify(tn_scope *s, tn_reader *reader, uint64_t position, const record_start *start, uint32_t crc) {
  if (tn_record_head(position, start->length, crc) == start->head) return TN_OK;
  return damaged(s, reader, position, "a record's checksum is wrong");
}

tn_status tn_reader_record(tn_scope *s, tn_reader *reader, uint64_t position, tn_record_kind kind, tn_arena *arena,
                           tn_cursor *cursor) {
  *cursor = (tn_cursor){.scope = s, .arena = arena};
  record_start start;
  TN_TRY(expect(s, reader, position, kind, &start));
  uint8_t *payload = tn_arena_allocate(s, arena, start.length, 1);
  if (!payload) return tn_failure(s);
  TN_TRY(tn_reader_bytes(s, reader, start.payload, payload, start.length));
  cursor->at = payload + 1;
  cursor->end = payload + start.length;
  return verify(s, reader, position, &start, tn_crc32c(0, payload, start.length));
}

static tn_status find_node(tn_scope *s, tn_reader *reader, uint64_t position, tn_node_record *node) {
  uint64_t hash = tn_hash_mix(0, position);
  uint32_t index;
  for (size_t at = 0; tn_table_next(&reader->node_table, hash, &at, &index);) {
    *node = reader->nodes.items[index];
    if (node->position == position) return TN_OK;
  }
  tn_cursor cursor;
  *node = (tn_node_record){.position = position};
  TN_TRY(tn_reader_record(s, reader, position, TN_KIND_NODE, &reader->node_memory, &cursor));
  reader->node_bytes += (size_t)(cursor.end - cursor.at);
  node->op_type = tn_take_text(&cursor).bytes;
  node->name = tn_take_text(&cursor).bytes;
  if (tn_take_at_most(&cursor, 1)) {
    node->graph_name = tn_take_text(&cursor).bytes;
    node->graph_id = tn_take_number(&cursor);
    node->graph_version = tn_take_number(&cursor);
  }
  node->attrs = tn_take_attrs(&cursor);
  TN_TRY(tn_reader_verdict(s, reader, &cursor, position));
  TN_TRY(TN_PUSH(s, &reader->nodes, *node));
  return tn_table_add(s, &reader->node_table, hash, (uint32_t)(reader->nodes.count - 1));
}

static void forget_nodes(tn_reader *reader) {
  const tn_context *context = reader->recording->object.context;
  tn_arena_free(context, &reader->node_memory);
  tn_table_free(context, &reader->node_table);
  reader->node_memory = (tn_arena){0};
  reader->node_table = (tn_table){0};
  reader->nodes.count = reader->node_bytes = 0;
}

/* The position that lies `words` before `position`; 0, where no record is, for 0. */
static uint64_t position_before(tn_cursor *cursor, uint64_t position, uint64_t words) {
  if (words >= position / TN_WORD) tn_cursor_refuse(cursor);
  return words && words < position / TN_WORD ? position - words * TN_WORD : 0;
}

/* Needs only the first two fields of the maker's record, which was verified when the file was opened. */
static tn_status find_maker(tn_scope *s, tn_reader *reader, uint64_t position, tn_recorded_value *value) {
  record_start start;
  TN_TRY(expect(s, reader, position, TN_KIND_OP, &start));
  uint8_t fields[1 + 2 * TN_MAX_VARINT];
  size_t length = TN_MIN(sizeof fields, start.length);
  TN_TRY(tn_reader_bytes(s, reader, start.payload, fields, length));
  tn_cursor cursor = {.at = fields + 1, .end = fields + length};
  uint64_t node_position = position_before(&cursor, position, tn_take_number(&cursor));
  value->maker = tn_take_number(&cursor);
  TN_TRY(tn_reader_verdict(s, reader, &cursor, position));
  tn_node_record node;
  TN_TRY(find_node(s, reader, node_position, &node));
  value->maker_name = node.name;
  return TN_OK;
}

static tn_status take_values(tn_scope *s, tn_reader *reader, tn_cursor *cursor, bool are_inputs, size_t *count,
                             const tn_recorded_value *const **values) {
  held_value *held = tn_take_array(cursor, sizeof *held, count);
  const tn_recorded_value **pointers = tn_arena_allocate(s, cursor->arena, *count, sizeof *pointers);
  if (!pointers) return tn_failure(s);
  *values = pointers;
  for (size_t i = 0; i < *count && cursor->status == TN_OK; i++) {
    tn_recorded_value *value = &held[i].value;
    pointers[i] = value;
    value->dtype = tn_take_dtype(cursor);
    value->shape = tn_take_shape(cursor);
    uint64_t contents = reader->recording->info.level == TN_RECORD_STRUCTURE ? 0 : tn_take_number(cursor);
    value->id = position_before(cursor, reader->op_position, contents >> 1);
    value->has_data = value->id && contents & 1;
    value->has_health = value->id && tn_dtype_in(value->dtype, TN_PLAIN);
    if (value->id && (!tn_shape_is_known(value->shape) || !tn_dtype_in(value->dtype, TN_PLAIN | 1 << TN_STRING)))
      tn_cursor_refuse(cursor);

    uint64_t maker = are_inputs ? position_before(cursor, reader->op_position, tn_take_number(cursor)) : 0;
    uint64_t output = maker ? tn_take_number(cursor) : 0;
    if (!extent_of(reader->recording, maker)) continue;
    TN_TRY(find_maker(s, reader, maker, value));
    value->maker_output = output;
  }
  return TN_OK;
}

static tn_status read_op(tn_scope *s, tn_reader *reader, uint64_t position, tn_record_kind kind, tn_recorded_op *op) {
  bool has_ended = kind == TN_KIND_OP, has_times = reader->recording->info.has_times;
  tn_cursor cursor;
  TN_TRY(tn_reader_record(s, reader, position, kind, &reader->op_memory, &cursor));
  uint64_t node_position = position_before(&cursor, position, tn_take_number(&cursor));
  if (has_ended) op->index = tn_take_number(&cursor);
  op->thread = tn_take_number(&cursor);
  op->depth = tn_take_number(&cursor);
  op->call = tn_take_number(&cursor);
  op->turn = (int64_t)tn_take_at_most(&cursor, INT64_MAX) - 1;
  if (has_times) op->start = tn_take_number(&cursor);
  TN_TRY(take_values(s, reader, &cursor, true, &op->input_count, &op->inputs));
  if (has_ended) {
    if (has_times) op->duration = tn_take_number(&cursor);
    TN_TRY(take_values(s, reader, &cursor, false, &op->output_count, &op->outputs));
    op->status = (tn_status)tn_take_at_most(&cursor, UINT8_MAX);
  }
  op->error = op->status != TN_OK ? tn_take_text(&cursor).bytes : "";
  TN_TRY(tn_reader_verdict(s, reader, &cursor, position));

  tn_node_record node;
  TN_TRY(find_node(s, reader, node_position, &node));
  op->op_type = node.op_type;
  op->name = node.name;
  op->attrs = node.attrs;
  op->graph_name = node.graph_name;
  op->graph_id = node.graph_id;
  op->graph_version = node.graph_version;
  return TN_OK;
}

const tn_recorded_op *tn_reader_op(tn_scope *s, tn_reader *reader, uint64_t position, tn_record_kind kind) {
  tn_arena_rewind(reader->recording->object.context, &reader->op_memory, NULL);
  if (reader->node_bytes > MOST_NODE_BYTES) forget_nodes(reader);
  tn_recorded_op op = reader->op = (tn_recorded_op){0};
  reader->op_position = position;
  if (read_op(s, reader, position, kind, &op) != TN_OK) return NULL;
  reader->op = op;
  return &reader->op;
}

/* Moves past the next record of a kind, and stores its position; or 0 after the last. */
static tn_status find_next(tn_scope *s, tn_reader *reader, tn_record_kind kind, uint64_t *found) {
  *found = 0;
  TN_TRY(tn_reader_poll(s));
  while (!*found && reader->extent < reader->recording->extent_count) {
    const tn_log_span *extent = &reader->recording->extents[reader->extent];
    uint64_t position = reader->next ? reader->next : extent->begin;
    if (position >= extent->end) {
      reader->extent++;
      reader->next = 0;
      continue;
    }
    record_start start;
    TN_TRY(read_start(s, reader, position, &start));
    if (start.kind == kind) *found = position;
    reader->next = position + TN_WORD + start.length;
  }
  return TN_OK;
}

tn_status tn_reader_next(tn_scope *s, tn_reader *reader, const tn_recorded_op **op) {
  *op = NULL;
  uint64_t position;
  TN_TRY(find_next(s, reader, TN_KIND_OP, &position));
  if (!position || (*op = tn_reader_op(s, reader, position, TN_KIND_OP))) return TN_OK;
  reader->next = position;
  return tn_failure(s);
}

tn_status tn_reader_next_node(tn_scope *s, tn_reader *reader, tn_node_record *node) {
  *node = (tn_node_record){0};
  uint64_t position;
  TN_TRY(find_next(s, reader, TN_KIND_NODE, &position));
  if (reader->node_bytes > MOST_NODE_BYTES) forget_nodes(reader);
  return position ? find_node(s, reader, position, node) : TN_OK;
}

static tn_status load_strings(tn_scope *s, tn_reader *reader, uint64_t position, tn_tensor *tensor) {
  tn_cursor cursor;
  TN_TRY(tn_reader_record(s, reader, position, TN_KIND_DATA, &reader->op_memory, &cursor));
  cursor.at += TN_WORD - 1;
  for (size_t i = 0; i < tensor->count; i++) ((tn_string *)tensor->data)[i] = tn_take_text(&cursor);
  TN_TRY(tn_reader_verdict(s, reader, &cursor, position));
  return tn_tensor_seal(s, tensor);
}

static tn_status load_plain(tn_scope *s, tn_reader *reader, uint64_t position, const record_start *start,
                            tn_tensor *tensor) {
  size_t bytes = tn_tensor_bytes(tensor);
  TN_TRY(tn_reader_bytes(s, reader, start->payload + TN_WORD, tensor->data, bytes));
  uint32_t crc = tn_crc32c(tn_crc32c(0, &start->first_word, TN_WORD), tensor->data, bytes);
  TN_TRY(verify(s, reader, position, start, tn_crc32c(crc, &(uint64_t){0}, start->length - TN_WORD - bytes)));
  for (size_t i = 0; tensor->dtype == TN_BOOL && i < bytes; i++)
    if (((const uint8_t *)tensor->data)[i] > 1) return damaged(s, reader, position, "a bool is neither 0 nor 1");
  return TN_OK;
}

tn_tensor *tn_reader_tensor(tn_scope *s, tn_reader *reader, const tn_recorded_value *value) {
  held_value *held = (held_value *)value;
  if (held->tensor) return held->tensor;
  if (!value->has_data) {
    tn_fail(s, TN_FAILED_PRECONDITION, "the recording '%s' does not hold the elements of this value",
            reader->recording->info.path);
    return NULL;
  }
  record_start start;
  if (expect(s, reader, value->id, TN_KIND_DATA, &start) != TN_OK) return NULL;
  /* The shape is believed only as far as the record bears it out. */
  size_t count = 1, bytes, room = start.length - TN_WORD;
  for (int i = 0; i < value->shape.rank; i++) count *= (size_t)value->shape.dims[i];
  bool fits = value->dtype == TN_STRING ? count <= room
                                        : tn_size_multiply(count, tn_dtype_size(value->dtype), &bytes) &&
                                              bytes <= room && room - bytes < TN_WORD;
  if (!fits) {
    damaged(s, reader, value->id, "a value's size does not fit its shape");
    return NULL;
  }
  tn_tensor *tensor = tn_tensor_new(s, value->dtype, value->shape);
  if (!tensor) return NULL;
  tn_status status = value->dtype == TN_STRING ? load_strings(s, reader, value->id, tensor)
                                               : load_plain(s, reader, value->id, &start, tensor);
  if (status == TN_OK && tn_arena_hold(s, &reader->op_memory, tensor) == TN_OK) held->tensor = tensor;
  tn_release(tensor);
  return held->tensor;
}

tn_status tn_reader_health(tn_scope *s, tn_reader *reader, const tn_recorded_value *value, tn_health *health) {
  if (!value->has_health)
    return tn_fail(s, TN_FAILED_PRECONDITION, "the recording '%s' does not hold the health of this value",
                   reader->recording->info.path);
  if (value->has_data) return tn_tensor_health(s, tn_reader_tensor(s, reader, value), health);
  tn_cursor cursor;
  TN_TRY(tn_reader_record(s, reader, value->id, TN_KIND_HEALTH, &reader->op_memory, &cursor));
  health->minimum = tn_take_double(&cursor);
  health->maximum = tn_take_double(&cursor);
  health->mean = tn_take_double(&cursor);
  health->nans = tn_take_number(&cursor);
  health->negative_infinities = tn_take_number(&cursor);
  health->positive_infinities = tn_take_number(&cursor);
  health->negatives = tn_take_number(&cursor);
  health->zeros = tn_take_number(&cursor);
  health->positives = tn_take_number(&cursor);
  return tn_reader_verdict(s, reader, &cursor, value->id);
}

void tn_reader_free(tn_reader *reader) {
  if (!reader->recording) return;
  const tn_context *context = reader->recording->object.context;
  forget_nodes(reader);
  tn_arena_free(context, &reader->op_memory);
  tn_free(context, reader->nodes.items);
  tn_free(context, reader->blocks);
  *reader = (tn_reader){.recording = reader->recording};
}
