/* Files, checksums and the checkpoint's table, below the models that use them. */
#include "formats/crc32c.h"
#include "formats/file.h"
#include "formats/tensorflow/checkpoint.h"
#include "formats/tensorflow/sorted_table.h"
#include "tests/support/support.h"
#include <string.h>

TENON_SUITE(containers);

Test(containers, the_checksum_is_crc32c_however_the_bytes_are_split) {
  cr_assert_eq(tn_crc32c(0, "123456789", 9), 0xe3069283);
  seed_random(1);
  enum { LENGTH = 40000 };
  const uint8_t *bytes = tn_tensor_data(random_tensor(TN_UINT8, TN_SHAPE(LENGTH), 0, 256));
  uint32_t whole = tn_crc32c_portable(0, bytes, LENGTH);
  for (size_t i = 0; i <= LENGTH; i += 1 + i / 50)
    cr_assert_eq(tn_crc32c(tn_crc32c(0, bytes, i), bytes + i, LENGTH - i), whole);
}

Test(containers, a_file_is_read_whole_and_within_the_limit) {
  static uint8_t bytes[200000];
  for (size_t i = 0; i < sizeof bytes; i++) bytes[i] = (uint8_t)(i % 251);
  for (size_t length = 0; length <= sizeof bytes; length = length * 10 + 2) {
    tn_file file;
    assert_ok(tn_file_write(s, scratch_path("file"), bytes, length));
    assert_ok(tn_file_open(s, scratch_path("file"), &file));
    tn_file_done_with(&file, file.bytes, file.bytes + file.length);
    cr_assert(file.length == length && !memcmp(file.bytes, bytes, length));
    tn_file_close(context, &file);
  }
  reopen_context((tn_context_options){.max_bytes = 1 << 20});
  assert_error(tn_file_open(s, "/dev/zero", &(tn_file){0}) == TN_LIMIT_EXCEEDED, "/dev/zero", "max_bytes");
}

static void append_block(tn_text *table, const void *bytes, size_t length, uint8_t compression) {
  size_t start = table->length;
  tn_text_append(table, bytes, length);
  tn_put_fixed(table, 1, compression);
  tn_put_fixed(table, 4, tn_crc32c_mask(tn_crc32c(0, table->bytes + start, length + 1)));
}

/* Reads a table of one compressed block, and gives its rows as "KEY=VALUE ". */
static tn_status read_compressed(const char *block, uint8_t length, tn_text *listed) {
  tn_text table = {.context = context};
  append_block(&table, block, length, 1);
  uint8_t footer[40] = {0, 0, (uint8_t)table.length, 14};
  append_block(&table, (uint8_t[]){0, 1, 2, 'z', 0, length, 0, 0, 0, 0, 1, 0, 0, 0}, 14, 0);
  tn_text_append(&table, footer, sizeof footer);
  tn_put_fixed(&table, 8, 0xdb4775248b80fb57);
  tn_arena arena = {0};
  tn_table_rows rows = {0};
  const uint8_t *bytes = (const uint8_t *)table.bytes;
  tn_status status = tn_sorted_table_read(s, (tn_bytes){bytes, bytes + table.length}, &arena, &rows);
  for (const tn_table_row *row = rows.items; row && row < rows.items + rows.count; row++)
    tn_text_printf(listed, "%.*s=%.*s ", (int)row->key.length, row->key.bytes, (int)tn_bytes_left(row->value),
                   row->value.at);
  tn_free(context, rows.items);
  tn_arena_free(context, &arena);
  tn_text_free(&table);
  return status;
}

Test(containers, a_table_may_be_compressed_and_share_the_starts_of_keys) {
  /* 30 bytes: a literal of 7; 6 copied from 2 back; a literal of 5; 4 copied from 13 back; a literal of 8. */
  char block[] = "\x1e"
                 "\x18\x00\x02\x08kaxy"
                 "\x09\x02"
                 "\x10\x01\x01\x05"
                 "b!"
                 "\x0e\x0d\x00"
                 "\x1c\x00\x00\x00\x00\x01\x00\x00\x00";
  tn_text listed = {.context = context};
  assert_ok(read_compressed(block, sizeof block - 1, &listed));
  cr_assert_str_eq(tn_text_string(&listed), "ka=xyxyxyxy kb=!xyxy ");
  block[10] = 8; /* from before the start */
  assert_error(read_compressed(block, sizeof block - 1, &listed), "compressed block");
  tn_text_free(&listed);
}

Test(containers, a_checkpoint_gives_back_any_slice) {
  tn_tensor *values[] = {tensor_of(TN_INT16, TN_SHAPE(2, 3), 1, 2, 3, 4, 5, 6),
                         tn_tensor_copy(s, TN_STRING, TN_SHAPE(2), (tn_string[]){{3, "a\0b"}, {0, ""}})};
  assert_ok(tn_checkpoint_write(s, scratch_path("c"), 2, (const char *[]){"m", "t"}, values));
  tn_checkpoint *checkpoint = tn_checkpoint_open(s, scratch_path("c"));
  assert_made(checkpoint);
  tn_string m = {1, "m"}, t = {1, "t"};
  assert_same(tn_scope_adopt(s, tn_checkpoint_read(s, checkpoint, t, "")), values[1]);
  assert_same(tn_scope_adopt(s, tn_checkpoint_read(s, checkpoint, m, "2 3 -:1,2")),
              tensor_of(TN_INT16, TN_SHAPE(2, 2), 2, 3, 5, 6));
  assert_error(!tn_checkpoint_read(s, checkpoint, m, "2 3 -:2,2"), "-:2,2", "[2, 3]");
  assert_error(!tn_checkpoint_read(s, checkpoint, (tn_string){1, "x"}, ""), "no entry for 'x'");
  tn_checkpoint_close(checkpoint);
}
