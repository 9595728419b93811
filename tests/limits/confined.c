#include "tests/limits/confined.h"
#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

enum { STACK_KB = 256, SANITIZED_STACK_KB = 4096, ADDRESS_SPACE_KB = 1 << 20 };

/* Any program built with AddressSanitizer or ThreadSanitizer has this function. */
static bool is_sanitized(void) { return dlsym(RTLD_DEFAULT, "__sanitizer_get_allocated_size"); }

/* What is mapped already does not count: OpenBLAS takes address space for each core of the machine as it loads. */
static void limit_address_space(void) {
  rlim_t pages = strtoul(read_file("/proc/self/statm").bytes, NULL, 10);
  struct rlimit limit;
  cr_assert_eq(getrlimit(RLIMIT_AS, &limit), 0);
  if (limit.rlim_cur != RLIM_INFINITY) return;
  limit.rlim_cur = pages * (rlim_t)getpagesize() + (rlim_t)ADDRESS_SPACE_KB * 1024;
  cr_assert_eq(setrlimit(RLIMIT_AS, &limit), 0);
}

void *confined(void *(*work)(void *user), void *user) {
  if (!is_sanitized()) limit_address_space();
  pthread_attr_t attributes;
  pthread_t thread;
  void *result;
  pthread_attr_init(&attributes);
  cr_assert_eq(pthread_attr_setstacksize(&attributes, (is_sanitized() ? SANITIZED_STACK_KB : STACK_KB) * 1024UL), 0);
  cr_assert_eq(pthread_create(&thread, &attributes, work, user), 0);
  cr_assert_eq(pthread_join(thread, &result), 0);
  pthread_attr_destroy(&attributes);
  return result;
}

command_result confined_command(const char *arguments) {
  if (is_sanitized()) return run_command(BUILD_DIR "/tenon %s", arguments);
  return run_command("ulimit -s %d && ulimit -v %d && " BUILD_DIR "/tenon %s", STACK_KB, ADDRESS_SPACE_KB, arguments);
}

tn_string nested_text(const char *head, const char *open, const char *middle, const char *close, const char *tail,
                      size_t count) {
  const char *path = scratch_path("nested");
  FILE *file = fopen(path, "w");
  cr_assert_not_null(file);
  fputs(head, file);
  for (size_t i = 0; i < count; i++) fputs(open, file);
  fputs(middle, file);
  for (size_t i = 0; i < count; i++) fputs(close, file);
  fputs(tail, file);
  cr_assert_eq(fclose(file), 0);
  return read_file(path);
}
