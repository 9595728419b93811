#include "tests/ops/int8/common.h"
#include <string.h>

TENON_SUITE(int8_between);

typedef struct between {
  const char *op;
  grid a, b, output;
  tn_tensor *argument;
  tn_attrs attrs;
  bool has_relu;
} between;

static tn_status swish_body(tn_scope *t, tn_list inputs, tn_tensor **outputs, void *user) {
  const between *b = user;
  tn_tensor *x = dequantized(t, inputs.items[0], b->a);
  tn_tensor *gate = apply(t, b->op, TN_LIST(tn_add(t, x, tn_tensor_scalar(t, TN_FLOAT32, 3))));
  outputs[0] = quantized(t, tn_multiply(t, x, gate), b->output);
  return TN_OK;
}

static void check_tables(void) {
  for (int i = 0; i < 8; i++) {
    between b = {i % 2 ? "Sigmoid" : "Relu6", random_grid(.03), .output = random_grid(.05)};
    assert_planned(swish_body, &b, TN_LIST(random_bytes(b.a.dtype, TN_SHAPE(1 + i * i * 100))), "_Int8Table");
  }
}

Test(int8_between, a_function_of_one_value_is_a_table) { on_each_level(check_tables); }

static tn_status pair_body(tn_scope *t, tn_list inputs, tn_tensor **outputs, void *user) {
  const between *b = user;
  tn_tensor *y = apply(t, b->op, TN_LIST(dequantized(t, inputs.items[0], b->a), dequantized(t, inputs.items[1], b->b)));
  outputs[0] = quantized(t, b->has_relu ? apply(t, "Relu6", TN_LIST(y)) : y, b->output);
  return TN_OK;
}

static void check_pairs(void) {
  for (int i = 0; i < 54; i++) {
    between b = {(const char *[]){"AddV2", "Sub", "Mul"}[i % 3], random_grid(0x1p-5), random_grid(0x1p-6),
                 random_grid(0x1p-4), .has_relu = random_below(2)};
    int64_t channels = 4 + (int64_t)random_below(90);
    tn_shape whole = TN_SHAPE(2, 3, 7, channels);
    tn_shape other = (tn_shape[]){whole, TN_SHAPE(2, 1, 1, channels), TN_SHAPE(channels)}[i / 3 % 3];
    bool is_swapped = i / 9 % 2;
    tn_list inputs = TN_LIST(random_bytes(b.a.dtype, is_swapped ? other : whole),
                             random_bytes(b.b.dtype, is_swapped ? whole : other));
    assert_planned(pair_body, &b, inputs, "_Int8Pair");
  }
}

Test(int8_between, sums_and_products_of_two) { on_each_level(check_pairs); }

static tn_status one_op_body(tn_scope *t, tn_list inputs, tn_tensor **outputs, void *user) {
  const between *b = user;
  tn_tensor *x = dequantized(t, inputs.items[0], b->a), *all[] = {x, b->argument, b->argument};
  if (inputs.count > 1) all[1] = dequantized(t, inputs.items[1], b->a);
  tn_tensor *y = tn_op_apply(t, b->op, (tn_list){inputs.count + (b->argument != NULL), all}, b->attrs);
  outputs[0] = strcmp(b->op, "Mean") == 0 ? y : quantized(t, y, b->a);
  return TN_OK;
}

static void check_pools(void) {
  for (int64_t channels = 5; channels < 140; channels += 27) {
    between mean = {"Mean", random_grid(.25), .argument = integers(s, TN_SHAPE(1, -2))};
    tn_list x = TN_LIST(random_bytes(mean.a.dtype, TN_SHAPE(2, 4, 8, channels)));
    assert_planned(one_op_body, &mean, x, "_Int8Sum");
    between pool = {"MaxPool", mean.a,
                    .attrs = TN_ATTRS(tn_attr_ints("ksize", TN_SHAPE(1, 3, 2, 1)),
                                      tn_attr_ints("strides", TN_SHAPE(1, 2, 1, 1)),
                                      tn_attr_string("padding", channels % 2 ? "SAME" : "VALID"))};
    assert_planned(one_op_body, &pool, x, "_Int8MaxPool");
  }
}

Test(int8_between, pools) { on_each_level(check_pools); }

Test(int8_between, moves_keep_the_bytes) {
  grid on = {TN_INT8, .3, -7};
  tn_tensor *x = random_bytes(TN_INT8, TN_SHAPE(1, 2, 3, 4));
  tn_tensor *margins = tensor_of(TN_INT32, TN_SHAPE(4, 2), 0, 0, 1, 0, 0, 2, 0, 1);
  assert_planned(one_op_body, &(between){"Pad", on, .argument = margins}, TN_LIST(x), "PadV2");
  assert_planned(one_op_body, &(between){"Reshape", on, .argument = integers(s, TN_SHAPE(6, 4))}, TN_LIST(x),
                 "Reshape");
  assert_planned(one_op_body, &(between){"DepthToSpace", on, .attrs = TN_ATTRS(tn_attr_int("block_size", 2))},
                 TN_LIST(x), "DepthToSpace");
  assert_planned(one_op_body,
                 &(between){"ResizeNearestNeighbor", on, .argument = tensor_of(TN_INT32, TN_SHAPE(2), 4, 6)},
                 TN_LIST(x), "ResizeNearestNeighbor");
  assert_planned(one_op_body, &(between){"ConcatV2", on, .argument = tn_tensor_scalar(s, TN_INT32, 3)},
                 TN_LIST(x, random_bytes(TN_INT8, TN_SHAPE(1, 2, 3, 1))), "ConcatV2");
}
