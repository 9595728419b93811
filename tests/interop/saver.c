/* What check_models.py needs from the library and the command does not offer:
 *   saver model MODEL OUT...    saves a loaded model
 *   saver traced OUT...         saves a traced function */
#include "tests/formats/traced.h"
#include <stdio.h>
#include <string.h>

static tn_status act(tn_scope *s, int count, char **words) {
  tn_status status = TN_OK;
  if (count > 2 && !strcmp(words[1], "model")) {
    tn_model *model = tn_model_load(s, words[2]);
    for (int i = 3; status == TN_OK && i < count; i++) status = tn_model_save(s, model, words[i]);
  } else if (count > 2 && !strcmp(words[1], "traced")) {
    tn_graph *graph = trace_stateful_example(s);
    for (int i = 2; status == TN_OK && i < count; i++) status = tn_graph_save(s, graph, words[i]);
  } else {
    status = tn_fail(s, TN_INVALID_ARGUMENT, "usage: saver model MODEL OUT... | traced OUT...");
  }
  return status;
}

int main(int count, char **words) {
  tn_context *context = tn_context_new(NULL);
  tn_scope *s = tn_scope_new(context);
  tn_status status = act(s, count, words);
  if (status != TN_OK) fprintf(stderr, "%s\n", tn_error_message(s));
  tn_scope_free(s);
  tn_context_free(context);
  return status != TN_OK;
}
