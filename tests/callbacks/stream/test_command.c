/* `tenon serve` and `tenon run --stream`. */
#include "tests/callbacks/stream/served.h"
#include "tests/cli/command.h"
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

static pid_t server;
static char address[32];

static void close_suite(void) {
  if (server && kill(server, SIGKILL) == 0) waitpid(server, NULL, 0);
  close_context();
}

TestSuite(serve, .init = open_context, .fini = close_suite, .timeout = 120);

#define VARIABLES "run tests/callbacks/stream/variables.pbtxt --target u/Assign --stream %s"

static void start_server(void) {
  const char *out = scratch_path("served.out");
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, out, O_WRONLY | O_CREAT | O_TRUNC, 0600);
  char *arguments[] = {"tenon", "serve", "--port", "0", "--record", (char *)scratch_path("served.tnr"), NULL};
  cr_assert_eq(posix_spawn(&server, BUILD_DIR "/tenon", &actions, NULL, arguments, environ), 0);
  posix_spawn_file_actions_destroy(&actions);
  for (int i = 0; i < 1000 && !strchr(read_file(out).bytes, '\n'); i++) usleep(20000);
  cr_assert_eq(sscanf(read_file(out).bytes, "listening on %31s", address), 1);
  assert_has(address, "127.0.0.1:");
}

/* Returns what it has printed after the first line. */
static const char *stop_server(int signal_number) {
  int status;
  cr_assert(kill(server, signal_number) == 0 && waitpid(server, &status, 0) == server);
  server = 0;
  cr_assert(WIFEXITED(status) && WEXITSTATUS(status) == 0, "status %d", status);
  return strchr(read_file(scratch_path("served.out")).bytes, '\n') + 1;
}

static tn_recording *open_finished_recording(uint64_t op_count) {
  tn_recording *recording = tn_recording_open(s, scratch_path("served.tnr"));
  assert_made(recording);
  cr_assert_not(tn_recording_describe(recording)->is_cut);
  cr_assert_eq(tn_recording_describe(recording)->op_count, op_count);
  return recording;
}

Test(serve, prints_and_records_what_comes) {
  start_server();
  assert_exit(tenon(VARIABLES " --watch '^u$' --repeat 2", address), 0, "");
  assert_exit(tenon(VARIABLES " --watch-type 'Const|Variable' --stream-dtype float", address), 0, "");
  const char *printed = stop_server(SIGINT);
  assert_has(printed, "run 1  graph of ");
  assert_has(printed, "run 1  from sender 0; targets u/Assign\n"
                      "run 1  u:0:DebugIdentity  VariableV2  resource []  (no value)\n"
                      "run 2  from sender 0; targets u/Assign\n"
                      "run 2  u:0:DebugIdentity  VariableV2  float32 [2]  [5, 3]\n");
  assert_has(printed, "run 3  u_init:0:DebugIdentity  Const  float32 [2]  [5, 3]\n");

  tn_recording *recording = open_finished_recording(3);
  const tn_recorded_op *op;
  for (int i = 0; i < 3; i++) assert_ok(tn_recording_next(s, recording, &op));
  cr_assert(!strcmp(op->name, "u_init") && !strcmp(op->op_type, "Const") && op->thread == 1 && op->call == 3);
  assert_same(tn_recording_tensor(s, recording, op->outputs[0]), tensor_of(TN_FLOAT32, TN_SHAPE(2), 5, 3));
}

Test(serve, with_no_sender_leaves_an_empty_recording) {
  start_server();
  cr_assert_str_empty(stop_server(SIGTERM));
  open_finished_recording(0);
}

static tn_status add_weights(tn_scope *scope, tn_list inputs, tn_tensor **outputs, void *weights) {
  tn_op_name_next(scope, "sum");
  outputs[0] = tn_add(scope, inputs.items[0], weights);
  return TN_OK;
}

Test(serve, a_six_megabyte_graph_and_tensor_arrive_whole) {
  tn_tensor *weights = random_tensor(TN_FLOAT32, TN_SHAPE(1500, 1024), -1, 1);
  tn_graph *graph =
      tn_graph_trace(s, "g", add_weights, weights, TN_LIST(tn_tensor_spec(s, TN_FLOAT32, TN_SCALAR, "x")), 1);
  assert_ok(tn_graph_save(s, graph, scratch_path("large.pb")));
  start_server();
  assert_exit(tenon("run %s --input x=1 --watch '^sum$' --stream %s", scratch_path("large.pb"), address), 0, "");
  const char *printed = stop_server(SIGTERM);
  assert_has(printed, " nodes, 6144");
  cr_assert_lt(strlen(printed), 400);
  tn_recording *recording = open_finished_recording(1);
  const tn_recorded_op *op;
  assert_ok(tn_recording_next(s, recording, &op));
  tn_tensor *got = tn_recording_tensor(s, recording, op->outputs[0]);
  cr_assert_arr_eq(tn_tensor_data(got), tn_tensor_data(tn_add(s, weights, tn_tensor_scalar(s, TN_FLOAT32, 1))),
                   6144000);
}

Test(serve, names_do_not_reach_the_terminal_raw) {
  start_server();
  tn_sender *sender = tn_sender_attach(s, address, NULL);
  tn_op_name_next(s, "\x1b[2J\n");
  assert_made(tn_op_apply(s, "Identity", TN_LIST(tn_tensor_string(s, "\x1b\n")), TN_NO_ATTRS));
  assert_ok(tn_sender_close(s, sender));
  const char *printed = stop_server(SIGTERM);
  assert_has(printed, "\\x1b[2J\\x0a:0:DebugIdentity");
  cr_assert(!strchr(printed, '\x1b') && strchr(printed, '\n') == strrchr(printed, '\n'));
}

Test(serve, run_fails_or_drops_as_told) {
  int listener = listen_silently(address);
  assert_exit(tenon("serve --port %d", port_of(address)), 1, address, "in use");
  assert_exit(tenon(VARIABLES " --stream-timeout 0.05", address), 1, address, "not answered");
  command_result result = tenon(VARIABLES " --stream-timeout 0.05 --stream-on-fault drop", address);
  assert_exit(result, 0, "");
  assert_has(result.err, "dropped 5 of 5 events");
  close(listener);
  assert_exit(tenon(VARIABLES, address), 1, address, "refused");
  assert_exit(tenon("run tests/callbacks/stream/variables.pbtxt --stream-timeout 1"), 1, "need --stream");
}

Test(serve, the_core_does_not_link_nghttp2) {
  command_result result = run_command("readelf -d " BUILD_DIR "/libtenon.so");
  assert_exit(result, 0, "NEEDED");
  cr_assert_null(strstr(result.out, "nghttp2"));
  assert_exit(run_command("readelf -d " BUILD_DIR "/libtenon_stream.so"), 0, "nghttp2", "libtenon_stream.so.0");
}
