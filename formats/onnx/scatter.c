/* The ops that write elements at their places, and Unique. */
#include "formats/onnx/rows.h"

/* `places` hold an index for each of the first axes. A product goes through the elements' numbers. */
static tn_tensor *scatter_at(tn_onnx *b, tn_tensor *places) {
  static const char *const formulas[][2] = {
      {"none", "TensorScatterUpdate($0, $1, $2)"},
      {"add", "TensorScatterAdd($0, $1, $2)"},
      {"max", "TensorScatterMax($0, $1, $2)"},
      {"min", "TensorScatterMin($0, $1, $2)"},
      {"mul", "Mul($0, Reshape(UnsortedSegmentProd($2, GatherNd(Reshape(Range(#0, Size($0), #1), Shape($0)), $1), "
              "Size($0)), Shape($0)))"}};
  const char *reduction = tn_onnx_string(b, "reduction", "none");
  for (size_t i = 0; i < TN_COUNT_OF(formulas); i++)
    if (!strcmp(reduction, formulas[i][0])) return FORMULA(b, formulas[i][1], b->in[0], places, b->in[2]);
  return tn_onnx_invalid(b, "there is no reduction '%s'", reduction);
}

static tn_tensor *scatter_nd(tn_onnx *b) {
  tn_tensor *sizes = FORMULA(b, "Slice(Shape($0), [0], $1)", b->in[0], tn_onnx_dims(b, b->in[1], -1, TN_MAX_RANK));
  return scatter_at(b, tn_onnx_wrap(b, b->in[1], sizes));
}

/* Along the other axes, an update keeps its own place. */
static tn_tensor *scatter_elements(tn_onnx *b) {
  tn_tensor *indices = tn_onnx_cast(b, b->in[1], TN_INT64), *places[TN_MAX_RANK];
  const tn_tensor *ranked = b->in[b->in[0]->shape.rank < 0];
  int axis = tn_onnx_axis(b, ranked, tn_onnx_int(b, "axis", 0)), rank = ranked->shape.rank;
  if (axis < 0) return NULL;
  for (int i = 0; i < rank; i++) {
    if (i == axis) continue;
    tn_tensor *shape = tn_onnx_by_axis(b, indices, tn_onnx_vector(b, TN_SHAPE(i)), tn_onnx_vector(b, TN_SHAPE(-1)), 1);
    places[i] = FORMULA(b, "BroadcastTo(Reshape(Range(#0, $1, #1), $2), Shape($0))", indices,
                        tn_onnx_dim(b, indices, i), shape);
  }
  places[axis] = tn_onnx_wrap(b, indices, tn_onnx_dim(b, b->in[0], axis));
  return scatter_at(b, tn_onnx_op(b, "Pack", (tn_list){(size_t)rank, places}, TN_ATTRS(tn_attr_int("axis", -1))));
}

static tn_tensor *unique(tn_onnx *b) {
  const tn_attr *given = tn_onnx_attr(b, "axis", TN_ATTR_INT, false);
  int64_t axis = given ? given->as.integer : 0;
  tn_tensor *x = given ? tn_onnx_move_axis(b, b->in[0], axis, 0) : FORMULA(b, "Reshape($0, [-1])", b->in[0]), *found[3];
  tn_onnx_op_all(b, "UniqueWithCountsV2", TN_LIST(x, tn_onnx_vector(b, TN_SHAPE(0))),
                 TN_ATTRS(tn_attr_type("out_idx", TN_INT64)), 3, found);
  if (tn_onnx_int(b, "sorted", 1)) {
    tn_tensor *order = OP(b, "OnnxOrder", found[0]);
    found[0] = FORMULA(b, "GatherV2($0, $1, #0)", found[0], order);
    found[1] = FORMULA(b, "GatherV2(InvertPermutation($1), $0, #0)", found[1], order);
    found[2] = FORMULA(b, "GatherV2($0, $1, #0)", found[2], order);
  }
  b->out[1] = FORMULA(b, "UnsortedSegmentMin(Range(#0, Size($0), #1), $0, Size($1))", found[1], found[2]);
  b->out[2] = found[1];
  b->out[3] = found[2];
  return tn_onnx_move_axis(b, found[0], 0, axis);
}

static const tn_onnx_row rows[] = {
    {"Det", 11, 1, "MatrixDeterminant", NULL},
    {"Scatter", 9, 3, NULL, scatter_elements},
    {"ScatterElements", 11, 3, NULL, scatter_elements},
    {"ScatterND", 11, 3, NULL, scatter_nd},
    {"Unique", 11, 1, NULL, unique},
};

TN_ONNX_ROWS(tn_onnx_scatter_rows, rows);
