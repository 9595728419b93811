/* What prototypes are taken to mean, and how bad ones are refused. */
#include "ops/host/host.h"
#include "tests/ops/host/hosts.h"
#include <stdio.h>

TENON_SUITE(prototype);

static void describe_ports(FILE *text, tn_list ports) {
  for (size_t i = 0; i < ports.count; i++) {
    tn_shape shape = tn_tensor_shape(ports.items[i]);
    fprintf(text, "%s%s:%s%s", i ? " " : "", tn_tensor_name(ports.items[i]),
            tn_dtype_name(tn_tensor_dtype(ports.items[i])),
            shape.rank ? tn_shape_format(shape, (char[64]){0}, 64) : "");
  }
}

static void assert_reads_as(const char *prototype, const char *expected) {
  tn_host *host = tn_host_declare(s, prototype);
  assert_made(host);
  char described[512];
  FILE *text = fmemopen(described, sizeof described, "w");
  describe_ports(text, tn_host_inputs(host));
  fputs(" -> ", text);
  describe_ports(text, tn_host_outputs(host));
  fclose(text);
  cr_assert_str_eq(described, expected, "%s reads as '%s'", prototype, described);
}

Test(prototype, each_form_is_an_input_an_output_or_neither) {
  static const char *const cases[][2] = {
      {"double frexp(double x, int &exponent)", "x:float64 -> return:float64 exponent:int32"},
      {"void f(const double &x, const float a[m][k], float y[k + 1], const double v[3])",
       "x:float64 a:float32[?, ?] v:float64[3] -> y:float32[?]"},
      {"void f(inout float y[n], scratch double w[4 * n], scratch inout int t[2], size_t n)",
       "y:float32[?] t:int32[2] -> y:float32[?]"},
      {"void f(int n, float y[n], unused const int length[1] == {n}, int axis == 0)",
       "n:int32 length:int32[1] axis:int32 -> y:float32[?]"},
      {"void f(int k = 3, double a = 0.5, char t = 'N', const char *s = \"x\", void *p = NULL, float y[2 * k])",
       " -> y:float32[6]"},
      {"size_t f(const float x[n], float y[return <= n][2], float z[m <= 5], long &m)",
       "x:float32[?] -> y:float32[?, 2] z:float32[?]"},
      {"const char *f(const char *a, const char b[n], char c, char out[m <= 4 * n], int &m)",
       "a:string b:string c:string -> return:string out:string"},
      {"struct { int quot; int rem; } f(struct p { double x, y; } p, const struct { float v[3]; } &q)",
       "p_x:float64 p_y:float64 q_v:float32[3] -> return_quot:int32 return_rem:int32"},
      {"status int f(status int &info, void *state, void *h = make(int n = 1) ~ free)", " -> "},
      {"int f(int status, int scratch, int inout, int stateless, int min)",
       "status:int32 scratch:int32 inout:int32 stateless:int32 min:int32 -> return:int32"},
      {"float f(float, const int &, double &)", "arg0:float32 arg1:int32 -> return:float32 arg2:float64"},
      {"double strtod(const char *restrict s, char **restrict end = NULL)", "s:string -> return:float64"},
      {"void f(const int &n, int &m, const float a[n][m])", "a:float32[?, ?] -> "},
      {"void f()", " -> "},
  };
  for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) assert_reads_as(cases[i][0], cases[i][1]);
}

Test(prototype, every_spelling_of_a_type_is_known) {
  static const char *const cases[][2] = {{"long unsigned int long", "uint64"},
                                         {"signed", "int32"},
                                         {"unsigned", "uint32"},
                                         {"short int signed", "int16"},
                                         {"char unsigned", "uint8"},
                                         {"signed char", "int8"},
                                         {"char", "string"},
                                         {"_Bool", "bool"},
                                         {"double long", "float64"},
                                         {"_Complex float", "complex64"},
                                         {"double complex", "complex128"},
                                         {"long double _Complex", "complex128"},
                                         {"size_t", "uint64"},
                                         {"ptrdiff_t", "int64"},
                                         {"uint_least16_t", "uint16"},
                                         {"int_fast8_t", "int8"},
                                         {"uintptr_t", "uint64"},
                                         {"enum colour", "int32"},
                                         {"unsigned const short", "uint16"},
                                         {"volatile float const", "float32"}};
  for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
    char prototype[80], expected[80];
    snprintf(prototype, sizeof prototype, "%s f(%s x)", cases[i][0], cases[i][0]);
    snprintf(expected, sizeof expected, "x:%s -> return:%s", cases[i][1], cases[i][1]);
    assert_reads_as(prototype, expected);
  }
}

Test(prototype, what_headers_put_around_a_declaration_is_accepted) {
  static const char *const cases[] = {
      "extern double /* root */ f (double x) __attribute__ ((__const__));",
      "// a root\nextern \"C\" __attribute__((visibility(\"default\"))) double\r\nf(const double x) noexcept; // end",
      "[[nodiscard]] static inline double f(register double x) __THROW __nonnull ((1)) __wur;",
      "extern stateless double f(double x __attribute__((unused)))"};
  for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) assert_reads_as(cases[i], "x:float64 -> return:float64");
  assert_reads_as("void f(const float x[static restrict 3], float y[__restrict 2])", "x:float32[3] -> y:float32[2]");
  assert_same(apply(LIBM, "double root(double x) __asm__ (\"\" \"sqrt\")", f64(TN_SCALAR, 9)), f64(TN_SCALAR, 3));
}

Test(prototype, an_error_has_a_column_a_caret_and_a_remedy) {
  cr_assert_null(tn_host_declare(s, "void f(size_t n, const float *samples)"));
  cr_assert_str_eq(tn_error_message(s),
                   "bad prototype at column 30: 'samples' is a pointer with no extent; write 'const float samples[n]' "
                   "for an array, or 'const float &samples' for one value\n"
                   "  void f(size_t n, const float *samples)\n"
                   "                               ^");
  assert_error(!tn_host_declare(s, "void f(int a,\n\t/* \xc3\xa9 */ flaot b)"), "line 2, column 10",
               "did you mean 'float'", "\n   /* \xc3\xa9 */ flaot b)\n           ^");
}

Test(prototype, bad_ones_are_refused_with_the_cause) {
  static const char *const cases[][2] = {
      {"char *strdup(const char *s)", "owned(free)"},
      {"real_t f(real_t x)", "unknown type 'real_t'"},
      {"uLong crc32(uLong crc)", "'unsigned long'"},
      {"int f(gsl_rng *r)", "'void *'"},
      {"int ZEXPORT f(int x)", "'ZEXPORT'"},
      {"erf(double x)", "return type is missing"},
      {"void f(float (*rows)[2])", "'float rows[n][2]'"},
      {"void f(char *buffer)", "'char buffer[n]'"},
      {"void f(char **lines)", "points to pointers"},
      {"void f(float x[])", "'x[n]'"},
      {"float *f(void)", "returned pointer"},
      {"void f(float y[n])", "nothing gives 'n' a value"},
      {"void f(float y[m], size_t &m)", "'[m <= n]'"},
      {"void f(float y[m <= 3], size_t m)", "'size_t &m'"},
      {"void f(float y[return <= 3])", "must return an integer"},
      {"void f(const float x[m <= 3], int &m)", "only the length of an output"},
      {"void f(int a = b, int b = a)", "depends on itself"},
      {"void f(int a, int a)", "'a' is taken"},
      {"void f(inout float x)", "'inout' needs memory"},
      {"void f(scratch const float x[2])", "'scratch' needs memory"},
      {"void f(status int code)", "'status int &code'"},
      {"status float f(void)", "must be an integer"},
      {"void f(float y[2] == {1, 2})", "only an input"},
      {"void f(const char *s, float y[s])", "strlen(s)"},
      {"void f(int n, float y[strlen(n)])", "not a string"},
      {"void f(const char names[n][8])", "unsigned char"},
      {"void f(struct point p)", "fields of this struct"},
      {"void f(struct { float *data; } v)", "'float (*data)[n]'"},
      {"struct { float *data; } f(void)", "uintptr_t"},
      {"void f(struct { int a : 3; } v)", "bit-fields"},
      {"void f(struct __attribute__((packed)) { char a; int b; } v)", "changes how values are passed"},
      {"void f(void *h = make(int n = 1))", "'~ free'"},
      {"void f(void *h = make(float z[2]) ~ free)", "no buffer or pointer named 'z'"},
      {"unsigned float f(void)", "no type"},
      {"long long long f(void)", "no type"},
      {"void f(int a = 99999999999999999999)", "64 bits"},
      {"void f(const float x[n], float y[2n])", "'2 * n'"},
      {"void f(int a = sqrt(2))", "min, max and strlen"},
      {"void f(char c = 'ab')", "double quotes"},
      {"void f(const char *s = \"x)", "never closed"},
      {"void f(int a) /* ", "never closed"},
      {"void f(int a", "the text ends"},
      {"void f(int a) int", "end of the declaration"},
      {"void f(...)", "'...'"},
      {"", "expected a type"},
      {"void f(int \x1b)", "0x1b"},
  };
  for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
    cr_assert_null(tn_host_declare(s, cases[i][0]), "%s", cases[i][0]);
    assert_last_error(true, "column", "^", cases[i][1]);
  }
}

static const char *repeated(const char *head, const char *part, size_t times, const char *tail) {
  static char text[1 << 17];
  char *end = stpcpy(text, head);
  while (times--) end = stpcpy(end, part);
  stpcpy(end, tail);
  return text;
}

Test(prototype, sizes_and_depths_are_limited) {
  assert_error(!tn_host_declare(s, repeated("void f(int a = ", "(", 10000, "")), "nested more than");
  assert_error(!tn_host_declare(s, repeated("void f(int a = ", "-", 10000, "1)")), "nested more than");
  assert_error(!tn_host_declare(s, repeated("void f(", "struct {", 1000, "")), "nested");
  assert_error(!tn_host_declare(s, repeated("void f(", "int, ", 1000, "int)")), "127 parameters");
  assert_error(!tn_host_declare(s, repeated("void f(", " ", 100000, ")")), "longer than");
  assert_error(!tn_host_declare(s, "void f(struct { double a[100000]; } big)"), "by value");
  assert_reads_as(repeated("void f(float y[0", " + 1", 5000, "])"), " -> y:float32[5000]");
}

Test(prototype, damaged_ones_are_refused_or_read) {
  static const char whole[] =
      "stateless status(>= 0) int f(scratch inout colmajor double a[n][max(n, @k(2))], size_t n, "
      "char out[return <= 4 * strlen(t)], const char *t, struct { int x[2]; } &r, void *h = "
      "make(int n, double a[n]) ~ free, unused const int l[1] == {n}, ..., char c = '\\n')";
  assert_made(tn_host_declare(s, whole));
  seed_random(1);
  size_t accepted = 0;
  for (int round = 0; round < 5000; round++) {
    char text[sizeof whole];
    memcpy(text, whole, sizeof whole);
    size_t at = random_below(sizeof whole - 1), cut = 1 + random_below(12);
    if (round % 2 || at + cut >= sizeof whole)
      text[at] = whole[random_below(sizeof whole)];
    else
      memmove(text + at, text + at + cut, sizeof whole - at - cut);
    tn_host *host = tn_host_declare(s, text);
    if (!host) assert_last_error(true, "column");
    accepted += host && tn_scope_drop(s, host) == TN_OK;
  }
  cr_assert(accepted > 100 && accepted < 4000, "%zu", accepted);
}

Test(prototype, a_saved_one_is_compared_by_meaning) {
  tn_host *host = tn_host_declare(s, "void f(int n, const float x[n], float y[2 * n], unsigned flags = 64 | 2)");
  assert_ok(
      tn_host_match_prototype(s, host, "stateless void g(int32_t k, const float a[k], float b[k+k], uint32_t = 66);"));
  static const char *const others[][2] = {
      {"void f(int n, const float x[n], float y[3 * n], unsigned flags = 66)", "'y'"},
      {"void f(int n, const float x[n], float y[min(2 * n, 1000)], unsigned flags = 66)", "'y'"},
      {"void f(int n, const double x[n], float y[2 * n], unsigned flags = 66)", "'x'"},
      {"void f(int n, const float x[n], float y[2 * n], unsigned flags = 64)", "'flags'"},
      {"int f(int n, const float x[n], float y[2 * n], unsigned flags = 66)", "'return'"},
      {"void f(int n, const float x[n], float y[2 * n])", "number of parameters"},
      {"void f(int n,", "saved prototype"}};
  for (size_t i = 0; i < sizeof others / sizeof *others; i++)
    assert_error(tn_host_match_prototype(s, host, others[i][0]), others[i][1]);
}
