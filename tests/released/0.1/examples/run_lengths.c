/* A function whose outputs have a length that only the data tells. */
#include <stdio.h>
#include <tenon/tenon.h>

static size_t run_lengths(size_t n, const int *x, int *values, int *counts) {
  size_t runs = 0;
  for (size_t i = 0; i < n; i++) {
    if (i == 0 || x[i] != x[i - 1]) values[runs++] = x[i];
    counts[runs - 1]++; /* outputs start zeroed */
  }
  return runs;
}

int main(void) {
  tn_context *context = tn_context_new(NULL);
  tn_scope *s = tn_scope_new(context);

  const char *prototype = "stateless size_t run_lengths(size_t n, const int x[n], "
                          "int values[return <= n], int counts[return <= n])";
  tn_host *encode = tn_host_new(s, prototype, TN_CODE(run_lengths), NULL, NULL);
  const int numbers[] = {7, 7, 7, 2, 9, 9};
  tn_tensor *x = tn_tensor_copy(s, TN_INT32, TN_SHAPE(6), numbers), *runs[2];
  tn_status status = tn_host_call(s, encode, TN_LIST(x), TN_NO_ATTRS, 2, runs);
  for (size_t i = 0; status == TN_OK && i < tn_tensor_count(runs[0]); i++)
    printf("%g x %g\n", tn_tensor_number(runs[1], i), tn_tensor_number(runs[0], i));

  if (status != TN_OK) fprintf(stderr, "%s\n", tn_error_message(s));
  tn_scope_free(s);
  tn_context_free(context);
  return status != TN_OK;
}
