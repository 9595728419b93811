/* Converts a traced layer to an INT8 engine, and prints the report. */
#include <stdio.h>
#include <tenon/tenon.h>

static tn_status layer(tn_scope *s, tn_list inputs, tn_tensor **outputs, void *weights) {
  outputs[0] = tn_exp(s, tn_relu(s, tn_matmul(s, inputs.items[0], weights)));
  return TN_OK;
}

int main(void) {
  tn_context *context = tn_context_new(NULL);
  tn_scope *s = tn_scope_new(context);

  tn_tensor *weights = tn_tensor_copy(s, TN_FLOAT32, TN_SHAPE(2, 1), (const float[]){.5f, .25f});
  tn_list batch = TN_LIST(tn_tensor_copy(s, TN_FLOAT32, TN_SHAPE(1, 2), (const float[]){1, 2}));
  tn_graph *graph = tn_graph_trace(s, "layer", layer, weights, batch, 1);

  tn_convert_options options = TN_CONVERT_OPTIONS_INIT;
  options.precision = TN_PRECISION_INT8;
  options.calibration = &batch;
  options.calibration_count = 1;
  const tn_convert_report *report;
  tn_graph *fast = tn_graph_convert(s, graph, &options, &report);
  tn_tensor *y = tn_graph_apply(s, fast, batch);

  if (y) {
    printf("%s has %zu nodes\n", report->engines[0].name, report->engines[0].nodes.count);
    printf("%s is left out: %s\n", report->left_out[0].name, report->left_out[0].reason);
    printf("%.1f\n", tn_tensor_number(y, 0));
  } else {
    fprintf(stderr, "%s\n", tn_error_message(s));
  }
  tn_scope_free(s);
  tn_context_free(context);
  return !y;
}
