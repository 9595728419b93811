#include "tests/formats/models.h"
#include <stdio.h>

enum { MOST_PORTS = 40 };

tn_graph *graph_between(tn_model *model, tn_names inputs, tn_names outputs) {
  tn_model_query query = TN_MODEL_QUERY_INIT;
  query.inputs = inputs;
  query.outputs = outputs;
  return tn_model_graph(s, model, &query);
}

tn_tensor *apply_default(tn_model *model, double x) {
  tn_graph *graph = tn_model_signature(s, model, NULL);
  return graph ? tn_graph_apply(s, graph, TN_LIST(scalar(x))) : NULL;
}

tn_tensor *answer(const char *fixture, const char *side, const char *key) {
  char name[200];
  snprintf(name, sizeof name, "%s/%s/%s", fixture, side, key);
  tn_graph *graph = graph_between(tn_model_load(s, MODELS "answers.pb"), NO_NAMES, TN_NAMES(name));
  tn_tensor *value = tn_graph_apply(s, graph, TN_NO_TENSORS);
  assert_made(value);
  return value;
}

void assert_answers(tn_model *model, const char *fixture) {
  tn_graph *graph = tn_model_signature(s, model, NULL);
  assert_made(graph);
  tn_ports inputs = tn_graph_inputs(graph), outputs = tn_graph_outputs(graph);
  cr_assert(inputs.count <= MOST_PORTS && outputs.count > 0 && outputs.count <= MOST_PORTS);
  tn_tensor *given[MOST_PORTS], *got[MOST_PORTS];
  for (size_t i = 0; i < inputs.count; i++) given[i] = answer(fixture, "in", inputs.items[i].name);
  for (int call = 0; call < 2; call++)
    assert_ok(tn_graph_call(s, graph, (tn_list){inputs.count, given}, outputs.count, got));
  for (size_t i = 0; i < outputs.count; i++) assert_close(got[i], answer(fixture, "out", outputs.items[i].name), 1e-5);
}

const char *copy_of(const char *fixture) {
  const char *path = scratch_path(fixture);
  cr_assert_eq(run_command("rm -rf '%s' && cp -r '" MODELS "%s' '%s'", path, fixture, path).status, 0);
  return path;
}

void overwrite(const char *path, const char *old, const char *new_bytes) {
  tn_string file = read_file(path);
  char *at = memmem(file.bytes, file.length, old, strlen(old));
  cr_assert_not_null(at, "%s does not hold %s", path, old);
  for (size_t i = 0; old[i]; i++) at[i] = new_bytes[i];
  write_file(path, file.bytes, file.length);
}
