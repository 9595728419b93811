#include "tests/support/literals.h"
#include <stdio.h>
#include <unistd.h>

TENON_SUITE(strings);

#define CHARACTERS TN_ATTRS(tn_attr_string("unit", "UTF8_CHAR"))
#define DASH tn_attr_string("separator", "-")

SweptTest(strings, measuring_and_cutting) {
  GIVES("StringLength", TN_LIST(TEXTS("['', 'héllo']")), TN_NO_ATTRS, INT32S("[0, 6]"));
  GIVES("StringLength", TN_LIST(TEXTS("['', 'héllo']")), CHARACTERS, INT32S("[0, 5]"));
  GIVES("StringStrip", TN_LIST(TEXTS("[' a b\\t\\n', ' ']")), TN_NO_ATTRS, TEXTS("['a b', '']"));
  GIVES("Substr", TN_LIST(TEXTS("['héllo', 'abcd']"), INT32S("[[1], [-3]]"), INT32S("[[2], [9]]")), CHARACTERS,
        TEXTS("[['él', 'bc'], ['llo', 'bcd']]"));
  GIVES("Substr", TN_LIST(TEXTS("'abcd'"), INT64S("[4, 1]"), INT64S("[1, -1]")), TN_NO_ATTRS, TEXTS("['', 'bcd']"));
  return TN_OK;
}

SweptTest(strings, splitting) {
  GIVES("StringSplit", TN_LIST(TEXTS("['a,b;;c', '']"), TEXTS("',;'")), TN_NO_ATTRS, INT64S("[[0, 0], [0, 1], [0, 2]]"),
        TEXTS("['a', 'b', 'c']"), INT64S("[2, 3]"));
  GIVES("StringSplitV2", TN_LIST(TEXTS("['a<><>', '']"), TEXTS("'<>'")), TN_NO_ATTRS,
        INT64S("[[0, 0], [0, 1], [0, 2], [1, 0]]"), TEXTS("['a', '', '', '']"), INT64S("[2, 3]"));
  GIVES("StringSplitV2", TN_LIST(TEXTS("[' a  b c ']"), TEXTS("''")), TN_ATTRS(tn_attr_int("maxsplit", 1)),
        INT64S("[[0, 0], [0, 1]]"), TEXTS("['a', 'b c ']"));
  return TN_OK;
}

SweptTest(strings, joining) {
  GIVES("StringJoin", TN_LIST(TEXTS("'x'"), TEXTS("['a', 'b']")), TN_ATTRS(DASH), TEXTS("['x-a', 'x-b']"));
  GIVES("ReduceJoin", TN_LIST(TEXTS("[['a', 'b'], ['c', 'd']]"), INT32S("[0, 1]")), TN_NO_ATTRS, TEXTS("'acbd'"));
  GIVES("ReduceJoin", TN_LIST(TEXTS("[['a', 'b'], ['c', 'd']]"), INT32S("-1")), TN_ATTRS(DASH),
        TEXTS("['a-b', 'c-d']"));
  GIVES("UnsortedSegmentJoin", TN_LIST(TEXTS("['', 'a', 'b', 'c']"), INT32S("[2, 2, 0, 2]"), INT32S("3")),
        TN_ATTRS(DASH), TEXTS("['b', '', 'a-c']"));
  GIVES("StringNGrams", TN_LIST(TEXTS("['a', 'b', 'c']"), INT64S("[0, 1, 3]")),
        TN_ATTRS(DASH, tn_attr_ints("ngram_widths", TN_SHAPE(4)), tn_attr_string("left_pad", "L"),
                 tn_attr_string("right_pad", "R"), tn_attr_int("pad_width", 1),
                 tn_attr_bool("preserve_short_sequences", true)),
        TEXTS("['L-a-R', 'L-b-c-R']"), INT64S("[0, 1, 2]"));
  return TN_OK;
}

SweptTest(strings, formatting) {
  GIVES("AsString", TN_LIST(FLOAT32S("[1.5, -0.25]")), TN_NO_ATTRS, TEXTS("['1.500000', '-0.250000']"));
  GIVES("AsString", TN_LIST(INT32S("[-7]")), TN_ATTRS(tn_attr_int("width", 4), tn_attr_string("fill", "0")),
        TEXTS("['-007']"));
  GIVES("StringFormat", TN_LIST(INT32S("[[1, 2, 3], [4, 5, 6]]"), FLOAT32S("0.333333333"), TEXTS("'a\\n'")),
        TN_ATTRS(tn_attr_string("template", "%s, %s, %s."), tn_attr_int("summarize", 1)),
        TEXTS("'[[1 ... 3]\\n [4 ... 6]], 0.333333343, \"a\\\\n\".'"));
  return TN_OK;
}

SweptTest(strings, decoding) {
  GIVES("StringToNumber", TN_LIST(TEXTS("[' -2147483648', '+7 ']")), TN_ATTRS(tn_attr_type("out_type", TN_INT32)),
        INT32S("[-2147483648, 7]"));
  GIVES("EncodeBase64", TN_LIST(TEXTS("['a', '\\xfb\\xff']")), TN_ATTRS(tn_attr_bool("pad", true)),
        TEXTS("['YQ==', '-_8=']"));
  GIVES("DecodeBase64", TN_LIST(TEXTS("['YQ==', '-_8', '']")), TN_NO_ATTRS, TEXTS("['a', '\\xfb\\xff', '']"));
  tn_attrs big_endian = TN_ATTRS(tn_attr_type("out_type", TN_INT32), tn_attr_bool("little_endian", false));
  GIVES("DecodeRaw", TN_LIST(TEXTS("['\\x00\\x00\\x01\\x02']")), big_endian, INT32S("[[258]]"));
  GIVES("DecodePaddedRaw", TN_LIST(TEXTS("['\\x00\\x01', '']"), INT32S("4")), big_endian, INT32S("[[65536], [0]]"));
  GIVES("DecodeCSV", TN_LIST(TEXTS("['1,\"a,\"\"b\"', ',']"), INT32S("[7]"), TEXTS("['none']")), TN_NO_ATTRS,
        INT32S("[1, 7]"), TEXTS("['a,\"b', 'none']"));
  return TN_OK;
}

SweptTest(strings, tensors_as_bytes) {
  GIVES("SerializeTensor", TN_LIST(INT32S("[5]")), TN_NO_ATTRS,
        TEXTS("'\\x08\\x03\\x12\\x04\\x12\\x02\\x08\\x01\\x22\\x04\\x05\\x00\\x00\\x00'"));
  GIVES("ParseTensor", TN_LIST(TEXTS("'\\x08\\x03\\x12\\x04\\x12\\x02\\x08\\x02\\x38\\x05'")),
        TN_ATTRS(tn_attr_type("out_type", TN_INT32)), INT32S("[5, 5]"));
  return TN_OK;
}

Test(strings, numbers_ignore_the_locale) {
  use_decimal_comma();
  tn_tensor *text = tn_op_apply(s, "AsString", TN_LIST(FLOAT32S("1.5")), TN_NO_ATTRS);
  assert_same(text, TEXTS("'1.500000'"));
  assert_same(tn_op_apply(s, "StringToNumber", TN_LIST(text), TN_NO_ATTRS), FLOAT32S("1.5"));
}

Test(strings, bad_input_is_named) {
  tn_attrs to_int32 = TN_ATTRS(tn_attr_type("out_type", TN_INT32));
  assert_error(!tn_op_apply(s, "StringToNumber", TN_LIST(TEXTS("'2147483648'")), to_int32), "'2147483648'", "int32");
  assert_error(!tn_op_apply(s, "Substr", TN_LIST(TEXTS("'ab'"), INT32S("-3"), INT32S("1")), TN_NO_ATTRS), "pos -3");
  assert_error(!tn_op_apply(s, "DecodeBase64", TN_LIST(TEXTS("'Y+8/'")), TN_NO_ATTRS), "byte 1", "web-safe");
  assert_error(!tn_op_apply(s, "DecodeRaw", TN_LIST(TEXTS("['abcd', '']")), to_int32), "string 1 has 0 bytes");
  assert_error(!tn_op_apply(s, "DecodeCSV", TN_LIST(TEXTS("['1', '1,2']"), INT32S("0")), TN_NO_ATTRS), "record 1",
               "2 fields");
  assert_error(!tn_op_apply(s, "AsString", TN_LIST(INT32S("1")), TN_ATTRS(tn_attr_string("fill", "n"))), "fill 'n'");
  assert_error(!tn_op_apply(s, "ParseTensor", TN_LIST(TEXTS("'\\x08\\x01'")), to_int32), "float32, not int32");
}

Test(strings, printing_goes_to_the_log_and_to_no_file) {
  char stream[512];
  snprintf(stream, sizeof stream, "file://%s", scratch_path("printed"));
  assert_ok(
      tn_op_call(s, "PrintV2", TN_LIST(TEXTS("'50%'")), TN_ATTRS(tn_attr_string("output_stream", stream)), 0, NULL));
  assert_same(
      tn_op_apply(s, "Print", TN_LIST(INT32S("1"), INT32S("[2, 3]")), TN_ATTRS(tn_attr_string("message", "x: "))),
      INT32S("1"));
  cr_assert_str_eq(warnings(), "50%\nx: [2 3]\n");
  cr_assert_neq(access(scratch_path("printed"), F_OK), 0);
}
