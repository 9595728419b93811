#include "shared.h"
#include <stdatomic.h>

TENON_SUITE(iterators);

Test(iterators, rows_come_in_order_and_then_the_end) {
  tn_tensor *rows = tn_iterator_over_rows(s, tensor_of(TN_INT32, TN_SHAPE(2, 2), 1, 2, 3, 4));
  tn_scope_reset(s);
  for (int i = 0; i < 2; i++) {
    cr_assert_eq(number_in(tn_iterator_has_next(s, rows)), 1);
    assert_same(tn_iterator_next(s, rows), tensor_of(TN_INT32, TN_SHAPE(2), 2 * i + 1, 2 * i + 2));
  }
  cr_assert_eq(number_in(tn_iterator_has_next(s, rows)), 0);
  assert_error(!tn_iterator_next(s, rows), "at its end");
  cr_assert_eq(tn_error_code(s), TN_OUT_OF_RANGE);
  cr_assert_eq(number_in(tn_iterator_has_next(s, tn_iterator_over_rows(s, FLOATS(0, 3)))), 0);
  assert_shape(tn_iterator_next(s, tn_iterator_over_rows(s, FLOATS(3, 0))), "[0]");
}

typedef struct countdown {
  int left, calls, destroyed;
  int fails_at; /* once, when this many are left */
} countdown;

static tn_status count_down(tn_scope *s, tn_tensor **element, void *user) {
  countdown *c = user;
  c->calls++;
  if (c->left && c->left == c->fails_at) {
    c->fails_at = 0;
    return tn_fail(s, TN_IO_ERROR, "the source is away");
  }
  if (c->left) *element = tn_tensor_scalar(s, TN_FLOAT32, c->left--);
  return TN_OK;
}

static void end_countdown(void *user) { ((countdown *)user)->destroyed++; }

static tn_tensor *generated(countdown *c) {
  return tn_iterator_new(s, tn_tensor_spec(s, TN_FLOAT32, TN_SCALAR, NULL), count_down, c, end_countdown);
}

Test(iterators, a_generator_is_asked_once_for_each_element_and_once_for_the_end) {
  countdown c = {.left = 2, .fails_at = 1};
  tn_tensor *it = generated(&c);
  cr_assert_eq(number_in(tn_iterator_has_next(s, it)) + number_in(tn_iterator_has_next(s, it)), 2);
  cr_assert_eq(number_in(tn_iterator_next(s, it)), 2);
  assert_error(!tn_iterator_next(s, it), "the source is away");
  cr_assert_eq(tn_error_code(s), TN_IO_ERROR);
  cr_assert_eq(number_in(tn_iterator_next(s, it)), 1);
  cr_assert(!tn_iterator_next(s, it) && !tn_iterator_next(s, it));
  cr_assert_eq(c.calls, 4);
  assert_ok(tn_scope_drop(s, it));
  cr_assert_eq(c.destroyed, 1);
}

static tn_value two_elements(tn_scope *s, tn_values arguments, UNUSED void *user) {
  tn_tensor *first = tn_iterator_next(s, ARGUMENT(0));
  assert_shape(first, "[]");
  tn_iterator_next(s, ARGUMENT(0));
  return tn_subtract(s, first, tn_iterator_next(s, ARGUMENT(1)));
}

Test(iterators, one_trace_serves_any_iterator_of_a_type) {
  static countdown c = {.left = 50};
  tn_function *f = function_of_xy(two_elements, NULL);
  tn_tensor *rows = tn_iterator_over_rows(s, tensor_of(TN_FLOAT32, TN_SHAPE(4), 1, 2, 3, 4)), *other = generated(&c);
  cr_assert_eq(number_in(tn_function_apply(s, f, TN_LIST(rows, other))), 1 - 50);
  cr_assert_eq(number_in(tn_function_apply(s, f, TN_LIST(other, rows))), 49 - 3);
  cr_assert_eq(tn_function_trace_count(f), 1);
  cr_assert_eq(number_in(tn_function_apply(s, f, TN_LIST(other, other))), 47 - 45);
  assert_error(!tn_function_apply(s, f, TN_LIST(rows, other)), "at its end");
  cr_assert_eq(tn_error_code(s), TN_OUT_OF_RANGE);
}

static tn_value next_captured(tn_scope *s, UNUSED tn_values arguments, void *it) { return tn_iterator_next(s, it); }

Test(iterators, a_captured_iterator_moves_on_with_each_call) {
  tn_function *f = function_of_x(next_captured, tn_iterator_over_rows(s, tensor_of(TN_FLOAT32, TN_SHAPE(3), 0, 1, 2)));
  for (int i = 0; i < 3; i++) cr_assert_eq(number_in(tn_function_call(s, f, TN_VALUES(INT(0)))), i);
}

static tn_status ask_itself(tn_scope *s, tn_tensor **element, void *it) {
  *element = tn_iterator_next(s, *(tn_tensor **)it);
  return TN_OK;
}

static tn_value make_iterator(tn_scope *s, UNUSED tn_values arguments, UNUSED void *user) {
  return tn_iterator_over_rows(s, FLOATS(2));
}

Test(iterators, misuse_is_refused) {
  static countdown c = {.left = 1};
  static tn_tensor *circular;
  assert_error(!tn_iterator_new(s, NULL, count_down, &c, end_countdown), "NULL");
  cr_assert_eq(c.destroyed, 1);
  assert_error(!tn_iterator_over_rows(s, number(1)), "scalar");
  assert_error(!tn_iterator_over_rows(s, SPEC(2)), "spec");
  assert_error(!tn_iterator_next(s, variable(1)), "not a variable");
  assert_error(!tn_iterator_has_next(s, variable(1)), "not an iterator");
  assert_error(!tn_variable_read(s, tn_iterator_over_rows(s, FLOATS(2))), "variable");
  assert_error(!tn_iterator_next(s, tn_iterator_new(s, SPEC(2), count_down, &c, NULL)), "float32[]", "float32[2]");
  circular = tn_iterator_new(s, SPEC(2), ask_itself, &circular, NULL);
  assert_error(!tn_iterator_next(s, circular), "its own iterator");
  assert_error(!tn_function_call(s, function_of_x(make_iterator, NULL), TN_VALUES(INT(0))), "while tracing");
}

static atomic_int drained;

static tn_status drain(tn_scope *own, UNUSED int index, void *it) {
  for (tn_tensor *element; (element = tn_iterator_next(own, it));) drained += (int)tn_tensor_number(element, 0);
  return tn_error_code(own) == TN_OUT_OF_RANGE ? TN_OK : tn_error_code(own);
}

Test(iterators, threads_share_out_the_elements) {
  static countdown c = {.left = 2000};
  static float numbers[2000];
  for (int i = 0; i < 2000; i++) numbers[i] = (float)i + 1;
  run_on_threads(4, drain, generated(&c));
  run_on_threads(4, drain, tn_iterator_over_rows(s, tn_tensor_copy(s, TN_FLOAT32, TN_SHAPE(2000), numbers)));
  cr_assert_eq(drained, 2000 * 2001);
  cr_assert_eq(c.calls, 2001);
}

static tn_status generate_twice(void) {
  static countdown c;
  c = (countdown){.left = 2};
  tn_tensor *it = generated(&c), *has_next = tn_iterator_has_next(s, it);
  tn_tensor *element = has_next ? tn_iterator_next(s, it) : NULL;
  if (!element) return tn_error_code(s);
  cr_assert(number_in(has_next) == 1 && number_in(element) == 2);
  return TN_OK;
}

Test(iterators, any_allocation_may_fail) { cr_assert_gt(fail_each_allocation(generate_twice), 3); }

static tn_value subtract_next(tn_scope *s, tn_values arguments, void *user) {
  ++*(int *)user;
  tn_tensor *first = tn_iterator_next(s, ARGUMENT(0));
  return tn_subtract(s, first, tn_iterator_next(s, ARGUMENT(1)));
}

Test(iterators, a_signature_takes_any_iterator_whose_elements_fit) {
  int traces = 0;
  tn_tensor *spec = tn_iterator_spec(s, SPEC(TN_UNKNOWN), NULL);
  tn_function_options options = TN_FUNCTION_OPTIONS_INIT;
  options.signature = TN_VALUES(spec, spec);
  tn_function *f = tn_function_new(s, "f", TN_NAMES("a", "b"), subtract_next, &options, &traces, NULL);
  assert_made(tn_function_graph(s, f, TN_EMPTY_PAIR(tn_values, 0)));
  tn_tensor *narrow = tn_iterator_over_rows(s, tensor_of(TN_FLOAT32, TN_SHAPE(3, 1), 1, 4, 9));
  tn_tensor *wide = tn_iterator_over_rows(s, tensor_of(TN_FLOAT32, TN_SHAPE(1, 2), 10, 20));
  assert_same(tn_function_apply(s, f, TN_LIST(wide, narrow)), tensor_of(TN_FLOAT32, TN_SHAPE(2), 9, 19));
  assert_same(tn_function_apply(s, f, TN_LIST(narrow, narrow)), tensor_of(TN_FLOAT32, TN_SHAPE(1), -5));
  cr_assert_eq(traces, 1);
  assert_error(!tn_function_apply(s, f, TN_LIST(tn_iterator_over_rows(s, FLOATS(2)), wide)), "argument 'a'",
               "iterator of float32[?]", "iterator of float32[]");
  assert_error(!tn_function_apply(s, f, TN_LIST(wide, variable(1))), "argument 'b'", "variable");
  assert_error(!tn_function_call(s, f, TN_VALUES(wide, INT(1))), "argument 'b'", "an int");
}
