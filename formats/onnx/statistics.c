/* The norms that take their statistics from the input, and the losses. The 16-bit floats are worked on as float32. */
#include "formats/onnx/rows.h"
#include "ops/nn/staging.h"

static tn_tensor *widened(tn_onnx *b, tn_tensor *x) { return tn_onnx_cast(b, x, tn_working_dtype(tn_tensor_dtype(x))); }

/* The formula takes x less its mean, and its variance. */
static tn_tensor *standardize(tn_onnx *b, tn_tensor *x, tn_tensor *axes, const char *formula) {
  x = OP(b, "Sub", x, tn_onnx_reduce(b, "Mean", x, axes, true));
  return FORMULA(b, formula, x, tn_onnx_reduce(b, "Mean", OP(b, "Square", x), axes, true));
}

#define BY_DEVIATION "Mul($0, Rsqrt(AddV2($1, @epsilon:1e-5)))"

/* Applies inputs 1 and 2 along axis 1. */
static tn_tensor *scale_and_shift(tn_onnx *b, tn_tensor *x) {
  return FORMULA(b, "AddV2(Mul($0, Like($1, $0)), Like($2, $0))", x, tn_onnx_per_channel(b, x, b->in[1]),
                 tn_onnx_per_channel(b, x, b->in[2]));
}

static tn_tensor *instance_norm(tn_onnx *b) {
  tn_tensor *x = widened(b, b->in[0]);
  return tn_onnx_cast(b, scale_and_shift(b, standardize(b, x, tn_onnx_axes_from(b, x, 2), BY_DEVIATION)),
                      b->in[0]->dtype);
}

/* Before opset 21, the scale and the bias are for each group. */
static tn_tensor *group_norm(tn_onnx *b) {
  int64_t count = tn_onnx_int(b, "num_groups", 0);
  if (count < 1) return tn_onnx_invalid(b, "num_groups must be positive");
  tn_tensor *x = widened(b, b->in[0]), *shape = tn_onnx_shape(b, x);
  x = FORMULA(b, "Reshape($0, Pack($1, $3, FloorDiv($2, $3), Prod($4, #0)))", x, tn_onnx_dim(b, x, 0),
              tn_onnx_dim(b, x, 1), tn_onnx_integer(b, count), tn_onnx_dims(b, x, 2, TN_MAX_RANK));
  x = standardize(b, x, tn_onnx_axes_from(b, x, 2), BY_DEVIATION);
  x = b->opset < 21 ? OP(b, "Reshape", scale_and_shift(b, x), shape) : scale_and_shift(b, OP(b, "Reshape", x, shape));
  return tn_onnx_cast(b, x, b->in[0]->dtype);
}

static tn_tensor *mean_variance_norm(tn_onnx *b) {
  tn_shape axes = tn_onnx_attr(b, "axes", TN_ATTR_INT, true) ? tn_onnx_ints(b, "axes") : TN_SHAPE(0, 2, 3);
  tn_tensor *y = standardize(b, widened(b, b->in[0]), tn_onnx_vector(b, axes), "RealDiv($0, AddV2(Sqrt($1), 1e-9))");
  return tn_onnx_cast(b, y, b->in[0]->dtype);
}

static tn_tensor *root_mean_square_norm(tn_onnx *b) {
  tn_tensor *x = widened(b, b->in[0]);
  int64_t axis = tn_onnx_int(b, "axis", -1);
  if (axis < -TN_MAX_RANK || (x && x->shape.rank >= 0 && tn_onnx_axis(b, x, axis) < 0))
    return tn_onnx_invalid(b, "the axis is out of range");
  x = FORMULA(b, BY_DEVIATION, x, tn_onnx_reduce(b, "Mean", OP(b, "Square", x), tn_onnx_axes_from(b, x, axis), true));
  return FORMULA(b, "Mul(Like($0, $1), $1)", x, b->in[1]);
}

static tn_tensor *lp_norm(tn_onnx *b) {
  int64_t p = tn_onnx_int(b, "p", 2);
  if (p != 1 && p != 2) return tn_onnx_invalid(b, "p must be 1 or 2");
  tn_tensor *x = widened(b, b->in[0]), *axis = tn_onnx_integer(b, tn_onnx_int(b, "axis", -1));
  tn_tensor *sum = tn_onnx_reduce(b, "Sum", OP(b, p == 1 ? "Abs" : "Square", x), axis, true);
  return tn_onnx_cast(b, OP(b, "DivNoNan", x, p == 1 ? sum : OP(b, "Sqrt", sum)), b->in[0]->dtype);
}

/* Of logarithms that have their classes last. */
static tn_tensor *loss_of(tn_onnx *b, tn_tensor *logarithms) {
  tn_tensor *labels = tn_onnx_cast(b, b->in[1], TN_INT64), *counts = FORMULA(b, "Equal($0, $0)", labels);
  const tn_attr *ignored = tn_onnx_attr(b, "ignore_index", TN_ATTR_INT, false);
  if (ignored) counts = OP(b, "NotEqual", labels, tn_onnx_integer(b, ignored->as.integer));
  labels = FORMULA(b, "SelectV2($0, $1, 0)", counts, labels);
  tn_tensor *rows = FORMULA(b, "Reshape($0, Pack(#-1, $1))", logarithms, tn_onnx_dim(b, logarithms, -1));
  tn_tensor *picked =
      tn_onnx_op(b, "GatherV2", TN_LIST(rows, FORMULA(b, "Reshape($0, [-1])", labels), tn_onnx_integer(b, 1)),
                 TN_ATTRS(tn_attr_int("batch_dims", 1)));
  tn_tensor *weights =
      b->in[2] ? FORMULA(b, "GatherV2($0, $1, #0)", widened(b, b->in[2]), labels) : tn_onnx_number(b, rows, 1);
  tn_tensor *losses = FORMULA(b, "SelectV2($0, Mul(Neg(Reshape($1, Shape($0))), $2), 0)", counts, picked, weights);
  const char *reduction = tn_onnx_string(b, "reduction", "mean");
  if (!strcmp(reduction, "sum"))
    losses = FORMULA(b, "Sum(Reshape($0, [-1]), #0)", losses);
  else if (!strcmp(reduction, "mean"))
    losses = FORMULA(b, "RealDiv(Sum(Reshape($0, [-1]), #0), Sum(Reshape(SelectV2($1, $2, 0), [-1]), #0))", losses,
                     counts, weights);
  else if (strcmp(reduction, "none") != 0)
    return tn_onnx_invalid(b, "there is no reduction '%s'", reduction);
  return tn_onnx_cast(b, losses, b->in[0]->dtype);
}

static tn_tensor *likelihood_loss(tn_onnx *b) { return loss_of(b, tn_onnx_move_axis(b, widened(b, b->in[0]), 1, -1)); }

static tn_tensor *cross_entropy_loss(tn_onnx *b) {
  tn_tensor *logarithms = OP(b, "LogSoftmax", tn_onnx_move_axis(b, widened(b, b->in[0]), 1, -1));
  if (tn_onnx_wants(b, 1)) b->out[1] = tn_onnx_cast(b, tn_onnx_move_axis(b, logarithms, -1, 1), b->in[0]->dtype);
  return loss_of(b, logarithms);
}

static const tn_onnx_row rows[] = {
    {"GroupNormalization", 18, 3, NULL, group_norm},
    {"InstanceNormalization", 1, 3, NULL, instance_norm},
    {"LpNormalization", 1, 1, NULL, lp_norm},
    {"MeanVarianceNormalization", 9, 1, NULL, mean_variance_norm},
    {"NegativeLogLikelihoodLoss", 12, 2, NULL, likelihood_loss},
    {"RMSNormalization", 23, 2, NULL, root_mean_square_norm},
    {"SoftmaxCrossEntropyLoss", 12, 2, NULL, cross_entropy_loss},
};

TN_ONNX_ROWS(tn_onnx_statistics_rows, rows);
