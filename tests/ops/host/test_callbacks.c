/* Pointers to functions, answered by hosts and graphs. */
#include "tests/ops/host/hosts.h"
#include <math.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

TENON_SUITE(host_callbacks);

#define D(x) f64(TN_SCALAR, x)
#define QNG                                                                                                            \
  "stateless status int gsl_integration_qng(const struct { double (*function)(double x, unused void *p); "             \
  "void *params = NULL; } &f, double a = 0, double b, double epsabs = 0, double epsrel = 1e-9, double &result, "       \
  "double &abserr, size_t &neval) -> (result)"
#define TWICE "stateless double apply_twice(double (*f)(double x), double x)"

static double last_answer;
double apply_twice(double (*f)(double), double x) { return last_answer = f(f(x)); }

static tn_host *define(const char *library, const char *prototype, tn_host_callback callback) {
  tn_host_def def = TN_HOST_DEF_INIT;
  def.library = library;
  def.prototype = prototype;
  def.callback_count = 1;
  def.callbacks = &callback;
  return tn_host_define(s, &def);
}

#define WITH_HOST(name, library, prototype) ((tn_host_callback){name, open_host(library, prototype), NULL})
#define WITH_GRAPH(name, graph) ((tn_host_callback){name, NULL, graph})

static tn_status square(tn_scope *scope, tn_list inputs, tn_tensor **outputs, void *user) {
  (void)user;
  outputs[0] = tn_op_apply(scope, "Square", inputs, TN_NO_ATTRS);
  return TN_OK;
}

static tn_graph *squaring(tn_dtype dtype, tn_shape shape) {
  return tn_graph_trace(s, "square", square, NULL, TN_LIST(spec(dtype, shape)), 1);
}

Test(host_callbacks, a_host_or_a_graph_is_an_integrand) {
  for (int way = 0; way < 2; way++) {
    tn_context_options options = TN_CONTEXT_OPTIONS_INIT;
    options.threads = 2;
    options.check_hosts = way;
    reopen_context(options);
    tn_tensor *ends = f64(TN_SHAPE(2), 3, 6);
    tn_host *host = define("libgsl.so", QNG, WITH_HOST("f_function", LIBM, "double cos(double x)"));
    cr_assert_not(tn_host_is_stateless(host));
    assert_close(tn_host_apply(s, host, TN_LIST(ends)), f64(TN_SHAPE(2), sin(3), sin(6)), 1e-9);
    host = define("libgsl.so", QNG, WITH_GRAPH("f_function", squaring(TN_FLOAT64, TN_SHAPE(-1, 1))));
    cr_assert(tn_host_is_stateless(host), "%s", tn_error_message(s));
    assert_close(tn_graph_apply(s, trace_host(host, TN_LIST(ends)), TN_LIST(ends)), f64(TN_SHAPE(2), 9, 72), 1e-9);
  }
}

void gaps(int n, const double *x, double *gap) {
  for (int i = 0; i < n; i++) gap[i] = x[i] * x[i] - (i + 2) * (i + 2);
}

typedef struct view {
  size_t size, stride;
  double *data;
} view;

int map_view(int (*f)(const view *x, view *y), size_t n, size_t stride, double *x, double *y) {
  return f(&(view){n, stride, x}, &(view){n, 1, y});
}

int by_value(double a, double b) { return (a > b) - (a < b); }

Test(host_callbacks, arrays_take_their_extents_from_c_or_from_the_function) {
  static const char *const residuals[] = {"unused int k, const double x[k], double fvec[k]",
                                          "unused int, const double x[n], double fvec[n]",
                                          "int k, const double x[n], double fvec[k]"};
  for (size_t i = 0; i < 3; i++) {
    char text[512];
    snprintf(text, sizeof text,
             "status(== 1) int hybrd1(status int (*f)(unused void *p, %s, unused int flag), void *p = NULL, int n, "
             "inout double x[n], scratch double fvec[n], double tol = 1e-10, scratch double work[room], "
             "int room = n * (3 * n + 13))",
             residuals[i]);
    tn_host *host =
        define("libcminpack.so.1", text, WITH_HOST("f", NULL, "void gaps(int n, const double x[n], double gap[n])"));
    assert_close(tn_host_apply(s, host, TN_LIST(f64(TN_SHAPE(2), 1, 1))), f64(TN_SHAPE(2), 2, 3), 1e-8);
  }
  tn_host *host =
      define(NULL,
             "status int map_view(status int (*f)(const struct { size_t size = k; size_t stride = 1; const double "
             "(*data)[k]; } &x, struct { size_t size = m; unused size_t stride; double (*data)[m]; } &y), size_t n, "
             "size_t stride, const double x[n], double y[n])",
             WITH_GRAPH("f", squaring(TN_FLOAT64, TN_ANY_SHAPE)));
  tn_tensor *x = f64(TN_SHAPE(2), 2, 3);
  assert_same(tn_host_apply(s, host, TN_LIST(tensor_of(TN_UINT64, TN_SCALAR, 1), x)), f64(TN_SHAPE(2), 4, 9));
  assert_error(!tn_host_apply(s, host, TN_LIST(tensor_of(TN_UINT64, TN_SCALAR, 2), x)), "C passed 2 for 'x_stride'");
  host = define(LIBC,
                "void qsort(inout double x[n], size_t n, size_t size = 8, int (*f)(const double &a, const double &b))",
                WITH_HOST("f", NULL, "int by_value(double a, double b)"));
  assert_same(tn_host_apply(s, host, TN_LIST(f64(TN_SHAPE(3), 3, 1, 2))), f64(TN_SHAPE(3), 1, 2, 3));
}

static char last_row[32];
int note_row(int n, const char **values) {
  return snprintf(last_row, sizeof last_row, "%s|%s", values[0], values[n - 1]) < 0;
}

Test(host_callbacks, rows_of_strings_come_from_sqlite) {
  tn_tensor *db = apply("libsqlite3.so.0", "status int sqlite3_open(const char *path, owned(sqlite3_close) void *&db)",
                        bytes_of(":memory:", 8));
  tn_host *host =
      define("libsqlite3.so.0",
             "int sqlite3_exec(resource void *db, const char *sql = \"select 'a', 2\", int (*row)(unused void "
             "*p, int n, const char *values[n], unused char **names), void *p = NULL, char **error = NULL)",
             WITH_HOST("row", NULL, "int note_row(int n, const char *values[n])"));
  assert_same(tn_host_apply(s, host, TN_LIST(db)), i32(TN_SCALAR, 0));
  cr_assert_str_eq(last_row, "a|2");
}

Test(host_callbacks, one_of_the_wrong_types_is_refused) {
  assert_error(!tn_host_open(s, NULL, TWICE), "no host or graph", "callback 'f' of apply_twice");
  assert_error(!define(NULL, TWICE, WITH_HOST("g", LIBM, "double cos(double)")), "no callback 'g'");
  assert_error(!define(NULL, TWICE, WITH_HOST("f", LIBM, "float cosf(float)")), "'f'", "'x' as float64", "float32");
  assert_error(!define(NULL, TWICE, WITH_HOST("f", LIBM, "double pow(double, double)")), "1 input (x)", "'pow' has 2");
  assert_error(!define(NULL, TWICE, WITH_HOST("f", LIBM, "double frexp(double, int &)")), "1 output", "has 2");
  assert_error(!define(NULL, TWICE, WITH_HOST("f", LIBM, "long lround(double)")), "'return' as float64", "int64");
  assert_error(!define(NULL, TWICE, WITH_GRAPH("f", squaring(TN_FLOAT64, TN_SHAPE(3)))), "takes float64 [3]");
  assert_error(!define(NULL, TWICE, WITH_GRAPH("f", NULL)), "'f'", "NULL");
  cr_assert_str_eq(tn_host_callbacks(tn_host_declare(s, QNG)).items[0], "f_function");
}

static int calls;

int halve(double x, double *y) {
  calls++;
  *y = x / 2;
  if (x == 7) tn_scope_cancel(s);
  return x < 0;
}

typedef struct errand {
  double (*f)(double);
  double x;
} errand;

static void *run_errand(void *user) {
  errand *e = user;
  e->x = e->f(e->x);
  return NULL;
}

double apply_elsewhere(double (*f)(double), double x) {
  pthread_t thread;
  errand e = {f, x};
  if (!pthread_create(&thread, NULL, run_errand, &e)) pthread_join(thread, NULL);
  return e.x;
}

Test(host_callbacks, errors_cancels_and_deadlines_are_kept) {
  tn_host_callback halving = WITH_HOST("f", NULL, "status int halve(double x, double &y)");
  tn_host *host = define(NULL, TWICE, halving);
  assert_error(!tn_host_apply(s, host, TN_LIST(D(-1))), "apply_twice", "in the callback 'f'", "halve", "status 1");
  cr_assert(isnan(last_answer) && calls == 1);
  cr_assert_null(tn_host_apply(s, host, TN_LIST(D(7))));
  cr_assert_eq(tn_error_code(s), TN_CANCELLED);
  tn_scope_set_deadline(s, -1);
  cr_assert_null(tn_host_apply(s, host, TN_LIST(D(8))));
  cr_assert_eq(tn_error_code(s), TN_DEADLINE_EXCEEDED);
  tn_scope_set_deadline(s, 0);
  assert_same(tn_host_apply(s, host, TN_LIST(D(8))), D(2));

  host = define(NULL, "double apply_elsewhere(double (*f)(double x), double x)", halving);
  assert_error(!tn_host_apply(s, host, TN_LIST(D(-1))), "in the callback 'f'", "status 1");
  assert_same(tn_host_apply(s, host, TN_LIST(D(8))), D(4));
}

errand *errand_new(double (*f)(double)) {
  errand *e = calloc(1, sizeof *e);
  e->f = f;
  return e;
}

double errand_run(errand *e, double x) { return e->f(x); }

static tn_status run_it_again(tn_call *call) {
  void **shared = tn_call_user(call);
  tn_tensor *x = tn_call_inputs(call).items[0];
  if (tn_tensor_number(x, 0) < 0) x = tn_host_apply(tn_call_scope(call), shared[0], TN_LIST(shared[1], x));
  return x ? tn_call_set_output(call, 0, x) : tn_call_status(call);
}

Test(host_callbacks, an_object_keeps_one_for_later_calls) {
  void *shared[2] = {open_host(NULL, "double errand_run(resource void *e, double x)")};
  tn_host_callback again = {"f", tn_host_from_kernel(s, "again", run_it_again, shared, NULL), NULL};
  shared[1] =
      tn_host_apply(s, define(NULL, "owned(free) void *errand_new(double (*f)(double x))", again), TN_NO_TENSORS);
  assert_same(tn_host_apply(s, shared[0], TN_LIST(shared[1], D(3))), D(3));
  assert_error(!tn_host_apply(s, shared[0], TN_LIST(shared[1], D(-1))), "in the callback 'f'", "'e' is in use");
}

static tn_status call_both(tn_scope *scope, tn_list inputs, tn_tensor **outputs, void *user) {
  tn_host **hosts = user;
  outputs[0] = tn_host_apply(scope, hosts[1], TN_LIST(tn_host_apply(scope, hosts[0], inputs)));
  return TN_OK;
}

Test(host_callbacks, ops_inside_are_recorded_and_left_out_of_a_replay) {
  tn_host *root = open_host(LIBM, "double sqrt(double x)"), *cube_root = open_host(LIBM, "double cbrt(double x)");
  tn_graph *inner = tn_graph_trace(s, "inner", call_both, (tn_host *[]){root, cube_root}, TN_LIST(D(0)), 1);
  tn_host *hosts[] = {define(NULL, TWICE, WITH_GRAPH("f", inner)), root};
  const char *path = scratch_path("saved.pb"), *recorded = scratch_path("run.tnr");
  assert_ok(tn_graph_save(s, tn_graph_trace(s, "outer", call_both, hosts, TN_LIST(D(0)), 1), path));
  tn_model *model = tn_model_load(s, path);
  for (int i = 0; i < 2; i++) assert_ok(tn_model_bind(s, model, tn_host_name(hosts[i]), hosts[i]));
  tn_graph *graph = tn_model_signature(s, model, NULL);
  tn_recorder *recorder = start_recording(recorded);
  assert_close(tn_graph_apply(s, graph, TN_LIST(D(0x1p72))), D(2), 1e-12);
  graph = replay_model(recorder, recorded, path);
  assert_close(tn_graph_apply(s, graph, TN_LIST(D(0x1p72))), D(2), 1e-12);
  tn_recording *recording = tn_recording_open(s, recorded);
  size_t inside = 0;
  for (const tn_recorded_op *op; !tn_recording_next(s, recording, &op) && op;)
    inside += op->depth && !strcmp(op->op_type, "HostCall");
  cr_assert_eq(inside, 4);
}

static tn_status integrate(void) {
  tn_graph *graph = squaring(TN_FLOAT64, TN_SCALAR);
  tn_host *host = graph ? define("libgsl.so", QNG, WITH_GRAPH("f_function", graph)) : NULL;
  tn_tensor *area = host ? tn_host_apply(s, host, TN_LIST(tn_tensor_scalar(s, TN_FLOAT64, 3))) : NULL;
  if (!area) return tn_error_code(s);
  cr_assert_float_eq(tn_tensor_number(area, 0), 9, 1e-9);
  return TN_OK;
}

Test(host_callbacks, any_allocation_may_fail) {
  assert_made(tn_host_apply(s, open_host("libgsl.so", "long gsl_set_error_handler_off(void)"), TN_NO_TENSORS));
  cr_assert_gt(fail_each_allocation(integrate), 10);
}
