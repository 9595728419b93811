/* The order of inputs and outputs, structs with pointers, and lists of strings. */
#include "ops/host/host.h"
#include "tests/ops/host/hosts.h"
#include <math.h>
#include <stdlib.h>

TENON_SUITE(links);

#define GLIB "libglib-2.0.so.0"
#define VECTOR(field) "struct { size_t size = n; size_t stride = 1; " field "; void *block = NULL; int owner = 0; }"
#define PARSE_ARGV                                                                                                     \
  "stateless status(!= 0) int g_shell_parse_argv(const char *line, int &count, "                                       \
  "owned(g_strfreev) char *(*&words)[count <= 4], void *error = NULL)"
#define JOIN "stateless owned(g_free) char *g_strjoinv(const char *between = \"-\", const char *words[n])"

/* Plainly, on threads, and with check_hosts, which stays on. */
static void in_every_way(void (*test)(void)) {
  for (int way = 0; way < 3; way++) {
    tn_context_options options = TN_CONTEXT_OPTIONS_INIT;
    options.threads = way == 1 ? 3 : 1;
    options.check_hosts = way == 2;
    reopen_context(options);
    test();
  }
}

static void check_call(const char *library, const char *prototype, tn_list inputs, tn_list expected) {
  tn_host *host = open_host(library, prototype);
  cr_assert_eq(tn_host_outputs(host).count, expected.count, "%s", prototype);
  tn_tensor *eager[8], *planned[8], *specs[8];
  for (size_t i = 0; i < inputs.count; i++) specs[i] = spec(tn_tensor_dtype(inputs.items[i]), TN_ANY_SHAPE);
  assert_ok(tn_host_call(s, host, inputs, TN_NO_ATTRS, expected.count, eager));
  assert_ok(tn_graph_call(s, trace_host(host, (tn_list){inputs.count, specs}), inputs, expected.count, planned));
  for (size_t i = 0; i < expected.count; i++) {
    assert_close(eager[i], expected.items[i], 1e-6);
    assert_same(planned[i], eager[i]);
  }
}

#define D(x) f64(TN_SCALAR, x)
#define I(x) i32(TN_SCALAR, x)

typedef struct pair {
  double x, y;
} pair;
double mix_pair(pair p, double z) { return p.x + 10 * p.y + 100 * z; }

static void check_orders(void) {
  check_call(LIBM, "stateless double pow(double x, double y) as (y, x)", TN_LIST(D(3), D(2)), TN_LIST(D(8)));
  check_call(LIBM, "stateless double pow(double x, double y); as (y, x)", TN_LIST(f64(TN_SHAPE(2), 3, 4), D(2)),
             TN_LIST(f64(TN_SHAPE(2), 8, 16)));
  check_call(LIBM, "double frexp(double x, int &e) -> (e, return)", TN_LIST(D(8)), TN_LIST(I(4), D(0.5)));
  check_call(LIBM, "stateless double frexp(double x, int &e) -> (e)", TN_LIST(f64(TN_SHAPE(2), 8, 1)),
             TN_LIST(i32(TN_SHAPE(2), 4, 1)));
  check_call(LIBM, "double erf(double x) -> ()", TN_LIST(D(1)), TN_NO_TENSORS);
  check_call(LIBC, "struct { int quot, rem; } div(int a, int b) as (b, a) -> (return_rem, return_quot)",
             TN_LIST(I(5), I(17)), TN_LIST(I(2), I(3)));
  check_call(NULL, "double mix_pair(struct { double x, y; } p, double z) as (p_y, z, p_x)", TN_LIST(D(1), D(2), D(3)),
             TN_LIST(D(213)));
  check_call(BLAS,
             "stateless void dsyev_(const char *job = \"V\", const char *uplo = \"L\", const int &n, inout colmajor "
             "double a[n][n], const int &lda = n, double w[n], scratch double work[3 * n], const int &room = 3 * n, "
             "status int &info, size_t = 1, size_t = 1) -> (w, a)",
             TN_LIST(f64(TN_SHAPE(2, 2), 5, 0, 0, 2)),
             TN_LIST(f64(TN_SHAPE(2), 2, 5), f64(TN_SHAPE(2, 2), 0, 1, 1, 0)));
}

Test(links, inputs_and_outputs_take_the_order_that_is_listed) { in_every_way(check_orders); }

typedef struct span {
  int length;
  const float *data;
} span;

typedef struct job {
  char tag[4];
  span first;
  const span *second;
  const char *name;
  float *sums;
  short weights[2];
  long used;
  double total;
} job;

void run_job(job *j) {
  for (int i = 0; i < j->first.length && j->first.data[i] > 0; i++) {
    j->sums[j->used = i] = j->first.data[i] * (float)j->weights[0] + j->second->data[i] * (float)j->weights[1];
    j->used++;
  }
  j->total += (double)(strlen(j->tag) + 10 * strlen(j->name));
}

float last_in_span(span v) { return v.data[v.length - 1]; }
void overrun_span(span *v) { ((float *)v->data)[v->length] = 1; }

static void check_containers(void) {
  check_call("libgsl.so", "stateless double gsl_blas_dnrm2(const " VECTOR("const double (*data)[n]") " &v)",
             TN_LIST(f32(TN_SHAPE(2, 2), 3, 4, 5, 12)), TN_LIST(f64(TN_SHAPE(2), 5, 13)));
  check_call("libgsl.so", "status int gsl_vector_scale(" VECTOR("inout double (*data)[n]") " &v, double by)",
             TN_LIST(f64(TN_SHAPE(2), 1, 2), f64(TN_SHAPE(2), 3, 4)), TN_LIST(f64(TN_SHAPE(2, 2), 3, 6, 4, 8)));
  check_call(NULL, "stateless float last_in_span(struct { int n; const float (*data)[n]; } v)",
             TN_LIST(f32(TN_SHAPE(2, 2), 1, 2, 3, 4)), TN_LIST(f32(TN_SHAPE(2), 2, 4)));
  check_call(
      NULL,
      "stateless void run_job(struct { const char tag[4]; struct { int n = n; const float (*data)[n]; } first; "
      "const struct { unused int length; const float (*data)[n]; } &second; const char *name; "
      "float (*sums)[used <= n]; short weights[2] = {2, n}; long used; inout double total; } &j)",
      TN_LIST(bytes_of("ab", 2), f32(TN_SHAPE(3), 1, 2, -1), f32(TN_SHAPE(3), 10, 20, 30), bytes_of("xyz", 3), D(100)),
      TN_LIST(f32(TN_SHAPE(2), 32, 64), D(132)));
}

Test(links, a_struct_holds_pointers_and_fixed_fields) {
  in_every_way(check_containers);
  assert_error(!apply(NULL, "void overrun_span(struct { int n; inout float (*data)[n]; } &v)", f32(TN_SHAPE(1), 1)),
               "past the end of 'v_data'");
}

int split_words(const char *text, char **words) {
  int count = 0;
  for (; *text; text += *text == ' ') {
    size_t length = strcspn(text, " ");
    words[count++] = strndup(text, length);
    text += length;
  }
  return count;
}

size_t pick_long(size_t n, const char **words, const char **picked) {
  size_t count = 0;
  for (size_t i = 0; i < n; i++)
    if (strlen(words[i]) > 1) picked[count++] = words[i];
  return count;
}

#define SPLIT "stateless int split_words(const char *text, owned(free) char *words[return <= strlen(text)])"

static tn_tensor *two_by_two(const char *a, const char *b, const char *c, const char *d) {
  return tn_tensor_copy(s, TN_STRING, TN_SHAPE(2, 2), tn_tensor_data(texts(a, b, c, d)));
}

static void check_lists(void) {
  check_call(GLIB, PARSE_ARGV, TN_LIST(bytes_of("a 'b c' d", 9)), TN_LIST(texts("a", "b c", "d")));
  check_call(GLIB, JOIN, TN_LIST(two_by_two("a", "", "b", "c")), TN_LIST(texts("a-", "b-c")));
  check_call(GLIB, JOIN, TN_LIST(texts(NULL)), TN_LIST(bytes_of("", 0)));
  check_call(NULL, SPLIT, TN_LIST(texts("a b", "long words")), TN_LIST(two_by_two("a", "b", "long", "words")));
  check_call(NULL, SPLIT, TN_LIST(bytes_of("", 0)), TN_LIST(texts(NULL)));
  check_call(NULL, "stateless size_t pick_long(size_t n, const char *words[n], const char *picked[return <= n])",
             TN_LIST(texts("a", "bb", "c", "dd")), TN_LIST(texts("bb", "dd")));
  check_call(LIBC, "double strtod(const char *text, const char *&rest)", TN_LIST(texts("1.5kg", "2")),
             TN_LIST(f64(TN_SHAPE(2), 1.5, 2), texts("kg", "")));
}

Test(links, lists_of_strings_go_in_and_out) {
  in_every_way(check_lists);
  assert_error(!apply(NULL, SPLIT, texts("a b", "c")), "ragged");
  assert_error(!apply(GLIB, PARSE_ARGV, bytes_of("a b c d e", 9)), "length 5", "bound 4");
  assert_error(!apply(GLIB, PARSE_ARGV, bytes_of("'a", 2)), "status 0");
  assert_error(!apply(GLIB, JOIN, tn_tensor_copy(s, TN_STRING, TN_SHAPE(1), &(tn_string){3, "a\0b"})), "NUL inside");
  assert_error(!apply(NULL, "void split_words(const char *text, owned(free) char *words[2])", bytes_of("a", 1)),
               "NULL in place of string 1 of 'words'");
}

Test(links, bad_ones_are_refused_with_the_cause) {
  static const char *const cases[][2] = {
      {"int f(int a, int b) as (a)", "'b' is not listed"},
      {"int f(int a, int b) as (a, a)", "listed twice"},
      {"int f(int a, int b) as (a, c)", "'c' is not an input; the inputs are (a, b)"},
      {"int f(int a, int &b) -> (a)", "the outputs are (return, b)"},
      {"int f(int a) as a", "'('"},
      {"void f(struct { int a = 1; } v[2])", "cannot be in an array"},
      {"void f(const struct { inout int a; } &v)", "'inout' needs memory"},
      {"void f(struct { int a = 1; double x[n]; } v)", "'(*x)[n]'"},
      {"void f(struct { void *p[2]; } v)", "array of pointers"},
      {"void f(struct { double (*data)[n]; } v)", "nothing gives 'n'"},
      {"void f(char *words[n])", "who frees"},
      {"void f(const char *words[n][2])", "one extent"},
      {"void f(owned(free) const char *s)", "can be owned"},
      {"void f(double (*&x)[2])", "list of strings"},
      {"void f(resource int h)", "'resource void *h'"},
      {"void f(owned(free) void *h)", "'owned(destroy) void *&h'"},
      {"void f(resource void *h, void *p = make(void *h) ~ free)", "from an object"},
      {"void f(void (*g)(void (*h)(void)))", "no place in a callback"},
      {"void f(void (*g)(const double x[n]))", "nothing gives 'n'"},
      {"void f(void (*g)(char text[8]))", "gives numbers"},
      {"void f(void *(*g)(int))", "cannot return a pointer"},
      {"void f(void (*g)(double *x))", "no extent"},
  };
  for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
    cr_assert_null(tn_host_declare(s, cases[i][0]), "%s", cases[i][0]);
    assert_last_error(true, "column", "^", cases[i][1]);
  }
}

Test(links, a_saved_prototype_must_mean_the_same) {
  static const char *const cases[][3] = {
      {"int f(int a, int b) as (b, a)", "int g(int x, int y) as (y, x)", "int f(int a, int b)"},
      {"void f(int &a, int &b)", "void f(int &a, int &b) -> (a, b)", "void f(int &a, int &b) -> (a)"},
      {"void f(struct { int n; const int (*p)[n]; } v)", "void f(struct { int k = m; const int (*q)[m]; } w)",
       "void f(struct { long n; const int (*p)[n]; } v)"},
      {"void f(int (*g)(int x))", "void f(int (*h)(int))", "void f(int (*g)(float x))"},
      {"void f(resource void *h)", "void f(resource struct thing *p)", "void f(void *h)"},
  };
  for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
    tn_host *host = tn_host_declare(s, cases[i][0]);
    assert_ok(tn_host_match_prototype(s, host, cases[i][1]));
    assert_error(tn_host_match_prototype(s, host, cases[i][2]), "disagrees");
  }
}

static tn_status split_and_join(void) {
  tn_tensor *line = tn_tensor_copy(s, TN_STRING, TN_SCALAR, &(tn_string){5, "a b c"});
  tn_tensor *words = tn_host_apply(s, tn_host_open(s, GLIB, PARSE_ARGV " as (line) -> (words)"), TN_LIST(line));
  tn_tensor *joined = words ? tn_host_apply(s, tn_host_open(s, GLIB, JOIN), TN_LIST(words)) : NULL;
  if (!joined || !tn_host_apply(s, tn_host_open(s, NULL, SPLIT), TN_LIST(joined))) return tn_error_code(s);
  cr_assert_str_eq(((const tn_string *)tn_tensor_data(joined))->bytes, "a-b-c");
  return TN_OK;
}

Test(links, any_allocation_may_fail) { cr_assert_gt(fail_each_allocation(split_and_join), 10); }

static tn_status give_length(tn_call *call) {
  int64_t *length = tn_call_allocate(call, 0, TN_SCALAR);
  if (!length) return tn_call_status(call);
  if (tn_call_output_dtype(call, 0) != TN_INT64) return tn_call_fail(call, TN_INVALID_ARGUMENT, "not int64");
  *length = (int64_t)tn_tensor_count(tn_call_inputs(call).items[0]);
  return TN_OK;
}

Test(links, a_kernel_takes_its_types_from_its_readers) {
  const char *text = "node { name: 'x' op: 'Placeholder' attr { key: 'dtype' value { type: DT_DOUBLE } } }"
                     "node { name: 'n' op: 'Length' input: 'x' }"
                     "node { name: 'y' op: 'Neg' input: 'n' attr { key: 'T' value { type: DT_INT64 } } }";
  tn_model *model = tn_model_parse(s, text, strlen(text));
  assert_ok(tn_model_bind(s, model, "Length", tn_host_from_kernel(s, "length", give_length, NULL, NULL)));
  assert_same(tn_graph_apply(s, tn_model_signature(s, model, NULL), TN_LIST(f64(TN_SHAPE(2), 0, 0))),
              tensor_of(TN_INT64, TN_SCALAR, -2));
}
