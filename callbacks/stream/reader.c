#include "callbacks/stream/reader.h"
#include "callbacks/stream/json.h"
#include "callbacks/stream/partial.h"
#include <inttypes.h>
#include <limits.h>
#include <string.h>

enum { MOST_LABEL_BYTES = 32 << 10 };

/* One message's share of a tensor or graph. Pieces belong together if the first four fields are the same. */
typedef struct piece {
  bool is_graph;
  const char *device, *key;
  int64_t time;
  int64_t index, count;
  tn_string message;

  tn_string graph_bytes;
  const TnStream__Value *value;
  const char *op_type;
  int64_t slot;
} piece;

/* The message of a piece that came before its turn. */
typedef struct early_piece {
  int64_t index;
  tn_held message;
  struct early_piece *next;
} early_piece;

typedef struct tn_assembly {
  bool is_graph;
  const char *device, *key;
  int64_t time, count, next_index;
  tn_partial tensor;
  tn_held graph;
  early_piece *early;
  struct tn_assembly *next;
} assembly;

static tn_status refuse(tn_event_reader *reader, const char *reason) {
  return tn_fail(reader->intake->s, TN_DATA_LOSS, "%s", reason);
}

static tn_status after_hook(tn_intake *intake, tn_status status) {
  intake->hook_failed |= status != TN_OK;
  if (status == TN_OK)
    tn_scope_reset(intake->s);
  else if (tn_error_code(intake->s) == TN_OK)
    tn_fail(intake->s, status, "a hook of the receiver failed (%s) and gave no message", tn_status_name(status));
  return status;
}

static tn_status deliver_graph(tn_event_reader *reader, assembly *whole) {
  tn_intake *intake = reader->intake;
  size_t length = whole->graph.length;
  TN_TRY(tn_held_append(intake, &whole->graph, "", 1, 0));
  reader->replies_owed++;
  if (!intake->options.graph) return TN_OK;
  tn_received_graph graph = {&reader->origin, whole->time, whole->device, {length, whole->graph.bytes}};
  return after_hook(intake, intake->options.graph(intake->s, &graph, intake->options.user));
}

/* A key is NAME:SLOT:DEBUG_OP. The tag and the metadata repeat the first two, but a sender need not fill them. */
static tn_status deliver_value(tn_event_reader *reader, const piece *last, tn_tensor *tensor) {
  tn_intake *intake = reader->intake;
  const char *key = last->key, *end = strrchr(key, ':');
  const char *colon = end ? memrchr(key, ':', (size_t)(end - key)) : NULL, *digits = colon ? colon + 1 : NULL;
  int64_t slot;
  bool has_slot = digits && tn_stream_take_integer(&digits, end, &slot) && digits == end;
  if (!has_slot) slot = last->slot;
  if (slot < 0 || slot > INT_MAX)
    return tn_fail(intake->s, TN_DATA_LOSS, "the tensor '%.200s' has the output slot %" PRId64, key, slot);

  tn_stream_buffer name = {.s = intake->s};
  tn_stream_append(&name, key, has_slot ? (size_t)(colon - key) : strlen(key));
  TN_TRY(name.status);
  tn_received_value value = {&reader->origin, last->time, last->device,  key,
                             name.bytes,      (int)slot,  last->op_type, tensor};
  tn_status status = intake->options.value ? intake->options.value(intake->s, &value, intake->options.user) : TN_OK;
  tn_stream_buffer_free(&name);
  return after_hook(intake, status);
}

static tn_status add_in_turn(tn_event_reader *reader, assembly *whole, const piece *next) {
  tn_intake *intake = reader->intake;
  bool is_last = ++whole->next_index == whole->count;
  if (whole->is_graph) {
    TN_TRY(tn_held_append(intake, &whole->graph, next->graph_bytes.bytes, next->graph_bytes.length, SIZE_MAX));
    return is_last ? deliver_graph(reader, whole) : TN_OK;
  }
  tn_tensor *tensor = NULL;
  tn_status status = tn_partial_add(intake, &whole->tensor, next->value->tensor[0], whole->count == 1);
  if (status == TN_OK && is_last) status = tn_partial_finish(intake, &whole->tensor, &tensor);
  if (status != TN_OK)
    return tn_fail(intake->s, status, "the tensor '%.200s': %s", whole->key, tn_error_message(intake->s));
  return is_last ? deliver_value(reader, next, tensor) : TN_OK;
}

static tn_status count_piece(tn_event_reader *reader) {
  size_t most = reader->intake->options.max_pieces;
  if (++reader->pieces <= most) return TN_OK;
  return tn_fail(reader->intake->s, TN_LIMIT_EXCEEDED, "more than %zu pieces wait for others (max_pieces)", most);
}

/* The link that points to the early piece with that index, or to NULL. */
static early_piece **find_early(assembly *whole, int64_t index) {
  early_piece **link = &whole->early;
  while (*link && (*link)->index != index) link = &(*link)->next;
  return link;
}

static void remove_early(tn_event_reader *reader, early_piece **link) {
  early_piece *early = *link;
  *link = early->next;
  reader->pieces--;
  tn_held_free(reader->intake, &early->message);
  tn_stream_free(reader->intake->s, early);
}

static tn_status keep_early(tn_event_reader *reader, assembly *whole, const piece *given) {
  early_piece **link = find_early(whole, given->index);
  if (*link || given->index < whole->next_index)
    return tn_fail(reader->intake->s, TN_DATA_LOSS, "piece %" PRId64 " of '%.200s' came twice", given->index,
                   given->key);
  TN_TRY(count_piece(reader));
  if (!(*link = tn_stream_allocate(reader->intake->s, sizeof **link))) return TN_OUT_OF_MEMORY;
  (*link)->index = given->index;
  return tn_held_append(reader->intake, &(*link)->message, given->message.bytes, given->message.length, 0);
}

static void remove_assembly(tn_event_reader *reader, assembly *whole) {
  assembly **link = &reader->assemblies;
  while (*link != whole) link = &(*link)->next;
  *link = whole->next;
  while (whole->early) remove_early(reader, &whole->early);
  tn_partial_free(reader->intake, &whole->tensor);
  tn_held_free(reader->intake, &whole->graph);
  reader->pieces -= whole->count > 1;
  tn_stream_free(reader->intake->s, whole);
}

static tn_status find_assembly(tn_event_reader *reader, const piece *given, assembly **found) {
  for (assembly *other = given->count > 1 ? reader->assemblies : NULL; other; other = other->next) {
    if (other->is_graph != given->is_graph || other->time != given->time || strcmp(other->key, given->key) != 0 ||
        strcmp(other->device, given->device) != 0)
      continue;
    *found = other;
    return other->count == given->count ? TN_OK : refuse(reader, "pieces that belong together differ in their count");
  }
  size_t key_size = strlen(given->key) + 1, device_size = strlen(given->device) + 1;
  if (key_size + device_size > MOST_LABEL_BYTES)
    return tn_fail(reader->intake->s, TN_LIMIT_EXCEEDED, "a key and its device take more than %d bytes",
                   MOST_LABEL_BYTES);
  if (given->count > 1) TN_TRY(count_piece(reader));
  assembly *made = *found = tn_stream_allocate(reader->intake->s, sizeof *made + key_size + device_size);
  if (!made) return TN_OUT_OF_MEMORY;
  made->is_graph = given->is_graph;
  made->key = memcpy(made + 1, given->key, key_size);
  made->device = memcpy((char *)(made + 1) + key_size, given->device, device_size);
  made->time = given->time;
  made->count = given->count;
  made->next = reader->assemblies;
  reader->assemblies = made;
  return TN_OK;
}

static tn_status add_piece(tn_event_reader *reader, const piece *given, assembly **whole) {
  if (given->index < 0 || given->index >= given->count)
    return tn_fail(reader->intake->s, TN_DATA_LOSS, "there is no piece %" PRId64 " among %" PRId64, given->index,
                   given->count);
  TN_TRY(find_assembly(reader, given, whole));
  return given->index == (*whole)->next_index ? add_in_turn(reader, *whole, given) : keep_early(reader, *whole, given);
}

static bool take_field(const char **at, const char *end, int64_t *integer) {
  return tn_stream_take_integer(at, end, integer) && *at < end && *(*at)++ == '|';
}

/* HASH,DEVICE,TIME|INDEX|COUNT| comes before the bytes. */
static tn_status describe_graph(tn_event_reader *reader, ProtobufCBinaryData field, piece *described) {
  char *start = (char *)field.data, *bar = memchr(start, '|', field.len);
  char *first_comma = bar ? memchr(start, ',', (size_t)(bar - start)) : NULL;
  char *last_comma = bar ? memrchr(start, ',', (size_t)(bar - start)) : NULL;
  const char *at = last_comma ? last_comma + 1 : NULL, *end = start + field.len;
  if (!first_comma || first_comma == last_comma || !at || !take_field(&at, end, &described->time) ||
      !take_field(&at, end, &described->index) || !take_field(&at, end, &described->count))
    return refuse(reader, "a graph's piece does not start with HASH,DEVICE,TIME|INDEX|COUNT|");
  *first_comma = *last_comma = '\0';
  described->is_graph = true;
  described->key = start;
  described->device = first_comma + 1;
  described->graph_bytes = (tn_string){(size_t)(end - at), at};
  return TN_OK;
}

static tn_status describe_value(tn_event_reader *reader, const TnStream__Value *value, piece *described) {
  if (value->n_tensor != 1 || value->n_metadata > 1 || (value->n_metadata && value->metadata[0]->n_plugin_data > 1))
    return refuse(reader, "a value must have one tensor, and its metadata at most once");
  enum { DEVICE, OP_TYPE, SLOT, COUNT, INDEX };
  tn_member members[] = {{"device", TN_MEMBER_TEXT, 0, ""},
                         {"opType", TN_MEMBER_TEXT, 0, ""},
                         {"outputSlot", TN_MEMBER_INTEGER, 0, NULL},
                         {"numChunks", TN_MEMBER_INTEGER, 0, NULL},
                         {"chunkIndex", TN_MEMBER_INTEGER, 0, NULL}};
  bool has_plugin = value->n_metadata && value->metadata[0]->n_plugin_data;
  char *json = has_plugin ? value->metadata[0]->plugin_data[0]->content : NULL;
  if (json && *json && !tn_stream_read_json(json, TN_COUNT_OF(members), members))
    return refuse(reader, "a value's metadata is not the debugger's JSON");
  described->value = value;
  described->key = *value->node_name ? value->node_name : value->tag;
  described->device = members[DEVICE].text;
  described->op_type = members[OP_TYPE].text;
  described->slot = members[SLOT].integer;
  described->count = members[COUNT].integer ? members[COUNT].integer : 1;
  described->index = members[INDEX].integer;
  return TN_OK;
}

static tn_names list_texts(const tn_member *member, const char ***place) {
  tn_names names = {(size_t)member->integer, *place};
  const char *text = member->text;
  for (size_t i = 0; i < names.count; i++, text += strlen(text) + 1) *(*place)++ = text;
  return names;
}

static tn_status deliver_run(tn_event_reader *reader, int64_t time, const char *json, char *copy) {
  tn_intake *intake = reader->intake;
  enum { INPUTS, OUTPUTS, TARGETS, INDEX };
  tn_member members[] = {{"input_names", TN_MEMBER_TEXTS, 0, NULL},
                         {"output_names", TN_MEMBER_TEXTS, 0, NULL},
                         {"target_nodes", TN_MEMBER_TEXTS, 0, NULL},
                         {"session_run_index", TN_MEMBER_INTEGER, -1, NULL}};
  if (!tn_stream_read_json(copy, TN_COUNT_OF(members), members))
    return refuse(reader, "a run's metadata is not the debugger's JSON");
  reader->replies_owed++;
  if (!intake->options.run) return TN_OK;
  size_t count = (size_t)(members[INPUTS].integer + members[OUTPUTS].integer + members[TARGETS].integer);
  const char **names = tn_stream_allocate(intake->s, count * sizeof *names), **place = names;
  if (!names) return TN_OUT_OF_MEMORY;
  tn_received_run run = {&reader->origin, time, members[INDEX].integer, .json = json};
  run.inputs = list_texts(&members[INPUTS], &place);
  run.outputs = list_texts(&members[OUTPUTS], &place);
  run.targets = list_texts(&members[TARGETS], &place);
  tn_status status = intake->options.run(intake->s, &run, intake->options.user);
  tn_stream_free(intake->s, names);
  return after_hook(intake, status);
}

static tn_status read_run(tn_event_reader *reader, int64_t time, const char *json) {
  if (reader->has_metadata) return refuse(reader, "a run's metadata came twice");
  reader->has_metadata = true;
  tn_stream_buffer copy = {.s = reader->intake->s};
  tn_stream_append_text(&copy, json);
  tn_status status = copy.status == TN_OK ? deliver_run(reader, time, json, copy.bytes) : copy.status;
  tn_stream_buffer_free(&copy);
  return status;
}

/* Events of other kinds are passed over, as TensorFlow's server does. */
static tn_status read_event(tn_event_reader *reader, const TnStream__Event *event, tn_string message,
                            assembly **whole) {
  if (event->n_summary > 1 || event->n_log_message > 1) return refuse(reader, "an event has a part twice");
  bool has_time = event->wall_time > -9e18 && event->wall_time < 9e18;
  piece described = {.device = "", .key = "", .time = has_time ? (int64_t)event->wall_time : 0, .message = message};
  if (event->n_summary && event->summary[0]->n_value)
    TN_TRY(describe_value(reader, event->summary[0]->value[0], &described));
  else if (event->graph_def.len)
    TN_TRY(describe_graph(reader, event->graph_def, &described));
  else if (event->n_log_message && *event->log_message[0]->message)
    return read_run(reader, described.time, event->log_message[0]->message);
  else
    return TN_OK;
  return add_piece(reader, &described, whole);
}

static tn_status unpack_and_read(tn_event_reader *reader, tn_string message, assembly **whole) {
  TnStream__Event *event = tn_intake_unpack(reader->intake, message);
  if (!event) return tn_stream_failure(reader->intake->s);
  tn_status status = read_event(reader, event, message, whole);
  tn_intake_free_event(reader->intake, event);
  return status;
}

static tn_status read_message(tn_event_reader *reader, tn_string message) {
  reader->messages++;
  reader->prefix_length = 0;
  assembly *whole = NULL;
  TN_TRY(unpack_and_read(reader, message, &whole));
  if (!whole) return TN_OK;
  for (early_piece **link; *(link = find_early(whole, whole->next_index)); remove_early(reader, link))
    TN_TRY(unpack_and_read(reader, (tn_string){(*link)->message.length, (*link)->message.bytes}, &(assembly *){NULL}));
  if (whole->next_index == whole->count) remove_assembly(reader, whole);
  return TN_OK;
}

static tn_status announced_length(tn_event_reader *reader, size_t *length) {
  const uint8_t *prefix = reader->prefix;
  size_t most = reader->intake->options.max_message_bytes;
  *length = (size_t)prefix[1] << 24 | (size_t)prefix[2] << 16 | (size_t)prefix[3] << 8 | prefix[4];
  if (prefix[0]) return tn_fail(reader->intake->s, TN_UNSUPPORTED, "a message is compressed, or is not gRPC's");
  if (*length <= most) return TN_OK;
  return tn_fail(reader->intake->s, TN_LIMIT_EXCEEDED,
                 "a message has %zu bytes, and the limit is %zu (max_message_bytes)", *length, most);
}

tn_status tn_event_reader_feed(tn_event_reader *reader, const void *bytes, size_t length) {
  tn_held *gathered = &reader->message;
  for (const char *at = bytes; length;) {
    for (; length && reader->prefix_length < TN_GRPC_PREFIX_BYTES; length--)
      reader->prefix[reader->prefix_length++] = (uint8_t)*at++;
    if (reader->prefix_length < TN_GRPC_PREFIX_BYTES) break;
    size_t whole;
    TN_TRY(announced_length(reader, &whole));
    tn_string part = {TN_MIN(length, whole - gathered->length), at};
    at += part.length;
    length -= part.length;
    if (part.length < whole) {
      TN_TRY(tn_held_append(reader->intake, gathered, part.bytes, part.length, whole));
      if (gathered->length < whole) break;
      part = (tn_string){whole, gathered->bytes};
      gathered->length = 0;
    }
    TN_TRY(read_message(reader, part));
  }
  return TN_OK;
}

tn_status tn_event_reader_finish(tn_event_reader *reader) {
  tn_intake *intake = reader->intake;
  const assembly *unfinished = reader->assemblies;
  if (reader->prefix_length) return refuse(reader, "the stream ended inside a message");
  if (unfinished)
    return tn_fail(intake->s, TN_DATA_LOSS, "the stream ended without piece %" PRId64 " of the %s '%.200s'",
                   unfinished->next_index, unfinished->is_graph ? "graph" : "tensor", unfinished->key);
  if (!intake->options.end) return TN_OK;
  return after_hook(intake, intake->options.end(intake->s, &reader->origin, intake->options.user));
}

void tn_event_reader_free(tn_event_reader *reader) {
  while (reader->assemblies) remove_assembly(reader, reader->assemblies);
  tn_held_free(reader->intake, &reader->message);
}
