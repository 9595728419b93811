/* Scatters and writes into slices: their values, and when they may work in place. */
#include "tests/ops/array/helpers.h"
#include <stdio.h>

TENON_SUITE(updates);

/* Runs an op on a new variable, which goes before the inputs, and returns its value. */
#define ON_VARIABLE(op, attrs, initial, ...)                                                                           \
  on_variable(op, attrs, TN_LIST(tn_variable_new(s, initial, "v"), __VA_ARGS__))

static tn_tensor *on_variable(const char *op, tn_attrs attrs, tn_list inputs) {
  return tn_op_call(s, op, inputs, attrs, 0, NULL) ? NULL : tn_variable_read(s, inputs.items[0]);
}

Test(updates, each_scatter_combines_rows_in_each_type) {
  static const struct {
    const char *name;
    bool has_tuples, has_rows;
    double row[2];
  } ways[] = {{"Update", true, true, {2, 1}}, {"Add", true, true, {17, 12}}, {"Sub", true, true, {7, 0}},
              {"Min", true, false, {2, 1}},   {"Max", true, false, {12, 6}}, {"Mul", false, false, {72, 30}},
              {"Div", false, false, {2, 1.2}}};
  const tn_dtype dtypes[] = {TN_INT8,   TN_INT16,  TN_INT32,   TN_INT64,    TN_UINT8,   TN_UINT16,
                             TN_UINT32, TN_UINT64, TN_FLOAT16, TN_BFLOAT16, TN_FLOAT32, TN_FLOAT64};
  for (size_t t = 0; t < 12; t++)
    for (size_t w = 0; w < 7; w++) {
      tn_tensor *x = tensor_of(dtypes[t], TN_SHAPE(2, 2), 8, 9, 12, 6), *tuples = INTS(TN_SHAPE(2, 1), 1, 1);
      tn_tensor *rows = tensor_of(dtypes[t], TN_SHAPE(2, 2), 3, 5, 2, 1);
      double last = t < 8 ? (int)ways[w].row[1] : ways[w].row[1];
      tn_tensor *right = tensor_of(dtypes[t], TN_SHAPE(2, 2), 8, 9, ways[w].row[0], last);
      char op[40];
      sprintf(op, "ResourceScatter%s", ways[w].name);
      assert_same(ON_VARIABLE(op, TN_NO_ATTRS, x, VECTOR(1, 1), rows), right);
      sprintf(op, "ResourceScatterNd%s", ways[w].name);
      if (ways[w].has_tuples) assert_same(ON_VARIABLE(op, TN_NO_ATTRS, x, tuples, rows), right);
      sprintf(op, "TensorScatter%s", ways[w].name);
      if (ways[w].has_tuples) assert_same(APPLY(op, x, tuples, rows), right);
      sprintf(op, "Inplace%s", ways[w].name);
      if (ways[w].has_rows) assert_same(APPLY(op, x, INTS(TN_SHAPE(2), -1, 3), rows), right);
      if (w == 1) assert_same(APPLY("ScatterNdNonAliasingAdd", x, tuples, rows), right);
      assert_same(x, tensor_of(dtypes[t], TN_SHAPE(2, 2), 8, 9, 12, 6));
    }
}

Test(updates, scalars_spread_and_odd_cases_are_answered) {
  tn_tensor *x = counting(TN_SHAPE(2, 2));
  assert_same(ON_VARIABLE("ResourceScatterUpdate", TN_NO_ATTRS, x, INT(1), INT(7)), INTS(TN_SHAPE(2, 2), 0, 1, 7, 7));
  assert_same(ON_VARIABLE("ResourceScatterAdd", TN_NO_ATTRS, x, VECTOR(0, 0), INT(7)),
              INTS(TN_SHAPE(2, 2), 14, 15, 2, 3));
  assert_same(ON_VARIABLE("ResourceScatterDiv", TN_NO_ATTRS, VECTOR(INT64_MIN), VECTOR(0), VECTOR(-1)),
              VECTOR(INT64_MIN));
  assert_error(!ON_VARIABLE("ResourceScatterDiv", TN_NO_ATTRS, x, INT(0), INT(0)), "cannot divide");
  assert_error(!ON_VARIABLE("ResourceScatterAdd", TN_NO_ATTRS, VECTOR(1), INT(0), INT(0)), "holds int64");
  assert_same(APPLY_WITH("TensorScatterAdd", TN_ATTRS(tn_attr_string("bad_indices_policy", "IGNORE")), x,
                         PAIRS(2, 0, 0, 1), INTS(TN_SHAPE(2), 5, 5)),
              INTS(TN_SHAPE(2, 2), 0, 6, 2, 3));
}

Test(updates, a_bad_index_leaves_the_variable_as_it_was) {
  tn_tensor *variable = tn_variable_new(s, VECTOR(1, 2), "v");
  tn_scope_reset(s);
  assert_error(!on_variable("ResourceScatterUpdate", TN_NO_ATTRS, TN_LIST(variable, VECTOR(0, 2), VECTOR(8, 9))),
               "index 2");
  assert_same(tn_variable_read(s, variable), VECTOR(1, 2));
}

/* A slice of 0, 1, 2... tells where each of its elements belongs. */
Test(updates, writes_go_where_random_slices_read) {
  seed_random(5);
  int written = 0;
  for (int round = 0; round < 2000; round++, tn_scope_reset(s)) {
    int64_t dims[3], entries[3][3];
    for (int i = 0; i < 3; i++) {
      dims[i] = 1 + (int64_t)random_below(5);
      for (int j = 0; j < 2; j++) entries[j][i] = (int64_t)random_below(9) - 4;
      entries[2][i] = (const int64_t[]){1, 1, 2, -1, -2}[random_below(5)];
    }
    tn_attrs masks =
        TN_ATTRS(tn_attr_int("begin_mask", (int64_t)random_below(8)), tn_attr_int("end_mask", (int64_t)random_below(8)),
                 tn_attr_int("ellipsis_mask", (1 << random_below(8)) & 7),
                 tn_attr_int("new_axis_mask", (1 << random_below(8)) & 7),
                 tn_attr_int("shrink_axis_mask", (1 << random_below(8)) & 7));
    tn_tensor *x = counting((tn_shape){3, dims}), *at[3];
    for (int j = 0; j < 3; j++) at[j] = vector_of((tn_shape){3, entries[j]});
    tn_tensor *places = APPLY_WITH("StridedSlice", masks, x, at[0], at[1], at[2]);
    if (!places) continue;
    tn_shape shape = tn_tensor_shape(places);
    int64_t spread[6];
    for (int i = 0; i < shape.rank; i++) spread[i] = random_below(3) ? shape.dims[i] : 1;
    int dropped = (int)random_below((uint64_t)shape.rank + 1);
    tn_tensor *value = random_tensor(TN_INT32, (tn_shape){shape.rank - dropped, spread + dropped}, -999, -1);
    tn_tensor *full = tn_add(s, tn_subtract(s, places, places), value);
    tn_tensor *right = tn_tensor_copy(s, TN_INT32, tn_tensor_shape(x), tn_tensor_data(x));
    tn_tensor *gradient = tn_tensor_copy(s, TN_INT32, tn_tensor_shape(x), NULL);
    for (size_t i = 0; i < tn_tensor_count(places); i++, written++) {
      size_t place = (size_t)tn_tensor_number(places, i);
      ((int32_t *)tn_tensor_data(right))[place] = (int32_t)tn_tensor_number(full, i);
      ((int32_t *)tn_tensor_data(gradient))[place] = (int32_t)tn_tensor_number(full, i);
    }
    assert_same(APPLY_WITH("TensorStridedSliceUpdate", masks, x, at[0], at[1], at[2], value), right);
    assert_same(ON_VARIABLE("ResourceStridedSliceAssign", masks, x, at[0], at[1], at[2], value), right);
    assert_same(APPLY_WITH("StridedSliceGrad", masks, vector_of(tn_tensor_shape(x)), at[0], at[1], at[2], full),
                gradient);
  }
  cr_assert_gt(written, 2000);
  assert_error(!APPLY("TensorStridedSliceUpdate", VECTOR(1, 2, 3), VECTOR(0), VECTOR(2), VECTOR(1), VECTOR(7, 8, 9)),
               "[3]", "[2]");
}

Test(updates, a_dynamic_slice_is_moved_inside) {
  tn_tensor *x = counting(TN_SHAPE(2, 3)), *row = INTS(TN_SHAPE(1, 2), 8, 9);
  assert_same(APPLY("XlaDynamicSlice", x, VECTOR(-4, 2), VECTOR(2, 2)), INTS(TN_SHAPE(2, 2), 1, 2, 4, 5));
  assert_same(APPLY("XlaDynamicUpdateSlice", x, row, VECTOR(7, -1)), INTS(TN_SHAPE(2, 3), 0, 1, 2, 8, 9, 5));
  assert_error(!APPLY("XlaDynamicSlice", x, VECTOR(0, 0), VECTOR(3, 1)), "does not fit");
  assert_error(!APPLY("XlaDynamicUpdateSlice", row, x, VECTOR(0, 0)), "does not fit");
  assert_error(!APPLY("XlaDynamicUpdateSlice", x, row, VECTOR(0)), "start");
}

static tn_status use_updates(void) {
  tn_tensor *words = APPLY("Fill", VECTOR(3), tn_tensor_string(s, "a")),
            *word = APPLY("Fill", VECTOR(1), tn_tensor_string(s, "b"));
  words = ON_VARIABLE("ResourceScatterUpdate", TN_NO_ATTRS, words, VECTOR(0), word);
  words = ON_VARIABLE("ResourceStridedSliceAssign", TN_NO_ATTRS, words, VECTOR(1), VECTOR(2), VECTOR(1), word);
  words = APPLY("XlaDynamicUpdateSlice", words, word, VECTOR(2));
  words = APPLY("StridedSliceGrad", VECTOR(4), VECTOR(0), VECTOR(3), VECTOR(1), words);
  words = APPLY("TensorScatterUpdate", words, VECTOR(3), tn_tensor_string(s, "b"));
  words = APPLY("XlaDynamicSlice", words, VECTOR(0), VECTOR(4));
  if (!words) return tn_error_code(s);
  for (int i = 0; i < 4; i++) cr_assert_str_eq(((const tn_string *)tn_tensor_data(words))[i].bytes, "b");
  return TN_OK;
}

Test(updates, survive_each_failed_allocation) { cr_assert_gt(fail_each_allocation(use_updates), 0); }

/* In place */

enum { LENGTH = 4096 };

static tn_tensor *zeros(void) { return tn_tensor_copy(s, TN_INT32, TN_SHAPE(LENGTH), NULL); }
static tn_tensor *total(tn_scope *scope, tn_tensor *x) { return tn_sum(scope, x, TN_ALL_AXES); }
static tn_tensor *number(tn_scope *scope, int value) { return tn_tensor_scalar(scope, TN_INT32, value); }

/* cache[at] = at */
static tn_tensor *marked(tn_scope *scope, tn_tensor *cache, tn_tensor *at) {
  at = tn_reshape(scope, at, TN_SHAPE(1));
  return tn_op_apply(scope, "XlaDynamicUpdateSlice", TN_LIST(cache, at, at), TN_NO_ATTRS);
}

static tn_status scatter_step(tn_scope *scope, tn_list inputs, tn_tensor **outputs, void *cache) {
  tn_op_call(scope, "ResourceScatterUpdate", TN_LIST(cache, inputs.items[0], inputs.items[0]), TN_NO_ATTRS, 0, NULL);
  outputs[0] = total(scope, tn_variable_read(scope, cache));
  return TN_OK;
}

static tn_status assign_step(tn_scope *scope, tn_list inputs, tn_tensor **outputs, void *cache) {
  tn_tensor *next = marked(scope, tn_variable_read(scope, cache), inputs.items[0]);
  outputs[0] = total(scope, next);
  return tn_variable_assign(scope, cache, next);
}

static const void *place_of(tn_tensor *variable) {
  const void *place = tn_tensor_data(tn_variable_read(s, variable));
  tn_scope_reset(s);
  return place;
}

Test(updates, a_cache_in_a_variable_stays_where_it_is_unless_it_is_held) {
  for (int way = 0; way < 2; way++) {
    tn_tensor *cache = tn_variable_new(s, zeros(), "cache");
    tn_graph *step = tn_graph_trace(s, "step", way ? assign_step : scatter_step, cache, TN_LIST(INT(0)), 1);
    const void *place = place_of(cache);
    for (int at = 1; at <= 3; at++) {
      assert_same(tn_graph_apply(s, step, TN_LIST(INT(at))), INT(at * (at + 1) / 2));
      cr_assert_eq(place_of(cache), place);
    }
    tn_tensor *held = tn_variable_read(s, cache);
    assert_same(tn_graph_apply(s, step, TN_LIST(INT(4))), INT(10));
    assert_same(total(s, held), INT(6));
  }
}

static tn_status peeking_step(tn_scope *scope, tn_list inputs, tn_tensor **outputs, void *cache) {
  tn_tensor *next = marked(scope, tn_variable_read(scope, cache), inputs.items[0]);
  outputs[0] = total(scope, tn_variable_read(scope, cache));
  return tn_variable_assign(scope, cache, next);
}

static tn_status rereading_step(tn_scope *scope, tn_list inputs, tn_tensor **outputs, void *cache) {
  tn_tensor *old = tn_variable_read(scope, cache), *next = marked(scope, old, inputs.items[0]);
  outputs[0] = total(scope, old);
  return tn_variable_assign(scope, cache, next);
}

Test(updates, the_old_value_lasts_while_the_graph_can_see_it) {
  for (int way = 0; way < 2; way++) {
    tn_graph *step = tn_graph_trace(s, "step", way ? peeking_step : rereading_step,
                                    tn_variable_new(s, zeros(), "cache"), TN_LIST(INT(0)), 1);
    for (int at = 1; at <= 3; at++) {
      tn_scope_reset(s);
      assert_same(tn_graph_apply(s, step, TN_LIST(INT(at))), INT(at * (at - 1) / 2));
    }
  }
}

static tn_status read_total(tn_scope *scope, tn_list inputs, tn_tensor **outputs, void *cache) {
  (void)inputs;
  outputs[0] = total(scope, tn_variable_read(scope, cache));
  return TN_OK;
}

Test(updates, a_plan_that_folded_the_variable_sees_a_scatter) {
  tn_tensor *cache = tn_variable_new(s, zeros(), "cache");
  tn_graph *graph = tn_graph_trace(s, "total", read_total, cache, TN_NO_TENSORS, 1);
  for (int at = 1; at <= 5; at++) {
    tn_scope_reset(s);
    assert_ok(tn_op_call(s, "ResourceScatterUpdate", TN_LIST(cache, INT(at), INT(1)), TN_NO_ATTRS, 0, NULL));
    assert_same(tn_graph_apply(s, graph, TN_NO_TENSORS), INT(at));
  }
}

static const void *last_place;
static int moves;

static tn_status note_place(tn_call *call) {
  const void *place = tn_tensor_data(tn_call_inputs(call).items[0]);
  moves += place != last_place;
  last_place = place;
  return TN_OK;
}

static tn_status is_short(tn_scope *scope, tn_list inputs, tn_tensor **outputs, void *user) {
  (void)user;
  outputs[0] = tn_less(scope, inputs.items[1], number(scope, 10));
  return TN_OK;
}

static tn_status mark(tn_scope *scope, tn_list inputs, tn_tensor **outputs, void *user) {
  (void)user;
  outputs[0] = marked(scope, inputs.items[0], inputs.items[1]);
  return tn_op_call(scope, "NotePlace", TN_LIST(outputs[0]), TN_NO_ATTRS, 0, NULL);
}

static tn_status mark_twice(tn_scope *scope, tn_list inputs, tn_tensor **outputs, void *user) {
  tn_tensor *at = inputs.items[1], *once = NULL;
  tn_if(scope, at, mark, mark, user, inputs, 1, &once);
  outputs[1] = tn_add(scope, at, number(scope, 2));
  return mark(scope, TN_LIST(once, tn_add(scope, at, number(scope, 1))), outputs, user);
}

static tn_status decode(tn_scope *scope, tn_list inputs, tn_tensor **outputs, void *user) {
  return tn_while(scope, is_short, mark_twice, user, inputs, outputs);
}

Test(updates, a_loop_copies_its_callers_cache_once) {
  tn_op_def def = TN_OP_DEF_INIT;
  def.name = "NotePlace";
  def.inputs = "x: int32";
  def.flags = TN_OP_STATEFUL;
  def.kernel = note_place;
  assert_ok(tn_op_register(s, &def));
  tn_tensor *cache = zeros();
  tn_graph *graph = tn_graph_trace(s, "decode", decode, NULL, TN_LIST(cache, INT(0)), 2);
  assert_same(total(s, tn_graph_apply(s, graph, TN_LIST(cache, INT(0)))), INT(45));
  cr_assert_eq(moves, 1);
  assert_same(cache, zeros());
}
