/* Runs a SavedModel: y = 2 x + 0.25 + calls, where the variable `calls` starts at 10 and counts. */
#include <stdio.h>
#include <tenon/tenon.h>

int main(void) {
  tn_context *context = tn_context_new(NULL);
  tn_scope *s = tn_scope_new(context);
  tn_tensor *x = tn_tensor_copy(s, TN_FLOAT32, TN_SHAPE(2), (const float[]){1, 2});

  tn_model *model = tn_model_load(s, "tests/formats/models/first_generation");
  tn_graph *serve = tn_model_signature(s, model, NULL);
  tn_tensor *y = tn_graph_apply(s, serve, TN_LIST(x));

  if (y)
    printf("%g %g\n", tn_tensor_number(y, 0), tn_tensor_number(y, 1));
  else
    fprintf(stderr, "%s\n", tn_error_message(s));
  tn_scope_free(s);
  tn_context_free(context);
  return !y;
}
