/* Registering ops and issuing them by name. */
#include "tests/support/support.h"
#include <stdatomic.h>

TENON_SUITE(op);

static void count_call(void *counter) { ++*(int *)counter; }

static tn_status check_scale(tn_call *call) {
  double *factor = tn_call_params(call, sizeof *factor);
  if (!factor) return tn_call_status(call);
  *factor = tn_call_attr(call, "factor")->as.real * (tn_call_attr(call, "sign")->as.string.bytes[0] == '-' ? -1 : 1);
  return tn_call_set_shape(call, 0, tn_tensor_shape(tn_call_inputs(call).items[0]));
}

static tn_status run_scale(tn_call *call) {
  const tn_tensor *x = tn_call_inputs(call).items[0];
  float *y = tn_call_output(call, 0);
  for (size_t i = 0; i < tn_tensor_count(x); i++)
    y[i] = (float)(tn_tensor_number(x, i) * *(double *)tn_call_params(call, 0));
  return TN_OK;
}

static tn_op_def scale_def(void) {
  return (tn_op_def){.size = sizeof(tn_op_def),
                     .name = "Scale",
                     .inputs = "x: T",
                     .outputs = "y: float32",
                     .attrs = "T: {floats, int32}, factor: float = 2, sign: {'+', '-'} = '+', tags: list(int) = [1, 2]",
                     .flags = TN_OP_BORROWS,
                     .check = check_scale,
                     .kernel = run_scale};
}

static tn_status add_op(tn_op_def def) {
  def.size = sizeof def;
  return tn_op_register(s, &def);
}

static tn_status scale_twice(tn_scope *t, tn_list inputs, tn_tensor **outputs, void *user) {
  (void)user;
  tn_tensor *once = tn_op_apply(t, "Scale", inputs, TN_ATTRS(tn_attr_string("sign", "-")));
  outputs[0] = tn_op_apply(t, "Scale", TN_LIST(once), TN_ATTRS(tn_attr_float("factor", 10)));
  return TN_OK;
}

Test(op, a_users_op_runs_eagerly_and_in_a_graph) {
  assert_ok(add_op(scale_def()));
  tn_tensor *x = tensor_of(TN_INT32, TN_SHAPE(2), 1, 2);
  assert_same(tn_op_apply(s, "Scale", TN_LIST(x), TN_NO_ATTRS), tensor_of(TN_FLOAT32, TN_SHAPE(2), 2, 4));
  tn_graph *graph =
      tn_graph_trace(s, "f", scale_twice, NULL, TN_LIST(tn_tensor_spec(s, TN_INT32, TN_SHAPE(-1), "x")), 1);
  assert_shape(tn_graph_outputs(graph).items[0].spec, "[?]");
  assert_same(tn_graph_apply(s, graph, TN_LIST(x)), tensor_of(TN_FLOAT32, TN_SHAPE(2), -20, -40));
  tn_attrs attrs = tn_node_attrs(tn_graph_find(graph, "Scale"));
  cr_assert_eq(tn_attrs_find(attrs, "T")->as.type, TN_INT32);
  cr_assert_eq(tn_attrs_find(attrs, "tags")->as.integers[1], 2);
  cr_assert_str_eq(tn_op_find(context, "Scale")->outputs, "y: float32");
}

Test(op, a_use_is_held_against_the_declarations) {
  assert_ok(add_op(scale_def()));
  tn_list x = TN_LIST(tn_tensor_scalar(s, TN_FLOAT32, 1));
  assert_error(!tn_op_apply(s, "Scael", x, TN_NO_ATTRS), "'Scael'", "'Scale'");
  assert_error(!tn_op_apply(s, "Scale", TN_NO_TENSORS, TN_NO_ATTRS), "Scale", "1 input", "not 0");
  assert_error(!tn_op_apply(s, "Scale", TN_LIST(tn_tensor_string(s, "")), TN_NO_ATTRS), "'x'", "string", "int32");
  assert_error(!tn_op_apply(s, "Scale", x, TN_ATTRS(tn_attr_float("facter", 1))), "'facter'", "'factor'");
  assert_error(!tn_op_apply(s, "Scale", x, TN_ATTRS(tn_attr_int("factor", 1))), "'factor'", "must be float");
  assert_error(!tn_op_apply(s, "Scale", x, TN_ATTRS(tn_attr_string("sign", "*"))), "'*'", "'+' or '-'");
  assert_error(!tn_op_apply(s, "Scale", x, TN_ATTRS(tn_attr_type("T", TN_INT32))), "float32", "'T'");
  assert_made(tn_op_apply(s, "Scale", x, TN_ATTRS(tn_attr_int("_note", 1))));
  tn_tensor *two[2];
  assert_error(tn_op_call(s, "Scale", x, TN_NO_ATTRS, 2, two), "1 output");
  cr_assert_null(two[0]);
  assert_error(!tn_op_apply(s, "EnsureShape", x, TN_NO_ATTRS), "'shape' is missing");
  assert_error(!tn_add(s, x.items[0], tn_tensor_scalar(s, TN_INT32, 1)), "int32", "float32");
  assert_error(!tn_add(s, x.items[0], tn_tensor_spec(s, TN_FLOAT32, TN_SCALAR, NULL)), "spec");
}

Test(op, a_bad_definition_is_refused_and_its_user_data_released) {
  static const char *const faults[][4] = {
      {"x: T", NULL, NULL, "'T'"},
      {"x float32", NULL, NULL, "':'"},
      {NULL, NULL, "a: integer", "'integer'"},
      {NULL, NULL, "a: int = x", "a number"},
      {NULL, NULL, "a: {float}", "'float'"},
      {NULL, NULL, "a: list(int) = [1, 2", "']'"},
      {NULL, "y: N * int32", "N: float", "int attr"},
  };
  int released = 0, count = 0;
  for (; count < (int)(sizeof faults / sizeof *faults); count++) {
    const char *const *fault = faults[count];
    assert_error(add_op((tn_op_def){.name = "Bad",
                                    .inputs = fault[0],
                                    .outputs = fault[1],
                                    .attrs = fault[2],
                                    .user = &released,
                                    .destroy = count_call}),
                 "'Bad'", fault[3]);
  }
  assert_error(add_op((tn_op_def){.name = "AddV2", .user = &released, .destroy = count_call}), "already");
  assert_ok(add_op((tn_op_def){.name = "Bad", .user = &released, .destroy = count_call}));
  cr_assert_eq(released, count + 1);
  open_context();
  cr_assert_eq(released, count + 2);
}

static tn_status run_silently_failing(tn_call *call) {
  (void)call;
  return TN_IO_ERROR;
}
static tn_status run_nothing(tn_call *call) {
  (void)call;
  return TN_OK;
}
static tn_status run_wrong_type(tn_call *call) {
  return tn_call_set_output(call, 0, tn_tensor_string(tn_call_scope(call), ""));
}
static tn_status run_itself(tn_call *call) {
  return tn_call_set_output(call, 0, tn_op_apply(tn_call_scope(call), "Endless", TN_NO_TENSORS, TN_NO_ATTRS));
}

Test(op, a_faulty_kernel_is_an_error) {
  assert_ok(add_op((tn_op_def){.name = "Silent", .outputs = "y: int32", .kernel = run_silently_failing}));
  assert_ok(add_op((tn_op_def){.name = "Lazy", .outputs = "y: int32", .kernel = run_nothing}));
  assert_ok(add_op((tn_op_def){.name = "Wrong", .outputs = "y: int32", .kernel = run_wrong_type}));
  assert_ok(add_op((tn_op_def){.name = "Endless", .outputs = "y: int32", .kernel = run_itself}));
  assert_error(!tn_op_apply(s, "Silent", TN_NO_TENSORS, TN_NO_ATTRS), "Silent", "no message");
  cr_assert_eq(tn_error_code(s), TN_IO_ERROR);
  assert_error(!tn_op_apply(s, "Lazy", TN_NO_TENSORS, TN_NO_ATTRS), "did not give");
  assert_error(!tn_op_apply(s, "Wrong", TN_NO_TENSORS, TN_NO_ATTRS), "int32", "string");
  assert_error(!tn_op_apply(s, "Endless", TN_NO_TENSORS, TN_NO_ATTRS), "max_call_depth");
}

enum { ITEMS = 10007 };

typedef struct tally {
  tn_call *call;
  atomic_int visits[ITEMS], inner, faults;
} tally;

static void count_inner(size_t begin, size_t end, size_t thread, void *user) {
  (void)thread;
  ((tally *)user)->inner += (int)(end - begin);
}

static void visit(size_t begin, size_t end, size_t thread, void *user) {
  tally *t = user;
  t->faults += thread >= 3 || end - begin < 100;
  for (size_t i = begin; i < end; i++) t->visits[i]++;
  tn_call_parallel(t->call, end - begin, 1, count_inner, t);
}

static tn_status run_visits(tn_call *call) {
  tally *t = tn_call_user(call);
  t->call = call;
  tn_call_parallel(call, ITEMS, 100, visit, t);
  return TN_OK;
}

Test(op, threads_visit_each_item_once_and_may_nest) {
  static tally t;
  reopen_context((tn_context_options){.threads = 3});
  assert_ok(add_op((tn_op_def){.name = "Visit", .kernel = run_visits, .user = &t}));
  for (int i = 0; i < 50; i++) assert_ok(tn_op_call(s, "Visit", TN_NO_TENSORS, TN_NO_ATTRS, 0, NULL));
  for (int i = 0; i < ITEMS; i++) t.faults += t.visits[i] != 50;
  cr_assert_eq(t.faults, 0);
  cr_assert_eq(t.inner, 50 * ITEMS);
}

static tn_status register_and_run(void) {
  tn_status status = tn_op_find(context, "Scale") ? TN_OK : add_op(scale_def());
  tn_tensor *y = NULL;
  if (!status) scale_twice(s, TN_LIST(tn_tensor_scalar(s, TN_INT32, 1)), &y, NULL);
  if (!y) return tn_error_code(s);
  cr_assert_eq(tn_tensor_number(y, 0), -20);
  return TN_OK;
}

Test(op, survives_each_failed_allocation) { cr_assert_gt(fail_each_allocation(register_and_run), 0); }
