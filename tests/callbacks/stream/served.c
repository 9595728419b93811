#include "tests/callbacks/stream/served.h"
#include <arpa/inet.h>
#include <stdlib.h>
#include <unistd.h>

static void note(inbox *box, const char *before, const char *text) {
  size_t used = strlen(box->log);
  snprintf(box->log + used, sizeof box->log - used, "%s%s", before, text);
}

static tn_status keep_graph(tn_scope *scope, const tn_received_graph *graph, void *user) {
  inbox *box = user;
  note(box, "graph", "\n");
  tn_release(box->graph);
  box->graph = tn_retain(tn_tensor_copy(scope, TN_STRING, TN_SCALAR, &graph->graph_def));
  return box->graph ? TN_OK : tn_error_code(scope);
}

static tn_status keep_run(tn_scope *scope, const tn_received_run *run, void *user) {
  (void)scope;
  inbox *box = user;
  note(box, "", "run");
  for (size_t i = 0; i < run->inputs.count; i++) note(box, " ", run->inputs.items[i]);
  for (size_t i = 0; i < run->outputs.count; i++) note(box, " -> ", run->outputs.items[i]);
  for (size_t i = 0; i < run->targets.count; i++) note(box, " ! ", run->targets.items[i]);
  note(box, "", "\n");
  box->run_count++;
  box->senders_seen |= UINT64_C(1) << run->origin->sender % 64;
  return TN_OK;
}

static tn_status keep_value(tn_scope *scope, const tn_received_value *value, void *user) {
  (void)scope;
  inbox *box = user;
  note(box, value->key, "\n");
  if (box->value_count < MOST_KEPT) box->values[box->value_count] = tn_retain(value->tensor);
  box->value_count++;
  return TN_OK;
}

static tn_status keep_end(tn_scope *scope, const tn_origin *origin, void *user) {
  (void)scope;
  (void)origin;
  note(user, "end", "\n");
  return TN_OK;
}

tn_receiver_options receiving_into(inbox *box, tn_receiver_options options) {
  options.size = sizeof options;
  if (!options.max_message_bytes) options.max_message_bytes = GRPC_LIMIT;
  if (!options.value) options.value = keep_value;
  options.graph = keep_graph;
  options.run = keep_run;
  options.end = keep_end;
  options.user = box;
  return options;
}

void inbox_clear(inbox *box) {
  for (size_t i = 0; i < MOST_KEPT; i++) tn_release(box->values[i]);
  tn_release(box->graph);
  memset(box, 0, sizeof *box);
}

static void *poll_until_paused(void *user) {
  served *server = user;
  while (!server->must_pause) tn_receiver_poll(server->s, server->receiver, 0.01);
  return NULL;
}

void served_start(served *server, tn_context *in, tn_receiver_options options) {
  memset(server, 0, sizeof *server);
  options = receiving_into(&server->box, options);
  server->s = tn_scope_new(in);
  server->receiver = tn_receiver_new(server->s, &options);
  cr_assert_not_null(server->receiver, "%s", tn_error_message(server->s));
  server->address = tn_receiver_address(server->receiver);
  served_resume(server);
}

void served_pause(served *server) {
  server->must_pause = true;
  if (server->is_running) pthread_join(server->thread, NULL);
  server->is_running = false;
}

void served_resume(served *server) {
  server->must_pause = false;
  server->is_running = true;
  cr_assert_eq(pthread_create(&server->thread, NULL, poll_until_paused, server), 0);
}

void served_stop(served *server) {
  served_pause(server);
  tn_receiver_free(server->receiver);
  inbox_clear(&server->box);
  tn_scope_free(server->s);
}

int port_of(const char *address) { return (int)strtol(strrchr(address, ':') + 1, NULL, 10); }

static struct sockaddr_in loopback(int port) {
  return (struct sockaddr_in){.sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {htonl(INADDR_LOOPBACK)}};
}

int listen_silently(char address[32]) {
  struct sockaddr_in place = loopback(0);
  int listener = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
  cr_assert(bind(listener, (struct sockaddr *)&place, sizeof place) == 0 && listen(listener, 8) == 0 &&
            getsockname(listener, (struct sockaddr *)&place, &(socklen_t){sizeof place}) == 0);
  snprintf(address, 32, "127.0.0.1:%d", ntohs(place.sin_port));
  return listener;
}

int connect_plainly(const char *address) {
  struct sockaddr_in place = loopback(port_of(address));
  int descriptor = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
  cr_assert_eq(connect(descriptor, (struct sockaddr *)&place, sizeof place), 0);
  setsockopt(descriptor, SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){.tv_sec = 20}, sizeof(struct timeval));
  return descriptor;
}

static tn_status negated_square(tn_scope *scope, tn_list inputs, tn_tensor **outputs, void *user) {
  (void)user;
  tn_status status = tn_op_name_next(scope, "square");
  tn_tensor *square = tn_multiply(scope, inputs.items[0], inputs.items[0]);
  if (status == TN_OK) status = tn_op_name_next(scope, "y");
  outputs[0] = tn_negate(scope, square);
  return status;
}

tn_graph *small_graph(tn_scope *scope) {
  tn_tensor *x = tn_tensor_spec(scope, TN_FLOAT32, TN_ANY_SHAPE, "x");
  return tn_graph_trace(scope, "small", negated_square, NULL, TN_LIST(x), 1);
}

static tn_status pass(tn_scope *scope, tn_list inputs, tn_tensor **outputs, void *user) {
  (void)scope;
  (void)user;
  outputs[0] = inputs.items[0];
  return TN_OK;
}

tn_graph *passing_graph(tn_scope *scope, tn_tensor *example) {
  tn_tensor *x = tn_tensor_spec(scope, tn_tensor_dtype(example), TN_ANY_SHAPE, "x");
  return tn_graph_trace(scope, "passing", pass, NULL, TN_LIST(x), 1);
}
