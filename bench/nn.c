/* Products and convolutions, each beside OpenBLAS's sgemm. An argument, "avx2" or "portable", narrows Tenon's vectors;
 * a second runs only the rows whose names hold it. */
#include "support/bench.h"
#include <cblas.h>
#include <stdlib.h>
#include <string.h>

enum { SIDE = 512 };

typedef struct layer {
  const char *name;
  int64_t height, width, inputs; /* of the image */
  int64_t filter_height, filter_width, outputs;
  int stride;
  bool is_depthwise;
} layer;

static const layer layers[] = {
    {"dense 1 x 256 x 144", 1, 1, 256, 1, 1, 144, 1, false},
    {"dense 1 x 1920 x 16", 1, 1, 1920, 1, 1, 16, 1, false},
    {"dense 1 x 436 x 436", 1, 1, 436, 1, 1, 436, 1, false},
    {"dense 8 x 512 x 512", 1, 8, 512, 1, 1, 512, 1, false},
    {"dense 64 x 8192 x 128", 1, 64, 8192, 1, 1, 128, 1, false},
    {"dense 256 x 4096 x 512", 1, 256, 4096, 1, 1, 512, 1, false},
    {"conv 1x1, 64 to 64, 25x5", 25, 5, 64, 1, 1, 64, 1, false},
    {"conv 1x1, 276 to 276, 13x5", 13, 5, 276, 1, 1, 276, 1, false},
    {"conv 1x1, 8 to 48, 48x48", 48, 48, 8, 1, 1, 48, 1, false},
    {"conv 1x1, 48 to 8, 24x24", 24, 24, 48, 1, 1, 8, 1, false},
    {"conv 1x1, 96 to 16, 12x12", 12, 12, 96, 1, 1, 16, 1, false},
    {"conv 1x1, 336 to 56, 3x3", 3, 3, 336, 1, 1, 56, 1, false},
    {"conv 3x3, 3 to 16, 96x96 by 2", 96, 96, 3, 3, 3, 16, 2, false},
    {"conv 5x5, 1 to 64, 64x64", 64, 64, 1, 5, 5, 64, 1, false},
    {"conv 3x3, 64 to 32, 64x64", 64, 64, 64, 3, 3, 32, 1, false},
    {"conv 3x3, 128 to 128, 14x14", 14, 14, 128, 3, 3, 128, 1, false},
    {"conv 3x3, 12 to 12, 64x64", 64, 64, 12, 3, 3, 12, 1, false},
    {"conv 3x3, 32 to 4, 64x64", 64, 64, 32, 3, 3, 4, 1, false},
    {"conv 10x4, 28 to 30, 16x4", 16, 4, 28, 10, 4, 30, 1, false},
    {"conv 3x39, 8 to 8, 40x264", 40, 264, 8, 3, 39, 8, 1, false},
    {"conv 5x5, 8 to 1, 172x264", 172, 264, 8, 5, 5, 1, 1, false},
    {"conv 3x3, 1 to 1, 256x256", 256, 256, 1, 3, 3, 1, 1, false},
    {"conv 1x256, 1 to 1, 1x40000 by 2", 1, 40000, 1, 1, 256, 1, 2, false},
    {"conv 1x256, 1 to 36, 1x11008 by 64", 1, 11008, 1, 1, 256, 36, 64, false},
    {"depthwise 3x3, 64, 25x5", 25, 5, 64, 3, 3, 64, 1, true},
    {"depthwise 3x3, 276, 13x5", 13, 5, 276, 3, 3, 276, 1, true},
    {"depthwise 3x3, 48, 48x48 by 2", 48, 48, 48, 3, 3, 48, 2, true},
    {"depthwise 3x3, 336, 3x3", 3, 3, 336, 3, 3, 336, 1, true},
    {"depthwise 5x5, 96, 14x14", 14, 14, 96, 5, 5, 96, 1, true},
};

typedef struct workload {
  tn_scope *s;
  const layer *shape;
  tn_tensor *input, *weights, *bias;
  tn_graph *graph;
  tn_buffer output;
} workload;

static tn_tensor *filled(tn_scope *s, tn_shape shape) {
  size_t count = 1;
  for (int axis = 0; axis < shape.rank; axis++) count *= (size_t)shape.dims[axis];
  float *values = malloc(count * sizeof *values);
  bench_require(s, values != NULL);
  for (size_t i = 0; values && i < count; i++) values[i] = (float)(i * 7919 % 201) / 100 - 1;
  tn_tensor *tensor = tn_tensor_copy(s, TN_FLOAT32, shape, values);
  free(values);
  return tensor;
}

static tn_status trace_layer(tn_scope *s, tn_list inputs, tn_tensor **outputs, void *user) {
  const workload *work = user;
  tn_tensor *sums = (work->shape->is_depthwise ? tn_depthwise_conv2d : tn_conv2d)(s, inputs.items[0], work->weights,
                                                                                  work->shape->stride, TN_PADDING_SAME);
  outputs[0] =
      tn_op_apply(s, "Relu", TN_LIST(tn_op_apply(s, "BiasAdd", TN_LIST(sums, work->bias), TN_NO_ATTRS)), TN_NO_ATTRS);
  return TN_OK;
}

static void run_graph(size_t times, void *user) {
  workload *work = user;
  for (size_t i = 0; i < times; i++)
    bench_require(work->s, tn_graph_call_into(work->s, work->graph, TN_LIST(work->input), 1, &work->output) == TN_OK);
}

static void run_matmul(size_t times, void *user) {
  workload *work = user;
  for (size_t i = 0; i < times; i++) {
    bench_require(work->s, tn_matmul(work->s, work->input, work->weights) != NULL);
    tn_scope_reset(work->s);
  }
}

static void run_sgemm(size_t times, void *user) {
  workload *work = user;
  for (size_t i = 0; i < times; i++)
    cblas_sgemm(CblasRowMajor, CblasNoTrans, CblasNoTrans, SIDE, SIDE, SIDE, 1, tn_tensor_data(work->input), SIDE,
                tn_tensor_data(work->weights), SIDE, 0, work->output.data, SIDE);
}

static tn_buffer new_buffer(tn_scope *s, size_t floats) {
  tn_buffer buffer = {floats * sizeof(float), aligned_alloc(64, (floats + 15) / 16 * 64)};
  bench_require(s, buffer.data != NULL);
  return buffer;
}

/* The baseline is the time that sgemm takes for as many multiply-adds. */
static void measure_layer(tn_scope *s, const layer *shape, workload *square) {
  int64_t depth = shape->is_depthwise ? 1 : shape->inputs;
  workload work = {.s = s,
                   .shape = shape,
                   .input = filled(s, TN_SHAPE(1, shape->height, shape->width, shape->inputs)),
                   .weights = filled(s, TN_SHAPE(shape->filter_height, shape->filter_width, shape->inputs,
                                                 shape->is_depthwise ? 1 : shape->outputs)),
                   .bias = filled(s, TN_SHAPE(shape->outputs))};
  work.graph = tn_graph_trace(s, shape->name, trace_layer, &work, TN_LIST(work.input), 1);
  bench_require(s, work.graph != NULL);
  size_t outputs = tn_tensor_count(tn_graph_outputs(work.graph).items[0].spec);
  work.output = new_buffer(s, outputs);
  double terms = (double)outputs * (double)(shape->filter_height * shape->filter_width * depth);
  bench_compare(shape->name, (bench_side){run_graph, &work, 1}, "sgemm",
                (bench_side){run_sgemm, square, (double)SIDE * SIDE * SIDE / terms}, 0);
  free(work.output.data);
}

int main(int argc, char **argv) {
  tn_context_options options = TN_CONTEXT_OPTIONS_INIT;
  if (argc > 1 && strcmp(argv[1], "avx2") == 0) options.vectors = TN_VECTORS_AVX2;
  if (argc > 1 && strcmp(argv[1], "portable") == 0) options.vectors = TN_VECTORS_PORTABLE;
  const char *wanted = argc > 2 ? argv[2] : "";
  tn_context *context = tn_context_new(&options);
  tn_scope *s = tn_scope_new(context);
  workload square = {.s = tn_scope_new(context),
                     .input = filled(s, TN_SHAPE(SIDE, SIDE)),
                     .weights = filled(s, TN_SHAPE(SIDE, SIDE)),
                     .output = new_buffer(s, (size_t)SIDE * SIDE)};
  bench_require(s, square.input && square.weights);

  bench_heading("Matrix products");
  bench_compare("eager 512 x 512 MatMul", (bench_side){run_matmul, &square, 1}, "sgemm",
                (bench_side){run_sgemm, &square, 1}, 1.05);
  bench_heading("Layers with a bias and a Relu, against as many multiply-adds in that sgemm");
  for (size_t i = 0; i < sizeof layers / sizeof *layers; i++)
    if (strstr(layers[i].name, wanted)) measure_layer(s, &layers[i], &square);

  free(square.output.data);
  tn_scope_free(square.s);
  tn_scope_free(s);
  tn_context_free(context);
}
