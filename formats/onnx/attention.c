/* Attention, and what goes with it: rotary embeddings and the update of a cache. */
#include "formats/onnx/rows.h"
#include "ops/nn/staging.h"
#include <math.h>

enum { QUERY, KEY, VALUE, MASK, PAST_KEY, PAST_VALUE, KEY_COUNTS };

/* From [batch, length, heads * size] to [batch, heads, length, size], if it is not that already; and back. */
static tn_tensor *split_heads(tn_onnx *b, tn_tensor *x, const char *attribute) {
  if (tn_onnx_rank(b, x) != 3) return x;
  int64_t heads = tn_onnx_int(b, attribute, 0);
  if (heads < 1) return tn_onnx_invalid(b, "an input of rank 3 needs the attribute '%s'", attribute);
  return FORMULA(b, "Transpose(Reshape($0, Pack($1, $2, $4, FloorDiv($3, $4))), [0, 2, 1, 3])", x, tn_onnx_dim(b, x, 0),
                 tn_onnx_dim(b, x, 1), tn_onnx_dim(b, x, 2), tn_onnx_integer(b, heads));
}

static tn_tensor *join_heads(tn_onnx *b, tn_tensor *x) {
  if (b->in[0]->shape.rank != 3) return x;
  return FORMULA(b, "Reshape(Transpose($0, [0, 2, 1, 3]), Pack($1, $3, Mul($2, $4)))", x, tn_onnx_dim(b, x, 0),
                 tn_onnx_dim(b, x, 1), tn_onnx_dim(b, x, 2), tn_onnx_dim(b, x, 3));
}

/* The query heads that share a key head are multiplied as the rows of one matrix, so that nothing is repeated. */
static tn_tensor *multiply_heads(tn_onnx *b, tn_tensor *x, tn_tensor *shared, bool transposes) {
  if (!x || !shared) return NULL;
  tn_attrs attrs = TN_ATTRS(tn_attr_bool("adj_y", transposes));
  shared = tn_onnx_cast(b, shared, x->dtype);
  if (x->shape.rank == 4 && tn_tensor_shape(shared).rank == 4 && x->shape.dims[1] > 0 &&
      x->shape.dims[1] == shared->shape.dims[1])
    return tn_onnx_op(b, "BatchMatMulV2", TN_LIST(x, shared), attrs);
  tn_tensor *batch = tn_onnx_dim(b, x, 0), *heads = tn_onnx_dim(b, x, 1), *rows = tn_onnx_dim(b, x, 2);
  x = FORMULA(b, "Reshape($0, Pack($1, $5, Mul(FloorDiv($2, $5), $3), $4))", x, batch, heads, rows,
              tn_onnx_dim(b, x, 3), tn_onnx_dim(b, shared, 1));
  x = tn_onnx_op(b, "BatchMatMulV2", TN_LIST(x, shared), attrs);
  return OP(b, "Reshape", x, OP(b, "Pack", batch, heads, rows, tn_onnx_dim(b, x, 3)));
}

/* `bias` may be NULL, for none so far. */
static tn_tensor *allow_only(tn_onnx *b, tn_tensor *bias, tn_tensor *is_allowed, tn_tensor *scores) {
  return FORMULA(b, "SelectV2($0, $1, -inf)", is_allowed, bias ? bias : tn_onnx_number(b, scores, 0));
}

static tn_tensor *add_masks(tn_onnx *b, tn_tensor *scores) {
  if (!scores) return NULL;
  tn_tensor *mask = b->in[MASK], *bias = NULL, *key_count = tn_onnx_dim(b, scores, 3);
  if (mask) bias = mask->dtype == TN_BOOL ? allow_only(b, NULL, mask, scores) : tn_onnx_cast(b, mask, scores->dtype);
  if (mask && b->opset >= 24) {
    tn_tensor *missing = FORMULA(b, "Pack(Sub($0, $1))", key_count, tn_onnx_dim(b, mask, -1));
    tn_tensor *after = tn_onnx_by_axis(b, mask, tn_onnx_vector(b, TN_SHAPE(-1)), missing, 0);
    bias = FORMULA(b, "PadV2($0, Transpose(Pack(ZerosLike($1), $1), [1, 0]), $2)", bias, after,
                   tn_onnx_number(b, scores, -INFINITY));
  }
  if (tn_onnx_int(b, "is_causal", 0)) {
    tn_tensor *past = b->in[PAST_KEY] ? tn_onnx_dim(b, b->in[PAST_KEY], 2) : tn_onnx_integer(b, 0);
    bias = allow_only(b, bias,
                      FORMULA(b, "LessEqual(Range(#0, $0, #1), ExpandDims(Range($1, AddV2($1, $2), #1), #1))",
                              key_count, past, tn_onnx_dim(b, scores, 2)),
                      scores);
  }
  if (b->in[KEY_COUNTS])
    bias = allow_only(b, bias,
                      FORMULA(b, "Less(Range(#0, $0, #1), Reshape($1, [-1, 1, 1, 1]))", key_count, b->in[KEY_COUNTS]),
                      scores);
  return bias ? OP(b, "AddV2", scores, bias) : scores;
}

static tn_tensor *attention(tn_onnx *b) {
  tn_dtype dtype = b->in[QUERY]->dtype, working = tn_working_dtype(dtype);
  tn_tensor *query = tn_onnx_cast(b, split_heads(b, b->in[QUERY], "q_num_heads"), working), *stages[4];
  for (size_t i = KEY; i <= VALUE; i++) {
    tn_tensor *past = b->in[PAST_KEY + i - KEY], *fresh = split_heads(b, b->in[i], "kv_num_heads");
    b->out[i] = past ? FORMULA(b, "ConcatV2($0, $1, #2)", past, fresh) : fresh;
  }
  query =
      FORMULA(b, tn_onnx_attr(b, "scale", TN_ATTR_FLOAT, false) ? "Mul($0, @scale:1)" : "Mul($0, Rsqrt(Like($1, $0)))",
              query, tn_onnx_dim(b, query, 3));
  stages[0] = multiply_heads(b, query, b->out[KEY], true);
  stages[2] = stages[1] = add_masks(b, stages[0]);
  /* What a mask forbids stays so. */
  if (tn_onnx_float(b, "softcap", 0) > 0)
    stages[2] = FORMULA(b, "SelectV2(Equal($0, -inf), $0, Mul(Tanh(RealDiv($0, @softcap:0)), @softcap:0))", stages[1]);
  tn_dtype precision = tn_onnx_type(b, "softmax_precision", working) == TN_FLOAT64 ? TN_FLOAT64 : working;
  stages[3] = tn_onnx_cast(b, OP(b, "Softmax", tn_onnx_cast(b, stages[2], precision)), working);
  int64_t shown = tn_onnx_int(b, "qk_matmul_output_mode", 0);
  if (shown < 0 || shown > 3) return tn_onnx_invalid(b, "qk_matmul_output_mode must be from 0 to 3");
  if (tn_onnx_wants(b, 3)) b->out[3] = tn_onnx_cast(b, stages[shown], dtype);
  return tn_onnx_cast(b, join_heads(b, multiply_heads(b, stages[3], b->out[VALUE], false)), dtype);
}

static tn_tensor *every(tn_onnx *b, tn_tensor *x, tn_tensor *first, tn_tensor *end, int64_t step) {
  return FORMULA(b, "StridedSlice($0, Pack(#0, #0, #0, $1), ConcatV2($2, Pack($3), #0), $4)", x, first,
                 tn_onnx_dims(b, x, 0, 3), end, tn_onnx_vector(b, TN_SHAPE(1, 1, 1, step)));
}

static tn_tensor *rotary_embedding(tn_onnx *b) {
  tn_tensor *x = split_heads(b, b->in[0], "num_heads"), *size = tn_onnx_dim(b, x, 3), *turns[2];
  int64_t given = tn_onnx_int(b, "rotary_embedding_dim", 0), is_interleaved = tn_onnx_int(b, "interleaved", 0) != 0;
  tn_tensor *turned = given ? tn_onnx_integer(b, given) : size, *half = FORMULA(b, "FloorDiv($0, 2)", turned);
  for (size_t i = 0; i < 2; i++)
    turns[i] =
        FORMULA(b, b->in[3] ? "ExpandDims(GatherV2($0, $1, #0), #1)" : "ExpandDims($0, #1)", b->in[1 + i], b->in[3]);
  tn_tensor *first = every(b, x, tn_onnx_integer(b, 0), is_interleaved ? turned : half, 1 + is_interleaved);
  tn_tensor *second = every(b, x, is_interleaved ? tn_onnx_integer(b, 1) : half, turned, 1 + is_interleaved);
  tn_tensor *parts[] = {FORMULA(b, "Sub(Mul($0, $2), Mul($1, $3))", first, second, turns[0], turns[1]),
                        FORMULA(b, "AddV2(Mul($0, $3), Mul($1, $2))", first, second, turns[0], turns[1])};
  tn_tensor *y = tn_onnx_op(b, "Pack", (tn_list){2, parts}, TN_ATTRS(tn_attr_int("axis", 3 + is_interleaved)));
  y = OP(b, "Reshape", y, OP(b, "Pack", tn_onnx_dim(b, x, 0), tn_onnx_dim(b, x, 1), tn_onnx_dim(b, x, 2), turned));
  return join_heads(b, given ? FORMULA(b, "ConcatV2($0, $1, #3)", y, every(b, x, turned, size, 1)) : y);
}

static tn_tensor *update_cache(tn_onnx *b) {
  int64_t axis = tn_onnx_int(b, "axis", -2);
  const char *mode = tn_onnx_string(b, "mode", "linear");
  if (strcmp(mode, "linear") != 0 && strcmp(mode, "circular") != 0)
    return tn_onnx_invalid(b, "there is no mode '%s'", mode);
  if (!axis || axis == -b->in[0]->shape.rank) return tn_onnx_invalid(b, "the axis must not be the batch's");
  tn_tensor *cache = tn_onnx_move_axis(b, b->in[0], axis, 1), *update = tn_onnx_move_axis(b, b->in[1], axis, 1);
  tn_tensor *rows = FORMULA(b, "ExpandDims(Range(#0, $0, #1), #1)", tn_onnx_dim(b, cache, 0));
  tn_tensor *starts = b->in[2] ? FORMULA(b, "ExpandDims($0, #1)", b->in[2]) : OP(b, "ZerosLike", rows);
  tn_tensor *places = FORMULA(b, "AddV2($0, Range(#0, $1, #1))", starts, tn_onnx_dim(b, update, 1));
  if (!strcmp(mode, "circular")) places = OP(b, "FloorMod", places, tn_onnx_dim(b, cache, 1));
  places = FORMULA(b, "Transpose(Pack(BroadcastTo($0, Shape($1)), $1), [1, 2, 0])", rows, places);
  return tn_onnx_move_axis(b, OP(b, "TensorScatterUpdate", cache, places, update), 1, axis);
}

static const tn_onnx_row rows[] = {
    {"Attention", 23, 3, NULL, attention},
    {"RotaryEmbedding", 23, 3, NULL, rotary_embedding},
    {"TensorScatter", 24, 2, NULL, update_cache},
};

TN_ONNX_ROWS(tn_onnx_attention_rows, rows);
