/* Resizing, sampling, boxes, and the ops that spread patches over an image. */
#include "formats/onnx/rows.h"
#include <math.h>

static tn_attr string_attr(tn_onnx *b, const char *name, const char *otherwise) {
  return tn_attr_string(name, tn_onnx_string(b, name, otherwise));
}

static tn_attr flag_attr(tn_onnx *b, const char *name) { return tn_attr_bool(name, tn_onnx_int(b, name, 0)); }

/* Older opsets say "bilinear" and "bicubic". */
static tn_attr mode_attr(tn_onnx *b, const char *otherwise) {
  const char *mode = tn_onnx_string(b, "mode", otherwise);
  return tn_attr_string("mode", strncmp(mode, "bi", 2) ? mode : mode + 2);
}

static tn_tensor *resize_by(tn_onnx *b, tn_tensor *amounts, const char *placing, const char *rounding) {
  tn_tensor *x = b->in[0], *axes = tn_onnx_input_or_ints(b, 4, "axes"), *bounds[2];
  tn_attr mode = mode_attr(b, "nearest"), transformation = string_attr(b, "coordinate_transformation_mode", placing);
  bool crops = !strcmp(transformation.as.string.bytes, "tf_crop_and_resize");
  bool only_picks = !crops && !strcmp(mode.as.string.bytes, "nearest");
  bounds[0] = bounds[1] = tn_tensor_scalar(b->s, TN_FLOAT32, 0);
  if (crops)
    tn_onnx_op_all(b, "Unpack", TN_LIST(FORMULA(b, "Reshape(Like($0, $1), [2, -1])", b->in[1], bounds[0])),
                   TN_ATTRS(tn_attr_int("num", 2)), 2, bounds);
  tn_tensor *y =
      tn_onnx_op(b, "OnnxResize",
                 TN_LIST(only_picks ? x : tn_onnx_as_float32(b, x),
                         axes ? axes : FORMULA(b, "Range(#0, Rank($0), #1)", x), amounts, bounds[0], bounds[1]),
                 TN_ATTRS(mode, transformation, string_attr(b, "nearest_mode", rounding),
                          string_attr(b, "keep_aspect_ratio_policy", "stretch"), flag_attr(b, "antialias"),
                          flag_attr(b, "exclude_outside"), tn_attr_bool("fractional_lengths", b->opset >= 19),
                          tn_attr_float("cubic_coeff_a", tn_onnx_float(b, "cubic_coeff_a", -.75)),
                          tn_attr_float("extrapolation_value", tn_onnx_float(b, "extrapolation_value", 0))));
  if (only_picks || !tn_dtype_in(x->dtype, TN_INTEGERS)) return tn_onnx_cast(b, y, x->dtype);
  if (x->dtype == TN_UINT8) return FORMULA(b, "Like(ClipByValue(Round($0), 0, 255), $1)", y, x);
  return FORMULA(b, x->dtype == TN_INT8 ? "Like(ClipByValue(Round($0), -128, 127), $1)" : "Like(Round($0), $1)", y, x);
}

/* Older opsets leave an input out by making it empty. */
static bool may_hold_some(const tn_tensor *x) { return x && (x->count || !tn_shape_is_known(x->shape)); }

static tn_tensor *resize(tn_onnx *b) {
  bool has_sizes = may_hold_some(b->in[3]);
  if (has_sizes ? b->in[2] && b->in[2]->count : !may_hold_some(b->in[2]))
    return tn_onnx_invalid(b, "it must have either scales or sizes");
  return resize_by(b, b->in[has_sizes ? 3 : 2], "half_pixel", "round_prefer_floor");
}

/* An attribute's floats as a vector, or NULL. */
static tn_tensor *floats_of(tn_onnx *b, const char *name) {
  const tn_attr *attr = tn_onnx_attr(b, name, TN_ATTR_FLOAT, true);
  if (!attr) return NULL;
  tn_tensor *floats = tn_tensor_copy(b->s, TN_FLOAT64, TN_SHAPE((int64_t)attr->count), attr->as.reals);
  return floats ? floats : tn_onnx_fail(b);
}

static tn_tensor *scale_image(tn_onnx *b) {
  tn_tensor *x = FORMULA(b, "Mul($0, @scale:1)", b->in[0]), *bias = floats_of(b, "bias");
  return bias ? FORMULA(b, "AddV2($0, Like($1, $0))", x, tn_onnx_per_channel(b, x, bias)) : x;
}

static tn_tensor *upsample(tn_onnx *b) {
  tn_tensor *scales = b->in[1] ? b->in[1] : floats_of(b, "scales");
  return scales ? resize_by(b, tn_onnx_cast(b, scales, TN_FLOAT32), "asymmetric", "by_scale")
                : tn_onnx_invalid(b, "its scales are missing");
}

static tn_tensor *channels_last(tn_onnx *b, tn_tensor *x) {
  return tn_onnx_move_axis(b, tn_onnx_as_float32(b, x), 1, -1);
}
static tn_tensor *like_images(tn_onnx *b, tn_tensor *y) {
  return tn_onnx_cast(b, tn_onnx_move_axis(b, y, -1, 1), b->in[0]->dtype);
}

static tn_tensor *grid_sample(tn_onnx *b) {
  return like_images(b, tn_onnx_op(b, "OnnxGridSample",
                                   TN_LIST(channels_last(b, b->in[0]), tn_onnx_cast(b, b->in[1], TN_FLOAT32)),
                                   TN_ATTRS(mode_attr(b, "linear"), string_attr(b, "padding_mode", "zeros"),
                                            flag_attr(b, "align_corners"))));
}

static tn_tensor *roi_align(tn_onnx *b) {
  const char *placing =
      tn_onnx_string(b, "coordinate_transformation_mode", b->opset < 16 ? "output_half_pixel" : "half_pixel");
  if (strcmp(placing, "half_pixel") != 0 && strcmp(placing, "output_half_pixel") != 0)
    return tn_onnx_invalid(b, "there is no coordinate_transformation_mode '%s'", placing);
  tn_list inputs =
      TN_LIST(channels_last(b, b->in[0]), tn_onnx_as_float32(b, b->in[1]), tn_onnx_cast(b, b->in[2], TN_INT64));
  tn_attrs attrs = TN_ATTRS(string_attr(b, "mode", "avg"), tn_attr_bool("half_pixel", !strcmp(placing, "half_pixel")),
                            tn_attr_int("output_height", tn_onnx_int(b, "output_height", 1)),
                            tn_attr_int("output_width", tn_onnx_int(b, "output_width", 1)),
                            tn_attr_int("sampling_ratio", tn_onnx_int(b, "sampling_ratio", 0)),
                            tn_attr_float("spatial_scale", tn_onnx_float(b, "spatial_scale", 1)));
  return like_images(b, tn_onnx_op(b, "OnnxRoiAlign", inputs, attrs));
}

/* The length of a vector, or -1 with the node refused. */
static int length_of(tn_onnx *b, const tn_tensor *vector, const char *name) {
  if (vector->shape.rank == 1 && vector->shape.dims[0] >= 0 && vector->shape.dims[0] < TN_MAX_RANK)
    return (int)vector->shape.dims[0];
  tn_onnx_refuse(b, "%s must be a short vector whose length is known before the model runs", name);
  return -1;
}

static tn_tensor *item_of(tn_onnx *b, tn_tensor *vector, int64_t at) {
  return FORMULA(b, "GatherV2($0, $1, #-1)", vector, tn_onnx_integer(b, at));
}

/* Each axis in turn adds its coordinate times a column of theta, whose last column is the shift. */
static tn_tensor *affine_grid(tn_onnx *b) {
  int rank = length_of(b, b->in[1], "size") - 2;
  tn_tensor *theta = b->in[0], *grid = item_of(b, theta, rank);
  for (int axis = 0; axis < rank; axis++) {
    tn_tensor *size = item_of(b, b->in[1], 2 + axis);
    tn_tensor *span = tn_onnx_int(b, "align_corners", 0) ? FORMULA(b, "Sub($0, 1)", size) : size;
    tn_tensor *places = FORMULA(b, "DivNoNan(Like(Range(Sub(1, $0), $0, #2), $2), Like($1, $2))", size, span, theta);
    theta = FORMULA(b, "ExpandDims($0, #1)", theta);
    grid = FORMULA(b, "AddV2(ExpandDims($0, #-2), Mul(ExpandDims($1, #1), $2))", grid, places,
                   item_of(b, theta, rank - 1 - axis));
  }
  return grid;
}

static tn_tensor *listed(tn_onnx *b, const char *name, int at, int64_t otherwise) {
  tn_shape values = tn_onnx_ints(b, name);
  if (values.rank && at >= values.rank) return tn_onnx_invalid(b, "the attribute '%s' is too short", name);
  return tn_onnx_integer(b, values.rank ? values.dims[at] : otherwise);
}

/* Along one of `rank` axes, the places that the window reads: [taps, positions]. */
static tn_tensor *window_places(tn_onnx *b, int axis, int rank, tn_tensor *size, tn_tensor *taps) {
  tn_tensor *before = listed(b, "pads", axis, 0), *stride = listed(b, "strides", axis, 1),
            *gap = listed(b, "dilations", axis, 1);
  tn_tensor *end =
      FORMULA(b, "Sub(AddV2($0, $1), Mul(Sub($2, 1), $3))", size, listed(b, "pads", rank + axis, 0), taps, gap);
  return FORMULA(b, "AddV2(ExpandDims(Mul(Range(#0, $0, #1), $1), #1), Range(Neg($2), $3, $4))", taps, gap, before, end,
                 stride);
}

/* Each tap of each position is added to its pixel, or to pixel -1, which is dropped. */
static tn_tensor *columns_to_image(tn_onnx *b) {
  tn_tensor *x = b->in[0], *pixels = FORMULA(b, "Fill([1, 1], #0)", x);
  for (int axis = 0, rank = length_of(b, b->in[1], "image_shape"); axis < rank; axis++) {
    tn_tensor *size = item_of(b, b->in[1], axis),
              *places = window_places(b, axis, rank, size, item_of(b, b->in[2], axis));
    tn_tensor *shape = FORMULA(b, "Mul(Shape($0), Shape($1))", pixels, places);
    pixels = FORMULA(b, "ExpandDims(ExpandDims($0, #1), #3)", pixels);
    places = FORMULA(b, "ExpandDims($0, #1)", places);
    tn_tensor *is_inside =
        FORMULA(b, "LogicalAnd(GreaterEqual(Minimum($0, $1), 0), Less($1, $2))", pixels, places, size);
    pixels =
        FORMULA(b, "Reshape(SelectV2($0, AddV2(Mul($1, $3), $2), -1), $4)", is_inside, pixels, places, size, shape);
  }
  tn_tensor *taps = tn_onnx_dim(b, pixels, 0), *batch = tn_onnx_dim(b, x, 0);
  tn_tensor *channels = OP(b, "FloorDiv", tn_onnx_dim(b, x, 1), taps);
  x = FORMULA(b, "Transpose(Reshape($0, Pack($1, $2, $3, $4)), [2, 3, 0, 1])", x, batch, channels, taps,
              tn_onnx_dim(b, x, 2));
  x = FORMULA(b, "Transpose(UnsortedSegmentSum($0, $1, Prod($2, #0)), [1, 2, 0])", x, pixels, b->in[1]);
  return FORMULA(b, "Reshape($0, ConcatV2(Pack($1, $2), $3, #0))", x, batch, channels, b->in[1]);
}

/* Samples each tap where its offset moves it, and multiplies those patches by the weights. */
static tn_tensor *deformable_convolution(tn_onnx *b) {
  tn_tensor *x = b->in[0], *w = b->in[1], *offsets = tn_onnx_as_float32(b, b->in[2]), *places[2];
  if (x->shape.rank >= 0 && x->shape.rank != 4) return tn_onnx_refuse(b, "only images of two dimensions are supported");
  tn_tensor *batch = tn_onnx_dim(b, x, 0), *groups = tn_onnx_integer(b, tn_onnx_int(b, "group", 1));
  tn_tensor *maps = OP(b, "Mul", batch, tn_onnx_integer(b, tn_onnx_int(b, "offset_group", 1)));
  tn_tensor *taps = tn_onnx_dims(b, w, 2, 4), *positions = tn_onnx_dims(b, offsets, 2, 4);
  offsets = FORMULA(b, "Reshape($0, ConcatV2(Pack($1), $2, [2], $3, #0))", offsets, maps, taps, positions);
  for (int axis = 0; axis < 2; axis++) {
    tn_tensor *size = tn_onnx_dim(b, x, 2 + axis),
              *fixed = window_places(b, axis, 2, size, tn_onnx_dim(b, w, 2 + axis));
    fixed = FORMULA(b, axis ? "ExpandDims($0, #1)" : "ExpandDims(ExpandDims($0, #1), #3)", fixed);
    tn_tensor *moved =
        FORMULA(b, "AddV2(GatherV2($0, $1, #3), Like($2, $0))", offsets, tn_onnx_integer(b, axis), fixed);
    places[1 - axis] = FORMULA(b, "Sub(RealDiv(AddV2(Mul($0, 2), 1), Like($1, $0)), 1)", moved, size);
  }
  tn_tensor *grid = tn_onnx_op(b, "Pack", (tn_list){2, places}, TN_ATTRS(tn_attr_int("axis", -1)));
  grid = FORMULA(b, "Reshape($0, Pack($1, Prod($2, #0), Prod($3, #0), #2))", grid, maps, taps, positions);
  x = FORMULA(b, "Reshape($0, ConcatV2(Pack($1, #-1), $2, #0))", x, maps, tn_onnx_dims(b, x, 2, 4));
  x = like_images(b, OP(b, "OnnxGridSample", channels_last(b, x), grid));
  if (b->in[4]) x = FORMULA(b, "Mul($0, Reshape($1, Pack($2, #1, Prod($3, #0), -1)))", x, b->in[4], maps, taps);
  tn_tensor *depth = FORMULA(b, "Prod($0, #0)", tn_onnx_dims(b, w, 1, 4));
  x = FORMULA(b, "BatchMatMulV2(Reshape($0, Pack($3, #-1, $4)), Reshape($1, Pack($2, $3, $4, #-1)))", w, x, batch,
              groups, depth);
  x = FORMULA(b, "Reshape($0, ConcatV2(Pack($1, #-1), $2, #0))", x, batch, positions);
  return b->in[3] ? FORMULA(b, "AddV2($0, Reshape($1, [-1, 1, 1]))", x, b->in[3]) : x;
}

/* The indices count through the shape that the window implies. ONNX's tests and ONNX Runtime disagree on what they mean
 * in a larger output_shape, so one of another size fails. */
static tn_tensor *max_unpool(tn_onnx *b) {
  tn_tensor *x = b->in[0], *shape = tn_onnx_dims(b, x, 0, 2);
  for (int axis = 0, rank = tn_onnx_ints(b, "kernel_shape").rank; axis < TN_MIN(rank, TN_MAX_RANK); axis++)
    shape = FORMULA(b, "ConcatV2($0, Pack(Sub(AddV2(Mul(Sub($1, 1), $2), $3), AddV2($4, $5))), #0)", shape,
                    tn_onnx_dim(b, x, 2 + axis), listed(b, "strides", axis, 1), listed(b, "kernel_shape", axis, 1),
                    listed(b, "pads", axis, 0), listed(b, "pads", rank + axis, 0));
  x = FORMULA(b, "TensorScatterUpdate(Fill(Pack(Prod($2, #0)), $3), Reshape($1, [-1, 1]), Reshape($0, [-1]))", x,
              b->in[1], shape, tn_onnx_number(b, x, 0));
  return OP(b, "Reshape", x, b->in[2] ? b->in[2] : shape);
}

static tn_tensor *scalar_or(tn_onnx *b, size_t input, tn_dtype dtype, double otherwise) {
  return b->in[input] ? tn_onnx_scalar(b, b->in[input]) : tn_tensor_scalar(b->s, dtype, otherwise);
}

static tn_tensor *suppress(tn_onnx *b) {
  tn_tensor *boxes = b->in[0];
  if (tn_onnx_int(b, "center_point_box", 0))
    boxes = FORMULA(b, "ConcatV2(Sub($0, $1), AddV2($0, $1), #2)", FORMULA(b, "GatherV2($0, [0, 1], #2)", boxes),
                    FORMULA(b, "RealDiv(GatherV2($0, [2, 3], #2), 2)", boxes));
  return OP(b, "OnnxNonMaxSuppression", boxes, b->in[1], scalar_or(b, 2, TN_INT64, 0), scalar_or(b, 3, TN_FLOAT32, 0),
            scalar_or(b, 4, TN_FLOAT32, -INFINITY));
}

static const tn_onnx_row rows[] = {
    {"AffineGrid", 20, 2, NULL, affine_grid},
    {"Col2Im", 18, 3, NULL, columns_to_image},
    {"DeformConv", 19, 3, NULL, deformable_convolution},
    {"GridSample", 16, 2, NULL, grid_sample},
    {"ImageScaler", 1, 1, NULL, scale_image},
    {"MaxUnpool", 9, 2, NULL, max_unpool},
    {"NonMaxSuppression", 10, 2, NULL, suppress},
    {"Resize", 10, 2, NULL, upsample},
    {"Resize", 11, 1, NULL, resize},
    {"RoiAlign", 10, 3, NULL, roi_align},
    {"Upsample", 7, 1, NULL, upsample},
};

TN_ONNX_ROWS(tn_onnx_image_rows, rows);
