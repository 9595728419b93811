#include "recorded.h"
#include <pthread.h>

TENON_SUITE(recorder);

Test(recorder, keeps_eager_ops_with_their_attrs_values_and_makers) {
  take t = start_take("run.tnr", OPTIONS());
  tn_tensor *x = tensor_of(TN_FLOAT32, TN_SHAPE(2, 2), 1, 2, 3, 4), *sum = tn_add(named(s, "twice"), x, x);
  tn_tensor *product = tn_op_apply(s, "MatMul", TN_LIST(x, sum), TN_ATTRS(tn_attr_bool("transpose_b", true)));
  tn_recording *recording = finish_take(t);
  const tn_recording_info *info = tn_recording_describe(recording);
  cr_assert(info->op_count == 2 && !info->is_cut && !info->is_full && info->running_count == 0);

  const tn_recorded_op *op = next_op(recording);
  cr_assert_str_eq(op->name, "twice");
  cr_assert(!op->graph_name && op->call == 0 && op->turn == -1 && !op->inputs[0]->maker_name);
  op = next_op(recording);
  cr_assert_str_eq(op->op_type, "MatMul");
  cr_assert(tn_attrs_find(op->attrs, "transpose_b")->as.boolean);
  cr_assert_eq(tn_attrs_find(op->attrs, "T")->as.type, TN_FLOAT32);
  cr_assert_str_eq(op->inputs[1]->maker_name, "twice");
  assert_same(tn_recording_tensor(s, recording, op->inputs[0]), x);
  assert_same(tn_recording_tensor(s, recording, op->inputs[1]), sum);
  assert_same(tn_recording_tensor(s, recording, op->outputs[0]), product);
  cr_assert_null(next_op(recording));
}

static tn_status negate(tn_scope *t, tn_list inputs, tn_tensor **outputs, void *user) {
  (void)user;
  outputs[0] = tn_negate(t, inputs.items[0]);
  return TN_OK;
}

static tn_status call_then_add(tn_scope *t, tn_list inputs, tn_tensor **outputs, void *inner) {
  tn_tensor *source = tn_abs(t, inputs.items[0]);
  outputs[0] = tn_add(t, source, tn_graph_apply(t, inner, TN_LIST(source)));
  return TN_OK;
}

Test(recorder, a_value_keeps_its_maker_after_it_is_passed_to_a_body) {
  tn_list x = TN_LIST(tn_tensor_scalar(s, TN_FLOAT32, 1));
  tn_graph *outer = tn_graph_trace(s, "outer", call_then_add, tn_graph_trace(s, "inner", negate, NULL, x, 1), x, 1);
  take t = start_take("run.tnr", OPTIONS());
  assert_made(tn_graph_apply(s, outer, x));
  tn_recording *recording = finish_take(t);
  const tn_recorded_op *op = next_op(recording);
  while (strcmp(op->op_type, "AddV2") != 0) op = next_op(recording);
  cr_assert_str_eq(op->inputs[0]->maker_name, "Abs");
}

Test(recorder, keeps_as_much_as_its_level_says) {
  for (tn_record_level level = TN_RECORD_VALUES; level <= TN_RECORD_STRUCTURE; level++) {
    take t = start_take("run.tnr", OPTIONS(.level = level));
    tn_negate(s, tn_negate(s, tensor_of(TN_FLOAT32, TN_SHAPE(5), -1, 0, 4, NAN, INFINITY)));
    tn_recording *recording = finish_take(t);
    next_op(recording);
    const tn_recorded_op *op = next_op(recording);
    const tn_recorded_value *value = op->outputs[0];
    cr_assert(value->dtype == TN_FLOAT32 && value->shape.rank == 1 && value->shape.dims[0] == 5);
    cr_assert_not_null(op->inputs[0]->maker_name);
    cr_assert_eq(value->has_data, level == TN_RECORD_VALUES);
    if (!value->has_data) assert_error(!tn_recording_tensor(s, recording, value), "does not hold the elements");
    tn_health h;
    cr_assert_eq(tn_recording_health(s, recording, value, &h) == TN_OK, level != TN_RECORD_STRUCTURE);
    if (!value->has_health) continue;
    cr_assert(h.minimum == -1 && h.maximum == 4 && h.mean == 1 && h.nans == 1 && h.positive_infinities == 1 &&
              h.zeros == 1);
  }
}

static tn_status weigh(tn_scope *scope, tn_list inputs, tn_tensor **outputs, void *weights) {
  tn_tensor *same = tn_op_apply(named(scope, "read"), "Identity", TN_LIST(weights), TN_NO_ATTRS);
  tn_tensor *product = tn_matmul(named(scope, "product"), inputs.items[0], same);
  outputs[0] = tn_relu(named(scope, "relu"), tn_negate(named(scope, "negate"), product));
  return TN_OK;
}

static tn_graph *weighing_graph(tn_tensor **x) {
  *x = random_tensor(TN_FLOAT32, TN_SHAPE(1, 200), -1, 1);
  return tn_graph_trace(s, "weigh", weigh, random_tensor(TN_FLOAT32, TN_SHAPE(200, 200), -1, 1), TN_LIST(*x), 1);
}

Test(recorder, stores_a_value_once_however_many_ops_and_calls_read_it) {
  tn_tensor *x;
  tn_graph *graph = weighing_graph(&x);
  take t = start_take("run.tnr", OPTIONS());
  for (int call = 0; call < 10; call++) assert_made(tn_graph_apply(s, graph, TN_LIST(x)));
  tn_recording *recording = finish_take(t);
  cr_assert_lt(read_file(t.path).length, 200 * 200 * 4 * 3 / 2);
  for (uint64_t call = 1; call <= 10; call++) {
    const tn_recorded_op *op = find_op(recording, "product");
    cr_assert_str_eq(op->graph_name, "weigh");
    cr_assert_str_eq(op->inputs[1]->maker_name, "read");
    cr_assert_eq(op->call, call);
  }
}

Test(recorder, remembers_a_large_value_across_many_small_ones_in_bounded_memory) {
  tn_tensor *large = tn_retain(random_tensor(TN_FLOAT32, TN_SHAPE(4000), 1, 2));
  take t = start_take("run.tnr", OPTIONS());
  tn_op_apply(s, "Size", TN_LIST(large), TN_NO_ATTRS);
  size_t held = 0;
  for (int i = 0; i < 60000; i++) {
    tn_scope_reset(s);
    assert_made(tn_negate(s, number(i)));
    if (i == 20000) held = allocated_bytes();
  }
  cr_assert_eq(allocated_bytes(), held);
  tn_op_apply(s, "Size", TN_LIST(large), TN_NO_ATTRS);
  tn_recording *recording = finish_take(t);
  uint64_t id = find_op(recording, "Size")->inputs[0]->id;
  cr_assert_eq(find_op(recording, "Size")->inputs[0]->id, id);
  tn_release(large);
}

static tn_status read_both_ways(tn_scope *scope, tn_list inputs, tn_tensor **outputs, void *user) {
  (void)user;
  tn_tensor *source = tn_exp(named(scope, "source"), inputs.items[0]);
  tn_tensor *same = tn_op_apply(named(scope, "same"), "Identity", TN_LIST(source), TN_NO_ATTRS);
  outputs[0] = tn_add(named(scope, "sum"), source, same);
  return TN_OK;
}

Test(recorder, tells_a_value_from_its_identity) {
  tn_graph *graph = tn_graph_trace(s, "both", read_both_ways, NULL, TN_LIST(number(1)), 1);
  take t = start_take("run.tnr", OPTIONS());
  assert_made(tn_graph_apply(s, graph, TN_LIST(number(1))));
  const tn_recorded_op *op = find_op(finish_take(t), "sum");
  cr_assert_str_eq(op->inputs[0]->maker_name, "source");
  cr_assert_str_eq(op->inputs[1]->maker_name, "same");
  cr_assert_eq(op->inputs[0]->id, op->inputs[1]->id);
}

static bool is_relu_or_product(const char *op_type, const char *name, void *user) {
  (void)user;
  return strcmp(op_type, "Relu") == 0 || strcmp(name, "product") == 0;
}

Test(recorder, filters_by_name_and_type) {
  tn_tensor *x;
  tn_graph *graph = weighing_graph(&x);
  take t = start_take("run.tnr", OPTIONS(.wants = is_relu_or_product));
  tn_tensor *y = tn_graph_apply(s, graph, TN_LIST(x));
  tn_recording *recording = finish_take(t);
  cr_assert_eq(tn_recording_describe(recording)->op_count, 2);
  const tn_recorded_op *op = find_op(recording, "relu");
  cr_assert(op->inputs[0]->has_data && !op->inputs[0]->maker_name);
  assert_same(tn_recording_tensor(s, recording, op->outputs[0]), y);
}

Test(recorder, as_planned_sees_fewer_steps_and_changes_no_bit) {
  tn_tensor *x;
  tn_graph *graph = weighing_graph(&x);
  tn_tensor *plain = tn_graph_apply(s, graph, TN_LIST(x));
  uint64_t counts[2];
  for (unsigned planned = 0; planned < 2; planned++) {
    take t = start_take("run.tnr", OPTIONS(.flags = planned ? TN_CALLBACK_AS_PLANNED : 0));
    tn_tensor *y = tn_graph_apply(s, graph, TN_LIST(x));
    tn_recording *recording = finish_take(t);
    counts[planned] = tn_recording_describe(recording)->op_count;
    assert_same(tn_recording_tensor(s, recording, find_op(recording, "relu")->outputs[0]), y);
    if (planned) assert_same(y, plain);
  }
  cr_assert_lt(counts[1], counts[0]);
}

Test(recorder, numbers_the_turns_of_a_loop_and_nests_their_times) {
  tn_graph *graph = counting_graph();
  take t = start_take("run.tnr", OPTIONS(.times = true));
  assert_made(tn_graph_apply(s, graph, TN_LIST(number(3))));
  tn_recording *recording = finish_take(t);
  uint64_t first_start = 0, last_end = 0;
  const tn_recorded_op *op;
  for (int turn = 0; turn < 3; turn++) {
    op = find_op(recording, "AddV2");
    assert_holds(op->name, "/body/step");
    cr_assert(op->turn == turn && op->depth == 1 && op->start >= last_end);
    assert_same(tn_recording_tensor(s, recording, op->outputs[0]), number(turn + 1));
    if (turn == 0) first_start = op->start;
    last_end = op->start + op->duration;
  }
  while (!strstr(op->op_type, "While")) op = next_op(recording);
  cr_assert(op->depth == 0 && op->start <= first_start && op->start + op->duration >= last_end);
}

Test(recorder, names_a_failed_op_with_its_error) {
  take t = start_take("run.tnr", OPTIONS());
  tn_tensor *one = tensor_of(TN_INT32, TN_SCALAR, 1), *zero = tensor_of(TN_INT32, TN_SCALAR, 0);
  assert_error(!tn_op_apply(named(s, "ratio"), "FloorDiv", TN_LIST(one, zero), TN_NO_ATTRS), "zero");
  tn_recording *recording = finish_take(t);
  const tn_recorded_op *op = find_op(recording, "ratio");
  cr_assert(op->status != TN_OK && op->output_count == 0);
  assert_holds(op->error, "zero");
  assert_same(tn_recording_tensor(s, recording, op->inputs[1]), zero);
}

Test(recorder, keeps_strings_and_a_stub_of_a_variable) {
  tn_tensor *words = tn_tensor_copy(s, TN_STRING, TN_SHAPE(2), (tn_string[]){{3, "a\0b"}, {0, ""}});
  tn_tensor *variable = tn_variable_new(s, number(7), "v");
  take t = start_take("run.tnr", OPTIONS());
  assert_made(tn_op_apply(s, "Identity", TN_LIST(words), TN_NO_ATTRS));
  assert_made(tn_variable_read(s, variable));
  tn_recording *recording = finish_take(t);
  const tn_string *read = tn_tensor_data(tn_recording_tensor(s, recording, next_op(recording)->outputs[0]));
  cr_assert(read[0].length == 3 && memcmp(read[0].bytes, "a\0b", 3) == 0 && read[1].length == 0);
  const tn_recorded_op *op = next_op(recording);
  cr_assert(op->inputs[0]->dtype == TN_RESOURCE && !op->inputs[0]->has_data && !op->inputs[0]->has_health);
  assert_same(tn_recording_tensor(s, recording, op->outputs[0]), number(7));
}

enum { THREADS = 4, OPS_EACH = 2000 };

static void *add_on(void *recorder) {
  tn_scope *own = tn_scope_new(context);
  tn_tensor *one = tn_tensor_scalar(own, TN_FLOAT32, 1), *sum = tn_recorder_attach(own, recorder) ? one : NULL;
  for (int i = 0; i < OPS_EACH; i++) sum = tn_add(own, sum, one);
  tn_scope_free(own);
  return sum ? recorder : NULL;
}

Test(recorder, takes_ops_from_several_threads) {
  take t = start_take("run.tnr", OPTIONS());
  pthread_t threads[THREADS];
  for (int i = 0; i < THREADS; i++) cr_assert_eq(pthread_create(&threads[i], NULL, add_on, t.recorder), 0);
  for (int i = 0; i < THREADS; i++) {
    void *result = NULL;
    pthread_join(threads[i], &result);
    cr_assert_not_null(result);
  }
  tn_recording *recording = finish_take(t);
  uint64_t counts[THREADS + 1] = {0}, last[THREADS + 1] = {0};
  for (const tn_recorded_op *op; (op = next_op(recording));) {
    cr_assert(op->thread >= 1 && op->thread <= THREADS);
    uint64_t done = ++counts[op->thread];
    if (tn_tensor_number(tn_recording_tensor(s, recording, op->outputs[0]), 0) != (double)done + 1 ||
        (done > 1 && op->inputs[0]->maker != last[op->thread]))
      cr_assert_fail("op %zu is wrong", (size_t)op->index);
    last[op->thread] = op->index;
  }
  for (int i = 1; i <= THREADS; i++) cr_assert_eq(counts[i], OPS_EACH);
}

Test(recorder, leaves_an_older_file_alone_until_an_op_begins) {
  const char *path = scratch_path("run.tnr");
  write_file(path, "older", 5);
  tn_scope *own = tn_scope_new(context);
  cr_assert_not_null(tn_recorder_attach(own, tn_recorder_new(own, path, NULL)));
  tn_scope_free(own);
  cr_assert_str_eq(read_file(path).bytes, "older");
  cr_assert_str_eq(run_command("cd %s; ls -A | grep -c ^.tenon-", scratch_path("")).out, "0\n");

  own = tn_scope_new(context);
  tn_recorder_attach(own, tn_recorder_new(own, path, NULL));
  cr_assert_not_null(tn_negate(own, number(1)));
  cr_assert(tn_recording_describe(open_recording(path))->is_cut);
  tn_scope_free(own);
  const tn_recording_info *info = tn_recording_describe(open_recording(path));
  cr_assert(!info->is_cut && info->op_count == 1);
}

Test(recorder, records_nothing_once_it_is_closed) {
  take t = start_take("run.tnr", OPTIONS());
  tn_negate(s, number(1));
  assert_ok(tn_recorder_close(s, t.recorder));
  assert_made(tn_negate(s, number(1)));
  cr_assert_eq(tn_recording_describe(finish_take(t))->op_count, 1);
}

static void count_destruction(void *count) { ++*(int *)count; }

Test(recorder, refuses_bad_options_and_paths) {
  int destroyed = 0;
  const char *path = scratch_path("run.tnr");
  tn_recorder_options tiny = OPTIONS(.max_bytes = 100, .user = &destroyed, .destroy = count_destruction);
  assert_error(!tn_recorder_new(s, path, &tiny), "100", "4096");
  assert_error(!tn_recorder_new(s, path, &OPTIONS(.keep_last = true)), "size limit");
  assert_error(!tn_recorder_new(s, path, &OPTIONS(.level = 9)), "level 9");
  tiny.max_bytes = 0;
  assert_error(!tn_recorder_new(s, scratch_path("missing/run.tnr"), &tiny), "missing/run.tnr");
  assert_error(!tn_recorder_new(s, scratch_path(""), NULL), "not a regular file");
  cr_assert_eq(destroyed, 2);
}

static tn_status record_and_replay(void) {
  const char *path = scratch_path("run.tnr");
  tn_host *host = tn_host_new(s, "double erf(double x)", TN_CODE(erf), NULL, NULL);
  tn_recorder *recorder = host ? tn_recorder_new(s, path, NULL) : NULL;
  tn_watcher *watcher = tn_recorder_attach(s, recorder);
  tn_tensor *x = watcher && tn_numerics_attach(s, NULL) ? tn_tensor_scalar(s, TN_FLOAT64, 0.5) : NULL;
  if (!tn_negate(s, tn_host_apply(s, host, TN_LIST(x))) || tn_callback_remove(s, watcher) != TN_OK ||
      tn_recorder_close(s, recorder) != TN_OK || !tn_replay_attach(s, tn_recording_open(s, path), NULL, NULL))
    return tn_error_code(s);
  tn_tensor *y = tn_host_apply(s, tn_host_declare(s, "double erf(double x)"), TN_LIST(x));
  if (y) cr_assert_eq(tn_tensor_number(y, 0), erf(0.5));
  return y ? TN_OK : tn_error_code(s);
}

/* A scope of its own takes its callbacks with it, so that the work can be done again. */
static tn_status record_and_replay_apart(void) {
  tn_scope *outer = s;
  s = tn_scope_new(context);
  tn_status status = s ? record_and_replay() : TN_OUT_OF_MEMORY;
  if (status != TN_OK) tn_fail(outer, status, "%s", tn_error_message(s));
  tn_scope_free(s);
  s = outer;
  return status;
}

Test(recorder, survives_the_failure_of_any_allocation) {
  cr_assert_gt(fail_each_allocation(record_and_replay_apart), 20);
}

Test(recorder, tells_eager_ops_of_one_type_apart_by_their_attrs) {
  take t = start_take("run.tnr", OPTIONS(.level = TN_RECORD_STRUCTURE));
  for (int round = 0; round < 16; round++) {
    tn_tensor *x = tensor_of(round & 4 ? TN_FLOAT64 : TN_FLOAT32, TN_SHAPE(1, 1), 1);
    tn_attrs attrs = TN_ATTRS(tn_attr_bool("transpose_b", round & 1), tn_attr_bool("transpose_a", round & 2));
    assert_made(tn_op_apply(s, "MatMul", TN_LIST(x, x), attrs));
  }
  tn_recording *recording = finish_take(t);
  for (int round = 0; round < 16; round++) {
    tn_attrs attrs = next_op(recording)->attrs;
    cr_assert_eq(tn_attrs_find(attrs, "transpose_b")->as.boolean, (round & 1) != 0);
    cr_assert_eq(tn_attrs_find(attrs, "transpose_a")->as.boolean, (round & 2) != 0);
    cr_assert_eq(tn_attrs_find(attrs, "T")->as.type, round & 4 ? TN_FLOAT64 : TN_FLOAT32);
  }
}

static tn_status negate_in_turns(tn_scope *scope, tn_list inputs, tn_tensor **outputs, void *user) {
  (void)user;
  outputs[0] = inputs.items[0];
  for (int i = 0; i < 6; i++) {
    tn_tensor *p = tn_softmax(scope, outputs[0]);
    tn_tensor *same = tn_op_apply(scope, "Reshape", TN_LIST(p, tensor_of(TN_INT32, TN_SHAPE(2), 1, 40)), TN_NO_ATTRS);
    outputs[0] = tn_negate(scope, i % 2 ? same : p);
  }
  return TN_OK;
}

static bool is_negation(const char *op_type, const char *name, void *user) {
  (void)name;
  (void)user;
  return strcmp(op_type, "Neg") == 0;
}

/* A plan gives the same memory to value after value, also to those of the nodes that the filter leaves out. */
Test(recorder, never_takes_a_new_value_for_an_old_one_in_the_same_place) {
  tn_tensor *x = random_tensor(TN_FLOAT32, TN_SHAPE(1, 40), -9, 9);
  tn_graph *graph = tn_graph_trace(s, "turns", negate_in_turns, NULL, TN_LIST(x), 1);
  for (unsigned mode = 0; mode < 4; mode++) {
    take t = start_take(
        "run.tnr", OPTIONS(.flags = mode & 1 ? TN_CALLBACK_AS_PLANNED : 0, .wants = mode & 2 ? is_negation : NULL));
    tn_tensor *given[3];
    for (int call = 0; call < 3; call++) {
      given[call] = random_tensor(TN_FLOAT32, TN_SHAPE(1, 40), -9, 9);
      assert_made(tn_graph_apply(s, graph, TN_LIST(given[call])));
    }
    tn_recording *recording = finish_take(t);
    for (int call = 0; call < 3; call++) {
      tn_tensor *expected = given[call];
      for (int i = 0; i < 6; i++) {
        const tn_recorded_op *op = find_op(recording, "Neg");
        tn_tensor *softened = tn_softmax(s, expected);
        expected = tn_negate(s, softened);
        assert_close(tn_recording_tensor(s, recording, op->inputs[0]), softened, 1e-6);
        assert_close(tn_recording_tensor(s, recording, op->outputs[0]), expected, 1e-6);
      }
    }
  }
}
