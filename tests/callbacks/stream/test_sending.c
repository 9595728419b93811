/* What a sender sends, and that it arrives whole. */
#include "tests/callbacks/stream/served.h"
#include <stdlib.h>

TENON_SUITE(sending);

static served server;

static tn_sender *attach(tn_sender_options options) {
  served_start(&server, context, (tn_receiver_options){0});
  options.size = sizeof options;
  tn_sender *sender = tn_sender_attach(s, server.address, &options);
  assert_made(sender);
  return sender;
}

static tn_sender *attach_watching(tn_watch watch) {
  watch.size = sizeof watch;
  return attach((tn_sender_options){.watch = &watch});
}

static const char *finish(tn_sender *sender) {
  assert_ok(tn_sender_close(s, sender));
  served_pause(&server);
  cr_assert_str_empty(warnings());
  return server.box.log;
}

static void assert_identical(const tn_tensor *got, const tn_tensor *sent) {
  char shape[128];
  cr_assert_not_null(tn_tensor_data(got));
  cr_assert_eq(tn_tensor_dtype(got), tn_tensor_dtype(sent));
  assert_shape(got, tn_shape_format(tn_tensor_shape(sent), shape, sizeof shape));
  size_t count = tn_tensor_count(sent), differences = 0;
  const tn_string *a = tn_tensor_data(got), *b = tn_tensor_data(sent);
  if (tn_tensor_dtype(sent) != TN_STRING) differences = memcmp(a, b, count * tn_dtype_size(tn_tensor_dtype(sent))) != 0;
  for (size_t i = 0; tn_tensor_dtype(sent) == TN_STRING && i < count; i++)
    differences += a[i].length != b[i].length || memcmp(a[i].bytes, b[i].bytes, a[i].length) != 0;
  cr_assert_eq(differences, 0);
}

static void check_arrive_whole(tn_list tensors) {
  tn_sender *sender = attach((tn_sender_options){0});
  for (size_t i = 0; i < tensors.count; i++)
    assert_made(tn_graph_apply(s, passing_graph(s, tensors.items[i]), TN_LIST(tensors.items[i])));
  finish(sender);
  cr_assert_eq(server.box.value_count, tensors.count);
  for (size_t i = 0; i < tensors.count; i++) assert_identical(server.box.values[i], tensors.items[i]);
  served_stop(&server);
}

static char *random_bytes(size_t length) {
  char *bytes = malloc(length + 1);
  for (size_t i = 0; i < length; i++) bytes[i] = (char)random_below(256);
  return bytes;
}

Test(sending, the_graph_once_then_metadata_and_values) {
  tn_graph *graph = small_graph(s);
  tn_sender *sender = attach((tn_sender_options){0});
  for (int i = 0; i < 2; i++) assert_made(tn_graph_apply(s, graph, TN_LIST(tensor_of(TN_FLOAT32, TN_SHAPE(2), i, 3))));
  assert_ok(tn_sender_flush(s, sender));
  cr_assert(tn_sender_delivered(sender) == 9 && tn_sender_dropped(sender) == 0);
#define RUN "run x:0 -> y:0\nx:0:DebugIdentity\nsquare:0:DebugIdentity\ny:0:DebugIdentity\nend\n"
  cr_assert_str_eq(finish(sender), "graph\n" RUN RUN);
  assert_same(server.box.values[2], tensor_of(TN_FLOAT32, TN_SHAPE(2), 0, -9));
  assert_same(server.box.values[4], tensor_of(TN_FLOAT32, TN_SHAPE(2), 1, 9));
  served_stop(&server);
}

Test(sending, a_large_float_tensor) {
  check_arrive_whole(TN_LIST(random_tensor(TN_FLOAT32, TN_SHAPE(1200, 1024), -1, 1)));
}

Test(sending, two_long_strings_among_empty_ones) {
  enum { LONG = 2560000 };
  char *bytes = random_bytes(2 * LONG);
  const tn_string strings[] = {{0, ""}, {4, "spam"}, {LONG, bytes}, {LONG, bytes + LONG}, {0, ""}, {0, ""}};
  check_arrive_whole(TN_LIST(tn_tensor_copy(s, TN_STRING, TN_SHAPE(2, 3), strings)));
  free(bytes);
}

Test(sending, megabytes_of_short_strings) {
  enum { COUNT = 600000 };
  char *bytes = random_bytes(COUNT + 20);
  tn_string *strings = calloc(COUNT, sizeof *strings);
  for (size_t i = 0; i < COUNT; i++) strings[i] = (tn_string){i % 21, bytes + i};
  check_arrive_whole(TN_LIST(tn_tensor_copy(s, TN_STRING, TN_SHAPE(COUNT), strings)));
  free(strings);
  free(bytes);
}

Test(sending, empty_tensors) {
  check_arrive_whole(TN_LIST(tn_tensor_copy(s, TN_FLOAT32, TN_SHAPE(0), NULL),
                             tn_tensor_copy(s, TN_FLOAT32, TN_SHAPE(3, 0, 2), NULL),
                             tn_tensor_copy(s, TN_STRING, TN_SHAPE(0), NULL), tn_tensor_string(s, ""),
                             tn_tensor_copy(s, TN_STRING, TN_SHAPE(20000), NULL)));
}

Test(sending, every_type_at_sizes_around_a_piece) {
  seed_random(8);
  char *bytes = random_bytes(1 << 20);
  tn_tensor *tensors[MOST_KEPT];
  size_t count = 0;
  for (tn_dtype dtype = TN_FLOAT32; dtype <= TN_UINT64; dtype++) {
    int64_t size = (int64_t)tn_dtype_size(dtype);
    if (!size || dtype == TN_STRING || dtype == TN_RESOURCE || dtype == TN_VARIANT) continue;
    tensors[count++] = tn_tensor_copy(s, dtype, TN_SCALAR, bytes);
    for (int i = 0; i < 2; i++)
      tensors[count++] = tn_tensor_copy(s, dtype, TN_SHAPE((256 << 10 << i) / size + (int64_t)random_below(3) - 1),
                                        bytes + 16 * random_below(1000));
  }
  check_arrive_whole((tn_list){count, tensors});
  free(bytes);
}

static tn_status long_chain(tn_scope *scope, tn_list inputs, tn_tensor **outputs, void *user) {
  (void)user;
  outputs[0] = inputs.items[0];
  for (int i = 0; i < 50000; i++) {
    char name[80];
    snprintf(name, sizeof name, "a_scope_with_a_long_name/that_makes_the_graph_large/neg_%d", i);
    tn_op_name_next(scope, name);
    outputs[0] = tn_negate(scope, outputs[0]);
  }
  return TN_OK;
}

Test(sending, the_graph_of_a_long_chain) {
  tn_tensor *x = tn_tensor_scalar(s, TN_FLOAT32, 3);
  tn_graph *graph = tn_graph_trace(s, "chain", long_chain, NULL, TN_LIST(x), 1);
  tn_sender *sender = attach_watching((tn_watch){.name = "_49998$"});
  assert_made(tn_graph_apply(s, graph, TN_LIST(x)));
  finish(sender);
  cr_assert_gt(((const tn_string *)tn_tensor_data(server.box.graph))->length, 6000000);
  assert_identical(server.box.graph, tn_graph_serialize(s, graph));
  cr_assert_eq(server.box.value_count, 1);
  assert_same(server.box.values[0], tn_negate(s, x));
  served_stop(&server);
}

Test(sending, a_string_too_large_for_a_message_is_an_error) {
  char *bytes = calloc(1, GRPC_LIMIT);
  tn_tensor *large = tn_tensor_copy(s, TN_STRING, TN_SHAPE(2), (tn_string[]){{1, "a"}, {4096001, bytes}});
  tn_tensor *largest_allowed = tn_tensor_copy(s, TN_STRING, TN_SCALAR, &(tn_string){4096000, bytes});
  free(bytes);
  tn_graph *graph = passing_graph(s, large);
  tn_sender *sender = attach((tn_sender_options){0});
  assert_error(!tn_graph_apply(s, graph, TN_LIST(large)), "'x:0'", "string 1 has 4096001 bytes", "4096000");
  assert_made(tn_graph_apply(s, graph, TN_LIST(largest_allowed)));
  finish(sender);
  assert_identical(server.box.values[0], largest_allowed);
  served_stop(&server);
}

static tn_status largest_negated(tn_scope *scope, tn_list inputs, tn_tensor **outputs, void *user) {
  (void)user;
  tn_list operands = TN_LIST(tn_negate(scope, inputs.items[0]), tn_tensor_scalar(scope, TN_INT32, 1));
  tn_op_name_next(scope, "top");
  return tn_op_call(scope, "TopKV2", operands, TN_NO_ATTRS, 2, outputs);
}

Test(sending, watches_match_name_op_type_and_dtype) {
  const struct {
    tn_watch watch;
    const char *keys;
  } cases[] = {{{.name = "^t"}, "top:0:DebugIdentity\ntop:1:DebugIdentity\nend\n"},
               {{.op_type = "Neg|Placeholder"}, "x:0:DebugIdentity\nNeg:0:DebugIdentity\nend\n"},
               {{.op_type = "K", .dtype = "^int"}, "top:1:DebugIdentity\nend\n"},
               {{.name = "top", .op_type = "Neg"}, "end\n"}};
  tn_graph *graph =
      tn_graph_trace(s, "g", largest_negated, NULL, TN_LIST(tn_tensor_spec(s, TN_FLOAT32, TN_SHAPE(2), "x")), 2);
  for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
    tn_sender *sender = attach_watching(cases[i].watch);
    assert_made(tn_graph_apply(s, graph, TN_LIST(tensor_of(TN_FLOAT32, TN_SHAPE(2), 4, 1))));
    cr_assert_str_eq(finish(sender) + strlen("graph\nrun x:0 -> top:0 -> top:1\n"), cases[i].keys);
    served_stop(&server);
  }
}

static tn_status choose_by_input(const tn_event *call, tn_watch *watch, void *user) {
  char *pattern = user;
  int fed = (int)tn_tensor_number(tn_event_inputs(call).items[0], 0);
  cr_assert_str_eq(tn_graph_inputs(tn_event_graph(call)).items[0].name, "x");
  const char *format = fed % 2 ? "^y$|%d" : "^square$|%d";
  snprintf(pattern, 32, fed < 0 ? "(%d" : format, fed);
  watch->name = pattern;
  watch->skip = fed == 0;
  return TN_OK;
}

Test(sending, a_function_chooses_the_watch_of_each_run) {
  tn_graph *graph = small_graph(s);
  char pattern[32];
  tn_sender *sender = attach((tn_sender_options){.choose = choose_by_input, .user = pattern});
  assert_error(!tn_graph_apply(s, graph, TN_LIST(tn_tensor_scalar(s, TN_FLOAT32, -1))), "'(-1'", "regular expression");
  for (int i = 0; i < 100; i++) assert_made(tn_graph_apply(s, graph, TN_LIST(tn_tensor_scalar(s, TN_FLOAT32, i % 50))));
  finish(sender);
  cr_assert(server.box.run_count == 98 && server.box.value_count == 98);
  for (int i = 0; i < MOST_KEPT; i++) {
    int fed = i % 49 + 1;
    cr_assert_eq(tn_tensor_number(server.box.values[i], 0), fed % 2 ? -fed * fed : fed * fed);
  }
  served_stop(&server);
}

Test(sending, constants_and_variables_in_a_run_with_only_a_target) {
  tn_model_query query = TN_MODEL_QUERY_INIT;
  query.targets = TN_NAMES("u/Assign");
  query.targets_only = true;
  tn_graph *graph = tn_model_graph(s, tn_model_load(s, "tests/callbacks/stream/variables.pbtxt"), &query);
  tn_sender *sender = attach_watching((tn_watch){.dtype = "float32"});
  for (int i = 0; i < 2; i++) assert_ok(tn_graph_call(s, graph, TN_NO_TENSORS, 0, NULL));
  const char *log = finish(sender);
  assert_has(log, "graph\nrun ! u/Assign\nu_init:0:DebugIdentity\nu/Assign:0:DebugIdentity\nend\n");
  assert_has(log, "\nu:0:DebugIdentity\n");
  cr_assert_eq(server.box.value_count, 5);
  for (int i = 0; i < 5; i++) assert_same(server.box.values[i], tensor_of(TN_FLOAT32, TN_SHAPE(2), 5, 3));
  served_stop(&server);
}

Test(sending, the_reads_that_loading_adds_for_a_variable_are_not_named) {
  tn_sender *sender = attach_watching((tn_watch){.name = "^u"});
  tn_model_query query = {sizeof query, .outputs = TN_NAMES("u/Assign")};
  tn_graph *graph = tn_model_graph(s, tn_model_load(s, "tests/callbacks/stream/variables.pbtxt"), &query);
  assert_made(tn_graph_apply(s, graph, TN_NO_TENSORS));
  const char *log = finish(sender);
  assert_has(log, "-> u/Assign:0\n");
  cr_assert_null(strstr(log, "snapshot"), "%s", log);
  served_stop(&server);
}

Test(sending, a_handle_is_a_stub_and_an_eager_op_a_run_of_its_own) {
  tn_tensor *variable = tn_variable_new(s, tn_tensor_scalar(s, TN_INT32, 7), "v");
  tn_sender *sender = attach((tn_sender_options){0});
  assert_made(tn_op_apply(s, "Identity", TN_LIST(variable), TN_NO_ATTRS));
  tn_op_name_next(s, "caf\xc3\xa9 \"\xff\"");
  assert_made(tn_variable_read(s, variable));
  cr_assert_str_eq(finish(sender), "Identity:0:DebugIdentity\nend\ncaf\xc3\xa9 \"\xc3\xbf\":0:DebugIdentity\nend\n");
  cr_assert(tn_tensor_dtype(server.box.values[0]) == TN_RESOURCE && !tn_tensor_data(server.box.values[0]));
  cr_assert_eq(tn_tensor_number(server.box.values[1], 0), 7);
  served_stop(&server);
}

static tn_status call_inner(const tn_event *event, void *inner) {
  tn_scope *scope = tn_event_scope(event);
  bool is_square = strcmp(tn_event_name(event), "square") == 0;
  return !is_square || tn_graph_apply(scope, inner, tn_event_outputs(event)) ? TN_OK : tn_error_code(scope);
}

Test(sending, a_call_during_a_run_is_part_of_it) {
  tn_tensor *x = tn_tensor_scalar(s, TN_FLOAT32, 2);
  tn_callback calling = TN_CALLBACK_INIT;
  calling.after = call_inner;
  calling.user = passing_graph(s, x);
  assert_made(tn_callback_add(s, &calling));
  tn_sender *sender = attach_watching((tn_watch){.name = "^[xy]$"});
  assert_made(tn_graph_apply(s, small_graph(s), TN_LIST(x)));
  cr_assert_str_eq(finish(sender),
                   "graph\nrun x:0 -> y:0\nx:0:DebugIdentity\ngraph\nx:0:DebugIdentity\ny:0:DebugIdentity\nend\n");
  served_stop(&server);
}

static void *send_runs(void *address) {
  tn_scope *scope = tn_scope_new(context);
  tn_graph *graph = small_graph(scope);
  tn_tensor *x = tn_tensor_copy(scope, TN_FLOAT32, TN_SHAPE(100000), NULL);
  bool is_fine = tn_sender_attach(scope, address, NULL);
  for (int i = 0; i < 20; i++) is_fine &= tn_graph_apply(scope, graph, TN_LIST(x)) != NULL;
  tn_scope_free(scope); /* which flushes */
  return is_fine ? address : NULL;
}

Test(sending, several_senders_at_once) {
  served_start(&server, context, (tn_receiver_options){.max_streams = 1});
  pthread_t threads[4];
  for (int i = 0; i < 4; i++) pthread_create(&threads[i], NULL, send_runs, (void *)server.address);
  for (int i = 0; i < 4; i++) {
    void *outcome;
    pthread_join(threads[i], &outcome);
    cr_assert_not_null(outcome);
  }
  served_pause(&server);
  cr_assert_str_empty(warnings());
  cr_assert(server.box.run_count == 80 && server.box.value_count == 240 && server.box.senders_seen == 15);
  served_stop(&server);
}
