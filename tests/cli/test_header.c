/* --header, and `tenon prototype`. */
#include "tests/cli/command.h"

TENON_SUITE(header);

#define HEADER "--header declared.h -Itests/cli"

/* The library is opened only once the prototype has passed. */
static command_result checked(const char *prototype) { return tenon("call ./absent.so '%s' " HEADER, prototype); }

#define VECTOR(fields) "double norm(const struct { " fields " } &v)"
#define SAMPLE(fields) "int measure(struct { " fields " } &result)"
#define INTEGRATE(parameters, stop)                                                                                    \
  "double integrate(const struct { double (*function)(" parameters "); void *user = NULL; } &f, " stop ")"

Test(header, what_agrees_passes) {
  const char *const prototypes[] = {
      "API real scale(index_t n, READS real x[n], real y[n], speed mode = SLOW) as (x) -> (y)",
      "double scale(long n, const double x[n], inout double y[n], unsigned mode, unused float extra)",
      "void spin(pair_complex z[WIDTH], const float axis[WIDTH])",
      "void spin(inout float z[n][2], const float axis[n])", "status int measure(sample &result)",
      "void measure(struct { double value; struct { int low; char flag; } inner; char tag[3]; } &result)",
      // NOLINTNEXTLINE(bugprone-suspicious-missing-comma): the macro joins strings
      VECTOR("size_t size = n; size_t stride = 1; const real (*data)[n]; vector *parent = NULL;"),
      "owned(state_free) state *state_new(unsigned seed)",
      "int step(resource state *of, const char *words[n], owned(free) char *made[return <= 4])",
      "int step(state *of = state_new(unsigned seed = FAST) ~ state_free, void *words = NULL, char **made = NULL)",
      "int say(const char *format = GREETING, ..., int x)"};
  for (size_t i = 0; i < sizeof prototypes / sizeof *prototypes; i++)
    assert_exit(checked(prototypes[i]), 1, "absent.so");
  assert_exit(checked(INTEGRATE("double x, unused void *user", "int (*stop)(int turn) = NULL")), 1, "--callback");
}

Test(header, a_mismatch_names_the_parameter_and_both_types) {
  const char *const cases[][2] = {
      {"double ldexp(float x, int e)", "parameter 1, 'x', is float in the prototype, but double in the header"},
      {"double ldexp(double x, unsigned e)", "'e', is uint32_t in the prototype, but int"},
      {"double ldexp(double x, const int &e)", "'e', is int * in the prototype, but int"},
      {"double ldexp(double x)", "1 parameter in the prototype, but 2"},
      {"long ldexp(double x, int e)", "return type is int64_t in the prototype, but double"},
      {"double scale(int n, const double x[n], double y[n], int mode)", "'n', is int in the prototype, but long"},
      {"double scale(long n, const float x[n], double y[n], int mode)", "float * in the prototype, but const real *"},
      {"double scale(long n = 2, double x[n], double y[n], int mode)", "without 'const'"},
      {"void spin(float &z, const float axis[3])", "groups of 8 bytes"},
      {"void spin(float complex &z, const float axis[2])", "8 bytes in the prototype, but 12"},
      {"int measure(double &result)", "double * in the prototype, but sample *"},
      {SAMPLE("double value; int low; char flag; char tag[3];"),
       "'tag' is at byte 13 in the prototype, but at byte 16"},
      {SAMPLE("double value; float low; char flag;"), "'low' is float in the prototype, but int"},
      {SAMPLE("double value;"), "lacks all or part of the field 'inner_low'"},
      {VECTOR("size_t stride = 1; size_t size = n; const double (*data)[n]; void *parent = NULL;"),
       "'stride' is at byte 0"},
      {VECTOR("size_t a = n; size_t b = 1; const float (*data)[n]; void *parent = NULL;"), "'data' is float *"},
      {INTEGRATE("float x, unused void *user", "void *stop = NULL"), "'function' is function *"},
      {INTEGRATE("double x, unused void *user", "void (*stop)(int turn)"),
       "return type is void in the prototype, but int"},
      {"owned(state_free_with) void *state_new(unsigned seed)", "'state_free_with' disagrees"},
      {"int step(void *of = state_new(long seed = 1) ~ state_free, void *w = NULL, void *m = NULL)",
       "'seed', is int64_t"},
      {"int step(resource void *of, const char *words, void *made = NULL)", "'words', is char * in the prototype"},
      {"int say(const char *format, int x)", "2 parameters in the prototype, but 1 and '...'"},
      {"double ldexq(double x, int e)", "no function 'ldexq'; did you mean 'ldexp'"}};
  for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) assert_exit(checked(cases[i][0]), 1, cases[i][1]);
}

Test(header, its_constants_have_their_values_and_a_parameter_hides_them) {
  assert_exit(tenon("call libm.so.6 'real ldexp(real x = HALF, speed e = FAST - SLOW * WIDTH)' " HEADER), 0, "\n256\n");
  assert_exit(tenon("call libm.so.6 'real ldexp(real x = FAST, int FAST)' 4 " HEADER), 0, "\n64\n");
  assert_exit(tenon("call libm.so.6 'real ldexp(real real, int e = N) as (real)' 1 -D N=5 " HEADER), 0, "\n32\n");
  assert_exit(tenon("call libc.so.6 'size_t strlen(const char *text = GREETING)' " HEADER), 0, "\n4\n");
}

Test(header, run_and_check_use_it_and_what_they_record_stands_without_it) {
  const char *path = scratch_path("run.tnr");
#define RUN "run examples/entropy.pbtxt --input 'scores=[1]' "
  assert_exit(tenon(RUN "--bind 'p=libm.so.6:float erfc(float x)' --header math.h"), 1, "'p'", "'x'", "double");
  assert_exit(tenon(RUN "--bind 'p=libm.so.6:wide erfc(wide x)' --header math.h -Dwide=double --record %s", path), 0,
              "entropy");
  assert_exit(tenon(RUN "--replay %s", path), 0, "entropy");
  assert_exit(tenon("check %s --bind 'p=libm.so.6:double erfcf(double x)' --header math.h", path), 1,
              "float in the header");
}

Test(header, what_is_missing_or_broken_is_named_and_no_call_is_made) {
#define ABORT "call libc.so.6 'void abort(void)' "
  assert_exit(tenon(ABORT "--header absent.h"), 1, "'absent.h' file not found");
  assert_exit(tenon(ABORT "--header %s", scratch_text("bad.h", "\nunknown x;")), 1, "bad.h:2: unknown type");
  assert_exit(tenon("prototype %s old", scratch_text("old.h", "void old();")), 1, "without its parameters");
  assert_exit(tenon(ABORT "--header 'a\"b.h'"), 1, "has a quote");
  assert_exit(tenon(ABORT "-I tests"), 1, "--header");
  assert_exit(run_command("TENON_LIBCLANG=./absent.so " TENON ABORT "--header stdlib.h"), 1, "compiler", "absent.so");
  assert_exit(run_command("TENON_LIBCLANG=./absent.so " TENON "call libm.so.6 'double sqrt(double)' 9"), 0, "\n3\n");
  assert_exit(tenon(ABORT "--header '%s'", scratch_text("a b;$c.h", "void abort(void);")), 1,
              "crashed with signal SIGABRT");
}

Test(header, a_draft_has_the_types_resolved) {
  const char *const drafts[][2] = {
      {"scale", "double scale(long n, const double x[], double y[], int mode)\n"},
      {"spin", "void spin(float complex z[], const float axis[3])\n"},
      {"measure", "int measure(struct { double value; struct { int low; char flag; } inner; char tag[3]; } &result)\n"},
      {"norm", "(const struct { size_t size; size_t stride; double (*data)[]; void *parent = NULL; } &v)\n"},
      {"state_new", "owned(DESTROY) void *state_new(unsigned int seed)\n"},
      {"step", "int step(resource void *of, const char *words[], void *made = NULL)\n"},
      {"integrate",
       "{ double (*function)(double x, unused void *user); void *user = NULL; } &f, int (*stop)(int turn))"},
      {"say", "int say(const char *format, ...)\n"}};
  for (size_t i = 0; i < sizeof drafts / sizeof *drafts; i++)
    assert_exit(tenon("prototype tests/cli/declared.h %s", drafts[i][0]), 0, drafts[i][1]);
  assert_exit(tenon("prototype tests/cli/declared.h nothing"), 1, "no function 'nothing'");
}

static tn_status declare_all(void) {
  const tn_host *host =
      tn_host_declare(s, "owned(end) void *f(const struct { int n = 2; const float (*x)[2]; } &v, int (*g)(int))");
  const tn_declared *function = host ? tn_host_declarations(s, host) : NULL;
  if (!function) return tn_error_code(s);
  const tn_declared *field = function->members[0]->target->members[1];
  cr_assert(field->offset == sizeof(void *) && field->target->count == 2 && !strcmp(function->next->name, "end"));
  return TN_OK;
}

Test(header, each_allocation_may_fail) { cr_assert_gt(fail_each_allocation(declare_all), 0); }
