/* Timing for `make bench`. Machines are noisy, so work is always timed in turns with its baseline. */
#ifndef TENON_BENCH_H
#define TENON_BENCH_H

#include <tenon/tenon.h>

/* Does its work `times` times. */
typedef void (*bench_work)(size_t times, void *user);

typedef struct bench_side {
  bench_work work;
  void *user;
  double units; /* of the row's kind in one time, such as the ops of a graph; 0 means 1 */
} bench_side;

/* F: one bare, prepared ffi_call of int plus(int, int). */
extern const bench_side bench_f;

/* Times the sides in turns, and stores for each the nanoseconds per unit of its quickest turn. */
void bench_measure(size_t count, const bench_side *sides, double *nanoseconds);

/* Prints a heading; and a row, with its ratio to the baseline and the most that this should be (0: no target). */
void bench_heading(const char *title);
void bench_report(const char *name, double value, const char *baseline_name, double baseline, const char *unit,
                  double target);

/* Measures and reports one side against a baseline, such as bench_f under the name "F". */
void bench_compare(const char *name, bench_side side, const char *baseline_name, bench_side baseline, double target);

/* Exits with the scope's message unless `ok`. */
void bench_require(tn_scope *s, bool ok);

#endif
