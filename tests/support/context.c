/* The suites' context, over an allocator that counts and can fail. */
#include "executor/base/context.h"
#include "tests/support/support.h"
#include <malloc.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

tn_context *context;
tn_scope *s;

static atomic_size_t allocations, live_blocks, live_bytes, failures;
static atomic_size_t first_failing = SIZE_MAX, last_failing;
static tn_context_options last_options;
static bool lacks_vectors;
static void (*test_body)(void);
static char warning_lines[1 << 16];
static pthread_mutex_t warning_lock = PTHREAD_MUTEX_INITIALIZER;

static void *reallocate(void *block, size_t size, void *user) {
  (void)user;
  size_t number = size ? allocations++ : 0;
  if (size && number >= first_failing && number <= last_failing) {
    failures++;
    return NULL;
  }
  size_t old_bytes = block ? malloc_usable_size(block) : 0;
  bool is_new = !block;
  if (!size) {
    live_blocks--;
    live_bytes -= old_bytes;
    free(block);
    return NULL;
  }
  if (!(block = realloc(block, size))) return NULL;
  live_blocks += is_new;
  live_bytes += malloc_usable_size(block) - old_bytes;
  return block;
}

static void keep_warning(const char *message, void *user) {
  (void)user;
  pthread_mutex_lock(&warning_lock);
  size_t used = strlen(warning_lines);
  snprintf(warning_lines + used, sizeof warning_lines - used, "%s\n", message);
  pthread_mutex_unlock(&warning_lock);
}

size_t allocation_count(void) { return allocations; }
size_t allocated_bytes(void) { return live_bytes; }
const char *warnings(void) { return warning_lines; }

static void free_context(void) {
  tn_scope_free(s);
  tn_context_free(context);
  s = NULL;
  context = NULL;
}

void reopen_context(tn_context_options options) {
  free_context();
  options.size = sizeof options;
  options.reallocate = reallocate;
  options.log = keep_warning;
  last_options = options;
  context = tn_context_new(&options);
  s = tn_scope_new(context);
  cr_assert_not_null(s, "%s", warning_lines);
  lacks_vectors |= options.vectors > context->options.vectors;
}

static void run_test_body(void) {
  test_body();
  if (lacks_vectors) cr_skip_test("passed, but for a vector level that this CPU lacks");
}

/* The linker puts this between each test and its runner. */
void __real_criterion_internal_test_main(void (*body)(void));
void __wrap_criterion_internal_test_main(void (*body)(void)) {
  test_body = body;
  __real_criterion_internal_test_main(run_test_body);
}

/* Leaks are looked for in each test's process, and not in Criterion's runner, which loses some of its timers. */
__attribute__((visibility("default"))) int __lsan_is_turned_off(void) { return !test_body; }

void open_context(void) { reopen_context((tn_context_options){0}); }

void close_context(void) {
  free_context();
  free_test_files();
  if (!live_blocks) return;
  /* A failed assertion in a teardown would not fail the run; a crash does. */
  fprintf(stderr, "%zu blocks of %zu bytes in all were never freed\n", (size_t)live_blocks, (size_t)live_bytes);
  abort();
}

/* Returns whether the allocation was reached. */
static bool fail_one(tn_status (*work)(void), size_t number, bool lastingly) {
  reopen_context(last_options);
  size_t failures_before = failures;
  last_failing = lastingly ? SIZE_MAX : allocations + number;
  first_failing = allocations + number;
  tn_status status = work();
  first_failing = SIZE_MAX;
  bool is_reached = failures != failures_before;
  cr_assert(status == TN_OK || (is_reached && status == TN_OUT_OF_MEMORY), "allocation %zu: %s: %s", number,
            tn_status_name(status), tn_error_message(s));
  if (status) {
    cr_assert_str_not_empty(tn_error_message(s), "allocation %zu failed with no message", number);
    tn_scope_free(s);
    s = tn_scope_new(context);
    cr_assert_eq(work(), TN_OK, "after allocation %zu failed: %s", number, tn_error_message(s));
  }
  free_context();
  cr_assert_eq(live_blocks, 0, "%zu blocks leak when allocation %zu fails", (size_t)live_blocks, number);
  return is_reached;
}

void tally_faults(const char *kind, size_t count) {
  const char *tally = getenv("TENON_FAULT_TALLY");
  FILE *file = tally ? fopen(tally, "a") : NULL;
  if (!file) return;
  fprintf(file, "%s %zu %s::%s\n", kind, count, criterion_current_test->category, criterion_current_test->name);
  fclose(file);
}

size_t fail_each_allocation(tn_status (*work)(void)) {
  size_t count = 0;
  while (fail_one(work, count, false) && fail_one(work, count, true)) count++;
  reopen_context(last_options);
  tally_faults("allocations", count);
  return count;
}
