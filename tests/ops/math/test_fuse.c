#include "executor/op/call.h"
#include "executor/run/dispatch.h"
#include "tests/ops/math/shared.h"
#include <stdio.h>

TENON_SUITE(fuse);

static char steps[4096];

static tn_status note_step(const tn_event *event, void *user) {
  (void)user;
  const char *op_type = tn_event_op_type(event);
  size_t used = strlen(steps);
  if (strcmp(op_type, "Const") != 0 && strcmp(op_type, "Placeholder") != 0)
    snprintf(steps + used, sizeof steps - used, "%s:%s ", tn_event_name(event), op_type);
  return TN_OK;
}

static void watch_plans(void) {
  tn_callback watcher = TN_CALLBACK_INIT;
  watcher.flags = TN_CALLBACK_AS_PLANNED;
  watcher.after = note_step;
  assert_made(tn_callback_add(s, &watcher));
}

/* Runs a body as a graph and op by op, which must agree; `steps` then lists what the plan ran. */
static void compare(tn_body body, void *user, tn_list inputs, size_t output_count) {
  tn_tensor *expected[2], *got[2];
  assert_ok(body(s, inputs, expected, user));
  tn_graph *graph = tn_graph_trace(s, "body", body, user, inputs, output_count);
  steps[0] = 0;
  assert_ok(tn_graph_call(s, graph, inputs, output_count, got));
  for (size_t i = 0; i < output_count; i++) assert_identical(got[i], expected[i], "the graph's output");
}

enum { MOST_OPS = 40, MOST_INPUTS = 20 };

typedef struct recipe {
  size_t count;
  struct {
    size_t kind, operands[3];
  } ops[MOST_OPS];
  size_t second_output;
} recipe;

static const char *const unary[] = {"Tanh", "Sigmoid", "Relu", "Neg",      "LeakyRelu",
                                    "Erf",  "Sin",     "Abs",  "Softplus", "Tan"};
static const char *const binary[] = {"AddV2",   "Sub", "Mul", "Maximum", "RealDiv", "Pow", "SquaredDifference",
                                     "FloorMod"};

static tn_status follow_recipe(tn_scope *scope, tn_list inputs, tn_tensor **outputs, void *user) {
  const recipe *plan = user;
  tn_tensor *values[MOST_INPUTS + MOST_OPS] = {0};
  size_t count = inputs.count;
  memcpy(values, inputs.items, count * sizeof *values);
  for (size_t i = 0; i < plan->count; i++) {
    const size_t *operands = plan->ops[i].operands, kind = plan->ops[i].kind;
    tn_tensor *x = values[operands[0]], *y = values[operands[1]], *z = values[operands[2]], *result;
    if (kind < COUNT_OF(unary)) {
      result = tn_op_apply(scope, unary[kind], TN_LIST(x), TN_NO_ATTRS);
    } else if (kind < COUNT_OF(unary) + 2 * COUNT_OF(binary)) {
      result = tn_op_apply(scope, binary[(kind - COUNT_OF(unary)) / 2], TN_LIST(x, y), TN_NO_ATTRS);
    } else if (kind % 2) {
      result = tn_select(scope, tn_less(scope, y, x), x, z);
    } else {
      result = tn_op_apply(scope, "AddN", TN_LIST(x, tn_exp(scope, x), x, tn_relu(scope, x)), TN_NO_ATTRS);
    }
    values[count++] = result;
  }
  outputs[0] = values[count - 1];
  outputs[1] = values[plan->second_output];
  return TN_OK;
}

static void check_random_trees(void) {
  watch_plans();
  int fused = 0;
  for (int round = 0; round < 100; round++) {
    int64_t dims[2][5];
    tn_shape shape = round ? random_shape(dims[0], 6000) : TN_SHAPE(3, 9000, 3);
    while (tn_tensor_count(tn_tensor_spec(s, TN_FLOAT32, shape, NULL)) < 200) shape = random_shape(dims[0], 6000);
    tn_tensor *inputs[MOST_INPUTS];
    size_t input_count = 1 + random_below(round % 4 ? 4 : MOST_INPUTS);
    for (size_t i = 0; i < input_count; i++)
      inputs[i] = random_tensor(TN_FLOAT32, i + 1 < input_count ? random_part(shape, dims[1]) : shape, -2, 2);
    recipe plan = {.count = 2 + random_below(round % 4 ? 8 : MOST_OPS - 2)};
    for (size_t i = 0; i < plan.count; i++) {
      plan.ops[i].kind = random_below(COUNT_OF(unary) + 2 * COUNT_OF(binary) + 4);
      for (size_t j = 0; j < 3; j++)
        plan.ops[i].operands[j] = random_below(random_below(2) ? input_count : input_count + i);
      if (random_below(8)) plan.ops[i].operands[0] = input_count + i - 1;
    }
    plan.second_output = random_below(input_count + plan.count);
    compare(follow_recipe, &plan, (tn_list){input_count, inputs}, 2);
    fused += strstr(steps, "_FusedElementwise") != NULL;
    tn_scope_reset(s);
  }
  cr_assert_gt(fused, 50);
}

Test(fuse, random_trees_give_the_same_bits) { on_each_context(check_random_trees); }

/* y * sigmoid(y), for y = x + sqrt(bias). */
static tn_status swish(tn_scope *scope, tn_list inputs, tn_tensor **outputs, void *user) {
  (void)user;
  tn_tensor *y = tn_op_apply(scope, "BiasAdd", TN_LIST(inputs.items[0], tn_sqrt(scope, inputs.items[1])), TN_NO_ATTRS);
  outputs[0] = tn_multiply(scope, y, tn_sigmoid(scope, y));
  return TN_OK;
}

static void compare_swish(int64_t rows, int64_t channels) {
  compare(swish, NULL,
          TN_LIST(random_tensor(TN_FLOAT32, TN_SHAPE(rows, channels), -2, 2),
                  random_tensor(TN_FLOAT32, TN_SHAPE(channels), 0, 2)),
          1);
}

Test(fuse, runs_under_the_last_name_and_leaves_out_what_is_broadcast) {
  watch_plans();
  compare_swish(4, 300);
  cr_assert_str_eq(steps, "Sqrt:Sqrt Mul:_FusedElementwise ");
  compare_swish(2, 2);
  cr_assert_str_eq(steps, "Sqrt:Sqrt BiasAdd:BiasAdd Mul:_Swish ");
}

static bool wants_sigmoid(const char *op_type, const char *name, void *user) {
  (void)name;
  (void)user;
  return !strcmp(op_type, "Sigmoid");
}

Test(fuse, a_wanted_node_stays) {
  tn_callback watcher = TN_CALLBACK_INIT;
  watcher.wants = wants_sigmoid;
  watcher.after = note_step;
  assert_made(tn_callback_add(s, &watcher));
  compare_swish(4, 300);
  cr_assert_str_eq(steps, "Sigmoid:Sigmoid ");
}

static tn_status add_rows(tn_scope *scope, tn_list inputs, tn_tensor **outputs, void *user) {
  (void)user;
  tn_tensor *sum = tn_op_apply(scope, "BiasAdd", inputs, TN_ATTRS(tn_attr_string("data_format", "NCHW")));
  outputs[0] = tn_op_apply(scope, "Select",
                           TN_LIST(tn_less(scope, inputs.items[1], floats(0)), tn_exp(scope, sum), sum), TN_NO_ATTRS);
  return TN_OK;
}

Test(fuse, ops_that_broadcast_along_other_axes_keep_their_rule) {
  compare(add_rows, NULL,
          TN_LIST(random_tensor(TN_FLOAT32, TN_SHAPE(8, 8, 8), -2, 2), random_tensor(TN_FLOAT32, TN_SHAPE(8), -2, 2)),
          1);
}

static tn_tensor *issue_fused(tn_list inputs, tn_shape fields) {
  static const double constants[2] = {0};
  return tn_apply_literal(s, "_FusedElementwise", inputs,
                          TN_ATTRS(tn_attr_ints("steps", fields),
                                   tn_attr_list("constants", TN_ATTR_FLOAT, (size_t)fields.rank / 4, constants)));
}

Test(fuse, a_malformed_program_is_refused) {
  enum { ABS = 0 };
  tn_tensor *x = floats(-1, 2);
  assert_same(issue_fused(TN_LIST(x), TN_SHAPE(ABS, 0, 0, 0)), floats(1, 2));
  assert_error(!issue_fused(TN_LIST(x), TN_SHAPE(ABS, 0, 0)), "3 numbers");
  assert_error(!issue_fused(TN_LIST(x), TN_SHAPE(1000, 0, 0, 0)), "step 0");
  assert_error(!issue_fused(TN_LIST(x), TN_SHAPE(ABS, 0, 0, 0, ABS, 2, 0, 0)), "step 1");
  assert_error(!issue_fused(TN_LIST(ints(1)), TN_SHAPE(ABS, 0, 0, 0)), "step 0");
  assert_error(!issue_fused(TN_LIST(floats(1), x), TN_SHAPE(ABS, 0, 0, 0)), "every value");
}

static tn_status plan_swish(void) {
  tn_list inputs = TN_LIST(zeros(100, 3), zeros(3));
  tn_tensor *y = tn_graph_apply(s, tn_graph_trace(s, "swish", swish, NULL, inputs, 1), inputs);
  if (!y) return tn_error_code(s);
  cr_assert_eq(tn_tensor_number(y, 299), 0);
  return TN_OK;
}

Test(fuse, survives_failed_allocations) { cr_assert_gt(fail_each_allocation(plan_swish), 0); }
