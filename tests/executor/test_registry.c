#include "tests/support/support.h"

#include "executor/op/registry.h"
#include <stdio.h>

TENON_SUITE(registry);

static tn_tensor *number(double value) { return tn_tensor_scalar(s, TN_FLOAT32, value); }
static void count_call(void *counter) { ++*(int *)counter; }

static tn_status give_user_number(tn_call *call) {
  *(float *)tn_call_output(call, 0) = (float)*(int *)tn_call_user(call);
  return TN_OK;
}

#define NUMBER_OP(name, ...)                                                                                           \
  TN_OP_ROW(0, name, NULL, "y: float32", NULL, tn_check_scalars, give_user_number, __VA_ARGS__)

static tn_value call_copies(tn_scope *s, tn_values arguments, void *user) {
  (void)user;
  tn_tensor *x = tn_value_as_tensor(arguments.items[0]);
  tn_tensor *square = tn_op_apply(s, "MyMul", TN_LIST(x, x), TN_NO_ATTRS);
  return tn_op_apply(s, "MySub", TN_LIST(square, x), TN_NO_ATTRS);
}

Test(registry, any_row_can_be_registered_under_another_name) {
  int destroyed = 0;
  assert_ok(tn_op_register(s, &(tn_op_def)NUMBER_OP("Own", .user = &destroyed, .destroy = count_call)));
  for (size_t i = 0, count = context->ops.count; i < count; i++) {
    tn_op_def copy = *tn_op_at(context, i);
    char name[80];
    snprintf(name, sizeof name, "My%s", copy.name);
    copy.name = name;
    assert_ok(tn_op_register(s, &copy));
  }
  assert_same(call_copies(s, TN_VALUES(number(3)), NULL), number(6));
  tn_function *traced = tn_function_new(s, "copies", TN_NAMES("x"), call_copies, NULL, NULL, NULL);
  assert_same(tn_function_apply(s, traced, TN_LIST(number(4))), number(12));
  open_context();
  cr_assert_eq(destroyed, 1);
}

static tn_status give_seven(tn_call *call) {
  *(float *)tn_call_output(call, 0) = 7;
  return TN_OK;
}

Test(registry, a_copy_with_another_kernel_is_not_taken_for_the_original) {
  tn_op_def copy = *tn_op_find(context, "Sub");
  copy.name = "MySub";
  copy.check = tn_check_like_input;
  copy.kernel = give_seven;
  copy.flags = TN_OP_BORROWS;
  assert_ok(tn_op_register(s, &copy));
  copy = *tn_op_find(context, "Mul");
  copy.name = "MyMul";
  copy.kernel = give_seven;
  assert_ok(tn_op_register(s, &copy));
  cr_assert_eq(tn_op_find(context, "MyMul")->flags, TN_OP_BORROWS);
  tn_function *traced = tn_function_new(s, "copies", TN_NAMES("x"), call_copies, NULL, NULL, NULL);
  assert_same(tn_function_apply(s, traced, TN_LIST(number(4))), number(7));
}

Test(registry, a_program_replaces_a_built_in_op_that_is_newer_than_the_first_release) {
  static int one = 1, two = 2;
  static const tn_op_def later = NUMBER_OP("Later", .user = &one);
  assert_ok(tn_op_register_all(s, &later, 1));
  size_t count = context->ops.count;
  tn_op_def own = NUMBER_OP("Later", .user = &two);
  assert_ok(tn_op_register(s, &own));
  assert_same(tn_op_apply(s, "Later", TN_NO_TENSORS, TN_NO_ATTRS), number(2));
  cr_assert(tn_op_at(context, count - 1)->user == &two && !tn_op_at(context, count));
  cr_assert_eq(tn_registry_literal(s, "Later")->def.user, &one);
  assert_error(tn_op_register(s, &own), "'Later'", "already");
  const char *const kept[] = {"Abs", "MatMul", "ZerosLike", "_FusedProduct"};
  for (size_t i = 0; i < TN_COUNT_OF(kept); i++) {
    own.name = kept[i];
    assert_error(tn_op_register(s, &own), kept[i], "already");
  }
}

Test(registry, a_table_stops_at_a_bad_row_and_loses_no_user_data) {
  int destroyed = 0;
  const tn_op_def rows[] = {NUMBER_OP("First", .user = &destroyed, .destroy = count_call),
                            NUMBER_OP("Abs", .user = &destroyed, .destroy = count_call),
                            NUMBER_OP("Last", .user = &destroyed, .destroy = count_call)};
  assert_error(tn_op_register_rows(s, rows, TN_COUNT_OF(rows)), "'Abs'");
  cr_assert(destroyed == 2 && tn_op_find(context, "First") && !tn_op_find(context, "Last"));
  open_context();
  cr_assert_eq(destroyed, 3);
}
