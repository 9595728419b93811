/* Elementwise ops and reductions on float32, in a warm plan: each against a C loop, or against a copy of its input. */
#include "support/bench.h"
#include <math.h>
#include <stdio.h>
#include <string.h>

enum { COUNT = 3 << 14 }; /* an input and an output fit a second-level cache */
#define THOUSANDS (COUNT / 1000.)

static tn_scope *s;
static float numbers[COUNT];
static _Alignas(64) float results[COUNT];

typedef struct planned {
  const char *op_type;
  tn_tensor *constant; /* a second input, or NULL */
  tn_tensor *input;
  tn_graph *graph;
  tn_buffer output;
} planned;

static tn_status lone_op(tn_scope *scope, tn_list inputs, tn_tensor **outputs, void *user) {
  const planned *work = user;
  tn_tensor *both[] = {inputs.items[0], work->constant};
  outputs[0] = tn_op_apply(scope, work->op_type, (tn_list){work->constant ? 2 : 1, both}, TN_NO_ATTRS);
  return TN_OK;
}

/* x * relu6(x + 3) / 6, after a scale for each channel. */
static tn_status hard_swish(tn_scope *scope, tn_list inputs, tn_tensor **outputs, void *user) {
  const planned *work = user;
  tn_tensor *x = tn_multiply(scope, inputs.items[0], work->constant);
  tn_tensor *shifted = tn_add(scope, x, tn_tensor_scalar(scope, TN_FLOAT32, 3));
  tn_tensor *gated = tn_multiply(scope, x, tn_op_apply(scope, "Relu6", TN_LIST(shifted), TN_NO_ATTRS));
  outputs[0] = tn_multiply(scope, gated, tn_tensor_scalar(scope, TN_FLOAT32, 1. / 6));
  return TN_OK;
}

static void call_plan(size_t times, void *user) {
  planned *work = user;
  while (times--) bench_require(s, !tn_graph_call_into(s, work->graph, TN_LIST(work->input), 1, &work->output));
}

static void hard_swish_eagerly(size_t times, void *user) {
  planned *work = user;
  tn_scope *scope = tn_scope_new(tn_scope_context(s));
  for (tn_tensor *output; times--; tn_scope_reset(scope)) {
    hard_swish(scope, TN_LIST(work->input), &output, work);
    bench_require(scope, output);
  }
  tn_scope_free(scope);
}

static void copy(size_t times, void *user) {
  (void)user;
  while (times--) {
    memcpy(results, numbers, sizeof results);
    __asm__ volatile("" : : "r"(results) : "memory");
  }
}

typedef struct function {
  const char *op_type, *name;
  float (*call)(float);
} function;

static void map(size_t times, void *user) {
  const function *mapped = user;
  while (times--)
    for (size_t i = 0; i < COUNT; i++) results[i] = mapped->call(numbers[i]);
}

static tn_tensor *floats(tn_shape shape) { return tn_tensor_copy(s, TN_FLOAT32, shape, numbers); }
static tn_tensor *axes(tn_shape listed) { return tn_tensor_copy(s, TN_INT64, TN_SHAPE(listed.rank), listed.dims); }
static tn_tensor *axis(int number) { return tn_tensor_scalar(s, TN_INT32, number); }

static bench_side plan(planned *work, tn_body body) {
  work->graph = tn_graph_trace(s, "work", body, work, TN_LIST(work->input), 1);
  bench_require(s, work->graph);
  const tn_tensor *spec = tn_graph_outputs(work->graph).items[0].spec;
  work->output = (tn_buffer){tn_tensor_count(spec) * tn_dtype_size(tn_tensor_dtype(spec)), results};
  return (bench_side){call_plan, work, THOUSANDS};
}

static void against_copy(const char *op_type, tn_shape shape, const char *detail, tn_tensor *constant) {
  planned work = {.op_type = op_type, .input = floats(shape), .constant = constant};
  char name[96], shape_text[48];
  snprintf(name, sizeof name, "%s %s %s", op_type, tn_shape_format(shape, shape_text, sizeof shape_text), detail);
  bench_compare(name, plan(&work, lone_op), "memcpy", (bench_side){copy, NULL, THOUSANDS}, 0);
}

static float sigmoid(float x) { return 1 / (1 + expf(-x)); }

int main(void) {
  tn_context *context = tn_context_new(NULL);
  s = tn_scope_new(context);
  for (size_t i = 0; i < COUNT; i++) numbers[i] = (float)(i * 7919 % 1009 + 1) / 256;

  bench_heading("Functions of float32, per thousand elements");
  function functions[] = {
      {"Exp", "expf", expf}, {"Log", "logf", logf},    {"Tanh", "tanhf", tanhf}, {"Sigmoid", "with expf", sigmoid},
      {"Erf", "erff", erff}, {"Erfc", "erfcf", erfcf}, {"Sin", "sinf", sinf}};
  for (size_t i = 0; i < sizeof functions / sizeof *functions; i++) {
    planned work = {.op_type = functions[i].op_type, .input = floats(TN_SHAPE(COUNT))};
    bench_compare(work.op_type, plan(&work, lone_op), functions[i].name, (bench_side){map, &functions[i], THOUSANDS},
                  0);
  }

  bench_heading("Broadcasts and reductions of float32, per thousand elements");
  against_copy("Relu", TN_SHAPE(COUNT), "", NULL);
  against_copy("AddV2", TN_SHAPE(COUNT), "with its like", floats(TN_SHAPE(COUNT)));
  against_copy("Less", TN_SHAPE(COUNT), "with a scalar", floats(TN_SCALAR));
  against_copy("Pow", TN_SHAPE(COUNT), "with a scalar", floats(TN_SCALAR));
  against_copy("BiasAdd", TN_SHAPE(COUNT / 3, 3), "", floats(TN_SHAPE(3)));
  against_copy("BiasAdd", TN_SHAPE(COUNT / 8, 8), "", floats(TN_SHAPE(8)));
  against_copy("BiasAdd", TN_SHAPE(COUNT / 256, 256), "", floats(TN_SHAPE(256)));
  against_copy("Mul", TN_SHAPE(COUNT / 3, 3), "by a column", floats(TN_SHAPE(COUNT / 3, 1)));
  against_copy("Mul", TN_SHAPE(COUNT / 64, 64), "by a column", floats(TN_SHAPE(COUNT / 64, 1)));
  against_copy("Sum", TN_SHAPE(COUNT), "", axis(0));
  against_copy("Sum", TN_SHAPE(COUNT / 3, 3), "along rows", axis(1));
  against_copy("Sum", TN_SHAPE(COUNT / 3, 3), "along columns", axis(0));
  against_copy("Sum", TN_SHAPE(COUNT / 8, 8), "along rows", axis(1));
  against_copy("Max", TN_SHAPE(COUNT / 64, 64), "along rows", axis(1));
  against_copy("Mean", TN_SHAPE(1, 8, 8, COUNT / 64), "over an image", axes(TN_SHAPE(1, 2)));
  against_copy("ArgMax", TN_SHAPE(COUNT / 128, 128), "along rows", axis(1));
  against_copy("Softmax", TN_SHAPE(COUNT / 2, 2), "", NULL);
  against_copy("Softmax", TN_SHAPE(COUNT / 12, 12), "", NULL);
  against_copy("Softmax", TN_SHAPE(COUNT / 128, 128), "", NULL);

  planned chain = {.input = floats(TN_SHAPE(COUNT / 24, 24)), .constant = floats(TN_SHAPE(24))};
  bench_compare("a fused chain of five ops", plan(&chain, hard_swish), "op by op",
                (bench_side){hard_swish_eagerly, &chain, THOUSANDS}, 0);

  tn_scope_free(s);
  tn_context_free(context);
}
