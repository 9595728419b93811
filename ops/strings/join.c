/* Joining strings: across inputs, along axes, by segment, and into n-grams. */
#include "ops/strings/strings.h"

static tn_status add_piece(tn_call *call, tn_strings *joined, bool is_first, tn_string separator, tn_string piece) {
  if (!is_first) TN_TRY(tn_blob_append(call, &joined->text, separator.bytes, separator.length));
  return tn_blob_append(call, &joined->text, piece.bytes, piece.length);
}

static tn_status check_join(tn_call *call) {
  tn_dims dims = {.rank = TN_UNKNOWN};
  bool are_all_scalars = true;
  for (size_t i = 0; i < call->input_count; i++) {
    tn_shape shape = call->inputs[i]->shape;
    are_all_scalars &= shape.rank == 0;
    if (shape.rank <= 0) continue;
    TN_TRY(tn_require_shape(call, i, tn_dims_shape(&dims)));
    tn_dims_copy(&dims, tn_shape_merge(tn_dims_shape(&dims), shape, (int64_t[TN_MAX_RANK]){0}));
  }
  return tn_call_set_shape(call, 0, are_all_scalars ? TN_SCALAR : tn_dims_shape(&dims));
}

static tn_status run_join(tn_call *call) {
  const tn_tensor *like = call->inputs[0];
  for (size_t i = 1; i < call->input_count && !like->shape.rank; i++) like = call->inputs[i];
  tn_string separator = tn_call_string(call, "separator");
  tn_strings joined = {0};
  for (size_t at = 0; at < like->count; at++) {
    for (size_t i = 0; i < call->input_count; i++) {
      const tn_string *pieces = call->inputs[i]->data;
      TN_TRY(add_piece(call, &joined, !i, separator, pieces[call->inputs[i]->shape.rank ? at : 0]));
    }
    TN_TRY(tn_strings_end(call, &joined));
  }
  return tn_give_strings(call, 0, like->shape, &joined);
}

/* ReduceJoin */

typedef struct axis_list {
  int count;
  int items[TN_MAX_RANK]; /* the fastest first */
} axis_list;

typedef struct reduction {
  axis_list joined, kept;
  tn_dims result;
} reduction;

static tn_status check_reduce_join(tn_call *call) {
  tn_shape shape = call->inputs[0]->shape;
  const tn_tensor *axes = tn_call_value(call, 1);
  if (!axes || shape.rank < 0) return TN_OK;
  reduction *r = tn_call_params(call, sizeof *r);
  if (!r) return tn_call_status(call);
  bool is_joined[TN_MAX_RANK] = {0};
  for (size_t i = 0; i < axes->count; i++) {
    int axis;
    TN_TRY(tn_resolve_axis(call, tn_index_at(axes, i), shape, &axis));
    TN_REQUIRE(call, !is_joined[axis], "the axis %d is given twice", axis);
    is_joined[axis] = true;
    r->joined.items[r->joined.count++] = axis;
  }
  for (int axis = shape.rank; axis-- > 0;)
    if (!is_joined[axis]) r->kept.items[r->kept.count++] = axis;
  for (int axis = 0; axis < shape.rank; axis++)
    if (!is_joined[axis] || tn_call_bool(call, "keep_dims"))
      r->result.items[r->result.rank++] = is_joined[axis] ? 1 : shape.dims[axis];
  return tn_call_set_shape(call, 0, tn_dims_shape(&r->result));
}

static int64_t count_along(tn_shape shape, const axis_list *axes) {
  int64_t count = 1;
  for (int i = 0; i < axes->count; i++) count *= shape.dims[axes->items[i]];
  return count;
}

static int64_t offset_along(tn_shape shape, const axis_list *axes, int64_t number) {
  int64_t offset = 0;
  for (int i = 0; i < axes->count; i++) {
    int axis = axes->items[i];
    offset += number % shape.dims[axis] * tn_dims_product(shape, axis + 1, shape.rank);
    number /= shape.dims[axis];
  }
  return offset;
}

static tn_status run_reduce_join(tn_call *call) {
  const reduction *r = call->params;
  tn_shape shape = call->inputs[0]->shape;
  const tn_string *pieces = call->inputs[0]->data;
  tn_string separator = tn_call_string(call, "separator");
  tn_strings joined = {0};
  int64_t count = count_along(shape, &r->kept), length = count_along(shape, &r->joined);
  for (int64_t at = 0; at < count; at++) {
    int64_t first = offset_along(shape, &r->kept, at);
    for (int64_t i = 0; i < length; i++)
      TN_TRY(add_piece(call, &joined, !i, separator, pieces[first + offset_along(shape, &r->joined, i)]));
    TN_TRY(tn_strings_end(call, &joined));
  }
  return tn_give_strings(call, 0, tn_dims_shape(&r->result), &joined);
}

/* UnsortedSegmentJoin */

static tn_status check_segment_join(tn_call *call) {
  tn_shape shape = call->inputs[0]->shape, ids = call->inputs[1]->shape;
  tn_integers count;
  TN_TRY(tn_read_integer(call, 2, &count));
  TN_REQUIRE(call, !count.is_known || count.items[0] >= 0, "num_segments is negative");
  if (shape.rank < 0 || ids.rank < 0) return TN_OK;
  TN_REQUIRE(call, ids.rank <= shape.rank && tn_shape_compatible(ids, (tn_shape){ids.rank, shape.dims}),
             "the shape %s of the inputs does not start with the shape %s of segment_ids", TN_SHAPE_TEXT(shape),
             TN_SHAPE_TEXT(ids));
  tn_dims dims = {1, {count.items[0]}};
  tn_dims_append(&dims, shape, ids.rank, shape.rank);
  return tn_call_set_shape(call, 0, tn_dims_shape(&dims));
}

/* Adds each piece to its segment's length, and to its bytes where those have been given room. As in TensorFlow, no
 * separator follows an empty start. */
static void gather_segments(tn_call *call, size_t width) {
  const tn_string *pieces = call->inputs[0]->data;
  tn_string separator = tn_call_string(call, "separator"), *segments = call->outputs[0]->data;
  for (size_t i = 0; i < call->inputs[0]->count; i++) {
    tn_string *segment = &segments[(size_t)tn_index_at(call->inputs[1], i / width) * width + i % width];
    tn_string parts[] = {segment->length ? separator : (tn_string){0}, pieces[i]};
    for (size_t k = 0; k < TN_COUNT_OF(parts); k++) {
      if (segment->bytes && parts[k].length)
        memcpy((char *)segment->bytes + segment->length, parts[k].bytes, parts[k].length);
      segment->length += parts[k].length;
    }
  }
}

static tn_status run_segment_join(tn_call *call) {
  const tn_tensor *ids = call->inputs[1], *result = call->outputs[0];
  for (size_t i = 0; i < ids->count; i++)
    TN_REQUIRE(call, tn_index_at(ids, i) >= 0 && tn_index_at(ids, i) < result->shape.dims[0],
               "segment_ids holds %" PRId64 ", which is not in [0, %" PRId64 ")", tn_index_at(ids, i),
               result->shape.dims[0]);
  size_t width = (size_t)tn_dims_product(result->shape, 1, result->shape.rank), total = 0;
  tn_string *segments = result->data;
  for (size_t i = 0; i < result->count; i++) segments[i] = (tn_string){0};
  gather_segments(call, width);
  for (size_t i = 0; i < result->count; i++) total += segments[i].length;
  char *room = tn_call_memory(call, total, 1);
  if (!room) return tn_call_status(call);
  for (size_t i = 0; i < result->count; i++) {
    size_t length = segments[i].length;
    segments[i] = (tn_string){0, room};
    room += length;
  }
  gather_segments(call, width);
  return TN_OK;
}

/* StringNGrams */

enum { WIDEST_NGRAM = 1 << 20 };

static tn_status check_ngrams(tn_call *call) {
  TN_TRY(tn_require_rank(call, 0, 1));
  TN_TRY(tn_require_rank(call, 1, 1));
  const tn_attr *widths = tn_call_attr(call, "ngram_widths");
  for (size_t i = 0; i < widths->count; i++)
    TN_REQUIRE(call, widths->as.integers[i] > 0 && widths->as.integers[i] <= WIDEST_NGRAM,
               "ngram_widths holds %" PRId64 ", which is not between 1 and %d", widths->as.integers[i], WIDEST_NGRAM);
  TN_REQUIRE(call, tn_call_int(call, "pad_width") <= WIDEST_NGRAM, "pad_width is past %d", WIDEST_NGRAM);
  TN_TRY(tn_call_set_shape(call, 0, TN_SHAPE(TN_UNKNOWN)));
  return tn_call_set_shape(call, 1, TN_SHAPE(tn_shape_dim(call->inputs[1]->shape, 0)));
}

typedef struct ngram_maker {
  tn_call *call;
  tn_string separator, left_pad, right_pad;
  int64_t pad_width; /* negative for as much as each width can use */
  tn_strings ngrams;
} ngram_maker;

static tn_status add_ngrams(ngram_maker *m, const tn_string *tokens, int64_t count, int64_t width) {
  int64_t padding = m->pad_width < 0 ? width - 1 : TN_MIN(m->pad_width, width - 1);
  for (int64_t first = -padding; first + width <= count + padding; first++) {
    for (int64_t i = first; i < first + width; i++) {
      tn_string token = i < 0 ? m->left_pad : m->right_pad;
      if (i >= 0 && i < count) token = tokens[i];
      TN_TRY(add_piece(m->call, &m->ngrams, i == first, m->separator, token));
    }
    TN_TRY(tn_strings_end(m->call, &m->ngrams));
  }
  return TN_OK;
}

static tn_status run_ngrams(tn_call *call) {
  const tn_tensor *data = call->inputs[0], *splits = call->inputs[1];
  const tn_attr *widths = tn_call_attr(call, "ngram_widths");
  bool keeps_short = tn_call_bool(call, "preserve_short_sequences");
  ngram_maker m = {.call = call,
                   .separator = tn_call_string(call, "separator"),
                   .left_pad = tn_call_string(call, "left_pad"),
                   .right_pad = tn_call_string(call, "right_pad"),
                   .pad_width = tn_call_int(call, "pad_width")};
  TN_REQUIRE(call,
             !splits->count ||
                 (!tn_index_at(splits, 0) && tn_index_at(splits, splits->count - 1) == (int64_t)data->count),
             "data_splits must go from 0 to the %zu tokens", data->count);
  int64_t *ends = tn_call_memory(call, splits->count + 1, sizeof *ends);
  if (!ends) return tn_call_status(call);
  ends[0] = 0;
  for (size_t row = 1; row < splits->count; row++) {
    int64_t begin = tn_index_at(splits, row - 1), end = tn_index_at(splits, row);
    TN_REQUIRE(call, begin <= end && end <= (int64_t)data->count, "data_splits is not sorted at %zu", row);
    const tn_string *tokens = (const tn_string *)data->data + begin;
    /* With no tokens at all, TensorFlow makes no n-grams of padding either. */
    for (size_t i = 0; data->count && i < widths->count; i++)
      TN_TRY(add_ngrams(&m, tokens, end - begin, widths->as.integers[i]));
    if (keeps_short && end > begin && (int64_t)m.ngrams.count == ends[row - 1]) {
      TN_REQUIRE(call, m.pad_width >= 0, "pad_width must not be negative where a short sequence is preserved");
      TN_TRY(add_ngrams(&m, tokens, end - begin, end - begin + 2 * m.pad_width));
    }
    ends[row] = (int64_t)m.ngrams.count;
  }
  TN_TRY(tn_give_strings(call, 0, TN_SHAPE((int64_t)m.ngrams.count), &m.ngrams));
  return tn_give_integers(call, 1, splits->shape, ends);
}

static const tn_op_def ops[] = {
    TN_OP_ROW(TN_OP_MAKES_OUTPUTS, "StringJoin", "inputs: N * string", "output: string",
              "N: int, separator: string = ''", check_join, run_join),
    TN_OP_ROW(TN_OP_MAKES_OUTPUTS, "ReduceJoin", "inputs: string, reduction_indices: int32", "output: string",
              "keep_dims: bool = false, separator: string = ''", check_reduce_join, run_reduce_join),
    TN_OP_ROW(0, "UnsortedSegmentJoin", "inputs: string, segment_ids: Tindices, num_segments: Tnumsegments",
              "output: string", "separator: string = '', Tindices: {indices}, Tnumsegments: {indices} = int32",
              check_segment_join, run_segment_join),
    TN_OP_ROW(TN_OP_MAKES_OUTPUTS, "StringNGrams", "data: string, data_splits: Tsplits",
              "ngrams: string, ngrams_splits: Tsplits",
              "separator: string, ngram_widths: list(int), left_pad: string, right_pad: string, pad_width: int, "
              "preserve_short_sequences: bool, Tsplits: {indices} = int64",
              check_ngrams, run_ngrams),
};

tn_status tn_register_string_join_ops(tn_scope *s) { return tn_op_register_all(s, ops, TN_COUNT_OF(ops)); }
