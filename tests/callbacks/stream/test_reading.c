/* The reader, on messages that are written here byte by byte, so that they do not depend on our own schema. */
#include "callbacks/stream/json.h"
#include "callbacks/stream/reader.h"
#include "tests/callbacks/stream/served.h"

TENON_SUITE(reading);

typedef struct bytes {
  size_t length;
  char data[2048];
} bytes;

#define RAW(literal) raw(literal, sizeof literal - 1)

static bytes raw(const void *data, size_t length) {
  bytes made = {.length = length};
  memcpy(made.data, data, length);
  return made;
}

static bytes text(const char *string) { return raw(string, strlen(string)); }

static bytes join(bytes a, bytes b) {
  cr_assert_leq(a.length + b.length, sizeof a.data);
  memcpy(a.data + a.length, b.data, b.length);
  a.length += b.length;
  return a;
}

static bytes field(int number, bytes content) {
  return join(raw((uint8_t[]){number << 3 | 2, content.length | 128, content.length >> 7}, 3), content);
}

static bytes framed(bytes event) { return join(raw((uint8_t[]){0, 0, 0, event.length >> 8, event.length}, 5), event); }

/* The type and the shape of a vector. */
static bytes vector(int dtype, int length) {
  return join(raw((uint8_t[]){8, dtype}, 2), field(2, field(2, raw((uint8_t[]){8, length}, 2))));
}

static bytes value(const char *key, int index, int count, bytes tensor) {
  char json[128];
  snprintf(json, sizeof json, "{\"device\":\"cpu\", \"numChunks\":%d, \"chunkIndex\":%d}", count, index);
  bytes metadata = field(9, field(1, join(field(1, text("debugger")), field(2, text(json)))));
  return framed(field(5, field(1, join(join(field(7, text(key)), field(8, tensor)), metadata))));
}

static bytes piece(const char *key, int index, int count, const char *content) {
  return value(key, index, count, join(vector(TN_UINT8, 6), field(4, text(content))));
}

static bytes graph(const char *content) { return framed(field(4, text(content))); }
static bytes metadata(const char *json) { return framed(field(6, field(2, text(json)))); }

static inbox box;
static size_t replies;

static tn_status read_stream(bytes stream, size_t step) {
  inbox_clear(&box);
  tn_receiver_options options = receiving_into(&box, (tn_receiver_options){.max_pieces = 4, .max_held_bytes = 1 << 16});
  tn_intake intake;
  assert_ok(tn_intake_start(&intake, s, &options));
  tn_event_reader reader = {.intake = &intake};
  tn_status status = TN_OK;
  for (size_t at = 0; at < stream.length && status == TN_OK; at += step)
    status = tn_event_reader_feed(&reader, stream.data + at, TN_MIN(step, stream.length - at));
  if (status == TN_OK) status = tn_event_reader_finish(&reader);
  replies = reader.replies_owed;
  tn_event_reader_free(&reader);
  tn_intake_trim(&intake);
  cr_assert_eq(intake.held_bytes, 0);
  if (status != TN_OK) inbox_clear(&box);
  return status;
}

static bytes mixed_stream(void) {
  const bytes messages[] = {graph("17,cpu,5|1|2|world"),
                            graph("17,cpu,5|0|2|hello|"),
                            framed(RAW("")),
                            metadata("{\"global_step\":-1, \"x\":[{\"]\":1.5}], \"input_names\":[\"a\\n\", \"b\"]}"),
                            piece("a:0:DebugIdentity", 2, 3, "ef"),
                            piece("b:1:DebugIdentity", 0, 2, "uvw"),
                            piece("a:0:DebugIdentity", 1, 3, "cd"),
                            piece("b:1:DebugIdentity", 1, 2, "xyz"),
                            piece("a:0:DebugIdentity", 0, 3, "ab"),
                            value("c", 0, 1, join(vector(TN_STRING, 2), join(field(8, RAW("")), field(8, RAW("s")))))};
  bytes stream = {0};
  for (size_t i = 0; i < TN_COUNT_OF(messages); i++) stream = join(stream, messages[i]);
  return stream;
}

static tn_status read_mixed(size_t step) {
  TN_TRY(read_stream(mixed_stream(), step));
  cr_assert_str_eq(box.log, "graph\nrun a\n b\nb:1:DebugIdentity\na:0:DebugIdentity\nc\nend\n");
  cr_assert_str_eq(((const tn_string *)tn_tensor_data(box.graph))->bytes, "hello|world");
  cr_assert_arr_eq(tn_tensor_data(box.values[0]), "uvwxyz", 6);
  cr_assert_arr_eq(tn_tensor_data(box.values[1]), "abcdef", 6);
  cr_assert_str_eq(((const tn_string *)tn_tensor_data(box.values[2]))[1].bytes, "s");
  cr_assert_eq(replies, 2);
  inbox_clear(&box);
  return TN_OK;
}

Test(reading, pieces_come_interleaved_out_of_order_and_cut_anywhere) {
  for (size_t step = 1; step < 2048; step += 1 + step / 4) assert_ok(read_mixed(step));
}

static tn_status read_mixed_in_steps(void) { return read_mixed(50); }

Test(reading, each_allocation_may_fail) { cr_assert_gt(fail_each_allocation(read_mixed_in_steps), 10); }

static tn_tensor *read_tensor(bytes tensor) {
  assert_ok(read_stream(value("t", 0, 1, tensor), SIZE_MAX / 2));
  tn_tensor *read = box.values[0] ? tn_scope_hold(s, box.values[0]) : NULL;
  inbox_clear(&box);
  return read;
}

Test(reading, tensors_as_other_senders_write_them) {
  tn_tensor *got = read_tensor(join(vector(TN_FLOAT32, 3), field(5, raw((float[]){1.5f, -2}, 8))));
  assert_same(got, tensor_of(TN_FLOAT32, TN_SHAPE(3), 1.5, -2, -2));
  got = read_tensor(join(vector(TN_INT16, 2), field(7, RAW("\7\xac\2"))));
  assert_same(got, tensor_of(TN_INT16, TN_SHAPE(2), 7, 300));
  got = read_tensor(join(vector(TN_BOOL, 2), field(4, RAW("\0\7"))));
  assert_same(got, tensor_of(TN_BOOL, TN_SHAPE(2), 0, 1));
  enum { QINT8 = 11, FLOAT8 = 24, FLOAT32_REFERENCE = 101 };
  got = read_tensor(join(vector(QINT8, 1), field(4, RAW("\xfe"))));
  assert_same(got, tensor_of(TN_INT8, TN_SHAPE(1), -2));
  cr_assert_null(read_tensor(join(vector(FLOAT8, 1), field(4, RAW("\1")))));
  got = read_tensor(vector(FLOAT32_REFERENCE, 2));
  cr_assert(tn_tensor_dtype(got) == TN_FLOAT32 && !tn_tensor_data(got));
}

Test(reading, nonsense_is_refused_with_the_reason) {
  bytes many = {0}, early = {0};
  for (int i = 0; i < 5; i++) many = join(many, piece((char[]){(char)('a' + i), 0}, 0, 2, "abc"));
  for (int i = 1; i < 5; i++) early = join(early, piece("a", i, 6, "a"));
  const struct {
    bytes stream;
    const char *reason;
  } * one, cases[] = {{RAW("\1\0\0\0\0"), "compressed"},
                      {RAW("\0\xff\xff\xff\xff"), "4294967295 bytes"},
                      {RAW("\0\0\0"), "inside a message"},
                      {framed(RAW("\x2a\x7f")), "not an Event"},
                      {framed(join(field(5, RAW("")), field(5, RAW("")))), "twice"},
                      {framed(field(5, field(1, RAW("")))), "one tensor"},
                      {graph("no bars"), "HASH,DEVICE"},
                      {graph("1,cpu,2|0|99999999999999999999|"), "HASH,DEVICE"},
                      {graph("1,cpu,2|0|2|x"), "without piece 1 of the graph"},
                      {metadata("{"), "JSON"},
                      {join(metadata("{}"), metadata("{}")), "came twice"},
                      {piece("a", 2, 2, "abc"), "no piece 2 among 2"},
                      {piece("a", 0, -1, "abc"), "among -1"},
                      {piece("a:-1:Op", 0, 1, "abcdef"), "slot -1"},
                      {piece("a", 0, 1, "abc"), "'a': it has fewer elements than a uint8 tensor of shape [6]"},
                      {piece("a", 0, 1, "abcdefg"), "more elements"},
                      {join(piece("a", 0, 2, "abc"), piece("a", 0, 2, "abc")), "piece 0 of 'a' came twice"},
                      {join(piece("a", 0, 2, "abc"), piece("a", 1, 3, "abc")), "differ in their count"},
                      {join(piece("a", 0, 2, "abc"), value("a", 1, 2, vector(TN_INT8, 6))), "differ in type"},
                      {value("a", 0, 1, join(vector(TN_STRING, 0), field(8, RAW("")))), "more elements"},
                      {value("a", 0, 1,
                             join(RAW("\x08\1"), field(2, field(2, RAW("\x08\xff\xff\xff\xff\xff\xff\xff\xff\x7f"))))),
                       "max_held_bytes"},
                      {many, "max_pieces"},
                      {early, "max_pieces"}};
  for (one = cases; one < cases + TN_COUNT_OF(cases); one++)
    assert_error(read_stream(one->stream, 64) != TN_OK, one->reason);
}

Test(reading, damaged_streams_leak_nothing_and_say_why) {
  seed_random(3);
  const bytes sound = mixed_stream();
  size_t refused = 0;
  for (int i = 0; i < 3000; i++) {
    bytes stream = sound;
    for (uint64_t left = 1 + random_below(3); left--;)
      stream.data[random_below(stream.length)] = (char)random_below(256);
    tn_scope_reset(s);
    if (read_stream(stream, 1 + random_below(300)) == TN_OK) continue;
    refused += *tn_error_message(s) != '\0';
    cr_assert_neq(tn_error_code(s), TN_OK);
  }
  inbox_clear(&box);
  cr_assert_gt(refused, 2000);
}

Test(reading, json_strings_survive_writing_and_reading) {
  const char *original = "\"\\/\n\1 \xc3\xa9\xe2\x82\xac\xf0\x9f\x8e\xb5";
  tn_stream_buffer json = {.s = s};
  tn_stream_append_text(&json, "{\"b\": \"\\u00e9\\ud83c\\udfb5\\u0000\", \"n\": \"-12\", \"a\":");
  tn_stream_append_json(&json, original);
  tn_stream_append_text(&json, "} ");
  tn_member members[] = {{"a", TN_MEMBER_TEXT, 0, ""}, {"b", TN_MEMBER_TEXT, 0, ""}, {"n", TN_MEMBER_INTEGER, 0, ""}};
  cr_assert(tn_stream_read_json(json.bytes, 3, members));
  cr_assert_str_eq(members[0].text, original);
  cr_assert_str_eq(members[1].text, "\xc3\xa9\xf0\x9f\x8e\xb5\xef\xbf\xbd");
  cr_assert_eq(members[2].integer, -12);
  tn_stream_buffer_free(&json);

  char broken[][16] = {"", "{\"a\":\"\\", "{\"a\":\"\\u12\"}", "{\"a\":1}", "{\"z\":[[}", "{}x", "{\"n\":1.5}"};
  for (size_t i = 0; i < TN_COUNT_OF(broken); i++) cr_assert_not(tn_stream_read_json(broken[i], 3, members), "%zu", i);
}
