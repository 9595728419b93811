/* The messages of a debug stream. Each follows a 16-bit length here, and is given gRPC's prefix and fed in pieces; an
 * input whose first byte is 0 is also fed as it is. No socket is involved. */
#include "callbacks/stream/reader.h"
#include "tests/fuzz/fuzz.h"

static tn_status take_graph(tn_scope *s, const tn_received_graph *graph, void *user) {
  (void)user;
  touch_text(graph->device);
  went_well(s, tn_model_parse(s, graph->graph_def.bytes, graph->graph_def.length));
  return TN_OK;
}

static tn_status take_run(tn_scope *s, const tn_received_run *run, void *user) {
  (void)s;
  (void)user;
  touch_text(run->json);
  const tn_names lists[] = {run->inputs, run->outputs, run->targets};
  for (size_t list = 0; list < 3; list++)
    for (size_t i = 0; i < lists[list].count; i++) touch_text(lists[list].items[i]);
  return TN_OK;
}

static tn_status take_value(tn_scope *s, const tn_received_value *value, void *user) {
  (void)s;
  (void)user;
  touch_text(value->device);
  touch_text(value->key);
  touch_text(value->name);
  touch_text(value->op_type);
  if (value->tensor && tn_tensor_data(value->tensor)) touch_tensor(value->tensor);
  return TN_OK;
}

static tn_status feed_framed(tn_event_reader *reader, const uint8_t *bytes, size_t length) {
  tn_status status = TN_OK;
  for (size_t size; status == TN_OK && length >= 2; bytes += 2 + size, length -= 2 + size) {
    size = (size_t)(bytes[0] | bytes[1] << 8);
    if (size > length - 2) size = length - 2;
    const uint8_t prefix[TN_GRPC_PREFIX_BYTES] = {0, 0, 0, (uint8_t)(size >> 8), (uint8_t)size};
    size_t cut = size % 3 ? size : size / 2;
    status = tn_event_reader_feed(reader, prefix, sizeof prefix);
    if (status == TN_OK) status = tn_event_reader_feed(reader, bytes + 2, cut);
    if (status == TN_OK) status = tn_event_reader_feed(reader, bytes + 2 + cut, size - cut);
  }
  return status;
}

static void read_stream(tn_intake *intake, const uint8_t *bytes, size_t length, bool is_raw) {
  tn_event_reader reader = {.intake = intake, .origin = {"fuzzer", 0, 1}};
  tn_status status = is_raw ? tn_event_reader_feed(&reader, bytes, length) : feed_framed(&reader, bytes, length);
  went_well(intake->s, status == TN_OK && tn_event_reader_finish(&reader) == TN_OK);
  tn_event_reader_free(&reader);
  require(intake->held_bytes == 0, "%zu bytes still count as held", intake->held_bytes);
}

void fuzz_stream(tn_scope *s, const uint8_t *bytes, size_t length) {
  tn_receiver_options options = {.size = sizeof options,
                                 .max_message_bytes = 1 << 16,
                                 .max_held_bytes = 1 << 20,
                                 .max_pieces = 8,
                                 .graph = take_graph,
                                 .run = take_run,
                                 .value = take_value};
  tn_intake intake;
  require(tn_intake_start(&intake, s, &options) == TN_OK, "%s", tn_error_message(s));
  read_stream(&intake, bytes, length, false);
  if (length && bytes[0] == 0) read_stream(&intake, bytes, length, true);
  tn_intake_trim(&intake);
}
