/* Runs a Criterion suite where Criterion's own runner cannot start: ThreadSanitizer refuses the addresses at which it
 * maps its shared memory, and under qemu-user it cannot execute itself again. This takes the place of libcriterion;
 * the tests and Criterion's macros stay as they are.
 *
 * Each test runs in a forked process. The arguments, if any, are patterns for the SUITE/NAME of those to run. */
#include <criterion/criterion.h>
#include <criterion/options.h>
#include <fnmatch.h>
#include <setjmp.h>
#include <signal.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum { EXIT_SKIPPED = 77, TIME_LIMIT_SECONDS = 600 };
typedef enum outcome { PASSED, FAILED, SKIPPED, OUTCOMES } outcome;

/* Test and TestSuite put their descriptions into these sections. */
extern struct criterion_test *__start_cr_tst[], *__stop_cr_tst[];
extern struct criterion_suite *__start_cr_sts[] __attribute__((weak)), *__stop_cr_sts[] __attribute__((weak));

/* Criterion declares the first as a constant. */
const struct criterion_test *current_test __asm__("criterion_current_test");
struct criterion_options criterion_options;

static atomic_int exit_status;
static _Thread_local jmp_buf *end_of_step;

static const struct criterion_test_extra_data *suite_data(void) {
  static const struct criterion_test_extra_data none;
  for (struct criterion_suite **suite = __start_cr_sts; suite != __stop_cr_sts; suite++)
    if (strcmp((*suite)->name, current_test->category) == 0) return (*suite)->data;
  return &none;
}

static void run_step(void (*step)(void)) {
  jmp_buf end;
  end_of_step = &end;
  if (setjmp(end) == 0 && step) step();
  end_of_step = NULL;
}

void criterion_internal_test_setup(void) {
  run_step(suite_data()->init);
  run_step(current_test->data->init);
}

void criterion_internal_test_main(void (*test)(void)) {
  if (exit_status == EXIT_SUCCESS) run_step(test);
}

void criterion_internal_test_teardown(void) {
  run_step(current_test->data->fini);
  run_step(suite_data()->fini);
}

void criterion_send_assert(struct criterion_assert_stats *assertion) {
  fprintf(stderr, "%s:%u: %s\n", assertion->file, assertion->line, assertion->message);
  exit_status = EXIT_FAILURE;
}

void criterion_abort_test(void) {
  if (!end_of_step) _exit(exit_status); /* on another thread than the test's */
  longjmp(*end_of_step, 1);
}

void criterion_skip_test(const char *format, ...) {
  (void)format;
  if (exit_status == EXIT_SUCCESS) exit_status = EXIT_SKIPPED;
  criterion_abort_test();
}

void cr_log(enum criterion_severity severity, const char *format, ...) {
  (void)severity;
  (void)format;
}

void criterion_continue_test(void) {}
void cri_asserts_passed_incr(void) {}
void cr_asprintf_free(char *text) { free(text); }

int cr_asprintf(char **text, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  int length = vasprintf(text, format, arguments);
  va_end(arguments);
  return length;
}

char *cr_translate_assert_msg(int message, ...) {
  (void)message;
  return strdup("the assertion failed");
}

static outcome run_current_test(void) {
  pid_t child = fork();
  if (child == 0) {
    alarm(TIME_LIMIT_SECONDS);
    current_test->test();
    exit(exit_status);
  }
  int status;
  if (child < 0 || waitpid(child, &status, 0) != child) return FAILED;
  const struct criterion_test_extra_data *expected = current_test->data;
  if (WIFSIGNALED(status)) return WTERMSIG(status) == expected->signal ? PASSED : FAILED;
  if (WEXITSTATUS(status) == EXIT_SKIPPED) return SKIPPED;
  return !expected->signal && WEXITSTATUS(status) == expected->exit_code ? PASSED : FAILED;
}

static bool is_chosen(int count, char **patterns) {
  for (int i = 0; i < count; i++)
    if (fnmatch(patterns[i], current_test->data->identifier_, 0) == 0) return true;
  return count <= 0;
}

int main(int count, char **arguments) {
  size_t totals[OUTCOMES] = {0};
  for (struct criterion_test **test = __start_cr_tst; test != __stop_cr_tst; test++) {
    current_test = *test;
    if (!is_chosen(count - 1, arguments + 1)) continue;
    outcome result = current_test->data->disabled || suite_data()->disabled ? SKIPPED : run_current_test();
    if (result == FAILED) fprintf(stderr, "FAILED: %s\n", current_test->data->identifier_);
    totals[result]++;
  }
  if (totals[PASSED] + totals[FAILED] + totals[SKIPPED])
    printf("%zu passed, %zu failed, %zu skipped\n", totals[PASSED], totals[FAILED], totals[SKIPPED]);
  return totals[FAILED] ? EXIT_FAILURE : EXIT_SUCCESS;
}
