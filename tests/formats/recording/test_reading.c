/* Recordings that are whole, cut, damaged or forged. */
#include "formats/crc32c.h"
#include "formats/recording/format.h"
#include "tests/callbacks/record/recorded.h"

TENON_SUITE(reading);

/* Three rounds are in version1.tnr; the ops that they record must stay as they are. */
static tn_string small_recording(tn_recorder_options options, int rounds) {
  take t = start_take("small.tnr", options);
  tn_op_report report = TN_OP_REPORT_INIT;
  report.op_type = "Everything";
  report.name = "all/kinds";
  report.graph_name = "graph";
  report.call = 7;
  report.attrs = TN_ATTRS(tn_attr_int("i", INT64_MIN), tn_attr_float("f", 0.1), tn_attr_bool("b", true),
                          tn_attr_string("s", "text"), tn_attr_type("t", TN_INT8), tn_attr_shape("d", TN_SHAPE(-1, 3)),
                          tn_attr_tensor("v", number(1)), tn_attr_ints("l", TN_SHAPE(1, -2)));
  report.inputs = TN_LIST(NULL, tn_tensor_spec(s, TN_INT64, TN_SHAPE(-1), NULL));
  report.outputs = TN_LIST(tn_tensor_string(s, "word"), tensor_of(TN_BOOL, TN_SHAPE(2), 1, 0));
  for (int round = 0; round < rounds; round++) {
    assert_made(tn_sqrt(s, tn_negate(s, tensor_of(TN_FLOAT32, TN_SHAPE(2), -4, round + 1))));
    assert_ok(tn_recorder_write(s, t.recorder, &report));
  }
  finish_take(t);
  return read_file(t.path);
}

/* All ops as lines of JSON, which the caller frees; or NULL if the recording is refused. */
static char *all_json(tn_recording *recording) {
  char *text = NULL;
  size_t length;
  FILE *file = open_memstream(&text, &length);
  const tn_recorded_op *op;
  const char *line = "";
  tn_status status;
  while ((status = tn_recording_next(s, recording, &op)) == TN_OK && op && (line = tn_recording_json(s, recording, 9)))
    fprintf(file, "%s\n", line);
  fclose(file);
  if (status == TN_OK && line) return text;
  free(text);
  return NULL;
}

Test(reading, version_1_reads_as_it_did) {
  tn_string fresh = small_recording(OPTIONS(), 3);
  tn_recording *fixture = open_recording("tests/formats/recording/version1.tnr");
  cr_assert_eq(tn_recording_describe(fixture)->format_version, 1);
  char *old = all_json(fixture), *now = all_json(tn_recording_parse(s, fresh.bytes, fresh.length));
  cr_assert_str_eq(old, now);
  assert_holds(old,
               "\"attrs\": {\"i\": -9223372036854775808, \"f\": 0.1, \"b\": true, \"s\": \"text\", \"t\": \"int8\", "
               "\"d\": [null, 3], \"v\": {\"dtype\": \"float32\", \"shape\": []}, \"l\": [1, -2]}");
  assert_holds(old, "\"from\": {\"index\": 0, \"name\": \"\", \"output\": 0}");
  assert_holds(old, "\"values\": [2, \"nan\"]");
  assert_holds(old, "\"values\": [\"word\"]");
  free(old);
  free(now);
}

Test(reading, a_cut_at_every_byte_keeps_the_whole_records) {
  tn_string whole = small_recording(OPTIONS(), 3);
  char *all = all_json(tn_recording_parse(s, whole.bytes, whole.length));
  size_t most = 0, running = 0;
  for (size_t length = 0; length < whole.length; length++) {
    tn_recording *recording = tn_recording_parse(s, whole.bytes, length);
    assert_made(recording);
    char *part = all_json(recording);
    cr_assert(part && strlen(part) >= most && strncmp(part, all, strlen(part)) == 0, "cut at %zu", length);
    cr_assert(tn_recording_describe(recording)->is_cut);
    running += tn_recording_describe(recording)->running_count;
    most = strlen(part);
    free(part);
    tn_scope_drop(s, recording);
  }
  cr_assert(most == strlen(all) && running > 0);
  free(all);
}

Test(reading, show_exits_0_on_a_cut_file) {
  tn_string whole = small_recording(OPTIONS(), 1);
  const char *path = scratch_path("cut.tnr");
  const size_t lengths[] = {0, 5, 16, 30, whole.length / 2, whole.length - 1};
  for (size_t i = 0; i < TN_COUNT_OF(lengths); i++) {
    write_file(path, whole.bytes, lengths[i]);
    command_result shown = run_command(BUILD_DIR "/tenon show %s", path);
    cr_assert_eq(shown.status, 0);
    assert_holds(shown.out, "cut short");
  }
}

Test(reading, a_ring_can_be_cut_at_every_byte_too) {
  tn_string whole = small_recording(OPTIONS(.max_bytes = 4096, .keep_last = true), 21);
  for (size_t length = 0; length < whole.length; length++) {
    tn_recording *recording = tn_recording_parse(s, whole.bytes, length);
    size_t count = 0;
    const tn_recorded_op *op = NULL;
    while (tn_recording_next(s, recording, &op) == TN_OK && op) count++;
    if (!recording || !tn_recording_describe(recording)->is_cut || tn_recording_describe(recording)->op_count != count)
      cr_assert_fail("cut at %zu: %s", length, tn_error_message(s));
    tn_scope_drop(s, recording);
  }
}

Test(reading, a_change_to_any_byte_is_refused) {
  tn_string whole = small_recording(OPTIONS(), 2);
  char *bytes = (char *)whole.bytes;
  for (size_t at = 0; at < whole.length; at++) {
    char original = bytes[at];
    const char changes[] = {(char)(original ^ 1), (char)~original, (char)(original ? 0 : 0x10)};
    for (size_t i = 0; i < sizeof changes; i++) {
      bytes[at] = changes[i];
      tn_scope_clear_error(s);
      if (tn_recording_parse(s, bytes, whole.length) || !strstr(tn_error_message(s), "damaged"))
        cr_assert_fail("byte %zu of %zu: %s", at, whole.length, tn_error_message(s));
    }
    bytes[at] = original;
  }
}

Test(reading, a_newer_version_and_other_files_are_refused_by_name) {
  tn_string whole = small_recording(OPTIONS(), 1);
  char *bytes = (char *)whole.bytes;
  bytes[8] = 2;
  memcpy(bytes + 12, &(uint32_t){tn_crc32c(0, bytes, 12)}, 4);
  const char *path = scratch_path("later.tnr");
  write_file(path, bytes, whole.length);
  assert_error(!tn_recording_open(s, path), "later.tnr", "newer version, 2;");
  cr_assert_eq(tn_error_code(s), TN_UNSUPPORTED);
  assert_error(!tn_recording_open(s, "Makefile"), "'Makefile' is not a recording");
  assert_error(!tn_recording_open(s, "tests"), "'tests'", "not a regular file");
  assert_error(!tn_recording_open(s, "missing.tnr"), "missing.tnr");
}

/* Gives each record of a file that is no ring the checksum of what it now holds. */
static void repair_checksums(char *bytes, size_t length) {
  uint64_t head;
  for (size_t at = TN_RECORDING_HEADER_SIZE; at + TN_WORD <= length; at += TN_WORD + tn_record_length(head)) {
    memcpy(&head, bytes + at, TN_WORD);
    size_t payload = tn_record_length(head);
    if (payload > length - at - TN_WORD) return;
    memcpy(bytes + at, &(uint64_t){tn_record_head(at, payload, tn_crc32c(0, bytes + at + TN_WORD, payload))}, TN_WORD);
  }
}

Test(reading, forged_records_with_right_checksums_are_read_or_refused) {
  size_t read = 0, refused = 0;
  for (tn_record_level level = TN_RECORD_VALUES; level <= TN_RECORD_STRUCTURE; level++) {
    tn_string whole = small_recording(OPTIONS(.level = level, .times = level == TN_RECORD_HEALTH), 2);
    tn_recording *original = tn_recording_parse(s, whole.bytes, whole.length);
    char *bytes = malloc(whole.length);
    for (int round = 0; round < 1500; round++) {
      memcpy(bytes, whole.bytes, whole.length);
      for (uint64_t left = 1 + random_below(3); left > 0; left--)
        bytes[24 + random_below(whole.length - 24)] = (char)random_below(round % 2 ? 256 : 12);
      repair_checksums(bytes, whole.length);
      tn_scope_clear_error(s);
      tn_recording *recording = tn_recording_parse(s, bytes, whole.length);
      char *json = all_json(recording);
      if (!json && tn_error_code(s) != TN_DATA_LOSS) cr_assert_fail("%s", tn_error_message(s));
      ++*(json ? &read : &refused);
      if (json && !tn_recording_compare(s, original, recording, 0)) cr_assert_eq(tn_error_code(s), TN_DATA_LOSS);
      free(json);
      if (recording) tn_scope_drop(s, recording);
      tn_scope_reset(s);
    }
    free(bytes);
  }
  cr_assert(read > 500 && refused > 500);
}

Test(reading, walks_a_file_in_far_less_memory_than_its_size) {
  take t = start_take("large.tnr", OPTIONS());
  tn_tensor *value = tn_tensor_copy(s, TN_FLOAT32, TN_SHAPE(16384), NULL);
  for (int i = 0; i < 400; i++) write_op(t, "Zeros", "", value);
  finish_take(t);
  size_t before = allocated_bytes(), count = 0;
  tn_recording *recording = open_recording(t.path);
  for (const tn_recorded_op *op; (op = next_op(recording)); count++) {
    assert_made(tn_recording_tensor(s, recording, op->outputs[0]));
    cr_assert_lt(allocated_bytes(), before + (1 << 20));
  }
  cr_assert_eq(count, 400);
}

Test(reading, can_be_cancelled_but_heeds_no_deadline) {
  const char *path = "tests/formats/recording/version1.tnr";
  tn_scope_set_deadline(s, 1e-9);
  tn_recording *recording = open_recording(path);
  tn_scope_set_deadline(s, 0);
  tn_scope_cancel(s);
  cr_assert(!tn_recording_open(s, path) && tn_error_code(s) == TN_CANCELLED);
  tn_scope_cancel(s);
  cr_assert_eq(tn_recording_export(s, recording, TN_EXPORT_PERFETTO, scratch_path("trace.json")), TN_CANCELLED);
  assert_made(tn_recording_compare(s, recording, recording, 0));
}

static tn_status read_compare_and_export(void) {
  tn_recording *recording = tn_recording_open(s, "tests/formats/recording/version1.tnr");
  char *json = all_json(recording);
  bool is_read = json;
  free(json);
  if (!is_read || !tn_recording_compare(s, recording, tn_recording_parse(s, "", 0), 0)) return tn_error_code(s);
  const char *names[] = {"trace.json", "events", "arrays"};
  tn_status status = TN_OK;
  for (tn_export_format format = TN_EXPORT_PERFETTO; format <= TN_EXPORT_NPY && status == TN_OK; format++)
    status = tn_recording_export(s, recording, format, scratch_path(names[format]));
  return status;
}

Test(reading, survives_the_failure_of_any_allocation) {
  cr_assert_gt(fail_each_allocation(read_compare_and_export), 30);
}
