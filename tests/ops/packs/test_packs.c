#include "ops/image/names.h"
#include "ops/text/names.h"
#include "tests/support/support.h"
#include <stdio.h>
#include <string.h>
#include <tenon/kit.h>

TENON_SUITE(packs);

static size_t op_count(void) {
  size_t count = 0;
  while (tn_op_at(context, count)) count++;
  return count;
}

static void assert_lists_its_ops(const char *pack, const char *names) {
  char path[200];
  snprintf(path, sizeof path, BUILD_DIR "/libtenon_%s.so", pack);
  size_t before = op_count(), listed = 0;
  for (const char *at = names; *at; at++) listed += *at == ' ';
  if (listed) assert_ok(tn_plugin_load(s, path));
  cr_assert_eq(op_count() - before, listed, "ops/%s/names.h lists an op that the pack does not add", pack);
  for (size_t i = before; i < before + listed; i++) cr_assert_str_eq(tn_op_pack(tn_op_at(context, i)->name), pack);
}

Test(packs, the_core_knows_the_ops_of_each) {
  assert_lists_its_ops("text", TN_TEXT_PACK_OPS);
  assert_lists_its_ops("image", TN_IMAGE_PACK_OPS);
  cr_assert_null(tn_op_pack("Add"));
}

Test(packs, only_its_own_are_loaded_by_name) {
  assert_error(tn_pack_load(s, "../text"), "no pack '../text'");
  tn_op_def row = TN_OP_ROW(0, "Unlisted", NULL, NULL, NULL, NULL, tn_check_scalars);
  assert_error(tn_pack_register(s, &row, 1), "no pack lists the op 'Unlisted'");
}
