/* Handles, closures, and the checks of check_hosts. */
#include "tests/ops/host/hosts.h"
#include <stdatomic.h>
#include <unistd.h>

TENON_SUITE(handles);

typedef struct table {
  int size;
  atomic_int holders;
} table;

static atomic_int made, alive, makers, clashes;

table *make_table(int size) {
  clashes += ++makers != 1;
  usleep(100);
  makers--;
  if (size == 13) return NULL;
  table *result = calloc(1, sizeof *result);
  result->size = size;
  made++;
  alive++;
  return result;
}

void free_table(table *unused) {
  alive--;
  free(unused);
}

int use_table(table *held) {
  clashes += ++held->holders != 1;
  usleep(50);
  held->holders--;
  return held->size;
}

#define USE_TABLE "stateless int use_table(void *t = make_table(int n) ~ free_table, unused const float x[n])"

static tn_tensor *zeros(int64_t rows, int64_t n) { return tn_tensor_copy(s, TN_FLOAT32, TN_SHAPE(rows, n), NULL); }

Test(handles, one_is_made_per_set_of_extents_and_the_cache_is_bounded) {
  tn_host *host = open_host(NULL, USE_TABLE);
  for (int i = 0; i < 6; i++)
    assert_same(tn_host_apply(s, host, TN_LIST(zeros(2, 3 + i % 2))), i32(TN_SHAPE(2), 3 + i % 2, 3 + i % 2));
  cr_assert_eq(made, 2);
  for (int n = 20; n < 120; n++) assert_same(tn_host_apply(s, host, TN_LIST(zeros(1, n))), i32(TN_SHAPE(1), n));
  cr_assert_leq(alive, 16);
  assert_error(!tn_host_apply(s, host, TN_LIST(zeros(1, 13))), "make_table returned NULL", "'t'");
  assert_ok(tn_scope_drop(s, host));
  cr_assert_eq(alive, 0);
}

Test(handles, no_two_threads_hold_or_make_one_at_once) {
  reopen_context((tn_context_options){.threads = 4});
  tn_host *host = open_host(NULL, USE_TABLE);
  for (int i = 0; i < 5; i++) cr_assert_eq(tn_tensor_number(tn_host_apply(s, host, TN_LIST(zeros(64, 5))), 63), 5);
  cr_assert_eq(clashes, 0);
  cr_assert(made >= 1 && made <= 4);
}

Test(handles, they_follow_the_lengths_of_strings) {
  assert_same(apply(NULL, "int use_table(void *t = make_table(int n) ~ free_table, unused const char s[n])",
                    texts("ab", "abc", "cd")),
              i32(TN_SHAPE(3), 2, 3, 2));
  cr_assert_eq(made, 2);
}

Test(handles, a_missing_maker_is_named) {
  assert_error(!tn_host_open(s, NULL, "int use_table(void *t = make_nothing() ~ free)"), "'make_nothing'");
  assert_error(!tn_host_open(s, NULL, "int use_table(void *t = make_table(int n = 1) ~ lose)"), "'lose'");
}

static void note_destroyed(void *count) { ++*(int *)count; }
int difference(const int *a, const int *b) { return *a - *b; }

Test(handles, closures_are_destroyed_once_also_on_failure) {
  int a = 10, b = 3;
  tn_host_def def = TN_HOST_DEF_INIT;
  def.prototype = "int difference(void *a, const void *b)";
  def.closure_count = 2;
  def.closures = (tn_closure[]){{&a, note_destroyed}, {&b, note_destroyed}};
  tn_host *host = tn_host_define(s, &def);
  tn_scope_reset(s);
  assert_same(tn_host_apply(s, host, TN_NO_TENSORS), i32(TN_SCALAR, 7));
  assert_ok(tn_scope_drop(s, host));
  cr_assert(a == 11 && b == 4);
  def.prototype = "int difference(void *a)";
  assert_error(!tn_host_define(s, &def), "2 pointers");
  cr_assert_null(tn_host_define(NULL, &def));
  cr_assert(a == 13 && b == 6);
  assert_error(!tn_host_new(s, "int (", TN_CODE(difference), &a, note_destroyed), "column");
  assert_error(!tn_host_new(s, "int f(void)", NULL, &a, note_destroyed), "function");
  cr_assert_eq(a, 15);
  assert_error(!tn_host_open(s, NULL, "int difference(void *a)"), "no pointer is given for 'a'");
}
