/* What the tables of results cannot hold: plans with constant weights, fused chains, variants and variables. */
#include "tests/ops/nn/common.h"
#include <stdio.h>
#include <tenon/kit.h>

TENON_SUITE(layers);

static tn_tensor *weights(tn_shape shape) { return random_tensor(TN_FLOAT32, shape, -1, 1); }

static void try_cells(void) {
  int64_t batch = one_of(1, 2, 5, 30), inputs = one_of(0, 3, 20), units = one_of(1, 7, 40), depth = inputs + units;
  tn_tensor *state = weights(TN_SHAPE(batch, units)), *row = weights(TN_SHAPE(units));
  tn_list lstm = TN_LIST(tn_tensor_scalar(s, TN_INT64, 3), weights(TN_SHAPE(3, batch, inputs)), state, state,
                         weights(TN_SHAPE(depth, 4 * units)), row, row, row, weights(TN_SHAPE(4 * units)));
  tn_list gru = TN_LIST(weights(TN_SHAPE(batch, inputs)), state, weights(TN_SHAPE(depth, 2 * units)),
                        weights(TN_SHAPE(depth, units)), weights(TN_SHAPE(2 * units)), row);
  assert_close(apply_planned("BlockLSTM", lstm, TN_NO_ATTRS, 4), tn_op_apply(s, "BlockLSTM", lstm, TN_NO_ATTRS), 1e-5);
  assert_close(apply_planned("GRUBlockCell", gru, TN_NO_ATTRS, 2), tn_op_apply(s, "GRUBlockCell", gru, TN_NO_ATTRS),
               1e-5);
}

Test(layers, cells_give_the_same_from_packed_weights) { for_each_level(8, try_cells); }

static tn_status backpropagate(tn_scope *scope, tn_list inputs, tn_tensor **outputs, void *user) {
  (void)user;
  tn_tensor *x = inputs.items[0], *y = tn_op_apply(scope, "Tanh", TN_LIST(x), TN_NO_ATTRS);
  tn_tensor *dy = tn_op_apply(scope, "TanhGrad", TN_LIST(y, x), TN_NO_ATTRS);
  return tn_op_call(scope, "LeakyReluGrad", TN_LIST(dy, x), TN_ATTRS(tn_attr_float("alpha", 0.7)), 1, outputs);
}

Test(layers, gradients_keep_their_values_in_a_fused_chain) {
  tn_tensor *x = weights(TN_SHAPE(5001)), *eager, *fused;
  assert_ok(backpropagate(s, TN_LIST(x), &eager, NULL));
  tn_graph *graph = tn_graph_trace(s, "chain", backpropagate, NULL, TN_LIST(float_spec(TN_SHAPE(5001))), 1);
  assert_ok(tn_graph_call(s, graph, TN_LIST(x), 1, &fused));
  assert_same(fused, eager);
}

static tn_status get_value(tn_tensor *optional, tn_dtype first, tn_tensor **components) {
  const tn_dtype types[] = {first, TN_INT32};
  const tn_shape shapes[] = {TN_ANY_SHAPE, TN_SCALAR};
  return tn_op_call(s, "OptionalGetValue", TN_LIST(optional),
                    TN_ATTRS(tn_attr_list("output_types", TN_ATTR_TYPE, 2, types),
                             tn_attr_list("output_shapes", TN_ATTR_SHAPE, 2, shapes)),
                    2, components);
}

static tn_status pass_through_optional(void) {
  tn_tensor *x = tn_tensor_scalar(s, TN_FLOAT32, 1.5), *n = tn_tensor_scalar(s, TN_INT32, 4), *optional, *got[2];
  TN_TRY(tn_op_call(s, "OptionalFromValue", TN_LIST(x, n), TN_NO_ATTRS, 1, &optional));
  TN_TRY(get_value(optional, TN_FLOAT32, got));
  assert_same(got[0], x);
  assert_same(got[1], n);
  return TN_OK;
}

Test(layers, an_optional_gives_back_its_components) { fail_each_allocation(pass_through_optional); }

Test(layers, an_optional_may_be_empty_and_keeps_its_types) {
  tn_tensor *n = tn_tensor_scalar(s, TN_INT32, 4), *got[2];
  tn_tensor *none = tn_op_apply(s, "OptionalNone", (tn_list){0}, TN_NO_ATTRS);
  tn_tensor *some = tn_op_apply(s, "OptionalFromValue", TN_LIST(n, n), TN_NO_ATTRS);
  assert_same(tn_op_apply(s, "OptionalHasValue", TN_LIST(none), TN_NO_ATTRS), tensor_of(TN_BOOL, TN_SCALAR, 0));
  assert_same(tn_op_apply(s, "OptionalHasValue", TN_LIST(some), TN_NO_ATTRS), tensor_of(TN_BOOL, TN_SCALAR, 1));
  assert_error(get_value(none, TN_INT32, got), "no value");
  assert_error(get_value(some, TN_FLOAT64, got), "float64");
}

Test(layers, a_variable_tells_its_shape) {
  tn_tensor *variable = tn_variable_new(s, weights(TN_SHAPE(2, 3)), "v");
  assert_same(tn_op_apply(s, "VariableShape", TN_LIST(variable), TN_NO_ATTRS), tensor_of(TN_INT32, TN_SHAPE(2), 2, 3));
}

Test(layers, the_next_float_is_one_step_away) {
  tn_list inputs = TN_LIST(tensor_of(TN_FLOAT32, TN_SHAPE(2), 1, 3), tensor_of(TN_FLOAT32, TN_SCALAR, 2));
  assert_same(tn_op_apply(s, "NextAfter", inputs, TN_NO_ATTRS),
              tensor_of(TN_FLOAT32, TN_SHAPE(2), 1 + 0x1p-23, 3 - 0x1p-22));
}

#define CONSTANT(name, shape, values)                                                                                  \
  "node { name: '" name "' op: 'Const' attr { key: 'dtype' value { type: DT_FLOAT } } attr { key: 'value' value { "    \
  "tensor { dtype: DT_FLOAT tensor_shape { " shape " } float_val: [" values "] } } } }"
#define ONE "dim { size: 1 } "
#define TWO "dim { size: 2 } "
#define FUSED(op, inputs, steps, attrs)                                                                                \
  "node { name: 'y' op: '" op "' input: ['x', 'w', " inputs "] attr { key: 'T' value { type: DT_FLOAT } } "            \
  "attr { key: 'fused_ops' value { list { s: [" steps "] } } } " attrs " }"
#define WINDOW "attr { key: 'strides' value { list { i: [1, 1, 1, 1] } } } attr { key: 'padding' value { s: 'SAME' } } "

static tn_tensor *run_text(const char *nodes) {
  char text[2000];
  int length = snprintf(text, sizeof text, "%s %s %s", CONSTANT("b", TWO, "1, -30"), CONSTANT("v", TWO, "3, 3"), nodes);
  return tn_graph_apply(s, tn_model_signature(s, tn_model_parse(s, text, (size_t)length), NULL), (tn_list){0});
}

Test(layers, a_file_may_hold_what_grappler_fused) {
  assert_same(run_text(CONSTANT("x", ONE TWO, "1, 2") CONSTANT("w", TWO TWO, "1, 2, 3, 4")
                           FUSED("_FusedMatMul", "'b', 'v'", "'BiasAdd', 'Add', 'LeakyRelu'",
                                 "attr { key: 'leakyrelu_alpha' value { f: 0.5 } }")),
              tensor_of(TN_FLOAT32, TN_SHAPE(1, 2), 11, -8.5));
  assert_same(run_text(CONSTANT("x", ONE ONE ONE ONE, "2") CONSTANT("w", ONE ONE ONE TWO, "4, 5")
                           FUSED("_FusedConv2D", "'v', 'b', 'b', 'v'", "'FusedBatchNorm'",
                                 WINDOW "attr { key: 'epsilon' value { f: 1 } }")),
              tensor_of(TN_FLOAT32, TN_SHAPE(1, 1, 1, 2), 11.5, 30));
  assert_same(run_text(CONSTANT("x", ONE ONE ONE TWO, "2, 3") CONSTANT("w", ONE ONE TWO ONE, "4, 5")
                           FUSED("_FusedDepthwiseConv2dNative", "'b', 'v'", "'BiasAdd', 'Add', 'Relu6'", WINDOW)),
              tensor_of(TN_FLOAT32, TN_SHAPE(1, 1, 1, 2), 6, 0));
  assert_error(!run_text(CONSTANT("x", TWO TWO, "1") CONSTANT("w", TWO TWO, "1")
                             FUSED("_FusedMatMul", "'b'", "'BiasAdd', 'Mish'", "")),
               "'Mish'");
}

static tn_status subtract(tn_scope *scope, tn_list inputs, tn_tensor **outputs, void *user) {
  (void)user;
  return tn_op_call(scope, "Sub", inputs, TN_NO_ATTRS, 1, outputs);
}

Test(layers, a_batched_function_is_called_with_its_captures) {
  tn_tensor *x = tensor_of(TN_FLOAT32, TN_SHAPE(2), 5, 7), *capture = tensor_of(TN_FLOAT32, TN_SCALAR, 1);
  tn_graph *f = tn_graph_trace(s, "f", subtract, NULL, TN_LIST(float_spec(TN_SHAPE(2)), float_spec(TN_SCALAR)), 1);
  const tn_dtype one[] = {TN_FLOAT32};
  tn_attrs attrs = TN_ATTRS(tn_attr_graph("f", f), tn_attr_list("Tin", TN_ATTR_TYPE, 1, one),
                            tn_attr_list("Tcaptured", TN_ATTR_TYPE, 1, one), tn_attr_list("Tout", TN_ATTR_TYPE, 1, one),
                            tn_attr_int("max_batch_size", 8), tn_attr_int("num_batch_threads", 1),
                            tn_attr_int("batch_timeout_micros", 0));
  assert_same(tn_op_apply(s, "BatchFunction", TN_LIST(x, capture), attrs), tensor_of(TN_FLOAT32, TN_SHAPE(2), 4, 6));
}
