/* Broadcasting, shapes while tracing, effects and threads. */
#include "tests/ops/host/hosts.h"
#include <math.h>
#include <pthread.h>
#include <stdatomic.h>
#include <unistd.h>

TENON_SUITE(batch);

double mix(double a, double b, double c) { return a + 100 * b + 10000 * c; }
double mix_by_address(const double *a, double b, const double *c) { return mix(*a, b, *c); }

/* The element of `x` that a position of a batch of `shape` reads. */
static double broadcast_element(const tn_tensor *x, tn_shape shape, size_t position) {
  tn_shape own = tn_tensor_shape(x);
  size_t index = 0, stride = 1;
  for (int back = 1; back <= own.rank; back++) {
    size_t dim = own.dims[own.rank - back];
    index += position % shape.dims[shape.rank - back] % dim * stride;
    position /= shape.dims[shape.rank - back];
    stride *= dim;
  }
  return tn_tensor_number(x, index);
}

Test(batch, leading_dimensions_broadcast_as_in_numpy) {
  for (int threads = 1; threads <= 3; threads += 2) {
    reopen_context((tn_context_options){.threads = threads});
    seed_random(threads);
    for (int round = 0; round < 400; round++) {
      tn_host *host =
          open_host(NULL, round % 2 ? "stateless double mix(double a, double b, double c)"
                                    : "stateless double mix_by_address(const double &, double, const double &)");
      int64_t full[4], expected[4] = {1, 1, 1, 1};
      int rank = 0;
      for (int axis = 0; axis < 4; axis++) full[axis] = (int64_t)random_below(round % 8 ? 4 : 5) + (round % 8 != 0);
      tn_tensor *x[3];
      for (int i = 0; i < 3; i++) {
        int64_t dims[4];
        int own = (int)random_below(5);
        for (int axis = 4 - own; axis < 4; axis++) dims[axis] = random_below(3) ? expected[axis] = full[axis] : 1;
        rank = own > rank ? own : rank;
        x[i] = random_tensor(random_below(4) ? TN_FLOAT64 : TN_FLOAT32, (tn_shape){own, dims + 4 - own}, -1, 1);
      }
      tn_shape shape = {rank, expected + 4 - rank};
      double values[256];
      for (int64_t at = 0; at < expected[0] * expected[1] * expected[2] * expected[3]; at++)
        values[at] = mix(broadcast_element(x[0], shape, at), broadcast_element(x[1], shape, at),
                         broadcast_element(x[2], shape, at));
      assert_same(tn_host_apply(s, host, (tn_list){3, x}), tensor_from(TN_FLOAT64, shape, values));
      tn_scope_drop(s, host);
      tn_scope_reset(s);
    }
  }
  assert_error(!apply(LIBM, "double hypot(double a, double b)", f64(TN_SHAPE(2), 1, 2), f64(TN_SHAPE(3), 1, 2, 3)),
               "hypot", "'b' has shape [3]", "broadcast");
}

typedef struct span {
  float low;
  int32_t count;
} span;

void stretch(span given, span *grown, const int *n, float *spoiled, int *work, float *sum, float *copy, int *info) {
  grown->low += given.low;
  grown->count += given.count + (*work)++;
  for (int i = 0; i < *n; i++) *sum += copy[i] += spoiled[i]++;
  *info = given.count < 0;
}

/* Guarded calls go position by position, and others by a planned row; each position must start afresh in both. */
Test(batch, staged_parameters_start_afresh_at_each_position) {
  for (int is_guarded = 0; is_guarded < 2; is_guarded++) {
    reopen_context((tn_context_options){.check_hosts = is_guarded});
    tn_host *host =
        open_host(NULL, "void stretch(struct { float low; int count; } given, inout struct { float low; int count; } "
                        "&grown, const int &n, scratch inout float spoiled[n], scratch int &work, float &sum, "
                        "inout float copy[n], status int &info)");
    tn_tensor *inputs[] = {f32(TN_SHAPE(2, 1), 1, 2), i32(TN_SHAPE(2), 10, 20), f32(TN_SCALAR, 0.5),
                           i32(TN_SCALAR, 1),         f32(TN_SHAPE(2), 1, 2),   f32(TN_SHAPE(2, 2), 0, 0, 5, 5)},
              *outputs[4];
    assert_ok(tn_host_call(s, host, (tn_list){6, inputs}, TN_NO_ATTRS, 4, outputs));
    assert_same(outputs[0], f32(TN_SHAPE(2, 2), 1.5, 1.5, 2.5, 2.5));
    assert_same(outputs[1], i32(TN_SHAPE(2, 2), 11, 21, 11, 21));
    assert_same(outputs[2], f32(TN_SHAPE(2, 2), 3, 13, 3, 13));
    assert_same(outputs[3], f32(TN_SHAPE(2, 2, 2), 1, 2, 6, 7, 1, 2, 6, 7));
    inputs[1] = i32(TN_SHAPE(2), 1, -1);
    assert_error(tn_host_call(s, host, (tn_list){6, inputs}, TN_NO_ATTRS, 4, outputs), "position [0, 1]", "'info'");
  }
}

static void assert_infers(const char *prototype, tn_list inputs, const char *shape) {
  tn_graph *graph = trace_host(tn_host_declare(s, prototype), inputs);
  assert_made(graph);
  assert_shape(tn_graph_outputs(graph).items[0].spec, shape);
}

Test(batch, shapes_are_inferred_without_a_call) {
#define X(...) spec(TN_FLOAT32, TN_SHAPE(__VA_ARGS__))
  const char *doubling = "void f(int n, const float x[n], float y[2 * n])";
  assert_infers(doubling, TN_LIST(X(5, 3)), "[5, 6]");
  assert_infers(doubling, TN_LIST(X(-1, 3)), "[?, 6]");
  assert_infers(doubling, TN_LIST(X(5, -1)), "[5, ?]");
  assert_infers(doubling, TN_LIST(spec(TN_FLOAT32, TN_ANY_SHAPE)), "[...]");
  const char *pair = "void f(const float a[n], const float b[n], float y[n])";
  assert_infers(pair, TN_LIST(X(-1, 1, -1, -1), X(4, -1, 1, 7)), "[4, ?, ?, 7]");
  assert_infers("int f(const float a[n][k], float y[return <= n][k])", TN_LIST(X(2, 3, 4)), "[2, ?, 4]");
  assert_infers("void f(const char s[n], uint8_t y[n][2])", TN_LIST(spec(TN_STRING, TN_SHAPE(3))), "[3, ?, 2]");
  assert_infers("void f(int n, float y[n][2])", TN_LIST(spec(TN_INT32, TN_SCALAR)), "[?, 2]");
  assert_error(!trace_host(tn_host_declare(s, pair), TN_LIST(X(-1, 3), X(7))), "with 7", "'n' is 3 (from 'a')");
}

static int next_count(void *counter) { return ++*(int *)counter; }
static void count(void *counter) { ++*(int *)counter; }

Test(batch, a_stateful_function_runs_once_per_position_in_order) {
  int counter = 0;
  tn_host *host = tn_host_new(s, "int next(void *counter, unused float x)", TN_CODE(next_count), &counter, NULL);
  assert_same(tn_host_apply(s, host, TN_LIST(f32(TN_SHAPE(2, 2), 0, 0, 0, 0))), i32(TN_SHAPE(2, 2), 1, 2, 3, 4));
  assert_shape(tn_host_apply(s, host, TN_LIST(tn_tensor_copy(s, TN_FLOAT32, TN_SHAPE(3, 0), NULL))), "[3, 0]");
  cr_assert_eq(counter, 4);
}

Test(batch, a_traced_counter_with_no_outputs_runs_on_every_call) {
  int counter = 0;
  tn_graph *graph =
      trace_host(tn_host_new(s, "void count(void *counter)", TN_CODE(count), &counter, NULL), TN_NO_TENSORS);
  for (int i = 0; i < 3; i++) assert_ok(tn_graph_call(s, graph, TN_NO_TENSORS, 0, NULL));
  cr_assert_eq(counter, 3);
}

static atomic_int inside, most_inside;

int stay(int x) {
  int now = ++inside;
  if (now > most_inside) most_inside = now;
  usleep(200);
  inside--;
  return x;
}

Test(batch, stateful_calls_never_overlap) {
  reopen_context((tn_context_options){.threads = 4});
  tn_tensor *x = random_tensor(TN_INT32, TN_SHAPE(100), 0, 100);
  assert_same(apply(NULL, "int stay(int x)", x), x);
  cr_assert_eq(most_inside, 1);
}

static pthread_barrier_t meeting;
int meet(int x) {
  pthread_barrier_wait(&meeting);
  return x;
}

Test(batch, stateless_calls_share_the_threads) {
  reopen_context((tn_context_options){.threads = 2});
  pthread_barrier_init(&meeting, NULL, 2);
  tn_tensor *x = i32(TN_SHAPE(2), 5, 6);
  assert_same(apply(NULL, "stateless int meet(int x)", x), x);
}

Test(batch, threads_give_the_same_strings_and_the_first_failure) {
  reopen_context((tn_context_options){.threads = 4});
  int32_t numbers[5000];
  for (int i = 0; i < 5000; i++) numbers[i] = i < 1234 ? 0 : i;
  tn_tensor *x = tn_tensor_copy(s, TN_INT32, TN_SHAPE(5000), numbers);
  assert_error(tn_host_call(s, open_host(LIBC, "stateless status int abs(int x)"), TN_LIST(x), TN_NO_ATTRS, 0, NULL),
               "position [1234]");
  tn_tensor *text =
      apply(LIBC, "stateless int snprintf(char text[return <= 16], size_t = 16, const char * = \"%d\", ..., int x)", x);
  assert_same(apply(LIBC, "stateless int atoi(const char *text)", text), x);
}

static float multiply_inside(void *shared_context, float x) {
  enum { N = 256 };
  tn_scope *own = tn_scope_new(shared_context);
  tn_tensor *a =
      tn_add(own, tn_tensor_copy(own, TN_FLOAT32, TN_SHAPE(N, N), NULL), tn_tensor_scalar(own, TN_FLOAT32, x));
  float result = (float)tn_tensor_number(tn_matmul(own, a, a), 0) / N;
  tn_scope_free(own);
  return result;
}

Test(batch, a_function_on_a_worker_may_run_large_ops) {
  reopen_context((tn_context_options){.threads = 2});
  tn_host *host =
      tn_host_new(s, "stateless float square(void *context, float x)", TN_CODE(multiply_inside), context, NULL);
  assert_same(tn_host_apply(s, host, TN_LIST(f32(TN_SHAPE(6), 1, 2, 3, 4, 5, 6))),
              f32(TN_SHAPE(6), 1, 4, 9, 16, 25, 36));
}

Test(batch, a_million_calls_keep_memory_flat) {
  tn_host *hosts[] = {open_host(LIBM, "double fabs(double x)"), open_host(LIBM, "double frexp(double x, int &e)")};
  size_t warm = 0;
  for (int i = 0; i < 1000000; i++) {
    if (!tn_host_apply(s, hosts[i % 8 == 0], TN_LIST(tn_tensor_scalar(s, TN_FLOAT64, i)))) assert_made(NULL);
    tn_scope_reset(s);
    if (i == 100) warm = allocated_bytes();
  }
  cr_assert_eq(allocated_bytes(), warm);
}

Test(batch, a_warm_plan_allocates_nothing) {
  static const char *const prototypes[] = {"float fabsf(float x)", "double fabs(double x)",
                                           "float frexpf(float x, int &e)"};
  for (size_t i = 0; i < 6; i++) {
    tn_tensor *x = i % 2 ? f32(TN_SCALAR, -0.5) : f32(TN_SHAPE(2), -0.5, 0.5);
    tn_host *host = open_host(LIBM, prototypes[i / 2]);
    tn_graph *graph = trace_host(host, TN_LIST(x));
    tn_dtype dtype = tn_tensor_dtype(tn_host_outputs(host).items[0]);
    double room[2];
    tn_buffer buffer = {tn_tensor_count(x) * tn_dtype_size(dtype), room};
    for (int warming = 0; warming < 2; warming++) assert_ok(tn_graph_call_into(s, graph, TN_LIST(x), 1, &buffer));
    size_t before = allocation_count();
    assert_ok(tn_graph_call_into(s, graph, TN_LIST(x), 1, &buffer));
    cr_assert_eq(allocation_count(), before);
    assert_same(tn_tensor_copy(s, dtype, tn_tensor_shape(x), room), tn_host_apply(s, host, TN_LIST(x)));
  }
}
