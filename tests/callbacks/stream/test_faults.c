/* Receivers that refuse, stall or die; senders that misbehave; and memory that runs out. */
#include "callbacks/stream/network.h"
#include "tests/callbacks/stream/served.h"
#include <arpa/inet.h>
#include <signal.h>
#include <unistd.h>

TENON_SUITE(faults);

enum { MEGABYTE = 1 << 20, FAR_MORE_THAN_SOCKETS_HOLD = 64 };

static served server;
static int destroyed;

static void count_destroy(void *user) {
  (void)user;
  destroyed++;
}

static tn_sender *attach(const char *address, tn_sender_options options) {
  signal(SIGPIPE, SIG_DFL);
  options.size = sizeof options;
  return tn_sender_attach(s, address, &options);
}

/* Sends a new megabyte. */
static bool run_once(void) {
  static tn_graph *graph;
  tn_scope_reset(s);
  tn_tensor *x = tn_tensor_copy(s, TN_UINT8, TN_SHAPE(MEGABYTE), NULL);
  if (!graph) graph = passing_graph(s, x);
  return tn_graph_apply(s, graph, TN_LIST(x));
}

static bool some_run_fails(void) {
  for (int i = 0; i < FAR_MORE_THAN_SOCKETS_HOLD; i++)
    if (!run_once()) return true;
  return false;
}

static void assert_still_serves(void) {
  tn_sender *sender = attach(server.address, (tn_sender_options){0});
  assert_made(tn_graph_apply(s, small_graph(s), TN_LIST(tn_tensor_scalar(s, TN_FLOAT32, 2))));
  assert_ok(tn_sender_close(s, sender));
}

static void assert_hung_up_on(int socket) {
  char bytes[4096];
  ssize_t length = 1;
  for (int i = 0; i < 100 && length > 0; i++) length = recv(socket, bytes, sizeof bytes, 0);
  cr_assert_eq(length, 0);
  close(socket);
}

Test(faults, a_refused_connection_names_the_address) {
  char address[32];
  close(listen_silently(address));
  assert_error(!attach(address, (tn_sender_options){.destroy = count_destroy}), address, "refused");
  assert_error(!attach(address, (tn_sender_options){.destroy = count_destroy, .drop = true}), address, "refused");
  cr_assert_eq(destroyed, 2);
}

Test(faults, bad_arguments) {
  static const char *const addresses[] = {
      "", "6064", ":6064", "127.0.0.1:", "127.0.0.1:0", "127.0.0.1:65536", "127.0.0.1:80x"};
  for (size_t i = 0; i < sizeof addresses / sizeof *addresses; i++)
    assert_error(!attach(addresses[i], (tn_sender_options){0}), addresses[i], "HOST:PORT");
  assert_error(!attach("", (tn_sender_options){.timeout = -1}), "timeout", "-1");
  assert_error(!attach("", (tn_sender_options){.watch = &(tn_watch){sizeof(tn_watch), .dtype = "["}}), "dtype '['");
  assert_error(!tn_sender_attach(s, "", &(tn_sender_options){0}), "_INIT");
  cr_assert(!tn_sender_attach(NULL, "", NULL) && !tn_receiver_new(NULL, NULL));

  char taken[32];
  int listener = listen_silently(taken);
  tn_receiver_options options = {sizeof options, .port = port_of(taken), .destroy = count_destroy};
  assert_error(!tn_receiver_new(s, &options), taken, "in use");
  options.port = 65536;
  assert_error(!tn_receiver_new(s, &options), "65536");
  cr_assert_eq(destroyed, 2);
  close(listener);
}

Test(faults, a_listener_that_never_answers) {
  char address[32];
  int listener = listen_silently(address);
  assert_error(!attach(address, (tn_sender_options){.timeout = 0.05}), address, "not answered for 0.05 s");
  tn_sender *sender = attach(address, (tn_sender_options){.timeout = 0.05, .drop = true});
  cr_assert(sender && run_once());
  assert_ok(tn_sender_flush(s, sender));
  cr_assert(tn_sender_dropped(sender) == 3 && tn_sender_delivered(sender) == 0);
  close(listener);
}

Test(faults, a_stalled_receiver_fails_the_run) {
  served_start(&server, context, (tn_receiver_options){0});
  tn_sender *sender = attach(server.address, (tn_sender_options){.timeout = 1});
  served_pause(&server);
  assert_error(some_run_fails(), server.address, "stalled for 1 s");
  cr_assert_eq(tn_error_code(s), TN_DEADLINE_EXCEEDED);
  served_resume(&server);
  cr_assert(run_once(), "%s", tn_error_message(s));
  assert_ok(tn_sender_close(s, sender));
  served_stop(&server);
}

Test(faults, or_events_are_dropped_and_counted_in_bounded_memory) {
  served_start(&server, context, (tn_receiver_options){0});
  tn_sender *sender =
      attach(server.address, (tn_sender_options){.timeout = 1, .drop = true, .queue_bytes = 4 * MEGABYTE});
  served_pause(&server);
  cr_assert_not(some_run_fails(), "%s", tn_error_message(s));
  cr_assert_lt(allocated_bytes(), 10 * MEGABYTE);
  cr_assert_gt(tn_sender_dropped(sender), FAR_MORE_THAN_SOCKETS_HOLD / 2);
  cr_assert_eq(strchr(warnings(), '\n'), strrchr(warnings(), '\n'), "%s", warnings());
  assert_has(warnings(), "stalled");

  served_resume(&server);
  assert_ok(tn_sender_flush(s, sender));
  uint64_t dropped = tn_sender_dropped(sender);
  for (int i = 0; i < 16; i++) cr_assert(run_once());
  assert_ok(tn_sender_flush(s, sender));
  served_pause(&server);
  cr_assert_eq(tn_sender_dropped(sender), dropped);
  cr_assert_eq(tn_sender_delivered(sender), 1 + server.box.run_count + server.box.value_count);
  cr_assert_eq(tn_sender_delivered(sender) + dropped, 1 + 2 * (FAR_MORE_THAN_SOCKETS_HOLD + 16));
  served_stop(&server);
}

Test(faults, a_receiver_that_dies) {
  for (int drop = 0; drop < 2; drop++) {
    served_start(&server, context, (tn_receiver_options){0});
    char address[32];
    snprintf(address, sizeof address, "%s", server.address);
    tn_sender *sender = attach(address, (tn_sender_options){.drop = drop});
    served_pause(&server);
    assert_made(tn_negate(s, tn_tensor_scalar(s, TN_FLOAT32, 1)));
    served_stop(&server);
    if (drop) cr_assert_not(some_run_fails(), "%s", tn_error_message(s));
    for (int i = 0; !drop && i < 2; i++) assert_error(some_run_fails(), address);
    assert_ok(tn_sender_flush(s, sender));
    cr_assert(tn_sender_delivered(sender) == 0 && tn_sender_dropped(sender) > 0);
    assert_ok(tn_sender_close(s, sender));
  }
}

Test(faults, a_sender_that_was_hung_up_on_between_runs_connects_again) {
  served_start(&server, context, (tn_receiver_options){0});
  tn_sender *sender = attach(server.address, (tn_sender_options){0});
  cr_assert(run_once());
  assert_ok(tn_sender_flush(s, sender));
  int port = port_of(server.address);
  served_stop(&server);
  served_start(&server, context, (tn_receiver_options){.port = port});
  cr_assert(run_once(), "%s", tn_error_message(s));
  assert_ok(tn_sender_close(s, sender));
  served_pause(&server);
  cr_assert_str_eq(server.box.log, "graph\nrun x:0 -> x:0\nx:0:DebugIdentity\nend\n");
  served_stop(&server);
}

static tn_status dawdle(const tn_event *event, void *user) {
  (void)user;
  if (strcmp(tn_event_name(event), "y") != 0) return TN_OK;
  usleep(400000);
  assert_hung_up_on(connect_plainly(server.address)); /* and so on the sender, which has been idle for longer */
  return TN_OK;
}

Test(faults, a_run_outlasts_being_hung_up_on_during_a_long_op) {
  served_start(&server, context, (tn_receiver_options){.idle_timeout = 0.7});
  tn_graph *graph = small_graph(s);
  assert_made(tn_callback_add(s, &(tn_callback){sizeof(tn_callback), .before = dawdle}));
  tn_sender *sender = attach(server.address, (tn_sender_options){.timeout = 1});
  assert_made(tn_graph_apply(s, graph, TN_LIST(tn_tensor_scalar(s, TN_FLOAT32, 2))));
  assert_ok(tn_sender_close(s, sender));
  served_pause(&server);
  assert_has(server.box.log, "square:0:DebugIdentity\ngraph\nrun x:0 -> y:0\ny:0:DebugIdentity\nend\n");
  assert_has(warnings(), "connecting again");
  served_stop(&server);
}

static tn_status refuse_value(tn_scope *scope, const tn_received_value *value, void *user) {
  (void)user;
  return tn_tensor_count(value->tensor) > 1 ? tn_fail(scope, TN_IO_ERROR, "the disk is 100%% full") : TN_OK;
}

Test(faults, a_sender_learns_why_it_was_dropped) {
  const struct {
    tn_receiver_options options;
    const char *reason;
  } cases[] = {{{.max_message_bytes = 4096}, "limit is 4096 (max_message_bytes)"},
               {{.max_held_bytes = MEGABYTE - 1}, "max_held_bytes"},
               {{.value = refuse_value}, "the disk is 100% full"}};
  for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
    served_start(&server, context, cases[i].options);
    tn_sender *sender = attach(server.address, (tn_sender_options){0});
    assert_error(!run_once() || tn_sender_flush(s, sender) != TN_OK, server.address, cases[i].reason);
    assert_ok(tn_sender_close(s, sender));
    assert_still_serves();
    served_pause(&server);
    assert_has(cases[i].options.value ? tn_error_message(server.s) : warnings(), cases[i].reason);
    served_stop(&server);
  }
}

#define PREFACE "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\0\0\0\4\0\0\0\0\0"

/* Says hello and opens stream 1. */
static int open_run(void) {
  static const char path[] = "/tensorflow.EventListener/SendEvents";
  char bytes[128] = PREFACE "\0\0?\1\4\0\0\0\1\x83\x86\1\1x\4?";
  size_t length = sizeof PREFACE - 1 + 16;
  bytes[sizeof PREFACE + 1] = 7 + sizeof path - 1;
  bytes[length - 1] = sizeof path - 1;
  memcpy(bytes + length, path, sizeof path);
  int socket = connect_plainly(server.address);
  cr_assert_gt(send(socket, bytes, length + sizeof path - 1, MSG_NOSIGNAL), 0);
  return socket;
}

#define SEND(socket, text) cr_assert_gt(send(socket, text, sizeof text - 1, MSG_NOSIGNAL), 0)

Test(faults, nonsense_ends_its_connection_and_no_other) {
  served_start(&server, context, (tn_receiver_options){0});
  tn_sender *sender = attach(server.address, (tn_sender_options){0});
  cr_assert(run_once());
  int sockets[] = {connect_plainly(server.address), connect_plainly(server.address), open_run(), open_run()};
  SEND(sockets[0], "GET / HTTP/1.1\r\nHost: here\r\n\r\n");
  SEND(sockets[1], PREFACE "\0\0\1\0\0\0\0\0\0x"); /* data outside any stream */
  SEND(sockets[2], "\0\0\7\0\0\0\0\0\1\0\0\0\0\2\xff\xff");
  SEND(sockets[3], "\0\0\6\0\1\0\0\0\1\0\0\0\0\2\x08");
  for (size_t i = 0; i < sizeof sockets / sizeof *sockets; i++) assert_hung_up_on(sockets[i]);
  cr_assert(run_once());
  assert_ok(tn_sender_close(s, sender));
  served_pause(&server);
  cr_assert(server.box.value_count == 2 && server.box.senders_seen == 1);
  assert_has(warnings(), "does not speak gRPC");
  assert_has(warnings(), "rules of HTTP/2");
  assert_has(warnings(), "not an Event");
  assert_has(warnings(), "ended inside a message");
  served_stop(&server);
}

Test(faults, idle_senders_are_hung_up_on) {
  served_start(&server, context, (tn_receiver_options){.idle_timeout = 0.2});
  int silent = connect_plainly(server.address), halfway = open_run();
  assert_hung_up_on(silent);
  assert_hung_up_on(halfway);
  served_stop(&server);
  assert_has(warnings(), "idle_timeout");
}

Test(faults, the_number_of_senders_is_bounded) {
  served_start(&server, context, (tn_receiver_options){.max_senders = 1});
  tn_sender *sender = attach(server.address, (tn_sender_options){0});
  assert_error(!attach(server.address, (tn_sender_options){0}), server.address);
  cr_assert(run_once());
  assert_ok(tn_sender_close(s, sender));
  served_stop(&server);
  assert_has(warnings(), "max_senders");
}

/* The addresses are only judged; no socket is opened on them. */
Test(faults, listening_beyond_loopback_gives_a_warning) {
  served_start(&server, context, (tn_receiver_options){0});
  assert_has(server.address, "127.0.0.1:");
  served_stop(&server);
  static const char *const hosts[] = {"127.0.0.1", "::1", "::ffff:127.0.0.1", "0.0.0.0", "192.0.2.1", "::"};
  for (size_t i = 0; i < sizeof hosts / sizeof *hosts; i++) {
    tn_endpoint endpoint = {{.ss_family = strchr(hosts[i], ':') ? AF_INET6 : AF_INET}, sizeof endpoint.address};
    void *place = strchr(hosts[i], ':') ? (void *)&((struct sockaddr_in6 *)&endpoint.address)->sin6_addr
                                        : &((struct sockaddr_in *)&endpoint.address)->sin_addr;
    cr_assert_eq(inet_pton(endpoint.address.ss_family, hosts[i], place), 1);
    size_t before = strlen(warnings());
    tn_endpoint_warn_if_exposed(s, &endpoint);
    cr_assert_eq(strstr(warnings() + before, "no encryption or log-in") != NULL, i >= 3, "%s", hosts[i]);
  }
}

static tn_status send_a_run(tn_scope *scope, const char *address) {
  tn_watch watch = {sizeof watch, .name = "x"};
  tn_sender *sender =
      tn_sender_attach(scope, address, &(tn_sender_options){sizeof(tn_sender_options), .watch = &watch});
  tn_tensor *x = sender ? tn_tensor_copy(scope, TN_STRING, TN_SHAPE(10000), NULL) : NULL;
  if (!x || !tn_graph_apply(scope, passing_graph(scope, x), TN_LIST(x))) return tn_error_code(scope);
  tn_status status = tn_sender_flush(scope, sender);
  if (status == TN_OK) cr_assert_eq(tn_sender_delivered(sender), 3);
  return status == TN_OK ? tn_sender_close(scope, sender) : status;
}

static tn_status send_to_the_server(void) { return send_a_run(s, server.address); }

Test(faults, the_sender_survives_each_failed_allocation) {
  tn_context *other = tn_context_new(NULL);
  served_start(&server, other, (tn_receiver_options){0});
  cr_assert_gt(fail_each_allocation(send_to_the_server), 30);
  served_stop(&server);
  tn_context_free(other);
}

static struct {
  tn_context *context;
  atomic_int outcome;
} remote;

static void *send_remotely(void *address) {
  tn_scope *scope = tn_scope_new(remote.context);
  tn_status status = send_a_run(scope, address);
  tn_scope_free(scope);
  remote.outcome = (int)status;
  return NULL;
}

static tn_status receive_a_run(void) {
  tn_receiver *receiver = tn_receiver_new(s, NULL);
  if (!receiver) return tn_error_code(s);
  pthread_t thread;
  remote.outcome = -1;
  pthread_create(&thread, NULL, send_remotely, (void *)tn_receiver_address(receiver));
  while (remote.outcome < 0) assert_ok(tn_receiver_poll(s, receiver, 0.001));
  pthread_join(thread, NULL);
  tn_receiver_free(receiver);
  cr_assert_neq(remote.outcome, TN_DEADLINE_EXCEEDED);
  return remote.outcome == TN_OK ? TN_OK : tn_fail(s, TN_OUT_OF_MEMORY, "the sender was dropped");
}

Test(faults, the_receiver_survives_each_failed_allocation) {
  remote.context = tn_context_new(NULL);
  cr_assert_gt(fail_each_allocation(receive_a_run), 30);
  tn_context_free(remote.context);
}
