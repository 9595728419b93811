/* Functions for the tests of the ops for TensorFlow and PyTorch. Each build with another FACTOR is another library. */
#include <stdatomic.h>
#include <string.h>
#include <time.h>

#ifndef FACTOR
#define FACTOR 2
#endif

float scale(float x) { return FACTOR * x; }

int count(void) {
  static atomic_int calls;
  return ++calls;
}

int refuse(int code) { return code; }

double weigh(double x, double by, const char *word, const int terms[2], int is_negative) {
  return (is_negative ? -x : x) * by + (double)strlen(word) + terms[0] - terms[1];
}

float dot(int n, const float *a, const float *b) {
  float sum = 0;
  for (int i = 0; i < n; i++) sum += a[i] * b[i];
  return sum;
}

void dot_gradient(int n, const float *a, const float *b, float dy, float *da, float *db) {
  for (int i = 0; i < n; i++) {
    da[i] = dy * b[i];
    db[i] = dy * a[i];
  }
}

/* With a FACTOR other than 2, this is a wrong port of a running sum. */
void running_sum(int n, const float *x, float *y) {
  for (int i = 0; i < n; i++) y[i] = x[i] + (i && (FACTOR == 2 || i < n - 1) ? y[i - 1] : 0);
}

void halves(int n, const float *x, float *y) {
  for (int i = 0; i < n / 2; i++) y[i] = x[i];
}

int positives(int n, const float *x, float *y) {
  int kept = 0;
  for (int i = 0; i < n; i++)
    if (x[i] > 0) y[kept++] = x[i];
  return kept;
}

/* Returns 1 once two threads are inside at the same time, or 0 after a long wait. */
int meet(int unused) {
  static atomic_int arrived;
  (void)unused;
  arrived++;
  for (int waits = 0; arrived < 2 && waits < 20000; waits++) nanosleep(&(struct timespec){.tv_nsec = 1000000}, NULL);
  return arrived >= 2;
}
