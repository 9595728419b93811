#include "texts.h"

#include <math.h>
#include <stdlib.h>

TENON_SUITE(csv);

static tn_tensor *csv_for(tn_dtype dtype, tn_shape shape, const char *text) {
  return tn_csv_parse(s, text, strlen(text), tn_tensor_spec(s, dtype, shape, NULL));
}

static tn_tensor *csv(const char *text) { return csv_for(TN_FLOAT64, TN_ANY_SHAPE, text); }

static void assert_all_read_as(const char *expected, const char *const *files) {
  for (; *files; files++) {
    tn_tensor *got = csv(*files);
    cr_assert_not_null(got, "%s\n%s", *files, tn_error_message(s));
    cr_assert_str_eq(tn_tensor_format(s, got, 0), tn_tensor_format(s, literal(TN_FLOAT64, expected), 0), "%s", *files);
  }
}

Test(csv, a_table_reads_the_same_however_it_was_saved) {
  assert_all_read_as(
      "[[1.5, -2], [1234.25, 4]]",
      (const char *[]){
          "1.5,-2\n1234.25,4",
          "\xef\xbb\xbf\"a\",b\r\n1.5,-2\r\n1234.25,4\r\n\x1a",
          "1.5,-2\r1234.25,4\r",
          "Levels; measured, twice\nExported 2024-01-31\n\nleft (m),right (m)\n1.5,-2\n\n,\n1234.25,4\n\n",
          "2024-01-31\nx,y\n1.5,-2,,\n1234.25,4,,\n",
          "# from numpy, 2\n1.500e+00 -2.000e+00\n  1.23425e+03   4\n# the end\n",
          "left;right\n1,5;-2\n1234,25;4\n",
          "1,5;-2\n1.234,25;4\n",
          "1,5;\u22122\n1\u00a0234,25;4\n",
          "1.5;-2\n1'234.25;4\n",
          "a b\tc\n1.5\t-2\n1234.25\t4\n",
          "1,5\t-2\n1234,25\t4\n",
          " 1.5 , \"-2\" \n\" 1,234.25\",\t4\n",
          "\"1,5\",\"-2\"\n\"1234,25\",\"4\"\n",
          "\"two\nlines\",b\n1.5,-2\n1234.25,4\n",
          "sep=|\n1.5|-2\n1234.25|4\n",
          ",0,1\n0,1.5,-2\n1,1234.25,4\n",
          "\"\",\"V1\",\"V2\"\n\"1\",1.5,-2\n\"2\",1234.25,4\n",
          NULL,
      });
}

Test(csv, one_row_or_column_is_a_list) {
  assert_all_read_as("[1.5, 2.05, 3]", (const char *[]){"1.5,2.05,3", "x\n1.5\n2.05\n3\n", "1,5;2,05;3",
                                                        "1,5\n2,05\n3\n", "\"1,5\"\n\"2,05\"\n3\n", NULL});
  assert_all_read_as("[1.5, 3]", (const char *[]){"level\n1,5\n3\n", "sep=;\n1,5\n3,0\n", NULL});
  assert_all_read_as("[-0.5, 2]", (const char *[]){"\uff0d\uff10\uff0e\uff15\n2\n", "about 1.5\n-0.5\n2\n", NULL});
  cr_assert(strstr(warnings(), "line 1"));
  assert_all_read_as("[nan, -inf]", (const char *[]){"nan\n-inf\n", NULL});
}

Test(csv, utf16_is_read_in_both_byte_orders) {
  static const char little[] = "\xff\xfe\x3d\xd8\x00\xde\n\0"
                               "1\0\t\0"
                               "2\0",
                    big[] = "\xfe\xff\0"
                            "1\0\t\0"
                            "2";
  assert_same(tn_csv_parse(s, little, sizeof little - 1, NULL), tensor_of(TN_INT32, TN_SHAPE(2), 1, 2));
  assert_same(tn_csv_parse(s, big, sizeof big - 1, NULL), tensor_of(TN_INT32, TN_SHAPE(2), 1, 2));
  assert_error(!tn_csv_parse(s, big, sizeof big - 2, NULL), "cut short");
  assert_error(!tn_csv_parse(s, big + 2, sizeof big - 3, NULL), "NUL");
}

Test(csv, a_lone_comma_between_digits_needs_something_to_settle_it) {
  const char *text = "1,2\n3,4\n";
  assert_error(!csv(text), "line 1", "\"1,2\"", "decimal comma", "sep=,");
  assert_all_read_as("[[1, 2], [3, 4]]",
                     (const char *[]){"sep=,\n1,2\n3,4", "a,b\n1,2\n3,4", "1, 2\n3, 4", "1,2\n3,4.0", NULL});
  assert_shape(csv_for(TN_INT32, TN_ANY_SHAPE, text), "[2, 2]");
  assert_shape(csv_for(TN_FLOAT32, TN_SHAPE(TN_UNKNOWN, TN_UNKNOWN), text), "[2, 2]");
  assert_same(csv_for(TN_FLOAT64, TN_SHAPE(2), text), tensor_of(TN_FLOAT64, TN_SHAPE(2), 1.2, 3.4));
  assert_same(csv_for(TN_FLOAT64, TN_SHAPE(2), "1,2"), tensor_of(TN_FLOAT64, TN_SHAPE(2), 1, 2));
}

Test(csv, faults_name_their_line) {
  static const char *const rows[][3] = {
      {"1,2,3\n\n4,5\n", "line 3 has 2 values", "line 1 has 3"},
      {"1,2,x\n4,5,6\n", "line 1, column 3", "\"x\" is not a number"},
      {"a,b,c\n1,,3\n", "line 2, column 2", "missing"},
      {"NA\n1\n2\n", "line 1", "\"NA\""},
      {"#N/A\n1\n2\n", "line 1", "#N/A"},
      {"1.5\n#DIV/0!\n2\n", "line 2", "#DIV/0!"},
      {"1.5x\n2\n", "line 1", "1.5x"},
      {"1.5,2\n3,4\nTotal,6\n", "line 3", "Total"},
      {"5%\n6%\n", "line 1", "5%"},
      {"1,5;2\n2.5;3\n", "line 2", "decimal point"},
      {"\"1,234\",5\n", "line 1, column 1", "thousands"},
      {"1\n\"2\n3\n", "line 2", "never closed"},
      {"4.000;5\n", "line 1, column 1", "thousands"},
      {"1.5\n\"\"\n2\n", "line 2", "missing"},
      {"a,b,c\n1,2,\n3,4,\n", "line 1 names 3 columns", "column 3"},
      {"only,words\n", "line 1", "not a number"},
      {"\n \n", "no values", ""},
      {"PK\3\4", "workbook", "CSV"},
  };
  for (size_t i = 0; i < sizeof rows / sizeof *rows; i++) assert_error(!csv(rows[i][0]), rows[i][1], rows[i][2]);
  assert_error(!csv_for(TN_INT32, TN_ANY_SHAPE, "1.000;2\n"), "line 1", "thousands");
  assert_error(!csv_for(TN_UINT8, TN_ANY_SHAPE, "1\n256\n"), "line 2", "uint8");
}

Test(csv, the_table_is_laid_out_to_fit_the_spec) {
  const char *table = "1,2,3\n4,5,6\n", *column = "1\n2\n3\n";
  assert_shape(csv_for(TN_INT32, TN_SCALAR, "7\n"), "[]");
  assert_shape(csv_for(TN_INT32, TN_SHAPE(TN_UNKNOWN, 3), "1,2,3"), "[1, 3]");
  assert_shape(csv_for(TN_INT32, TN_SHAPE(TN_UNKNOWN, 3), column), "[1, 3]");
  assert_shape(csv_for(TN_INT32, TN_SHAPE(TN_UNKNOWN, 1), column), "[3, 1]");
  assert_shape(csv_for(TN_INT32, TN_SHAPE(TN_UNKNOWN, TN_UNKNOWN, TN_UNKNOWN, 1), table), "[1, 2, 3, 1]");
  assert_shape(csv_for(TN_INT32, TN_SHAPE(TN_UNKNOWN, 2, 2), "1,2,3,4\n5,6,7,8\n"), "[2, 2, 2]");
  assert_error(!csv_for(TN_INT32, TN_SHAPE(3, 2), table), "2 by 3", "[3, 2]");
  assert_error(!csv_for(TN_INT32, TN_SHAPE(TN_UNKNOWN, 3), "1,2,3,4,5,6"), "1 by 6", "[?, 3]");
}

Test(csv, strings_keep_every_row) {
  tn_tensor *got = csv_for(TN_STRING, TN_ANY_SHAPE, "# a, b;\" c \"\"d\"\"\n\"\r\n\n1,5;\n");
  assert_shape(got, "[2, 2]");
  assert_string(got, 0, "# a, b");
  assert_string(got, 1, " c \"d\"\n");
  assert_string(got, 2, "1,5");
  assert_string(got, 3, "");
}

Test(csv, numbers_ignore_the_locale) {
  use_decimal_comma();
  cr_assert_str_eq(tn_tensor_format(s, csv("0.5,1.2500000000000000000000001e-30"), 0), "[0.5, 1.25e-30]");
}

Test(csv, damaged_text_is_read_or_refused) {
  static const char *const clean[] = {"title\na;b\n1.234,5;\"2\"\n3;4\r\n", ",0\n0,1\n1,2.5\n# c\n",
                                      "sep=,\n1,2\n3,4\n"};
  seed_random(4);
  for (int i = 0; i < 30000; i++, tn_scope_reset(s)) {
    char text[128];
    size_t length = damage(memcpy(text, clean[i % 3], strlen(clean[i % 3])), strlen(clean[i % 3]), ",;\"\n\t .0#'");
    cr_assert(tn_csv_parse(s, text, length, any_shape_of(i % 2 ? TN_FLOAT32 : TN_STRING)) || *tn_error_message(s));
  }
}

static tn_status read_decimal_commas(void) {
  tn_tensor *got = tn_csv_parse(s, "x\n1,5\n2,05\n", 11, NULL);
  if (!got) return tn_error_code(s);
  cr_assert_eq(tn_tensor_number(got, 0), 1.5);
  return TN_OK;
}

Test(csv, survives_each_failed_allocation) { cr_assert_gt(fail_each_allocation(read_decimal_commas), 0); }
