#include "texts.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

TENON_SUITE(literal);

Test(literal, nesting_gives_the_shape) {
  assert_same(literal(TN_FLOAT32, "-1.5"), tensor_of(TN_FLOAT32, TN_SCALAR, -1.5));
  assert_same(literal(TN_INT16, "\xef\xbb\xbf [[1, 2,],\r\n [+3 , 4e1]] "),
              tensor_of(TN_INT16, TN_SHAPE(2, 2), 1, 2, 3, 40));
  assert_shape(literal(TN_FLOAT32, "[[], []]"), "[2, 0]");
  assert_shape(tn_literal_parse(s, "[]", 2, tn_tensor_spec(s, TN_INT32, TN_SHAPE(TN_UNKNOWN, 3), NULL)), "[0, 3]");
}

Test(literal, words_are_read_in_any_case) {
  assert_same(literal(TN_FLOAT64, "[nan, NaN, inf, -Infinity, .5, 5.]"),
              tensor_of(TN_FLOAT64, TN_SHAPE(6), NAN, NAN, INFINITY, -INFINITY, 0.5, 5));
  assert_same(literal(TN_BOOL, "[true, False, 1, 0]"), tensor_of(TN_BOOL, TN_SHAPE(4), 1, 0, 1, 0));
  cr_assert(signbit(tn_tensor_number(literal(TN_FLOAT32, "-0.0"), 0)));
  assert_same(literal(TN_COMPLEX64, "[1+2j, (3-4e0j), -5j, 6]"),
              tn_tensor_copy(s, TN_COMPLEX64, TN_SHAPE(4), (float[]){1, 2, 3, -4, 0, -5, 6, 0}));
}

Test(literal, integers_are_exact) {
  const int64_t *got =
      tn_tensor_data(literal(TN_INT64, "[-9223372036854775808, 9007199254740993, 9007199254740993.000000, 1500e-2]"));
  assert_made(got);
  cr_assert(got[0] == INT64_MIN && got[1] == 9007199254740993 && got[2] == got[1] && got[3] == 15);
  cr_assert_eq(*(const uint64_t *)tn_tensor_data(literal(TN_UINT64, "18446744073709551615")), UINT64_MAX);
}

Test(literal, without_a_spec_the_elements_choose_the_type) {
  static const struct {
    const char *text;
    tn_dtype dtype;
  } rows[] = {{"[1, -2147483648]", TN_INT32}, {"2147483648", TN_INT64}, {"[1, 2.5]", TN_FLOAT32}, {"true", TN_BOOL},
              {"[1, 1j]", TN_COMPLEX64},      {"'a'", TN_STRING},       {"[]", TN_FLOAT32}};
  for (size_t i = 0; i < sizeof rows / sizeof *rows; i++)
    cr_expect_eq(tn_tensor_dtype(literal(TN_NO_DTYPE, rows[i].text)), rows[i].dtype, "%s", rows[i].text);
}

Test(literal, strings_hold_any_bytes) {
  tn_tensor *strings = literal(TN_STRING, "[\"a\\u0000b\", \"\", \"\\ud83d\\ude00\\u00e9\\n\", '[\"\\xff,']");
  assert_string(strings, 0, "a\0b");
  assert_string(strings, 1, "");
  assert_string(strings, 2, "\xf0\x9f\x98\x80\xc3\xa9\n");
  assert_string(strings, 3, "[\"\xff,");
}

Test(literal, what_does_not_fit_is_refused_with_its_place) {
  static const struct {
    tn_dtype dtype;
    const char *text, *place, *cause;
  } rows[] = {
      {TN_INT8, "[1, 300]", "column 5", "\"300\" does not fit int8, which holds -128 to 127"},
      {TN_UINT8, "-1", "column 1", "0 to 255"},
      {TN_UINT64, "18446744073709551616", "column 1", "does not fit uint64"},
      {TN_INT64, "1e999999999999999999999", "column 1", "does not fit int64"},
      {TN_INT32, "[1,\n 1.5]", "line 2, column 2", "not a whole number"},
      {TN_INT64, "1.00000000000000000000001", "column 1", "not a whole number"},
      {TN_INT32, "nan", "column 1", "not a whole number"},
      {TN_BOOL, "2", "column 1", "0 to 1"},
      {TN_FLOAT32, "1e39", "column 1", "too large for float32"},
      {TN_FLOAT16, "70000", "column 1", "too large for float16"},
      {TN_FLOAT32, "1j", "column 1", "complex"},
      {TN_FLOAT32, "(1)", "column 1", "not a number"},
      {TN_FLOAT32, "0x10", "column 1", "not a number"},
      {TN_FLOAT32, "\"1\"", "column 1", "is a string"},
      {TN_STRING, "text", "column 1", "double quotes"},
      {TN_STRING, "\"a", "column 1", "no closing quote"},
      {TN_STRING, "\"\\ud800\"", "column 2", "no escape"},
      {TN_FLOAT32, "[[1, 2], [3]]", "column 12", "length 1"},
      {TN_FLOAT32, "[[1], 2]", "column 7", "nested"},
      {TN_FLOAT32, "[1, []]", "column", "nested"},
      {TN_FLOAT32, "[1 2]", "column 4", "',' or a ']'"},
      {TN_FLOAT32, "[1,", "column 4", "']' is missing"},
      {TN_FLOAT32, "1,5", "column 2", "brackets"},
      {TN_FLOAT32, "", "column 1", "missing"},
      {TN_FLOAT32, "[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[", "column", "32 dimensions"},
      {TN_FLOAT32, "\x1b", "column 1", "\"\\u001b\""},
      {TN_RESOURCE, "1", "resource", "literal"},
  };
  for (size_t i = 0; i < sizeof rows / sizeof *rows; i++)
    assert_error(!literal(rows[i].dtype, rows[i].text), rows[i].place, rows[i].cause);
}

Test(literal, decimals_round_as_strtod_does) {
  seed_random(1);
  for (int i = 0; i < 20000; i++, tn_scope_reset(s)) {
    char text[64];
    snprintf(text, sizeof text, "%.*g", 1 + (int)random_below(22),
             random_between(-1, 1) * pow(10, random_between(-30, 30)));
    cr_assert_eq(tn_tensor_number(literal(TN_FLOAT64, text), 0), strtod(text, NULL), "%s", text);
  }
}

Test(literal, formatted_tensors_read_back_the_same) {
  static const tn_dtype dtypes[] = {TN_FLOAT16, TN_BFLOAT16, TN_FLOAT32, TN_FLOAT64,   TN_INT8,
                                    TN_UINT16,  TN_INT64,    TN_UINT64,  TN_COMPLEX64, TN_COMPLEX128};
  seed_random(2);
  for (int round = 0; round < 200; round++, tn_scope_reset(s)) {
    uint16_t bits[3 * 2 * 4 * 8];
    /* With one bit of each exponent clear, no float is a NaN. */
    for (size_t i = 0; i < sizeof bits / sizeof *bits; i++) bits[i] = (uint16_t)(random_below(1 << 16) & ~0x0800u);
    tn_dtype dtype = dtypes[round % (sizeof dtypes / sizeof *dtypes)];
    tn_tensor *again = literal(dtype, tn_tensor_format(s, tn_tensor_copy(s, dtype, TN_SHAPE(3, 2, 4), bits), 0));
    assert_shape(again, "[3, 2, 4]");
    cr_assert_arr_eq(tn_tensor_data(again), bits, 24 * tn_dtype_size(dtype), "%s", tn_dtype_name(dtype));
  }
  char all[256];
  for (int i = 0; i < 256; i++) all[i] = (char)i;
  tn_tensor *string = tn_tensor_copy(s, TN_STRING, TN_SCALAR, &(tn_string){sizeof all, all});
  assert_bytes(literal(TN_STRING, tn_tensor_format(s, string, 0)), 0, all, sizeof all);
}

Test(literal, formatting_is_short_and_safe) {
  cr_assert_str_eq(tn_tensor_format(s, literal(TN_FLOAT32, "[[0.1, -0], [nan, 1e20]]"), 0),
                   "[[0.1, -0],\n [nan, 1e+20]]");
  cr_assert_str_eq(tn_tensor_format(s, literal(TN_INT32, "[1, 2, 3, 4, 5, 6, 7, 8]"), 7), "[1, 2, 3, ..., 6, 7, 8]");
  cr_assert_str_eq(tn_tensor_format(s, tn_tensor_string(s, "\033[2J\xc2\x9b\xc3\xa9"), 9),
                   "\"\\u001b[2J\\xc2\\x9b\xc3\xa9\"");
  tn_tensor *deep = tn_tensor_copy(s, TN_INT8, TN_SHAPE(4, 4, 4, 4, 4, 4, 4, 4, 4, 4), NULL);
  cr_assert_lt(strlen(tn_tensor_format(s, deep, 100)), 1000);
  assert_error(!tn_tensor_format(s, any_shape_of(TN_INT8), 0), "without data");
}

Test(literal, damaged_text_is_read_or_refused) {
  static const char clean[] = "[[\"a\\u00e9\\ud83d\\ude00\", 'b\\x00'], [1.5e3, (1-2j)]]";
  seed_random(3);
  for (int i = 0; i < 20000; i++, tn_scope_reset(s)) {
    char text[2 * sizeof clean];
    size_t length = damage(memcpy(text, clean, sizeof clean), sizeof clean - 1, "[],\"\\u0e.-");
    cr_assert(tn_literal_parse(s, text, length, NULL) || *tn_error_message(s));
  }
}

static tn_status read_and_format(void) {
  tn_tensor *spec = any_shape_of(TN_STRING);
  const char *text = spec ? tn_tensor_format(s, tn_literal_parse(s, "['a', 'b']", 10, spec), 0) : NULL;
  if (!text) return tn_error_code(s);
  cr_assert_str_eq(text, "[\"a\", \"b\"]");
  return TN_OK;
}

Test(literal, survives_each_failed_allocation) { cr_assert_gt(fail_each_allocation(read_and_format), 0); }
