#include "ops/blas.h"
#include <dlfcn.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define LIBRARY "libopenblas.so.0"
enum { OPEN_FLAGS = RTLD_LAZY | RTLD_LOCAL | RTLD_NODELETE, REASON_SIZE = 256, OPENMP_PAUSE_SOFT = 1 };

/* There is one OpenBLAS in a process, whatever the number of contexts. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; /* over loading */
static atomic_bool is_loaded;
static void *library;
static tn_blas functions;
static bool is_ours; /* whether we were the first to load it, and so choose its settings */
static struct {
  int (*get_threads)(void);
  void (*set_threads)(int);
  int (*pause)(int kind);
} openmp; /* all NULL, except with that build of OpenBLAS */

/* OpenBLAS starts a thread for each CPU as it loads, unless the environment says otherwise. setenv could free what
 * another thread is reading, so a longer copy stands in for the environment meanwhile, and is kept for such readers. */
static void *open_without_threads(void) {
  static char one_thread[] = "OPENBLAS_NUM_THREADS=1";
  static char **copy;
  static size_t capacity;
  char **original = environ;
  size_t count = 0;
  while (original && original[count]) count++;
  if (count + 2 > capacity) {
    char **larger = realloc(copy, (count + 2) * sizeof *copy); /* only after an earlier attempt has failed */
    if (!larger) return NULL;
    copy = larger;
    capacity = count + 2;
  }
  copy[0] = one_thread;
  for (size_t i = 0; i < count; i++) copy[i + 1] = original[i];
  copy[count + 1] = NULL;
  environ = copy;
  void *opened = dlopen(LIBRARY, OPEN_FLAGS);
  if (environ == copy)
    environ = original;
  else if (environ && environ[0] == one_thread) /* a constructor has added a variable, which stays */
    for (char **place = environ; *place; place++) place[0] = place[1];
  return opened;
}

/* GNU OpenMP would wait in the child for threads that only the parent has. It starts new ones when it needs them. */
static void before_fork(void) { openmp.pause(OPENMP_PAUSE_SOFT); }

static void find_openmp(void) {
  openmp.get_threads = (int (*)(void))dlsym(library, "omp_get_max_threads");
  openmp.set_threads = (void (*)(int))dlsym(library, "omp_set_num_threads");
  openmp.pause = (int (*)(int))dlsym(library, "omp_pause_resource_all");
  /* This fails only for want of memory, and then costs nothing unless the program forks. */
  if (openmp.pause && !is_ours) pthread_atfork(before_fork, NULL, NULL);
}

static bool open_library(void) {
  if (!library) library = dlopen(LIBRARY, OPEN_FLAGS | RTLD_NOLOAD);
  if (!library) {
    library = open_without_threads();
    is_ours = library != NULL;
  }
  if (!library) return false;
#define FIND(name)                                                                                                     \
  functions.name = (__typeof__(name) *)dlsym(library, #name);                                                          \
  if (!functions.name) return false;
  TN_BLAS_FUNCTIONS(FIND)
#undef FIND
  find_openmp();
  return true;
}

static const tn_blas *load(char reason[REASON_SIZE]) {
  if (atomic_load_explicit(&is_loaded, memory_order_acquire)) return &functions;
  pthread_mutex_lock(&lock);
  bool is_open = is_loaded || open_library();
  if (is_open) {
    is_loaded = true;
  } else {
    const char *error = dlerror();
    snprintf(reason, REASON_SIZE, "%s", error ? error : "out of memory");
  }
  pthread_mutex_unlock(&lock);
  return is_open ? &functions : NULL;
}

const tn_blas *tn_blas_load(void) {
  char unread[REASON_SIZE]; /* the caller has another way */
  return load(unread);
}

const tn_blas *tn_blas_require(tn_call *call) {
  char reason[REASON_SIZE];
  const tn_blas *blas = load(reason);
  if (!blas) tn_call_fail(call, TN_NOT_FOUND, "this needs OpenBLAS (" LIBRARY "), which did not load: %s", reason);
  return blas;
}

void *tn_blas_find(tn_call *call, const char *name) {
  if (!tn_blas_require(call)) return NULL;
  void *function = dlsym(library, name);
  if (!function) tn_call_fail(call, TN_NOT_FOUND, "this needs %s, which this build of OpenBLAS lacks", name);
  return function;
}

static bool limits_openmp(void) { return is_ours && openmp.get_threads && openmp.set_threads; }

bool tn_blas_has_threads(void) { return !limits_openmp() && functions.openblas_get_num_threads() > 1; }

/* The OpenMP build follows OpenMP's count, which each calling thread has for itself. */
int tn_blas_enter(void) {
  int before = limits_openmp() ? openmp.get_threads() : 1;
  if (before != 1) openmp.set_threads(1);
  return before;
}

void tn_blas_leave(int entered) {
  if (entered != 1) openmp.set_threads(entered);
}
