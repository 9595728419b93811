#include "bench.h"
#include <ffi.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

/* Many short turns, so that some of them meet a quiet machine. */
enum { TURN_NANOSECONDS = 1000000, ROW_NANOSECONDS = 400000000, LEAST_TURNS = 5, MOST_SIDES = 16 };

static __attribute__((noinline)) int plus(int a, int b) { return a + b; }

static void call_plus(size_t times, void *user) {
  (void)user;
  ffi_cif cif;
  ffi_type *types[] = {&ffi_type_sint, &ffi_type_sint};
  int a = 1, b = 2;
  ffi_arg result;
  if (ffi_prep_cif(&cif, FFI_DEFAULT_ABI, 2, &ffi_type_sint, types) != FFI_OK) exit(1);
  while (times--) ffi_call(&cif, FFI_FN(plus), &result, (void *[]){&a, &b});
}

const bench_side bench_f = {.work = call_plus};

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return 1e9 * (double)time.tv_sec + (double)time.tv_nsec;
}

static double time_turn(const bench_side *side, size_t times) {
  double start = now();
  side->work(times, side->user);
  return now() - start;
}

void bench_measure(size_t count, const bench_side *sides, double *nanoseconds) {
  size_t times[MOST_SIDES];
  if (count > MOST_SIDES) exit(1);
  for (size_t i = 0; i < count; i++) {
    times[i] = 1;
    time_turn(&sides[i], 1);
    /* NOLINTNEXTLINE(misc-redundant-expression): two turns in a row must be long enough */
    while (time_turn(&sides[i], times[i]) < TURN_NANOSECONDS || time_turn(&sides[i], times[i]) < TURN_NANOSECONDS)
      times[i] *= 2;
  }
  double end = now() + ROW_NANOSECONDS;
  for (size_t turn = 0; turn < LEAST_TURNS || now() < end; turn++)
    for (size_t i = 0; i < count; i++) {
      double each = time_turn(&sides[i], times[i]) / (double)times[i] / (sides[i].units ? sides[i].units : 1);
      if (!turn || each < nanoseconds[i]) nanoseconds[i] = each;
    }
}

void bench_heading(const char *title) { printf("\n%s\n", title); }

void bench_report(const char *name, double value, const char *baseline_name, double baseline, const char *unit,
                  double target) {
  printf("  %-58s %11.1f %-3s %7.2f x %s (%.1f %s)", name, value, unit, value / baseline, baseline_name, baseline,
         unit);
  if (target) printf("  target %g%s", target, value / baseline > target ? "  MISSED" : "");
  printf("\n");
  fflush(stdout);
}

void bench_compare(const char *name, bench_side side, const char *baseline_name, bench_side baseline, double target) {
  double times[2];
  bench_measure(2, (bench_side[]){side, baseline}, times);
  bool is_long = times[1] >= 1e5;
  double scale = is_long ? 1e-3 : 1;
  bench_report(name, times[0] * scale, baseline_name, times[1] * scale, is_long ? "us" : "ns", target);
}

void bench_require(tn_scope *s, bool ok) {
  if (ok) return;
  fprintf(stderr, "%s\n", tn_error_message(s));
  exit(1);
}
