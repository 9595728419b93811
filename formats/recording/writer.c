#include "formats/recording/writer.h"
#include "formats/recording/health.h"
#include <time.h>

enum {
  HEAD_ROOM = 1 + 12 * TN_MAX_VARINT + TN_WORD, /* all of an op's record but its values and error */
  VALUE_ROOM = 1 + 3 * TN_MAX_VARINT            /* all of a value but its shape */
};

/* Keeps the keys that come from what a node holds apart from the ids of nodes. */
#define CONTENT_KEY (UINT64_C(1) << 63)

static uint64_t nanoseconds_on(clockid_t clock) {
  struct timespec now;
  clock_gettime(clock, &now);
  return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

uint64_t tn_writer_clock(void) { return nanoseconds_on(CLOCK_MONOTONIC); }

/* Starts a payload with at most `room` bytes of fields in the scratch space, and returns where they go; or NULL. */
static uint8_t *begin_scratch(tn_scope *s, tn_writer *writer, tn_record_kind kind, size_t room) {
  if (TN_MAKE_ROOM(s, &writer->scratch, 1 + room + TN_WORD) != TN_OK) return NULL;
  writer->payload = writer->scratch.items;
  *writer->payload = (uint8_t)kind;
  return writer->payload + 1;
}

/* The same, but in the file itself if that surely has the room. */
static inline uint8_t *begin_payload(tn_scope *s, tn_writer *writer, tn_record_kind kind, size_t room) {
  uint8_t *payload = writer->payload = tn_log_place(&writer->log, 1 + room + TN_WORD);
  if (TN_UNLIKELY(!payload)) return begin_scratch(s, writer, kind, room);
  *payload = (uint8_t)kind;
  return payload + 1;
}

static inline tn_status append_payload(tn_scope *s, tn_writer *writer, uint8_t *end) {
  size_t length = tn_pad_payload(writer->payload, end);
  if (TN_UNLIKELY(writer->payload == writer->scratch.items))
    return tn_log_append(s, &writer->log, writer->payload, length);
  tn_log_commit(&writer->log, length);
  return TN_OK;
}

tn_status tn_writer_open(tn_scope *s, tn_writer *writer, const char *path, const tn_recorder_options *options) {
  writer->level = options->level;
  writer->has_times = options->times;
  writer->origin = tn_writer_clock();
  uint64_t start_time = nanoseconds_on(CLOCK_REALTIME);
  TN_TRY(tn_log_open(s, &writer->log, path, options->max_bytes));

  uint64_t segment_size = options->keep_last ? tn_log_segment_size(options->max_bytes) : 0;
  const tn_context_options *context = &s->context->options;
  const uint64_t fields[] = {options->level, options->flags, options->times,   options->max_bytes,
                             segment_size,   start_time,     context->vectors, (uint64_t)context->threads};
  uint8_t *at = begin_payload(s, writer, TN_KIND_ABOUT, (TN_COUNT_OF(fields) + 1) * TN_MAX_VARINT + sizeof TN_VERSION);
  if (!at) return tn_failure(s);
  for (size_t i = 0; i < TN_COUNT_OF(fields); i++) at = tn_put_number(at, fields[i]);
  TN_TRY(append_payload(s, writer, tn_put_text(at, TN_VERSION, strlen(TN_VERSION))));
  return segment_size ? tn_log_start_ring(s, &writer->log, segment_size) : TN_OK;
}

void tn_writer_free(const tn_context *context, tn_writer *writer) {
  tn_log_free(&writer->log);
  tn_seen_free(context, &writer->seen);
  tn_free(context, writer->scratch.items);
  tn_free(context, writer->contents.items);
  *writer = (tn_writer){.is_stopped = true};
}

/* A key for an eager op whose attrs are all single numbers, as most are, that needs no record put together; else 0. */
static uint64_t quick_key(const char *op_type, const char *name, tn_attrs attrs) {
  uint64_t key = tn_hash_mix(1, attrs.count);
  for (size_t i = 0; i < attrs.count; i++) {
    const tn_attr *attr = &attrs.items[i];
    if (attr->is_list) return 0;
    switch (attr->kind) {
    case TN_ATTR_INT:
    case TN_ATTR_FLOAT: key = tn_hash_mix(key, (uint64_t)attr->as.integer); break;
    case TN_ATTR_BOOL: key = tn_hash_mix(key, attr->as.boolean); break;
    case TN_ATTR_TYPE: key = tn_hash_mix(key, attr->as.type); break;
    default: return 0;
    }
    /* An op's own attrs always come in one order, so only the others need their names. */
    if (attr->name[0] == '_') return 0;
  }
  for (const char *c = op_type; *c; c++) key = tn_hash_mix(key, (uint8_t)*c);
  return *name ? 0 : key | CONTENT_KEY;
}

/* Nodes are known by what their record would hold, so that an eager op, or a node in many plans, is written once. */
static __attribute__((noinline)) tn_status write_node(tn_scope *s, tn_writer *writer, tn_note *note) {
  const tn_event *event = note->event;
  const tn_graph *graph = event ? tn_event_graph(event) : NULL;
  const char *op_type = event ? tn_event_op_type(event) : note->report->op_type;
  const char *name = event ? tn_event_name(event) : note->report->name;
  const char *graph_name = event ? NULL : note->report->graph_name;
  if (graph) graph_name = tn_graph_name(graph);
  uint64_t serial = s->work->error_serial;
  tn_attrs attrs = event ? tn_event_attrs(event) : note->report->attrs;
  if (s->work->error_serial != serial) return tn_failure(s);

  uint64_t key = event && !graph ? quick_key(op_type, name, attrs) : 0;
  tn_seen_node *known = key ? tn_seen_node_for(&writer->seen, key) : NULL;
  if (known && (note->node = known->position) >= writer->log.floor) return TN_OK;

  size_t type_length = strlen(op_type), name_length = strlen(name), graph_length = graph_name ? strlen(graph_name) : 0;
  size_t room = type_length + name_length + graph_length + 6 * TN_MAX_VARINT + tn_attrs_room(attrs);
  uint8_t *at = begin_scratch(s, writer, TN_KIND_NODE, room);
  if (!at) return tn_failure(s);
  at = tn_put_text(tn_put_text(at, op_type, type_length), name, name_length);
  *at++ = graph_name != NULL;
  if (graph_name) {
    at = tn_put_text(at, graph_name, graph_length);
    at = tn_put_number(tn_put_number(at, graph ? tn_graph_id(graph) : 0), graph ? tn_graph_version(graph) : 0);
  }
  size_t length = tn_pad_payload(writer->scratch.items, tn_put_attrs(at, attrs));

  if (!known) known = tn_seen_node_for(&writer->seen, tn_hash_bytes(writer->scratch.items, length) | CONTENT_KEY);
  if (known->position < writer->log.floor) {
    uint64_t position = writer->log.position;
    TN_TRY(tn_log_append(s, &writer->log, writer->scratch.items, length));
    known->position = position;
  }
  note->node = known->position;
  return TN_OK;
}

static inline tn_status place_node(tn_scope *s, tn_writer *writer, tn_note *note) {
  if (note->node >= writer->log.floor) return TN_OK;
  uint64_t id = note->event ? tn_event_node_id(note->event) : 0;
  if (!id) return write_node(s, writer, note);
  tn_seen_node *known = tn_seen_node_for(&writer->seen, id);
  if (TN_UNLIKELY(known->position < writer->log.floor)) {
    TN_TRY(write_node(s, writer, note));
    known->position = note->node;
  }
  note->node = known->position;
  return TN_OK;
}

static inline uint64_t id_of(const tn_note *note, const tn_tensor *value) {
  return note->event ? tn_event_value_id(note->event, value) : 0;
}

static size_t stored_bytes(const tn_tensor *value) {
  if (value->dtype != TN_STRING) return tn_tensor_bytes(value);
  size_t bytes = 0;
  uint8_t length[TN_MAX_VARINT];
  for (const tn_string *text = value->data, *end = text + value->count; text < end; text++)
    bytes += text->length + (size_t)(tn_put_number(length, text->length) - length);
  return bytes;
}

static tn_status write_data(tn_scope *s, tn_writer *writer, const tn_tensor *value, size_t bytes) {
  if (value->dtype != TN_STRING) return tn_log_append_data(s, &writer->log, value->data, bytes);
  uint8_t *start = tn_allocate(s, bytes, 1), *at = start;
  if (!start) return tn_failure(s);
  for (const tn_string *text = value->data, *end = text + value->count; text < end; text++)
    at = tn_put_text(at, text->bytes, text->length);
  tn_status status = tn_log_append_data(s, &writer->log, start, bytes);
  tn_free(s->context, start);
  return status;
}

static tn_status write_health(tn_scope *s, tn_writer *writer, const tn_tensor *value) {
  tn_health health = tn_health_of(s->context, value);
  const double reals[] = {health.minimum, health.maximum, health.mean};
  const uint64_t counts[] = {
      health.nans,     health.negative_infinities, health.positive_infinities, health.negatives, health.zeros,
      health.positives};
  uint8_t *at = begin_payload(s, writer, TN_KIND_HEALTH, sizeof reals + TN_COUNT_OF(counts) * TN_MAX_VARINT);
  if (!at) return tn_failure(s);
  at = tn_put_bytes(at, reals, sizeof reals);
  for (size_t i = 0; i < TN_COUNT_OF(counts); i++) at = tn_put_number(at, counts[i]);
  return append_payload(s, writer, at);
}

/* The contents of an input whose elements an output merely passes on, as that of Identity or Reshape does; or 0. */
static uint64_t contents_shared(const tn_writer *writer, const tn_note *note, const tn_tensor *output) {
  for (size_t i = 0; i < note->inputs.count; i++) {
    const tn_tensor *input = note->inputs.items[i];
    if (input && input->data == output->data && input->dtype == output->dtype && input->count == output->count)
      return writer->contents.items[i];
  }
  return 0;
}

/* Writes the health or the data of each value, unless this segment has it. In a ring, the data of one op may take three
 * quarters of a segment; values past that keep their health alone. */
static __attribute__((noinline)) tn_status place_contents(tn_scope *s, tn_writer *writer, const tn_note *note) {
  size_t count = note->inputs.count + note->outputs.count;
  TN_TRY(TN_MAKE_ROOM(s, &writer->contents, count));
  uint64_t budget = writer->log.segment_size ? writer->log.segment_size / 4 * 3 : UINT64_MAX;
  for (size_t i = 0; i < count; i++) {
    bool is_output = i >= note->inputs.count;
    const tn_tensor *value = is_output ? note->outputs.items[i - note->inputs.count] : note->inputs.items[i];
    uint64_t *contents = &writer->contents.items[i];
    *contents = 0;
    if (!value || !value->data || tn_dtype_in(value->dtype, TN_OPAQUES)) continue;

    uint64_t id = id_of(note, value);
    tn_seen_tensor *known = id ? tn_seen_value_for(&writer->seen, id) : &(tn_seen_tensor){0};
    size_t bytes = writer->level == TN_RECORD_VALUES ? stored_bytes(value) : 0;
    if (known->contents < writer->log.floor && is_output) known->contents = contents_shared(writer, note, value);
    if (known->contents < writer->log.floor) {
      uint64_t position = writer->log.position;
      if (writer->level == TN_RECORD_VALUES && bytes <= budget) {
        TN_TRY(write_data(s, writer, value, bytes));
        budget -= bytes;
        known->contents = position + 1;
      } else if (value->dtype != TN_STRING) {
        TN_TRY(write_health(s, writer, value));
        known->contents = position;
      } else {
        known->contents = 0;
      }
    }
    tn_seen_touch(&writer->seen, known, bytes);
    *contents = known->contents;
  }
  return TN_OK;
}

static inline size_t values_room(tn_list values) {
  size_t room = 0;
  for (size_t i = 0; i < values.count; i++)
    room += VALUE_ROOM + (values.items[i] ? tn_shape_room(values.items[i]->shape) : 1);
  return room;
}

/* How many words lie between an earlier record and the next. */
static inline uint64_t distance_to(const tn_writer *writer, uint64_t position) {
  return (writer->log.position - position) / TN_WORD;
}

static inline uint8_t *put_value(uint8_t *at, const tn_writer *writer, const tn_tensor *value, size_t place) {
  *at++ = (uint8_t)(value ? value->dtype : TN_NO_DTYPE);
  at = tn_put_shape(at, value ? value->shape : TN_ANY_SHAPE);
  if (writer->level == TN_RECORD_STRUCTURE) return at;
  uint64_t contents = writer->contents.items[place], has_data = contents & 1;
  return tn_put_number(at, contents ? distance_to(writer, contents - has_data) << 1 | has_data : 0);
}

static inline uint8_t *put_inputs(uint8_t *at, tn_writer *writer, const tn_note *note) {
  at = tn_put_number(at, note->inputs.count);
  for (size_t i = 0; i < note->inputs.count; i++) {
    at = put_value(at, writer, note->inputs.items[i], i);
    uint64_t id = id_of(note, note->inputs.items[i]);
    tn_seen_tensor *known = id ? tn_seen_find(&writer->seen, id) : NULL;
    if (!known || !known->maker) {
      *at++ = 0;
      continue;
    }
    at = tn_put_number(tn_put_number(at, distance_to(writer, known->maker)), known->maker_output);
    if (writer->level == TN_RECORD_STRUCTURE) tn_seen_touch(&writer->seen, known, 0);
  }
  return at;
}

static inline void remember_outputs(tn_writer *writer, const tn_note *note, uint64_t position) {
  for (size_t i = 0; i < note->outputs.count; i++) {
    uint64_t id = id_of(note, note->outputs.items[i]);
    if (!id) continue;
    tn_seen_tensor *known = tn_seen_value_for(&writer->seen, id);
    /* A body's placeholder only hands on what its caller made. */
    uint32_t call = note->call & 0x7ff;
    if (!note->inputs.count && known->maker >= writer->log.floor && known->maker_call == call) continue;
    known->maker = position;
    known->maker_call = call;
    known->maker_output = (uint32_t)i;
    if (writer->level == TN_RECORD_STRUCTURE) tn_seen_touch(&writer->seen, known, 0);
  }
}

/* An error is cut so that it cannot crowd its op out of a segment. */
static size_t error_length(const tn_writer *writer, const tn_note *note) {
  return strnlen(note->error, writer->log.segment_size ? writer->log.segment_size / 4 : SIZE_MAX);
}

static tn_status write_failed_call(tn_scope *s, tn_writer *writer, const tn_note *note) {
  size_t length = error_length(writer, note);
  uint8_t *at = begin_payload(s, writer, TN_KIND_FAILED_CALL, 4 * TN_MAX_VARINT + length);
  if (!at) return tn_failure(s);
  at = tn_put_number(tn_put_number(tn_put_number(at, note->thread), note->call), note->status);
  return append_payload(s, writer, tn_put_text(at, note->error, length));
}

static inline tn_status write_note(tn_scope *s, tn_writer *writer, tn_note *note) {
  if (TN_UNLIKELY(note->kind == TN_KIND_FAILED_CALL)) return write_failed_call(s, writer, note);
  TN_TRY(tn_seen_prepare(s, &writer->seen));
  TN_TRY(place_node(s, writer, note));
  if (TN_UNLIKELY(note->kind == TN_KIND_NODE)) return TN_OK;
  if (writer->level != TN_RECORD_STRUCTURE) TN_TRY(place_contents(s, writer, note));

  bool has_ended = note->kind == TN_KIND_OP;
  size_t error = note->status != TN_OK ? error_length(writer, note) : 0;
  size_t room = HEAD_ROOM + error + values_room(note->inputs) + values_room(note->outputs);
  uint8_t *at = begin_payload(s, writer, note->kind, room);
  if (!at) return tn_failure(s);
  at = tn_put_number(at, distance_to(writer, note->node));
  if (has_ended) at = tn_put_number(at, writer->op_total);
  at = tn_put_number(tn_put_number(at, note->thread), note->depth);
  at = tn_put_number(tn_put_number(at, note->call), (uint64_t)note->turn + 1);
  if (writer->has_times) at = tn_put_number(at, note->start - writer->origin);
  at = put_inputs(at, writer, note);
  if (has_ended) {
    if (writer->has_times) at = tn_put_number(at, note->end - note->start);
    at = tn_put_number(at, note->outputs.count);
    for (size_t i = 0; i < note->outputs.count; i++)
      at = put_value(at, writer, note->outputs.items[i], note->inputs.count + i);
    *at++ = (uint8_t)note->status;
    if (note->status != TN_OK) at = tn_put_text(at, note->error, error);
  }
  uint64_t position = writer->log.position;
  TN_TRY(append_payload(s, writer, at));
  remember_outputs(writer, note, position);
  writer->segment_has_ops = true;
  return TN_OK;
}

tn_status tn_writer_add(tn_scope *s, tn_writer *writer, tn_note *note) {
  tn_status status = TN_OK;
  if (TN_UNLIKELY(writer->log.temporary)) {
    /* A call that fails before its first op has not started, and leaves an older recording alone. */
    if (note->kind == TN_KIND_FAILED_CALL) return TN_OK;
    if (note->kind != TN_KIND_NODE) status = tn_log_publish(s, &writer->log);
  }
  while (status == TN_OK && !writer->is_stopped) {
    status = write_note(s, writer, note);
    if (TN_LIKELY(status != TN_LOG_FULL)) break;
    if (!writer->log.segment_size) {
      writer->is_stopped = true;
      status = tn_log_mark_full(s, &writer->log);
    } else if (writer->segment_has_ops) {
      writer->segment_has_ops = false;
      status = tn_log_next_segment(s, &writer->log);
    } else {
      status = TN_OK; /* it fits no segment, and is dropped */
      break;
    }
  }
  writer->op_total += note->kind == TN_KIND_OP;
  return status;
}
