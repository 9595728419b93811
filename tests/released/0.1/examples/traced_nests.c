/* Nested arguments and results, a variable, and why a function is traced again. */
#include <stdio.h>
#include <tenon/tenon.h>

static tn_value step(tn_scope *s, tn_values arguments, void *user) {
  (void)user;
  tn_tensor *total = tn_value_as_tensor(arguments.items[0]);
  tn_tensor *x = tn_value_as_tensor(tn_value_get(arguments.items[1], "x"));
  double scale = tn_value_as_float(tn_value_get(arguments.items[1], "scale")); /* plain, so known while tracing */
  tn_tensor *scaled = tn_multiply(s, x, tn_tensor_scalar(s, TN_FLOAT32, scale));
  if (tn_variable_add(s, total, scaled) != TN_OK) return NULL;
  return tn_value_record(s, "Step", TN_NAMES("scaled", "total"), TN_VALUES(scaled, tn_variable_read(s, total)));
}

static void run(tn_scope *s, tn_function *f, tn_tensor *total, double x, double scale) {
  tn_value batch = tn_value_record(s, "Batch", TN_NAMES("x", "scale"),
                                   TN_VALUES(tn_tensor_scalar(s, TN_FLOAT32, x), tn_value_float(s, scale)));
  tn_value result = tn_function_call(s, f, TN_VALUES(total, batch));
  printf("total %g, traces %zu\n", tn_tensor_number(tn_value_as_tensor(tn_value_get(result, "total")), 0),
         tn_function_trace_count(f));
}

int main(void) {
  tn_context *context = tn_context_new(NULL);
  tn_scope *s = tn_scope_new(context);
  tn_function *f = tn_function_new(s, "step", TN_NAMES("total", "batch"), step, NULL, NULL, NULL);
  tn_tensor *first = tn_variable_new(s, tn_tensor_scalar(s, TN_FLOAT32, 0), "first");
  tn_tensor *second = tn_variable_new(s, tn_tensor_scalar(s, TN_FLOAT32, 100), "second");

  run(s, f, first, 1, 2);
  run(s, f, second, 5, 2);
  run(s, f, first, 1, 0.5);
  const char *reason = tn_function_retrace_reason(s, f);

  int failed = tn_error_code(s) != TN_OK;
  printf("%s\n", failed ? tn_error_message(s) : reason);
  tn_scope_free(s);
  tn_context_free(context);
  return failed;
}
