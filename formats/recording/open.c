/* Opening a recording: one pass that verifies every record, and finds where the whole ones end. */
#include "formats/crc32c.h"
#include "formats/file.h"
#include "formats/recording/json.h"
#include "formats/recording/reader.h"
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

enum { PIECE = 1 << 17, MOST_RUNNING = 4096, END_SIZE = TN_WORD + sizeof(tn_end_record) };

typedef struct survey {
  tn_scope *s;
  tn_recording *recording;
  uint8_t *piece;
  bool is_finished;
  tn_end_record end;
  uint64_t limit; /* the offset that no other record passes */
  uint64_t segment_size;
  uint64_t next_index, failed_call;
} survey;

/* A record that is whole, or none (`length` 0) where the records end. */
typedef struct found_record {
  size_t length;
  uint8_t start[1 + 4 * TN_MAX_VARINT]; /* as much of the payload as fits */
} found_record;

static tn_status damaged(const survey *v, uint64_t offset, const char *what) {
  return tn_recording_damaged(v->s, v->recording, offset, what);
}

static tn_status read_bytes(const survey *v, uint64_t offset, void *bytes, size_t length) {
  return tn_reader_bytes(v->s, &v->recording->reader, offset, bytes, length);
}

/* Leaves `is_whole` false for a file that ends within a header that is right so far. */
static tn_status read_header(const survey *v, bool *is_whole) {
  tn_recording *recording = v->recording;
  struct {
    char magic[8];
    uint32_t version, crc;
  } header = {0};
  size_t length = TN_MIN(sizeof header, recording->size);
  TN_TRY(read_bytes(v, 0, &header, length));
  if (memcmp(header.magic, TN_RECORDING_MAGIC, TN_MIN(length, sizeof header.magic)) != 0)
    return tn_fail(v->s, TN_DATA_LOSS, "'%s' is not a recording, or its first bytes are damaged", recording->info.path);
  *is_whole = length == sizeof header;
  bool is_sound = !*is_whole || header.crc == tn_crc32c(0, &header, sizeof header - sizeof header.crc);
  if (header.version > TN_RECORDING_VERSION)
    return tn_fail(v->s, TN_UNSUPPORTED, "the recording '%s' is of a newer version, %u%s; this Tenon reads version %d",
                   recording->info.path, header.version, is_sound ? "" : ", or is damaged", TN_RECORDING_VERSION);
  if (!is_sound || (*is_whole && header.version == 0)) return damaged(v, 0, "the header's checksum is wrong");
  recording->info.format_version = header.version;
  return TN_OK;
}

/* A file that ends in its last record was finished, so nothing in it may be missing. */
static tn_status read_end(survey *v) {
  uint64_t size = v->limit = v->recording->size, head;
  if (size < TN_RECORDING_HEADER_SIZE + END_SIZE) return TN_OK;
  uint64_t offset = size - END_SIZE;
  TN_TRY(read_bytes(v, offset, &head, sizeof head));
  TN_TRY(read_bytes(v, offset + TN_WORD, &v->end, sizeof v->end));
  if (v->end.kind != TN_KIND_END || v->end.offset != offset || head == 0) return TN_OK;
  if (head != tn_record_head(offset, sizeof v->end, tn_crc32c(0, &v->end, sizeof v->end)))
    return damaged(v, offset, "the last record's checksum is wrong");
  v->is_finished = true;
  v->limit = offset;
  return TN_OK;
}

static tn_status find_record(const survey *v, uint64_t position, uint64_t offset, uint64_t limit, found_record *found) {
  *found = (found_record){0};
  uint64_t head;
  if (limit < offset || limit - offset < TN_WORD) return TN_OK;
  TN_TRY(read_bytes(v, offset, &head, sizeof head));
  uint64_t length = tn_record_length(head);
  if (head == 0 || length > limit - offset - TN_WORD) return TN_OK;
  uint32_t crc = 0;
  for (uint64_t done = 0; done < length; done += PIECE) {
    size_t piece = TN_MIN((uint64_t)PIECE, length - done);
    TN_TRY(read_bytes(v, offset + TN_WORD + done, v->piece, piece));
    if (done == 0) memcpy(found->start, v->piece, TN_MIN(piece, sizeof found->start));
    crc = tn_crc32c(crc, v->piece, piece);
  }
  if (length == 0 || head != tn_record_head(position, length, crc))
    return damaged(v, offset, "a record's checksum is wrong");
  found->length = length;
  return TN_OK;
}

/* An op that begins or ends at some depth shows that its thread's ops at that depth and deeper have ended. */
static tn_status note_op(survey *v, uint64_t position, uint64_t offset, const found_record *found) {
  tn_recording *recording = v->recording;
  bool has_ended = found->start[0] == TN_KIND_OP;
  tn_cursor cursor = {.at = found->start + 1, .end = found->start + TN_MIN(found->length, sizeof found->start)};
  tn_take_number(&cursor);
  uint64_t index = has_ended ? tn_take_at_most(&cursor, INT64_MAX) : 0;
  tn_begun_op op = {.position = position, .thread = tn_take_number(&cursor)};
  op.depth = tn_take_number(&cursor);
  if (cursor.status != TN_OK || (has_ended && index < v->next_index)) return damaged(v, offset, "an op is malformed");

  size_t kept = 0;
  for (size_t i = 0; i < recording->running.count; i++) {
    tn_begun_op other = recording->running.items[i];
    if (other.thread != op.thread || other.depth < op.depth) recording->running.items[kept++] = other;
  }
  recording->running.count = kept;
  if (!has_ended) return kept < MOST_RUNNING ? TN_PUSH(v->s, &recording->running, op) : TN_OK;
  if (recording->info.op_count++ == 0) recording->info.dropped_first = index;
  v->next_index = index + 1;
  return TN_OK;
}

/* Adds the extent of whole records that begins at `position`. */
static tn_status walk(survey *v, uint64_t position, uint64_t offset, uint64_t limit) {
  tn_recording *recording = v->recording;
  tn_log_span *extent = &recording->extents[recording->extent_count++];
  *extent = (tn_log_span){position, position, offset};
  for (;;) {
    found_record found;
    TN_TRY(tn_reader_poll(v->s));
    TN_TRY(find_record(v, extent->end, offset, limit, &found));
    if (found.length == 0) return TN_OK;
    switch (found.start[0]) {
    case TN_KIND_BEGUN:
    case TN_KIND_OP: TN_TRY(note_op(v, extent->end, offset, &found)); break;
    case TN_KIND_FAILED_CALL: v->failed_call = extent->end; break;
    case TN_KIND_FULL: recording->info.is_full = true; break;
    case TN_KIND_END: return damaged(v, offset, "more bytes follow the last record");
    default: break;
    }
    extent->end += TN_WORD + found.length;
    offset += TN_WORD + found.length;
  }
}

static tn_status require_end(const survey *v, uint64_t position) {
  const tn_log_span *last = &v->recording->extents[v->recording->extent_count - 1];
  if (!v->is_finished || last->end == position) return TN_OK;
  return damaged(v, last->offset + (last->end - last->begin), "a record's length is wrong");
}

/* The segments that a ring holds, oldest first. One that is being begun anew has no first record. */
static tn_status find_segments(const survey *v, uint64_t start, tn_segment_record *segments, size_t *count) {
  for (uint64_t slot = 0, offset = start; slot < TN_SEGMENTS; slot++, offset += v->segment_size) {
    tn_segment_record segment;
    found_record found;
    if (offset + TN_WORD + sizeof segment > v->limit) break;
    TN_TRY(read_bytes(v, offset + TN_WORD, &segment, sizeof segment));
    TN_TRY(find_record(v, segment.position, offset, v->limit, &found));
    if (found.length == 0) continue;
    if (segment.kind != TN_KIND_SEGMENT || segment.position < offset || segment.position > INT64_MAX ||
        (segment.position - offset) % (TN_SEGMENTS * v->segment_size) != 0)
      return damaged(v, offset, "a segment is out of place");
    size_t at = (*count)++;
    for (; at > 0 && segments[at - 1].position > segment.position; at--) segments[at] = segments[at - 1];
    segments[at] = segment;
  }
  return TN_OK;
}

static tn_status walk_ring(survey *v, uint64_t start) {
  tn_segment_record segments[TN_SEGMENTS];
  size_t count = 0;
  TN_TRY(find_segments(v, start, segments, &count));
  uint64_t ever_begun = count ? (segments[count - 1].position - start) / v->segment_size + 1 : 1;
  if (v->is_finished && count != TN_MIN(ever_begun, (uint64_t)TN_SEGMENTS))
    return damaged(v, start, "a segment is missing");
  for (size_t i = 0; i < count; i++) {
    if (i > 0) TN_TRY(require_end(v, segments[i].previous_end));
    uint64_t offset = start + (segments[i].position - start) % (TN_SEGMENTS * v->segment_size);
    TN_TRY(walk(v, segments[i].position, offset, TN_MIN(v->limit, offset + v->segment_size)));
  }
  return TN_OK;
}

/* Stores the offset after the first record, or 0 if that is not whole. */
static tn_status read_about(survey *v, uint64_t *start) {
  tn_recording *recording = v->recording;
  tn_recording_info *info = &recording->info;
  const uint64_t position = TN_RECORDING_HEADER_SIZE;
  found_record found;
  TN_TRY(find_record(v, position, position, v->limit, &found));
  if (found.length == 0) return v->is_finished ? damaged(v, position, "a record's length is wrong") : TN_OK;
  *start = position + TN_WORD + found.length;

  recording->extents[0] = (tn_log_span){position, *start, position};
  recording->extent_count = 1;
  tn_cursor cursor;
  TN_TRY(tn_reader_record(v->s, &recording->reader, position, TN_KIND_ABOUT, &recording->memory, &cursor));
  recording->extent_count = 0;
  info->level = (tn_record_level)tn_take_at_most(&cursor, TN_RECORD_STRUCTURE);
  info->flags = (unsigned)tn_take_at_most(&cursor, UINT32_MAX);
  info->has_times = tn_take_at_most(&cursor, 1);
  info->max_bytes = tn_take_number(&cursor);
  v->segment_size = tn_take_at_most(&cursor, INT64_MAX / 2 / TN_SEGMENTS);
  info->keeps_last = v->segment_size != 0;
  info->start_time = tn_take_number(&cursor);
  info->vectors = (tn_vectors)tn_take_at_most(&cursor, UINT8_MAX);
  info->threads = (int)tn_take_at_most(&cursor, INT32_MAX);
  info->library_version = tn_take_text(&cursor).bytes;
  if (v->segment_size % TN_WORD != 0) tn_cursor_refuse(&cursor);
  return tn_reader_verdict(v->s, &recording->reader, &cursor, position);
}

static tn_status read_failed_call(const survey *v) {
  tn_recording *recording = v->recording;
  tn_cursor cursor;
  TN_TRY(tn_reader_record(v->s, &recording->reader, v->failed_call, TN_KIND_FAILED_CALL, &recording->memory, &cursor));
  for (int field = 0; field < 3; field++) tn_take_number(&cursor);
  recording->info.error = tn_take_text(&cursor).bytes;
  return tn_reader_verdict(v->s, &recording->reader, &cursor, v->failed_call);
}

static tn_status survey_file(survey *v) {
  tn_recording *recording = v->recording;
  tn_recording_info *info = &recording->info;
  bool has_header = false;
  uint64_t start = 0;
  TN_TRY(read_header(v, &has_header));
  if (has_header) TN_TRY(read_end(v));
  if (has_header) TN_TRY(read_about(v, &start));
  info->is_cut = !v->is_finished;
  if (!start) return TN_OK;

  TN_TRY(v->segment_size ? walk_ring(v, start) : walk(v, start, start, v->limit));
  if (v->is_finished) {
    TN_TRY(require_end(v, v->end.last_position));
    if (v->end.op_total < v->next_index) return damaged(v, v->limit, "the count of ops is wrong");
  }
  info->dropped_later = (v->is_finished ? v->end.op_total : v->next_index) - info->dropped_first - info->op_count;
  if (v->is_finished || info->is_full) recording->running.count = 0;
  info->running_count = recording->running.count;
  return v->failed_call ? read_failed_call(v) : TN_OK;
}

static void finish_recording(tn_object *object) {
  tn_recording *recording = (tn_recording *)object;
  if (recording->descriptor >= 0) close(recording->descriptor);
  tn_reader_free(&recording->reader);
  tn_free(object->context, recording->running.items);
  tn_arena_free(object->context, &recording->memory);
}

static const tn_class recording_class = {.name = "recording", .finish = finish_recording};

static tn_status open_source(tn_scope *s, tn_recording *recording, const char *path, const void *bytes, size_t length) {
  const char *shown = path ? path : "(memory)";
  recording->info.path = tn_arena_text(s, &recording->memory, shown, strlen(shown));
  if (!recording->info.path) return tn_failure(s);
  if (!path) {
    recording->size = length;
    recording->bytes = tn_arena_copy(s, &recording->memory, bytes, length, 1);
    return recording->bytes ? TN_OK : tn_failure(s);
  }
  struct stat facts;
  recording->descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (recording->descriptor < 0 || fstat(recording->descriptor, &facts) != 0)
    return tn_file_fail(s, "read the recording", path);
  if (!S_ISREG(facts.st_mode))
    return tn_fail(s, TN_IO_ERROR, "cannot read the recording '%s': it is not a regular file", path);
  recording->size = (uint64_t)facts.st_size;
  return TN_OK;
}

static tn_recording *open_recording(tn_scope *s, const char *path, const void *bytes, size_t length) {
  tn_recording *recording = tn_object_new(s, &recording_class, sizeof *recording);
  if (!recording) return NULL;
  recording->descriptor = -1;
  recording->reader.recording = recording;
  recording->info.library_version = recording->info.error = "";
  survey v = {.s = s, .recording = recording, .piece = tn_allocate(s, PIECE, 1)};
  bool is_open = v.piece && open_source(s, recording, path, bytes, length) == TN_OK && survey_file(&v) == TN_OK;
  tn_free(s->context, v.piece);
  if (is_open) return tn_scope_adopt(s, recording);
  tn_release(recording);
  return NULL;
}

tn_recording *tn_recording_open(tn_scope *s, const char *path) {
  if (s && path) return open_recording(s, path, NULL, 0);
  tn_fail_null(s, "path");
  return NULL;
}

tn_recording *tn_recording_parse(tn_scope *s, const void *bytes, size_t length) {
  if (s && (bytes || length == 0)) return open_recording(s, NULL, bytes ? bytes : "", length);
  tn_fail_null(s, "bytes");
  return NULL;
}

const tn_recording_info *tn_recording_describe(const tn_recording *recording) {
  return recording ? &recording->info : NULL;
}

tn_status tn_recording_next(tn_scope *s, tn_recording *recording, const tn_recorded_op **op) {
  if (op) *op = NULL;
  if (!s || !recording || !op) return tn_fail_null(s, recording ? "op" : "recording");
  return tn_reader_next(s, &recording->reader, op);
}

void tn_recording_rewind(tn_recording *recording) {
  if (recording) recording->reader.next = recording->reader.extent = 0;
}

const tn_recorded_op *tn_recording_running(tn_scope *s, tn_recording *recording, size_t which) {
  if (!s || !recording)
    tn_fail_null(s, "recording");
  else if (which >= recording->running.count)
    tn_fail(s, TN_OUT_OF_RANGE, "the recording '%s' has %zu running ops, so none of number %zu", recording->info.path,
            recording->running.count, which);
  else
    return tn_reader_op(s, &recording->reader, recording->running.items[which].position, TN_KIND_BEGUN);
  return NULL;
}

tn_tensor *tn_recording_tensor(tn_scope *s, tn_recording *recording, const tn_recorded_value *value) {
  if (s && recording && value) return tn_reader_tensor(s, &recording->reader, value);
  tn_fail_null(s, recording ? "value" : "recording");
  return NULL;
}

tn_status tn_recording_health(tn_scope *s, tn_recording *recording, const tn_recorded_value *value, tn_health *health) {
  if (!s || !recording) return tn_fail_null(s, "recording");
  if (!value || !health) return tn_fail_null(s, value ? "health" : "value");
  return tn_reader_health(s, &recording->reader, value, health);
}

const char *tn_recording_json(tn_scope *s, tn_recording *recording, size_t max_elements) {
  if (!s || !recording) {
    tn_fail_null(s, "recording");
    return NULL;
  }
  if (!recording->reader.op.op_type) {
    tn_fail(s, TN_FAILED_PRECONDITION, "no op of the recording '%s' has been read", recording->info.path);
    return NULL;
  }
  tn_text text = {.context = s->context};
  const char *json = NULL;
  if (tn_json_op(s, &text, &recording->reader, max_elements) == TN_OK)
    json = tn_arena_text(s, &recording->reader.op_memory, text.bytes, text.length);
  tn_text_free(&text);
  return json;
}
