/* The threads of the libraries that host functions and plugins bring in, which read these variables as they load. */
#include "process.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

static void set_count(const char *variable, int count) {
  char text[16];
  snprintf(text, sizeof text, "%d", count);
  setenv(variable, text, 1);
}

void threads_bound(int count) {
  set_count("OPENBLAS_NUM_THREADS", 1);
  set_count("OMP_NUM_THREADS", count);
}

void threads_lend_to_blas(int count) {
  void *blas = count > 1 ? dlopen("libopenblas.so.0", RTLD_LAZY | RTLD_NOLOAD) : NULL;
  if (!blas) return;
  void (*set_threads)(int) = (void (*)(int))dlsym(blas, "openblas_set_num_threads");
  if (set_threads) set_threads(count);
  dlclose(blas);
}
