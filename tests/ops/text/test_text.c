/* The text pack. The hashes are TensorFlow 2.19's. */
#include "tests/support/literals.h"

TENON_SUITE(text);

static tn_status load_pack(void) { return tn_plugin_load(s, BUILD_DIR "/libtenon_text.so"); }

#define UTF8 tn_attr_string("input_encoding", "UTF-8")

SweptTest(text, regular_expressions) {
  TN_TRY(load_pack());
  GIVES("RegexReplace", TN_LIST(TEXTS("['baaé', '']"), TEXTS("'a*'"), TEXTS("'<\\\\0>'")), TN_NO_ATTRS,
        TEXTS("['<>b<aa>é<>', '<>']"));
  GIVES("StaticRegexReplace", TN_LIST(TEXTS("'ab ab'")),
        TN_ATTRS(tn_attr_string("pattern", "(a)(x)?(b)"), tn_attr_string("rewrite", "\\3\\2\\1"),
                 tn_attr_bool("replace_global", false)),
        TEXTS("'ba ab'"));
  GIVES("RegexFullMatch", TN_LIST(TEXTS("['é', 'é1']"), TEXTS("'\\\\pL+'")), TN_NO_ATTRS,
        literal(TN_BOOL, "[true, false]"));
  GIVES("StaticRegexFullMatch",
        TN_LIST(TEXTS("'aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa!'")),
        TN_ATTRS(tn_attr_string("pattern", "(a+)+")), literal(TN_BOOL, "false"));
  return TN_OK;
}

SweptTest(text, unicode) {
  TN_TRY(load_pack());
  tn_attrs full = TN_ATTRS(tn_attr_string("encoding", "utf-8"));
  GIVES("StringLower", TN_LIST(TEXTS("['ÉA@[']")), TN_NO_ATTRS, TEXTS("['Éa@[']"));
  GIVES("StringLower", TN_LIST(TEXTS("['ΟΔΟΣ']")), full, TEXTS("['οδος']"));
  GIVES("StringUpper", TN_LIST(TEXTS("['straße', 'a']")), full, TEXTS("['STRASSE', 'A']"));
  GIVES("UnicodeDecode", TN_LIST(TEXTS("['é\\xff', '']")), TN_ATTRS(UTF8), INT64S("[0, 2, 2]"), INT32S("[233, 65533]"));
  GIVES("UnicodeDecodeWithOffsets", TN_LIST(TEXTS("'é\\xffz'")), TN_ATTRS(UTF8, tn_attr_string("errors", "ignore")),
        INT64S("[0, 2]"), INT32S("[233, 122]"), INT64S("[0, 3]"));
  GIVES("UnicodeEncode", TN_LIST(INT32S("[233, -1, 97]"), INT64S("[0, 2, 3]")),
        TN_ATTRS(tn_attr_string("output_encoding", "UTF-8")), TEXTS("['é\\xef\\xbf\\xbd', 'a']"));
  GIVES("UnicodeTranscode", TN_LIST(TEXTS("'\\xf0\\x9f\\x98\\x81'")),
        TN_ATTRS(UTF8, tn_attr_string("output_encoding", "UTF-16-BE")), TEXTS("'\\xd8\\x3d\\xde\\x01'"));
  GIVES("UnicodeScript", TN_LIST(INT32S("[97, 945, -1]")), TN_NO_ATTRS, INT32S("[25, 14, -1]"));
  return TN_OK;
}

#define BUCKETS tn_attr_int("num_buckets", 1000003)

SweptTest(text, hashes) {
  TN_TRY(load_pack());
  tn_list texts = TN_LIST(TEXTS("['', 'eight by', 'more than eight']"));
  GIVES("StringToHashBucket", texts, TN_ATTRS(BUCKETS), INT64S("[598820, 883779, 191743]"));
  GIVES("StringToHashBucketFast", texts, TN_ATTRS(BUCKETS), INT64S("[377723, 801583, 184578]"));
  GIVES("StringToHashBucketStrong", texts, TN_ATTRS(BUCKETS, tn_attr_ints("key", TN_SHAPE(5, 7))),
        INT64S("[261480, 749040, 759445]"));
  GIVES("Fingerprint", TN_LIST(TEXTS("[['a', 'b']]"), TEXTS("'farmhash64'")), TN_NO_ATTRS,
        literal(TN_UINT8, "[[122, 64, 59, 169, 136, 60, 55, 83]]"));
  return TN_OK;
}

#define COLUMNS INT64S("[[0, 0], [0, 1]]"), INT64S("[1, 2]"), INT64S("[2, 2]"), TEXTS("[['a', 'b'], ['c', 'd']]")
#define COLUMN_TYPES tn_attr_int("N", 1), TYPE_LIST("sparse_types", TN_INT64), TYPE_LIST("dense_types", TN_STRING)
#define HASHED tn_attr_bool("hashed_output", true), BUCKETS, tn_attr_int("hash_key", 3)

SweptTest(text, crosses) {
  TN_TRY(load_pack());
  tn_tensor *indices = INT64S("[[0, 0], [0, 1], [0, 2], [0, 3]]");
  GIVES("SparseCrossV2", TN_LIST(COLUMNS, TEXTS("'-'")), TN_ATTRS(COLUMN_TYPES), indices,
        TEXTS("['1-a', '1-b', '2-a', '2-b']"), INT64S("[2, 4]"));
  GIVES("SparseCross", TN_LIST(COLUMNS),
        TN_ATTRS(COLUMN_TYPES, HASHED, tn_attr_type("out_type", TN_INT64), tn_attr_type("internal_type", TN_INT64)),
        indices, INT64S("[183094, 103546, 853181, 89202]"));
  GIVES("SparseCrossHashed", TN_LIST(COLUMNS, INT64S("1000003"), literal(TN_BOOL, "true"), INT64S("[5, 7]")),
        TN_ATTRS(COLUMN_TYPES), indices, INT64S("[753113, 401187, 7973, 222772]"));
  GIVES("RaggedCross", TN_LIST(INT64S("[1, 2]"), INT32S("[0, 2, 2]"), TEXTS("[['a'], ['b']]")),
        TN_ATTRS(tn_attr_int("Nsparse", 0), tn_attr_string("input_order", "DR"), tn_attr_bool("hashed_output", false),
                 BUCKETS, tn_attr_int("hash_key", 0), TYPE_LIST("ragged_values_types", TN_INT64),
                 TYPE_LIST("ragged_splits_types", TN_INT32), NO_TYPES("sparse_values_types"),
                 TYPE_LIST("dense_types", TN_STRING), tn_attr_type("out_values_type", TN_STRING),
                 tn_attr_type("out_row_splits_type", TN_INT32)),
        TEXTS("['a_X_1', 'a_X_2']"), INT32S("[0, 2, 2]"));
  return TN_OK;
}

Test(text, bad_input_is_named) {
  assert_ok(load_pack());
  assert_error(!tn_op_apply(s, "RegexFullMatch", TN_LIST(TEXTS("'a'"), TEXTS("'(a)\\\\1'")), TN_NO_ATTRS), "pattern",
               "\\1");
  assert_error(
      !tn_op_apply(s, "UnicodeDecode", TN_LIST(TEXTS("'a\\xff'")), TN_ATTRS(UTF8, tn_attr_string("errors", "strict"))),
      "string 0", "byte 1");
  assert_error(
      !tn_op_apply(s, "UnicodeDecode", TN_LIST(TEXTS("'a'")), TN_ATTRS(tn_attr_string("input_encoding", "../x"))),
      "'../x' is not known");
}

static const char upper_model[] =
    "node { name: 'x' op: 'Placeholder' attr { key: 'dtype' value { type: DT_STRING } } }\n"
    "node { name: 'upper' op: 'StringUpper' input: 'x' }\n"
    "node { name: 'length' op: 'StringLength' input: 'x' }\n";

Test(text, the_error_names_the_call_that_loads_the_pack) {
  tn_model *model = tn_model_parse(s, upper_model, strlen(upper_model));
  assert_error(!tn_model_signature(s, model, NULL), "StringUpper", "tn_pack_load(s, \"text\")");
  assert_error(!tn_op_apply(s, "StringUpper", TN_LIST(TEXTS("'a'")), TN_NO_ATTRS), "tn_pack_load(s, \"text\")");
  assert_ok(load_pack());
  assert_made(tn_model_signature(s, model, NULL));
}

Test(text, the_command_loads_the_pack_only_for_what_needs_it) {
  write_file(scratch_path("upper.pbtxt"), upper_model, strlen(upper_model));
  for (int needs = 0; needs < 2; needs++) {
    command_result ran = run_command("LD_DEBUG=files " BUILD_DIR "/tenon run %s --input 'x=\"ab\"' --output %s",
                                     scratch_path("upper.pbtxt"), needs ? "upper" : "length");
    cr_assert(ran.status == 0 && strstr(ran.out, needs ? "AB" : "2"), "%s", ran.out);
    cr_assert_eq(strstr(ran.err, "libtenon_text") != NULL, needs);
  }
}

static tn_status forward(tn_call *call) { return tn_call_forward(call, 0, 0, tn_input_shape(call, 0)); }

Test(text, an_op_of_the_program_keeps_its_place) {
  tn_op_def own = TN_OP_ROW(0, "StringUpper", "input: string", "output: string", NULL, forward, NULL);
  assert_ok(tn_op_register(s, &own));
  assert_ok(load_pack());
  own.name = "StringLower";
  assert_ok(tn_op_register(s, &own));
  assert_same(tn_op_apply(s, "StringUpper", TN_LIST(TEXTS("'aB'")), TN_NO_ATTRS), TEXTS("'aB'"));
  assert_same(tn_op_apply(s, "StringLower", TN_LIST(TEXTS("'aB'")), TN_NO_ATTRS), TEXTS("'aB'"));
}
