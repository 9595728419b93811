/* Constants, and the ops that tell shapes, change them, or join and split tensors. */
#include "formats/onnx/rows.h"

static tn_tensor *constant(tn_onnx *b) {
  tn_attrs attrs = b->import->node->onnx->attrs;
  if (attrs.count != 1) return tn_onnx_refuse(b, "it must have one value, which is not sparse");
  const tn_attr *attr = attrs.items;
  if (attr->kind == TN_ATTR_TENSOR) return attr->as.tensor;
  static const tn_dtype dtypes[] = {
      [TN_ATTR_INT] = TN_INT64, [TN_ATTR_FLOAT] = TN_FLOAT64, [TN_ATTR_STRING] = TN_STRING};
  tn_shape shape = {attr->is_list, &(int64_t){(int64_t)attr->count}};
  tn_tensor *value = tn_tensor_copy(b->s, dtypes[attr->kind], shape, tn_attr_values(attr));
  if (!value) return tn_onnx_fail(b);
  return attr->kind == TN_ATTR_FLOAT ? tn_onnx_cast(b, value, TN_FLOAT32) : value;
}

static tn_tensor *constant_of_shape(tn_onnx *b) {
  const tn_attr *value = tn_onnx_attr(b, "value", TN_ATTR_TENSOR, false);
  return OP(b, "Fill", b->in[0], value ? tn_onnx_scalar(b, value->as.tensor) : tn_tensor_scalar(b->s, TN_FLOAT32, 0));
}

static tn_tensor *range(tn_onnx *b) {
  tn_tensor *start = tn_onnx_scalar(b, b->in[0]), *limit = tn_onnx_scalar(b, b->in[1]),
            *step = tn_onnx_scalar(b, b->in[2]);
  /* Our op refuses a limit that lies behind the start. */
  return FORMULA(b, "Range($0, SelectV2(Less($2, 0), Minimum($0, $1), Maximum($0, $1)), $2)", start, limit, step);
}

static tn_tensor *shape_of(tn_onnx *b) {
  return tn_onnx_dims(b, b->in[0], tn_onnx_int(b, "start", 0), tn_onnx_int(b, "end", TN_MAX_RANK));
}

/* A 0 stands for the input's dimension. */
static tn_tensor *reshape(tn_onnx *b) {
  tn_tensor *x = b->in[0], *shape = tn_onnx_input_or_ints(b, 1, "shape");
  tn_onnx_list dims;
  bool has_zero = !tn_onnx_read_list(shape, &dims);
  for (int i = 0; !has_zero && i < dims.count; i++) has_zero = dims.items[i] == 0;
  if (has_zero && !tn_onnx_int(b, "allowzero", 0))
    shape = FORMULA(b, "SelectV2(Equal($1, 0), Slice(ConcatV2(Shape($0), $1, #0), [0], Shape($1)), $1)", x, shape);
  return OP(b, "Reshape", x, shape);
}

static tn_tensor *flatten(tn_onnx *b) {
  tn_tensor *x = b->in[0];
  int64_t axis = tn_onnx_int(b, "axis", 1);
  if (axis != x->shape.rank && x->shape.rank >= 0 && tn_onnx_axis(b, x, axis) < 0) return NULL;
  return tn_onnx_flatten(b, x, axis);
}

/* Tells the length of a vector whose values only the run knows, so that what it shapes has a rank. */
static tn_tensor *of_length(tn_onnx *b, tn_tensor *vector, const tn_tensor *x, const tn_tensor *axes, int sign) {
  if (x->shape.rank < 0 || !tn_shape_is_known(axes->shape) || axes->count > TN_MAX_RANK) return vector;
  return OP(b, "Reshape", vector, tn_onnx_vector(b, TN_SHAPE(x->shape.rank + sign * (int)axes->count)));
}

static tn_tensor *squeeze(tn_onnx *b) {
  tn_tensor *x = b->in[0], *axes = tn_onnx_input_or_ints(b, 1, "axes");
  tn_onnx_list list = {0};
  if (!axes || tn_onnx_read_list(axes, &list))
    return tn_onnx_op(b, "Squeeze", TN_LIST(x),
                      TN_ATTRS(tn_attr_ints("squeeze_dims", (tn_shape){list.count, list.items})));
  tn_tensor *is_kept = tn_onnx_by_axis(b, x, axes, OP(b, "ZerosLike", axes), 1);
  tn_tensor *dims = FORMULA(b, "GatherNd(Shape($0), Where($1))", x, is_kept);
  return OP(b, "Reshape", x, of_length(b, dims, x, axes, -1));
}

static tn_tensor *unsqueeze(tn_onnx *b) {
  tn_tensor *x = b->in[0], *axes = tn_onnx_input_or_ints(b, 1, "axes");
  if (!axes) return tn_onnx_invalid(b, "its axes are missing");
  tn_onnx_list list;
  bool is_known = tn_onnx_read_list(axes, &list);
  if (is_known && list.count == 1) return OP(b, "ExpandDims", x, tn_onnx_integer(b, list.items[0]));
  if (is_known && x->shape.rank >= 0) {
    int rank = x->shape.rank + list.count, added = 0;
    for (int place = 0; place < rank; place++) {
      bool is_new = false;
      for (int i = 0; i < list.count; i++) is_new |= list.items[i] == place || list.items[i] == place - rank;
      if (is_new) x = OP(b, "ExpandDims", x, tn_onnx_integer(b, place));
      added += is_new;
    }
    return added == list.count ? x : tn_onnx_invalid(b, "an axis is repeated, or out of range for rank %d", rank);
  }
  tn_tensor *rank = FORMULA(b, "AddV2(Rank($0), Size($1))", x, axes),
            *ones = FORMULA(b, "Fill(Reshape($0, [1]), #1)", rank);
  tn_tensor *places = FORMULA(b, "Reshape($0, [-1, 1])", tn_onnx_wrap(b, axes, rank));
  tn_tensor *is_old = FORMULA(b, "TensorScatterUpdate($0, $1, ZerosLike(Reshape($1, [-1])))", ones, places);
  tn_tensor *dims = FORMULA(b, "TensorScatterUpdate($0, Where($1), Shape($2))", ones, is_old, x);
  return OP(b, "Reshape", x, of_length(b, dims, x, axes, 1));
}

static tn_tensor *transpose(tn_onnx *b) {
  tn_shape order = tn_onnx_ints(b, "perm");
  if (order.rank) return tn_onnx_transpose(b, b->in[0], order);
  return FORMULA(b, "Transpose($0, Range(Sub(Rank($0), 1), #-1, #-1))", b->in[0]);
}

static tn_tensor *concat(tn_onnx *b) {
  if (b->input_count == 1) return b->in[0];
  b->in[b->input_count] = tn_onnx_integer(b, tn_onnx_int(b, "axis", 1));
  return tn_onnx_op(b, "ConcatV2", (tn_list){b->input_count + 1, b->in}, TN_NO_ATTRS);
}

/* With no sizes, all parts but the last ones are as large as the first. */
static tn_tensor *split(tn_onnx *b) {
  tn_tensor *x = b->in[0], *sizes = tn_onnx_input_or_ints(b, 1, "split");
  int64_t axis = tn_onnx_int(b, "axis", 0), count = (int64_t)b->output_count;
  if (!sizes) {
    tn_tensor *parts = tn_onnx_integer(b, count), *length = tn_onnx_dim(b, x, axis);
    tn_tensor *most = FORMULA(b, "FloorDiv(AddV2($0, Sub($1, 1)), $1)", length, parts);
    sizes = FORMULA(b, "Maximum(Minimum(Sub($0, Mul(Range(#0, $1, #1), $2)), $2), 0)", length, parts, most);
  }
  return tn_onnx_op_all(b, "SplitV", TN_LIST(x, sizes, tn_tensor_scalar(b->s, TN_INT32, (double)axis)),
                        TN_ATTRS(tn_attr_int("num_split", count)), b->output_count, b->out);
}

/* Both go through six dimensions. The formula makes those from the image's and the block's, and the next the result's.
 */
static tn_tensor *move_blocks(tn_onnx *b, const char *parts, tn_shape order, const char *whole) {
  tn_tensor *x = b->in[0], *values[5];
  int64_t size = tn_onnx_int(b, "blocksize", 0);
  if (size < 1 || size > INT16_MAX) return tn_onnx_invalid(b, "the block size is out of range");
  for (int i = 0; i < 4; i++) values[i] = tn_onnx_dim(b, x, i);
  values[4] = tn_onnx_integer(b, size);
  x = tn_onnx_transpose(b, OP(b, "Reshape", x, tn_onnx_formula(b, parts, (tn_list){5, values})), order);
  return OP(b, "Reshape", x, tn_onnx_formula(b, whole, (tn_list){5, values}));
}

static tn_tensor *depth_to_space(tn_onnx *b) {
  const char *mode = tn_onnx_string(b, "mode", "DCR"),
             *whole = "Pack($0, FloorDiv($1, Square($4)), Mul($2, $4), Mul($3, $4))";
  if (!strcmp(mode, "CRD"))
    return move_blocks(b, "Pack($0, FloorDiv($1, Square($4)), $4, $4, $2, $3)", TN_SHAPE(0, 1, 4, 2, 5, 3), whole);
  if (strcmp(mode, "DCR") != 0) return tn_onnx_invalid(b, "the mode must be DCR or CRD");
  return move_blocks(b, "Pack($0, $4, $4, FloorDiv($1, Square($4)), $2, $3)", TN_SHAPE(0, 3, 4, 1, 5, 2), whole);
}

static tn_tensor *space_to_depth(tn_onnx *b) {
  return move_blocks(b, "Pack($0, $1, FloorDiv($2, $4), $4, FloorDiv($3, $4), $4)", TN_SHAPE(0, 3, 5, 1, 2, 4),
                     "Pack($0, Mul($1, Square($4)), FloorDiv($2, $4), FloorDiv($3, $4))");
}

static const tn_onnx_row rows[] = {
    {"Concat", 1, 1, NULL, concat},
    {"Constant", 1, 0, NULL, constant},
    {"ConstantOfShape", 9, 1, NULL, constant_of_shape},
    {"DepthToSpace", 1, 1, NULL, depth_to_space},
    {"Expand", 8, 2, "BroadcastTo($0, BroadcastArgs(Shape($0), $1))", NULL},
    {"Flatten", 1, 1, NULL, flatten},
    {"Range", 11, 3, NULL, range},
    {"Reshape", 1, 1, NULL, reshape},
    {"Shape", 1, 1, NULL, shape_of},
    {"Size", 1, 1, "Size($0)", NULL},
    {"SpaceToDepth", 1, 1, NULL, space_to_depth},
    {"Split", 2, 1, NULL, split},
    {"Squeeze", 1, 1, NULL, squeeze},
    {"Tile", 6, 2, "Tile", NULL},
    {"Transpose", 1, 1, NULL, transpose},
    {"Unsqueeze", 1, 1, NULL, unsqueeze},
};

TN_ONNX_ROWS(tn_onnx_shape_rows, rows);
