/* libFuzzer's entry points. It passes over arguments that start with two dashes, so --target=NAME and --cpu-seconds=N
 * are ours. */
#include "tests/fuzz/fuzz.h"
#include <math.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define TARGET_OPTION "--target="
#define TIME_OPTION "--cpu-seconds="

static const fuzz_target *target;
static double cpu_seconds = INFINITY;

int LLVMFuzzerInitialize(int *count, char ***arguments) {
  for (int i = 1; i < *count; i++) {
    const char *argument = (*arguments)[i];
    if (!strncmp(argument, TARGET_OPTION, strlen(TARGET_OPTION))) target = fuzz_find(argument + strlen(TARGET_OPTION));
    if (!strncmp(argument, TIME_OPTION, strlen(TIME_OPTION)))
      cpu_seconds = strtod(argument + strlen(TIME_OPTION), NULL);
  }
  if (target) return atexit(fuzz_finish);
  fputs("give " TARGET_OPTION "NAME, with the name of a folder in tests/fuzz/corpus\n", stderr);
  exit(2);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length) {
  fuzz_run(target, bytes, length);
  /* libFuzzer's own limit is on the clock, which says little on a busy machine. At this signal it stops in good order.
   */
  if ((double)clock() / CLOCKS_PER_SEC > cpu_seconds) raise(SIGUSR1);
  return 0;
}
