#include "tests/support/support.h"

TENON_SUITE(ops_page);

Test(ops_page, lists_the_registry) {
  command_result compared = run_command(BUILD_DIR "/tests/docs/programs/list_ops | diff docs/ops.md -");
  cr_assert_eq(compared.status, 0, "run `make ops-page`:\n%s%s", compared.out, compared.err);
}

Test(ops_page, lists_the_rows_of_onnx) {
  command_result compared = run_command(BUILD_DIR "/tests/docs/programs/list_onnx_ops | diff docs/onnx-ops.md -");
  cr_assert_eq(compared.status, 0, "run `make ops-page`:\n%s%s", compared.out, compared.err);
}
