#include "shared.h"
#include <math.h>

TENON_SUITE(trace_types);

static const tn_trace_type *type_of(tn_value value) {
  const tn_trace_type *type = tn_trace_type_of(s, value);
  assert_made(type);
  return type;
}

static bool types_equal(const tn_trace_type *a, const tn_trace_type *b) {
  bool forth, back;
  assert_ok(tn_trace_type_equal(s, a, b, &forth));
  assert_ok(tn_trace_type_equal(s, b, a, &back));
  cr_assert_eq(forth, back);
  if (forth) cr_assert_eq(tn_trace_type_hash(a), tn_trace_type_hash(b));
  return forth;
}

static bool same(tn_value a, tn_value b) { return types_equal(type_of(a), type_of(b)); }

static bool is_below(const tn_trace_type *type, const tn_trace_type *other) {
  bool is_subtype;
  assert_ok(tn_trace_type_is_subtype_of(s, type, other, &is_subtype));
  return is_subtype;
}

static bool fits(tn_value a, tn_value b) { return is_below(type_of(a), type_of(b)); }

static const tn_trace_type *supertype(tn_value a, tn_value b) {
  const tn_trace_type *joined;
  assert_ok(tn_trace_type_supertype(s, type_of(a), type_of(b), &joined));
  return joined;
}

static tn_tensor *any_rank(void) { return tn_tensor_spec(s, TN_FLOAT32, TN_ANY_SHAPE, NULL); }
static tn_tensor *named(const char *name) { return tn_tensor_spec(s, TN_FLOAT32, TN_SHAPE(2), name); }

Test(trace_types, a_tensor_is_typed_by_dtype_and_shape) {
  cr_assert(same(number(1), number(2)));
  cr_assert_not(same(number(1), tn_tensor_scalar(s, TN_FLOAT64, 1)));
  cr_assert_not(same(FLOATS(2, 3), FLOATS(3, 2)));
  cr_assert_not(same(number(0), FLOATS(1)));
}

Test(trace_types, a_tensor_equals_its_unnamed_spec_but_no_named_one) {
  cr_assert(same(FLOATS(2), SPEC(2)));
  cr_assert_not(same(FLOATS(2), named("x")));
  cr_assert(same(named("x"), named("x")));
  cr_assert_not(same(named("x"), named("y")));
  cr_assert(fits(FLOATS(2), named("x")) && !fits(named("x"), SPEC(2)));
  cr_assert_null(supertype(named("x"), named("y")));
}

Test(trace_types, specs_of_unknown_rank_are_equal) {
  cr_assert(same(any_rank(), any_rank()));
  cr_assert_not(same(any_rank(), number(1)));
}

Test(trace_types, a_composite_equals_its_spec) {
  tn_value three = tn_value_ragged(s, FLOATS(3), tensor_of(TN_INT64, TN_SHAPE(3), 0, 1, 3));
  tn_value five = tn_value_ragged(s, FLOATS(5), tensor_of(TN_INT64, TN_SHAPE(3), 0, 5, 5));
  cr_assert(same(three, tn_value_ragged_spec(s, TN_FLOAT32, TN_SHAPE(2, TN_UNKNOWN))));
  cr_assert(same(three, five));
  tn_value any_rows = tn_value_ragged_spec(s, TN_FLOAT32, TN_SHAPE(TN_UNKNOWN, TN_UNKNOWN));
  cr_assert(!same(three, any_rows) && fits(three, any_rows));
  cr_assert_not(same(three, tn_value_ragged_spec(s, TN_INT32, TN_SHAPE(2, TN_UNKNOWN))));
  cr_assert_not(same(tn_value_composite(s, "C", TN_NAMES("a"), TN_LIST(FLOATS(2)), 0),
                     tn_value_record(s, "C", TN_NAMES("a"), TN_VALUES(FLOATS(2)))));
}

static tn_value record(const char *name, const char *first, const char *second) {
  return tn_value_record(s, name, TN_NAMES(first, second), TN_VALUES(INT(1), INT(1)));
}

Test(trace_types, sequences_and_records_compare_in_order_and_by_kind) {
  cr_assert(same(TUPLE(INT(1), INT(2)), TUPLE(INT(1), INT(2))));
  cr_assert_not(same(TUPLE(INT(1), INT(2)), TUPLE(INT(2), INT(1))));
  cr_assert_not(same(LIST(INT(1), INT(2)), LIST(INT(2), INT(1))));
  cr_assert_not(same(TUPLE(INT(1), INT(2)), LIST(INT(1), INT(2))));
  cr_assert_not(same(TUPLE(INT(1)), TUPLE(INT(1), INT(1))));
  cr_assert(same(record("P", "x", "y"), record("P", "x", "y")));
  cr_assert_not(same(record("P", "x", "y"), record("P", "y", "x")));
  cr_assert_not(same(record("P", "x", "y"), record("Q", "x", "y")));
  cr_assert_not(same(record("P", "x", "y"), TUPLE(INT(1), INT(1))));
}

Test(trace_types, dicts_ignore_key_order_and_all_kinds_nest) {
  tn_value pair = TUPLE(INT(1), TEXT("k")), inner = LIST(TUPLE(FLOATS(2)), record("P", "x", "y"));
  tn_value dict = tn_value_dict(s, TN_VALUES(TEXT("a"), INT(2), pair), TN_VALUES(number(1), INT(5), inner));
  cr_assert(same(dict, tn_value_dict(s, TN_VALUES(TUPLE(INT(1), TEXT("k")), TEXT("a"), INT(2)),
                                     TN_VALUES(LIST(TUPLE(SPEC(2)), record("P", "x", "y")), number(9), INT(5)))));
  cr_assert_not(same(dict, tn_value_dict(s, TN_VALUES(TEXT("a"), INT(3), pair), TN_VALUES(number(1), INT(5), inner))));
  cr_assert_not(same(dict, tn_value_dict(s, TN_VALUES(TEXT("a"), INT(2), pair), TN_VALUES(INT(5), number(1), inner))));
}

Test(trace_types, plain_values_compare_by_value) {
  cr_assert(same(INT(3), INT(3)) && !same(INT(3), INT(4)));
  cr_assert(same(TEXT("a"), TEXT("a")) && !same(TEXT("a"), TEXT("ab")));
  cr_assert(same(tn_value_float(s, 0.5), tn_value_float(s, 0.5)));
  cr_assert(same(tn_value_float(s, NAN), tn_value_float(s, -NAN)));
  cr_assert(same(tn_value_none(s), tn_value_none(s)));
  cr_assert_not(same(tn_value_float(s, 0.0), tn_value_float(s, -0.0)));
  cr_assert_not(same(INT(1), tn_value_float(s, 1)) || same(INT(1), tn_value_bool(s, true)));
}

static void assert_aliasing_rules(tn_tensor *a, tn_tensor *b, tn_tensor *other_spec) {
  cr_assert(same(a, b) && !same(a, other_spec));
  cr_assert(same(TUPLE(a, a), TUPLE(b, b)));
  cr_assert(same(TUPLE(a, b), TUPLE(b, a)));
  cr_assert_not(same(TUPLE(a, a), TUPLE(a, b)));
  cr_assert_not(same(TUPLE(a, LIST(b, a)), TUPLE(a, LIST(b, b))));
  cr_assert(!fits(TUPLE(a, a), TUPLE(a, b)) && !supertype(TUPLE(a, a), TUPLE(a, b)));
}

Test(trace_types, variables_compare_by_spec_and_aliasing) {
  assert_aliasing_rules(tn_variable_new(s, number(1), "a"), tn_variable_new(s, number(2), "b"),
                        tn_variable_new(s, FLOATS(2), "a"));
  cr_assert_not(same(variable(1), number(1)));
}

Test(trace_types, iterators_compare_by_spec_and_aliasing) {
  assert_aliasing_rules(tn_iterator_over_rows(s, FLOATS(3)), tn_iterator_over_rows(s, FLOATS(7)),
                        tn_iterator_over_rows(s, FLOATS(3, 2)));
  cr_assert_not(same(tn_iterator_over_rows(s, FLOATS(3)), variable(1)));
}

Test(trace_types, subtypes_and_supertypes_follow_shapes) {
  cr_assert(fits(FLOATS(2, 3), SPEC(TN_UNKNOWN, 3)) && fits(SPEC(TN_UNKNOWN, 3), any_rank()));
  cr_assert(!fits(SPEC(TN_UNKNOWN, 3), SPEC(2, 3)) && !fits(FLOATS(2, 4), SPEC(TN_UNKNOWN, 3)));
  cr_assert(types_equal(supertype(LIST(FLOATS(2, 3), INT(1)), LIST(FLOATS(4, 3), INT(1))),
                        type_of(LIST(SPEC(TN_UNKNOWN, 3), INT(1)))));
  cr_assert(types_equal(supertype(FLOATS(2), FLOATS(2, 2)), type_of(any_rank())));
  cr_assert_null(supertype(LIST(FLOATS(2), INT(1)), LIST(FLOATS(2), INT(2))));
  cr_assert_null(supertype(number(1), tn_tensor_scalar(s, TN_INT32, 1)));
}

static tn_value random_value(int depth, tn_tensor *const *variables) {
  switch (random_below(depth ? 8 : 5)) {
  case 0: return INT((int64_t)random_below(2));
  case 1: return variables[random_below(2)];
  case 2: return random_below(4) ? SPEC((int64_t)random_below(3) - 1) : any_rank();
  case 3:
    if (random_below(2)) return FLOATS((int64_t)random_below(2));
    return named(random_below(2) ? "x" : "y");
  case 4: return FLOATS(2);
  case 5: return tn_value_dict(s, TN_VALUES(INT(0)), TN_VALUES(random_value(depth - 1, variables)));
  default: return TUPLE(random_value(depth - 1, variables), random_value(depth - 1, variables));
  }
}

Test(trace_types, random_types_form_an_order_with_least_supertypes) {
  enum { COUNT = 120 };
  seed_random(4);
  tn_tensor *variables[] = {variable(0), variable(1)};
  tn_value values[COUNT];
  const tn_trace_type *types[COUNT];
  for (int i = 0; i < COUNT; i++) {
    values[i] = random_value(1, variables);
    types[i] = type_of(values[i]);
  }
  int strict_joins = 0;
  for (int i = 0; i < COUNT; i++) {
    for (int k = 0; k < i; k += 3) {
      const tn_trace_type *a = types[i], *b = types[k], *joined = supertype(values[i], values[k]);
      cr_assert_eq(is_below(a, b) && is_below(b, a), types_equal(a, b));
      if (joined) cr_assert(is_below(a, joined) && is_below(b, joined));
      strict_joins += joined && !types_equal(joined, a) && !types_equal(joined, b);
      for (int c = 0; c < COUNT; c += 7)
        if (is_below(a, types[c]) && is_below(b, types[c])) cr_assert(joined && is_below(joined, types[c]));
    }
  }
  cr_assert_gt(strict_joins, 10);
}

/* The cache matches values against types without building theirs, and must agree with equality. */
Test(trace_types, random_values_share_a_trace_exactly_when_their_types_are_equal) {
  enum { COUNT = 150 };
  seed_random(5);
  tn_tensor *variables[] = {variable(0), variable(1)};
  int traces = 0, count = 0;
  tn_function *f = function_of_x(trace_number, &traces);
  tn_value values[COUNT];
  int64_t numbers[COUNT];
  while (count < COUNT) {
    values[count] = random_value(2, variables);
    tn_value result = tn_function_call(s, f, TN_VALUES(values[count]));
    if (result) numbers[count++] = tn_value_as_int(result); /* specs cannot be called with */
  }
  for (int i = 0; i < COUNT; i++)
    for (int k = 0; k < i; k++) cr_assert_eq(numbers[i] == numbers[k], same(values[i], values[k]));
}

/* The user's objects */

static const tn_trace_type *type_of_key(tn_scope *s, void *user) {
  if (((thing *)user)->key < 0) tn_fail(s, TN_CHECK_FAILED, "no type below zero");
  return ((thing *)user)->key < 0 ? NULL : tn_trace_type_of(s, FLOATS(((thing *)user)->key));
}

static const tn_object_def supplying = {.size = sizeof supplying, .name = "Sized", .trace_type = type_of_key};

Test(trace_types, an_object_may_supply_its_type) {
  static thing two = {.key = 2}, also_two = {.key = 2}, three = {.key = 3}, bad = {.key = -1};
  tn_value value = thing_value(&supplying, &two);
  cr_assert(same(value, thing_value(&supplying, &also_two)));
  cr_assert(!same(value, thing_value(&supplying, &three)) && !same(value, FLOATS(2)));
  cr_assert_str_eq(tn_trace_type_format(s, supertype(value, thing_value(&supplying, &three))), "<Sized: float32[?]>");
  assert_error(!tn_trace_type_of(s, thing_value(&supplying, &bad)), "no type below zero");
  cr_assert_eq(tn_error_code(s), TN_CHECK_FAILED);
}

/* Numbers as types, each a subtype of its divisors. */
static const tn_trace_type *multiple_of(tn_scope *s, int factor);

static tn_status same_factor(UNUSED tn_scope *s, void *user, void *other, bool *is_equal) {
  *is_equal = *(int *)user == *(int *)other;
  return TN_OK;
}

static tn_status is_divisible(UNUSED tn_scope *s, void *user, void *other, bool *is_subtype) {
  *is_subtype = *(int *)user % *(int *)other == 0;
  return TN_OK;
}

static tn_status common_factor(tn_scope *s, void *user, void *other, const tn_trace_type **joined) {
  int factor = *(int *)user;
  while (*(int *)user % factor || *(int *)other % factor) factor--;
  *joined = factor > 1 ? multiple_of(s, factor) : NULL;
  return TN_OK;
}

static const tn_trace_type *multiple_of(tn_scope *s, int factor) {
  static const tn_trace_type_def def = {sizeof def, "Multiple", same_factor, is_divisible, common_factor};
  int *copy = malloc(sizeof *copy);
  *copy = factor;
  return tn_trace_type_new(s, &def, (uint64_t)factor, copy, free);
}

static const tn_trace_type *type_of_multiple(tn_scope *s, void *user) { return multiple_of(s, ((thing *)user)->key); }

Test(trace_types, the_users_own_types_have_subtypes_and_supertypes) {
  const tn_trace_type *joined;
  cr_assert(types_equal(multiple_of(s, 6), multiple_of(s, 6)) && !types_equal(multiple_of(s, 6), multiple_of(s, 3)));
  cr_assert(is_below(multiple_of(s, 6), multiple_of(s, 3)) && !is_below(multiple_of(s, 3), multiple_of(s, 6)));
  assert_ok(tn_trace_type_supertype(s, multiple_of(s, 6), multiple_of(s, 4), &joined));
  cr_assert(types_equal(joined, multiple_of(s, 2)));
  assert_ok(tn_trace_type_supertype(s, multiple_of(s, 5), multiple_of(s, 4), &joined));
  cr_assert_null(joined);

  static const tn_object_def multiple = {.size = sizeof multiple, .name = "Step", .trace_type = type_of_multiple};
  static thing steps[] = {{.key = 4}, {.key = 2}, {.key = 8}, {.key = 6}, {.key = 3}};
  const int expected[] = {1, 2, 1, 2, 3};
  static int traces;
  tn_function *f = function_of_x(trace_number, &traces);
  for (int i = 0; i < 5; i++)
    cr_assert_eq(tn_value_as_int(tn_function_call(s, f, TN_VALUES(thing_value(&multiple, &steps[i])))), expected[i]);
}

Test(trace_types, objects_compare_by_identity_and_then_by_their_equality) {
  static thing a = {.key = 1}, b = {.key = 1}, c = {.key = 3}, failing = {.key = -1}, also_failing = {.key = -1};
  cr_assert(same(thing_value(&by_identity, &a), thing_value(&by_identity, &a)));
  cr_assert_not(same(thing_value(&by_identity, &a), thing_value(&by_identity, &b)));
  cr_assert(same(thing_value(&by_key, &a), thing_value(&by_key, &b)));
  cr_assert_not(same(thing_value(&by_key, &a), thing_value(&by_key, &c)));
  cr_assert_not(same(thing_value(&by_key, &a), thing_value(&by_identity, &a)));

  tn_value one = thing_value(&by_key, &failing), other = thing_value(&by_key, &also_failing);
  cr_assert(same(one, one));
  bool is_equal;
  assert_error(tn_trace_type_equal(s, type_of(one), type_of(other), &is_equal) == TN_CHECK_FAILED, "do not compare");
  tn_function *f = function_of_x(first_argument, NULL);
  assert_made(tn_function_call(s, f, TN_VALUES(one)));
  assert_error(!tn_function_call(s, f, TN_VALUES(other)), "do not compare");
  cr_assert_eq(tn_error_code(s), TN_CHECK_FAILED);
  cr_assert_eq(tn_function_call(s, f, TN_VALUES(one)), one);
}

Test(trace_types, a_type_does_not_keep_its_object_and_a_dead_one_equals_nothing) {
  static thing object = {.key = 1};
  const tn_trace_type *type = tn_retain(type_of(LIST(thing_value(&by_key, &object))));
  tn_scope_reset(s);
  cr_assert_eq(object.destroyed, 1);
  cr_assert_not(types_equal(type, type));
  cr_assert_not(types_equal(type, type_of(LIST(thing_value(&by_key, &object)))));
  cr_assert_str_eq(tn_trace_type_format(s, type), "[<dead Keyed>]");
  tn_release(type);
}

static tn_status refuse_hash(UNUSED tn_scope *s, UNUSED void *user, UNUSED uint64_t *hash) { return TN_UNSUPPORTED; }

Test(trace_types, an_object_that_cannot_be_hashed_gets_a_clear_error) {
  static thing object;
  static tn_object_def no_hash, failing_hash;
  no_hash = failing_hash = by_key;
  no_hash.hash = NULL;
  failing_hash.hash = refuse_hash;
  assert_error(!tn_trace_type_of(s, thing_value(&failing_hash, &object)), "'Keyed' cannot be hashed");
  tn_value argument = LIST(INT(1), thing_value(&no_hash, &object));
  assert_error(!tn_function_call(s, function_of_x(first_argument, NULL), TN_VALUES(argument)), "function 'f'",
               "argument 'x.1'", "'Keyed' cannot be hashed");
}

static const tn_object_def endless;
static const tn_trace_type *type_of_itself(tn_scope *s, void *user) {
  return tn_trace_type_of(s, tn_value_object(s, &endless, user, NULL));
}
static const tn_object_def endless = {.size = sizeof endless, .name = "Endless", .trace_type = type_of_itself};

Test(trace_types, a_type_that_holds_itself_is_an_error) {
  assert_error(!tn_trace_type_of(s, tn_value_object(s, &endless, NULL, NULL)), "max_call_depth");
}
