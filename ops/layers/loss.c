/* Losses. */
#include "ops/compose.h"
#include "ops/layers/ops.h"
#include "ops/math/program.h"
#include "ops/nn/staging.h"

static tn_tensor *widened(tn_call *call, size_t input) {
  return tn_compose_cast(call, call->inputs[input], tn_working_dtype(call->inputs[input]->dtype));
}

static tn_status give_narrowed(tn_call *call, size_t output, tn_tensor *x) {
  return tn_compose_give(call, output, tn_compose_cast(call, x, tn_call_output_dtype(call, output)));
}

static tn_tensor *sum_along(tn_call *call, tn_tensor *x, int axis) {
  return TN_COMPOSE(call, "Sum", x, tn_compose_number(call, TN_INT32, axis));
}

static tn_status run_l2_loss(tn_call *call) {
  tn_tensor *x = tn_compose_reshape(call, widened(call, 0), TN_SHAPE((int64_t)call->inputs[0]->count));
  if (!x) return tn_call_status(call);
  tn_tensor *sum = sum_along(call, TN_COMPOSE(call, "Square", x), 0);
  return give_narrowed(call, 0, TN_COMPOSE(call, "Mul", sum, tn_compose_number(call, x->dtype, 0.5)));
}

static tn_status set_entropy_shapes(tn_call *call, tn_shape shape) {
  TN_TRY(tn_require_rank_of(call, "features", shape, 2));
  TN_TRY(tn_call_set_shape(call, 0, TN_SHAPE(tn_shape_dim(shape, 0))));
  return tn_call_set_shape(call, 1, shape);
}

/* Gives the loss, from the labels' log likelihood, and its gradient. */
static tn_status give_entropy(tn_call *call, tn_tensor *likelihood, tn_tensor *logarithms, tn_tensor *labels) {
  TN_TRY(give_narrowed(call, 0, TN_COMPOSE(call, "Sub", TN_COMPOSE(call, "ZerosLike", likelihood), likelihood)));
  return give_narrowed(call, 1, TN_COMPOSE(call, "Sub", TN_COMPOSE(call, "Exp", logarithms), labels));
}

static tn_status check_entropy(tn_call *call) {
  tn_shape shapes[] = {call->inputs[0]->shape, call->inputs[1]->shape}, shape;
  int64_t dims[TN_MAX_RANK];
  TN_REQUIRE(call, tn_broadcast_shapes(shapes, 2, dims, &shape), "features %s and labels %s do not broadcast",
             TN_SHAPE_TEXT(shapes[0]), TN_SHAPE_TEXT(shapes[1]));
  return set_entropy_shapes(call, shape);
}

static tn_status run_entropy(tn_call *call) {
  tn_tensor *features = widened(call, 0), *labels = widened(call, 1);
  if (!tn_shape_equal(call->inputs[0]->shape, call->inputs[1]->shape))
    features = TN_COMPOSE(call, "AddV2", features, TN_COMPOSE(call, "ZerosLike", labels));
  tn_tensor *logarithms = TN_COMPOSE(call, "LogSoftmax", features);
  return give_entropy(call, sum_along(call, TN_COMPOSE(call, "Mul", labels, logarithms), 1), logarithms, labels);
}

static tn_status check_sparse_entropy(tn_call *call) {
  TN_TRY(set_entropy_shapes(call, call->inputs[0]->shape));
  return tn_require_shape(call, 1, TN_SHAPE(tn_shape_dim(call->inputs[0]->shape, 0)));
}

static tn_status run_sparse_entropy(tn_call *call) {
  tn_tensor *labels = call->inputs[1];
  int64_t classes = call->inputs[0]->shape.dims[1];
  for (size_t i = 0; i < labels->count; i++)
    TN_REQUIRE(call, tn_index_at(labels, i) >= 0 && tn_index_at(labels, i) < classes,
               "labels[%zu] is %" PRId64 ", but there are %" PRId64 " classes", i, tn_index_at(labels, i), classes);
  tn_tensor *logarithms = TN_COMPOSE(call, "LogSoftmax", widened(call, 0));
  if (!logarithms) return tn_call_status(call);
  tn_tensor *chosen = tn_compose(call, "GatherV2", TN_LIST(logarithms, labels, tn_compose_number(call, TN_INT32, 1)),
                                 TN_ATTRS(tn_attr_int("batch_dims", 1)));
  tn_tensor *dense =
      TN_COMPOSE(call, "OneHot", labels, tn_compose_number(call, TN_INT32, (double)classes),
                 tn_compose_number(call, logarithms->dtype, 1), tn_compose_number(call, logarithms->dtype, 0));
  return give_entropy(call, chosen, logarithms, dense);
}

static const tn_op_def ops[] = {
    TN_OP_ROW(TN_OP_MAKES_OUTPUTS, "L2Loss", "t: T", "output: T", "T: {floats}", tn_check_scalars, run_l2_loss),
    TN_OP_ROW(TN_OP_MAKES_OUTPUTS, "SoftmaxCrossEntropyWithLogits", "features: T, labels: T", "loss: T, backprop: T",
              "T: {floats}", check_entropy, run_entropy),
    TN_OP_ROW(TN_OP_MAKES_OUTPUTS, "SparseSoftmaxCrossEntropyWithLogits", "features: T, labels: Tlabels",
              "loss: T, backprop: T", "T: {floats}, Tlabels: {indices} = int64", check_sparse_entropy,
              run_sparse_entropy),
};

tn_status tn_register_loss_ops(tn_scope *s) { return tn_op_register_all(s, ops, TN_COUNT_OF(ops)); }
