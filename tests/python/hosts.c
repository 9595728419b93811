/* Functions for the tests of the Python package to call. */
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdlib.h>
#include <unistd.h>

uint64_t address_of(const float *x) { return (uintptr_t)x; }

uint64_t address_written(float *y) { return (uintptr_t)y; }

double scale(double x, double by) { return x * by; }

void double_in_place(double *x, int n) {
  for (int i = 0; i < n; i++) x[i] *= 2;
}

/* Returns 1 once two threads have been in it at the same time, or 0 after ten seconds. */
int meet(void) {
  static atomic_int arrivals;
  int goal = (arrivals++ / 2 + 1) * 2;
  for (int i = 0; i < 10000 && arrivals < goal; i++) usleep(1000);
  return arrivals >= goal;
}

/* Presses Ctrl-C on meeting a 1. */
float interrupt_at_one(float x) {
  if (x == 1) raise(SIGINT);
  return x;
}

double apply(double (*f)(double), double x) { return f(x); }

typedef struct job {
  double (*f)(double), x;
} job;

static void *do_job(void *argument) {
  job *given = argument;
  given->x = given->f(given->x);
  return NULL;
}

double apply_on_a_thread(double (*f)(double), double x) {
  job given = {f, x};
  pthread_t thread;
  if (pthread_create(&thread, NULL, do_job, &given) == 0) pthread_join(thread, NULL);
  return given.x;
}

/* An object that keeps its callback for later. */
static atomic_int living;

void *box_new(double (*f)(double)) {
  job *box = calloc(1, sizeof *box);
  if (box) box->f = f;
  living += box != NULL;
  return box;
}

double box_apply(void *box, double x) { return ((job *)box)->f(x); }

void box_free(void *box) {
  living--;
  free(box);
}

int boxes_living(void) { return living; }

void box_call_and_free(void *box) {
  box_apply(box, 0);
  box_free(box);
}
