#include "formats/crc32c.h"
#include "formats/tensorflow/tensor_proto.h"
#include "tests/callbacks/record/recorded.h"

TENON_SUITE(export);

static const char odd_name[] = "../\"a\\\n:\xff\xc3\xa9";

static tn_status odd_body(tn_scope *scope, tn_list inputs, tn_tensor **outputs, void *user) {
  (void)user;
  outputs[0] = tn_sqrt(named(scope, "root"), inputs.items[0]);
  return TN_OK;
}

/* An eager op with an odd name, then a graph's ops, then a graph's op with that name. */
static tn_recording *odd_recording(tn_recorder_options options) {
  tn_tensor *x = tensor_of(TN_FLOAT32, TN_SHAPE(2), -4, 1);
  tn_graph *graph = tn_graph_trace(s, "odd", odd_body, NULL, TN_LIST(x), 1);
  take t = start_take("run.tnr", options);
  assert_made(tn_graph_apply(s, graph, TN_LIST(tn_negate(named(s, odd_name), x))));
  tn_op_report report = {sizeof report, "Odd", odd_name, "other", .outputs = TN_LIST(x)};
  assert_ok(tn_recorder_write(s, t.recorder, &report));
  return finish_take(t);
}

Test(export, a_timeline_has_an_event_for_each_op_and_names_stay_text) {
  const char *path = scratch_path("trace.json");
  for (int times = 0; times < 2; times++) {
    tn_recording *recording = odd_recording(OPTIONS(.times = times));
    assert_ok(tn_recording_export(s, recording, TN_EXPORT_PERFETTO, path));
    const char *json = read_file(path).bytes;
    assert_holds(json, "{\"name\": \"../\\\"a\\\\\\u000a:\\u00ff\xc3\xa9\", \"cat\": \"Neg\", \"ph\": \"X\"");
    size_t events = 0;
    for (const char *at = json; (at = strstr(at, "\"dur\": ")); at++) events++;
    cr_assert_eq(events, tn_recording_describe(recording)->op_count);
    assert_error(tn_recording_export(s, recording, TN_EXPORT_PERFETTO, scratch_path("run.tnr")) != TN_OK, "itself");
  }
}

Test(export, npy_files_stay_in_their_folder) {
  assert_ok(tn_recording_export(s, odd_recording(OPTIONS()), TN_EXPORT_NPY, scratch_path("deep/arrays")));
  assert_same(tn_npy_load(s, scratch_path("deep/arrays/000000_____a______.in0.npy")),
              tensor_of(TN_FLOAT32, TN_SHAPE(2), -4, 1));
  assert_same(tn_npy_load(s, scratch_path("deep/arrays/000002_root.0.npy")),
              tensor_of(TN_FLOAT32, TN_SHAPE(2), 2, NAN));
  assert_holds(
      read_file(scratch_path("deep/arrays/index.jsonl")).bytes,
      "{\"file\": \"000002_root.0.npy\", \"index\": 2, \"op_type\": \"Sqrt\", \"name\": \"root\", \"output\": 0}");
  cr_assert_str_eq(run_command("ls -A %s", scratch_path("deep")).out, "arrays\n");
  tn_recording *healths = odd_recording(OPTIONS(.level = TN_RECORD_HEALTH));
  assert_error(tn_recording_export(s, healths, TN_EXPORT_NPY, scratch_path("none")) != TN_OK, "no values");
}

/* Verifies the framing of a file of events, and returns the one of that number. */
static tn_bytes event_in(const char *name, size_t wanted) {
  tn_string file = read_file(scratch_path(name));
  tn_bytes rest = {(const uint8_t *)file.bytes, (const uint8_t *)file.bytes + file.length}, event = {0};
  for (size_t i = 0; i <= wanted; i++) {
    uint64_t length = 0, length_crc = 0, crc = 0;
    cr_assert(tn_take_fixed(&rest, 8, &length) && tn_take_fixed(&rest, 4, &length_crc) &&
              tn_take_bytes(&rest, length, &event) && tn_take_fixed(&rest, 4, &crc));
    cr_assert_eq(length_crc, tn_crc32c_mask(tn_crc32c(0, &length, 8)));
    cr_assert_eq(crc, tn_crc32c_mask(tn_crc32c(0, event.at, length)));
  }
  return event;
}

static bool is_text(tn_bytes bytes, const char *text) {
  return tn_bytes_left(bytes) == strlen(text) && memcmp(bytes.at, text, strlen(text)) == 0;
}

Test(export, debugger_events_hold_each_values_health) {
  assert_ok(tn_recording_export(s, odd_recording(OPTIONS()), TN_EXPORT_TENSORBOARD, scratch_path("events")));
  cr_assert_str_eq(run_command("ls -A %s | wc -l", scratch_path("events")).out, "6\n");
  tn_bytes metadata = tn_proto_find(event_in("events/tfdbg_events.0.tenon.metadata", 0), 3);
  cr_assert(is_text(tn_proto_find(metadata, 2), "debug.Event:1"));
  cr_assert(is_text(tn_proto_find(tn_proto_find(event_in("events/tfdbg_events.0.tenon.execution", 0), 9), 1), "Neg"));

  const char *traces = "events/tfdbg_events.0.tenon.graph_execution_traces";
  tn_bytes trace = tn_proto_find(event_in(traces, 1), 10), figures = tn_proto_find(tn_proto_find(trace, 5), 6);
  cr_assert(is_text(tn_proto_find(trace, 2), "root"));
  const double expected[] = {2, -1, TN_FLOAT32, 1, 2, 0, 0, 1, 0, 0, 1};
  cr_assert_eq(tn_bytes_left(figures), sizeof expected);
  assert_same(tn_tensor_copy(s, TN_FLOAT64, TN_SHAPE(11), figures.at), tensor_from(TN_FLOAT64, TN_SHAPE(11), expected));
  cr_assert(is_text(tn_proto_find(tn_proto_find(event_in(traces, 2), 10), 2), "../\"a\\%0A%3A%FF\xc3\xa9"));
}
