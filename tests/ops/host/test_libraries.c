/* Declarations of real libraries, and how libraries are found. */
#include "tests/ops/host/hosts.h"
#include <stdio.h>

TENON_SUITE(libraries);

#define GSL "libgsl.so"
#define FFTW "libfftw3.so.3"

Test(libraries, lapack_solves_and_finds_eigenvalues) {
  tn_host *solve = open_host(BLAS, "void dgesv_(const int &n, const int &nrhs, scratch inout colmajor double a[n][n], "
                                   "const int &lda = n, scratch int pivots[n], inout colmajor double b[n][nrhs], "
                                   "const int &ldb = n, status int &info)");
  tn_tensor *a = f64(TN_SHAPE(2, 2), 1, 2, 3, 4), *x = f64(TN_SHAPE(2, 3), 1, 2, 3, 4, 5, 6);
  assert_close(tn_host_apply(s, solve, TN_LIST(a, f64(TN_SHAPE(2, 3), 9, 12, 15, 19, 26, 33))), x, 1e-12);
  assert_error(!tn_host_apply(s, solve, TN_LIST(f64(TN_SHAPE(2, 2), 1, 2, 2, 4), x)), "dgesv_", "'info' to 2");

  tn_host *between = open_host(
      BLAS, "void dsyevx_(const char *jobz = \"V\", const char &range = 'V', char *uplo = \"U\", const int &n, "
            "scratch inout colmajor double a[n][n], const int &lda = n, const double &low, const double &high, "
            "const int &il = 0, const int &iu = 0, const double &tolerance = 0, int &m, double w[m <= n], "
            "colmajor double z[n][m], const int &ldz = n, scratch double work[lwork], const int &lwork = 8 * n, "
            "scratch int iwork[5 * n], scratch int ifail[n], status int &info, size_t = 1, size_t = 1, size_t = 1)");
  tn_tensor *found[2];
  tn_list inputs = TN_LIST(f64(TN_SHAPE(3, 3), 1, 0, 0, 0, 9, 0, 0, 0, 5), f64(TN_SCALAR, 2), f64(TN_SCALAR, 10));
  assert_ok(tn_host_call(s, between, inputs, TN_NO_ATTRS, 2, found));
  assert_close(found[0], f64(TN_SHAPE(2), 5, 9), 1e-12);
  assert_close(found[1], f64(TN_SHAPE(3, 2), 0, 0, 0, 1, 1, 0), 1e-12);
}

Test(libraries, gsl_takes_structs_and_handles) {
  tn_tensor *parts[2];
  tn_host *gamma =
      open_host(GSL, "status int gsl_sf_gamma_e(const double x, struct { double val; double err; } &result)");
  assert_ok(tn_host_call(s, gamma, TN_LIST(f64(TN_SHAPE(2), 4, 5)), TN_NO_ATTRS, 2, parts));
  assert_close(parts[0], f64(TN_SHAPE(2), 6, 24), 1e-12);
  assert_same(apply(GSL, "struct { double dat[2]; } gsl_complex_mul_real(struct { double dat[2]; } a, double x)",
                    f64(TN_SHAPE(2), 1, 2), f64(TN_SHAPE(2), 2, 3)),
              f64(TN_SHAPE(2, 2), 2, 4, 3, 6));
  assert_close(apply(GSL,
                     "status int gsl_fft_real_transform(inout double x[n], size_t stride = 1, size_t n, "
                     "void *table = gsl_fft_real_wavetable_alloc(size_t n) ~ gsl_fft_real_wavetable_free, "
                     "void *work = gsl_fft_real_workspace_alloc(size_t n) ~ gsl_fft_real_workspace_free)",
                     f64(TN_SHAPE(4), 1, 2, 3, 4)),
               f64(TN_SHAPE(4), 10, -2, 2, -2), 1e-12);
}

Test(libraries, fftw_plans_suit_every_position) {
  static const char *const prototypes[] = {
      /* Planned for aligned rows, which only some are. */
      "stateless void fftw_execute_dft_r2c(void *plan = fftw_plan_dft_r2c_1d(int n, const double x[n], double complex "
      "y[n/2+1], unsigned flags = 64) ~ fftw_destroy_plan, const double x[n], double complex y[n/2+1])",
      /* Planned by trial, which overwrites the buffers. */
      "stateless void fftw_execute_dft_r2c(void *plan = fftw_plan_dft_r2c(int rank = 1, const int size[1] = {n}, "
      "double x[n], double complex y[n/2+1], unsigned flags = 0) ~ fftw_destroy_plan, scratch inout double x[n], "
      "double complex y[n/2+1])",
      /* Planned for the very addresses. */
      "stateless void fftw_execute(void *plan = fftw_plan_dft_r2c_1d(int n, const double x[n], double complex "
      "y[n/2+1], "
      "unsigned flags = 64) ~ fftw_destroy_plan, unused const double x[n], unused double complex y[n/2+1])"};
  enum { ROWS = 6, N = 15 };
  reopen_context((tn_context_options){.threads = 2});
  tn_tensor *x = random_tensor(TN_FLOAT64, TN_SHAPE(ROWS, N), -1, 1);
  double spectra[ROWS][N / 2 + 1][2] = {0};
  for (int row = 0; row < ROWS; row++)
    for (int k = 0; k <= N / 2; k++)
      for (int t = 0; t < N; t++) {
        double angle = -2 * 3.14159265358979323846 * k * t / N;
        spectra[row][k][0] += tn_tensor_number(x, row * N + t) * __builtin_cos(angle);
        spectra[row][k][1] += tn_tensor_number(x, row * N + t) * __builtin_sin(angle);
      }
  for (size_t i = 0; i < sizeof prototypes / sizeof *prototypes; i++)
    assert_close(apply(FFTW, prototypes[i], x), tn_tensor_copy(s, TN_COMPLEX128, TN_SHAPE(ROWS, N / 2 + 1), spectra),
                 1e-12);
}

Test(libraries, zlib_packs_and_unpacks_strings) {
  tn_tensor *words = texts("", "tenon tenon tenon tenon tenon", "mortise");
  tn_tensor *packed = apply("libz.so.1",
                            "status int compress(char out[m <= n + n / 100 + 64], unsigned long &m, "
                            "const char text[n], unsigned long n)",
                            words);
  tn_host *unpack = open_host("libz.so.1", "status int uncompress(char out[m <= 100], unsigned long &m, "
                                           "const char packed[n], unsigned long n)");
  assert_same(tn_host_apply(s, unpack, TN_LIST(packed)), words);
  assert_error(!tn_host_apply(s, unpack, TN_LIST(texts("not packed"))), "uncompress", "-3");
}

Test(libraries, what_is_missing_is_named) {
  assert_error(!tn_host_open(s, "libnothing.so.9", "int f(int x)"), "libnothing.so.9");
  assert_error(!tn_host_open(s, LIBM, "double erfx(double x)"), "'erfx'", LIBM);
  assert_error(!tn_host_open(s, BLAS, "void dgesv(void)"), "did you mean 'dgesv_'");
  assert_error(!tn_host_open(s, LIBC, "int optind(void)"), "variable");
}

Test(libraries, the_working_directory_is_never_searched) {
#ifdef EMULATED
  cr_skip("the shell cannot start a command for another processor");
#endif
  static const char *const paths[] = {"", ":", ".", "/nowhere:."};
  for (size_t i = 0; i < sizeof paths / sizeof *paths; i++) {
    command_result result = run_command("cd " BUILD_DIR "/examples/plugin && LD_LIBRARY_PATH=%s ../../tenon call "
                                        "libsignal.so running_total 1",
                                        paths[i]);
    cr_assert(result.status == 1 && strstr(result.err, "working directory is never searched"), "%s", result.err);
  }
  command_result result = run_command("cd " BUILD_DIR "/examples/plugin && LD_LIBRARY_PATH=.:$PWD ../../tenon call "
                                      "libsignal.so running_total 1.5");
  cr_assert_eq(result.status, 0, "%s", result.err);
}

static tn_status open_and_call_many_forms(void) {
  tn_tensor *words = texts("tenon", "mortise");
  tn_host *copy = tn_host_open(s, LIBC, "stateless owned(free) char *strndup(const char text[n], size_t n)");
  tn_host *print = tn_host_open(s, LIBC,
                                "int snprintf(char text[return <= 99], size_t = 99, const char * = \"%Lg\", ..., "
                                "long double x, unused struct { int a[2]; } &b, void *h = malloc(size_t = 8) ~ free)");
  if (!words || !copy || !print) return tn_error_code(s);
  tn_tensor *copied = tn_host_apply(s, copy, TN_LIST(words));
  tn_tensor *x = tn_tensor_scalar(s, TN_FLOAT32, 1.5), *expected = tn_tensor_string(s, "1.5");
  tn_tensor *printed = x ? tn_graph_apply(s, trace_host(print, TN_LIST(x)), TN_LIST(x)) : NULL;
  if (!copied || !printed || !expected) return tn_error_code(s);
  assert_same(copied, words);
  assert_same(printed, expected);
  return TN_OK;
}

Test(libraries, any_allocation_may_fail) { cr_assert_gt(fail_each_allocation(open_and_call_many_forms), 10); }
