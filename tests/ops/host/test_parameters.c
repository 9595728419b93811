/* Each form of parameter, on small functions. */
#include "tests/ops/host/hosts.h"
#include <complex.h>
#include <math.h>
#include <stdio.h>

TENON_SUITE(parameters);

void note_addresses(const float *x, float *y, uint64_t *addresses) {
  addresses[0] = (uintptr_t)x;
  addresses[1] = (uintptr_t)y;
}

Test(parameters, buffers_are_passed_without_copies_and_outputs_start_zeroed) {
  tn_tensor *x = random_tensor(TN_FLOAT32, TN_SHAPE(1000), 1, 2), *outputs[2];
  tn_host *host = open_host(NULL, "void note_addresses(const float x[n], float y[n], uint64_t addresses[2])");
  assert_ok(tn_host_call(s, host, TN_LIST(x), TN_NO_ATTRS, 2, outputs));
  const uint64_t *addresses = tn_tensor_data(outputs[1]);
  cr_assert_eq(addresses[0], (uintptr_t)tn_tensor_data(x));
  cr_assert_eq(addresses[1], (uintptr_t)tn_tensor_data(outputs[0]));
  assert_same(outputs[0], tn_tensor_copy(s, TN_FLOAT32, TN_SHAPE(1000), NULL));
}

static int compare_floats(const void *a, const void *b) {
  return (*(const float *)a > *(const float *)b) - (*(const float *)a < *(const float *)b);
}
void sort_floats(float *x, size_t n) { qsort(x, n, sizeof *x, compare_floats); }
float median(float *x, size_t n) {
  sort_floats(x, n);
  return x[n / 2];
}

Test(parameters, inout_leaves_the_input_alone) {
  tn_tensor *x = f32(TN_SHAPE(3), 3, 1, 2);
  assert_same(apply(NULL, "void sort_floats(inout float x[n], size_t n)", x), f32(TN_SHAPE(3), 1, 2, 3));
  assert_same(apply(NULL, "float median(scratch inout float x[n], size_t n)", x), f32(TN_SCALAR, 2));
  assert_same(x, f32(TN_SHAPE(3), 3, 1, 2));
}

Test(parameters, colmajor_transposes_on_the_way_in_and_out) {
  tn_tensor *a = f32(TN_SHAPE(2, 3), 1, 2, 3, 4, 5, 6), *flat = f32(TN_SHAPE(6), 1, 4, 2, 5, 3, 6);
  assert_same(apply(LIBC, "void memcpy(float y[m * n], const colmajor float a[m][n], size_t = 4 * m * n)", a), flat);
  assert_same(apply(LIBC, "void memcpy(colmajor float a[2][3], const float x[6], size_t = 24)", flat), a);
  tn_tensor *cube = f32(TN_SHAPE(2, 2, 2), 0, 1, 2, 3, 4, 5, 6, 7);
  assert_same(apply(LIBC, "void memcpy(float y[8], colmajor const float a[2][2][2], size_t = 32)", cube),
              f32(TN_SHAPE(8), 0, 4, 2, 6, 1, 5, 3, 7));
}

int64_t echo(int64_t x) { return x; }

Test(parameters, formulas_follow_c) {
  static const struct {
    const char *formula;
    int64_t value;
  } cases[] = {{"2 + 3 * n", 23},
               {"(2 + 3) * n", 35},
               {"-n / 2", -3},
               {"n - 2 - 1", 4},
               {"64 | 2 + 1", 67},
               {"0x10 + 010", 24},
               {"min(n, 3) + max(1, n, 9)", 12},
               {"1U << 6", 64},
               {"'A' + 1L", 66},
               {"n / 2.0 * 4", 14},
               {"strlen(\"a\\tb\")", 3},
               {"n % 4 + true", 4},
               {"@absent(n + 1)", 8}};
  for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
    char prototype[128];
    snprintf(prototype, sizeof prototype, "int64_t echo(int64_t v = %s, unused const float x[n])", cases[i].formula);
    assert_same(apply(NULL, prototype, tn_tensor_copy(s, TN_FLOAT32, TN_SHAPE(7), NULL)),
                tensor_of(TN_INT64, TN_SCALAR, cases[i].value));
  }
}

Test(parameters, impossible_values_fail_the_op) {
  tn_tensor *x = tn_tensor_copy(s, TN_FLOAT32, TN_SHAPE(300), NULL);
  static const char *const cases[][2] = {
      {"void echo(const float x[n], float y[n - 301])", "'n - 301' of 'y' is -1, which is negative"},
      {"void echo(const float x[n], float y[n / (n - 300)])", "divides by zero"},
      {"void echo(const float x[n], float y[n * 0x7fffffffffffffff])", "overflows"},
      {"void echo(const float x[n], scratch double y[n << 54])", "overflows"},
      {"void echo(const float x[n], float y[n / 7.0])", "not a count"},
      {"void echo(const float x[n], uint8_t n)", "'n' would be 300"},
      {"void echo(const float x[n], int k = 0.5)", "'k' would be 0.5"},
      {"void echo(const float x[n], int k = @absent)", "no attr 'absent'"},
      {"void echo(const float x[3])", "with 300 where its extent '3' is 3"},
      {"void echo(const float x[m][n])", "rank of 2"},
      {"void echo(const int x[n])", "is float32"},
      {"void echo(const float x[n], float z)", "has 2 inputs (x, z), but is given 1"}};
  for (size_t i = 0; i < sizeof cases / sizeof *cases; i++)
    assert_error(tn_host_call(s, open_host(NULL, cases[i][0]), TN_LIST(x), TN_NO_ATTRS, 0, NULL), "echo", cases[i][1]);
  assert_error(!apply(NULL, "void echo(const float x[n], float y[n << 40])", x), "limit");
}

void count_up(int n, int32_t *y) {
  for (int i = 0; i < n; i++) y[i] = i;
}

Test(parameters, an_input_may_give_an_extent) {
  tn_host *host = open_host(NULL, "void count_up(int n, int32_t y[n + 1])");
  assert_same(tn_host_apply(s, host, TN_LIST(i32(TN_SCALAR, 3))), i32(TN_SHAPE(4), 0, 1, 2, 0));
  assert_error(!tn_host_apply(s, host, TN_LIST(i32(TN_SCALAR, -1))), "'n' is -1", "negative");
  assert_error(!tn_host_apply(s, host, TN_LIST(i32(TN_SHAPE(2), 1, 1))), "'n'", "single number");
  tn_graph *graph = trace_host(host, TN_LIST(spec(TN_INT32, TN_SCALAR)));
  assert_same(tn_graph_apply(s, graph, TN_LIST(i32(TN_SCALAR, 2))), i32(TN_SHAPE(3), 0, 1, 0));
  assert_same(tn_graph_apply(s, graph, TN_LIST(i32(TN_SCALAR, 0))), i32(TN_SHAPE(1), 0));
}

Test(parameters, checked_values_must_hold) {
  tn_host *host =
      open_host(NULL, "int64_t echo(int axis == 0, unused const float x[n], unused const long size[2] == {n, -1})");
  tn_tensor *x = f32(TN_SHAPE(2), 1, 2), *zero = i32(TN_SCALAR, 0);
  assert_made(tn_host_apply(s, host, TN_LIST(zero, x, i32(TN_SHAPE(2), 2, -1))));
  assert_error(!tn_host_apply(s, host, TN_LIST(zero, x, i32(TN_SHAPE(2, 2), 2, -1, 9, -1))), "'size' holds 9", "2");
  assert_error(!tn_host_apply(s, host, TN_LIST(i32(TN_SCALAR, 1), x, i32(TN_SHAPE(2), 2, -1))), "'axis' holds 1");
  assert_made(apply(LIBM, "float sqrtf(float x == 0.1)", f32(TN_SCALAR, 0.1)));
  assert_made(apply(LIBC, "size_t strlen(const char *mode == \"up\")", texts("up")));
  assert_error(!apply(LIBC, "size_t strlen(const char *mode == \"up\")", texts("up", "down")), "\"down\"");
}

void take_every(const float *x, int n, int stride, float *y) {
  for (int i = 0; i < n; i += stride) *y++ = x[i];
}

Test(parameters, attrs_give_values_and_extents) {
  tn_host *host = open_host(NULL, "void take_every(const float x[n], int n, int stride = @stride(1), "
                                  "float y[(n + stride - 1) / stride])");
  tn_tensor *x = f32(TN_SHAPE(3), 1, 2, 3), *y;
  assert_same(tn_host_apply(s, host, TN_LIST(x)), x);
  assert_ok(tn_host_call(s, host, TN_LIST(x), TN_ATTRS(tn_attr_int("stride", 2)), 1, &y));
  assert_same(y, f32(TN_SHAPE(2), 1, 3));
  assert_error(tn_host_call(s, host, TN_LIST(x), TN_ATTRS(tn_attr_string("stride", "two")), 1, &y), "\"two\"");
  cr_assert_null(y);

  host = open_host(LIBC, "void memcpy(int y[3], const int sizes[3] = @sizes, size_t = 12)");
  assert_ok(tn_host_call(s, host, TN_NO_TENSORS, TN_ATTRS(tn_attr_ints("sizes", TN_SHAPE(4, 5, 6))), 1, &y));
  assert_same(y, i32(TN_SHAPE(3), 4, 5, 6));
  assert_error(tn_host_call(s, host, TN_NO_TENSORS, TN_ATTRS(tn_attr_ints("sizes", TN_SHAPE(4))), 1, &y), "3 elements");
  host = open_host(LIBC, "int atoi(const char *text = @text)");
  assert_ok(tn_host_call(s, host, TN_NO_TENSORS, TN_ATTRS(tn_attr_string("text", "42")), 1, &y));
  assert_same(y, i32(TN_SCALAR, 42));
}

long keep_positive(size_t n, const float *x, float *kept) {
  long m = 0;
  for (size_t i = 0; i < n; i++)
    if (x[i] > 0) kept[m++] = x[i];
  return m;
}

/* Fills all that it may, and reports one less. */
void fill_and_shorten(int32_t *y, int rows, short *m) {
  for (int i = 0; i < rows * *m; i++) y[i] = i;
  --*m;
}

Test(parameters, a_reported_length_cuts_the_output) {
  tn_host *host = open_host(NULL, "long keep_positive(size_t n, const float x[n], float kept[return <= n])");
  assert_same(tn_host_apply(s, host, TN_LIST(f32(TN_SHAPE(2, 3), 1, -2, 3, -4, 5, 6))),
              f32(TN_SHAPE(2, 2), 1, 3, 5, 6));
  assert_shape(tn_host_apply(s, host, TN_LIST(f32(TN_SHAPE(1), -1))), "[0]");
  assert_shape(tn_host_apply(s, host, TN_LIST(tn_tensor_copy(s, TN_FLOAT32, TN_SHAPE(0, 3), NULL))), "[0, 0]");
  assert_error(!tn_host_apply(s, host, TN_LIST(f32(TN_SHAPE(2, 2), 1, 2, 1, -2))), "position [1]", "'kept'", "ragged");
  assert_error(!apply(NULL, "long echo(long x, float y[return <= 2])", i32(TN_SCALAR, 3)), "length 3", "bound 2");
  assert_error(!apply(NULL, "long echo(long x, float y[return <= 2])", i32(TN_SCALAR, -1)), "length -1");

  tn_tensor *two = i32(TN_SCALAR, 2);
  assert_same(apply(NULL, "void fill_and_shorten(int y[m <= 3][rows], int rows, short &m)", two),
              i32(TN_SHAPE(2, 2), 0, 1, 2, 3));
  assert_same(apply(NULL, "void fill_and_shorten(int y[rows][m <= 3], int rows, short &m)", two),
              i32(TN_SHAPE(2, 2), 0, 1, 3, 4));
  assert_same(apply(NULL, "void fill_and_shorten(colmajor int y[rows][m <= 3], int rows, short &m)", two),
              i32(TN_SHAPE(2, 2), 0, 2, 1, 3));
  assert_error(!apply(NULL, "void fill_and_shorten(int y[m <= 40000], int rows, short &m)", two), "'m' would be 40000");
}

Test(parameters, strings_go_in_and_out) {
  tn_tensor *with_nuls = bytes_of("a\0b\0", 4), *words = texts("", "tenon", "ab");
  assert_same(apply(LIBC, "void memcpy(char out[n], const char in[n], size_t n)", with_nuls), with_nuls);
  assert_same(apply(LIBC, "void memcpy(char out[n], const char in[n], size_t n)", words), words);
  assert_same(apply(LIBC, "void strcpy(char out[strlen(in)], const char *in)", words), words);
  assert_same(apply(LIBC, "owned(free) char *strdup(const char *s)", words), words);
  assert_same(apply(LIBC, "size_t strlen(const char *s)", words), tensor_of(TN_UINT64, TN_SHAPE(3), 0, 5, 2));
  assert_same(apply(LIBC, "void memset(inout char s[n], char c, size_t = n / 2)", words, tn_tensor_string(s, "x")),
              texts("", "xxnon", "xb"));
  assert_same(apply(LIBC, "const char *strchr(const char *s, int c = 'n')", texts("tenon")), texts("non"));
  assert_same(apply(LIBC, "char toupper(char c)", texts("a", "Z")), texts("A", "Z"));
  assert_same(apply(LIBC, "void memcpy(unsigned char out[n], const char in[n], size_t n)", texts("ab", "cd")),
              tensor_of(TN_UINT8, TN_SHAPE(2, 2), 97, 98, 99, 100));
}

Test(parameters, bad_strings_are_refused) {
  tn_tensor *words = texts("tenon", "ab");
  assert_error(!apply(LIBC, "size_t strlen(const char *text)", bytes_of("a\0b", 3)), "'text'", "NUL");
  assert_error(!apply(LIBC, "const char *strchr(const char *s, int c = 'n')", words), "position [1]", "NULL");
  assert_error(!apply(LIBC, "int toupper(char c)", words), "5 bytes");
  assert_error(!apply(LIBC, "int memcmp(const char a[n], const char b[n], size_t n)", words, texts("mitre")),
               "'b' has 5");
  assert_error(!apply(LIBC, "void memcpy(uint8_t out[n], const char in[n], size_t n)", words), "'out'", "ragged");
}

static int strings_released;
char *make_string(void) { return strdup("made"); }
void release_string(char *text) {
  strings_released++;
  free(text);
}

Test(parameters, an_owned_string_is_released_by_the_named_function) {
  assert_same(apply(NULL, "owned(release_string) char *make_string(unused int x)", i32(TN_SHAPE(2), 0, 0)),
              texts("made", "made"));
  cr_assert_eq(strings_released, 2);
}

typedef struct sample {
  char name[6];
  struct {
    int8_t channel;
    float gains[2];
  } source;
  long double level;
} sample;

void amplify(sample *x, const int *by) {
  x->name[0] = 'X';
  x->source.channel++;
  x->source.gains[1] *= (float)*by;
  x->level *= *by;
}

Test(parameters, each_field_of_a_struct_is_a_tensor) {
  tn_host *host =
      open_host(NULL, "void amplify(inout struct { char name[6]; struct { int8_t channel; float gains[2]; } "
                      "source; long double level; } &x, const int &by)");
  tn_tensor *outputs[4];
  tn_list inputs = TN_LIST(texts("left", "center"), tensor_of(TN_INT8, TN_SCALAR, 4), f32(TN_SHAPE(2), 1, 2),
                           f64(TN_SHAPE(2), 0.5, 1.5), i32(TN_SCALAR, 3));
  assert_ok(tn_host_call(s, host, inputs, TN_NO_ATTRS, 4, outputs));
  assert_same(outputs[0], texts("Xeft", "Xenter"));
  assert_same(outputs[1], tensor_of(TN_INT8, TN_SHAPE(2), 5, 5));
  assert_same(outputs[2], f32(TN_SHAPE(2, 2), 1, 6, 1, 6));
  assert_same(outputs[3], f64(TN_SHAPE(2), 1.5, 4.5));
  assert_same(apply(LIBC, "void memcpy(float y[n][2], const struct { float re, im; } z[n], size_t = 8 * n)",
                    f32(TN_SHAPE(2), 1, 2), f32(TN_SHAPE(2), 3, 4)),
              f32(TN_SHAPE(2, 2), 1, 3, 2, 4));
}

void set_code(int code, int *info) { *info = code; }

Test(parameters, a_status_fails_the_op_with_its_code_and_position) {
  tn_tensor *codes = i32(TN_SHAPE(2, 2), 0, 0, 4711, -1);
  static const char *const cases[][2] = {
      {"status long echo(long x)", "echo, at position [1, 0] of the batch: returned the status 4711"},
      {"status(>= 0) long echo(long x)", "[1, 1] of the batch: returned the status -1"},
      {"status(!= 0) long echo(long x)", "[0, 0] of the batch: returned the status 0"},
      {"void set_code(int code, status int &info)", "[1, 0] of the batch: set the status 'info' to 4711"}};
  for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
    assert_error(tn_host_call(s, open_host(NULL, cases[i][0]), TN_LIST(codes), TN_NO_ATTRS, 0, NULL), cases[i][1]);
    cr_assert_eq(tn_error_code(s), TN_HOST_FAILED);
  }
  tn_host *host = open_host(NULL, "status int echo(int x)");
  assert_ok(tn_host_call(s, host, TN_LIST(i32(TN_SCALAR, 0)), TN_NO_ATTRS, 0, NULL));
  assert_error(tn_host_call(s, host, TN_LIST(i32(TN_SCALAR, -7)), TN_NO_ATTRS, 0, NULL),
               "echo: returned the status -7");
}

Test(parameters, variadic_arguments_are_promoted) {
  assert_same(apply(LIBC,
                    "int snprintf(char text[return <= 64], size_t size = 64, const char *format = \"%g %d\", ..., "
                    "float x, short i)",
                    f32(TN_SCALAR, 1.5), tensor_of(TN_INT16, TN_SCALAR, -2)),
              tn_tensor_string(s, "1.5 -2"));
}

Test(parameters, inputs_are_widened_only_where_nothing_is_lost) {
  assert_same(apply(LIBM, "double fabs(double x)", f32(TN_SHAPE(2), -0.1, 2)), f64(TN_SHAPE(2), 0.1f, 2));
  assert_same(apply(LIBM, "float fabsf(float x)", tensor_of(TN_FLOAT16, TN_SCALAR, -1.5)), f32(TN_SCALAR, 1.5));
  assert_same(apply(LIBM, "long double fabsl(long double x)", i32(TN_SCALAR, INT32_MIN)), f64(TN_SCALAR, 0x1p31));
  assert_same(apply(NULL, "long echo(long x)", tensor_of(TN_UINT32, TN_SCALAR, 4e9)),
              tensor_of(TN_INT64, TN_SCALAR, 4e9));
  assert_same(
      apply(LIBM, "double cimag(double complex z)", tn_tensor_copy(s, TN_COMPLEX64, TN_SCALAR, (float[]){1, 2})),
      f64(TN_SCALAR, 2));
  assert_same(apply(LIBM, "long double complex csqrtl(long double complex z)", f32(TN_SCALAR, -4)),
              tn_tensor_copy(s, TN_COMPLEX128, TN_SCALAR, (double[]){0, 2}));
  assert_error(!apply(LIBM, "float fabsf(float x)", f64(TN_SCALAR, 1)), "'x' is float64", "float32");
  assert_error(!apply(LIBM, "float fabsf(float x)", i32(TN_SCALAR, 1)), "'x' is int32");
  assert_error(!apply(LIBM, "double fabs(double x)", tensor_of(TN_INT64, TN_SCALAR, 1)), "'x' is int64");
  assert_error(!apply(NULL, "long echo(size_t x)", i32(TN_SCALAR, 1)), "'x' is int32");
}
