#include "command.h"

#include <stdio.h>
#include <stdlib.h>

TENON_SUITE(call);

#define FABS "call libm.so.6 'double fabs(double x)' "

Test(call, prints_the_parameters_and_the_outputs) {
  command_result result = tenon("call libm.so.6 'stateless double frexp(double x, int &exponent)' '[8, -0.75]'");
  cr_assert_str_eq(result.out, "frexp is a stateless function\n"
                               "  input   x         float64 []\n"
                               "  output  return    float64 []\n"
                               "  output  exponent  int32 []\n"
                               "return: float64 [2]\n[0.5, -0.75]\n"
                               "exponent: int32 [2]\n[4, 0]\n");
}

Test(call, negative_numbers_are_values) {
  assert_exit(tenon(FABS "-2.5"), 0, "\n2.5\n");
  assert_exit(tenon(FABS "-inf"), 0, "\ninf\n");
  assert_exit(tenon(FABS "--threads=2 -- -.5"), 0, "\n0.5\n");
}

Test(call, values_come_from_files_and_pipes) {
  const char *npy = scratch_path("x.NPY"), *csv = scratch_text("x.csv", "a;b\r\n-1,5;2\r\n3;-4\r\n");
  assert_ok(tn_npy_save(s, tensor_of(TN_FLOAT32, TN_SHAPE(2), -1, 2), npy));
  assert_exit(tenon(FABS "%s", npy), 0, "[1, 2]");
  assert_exit(tenon(FABS "%s", csv), 0, "[[1.5, 2],\n [3, 4]]");
  assert_exit(run_command("cat %s | " TENON FABS "/dev/stdin", npy), 0, "[1, 2]");
  assert_exit(run_command("echo -7 | " TENON FABS "/dev/stdin"), 0, "[7]");
  assert_exit(tenon("call libc.so.6 'size_t strlen(const char *s)' @%s", csv), 0, "\n19\n");
}

Test(call, bad_values_name_their_input) {
  assert_exit(tenon(FABS), 1, "takes 1 value, not 0: x");
  assert_exit(tenon(FABS "'[1,,2]'"), 1, "input 'x'", "column 4");
  assert_exit(tenon(FABS "absent.csv"), 1, "input 'x'", "absent.csv");
  assert_exit(tenon(FABS "Makefile"), 1, "@Makefile");
  assert_exit(tenon("call libc.so.6 'int abs(int i)' 3000000000"), 1, "input 'i'", "3000000000", "int32");
}

Test(call, saves_each_output_under_its_name) {
  assert_exit(
      tenon("call libc.so.6 'struct { int quot; int rem; } div(int a, int b)' 7 2 --save %s", scratch_path("a/b")), 0,
      "return_rem");
  assert_same(tn_npy_load(s, scratch_path("a/b/return_quot.npy")), tensor_of(TN_INT32, TN_SCALAR, 3));
  assert_exit(tenon(FABS "1 --save Makefile/x"), 1, "Makefile/x", "Not a directory");
}

Test(call, init_runs_first_and_repeat_keeps_state) {
  const char *draw = "call libc.so.6 'long lrand48(void)' --init 'libc.so.6:void srand48(long seed = 7)'";
  char expected[32];
  srand48(7);
  lrand48();
  snprintf(expected, sizeof expected, "\n%ld\n", lrand48());
  assert_exit(tenon("%s --repeat 2", draw), 0, expected);
  assert_exit(tenon(FABS "1 --init 'libc.so.6:void srand48(long seed)'"), 1, "--init", "'seed'");
  assert_exit(tenon(FABS "1 --init srand48"), 1, "LIBRARY:PROTOTYPE");
}

Test(call, a_crash_is_reported_by_name_and_signal) {
  assert_exit(tenon("call libc.so.6 'int raise(int signal)' 11"), 1, "'raise'", "SIGSEGV");
  assert_exit(tenon("call libc.so.6 'stateless int raise(int signal)' '[8, 8, 8, 8]' --threads 2"), 1, "'raise'",
              "SIGFPE");
  assert_exit(tenon(FABS "1 --init 'libc.so.6:void abort(void)'"), 1, "'abort'", "SIGABRT");
  assert_exit(tenon("call libc.so.6 'void exit(int code)' 0"), 1, "'exit'", "ended the process");
}

Test(call, a_stack_overflow_is_reported_too) {
  const char *source = scratch_text("deep.c", "int deep(int n) { return n < 0 ? 0 : deep(n + 1) + 1; }\n");
  const char *library = scratch_path("deep.so");
  cr_assert_eq(run_command("${CC:-cc} -shared -fPIC %s -o %s", source, library).status, 0);
  assert_exit(run_command("ulimit -s 1024; " TENON "call %s 'int deep(int n)' 0", library), 1, "'deep'", "SIGSEGV");
}

Test(call, an_interrupt_cancels) {
  assert_exit(tenon("call libc.so.6 'int raise(int signal)' 2 --repeat 1000000000"), 1, "cancelled");
}

Test(call, openblas_starts_no_threads_whatever_the_environment) {
  const char *count = "call libopenblas.so.0 'int openblas_get_num_threads(void)'";
  for (const char **start =
           (const char *[]){"env -u OPENBLAS_NUM_THREADS", "env OPENBLAS_NUM_THREADS=2", "env -i", NULL};
       *start; start++)
    assert_exit(run_command("%s " TENON "%s", *start, count), 0, "\n1\n");
  assert_exit(tenon("%s --threads 2", count), 0, "\n2\n");
  assert_exit(run_command("env -i PATH=kept " TENON "call libc.so.6 'const char *getenv(const char *s)' '\"PATH\"'"), 0,
              "\"kept\"");
}

#define SORT                                                                                                           \
  "call libc.so.6 'void qsort(inout int x[n], size_t n, size_t size = 4, int (*f)(const int &a, const int &b))' "

Test(call, callbacks_are_given_by_name) {
  const char *model = scratch_text(
      "a:b.pbtxt", "node { name: 'a' op: 'Placeholder' attr { key: 'dtype' value { type: DT_INT32 } } }"
                   "node { name: 'b' op: 'Placeholder' attr { key: 'dtype' value { type: DT_INT32 } } }"
                   "node { name: 'c' op: 'Sub' input: ['b', 'a'] attr { key: 'T' value { type: DT_INT32 } } }");
  assert_exit(tenon(SORT "'[1, 3, 2]' --callback f=%s", model), 0, "[3, 2, 1]");
  assert_exit(tenon(SORT "'[1]'"), 1, "qsort has the callback 'f'", "--callback f=MODEL");
  assert_exit(tenon(SORT "'[1]' --callback f=absent.pb"), 1, "callback 'f'", "absent.pb");
  assert_exit(tenon(SORT "'[1]' --callback 'f=libc.so.6:int abs(int)'"), 1, "2 inputs (a, b)", "'abs' has 1");
  assert_exit(tenon(SORT "'[1]' --callback f=%s --callback g=%s", model, model), 1, "no function has a callback 'g'");
}
