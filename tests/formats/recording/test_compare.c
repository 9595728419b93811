#include "tests/callbacks/record/recorded.h"

TENON_SUITE(compare);

/* Each letter of `names` is the name of one op. */
static tn_recording *recording_of(tn_record_level level, const char *names, tn_list outputs) {
  take t = start_take("run.tnr", OPTIONS(.level = level));
  for (size_t i = 0; i < outputs.count; i++) write_op(t, "Op", (char[]){names[i], 0}, outputs.items[i]);
  return finish_take(t);
}

static const tn_comparison *compare(tn_recording *first, tn_recording *second, double tolerance) {
  const tn_comparison *comparison = tn_recording_compare(s, first, second, tolerance);
  assert_made(comparison);
  return comparison;
}

/* The message for two values, or "" if they agree. */
static const char *difference(tn_record_level level, tn_tensor *a, tn_tensor *b, double tolerance) {
  const tn_comparison *c =
      compare(recording_of(level, "a", TN_LIST(a)), recording_of(level, "a", TN_LIST(b)), tolerance);
  cr_assert_eq(c->paired, 1);
  return c->first ? c->first->message : "";
}

Test(compare, pairs_by_name_and_occurrence_whatever_the_order) {
  tn_recording *first = recording_of(TN_RECORD_VALUES, "abacbx",
                                     TN_LIST(number(1), number(2), number(3), number(4), number(5), number(0)));
  tn_recording *second =
      recording_of(TN_RECORD_VALUES, "cbbaaaa",
                   TN_LIST(number(9), number(2), number(5), number(1), number(3.5), number(0), number(0)));
  const tn_comparison *c = compare(first, second, 0);
  cr_assert(c->paired == 5 && c->differing == 2 && c->level == TN_RECORD_VALUES);
  cr_assert(strcmp(c->first->name, "a") == 0 && c->first->occurrence == 1 && c->first->index == 2);
  cr_assert(c->largest.count == 2 && c->largest.items[0]->error == 5 && c->largest.items[1]->error == 0.5);
  cr_assert(c->only_first.count == 1 && strcmp(c->only_first.items[0]->name, "x") == 0);
  cr_assert(c->only_second.count == 1 && c->only_second.items[0]->count == 2);
  cr_assert_null(compare(first, first, 0)->first);
}

Test(compare, gives_the_first_element_and_the_worst) {
  tn_tensor *a = tensor_of(TN_FLOAT32, TN_SHAPE(2, 2), NAN, 1, 2, 3),
            *b = tensor_of(TN_FLOAT32, TN_SHAPE(2, 2), -NAN, 1.25, 2, 9);
  const tn_comparison *c =
      compare(recording_of(TN_RECORD_VALUES, "a", TN_LIST(a)), recording_of(TN_RECORD_VALUES, "a", TN_LIST(b)), 0);
  cr_assert_str_eq(c->first->message, "output 0, element [0, 1]: 1 against 1.25 (2 of 4 differ)");
  cr_assert_str_eq(c->largest.items[0]->message, "output 0, element [1, 1]: 3 against 9 (2 of 4 differ)");
}

Test(compare, knows_each_kind_of_value) {
  const tn_record_level values = TN_RECORD_VALUES;
  cr_assert_str_eq(difference(values, number(1000), number(1000.5), 1e-3), "");
  assert_holds(difference(values, number(1), number(NAN), 1e9), "1 against nan");
  assert_holds(difference(values, number(INFINITY), number(-INFINITY), 1e9), "inf against -inf");
  assert_holds(difference(values, number(1), tensor_of(TN_INT32, TN_SHAPE(1), 1), 0), "float32 [] against int32 [1]");
  assert_holds(difference(values, tn_tensor_string(s, "a"), tn_tensor_string(s, "b\n"), 9),
               "\"a\" against \"b\\u000a\"");
  assert_holds(difference(values, tn_tensor_copy(s, TN_INT64, TN_SCALAR, &(int64_t){INT64_MAX}),
                          tn_tensor_copy(s, TN_INT64, TN_SCALAR, &(int64_t){INT64_MAX - 1}), 1e-3),
               "9223372036854775807 against 9223372036854775806");
  assert_holds(difference(values, tn_tensor_copy(s, TN_COMPLEX128, TN_SCALAR, (double[]){1, 2}),
                          tn_tensor_copy(s, TN_COMPLEX128, TN_SCALAR, (double[]){1, 3}), 0),
               "[1, 2] against [1, 3]");
}

Test(compare, falls_back_on_health_and_on_structure) {
  assert_holds(difference(TN_RECORD_HEALTH, number(1), number(2), 0), "minimum: 1 against 2");
  assert_holds(difference(TN_RECORD_HEALTH, number(1), number(NAN), 0), "count of NaNs: 0 against 1");
  tn_recording *full = recording_of(TN_RECORD_VALUES, "a", TN_LIST(number(1)));
  const tn_comparison *c = compare(full, recording_of(TN_RECORD_HEALTH, "a", TN_LIST(number(1))), 0);
  cr_assert(!c->first && c->level == TN_RECORD_HEALTH);
  c = compare(full, recording_of(TN_RECORD_STRUCTURE, "a", TN_LIST(number(2))), 0);
  cr_assert(!c->first && c->level == TN_RECORD_STRUCTURE);
  assert_error(!tn_recording_compare(s, full, full, NAN), "tolerance");
}

Test(compare, an_op_that_failed_on_one_side_differs) {
  tn_recording *sides[2];
  for (int divisor = 0; divisor < 2; divisor++) {
    take t = start_take("run.tnr", OPTIONS());
    tn_tensor *x = tensor_of(TN_INT32, TN_SCALAR, divisor);
    tn_op_apply(s, "FloorDiv", TN_LIST(x, x), TN_NO_ATTRS);
    sides[divisor] = finish_take(t);
  }
  assert_holds(compare(sides[1], sides[0], 0)->first->message, "it failed in the second");
}
