/* What the executor itself costs per op, in F. */
#include "support/bench.h"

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

static tn_status do_nothing(const tn_event *event, void *user) {
  (void)event, (void)user;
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

static void report_growth(const char *name, job j, tn_body body, int size) {
  job small = traced(j, body, size), large = traced(j, body, 10 * size);
  bench_compare(name, (bench_side){call_graph, &large, 1}, "a tenth", (bench_side){call_graph, &small, 1}, 12);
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
  report_growth("a warm plan of 10,000 nodes", eager, chain, CHAIN);
  report_growth("a loop of 10,000 turns", eager, loop, TURNS);

  tn_release(eager.x);
  tn_scope_free(watched);
  tn_scope_free(s);
  tn_context_free(context);
}
