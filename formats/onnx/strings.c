/* The ops on strings. */
#include "formats/onnx/rows.h"

static tn_attr text_attr(tn_onnx *b, const char *name) {
  const tn_attr *attr = tn_onnx_attr(b, name, TN_ATTR_STRING, false);
  return attr ? *attr : tn_attr_string(name, "");
}

static tn_tensor *full_match(tn_onnx *b) {
  return tn_onnx_op(b, "StaticRegexFullMatch", TN_LIST(b->in[0]), TN_ATTRS(text_attr(b, "pattern")));
}

static tn_tensor *split(tn_onnx *b) {
  tn_tensor *x = b->in[0], *flat = FORMULA(b, "Reshape($0, [-1])", x), *pieces[3], *empty = tn_tensor_string(b->s, "");
  tn_string delimiter = text_attr(b, "delimiter").as.string;
  tn_onnx_op_all(b, "StringSplitV2", TN_LIST(flat, tn_tensor_copy(b->s, TN_STRING, TN_SCALAR, &delimiter)),
                 TN_ATTRS(tn_attr_int("maxsplit", tn_onnx_int(b, "maxsplit", -1))), 3, pieces);
  /* Our op gives an empty rest after the last split at blanks, which ONNX does not. */
  if (!delimiter.length) {
    tn_tensor *kept = FORMULA(b, "Where(NotEqual($0, $1))", pieces[1], empty);
    for (int i = 0; i < 2; i++) pieces[i] = OP(b, "GatherNd", pieces[i], kept);
  }
  tn_tensor *counts =
      FORMULA(b, "UnsortedSegmentSum(OnesLike($1), $1, Size($0))", x, FORMULA(b, "GatherV2($0, #0, #1)", pieces[0]));
  tn_tensor *most = FORMULA(b, "Relu(Max($0, #0))", counts);
  b->out[1] = FORMULA(b, "Reshape($0, Shape($1))", counts, x);
  return FORMULA(b, "Reshape(SparseToDense($0, Pack(Size($4), $2), $1, $3), ConcatV2(Shape($4), Pack($2), #0))",
                 pieces[0], pieces[1], most, empty, x);
}

static tn_tensor *in_case(tn_onnx *b, const char *op, tn_tensor *x) {
  return tn_onnx_op(b, op, TN_LIST(x), TN_ATTRS(tn_attr_string("encoding", "utf-8")));
}

/* Drops the stop words; if that is all words, an empty one is left. */
static tn_tensor *normalize(tn_onnx *b) {
  tn_tensor *x = b->in[0];
  const tn_attr *listed = tn_onnx_attr(b, "stopwords", TN_ATTR_STRING, true);
  if (listed) {
    tn_tensor *words = FORMULA(b, "Reshape($0, [-1])", x), *kept[2];
    tn_tensor *stops = tn_tensor_copy(b->s, TN_STRING, TN_SHAPE((int64_t)listed->count), listed->as.strings);
    bool is_exact = tn_onnx_int(b, "is_case_sensitive", 0);
    tn_list compared = TN_LIST(is_exact ? words : in_case(b, "StringLower", words),
                               is_exact ? stops : in_case(b, "StringLower", stops));
    tn_onnx_op_all(b, "ListDiff", compared, TN_NO_ATTRS, 2, kept);
    words = FORMULA(b, "Slice(ConcatV2(GatherV2($0, $1, #0), Pack($2), #0), [0], Pack(Maximum(Size($1), 1)))", words,
                    kept[1], tn_tensor_string(b->s, ""));
    x = FORMULA(b, "Reshape($0, ConcatV2($1, [-1], #0))", words, tn_onnx_dims(b, x, 0, -1));
  }
  const char *change = tn_onnx_string(b, "case_change_action", "NONE");
  if (!strcmp(change, "LOWER")) return in_case(b, "StringLower", x);
  if (!strcmp(change, "UPPER")) return in_case(b, "StringUpper", x);
  return strcmp(change, "NONE") ? tn_onnx_invalid(b, "there is no case_change_action '%s'", change) : x;
}

static const tn_onnx_row rows[] = {
    {"RegexFullMatch", 20, 1, NULL, full_match},
    {"StringConcat", 20, 2, "Add", NULL},
    {"StringNormalizer", 10, 1, NULL, normalize},
    {"StringSplit", 20, 1, NULL, split},
};

TN_ONNX_ROWS(tn_onnx_string_rows, rows);
