/* Reductions, running sums, and the search for the largest elements. */
#include "formats/onnx/rows.h"

/* No axes mean all of them, unless the node says otherwise. */
static tn_tensor *axes_of(tn_onnx *b) {
  tn_tensor *axes = tn_onnx_input_or_ints(b, 1, "axes");
  if (tn_onnx_int(b, "noop_with_empty_axes", 0)) return axes ? axes : tn_onnx_vector(b, TN_SCALAR);
  if (!axes || tn_shape_equal(axes->shape, TN_SHAPE(0))) return tn_onnx_axes_from(b, b->in[0], 0);
  if (tn_shape_is_known(axes->shape)) return axes;
  return FORMULA(b, "ConcatV2($1, Range(#0, SelectV2(Equal(Size($1), 0), Rank($0), 0), #1), #0)", b->in[0], axes);
}

static tn_tensor *over_axes(tn_onnx *b, const char *op, tn_tensor *x) {
  return tn_onnx_reduce(b, op, x, axes_of(b), tn_onnx_int(b, "keepdims", 1));
}

static tn_tensor *reduce(tn_onnx *b) {
  const char *op = b->row->text;
  if (b->in[0]->dtype == TN_BOOL) op = strcmp(op, "Max") ? "All" : "Any";
  return over_axes(b, op, b->in[0]);
}

static tn_tensor *as_real(tn_onnx *b) {
  return tn_dtype_in(b->in[0]->dtype, TN_INTEGERS) ? tn_onnx_cast(b, b->in[0], TN_FLOAT64) : b->in[0];
}

static tn_tensor *sum_of(tn_onnx *b) { return over_axes(b, "Sum", FORMULA(b, b->row->text, b->in[0])); }

static tn_tensor *length(tn_onnx *b) {
  return FORMULA(b, "Like(Sqrt($0), $1)", over_axes(b, "Sum", OP(b, "Square", as_real(b))), b->in[0]);
}

static tn_tensor *log_sum(tn_onnx *b) {
  return FORMULA(b, "Like(Log($0), $1)", over_axes(b, "Sum", as_real(b)), b->in[0]);
}

static tn_tensor *log_sum_exp(tn_onnx *b) {
  tn_tensor *x = as_real(b),
            *shift = FORMULA(b, "SelectV2(IsFinite($0), $0, 0)", tn_onnx_reduce(b, "Max", x, axes_of(b), true));
  tn_tensor *sum = over_axes(b, "Sum", FORMULA(b, "Exp(Sub($0, $1))", x, shift));
  return FORMULA(b, "Like(AddV2(Log($0), Reshape($1, Shape($0))), $2)", sum, shift, b->in[0]);
}

static tn_tensor *place_of_extreme(tn_onnx *b) {
  int64_t given = tn_onnx_int(b, "axis", 0);
  tn_tensor *x = b->in[0], *axis = tn_onnx_integer(b, given);
  bool takes_last = tn_onnx_int(b, "select_last_index", 0);
  tn_tensor *places = OP(b, b->row->text, takes_last ? FORMULA(b, "ReverseV2($0, Pack($1))", x, axis) : x, axis);
  if (takes_last) places = FORMULA(b, "Sub(Sub($0, 1), $1)", tn_onnx_dim(b, x, given), places);
  return tn_onnx_int(b, "keepdims", 1) ? OP(b, "ExpandDims", places, axis) : places;
}

static tn_tensor *top_k(tn_onnx *b) {
  int64_t axis = tn_onnx_int(b, "axis", -1);
  tn_tensor *x = tn_onnx_move_axis(b, b->in[0], axis, -1), *found[2];
  tn_tensor *k = b->opset < 10 ? tn_onnx_integer(b, tn_onnx_int(b, "k", -1)) : tn_onnx_scalar(b, b->in[1]);
  const char *mirror = tn_dtype_in(b->in[0]->dtype, TN_INTEGERS) ? "Invert" : "Neg";
  bool takes_least = !tn_onnx_int(b, "largest", 1);
  tn_onnx_op_all(b, "TopKV2", TN_LIST(takes_least ? OP(b, mirror, x) : x, k),
                 TN_ATTRS(tn_attr_type("index_type", TN_INT64)), 2, found);
  b->out[1] = tn_onnx_move_axis(b, found[1], -1, axis);
  return tn_onnx_move_axis(b, takes_least ? OP(b, mirror, found[0]) : found[0], -1, axis);
}

static tn_tensor *running(tn_onnx *b) {
  return tn_onnx_op(b, b->row->text, TN_LIST(b->in[0], tn_onnx_scalar(b, b->in[1])),
                    TN_ATTRS(tn_attr_bool("exclusive", tn_onnx_int(b, "exclusive", 0)),
                             tn_attr_bool("reverse", tn_onnx_int(b, "reverse", 0))));
}

static const tn_onnx_row rows[] = {
    {"ArgMax", 1, 1, "ArgMax", place_of_extreme},
    {"ArgMin", 1, 1, "ArgMin", place_of_extreme},
    {"CumProd", 26, 2, "Cumprod", running},
    {"CumSum", 11, 2, "Cumsum", running},
    {"ReduceL1", 1, 1, "Abs($0)", sum_of},
    {"ReduceL2", 1, 1, NULL, length},
    {"ReduceLogSum", 1, 1, NULL, log_sum},
    {"ReduceLogSumExp", 1, 1, NULL, log_sum_exp},
    {"ReduceMax", 1, 1, "Max", reduce},
    {"ReduceMean", 1, 1, "Mean", reduce},
    {"ReduceMin", 1, 1, "Min", reduce},
    {"ReduceProd", 1, 1, "Prod", reduce},
    {"ReduceSum", 1, 1, "Sum", reduce},
    {"ReduceSumSquare", 1, 1, "Square($0)", sum_of},
    {"TopK", 1, 1, NULL, top_k},
};

TN_ONNX_ROWS(tn_onnx_reduce_rows, rows);
