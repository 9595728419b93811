/* What the suites share. They run from the project's root; BUILD_DIR names the folder with the built files. */
#ifndef TENON_TESTS_SUPPORT_H
#define TENON_TESTS_SUPPORT_H

#include <criterion/criterion.h>
#include <tenon/tenon.h>

/* Each test runs in a process of its own, with these made by TENON_SUITE. */
extern tn_context *context;
extern tn_scope *s;

/* Declares a suite whose tests get `context` and `s`, and fail if a block of the context is left at their end. */
#define TENON_SUITE(name) TestSuite(name, .init = open_context, .fini = close_context, .timeout = 120)
void open_context(void);
void close_context(void);

/* Replaces `context` and `s` by new ones with these options; the allocator and the log hook stay the suite's. A test
 * that asks for `vectors` that the CPU lacks runs with the best that it has, and counts as skipped unless it fails. */
void reopen_context(tn_context_options options);

/* The allocations made so far, the bytes held now, and all warnings so far, a line each. */
size_t allocation_count(void);
size_t allocated_bytes(void);
const char *warnings(void);

/* Runs `work` again and again on a new context, failing its first allocation, then its second and so on: once, and
 * lastingly. Each run must succeed or report TN_OUT_OF_MEMORY, leak nothing, and leave a context on which `work` then
 * succeeds. `work` asserts the results when it gets them. Returns the number of allocations failed. */
size_t fail_each_allocation(tn_status (*work)(void));

/* Appends a count of failures tried to the file that TENON_FAULT_TALLY names, if it is set. */
void tally_faults(const char *kind, size_t count);

/* A test that walks the registry knows no op's right answer, so what it runs from then on does not count as tested. */
#define tn_op_at(context, index) walk_registry(context, index)
const tn_op_def *walk_registry(const tn_context *of, size_t index);

/* Switches the process to a locale whose decimal mark is a comma. */
void use_decimal_comma(void);

#define assert_ok(status) cr_assert_eq((status), TN_OK, "%s", tn_error_message(s))
#define assert_made(object) cr_assert_not_null((object), "%s", tn_error_message(s))

/* Asserts that `failed` is true and that the scope's message holds each of the given texts. The error is cleared
 * before `failed` is evaluated, so the call that fails must be in it. */
#define assert_error(failed, ...)                                                                                      \
  do {                                                                                                                 \
    tn_scope_clear_error(s);                                                                                           \
    check_error(__FILE__, __LINE__, failed, (const char *[]){__VA_ARGS__, NULL});                                      \
  } while (0)

/* The same for a call in an earlier statement, before which the test must clear the error. It is cleared again here. */
#define assert_last_error(failed, ...)                                                                                 \
  do {                                                                                                                 \
    check_error(__FILE__, __LINE__, failed, (const char *[]){__VA_ARGS__, NULL});                                      \
    tn_scope_clear_error(s);                                                                                           \
  } while (0)
void check_error(const char *file, int line, bool failed, const char *const *texts);

/* A tensor of any real type or TN_BOOL, as in tensor_of(TN_INT32, TN_SHAPE(2), 1, 2). */
#define tensor_of(dtype, shape, ...) tensor_from(dtype, shape, (const double[]){__VA_ARGS__})
tn_tensor *tensor_from(tn_dtype dtype, tn_shape shape, const double *values);

/* Asserts equal types and shapes, and elements within tolerance * (1 + |expected|). NaN equals NaN. */
#define assert_close(got, expected, tolerance) check_close(__FILE__, __LINE__, got, expected, tolerance)
#define assert_same(got, expected) assert_close(got, expected, 0)
void check_close(const char *file, int line, const tn_tensor *got, const tn_tensor *expected, double tolerance);

/* Asserts a shape, written as tn_shape_format does: "[2, ?]". */
#define assert_shape(tensor, text) check_shape(__FILE__, __LINE__, tensor, text)
void check_shape(const char *file, int line, const tn_tensor *tensor, const char *text);

/* Seeded numbers: below `limit`; in [low, high); and a tensor of such. */
void seed_random(uint64_t seed);
uint64_t random_below(uint64_t limit);
double random_between(double low, double high);
tn_tensor *random_tensor(tn_dtype dtype, tn_shape shape, double low, double high);

/* A path in a folder that is removed when the test ends; valid until then. */
const char *scratch_path(const char *name);

/* Removes that folder; close_context does it for suites that have a context. */
void free_test_files(void);

/* Whole files. What is read is followed by a NUL, and is valid until the test ends. */
void write_file(const char *path, const void *bytes, size_t length);
tn_string read_file(const char *path);

/* Runs a shell command, and gives its exit status and what it printed, valid until the test ends. */
typedef struct command_result {
  int status;
  const char *out, *err;
} command_result;
command_result run_command(const char *format, ...) TN_PRINTF(1);

/* For tests that ThreadSanitizer itself breaks. It knows nothing of OpenBLAS's and OpenMP's threads, lets no forked
 * child start any, and holds signals back from a thread that waits for a lock. */
void skip_under_thread_sanitizer(void);

#endif
