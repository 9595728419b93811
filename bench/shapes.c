/* What a new input shape costs, and how much memory the weights take. Each model is saved and loaded, in processes of
 * their own so that a peak is that of one model. */
#include "support/bench.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum { WIDE = 2048, LARGE_LAYERS = 14, WIDTH = 64, HEADS = 4, BLOCKS = 2, NARROW_LAYERS = 12 };

static tn_tensor *filled(tn_scope *s, tn_shape shape, float scale) {
  size_t count = 1;
  for (int i = 0; i < shape.rank; i++) count *= (size_t)shape.dims[i];
  float *values = malloc(count * sizeof *values);
  bench_require(s, values);
  static uint32_t state = 1;
  for (size_t i = 0; i < count; i++) {
    state = state * 1664525 + 1013904223;
    values[i] = scale * ((float)(state >> 8) / (1 << 23) - 1);
  }
  tn_tensor *tensor = tn_tensor_copy(s, TN_FLOAT32, shape, values);
  free(values);
  return tensor;
}

static tn_status large_layers(tn_scope *s, tn_list inputs, tn_tensor **outputs, void *user) {
  (void)user;
  outputs[0] = inputs.items[0];
  for (int i = 0; i < LARGE_LAYERS; i++)
    outputs[0] = tn_relu(s, tn_matmul(s, outputs[0], filled(s, TN_SHAPE(WIDE, WIDE), .054f)));
  return TN_OK;
}

static tn_tensor *dense(tn_scope *s, tn_tensor *x, int64_t inputs, int64_t outputs) {
  return tn_add(s, tn_matmul(s, x, filled(s, TN_SHAPE(inputs, outputs), .1f)), filled(s, TN_SHAPE(outputs), .1f));
}

static tn_tensor *row_means(tn_scope *s, tn_tensor *x) {
  return tn_op_apply(s, "Mean", TN_LIST(x, tn_tensor_scalar(s, TN_INT32, -1)),
                     TN_ATTRS(tn_attr_bool("keep_dims", true)));
}

static tn_tensor *normalize(tn_scope *s, tn_tensor *x) {
  tn_tensor *centred = tn_subtract(s, x, row_means(s, x));
  tn_tensor *variance =
      tn_add(s, row_means(s, tn_multiply(s, centred, centred)), tn_tensor_scalar(s, TN_FLOAT32, 1e-5));
  tn_tensor *scaled = tn_multiply(s, centred, tn_op_apply(s, "Rsqrt", TN_LIST(variance), TN_NO_ATTRS));
  return tn_add(s, tn_multiply(s, scaled, filled(s, TN_SHAPE(WIDTH), 1)), filled(s, TN_SHAPE(WIDTH), 1));
}

static tn_tensor *heads(tn_scope *s, tn_tensor *x, tn_shape order) {
  return tn_transpose(s, tn_reshape(s, dense(s, x, WIDTH, WIDTH), TN_SHAPE(-1, HEADS, WIDTH / HEADS)), order);
}

static tn_status transformer(tn_scope *s, tn_list inputs, tn_tensor **outputs, void *user) {
  (void)user;
  tn_tensor *x = inputs.items[0];
  for (int i = 0; i < BLOCKS; i++) {
    tn_tensor *scores = tn_batch_matmul(s, heads(s, x, TN_SHAPE(1, 0, 2)), heads(s, x, TN_SHAPE(1, 2, 0)));
    tn_tensor *shares = tn_softmax(s, tn_multiply(s, scores, tn_tensor_scalar(s, TN_FLOAT32, .25)));
    tn_tensor *mixed = tn_transpose(s, tn_batch_matmul(s, shares, heads(s, x, TN_SHAPE(1, 0, 2))), TN_SHAPE(1, 0, 2));
    x = normalize(s, tn_add(s, x, dense(s, tn_reshape(s, mixed, TN_SHAPE(-1, WIDTH)), WIDTH, WIDTH)));
    x = normalize(s, tn_add(s, x, dense(s, tn_relu(s, dense(s, x, WIDTH, 4 * WIDTH)), 4 * WIDTH, WIDTH)));
  }
  outputs[0] = x;
  return TN_OK;
}

static tn_tensor **narrow_weights(tn_scope *s) {
  static tn_tensor *weights[NARROW_LAYERS];
  for (int i = 0; i < NARROW_LAYERS; i++)
    weights[i] = tn_cast(s, tn_abs(s, filled(s, TN_SHAPE(WIDE, WIDE), 255)), TN_UINT8);
  return weights;
}

static tn_status narrow_layers(tn_scope *s, tn_list inputs, tn_tensor **outputs, void *user) {
  tn_tensor **weights = user;
  outputs[0] = inputs.items[0];
  for (int i = 0; i < NARROW_LAYERS; i++) {
    tn_tensor *centred = tn_subtract(s, tn_cast(s, weights[i], TN_FLOAT32), tn_tensor_scalar(s, TN_FLOAT32, 128));
    tn_tensor *scaled = tn_multiply(s, centred, tn_tensor_scalar(s, TN_FLOAT32, 3e-4));
    outputs[0] = tn_matmul(s, outputs[0], tn_transpose(s, scaled, TN_SHAPE(1, 0)));
  }
  return TN_OK;
}

/* A model whose input is [rows, width], called with `size_count` numbers of rows. */
typedef struct workload {
  const char *name;
  tn_body body;
  int64_t width, first_size, size_step;
  size_t size_count;
  double most_calls;       /* for a new size; 0 if it is not timed */
  double weight_megabytes; /* as floats; 0 if the peak is not measured */
} workload;

static void save(tn_scope *s, const workload *work, const char *path) {
  tn_tensor *x = tn_tensor_spec(s, TN_FLOAT32, TN_SHAPE(TN_UNKNOWN, work->width), "x");
  void *weights = work->body == narrow_layers ? narrow_weights(s) : NULL;
  bench_require(s, tn_graph_save(s, tn_graph_trace(s, "model", work->body, weights, TN_LIST(x), 1), path) == TN_OK);
}

/* The thread's own time, since a first call cannot be repeated until a turn is undisturbed. */
static double time_call(tn_scope *s, const tn_graph *graph, tn_tensor *x) {
  struct timespec start, end;
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &start);
  bench_require(s, tn_graph_apply(s, graph, TN_LIST(x)));
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &end);
  return 1e6 * (double)(end.tv_sec - start.tv_sec) + 1e-3 * (double)(end.tv_nsec - start.tv_nsec);
}

static void measure(tn_scope *s, const workload *work, const char *path) {
  const tn_graph *graph = tn_model_signature(s, tn_model_load(s, path), NULL);
  double first = 0, warm = 0;
  for (size_t i = 0; i < work->size_count; i++) {
    tn_tensor *x = filled(s, TN_SHAPE(work->first_size + (int64_t)i * work->size_step, work->width), 1);
    double times[] = {time_call(s, graph, x), time_call(s, graph, x)};
    first += i ? times[0] : 0;
    warm += i ? times[1] : 0;
    tn_scope_reset(s);
  }
  char name[80];
  snprintf(name, sizeof name, "%s: a new size", work->name);
  double later = (double)work->size_count - 1;
  if (work->most_calls) bench_report(name, first / later, "warm", warm / later, "us", work->most_calls);
  struct rusage usage;
  getrusage(RUSAGE_SELF, &usage);
  snprintf(name, sizeof name, "%s: peak memory", work->name);
  if (work->weight_megabytes)
    bench_report(name, (double)usage.ru_maxrss / 1024, "weights", work->weight_megabytes, "MB", 1.5);
}

static bool in_own_process(void (*step)(tn_scope *, const workload *, const char *), const workload *work,
                           const char *path) {
  fflush(stdout);
  pid_t child = fork();
  if (child == 0) {
    tn_context_options options = TN_CONTEXT_OPTIONS_INIT;
    options.flags = TN_CONTEXT_MAPS_FILES;
    tn_context *context = tn_context_new(&options);
    tn_scope *s = tn_scope_new(context);
    step(s, work, path);
    tn_scope_free(s);
    tn_context_free(context);
    exit(EXIT_SUCCESS);
  }
  int status;
  return child > 0 && waitpid(child, &status, 0) == child && status == 0;
}

int main(void) {
  static const workload workloads[] = {
      {"14 layers of 2048 x 2048, batches of 1 to 10", large_layers, WIDE, 1, 1, 10, 1.3, LARGE_LAYERS * 16},
      {"a transformer of width 64, lengths 16 to 143", transformer, WIDTH, 16, 1, 128, 1.5, 0},
      {"48 MB of uint8 through Cast, Sub, Mul, Transpose", narrow_layers, WIDE, 8, 0, 1, 0, NARROW_LAYERS * 16}};
  char path[] = "/tmp/tenon-bench-XXXXXX.pb";
  int descriptor = mkstemps(path, 3);
  if (descriptor < 0) return EXIT_FAILURE;
  close(descriptor);
  bench_heading("Changing shapes, and weights");
  bool is_well = true;
  for (size_t i = 0; is_well && i < sizeof workloads / sizeof *workloads; i++)
    is_well = in_own_process(save, &workloads[i], path) && in_own_process(measure, &workloads[i], path);
  unlink(path);
  return is_well ? EXIT_SUCCESS : EXIT_FAILURE;
}
