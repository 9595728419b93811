/* Host calls: their fixed cost, batches against plain loops, callbacks, large arrays and threads. */
#include "support/bench.h"
#include <complex.h>
#include <ffi.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { CHAIN = 1000, MILLION = 1000000, ROWS = 10000, LARGE = 16 << 20 };

static int32_t plus(int32_t a, int32_t b) { return a + b; }
static int16_t scale(int16_t x, uint8_t by, double offset) { return (int16_t)(x * by + (int)offset); }
static float last_of(size_t n, const float *x) { return x[n - 1]; }

static double heavy(double x) {
  for (int i = 0; i < 20000; i++) x = cos(x);
  return x;
}

typedef struct job {
  tn_scope *s;
  tn_host *host;
  size_t input_count;
  tn_tensor *inputs[3];
  tn_graph *graph;
  /* For the baselines: */
  tn_code code;
  ffi_cif cif;
  void *results;
} job;

/* Takes over the inputs, so that they outlast each reset. */
static job new_job(tn_scope *s, const char *prototype, tn_code code, tn_list inputs) {
  job made = {.s = s, .host = tn_host_new(s, prototype, code, NULL, NULL), .input_count = inputs.count, .code = code};
  bench_require(s, tn_host_apply(s, made.host, inputs));
  for (size_t i = 0; i < inputs.count; i++) made.inputs[i] = tn_retain(inputs.items[i]);
  return made;
}

static void free_job(job *done) {
  for (size_t i = 0; i < done->input_count; i++) tn_release(done->inputs[i]);
  free(done->results);
}

static tn_tensor *ramp(tn_scope *s, tn_dtype dtype, int64_t count) {
  double *values = malloc(count * sizeof *values);
  bench_require(s, values);
  for (int64_t i = 0; i < count; i++) values[i] = 1 + (double)(i % 997) / 400;
  tn_tensor *doubles = tn_tensor_wrap(s, TN_FLOAT64, TN_SHAPE(count), values, values, free);
  return tn_op_apply(s, "Cast", TN_LIST(doubles), TN_ATTRS(tn_attr_type("DstT", dtype)));
}

static void call_eagerly(size_t times, void *user) {
  job *work = user;
  for (size_t i = 0; i < times; i++) {
    if (!tn_host_apply(work->s, work->host, (tn_list){work->input_count, work->inputs})) bench_require(work->s, false);
    if (i % 64 == 63 || tn_tensor_count(work->inputs[0]) > 1) tn_scope_reset(work->s);
  }
  tn_scope_reset(work->s);
}

/* Feeds each call's first output to the next one's first input. */
static tn_status chain(tn_scope *s, tn_list inputs, tn_tensor **outputs, void *host) {
  tn_tensor *arguments[3];
  memcpy(arguments, inputs.items, inputs.count * sizeof *arguments);
  for (int i = 0; i < CHAIN; i++) arguments[0] = tn_host_apply(s, host, (tn_list){inputs.count, arguments});
  outputs[0] = arguments[0];
  return TN_OK;
}

static void call_plan(size_t times, void *user) {
  job *work = user;
  double room[2];
  tn_buffer result = {tn_dtype_size(tn_tensor_dtype(work->inputs[0])), room};
  for (size_t i = 0; i < times; i++)
    bench_require(work->s,
                  !tn_graph_call_into(work->s, work->graph, (tn_list){work->input_count, work->inputs}, 1, &result));
}

static void compare_in_plan(const char *name, job work, double target) {
  work.graph = tn_graph_trace(work.s, "chain", chain, work.host, (tn_list){work.input_count, work.inputs}, 1);
  bench_compare(name, (bench_side){call_plan, &work, CHAIN}, "F", bench_f, target);
  free_job(&work);
}

static void compare_eagerly(const char *name, job work, double target) {
  bench_compare(name, (bench_side){call_eagerly, &work, 1}, "F", bench_f, target);
  free_job(&work);
}

static void loop_floats(size_t times, void *user) {
  job *work = user;
  float (*function)(float) = (float (*)(float))work->code, *y = work->results;
  const float *x = tn_tensor_data(work->inputs[0]);
  while (times--)
    for (size_t i = 0; i < MILLION; i++) y[i] = function(x[i]);
}

static void loop_double_pairs(size_t times, void *user) {
  job *work = user;
  double (*function)(double, double) = (double (*)(double, double))work->code, *y = work->results;
  const double *a = tn_tensor_data(work->inputs[0]), *b = tn_tensor_data(work->inputs[1]);
  while (times--)
    for (size_t i = 0; i < MILLION; i++) y[i] = function(a[i], b[i]);
}

static void loop_ffi(size_t times, void *user) {
  job *work = user;
  char *data[3] = {0};
  size_t sizes[3] = {0};
  for (size_t k = 0; k < work->input_count; k++) {
    data[k] = (char *)tn_tensor_data(work->inputs[k]);
    sizes[k] = tn_dtype_size(tn_tensor_dtype(work->inputs[k]));
  }
  while (times--)
    for (size_t i = 0; i < ROWS; i++) {
      void *values[3];
      for (size_t k = 0; k < work->input_count; k++) values[k] = data[k] + i * sizes[k];
      ffi_call(&work->cif, work->code, (char *)work->results + i * work->cif.rtype->size, values);
    }
}

static void compare_batch(const char *name, job work, const char *baseline_name, bench_work baseline, double target) {
  double count = (double)tn_tensor_count(work.inputs[0]);
  work.results = calloc((size_t)count + 1, 16);
  bench_require(work.s, work.results);
  bench_compare(name, (bench_side){call_eagerly, &work, count}, baseline_name, (bench_side){baseline, &work, count},
                target);
  free_job(&work);
}

static void compare_with_ffi(const char *name, job work, ffi_type *result, ffi_type **arguments) {
  bench_require(work.s, ffi_prep_cif(&work.cif, FFI_DEFAULT_ABI, work.input_count, result, arguments) == FFI_OK);
  compare_batch(name, work, "ffi_call loop", loop_ffi, 1.3);
}

static void copy_large(size_t times, void *user) {
  job *work = user;
  while (times--) memcpy(work->results, tn_tensor_data(work->inputs[0]), LARGE * sizeof(float));
}

static void compare_large(tn_scope *s) {
  job work = new_job(s, "float last_of(size_t n, const float x[n])", TN_CODE(last_of),
                     TN_LIST(tn_tensor_copy(s, TN_FLOAT32, TN_SHAPE(LARGE), NULL)));
  work.results = malloc(LARGE * sizeof(float));
  bench_require(s, work.results);
  bench_compare("a call on a 64 MB array", (bench_side){call_eagerly, &work, 1}, "one copy of it",
                (bench_side){copy_large, &work, 1}, 0.001);
  free_job(&work);
}

static void compare_threads(tn_scope *alone) {
  tn_context_options options = TN_CONTEXT_OPTIONS_INIT;
  options.threads = 2;
  tn_context *context = tn_context_new(&options);
  tn_scope *shared = tn_scope_new(context);
  const char *prototype = "stateless double heavy(double x)";
  job one = new_job(alone, prototype, TN_CODE(heavy), TN_LIST(ramp(alone, TN_FLOAT64, 32)));
  job two = new_job(shared, prototype, TN_CODE(heavy), TN_LIST(ramp(shared, TN_FLOAT64, 32)));
  bench_compare("a heavy stateless batch on two threads", (bench_side){call_eagerly, &two, 1}, "one thread",
                (bench_side){call_eagerly, &one, 1}, 1 / 1.7);
  free_job(&one);
  free_job(&two);
  tn_scope_free(shared);
  tn_context_free(context);
}

static double sum_over(double (*f)(double)) {
  double sum = 0;
  for (int i = 0; i < CHAIN; i++) sum += f(i);
  return sum;
}

static tn_status square(tn_scope *s, tn_list inputs, tn_tensor **outputs, void *user) {
  (void)user;
  outputs[0] = tn_op_apply(s, "Square", inputs, TN_NO_ATTRS);
  return TN_OK;
}

static void call_back(size_t times, void *user) {
  job *work = user;
  while (times--) {
    bench_require(work->s, tn_host_apply(work->s, work->host, TN_NO_TENSORS));
    tn_scope_reset(work->s);
  }
}

static void compare_callback(tn_scope *s) {
  job work = {.s = s, .input_count = 1, .inputs = {tn_retain(tn_tensor_scalar(s, TN_FLOAT64, 1))}};
  work.graph = tn_graph_trace(s, "square", square, NULL, TN_LIST(work.inputs[0]), 1);
  tn_host_def def = TN_HOST_DEF_INIT;
  def.prototype = "double sum_over(double (*f)(double x))";
  def.function = TN_CODE(sum_over);
  def.callback_count = 1;
  def.callbacks = &(tn_host_callback){.name = "f", .graph = work.graph};
  work.host = tn_host_define(s, &def);
  double times[3];
  bench_measure(3, (bench_side[]){{call_back, &work, CHAIN}, {call_plan, &work, 1}, bench_f}, times);
  bench_report("a callback into a graph, beyond the graph", times[0] - times[1], "F", times[2], "ns", 10);
  free_job(&work);
}

#define SCALAR(dtype) tn_tensor_scalar(s, dtype, 1)
#define PLUS "int32_t plus(int32_t a, int32_t b)", TN_CODE(plus)
#define SCALE "int16_t scale(int16_t x, uint8_t by, double offset)", TN_CODE(scale)
#define FREXP "double frexp(double x, int &exponent)", TN_CODE(frexp)
#define DIV "struct { int quot; int rem; } div(int a, int b)", TN_CODE(div)
#define CONJ "double complex conj(double complex z)", TN_CODE(conj)

static void compare_scalars(tn_scope *s) {
  compare_eagerly("eager scalar host call", new_job(s, PLUS, TN_LIST(SCALAR(TN_INT32), SCALAR(TN_INT32))), 4);
  compare_eagerly("  with an output by address", new_job(s, FREXP, TN_LIST(SCALAR(TN_FLOAT64))), 4);
  compare_in_plan("scalar host call in a warm plan", new_job(s, PLUS, TN_LIST(SCALAR(TN_INT32), SCALAR(TN_INT32))),
                  0.4);
  compare_in_plan("  of an uncommon signature",
                  new_job(s, SCALE, TN_LIST(SCALAR(TN_INT16), SCALAR(TN_UINT8), SCALAR(TN_FLOAT64))), 2);
  compare_in_plan("  with an output by address", new_job(s, FREXP, TN_LIST(SCALAR(TN_FLOAT64))), 2);
  compare_in_plan("  that returns a struct", new_job(s, DIV, TN_LIST(SCALAR(TN_INT32), SCALAR(TN_INT32))), 2);
}

static void compare_batches(tn_scope *s) {
  compare_batch("erff over a million floats",
                new_job(s, "float erff(float x)", TN_CODE(erff), TN_LIST(ramp(s, TN_FLOAT32, MILLION))), "C loop",
                loop_floats, 1.1);
  compare_batch("fabsf over a million floats",
                new_job(s, "float fabsf(float x)", TN_CODE(fabsf), TN_LIST(ramp(s, TN_FLOAT32, MILLION))), "C loop",
                loop_floats, 1.1);
  tn_tensor *x = ramp(s, TN_FLOAT64, MILLION);
  compare_batch("hypot over a million pairs",
                new_job(s, "double hypot(double a, double b)", TN_CODE(hypot), TN_LIST(x, x)), "C loop",
                loop_double_pairs, 1.1);

  compare_with_ffi(
      "a batch of mixed scalars",
      new_job(s, SCALE, TN_LIST(ramp(s, TN_INT16, ROWS), ramp(s, TN_UINT8, ROWS), ramp(s, TN_FLOAT64, ROWS))),
      &ffi_type_sint16, (ffi_type *[]){&ffi_type_sint16, &ffi_type_uint8, &ffi_type_double});
  ffi_type quotient = {.type = FFI_TYPE_STRUCT, .elements = (ffi_type *[]){&ffi_type_sint, &ffi_type_sint, NULL}};
  x = ramp(s, TN_INT32, ROWS);
  compare_with_ffi("a batch that returns structs", new_job(s, DIV, TN_LIST(x, x)), &quotient,
                   (ffi_type *[]){&ffi_type_sint, &ffi_type_sint});
  compare_with_ffi("a batch of complex numbers", new_job(s, CONJ, TN_LIST(ramp(s, TN_COMPLEX128, ROWS))),
                   &ffi_type_complex_double, (ffi_type *[]){&ffi_type_complex_double});
}

int main(void) {
  tn_context *context = tn_context_new(NULL);
  tn_scope *s = tn_scope_new(context);
  bench_heading("Host calls");
  compare_scalars(s);
  compare_callback(s);
  compare_batches(s);
  compare_large(s);
  compare_threads(s);
  tn_scope_free(s);
  tn_context_free(context);
}
