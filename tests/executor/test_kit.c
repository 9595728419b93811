/* The kit, used as a plugin would use it. */
#include "tests/support/support.h"

#include <stdlib.h>
#include <string.h>
#include <tenon/iterator.h>
#include <tenon/kit.h>

TENON_SUITE(kit);

#define INTS(...) tensor_of(TN_INT32, TN_SHAPE(TN_COUNT_OF(((int[]){__VA_ARGS__}))), __VA_ARGS__)
#define INT(value) tn_tensor_scalar(s, TN_INT32, value)
#define ZEROS(...) tn_tensor_copy(s, TN_FLOAT32, TN_SHAPE(__VA_ARGS__), NULL)
#define TYPES(name, ...)                                                                                               \
  tn_attr_list(name, TN_ATTR_TYPE, TN_COUNT_OF(((tn_dtype[]){__VA_ARGS__})), (tn_dtype[]){__VA_ARGS__})

static tn_status check_cut(tn_call *call) {
  int axis;
  int64_t pair[2];
  TN_TRY(tn_require_ranks(call, 0, 1, 3));
  TN_TRY(tn_read_axis(call, 1, tn_input_shape(call, 0), &axis));
  TN_TRY(tn_call_ints(call, "pair", 2, pair));
  tn_dims dims;
  tn_dims_without(&dims, axis < 0 ? TN_ANY_SHAPE : tn_input_shape(call, 0), axis);
  TN_TRY(tn_give_integers(call, 1, TN_SHAPE(2), (int64_t[]){tn_call_choice(call, "mode"), pair[1]}));
  return tn_call_set_shape(call, 0, tn_dims_shape(&dims));
}

static tn_status fill_with_zeros(tn_call *call) {
  tn_shape shape = tn_input_shape(call, 0);
  int axis;
  TN_TRY(tn_read_axis(call, 1, shape, &axis));
  memset(tn_call_output(call, 0), 0, tn_input_size(call, 0) / (size_t)shape.dims[axis] * sizeof(float));
  return TN_OK;
}

static tn_status check_pairs(tn_call *call) {
  size_t data = tn_first_input(call, "data");
  for (size_t i = 0; i < (size_t)tn_call_int(call, "N"); i++)
    TN_TRY(tn_require_shape(call, data + i, tn_input_shape(call, i)));
  return tn_call_forward(call, 0, data, tn_input_shape(call, data));
}

/* Gives back `rest`, after the lengths of the lists and the value that stands between them. */
static tn_status run_lists(tn_call *call) {
  tn_list rest = tn_input_list(call, "rest");
  int64_t facts[] = {(int64_t)tn_input_list(call, "keys").count, (int64_t)rest.count,
                     tn_tensor_integer(tn_input_list(call, "middle").items[0], 0)};
  for (size_t i = 0; i < rest.count; i++)
    TN_TRY(tn_call_set_output(call, tn_first_output(call, "same") + i, rest.items[i]));
  return tn_give_integers(call, 0, TN_SHAPE(3), facts);
}

/* Writes each number as often as it says, and gives those that are odd. */
static tn_status run_spell(tn_call *call) {
  const int32_t *x = tn_input_data(call, 0);
  tn_strings texts = {0};
  tn_blob odd = {0};
  for (size_t i = 0; i < tn_input_size(call, 0); i++) {
    for (int32_t j = 0; j < x[i]; j++) TN_TRY(tn_blob_printf(call, &texts.text, "%.1f", (double)x[i]));
    TN_TRY(tn_strings_end(call, &texts));
    if (x[i] % 2) TN_TRY(tn_blob_append(call, &odd, &x[i], sizeof *x));
  }
  TN_TRY(tn_give_strings(call, 0, tn_input_shape(call, 0), &texts));
  return tn_give_blob(call, 1, TN_SHAPE((int64_t)(odd.length / sizeof *x)), &odd);
}

static int live_counters;

static void free_counter(void *counter) {
  live_counters--;
  free(counter);
}

static const tn_resource_kind counter_kind = TN_RESOURCE_KIND("counter", free_counter);

static int *new_counter(void) {
  live_counters++;
  return calloc(1, sizeof(int));
}

static tn_status run_counter(tn_call *call) {
  return tn_give_resource(call, 0, &counter_kind, new_counter(), tn_call_string(call, "shared_name"));
}

static tn_status run_count(tn_call *call) {
  int *counter = tn_input_resource(call, 0, &counter_kind);
  if (!counter) return tn_call_status(call);
  *(int32_t *)tn_call_output(call, 0) = ++*counter;
  return TN_OK;
}

static const tn_op_def rows[] = {
    TN_OP_ROW(0, "Cut", "x: float32, along: int32", "y: float32, facts: int32",
              "mode: {'A', 'B', 'C'} = 'B', pair: list(int) = [1, 2]", check_cut, fill_with_zeros),
    TN_OP_ROW(0, "Pairs", "indices: N * int32, data: N * T", "first: T", "N: int, T: type", check_pairs, NULL),
    TN_OP_ROW(0, "Lists", "keys: K * string, middle: int32, rest: Types", "facts: int64, same: Types",
              "K: int = 0, Types: list(type)", NULL, run_lists),
    TN_OP_ROW(0, "Spell", "x: int32", "texts: string, odd: int32", NULL, NULL, run_spell),
    TN_OP_ROW(TN_OP_STATEFUL | TN_OP_MAKES_OUTPUTS, "Counter", NULL, "handle: resource", "shared_name: string = ''",
              tn_check_scalars, run_counter),
    TN_OP_ROW(TN_OP_STATEFUL, "Count", "handle: resource", "count: int32", NULL, tn_check_scalars, run_count),
};

static tn_status add_rows(void) { return tn_op_register_rows(s, rows, TN_COUNT_OF(rows)); }
#define APPLY(op, ...) tn_op_apply(s, op, TN_LIST(__VA_ARGS__), TN_NO_ATTRS)

Test(kit, checks_name_the_input) {
  assert_ok(add_rows());
  tn_tensor *outputs[2];
  assert_ok(tn_op_call(s, "Cut", TN_LIST(ZEROS(2, 3), INT(-2)), TN_ATTRS(tn_attr_string("mode", "C")), 2, outputs));
  assert_same(outputs[0], ZEROS(3));
  assert_same(outputs[1], INTS(2, 2));
  assert_error(!APPLY("Cut", ZEROS(1, 1, 1, 1), INT(0)), "x must have a rank of at most 3", "[1, 1, 1, 1]");
  assert_error(!APPLY("Cut", ZEROS(2), INTS(0)), "along must have rank 0");
  assert_error(!APPLY("Cut", ZEROS(2), INT(1)), "axis 1 is out of range [-1, 1) for shape [2]");
  assert_error(!tn_op_apply(s, "Cut", TN_LIST(ZEROS(2), INT(0)), TN_ATTRS(tn_attr_ints("pair", TN_SHAPE(1)))),
               "'pair' has 1 items");
}

Test(kit, lists_of_one_length_follow_from_the_inputs) {
  assert_ok(add_rows());
  assert_same(APPLY("Pairs", INTS(0), INTS(1, 2), ZEROS(1), ZEROS(2)), ZEROS(1));
  assert_error(!APPLY("Pairs", INTS(0), INTS(1, 2), ZEROS(1), ZEROS(3)), "data[1] must have shape [2]");
  assert_error(!APPLY("Pairs", INTS(0), INTS(1), ZEROS(1)), "lists of one length");
  assert_error(!APPLY("Pairs", INTS(0)), "at least 2 inputs");
  assert_error(!APPLY("Pairs", INTS(0), INTS(1), ZEROS(1), INTS(1)), "must have the type of 'data'");
  assert_error(!tn_op_apply(s, "Pairs", TN_LIST(INTS(0), ZEROS(1)), TN_ATTRS(tn_attr_int("N", 2))), "'N' is for 2");
}

static tn_value call_lists(tn_scope *s, tn_values arguments, void *user) {
  (void)user;
  tn_tensor *key = tn_tensor_string(s, "key"), *x = tn_value_as_tensor(arguments.items[0]), *outputs[3];
  tn_attrs attrs = TN_ATTRS(tn_attr_int("K", 2), TYPES("Types", TN_STRING, TN_INT32));
  if (tn_op_call(s, "Lists", TN_LIST(key, key, x, key, x), attrs, 3, outputs)) return NULL;
  return tn_add(s, tn_cast(s, outputs[0], TN_INT32), outputs[2]);
}

Test(kit, lists_of_several_lengths_follow_from_the_attrs) {
  assert_ok(add_rows());
  assert_same(call_lists(s, TN_VALUES(INT(10)), NULL), INTS(12, 12, 20));
  tn_function *traced = tn_function_new(s, "lists", TN_NAMES("x"), call_lists, NULL, NULL, NULL);
  assert_same(tn_function_apply(s, traced, TN_LIST(INT(20))), INTS(22, 22, 40));

  tn_attr none = tn_attr_list("Types", TN_ATTR_TYPE, 0, NULL), one = TYPES("Types", TN_FLOAT32);
  assert_same(tn_op_apply(s, "Lists", TN_LIST(INT(7)), TN_ATTRS(none)), tensor_of(TN_INT64, TN_SHAPE(3), 0, 0, 7));
  assert_error(!APPLY("Lists", INT(7)), "'Types' is missing");
  assert_error(!tn_op_apply(s, "Lists", TN_LIST(INT(7)), TN_ATTRS(one)), "for 2 inputs", "not 1");
  assert_error(!tn_op_apply(s, "Lists", TN_LIST(INT(7), INT(7)), TN_ATTRS(one)), "'Types' says float32");
  assert_error(!tn_op_apply(s, "Lists", TN_LIST(INT(7)), TN_ATTRS(one, tn_attr_int("K", -1))), "'K' is for -1");
  assert_error(!tn_op_apply(s, "Lists", TN_LIST(INT(7)), TN_ATTRS(none, tn_attr_bool("K", true))), "'K' is bool");
}

Test(kit, a_file_may_hold_several_lists) {
  assert_ok(add_rows());
  static const char text[] =
      "node { name: 'x' op: 'Placeholder' attr { key: 'dtype' value { type: DT_INT32 } } }"
      "node { name: 'k' op: 'Const' attr { key: 'dtype' value { type: DT_STRING } }"
      "  attr { key: 'value' value { tensor { dtype: DT_STRING tensor_shape {} string_val: 'k' } } } }"
      "node { name: 'y' op: 'Lists' input: 'k' input: 'x' input: 'k' input: 'x' attr { key: 'K' value { i: 1 } }"
      "  attr { key: 'Types' value { list { type: DT_STRING type: DT_INT32 } } } }";
  const char *path = scratch_path("lists.pbtxt");
  write_file(path, text, strlen(text));
  tn_model_query query = TN_MODEL_QUERY_INIT;
  query.outputs = TN_NAMES("y:0");
  tn_tensor *y;
  assert_ok(tn_graph_call(s, tn_model_graph(s, tn_model_load(s, path), &query), TN_LIST(INT(5)), 1, &y));
  assert_same(y, tensor_of(TN_INT64, TN_SHAPE(3), 1, 2, 5));
}

static tn_value call_pairs_and_lists(tn_scope *s, tn_values arguments, void *user) {
  tn_tensor *x = tn_value_as_tensor(arguments.items[0]);
  return call_lists(s, TN_VALUES(APPLY("Pairs", x, x, tn_add(s, x, x), x)), user);
}

Test(kit, several_lists_are_saved_and_loaded) {
  assert_ok(add_rows());
  tn_function *traced = tn_function_new(s, "lists", TN_NAMES("x"), call_pairs_and_lists, NULL, NULL, NULL);
  tn_graph *graph = tn_function_graph(s, traced, TN_VALUES(INT(0)));
  const char *const names[] = {"lists.pb", "lists.pbtxt", "lists"};
  for (size_t i = 0; i < TN_COUNT_OF(names); i++) {
    assert_ok(tn_graph_save(s, graph, scratch_path(names[i])));
    tn_model *model = tn_model_load(s, scratch_path(names[i]));
    tn_tensor *y;
    assert_ok(tn_graph_call(s, tn_model_signature(s, model, NULL), TN_LIST(INT(5)), 1, &y));
    assert_same(y, INTS(12, 12, 20));
  }
}

Test(kit, the_output_count_is_known_before_the_call) {
  size_t count;
  tn_list inputs = TN_LIST(INT(0), tn_tensor_spec(s, TN_FLOAT32, TN_ANY_SHAPE, NULL));
  assert_ok(tn_op_output_count(s, "Split", inputs, TN_ATTRS(tn_attr_int("num_split", 5)), &count));
  cr_assert_eq(count, 5);
  assert_error(tn_op_output_count(s, "Split", inputs, TN_NO_ATTRS, &count), "Split", "'num_split' is missing");
  assert_error(tn_op_output_count(s, "Splot", inputs, TN_NO_ATTRS, &count), "no op 'Splot'");
}

static tn_status spell(void) {
  if (!tn_op_find(context, "Spell")) TN_TRY(tn_op_register(s, &rows[3]));
  tn_tensor *outputs[2];
  tn_tensor *x = tn_tensor_copy(s, TN_INT32, TN_SHAPE(4), (int32_t[]){2, 0, 101, 1});
  TN_TRY(tn_op_call(s, "Spell", TN_LIST(x), TN_NO_ATTRS, 2, outputs));
  const tn_string *texts = tn_tensor_data(outputs[0]);
  cr_assert_str_eq(texts[0].bytes, "2.02.0");
  cr_assert_str_eq(texts[1].bytes, "");
  cr_assert_eq(texts[2].length, 505);
  for (size_t i = 0; i < 505; i += 5) cr_assert_arr_eq(texts[2].bytes + i, "101.0", 5);
  cr_assert_str_eq(texts[3].bytes, "1.0");
  assert_shape(outputs[1], "[2]");
  cr_assert_arr_eq(tn_tensor_data(outputs[1]), ((int32_t[]){101, 1}), 2 * sizeof(int32_t));
  return TN_OK;
}

Test(kit, strings_and_lengths_may_follow_from_the_data) {
  use_decimal_comma();
  cr_assert_gt(fail_each_allocation(spell), 0);
}

Test(kit, growing_outputs_keep_to_the_limits) {
  reopen_context((tn_context_options){.max_bytes = 1 << 16});
  assert_ok(add_rows());
  assert_made(APPLY("Spell", INTS(9000)));
  assert_error(!APPLY("Spell", INTS(2000000000)), "Spell", "max_bytes");
  tn_scope_cancel(s);
  assert_error(!APPLY("Spell", INTS(1)), "cancelled");
}

static tn_tensor *counter_named(const char *name) {
  return tn_op_apply(s, "Counter", TN_NO_TENSORS, TN_ATTRS(tn_attr_string("shared_name", name)));
}

static tn_value count_twice(tn_scope *s, tn_values arguments, void *user) {
  (void)user;
  tn_tensor *handle = tn_value_as_tensor(arguments.items[0]);
  return APPLY("Count", handle) ? APPLY("Count", handle) : NULL;
}

Test(kit, an_op_defines_a_kind_of_resource) {
  assert_ok(add_rows());
  tn_tensor *counter = tn_resource_new(s, &counter_kind, new_counter(), NULL);
  assert_same(APPLY("Count", counter_named("")), INT(1));
  tn_scope_reset(s);
  cr_assert_eq(live_counters, 1);
  tn_function *twice = tn_function_new(s, "twice", TN_NAMES("handle"), count_twice, NULL, NULL, NULL);
  for (int i = 1; i < 4; i++) assert_same(tn_function_apply(s, twice, TN_LIST(counter)), INT(2 * i));
  cr_assert_eq(*(int *)tn_resource_get(s, counter, &counter_kind), 6);

  assert_error(!APPLY("Count", tn_variable_new(s, INT(0), NULL)), "handle", "'counter'", "'variable'");
  assert_error(!APPLY("Count", tn_iterator_over_rows(s, INTS(1))), "'counter'", "'iterator'");
  assert_error(!tn_iterator_has_next(s, counter), "'iterator'", "'counter'");
  assert_error(!tn_resource_get(s, INT(0), &counter_kind), "'counter'", "int32[]");
  assert_error(!tn_variable_read(s, counter), "not a variable");
  open_context();
  cr_assert_eq(live_counters, 0);
}

static tn_status share(void) {
  for (size_t i = 4; i < 6; i++)
    if (!tn_op_find(context, rows[i].name)) TN_TRY(tn_op_register(s, &rows[i]));
  tn_tensor *first = APPLY("Count", counter_named("a"));
  tn_tensor *other = first ? APPLY("Count", counter_named("b")) : NULL;
  tn_tensor *second = other ? APPLY("Count", counter_named("a")) : NULL;
  if (!second) return tn_error_code(s);
  cr_assert_eq(tn_tensor_number(second, 0), tn_tensor_number(first, 0) + 1);
  return TN_OK;
}

Test(kit, a_named_resource_lasts_as_long_as_the_context) {
  assert_ok(share());
  tn_scope_reset(s);
  cr_assert_eq(live_counters, 2);
  assert_same(APPLY("Count", counter_named("a")), INT(3));
  cr_assert_gt(fail_each_allocation(share), 0);
  open_context();
  cr_assert_eq(live_counters, 0);
}
