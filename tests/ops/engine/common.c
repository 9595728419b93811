#include "tests/ops/engine/common.h"
#include <math.h>
#include <unistd.h>

spy_state spy;
const tn_convert_report *report;
static const tn_backend *onednn;

static tn_status spy_build(tn_scope *t, const tn_network *network, void **executable, size_t *workspace, void *user) {
  (void)user;
  spy.builds++;
  spy.layer_count = network->layer_count;
  if (network->values[0].count == spy.refused_count) return tn_fail(t, TN_UNSUPPORTED, "the spy refuses");
  return onednn->build(t, network, executable, workspace, onednn->user);
}

static tn_status spy_run(tn_scope *t, void *executable, const float *const *inputs, float *const *outputs,
                         void *workspace) {
  spy.runs++;
  tn_status status = onednn->run(t, executable, inputs, outputs, workspace);
  if (spy.forged != 0) outputs[0][0] = spy.forged;
  return status;
}

void need_plugin(void) {
  if (access(PLUGIN, F_OK) != 0) cr_skip_test("oneDNN is not installed");
}

void load_backends(void) {
  need_plugin();
  assert_ok(tn_plugin_load(s, PLUGIN));
  onednn = tn_backend_find(context, "onednn");
  assert_made(onednn);
  tn_backend backend = {sizeof backend, "spy", spy_build, spy_run, .release = onednn->release};
  assert_ok(tn_backend_register(s, &backend));
}

tn_convert_options spied(tn_precision precision) {
  return (tn_convert_options){.size = sizeof(tn_convert_options), .precision = precision, .backend = "spy"};
}

tn_scope *named(tn_scope *t, const char *name) {
  assert_ok(tn_op_name_next(t, name));
  return t;
}

tn_tensor *weights(tn_shape shape, double terms) {
  return random_tensor(TN_FLOAT32, shape, -1 / sqrt(terms), 1 / sqrt(terms));
}

tn_graph *trace(tn_body body, void *user, tn_shape shape, size_t output_count) {
  tn_graph *graph =
      tn_graph_trace(s, "model", body, user, TN_LIST(tn_tensor_spec(s, TN_FLOAT32, shape, "x")), output_count);
  assert_made(graph);
  return graph;
}

tn_status dense_body(tn_scope *t, tn_list inputs, tn_tensor **outputs, void *user) {
  (void)user;
  static const float matrix[] = {.5f, -.25f, 1, .75f, .125f, -1, -.5f, .25f, .5f, 1, -.75f, .25f},
                     bias[] = {.5f, 0, -.25f};
  tn_tensor *w = tn_tensor_copy(t, TN_FLOAT32, TN_SHAPE(4, 3), matrix);
  tn_tensor *b = tn_tensor_copy(t, TN_FLOAT32, TN_SHAPE(3), bias);
  tn_status status = tn_op_name_next(t, "product");
  tn_tensor *y = status ? NULL : tn_matmul(t, inputs.items[0], w);
  y = !y || tn_op_name_next(t, "bias") ? NULL : tn_add(t, y, b);
  outputs[0] = !y || tn_op_name_next(t, "relu") ? NULL : tn_relu(t, y);
  return TN_OK;
}

tn_graph *dense_graph(int64_t batch) { return trace(dense_body, NULL, TN_SHAPE(batch, 4), 1); }

tn_graph *convert_into(const tn_graph *graph, const tn_convert_options *options, const char *engines) {
  tn_graph *converted = tn_graph_convert(s, graph, options, &report);
  assert_made(converted);
  char text[1024] = "";
  for (size_t i = 0, length = 0; engines && i < report->engine_count; i++)
    for (size_t k = 0; k < report->engines[i].nodes.count && length < sizeof text; k++) {
      const char *between_engines = i ? " | " : "", *name = report->engines[i].nodes.items[k];
      length += (size_t)snprintf(text + length, sizeof text - length, "%s%s", k ? " " : between_engines, name);
    }
  if (engines) cr_assert_str_eq(text, engines);
  return converted;
}

const char *reason_for(const char *name) {
  for (size_t i = 0; i < report->left_out_count; i++)
    if (strcmp(report->left_out[i].name, name) == 0) return report->left_out[i].reason;
  return "";
}

tn_graph *reloaded(const tn_graph *graph, const char *file) {
  assert_ok(tn_graph_save(s, graph, scratch_path(file)));
  tn_graph *loaded = tn_model_signature(s, tn_model_load(s, scratch_path(file)), NULL);
  assert_made(loaded);
  return loaded;
}

void assert_agree(const tn_graph *got, const tn_graph *expected, tn_tensor *x, double tolerance) {
  tn_tensor *ours[4], *theirs[4];
  size_t count = tn_graph_outputs(expected).count;
  cr_assert_leq(count, COUNT_OF(ours));
  assert_ok(tn_graph_call(s, expected, TN_LIST(x), count, theirs));
  assert_ok(tn_graph_call(s, got, TN_LIST(x), count, ours));
  for (size_t i = 0; i < count; i++) assert_close(ours[i], theirs[i], tolerance);
}

bool uses_back_end(const tn_graph *converted, tn_tensor *x) {
  tn_tensor *y;
  spy.forged = 1234.5f;
  assert_ok(tn_graph_call(s, converted, TN_LIST(x), 1, &y));
  spy.forged = 0;
  return tn_tensor_number(y, 0) == 1234.5;
}

size_t count_lines(const char *text) {
  size_t count = 0;
  for (; *text; text++) count += *text == '\n';
  return count;
}
