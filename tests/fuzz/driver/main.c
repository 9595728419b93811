/* libFuzzer's entry points. It passes over arguments that start with two dashes, so --target=NAME is ours. */
#include "tests/fuzz/fuzz.h"
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define TARGET_OPTION "--target="

static const fuzz_target *target;

int LLVMFuzzerInitialize(int *count, char ***arguments) {
  for (int i = 1; i < *count; i++)
    if (!strncmp((*arguments)[i], TARGET_OPTION, strlen(TARGET_OPTION)))
      target = fuzz_find((*arguments)[i] + strlen(TARGET_OPTION));
  if (target) return atexit(fuzz_finish);
  fputs("give " TARGET_OPTION "NAME, with the name of a folder in tests/fuzz/corpus\n", stderr);
  exit(2);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length) {
  fuzz_run(target, bytes, length);
  return 0;
}
