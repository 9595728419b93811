/* What goes into engines, what stays out, and what is refused. No back end is needed for these. */
#include "tests/ops/engine/common.h"
#include <math.h>
#include <pthread.h>
#include <unistd.h>

TENON_SUITE(convert);

static tn_tensor *rows(int64_t count) { return random_tensor(TN_FLOAT32, TN_SHAPE(count, 4), -1, 1); }

Test(convert, a_segment_needs_enough_nodes) {
  tn_convert_options options = TN_CONVERT_OPTIONS_INIT;
  options.min_nodes = 3;
  convert_into(dense_graph(2), &options, "product bias relu");
  options.min_nodes = 4;
  cr_assert_eq(tn_graph_engine_count(convert_into(dense_graph(2), &options, "")), 0);
  cr_assert_str_eq(reason_for("bias"), "its segment has 3 nodes, and an engine needs 4");
}

Test(convert, twice_changes_nothing) {
  tn_graph *once = convert_into(dense_graph(TN_UNKNOWN), NULL, "product bias relu");
  tn_graph *twice = convert_into(once, NULL, "");
  assert_same(tn_graph_serialize(s, twice), tn_graph_serialize(s, once));
}

Test(convert, without_a_back_end_the_fallbacks_run_with_one_warning) {
  tn_graph *graph = dense_graph(TN_UNKNOWN), *converted = reloaded(convert_into(graph, NULL, NULL), "m.pb");
  for (int i = 1; i < 4; i++) assert_agree(converted, graph, rows(i), 0);
  cr_assert(count_lines(warnings()) == 1 && strstr(warnings(), TN_ONEDNN_PLUGIN), "%s", warnings());
  assert_ok(tn_engines_require(s, true));
  assert_error(!tn_graph_apply(s, converted, TN_LIST(rows(5))), "engine_0", "no back end");
}

static char effects[16];

static float note(float x) {
  effects[strlen(effects)] = (char)x;
  return x;
}

static tn_status with_effects(tn_scope *t, tn_list inputs, tn_tensor **outputs, void *user) {
  tn_tensor *y = tn_negate(named(t, "a"), inputs.items[0]);
  y = tn_abs(named(t, "b"), y);
  y = tn_host_apply(named(t, "first"), user, TN_LIST(y));
  tn_tensor *letter = tn_tensor_scalar(t, TN_FLOAT32, 'z');
  tn_host_apply(named(t, "second"), user, TN_LIST(letter));
  y = tn_negate(named(t, "c"), y);
  outputs[0] = tn_relu(named(t, "d"), y);
  return TN_OK;
}

static tn_status calls_twice(tn_scope *t, tn_list inputs, tn_tensor **outputs, void *user) {
  tn_graph_apply(named(t, "one"), user, inputs);
  tn_tensor *next = tn_add(named(t, "next"), inputs.items[0], tn_tensor_scalar(s, TN_FLOAT32, 1));
  outputs[0] = tn_graph_apply(named(t, "two"), user, TN_LIST(next));
  return TN_OK;
}

Test(convert, effects_stay_outside_and_in_order_through_calls_and_files) {
  tn_host *host = tn_host_new(s, "float note(float x)", (tn_code)note, NULL, NULL);
  tn_graph *outer = trace(calls_twice, trace(with_effects, host, TN_SCALAR, 1), TN_SCALAR, 1);
  tn_graph *converted = convert_into(outer, NULL, "one/a one/b | next two/a two/b | two/c two/d two");
  cr_assert(strstr(reason_for("one/first"), "host call"));
  assert_ok(tn_graph_save(s, converted, scratch_path("m.pb")));
  tn_model *model = tn_model_load(s, scratch_path("m.pb"));
  assert_ok(tn_model_bind(s, model, "note", host));
  tn_tensor *x = tn_tensor_scalar(s, TN_FLOAT32, 'a');
  assert_made(tn_graph_apply(s, converted, TN_LIST(x)));
  assert_made(tn_graph_apply(s, tn_model_signature(s, model, NULL), TN_LIST(x)));
  cr_assert_str_eq(effects, "azbzazbz");
}

#define FLOAT_NODE(name, op, rest)                                                                                     \
  "node { name: '" name "' op: '" op "' " rest " attr { key: 'T' value { type: DT_FLOAT } } }\n"

static tn_graph *parsed(const char *text) {
  tn_model_query query = TN_MODEL_QUERY_INIT;
  query.outputs = TN_NAMES("out");
  tn_graph *graph = tn_model_graph(s, tn_model_parse(s, text, strlen(text)), &query);
  assert_made(graph);
  return graph;
}

#define INPUT "node { name: 'x' op: 'Placeholder' attr { key: 'dtype' value { type: DT_FLOAT } } }\n"

static void assert_waits_for(const tn_graph *graph, const char *name, const char *other) {
  size_t count;
  const uint32_t *controls = tn_node_controls(tn_graph_find(graph, name), &count);
  cr_assert_eq(count, 1);
  cr_assert_str_eq(tn_node_name(tn_graph_node(graph, controls[0])), other);
}

Test(convert, control_edges_in_and_out_are_kept_and_make_no_cycle) {
  tn_graph *graph = parsed(
      INPUT FLOAT_NODE("before", "Sin", "input: 'x'") FLOAT_NODE("a", "Neg", "input: 'x'")
          FLOAT_NODE("b", "Abs", "input: 'a' input: '^before'") FLOAT_NODE("between", "Cos", "input: 'x' input: '^b'")
              FLOAT_NODE("c", "Neg", "input: 'b' input: '^between'") FLOAT_NODE("out", "Tanh", "input: 'c'"));
  tn_graph *converted = reloaded(convert_into(graph, NULL, "a b | c out"), "m.pbtxt");
  assert_waits_for(converted, "engine_0", "before");
  assert_waits_for(converted, "between", "engine_0");
  assert_waits_for(converted, "engine_1", "between");
  assert_agree(converted, graph, rows(2), 0);
}

/* Each node adds two earlier values, or is an op that engines do not take. */
static tn_status tangle(tn_scope *t, tn_list inputs, tn_tensor **outputs, void *user) {
  (void)user;
  tn_tensor *values[40] = {inputs.items[0]};
  for (size_t i = 1; i < COUNT_OF(values); i++) {
    tn_tensor *near = values[i - 1 - random_below(i < 4 ? i : 4)], *any = values[random_below(i)];
    values[i] = random_below(4) ? tn_subtract(t, near, any) : tn_op_apply(t, "Sin", TN_LIST(near), TN_NO_ATTRS);
  }
  memcpy(outputs, values + COUNT_OF(values) - 3, 3 * sizeof(tn_tensor *));
  return TN_OK;
}

static bool is_engine(const tn_graph *graph, size_t index) {
  return strcmp(tn_node_op_type(tn_graph_node(graph, index)), TN_ENGINE_OP) == 0;
}

Test(convert, neighbouring_engines_stay_apart_only_where_joining_makes_a_cycle) {
  seed_random(3);
  tn_convert_options options = TN_CONVERT_OPTIONS_INIT;
  options.min_nodes = 1;
  for (int trial = 0; trial < 100; trial++) {
    tn_graph *graph = trace(tangle, NULL, TN_SHAPE(2, 4), 3), *converted = convert_into(graph, &options, NULL);
    assert_agree(converted, graph, rows(2), 1e-6);
    uint64_t above[64] = {0};
    for (size_t i = 0, count; i < tn_graph_version(converted); i++) {
      const tn_edge *edges = tn_node_inputs(tn_graph_node(converted, i), &count);
      for (size_t k = 0; k < count; k++) above[i] |= above[edges[k].node];
      for (size_t k = 0; k < count && is_engine(converted, i); k++)
        cr_assert(!is_engine(converted, edges[k].node) || above[i] >> edges[k].node & 1);
      for (size_t k = 0; k < count; k++) above[i] |= UINT64_C(1) << edges[k].node;
    }
  }
}

static tn_status long_chain(tn_scope *t, tn_list inputs, tn_tensor **outputs, void *user) {
  (void)user;
  outputs[0] = inputs.items[0];
  for (int i = 0; i < 30000; i++) outputs[0] = tn_negate(t, outputs[0]);
  return TN_OK;
}

Test(convert, a_long_chain_is_one_engine) {
  tn_graph *graph = trace(long_chain, NULL, TN_SHAPE(1, 4), 1), *converted = convert_into(graph, NULL, NULL);
  cr_assert(report->engine_count == 1 && report->engines[0].nodes.count == 30000);
  assert_agree(converted, graph, rows(1), 0);
}

static tn_status reads_weights(tn_scope *t, tn_list inputs, tn_tensor **outputs, void *user) {
  tn_tensor *w = tn_variable_read(t, user), *y = tn_matmul(named(t, "product"), inputs.items[0], w);
  outputs[0] = tn_relu(named(t, "relu"), y);
  return TN_OK;
}

static tn_status grows_weights(tn_scope *t, tn_list inputs, tn_tensor **outputs, void *user) {
  tn_variable_add(t, user, tn_variable_read(t, user));
  return dense_body(t, inputs, outputs, NULL);
}

Test(convert, a_variable_is_a_constant_unless_the_graph_or_a_peer_assigns_it) {
  tn_tensor *variable = tn_variable_new(s, weights(TN_SHAPE(4, 4), 4), "w");
  tn_graph *reader = trace(reads_weights, variable, TN_SHAPE(1, 4), 1);
  tn_graph *writer = trace(grows_weights, variable, TN_SHAPE(1, 4), 1);
  assert_agree(convert_into(reader, NULL, "product relu"), reader, rows(1), 0);
  tn_convert_options options = TN_CONVERT_OPTIONS_INIT;
  options.peers = &writer;
  options.peer_count = 1;
  tn_graph *converted = convert_into(reader, &options, "");
  cr_assert_str_eq(reason_for("product"), "its weights are not constant");
  assert_made(tn_graph_apply(s, writer, TN_LIST(rows(1))));
  assert_agree(converted, reader, rows(1), 0);
}

static void count_progress(size_t done, size_t total, void *user) {
  cr_assert(done == ++*(size_t *)user && total == 2);
}

Test(convert, calibration_covers_all_batches_shows_progress_and_leaves_variables_alone) {
  tn_tensor *before = weights(TN_SHAPE(2), 1), *variable = tn_variable_new(s, before, "w");
  tn_list batches[] = {TN_LIST(tensor_of(TN_FLOAT32, TN_SHAPE(1, 4), 0, 1, 2, 7)),
                       TN_LIST(tensor_of(TN_FLOAT32, TN_SHAPE(1, 4), -3, 1, 2, 3))};
  size_t steps = 0;
  tn_convert_options options = {sizeof options,         TN_PRECISION_INT8,          .calibration_count = 2,
                                .calibration = batches, .progress = count_progress, .user = &steps};
  tn_graph *converted = convert_into(trace(grows_weights, variable, TN_SHAPE(1, 4), 1), &options, "product bias relu");
  const double *range = tn_attrs_find(tn_node_attrs(tn_graph_find(converted, "engine_0")), "input_ranges")->as.reals;
  cr_assert(steps == 2 && range[0] == -3 && range[1] == 7);
  assert_same(tn_variable_read(s, variable), before);
}

static tn_status is_positive(tn_scope *t, tn_list inputs, tn_tensor **outputs, void *user) {
  (void)user;
  outputs[0] = tn_op_apply(t, "Greater", TN_LIST(inputs.items[0], tn_tensor_scalar(t, TN_FLOAT32, 0)), TN_NO_ATTRS);
  return TN_OK;
}

static tn_status count_down(tn_scope *t, tn_list inputs, tn_tensor **outputs, void *user) {
  tn_variable_add(t, user, tn_tensor_scalar(t, TN_FLOAT32, 1));
  outputs[0] = tn_subtract(t, inputs.items[0], tn_tensor_scalar(t, TN_FLOAT32, 1));
  return TN_OK;
}

/* Adds the input's mean to a variable, in a loop, and gives the product the input times the variable. */
static tn_status counts_turns(tn_scope *t, tn_list inputs, tn_tensor **outputs, void *user) {
  tn_while(t, is_positive, count_down, user, TN_LIST(tn_mean(t, inputs.items[0], TN_SHAPE(0, 1))), outputs);
  tn_tensor *count = tn_variable_read(t, user);
  return dense_body(t, TN_LIST(tn_multiply(named(t, "scaled"), inputs.items[0], count)), outputs, NULL);
}

static void add_ten(size_t done, size_t total, void *user) {
  cr_assert_leq(done, total);
  assert_ok(tn_variable_add(s, user, tn_tensor_scalar(s, TN_FLOAT32, 10)));
}

Test(convert, calibration_carries_its_own_state_and_keeps_the_updates_of_others) {
  tn_tensor *variable = tn_variable_new(s, tn_tensor_scalar(s, TN_FLOAT32, 1), "turns");
  tn_list batch = TN_LIST(tensor_of(TN_FLOAT32, TN_SHAPE(1, 4), 2, 2, 2, 2)), batches[] = {batch, batch};
  tn_convert_options options = {sizeof options,         TN_PRECISION_INT8,   .calibration_count = 2,
                                .calibration = batches, .progress = add_ten, .user = variable};
  tn_graph *converted = convert_into(trace(counts_turns, variable, TN_SHAPE(1, 4), 1), &options, NULL);
  assert_same(tn_variable_read(s, variable), tn_tensor_scalar(s, TN_FLOAT32, 21));
  const double *range = tn_attrs_find(tn_node_attrs(tn_graph_find(converted, "engine_0")), "node_ranges")->as.reals;
  cr_assert(range[0] == 2 * 3 && range[1] == 2 * 5, "%g %g", range[0], range[1]);
}

static void *cancel_soon(void *scope) {
  usleep(20000);
  tn_scope_cancel(scope);
  return NULL;
}

Test(convert, endless_calibration_obeys_cancel_and_the_deadline) {
  tn_tensor *variable = tn_variable_new(s, tn_tensor_scalar(s, TN_FLOAT32, 0), "turns");
  tn_graph *graph = trace(counts_turns, variable, TN_SHAPE(1, 4), 1);
  tn_list batch = TN_LIST(tensor_of(TN_FLOAT32, TN_SHAPE(1, 4), 1e30, 0, 0, 0));
  tn_convert_options options = {sizeof options, TN_PRECISION_INT8, .calibration_count = 1, .calibration = &batch};
  pthread_t thread;
  cr_assert_eq(pthread_create(&thread, NULL, cancel_soon, s), 0);
  cr_assert(!tn_graph_convert(s, graph, &options, NULL) && tn_error_code(s) == TN_CANCELLED);
  pthread_join(thread, NULL);
  tn_scope_set_deadline(s, .02);
  cr_assert(!tn_graph_convert(s, graph, &options, NULL) && tn_error_code(s) == TN_DEADLINE_EXCEEDED);
}

Test(convert, bad_int8_data_is_refused) {
  tn_graph *graph = dense_graph(TN_UNKNOWN);
  tn_convert_options options = {sizeof options, .precision = TN_PRECISION_INT8};
  assert_error(!tn_graph_convert(s, graph, &options, NULL), "int8", "calibrate");
  tn_list batch = TN_LIST(tensor_of(TN_FLOAT32, TN_SHAPE(1, 4), 0, 1, NAN, 3));
  options.calibration = &batch;
  options.calibration_count = 1;
  assert_error(!tn_graph_convert(s, graph, &options, NULL), "calibration batch 0", "element 2", "'x'", "NaN");
  batch = TN_LIST(tensor_of(TN_FLOAT32, TN_SHAPE(1, 3), 0, 1, 2));
  assert_error(!tn_graph_convert(s, graph, &options, NULL), "calibration batch 0", "[?, 4]", "[1, 3]");
  batch = TN_LIST(rows(0));
  assert_error(!tn_graph_convert(s, graph, &options, NULL), "range of 'x'");
  batch = TN_LIST(tensor_of(TN_FLOAT32, TN_SHAPE(1, 4), 0, 0, -0., 0));
  assert_error(!tn_graph_convert(s, graph, &options, NULL), "only zeros in 'x'", "'product'");
  tn_range range = {"relu", 0, 1};
  options = (tn_convert_options){sizeof options, TN_PRECISION_INT8, .range_count = 1, .ranges = &range};
  assert_error(!tn_graph_convert(s, graph, &options, NULL), "range of 'x'", "'product'");
  range = (tn_range){"x", 1, -1};
  assert_error(!tn_graph_convert(s, graph, &options, NULL), "'x'", "rising");
  range = (tn_range){"reul", 0, 1};
  assert_error(!tn_graph_convert(s, graph, &options, NULL), "no node 'reul'");
}

static tn_status two_dense(tn_scope *t, tn_list inputs, tn_tensor **outputs, void *user) {
  tn_tensor *y = tn_matmul(named(t, "wide"), inputs.items[0], user);
  y = tn_tanh(named(t, "tanh"), y);
  return dense_body(t, TN_LIST(y), outputs, NULL);
}

Test(convert, a_weight_too_large_for_fp16_stays_in_fp32) {
  tn_tensor *large = tensor_of(TN_FLOAT32, TN_SHAPE(1, 4), 1, 100000, -1, 2);
  tn_graph *graph = trace(two_dense, large, TN_SHAPE(2, 1), 1);
  tn_convert_options options = {sizeof options, .precision = TN_PRECISION_BF16};
  convert_into(graph, &options, "wide tanh product bias relu");
  options.precision = TN_PRECISION_FP16;
  convert_into(graph, &options, "product bias relu");
  cr_assert_str_eq(reason_for("wide"), "it stays in fp32: its weight 100000 is out of the range of fp16");
  options.precision = TN_PRECISION_BF16;
  options.keep_fp32 = TN_NAMES("product");
  convert_into(graph, &options, "wide tanh");
  cr_assert_str_eq(reason_for("bias"), "it stays in fp32 with 'product'");
}

Test(convert, the_maximum_batch_is_the_nodes_own_else_the_graphs_else_the_default) {
  tn_convert_options options = {sizeof options, .has_implicit_batch = true, .max_batch = 7};
  convert_into(dense_graph(TN_UNKNOWN), &options, "product bias relu");
  cr_assert_eq(report->engines[0].max_batch, 7);
  const tn_batch_limit limits[] = {{"tanh", 9}, {"bias", 3}};
  tn_graph *two = trace(two_dense, weights(TN_SHAPE(1, 4), 1), TN_SHAPE(5, 1), 1);
  convert_into(two, &options, "wide tanh product bias relu");
  cr_assert_eq(report->engines[0].max_batch, 5);
  options.limits = limits;
  options.limit_count = 1;
  convert_into(two, &options, "wide tanh product bias relu");
  cr_assert_eq(report->engines[0].max_batch, 9);
  options.limit_count = 2;
  convert_into(two, &options, "wide tanh product | bias relu");
  cr_assert(report->engines[0].max_batch == 9 && report->engines[1].max_batch == 3);

#define TENSORFLOW_LIMIT(size) "attr { key: '_tftrt_op_max_batch_size' value { i: " #size " } }"
#define LIMIT "attr { key: '_max_batch' value { i: 4 } }"
  tn_graph *graph = parsed(INPUT FLOAT_NODE("a", "Neg", "input: 'x' " LIMIT) FLOAT_NODE("b", "Abs", "input: 'a' " LIMIT)
                               FLOAT_NODE("c", "Neg", "input: 'b' " TENSORFLOW_LIMIT(6))
                                   FLOAT_NODE("out", "Tanh", "input: 'c' " TENSORFLOW_LIMIT(-1)));
  options.limit_count = 0;
  convert_into(reloaded(graph, "m.pb"), &options, "a b | c out");
  cr_assert(report->engines[0].max_batch == 4 && report->engines[1].max_batch == 6);
}

Test(convert, a_static_engine_needs_shapes) {
  tn_convert_options options = {sizeof options, .is_static = true};
  convert_into(dense_graph(2), &options, "product bias relu");
  convert_into(dense_graph(TN_UNKNOWN), &options, "");
  cr_assert(strstr(reason_for("product"), "samples"));
}
