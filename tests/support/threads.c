/* Appends the name of each test that starts a thread, or a command that may, to the file that TENON_THREADED names.
 * `make test-threads` runs those. The linker puts these functions in front of the real ones; see mk/runner.mk. */
#include "tests/support/support.h"
#include <pthread.h>
#include <spawn.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

static void note_test(void) {
  static atomic_bool is_noted;
  const char *path = getenv("TENON_THREADED");
  const struct criterion_test *test = criterion_current_test;
  if (!path || !test || atomic_exchange(&is_noted, true)) return;
  FILE *file = fopen(path, "a");
  if (file && fprintf(file, "%s/%s\n", test->category, test->name) > 0 && fclose(file) == 0) return;
  perror(path);
  abort();
}

#define NOTING(result, name, parameters, arguments)                                                                    \
  result __real_##name parameters;                                                                                     \
  result __wrap_##name parameters {                                                                                    \
    note_test();                                                                                                       \
    return __real_##name arguments;                                                                                    \
  }

NOTING(int, pthread_create, (pthread_t * thread, const pthread_attr_t *attributes, void *(*work)(void *), void *user),
       (thread, attributes, work, user))
NOTING(int, system, (const char *command), (command))
NOTING(FILE *, popen, (const char *command, const char *mode), (command, mode))
NOTING(int, posix_spawn,
       (pid_t * child, const char *path, const posix_spawn_file_actions_t *actions, const posix_spawnattr_t *attributes,
        char *const *arguments, char *const *environment),
       (child, path, actions, attributes, arguments, environment))

void skip_under_thread_sanitizer(void) {
  if (strstr(BUILD_DIR, "thread")) cr_skip_test("not under ThreadSanitizer");
}
