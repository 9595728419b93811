#include "texts.h"

#include <math.h>
#include <stdio.h>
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

Test(csv, a_long_table_is_read_in_little_more_memory_than_its_tensor) {
  enum { COUNT = 200000 };
  const char *const ends[] = {"\n", "\r\n", "\r", ";"};
  char *text = malloc((size_t)COUNT * 16);
  for (size_t kind = 0; kind < sizeof ends / sizeof *ends; kind++) {
    size_t length = 0;
    for (int i = 0; i < COUNT; i++) length += (size_t)sprintf(text + length, "%d.5%s", i, ends[kind]);
    size_t before = allocated_bytes();
    tn_tensor *got = csv(text);
    assert_shape(got, "[200000]");
    cr_assert_lt(allocated_bytes() - before, 2 * COUNT * sizeof(double));
    size_t right = 0;
    while (right < COUNT && tn_tensor_number(got, right) == (double)right + 0.5) right++;
    cr_assert_eq(right, COUNT);
    stpcpy(text + length, "1e");
    assert_error(!csv(text), "200001");
  }
  free(text);
}

Test(csv, a_quoted_string_may_be_longer_than_the_window) {
  enum { LINES = 100000 };
  char *text = malloc((size_t)LINES * 5 + 8), *at = stpcpy(text, "\"");
  for (int i = 0; i < LINES; i++) at = stpcpy(at, "\"\",\r\n");
  stpcpy(at, "\"\r\nz");
  tn_tensor *got = csv_for(TN_STRING, TN_ANY_SHAPE, text);
  assert_string(got, 1, "z");
  cr_assert_eq(((const tn_string *)tn_tensor_data(got))->length, LINES * 3);
  free(text);
}

static tn_tensor *columns[3];

static tn_status load_columns(void) {
  tn_list specs =
      TN_LIST(tn_tensor_spec(s, TN_FLOAT32, TN_SHAPE(TN_UNKNOWN, 1), "size"),
              tn_tensor_spec(s, TN_STRING, TN_ANY_SHAPE, "town"), tn_tensor_spec(s, TN_INT64, TN_SCALAR, "n"));
  return tn_csv_load_columns(s, scratch_path("table.csv"), specs, columns);
}

static tn_status columns_of(const char *text) {
  write_file(scratch_path("table.csv"), text, strlen(text));
  return load_columns();
}

Test(csv, columns_are_found_by_their_names) {
  const char *const files[] = {"id,TOWN,Size\na,\"Ulm, DE\",1.5\nb,007,-2\n",
                               "Sizes, by town\r\r\"size\";note;town;\r1,5;1.234;Ulm, DE;\r\u22122;;007;\r;;;\r",
                               "\xef\xbb\xbftown\tsize\r\nUlm, DE\t 1.5 \r\n007\t-2",
                               "sep=|\n|size|town\n0|1.5|Ulm, DE\n1|-2|007"};
  for (size_t i = 0; i < sizeof files / sizeof *files; i++) {
    assert_ok(columns_of(files[i]));
    assert_same(columns[0], literal(TN_FLOAT32, "[[1.5], [-2]]"));
    assert_same(columns[1], literal(TN_STRING, "[\"Ulm, DE\", \"007\"]"));
    cr_assert_null(columns[2]);
  }
  cr_assert_gt(fail_each_allocation(load_columns), 5);
  assert_ok(columns_of("Size,size,SIZE\n1,2,3\n"));
  assert_same(columns[0], literal(TN_FLOAT32, "[[2]]"));
  assert_ok(columns_of("size\n1,5\n"));
  assert_same(columns[0], literal(TN_FLOAT32, "[[1.5]]"));
  assert_ok(columns_of("1,2\n3,4\n"));
  cr_assert(!columns[0] && !columns[1] && !columns[2]);
}

Test(csv, a_column_that_is_in_doubt_is_refused) {
  assert_error(columns_of("id,size\na,1\nb,c,2\n"), "line 3 has 3 values", "2 columns");
  assert_error(columns_of("size,id\n1,a\n2\n"), "line 3 has 1 value");
  assert_error(columns_of("id,size\na,1\nb,\n"), "column 'size'", "line 3, column 2", "missing");
  assert_error(columns_of("size,size\n1,2\n"), "both named 'size'");
  assert_error(columns_of("size\n1,234\n"), "thousands");
  assert_error(columns_of("n\n1\n2\n"), "column 'n'", "does not fit");
  assert_error(columns_of("size,town\n"), "no row");
  assert_error(columns_of("size,town\n1,\"Ulm\n"), "never closed");
}
