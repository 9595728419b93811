/* Seeded networks agree op by op, in a plan, on threads and in engines, at each level of vector code. SEEDS=5000-9000
 * picks other seeds, and FUZZ_SHOW=1 prints each network. */
#include "tests/fuzz/program.h"
#include "tests/support/support.h"
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

TestSuite(layers, .fini = fuzz_finish, .timeout = 900);

Test(layers, agree_however_they_run) {
  const char *range = getenv("SEEDS");
  if (!range) range = "0-1200";
  char *rest;
  unsigned long first = strtoul(range, &rest, 10), end = *rest ? strtoul(rest + 1, NULL, 10) : first + 1;
  for (unsigned long seed = first; seed < end; seed++) {
    snprintf(fuzz_subject, sizeof fuzz_subject, "seed %lu: ", seed);
    const uint8_t bytes[] = {seed % 3, (uint8_t)seed, (uint8_t)(seed >> 8), (uint8_t)(seed >> 16)};
    fuzz_run(fuzz_find("layers"), bytes, sizeof bytes);
  }
  cr_log_info(
      "%zu elements: %zu exact, %zu unknown, %zu not finite, %zu -0; %zu conversions, %zu runs of engines, %zu resized",
      compared.elements, compared.exact, compared.unknown, compared.non_finite, compared.negative_zeros,
      compared.conversions, compared.engine_runs, compared.resized_runs);
  if (end - first < 500) return;
  cr_assert_gt(compared.exact, compared.elements / 4);
  cr_assert_lt(compared.unknown, compared.elements / 8);
  cr_assert_gt(compared.non_finite, compared.elements / 200);
  cr_assert_gt(compared.negative_zeros, compared.elements / 1000);
  cr_assert_gt(compared.resized_runs, (end - first) / 4);
  if (access(BUILD_DIR "/" TN_ONEDNN_PLUGIN, F_OK) != 0)
    cr_skip_test("passed, but for engines: oneDNN is not installed");
  cr_assert_gt(compared.engine_runs, compared.conversions / 2);
}
