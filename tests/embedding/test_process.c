/* Threads, OpenBLAS and forks, as programs/guest.c sees them in a process of its own. */
#include "tests/support/support.h"
#include <string.h>
#include <unistd.h>

TENON_SUITE(process);

#define GUEST BUILD_DIR "/tests/embedding/programs/guest "

static void assert_tells(const char *environment, const char *steps, const char *told) {
  command_result result = run_command("env -u OPENBLAS_NUM_THREADS %s " GUEST "%s", environment, steps);
  cr_assert_eq(result.status, 0, "%s: %s%s", steps, result.out, result.err);
  cr_assert_str_eq(result.out, told, "%s: %s", steps, result.out);
}

Test(process, openblas_is_mapped_only_when_needed_and_starts_no_thread) {
  skip_under_thread_sanitizer();
  assert_tells("", "threads=0 small tell doubles tell",
               "threads 1, blas 0, variable unset\nthreads 1, blas 1, variable unset\n");
  assert_tells("OPENBLAS_NUM_THREADS=4", "threads=2 doubles tell", "threads 2, blas 1, variable 4\n");
  assert_tells("env -i", "portable tell", "threads 1, blas 1, variable unset\n");
}

Test(process, a_program_that_loaded_openblas_keeps_its_settings) {
  skip_under_thread_sanitizer();
  command_result result = run_command("OPENBLAS_NUM_THREADS=1 " GUEST "own_blas threads=2 doubles tell");
  cr_assert(result.status == 0 && strstr(result.out, "blas 3"), "%s%s", result.out, result.err);
}

Test(process, without_openblas_only_the_ops_that_need_it_fail) {
  write_file(scratch_path("libopenblas.so.0"), "", 0);
  command_result result =
      run_command("LD_LIBRARY_PATH=%s " GUEST "threads=2 small singles doubles portable", scratch_path(""));
  cr_assert_eq(result.status, 1, "%s%s", result.out, result.err);
  cr_assert(strstr(result.out, "doubles failed") && strstr(result.out, "needs OpenBLAS"), "%s", result.out);
}

Test(process, a_child_frees_the_context_or_starts_its_threads_anew) {
  skip_under_thread_sanitizer();
  assert_tells("", "threads=3 small fork tell", "threads 1, blas 0, variable unset\n");
  assert_tells("", "threads=3 doubles fork doubles fork singles tell", "threads 3, blas 1, variable unset\n");
  assert_tells("", "own_blas threads=2 doubles fork doubles", "");
}

Test(process, a_child_runs_an_engine_that_its_parent_has_run) {
  skip_under_thread_sanitizer();
  if (access(BUILD_DIR "/libtenon_onednn.so", F_OK)) cr_skip_test("built without oneDNN");
  assert_tells("", "threads=2 engine engine fork engine fork engine", "");
}
