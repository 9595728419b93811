/* A thread draws the progress line, so that it moves during one long call too, and costs the work nothing. */
#include "terminal.h"

#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>
#include <time.h>
#include <unistd.h>

enum { TICK_NS = 250000000, SECOND_NS = 1000000000 };

static struct {
  const char *what;
  uint64_t total;
  _Atomic uint64_t done;
  pthread_t thread;
  sem_t stop;
  bool is_running, is_drawn;
} progress;

void progress_erase(void) {
  if (progress.is_drawn) fputs("\r\033[K", stderr);
  progress.is_drawn = false;
}

static void draw(unsigned seconds) {
  unsigned long long done = atomic_load_explicit(&progress.done, memory_order_relaxed), total = progress.total;
  flockfile(stderr);
  fprintf(stderr, "\r%s: ", progress.what);
  if (total > 1) fprintf(stderr, "%llu of %llu (%.0f%%), ", done, total, 100.0 * (double)done / (double)total);
  if (total == 0 && done > 0) fprintf(stderr, "%llu, ", done);
  fprintf(stderr, "%u s\033[K", seconds);
  fflush(stderr);
  progress.is_drawn = true;
  funlockfile(stderr);
}

static void *keep_drawing(void *unused) {
  uint64_t start = clock_now();
  for (uint64_t next = start + 2 * (uint64_t)TICK_NS;; next = clock_now() + TICK_NS) {
    struct timespec until = {(time_t)(next / SECOND_NS), (long)(next % SECOND_NS)};
    if (sem_clockwait(&progress.stop, CLOCK_MONOTONIC, &until) == 0) return unused;
    draw((unsigned)((next - start) / SECOND_NS));
  }
}

void progress_start(const char *what, uint64_t total) {
  progress_stop();
  if (!isatty(STDERR_FILENO) || sem_init(&progress.stop, 0, 0) != 0) return;
  progress.what = what;
  progress.total = total;
  progress_set(0);
  sigset_t all, before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  progress.is_running = pthread_create(&progress.thread, NULL, keep_drawing, NULL) == 0;
  pthread_sigmask(SIG_SETMASK, &before, NULL);
}

void progress_set(uint64_t done) { atomic_store_explicit(&progress.done, done, memory_order_relaxed); }

void progress_stop(void) {
  if (!progress.is_running) return;
  progress.is_running = false;
  sem_post(&progress.stop);
  pthread_join(progress.thread, NULL);
  sem_destroy(&progress.stop);
  progress_erase();
  fflush(stderr);
}
