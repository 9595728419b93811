/* Setting the shape of a host call's output, where the caller knows more than the prototype. */
#include <stdio.h>
#include <tenon/tenon.h>

static size_t keep_positive(size_t n, const float *x, float *kept) {
  size_t count = 0;
  for (size_t i = 0; i < n; i++)
    if (x[i] > 0) kept[count++] = x[i];
  return count;
}

static void show_shape(const char *when, const tn_tensor *tensor) {
  char shape[32];
  printf("%s: %s\n", when, tn_shape_format(tn_tensor_shape(tensor), shape, sizeof shape));
}

static tn_value two_positives(tn_scope *s, tn_values arguments, void *host) {
  tn_tensor *kept = tn_host_apply(s, host, TN_LIST(tn_value_as_tensor(arguments.items[0])));
  tn_tensor *pair = tn_ensure_shape(s, kept, TN_SHAPE(2));
  show_shape("from the prototype", kept);
  show_shape("as set", pair);
  return pair;
}

int main(void) {
  tn_context *context = tn_context_new(NULL);
  tn_scope *s = tn_scope_new(context);
  tn_host *host = tn_host_new(s, "stateless size_t keep_positive(size_t n, const float x[n], float kept[return <= n])",
                              TN_CODE(keep_positive), NULL, NULL);
  tn_function *f = tn_function_new(s, "two_positives", TN_NAMES("x"), two_positives, NULL, host, NULL);

  const float two[] = {3, -1, 4}, three[] = {3, 1, 4};
  tn_tensor *pair = tn_function_apply(s, f, TN_LIST(tn_tensor_copy(s, TN_FLOAT32, TN_SHAPE(3), two)));
  printf("%g %g\n", tn_tensor_number(pair, 0), tn_tensor_number(pair, 1));
  if (!tn_function_apply(s, f, TN_LIST(tn_tensor_copy(s, TN_FLOAT32, TN_SHAPE(3), three))))
    printf("three positives: %s\n", tn_status_name(tn_error_code(s)));

  tn_scope_free(s);
  tn_context_free(context);
  return !pair;
}
