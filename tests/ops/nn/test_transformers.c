/* The layers of transformers become single steps of a plan, and give what their ops give one by one. */
#include "tests/ops/nn/common.h"
#include <float.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

TENON_SUITE(transformers);

static tn_scope *at;       /* the scope of the running body */
static uint64_t body_seed; /* so that it makes the same choices when run and when traced */

#define op(op_type, ...) tn_op_apply(at, op_type, TN_LIST(__VA_ARGS__), TN_NO_ATTRS)

static tn_tensor *number(double value) { return tn_tensor_scalar(at, TN_FLOAT32, value); }

static tn_tensor *commuted(const char *op_type, tn_tensor *x, tn_tensor *y) {
  return random_below(2) ? op(op_type, x, y) : op(op_type, y, x);
}

/* Constants are made in the body's scope, since the suite's is busy while it traces. */
static tn_tensor *constant(tn_shape shape) {
  tn_scope *outer = s;
  s = at;
  tn_tensor *tensor = small_integers(TN_FLOAT32, shape);
  s = outer;
  return tensor;
}

typedef tn_tensor *(*model)(tn_tensor *const *inputs);

static tn_status run_model(tn_scope *scope, tn_list inputs, tn_tensor **outputs, void *user) {
  at = scope;
  seed_random(body_seed);
  outputs[0] = (*(model *)user)(inputs.items);
  return TN_OK;
}

typedef struct outcome {
  tn_tensor *eager, *planned;
  char steps[512]; /* the ops of those that do work, each with a space after it */
} outcome;

static tn_status note_step(const tn_event *event, void *user) {
  char *steps = ((outcome *)user)->steps;
  if (!strstr("Const Placeholder Reshape", tn_event_op_type(event)))
    snprintf(steps + strlen(steps), sizeof((outcome *)user)->steps - strlen(steps), "%s ", tn_event_op_type(event));
  return TN_OK;
}

static outcome run_both_ways(model body, tn_list inputs) {
  outcome found = {0};
  body_seed = random_below(UINT32_MAX);
  run_model(s, inputs, &found.eager, &body);
  assert_made(found.eager);
  tn_graph *graph = tn_graph_trace(s, "body", run_model, &body, inputs, 1);
  tn_callback callback = TN_CALLBACK_INIT;
  callback.flags = TN_CALLBACK_AS_PLANNED;
  callback.after = note_step;
  callback.user = &found;
  tn_watcher *watcher = tn_callback_add(s, &callback);
  found.planned = tn_graph_apply(s, graph, inputs);
  assert_made(found.planned);
  assert_ok(tn_callback_remove(s, watcher));
  return found;
}

/* Gates */

typedef enum gate_kind { ERF, ERFC, TANH, HARD, SIGMOID, GATE_COUNT } gate_kind;
static gate_kind gate;

static tn_tensor *cubic(tn_tensor *x) {
  tn_tensor *small = number(0.044715), *slope = number(sqrt(2 / M_PI));
  switch (random_below(4)) {
  case 0: return op("Mul", slope, op("AddV2", x, op("Mul", small, op("Pow", x, number(3)))));
  case 1: return op("Mul", slope, op("AddV2", x, op("Mul", small, op("Mul", op("Mul", x, x), x))));
  case 2: return op("Mul", slope, op("AddV2", x, op("Mul", x, op("Mul", x, op("Mul", small, x)))));
  default: return op("Mul", op("Mul", x, slope), op("AddV2", number(1), op("Mul", op("Mul", small, x), x)));
  }
}

static tn_tensor *gate_of(tn_tensor *x) {
  switch (gate) {
  case ERF: return commuted("AddV2", op("Erf", op("RealDiv", x, number(M_SQRT2))), number(1));
  case ERFC: return op("Erfc", commuted("Mul", op("Neg", x), number(M_SQRT1_2)));
  case HARD: return op("Relu6", commuted("AddV2", x, number(3)));
  case SIGMOID: return op("Sigmoid", random_below(2) ? x : op("Mul", x, number(1.702)));
  default: return op("AddV2", number(1), op("Tanh", cubic(x)));
  }
}

static tn_tensor *gated(tn_tensor *const *inputs) {
  tn_tensor *x = inputs[0], *opening = gate_of(x), *divisor = number(gate == HARD ? 6 : 2);
  if (gate == SIGMOID) return commuted("Mul", x, opening);
  switch (random_below(3)) {
  case 0: return commuted("Mul", op("RealDiv", x, divisor), opening);
  case 1: return commuted("Mul", x, op("RealDiv", opening, divisor));
  default: return op("RealDiv", commuted("Mul", x, opening), divisor);
  }
}

static double gate_error(double x, double y) {
  if (gate == ERF || gate == TANH) return fabs(x) < 6 ? 2e-7 * (fabs(x) + fabs(y)) : 0;
  if (gate == ERFC) return 4e-7 * (1 + x * x) * fabs(y) + (fabs(x) < 15 ? 1e-43 : 0);
  return gate == HARD ? 2 * FLT_EPSILON * fabs(y) : 0;
}

static void each_gate(void) {
  static const char *const names[] = {"_GeluErf ", "_GeluErfc ", "_GeluTanh ", "_HardSwish ", "_Swish "};
  float values[3001] = {NAN, INFINITY, -INFINITY, 0, -0.f, 3e38f, -3e38f, 1e-30f, -1e-30f, -3, 3, 1e13f, -1e13f};
  for (size_t i = 13; i < COUNT_OF(values); i++) values[i] = (float)from_to(-1000000, 1000000) / (i % 2 ? 6e4f : 3e5f);
  for (gate = 0; gate < GATE_COUNT; gate++) {
    outcome got = run_both_ways(gated, TN_LIST(tn_tensor_copy(s, TN_FLOAT32, TN_SHAPE(COUNT_OF(values)), values)));
    cr_assert_str_eq(got.steps, names[gate]);
    for (size_t i = 0; i < COUNT_OF(values); i++) {
      double a = tn_tensor_number(got.eager, i), b = tn_tensor_number(got.planned, i);
      bool is_near = a == b || (isfinite(a) && fabs(a - b) <= gate_error(values[i], a));
      if (isnan(a) ? !isnan(b) : !is_near || !signbit(a) != !signbit(b))
        cr_assert_fail("%sof %.9g is %.9g, not %.9g", names[gate], values[i], b, a);
    }
  }
}

Test(transformers, a_gated_activation_is_one_step) { for_each_level(6, each_gate); }

static tn_tensor *gated_product(tn_tensor *const *inputs) {
  int64_t channels = tn_tensor_shape(inputs[0]).dims[3], taps = one_of(1, 3), outputs = one_of(1, 3, 32, 70);
  bool is_depthwise = !random_below(3);
  tn_tensor *filter = constant(TN_SHAPE(taps, taps, channels, is_depthwise ? 1 : outputs));
  tn_tensor *y =
      tn_op_apply(at, is_depthwise ? "DepthwiseConv2dNative" : "Conv2D", TN_LIST(inputs[0], filter),
                  TN_ATTRS(tn_attr_ints("strides", TN_SHAPE(1, 1, 1, 1)), tn_attr_string("padding", "SAME")));
  y = op("Mul", y, number(.125));
  return random_below(4) ? gated(&y) : op("Tanh", y);
}

static void one_gated_product(void) {
  gate = (gate_kind)random_below(GATE_COUNT);
  int64_t side = one_of(1, 2, 7, 22);
  tn_tensor *x = small_integers(TN_FLOAT32, TN_SHAPE(1, side, side, one_of(3, 32, 130)));
  outcome got = run_both_ways(gated_product, TN_LIST(random_below(4) ? x : spoiled(x)));
  cr_assert_str_eq(got.steps, "_FusedProduct ");
  assert_close(got.planned, got.eager, 1e-5);
}

Test(transformers, a_function_ends_a_product) { for_each_level(40, one_gated_product); }

static tn_tensor *bias_of_heads(tn_tensor *const *inputs) {
  tn_tensor *heads = tn_reshape(at, op("MatMul", inputs[0], constant(TN_SHAPE(5, 12))), TN_SHAPE(4, 3, 4));
  return op("AddV2", heads, constant(random_below(2) ? TN_SHAPE(3, 4) : TN_SHAPE(4, 3, 1)));
}

Test(transformers, a_bias_may_have_several_axes) {
  size_t fused = 0;
  for (int i = 0; i < 12; i++) {
    outcome got = run_both_ways(bias_of_heads, TN_LIST(small_integers(TN_FLOAT32, TN_SHAPE(4, 5))));
    assert_same(got.planned, got.eager);
    fused += strcmp(got.steps, "_FusedProduct ") == 0;
  }
  cr_assert(fused > 0 && fused < 12);
}

static tn_tensor *einsum(const char *equation, tn_tensor *x, tn_tensor *y) {
  return tn_op_apply(at, "Einsum", TN_LIST(x, y), TN_ATTRS(tn_attr_string("equation", equation)));
}

static tn_tensor *einsum_layers(tn_tensor *const *inputs) {
  tn_tensor *heads =
      op("AddV2", einsum("abc,cde->abde", inputs[0], constant(TN_SHAPE(5, 3, 4))), constant(TN_SHAPE(3, 4)));
  return op("Relu", einsum("abcd,edc->abe", heads, constant(TN_SHAPE(6, 4, 3))));
}

Test(transformers, an_einsum_with_weights_is_a_fused_product) {
  outcome got = run_both_ways(einsum_layers, TN_LIST(small_integers(TN_FLOAT32, TN_SHAPE(2, 7, 5))));
  assert_same(got.planned, got.eager);
  cr_assert_str_eq(got.steps, "_FusedProduct _FusedProduct ");
}

/* Norms */

#define integers(...)                                                                                                  \
  tn_tensor_copy(at, TN_INT32, TN_SHAPE(COUNT_OF(((int32_t[]){__VA_ARGS__}))), (int32_t[]){__VA_ARGS__})

static int32_t norm_axis;

static tn_tensor *mean(tn_tensor *x) {
  return tn_op_apply(at, "Mean", TN_LIST(x, norm_axis ? integers(norm_axis) : integers(1, 2)),
                     TN_ATTRS(tn_attr_bool("keep_dims", true)));
}

static tn_tensor *square(tn_tensor *x) {
  if (random_below(2)) return op("Square", x);
  return random_below(2) ? op("Pow", x, number(2)) : op("Mul", x, x);
}

static tn_tensor *reciprocal_root(tn_tensor *x) {
  if (random_below(2)) return op("Rsqrt", x);
  return random_below(2) ? op("Reciprocal", op("Sqrt", x)) : op("RealDiv", number(1), op("Sqrt", x));
}

static tn_tensor *norm(tn_tensor *const *inputs) {
  tn_tensor *x = inputs[0], *scale = inputs[1], *offset = inputs[2], *epsilon = number(random_below(4) ? 1e-5 : 0);
  if (!random_below(3)) {
    tn_tensor *center = mean(x), *variance = mean(op("SquaredDifference", x, center));
    tn_tensor *factor = commuted("Mul", reciprocal_root(commuted("AddV2", variance, epsilon)), scale);
    tn_tensor *shift = random_below(2) ? op("Sub", offset, commuted("Mul", center, factor))
                                       : commuted("AddV2", commuted("Mul", op("Neg", center), factor), offset);
    return commuted("AddV2", commuted("Mul", x, factor), shift);
  }
  if (random_below(2)) x = op("Sub", x, mean(x));
  tn_tensor *variance = commuted("AddV2", mean(square(x)), epsilon);
  tn_tensor *y =
      random_below(2) ? op("RealDiv", x, op("Sqrt", variance)) : commuted("Mul", x, reciprocal_root(variance));
  if (!random_below(4)) return y;
  y = commuted("Mul", y, scale);
  return random_below(3) ? commuted("AddV2", y, offset) : y;
}

static tn_tensor *sometimes_spoiled(tn_tensor *x) { return random_below(4) ? x : spoiled(x); }

static void one_norm(void) {
  int64_t rows = one_of(2, 5, 37), length = one_of(2, 3, 7, 32, 100, 1030);
  norm_axis = (int32_t)one_of(-1, -1, 2, 0, 1);
  tn_shape row = norm_axis ? TN_SHAPE(length) : TN_SHAPE(rows, length);
  double most = random_below(8) ? 9 : 1e20;
  tn_tensor *x = random_below(2) ? small_integers(TN_FLOAT32, TN_SHAPE(3, rows, length))
                                 : random_tensor(TN_FLOAT32, TN_SHAPE(3, rows, length), -2, most);
  outcome got = run_both_ways(norm, TN_LIST(sometimes_spoiled(x), sometimes_spoiled(small_integers(TN_FLOAT32, row)),
                                            random_tensor(TN_FLOAT32, row, -1, 1)));
  assert_same(got.planned, got.eager);
  cr_assert_eq(strcmp(got.steps, "_Normalize ") == 0, norm_axis != 1, "%s", got.steps);
}

Test(transformers, a_norm_of_the_last_axes_is_one_step_with_the_same_bits) { for_each_level(60, one_norm); }

/* Older versions of Keras write a layer norm as a batch norm in training, with a channel for each row. */
static tn_tensor *norm_of_channels(tn_tensor *const *inputs) {
  tn_tensor *none = tn_tensor_copy(at, TN_FLOAT32, TN_SHAPE(0), NULL);
  return tn_op_apply(at, "FusedBatchNormV3", TN_LIST(inputs[0], inputs[1], inputs[2], none, none),
                     TN_ATTRS(tn_attr_string("data_format", "NCHW")));
}

static void one_norm_of_channels(void) {
  int64_t rows = one_of(1, 3, 70);
  tn_tensor *x = sometimes_spoiled(random_tensor(TN_FLOAT32, TN_SHAPE(1, rows, one_of(5, 64, 1003), 1), -2, 9));
  tn_tensor *scale = small_integers(TN_FLOAT32, TN_SHAPE(rows)), *offset = small_integers(TN_FLOAT32, TN_SHAPE(rows));
  outcome got = run_both_ways(norm_of_channels, TN_LIST(x, scale, offset));
  cr_assert_str_eq(got.steps, "FusedBatchNormV3 ");
  at = s;
  tn_tensor *last = op("Transpose", x, integers(0, 2, 3, 1));
  assert_close(got.planned, channels_first(op("FusedBatchNormV3", last, scale, offset, scale, scale)), 1e-6);
}

Test(transformers, a_norm_of_channels_that_lie_together_needs_no_transposes) {
  for_each_level(8, one_norm_of_channels);
}

/* Attention. Queries, keys and values come as [batch, tokens, heads, depth]. */

static struct { int64_t batch, queries, keys, heads, groups, depth, width; } sizes;

static tn_tensor *masked(tn_tensor *scores, tn_tensor *const *inputs) {
  tn_tensor *bias = inputs[3], *allowed = inputs[4];
  if (random_below(2))
    scores = random_below(2) ? commuted("Mul", scores, number(.25)) : op("RealDiv", scores, number(3));
  if (!random_below(6)) scores = op("Mul", op("Tanh", scores), number(5));
  if (!random_below(3)) scores = random_below(2) ? commuted("AddV2", scores, bias) : op("Sub", scores, bias);
  if (random_below(2)) {
    tn_tensor *lowest = number(random_below(2) ? -INFINITY : -2e38);
    scores = random_below(2) ? op("SelectV2", allowed, scores, lowest) : op("SelectV2", allowed, lowest, scores);
  }
  tn_tensor *weights = op("Softmax", scores);
  return random_below(3) ? weights : op("SelectV2", op("IsNan", weights), number(0), weights);
}

/* Gives each head its group's keys or values. */
static tn_tensor *repeated(tn_tensor *x) {
  int64_t depth = tn_tensor_shape(x).dims[3];
  int32_t times = (int32_t)(sizes.heads / sizes.groups);
  x = tn_reshape(at, x, TN_SHAPE(sizes.batch, sizes.keys, sizes.groups, 1, depth));
  x = random_below(2)
          ? op("Tile", x, integers(1, 1, 1, times, 1))
          : op("BroadcastTo", x,
               integers((int32_t)sizes.batch, (int32_t)sizes.keys, (int32_t)sizes.groups, times, (int32_t)depth));
  return tn_reshape(at, x, TN_SHAPE(sizes.batch, sizes.keys, sizes.heads, depth));
}

static tn_tensor *heads_first(tn_tensor *x) { return op("Transpose", x, integers(0, 2, 1, 3)); }

static tn_tensor *torch_scores(tn_tensor *queries, tn_tensor *keys) {
  if (random_below(2))
    return tn_op_apply(at, "BatchMatMulV2", TN_LIST(queries, heads_first(keys)), TN_ATTRS(tn_attr_bool("adj_y", true)));
  if (random_below(2)) return op("BatchMatMulV2", queries, op("Transpose", keys, integers(0, 2, 3, 1)));
  keys = op("Transpose", tn_reshape(at, heads_first(keys), TN_SHAPE(-1, sizes.keys, sizes.depth)), integers(0, 2, 1));
  keys = tn_reshape(at, keys, TN_SHAPE(sizes.batch, sizes.heads, sizes.depth, sizes.keys));
  return op("BatchMatMulV2", op("Mul", queries, number(.5)), sizes.queries > 3 ? op("Mul", keys, number(-.5)) : keys);
}

static tn_tensor *attend(tn_tensor *queries, tn_tensor *keys, tn_tensor *values, tn_tensor *const *inputs) {
  if (random_below(2)) {
    tn_tensor *scores =
        random_below(2) ? einsum("BTNH,BSNH->BNTS", queries, keys) : einsum("aecd,abcd->acbe", keys, queries);
    return einsum("BNTS,BSNH->BTNH", masked(scores, inputs), values);
  }
  tn_tensor *y = op("BatchMatMulV2", masked(torch_scores(heads_first(queries), keys), inputs), heads_first(values));
  return random_below(4) ? heads_first(y) : y;
}

static tn_tensor *grouped_attention(tn_tensor *const *inputs) {
  tn_tensor *keys = repeated(inputs[1]), *values = repeated(inputs[2]);
  return attend(inputs[0], keys, values, inputs);
}

static tn_status take_apart(tn_tensor *x, tn_tensor *parts[3]) {
  tn_tensor *axis = tn_tensor_scalar(at, TN_INT32, random_below(2) ? 2 : -1);
  tn_attrs three = TN_ATTRS(tn_attr_int("num_split", 3));
  if (!random_below(4)) return tn_op_call(at, "Split", TN_LIST(axis, x), three, 3, parts);
  int32_t third = (int32_t)(sizes.heads * sizes.depth);
  if (!random_below(3)) return tn_op_call(at, "SplitV", TN_LIST(x, integers(third, -1, third), axis), three, 3, parts);
  x = op("Transpose", tn_reshape(at, x, TN_SHAPE(sizes.batch, sizes.keys, 3, third)), integers(0, 2, 1, 3));
  if (random_below(2))
    return tn_op_call(at, "Unpack", TN_LIST(x), TN_ATTRS(tn_attr_int("num", 3), tn_attr_int("axis", -3)), 3, parts);
  for (int i = 0; i < 3; i++)
    parts[i] = op("GatherV2", x, tn_tensor_scalar(at, TN_INT32, i), tn_tensor_scalar(at, TN_INT32, 1));
  return TN_OK;
}

/* One tensor holds all three. */
static tn_tensor *split_attention(tn_tensor *const *inputs) {
  tn_tensor *parts[3];
  if (take_apart(inputs[0], parts)) return NULL;
  for (int i = 0; i < 3; i++)
    parts[i] = tn_reshape(at, parts[i], TN_SHAPE(sizes.batch, sizes.keys, sizes.heads, sizes.depth));
  return attend(parts[2], parts[0], parts[1], inputs);
}

static tn_shape mask_shape(int64_t dims[4]) {
  const int64_t whole[] = {sizes.batch, sizes.heads, sizes.queries, sizes.keys};
  for (int i = 0; i < 4; i++) dims[i] = random_below(3) ? whole[i] : 1;
  int rank = (int)one_of(1, 2, 4, 4);
  return (tn_shape){rank, dims + 4 - rank};
}

static void one_attention(void) {
  sizes.batch = from_to(1, 2);
  sizes.groups = from_to(1, 2);
  sizes.heads = sizes.groups * from_to(1, 3);
  sizes.queries = one_of(1, 2, 3, 4, 19, 101);
  sizes.keys = one_of(1, 2, 5, 16, 70, 300);
  sizes.depth = one_of(1, 3, 16, 21);
  sizes.width = one_of(1, 5, 32, 70);
  bool is_split = !random_below(3);
  if (is_split) sizes.keys = sizes.queries;
  int64_t dims[4];
  tn_tensor *inputs[5];
  inputs[0] = small_integers(TN_FLOAT32, is_split ? TN_SHAPE(sizes.batch, sizes.keys, 3 * sizes.heads * sizes.depth)
                                                  : TN_SHAPE(sizes.batch, sizes.queries, sizes.heads, sizes.depth));
  inputs[1] = small_integers(TN_FLOAT32, TN_SHAPE(sizes.batch, sizes.keys, sizes.groups, sizes.depth));
  inputs[2] = small_integers(TN_FLOAT32, TN_SHAPE(sizes.batch, sizes.keys, sizes.groups, sizes.width));
  inputs[3] = small_integers(TN_FLOAT32, mask_shape(dims));
  inputs[4] = random_tensor(TN_BOOL, mask_shape(dims), 0, 2);
  size_t odd = random_below(10);
  if (odd < 4) inputs[odd] = spoiled(inputs[odd]);
  outcome got = run_both_ways(is_split ? split_attention : grouped_attention, (tn_list){5, inputs});
  assert_close(got.planned, got.eager, 2e-5);
  if (sizes.depth > 1 && sizes.width > 1) cr_assert_str_eq(got.steps, "_Attention ");
}

Test(transformers, attention_is_one_step) { for_each_level(80, one_attention); }

static tn_tensor *plain_attention(tn_tensor *const *inputs) {
  return op("MatMul", op("Softmax", op("MatMul", inputs[0], inputs[0])), inputs[0]);
}

static bool wants_softmax(const char *op_type, const char *name, void *user) {
  (void)name;
  (void)user;
  return strcmp(op_type, "Softmax") == 0;
}

Test(transformers, a_callback_still_sees_the_scores_that_it_wants) {
  tn_tensor *x = small_integers(TN_FLOAT32, TN_SHAPE(4, 4));
  outcome fused = run_both_ways(plain_attention, TN_LIST(x)), seen = {0};
  cr_assert_str_eq(fused.steps, "_Attention ");
  tn_graph *graph = tn_graph_trace(s, "body", run_model, &(model){plain_attention}, TN_LIST(x), 1);
  tn_callback callback = TN_CALLBACK_INIT;
  callback.wants = wants_softmax;
  callback.after = note_step;
  callback.user = &seen;
  tn_watcher *watcher = tn_callback_add(s, &callback);
  assert_close(tn_graph_apply(s, graph, TN_LIST(x)), fused.eager, 1e-6);
  assert_ok(tn_callback_remove(s, watcher));
  cr_assert_str_eq(seen.steps, "Softmax ");
}

static tn_status run_block(tn_scope *scope, tn_list inputs, tn_tensor **outputs, void *user) {
  (void)user;
  at = scope;
  seed_random(1);
  norm_axis = -1;
  tn_tensor *y = tn_reshape(at, plain_attention(inputs.items), TN_SHAPE(1, 4, 4));
  tn_tensor *row = tn_tensor_copy(at, TN_FLOAT32, TN_SHAPE(4), (float[]){1, 2, -1, 3});
  y = einsum("abc,cd->abd", norm((tn_tensor *[]){y, row, row}), inputs.items[0]);
  outputs[0] = gated(&y);
  return TN_OK;
}

static tn_tensor *block_input(void) {
  return tn_tensor_copy(s, TN_FLOAT32, TN_SHAPE(4, 4), (float[]){1, 0, -1, 0, 0, 2, 1, 0, 1, 1, 0, -1, 0, -1, 0, 1});
}

static double block_results[16];

static tn_status run_planned_block(void) {
  tn_tensor *x = block_input(),
            *y = tn_graph_apply(s, tn_graph_trace(s, "block", run_block, NULL, TN_LIST(x), 1), TN_LIST(x));
  if (!y) return tn_error_code(s);
  for (size_t i = 0; i < COUNT_OF(block_results); i++)
    cr_assert_float_eq(tn_tensor_number(y, i), block_results[i], 1e-4);
  return TN_OK;
}

Test(transformers, survive_any_failed_allocation) {
  tn_tensor *eager;
  run_block(s, TN_LIST(block_input()), &eager, NULL);
  for (size_t i = 0; i < COUNT_OF(block_results); i++) block_results[i] = tn_tensor_number(eager, i);
  cr_assert_gt(fail_each_allocation(run_planned_block), 0);
}
