/* Gives the library each struct that callers fill, with other bytes right behind it, and says what it accepted. It is
 * built against a release's headers, so it uses only what 0.1 has. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <tenon/recording.h>
#include <tenon/stream.h>
#include <tenon/tenon.h>

/* A library that reads past the struct finds pointers that lead nowhere, and counts that are huge. */
#define FENCED(type, ...) ((const type *)fenced(&(type){.size = sizeof(type), __VA_ARGS__}, sizeof(type)))

static const void *fenced(const void *given, size_t size) {
  static _Alignas(max_align_t) char places[32][512];
  static size_t used;
  return memcpy(memset(places[used++], 0xff, sizeof *places), given, size);
}

static tn_scope *s;

static void expect(const char *type, bool is_accepted) {
  printf("%s %s\n", type, is_accepted ? "ok" : tn_error_message(s));
}

static tn_value identity(tn_scope *scope, tn_values arguments, void *user) {
  (void)scope;
  (void)user;
  return arguments.items[0];
}

static tn_status same_user(tn_scope *scope, void *user, void *other, bool *is_equal) {
  (void)scope;
  *is_equal = user == other;
  return TN_OK;
}

static tn_status forward(tn_call *call) { return tn_call_set_output(call, 0, tn_call_value(call, 0)); }

static void try_executor(void) {
  expect("tn_callback", tn_callback_add(s, FENCED(tn_callback, .flags = 0)));
  expect("tn_op_def", tn_op_register(s, FENCED(tn_op_def, .name = "Same", .inputs = "x: float32",
                                               .outputs = "y: float32", .check = forward)) == TN_OK);
  expect("tn_function_options",
         tn_function_new(s, "f", TN_NAMES("x"), identity, FENCED(tn_function_options, .relax_after = 2), NULL, NULL));
  expect("tn_object_def", tn_value_object(s, FENCED(tn_object_def, .name = "thing"), NULL, NULL));
  expect("tn_trace_type_def",
         tn_trace_type_new(s, FENCED(tn_trace_type_def, .name = "kind", .equal = same_user), 0, NULL, NULL));
  expect("tn_host_def",
         tn_host_define(s, FENCED(tn_host_def, .prototype = "float erff(float x)", .library = "libm.so.6")));
}

static void try_models(const char *plugin) {
  expect("tn_plugin", tn_plugin_load(s, plugin) == TN_OK);
  static const char text[] = "node { name: 'x' op: 'Placeholder' attr { key: 'dtype' value { type: DT_FLOAT } } }"
                             "node { name: 'y' op: 'MovingAverage' input: 'x' attr { key: 'window' value { i: 2 } } }";
  tn_model *model = tn_model_parse(s, text, strlen(text));
  tn_graph *graph = tn_model_graph(s, model, FENCED(tn_model_query, .outputs = TN_NAMES("y")));
  tn_tensor *means = tn_graph_apply(s, graph, TN_LIST(tn_tensor_copy(s, TN_FLOAT32, TN_SHAPE(2), (float[]){1, 3})));
  expect("tn_model_query", means && tn_tensor_number(means, 0) == 2);
  expect("tn_convert_options", tn_graph_convert(s, graph, FENCED(tn_convert_options, .min_nodes = 1), NULL));
}

static void try_watchers(const char *path) {
  expect("tn_numerics_policy", tn_numerics_attach(s, FENCED(tn_numerics_policy, .flags = 0)));
  tn_recorder *recorder = tn_recorder_new(s, path, FENCED(tn_recorder_options, .times = true));
  expect("tn_recorder_options", recorder);
  expect("tn_op_report", tn_recorder_write(s, recorder, FENCED(tn_op_report, .op_type = "NoOp", .name = "n")) == TN_OK);
  tn_recording *recording = tn_recorder_close(s, recorder) == TN_OK ? tn_recording_open(s, path) : NULL;
  expect("tn_replay_options", tn_replay_attach(s, recording, NULL, FENCED(tn_replay_options, .tolerance = 1)));
}

/* Nobody polls the receiver, so the sender gives up on it at once. */
static void try_streams(void) {
  tn_receiver *receiver = tn_receiver_new(s, FENCED(tn_receiver_options, .max_senders = 1));
  expect("tn_receiver_options", receiver);
  if (!receiver) return;
  const tn_watch *watch = FENCED(tn_watch, .name = "y");
  tn_sender *sender = tn_sender_attach(s, tn_receiver_address(receiver),
                                       FENCED(tn_sender_options, .watch = watch, .timeout = 0.01, .drop = true));
  expect("tn_sender_options and tn_watch", sender && tn_sender_close(s, sender) == TN_OK);
  tn_receiver_free(receiver);
}

static tn_status refuse_network(tn_scope *scope, const tn_network *network, void **executable, size_t *workspace,
                                void *user) {
  (void)user;
  *executable = NULL;
  *workspace = 0;
  return tn_fail(scope, TN_UNSUPPORTED, "%zu layers are too many", network->layer_count);
}

static tn_status run_nothing(tn_scope *scope, void *executable, const float *const *inputs, float *const *outputs,
                             void *workspace) {
  (void)executable;
  (void)inputs;
  (void)outputs;
  (void)workspace;
  return tn_fail(scope, TN_UNSUPPORTED, "nothing was built");
}

/* What the library hands out may be copied, into a struct of this release's size, and given back. */
static void try_copies(const tn_context *context) {
  const tn_backend *idle =
      FENCED(tn_backend, .name = "idle", .build = refuse_network, .run = run_nothing, .release = free);
  expect("tn_backend", tn_backend_register(s, idle) == TN_OK);
  const tn_backend *found = tn_backend_find(context, "idle");
  tn_backend backend = found ? *found : *idle;
  backend.name = "twin";
  expect("a copied tn_backend",
         backend.size <= sizeof backend && tn_backend_register(s, fenced(&backend, sizeof backend)) == TN_OK);

  const char *const names[][2] = {{"Same", "Twin"}, {"Neg", "TwinOfBuiltIn"}};
  for (size_t i = 0; i < 2; i++) {
    const tn_op_def *row = tn_op_find(context, names[i][0]);
    tn_op_def op = row ? *row : (tn_op_def)TN_OP_DEF_INIT;
    op.name = names[i][1];
    expect("a copied tn_op_def", row && op.size <= sizeof op && tn_op_register(s, fenced(&op, sizeof op)) == TN_OK);
  }

  tn_context *twin = tn_context_new(fenced(tn_context_get_options(context), sizeof(tn_context_options)));
  expect("copied tn_context_options", twin);
  tn_context_free(twin);
}

int main(int count, char **arguments) {
  if (count != 3) return EXIT_FAILURE;
  tn_context *context = tn_context_new(NULL);
  s = tn_scope_new(context);
  tn_context *other = tn_context_new(FENCED(tn_context_options, .max_call_depth = 9));
  expect("tn_context_options", other && tn_context_get_options(other)->max_call_depth == 9);
  tn_context_free(other);
  try_executor();
  try_models(arguments[1]);
  try_watchers(arguments[2]);
  try_streams();
  try_copies(context);
  tn_scope_free(s);
  tn_context_free(context);
}
