#include "tests/fuzz/fuzz.h"
#include "tests/support/support.h"

TestSuite(flow, .fini = fuzz_finish, .timeout = 120);

/* The target aborts on a wrong answer, a crash or a leak. A third of the programs are whole. */
Test(flow, seeded_nests_give_their_answers_or_are_refused) {
  dice d = {1};
  for (size_t i = 0; i < 900; i++) {
    uint8_t bytes[14];
    for (size_t j = 0; j < sizeof bytes; j++) bytes[j] = (uint8_t)roll(&d, 256);
    fuzz_run(fuzz_find("flow"), bytes, 8 + i % 3 * 3);
  }
}
