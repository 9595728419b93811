/* Each op is a product, and then the ops that the attr fused_ops names, which take the further inputs in turn. */
#include "ops/layers/grappler.h"
#include "executor/tensor/elements.h"
#include "ops/compose.h"
#include "ops/layers/ops.h"
#include "ops/layers/volume.h"
#include <string.h>

static tn_tensor *multiply(tn_call *call) {
  static const char *const names[] = {"strides",   "padding",     "explicit_paddings", "data_format",
                                      "dilations", "transpose_a", "transpose_b"};
  tn_attr attrs[TN_COUNT_OF(names)];
  size_t count = 0;
  for (size_t i = 0; i < TN_COUNT_OF(names); i++)
    if (tn_op_attr_def(call->use->op, names[i])) attrs[count++] = *tn_call_attr(call, names[i]);
  return tn_compose(call, tn_call_user(call), (tn_list){2, call->inputs}, (tn_attrs){count, attrs});
}

/* Applies one of the fused ops to `*x`, with the inputs from `*next` on. */
static tn_status apply(tn_call *call, tn_string name, size_t *next, tn_tensor **x) {
  static const struct {
    const char *op;
    size_t inputs;
  } steps[] = {{"BiasAdd", 1}, {"FusedBatchNorm", 4}, {"Add", 1},     {"Elu", 0}, {"LeakyRelu", 0},
               {"Relu", 0},    {"Relu6", 0},          {"Sigmoid", 0}, {"Tanh", 0}};
  const tn_attr known[] = {tn_attr_string("data_format", tn_call_is(call, "data_format", "NCHW") ? "NCHW" : "NHWC"),
                           tn_attr_float("epsilon", tn_call_float(call, "epsilon")), tn_attr_bool("is_training", false),
                           tn_attr_float("alpha", tn_call_float(call, "leakyrelu_alpha"))};
  for (size_t i = 0; i < TN_COUNT_OF(steps); i++) {
    if (!tn_string_is(name, steps[i].op)) continue;
    TN_REQUIRE(call, *next + steps[i].inputs <= call->input_count, "there are too few args for %s", steps[i].op);
    const tn_op *op = tn_registry_literal(call->scope, steps[i].op);
    tn_tensor *inputs[5] = {*x};
    for (size_t j = 1; j <= steps[i].inputs; j++) inputs[j] = call->inputs[(*next)++];
    tn_attr attrs[TN_COUNT_OF(known)];
    size_t count = 0;
    for (size_t j = 0; op && j < TN_COUNT_OF(known); j++)
      if (tn_op_attr_def(op, known[j].name)) attrs[count++] = known[j];
    return tn_compose_all(call, steps[i].op, (tn_list){steps[i].inputs + 1, inputs}, (tn_attrs){count, attrs}, 1, x);
  }
  return tn_call_fail(call, TN_UNSUPPORTED, "attr fused_ops holds '%.*s', which is not supported",
                      (int)TN_MIN(name.length, 60), name.bytes);
}

static tn_status run_fused(tn_call *call) {
  const tn_attr *names = tn_call_attr(call, "fused_ops");
  tn_tensor *x = multiply(call);
  size_t next = 2;
  for (size_t i = 0; x && i < names->count; i++) TN_TRY(apply(call, names->as.strings[i], &next, &x));
  TN_REQUIRE(call, !x || next == call->input_count, "there are more args than attr fused_ops takes");
  return tn_compose_give(call, 0, x);
}

/* Later versions of TensorFlow add attrs that only repeat these. */
#define FUSED_OP(product, inputs, output, attrs)                                                                       \
  TN_OP_ROW(TN_OP_MAKES_OUTPUTS | TN_OP_ANY_ATTRS, "_Fused" product, inputs ", args: num_args * T", output ": T",      \
            "T: {floats}, num_args: int, " attrs                                                                       \
            ", fused_ops: list(string) = [], epsilon: float = 0.0001, leakyrelu_alpha: float = 0.2",                   \
            tn_check_composed, run_fused, .user = product)
#define WINDOW_ATTRS                                                                                                   \
  "strides: list(int), " TN_EXPLICIT_PADDING_ATTRS ", " TN_IMAGE_FORMAT_ATTR ", dilations: list(int) = [1, 1, 1, 1]"

static const tn_op_def ops[] = {
    FUSED_OP("Conv2D", "input: T, filter: T", "output", WINDOW_ATTRS),
    FUSED_OP("DepthwiseConv2dNative", "input: T, filter: T", "output", WINDOW_ATTRS),
    FUSED_OP("MatMul", "a: T, b: T", "product", "transpose_a: bool = false, transpose_b: bool = false"),
};

bool tn_is_grappler_op(const char *name) {
  for (size_t i = 0; i < TN_COUNT_OF(ops); i++)
    if (!strcmp(name, ops[i].name)) return true;
  return false;
}

tn_status tn_register_grappler_ops(tn_scope *s) { return tn_op_register_all(s, ops, TN_COUNT_OF(ops)); }
