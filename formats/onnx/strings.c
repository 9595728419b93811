/* The ops on strings and tokens. */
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

/* Each run of `n` tokens of each row, spaced evenly with at most `skips` between them: [rows, runs, n]. */
static tn_tensor *runs_of(tn_onnx *b, tn_tensor *x, int64_t n, int64_t skips) {
  tn_tensor *length = tn_onnx_dim(b, x, 1), *count = tn_onnx_integer(b, n);
  tn_tensor *steps =
      FORMULA(b, "Range(#1, AddV2(Minimum($0, $1), 2), #1)", length, tn_onnx_integer(b, n > 1 ? skips : 0));
  tn_tensor *places =
      FORMULA(b, "AddV2(Reshape(Range(#0, $0, #1), Pack($0, #1, #1)), Mul(ExpandDims($1, #1), Range(#0, $2, #1)))",
              length, steps, count);
  return FORMULA(b, "GatherV2($0, GatherNd($1, Where(Less(Max($1, #2), $2))), #1)", x, places, length);
}

/* How often each row of `grams` is among the runs, in its column of `width`. Unique gives equal rows one number. */
static tn_tensor *count_grams(tn_onnx *b, tn_tensor *runs, tn_tensor *grams, tn_tensor *columns, tn_tensor *width) {
  tn_tensor *rows = tn_onnx_dim(b, runs, 0), *each = tn_onnx_dim(b, runs, 1), *found[2];
  tn_tensor *all = FORMULA(b, "ConcatV2($0, Reshape($1, Pack(#-1, $2)), #0)", grams, runs, tn_onnx_dim(b, grams, 1));
  tn_onnx_op_all(b, "UniqueV2", TN_LIST(all, tn_onnx_vector(b, TN_SHAPE(0))), TN_NO_ATTRS, 2, found);
  columns = FORMULA(
      b, "GatherV2(UnsortedSegmentMax($0, Slice($1, [0], Shape($0)), Size($1)), Slice($1, Shape($0), [-1]), #0)",
      columns, found[1]);
  tn_tensor *cells = FORMULA(b, "AddV2(Reshape($0, Pack($1, $2)), ExpandDims(Mul(Range(#0, $1, #1), $3), #1))", columns,
                             rows, each, width);
  return FORMULA(b, "Reshape(UnsortedSegmentSum(OnesLike($0), $0, Mul($1, $2)), Pack($1, $2))", cells, rows, width);
}

static tn_tensor *weigh_grams(tn_onnx *b, tn_tensor *counts, tn_tensor *width) {
  const char *mode = tn_onnx_string(b, "mode", "");
  const tn_attr *listed = tn_onnx_attr(b, "weights", TN_ATTR_FLOAT, true);
  if (!strcmp(mode, "TF")) return counts;
  if (!strcmp(mode, "IDF"))
    counts = OP(b, "Sign", counts);
  else if (strcmp(mode, "TFIDF") != 0)
    return tn_onnx_invalid(b, "there is no mode '%s'", mode);
  if (!listed) return counts;
  tn_tensor *weights = tn_tensor_copy(b->s, TN_FLOAT64, TN_SHAPE((int64_t)listed->count), listed->as.reals);
  return FORMULA(b, "Mul($0, Like(Slice($1, [0], Pack($2)), $0))", counts, weights, width);
}

/* The pool holds the grams of one token, then those of two, and so on. */
static tn_tensor *tf_idf(tn_onnx *b) {
  tn_tensor *x = b->in[0], *outer = tn_onnx_dims(b, x, 0, -1);
  const tn_attr *pool = x->dtype == TN_STRING ? tn_onnx_attr(b, "pool_strings", TN_ATTR_STRING, true)
                                              : tn_onnx_attr(b, "pool_int64s", TN_ATTR_INT, true);
  if (!pool) return tn_onnx_invalid(b, "it has no pool for tokens of type %s", tn_dtype_name(x->dtype));
  tn_tensor *tokens = tn_tensor_copy(b->s, x->dtype == TN_STRING ? TN_STRING : TN_INT64, TN_SHAPE((int64_t)pool->count),
                                     pool->as.items);
  tn_tensor *columns = tn_onnx_vector(b, tn_onnx_ints(b, "ngram_indexes")),
            *width = FORMULA(b, "AddV2(Max($0, #0), 1)", columns);
  x = FORMULA(b, "Reshape(Like($0, $1), Pack(Prod($2, #0), $3))", x, tokens, outer, tn_onnx_dim(b, x, -1));
  tn_tensor *counts = FORMULA(b, "Fill(Pack($0, $1), #0)", tn_onnx_dim(b, x, 0), width);
  tn_shape starts = tn_onnx_ints(b, "ngram_counts");
  for (int64_t n = 1, earlier = 0; counts && n <= TN_MIN(starts.rank, tn_onnx_int(b, "max_gram_length", 0)); n++) {
    int64_t start = starts.dims[n - 1], end = n < starts.rank ? starts.dims[n] : (int64_t)pool->count;
    if (start < 0 || end < start || end > (int64_t)pool->count)
      return tn_onnx_invalid(b, "ngram_counts does not fit the pool");
    int64_t count = (end - start) / n;
    earlier += count;
    if (!count || n < tn_onnx_int(b, "min_gram_length", 0)) continue;
    tn_tensor *grams = FORMULA(b, "Reshape(Slice($0, $1, $2), $3)", tokens, tn_onnx_vector(b, TN_SHAPE(start)),
                               tn_onnx_vector(b, TN_SHAPE(end - start)), tn_onnx_vector(b, TN_SHAPE(count, n)));
    tn_tensor *own =
        OP(b, "Slice", columns, tn_onnx_vector(b, TN_SHAPE(earlier - count)), tn_onnx_vector(b, TN_SHAPE(count)));
    counts = OP(b, "AddV2", counts,
                count_grams(b, runs_of(b, x, n, tn_onnx_int(b, "max_skip_count", 0)), grams, own, width));
  }
  return FORMULA(b, "Reshape($0, ConcatV2($1, Pack($2), #0))",
                 weigh_grams(b, tn_onnx_cast(b, counts, TN_FLOAT32), width), outer, width);
}

static const tn_onnx_row rows[] = {
    {"RegexFullMatch", 20, 1, NULL, full_match},  {"StringConcat", 20, 2, "Add", NULL},
    {"StringNormalizer", 10, 1, NULL, normalize}, {"StringSplit", 20, 1, NULL, split},
    {"TfIdfVectorizer", 9, 1, NULL, tf_idf},
};

TN_ONNX_ROWS(tn_onnx_string_rows, rows);
