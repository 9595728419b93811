/* What the executor itself costs per op, in F, and how its costs grow. */
#include "support/bench.h"
#include <malloc.h>
#include <stdlib.h>
#include <time.h>

enum { OPS_PER_RESET = 100, CHAIN = 1000, TURNS = 1000 };

typedef struct job {
  tn_scope *s;
  tn_graph *graph;
  tn_tensor *x;
} job;

static void add_eagerly(size_t times, void *user) {
  const job *j = user;
  while (times--) {
    tn_tensor *sum = j->x;
    for (int i = 0; i < OPS_PER_RESET; i++) sum = tn_add(j->s, sum, j->x);
    bench_require(j->s, sum);
    tn_scope_reset(j->s);
  }
}

static void call_graph(size_t times, void *user) {
  const job *j = user;
  while (times--) {
    bench_require(j->s, tn_graph_apply(j->s, j->graph, TN_LIST(j->x)));
    tn_scope_reset(j->s);
  }
}

static tn_status chain(tn_scope *s, tn_list inputs, tn_tensor **outputs, void *length) {
  outputs[0] = inputs.items[0];
  for (int i = 0; i < *(int *)length; i++) outputs[0] = tn_add(s, outputs[0], inputs.items[0]);
  return TN_OK;
}

static tn_status is_below(tn_scope *s, tn_list inputs, tn_tensor **outputs, void *limit) {
  outputs[0] = tn_less(s, inputs.items[0], tn_tensor_scalar(s, TN_FLOAT32, *(int *)limit + 1));
  return TN_OK;
}

static tn_status count_up(tn_scope *s, tn_list inputs, tn_tensor **outputs, void *user) {
  (void)user;
  outputs[0] = tn_add(s, inputs.items[0], tn_tensor_scalar(s, TN_FLOAT32, 1));
  outputs[1] = tn_add(s, inputs.items[1], inputs.items[0]);
  return TN_OK;
}

static tn_status loop(tn_scope *s, tn_list inputs, tn_tensor **outputs, void *turns) {
  tn_tensor *results[2];
  tn_status status = tn_while(s, is_below, count_up, turns, TN_LIST(inputs.items[0], inputs.items[0]), results);
  outputs[0] = results[1];
  return status;
}

static tn_status convolutions(tn_scope *s, tn_list inputs, tn_tensor **outputs, void *user) {
  (void)user;
  tn_tensor *filter =
      tn_add(s, tn_tensor_copy(s, TN_FLOAT32, TN_SHAPE(3, 3, 16, 16), NULL), tn_tensor_scalar(s, TN_FLOAT32, 0.01));
  outputs[0] = inputs.items[0];
  for (int i = 0; i < 3; i++) outputs[0] = tn_relu(s, tn_conv2d(s, outputs[0], filter, 1, TN_PADDING_SAME));
  return TN_OK;
}

static tn_status do_nothing(const tn_event *event, void *user) {
  (void)event;
  (void)user;
  return TN_OK;
}

static job traced(job j, tn_body body, int size) {
  j.graph = tn_graph_trace(j.s, "bench", body, &size, TN_LIST(j.x), 1);
  bench_require(j.s, j.graph);
  return j;
}

static void report_callback(const char *name, bench_work work, job plain, tn_scope *watched_scope, double ops) {
  job watched = plain;
  watched.s = watched_scope;
  double times[3];
  bench_measure(3, (bench_side[]){{work, &watched, ops}, {work, &plain, ops}, bench_f}, times);
  bench_report(name, times[0] - times[1], "F", times[2], "ns", 0.5);
}

typedef struct meter {
  size_t held, peak;
} meter;

static void *reallocate_metered(void *block, size_t size, void *user) {
  meter *m = user;
  m->held -= block ? malloc_usable_size(block) : 0;
  if (!size) {
    free(block);
    return NULL;
  }
  block = realloc(block, size);
  if (!block) exit(1);
  m->held += malloc_usable_size(block);
  if (m->held > m->peak) m->peak = m->held;
  return block;
}

/* `size` is the batch of the input if `is_batch`, and is always given to the body. */
static job sized(tn_scope *s, tn_body body, int size, bool is_batch) {
  tn_tensor *one = tn_tensor_scalar(s, TN_FLOAT32, 1);
  tn_tensor *x = is_batch ? tn_add(s, tn_tensor_copy(s, TN_FLOAT32, TN_SHAPE(size, 32, 32, 16), NULL), one) : one;
  return traced((job){s, NULL, tn_retain(x)}, body, size);
}

/* The most that tracing, planning and one call take, in KiB. */
static double peak_memory(tn_body body, int size, bool is_batch) {
  meter m = {0};
  tn_context *context = tn_context_new(
      &(tn_context_options){.size = sizeof(tn_context_options), .reallocate = reallocate_metered, .user = &m});
  tn_scope *s = tn_scope_new(context);
  size_t before = m.peak = m.held;
  job j = sized(s, body, size, is_batch);
  call_graph(1, &j);
  tn_release(j.x);
  tn_scope_free(s);
  tn_context_free(context);
  return (double)(m.peak - before) / 1024;
}

static void report_growth(const char *name, tn_scope *s, tn_body body, int size, bool is_batch) {
  job small = sized(s, body, size, is_batch), large = sized(s, body, 10 * size, is_batch);
  bench_compare(name, (bench_side){call_graph, &large, 1}, "a tenth", (bench_side){call_graph, &small, 1}, 12);
  bench_report("  its peak memory", peak_memory(body, 10 * size, is_batch), "a tenth",
               peak_memory(body, size, is_batch), "KiB", 12);
  tn_release(small.x);
  tn_release(large.x);
}

/* float32 stops counting at 2^24, so this loop never ends. */
static void report_deadline(job j) {
  j = traced(j, loop, 1 << 30);
  struct timespec start, end;
  clock_gettime(CLOCK_MONOTONIC, &start);
  tn_scope_set_deadline(j.s, 0.05);
  bool has_stopped = !tn_graph_apply(j.s, j.graph, TN_LIST(j.x)) && tn_error_code(j.s) == TN_DEADLINE_EXCEEDED;
  clock_gettime(CLOCK_MONOTONIC, &end);
  tn_scope_set_deadline(j.s, 0);
  bench_require(j.s, has_stopped);
  double late = 1e3 * (double)(end.tv_sec - start.tv_sec) + 1e-6 * (double)(end.tv_nsec - start.tv_nsec) - 50;
  bench_report("an endless While stops after its deadline", late, "the bound", 100, "ms", 1);
}

int main(void) {
  tn_context *context = tn_context_new(NULL);
  tn_scope *s = tn_scope_new(context), *watched = tn_scope_new(context);
  tn_callback callback = TN_CALLBACK_INIT;
  callback.after = do_nothing;
  bench_require(watched, tn_callback_add(watched, &callback));
  job eager = {s, NULL, tn_retain(tn_tensor_scalar(s, TN_FLOAT32, 1))};
  job adds = traced(eager, chain, CHAIN), one_add = traced(eager, chain, 1), turns = traced(eager, loop, TURNS);

  bench_heading("The executor");
  bench_compare("eager scalar add, with its share of the reset", (bench_side){add_eagerly, &eager, OPS_PER_RESET}, "F",
                bench_f, 2);
  bench_compare("scalar op in a warm plan, not fused", (bench_side){call_graph, &adds, CHAIN}, "F", bench_f, 0.7);
  bench_compare("call of a graph of one op, with the reset", (bench_side){call_graph, &one_add, 1}, "F", bench_f, 0);
  bench_compare("turn of a scalar While (one comparison, two adds)", (bench_side){call_graph, &turns, TURNS}, "F",
                bench_f, 5);
  report_callback("an empty after callback, added per op of a plan", call_graph, adds, watched, CHAIN);
  report_callback("an empty after callback, added per eager op", add_eagerly, eager, watched, OPS_PER_RESET);
  report_deadline(eager);

  bench_heading("Ten times the work");
  report_growth("three convolutions on a batch of 20", s, convolutions, 2, true);
  report_growth("a warm plan of 10,000 nodes", s, chain, CHAIN, false);
  report_growth("a loop of 10,000 turns", s, loop, TURNS, false);

  tn_release(eager.x);
  tn_scope_free(watched);
  tn_scope_free(s);
  tn_context_free(context);
}
