/* Small networks as engines in each precision, beside the library's own kernels. */
#include "support/bench.h"
#include <stdio.h>
#include <stdlib.h>

typedef struct convolution {
  int64_t side, outputs; /* a `side` of 0 ends the list; no outputs means depthwise */
} convolution;

typedef struct network {
  const char *name;
  int64_t side, channels;
  convolution layers[8];
  double int8_target;
} network;

static const network networks[] = {
    {"upscaler 64x64", 64, 1, {{5, 64}, {3, 32}, {3, 4}}, 0.5},
    {"separable 28x28", 28, 3, {{3, 64}, {3, 0}, {1, 128}, {3, 0}, {1, 128}}, 0},
    {"dense 1x1024", 1, 1024, {{1, 1024}, {1, 1024}, {1, 10}}, 0},
};

typedef struct workload {
  tn_scope *s;
  tn_graph *graph;
  tn_tensor *input;
  tn_buffer output;
} workload;

static tn_tensor *noise(tn_scope *s, tn_shape shape, float low, float high) {
  size_t count = tn_tensor_count(tn_tensor_spec(s, TN_FLOAT32, shape, NULL));
  float *values = calloc(count + 1, sizeof *values);
  for (size_t i = 0; values && i < count; i++) values[i] = low + (high - low) * (float)(i * 7919 % 1009) / 1009;
  tn_tensor *tensor = values ? tn_tensor_copy(s, TN_FLOAT32, shape, values) : NULL;
  free(values);
  bench_require(s, tensor);
  return tensor;
}

static tn_status body(tn_scope *s, tn_list inputs, tn_tensor **outputs, void *user) {
  const network *n = user;
  tn_tensor *y = inputs.items[0];
  int64_t channels = n->channels;
  for (const convolution *c = n->layers; c->side; c++) {
    tn_tensor *filter = noise(s, TN_SHAPE(c->side, c->side, channels, c->outputs ? c->outputs : 1), -.1f, .1f);
    y = (c->outputs ? tn_conv2d : tn_depthwise_conv2d)(s, y, filter, 1, TN_PADDING_SAME);
    if (c->outputs) channels = c->outputs;
    y = tn_relu(s, tn_add(s, y, noise(s, TN_SHAPE(channels), 0, .1f)));
  }
  outputs[0] = y;
  return TN_OK;
}

static void call(size_t times, void *user) {
  workload *w = user;
  for (size_t i = 0; i < times; i++)
    bench_require(w->s, tn_graph_call_into(w->s, w->graph, TN_LIST(w->input), 1, &w->output) == TN_OK);
}

static void compare(workload *plain, const network *n, tn_precision precision, bool is_required, double target) {
  tn_list batch = TN_LIST(plain->input);
  tn_convert_options options = TN_CONVERT_OPTIONS_INIT;
  options.precision = precision;
  options.calibration = &batch;
  options.calibration_count = precision == TN_PRECISION_INT8;
  workload converted = *plain;
  tn_engines_require(plain->s, is_required);
  converted.graph = tn_graph_convert(plain->s, plain->graph, &options, NULL);
  bench_require(plain->s, converted.graph);
  call(1, &converted);
  char name[64];
  snprintf(name, sizeof name, "%s, %s%s", n->name, tn_precision_name(precision), is_required ? ", required" : "");
  bench_compare(name, (bench_side){call, &converted, 0}, "unconverted", (bench_side){call, plain, 0}, target);
}

int main(void) {
  tn_context *context = tn_context_new(NULL);
  tn_scope *s = tn_scope_new(context);
  bool has_plugin = tn_onednn_load(s) == TN_OK;
  bench_heading(has_plugin ? "Engines" : "Engines: skipped, as the oneDNN plugin is not built");
  for (const network *n = networks; has_plugin && n < networks + sizeof networks / sizeof *networks; n++) {
    workload plain = {.s = s, .input = noise(s, TN_SHAPE(1, n->side, n->side, n->channels), 0, 1)};
    plain.graph = tn_graph_trace(s, n->name, body, (void *)n, TN_LIST(plain.input), 1);
    bench_require(s, plain.graph);
    plain.output.bytes = tn_tensor_count(tn_graph_outputs(plain.graph).items[0].spec) * sizeof(float);
    plain.output.data = malloc(plain.output.bytes);
    bench_require(s, plain.output.data);
    compare(&plain, n, TN_PRECISION_FP32, false, 1.05);
    compare(&plain, n, TN_PRECISION_FP32, true, 0);
    compare(&plain, n, TN_PRECISION_BF16, false, 0);
    compare(&plain, n, TN_PRECISION_INT8, false, n->int8_target);
    free(plain.output.data);
  }
  tn_scope_free(s);
  tn_context_free(context);
}
