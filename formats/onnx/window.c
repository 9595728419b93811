/* Convolutions and pools. Ours have the channels last, so each stands between two transposes, which plans remove. */
#include "formats/onnx/rows.h"
#include <math.h>

enum { MOST_AXES = 6 };

/* The tensors are int64 vectors with an item for each spatial axis. */
typedef struct window {
  int rank;
  int64_t sizes[MOST_AXES], strides[MOST_AXES], dilations[MOST_AXES];
  bool is_dilated;
  const char *auto_pad;
  tn_tensor *input, *stride, *span; /* the span is the window's size with its dilation */
  tn_tensor *before, *after;
} window;

static bool read_list(tn_onnx *b, const char *name, int count, int64_t least, int64_t *items) {
  tn_shape given = tn_onnx_ints(b, name);
  if (given.rank && given.rank != count)
    return tn_onnx_invalid(b, "'%s' has %d values, but needs %d", name, given.rank, count);
  for (int i = 0; i < count; i++) {
    items[i] = given.rank ? given.dims[i] : least;
    if (items[i] < least || items[i] > INT32_MAX)
      return tn_onnx_invalid(b, "'%s' holds %lld", name, (long long)items[i]);
  }
  return true;
}

/* Gives the odd element to the side that auto_pad names. */
static void share_padding(tn_onnx *b, window *w, tn_tensor *total) {
  tn_tensor *half = FORMULA(b, "FloorDiv($0, 2)", total), *rest = OP(b, "Sub", total, half);
  bool is_upper = !strcmp(w->auto_pad, "SAME_UPPER");
  w->before = is_upper ? half : rest;
  w->after = is_upper ? rest : half;
}

static bool pads_to_same(const window *w) {
  return !strcmp(w->auto_pad, "SAME_UPPER") || !strcmp(w->auto_pad, "SAME_LOWER");
}

/* `filter` is NULL for a pool. The padding is that of the attribute `pads`. */
static bool read_window(tn_onnx *b, tn_tensor *x, tn_tensor *filter, window *w) {
  *w = (window){.rank = tn_onnx_ints(b, "kernel_shape").rank, .auto_pad = tn_onnx_string(b, "auto_pad", "NOTSET")};
  if (!x) return false;
  if (filter && !w->rank) w->rank = tn_onnx_rank(b, filter->shape.rank < 0 ? x : filter) - 2;
  if (w->rank < 1 || w->rank > (filter ? 3 : MOST_AXES))
    return tn_onnx_refuse(b, "a window of %d dimensions is not supported", w->rank);
  if (x->shape.rank >= 0 && x->shape.rank != w->rank + 2)
    return tn_onnx_invalid(b, "its input has the shape %s, but must have rank %d", TN_SHAPE_TEXT(x->shape),
                           w->rank + 2);
  if (!pads_to_same(w) && *w->auto_pad && strcmp(w->auto_pad, "NOTSET") != 0 && strcmp(w->auto_pad, "VALID") != 0)
    return tn_onnx_invalid(b, "there is no auto_pad '%s'", w->auto_pad);
  int64_t pads[2 * MOST_AXES], spans[MOST_AXES];
  if (!read_list(b, "kernel_shape", w->rank, 1, w->sizes) || !read_list(b, "strides", w->rank, 1, w->strides) ||
      !read_list(b, "dilations", w->rank, 1, w->dilations) || !read_list(b, "pads", 2 * w->rank, 0, pads))
    return false;
  if (!strcmp(w->auto_pad, "VALID")) memset(pads, 0, sizeof pads);
  bool has_sizes = !filter || (filter->shape.rank == w->rank + 2 && tn_shape_is_known(filter->shape) && filter->count);
  for (int i = 0; i < w->rank; i++) {
    if (filter && has_sizes) w->sizes[i] = TN_MIN(filter->shape.dims[i + 2], INT32_MAX);
    spans[i] = (w->sizes[i] - 1) * w->dilations[i] + 1;
    w->is_dilated |= w->dilations[i] > 1;
  }
  w->span = has_sizes ? tn_onnx_vector(b, (tn_shape){w->rank, spans})
                      : FORMULA(b, "AddV2(Mul(Sub($0, 1), $1), 1)", tn_onnx_dims(b, filter, 2, TN_MAX_RANK),
                                tn_onnx_vector(b, (tn_shape){w->rank, w->dilations}));
  w->stride = tn_onnx_vector(b, (tn_shape){w->rank, w->strides});
  w->before = tn_onnx_vector(b, (tn_shape){w->rank, pads});
  w->after = tn_onnx_vector(b, (tn_shape){w->rank, pads + w->rank});
  return true;
}

static tn_tensor *input_of(tn_onnx *b, window *w, tn_tensor *x) {
  if (!w->input) w->input = tn_onnx_dims(b, x, 2, TN_MAX_RANK);
  return w->input;
}

static void pad_to_same(tn_onnx *b, window *w, tn_tensor *x) {
  if (pads_to_same(w))
    share_padding(b, w,
                  FORMULA(b, "Relu(Sub(Sub($2, 1), FloorMod(Sub($0, 1), $1)))", input_of(b, w, x), w->stride, w->span));
}

/* A sequence becomes an image of one row. */
static tn_tensor *channels_last(tn_onnx *b, const window *w, tn_tensor *x) {
  int64_t order[MOST_AXES + 2] = {0};
  for (int i = 1; i < w->rank + 2; i++) order[i] = i <= w->rank ? i + 1 : 1;
  x = tn_onnx_transpose(b, x, (tn_shape){w->rank + 2, order});
  return w->rank == 1 ? FORMULA(b, "ExpandDims($0, #1)", x) : x;
}

static tn_tensor *channels_first(tn_onnx *b, const window *w, tn_tensor *x) {
  if (w->rank == 1) x = tn_onnx_squeeze(b, x, 1);
  return tn_onnx_move_axis(b, x, -1, 1);
}

/* From [a, b, spatial...] to [spatial..., b, a]. */
static tn_tensor *turn_filter(tn_onnx *b, const window *w, tn_tensor *filter) {
  int64_t order[MOST_AXES + 2] = {0};
  for (int i = 0; i <= w->rank; i++) order[i] = i < w->rank ? i + 2 : 1;
  filter = tn_onnx_transpose(b, filter, (tn_shape){w->rank + 2, order});
  return w->rank == 1 ? FORMULA(b, "ExpandDims($0, #0)", filter) : filter;
}

/* An attr with a value for each axis of a tensor whose channels are last. */
static tn_attr each_axis(const char *name, const window *w, const int64_t *values, int64_t items[MOST_AXES + 2]) {
  int count = TN_MAX(w->rank, 2) + 2, first = count - 1 - w->rank;
  for (int i = 0; i < count; i++) items[i] = i >= first && i < count - 1 ? values[i - first] : 1;
  return tn_attr_ints(name, (tn_shape){count, items});
}
#define EACH_AXIS(name, w, values) each_axis(name, w, values, (int64_t[MOST_AXES + 2]){0})

/* Whether the padding is known and can be an attr of a two-dimensional op, which is then stored. */
static bool is_explicit(const window *w, int64_t pairs[8]) {
  tn_onnx_list before, after;
  if (w->rank > 2 || !tn_onnx_read_list(w->before, &before) || !tn_onnx_read_list(w->after, &after)) return false;
  memset(pairs, 0, 8 * sizeof *pairs);
  for (int i = 0; i < w->rank; i++) {
    pairs[2 * (3 - w->rank + i)] = before.items[i];
    pairs[2 * (3 - w->rank + i) + 1] = after.items[i];
    if (before.items[i] < 0 || after.items[i] < 0) return false;
  }
  return true;
}

static bool is_zero(const tn_tensor *amounts) {
  tn_onnx_list list;
  bool is_all = tn_onnx_read_list(amounts, &list);
  for (int i = 0; is_all && i < list.count; i++) is_all = !list.items[i];
  return is_all;
}

/* Pads or cuts a tensor whose channels are first. */
static tn_tensor *pad_image(tn_onnx *b, tn_tensor *x, tn_tensor *before, tn_tensor *after, tn_tensor *value) {
  if (is_zero(before) && is_zero(after)) return x;
  const char *widened = "ConcatV2([0, 0], $0, #0)";
  return tn_onnx_pad(b, x, FORMULA(b, widened, before), FORMULA(b, widened, after), value);
}

/* `filter` has been turned. */
static tn_tensor *slide(tn_onnx *b, const window *w, tn_tensor *x, tn_tensor *filter, tn_tensor *bias) {
  int64_t pairs[8];
  bool has_attr = is_explicit(w, pairs);
  if (!has_attr) x = pad_image(b, x, w->before, w->after, NULL);
  tn_attr attrs[] = {EACH_AXIS("strides", w, w->strides), EACH_AXIS("dilations", w, w->dilations),
                     tn_attr_string("padding", has_attr ? "EXPLICIT" : "VALID"),
                     tn_attr_ints("explicit_paddings", (tn_shape){8, pairs})};
  x = tn_onnx_op(b, w->rank == 3 ? "Conv3D" : "Conv2D", TN_LIST(channels_last(b, w, x), filter),
                 (tn_attrs){3 + has_attr, attrs});
  return channels_first(b, w, bias ? OP(b, "BiasAdd", x, bias) : x);
}

tn_tensor *tn_onnx_convolve(tn_onnx *b, tn_tensor *x, tn_tensor *filter, tn_tensor *bias) {
  window w;
  if (!filter || !read_window(b, x, filter, &w)) return NULL;
  int64_t groups = tn_onnx_int(b, "group", 1), channels = tn_shape_dim(x->shape, 1);
  int64_t taken = filter->shape.rank > 1 ? filter->shape.dims[1] : TN_UNKNOWN;
  if (groups < 1 || (channels >= 0 && taken >= 0 && (channels % groups || channels / groups != taken)))
    return tn_onnx_invalid(b, "its input %s does not fit the filter %s in %lld group(s)", TN_SHAPE_TEXT(x->shape),
                           TN_SHAPE_TEXT(filter->shape), (long long)groups);
  pad_to_same(b, &w, x);
  return slide(b, &w, x, turn_filter(b, &w, filter), bias);
}

static tn_tensor *convolution(tn_onnx *b) { return tn_onnx_convolve(b, b->in[0], b->in[1], b->in[2]); }

/* Our transposed op has no groups. So zeros go between the elements, and a plain convolution takes the filter mirrored.
 */
static tn_tensor *transpose_in_groups(tn_onnx *b, window w, int64_t groups, tn_tensor *before, tn_tensor *after) {
  tn_tensor *x = b->in[0], *sizes = tn_onnx_dims(b, b->in[1], 2, TN_MAX_RANK);
  int64_t spatial[MOST_AXES];
  for (int i = 0; i < w.rank; i++) {
    spatial[i] = i + 2;
    if (w.strides[i] == 1) continue;
    tn_tensor *axis = tn_onnx_integer(b, i + 2), *stride = tn_onnx_vector(b, TN_SHAPE(w.strides[i]));
    tn_tensor *dims = FORMULA(b, "Mul(Shape($0), $1)", x, tn_onnx_by_axis(b, x, axis, stride, 1));
    x = OP(b, "ExpandDims", x, tn_onnx_integer(b, i + 3));
    tn_tensor *gap = tn_onnx_by_axis(b, x, tn_onnx_integer(b, i + 3), FORMULA(b, "Sub($0, 1)", stride), 0);
    x = OP(b, "Reshape", tn_onnx_pad(b, x, OP(b, "ZerosLike", gap), gap, NULL), dims);
    w.strides[i] = 1;
  }
  tn_tensor *filter = OP(b, "ReverseV2", b->in[1], tn_onnx_vector(b, (tn_shape){w.rank, spatial}));
  tn_tensor *inputs = FORMULA(b, "FloorDiv($0, $1)", tn_onnx_dim(b, filter, 0), tn_onnx_integer(b, groups));
  filter = FORMULA(b, "Reshape($0, Pack($1, $2, $3, #-1))", filter, tn_onnx_integer(b, groups), inputs,
                   tn_onnx_dim(b, filter, 1));
  filter = FORMULA(b, "Reshape(Transpose($0, [0, 2, 1, 3]), ConcatV2(Pack(#-1, $1), $2, #0))", filter, inputs, sizes);
  w.before = FORMULA(b, "AddV2(Sub($0, 1), $1)", w.span, before);
  w.after = FORMULA(b, "AddV2(Sub($0, $1), $2)", w.span, w.stride, after);
  return slide(b, &w, x, turn_filter(b, &w, filter), b->in[2]);
}

static tn_tensor *transposed_convolution(tn_onnx *b) {
  tn_tensor *x = b->in[0], *filter = b->in[1];
  window w;
  int64_t extra[MOST_AXES], groups = tn_onnx_int(b, "group", 1);
  if (!read_window(b, x, filter, &w) || !read_list(b, "output_padding", w.rank, 0, extra)) return NULL;
  tn_tensor *full = FORMULA(b, "AddV2(Mul(Sub($0, 1), $1), $2)", input_of(b, &w, x), w.stride, w.span);
  tn_tensor *padding = tn_onnx_vector(b, (tn_shape){w.rank, extra}), *after = OP(b, "Sub", padding, w.after);
  tn_shape asked = tn_onnx_ints(b, "output_shape");
  if (asked.rank > w.rank) asked = (tn_shape){w.rank, asked.dims + asked.rank - w.rank};
  if (asked.rank || pads_to_same(&w)) {
    tn_tensor *growth = asked.rank ? OP(b, "Sub", tn_onnx_vector(b, asked), full) : OP(b, "Sub", w.stride, w.span);
    share_padding(b, &w, FORMULA(b, "Relu(Sub($0, $1))", padding, growth));
    /* auto_pad only ever cuts. */
    after = OP(b, "AddV2", asked.rank ? growth : OP(b, "Minimum", growth, padding), w.before);
  }
  tn_tensor *before = OP(b, "Neg", w.before);
  if (groups != 1) return transpose_in_groups(b, w, groups, before, after);

  tn_tensor *sizes = FORMULA(b, w.rank == 1 ? "ConcatV2($0, [1], $1, $2, #0)" : "ConcatV2($0, $1, $2, #0)",
                             tn_onnx_dims(b, x, 0, 1), full, tn_onnx_dims(b, filter, 1, 2));
  x = tn_onnx_op(b, w.rank == 3 ? "Conv3DBackpropInputV2" : "Conv2DBackpropInput",
                 TN_LIST(tn_onnx_cast(b, sizes, TN_INT32), turn_filter(b, &w, filter), channels_last(b, &w, x)),
                 TN_ATTRS(EACH_AXIS("strides", &w, w.strides), EACH_AXIS("dilations", &w, w.dilations),
                          tn_attr_string("padding", "VALID")));
  x = pad_image(b, channels_first(b, &w, x), before, after, NULL);
  return b->in[2] ? OP(b, "AddV2", x, tn_onnx_per_channel(b, x, b->in[2])) : x;
}

/* Stores the padding at the end that ceil_mode adds, for windows that start within the input or the padding before it.
 */
static bool read_pool(tn_onnx *b, window *w, tn_tensor **overhang) {
  if (!read_window(b, b->in[0], NULL, w)) return false;
  pad_to_same(b, w, b->in[0]);
  *overhang = NULL;
  if (!tn_onnx_int(b, "ceil_mode", 0)) return true;
  tn_tensor *end = OP(b, "AddV2", input_of(b, w, b->in[0]), w->before);
  tn_tensor *room = FORMULA(b, "Sub(AddV2($0, $1), $2)", end, w->after, w->span);
  tn_tensor *more = FORMULA(b, "FloorMod(Neg($0), $1)", room, w->stride);
  *overhang = FORMULA(b, "SelectV2(Less(AddV2($0, $1), $2), $1, 0)", room, more, end);
  return true;
}

/* Makes one axis two: the windows along it, and the elements of each. */
static tn_tensor *take_windows(tn_onnx *b, tn_tensor *x, int axis, int64_t size, int64_t stride, int64_t dilation) {
  tn_tensor *taps = FORMULA(b, "Mul(Range(#0, $0, #1), $1)", tn_onnx_integer(b, size), tn_onnx_integer(b, dilation));
  tn_tensor *starts = FORMULA(b, "Range(#0, Relu(Sub($0, $1)), $2)", tn_onnx_dim(b, x, axis),
                              tn_onnx_integer(b, (size - 1) * dilation), tn_onnx_integer(b, stride));
  return FORMULA(b, "GatherV2($0, AddV2(ExpandDims($1, #1), $2), $3)", x, starts, taps, tn_onnx_integer(b, axis));
}

static tn_tensor *windows_along(tn_onnx *b, const window *w, tn_tensor *x, int i) {
  return take_windows(b, x, i + 2, w->sizes[i], w->strides[i], w->dilations[i]);
}

/* The maxima or means of a padded tensor. What our pools lack is done axis by axis. */
static tn_tensor *pool(tn_onnx *b, const window *w, tn_tensor *x, bool is_max) {
  static const char *const ops[2][2] = {{"AvgPool", "AvgPool3D"}, {"MaxPool", "MaxPool3D"}};
  if (w->rank <= 3 && !w->is_dilated && tn_dtype_in(tn_tensor_dtype(x), TN_FLOATS))
    return channels_first(b, w,
                          tn_onnx_op(b, ops[is_max][w->rank == 3], TN_LIST(channels_last(b, w, x)),
                                     TN_ATTRS(EACH_AXIS("ksize", w, w->sizes), EACH_AXIS("strides", w, w->strides),
                                              tn_attr_string("padding", "VALID"))));
  for (int i = 0; i < w->rank; i++)
    x = OP(b, is_max ? "Max" : "Mean", windows_along(b, w, x, i), tn_onnx_integer(b, i + 3));
  return x;
}

/* The place of each window's first maximum, among all the input's elements. */
static tn_tensor *places_of_maxima(tn_onnx *b, const window *w, tn_tensor *padded) {
  tn_tensor *x = b->in[0], *nowhere = tn_onnx_integer(b, INT64_MAX), *all = FORMULA(b, "Range(#0, Size($0), #1)", x);
  tn_tensor *places = pad_image(b, FORMULA(b, "Reshape($0, Shape($1))", all, x), w->before, w->after, nowhere);
  int64_t mirrored[MOST_AXES + 2] = {0, 1};
  for (int i = 0; i < w->rank; i++) {
    tn_tensor *values = windows_along(b, w, padded, i), *axis = tn_onnx_integer(b, i + 3);
    padded = OP(b, "Max", values, axis);
    places = FORMULA(b, "Min(SelectV2(Less($0, ExpandDims($1, $2)), $3, $4), $2)", values, padded, axis, nowhere,
                     windows_along(b, w, places, i));
    mirrored[i + 2] = w->rank + 1 - i;
  }
  if (!tn_onnx_int(b, "storage_order", 0)) return places;
  return FORMULA(b, "GatherV2(Reshape(Transpose(Reshape($0, GatherV2(Shape($1), $2, #0)), $2), [-1]), $3, #0)", all, x,
                 tn_onnx_vector(b, (tn_shape){w->rank + 2, mirrored}), places);
}

static tn_tensor *max_pool(tn_onnx *b) {
  tn_tensor *x = b->in[0], *overhang;
  window w;
  if (!read_pool(b, &w, &overhang)) return NULL;
  if (overhang) w.after = OP(b, "AddV2", w.after, overhang);
  int64_t pairs[8];
  bool has_attr = is_explicit(&w, pairs) && !w.is_dilated && !tn_onnx_wants(b, 1);
  for (int i = 0; has_attr && i < 2 * w.rank; i++) has_attr = pairs[6 - 2 * w.rank + i] < w.sizes[i / 2];
  if (has_attr)
    return channels_first(b, &w,
                          tn_onnx_op(b, "MaxPool", TN_LIST(channels_last(b, &w, x)),
                                     TN_ATTRS(EACH_AXIS("ksize", &w, w.sizes), EACH_AXIS("strides", &w, w.strides),
                                              tn_attr_string("padding", "EXPLICIT"),
                                              tn_attr_ints("explicit_paddings", (tn_shape){8, pairs}))));
  double lowest = x->dtype == TN_INT8 ? INT8_MIN : 0;
  x = pad_image(b, x, w.before, w.after, tn_onnx_number(b, x, tn_dtype_in(x->dtype, TN_FLOATS) ? -INFINITY : lowest));
  if (tn_onnx_wants(b, 1)) b->out[1] = places_of_maxima(b, &w, x);
  return pool(b, &w, x, true);
}

/* Padding that does not count is made up for by the share of each window that does. */
static tn_tensor *average_pool(tn_onnx *b) {
  tn_tensor *x = b->in[0], *overhang;
  window w;
  if (!read_pool(b, &w, &overhang)) return NULL;
  tn_tensor *after = overhang ? OP(b, "AddV2", w.after, overhang) : w.after;
  tn_tensor *means = pool(b, &w, pad_image(b, x, w.before, after, NULL), false), *counted = NULL;
  if (tn_onnx_int(b, "count_include_pad", 0)) {
    if (!overhang) return means;
    counted = FORMULA(b, "AddV2($0, AddV2($1, $2))", input_of(b, &w, x), w.before, w.after);
    w.before = OP(b, "ZerosLike", w.before);
    after = overhang;
  }
  if (is_zero(w.before) && is_zero(after)) return means;
  tn_tensor *ones =
      FORMULA(b, "Fill(ConcatV2([1, 1], $0, #0), $1)", counted ? counted : input_of(b, &w, x), tn_onnx_number(b, x, 1));
  return OP(b, "RealDiv", means, pool(b, &w, pad_image(b, ones, w.before, after, NULL), false));
}

static tn_tensor *norm_pool(tn_onnx *b) {
  tn_tensor *x = b->in[0], *overhang, *p = tn_onnx_number(b, x, (double)tn_onnx_int(b, "p", 2));
  window w;
  if (!read_pool(b, &w, &overhang)) return NULL;
  double count = 1;
  for (int i = 0; i < w.rank; i++) count *= (double)w.sizes[i];
  x = pad_image(b, FORMULA(b, "Pow(Abs($0), $1)", x, p), w.before,
                overhang ? OP(b, "AddV2", w.after, overhang) : w.after, NULL);
  return FORMULA(b, "Pow(Mul($0, $1), Reciprocal($2))", pool(b, &w, x, false), tn_onnx_number(b, p, count), p);
}

static tn_tensor *pool_whole(tn_onnx *b, const char *op, tn_tensor *x) {
  return tn_onnx_reduce(b, op, x, tn_onnx_axes_from(b, x, 2), true);
}

static tn_tensor *global_pool(tn_onnx *b) { return pool_whole(b, b->row->text, b->in[0]); }

static tn_tensor *global_norm_pool(tn_onnx *b) {
  tn_tensor *p = tn_onnx_number(b, b->in[0], (double)tn_onnx_int(b, "p", 2));
  return FORMULA(b, "Pow($0, Reciprocal($1))", pool_whole(b, "Sum", FORMULA(b, "Pow(Abs($0), $1)", b->in[0], p)), p);
}

static tn_tensor *local_response(tn_onnx *b) {
  tn_tensor *x = b->in[0], *channels = tn_onnx_integer(b, 1);
  int64_t size = tn_onnx_int(b, "size", 0);
  if (size < 1 || size > INT32_MAX) return tn_onnx_invalid(b, "the size is out of range");
  if (size % 2 && x->shape.rank == 4 && x->dtype == TN_FLOAT32) {
    x = tn_onnx_op(b, "LRN", TN_LIST(tn_onnx_move_axis(b, x, 1, -1)),
                   TN_ATTRS(tn_attr_int("depth_radius", size / 2), tn_attr_float("bias", tn_onnx_float(b, "bias", 1)),
                            tn_attr_float("alpha", tn_onnx_float(b, "alpha", 1e-4) / (double)size),
                            tn_attr_float("beta", tn_onnx_float(b, "beta", 0.75))));
    return tn_onnx_move_axis(b, x, -1, 1);
  }
  tn_tensor *squares =
      tn_onnx_pad(b, OP(b, "Square", x), tn_onnx_by_axis(b, x, channels, tn_onnx_integer(b, (size - 1) / 2), 0),
                  tn_onnx_by_axis(b, x, channels, tn_onnx_integer(b, size / 2), 0), NULL);
  return FORMULA(b, "RealDiv($0, Pow(AddV2(Mul(Mean($1, #2), @alpha:1e-4), @bias:1), @beta:0.75))", x,
                 take_windows(b, squares, 1, size, 1, 1));
}

static const tn_onnx_row rows[] = {
    {"AveragePool", 1, 1, NULL, average_pool},
    {"Conv", 1, 2, NULL, convolution},
    {"ConvTranspose", 1, 2, NULL, transposed_convolution},
    {"GlobalAveragePool", 1, 1, "Mean", global_pool},
    {"GlobalLpPool", 2, 1, NULL, global_norm_pool},
    {"GlobalMaxPool", 1, 1, "Max", global_pool},
    {"LRN", 1, 1, NULL, local_response},
    {"LpPool", 2, 1, NULL, norm_pool},
    {"MaxPool", 1, 1, NULL, max_pool},
};

TN_ONNX_ROWS(tn_onnx_window_rows, rows);
