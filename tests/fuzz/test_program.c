/* The maker of programs must reach ops of every form, or the target `ops` would pass them by in silence. */
#include "tests/fuzz/program.h"
#include "tests/support/support.h"
#include <tenon/kit.h>

TENON_SUITE(program);

static tn_status count_inputs(tn_call *call) {
  return tn_give_integers(call, 0, TN_SCALAR, (int64_t[]){(int64_t)tn_call_inputs(call).count});
}

Test(program, fills_several_lists_of_inputs) {
  static const tn_op_def rows[] = {
      TN_OP_ROW(0, "Pairs", "a: N * int32, b: N * T", "count: int32", "N: int, T: type", NULL, count_inputs),
      TN_OP_ROW(0, "Lists", "a: K * string, middle: int32, b: Types", "count: int32", "K: int = 0, Types: list(type)",
                NULL, count_inputs)};
  assert_ok(tn_op_register_rows(s, rows, TN_COUNT_OF(rows)));
  for (size_t i = 0; i < TN_COUNT_OF(rows); i++) {
    size_t most_inputs = 0;
    for (uint64_t seed = 1; seed <= 50; seed++) {
      program p = {.s = s};
      add_step(&p, &(dice){seed}, tn_registry_find(context, rows[i].name));
      cr_assert_eq(p.step_count, 1, "%s: %s", rows[i].name, tn_error_message(s));
      if (!p.last_step_fails) most_inputs = TN_MAX(most_inputs, p.steps[0].input_count);
      tn_arena_free(context, &p.arena);
    }
    cr_assert_geq(most_inputs, 7, "%s", rows[i].name);
  }
}

static tn_status check_ranks(tn_call *call) {
  static const int ranks[] = {3, 0, 2, 0, 5, 1};
  for (size_t i = 0; i < TN_COUNT_OF(ranks); i++) TN_TRY(tn_require_rank(call, i, ranks[i]));
  return tn_call_set_shape(call, 0, TN_SCALAR);
}

Test(program, learns_the_ranks_of_a_new_op) {
  static const tn_op_def row =
      TN_OP_ROW(0, "Choosy", "a: float32, b: int32, c: float32, d: string, e: bool, axis: int64", "count: int32", NULL,
                check_ranks, count_inputs);
  assert_ok(tn_op_register_rows(s, &row, 1));
  size_t accepted = 0;
  for (uint64_t seed = 1; seed <= 50; seed++) {
    program p = {.s = s};
    add_step(&p, &(dice){seed}, tn_registry_find(context, row.name));
    accepted += p.step_count && !p.last_step_fails;
    tn_arena_free(context, &p.arena);
  }
  cr_assert_geq(accepted, 20);
}
