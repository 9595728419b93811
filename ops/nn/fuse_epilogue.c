/* Fuses what follows a product, in the order that kernels apply it: scales and shifts, one residual, one activation.
 * Scales multiply the finished sums and never the weights, so that a NaN or an infinity comes out as it would unfused,
 * and the weights need no second copy. */
#include "ops/nn/fuse.h"
#include <math.h>

bool tn_is_per_channel(const tn_tensor *value, const tn_node *node, const tn_chain *chain) {
  if (!value->data || value->dtype != TN_FLOAT32) return false;
  int64_t channels = (int64_t)chain->channels;
  if (value->count != 1 && (value->count != chain->channels || tn_shape_dim(value->shape, -1) != channels ||
                            tn_shape_dim(node->outputs[0]->shape, -1) != channels))
    return false;
  for (size_t i = 0; i < value->count; i++)
    if (!isfinite(((const float *)value->data)[i])) return false;
  return true;
}

static bool has_channel_operands(const tn_pointwise *step, const tn_node *node, const tn_chain *chain) {
  for (size_t i = 0; i < step->operand_count; i++)
    if (!tn_is_per_channel(step->operands[i], node, chain)) return false;
  return true;
}

static bool adds(const tn_pointwise *step) { return step->kind == TN_POINTWISE_ADD || step->kind == TN_POINTWISE_BIAS; }

static bool only_shifts(const tn_pointwise *step) {
  return adds(step) || (step->kind == TN_POINTWISE_SUBTRACT && !step->is_reversed);
}

/* The scale and bias of one channel, with the step done after them. */
static tn_affine merged(const tn_chain *chain, const tn_pointwise *step, size_t channel) {
  tn_affine next = tn_pointwise_affine(step, channel);
  return (tn_affine){chain->scale[channel] * next.factor, chain->bias[channel] * next.factor + next.shift};
}

static bool can_merge(const tn_chain *chain, const tn_pointwise *step) {
  if (!tn_pointwise_is_affine(step) || step->has_channels_first) return false;
  if (chain->activation || (chain->has_residual && !only_shifts(step))) return false;
  for (size_t channel = 0; channel < chain->channels; channel++) {
    tn_affine both = merged(chain, step, channel);
    if (!tn_is_normal_float(both.factor) || !(fabs(both.shift) <= FLT_MAX)) return false;
  }
  return true;
}

static bool take_affine(tn_chain *chain, const tn_pointwise *step) {
  if (!can_merge(chain, step)) return false;
  for (size_t channel = 0; channel < chain->channels; channel++) {
    tn_affine both = merged(chain, step, channel);
    chain->scale[channel] = both.factor;
    chain->bias[channel] = both.shift;
  }
  return true;
}

static bool take_residual(tn_chain *chain, tn_edge residual) {
  if (chain->activation || chain->has_residual) return false;
  chain->residual = residual;
  chain->has_residual = true;
  return true;
}

static bool take_clamp(tn_chain *chain, double low, double high) {
  if (chain->activation > TN_ACTIVATION_CLAMP) return false;
  chain->activation = TN_ACTIVATION_CLAMP;
  chain->low = fmin(fmax(chain->low, low), high);
  chain->high = fmin(fmax(chain->high, low), high);
  return true;
}

static bool take_leak(tn_chain *chain, double slope) {
  if (chain->activation || !isfinite(slope)) return false;
  chain->activation = TN_ACTIVATION_SLOPE;
  for (size_t channel = 0; channel < chain->channels; channel++) chain->slope[channel] = slope;
  return true;
}

/* For a node that reads the chain as its input `side`. */
static bool take(const tn_fusion *fusion, const tn_node *node, size_t side, tn_chain *chain) {
  tn_pointwise step = tn_pointwise_of(fusion->graph, node, side);
  if (step.kind == TN_POINTWISE_CLAMP) return take_clamp(chain, step.low, step.high);
  if (step.kind == TN_POINTWISE_LEAKY) return take_leak(chain, step.slope);
  if (has_channel_operands(&step, node, chain)) return take_affine(chain, &step);
  return adds(&step) && step.operands[0]->count == node->outputs[0]->count &&
         take_residual(chain, node->inputs[1 - side]);
}

bool tn_fuse_epilogue(const tn_fusion *fusion, uint32_t index) {
  const tn_node *node = tn_fusion_node(fusion, index);
  size_t sides = node->input_count == 2 ? 2 : 1;
  for (size_t side = 0; side < sides; side++) {
    tn_chain *chain = tn_fusion_open_chain(fusion, node->inputs[side]);
    if (!chain || tn_fusion_input(fusion, node, side)->count != node->outputs[0]->count) continue;
    if (!take(fusion, node, side, chain)) continue;
    chain->has_gained = true;
    tn_fusion_extend(fusion, node->inputs[side].node, index);
    return true;
  }
  return false;
}
