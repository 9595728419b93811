#include "tests/support/ops_run.h"
#include "tests/support/support.h"
#include <stdio.h>
#include <stdlib.h>

static atomic_uchar *marks;
static atomic_bool walks_the_registry;

/* Before a test can lower its limits, or make writes fail. */
__attribute__((constructor)) static void open_marks(void) {
  const char *path = getenv("TENON_OPS_RUN");
  if (!path || !*path) return;
  marks = map_op_marks(path);
  if (marks) return;
  perror(path);
  exit(EXIT_FAILURE);
}

/* The suites' copy of the executor calls this. Relaxed, so that it hides no race from ThreadSanitizer. */
void tn_note_op_run(const char *name) {
  if (marks && !atomic_load_explicit(&walks_the_registry, memory_order_relaxed))
    atomic_store_explicit(&marks[op_mark(name)], 1, memory_order_relaxed);
}

const tn_op_def *walk_registry(const tn_context *of, size_t index) {
  walks_the_registry = true;
  return (tn_op_at)(of, index);
}
