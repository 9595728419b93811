/* What the rows build with: attributes, constants, and the arithmetic of shapes. */
#include "formats/onnx/reader.h"
#include "formats/onnx/rows.h"

const tn_attr *tn_onnx_attr(tn_onnx *b, const char *name, tn_attr_kind kind, bool is_list) {
  const tn_attr *attr = tn_attrs_find(b->import->node->onnx->attrs, name);
  if (!attr || (attr->kind == kind && attr->is_list == is_list)) return attr;
  tn_onnx_invalid(b, "the attribute '%s' is of the wrong kind", name);
  return NULL;
}

int64_t tn_onnx_int(tn_onnx *b, const char *name, int64_t otherwise) {
  const tn_attr *attr = tn_onnx_attr(b, name, TN_ATTR_INT, false);
  return attr ? attr->as.integer : otherwise;
}

double tn_onnx_float(tn_onnx *b, const char *name, double otherwise) {
  const tn_attr *attr = tn_onnx_attr(b, name, TN_ATTR_FLOAT, false);
  return attr ? attr->as.real : otherwise;
}

const char *tn_onnx_string(tn_onnx *b, const char *name, const char *otherwise) {
  const tn_attr *attr = tn_onnx_attr(b, name, TN_ATTR_STRING, false);
  return attr ? attr->as.string.bytes : otherwise;
}

tn_shape tn_onnx_ints(tn_onnx *b, const char *name) {
  const tn_attr *attr = tn_onnx_attr(b, name, TN_ATTR_INT, true);
  return attr ? (tn_shape){(int)attr->count, attr->as.integers} : TN_SCALAR;
}

tn_dtype tn_onnx_type(tn_onnx *b, const char *name, tn_dtype otherwise) {
  int64_t number = tn_onnx_int(b, name, 0);
  if (!number && otherwise) return otherwise;
  if (tn_onnx_dtype(number)) return tn_onnx_dtype(number);
  tn_onnx_refuse_type(b->s, number);
  tn_onnx_fail(b);
  return TN_FLOAT32;
}

tn_tensor *tn_onnx_input_or_ints(tn_onnx *b, size_t input, const char *name) {
  if (b->in[input] || !tn_onnx_attr(b, name, TN_ATTR_INT, true)) return b->in[input];
  return tn_onnx_vector(b, tn_onnx_ints(b, name));
}

static tn_tensor *or_fail(tn_onnx *b, tn_tensor *made) { return made ? made : tn_onnx_fail(b); }

tn_tensor *tn_onnx_number(tn_onnx *b, const tn_tensor *like, double value) {
  return or_fail(b, like ? tn_tensor_scalar(b->s, like->dtype, value) : NULL);
}

tn_tensor *tn_onnx_integer(tn_onnx *b, int64_t value) {
  return or_fail(b, tn_tensor_copy(b->s, TN_INT64, TN_SCALAR, &value));
}

tn_tensor *tn_onnx_vector(tn_onnx *b, tn_shape values) {
  return or_fail(b, tn_tensor_copy(b->s, TN_INT64, TN_SHAPE(values.rank), values.dims));
}

const tn_tensor *tn_onnx_value(const tn_tensor *x) {
  if (x && x->is_symbolic) x = tn_graph_value((const tn_graph *)x->owner, tn_spec_tail_of(x)->edge);
  return x && x->data ? x : NULL;
}

bool tn_onnx_read_list(const tn_tensor *x, tn_onnx_list *list) {
  const tn_tensor *value = tn_onnx_value(x);
  if (!value || !tn_dtype_in(value->dtype, TN_INTEGERS) || value->count > TN_COUNT_OF(list->items)) return false;
  list->count = (int)value->count;
  for (size_t i = 0; i < value->count; i++) list->items[i] = tn_tensor_integer(value, i);
  return true;
}

int tn_onnx_rank(tn_onnx *b, const tn_tensor *x) {
  int rank = tn_tensor_shape(x).rank;
  if (rank < 0)
    tn_onnx_refuse(b, "the rank of its input must be known before the model runs; declare that tensor's shape");
  return rank;
}

static int wrap_axis(tn_onnx *b, int64_t axis, int rank) {
  if (axis >= -rank && axis < rank) return (int)(axis < 0 ? axis + rank : axis);
  tn_onnx_invalid(b, "the axis %lld is out of range for rank %d", (long long)axis, rank);
  return -1;
}

int tn_onnx_axis(tn_onnx *b, const tn_tensor *x, int64_t axis) {
  int rank = tn_onnx_rank(b, x);
  return rank < 0 ? -1 : wrap_axis(b, axis, rank);
}

tn_tensor *tn_onnx_shape(tn_onnx *b, tn_tensor *x) {
  if (x && tn_shape_is_known(x->shape)) return tn_onnx_vector(b, x->shape);
  return tn_onnx_op(b, "Shape", TN_LIST(x), TN_ATTRS(tn_attr_type("out_type", TN_INT64)));
}

tn_tensor *tn_onnx_dim(tn_onnx *b, tn_tensor *x, int64_t axis) {
  tn_shape shape = tn_tensor_shape(x);
  int at = shape.rank < 0 ? -1 : wrap_axis(b, axis, shape.rank);
  if (at >= 0 && shape.dims[at] >= 0) return tn_onnx_integer(b, shape.dims[at]);
  tn_tensor *place = tn_onnx_vector(b, TN_SHAPE(axis));
  return tn_onnx_op(b, "StridedSlice", TN_LIST(tn_onnx_shape(b, x), place, place, tn_onnx_vector(b, TN_SHAPE(1))),
                    TN_ATTRS(tn_attr_int("shrink_axis_mask", 1)));
}

static int clamp_position(int64_t position, int rank) {
  return (int)(position < 0 ? TN_MAX(position + rank, 0) : TN_MIN(position, rank));
}

tn_tensor *tn_onnx_dims(tn_onnx *b, tn_tensor *x, int64_t begin, int64_t end) {
  tn_shape shape = tn_tensor_shape(x);
  if (shape.rank > 0) {
    int first = clamp_position(begin, shape.rank);
    tn_shape part = {TN_MAX(clamp_position(end, shape.rank) - first, 0), shape.dims + first};
    if (tn_shape_is_known(part)) return tn_onnx_vector(b, part);
  }
  if (begin == 0 && end >= TN_MAX_RANK) return tn_onnx_shape(b, x);
  return FORMULA(b, "StridedSlice(Shape($0), $1, $2, [1])", x, tn_onnx_vector(b, TN_SHAPE(begin)),
                 tn_onnx_vector(b, TN_SHAPE(end)));
}

tn_tensor *tn_onnx_by_axis(tn_onnx *b, tn_tensor *x, tn_tensor *axes, tn_tensor *values, int64_t otherwise) {
  int rank = tn_tensor_shape(x).rank;
  tn_onnx_list places, given;
  if (rank < 0 || !tn_onnx_read_list(values, &given) || (axes && !tn_onnx_read_list(axes, &places))) {
    axes = axes ? tn_onnx_cast(b, axes, TN_INT64) : FORMULA(b, "Range(#0, Size($0), #1)", values);
    tn_tensor *count = rank < 0 ? FORMULA(b, "Rank($0)", x) : tn_onnx_integer(b, rank);
    return FORMULA(b, "TensorScatterUpdate(Fill(Reshape($0, [1]), $1), Reshape($2, [-1, 1]), Reshape($3, [-1]))", count,
                   tn_onnx_integer(b, otherwise), tn_onnx_wrap(b, axes, count), tn_onnx_cast(b, values, TN_INT64));
  }
  if (axes && places.count != given.count)
    return tn_onnx_invalid(b, "there are %d values for %d axes", given.count, places.count);
  int64_t all[TN_MAX_RANK];
  for (int i = 0; i < rank; i++) all[i] = otherwise;
  for (int i = 0; i < given.count; i++) {
    int axis = wrap_axis(b, axes ? places.items[i] : i, rank);
    if (axis < 0) return NULL;
    all[axis] = given.items[i];
  }
  return tn_onnx_vector(b, (tn_shape){rank, all});
}

tn_tensor *tn_onnx_wrap(tn_onnx *b, tn_tensor *indices, tn_tensor *size) {
  const tn_tensor *value = tn_onnx_value(indices);
  bool has_negative = !value || !tn_dtype_in(value->dtype, TN_INTEGERS);
  for (size_t i = 0; !has_negative && i < value->count; i++) has_negative = tn_index_at(value, i) < 0;
  return has_negative ? FORMULA(b, "SelectV2(Less($0, 0), AddV2($0, Like($1, $0)), $0)", indices, size) : indices;
}

tn_tensor *tn_onnx_cast(tn_onnx *b, tn_tensor *x, tn_dtype dtype) {
  return x && x->dtype == dtype ? x : tn_onnx_op(b, "Cast", TN_LIST(x), TN_ATTRS(tn_attr_type("DstT", dtype)));
}

tn_tensor *tn_onnx_as_float32(tn_onnx *b, tn_tensor *x) {
  if (tn_tensor_dtype(x) == TN_FLOAT64) return tn_onnx_refuse(b, "float64 is not supported");
  return tn_onnx_cast(b, x, TN_FLOAT32);
}

tn_tensor *tn_onnx_scalar(tn_onnx *b, tn_tensor *x) {
  return x && !x->shape.rank ? x : FORMULA(b, "Reshape($0, [])", x);
}

tn_tensor *tn_onnx_squeeze(tn_onnx *b, tn_tensor *x, int64_t axis) {
  return tn_onnx_op(b, "Squeeze", TN_LIST(x), TN_ATTRS(tn_attr_ints("squeeze_dims", TN_SHAPE(axis))));
}

tn_tensor *tn_onnx_flatten(tn_onnx *b, tn_tensor *x, int64_t axis) {
  return FORMULA(b, "Reshape($0, Pack(Prod($1, #0), Prod($2, #0)))", x, tn_onnx_dims(b, x, 0, axis),
                 tn_onnx_dims(b, x, axis, TN_MAX_RANK));
}

tn_tensor *tn_onnx_transpose(tn_onnx *b, tn_tensor *x, tn_shape order) {
  bool moves = tn_tensor_shape(x).rank != order.rank;
  for (int i = 0; i < order.rank; i++) moves |= order.dims[i] != i;
  return moves ? OP(b, "Transpose", x, tn_onnx_vector(b, order)) : x;
}

tn_tensor *tn_onnx_move_axis(tn_onnx *b, tn_tensor *x, int64_t from, int64_t to) {
  if (from == to) return x;
  if (x && x->shape.rank < 0) {
    tn_tensor *rank = FORMULA(b, "Rank($0)", x), *axis = tn_onnx_wrap(b, tn_onnx_integer(b, from), rank);
    tn_tensor *place = tn_onnx_wrap(b, tn_onnx_integer(b, to), rank), *all = FORMULA(b, "Range(#0, $0, #1)", rank);
    tn_tensor *among_others = FORMULA(b, "Sub($0, Like(Greater($0, $1), $0))", all, place);
    return FORMULA(b, "Transpose($0, SelectV2(Equal($1, $2), $3, AddV2($4, Like(GreaterEqual($4, $3), $4))))", x, all,
                   place, axis, among_others);
  }
  int axis = tn_onnx_axis(b, x, from), place = tn_onnx_axis(b, x, to);
  if (!x || axis < 0 || place < 0) return NULL;
  int64_t order[TN_MAX_RANK];
  for (int i = 0; i < x->shape.rank; i++) {
    int among_others = i - (i > place);
    order[i] = i == place ? axis : among_others + (among_others >= axis);
  }
  return tn_onnx_transpose(b, x, (tn_shape){x->shape.rank, order});
}

tn_tensor *tn_onnx_reduce(tn_onnx *b, const char *op, tn_tensor *x, tn_tensor *axes, bool keeps_dims) {
  return tn_onnx_op(b, op, TN_LIST(x, axes), TN_ATTRS(tn_attr_bool("keep_dims", keeps_dims)));
}

tn_tensor *tn_onnx_axes_from(tn_onnx *b, tn_tensor *x, int64_t first) {
  int rank = tn_tensor_shape(x).rank;
  if (rank < 0)
    return FORMULA(b, first < 0 ? "Range($1, #0, #1)" : "Range($1, Rank($0), #1)", x, tn_onnx_integer(b, first));
  int64_t axes[TN_MAX_RANK];
  int begin = first == rank ? rank : wrap_axis(b, first, rank);
  for (int i = 0; i < rank; i++) axes[i] = i;
  return begin < 0 ? NULL : tn_onnx_vector(b, (tn_shape){rank - begin, axes + begin});
}

tn_tensor *tn_onnx_per_channel(tn_onnx *b, tn_tensor *x, tn_tensor *vector) {
  int rank = tn_tensor_shape(x).rank;
  if (rank < 0) return FORMULA(b, "Reshape($1, ConcatV2([-1], Fill(Pack(Relu(Sub(Rank($0), 2))), #1), #0))", x, vector);
  int64_t dims[TN_MAX_RANK] = {-1};
  for (int i = 1; i < rank; i++) dims[i] = 1;
  return OP(b, "Reshape", vector, tn_onnx_vector(b, (tn_shape){TN_MAX(rank - 1, 1), dims}));
}
