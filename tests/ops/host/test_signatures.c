/* Passing arguments as the compiler does. */
#include "tests/ops/host/hosts.h"
#include <math.h>
#include <stdio.h>

#ifndef TEST_CC
#define TEST_CC "cc"
#endif

TENON_SUITE(signatures);

struct tally {
  long count;
  double weight;
};
double sixth_argument(long a, long b, long c, long d, long e, double x, struct tally t) {
  return a + b + c + d + e == 5 && t.count == 7 && t.weight == 9 ? x : -1;
}

Test(signatures, a_mixed_struct_in_the_last_register_spares_the_first_float) {
  tn_tensor *one = i32(TN_SCALAR, 1);
  assert_same(apply(NULL,
                    "double sixth_argument(long, long, long, long, long, double x, struct { long i; double d; } t)",
                    one, one, one, one, one, f64(TN_SCALAR, 2.5), i32(TN_SCALAR, 7), f64(TN_SCALAR, 9)),
              f64(TN_SCALAR, 2.5));
}

struct wide {
  long double x;
  long count;
};
long after_nine_words(long a, long b, long c, long d, long e, long f, long g, long h, long i, struct wide w, long j) {
  return a + b + c + d + e + f + g + h + i == 9 && w.x == 2.5 && w.count == 7 ? j : -1;
}

Test(signatures, a_struct_aligned_to_16_bytes_follows_an_odd_number_of_words_on_the_stack) {
  tn_tensor *one = i32(TN_SCALAR, 1);
  assert_same(apply(NULL,
                    "long after_nine_words(long, long, long, long, long, long, long, long, long, "
                    "struct { long double x; long count; } w, long j)",
                    one, one, one, one, one, one, one, one, one, f64(TN_SCALAR, 2.5), i32(TN_SCALAR, 7),
                    i32(TN_SCALAR, 3)),
              tensor_of(TN_INT64, TN_SCALAR, 3));
}

bool is_odd(int x) { return x & 1; }
int8_t low_byte(int x) { return (int8_t)x; }
uint16_t low_half(int x) { return (uint16_t)x; }

Test(signatures, narrow_results_write_only_their_own_bytes) {
  static const struct {
    const char *prototype;
    tn_dtype dtype;
    double values[3];
  } cases[] = {{"bool is_odd(int x)", TN_BOOL, {1, 0, 1}},
               {"int8_t low_byte(int x)", TN_INT8, {-1, -128, 1}},
               {"uint16_t low_half(int x)", TN_UINT16, {65535, 128, 1}}};
  tn_tensor *x = i32(TN_SHAPE(3), -1, 128, 65537);
  for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
    uint64_t room[3];
    memset(room, 0x5a, sizeof room);
    tn_buffer buffer = {3 * tn_dtype_size(cases[i].dtype), room + 1};
    assert_ok(
        tn_graph_call_into(s, trace_host(open_host(NULL, cases[i].prototype), TN_LIST(x)), TN_LIST(x), 1, &buffer));
    assert_same(tn_tensor_copy(s, cases[i].dtype, TN_SHAPE(3), room + 1),
                tensor_from(cases[i].dtype, TN_SHAPE(3), cases[i].values));
    for (size_t at = 0; at < sizeof room; at++)
      cr_assert((at >= 8 && at < 8 + buffer.bytes) || ((uint8_t *)room)[at] == 0x5a);
  }
}

/* Random functions. Each hashes all its arguments into its result, and has a caller, compiled with it, that passes the
 * same values as Tenon is given. */

typedef struct scalar_type {
  const char *name, *promoted;
  tn_dtype dtype;
  double low, high;
} scalar_type;

static const scalar_type scalar_types[] = {
    {"double", "double", TN_FLOAT64, -1e9, 1e9},
    {"float", "double", TN_FLOAT32, -1e5, 1e5},
    {"int", "int", TN_INT32, -2e9, 2e9},
    {"long", "long", TN_INT64, -9e15, 9e15},
    {"bool", "int", TN_BOOL, 0, 2},
    {"int8_t", "int", TN_INT8, -128, 128},
    {"uint8_t", "int", TN_UINT8, 0, 256},
    {"short", "int", TN_INT16, -32768, 32768},
    {"uint16_t", "int", TN_UINT16, 0, 65536},
    {"unsigned", "unsigned", TN_UINT32, 0, 4e9},
    {"uint64_t", "uint64_t", TN_UINT64, 0, 9e15},
    {"long double", "long double", TN_FLOAT64, -1e9, 1e9},
    {"float complex", "float complex", TN_COMPLEX64, -1e5, 1e5},
    {"double complex", "double complex", TN_COMPLEX128, -1e9, 1e9},
    {"long double complex", "long double complex", TN_COMPLEX128, -1e9, 1e9},
};
enum { COMMON_TYPES = 4, REGISTER_TYPES = 11, ALL_TYPES = 15, FUNCTIONS = 400, MOST_FIELDS = 4, MOST_ARGUMENTS = 20 };

/* A scalar, or a struct whose first `nested` fields are in a struct of their own. */
typedef struct random_type {
  bool is_struct;
  int count, nested;
  const scalar_type *fields[MOST_FIELDS];
  int lengths[MOST_FIELDS]; /* 0 if no array */
} random_type;

typedef struct random_function {
  char prototype[4096];
  size_t input_count;
  tn_tensor *inputs[MOST_ARGUMENTS * MOST_FIELDS];
} random_function;

static random_type draw_type(int choices, bool may_be_struct) {
  random_type type = {.is_struct = may_be_struct && !random_below(3), .count = 1};
  if (type.is_struct) type.count += (int)random_below(random_below(2) ? 2 : MOST_FIELDS);
  if (type.is_struct && !random_below(3)) type.nested = 1 + (int)random_below(type.count);
  for (int i = 0; i < type.count; i++) {
    type.fields[i] = &scalar_types[random_below(random_below(2) ? COMMON_TYPES : choices)];
    type.lengths[i] = type.is_struct && !random_below(6) ? 1 + (int)random_below(3) : 0;
  }
  return type;
}

static void write_type(FILE *text, const random_type *type) {
  if (!type->is_struct) {
    fputs(type->fields[0]->name, text);
    return;
  }
  fputs(type->nested ? "struct { struct { " : "struct { ", text);
  for (int i = 0; i < type->count; i++) {
    fprintf(text, "%s f%d", type->fields[i]->name, i);
    if (type->lengths[i]) fprintf(text, "[%d]", type->lengths[i]);
    fputs(i + 1 == type->nested ? "; } in; " : "; ", text);
  }
  fputs("}", text);
}

/* Writes `before`, the C expression for one element of a field of variable number `variable`, and `after`. */
static void write_element(FILE *text, const char *before, const random_type *type, int variable, int field, int element,
                          const char *after) {
  fprintf(text, "%sv%d", before, variable);
  if (type->is_struct) fprintf(text, "%s.f%d", field < type->nested ? ".in" : "", field);
  if (type->lengths[field]) fprintf(text, "[%d]", element);
  fputs(after, text);
}

static void write_elements(FILE *text, const char *before, const random_type *type, int variable, const char *after) {
  for (int field = 0; field < type->count; field++)
    for (int element = 0; element == 0 || element < type->lengths[field]; element++)
      write_element(text, before, type, variable, field, element, after);
}

/* Draws the value of one field, as a tensor and as assignments in the caller. */
static tn_tensor *draw_field(FILE *source, const random_type *type, int variable, int field) {
  const scalar_type *scalar = type->fields[field];
  bool is_complex = scalar->dtype == TN_COMPLEX64 || scalar->dtype == TN_COMPLEX128;
  double reals[3], pairs[6];
  float short_pairs[6];
  int64_t length = type->lengths[field];
  for (int i = 0; i == 0 || i < length; i++) {
    reals[i] = floor(random_between(scalar->low, scalar->high));
    pairs[2 * i] = short_pairs[2 * i] = (float)reals[i];
    pairs[2 * i + 1] = short_pairs[2 * i + 1] = is_complex ? (float)random_below(1000) / 8 : 0;
    write_element(source, "", type, variable, field, i, "");
    fprintf(source, " = %a + %a * I;\n", is_complex ? pairs[2 * i] : reals[i], pairs[2 * i + 1]);
  }
  tn_shape shape = {length > 0, &length};
  if (!is_complex) return tensor_from(scalar->dtype, shape, reals);
  return tn_tensor_copy(s, scalar->dtype, shape, scalar->dtype == TN_COMPLEX64 ? (void *)short_pairs : pairs);
}

static void write_function(FILE *source, int number, random_function *function) {
  bool is_rich = number % 3;
  int count = (int)random_below(number % 4 ? MOST_ARGUMENTS + 1 : 4);
  int fixed = count && !random_below(4) ? 1 + (int)random_below(count) : count + 1;
  random_type types[MOST_ARGUMENTS + 1]; /* the result is the last */
  for (int i = 0; i <= count; i++) {
    /* C leaves va_start undefined after a parameter that would be promoted. */
    if (i == fixed - 1 && i < count) {
      types[i] = draw_type(1, false);
      types[i].fields[0] = &scalar_types[2 * random_below(2)];
    } else {
      types[i] = draw_type(is_rich ? ALL_TYPES : REGISTER_TYPES, is_rich);
    }
    fputs("typedef ", source);
    write_type(source, &types[i]);
    fprintf(source, " t%d_%d;\n", number, i);
  }

  FILE *prototype = fmemopen(function->prototype, sizeof function->prototype, "w");
  write_type(prototype, &types[count]);
  fprintf(prototype, " f%d(", number);
  fprintf(source, "t%d_%d f%d(%s", number, count, number, count ? "" : "void");
  for (int i = 0; i < count; i++) {
    fputs(i ? ", " : "", prototype);
    write_type(prototype, &types[i]);
    fprintf(prototype, " v%d%s", i, i + 1 == fixed ? ", ..." : "");
    if (i < fixed) fprintf(source, "%st%d_%d v%d%s", i ? ", " : "", number, i, i, i + 1 == fixed ? ", ..." : "");
  }
  fputs(")", prototype);
  fclose(prototype);

  fputs(") {\nuint64_t hash = 1;\n", source);
  if (fixed <= count) fprintf(source, "va_list rest; va_start(rest, v%d);\n", fixed - 1);
  for (int i = 0; i < count; i++) {
    if (i >= fixed && types[i].is_struct)
      fprintf(source, "t%d_%d v%d = va_arg(rest, t%d_%d);\n", number, i, i, number, i);
    else if (i >= fixed)
      fprintf(source, "t%d_%d v%d = va_arg(rest, %s);\n", number, i, i, types[i].fields[0]->promoted);
    write_elements(source, "take(&hash, ", &types[i], i, ");\n");
  }
  fprintf(source, "t%d_%d v%d;\n", number, count, count);
  write_elements(source, "", &types[count], count, " = give(&hash);\n");
  fprintf(source, "return v%d;\n}\nvoid call%d(double complex *out) {\n", count, number);
  for (int i = 0; i < count; i++) {
    fprintf(source, "t%d_%d v%d;\n", number, i, i);
    for (int field = 0; field < types[i].count; field++)
      function->inputs[function->input_count++] = draw_field(source, &types[i], i, field);
  }
  fprintf(source, "t%d_%d v%d = f%d(", number, count, count, number);
  for (int i = 0; i < count; i++) fprintf(source, "%sv%d", i ? ", " : "", i);
  fputs(");\n", source);
  write_elements(source, "*out++ = ", &types[count], count, ";\n");
  fputs("}\n", source);
}

static void compare_with_compiler(const char *library, int number, const random_function *function) {
  char caller[64];
  snprintf(caller, sizeof caller, "void call%d(double out[%d][2])", number, 3 * MOST_FIELDS);
  const double *expected = tn_tensor_data(tn_host_apply(s, open_host(library, caller), TN_NO_TENSORS));
  assert_made(expected);
  tn_host *host = open_host(library, function->prototype);
  tn_tensor *outputs[MOST_FIELDS];
  size_t count = tn_host_outputs(host).count;
  assert_ok(tn_host_call(s, host, (tn_list){function->input_count, function->inputs}, TN_NO_ATTRS, count, outputs));
  for (size_t i = 0; i < count; i++)
    for (size_t at = 0; at < tn_tensor_count(outputs[i]); at++, expected += 2) {
      const void *data = tn_tensor_data(outputs[i]);
      double imaginary = 0;
      if (tn_tensor_dtype(outputs[i]) == TN_COMPLEX64) imaginary = ((const float *)data)[2 * at + 1];
      if (tn_tensor_dtype(outputs[i]) == TN_COMPLEX128) imaginary = ((const double *)data)[2 * at + 1];
      cr_assert(tn_tensor_number(outputs[i], at) == expected[0] && imaginary == expected[1], "%s", function->prototype);
    }
}

Test(signatures, random_functions_get_what_the_compiler_would_pass) {
  static random_function functions[FUNCTIONS];
  const char *source_path = scratch_path("random.c"), *library = scratch_path("random.so");
  FILE *source = fopen(source_path, "w");
  fputs(
      "#include <complex.h>\n#include <stdarg.h>\n#include <stdbool.h>\n#include <stdint.h>\n#include <string.h>\n"
      "static void take(uint64_t *hash, double complex z) {\n"
      "  uint64_t bits[2];\n  memcpy(bits, (double[]){creal(z) + 0., cimag(z) + 0.}, sizeof bits);\n"
      "  for (int i = 0; i < 2; i++) *hash = (*hash ^ bits[i] ^ *hash >> 29) * 0x9e3779b97f4a7c15u;\n}\n"
      "static double complex give(uint64_t *hash) { take(hash, 1); return (*hash >> 57) + (*hash >> 40 & 255) * I; }\n",
      source);
  const char *seed = getenv("TENON_TEST_SEED");
  seed_random(seed ? strtoull(seed, NULL, 10) : 1);
  for (int i = 0; i < FUNCTIONS; i++) write_function(source, i, &functions[i]);
  fclose(source);
  command_result compiled = run_command("%s -shared -fPIC -w -Wno-psabi %s -o %s", TEST_CC, source_path, library);
  cr_assert_eq(compiled.status, 0, "%s", compiled.err);
  for (int i = 0; i < FUNCTIONS; i++) compare_with_compiler(library, i, &functions[i]);
}

static float after_state(void *state, float x) { return *(float *)state - x; }
static double before_state(double x, void *state) { return x - *(float *)state; }

Test(signatures, compiled_calls_agree_for_scalars_and_batches) {
  float state = 10;
  tn_host *first = tn_host_new(s, "float f(void *state, float x)", TN_CODE(after_state), &state, NULL);
  tn_host *last = tn_host_new(s, "double f(double x, void *state)", TN_CODE(before_state), &state, NULL);
  for (int rank = 0; rank < 2; rank++) {
    tn_shape shape = {rank, (int64_t[]){2}};
    assert_same(tn_host_apply(s, first, TN_LIST(f32(shape, 1, 2))), f32(shape, 9, 8));
    assert_same(tn_host_apply(s, last, TN_LIST(f64(shape, 1, 2))), f64(shape, -9, -8));
    assert_same(apply(LIBM, "double ldexp(double x, int e)", f64(TN_SCALAR, 3), i32(shape, 1, 2)), f64(shape, 6, 12));
    assert_same(apply(LIBM, "float fmaxf(float x, float floor = 1.5)", f32(shape, 1, 2)), f32(shape, 1.5, 2));
    assert_same(apply(LIBM, "float fmaf(float, float, float)", f32(shape, 1, 2), f32(TN_SCALAR, 10), f32(shape, 3, 4)),
                f32(shape, 13, 24));
  }
}
