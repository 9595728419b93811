/* Receivers that turn runs away or hang up, played by a mock on 127.0.0.1 that speaks just enough HTTP/2. */
#include "callbacks/stream/network.h"
#include "callbacks/stream/reader.h"
#include "tests/callbacks/stream/served.h"
#include <unistd.h>

TENON_SUITE(retries);

enum { RUNS = 60, MOST_STREAMS = 4096, FRAME_BYTES = 16384 };

typedef enum treatment { TAKE, REFUSE_AT_ONCE, REFUSE_AT_END, SEND_AWAY, HANG_UP_AT_END } treatment;

static struct {
  int listener;
  char address[32];
  pthread_t thread;
  treatment (*treat)(int stream_count); /* NULL closes each connection at once */
  int connections, streams, runs_taken;
  bool has_seen[RUNS]; /* the value that each run carries */
} mock;

static bool receive_all(int socket, void *bytes, size_t length) {
  return !length || recv(socket, bytes, length, MSG_WAITALL) == (ssize_t)length;
}

static uint32_t big_endian(const uint8_t *bytes, int count) {
  uint32_t value = 0;
  for (int i = 0; i < count; i++) value = value << 8 | bytes[i];
  return value;
}

static void send_frame(int socket, uint8_t type, uint8_t flags, uint32_t stream, const void *payload, uint8_t length) {
  uint8_t frame[64] = {0, 0, length, type, flags, 0, 0, stream >> 8, stream};
  memcpy(frame + 9, payload, length);
  send(socket, frame, 9 + length, MSG_NOSIGNAL); /* a sender that has left is found by the next read */
}

#define WORD(value) 0, (uint8_t)((value) >> 16), (uint8_t)((value) >> 8), (uint8_t)(value)

static void refuse(int socket, uint32_t stream) {
  send_frame(socket, NGHTTP2_RST_STREAM, 0, stream, (uint8_t[]){WORD(NGHTTP2_REFUSED_STREAM)}, 4);
}

static tn_status note_value(tn_scope *scope, const tn_received_value *value, void *user) {
  (void)scope;
  (void)user;
  int number = (int)tn_tensor_number(value->tensor, 0);
  cr_assert(!mock.has_seen[number], "run %d came twice", number);
  mock.has_seen[number] = true;
  return TN_OK;
}

static void serve_connection(int socket, tn_intake *intake) {
  static const char confirmation[] = "\x88\0\13grpc-status\1"
                                     "0";
  static uint8_t header[24], payload[FRAME_BYTES];
  treatment now = TAKE;
  tn_event_reader reader = {.intake = intake};
  receive_all(socket, header, 24); /* the preface */
  send_frame(socket, NGHTTP2_SETTINGS, 0, 0, (uint8_t[]){0, NGHTTP2_SETTINGS_INITIAL_WINDOW_SIZE, 0x40, 0, 0, 0}, 6);
  send_frame(socket, NGHTTP2_WINDOW_UPDATE, 0, 0, (uint8_t[]){0x40, 0, 0, 0}, 4);
  while (receive_all(socket, header, 9) && receive_all(socket, payload, big_endian(header, 3))) {
    uint32_t stream = big_endian(header + 5, 4);
    if (header[3] == NGHTTP2_HEADERS && now != SEND_AWAY) {
      now = mock.treat(mock.streams++);
      tn_event_reader_free(&reader);
      reader = (tn_event_reader){.intake = intake};
      if (now == REFUSE_AT_ONCE) refuse(socket, stream);
      uint32_t last = stream > 1 ? stream - 2 : 0;
      if (now == SEND_AWAY) send_frame(socket, NGHTTP2_GOAWAY, 0, 0, (uint8_t[]){WORD(last), WORD(0)}, 8);
    }
    if (header[3] != NGHTTP2_DATA) continue;
    if (now == TAKE || now == HANG_UP_AT_END)
      cr_assert_eq(tn_event_reader_feed(&reader, payload, big_endian(header, 3)), TN_OK);
    if (!(header[4] & NGHTTP2_FLAG_END_STREAM)) continue;
    if (now == HANG_UP_AT_END) break;
    if (now == REFUSE_AT_END) refuse(socket, stream);
    if (now != TAKE) continue;
    cr_assert_eq(tn_event_reader_finish(&reader), TN_OK);
    mock.runs_taken++;
    send_frame(socket, NGHTTP2_HEADERS, NGHTTP2_FLAG_END_HEADERS | NGHTTP2_FLAG_END_STREAM, stream, confirmation,
               sizeof confirmation - 1);
  }
  tn_event_reader_free(&reader);
}

static void *serve(void *user) {
  (void)user;
  tn_intake intake;
  tn_scope *own = tn_scope_new(context);
  cr_assert_eq(tn_intake_start(&intake, own, &(tn_receiver_options){sizeof(tn_receiver_options), .value = note_value}),
               TN_OK);
  for (int socket; (socket = accept(mock.listener, NULL, NULL)) >= 0; mock.connections++) {
    if (mock.treat) serve_connection(socket, &intake);
    close(socket);
  }
  tn_intake_trim(&intake);
  tn_scope_free(own);
  return NULL;
}

static tn_sender *start(treatment (*treat)(int), tn_sender_options options) {
  memset(&mock, 0, sizeof mock);
  mock.listener = listen_silently(mock.address);
  mock.treat = treat;
  cr_assert_eq(pthread_create(&mock.thread, NULL, serve, NULL), 0);
  options.size = sizeof options;
  return tn_sender_attach(s, mock.address, &options);
}

static void stop(tn_sender *sender) {
  if (sender) assert_ok(tn_sender_close(s, sender));
  shutdown(mock.listener, SHUT_RDWR);
  pthread_join(mock.thread, NULL);
  close(mock.listener);
}

/* Each run carries its number, in memory that is then used again. */
static bool run_all(int64_t length) {
  static float block[300000];
  tn_graph *graph = passing_graph(s, tn_tensor_copy(s, TN_FLOAT32, TN_SHAPE(length), NULL));
  for (int i = 0; i < RUNS; i++) {
    tn_scope_reset(s);
    block[0] = (float)i;
    if (!tn_graph_apply(s, graph, TN_LIST(tn_tensor_wrap(s, TN_FLOAT32, TN_SHAPE(length), block, NULL, NULL))))
      return false;
  }
  return true;
}

static treatment now_and_then(int stream_count) {
  static const treatment turns[] = {REFUSE_AT_END, TAKE,      REFUSE_AT_ONCE, REFUSE_AT_ONCE, TAKE,         TAKE,
                                    SEND_AWAY,     SEND_AWAY, TAKE,           TAKE,           REFUSE_AT_END};
  return turns[stream_count % (sizeof turns / sizeof *turns)];
}

Test(retries, each_run_that_is_turned_away_arrives_once) {
  for (int turn = 0; turn < 4; turn++) {
    tn_sender *sender = start(now_and_then, (tn_sender_options){.drop = turn & 1});
    cr_assert(sender && run_all(turn & 2 ? 300000 : 1), "%s", tn_error_message(s));
    assert_ok(tn_sender_flush(s, sender));
    cr_assert(tn_sender_dropped(sender) == 0 && tn_sender_unconfirmed(sender) == 0);
    stop(sender);
    cr_assert(mock.runs_taken == RUNS && !memchr(mock.has_seen, false, RUNS) && mock.connections > 2);
    cr_assert_str_empty(warnings());
  }
}

static treatment always_refuse(int stream_count) { return stream_count % 2 ? REFUSE_AT_ONCE : REFUSE_AT_END; }
static treatment always_send_away(int stream_count) { return stream_count >= 0 ? SEND_AWAY : TAKE; }

Test(retries, refusals_without_end_are_a_fault) {
  for (int turn = 0; turn < 2; turn++) {
    tn_sender *sender = start(turn ? always_refuse : always_send_away, (tn_sender_options){.timeout = 0.5});
    assert_error(!run_all(1) || tn_sender_flush(s, sender) != TN_OK, mock.address, "turned every run away for 0.5 s");
    cr_assert_eq(tn_sender_delivered(sender), 0);
    stop(sender);
    cr_assert_lt(mock.streams, MOST_STREAMS);
  }
}

Test(retries, a_peer_that_closes_at_once_fails_or_drops_as_told) {
  assert_error(!start(NULL, (tn_sender_options){0}), mock.address);
  stop(NULL);
  tn_sender *sender = start(NULL, (tn_sender_options){.drop = true});
  cr_assert(sender && run_all(1), "%s", tn_error_message(s));
  assert_ok(tn_sender_flush(s, sender));
  cr_assert(tn_sender_dropped(sender) >= 2 * RUNS && tn_sender_unconfirmed(sender) == 0);
  stop(sender);
}

static treatment hang_up_on_the_sixth(int stream_count) { return stream_count == 5 ? HANG_UP_AT_END : TAKE; }

Test(retries, what_arrived_does_not_count_as_dropped) {
  tn_sender *sender = start(hang_up_on_the_sixth, (tn_sender_options){.drop = true});
  tn_graph *graph = passing_graph(s, tn_tensor_scalar(s, TN_FLOAT32, 0));
  for (int i = 0; i < 6; i++) assert_made(tn_graph_apply(s, graph, TN_LIST(tn_tensor_scalar(s, TN_FLOAT32, i))));
  assert_ok(tn_sender_flush(s, sender));
  cr_assert(tn_sender_delivered(sender) == 11 && tn_sender_unconfirmed(sender) == 2 && tn_sender_dropped(sender) == 0);
  stop(sender);
}
