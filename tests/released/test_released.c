/* Programs that were built against a release run with today's library. The folder 0.1/ holds that release's headers
 * and examples, and never changes; mk/released.mk builds them. */
#include "tests/support/support.h"

#include <glob.h>
#include <string.h>

#define RELEASE "tests/released/0.1"
#define PROGRAMS BUILD_DIR "/" RELEASE

TENON_SUITE(released);

Test(released, the_examples_print_what_they_did) {
  glob_t outputs;
  cr_assert_eq(glob(RELEASE "/examples/*.out", 0, NULL, &outputs), 0);
  const char *folder = scratch_path("root");
  cr_assert_eq(run_command("mkdir '%s' && ln -s \"$PWD/examples\" \"$PWD/tests\" '%s'", folder, folder).status, 0);
  for (size_t i = 0; i < outputs.gl_pathc; i++) {
    const char *path = outputs.gl_pathv[i], *expected = read_file(path).bytes;
    command_result result = run_command("program=$(realpath " BUILD_DIR "/%.*s) && cd '%s' && \"$program\" </dev/null",
                                        (int)(strlen(path) - strlen(".out")), path, folder);
    /* A last line of "..." stands for timings. */
    const char *timings = strstr(expected, "\n...\n");
    size_t compared = timings ? (size_t)(timings + 1 - expected) : strlen(expected) + 1;
    cr_expect(result.status == 0 && strncmp(result.out, expected, compared) == 0, "for %s: exit status %d\n%s%s", path,
              result.status, result.out, result.err);
  }
  globfree(&outputs);
}

Test(released, every_struct_is_accepted_at_its_released_size) {
  command_result result =
      run_command(PROGRAMS "/every_struct " PROGRAMS "/libsignal.so '%s'", scratch_path("report.tnr"));
  cr_assert_eq(result.status, 0, "%s%s", result.out, result.err);
  size_t accepted = 0;
  for (const char *at = result.out; (at = strstr(at, " ok\n")); at++) accepted++;
  cr_assert_eq(accepted, 21, "%s", result.out);
}

/* Else a struct could be read at today's size, and refuse its first programs once it grows. */
Test(released, every_sized_struct_of_today_is_pinned) {
  command_result result =
      run_command("grep -h -B1 '^  size_t size;' include/tenon/*.h | sed -n 's/^typedef struct \\(.*\\) {/\\1/p' | "
                  "while read type; do grep -q \"define TN_RELEASED_$type \" executor/base/sized.h && echo pinned || "
                  "echo \"$type\"; done | sort -u");
  cr_assert_str_eq(result.out, "pinned\n");
}
