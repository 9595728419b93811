/* What the command's suites share. */
#ifndef TENON_TESTS_CLI_COMMAND_H
#define TENON_TESTS_CLI_COMMAND_H

#include "tests/support/support.h"
#include <string.h>

/* Runs the command with these arguments, as a shell reads them. */
#define TENON BUILD_DIR "/tenon "
#define tenon(...) run_command(TENON __VA_ARGS__)

/* Asserts an exit status, and that each text is on standard output if it is 0, else on standard error. */
#define assert_exit(result, status, ...) check_exit(__LINE__, result, status, (const char *[]){__VA_ARGS__, NULL})

static inline void check_exit(int line, command_result result, int status, const char *const *texts) {
  cr_assert_eq(result.status, status, "line %d: exit status %d\n%s%s", line, result.status, result.out, result.err);
  for (; *texts; texts++)
    cr_assert(strstr(status ? result.err : result.out, *texts), "line %d: no '%s' in\n%s%s", line, *texts, result.out,
              result.err);
}

static inline const char *scratch_text(const char *name, const char *text) {
  const char *path = scratch_path(name);
  write_file(path, text, strlen(text));
  return path;
}

#endif
