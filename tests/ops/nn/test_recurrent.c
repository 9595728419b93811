/* A loop's products of its inputs are made ahead of their turns. */
#include "tests/ops/nn/common.h"
#include <string.h>

TENON_SUITE(recurrent);

enum { TURN, LIST, STATE, VALUES, DEPTH = 40, UNITS = 37 };

static struct {
  tn_tensor *weights, *turns;
  int32_t stride;
  bool is_transposed;
} layer;

#define op(scope, op_type, ...) tn_op_apply(scope, op_type, TN_LIST(__VA_ARGS__), TN_NO_ATTRS)

static tn_status has_turns_left(tn_scope *at, tn_list inputs, tn_tensor **outputs, void *user) {
  (void)user;
  outputs[0] = op(at, "Less", inputs.items[TURN], layer.turns);
  return TN_OK;
}

/* The state is halved on each turn, so that their order counts. */
static tn_status take_turn(tn_scope *at, tn_list inputs, tn_tensor **outputs, void *user) {
  (void)user;
  tn_tensor *const *in = inputs.items;
  if (!in[STATE]) return tn_error_code(at);
  int32_t shape[] = {(int32_t)tn_tensor_shape(in[STATE]).dims[0], DEPTH};
  tn_tensor *item = tn_op_apply(at, "TensorListGetItem",
                                TN_LIST(in[LIST], in[TURN], tn_tensor_copy(at, TN_INT32, TN_SHAPE(2), shape)),
                                TN_ATTRS(tn_attr_type("element_dtype", TN_FLOAT32)));
  tn_tensor *product = tn_op_apply(at, "MatMul", TN_LIST(item, layer.weights),
                                   TN_ATTRS(tn_attr_bool("transpose_b", layer.is_transposed)));
  outputs[TURN] = op(at, "AddV2", in[TURN], tn_tensor_scalar(at, TN_INT32, layer.stride));
  outputs[LIST] = in[LIST];
  outputs[STATE] = op(at, "Sub", product, op(at, "Mul", in[STATE], tn_tensor_scalar(at, TN_FLOAT32, .5)));
  return TN_OK;
}

/* The inputs are the sequence, and the first turn. */
static tn_status run_layer(tn_scope *at, tn_list inputs, tn_tensor **outputs, void *user) {
  (void)user;
  tn_tensor *list = op(at, "TensorListFromTensor", inputs.items[0], tn_tensor_scalar(at, TN_INT32, -1)), *last[VALUES];
  tn_tensor *state = tn_tensor_copy(at, TN_FLOAT32, TN_SHAPE(tn_tensor_shape(inputs.items[0]).dims[1], UNITS), NULL);
  tn_status status = tn_while(at, has_turns_left, take_turn, NULL, TN_LIST(inputs.items[1], list, state), last);
  if (!status) outputs[0] = last[STATE];
  return status;
}

static tn_status count_ahead(const tn_event *event, void *user) {
  *(size_t *)user += strcmp(tn_event_op_type(event), "_ProductAhead") == 0;
  return TN_OK;
}

static void one_layer(void) {
  int64_t length = one_of(1, 5, 12, 13, 30), rows = from_to(1, 4), turns = from_to(1, length);
  layer.is_transposed = random_below(2);
  layer.stride = (int32_t)one_of(1, 1, 1, 2);
  layer.weights = small_integers(TN_FLOAT32, layer.is_transposed ? TN_SHAPE(UNITS, DEPTH) : TN_SHAPE(DEPTH, UNITS));
  layer.turns = tn_tensor_scalar(s, TN_INT32, (double)turns);
  tn_tensor *spec = float_spec(TN_SHAPE(length, rows, DEPTH));
  tn_graph *graph = tn_graph_trace(s, "layer", run_layer, NULL, TN_LIST(spec, layer.turns), 1);
  size_t aheads = 0;
  tn_callback counter = TN_CALLBACK_INIT;
  counter.flags = TN_CALLBACK_AS_PLANNED;
  counter.after = count_ahead;
  counter.user = &aheads;
  tn_watcher *watcher = tn_callback_add(s, &counter);
  for (int call = 0; call < 3; call++) {
    tn_tensor *x = small_integers(TN_FLOAT32, tn_tensor_shape(spec)), *expected;
    tn_list inputs = TN_LIST(call == 1 ? spoiled(x) : x, tn_tensor_scalar(s, TN_INT32, (double)from_to(0, turns - 1)));
    assert_ok(run_layer(s, inputs, &expected, NULL));
    assert_same(tn_graph_apply(s, graph, inputs), expected);
  }
  assert_ok(tn_callback_remove(s, watcher));
  cr_assert_eq(aheads > 0, rows <= 3 && layer.stride == 1);
}

Test(recurrent, products_made_ahead_are_those_of_each_turn) { for_each_level(30, one_layer); }

/* A graph that takes one turn for each call meets the next index, but not the item that was foreseen. */
Test(recurrent, a_kept_result_is_for_its_own_input_alone) {
  layer.stride = 1;
  layer.weights = small_integers(TN_FLOAT32, TN_SHAPE(DEPTH, UNITS));
  tn_graph *graph = NULL;
  for (int turn = 0; turn < 3; turn++) {
    tn_tensor *list = op(s, "TensorListFromTensor", small_integers(TN_FLOAT32, TN_SHAPE(5, 1, DEPTH)),
                         tn_tensor_scalar(s, TN_INT32, -1));
    tn_list inputs = TN_LIST(tn_tensor_scalar(s, TN_INT32, turn), list, small_integers(TN_FLOAT32, TN_SHAPE(1, UNITS)));
    tn_tensor *expected[VALUES] = {0}, *got[VALUES];
    if (!graph) graph = tn_graph_trace(s, "turn", take_turn, NULL, inputs, VALUES);
    assert_ok(take_turn(s, inputs, expected, NULL));
    assert_ok(tn_graph_call(s, graph, inputs, VALUES, got));
    assert_same(got[STATE], expected[STATE]);
  }
}

static tn_status run_ones(void) {
  tn_tensor *one = tn_tensor_scalar(s, TN_FLOAT32, 1);
  layer.stride = 1;
  layer.turns = tn_tensor_scalar(s, TN_INT32, 2);
  layer.weights = op(s, "Fill", tn_tensor_copy(s, TN_INT32, TN_SHAPE(2), (int32_t[]){DEPTH, UNITS}), one);
  tn_list inputs = TN_LIST(op(s, "Fill", tn_tensor_copy(s, TN_INT32, TN_SHAPE(3), (int32_t[]){2, 1, DEPTH}), one),
                           tn_tensor_scalar(s, TN_INT32, 0));
  tn_tensor *y = tn_graph_apply(s, tn_graph_trace(s, "layer", run_layer, NULL, inputs, 1), inputs);
  if (!y) return tn_error_code(s);
  cr_assert_eq(tn_tensor_number(y, 0), DEPTH / 2.0);
  return TN_OK;
}

Test(recurrent, survives_any_failed_allocation) { cr_assert_gt(fail_each_allocation(run_ones), 0); }
