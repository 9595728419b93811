/* Replaces one op by a fixed answer, and prints each op that ends. */
#include <stdio.h>
#include <string.h>
#include <tenon/tenon.h>

static bool is_exp(const char *op_type, const char *name, void *user) {
  (void)name, (void)user;
  return strcmp(op_type, "Exp") == 0;
}

static tn_status answer(const tn_event *event, void *user) {
  (void)user;
  return tn_event_set_outputs(event, TN_LIST(tn_tensor_scalar(tn_event_scope(event), TN_FLOAT32, 42)));
}

static tn_status print(const tn_event *event, void *user) {
  (void)user;
  printf("%s gave %g\n", tn_event_op_type(event), tn_tensor_number(tn_event_outputs(event).items[0], 0));
  return TN_OK;
}

int main(void) {
  tn_context *context = tn_context_new(NULL);
  tn_scope *s = tn_scope_new(context);

  tn_callback mock = TN_CALLBACK_INIT, printer = TN_CALLBACK_INIT;
  mock.wants = is_exp;
  mock.before = answer;
  printer.after = print;
  tn_callback_add(s, &mock);
  tn_callback_add(s, &printer);
  bool ok = tn_negate(s, tn_exp(s, tn_tensor_scalar(s, TN_FLOAT32, 1)));

  if (!ok) fprintf(stderr, "%s\n", tn_error_message(s));
  tn_scope_free(s);
  tn_context_free(context);
  return !ok;
}
