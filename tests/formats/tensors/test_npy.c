#include "texts.h"

#include <stdio.h>
#include <unistd.h>

TENON_SUITE(npy);

static size_t make_file(char file[512], int version, const char *dict, const void *data, size_t data_length) {
  size_t start = version == 1 ? 10 : 12, length = strlen(dict);
  memcpy(file, (char[12]){'\x93', 'N', 'U', 'M', 'P', 'Y', (char)version, 0, (char)length}, 12);
  sprintf(file + start, "%s", dict);
  memcpy(file + start + length, data, data_length);
  return start + length + data_length;
}

static tn_tensor *parse(int version, const char *dict, const void *data, size_t length) {
  char file[512];
  return tn_npy_parse(s, file, make_file(file, version, dict, data, length));
}

#define DICT(type, order, shape) "{'descr': " type ", 'fortran_order': " order ", 'shape': " shape ", }\n"
#define PARSE(type, order, shape, data) parse(1, DICT(type, order, shape), data, sizeof(data) - 1)

Test(npy, every_version_and_spelling_of_the_header_is_read) {
  tn_tensor *expected = tensor_of(TN_UINT8, TN_SHAPE(2), 1, 2);
  for (int version = 1; version <= 3; version++)
    assert_same(parse(version, DICT("'|u1'", "False", "(2,)"), "\1\2", 2), expected);
  assert_same(parse(1, "{\"shape\":(2L,),\"fortran_order\":True,\"descr\":\"u1\"}", "\1\2", 2), expected);
}

Test(npy, both_byte_orders_are_read) {
  assert_same(PARSE("'>i2'", "False", "()", "\1\2"), tensor_of(TN_INT16, TN_SCALAR, 258));
  assert_same(PARSE("'<i2'", "False", "()", "\1\2"), tensor_of(TN_INT16, TN_SCALAR, 513));
  assert_same(PARSE("'>c8'", "False", "()", "\x3f\x80\0\0\x40\0\0\0"), literal(TN_COMPLEX64, "1+2j"));
  assert_string(PARSE("'>U3'", "False", "()", "\0\0\0\xe9\0\1\xf6\0\0\0\0\0"), 0, "\xc3\xa9\xf0\x9f\x98\x80");
}

Test(npy, column_major_files_become_row_major) {
  assert_same(PARSE("'|i1'", "True", "(2, 3, 2)", "\0\6\2\10\4\12\1\7\3\11\5\13"),
              tensor_of(TN_INT8, TN_SHAPE(2, 3, 2), 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11));
  tn_tensor *strings = PARSE("'|S2'", "True", "(2, 2)", "a\0\0bccdd");
  assert_string(strings, 0, "a");
  assert_string(strings, 1, "cc");
  assert_string(strings, 2, "\0b");
}

Test(npy, bools_become_0_or_1) {
  cr_assert_arr_eq(tn_tensor_data(PARSE("'|b1'", "False", "(3,)", "\0\1\xff")), "\0\1\1", 3);
}

Test(npy, a_saved_file_is_what_numpy_writes) {
  static const char expected[] = "\x93NUMPY\1\0\x76\0{'descr': '|S2', 'fortran_order': False, 'shape': (2,), }"
                                 "                                                            \na\0bc";
  assert_ok(tn_npy_save(s, literal(TN_STRING, "['a', 'bc']"), scratch_path("x.npy")));
  assert_bytes(tn_bytes_load(s, scratch_path("x.npy")), 0, expected, sizeof expected - 1);
}

Test(npy, every_type_comes_back) {
  const char *path = scratch_path("x.npy");
  for (tn_dtype dtype = TN_FLOAT32; dtype <= TN_UINT64; dtype++) {
    if (!tn_dtype_size(dtype) || dtype == TN_STRING || dtype == TN_RESOURCE || dtype == TN_VARIANT) continue;
    for (const char **text = (const char *[]){"1", "[[1, 0, 1], [0, 0, 1]]", "[[], []]", NULL}; *text; text++) {
      assert_ok(tn_npy_save(s, literal(dtype, *text), path));
      assert_same(tn_npy_load(s, path), literal(dtype == TN_BFLOAT16 ? TN_FLOAT32 : dtype, *text));
    }
  }
  tn_tensor *large = random_tensor(TN_FLOAT64, TN_SHAPE(300, 1001), -1, 1);
  assert_ok(tn_npy_save(s, large, path));
  cr_assert_arr_eq(tn_tensor_data(tn_npy_load(s, path)), tn_tensor_data(large), sizeof(double[300][1001]));
}

Test(npy, other_things_are_refused_by_name) {
  assert_error(!PARSE("'|O'", "False", "()", ""), "pickled");
  assert_error(!PARSE("[('a', '<f4')]", "False", "()", ""), "named fields");
  assert_error(!PARSE("'<M8[ns]'", "False", "()", ""), "<M8[ns]");
  assert_error(!PARSE("'<f4'", "False", "(-1,)", ""), "'shape'");
  assert_error(!PARSE("'<f4'", "False", "(1000000000000, 1000000000000)", ""), "cut short");
  assert_error(!PARSE("'|S0'", "False", "(1000000000000,)", ""), "bytes");
  assert_error(!PARSE("'<U1'", "False", "()", "\0\0\0\1"), "not a character");
  assert_error(!parse(4, "{}  ", "", 0), "version 4");
  assert_error(!tn_npy_parse(s, "PK\3\4", 4), "savez");
  assert_error(!tn_npy_load(s, "Makefile"), "'Makefile'", "not an NPY file");
  assert_error(!tn_npy_load(s, "absent.npy"), "absent.npy");
  assert_error(tn_npy_save(s, any_shape_of(TN_INT8), scratch_path("x.npy")), "no data");
  assert_error(tn_npy_save(s, literal(TN_INT8, "1"), scratch_path("absent/x.npy")), "absent/x.npy");
}

Test(npy, cut_files_are_refused_and_damaged_ones_do_no_harm) {
  char clean[512], file[1024];
  size_t length = make_file(clean, 1, DICT("'<U1'", "True", "(2, 1)"), "a\0\0\0b\0\0", 8);
  for (size_t cut = 0; cut < length; cut++) assert_error(!tn_npy_parse(s, clean, cut), "NPY");
  seed_random(5);
  for (int i = 0; i < 20000; i++, tn_scope_reset(s))
    cr_assert(tn_npy_parse(s, file, damage(memcpy(file, clean, length), length, "'(),0189>Sfc")) ||
              *tn_error_message(s));
}

static const char *saved_path;

static tn_status save_and_load(void) {
  unlink(saved_path);
  if (tn_npy_save(s, PARSE("'<U1'", "False", "()", "a\0\0\0"), saved_path) != TN_OK) {
    cr_assert_neq(access(saved_path, F_OK), 0);
    return tn_error_code(s);
  }
  tn_tensor *got = tn_npy_load(s, saved_path);
  if (!got) return tn_error_code(s);
  assert_string(got, 0, "a");
  return TN_OK;
}

Test(npy, survives_each_failed_allocation) {
  saved_path = scratch_path("x.npy");
  cr_assert_gt(fail_each_allocation(save_and_load), 0);
}
