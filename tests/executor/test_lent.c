/* Memory that is wrapped with no destructor, and refilled between calls. */
#include "tests/ops/array/helpers.h"
#include <tenon/kit.h>

TENON_SUITE(lent);

enum { BLOCK = 512 };

static float buffer[BLOCK];

static void refill(float value) {
  for (int i = 0; i < BLOCK; i++) buffer[i] = value;
}

static tn_tensor *lend(tn_scope *scope, float value) {
  refill(value);
  return tn_tensor_wrap(scope, TN_FLOAT32, TN_SHAPE(BLOCK), buffer, NULL, NULL);
}

static double last_of(const tn_tensor *tensor) {
  assert_made(tensor);
  return tn_tensor_number(tensor, tn_tensor_count(tensor) - 1);
}

static tn_graph *traced(tn_body body, void *user, size_t inputs, size_t outputs) {
  tn_tensor *spec = tn_tensor_spec(s, TN_FLOAT32, TN_SHAPE(BLOCK), NULL);
  tn_graph *graph = tn_graph_trace(s, "g", body, user, (tn_list){inputs, (tn_tensor *[]){spec, spec}}, outputs);
  assert_made(graph);
  return graph;
}

static tn_status difference(tn_scope *scope, tn_list inputs, tn_tensor **outputs, void *previous) {
  outputs[0] =
      tn_subtract(scope, inputs.items[0], tn_reshape(scope, tn_variable_read(scope, previous), TN_SHAPE(BLOCK)));
  return tn_variable_assign(scope, previous, tn_reshape(scope, inputs.items[0], TN_SHAPE(2, BLOCK / 2)));
}

Test(lent, a_variable_keeps_the_last_block_and_a_warm_call_allocates_nothing) {
  tn_tensor *previous = tn_variable_new(s, tn_tensor_copy(s, TN_FLOAT32, TN_SHAPE(2, BLOCK / 2), NULL), NULL);
  tn_graph *graph = traced(difference, previous, 1, 1);
  for (int block = 1; block <= 4; block++) {
    float out[BLOCK];
    size_t before = allocation_count();
    tn_scope_reset(s);
    assert_ok(tn_graph_call_into(s, graph, TN_LIST(lend(s, 10.f * (float)block)), 1, &(tn_buffer){sizeof out, out}));
    cr_assert_eq(out[BLOCK - 1], 10);
    if (block > 1) cr_assert_eq(allocation_count(), before);
  }
}

Test(lent, what_was_read_from_a_variable_outlasts_the_next_block) {
  tn_tensor *variable = tn_variable_new(s, lend(s, 1), NULL), *first = tn_variable_read(s, variable);
  assert_ok(tn_variable_assign(s, variable, lend(s, 2)));
  refill(3);
  cr_assert_eq(last_of(first), 1);
  cr_assert_eq(last_of(tn_variable_read(s, variable)), 2);
}

static tn_status sum_and_first(tn_scope *scope, tn_list inputs, tn_tensor **outputs, void *user) {
  (void)user;
  outputs[0] = tn_add(scope, inputs.items[0], inputs.items[1]);
  outputs[1] = inputs.items[0];
  return TN_OK;
}

static tn_status keep_in_many_ways(void) {
  tn_tensor *x = lend(s, 1), *results[2], *shape = tn_tensor_scalar(s, TN_INT32, -1);
  tn_attrs floats = TN_ATTRS(tn_attr_type("element_dtype", TN_FLOAT32));
  tn_tensor *rows = tn_iterator_over_rows(s, x), *view = tn_reshape(s, x, TN_SHAPE(2, -1));
  tn_tensor *list = APPLY("TensorListPushBack", APPLY("TensorListFromTensor", x, shape), x);
  tn_graph_call(s, tn_graph_trace(s, "g", sum_and_first, NULL, TN_LIST(x, x), 2), TN_LIST(x, x), 2, results);
  refill(2);
  tn_tensor *kept[] = {view, results[1], tn_iterator_next(s, rows),
                       APPLY_WITH("TensorListGetItem", floats, list, INT(0), shape),
                       APPLY_WITH("TensorListGetItem", floats, list, INT(BLOCK), shape)};
  for (size_t i = 0; i < sizeof kept / sizeof *kept; i++) {
    if (!kept[i]) return tn_error_code(s);
    cr_assert_eq(last_of(kept[i]), 1, "%zu", i);
  }
  return TN_OK;
}

Test(lent, results_lists_and_iterators_do_not_change) { cr_assert_gt(fail_each_allocation(keep_in_many_ways), 0); }

static tn_status keep_in_resources(void) {
  tn_tensor *x = lend(s, 1), *flow = tn_tensor_scalar(s, TN_FLOAT32, 0), *array[2];
  tn_attrs floats = TN_ATTRS(tn_attr_type("dtype", TN_FLOAT32)),
           pushed = TN_ATTRS(tn_attr_type("elem_type", TN_FLOAT32));
  TN_TRY(tn_op_call(s, "TensorArrayV3", TN_LIST(INT(BLOCK + 1)), floats, 2, array));
  tn_tensor *stack = APPLY_WITH("StackV2", pushed, INT(-1));
  if (!APPLY("TensorArrayUnpack", array[0], x, flow) || !APPLY("TensorArrayWriteV3", array[0], INT(BLOCK), x, flow) ||
      !APPLY("StackPushV2", stack, x))
    return tn_error_code(s);
  refill(2);
  tn_tensor *kept[] = {APPLY_WITH("TensorArrayReadV3", floats, array[0], INT(0), flow),
                       APPLY_WITH("TensorArrayReadV3", floats, array[0], INT(BLOCK), flow),
                       APPLY_WITH("StackPopV2", pushed, stack)};
  for (size_t i = 0; i < sizeof kept / sizeof *kept; i++) {
    if (!kept[i]) return tn_error_code(s);
    cr_assert_eq(last_of(kept[i]), 1, "%zu", i);
  }
  return TN_OK;
}

Test(lent, tensor_arrays_and_stacks_do_not_change) { cr_assert_gt(fail_each_allocation(keep_in_resources), 0); }

Test(lent, a_dense_table_keeps_its_reserved_keys) {
  int64_t key = -1;
  tn_tensor *lent = tn_tensor_wrap(s, TN_INT64, TN_SCALAR, &key, NULL, NULL), *seven = tn_tensor_scalar(s, TN_INT64, 7);
  tn_tensor *table = APPLY_WITH("MutableDenseHashTable", TN_ATTRS(tn_attr_type("value_dtype", TN_INT64)), lent);
  key = 7;
  cr_assert_eq(last_of(APPLY("LookupTableFindV2", table, seven, seven)), 7);
}

static tn_status three_constants(tn_scope *scope, tn_list inputs, tn_tensor **outputs, void *user) {
  (void)inputs;
  (void)user;
  tn_tensor *x = lend(scope, 1), *once = tn_negate(scope, x);
  refill(10);
  tn_tensor *twice = tn_subtract(scope, x, once);
  tn_attrs attrs = TN_ATTRS(tn_attr_tensor("value", lend(scope, 100)), tn_attr_type("dtype", TN_FLOAT32));
  outputs[0] = tn_add(scope, twice, tn_op_apply(scope, "Const", TN_NO_TENSORS, attrs));
  return TN_OK;
}

Test(lent, a_trace_takes_constants_and_attrs_as_they_were) {
  tn_graph *graph = traced(three_constants, NULL, 0, 1);
  refill(0);
  cr_assert_eq(last_of(tn_graph_apply(s, graph, TN_NO_TENSORS)), 111);
}

static tn_status count_up(tn_scope *scope, tn_tensor **element, void *count) {
  *element = lend(scope, (float)++*(int *)count);
  return TN_OK;
}

Test(lent, a_generator_may_refill_one_buffer) {
  int count = 0;
  tn_tensor *iterator = tn_iterator_new(s, lend(s, 0), count_up, &count, NULL);
  assert_made(tn_iterator_has_next(s, iterator));
  refill(9);
  cr_assert_eq(last_of(tn_iterator_next(s, iterator)), 1);
}

static tn_status pass_on(tn_scope *scope, tn_list inputs, tn_tensor **outputs, void *user) {
  (void)user;
  tn_op_name_next(scope, "same");
  outputs[0] = tn_negate(scope, tn_op_apply(scope, "Identity", inputs, TN_NO_ATTRS));
  return TN_OK;
}

Test(lent, an_instrumenter_keeps_what_it_saw) {
  tn_graph *graph = traced(pass_on, NULL, 1, 1);
  tn_instrumenter *seen = tn_instrumenter_attach(s, NULL, NULL, NULL);
  assert_made(tn_negate(s, lend(s, 1)));
  assert_made(tn_graph_apply(s, graph, TN_LIST(lend(s, 2))));
  refill(3);
  cr_assert_eq(last_of(tn_instrumenter_eager_op(seen, 0)->inputs.items[0]), 1);
  cr_assert_eq(last_of(tn_instrumenter_value(seen, "same", 0, 0, -1)), 2);
}

Test(lent, a_recording_has_each_filling_of_one_tensor) {
  tn_graph *graph = traced(pass_on, NULL, 1, 1);
  tn_recorder *recorder = tn_recorder_new(s, scratch_path("run.tnr"), NULL);
  tn_watcher *watcher = tn_recorder_attach(s, recorder);
  tn_tensor *x = lend(s, 0);
  for (int run = 0; run < 4; run++) {
    refill((float)run);
    assert_made(run < 2 ? tn_negate(s, x) : tn_graph_apply(s, graph, TN_LIST(x)));
  }
  assert_ok(tn_callback_remove(s, watcher));
  assert_ok(tn_recorder_close(s, recorder));
  tn_recording *recording = tn_recording_open(s, scratch_path("run.tnr"));
  int runs = 0;
  for (const tn_recorded_op *op; tn_recording_next(s, recording, &op) == TN_OK && op;)
    if (!strcmp(op->op_type, "Neg")) cr_assert_eq(last_of(tn_recording_tensor(s, recording, op->inputs[0])), runs++);
  cr_assert_eq(runs, 4);
}

static tn_status lend_next(tn_call *call) {
  return tn_call_set_output(call, 0, lend(tn_call_scope(call), buffer[0] + 1));
}

static tn_status lend_tenfold(const tn_event *event, void *user) {
  (void)user;
  if (strcmp(tn_event_op_type(event), "LendNext") != 0) return TN_OK;
  return tn_event_set_outputs(event, TN_LIST(lend(tn_event_scope(event), 10 * buffer[0])));
}

static tn_status first_less_second(tn_scope *scope, tn_list inputs, tn_tensor **outputs, void *user) {
  (void)user;
  tn_tensor *first = tn_op_apply(scope, "LendNext", inputs, TN_NO_ATTRS);
  outputs[0] = tn_subtract(scope, first, tn_op_apply(scope, "LendNext", inputs, TN_NO_ATTRS));
  return TN_OK;
}

Test(lent, a_kernel_or_a_hook_may_refill_one_buffer_within_a_call) {
  tn_op_def def = TN_OP_DEF_INIT;
  def.name = "LendNext";
  def.outputs = "y: float32";
  def.flags = TN_OP_STATEFUL | TN_OP_MAKES_OUTPUTS;
  def.kernel = lend_next;
  assert_ok(tn_op_register(s, &def));
  tn_graph *graph = traced(first_less_second, NULL, 0, 1);
  cr_assert_eq(last_of(tn_graph_apply(s, graph, TN_NO_TENSORS)), 1 - 2);
  tn_callback callback = TN_CALLBACK_INIT;
  callback.after = lend_tenfold;
  assert_made(tn_callback_add(s, &callback));
  cr_assert_eq(last_of(tn_graph_apply(s, graph, TN_NO_TENSORS)), 30 - 310);
}

static void do_nothing(void *user) { (void)user; }

Test(lent, memory_with_a_destructor_is_never_copied) {
  tn_tensor *weights = tn_tensor_wrap(s, TN_FLOAT32, TN_SHAPE(BLOCK), buffer, NULL, do_nothing);
  cr_assert_eq(tn_tensor_data(tn_variable_read(s, tn_variable_new(s, weights, NULL))), buffer);
  tn_tensor *kept = tn_tensor_keep(s, weights), *copy = tn_tensor_keep(s, lend(s, 1));
  cr_assert_eq(kept, weights);
  cr_assert_neq(tn_tensor_data(copy), buffer);
  tn_release(kept);
  tn_release(copy);
}

static tn_status swap(tn_scope *scope, tn_list inputs, tn_tensor **outputs, void *user) {
  (void)user;
  outputs[0] = inputs.items[1];
  outputs[1] = tn_reshape(scope, inputs.items[0], TN_SHAPE(2, -1));
  return TN_OK;
}

Test(lent, outputs_may_be_written_over_the_inputs) {
  static float x[BLOCK] = {1}, p[BLOCK] = {10};
  tn_buffer both[] = {{sizeof x, x}, {sizeof p, p}};
  tn_list inputs = TN_LIST(tn_tensor_wrap(s, TN_FLOAT32, TN_SHAPE(BLOCK), x, NULL, NULL),
                           tn_tensor_wrap(s, TN_FLOAT32, TN_SHAPE(BLOCK), p, NULL, NULL));
  assert_ok(tn_graph_call_into(s, traced(sum_and_first, NULL, 2, 2), inputs, 2, both));
  cr_assert(x[0] == 11 && p[0] == 1);
  tn_graph *swapping = traced(swap, NULL, 2, 2);
  assert_ok(tn_graph_call_into(s, swapping, inputs, 2, both));
  cr_assert(x[0] == 1 && p[0] == 11);
  size_t before = allocation_count();
  assert_ok(tn_graph_call_into(s, swapping, inputs, 2, both));
  cr_assert(x[0] == 11 && p[0] == 1);
  cr_assert_eq(allocation_count(), before);
}
