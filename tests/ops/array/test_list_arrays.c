#include "tests/ops/array/helpers.h"
#include <stdio.h>
#include <tenon/kit.h>

TENON_SUITE(list_arrays);

#define INTS_ATTR tn_attr_type("dtype", TN_INT32)
#define FLOW tn_tensor_scalar(s, TN_FLOAT32, 0)

static const char *version = "V3";

static const char *op(const char *verb) {
  static char name[40];
  snprintf(name, sizeof name, "TensorArray%s%s", verb, version);
  return name;
}

static tn_tensor *array_with(int32_t size, tn_attr attr) {
  tn_tensor *handle = NULL;
  return tn_op_call(s, op(""), TN_LIST(INT(size)), TN_ATTRS(INTS_ATTR, attr), 1, &handle) ? NULL : handle;
}

static tn_tensor *growing(void) { return array_with(0, tn_attr_bool("dynamic_size", true)); }
static tn_tensor *put(tn_tensor *a, int32_t i, tn_tensor *item) { return APPLY(op("Write"), a, INT(i), item, FLOW); }
static tn_tensor *get(tn_tensor *a, int32_t i) { return APPLY_WITH(op("Read"), TN_ATTRS(INTS_ATTR), a, INT(i), FLOW); }

static tn_status use_each_op(void) {
  tn_tensor *rows = INTS(TN_SHAPE(3, 1), 1, 2, 3), *a = growing(), *b = growing(), *joined[2];
  if (!APPLY(op("Scatter"), a, INTS(TN_SHAPE(3), 2, 0, 3), rows, FLOW) || !put(a, 1, INTS(TN_SHAPE(1), 9)) ||
      !APPLY(op("Split"), b, rows, tensor_of(TN_INT64, TN_SHAPE(2), 1, 2), FLOW))
    return tn_error_code(s);
  tn_tensor *size = APPLY(op("Size"), a, FLOW), *last = get(a, 3);
  tn_tensor *gathered = APPLY_WITH(op("Gather"), TN_ATTRS(INTS_ATTR), a, INTS(TN_SHAPE(3), 0, 1, 2), FLOW);
  if (!size || !last || !gathered) return tn_error_code(s);
  TN_TRY(tn_op_call(s, op("Concat"), TN_LIST(b, FLOW), TN_ATTRS(INTS_ATTR), 2, joined));
  cr_assert_eq(tn_tensor_number(size, 0), 4);
  cr_assert_eq(tn_tensor_number(last, 0), 3);
  cr_assert_arr_eq(tn_tensor_data(gathered), ((int32_t[]){2, 9, 1}), 3 * sizeof(int32_t));
  cr_assert_arr_eq(tn_tensor_data(joined[0]), ((int32_t[]){1, 2, 3}), 3 * sizeof(int32_t));
  cr_assert_arr_eq(tn_tensor_data(joined[1]), ((int64_t[]){1, 2}), 2 * sizeof(int64_t));
  return tn_op_call(s, op("Close"), TN_LIST(a), TN_NO_ATTRS, 0, NULL);
}

Test(list_arrays, each_version_stores_and_gives_items) {
  static const char *const versions[] = {"", "V2", "V3"};
  for (size_t i = 0; i < 3; i++) {
    version = versions[i];
    assert_ok(use_each_op());
  }
  tn_tensor *a = growing(), *rows = INTS(TN_SHAPE(2, 1), 4, 5);
  assert_made(APPLY("TensorArrayUnpack", a, rows, FLOW));
  assert_same(APPLY_WITH("TensorArrayPack", TN_ATTRS(INTS_ATTR), a, FLOW), rows);
}

Test(list_arrays, survives_each_failed_allocation) { cr_assert_gt(fail_each_allocation(use_each_op), 0); }

Test(list_arrays, an_item_is_written_once_and_read_once) {
  tn_tensor *a = array_with(2, tn_attr_shape("element_shape", TN_SCALAR));
  assert_made(put(a, 0, INT(7)));
  assert_error(!put(a, 0, INT(8)), "already been written");
  assert_error(!put(a, 2, INT(8)), "out of range");
  assert_error(!put(a, 1, INTS(TN_SHAPE(1), 8)), "does not fit");
  assert_same(get(a, 0), INT(7));
  assert_error(!get(a, 0), "clear_after_read");
  assert_same(get(a, 1), INT(0));
  assert_ok(tn_op_call(s, op("Close"), TN_LIST(a), TN_NO_ATTRS, 0, NULL));
  assert_error(!get(a, 1), "closed");

  tn_tensor *kept = array_with(2, tn_attr_bool("clear_after_read", false));
  assert_made(put(kept, 0, INT(7)));
  for (int i = 0; i < 2; i++) assert_same(get(kept, 0), INT(7));
  assert_error(!get(kept, 1), "not been written");
}

static tn_tensor *gradient_of(tn_tensor *a, const char *source) {
  tn_tensor *handle = NULL;
  tn_attrs attrs = TN_ATTRS(tn_attr_string("source", source));
  return tn_op_call(s, "TensorArrayGradV3", TN_LIST(a, FLOW), attrs, 1, &handle) ? NULL : handle;
}

static tn_status sum_gradients(void) {
  tn_tensor *a = growing(), *item = INTS(TN_SHAPE(2), 1, 2);
  if (!put(a, 0, item) || !put(gradient_of(a, "g"), 0, item) || !put(gradient_of(a, "g"), 0, item))
    return tn_error_code(s);
  tn_tensor *sum = get(gradient_of(a, "g"), 0), *zeros = get(gradient_of(a, "other"), 0);
  if (!sum || !zeros) return tn_error_code(s);
  cr_assert_arr_eq(tn_tensor_data(sum), ((int32_t[]){2, 4}), 2 * sizeof(int32_t));
  cr_assert_arr_eq(tn_tensor_data(zeros), ((int32_t[]){0, 0}), 2 * sizeof(int32_t));
  return TN_OK;
}

Test(list_arrays, each_gradient_sums_what_is_written_to_it) { cr_assert_gt(fail_each_allocation(sum_gradients), 0); }

Test(list_arrays, a_stack_gives_back_the_last_first) {
  tn_attrs type = TN_ATTRS(tn_attr_type("elem_type", TN_INT32));
  tn_tensor *stack = APPLY_WITH("StackV2", type, INT(2));
  for (int i = 0; i < 2; i++) assert_same(APPLY("StackPushV2", stack, INT(i)), INT(i));
  assert_error(!APPLY("StackPushV2", stack, INT(2)), "full");
  for (int i = 2; i-- > 0;) assert_same(APPLY_WITH("StackPopV2", type, stack), INT(i));
  assert_error(!APPLY_WITH("StackPopV2", type, stack), "empty");
  assert_ok(tn_op_call(s, "StackCloseV2", TN_LIST(stack), TN_NO_ATTRS, 0, NULL));
  assert_error(!APPLY("StackPushV2", stack, INT(2)), "closed");
}
