/* Replays the corpus through the fuzz targets, which abort where a promise is broken. */
#include "tests/fuzz/fuzz.h"
#include "tests/support/support.h"
#include <glob.h>
#include <stdio.h>
#include <stdlib.h>

static void finish(void) {
  fuzz_finish();
  free_test_files();
}

TestSuite(corpus, .fini = finish, .timeout = 120);

static void run_exactly(const fuzz_target *target, const void *bytes, size_t length) {
  uint8_t *copy = fuzz_copy(bytes, length);
  fuzz_run(target, copy, length);
  free(copy);
}

/* Each file whole, and cut in half. */
static void replay(const char *name) {
  const fuzz_target *target = fuzz_find(name);
  char pattern[64];
  glob_t files;
  snprintf(pattern, sizeof pattern, "tests/fuzz/corpus/%s/*", name);
  cr_assert_not_null(target);
  cr_assert_eq(glob(pattern, 0, NULL, &files), 0, "there is nothing at %s", pattern);
  for (size_t i = 0; i < files.gl_pathc; i++) {
    tn_string input = read_file(files.gl_pathv[i]);
    cr_log_info("%s", files.gl_pathv[i]);
    run_exactly(target, input.bytes, input.length);
    run_exactly(target, input.bytes, input.length / 2);
  }
  globfree(&files);
}

Test(corpus, prototype) { replay("prototype"); }
Test(corpus, graph) { replay("graph"); }
Test(corpus, text_graph) { replay("text_graph"); }
Test(corpus, onnx) { replay("onnx"); }
Test(corpus, flow) { replay("flow"); }
Test(corpus, saved_model) { replay("saved_model"); }
Test(corpus, checkpoint) { replay("checkpoint"); }
Test(corpus, example) { replay("example"); }
Test(corpus, npy) { replay("npy"); }
Test(corpus, csv) { replay("csv"); }
Test(corpus, literal) { replay("literal"); }
Test(corpus, wav) { replay("wav"); }
Test(corpus, image) { replay("image"); }
Test(corpus, recording) { replay("recording"); }
Test(corpus, stream) { replay("stream"); }
Test(corpus, ops) { replay("ops"); }
Test(corpus, layers) { replay("layers"); }

/* What an input of this target means depends on the list of ops, so seeded ones keep every op covered. */
Test(corpus, seeded_programs_agree_however_they_run) {
  dice d = {1};
  for (int i = 0; i < 12000; i++) {
    uint8_t bytes[28];
    for (size_t j = 0; j < sizeof bytes; j++) bytes[j] = (uint8_t)roll(&d, 256);
    run_exactly(fuzz_find("ops"), bytes, 8 + roll(&d, sizeof bytes - 7));
  }
}
