#include "shared.h"
#include <math.h>

TENON_SUITE(values);

Test(values, plain_values_give_back_what_they_hold) {
  cr_assert_eq(tn_value_as_int(INT(INT64_MAX)), INT64_MAX);
  cr_assert_eq(tn_value_as_float(tn_value_float(s, 2.5)), 2.5);
  cr_assert_eq(tn_value_as_int(tn_value_bool(s, true)), 1);
  cr_assert_str_eq(tn_value_as_string(TEXT("abc")), "abc");
  cr_assert_eq(tn_value_kind_of(tn_value_none(s)), TN_VALUE_NONE);
  cr_assert_eq(tn_value_kind_of(number(1)), TN_VALUE_TENSOR);
}

Test(values, getters_answer_for_any_kind) {
  tn_value others[] = {NULL, number(1), tn_value_none(s), function_of_x(first_argument, NULL)};
  for (size_t i = 0; i < 4; i++) {
    cr_assert(isnan(tn_value_as_float(others[i])));
    cr_assert_eq(tn_value_as_int(others[i]), 0);
    cr_assert_eq(tn_value_items(others[i]).count + tn_value_keys(others[i]).count, 0);
    cr_assert(!tn_value_as_string(others[i]) && !tn_value_name(others[i]) && !tn_value_at(others[i], 0));
    cr_assert(!tn_value_get(others[i], "x") && !tn_value_find(others[i], INT(0)) && !tn_value_user(others[i], &by_key));
  }
  cr_assert_null(tn_value_as_tensor(INT(1)));
  cr_assert_eq(tn_value_kind_of(others[3]), TN_NO_VALUE);
}

Test(values, a_dict_sorts_its_keys_and_finds_each) {
  tn_value keys[] = {TEXT("b"), TUPLE(INT(1), TEXT("x")), tn_value_float(s, -1), INT(7),
                     TEXT("a"), tn_value_float(s, -2)};
  tn_value dict = tn_value_dict(s, (tn_values){6, keys}, TN_VALUES(INT(0), INT(1), INT(2), INT(3), INT(4), INT(5)));
  cr_assert_str_eq(tn_trace_type_format(s, tn_trace_type_of(s, dict)),
                   "{7: 3, -2.0: 5, -1.0: 2, 'a': 4, 'b': 0, (1, 'x'): 1}");
  for (int i = 0; i < 6; i++) cr_assert_eq(tn_value_as_float(tn_value_find(dict, keys[i])), i);
  cr_assert_eq(tn_value_as_int(tn_value_get(dict, "a")), 4);
  cr_assert_null(tn_value_get(dict, "c"));
  cr_assert_null(tn_value_find(dict, number(7)));
}

Test(values, a_record_keeps_its_order) {
  tn_value point = tn_value_record(s, "Point", TN_NAMES("y", "x"), TN_VALUES(INT(1), INT(2)));
  cr_assert_str_eq(tn_value_name(point), "Point");
  cr_assert_str_eq(tn_value_as_string(tn_value_keys(point).items[0]), "y");
  cr_assert_eq(tn_value_get(point, "x"), tn_value_at(point, 1));
  cr_assert_null(tn_value_at(point, 2));
}

Test(values, bad_nests_are_refused) {
  assert_error(!tn_value_tuple(s, TN_VALUES(NULL)), "NULL");
  assert_error(!tn_value_dict(s, TN_VALUES(INT(1), INT(1)), TN_VALUES(INT(2), INT(3))), "key 1 comes twice");
  assert_error(!tn_value_dict(s, TN_VALUES(TUPLE(number(1))), TN_VALUES(INT(2))), "key 0", "plain value");
  assert_error(!tn_value_dict(s, TN_VALUES(INT(1)), TN_NO_VALUES), "1 keys but 0 items");
  assert_error(!tn_value_record(s, "R", TN_NAMES("a", "a"), TN_VALUES(INT(1), INT(2))), "field 'a' comes twice");
  assert_error(!tn_value_record(s, "R", TN_NAMES("a"), TN_NO_VALUES), "'R' has 1 fields");
  assert_error(!tn_value_composite(s, "C", TN_NAMES("a"), TN_LIST(number(1)), 2), "2 cannot vary");
  assert_error(!TUPLE(function_of_x(first_argument, NULL)), "item 0 is a function");
  assert_error(!LIST(INT(1), tn_tensor_scalar(s, TN_INT8, 300)), "300");
}

Test(values, depth_and_size_are_limited) {
  tn_value deep = INT(0), wide = INT(0);
  for (int i = 0; i < 48; i++) deep = TUPLE(deep);
  assert_made(tn_function_call(s, function_of_x(first_argument, NULL), TN_VALUES(deep)));
  assert_error(!TUPLE(deep), "max_nesting");
  tn_scope_clear_error(s);
  for (int i = 0; i < 40; i++) wide = TUPLE(wide, wide);
  assert_last_error(!wide, "max_nodes");
}

Test(values, ragged_splits_are_checked) {
  tn_tensor *values = FLOATS(3);
  assert_made(tn_value_ragged(s, values, tensor_of(TN_INT32, TN_SHAPE(4), 0, 2, 2, 3)));
  assert_error(!tn_value_ragged(s, values, tensor_of(TN_INT64, TN_SHAPE(2), 1, 3)), "row_splits[0] is 1");
  assert_error(!tn_value_ragged(s, values, tensor_of(TN_INT64, TN_SHAPE(4), 0, 2, 1, 3)), "row_splits[2] is 1");
  assert_error(!tn_value_ragged(s, values, tensor_of(TN_INT64, TN_SHAPE(2), 0, 4)), "ends at 4", "3 values");
  assert_error(!tn_value_ragged(s, values, FLOATS(2)), "float32[2]");
  assert_error(!tn_value_ragged(s, number(1), tensor_of(TN_INT64, TN_SHAPE(1), 0)), "scalar");
  assert_error(!tn_value_ragged_spec(s, TN_FLOAT32, TN_SHAPE(2, 3)), "[2, 3]");
}

Test(values, an_object_ends_once_with_its_value) {
  thing object = {0};
  tn_value value = thing_value(&by_identity, &object);
  cr_assert_eq(tn_value_user(value, &by_identity), &object);
  cr_assert_null(tn_value_user(value, &by_key));
  tn_value holder = tn_retain(LIST(value));
  tn_scope_reset(s);
  cr_assert_eq(object.destroyed, 0);
  tn_release(holder);
  cr_assert_eq(object.destroyed, 1);
  assert_error(!thing_value(NULL, &object), "tn_object_def");
  cr_assert_eq(object.destroyed, 2);
}
