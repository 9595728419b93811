#include "tests/support/support.h"
#include <stdio.h>
#include <string.h>

TENON_SUITE(einsum);

enum { LABELS = 5 };

static tn_tensor *einsum(tn_scope *scope, const char *equation, tn_list inputs) {
  return tn_op_apply(scope, "Einsum", inputs, TN_ATTRS(tn_attr_string("equation", equation)));
}

typedef struct term {
  char labels[LABELS + 1];
  int64_t dims[LABELS];
} term;

/* Some of the labels in `choices`, in any order. */
static term random_term(const char *choices, const int64_t *dims) {
  term t = {0};
  for (size_t tries = random_below(9), count = 0; *choices && tries > 0; tries--) {
    char label = choices[random_below(strlen(choices))];
    if (strchr(t.labels, label)) continue;
    t.dims[count] = dims[label - 'a'];
    t.labels[count++] = label;
  }
  return t;
}

static tn_shape shape_of(const term *t) { return (tn_shape){(int)strlen(t->labels), t->dims}; }

static size_t place_in(const term *t, const int64_t *index) {
  int64_t place = 0;
  for (size_t i = 0; t->labels[i]; i++) place = place * t->dims[i] + index[t->labels[i] - 'a'];
  return (size_t)place;
}

Test(einsum, any_equation_gives_the_sum_of_products) {
  seed_random(1);
  for (int round = 0; round < 400; round++) {
    int64_t dims[LABELS], total = 1;
    for (int i = 0; i < LABELS; i++) dims[i] = (int64_t)random_below(3) + (round % 10 != 0);
    bool is_binary = round % 4;
    term a = random_term("abcde", dims), b = random_term(is_binary ? "abcde" : "", dims);
    char used[2 * LABELS + 1], equation[32];
    snprintf(used, sizeof used, "%s%s", a.labels, b.labels);
    term c = random_term(used, dims);
    snprintf(equation, sizeof equation, "%s%s%s->%s", a.labels, is_binary ? "," : "", b.labels, c.labels);
    tn_tensor *inputs[] = {random_tensor(TN_FLOAT32, shape_of(&a), -1, 1),
                           random_tensor(TN_FLOAT32, shape_of(&b), -1, 1)};
    for (int i = 0; i < LABELS; i++) total *= dims[i] = strchr(used, 'a' + i) ? dims[i] : 1;
    double expected[243] = {0};
    for (int64_t at = 0; at < total; at++) {
      int64_t index[LABELS], rest = at;
      for (int i = 0; i < LABELS; rest /= dims[i++]) index[i] = rest % dims[i];
      expected[place_in(&c, index)] += tn_tensor_number(inputs[0], place_in(&a, index)) *
                                       (is_binary ? tn_tensor_number(inputs[1], place_in(&b, index)) : 1);
    }
    assert_close(einsum(s, equation, (tn_list){1 + is_binary, inputs}), tensor_from(TN_FLOAT32, shape_of(&c), expected),
                 1e-5);
  }
}

Test(einsum, an_ellipsis_broadcasts) {
  seed_random(2);
  tn_tensor *a = random_tensor(TN_FLOAT64, TN_SHAPE(2, 1, 3, 4), -1, 1),
            *b = random_tensor(TN_FLOAT64, TN_SHAPE(5, 4, 2), -1, 1);
  tn_tensor *product = tn_batch_matmul(s, a, b);
  assert_close(einsum(s, "...ij,...jk->...ik", TN_LIST(a, b)), product, 1e-12);
  assert_close(einsum(s, "...jk,...ij->k...i", TN_LIST(b, a)), tn_transpose(s, product, TN_SHAPE(3, 0, 1, 2)), 1e-12);
}

static tn_status attend(tn_scope *scope, tn_list inputs, tn_tensor **outputs, void *user) {
  (void)user;
  outputs[0] = einsum(scope, "aecd,abcd->acbe", inputs);
  return TN_OK;
}

static tn_status trace_and_attend(void) {
  tn_tensor *keys = tn_tensor_spec(s, TN_FLOAT32, TN_SHAPE(TN_UNKNOWN, 3, 1, 2), NULL);
  tn_graph *graph =
      tn_graph_trace(s, "attend", attend, NULL, TN_LIST(keys, tn_tensor_spec(s, TN_FLOAT32, TN_ANY_SHAPE, NULL)), 1);
  tn_tensor *got =
      tn_graph_apply(s, graph,
                     TN_LIST(tn_tensor_copy(s, TN_FLOAT32, TN_SHAPE(1, 3, 1, 2), (float[]){1, 2, 3, 4, 5, 6}),
                             tn_tensor_copy(s, TN_FLOAT32, TN_SHAPE(1, 1, 1, 2), (float[]){1, 10})));
  if (!got) return tn_error_code(s);
  assert_shape(tn_graph_outputs(graph).items[0].spec, "[?, 1, ?, 3]");
  cr_assert_eq(tn_tensor_number(got, 2), 65);
  return TN_OK;
}

Test(einsum, runs_in_a_graph_and_survives_each_failed_allocation) {
  cr_assert_gt(fail_each_allocation(trace_and_attend), 0);
}

Test(einsum, a_bad_equation_is_refused) {
  tn_tensor *x = tn_tensor_copy(s, TN_FLOAT32, TN_SHAPE(2, 3), NULL);
  assert_error(!einsum(s, "ab,bc", TN_LIST(x, x)), "'ab,bc' must have the form");
  assert_error(!einsum(s, "ab,bc->ac", TN_LIST(x, x)), "disagree on 'b'");
  assert_error(!einsum(s, "abc->a", TN_LIST(x)), "[2, 3], but 3 labels");
  assert_error(!einsum(s, "ab->c", TN_LIST(x)), "label 'c'");
  assert_error(!einsum(s, "a...->a", TN_LIST(x)), "lacks the '...'");
}
