/* What is made of constants is made once, and weights take little more memory than their size. */
#include "tests/support/support.h"
#include <pthread.h>
#include <stdatomic.h>
#include <string.h>
#include <tenon/kit.h>
#include <unistd.h>

TENON_SUITE(weights);

enum { LAYERS = 4, SMALL = 200, LARGE = 601 }; /* the layers of that width make a file that is mapped */

typedef struct network {
  int64_t width;
  tn_tensor *weights[LAYERS];
  enum { PLAIN, VARIABLES, NARROW } kind;
} network;

static size_t layer_bytes(const network *net) { return (size_t)(net->width * net->width) * sizeof(float); }

static atomic_size_t folds, most_bytes;

static tn_status check_counted(tn_call *call) {
  return tn_call_set_shape(call, 0, tn_tensor_shape(tn_call_inputs(call).items[0]));
}

static tn_status run_counted(tn_call *call) {
  const tn_tensor *x = tn_call_inputs(call).items[0];
  memcpy(tn_call_output(call, 0), tn_tensor_data(x), tn_tensor_count(x) * sizeof(float));
  folds++;
  if (allocated_bytes() > most_bytes) most_bytes = allocated_bytes();
  return TN_OK;
}

static tn_status register_counted(void) {
  tn_op_def def = {sizeof def, "Counted", "x: float32", "y: float32", .check = check_counted, .kernel = run_counted};
  return tn_op_find(context, def.name) ? TN_OK : tn_op_register(s, &def);
}

static tn_tensor *weights_of(tn_scope *in, const network *net, int layer) {
  tn_tensor *stored = net->weights[layer];
  if (net->kind != NARROW) return net->kind == VARIABLES ? tn_variable_read(in, stored) : stored;
  tn_tensor *centred = tn_subtract(in, tn_cast(in, stored, TN_FLOAT32), tn_tensor_scalar(in, TN_FLOAT32, 128));
  tn_tensor *scaled = tn_multiply(in, centred, tn_tensor_scalar(in, TN_FLOAT32, 1e-3));
  return tn_transpose(in, tn_op_apply(in, "Counted", TN_LIST(scaled), TN_NO_ATTRS), TN_SHAPE(1, 0));
}

static tn_status layers(tn_scope *in, tn_list inputs, tn_tensor **outputs, void *user) {
  outputs[0] = inputs.items[0];
  for (int i = 0; i < LAYERS; i++) outputs[0] = tn_relu(in, tn_matmul(in, outputs[0], weights_of(in, user, i)));
  return TN_OK;
}

static network make_network(int64_t width, int kind) {
  network net = {width, .kind = kind};
  for (int i = 0; i < LAYERS; i++) {
    tn_shape shape = TN_SHAPE(width, width);
    net.weights[i] =
        kind == NARROW ? random_tensor(TN_UINT8, shape, 0, 256) : random_tensor(TN_FLOAT32, shape, -.1, .1);
    if (kind == VARIABLES) net.weights[i] = tn_variable_new(s, net.weights[i], NULL);
  }
  assert_ok(register_counted());
  return net;
}

static tn_graph *trace(network *net) {
  tn_tensor *x = tn_tensor_spec(s, TN_FLOAT32, TN_SHAPE(TN_UNKNOWN, net->width), "x");
  return tn_graph_trace(s, "layers", layers, net, TN_LIST(x), 1);
}

/* Compares a call with the same ops run one by one, in a scope that leaves nothing behind. */
static void check_call(const tn_graph *graph, network *net, int64_t rows) {
  tn_tensor *x = random_tensor(TN_FLOAT32, TN_SHAPE(rows, net->width), -1, 1), *expected;
  tn_tensor *got = tn_graph_apply(s, graph, TN_LIST(x));
  assert_made(got);
  size_t folds_before = folds, most_before = most_bytes;
  tn_scope *eager = tn_scope_new(context);
  layers(eager, TN_LIST(x), &expected, net);
  assert_close(got, expected, 1e-4);
  tn_scope_free(eager);
  folds = folds_before;
  most_bytes = most_before;
}

Test(weights, new_shapes_share_what_was_packed) {
  network net = make_network(SMALL, PLAIN);
  tn_graph *graph = trace(&net);
  check_call(graph, &net, 8);
  size_t before = allocated_bytes();
  for (int64_t rows = 9; rows < 14; rows++) check_call(graph, &net, rows);
  cr_assert_lt(allocated_bytes() - before, LAYERS * layer_bytes(&net));
}

Test(weights, a_chain_of_folds_keeps_only_the_links_in_use_and_then_only_what_is_packed) {
  network net = make_network(LARGE, NARROW);
  tn_graph *graph = trace(&net);
  size_t before = allocated_bytes();
  check_call(graph, &net, 8);
  cr_assert_eq(folds, LAYERS);
  cr_assert_lt(most_bytes - before, (LAYERS + 1.5) * (double)layer_bytes(&net));
  cr_assert_lt(allocated_bytes() - before, (LAYERS + 1) * layer_bytes(&net));
  /* What a second plan had to fold again stays. */
  for (int64_t rows = 1; rows < 12; rows++) check_call(graph, &net, rows);
  cr_assert_eq(folds, 2 * LAYERS);
}

Test(weights, an_assignment_leaves_nothing_stale_behind) {
  network net = make_network(LARGE, VARIABLES);
  tn_graph *graph = trace(&net);
  tn_tensor *values[] = {random_tensor(TN_FLOAT32, TN_SHAPE(LARGE, LARGE), -.1, .1),
                         random_tensor(TN_FLOAT32, TN_SHAPE(LARGE, LARGE), -.1, .1)};
  check_call(graph, &net, 8);
  check_call(graph, &net, 9);
  size_t before = allocated_bytes();
  for (size_t i = 0; i < 2; i++) {
    assert_ok(tn_variable_assign(s, net.weights[1], values[i]));
    check_call(graph, &net, 8);
    cr_assert_lt(allocated_bytes(), before + layer_bytes(&net) / 2);
  }
  check_call(graph, &net, 9);
}

typedef struct caller {
  const tn_graph *graph;
  tn_tensor *x, *y;
} caller;

static void *call_on_thread(void *user) {
  caller *call = user;
  tn_scope *own = tn_scope_new(context);
  call->y = tn_retain(tn_graph_apply(own, call->graph, TN_LIST(call->x)));
  tn_scope_free(own);
  return NULL;
}

Test(weights, threads_that_plan_at_once_end_with_one_copy) {
  network net = make_network(LARGE, PLAIN);
  caller calls[4];
  pthread_t threads[4];
  tn_graph *graph = trace(&net);
  size_t before = allocated_bytes();
  for (int i = 0; i < 4; i++)
    calls[i] = (caller){graph, random_tensor(TN_FLOAT32, TN_SHAPE(6 + i, LARGE), -1, 1), NULL};
  for (int i = 0; i < 4; i++) cr_assert_eq(pthread_create(&threads[i], NULL, call_on_thread, &calls[i]), 0);
  for (int i = 0; i < 4; i++) pthread_join(threads[i], NULL);
  cr_assert_lt(allocated_bytes() - before, (LAYERS + 1) * layer_bytes(&net));
  for (int i = 0; i < 4; i++) {
    tn_tensor *expected;
    layers(s, TN_LIST(calls[i].x), &expected, &net);
    assert_close(calls[i].y, expected, 1e-4);
    tn_release(calls[i].y);
  }
}

static tn_status sum_of_outer_product(tn_scope *in, tn_list inputs, tn_tensor **outputs, void *user) {
  (void)user;
  tn_tensor *x = inputs.items[0];
  outputs[0] = tn_sum(in, tn_multiply(in, x, tn_reshape(in, x, TN_SHAPE(-1, 1))), TN_SHAPE(0, 1));
  return TN_OK;
}

Test(weights, the_frames_of_many_shapes_take_little_more_than_the_largest) {
  enum { LEAST = 500, MOST = 520 };
  tn_tensor *spec = tn_tensor_spec(s, TN_FLOAT32, TN_SHAPE(TN_UNKNOWN), "x");
  tn_graph *graph = tn_graph_trace(s, "outer", sum_of_outer_product, NULL, TN_LIST(spec), 1);
  size_t before = allocated_bytes();
  tn_tensor *ones[MOST + 1];
  for (int n = LEAST; n <= MOST; n++) {
    ones[n] = random_tensor(TN_FLOAT32, TN_SHAPE(n), 1, 1);
    cr_assert_eq(tn_tensor_number(tn_graph_apply(s, graph, TN_LIST(ones[n])), 0), n * n);
  }
  cr_assert_lt(allocated_bytes() - before, 2 * sizeof(float) * MOST * MOST);
  size_t allocations = 0;
  for (int turn = 0; turn < 12; turn++) {
    int n = MOST - turn % 3;
    float sum;
    assert_ok(tn_graph_call_into(s, graph, TN_LIST(ones[n]), 1, &(tn_buffer){sizeof sum, &sum}));
    cr_assert_eq(sum, n * n);
    if (turn == 2) allocations = allocation_count();
  }
  cr_assert_eq(allocation_count(), allocations);
}

static tn_status divide_integers(tn_scope *in, tn_list inputs, tn_tensor **outputs, void *user) {
  tn_tensor *doubled = tn_add(in, user, user);
  tn_tensor *quotient = tn_op_apply(in, "FloorDiv", TN_LIST(doubled, tn_subtract(in, doubled, doubled)), TN_NO_ATTRS);
  outputs[0] = tn_add(in, inputs.items[0], tn_negate(in, quotient));
  return TN_OK;
}

Test(weights, a_link_that_cannot_be_folded_fails_the_run) {
  tn_tensor *x = random_tensor(TN_INT32, TN_SHAPE(1000), 1, 9);
  tn_graph *graph = tn_graph_trace(s, "divide", divide_integers, x, TN_LIST(x), 1);
  assert_error(!tn_graph_apply(s, graph, TN_LIST(x)), "FloorDiv", "zero");
}

/* Each of two outputs is a random value among those so far, constant or not, so links are shared in all ways. */
static tn_status random_folds(tn_scope *in, tn_list inputs, tn_tensor **outputs, void *user) {
  enum { COUNT = 24 };
  const tn_list *constants = user;
  tn_tensor *values[COUNT] = {inputs.items[0], constants->items[0], constants->items[1]};
  for (size_t i = 3; i < COUNT; i++) {
    tn_tensor *a = values[random_below(i)], *b = values[1 + random_below(i - 1)], *halves[2];
    switch (random_below(5)) {
    case 0: values[i] = tn_transpose(in, a, TN_SHAPE(1, 0)); break;
    case 1: values[i] = tn_subtract(in, a, tn_mean(in, b, TN_SHAPE(0, 1))); break;
    case 2: values[i] = tn_reshape(in, tn_negate(in, tn_reshape(in, a, TN_SHAPE(-1))), TN_SHAPE(12, 12)); break;
    case 3:
      TN_TRY(tn_op_call(in, "Split", TN_LIST(tn_tensor_scalar(in, TN_INT32, 0), a),
                        TN_ATTRS(tn_attr_int("num_split", 2)), 2, halves));
      values[i] = tn_concat(in, TN_LIST(halves[1], halves[0]), 0);
      break;
    default: values[i] = tn_maximum(in, a, b);
    }
  }
  for (size_t i = 0; i < 2; i++) outputs[i] = values[COUNT - 1 - random_below(4)];
  return TN_OK;
}

Test(weights, random_webs_of_folds_give_what_the_ops_do) {
  tn_shape shape = TN_SHAPE(12, 12);
  tn_list constants = TN_LIST(random_tensor(TN_FLOAT32, shape, -1, 1), random_tensor(TN_FLOAT32, shape, -1, 1));
  tn_tensor *x = random_tensor(TN_FLOAT32, shape, -1, 1), *got[2], *expected[2];
  for (uint64_t seed = 0; seed < 300; seed++) { /* the graphs all stay, and find each other's folds */
    seed_random(seed);
    tn_graph *graph = tn_graph_trace(s, "web", random_folds, &constants, TN_LIST(x), 2);
    assert_ok(tn_graph_call(s, graph, TN_LIST(x), 2, got));
    seed_random(seed);
    assert_ok(random_folds(s, TN_LIST(x), expected, &constants));
    for (size_t i = 0; i < 2; i++) assert_close(got[i], expected[i], 1e-5);
  }
}

static tn_status fold_and_pack(void) {
  static const uint8_t stored[130][130] = {{1, 2, 3}, {200}};
  static const float input[8][130];
  TN_TRY(register_counted());
  network net = {130, .kind = NARROW};
  for (int i = 0; i < LAYERS; i++)
    net.weights[i] = i ? net.weights[0] : tn_tensor_copy(s, TN_UINT8, TN_SHAPE(130, 130), stored);
  tn_graph *graph = trace(&net);
  for (int64_t rows = 7; rows <= 8; rows++) {
    tn_tensor *y = tn_graph_apply(s, graph, TN_LIST(tn_tensor_copy(s, TN_FLOAT32, TN_SHAPE(rows, 130), input)));
    if (!y) return tn_error_code(s);
    cr_assert_eq(tn_tensor_number(y, 0), 0);
  }
  return TN_OK;
}

Test(weights, sharing_survives_each_failed_allocation) { cr_assert_gt(fail_each_allocation(fold_and_pack), 0); }

static const tn_graph *save_and_load(network *net, const char *path) {
  assert_ok(tn_graph_save(s, trace(net), path));
  const tn_graph *graph = tn_model_signature(s, tn_model_load(s, path), NULL);
  assert_made(graph);
  return graph;
}

Test(weights, a_loaded_model_holds_one_form_of_its_weights_for_all_batches) {
  for (int threads = 1; threads <= 2; threads++) {
    reopen_context((tn_context_options){.threads = threads, .flags = TN_CONTEXT_MAPS_FILES});
    network net = make_network(LARGE, threads == 1 ? PLAIN : VARIABLES);
    size_t before = allocated_bytes();
    const tn_graph *graph = save_and_load(&net, scratch_path(threads == 1 ? "model.pb" : "saved"));
    cr_assert_lt(allocated_bytes() - before, layer_bytes(&net) / 2);
    for (int64_t rows = 1; rows <= 10; rows++) check_call(graph, &net, rows);
    cr_assert_lt(allocated_bytes() - before, (LAYERS + 1.5) * (double)layer_bytes(&net));
    tn_tensor *row = random_tensor(TN_FLOAT32, TN_SHAPE(1, LARGE), -1, 1);
    assert_same(tn_graph_apply(s, graph, TN_LIST(row)), tn_graph_apply(s, trace(&net), TN_LIST(row)));
  }
}

static tn_status require_aligned(const tn_event *event, void *user) {
  tn_list lists[] = {tn_event_inputs(event), tn_event_outputs(event)};
  for (size_t i = 0; i < 2; i++)
    for (size_t j = 0; j < lists[i].count; j++) {
      const tn_tensor *value = lists[i].items[j];
      cr_assert_eq((uintptr_t)tn_tensor_data(value) % sizeof(float), 0);
      if (tn_tensor_count(value) == (size_t)LARGE * LARGE) *(double *)user = tn_tensor_number(value, LARGE);
    }
  return TN_OK;
}

Test(weights, callbacks_and_saving_see_weights_that_were_let_go) {
  reopen_context((tn_context_options){.flags = TN_CONTEXT_MAPS_FILES});
  for (int kind = PLAIN; kind <= NARROW; kind++) {
    network net = make_network(LARGE, kind);
    const char *path = scratch_path(kind == VARIABLES ? "saved" : "model.pb");
    const tn_graph *graph = save_and_load(&net, path);
    check_call(graph, &net, 8);
    tn_tensor *x = random_tensor(TN_FLOAT32, TN_SHAPE(8, LARGE), -1, 1), *y = tn_graph_apply(s, graph, TN_LIST(x));
    for (unsigned flags = 0; flags <= TN_CALLBACK_AS_PLANNED; flags++) {
      double seen = 9;
      tn_watcher *watcher =
          tn_callback_add(s, &(tn_callback){sizeof(tn_callback), flags, .after = require_aligned, .user = &seen});
      assert_close(tn_graph_apply(s, graph, TN_LIST(x)), y, 1e-4);
      assert_ok(tn_callback_remove(s, watcher));
      cr_assert_eq(seen, tn_tensor_number(weights_of(s, &net, LAYERS - 1), LARGE));
    }
    assert_ok(tn_graph_save(s, graph, path)); /* over its own file */
    check_call(graph, &net, 2);
    check_call(tn_model_signature(s, tn_model_load(s, path), NULL), &net, 3);
  }
}

Test(weights, a_file_that_is_cut_spoils_no_plan_and_stops_new_ones) {
  reopen_context((tn_context_options){.flags = TN_CONTEXT_MAPS_FILES});
  for (int kind = PLAIN; kind <= VARIABLES; kind++) {
    network net = make_network(LARGE, kind);
    const tn_graph *graph = save_and_load(&net, scratch_path(kind ? "saved" : "model.pb"));
    check_call(graph, &net, 8);
    const char *file = kind ? "saved/variables/variables.data-00000-of-00001" : "model.pb";
    cr_assert_eq(truncate(scratch_path(file), 100), 0);
    check_call(graph, &net, 8);
    tn_tensor *x = random_tensor(TN_FLOAT32, TN_SHAPE(9, LARGE), -1, 1);
    assert_error(!tn_graph_apply(s, graph, TN_LIST(x)), file, "written to");
    assert_error(tn_graph_save(s, graph, scratch_path(kind ? "copy" : "copy.pb")) == TN_DATA_LOSS, file, "written to");
  }
}

Test(weights, a_model_needs_its_file_no_more_unless_it_is_asked_to_map_it) {
  for (int kind = PLAIN; kind <= VARIABLES; kind++) {
    network net = make_network(LARGE, kind);
    const tn_graph *graph = save_and_load(&net, scratch_path(kind ? "saved" : "model.pb"));
    cr_assert_eq(truncate(scratch_path(kind ? "saved/variables/variables.data-00000-of-00001" : "model.pb"), 100), 0);
    check_call(graph, &net, 8);
  }
}

Test(weights, a_file_may_be_removed) {
  reopen_context((tn_context_options){.flags = TN_CONTEXT_MAPS_FILES});
  network net = make_network(LARGE, PLAIN);
  const tn_graph *graph = save_and_load(&net, scratch_path("model.pb"));
  cr_assert_eq(unlink(scratch_path("model.pb")), 0);
  check_call(graph, &net, 8);
}

Test(weights, a_constant_of_one_repeated_value_takes_no_memory_until_it_is_read) {
  static const char text[] = "node { name: 'w' op: 'Const' attr { key: 'dtype' value { type: DT_INT16 } }\n"
                             "  attr { key: 'value' value { tensor { dtype: DT_INT16 int_val: -7\n"
                             "  tensor_shape { dim { size: 3000001 } } } } } }";
  size_t before = allocated_bytes();
  const tn_graph *graph = tn_model_signature(s, tn_model_parse(s, text, strlen(text)), NULL);
  cr_assert_lt(allocated_bytes() - before, 1000000);
  const tn_tensor *all = tn_graph_apply(s, graph, TN_NO_TENSORS);
  assert_shape(all, "[3000001]");
  size_t right = 0;
  for (size_t i = 0; i < tn_tensor_count(all); i++) right += ((const int16_t *)tn_tensor_data(all))[i] == -7;
  cr_assert_eq(right, 3000001);
}
