/* A loop over an iterator, and the value of one of its nodes on each turn. */
#include <stdio.h>
#include <tenon/tenon.h>

static tn_status rows_left(tn_scope *s, tn_list values, tn_tensor **outputs, void *rows) {
  (void)values;
  outputs[0] = tn_iterator_has_next(s, rows);
  return TN_OK;
}

static tn_status add_row(tn_scope *s, tn_list values, tn_tensor **outputs, void *rows) {
  tn_tensor *row = tn_iterator_next(s, rows);
  tn_op_name_next(s, "sum");
  outputs[0] = tn_add(s, values.items[0], row);
  return TN_OK;
}

static tn_value sum_rows(tn_scope *s, tn_values arguments, void *user) {
  (void)user;
  tn_tensor *zero = tn_tensor_scalar(s, TN_INT32, 0), *sum = NULL;
  tn_op_name_next(s, "loop");
  tn_while(s, rows_left, add_row, tn_value_as_tensor(arguments.items[0]), TN_LIST(zero), &sum);
  return sum;
}

int main(void) {
  tn_context *context = tn_context_new(NULL);
  tn_scope *s = tn_scope_new(context);
  tn_function *f = tn_function_new(s, "sum_rows", TN_NAMES("rows"), sum_rows, NULL, NULL, NULL);
  const int32_t numbers[] = {5, 7, 9};
  tn_tensor *rows = tn_iterator_over_rows(s, tn_tensor_copy(s, TN_INT32, TN_SHAPE(3), numbers));

  tn_instrumenter *instrumenter = tn_instrumenter_attach(s, NULL, NULL, NULL);
  tn_function_apply(s, f, TN_LIST(rows));
  size_t count;
  const tn_seen_value *sums = tn_instrumenter_values(instrumenter, "loop/body/sum", &count);
  for (size_t i = 0; i < count; i++)
    printf("turn %d: %s gave %g\n", (int)sums[i].turn, sums[i].op->op_type, tn_tensor_number(sums[i].tensor, 0));
  printf("the loop gave %g\n", tn_tensor_number(tn_instrumenter_value(instrumenter, "loop", 0, 0, -1), 0));

  int failed = tn_error_code(s) != TN_OK;
  if (failed) fprintf(stderr, "%s\n", tn_error_message(s));
  tn_scope_free(s);
  tn_context_free(context);
  return failed;
}
