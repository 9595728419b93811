#include "ops/nn/describe.h"
#include "ops/math/loops.h"
#include <math.h>

tn_product_kind tn_product_kind_of(const tn_node *node) {
  if (node->input_count != 2 || tn_op_has(node->use.op, TN_OP_ELEMENTWISE)) return TN_PRODUCT_NONE;
  if (tn_node_is(node, "Conv2D")) return TN_PRODUCT_CONVOLUTION;
  if (tn_node_is(node, "DepthwiseConv2dNative")) return TN_PRODUCT_DEPTHWISE;
  bool is_matrix = tn_node_is(node, "MatMul") || tn_node_is(node, "BatchMatMul") || tn_node_is(node, "BatchMatMulV2") ||
                   tn_node_is(node, "BatchMatMulV3");
  return is_matrix ? TN_PRODUCT_MATRIX : TN_PRODUCT_NONE;
}

bool tn_node_transposes(const tn_node *node, size_t input) {
  const tn_attr *attr = tn_node_attr(node, input ? "transpose_b" : "transpose_a");
  if (!attr) attr = tn_node_attr(node, input ? "adj_y" : "adj_x");
  return attr && attr->as.boolean;
}

bool tn_node_has_channels_first(const tn_node *node) {
  const tn_attr *format = tn_node_attr(node, "data_format");
  return format && format->as.string.bytes[1] == 'C';
}

static bool is_batch_norm(const tn_node *node) {
  return node->input_count == 5 && (tn_node_is(node, "FusedBatchNorm") || tn_node_is(node, "FusedBatchNormV2") ||
                                    tn_node_is(node, "FusedBatchNormV3"));
}

static tn_pointwise_kind kind_of_sum(const tn_node *node) {
  if (node->input_count != 2) return TN_POINTWISE_NONE;
  return tn_op_attr_def(node->use.op, "data_format") ? TN_POINTWISE_BIAS : TN_POINTWISE_ADD;
}

tn_pointwise_kind tn_pointwise_kind_of(const tn_node *node) {
  switch (tn_op_operation(node->use.op)) {
  case TN_NEGATE: return TN_POINTWISE_NEGATE;
  case TN_RELU:
  case TN_RELU6: return TN_POINTWISE_CLAMP;
  case TN_LEAKY_RELU: return TN_POINTWISE_LEAKY;
  case TN_ELU: return TN_POINTWISE_ELU;
  case TN_SIGMOID: return TN_POINTWISE_SIGMOID;
  case TN_TANH: return TN_POINTWISE_TANH;
  case TN_ABS: return TN_POINTWISE_ABS;
  case TN_SQUARE: return TN_POINTWISE_SQUARE;
  case TN_SQRT: return TN_POINTWISE_SQRT;
  case TN_ADD: return kind_of_sum(node);
  case TN_SUBTRACT: return TN_POINTWISE_SUBTRACT;
  case TN_MULTIPLY: return TN_POINTWISE_MULTIPLY;
  case TN_DIVIDE: return TN_POINTWISE_DIVIDE;
  case TN_MAXIMUM: return TN_POINTWISE_MAXIMUM;
  case TN_MINIMUM: return TN_POINTWISE_MINIMUM;
  default: return is_batch_norm(node) ? TN_POINTWISE_NORMALIZE : TN_POINTWISE_NONE;
  }
}

static void restate_as_clamp(tn_pointwise *step, const tn_tensor *bound) {
  if (!bound->data || bound->dtype != TN_FLOAT32 || bound->count != 1 || !isfinite(tn_at_channel(bound, 0))) return;
  if (step->kind == TN_POINTWISE_MAXIMUM)
    step->low = (float)tn_at_channel(bound, 0);
  else
    step->high = (float)tn_at_channel(bound, 0);
  step->kind = TN_POINTWISE_CLAMP;
}

tn_pointwise tn_pointwise_of(const tn_graph *graph, const tn_node *node, size_t side) {
  tn_pointwise step = {.kind = tn_pointwise_kind_of(node), .is_reversed = side, .low = -INFINITY, .high = INFINITY};
  if (!step.kind) return step;
  for (size_t i = 0; i < node->input_count; i++)
    if (i != side) step.operands[step.operand_count++] = tn_node_input(graph, node, i);
  switch (step.kind) {
  case TN_POINTWISE_CLAMP:
    step.low = 0;
    if (tn_op_operation(node->use.op) == TN_RELU6) step.high = 6;
    break;
  case TN_POINTWISE_LEAKY: step.slope = (float)tn_node_attr(node, "alpha")->as.real; break;
  case TN_POINTWISE_MAXIMUM:
  case TN_POINTWISE_MINIMUM: restate_as_clamp(&step, tn_node_input(graph, node, 1 - side)); break;
  case TN_POINTWISE_BIAS: step.has_channels_first = tn_node_has_channels_first(node); break;
  case TN_POINTWISE_NORMALIZE:
    step.has_channels_first = tn_node_has_channels_first(node);
    step.is_training = tn_node_attr(node, "is_training")->as.boolean;
    step.epsilon = (float)tn_node_attr(node, "epsilon")->as.real;
    break;
  default: break;
  }
  return step;
}

bool tn_pointwise_is_affine(const tn_pointwise *step) {
  switch (step->kind) {
  case TN_POINTWISE_NEGATE:
  case TN_POINTWISE_ADD:
  case TN_POINTWISE_SUBTRACT:
  case TN_POINTWISE_MULTIPLY: return true;
  case TN_POINTWISE_DIVIDE:
  case TN_POINTWISE_BIAS:
  case TN_POINTWISE_NORMALIZE: return !step->is_reversed && !step->is_training;
  default: return false;
  }
}

tn_norm_terms tn_norm_terms_of(tn_norm_terms given, float variance, float epsilon, bool is_training) {
  enum { MOST_FOLDED = 64 };
  given.scale /= sqrtf(variance + epsilon);
  double folded = (double)given.mean * given.scale;
  if (is_training || given.mean == 0 || tn_is_negative_zero(given.offset) || !(fabs(folded) <= MOST_FOLDED))
    return given;
  return (tn_norm_terms){0, given.scale, (float)(given.offset - folded)};
}
