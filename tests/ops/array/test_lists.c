#include "tests/ops/array/helpers.h"
#include <string.h>

TENON_SUITE(lists);

#define OF_INTS TN_ATTRS(tn_attr_type("element_dtype", TN_INT32))
#define ANY_ITEM INT(-1)
#define SCALAR_ITEM tn_tensor_copy(s, TN_INT32, TN_SHAPE(0), NULL)

static tn_tensor *empty(void) { return APPLY_WITH("EmptyTensorList", OF_INTS, ANY_ITEM, INT(-1)); }
static tn_tensor *reserve(tn_tensor *shape, int32_t count) {
  return APPLY_WITH("TensorListReserve", OF_INTS, shape, INT(count));
}
static tn_tensor *unstack(tn_tensor *rows) { return APPLY("TensorListFromTensor", rows, ANY_ITEM); }
static tn_tensor *push(tn_tensor *list, tn_tensor *item) { return APPLY("TensorListPushBack", list, item); }
static tn_tensor *set(tn_tensor *list, int32_t index, tn_tensor *item) {
  return APPLY("TensorListSetItem", list, INT(index), item);
}
static tn_tensor *get(tn_tensor *list, int32_t index) {
  return APPLY_WITH("TensorListGetItem", OF_INTS, list, INT(index), ANY_ITEM);
}
static tn_tensor *stack(tn_tensor *list) { return APPLY_WITH("TensorListStack", OF_INTS, list, ANY_ITEM); }

Test(lists, unset_items_are_zeros_of_the_shape_that_the_others_have) {
  tn_tensor *item = INTS(TN_SHAPE(2), 5, 6), *list = set(reserve(ANY_ITEM, 3), 1, item);
  assert_same(stack(list), INTS(TN_SHAPE(3, 2), 0, 0, 5, 6, 0, 0));
  assert_same(get(list, 2), INTS(TN_SHAPE(2), 0, 0));
  assert_same(APPLY_WITH("TensorListGather", OF_INTS, list, INTS(TN_SHAPE(2), 1, 0), ANY_ITEM),
              INTS(TN_SHAPE(2, 2), 5, 6, 0, 0));
  assert_same(APPLY("TensorListLength", list), INT(3));
  assert_error(!stack(reserve(ANY_ITEM, 3)), "only known as [...]");
  assert_shape(stack(reserve(VECTOR(4), 0)), "[0, 4]");
}

Test(lists, element_shape) {
  tn_attrs as_int64 = TN_ATTRS(tn_attr_type("shape_type", TN_INT64));
  tn_tensor *list = reserve(VECTOR(-1, 2), 1);
  assert_same(APPLY_WITH("TensorListElementShape", as_int64, list), VECTOR(-1, 2));
  assert_same(APPLY_WITH("TensorListElementShape", as_int64, empty()), tn_tensor_scalar(s, TN_INT64, -1));
  assert_shape(APPLY_WITH("TensorListStack", OF_INTS, list, INTS(TN_SHAPE(2), 3, -1)), "[1, 3, 2]");
  assert_error(!push(list, counting(TN_SHAPE(2, 3))), "[2, 3]", "[?, 2]");
  assert_error(!reserve(INT(2), 1), "must be -1");
}

Test(lists, refusals) {
  tn_tensor *list = unstack(counting(TN_SHAPE(2)));
  assert_error(!get(list, 2), "index 2", "2 items");
  assert_error(!get(list, -1), "index is -1");
  assert_error(!set(list, 2, INT(0)), "index 2");
  assert_error(!push(list, VECTOR(1)), "holds int32, not int64");
  assert_error(!stack(push(list, counting(TN_SHAPE(2)))), "[2] does not fit");
  assert_error(!unstack(INT(1)), "at least one dimension");
  assert_error(!reserve(ANY_ITEM, -1), "num_elements is -1");
  assert_error(!APPLY_WITH("TensorListPopBack", OF_INTS, empty(), ANY_ITEM), "empty list");
  assert_error(!push(APPLY_WITH("EmptyTensorList", OF_INTS, ANY_ITEM, INT(0)), INT(1)), "max_num_elements is 0");
  assert_error(
      !APPLY_WITH("TensorListStack", TN_ATTRS(OF_INTS.items[0], tn_attr_int("num_elements", 3)), list, ANY_ITEM),
      "num_elements is 3");
  assert_error(!stack(tn_stack(s, TN_LIST(list, list), 0)), "not a single tensor list");
}

Test(lists, scatter) {
  tn_tensor *rows = INTS(TN_SHAPE(2), 7, 8), *indices = INTS(TN_SHAPE(2), 2, 0);
  tn_tensor *list = APPLY("TensorListScatter", rows, indices, ANY_ITEM);
  assert_same(stack(list), INTS(TN_SHAPE(3), 8, 0, 7));
  assert_same(stack(APPLY("TensorListScatterV2", rows, indices, ANY_ITEM, INT(4))), INTS(TN_SHAPE(4), 8, 0, 7, 0));
  assert_same(stack(APPLY("TensorListScatterIntoExistingList", list, rows, INTS(TN_SHAPE(2), 0, 3))),
              INTS(TN_SHAPE(4), 7, 0, 7, 8));
  assert_error(!APPLY("TensorListScatterV2", rows, indices, ANY_ITEM, INT(2)), "indices[0] is 2");
  assert_error(!APPLY("TensorListScatter", rows, INTS(TN_SHAPE(1), 0), ANY_ITEM), "one index for each row");
}

Test(lists, split_and_concat) {
  tn_tensor *rows = counting(TN_SHAPE(3, 2)), *list = APPLY("TensorListSplit", rows, ANY_ITEM, VECTOR(1, 0, 2)),
            *out[2];
  assert_same(get(list, 2), INTS(TN_SHAPE(2, 2), 2, 3, 4, 5));
  assert_same(APPLY_WITH("TensorListConcat", OF_INTS, list), rows);
  tn_tensor *longer = APPLY("TensorListResize", list, INT(4));
  assert_ok(tn_op_call(s, "TensorListConcatV2", TN_LIST(longer, ANY_ITEM, VECTOR(9, 9, 9, 1)), OF_INTS, 2, out));
  assert_same(out[0], INTS(TN_SHAPE(4, 2), 0, 1, 2, 3, 4, 5, 0, 0));
  assert_same(out[1], VECTOR(1, 0, 2, 1));
  assert_same(APPLY_WITH("TensorListConcat", OF_INTS, set(reserve(VECTOR(-1), 2), 1, INTS(TN_SHAPE(2), 5, 6))),
              INTS(TN_SHAPE(4), 0, 0, 5, 6));
  assert_error(!APPLY_WITH("TensorListConcat", OF_INTS, longer), "item 3 is unset");
  assert_error(!APPLY("TensorListSplit", rows, ANY_ITEM, VECTOR(1, 1)), "add up to 2");
  assert_error(!APPLY("TensorListSplit", rows, ANY_ITEM, VECTOR(1, 3)), "lengths[1] is 3");
}

Test(lists, hold_strings) {
  tn_tensor *text = tn_tensor_string(s, "word"), *none = tn_tensor_string(s, "");
  tn_tensor *list = APPLY("TensorListResize", push(unstack(tn_stack(s, TN_LIST(none, text), 0)), text), INT(4));
  assert_same(APPLY_WITH("TensorListStack", TN_ATTRS(tn_attr_type("element_dtype", TN_STRING)), list, ANY_ITEM),
              tn_stack(s, TN_LIST(none, text, text, none), 0));
}

/* The loop's values are a turn, the list that it reads and the list that it writes. */
static tn_status has_rows_left(tn_scope *body, tn_list values, tn_tensor **outputs, void *user) {
  (void)user;
  tn_tensor *length = tn_op_apply(body, "TensorListLength", TN_LIST(values.items[1]), TN_NO_ATTRS);
  outputs[0] = tn_op_apply(body, "Less", TN_LIST(values.items[0], length), TN_NO_ATTRS);
  return TN_OK;
}

static tn_status double_a_row(tn_scope *body, tn_list values, tn_tensor **outputs, void *user) {
  (void)user;
  tn_tensor *row = tn_op_apply(body, "TensorListGetItem", TN_LIST(values.items[1], values.items[0], ANY_ITEM), OF_INTS);
  outputs[0] = tn_add(body, values.items[0], INT(1));
  outputs[1] = values.items[1];
  outputs[2] = tn_op_apply(body, "TensorListPushBack", TN_LIST(values.items[2], tn_add(body, row, row)), TN_NO_ATTRS);
  return TN_OK;
}

static tn_status map_rows(tn_scope *body, tn_list inputs, tn_tensor **outputs, void *user) {
  tn_tensor *rows = tn_op_apply(body, "TensorListFromTensor", TN_LIST(inputs.items[0], ANY_ITEM), TN_NO_ATTRS);
  tn_tensor *none = tn_op_apply(body, "EmptyTensorList", TN_LIST(ANY_ITEM, INT(-1)), OF_INTS), *last[3];
  tn_status status = tn_while(body, has_rows_left, double_a_row, user, TN_LIST(INT(0), rows, none), last);
  if (!status) outputs[0] = tn_op_apply(body, "TensorListStack", TN_LIST(last[2], ANY_ITEM), OF_INTS);
  return status;
}

Test(lists, a_traced_loop_maps_rows_of_any_shape) {
  tn_graph *graph =
      tn_graph_trace(s, "map", map_rows, NULL, TN_LIST(tn_tensor_spec(s, TN_INT32, TN_ANY_SHAPE, NULL)), 1);
  tn_tensor *inputs[] = {counting(TN_SHAPE(40, 3)), counting(TN_SHAPE(2)), counting(TN_SHAPE(40, 3))};
  for (size_t i = 0; i < 3; i++)
    assert_same(tn_graph_apply(s, graph, TN_LIST(inputs[i])), tn_add(s, inputs[i], inputs[i]));
}

enum { VERSIONS = 600, LONGEST = 700 };

/* Makes a random change both to a list and to an array that models it. */
static tn_tensor *change(tn_tensor *list, int32_t *items, int32_t *count, int32_t value) {
  uint64_t choice = random_below(8);
  if (choice < 2 && *count < LONGEST) {
    items[(*count)++] = value;
    return push(list, INT(value));
  }
  if (choice < 6 && *count) {
    int32_t index = (int32_t)random_below((uint64_t)*count);
    items[index] = value;
    return set(list, index, INT(value));
  }
  if (choice == 6 && *count) {
    tn_tensor *out[2];
    assert_ok(tn_op_call(s, "TensorListPopBack", TN_LIST(list, SCALAR_ITEM), OF_INTS, 2, out));
    assert_same(out[1], INT(items[--*count]));
    items[*count] = 0;
    return out[0];
  }
  *count = (int32_t)random_below(LONGEST);
  memset(items + *count, 0, (size_t)(LONGEST - *count) * sizeof *items);
  return APPLY("TensorListResize", list, INT(*count));
}

Test(lists, every_version_keeps_its_items) {
  static int32_t items[VERSIONS][LONGEST], counts[VERSIONS] = {300};
  static tn_tensor *versions[VERSIONS];
  seed_random(11);
  for (int32_t i = 0; i < counts[0]; i++) items[0][i] = i;
  versions[0] = unstack(counting(TN_SHAPE(counts[0])));
  for (int32_t i = 1; i < VERSIONS; i++) {
    size_t parent = random_below(10) ? (size_t)i - 1 : random_below((uint64_t)i);
    memcpy(items[i], items[parent], sizeof items[i]);
    counts[i] = counts[parent];
    versions[i] = change(versions[parent], items[i], &counts[i], -i);
  }
  for (size_t i = 0; i < VERSIONS; i++)
    assert_same(APPLY_WITH("TensorListStack", OF_INTS, versions[i], SCALAR_ITEM),
                tn_tensor_copy(s, TN_INT32, TN_SHAPE(counts[i]), items[i]));
}

/* The scope holds every version all along. */
static size_t bytes_to_append(int32_t count) {
  size_t before = allocated_bytes();
  tn_tensor *list = empty();
  for (int32_t i = 0; i < count; i++) list = push(list, INT(i));
  size_t bytes = allocated_bytes() - before;
  assert_same(stack(list), counting(TN_SHAPE(count)));
  return bytes;
}

Test(lists, appending_costs_the_item_and_not_the_list) {
  size_t short_list = bytes_to_append(2000);
  cr_assert_lt(bytes_to_append(20000), 12 * short_list);
}

Test(lists, a_huge_reserve_is_cheap) {
  size_t before = allocated_bytes();
  tn_tensor *list = set(set(reserve(ANY_ITEM, INT32_MAX), INT32_MAX - 1, INT(5)), 0, INT(6));
  assert_same(get(list, INT32_MAX - 1), INT(5));
  assert_same(get(list, 1 << 30), INT(0));
  assert_shape(stack(reserve(VECTOR(0), INT32_MAX)), "[2147483647, 0]");
  cr_assert_lt(allocated_bytes() - before, 1 << 20);
  assert_error(!push(list, INT(1)), "at most 2147483647 items");
  assert_error(!stack(list) && tn_error_code(s) == TN_LIMIT_EXCEEDED, "TensorListStack");
}

Test(lists, nesting_is_limited) {
  tn_attrs of_lists = TN_ATTRS(tn_attr_type("element_dtype", TN_VARIANT));
  tn_tensor *outer = APPLY_WITH("EmptyTensorList", of_lists, ANY_ITEM, INT(-1)),
            *list = push(outer, push(empty(), INT(4)));
  assert_same(get(APPLY_WITH("TensorListGetItem", of_lists, list, INT(0), ANY_ITEM), 0), INT(4));
  tn_scope_clear_error(s);
  for (int i = 0; list && i < 1000; i++) list = push(outer, list);
  assert_last_error(!list, "max_nesting");
}

static tn_status use_a_list(void) {
  tn_tensor *list =
      set(set(APPLY("TensorListResize", unstack(VECTOR(1, 2)), INT(300)), 299, tn_tensor_scalar(s, TN_INT64, 3)), 1,
          tn_tensor_scalar(s, TN_INT64, 4));
  list = APPLY("TensorListScatterIntoExistingList", list, VECTOR(5, 6), INTS(TN_SHAPE(2), 40, 2));
  tn_tensor *items = APPLY_WITH("TensorListStack", TN_ATTRS(tn_attr_type("element_dtype", TN_INT64)),
                                APPLY("TensorListResize", list, INT(3)), ANY_ITEM);
  if (!items) return tn_error_code(s);
  cr_assert_arr_eq(tn_tensor_data(items), ((int64_t[]){1, 4, 6}), 3 * sizeof(int64_t));
  return TN_OK;
}

Test(lists, survive_each_failed_allocation) { cr_assert_gt(fail_each_allocation(use_a_list), 0); }

Test(lists, are_added_and_zeroed_item_by_item) {
  tn_attrs of_ints = TN_ATTRS(tn_attr_type("element_dtype", TN_INT32));
  tn_tensor *full = APPLY("TensorListFromTensor", counting(TN_SHAPE(3, 2)), INT(-1));
  tn_tensor *empty = APPLY_WITH("TensorListReserve", of_ints, INT(-1), INT(3));
  tn_tensor *one = APPLY("TensorListSetItem", empty, INT(1), INTS(TN_SHAPE(2), 10, 20));
  assert_same(APPLY_WITH("TensorListStack", of_ints, APPLY("AddN", one, full, empty, one), INT(-1)),
              INTS(TN_SHAPE(3, 2), 0, 1, 22, 43, 4, 5));
  assert_same(APPLY_WITH("TensorListStack", of_ints, APPLY("ZerosLike", full), INT(-1)),
              INTS(TN_SHAPE(3, 2), 0, 0, 0, 0, 0, 0));
  assert_error(!APPLY("AddN", full, APPLY_WITH("TensorListReserve", of_ints, INT(-1), INT(2))),
               "not a list of 3 items");
}
