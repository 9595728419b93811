#include "tests/ops/array/helpers.h"
#include <string.h>
#include <tenon/kit.h>

TENON_SUITE(layout);

#define OP(op, ...) tn_op_apply(scope, op, TN_LIST(__VA_ARGS__), TN_NO_ATTRS)
#define OP_WITH(op, attrs, ...) tn_op_apply(scope, op, TN_LIST(__VA_ARGS__), attrs)
#define ONES tn_attr_ints("strides", TN_SHAPE(1, 1, 1, 1))
#define NCHW tn_attr_string("data_format", "NCHW")

static tn_status count_transpose(const tn_event *event, void *count) {
  *(int *)count += !strcmp(tn_event_op_type(event), "Transpose");
  return TN_OK;
}

/* Runs a seeded body op by op and as a plan, which must agree; returns the transposes that the plan made. */
static int compare(tn_body body, uint64_t seed, tn_tensor *x) {
  tn_tensor *eager[2] = {0}, *planned[2];
  seed_random(seed);
  assert_ok(body(s, TN_LIST(x), eager, NULL));
  seed_random(seed);
  tn_graph *graph = tn_graph_trace(s, "body", body, NULL, TN_LIST(x), 2);
  int transposes = 0;
  tn_callback counter = TN_CALLBACK_INIT;
  counter.flags = TN_CALLBACK_AS_PLANNED;
  counter.after = count_transpose;
  counter.user = &transposes;
  tn_watcher *watcher = tn_callback_add(s, &counter);
  cr_assert_eq(tn_graph_call(s, graph, TN_LIST(x), 2, planned), TN_OK, "seed %d: %s", (int)seed, tn_error_message(s));
  assert_ok(tn_callback_remove(s, watcher));
  for (size_t i = 0; i < 2; i++) check_close("seed", (int)seed, planned[i], eager[i], 1e-4);
  return transposes;
}

static tn_tensor *weights(tn_shape shape) { return random_tensor(TN_FLOAT32, shape, -1, 1); }

static tn_tensor *convolve(tn_scope *scope, tn_tensor *x) {
  int64_t channels = tn_tensor_shape(x).dims[1];
  tn_attrs attrs = TN_ATTRS(ONES, tn_attr_string("padding", "SAME"), NCHW);
  return OP_WITH("Conv2D", attrs, x, weights(TN_SHAPE(3, 2, channels, channels)));
}

static tn_status network(tn_scope *scope, tn_list inputs, tn_tensor **outputs, void *user) {
  (void)user;
  tn_tensor *x = inputs.items[0];
  tn_tensor *y = OP("Relu", OP_WITH("BiasAdd", TN_ATTRS(NCHW), convolve(scope, x), weights(TN_SHAPE(4))));
  y = OP("AddV2", OP("Mul", y, weights(TN_SHAPE(4, 1, 1))), x);
  tn_tensor *means = OP_WITH("Mean", TN_ATTRS(tn_attr_bool("keep_dims", true)), y, VECTOR(2, 3));
  y = OP("Mul", y, OP("Sigmoid", convolve(scope, means)));
  y = OP("Pad", OP("ConcatV2", y, convolve(scope, y), INT(1)), PAIRS(0, 0, 0, 0, 1, 0, 0, 1));
  tn_attrs pool = TN_ATTRS(tn_attr_ints("ksize", TN_SHAPE(1, 1, 2, 1)), tn_attr_ints("strides", TN_SHAPE(1, 1, 2, 1)),
                           tn_attr_string("padding", "VALID"), NCHW);
  y = OP_WITH("MaxPool", pool, y);
  /* A shuffle of channels, and a convolution as a reader of ONNX writes it. */
  y = OP("Reshape", OP("Transpose", OP("Reshape", y, VECTOR(2, 2, 4, 3, 7)), VECTOR(0, 2, 1, 3, 4)),
         VECTOR(2, 8, 3, 7));
  y = OP_WITH("Conv2D", TN_ATTRS(ONES, tn_attr_string("padding", "VALID")), OP("Transpose", y, VECTOR(0, 2, 3, 1)),
              weights(TN_SHAPE(1, 1, 8, 3)));
  y = OP("Transpose", y, VECTOR(0, 3, 1, 2));
  tn_attrs back = TN_ATTRS(tn_attr_ints("strides", TN_SHAPE(1, 1, 2, 1)), tn_attr_string("padding", "VALID"), NCHW);
  y = OP_WITH("Conv2DBackpropInput", back, INTS(TN_SHAPE(4), 2, 5, 6, 7), weights(TN_SHAPE(2, 1, 5, 3)), y);
  outputs[0] = y;
  outputs[1] = OP("Mean", y, VECTOR(2, 3));
  return tn_error_code(scope);
}

Test(layout, channels_first_leaves_transposes_at_the_edges_and_in_a_shuffle) {
  cr_assert_eq(compare(network, 1, weights(TN_SHAPE(2, 4, 5, 6))), 3);
}

static tn_tensor *shuffled_axes(int rank) {
  int64_t axes[8];
  for (int i = 0; i < rank; i++) {
    int other = (int)random_below((uint64_t)i + 1);
    axes[i] = i == other ? i : axes[other];
    axes[other] = i;
  }
  return vector_of((tn_shape){rank, axes});
}

/* Another shape of as many elements, which may have ones anywhere. */
static tn_tensor *other_shape(const tn_tensor *x) {
  int64_t dims[5], rest = (int64_t)tn_tensor_count(x);
  int rank = 2 + (int)random_below(4);
  for (int i = 0; i < rank; i++) {
    int64_t dim = i == rank - 1 ? rest : 1 + (int64_t)random_below(6);
    dims[i] = rest % dim ? 1 : dim;
    rest /= dims[i];
  }
  return vector_of((tn_shape){rank, dims});
}

static tn_tensor *random_step(tn_scope *scope, tn_tensor *x, tn_tensor *earlier) {
  tn_shape shape = tn_tensor_shape(x);
  int rank = shape.rank, axis = (int)random_below((uint64_t)rank), skipped = (int)random_below((uint64_t)rank);
  int64_t some[8], pairs[16], ones[8];
  for (int i = 0; i < rank; i++) {
    some[i] = random_below(2) ? shape.dims[i] : 1;
    pairs[2 * i] = i == axis;
    pairs[2 * i + 1] = 0;
    ones[i] = 1;
  }
  tn_tensor *along = INT(random_below(2) ? axis : axis - rank), *all_ones = vector_of((tn_shape){rank, ones});
  tn_tensor *sizes = vector_of((tn_shape){rank, some}), *parts[2];
  bool is_small = tn_tensor_count(x) < 500;
  switch (random_below(16)) {
  case 0: return OP("Reshape", x, other_shape(x));
  case 1: return rank < 6 ? OP("ExpandDims", x, INT(axis)) : x;
  case 2: return OP("Sub", weights((tn_shape){rank - skipped, some + skipped}), OP("Tanh", x));
  case 3: return OP("BiasAdd", x, weights(TN_SHAPE(shape.dims[rank - 1])));
  case 4: return tn_shape_equal(shape, tn_tensor_shape(earlier)) ? OP("Maximum", earlier, x) : x;
  case 5: return OP("AddV2", x, OP_WITH("Mean", TN_ATTRS(tn_attr_bool("keep_dims", true)), x, along));
  case 6: return rank > 2 ? OP("Max", x, along) : x;
  case 7: return is_small ? OP("ConcatV2", x, OP("Neg", x), weights(shape), along) : x;
  case 8: return is_small ? OP("Pad", x, tn_reshape(s, vector_of((tn_shape){2 * rank, pairs}), TN_SHAPE(-1, 2))) : x;
  case 9: {
    tn_attrs masks = TN_ATTRS(tn_attr_int("begin_mask", 255), tn_attr_int("end_mask", (int64_t)random_below(256)));
    return OP_WITH("StridedSlice", masks, x, all_ones, sizes, all_ones);
  }
  case 10: return OP("GatherV2", OP("Cumsum", x, along), VECTOR(shape.dims[axis] - 1, 0), along);
  case 11:
    if (shape.dims[axis] % 2) return OP("Softmax", x);
    assert_ok(tn_op_call(scope, "Split", TN_LIST(along, x), TN_ATTRS(tn_attr_int("num_split", 2)), 2, parts));
    return OP("Sub", parts[0], parts[1]);
  default: return OP("Transpose", x, shuffled_axes(rank));
  }
}

static tn_status random_steps(tn_scope *scope, tn_list inputs, tn_tensor **outputs, void *user) {
  (void)user;
  tn_tensor *values[11] = {inputs.items[0]};
  for (size_t i = 1; i < TN_COUNT_OF(values); i++) {
    values[i] = random_step(scope, values[i - 1], values[random_below(i)]);
    if (!values[i]) return tn_error_code(scope);
  }
  outputs[0] = values[TN_COUNT_OF(values) - 1];
  outputs[1] = values[random_below(TN_COUNT_OF(values))];
  return TN_OK;
}

Test(layout, random_graphs_with_transposes_give_what_their_ops_do) {
  for (uint64_t seed = 0; seed < 1500; seed++) {
    seed_random(seed);
    compare(random_steps, seed, weights(TN_SHAPE(1 + (int64_t)random_below(2), 4, 1 + (int64_t)random_below(3), 6)));
    tn_scope_reset(s);
  }
}

static tn_status there_and_back(tn_scope *scope, tn_list inputs, tn_tensor **outputs, void *user) {
  (void)user;
  tn_tensor *signs = tn_tensor_copy(s, TN_FLOAT32, TN_SHAPE(2), (const float[]){1, -1});
  outputs[0] = OP("Transpose", OP("Mul", OP("Transpose", inputs.items[0], VECTOR(1, 0)), signs), VECTOR(1, 0));
  return tn_error_code(scope);
}

static tn_status plan_there_and_back(void) {
  tn_tensor *x = tn_tensor_copy(s, TN_FLOAT32, TN_SHAPE(2, 2), (const float[]){1, 2, 3, 4});
  tn_tensor *y = tn_graph_apply(s, tn_graph_trace(s, "body", there_and_back, NULL, TN_LIST(x), 1), TN_LIST(x));
  if (!y) return tn_error_code(s);
  cr_assert_arr_eq(tn_tensor_data(y), ((const float[]){1, 2, -3, -4}), 4 * sizeof(float));
  return TN_OK;
}

Test(layout, survives_each_failed_allocation) { cr_assert_gt(fail_each_allocation(plan_there_and_back), 10); }
