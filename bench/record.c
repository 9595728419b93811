/* What recording and numerics checks cost. MODELS names a folder with public/kws_ds_cnn_s.pb, for its rows. */
#include "support/bench.h"
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { CHAIN = 200, MOST_BYTES = 256 << 20 };

static tn_context *context;
static char folder[] = "/tmp/tenon-bench-XXXXXX";

/* Work on a scope of its own. A recording is begun anew when it grows large, so that the disk stays free. */
typedef struct job {
  tn_scope *s;
  const tn_graph *graph; /* NULL: the op below, eagerly */
  const char *op_type;
  tn_tensor *input;
  const tn_recorder_options *options; /* NULL: nothing is recorded */
  size_t bytes_each, bytes;
  tn_recorder *recorder;
  tn_watcher *watcher;
  char path[sizeof folder + 32];
} job;

static void stop_recording(job *j) {
  if (!j->watcher) return;
  tn_callback_remove(j->s, j->watcher);
  bench_require(j->s, tn_recorder_close(j->s, j->recorder) == TN_OK);
  tn_scope_drop(j->s, j->recorder);
  unlink(j->path);
}

static tn_tensor *run_once(const job *j) {
  if (j->graph) return tn_graph_apply(j->s, j->graph, TN_LIST(j->input));
  if (j->op_type) return tn_op_apply(j->s, j->op_type, TN_LIST(j->input), TN_NO_ATTRS);
  return tn_add(j->s, j->input, j->input);
}

static void run_job(size_t times, void *user) {
  job *j = user;
  if (j->options && (!j->watcher || j->bytes > MOST_BYTES)) {
    stop_recording(j);
    snprintf(j->path, sizeof j->path, "%s/%p", folder, user);
    j->recorder = tn_recorder_new(j->s, j->path, j->options);
    j->watcher = tn_recorder_attach(j->s, j->recorder);
    bench_require(j->s, j->watcher);
    j->bytes = 0;
  }
  j->bytes += times * j->bytes_each;
  while (times--) {
    bench_require(j->s, run_once(j));
    tn_scope_reset(j->s);
  }
}

static job job_like(job base, const tn_recorder_options *options) {
  base.s = tn_scope_new(context);
  base.options = options;
  return base;
}

static void end_job(job *j) {
  stop_recording(j);
  tn_scope_free(j->s);
}

/* Stores the time of one unit of `base` as it is, the same while it is recorded, and F. */
static void measure(job base, tn_recorder_options options, double units, double times[3]) {
  options.size = sizeof options;
  job plain = job_like(base, NULL), recorded = job_like(base, &options);
  bench_measure(3, (bench_side[]){{run_job, &plain, units}, {run_job, &recorded, units}, bench_f}, times);
  end_job(&plain);
  end_job(&recorded);
}

static void report_added(const char *name, job base, tn_recorder_options options, double units, double target) {
  double times[3];
  measure(base, options, units, times);
  bench_report(name, times[1] - times[0], "F", times[2], "ns", target);
}

static void report_ratio(const char *name, job base, tn_recorder_options options, double target) {
  double times[3];
  measure(base, options, 1, times);
  bench_report(name, times[1] / 1000, "unrecorded", times[0] / 1000, "us", target);
}

/* Softmax fuses with nothing, so the plan has as many steps whether or not it is watched. */
static tn_status chain(tn_scope *s, tn_list inputs, tn_tensor **outputs, void *user) {
  (void)user;
  outputs[0] = inputs.items[0];
  for (int i = 0; i < CHAIN; i++) outputs[0] = tn_softmax(s, outputs[0]);
  return TN_OK;
}

static bool wants_nothing(const char *op_type, const char *name, void *user) {
  (void)op_type;
  (void)name;
  (void)user;
  return false;
}

static void bench_small_ops(tn_scope *s) {
  tn_tensor *x = tn_tensor_copy(s, TN_FLOAT32, TN_SHAPE(4), (const float[]){1, 2, 3, 4});
  job graph = {.graph = tn_graph_trace(s, "chain", chain, NULL, TN_LIST(x), 1), .input = x, .bytes_each = CHAIN * 64};
  job eager = {.input = x, .bytes_each = 64};
  bench_require(s, graph.graph);
  bench_heading("recording: time added to a small op");
  report_added("structure, in a graph", graph, (tn_recorder_options){.level = TN_RECORD_STRUCTURE}, CHAIN, 4);
  report_added("structure, eager", eager, (tn_recorder_options){.level = TN_RECORD_STRUCTURE}, 1, 4);
  report_added("structure, keeping the last 1 MB", graph,
               (tn_recorder_options){.level = TN_RECORD_STRUCTURE, .keep_last = true, .max_bytes = 1 << 20}, CHAIN, 4);
  report_added("structure and times", graph, (tn_recorder_options){.level = TN_RECORD_STRUCTURE, .times = true}, CHAIN,
               0);
  report_added("health", graph, (tn_recorder_options){.level = TN_RECORD_HEALTH}, CHAIN, 0);
  report_added("values", graph, (tn_recorder_options){.level = TN_RECORD_VALUES}, CHAIN, 0);
  report_ratio("a graph whose nodes the filter leaves out", graph, (tn_recorder_options){.wants = wants_nothing}, 1.03);
}

static tn_tensor *ramp(tn_scope *s, tn_dtype dtype, tn_shape shape) {
  size_t count = 1;
  for (int i = 0; i < shape.rank; i++) count *= (size_t)shape.dims[i];
  float *values = malloc(count * sizeof *values);
  for (size_t i = 0; values && i < count; i++) values[i] = (float)(i * 7 % 23) - 11;
  tn_tensor *tensor = tn_cast(s, tn_tensor_copy(s, TN_FLOAT32, shape, values), dtype);
  free(values);
  bench_require(s, tensor);
  return tensor;
}

static void bench_model(tn_scope *s) {
  char path[4096];
  bench_heading("recording kws_ds_cnn_s.pb as planned");
  if (!getenv("MODELS")) {
    puts("  set MODELS to a folder that has it in public/");
    return;
  }
  snprintf(path, sizeof path, "%s/public/kws_ds_cnn_s.pb", getenv("MODELS"));
  job model = {.input = ramp(s, TN_FLOAT32, TN_SHAPE(1, 49, 10)), .bytes_each = 2048};
  tn_model_query query = TN_MODEL_QUERY_INIT;
  query.inputs = TN_NAMES("Mfcc");
  query.outputs = TN_NAMES("labels_softmax");
  query.examples = TN_LIST(model.input);
  model.graph = tn_model_graph(s, tn_model_load(s, path), &query);
  bench_require(s, model.graph);
  tn_recorder_options options = {.flags = TN_CALLBACK_AS_PLANNED, .level = TN_RECORD_STRUCTURE};
  report_ratio("structure", model, options, 1.02);
  options.level = TN_RECORD_HEALTH;
  report_ratio("health", model, options, 1.15);
}

typedef struct bytes_job {
  tn_scope *s;
  const tn_tensor *tensor;
  size_t length, written;
  void *copy;
  int descriptor;
} bytes_job;

static void copy_bytes(size_t times, void *user) {
  bytes_job *j = user;
  while (times--) {
    memcpy(j->copy, tn_tensor_data(j->tensor), j->length);
    __asm__ volatile("" ::: "memory");
  }
}

static void take_health(size_t times, void *user) {
  bytes_job *j = user;
  tn_health health;
  while (times--) bench_require(j->s, tn_tensor_health(j->s, j->tensor, &health) == TN_OK);
}

static void bench_scans(tn_scope *s, tn_dtype dtype, int64_t kilobytes) {
  size_t length = (size_t)kilobytes << 10;
  tn_tensor *x = ramp(s, dtype, TN_SHAPE((int64_t)(length / tn_dtype_size(dtype))));
  bytes_job bytes = {.s = s, .tensor = x, .length = length, .copy = aligned_alloc(64, length)};
  char name[64];
  snprintf(name, sizeof name, "health of %d KB of %s", (int)kilobytes, tn_dtype_name(dtype));
  bench_compare(name, (bench_side){take_health, &bytes, 1}, "memcpy", (bench_side){copy_bytes, &bytes, 1}, 1.5);
  if (dtype == TN_FLOAT32) {
    job checked = job_like((job){.op_type = "Identity", .input = x}, NULL);
    bench_require(checked.s, tn_numerics_attach(checked.s, NULL));
    snprintf(name, sizeof name, "NaN check of %d KB, with its op", (int)kilobytes);
    bench_compare(name, (bench_side){run_job, &checked, 1}, "memcpy", (bench_side){copy_bytes, &bytes, 1}, 1.5);
    end_job(&checked);
  }
  free(bytes.copy);
}

static void write_bytes(size_t times, void *user) {
  bytes_job *j = user;
  for (; times--; j->written += j->length) {
    if (j->written > MOST_BYTES) j->written = (size_t)ftruncate(j->descriptor, 0);
    if (pwrite(j->descriptor, tn_tensor_data(j->tensor), j->length, (off_t)j->written) < 0) exit(1);
  }
}

/* Each time wraps the same memory as a new value, so that only the recording of it takes time. */
static void record_bytes(size_t times, void *user) {
  job *j = user;
  const tn_tensor *source = j->input;
  while (times--) {
    j->input = tn_tensor_wrap(j->s, TN_FLOAT32, tn_tensor_shape(source), tn_tensor_data(source), NULL, NULL);
    run_job(1, j);
  }
  j->input = (tn_tensor *)source;
}

static void bench_large_values(tn_scope *s, int64_t kilobytes) {
  tn_tensor *x = ramp(s, TN_FLOAT32, TN_SHAPE(kilobytes * 256));
  char path[sizeof folder + 8], name[64];
  snprintf(path, sizeof path, "%s/plain", folder);
  bytes_job bytes = {
      .tensor = x, .length = (size_t)kilobytes << 10, .descriptor = open(path, O_WRONLY | O_CREAT, 0600)};
  tn_recorder_options options = TN_RECORDER_OPTIONS_INIT;
  job recorded = job_like((job){.op_type = "Size", .input = x, .bytes_each = bytes.length}, &options);
  snprintf(name, sizeof name, "recording a value of %d KB", (int)kilobytes);
  bench_compare(name, (bench_side){record_bytes, &recorded, 1}, "write", (bench_side){write_bytes, &bytes, 1}, 2);
  end_job(&recorded);
  close(bytes.descriptor);
  unlink(path);
}

int main(void) {
  context = tn_context_new(NULL);
  tn_scope *s = tn_scope_new(context);
  if (!mkdtemp(folder)) return 1;
  bench_small_ops(s);
  bench_model(s);
  bench_heading("scans and large values");
  bench_scans(s, TN_FLOAT32, 256);
  bench_scans(s, TN_FLOAT32, 16384);
  bench_scans(s, TN_FLOAT64, 256);
  bench_scans(s, TN_FLOAT16, 4096);
  bench_scans(s, TN_INT32, 4096);
  bench_large_values(s, 64);
  bench_large_values(s, 4096);
  rmdir(folder);
  tn_scope_free(s);
  tn_context_free(context);
}
