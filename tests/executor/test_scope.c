#include "tests/support/support.h"
#include <stdio.h>
#include <string.h>

TENON_SUITE(scope);

static void count_call(void *counter) { ++*(int *)counter; }

Test(scope, an_expression_needs_one_check) {
  tn_tensor *two = tensor_of(TN_FLOAT32, TN_SHAPE(2), 1, 2), *three = tensor_of(TN_FLOAT32, TN_SHAPE(3), 1, 2, 3);
  assert_error(!tn_multiply(s, tn_tanh(s, tn_add(s, two, three)), two), "AddV2", "[2]", "[3]");
  cr_assert_eq(tn_error_code(s), TN_INVALID_ARGUMENT);
  assert_same(tn_add(s, two, two), tensor_of(TN_FLOAT32, TN_SHAPE(2), 2, 4));
  tn_scope_reset(s);
  cr_assert_eq(tn_error_code(s), TN_OK);
  cr_assert_str_empty(tn_error_message(s));
  assert_error(!tn_add(s, NULL, NULL), "NULL");
}

Test(scope, clearing_the_error_keeps_the_tensors) {
  tn_tensor *x = tensor_of(TN_FLOAT32, TN_SHAPE(2), 1, 2);
  cr_assert_null(tn_model_load(s, "no such file"));
  tn_scope_clear_error(s);
  cr_assert_eq(tn_error_code(s), TN_OK);
  assert_same(tn_add(s, x, x), tensor_of(TN_FLOAT32, TN_SHAPE(2), 2, 4));
  assert_error(!tn_add(s, x, NULL), "an input is NULL");
}

static tn_tensor *draw(tn_scope *scope) {
  tn_attrs attrs = TN_ATTRS(tn_attr_type("dtype", TN_FLOAT32), tn_attr_int("seed", 7));
  return tn_op_apply(scope, "RandomUniform", TN_LIST(tensor_of(TN_INT32, TN_SHAPE(1), 4)), attrs);
}

Test(scope, another_scopes_draws_leave_a_seeded_sequence_alone) {
  tn_tensor *first = draw(s), *second = draw(s);
  cr_assert_neq(tn_tensor_number(first, 0), tn_tensor_number(second, 0));
  tn_scope *other = tn_scope_new(tn_scope_context(s));
  assert_same(draw(other), first);
  assert_made(draw(s));
  assert_same(draw(other), second);
  tn_scope_free(other);
}

Test(scope, a_null_scope_fails_every_call) {
  cr_assert_null(tn_scope_new(NULL));
  cr_assert_null(tn_add(NULL, tn_tensor_scalar(NULL, TN_INT32, 1), NULL));
  cr_assert_null(tn_op_apply(NULL, "AddV2", TN_NO_TENSORS, TN_NO_ATTRS));
  cr_assert_null(tn_graph_apply(NULL, NULL, TN_NO_TENSORS));
  cr_assert_eq(tn_error_code(NULL), TN_OUT_OF_MEMORY);
}

Test(scope, a_message_may_be_long_and_may_quote_the_last) {
  char long_text[2000] = "";
  memset(long_text, 'x', sizeof long_text - 1);
  tn_fail(s, TN_IO_ERROR, "%s!", long_text);
  cr_assert_eq(tn_fail(s, TN_NOT_FOUND, "outer: %s", tn_error_message(s)), TN_NOT_FOUND);
  cr_assert_eq(strlen(tn_error_message(s)), strlen("outer: !") + strlen(long_text));
  cr_assert_str_eq(tn_status_name(tn_error_code(s)), "not found");
}

Test(scope, a_reset_drops_values_and_keeps_variables) {
  int released = 0;
  tn_tensor_wrap(s, TN_INT32, TN_SCALAR, &released, &released, count_call);
  tn_tensor *variable = tn_variable_new(s, tn_tensor_scalar(s, TN_INT32, 5), "v");
  tn_scope_reset(s);
  cr_assert_eq(released, 1);
  cr_assert_eq(tn_tensor_number(tn_variable_read(s, variable), 0), 5);
  cr_assert_str_eq(tn_tensor_name(variable), "v");
}

Test(scope, an_object_can_be_handed_to_another_scope_and_dropped_early) {
  int released = 0;
  tn_scope *other = tn_scope_new(context);
  tn_tensor *x = tn_scope_hold(s, tn_tensor_wrap(other, TN_INT32, TN_SCALAR, &released, &released, count_call));
  tn_tensor *foreign = tn_tensor_scalar(other, TN_INT32, 1);
  assert_error(tn_scope_drop(s, foreign), "does not hold");
  tn_scope_free(other);
  cr_assert_eq(released, 0);
  assert_ok(tn_scope_drop(s, x));
  cr_assert_eq(released, 1);
}

typedef struct logbook {
  char last[128];
  int closed;
} logbook;

static void write_log(const char *message, void *book) { snprintf(((logbook *)book)->last, 128, "%s", message); }
static void close_log(void *book) { ((logbook *)book)->closed++; }

Test(scope, a_context_says_why_it_was_not_made_and_releases_its_user_data) {
  logbook book = {0};
  tn_context_options options = TN_CONTEXT_OPTIONS_INIT;
  options.log = write_log;
  options.user = &book;
  options.destroy = close_log;
  options.threads = -2;
  cr_assert_null(tn_context_new(&options));
  cr_assert_not_null(strstr(book.last, "threads"));
  cr_assert_eq(book.closed, 1);
  options.threads = 3;
  tn_context *made = tn_context_new(&options);
  cr_assert_eq(tn_context_get_options(made)->max_rank, TN_MAX_RANK);
  tn_context_free(made);
  cr_assert_eq(book.closed, 2);
}

typedef struct budget {
  long left, live;
} budget;

static void *reallocate_within(void *block, size_t size, void *user) {
  budget *b = user;
  if (!size) {
    b->live--;
    free(block);
    return NULL;
  }
  if (b->left-- <= 0) return NULL;
  b->live += !block;
  return realloc(block, size);
}

Test(scope, making_a_context_survives_each_failed_allocation) {
  tn_scope *made = NULL;
  for (long allowed = 0; !made; allowed++) {
    budget b = {allowed, 0};
    tn_context_options options = {.size = sizeof options, .threads = 2, .reallocate = reallocate_within, .user = &b};
    tn_context *limited = tn_context_new(&options);
    made = tn_scope_new(limited);
    tn_scope_free(made);
    tn_context_free(limited);
    cr_assert_eq(b.live, 0, "with %ld allocations", allowed);
  }
}

Test(scope, a_struct_from_a_later_version_is_taken_only_if_its_new_fields_are_unset) {
  struct {
    tn_callback known;
    uint64_t later;
  } callback = {{.size = sizeof callback}, 0};
  assert_made(tn_callback_add(s, &callback.known));
  callback.later = 1;
  assert_error(!tn_callback_add(s, &callback.known), "does not have");
  assert_error(!tn_callback_add(s, &(tn_callback){0}), "_INIT");
}
