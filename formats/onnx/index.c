/* Slices, gathers and pads, and the ops that pick elements by their places. */
#include "formats/onnx/rows.h"

static bool may_be_negative(const tn_tensor *vector) {
  tn_onnx_list list;
  bool may = !tn_onnx_read_list(vector, &list);
  for (int i = 0; !may && i < list.count; i++) may = list.items[i] < 0;
  return may;
}

static tn_tensor *slice(tn_onnx *b) {
  tn_tensor *x = b->in[0], *axes = tn_onnx_input_or_ints(b, 3, "axes");
  tn_tensor *starts = tn_onnx_by_axis(b, x, axes, tn_onnx_input_or_ints(b, 1, "starts"), 0);
  tn_tensor *ends = tn_onnx_by_axis(b, x, axes, tn_onnx_input_or_ints(b, 2, "ends"), INT64_MAX);
  tn_tensor *steps = b->in[4] ? tn_onnx_by_axis(b, x, axes, b->in[4], 1) : OP(b, "OnesLike", starts);
  /* Going backwards from before the first element still takes that one. */
  if (may_be_negative(steps) && may_be_negative(starts)) starts = FORMULA(b, "Maximum($1, Neg(Shape($0)))", x, starts);
  /* Older converters write the largest integer for an open end in either direction, and ONNX Runtime takes it so. */
  if (may_be_negative(steps))
    ends = FORMULA(b, "SelectV2(LogicalAnd(Less($1, 0), LogicalOr(Equal($0, $2), Equal($0, $3))), Neg($3), $0)", ends,
                   steps, tn_onnx_integer(b, INT32_MAX), tn_onnx_integer(b, INT64_MAX));
  return OP(b, "StridedSlice", x, starts, ends, steps);
}

static tn_tensor *gather(tn_onnx *b) {
  int64_t axis = tn_onnx_int(b, "axis", 0);
  return OP(b, "GatherV2", b->in[0], tn_onnx_wrap(b, b->in[1], tn_onnx_dim(b, b->in[0], axis)),
            tn_onnx_integer(b, axis));
}

/* With the axis last, all others are a batch, of which the indices may cover only a corner. */
static tn_tensor *gather_elements(tn_onnx *b) {
  int64_t axis = tn_onnx_int(b, "axis", 0);
  int rank = tn_onnx_rank(b, b->in[b->in[0]->shape.rank < 0]);
  tn_tensor *x = tn_onnx_move_axis(b, b->in[0], axis, -1), *indices = tn_onnx_move_axis(b, b->in[1], axis, -1);
  tn_tensor *corner = FORMULA(b, "ConcatV2($0, [-1], #0)", tn_onnx_dims(b, indices, 0, -1));
  indices = tn_onnx_wrap(b, indices, tn_onnx_dim(b, x, -1));
  x = FORMULA(b, "Slice($0, ZerosLike($1), $1)", x, corner);
  x = tn_onnx_op(b, "GatherV2", TN_LIST(x, indices, tn_onnx_integer(b, rank - 1)),
                 TN_ATTRS(tn_attr_int("batch_dims", rank - 1)));
  return tn_onnx_move_axis(b, x, -1, axis);
}

/* The dimensions of a batch become further indices. */
static tn_tensor *gather_nd(tn_onnx *b) {
  tn_tensor *x = b->in[0], *indices = tn_onnx_cast(b, b->in[1], TN_INT64);
  int64_t batch = tn_onnx_int(b, "batch_dims", 0);
  if (batch && (batch < 0 || batch >= tn_onnx_rank(b, indices)))
    return tn_onnx_invalid(b, "batch_dims is out of range");
  for (int64_t axis = batch; indices && axis-- > 0;) {
    tn_tensor *places = FORMULA(b, "Range(#0, $0, #1)", tn_onnx_dim(b, indices, axis));
    for (int64_t i = axis + 1; i < indices->shape.rank; i++) places = FORMULA(b, "ExpandDims($0, #-1)", places);
    indices = FORMULA(b, "ConcatV2(BroadcastTo($0, ConcatV2($1, [1], #0)), $2, #-1)", places,
                      tn_onnx_dims(b, indices, 0, -1), indices);
  }
  tn_tensor *sizes = FORMULA(b, "Slice(Shape($0), [0], $1)", x, tn_onnx_dims(b, indices, -1, TN_MAX_RANK));
  return OP(b, "GatherNd", x, tn_onnx_wrap(b, indices, sizes));
}

static tn_tensor *compress(tn_onnx *b) {
  const tn_attr *axis = tn_onnx_attr(b, "axis", TN_ATTR_INT, false);
  tn_tensor *x = axis ? b->in[0] : FORMULA(b, "Reshape($0, [-1])", b->in[0]);
  return FORMULA(b, "GatherV2($0, Reshape(Where($1), [-1]), $2)", x, b->in[1],
                 tn_onnx_integer(b, axis ? axis->as.integer : 0));
}

/* A scalar counts as a vector, as in NumPy and ONNX Runtime. */
static tn_tensor *non_zero(tn_onnx *b) {
  tn_tensor *x = b->in[0]->shape.rank ? b->in[0] : FORMULA(b, "Reshape($0, [1])", b->in[0]);
  return FORMULA(b, "Transpose(Where($0), [1, 0])", x);
}

/* A negative amount cuts. */
static tn_tensor *cut(tn_onnx *b, tn_tensor *x, tn_tensor *amounts[2]) {
  if (!may_be_negative(amounts[0]) && !may_be_negative(amounts[1])) return x;
  x = FORMULA(b, "Slice($0, Relu(Neg($1)), Sub(Sub(Shape($0), Relu(Neg($1))), Relu(Neg($2))))", x, amounts[0],
              amounts[1]);
  for (int side = 0; side < 2; side++) amounts[side] = OP(b, "Relu", amounts[side]);
  return x;
}

static tn_tensor *pairs_of(tn_onnx *b, tn_tensor *const amounts[2]) {
  return tn_onnx_op(b, "Pack", (tn_list){2, amounts}, TN_ATTRS(tn_attr_int("axis", 1)));
}

tn_tensor *tn_onnx_pad(tn_onnx *b, tn_tensor *x, tn_tensor *before, tn_tensor *after, tn_tensor *value) {
  tn_tensor *amounts[] = {before, after};
  x = cut(b, x, amounts);
  return value ? OP(b, "PadV2", x, pairs_of(b, amounts), value) : OP(b, "Pad", x, pairs_of(b, amounts));
}

/* Gathers along each axis; the formula makes places within the size $1 from places $0 that may lie outside. */
static tn_tensor *pad_by_places(tn_onnx *b, tn_tensor *x, tn_tensor *const amounts[2], const char *formula) {
  tn_onnx_list before, after;
  bool is_known = tn_onnx_read_list(amounts[0], &before) && tn_onnx_read_list(amounts[1], &after);
  for (int i = 0, rank = tn_onnx_rank(b, x); i < rank; i++) {
    if (is_known && !before.items[i] && !after.items[i]) continue;
    tn_tensor *axis = tn_onnx_integer(b, i), *size = tn_onnx_dim(b, x, i);
    tn_tensor *places = FORMULA(b, "Range(Neg(GatherV2($0, $2, #0)), AddV2($3, GatherV2($1, $2, #0)), #1)", amounts[0],
                                amounts[1], axis, size);
    x = OP(b, "GatherV2", x, FORMULA(b, formula, places, size), axis);
  }
  return x;
}

static tn_tensor *padding_value(tn_onnx *b) {
  if (b->in[2] && !tn_shape_equal(b->in[2]->shape, TN_SHAPE(0))) return tn_onnx_scalar(b, b->in[2]);
  const tn_attr *value = tn_onnx_attr(b, "value", TN_ATTR_FLOAT, false);
  return value ? tn_onnx_number(b, b->in[0], value->as.real) : NULL;
}

static tn_tensor *pad(tn_onnx *b) {
  tn_tensor *x = b->in[0], *amounts[2];
  tn_tensor *pads = FORMULA(b, "Reshape($0, [2, -1])", tn_onnx_input_or_ints(b, 1, "pads"));
  tn_onnx_op_all(b, "Unpack", TN_LIST(pads), TN_ATTRS(tn_attr_int("num", 2)), 2, amounts);
  for (int side = 0; side < 2; side++) amounts[side] = tn_onnx_by_axis(b, x, b->in[3], amounts[side], 0);
  const char *mode = tn_onnx_string(b, "mode", "constant");
  if (!strcmp(mode, "constant")) return tn_onnx_pad(b, x, amounts[0], amounts[1], padding_value(b));
  x = cut(b, x, amounts);
  if (!strcmp(mode, "edge")) return pad_by_places(b, x, amounts, "Maximum(Minimum($0, Sub($1, 1)), 0)");
  if (!strcmp(mode, "wrap")) return pad_by_places(b, x, amounts, "FloorMod($0, $1)");
  if (strcmp(mode, "reflect") != 0) return tn_onnx_invalid(b, "there is no mode '%s'", mode);
  return tn_onnx_op(b, "MirrorPad", TN_LIST(x, pairs_of(b, amounts)), TN_ATTRS(tn_attr_string("mode", "REFLECT")));
}

/* A cut takes its odd element from the end, and a pad adds it there. */
static tn_tensor *center_crop_pad(tn_onnx *b) {
  tn_tensor *x = b->in[0], *wanted = tn_onnx_by_axis(b, x, tn_onnx_input_or_ints(b, 2, "axes"), b->in[1], -1);
  tn_tensor *growth = FORMULA(b, "SelectV2(Less($1, 0), 0, Sub($1, Shape($0)))", x, wanted);
  tn_tensor *before = FORMULA(b, "TruncateDiv($0, 2)", growth);
  return tn_onnx_pad(b, x, before, OP(b, "Sub", growth, before), NULL);
}

/* The border is left, top, right and bottom. `scale` is the height and the width to keep. */
static tn_tensor *crop(tn_onnx *b) {
  tn_shape border = tn_onnx_ints(b, "border"), kept = tn_onnx_ints(b, "scale");
  if (border.rank != 4) return tn_onnx_invalid(b, "'border' must have 4 values");
  tn_tensor *before = tn_onnx_vector(b, TN_SHAPE(0, 0, border.dims[1], border.dims[0]));
  tn_tensor *after = tn_onnx_vector(b, TN_SHAPE(0, 0, border.dims[3], border.dims[2]));
  if (!kept.rank) return FORMULA(b, "Slice($0, $1, Sub(Sub(Shape($0), $1), $2))", b->in[0], before, after);
  return FORMULA(b, "Slice($0, $1, ConcatV2([-1, -1], $2, #0))", b->in[0], before, tn_onnx_vector(b, kept));
}

static tn_tensor *one_hot(tn_onnx *b) {
  tn_tensor *depth = tn_onnx_cast(b, tn_onnx_scalar(b, b->in[1]), TN_INT32), *values[2];
  tn_onnx_op_all(b, "Unpack", TN_LIST(b->in[2]), TN_ATTRS(tn_attr_int("num", 2)), 2, values);
  tn_tensor *indices = tn_onnx_wrap(b, tn_onnx_cast(b, b->in[0], TN_INT64), depth);
  int64_t axis = tn_onnx_int(b, "axis", -1);
  if (axis < -1) axis += tn_onnx_rank(b, indices) + 1;
  if (axis < 0 && tn_onnx_int(b, "axis", -1) != -1) return tn_onnx_invalid(b, "the axis is out of range");
  return tn_onnx_op(b, "OneHot", TN_LIST(indices, depth, values[1], values[0]), TN_ATTRS(tn_attr_int("axis", axis)));
}

/* For the last two dimensions of `x`: each element's column less its row. */
static tn_tensor *diagonals_of(tn_onnx *b, tn_tensor *x) {
  return FORMULA(b, "Sub(Range(#0, $1, #1), ExpandDims(Range(#0, $0, #1), #1))", tn_onnx_dim(b, x, -2),
                 tn_onnx_dim(b, x, -1));
}

static tn_tensor *triangle(tn_onnx *b) {
  tn_tensor *x = b->in[0], *k = b->in[1] ? tn_onnx_scalar(b, b->in[1]) : tn_onnx_integer(b, 0);
  tn_tensor *is_kept = OP(b, tn_onnx_int(b, "upper", 1) ? "GreaterEqual" : "LessEqual", diagonals_of(b, x), k);
  return OP(b, "SelectV2", is_kept, x, tn_tensor_copy(b->s, x->dtype, TN_SCALAR, NULL));
}

static tn_tensor *eye_like(tn_onnx *b) {
  tn_tensor *is_one = OP(b, "Equal", diagonals_of(b, b->in[0]), tn_onnx_integer(b, tn_onnx_int(b, "k", 0)));
  return tn_onnx_cast(b, is_one, tn_onnx_type(b, "dtype", b->in[0]->dtype));
}

static tn_tensor *reverse_sequence(tn_onnx *b) {
  return tn_onnx_op(b, "ReverseSequence", TN_LIST(b->in[0], b->in[1]),
                    TN_ATTRS(tn_attr_int("seq_dim", tn_onnx_int(b, "time_axis", 0)),
                             tn_attr_int("batch_dim", tn_onnx_int(b, "batch_axis", 1))));
}

static const tn_onnx_row rows[] = {
    {"CenterCropPad", 18, 2, NULL, center_crop_pad},
    {"Compress", 9, 2, NULL, compress},
    {"Crop", 1, 1, NULL, crop},
    {"DynamicSlice", 1, 3, NULL, slice},
    {"EyeLike", 9, 1, NULL, eye_like},
    {"Gather", 1, 2, NULL, gather},
    {"GatherElements", 11, 2, NULL, gather_elements},
    {"GatherND", 11, 2, NULL, gather_nd},
    {"NonZero", 9, 1, NULL, non_zero},
    {"OneHot", 9, 3, NULL, one_hot},
    {"Pad", 2, 1, NULL, pad},
    {"ReverseSequence", 10, 2, NULL, reverse_sequence},
    {"Slice", 1, 1, NULL, slice},
    {"Trilu", 14, 1, NULL, triangle},
};

TN_ONNX_ROWS(tn_onnx_index_rows, rows);
