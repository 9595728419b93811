/* Runs a loop that never ends under a memory limit and a deadline, as one would a model from someone else. */
#include <stdio.h>
#include <tenon/tenon.h>

static void print_warning(const char *message, void *user) { fprintf(user, "warning: %s\n", message); }

static tn_status unchanged(tn_scope *s, tn_list inputs, tn_tensor **outputs, void *user) {
  (void)s, (void)user;
  outputs[0] = inputs.items[0];
  return TN_OK;
}

static tn_status loop_while_true(tn_scope *s, tn_list inputs, tn_tensor **outputs, void *user) {
  return tn_while(s, unchanged, unchanged, user, inputs, outputs);
}

int main(void) {
  tn_context_options options = TN_CONTEXT_OPTIONS_INIT;
  options.max_bytes = 64 << 20;
  options.log = print_warning;
  options.user = stderr;
  tn_context *context = tn_context_new(&options);
  tn_scope *s = tn_scope_new(context);

  if (!tn_tensor_copy(s, TN_FLOAT32, TN_SHAPE(10000, 10000), NULL)) puts(tn_error_message(s));

  tn_tensor *yes = tn_tensor_scalar(s, TN_BOOL, true);
  tn_graph *graph = tn_graph_trace(s, "endless", loop_while_true, NULL, TN_LIST(yes), 1);
  tn_scope_set_deadline(s, 0.05);
  if (!tn_graph_apply(s, graph, TN_LIST(yes))) puts(tn_status_name(tn_error_code(s)));
  tn_scope_set_deadline(s, 0);
  if (tn_graph_apply(s, graph, TN_LIST(tn_tensor_scalar(s, TN_BOOL, false)))) puts("the graph still works");

  tn_scope_free(s);
  tn_context_free(context);
}
