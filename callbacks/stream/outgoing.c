#include "callbacks/stream/outgoing.h"
#include "callbacks/stream/event.pb-c.h"
#include "callbacks/stream/json.h"
#include <string.h>

#define DEVICE "/job:localhost/replica:0/task:0/device:CPU:0"

enum {
  PIECE_BYTES = 256 << 10,     /* far under gRPC's limit, so that a piece stays in the receiver's cache */
  MOST_STRING_BYTES = 4096000, /* as in TensorFlow; the rest of gRPC's limit is for the names and the shape */
  MOST_NAME_BYTES = 8192,
  STRING_OVERHEAD = 32 /* what a receiver spends on each while it unpacks */
};

static bool is_opaque(const tn_tensor *tensor) {
  return tn_tensor_dtype(tensor) == TN_RESOURCE || tn_tensor_dtype(tensor) == TN_VARIANT;
}

static bool has_strings(const tn_outgoing *event) {
  return event->kind == TN_OUTGOING_VALUE && tn_tensor_dtype(event->tensor) == TN_STRING;
}

/* The bytes to be cut up, for all but a tensor of strings. */
static tn_string content_of(const tn_outgoing *event) {
  const tn_tensor *tensor = event->tensor;
  if (event->kind != TN_OUTGOING_VALUE) return *(const tn_string *)tn_tensor_data(tensor);
  size_t length = is_opaque(tensor) ? 0 : tn_tensor_count(tensor) * tn_dtype_size(tn_tensor_dtype(tensor));
  return (tn_string){length, tn_tensor_data(tensor)};
}

/* How many strings make the piece that starts at `first`. */
static size_t strings_in_piece(const tn_tensor *tensor, size_t first) {
  const tn_string *strings = tn_tensor_data(tensor);
  size_t end = first, bytes = 0;
  for (size_t count = tn_tensor_count(tensor); end < count; end++) {
    bytes += strings[end].length + STRING_OVERHEAD;
    if (bytes > PIECE_BYTES && end > first) break;
  }
  return end - first;
}

static tn_status measure_strings(tn_scope *s, tn_outgoing *event) {
  const tn_string *strings = tn_tensor_data(event->tensor);
  size_t count = tn_tensor_count(event->tensor);
  for (size_t i = 0; i < count; i++) {
    if (strings[i].length > MOST_STRING_BYTES)
      return tn_fail(s, TN_LIMIT_EXCEEDED,
                     "cannot stream '%s:%zu': string %zu has %zu bytes, but a string is never split and a message "
                     "holds at most %d; leave this node out of the watch",
                     event->name, event->slot, i, strings[i].length, MOST_STRING_BYTES);
    event->bytes += sizeof *strings + strings[i].length;
  }
  for (size_t i = 0; i < count; i += strings_in_piece(event->tensor, i)) event->piece_count++;
  return TN_OK;
}

static tn_status measure(tn_scope *s, tn_outgoing *event) {
  if (has_strings(event)) return measure_strings(s, event);
  size_t length = event->bytes = content_of(event).length;
  if (event->kind != TN_OUTGOING_RUN) event->piece_count = (length + PIECE_BYTES - 1) / PIECE_BYTES;
  if (event->kind != TN_OUTGOING_RUN || length <= MOST_STRING_BYTES) return TN_OK;
  return tn_fail(s, TN_LIMIT_EXCEEDED,
                 "cannot stream a run whose names fed and fetched take %zu bytes; a message holds at most %d", length,
                 MOST_STRING_BYTES);
}

tn_outgoing *tn_outgoing_new(tn_scope *s, tn_outgoing given) {
  size_t name_size = strlen(given.name) + 1, type_size = strlen(given.op_type) + 1;
  if (name_size + type_size > MOST_NAME_BYTES) {
    tn_fail(s, TN_LIMIT_EXCEEDED, "cannot stream '%.60s...': its name and op type take more than %d bytes", given.name,
            MOST_NAME_BYTES);
    return NULL;
  }
  size_t size = sizeof given + name_size + type_size;
  tn_outgoing *event = measure(s, &given) == TN_OK ? tn_stream_allocate(s, size) : NULL;
  if (!event) return NULL;
  *event = given;
  event->name = memcpy(event + 1, given.name, name_size);
  event->op_type = memcpy((char *)(event + 1) + name_size, given.op_type, type_size);
  event->bytes += size + 256; /* and about what a tensor takes beside its elements */
  event->piece_count = TN_MAX(event->piece_count, 1);
  event->tensor = tn_tensor_keep(s, given.tensor);
  if (event->tensor) return event;
  tn_stream_free(s, event);
  return NULL;
}

void tn_outgoing_free(tn_scope *s, tn_outgoing *event) {
  tn_release(event->tensor);
  tn_stream_free(s, event);
}

tn_status tn_outgoing_detach(tn_scope *s, tn_outgoing *event) {
  tn_tensor *lent = event->tensor;
  if (event->kind != TN_OUTGOING_VALUE || is_opaque(lent) || !tn_tensor_data(lent)) return TN_OK;
  tn_tensor *copy = tn_tensor_copy(s, tn_tensor_dtype(lent), tn_tensor_shape(lent), tn_tensor_data(lent));
  if (!copy) return tn_stream_failure(s);
  event->tensor = tn_retain(copy);
  tn_release(lent);
  return TN_OK;
}

typedef struct packer {
  ProtobufCBuffer base;
  tn_packed *message;
} packer;

static void append_packed(ProtobufCBuffer *buffer, size_t length, const uint8_t *bytes) {
  tn_packed *message = ((packer *)buffer)->message;
  if (length && (const char *)bytes == message->bulk.bytes)
    message->split = message->rest.length;
  else
    tn_stream_append(&message->rest, bytes, length);
}

static tn_status pack(const tn_outgoing *event, TnStream__Event *proto, tn_packed *message) {
  proto->wall_time = (double)event->time;
  size_t length = protobuf_c_message_get_packed_size(&proto->base);
  const uint8_t prefix[TN_GRPC_PREFIX_BYTES] = {0, length >> 24, length >> 16, length >> 8, length};
  tn_stream_append(&message->rest, prefix, sizeof prefix);
  protobuf_c_message_pack_to_buffer(&proto->base, &(packer){{append_packed}, message}.base);
  return message->rest.status;
}

static tn_string take_content(tn_outgoing *event) {
  tn_string content = content_of(event);
  tn_string piece = {TN_MIN(content.length - event->position, PIECE_BYTES), content.bytes + event->position};
  event->position += piece.length;
  return piece;
}

static tn_status pack_run(const tn_outgoing *event, tn_packed *message) {
  TnStream__LogMessage log = TN_STREAM__LOG_MESSAGE__INIT, *logs = &log;
  log.message = (char *)content_of(event).bytes;
  TnStream__Event proto = TN_STREAM__EVENT__INIT;
  proto.n_log_message = 1;
  proto.log_message = &logs;
  return pack(event, &proto, message);
}

/* A receiver only matches pieces by the field that TensorFlow fills with a hash, so the time serves. */
static tn_status pack_graph(tn_outgoing *event, tn_stream_buffer *text, tn_packed *message) {
  tn_string piece = take_content(event);
  tn_stream_append_integer(text, "", event->time);
  tn_stream_append_integer(text, "," DEVICE ",", event->time);
  tn_stream_append_integer(text, "|", (int64_t)event->next_piece);
  tn_stream_append_integer(text, "|", (int64_t)event->piece_count);
  tn_stream_append_text(text, "|");
  tn_stream_append(text, piece.bytes, piece.length);
  TN_TRY(text->status);
  TnStream__Event proto = TN_STREAM__EVENT__INIT;
  proto.graph_def = (ProtobufCBinaryData){text->length, (uint8_t *)text->bytes};
  return pack(event, &proto, message);
}

static tn_status pack_labelled(const tn_outgoing *event, TnStream__Tensor *tensor, tn_stream_buffer *text,
                               tn_packed *message) {
  tn_stream_append_utf8(text, event->name);
  tn_stream_append(text, "", 1);
  size_t key_at = text->length;
  tn_stream_append_utf8(text, event->name);
  tn_stream_append_integer(text, ":", (int64_t)event->slot);
  tn_stream_append(text, ":DebugIdentity", sizeof ":DebugIdentity");
  size_t json_at = text->length;
  tn_stream_append_integer(text, "{\"device\":\"" DEVICE "\",\"outputSlot\":", (int64_t)event->slot);
  tn_stream_append_integer(text, ",\"numChunks\":", (int64_t)event->piece_count);
  tn_stream_append_integer(text, ",\"chunkIndex\":", (int64_t)event->next_piece);
  tn_stream_append_text(text, ",\"opType\":");
  tn_stream_append_json(text, event->op_type);
  tn_stream_append_text(text, "}");
  TN_TRY(text->status);

  TnStream__PluginData plugin = TN_STREAM__PLUGIN_DATA__INIT, *plugins = &plugin;
  plugin.plugin_name = "debugger";
  plugin.content = text->bytes + json_at;
  TnStream__Metadata metadata = TN_STREAM__METADATA__INIT, *metadatas = &metadata;
  metadata.n_plugin_data = 1;
  metadata.plugin_data = &plugins;
  TnStream__Value value = TN_STREAM__VALUE__INIT, *values = &value;
  value.tag = text->bytes;
  value.node_name = text->bytes + key_at;
  value.n_tensor = value.n_metadata = 1;
  value.tensor = &tensor;
  value.metadata = &metadatas;
  TnStream__Summary summary = TN_STREAM__SUMMARY__INIT, *summaries = &summary;
  summary.n_value = 1;
  summary.value = &values;
  TnStream__Event proto = TN_STREAM__EVENT__INIT;
  proto.n_summary = 1;
  proto.summary = &summaries;
  return pack(event, &proto, message);
}

static tn_status pack_value(tn_outgoing *event, tn_stream_buffer *text, tn_packed *message) {
  tn_shape given = tn_tensor_shape(event->tensor);
  TnStream__Dim dims[TN_MAX_RANK], *dim_list[TN_MAX_RANK];
  for (int i = 0; i < given.rank; i++) {
    tn_stream__dim__init(dim_list[i] = &dims[i]);
    dims[i].size = given.dims[i];
  }
  TnStream__Shape shape = TN_STREAM__SHAPE__INIT, *shapes = &shape;
  shape.n_dim = (size_t)given.rank;
  shape.dim = dim_list;
  TnStream__Tensor tensor = TN_STREAM__TENSOR__INIT;
  tensor.dtype = (int32_t)tn_tensor_dtype(event->tensor);
  tensor.n_shape = 1;
  tensor.shape = &shapes;
  if (!has_strings(event)) {
    message->bulk = take_content(event);
    tensor.content = (ProtobufCBinaryData){message->bulk.length, (uint8_t *)message->bulk.bytes};
    return pack_labelled(event, &tensor, text, message);
  }

  const tn_string *strings = (const tn_string *)tn_tensor_data(event->tensor) + event->position;
  event->position += tensor.n_strings = strings_in_piece(event->tensor, event->position);
  if (!(tensor.strings = tn_stream_allocate(text->s, tensor.n_strings * sizeof *tensor.strings)))
    return TN_OUT_OF_MEMORY;
  for (size_t i = 0; i < tensor.n_strings; i++)
    tensor.strings[i] = (ProtobufCBinaryData){strings[i].length, (uint8_t *)strings[i].bytes};
  if (tensor.n_strings == 1) message->bulk = strings[0];
  tn_status status = pack_labelled(event, &tensor, text, message);
  tn_stream_free(text->s, tensor.strings);
  return status;
}

tn_status tn_outgoing_pack(tn_outgoing *event, tn_packed *message) {
  message->rest.length = message->split = 0;
  message->bulk = (tn_string){0};
  tn_stream_buffer text = {.s = message->rest.s};
  tn_status status;
  switch (event->kind) {
  case TN_OUTGOING_RUN: status = pack_run(event, message); break;
  case TN_OUTGOING_GRAPH: status = pack_graph(event, &text, message); break;
  default: status = pack_value(event, &text, message);
  }
  tn_stream_buffer_free(&text);
  event->next_piece++;
  return status;
}

const tn_node *tn_outgoing_implied_read(const tn_graph *graph, const tn_node *node) {
  if (!node || strcmp(tn_node_op_type(node), "ReadVariableOp") != 0) return NULL;
  size_t count = 0;
  const tn_node *variable = tn_graph_node(graph, tn_node_inputs(node, &count)->node);
  const char *op_type = tn_node_op_type(variable);
  return strcmp(op_type, "VariableV2") == 0 || strcmp(op_type, "Variable") == 0 ? variable : NULL;
}

/* Ports are named as TensorFlow names them, by the node and not by a signature's key, so that they match the keys of
 * the values. */
static void append_ports(tn_stream_buffer *json, const char *member, const tn_graph *graph, tn_ports ports) {
  tn_stream_append_text(json, member);
  for (const tn_port *port = ports.items; ports.count && port < ports.items + ports.count; port++) {
    if (port > ports.items) tn_stream_append_text(json, ",");
    const tn_node *node = port->spec ? tn_graph_node(graph, port->edge.node) : NULL;
    const char *name = node ? tn_node_name(node) : port->name;
    const tn_node *variable = tn_outgoing_implied_read(graph, node);
    if (variable)
      name = strchr(port->name, ':') || tn_graph_find(graph, port->name) ? port->name : tn_node_name(variable);
    tn_stream_append_json(json, name);
    if (!node || strchr(name, ':') || json->status != TN_OK) continue;
    json->length--; /* the closing quote */
    tn_stream_append_integer(json, ":", port->edge.output);
    tn_stream_append_text(json, "\"");
  }
  tn_stream_append_text(json, "]");
}

tn_tensor *tn_outgoing_describe_run(tn_scope *s, const tn_graph *graph, int64_t index) {
  tn_stream_buffer json = {.s = s};
  tn_stream_append_integer(&json, "{\"global_step\":-1,\"session_run_index\":", index);
  tn_stream_append_integer(&json, ",\"executor_step_index\":", index);
  append_ports(&json, ",\"input_names\":[", graph, tn_graph_inputs(graph));
  append_ports(&json, ",\"output_names\":[", graph, tn_graph_outputs(graph));
  append_ports(&json, ",\"target_nodes\":[", graph, tn_graph_targets(graph));
  tn_stream_append_text(&json, ",\"grpc_path\":\"\"}");
  tn_tensor *text = json.status == TN_OK ? tn_tensor_string(s, json.bytes) : NULL;
  tn_stream_buffer_free(&json);
  return text;
}
