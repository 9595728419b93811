/* One body, with a host call in it, run eagerly and then traced. */
#include <stdio.h>
#include <tenon/tenon.h>

static int plus(int a, int b) { return a + b; }

static tn_value add(tn_scope *s, tn_values arguments, void *host) {
  printf("the body runs %s\n", tn_scope_is_tracing(s) ? "to be traced" : "eagerly");
  tn_tensor *a = tn_value_as_tensor(arguments.items[0]), *b = tn_value_as_tensor(arguments.items[1]);
  return tn_host_apply(s, host, TN_LIST(a, b));
}

static void show(tn_value sum) { printf("%g\n", tn_tensor_number(tn_value_as_tensor(sum), 0)); }

int main(void) {
  tn_context *context = tn_context_new(NULL);
  tn_scope *s = tn_scope_new(context);
  tn_host *host = tn_host_new(s, "stateless int plus(int a, int b)", TN_CODE(plus), NULL, NULL);
  tn_tensor *one = tn_tensor_scalar(s, TN_INT32, 1), *two = tn_tensor_scalar(s, TN_INT32, 2);

  show(add(s, TN_VALUES(one, two), host));
  tn_function *f = tn_function_new(s, "add", TN_NAMES("a", "b"), add, NULL, host, NULL);
  show(tn_function_call(s, f, TN_VALUES(one, two)));
  show(tn_function_call(s, f, TN_VALUES(two, two)));
  show(tn_function_call_named(s, f, TN_VALUES(two, one), TN_NAMES("b", "a")));

  int failed = tn_error_code(s) != TN_OK;
  if (failed) fprintf(stderr, "%s\n", tn_error_message(s));
  tn_scope_free(s);
  tn_context_free(context);
  return failed;
}
