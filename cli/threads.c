/* OpenBLAS starts a thread for each CPU when it is loaded, before main, unless its variable says otherwise. */
#include "process.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <unistd.h>

static char one_thread[] = "OPENBLAS_NUM_THREADS=1";
static char **borrowed_place, *displaced;

static char **find_variable(char **environment, const char *prefix) {
  for (; *environment; environment++)
    if (strncmp(*environment, prefix, strlen(prefix)) == 0) return environment;
  return NULL;
}

/* Runs ahead of every library's constructor. setenv would not last, because the C library then takes `environment` as
 * it is. So the setting borrows the place of a variable that no constructor reads, and threads_bound gives it back. */
static void before_libraries(int count, char **arguments, char **environment) {
  static const char *const lenders[] = {"OPENBLAS_NUM_THREADS=", "_=", "SHLVL=", "PWD=", "PATH=", "HOME="};
  (void)count;
  for (size_t i = 0; i < sizeof lenders / sizeof *lenders && !borrowed_place; i++)
    borrowed_place = find_variable(environment, lenders[i]);
  if (borrowed_place) {
    displaced = *borrowed_place;
    *borrowed_place = one_thread;
    return;
  }
  /* With none of them, start again with one more variable. */
  char *longer[1024] = {one_thread};
  for (size_t i = 0; environment[i]; i++) {
    if (i + 2 == sizeof longer / sizeof *longer) return;
    longer[i + 1] = environment[i];
  }
  execve((const char *)getauxval(AT_EXECFN), arguments, longer); /* NOLINT(performance-no-int-to-ptr): it is one */
}

__attribute__((section(".preinit_array"), used)) static void (*run_first)(int, char **, char **) = before_libraries;

static void set_count(const char *variable, int count) {
  char text[16];
  snprintf(text, sizeof text, "%d", count);
  setenv(variable, text, 1);
}

void threads_bound(int count) {
  /* A constructor that called setenv has moved the environment. */
  char **place = borrowed_place ? find_variable(environ, one_thread) : NULL;
  if (place) *place = displaced;
  borrowed_place = NULL;
  set_count("OPENBLAS_NUM_THREADS", 1);
  set_count("OMP_NUM_THREADS", count);
}

void threads_lend_to_blas(int count) {
  void (*set_threads)(int) = (void (*)(int))dlsym(RTLD_DEFAULT, "openblas_set_num_threads");
  if (set_threads && count > 1) set_threads(count);
}
