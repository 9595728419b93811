/* Fuses what follows a product: scales and shifts with one residual among them, then one activation, and
 * then one function such as GELU. The kernels do
 * each op's own arithmetic while the sums are in registers. For plans, constants are never merged with each other or
 * into the weights: (y + k) - k rounds y, y * k / k may overflow, and (y + 1) * -2 is -0 where y * -2 - 2 is +0. */
#include "ops/math/program.h"
#include "ops/nn/fuse.h"
#include <float.h>
#include <math.h>

bool tn_is_per_channel(const tn_tensor *value, const tn_node *node, const tn_chain *chain) {
  if (!value->data || value->dtype != TN_FLOAT32) return false;
  /* The channels may have been reshaped into several axes, such as those of heads. */
  return value->count == 1 || (value->count == chain->channels && tn_fills_last_axes(value, node->outputs[0]->shape));
}

static bool has_channel_operands(const tn_pointwise *step, const tn_node *node, const tn_chain *chain) {
  for (size_t i = 0; i < step->operand_count; i++)
    if (!tn_is_per_channel(step->operands[i], node, chain)) return false;
  return true;
}

static bool adds(const tn_pointwise *step) { return step->kind == TN_POINTWISE_ADD || step->kind == TN_POINTWISE_BIAS; }

static bool has_room(const tn_chain *chain, size_t stages) { return chain->epilogue.stages + stages <= TN_MOST_STAGES; }

/* Appends a stage that changes nothing, and returns its scales. Its shifts follow them. */
static float *add_stage(tn_chain *chain) {
  float *scales = tn_chain_next_terms(chain);
  for (size_t channel = 0; channel < chain->channels; channel++) {
    scales[channel] = 1;
    scales[chain->channels + channel] = TN_NO_SHIFT;
  }
  chain->epilogue.stages++;
  if (!chain->has_residual) chain->epilogue.early_stages++;
  return scales;
}

static tn_norm_terms norm_terms_at(const tn_pointwise *step, size_t channel) {
  float given[4];
  for (size_t i = 0; i < TN_COUNT_OF(given); i++) given[i] = (float)tn_at_channel(step->operands[i], channel);
  return tn_norm_terms_of((tn_norm_terms){.scale = given[0], .offset = given[1], .mean = given[2]}, given[3],
                          step->epsilon, false);
}

static bool take_batch_norm(tn_chain *chain, const tn_pointwise *step) {
  bool has_means = false;
  for (size_t channel = 0; channel < chain->channels; channel++)
    has_means |= !tn_is_negative_zero(-norm_terms_at(step, channel).mean);
  if (!has_room(chain, 1 + has_means)) return false;
  float *first_shifts = has_means ? add_stage(chain) + chain->channels : NULL, *scales = add_stage(chain);
  for (size_t channel = 0; channel < chain->channels; channel++) {
    tn_norm_terms terms = norm_terms_at(step, channel);
    if (has_means) first_shifts[channel] = -terms.mean;
    scales[channel] = terms.scale;
    scales[chain->channels + channel] = terms.offset;
  }
  return true;
}

/* A batch norm that is spelled as a scale and a vector of shifts becomes one stage, and so rounds once. A zero could
 * change the sign of a product that underflows, and a vast shift could hide one that overflows. */
static bool join_last_scale(tn_chain *chain, const tn_pointwise *step) {
  enum { MOST_JOINED = 1 << 20 };
  const tn_epilogue *epilogue = &chain->epilogue;
  if (!adds(step) || step->operands[0]->count == 1 || !epilogue->stages || epilogue->divisions || chain->has_residual)
    return false;
  float *shifts = tn_chain_next_terms(chain) - chain->channels;
  const float *added = step->operands[0]->data;
  for (size_t channel = 0; channel < chain->channels; channel++)
    if (!tn_is_negative_zero(shifts[channel]) ||
        !(fabsf(added[channel]) >= FLT_MIN && fabsf(added[channel]) <= MOST_JOINED))
      return false;
  memcpy(shifts, added, chain->channels * sizeof *shifts);
  return true;
}

/* Whether multiplying by the reciprocals is the same, as it is for powers of two. */
static bool has_exact_reciprocals(const tn_tensor *divisors) {
  for (size_t i = 0; i < divisors->count; i++) {
    float divisor = (float)tn_at_channel(divisors, i);
    if (!isnormal(divisor) || fabsf(frexpf(divisor, &(int){0})) != .5f) return false;
  }
  return true;
}

static bool take_division(tn_chain *chain, const tn_tensor *divisors) {
  if (chain->has_residual) return false;
  chain->epilogue.divisions |= 1u << chain->epilogue.stages;
  float *scales = add_stage(chain);
  for (size_t channel = 0; channel < chain->channels; channel++)
    scales[channel] = (float)tn_at_channel(divisors, channel);
  return true;
}

static bool take_affine(tn_chain *chain, const tn_pointwise *step) {
  if (!has_room(chain, 1)) return false;
  if (join_last_scale(chain, step)) return true;
  if (step->kind == TN_POINTWISE_NORMALIZE) return take_batch_norm(chain, step);
  if (step->kind == TN_POINTWISE_DIVIDE && !has_exact_reciprocals(step->operands[0]))
    return take_division(chain, step->operands[0]);
  float *scales = add_stage(chain);
  for (size_t channel = 0; channel < chain->channels; channel++) {
    tn_affine affine = tn_pointwise_affine(step, channel);
    scales[channel] = (float)affine.factor;
    scales[chain->channels + channel] = (float)affine.shift;
  }
  return true;
}

static bool take_residual(tn_chain *chain, tn_edge residual) {
  if (chain->epilogue.activation || chain->has_residual) return false;
  chain->residual = residual;
  chain->has_residual = true;
  return true;
}

static bool has_negative_zero(float low, float high) { return tn_is_negative_zero(low) || tn_is_negative_zero(high); }

/* Of two zeros, Maximum and Minimum give the first, and a clamp gives x. Adding +0 to x makes them agree on a bound of
 * +0 that comes first, unless an earlier bound brings -0 back. */
static bool take_leading_zero(tn_chain *chain, const tn_pointwise *step) {
  if (has_negative_zero(step->low, step->high) || has_negative_zero(chain->epilogue.low, chain->epilogue.high) ||
      !has_room(chain, 1))
    return false;
  memset(add_stage(chain) + chain->channels, 0, chain->channels * sizeof(float));
  return true;
}

static bool take_clamp(const tn_fusion *fusion, tn_chain *chain, const tn_pointwise *step) {
  tn_epilogue *epilogue = &chain->epilogue;
  if (epilogue->activation > TN_ACTIVATION_CLAMP) return false;
  bool has_leading_zero = step->is_reversed && (step->low == 0 || step->high == 0);
  if (fusion->is_for_engines) { /* their guard sees to the signs of zeros, if no bound of -0 is hidden from it */
    if (has_negative_zero(step->low, step->high)) return false;
  } else if (has_leading_zero && !take_leading_zero(chain, step)) {
    return false;
  }
  epilogue->activation = TN_ACTIVATION_CLAMP;
  if (step->low > epilogue->high) { /* all but NaN becomes that bound */
    epilogue->low = INFINITY;
    epilogue->high = step->low;
  }
  if (step->low > epilogue->low) epilogue->low = step->low;
  if (step->high < epilogue->high) epilogue->high = step->high;
  return true;
}

static bool take_leak(tn_chain *chain, float slope) {
  if (chain->epilogue.activation) return false;
  chain->epilogue.activation = TN_ACTIVATION_LEAK;
  for (size_t channel = 0; channel < chain->channels; channel++) tn_chain_next_terms(chain)[channel] = slope;
  return true;
}

static bool take_curve(const tn_fusion *fusion, const tn_node *node, tn_chain *chain) {
  tn_operation operation = tn_op_operation(node->use.op);
  if (fusion->is_for_engines || operation == TN_OPERATION_COUNT || tn_operation_arity(operation) != 1 ||
      !TN_SIMD_PICK(fusion->s->context, tn_math_loops)->operations[operation])
    return false;
  chain->curve = node;
  return true;
}

/* For a node that reads the chain as its input `side`. */
static bool take(const tn_fusion *fusion, uint32_t index, size_t side, tn_chain *chain) {
  const tn_node *node = tn_fusion_node(fusion, index);
  tn_pointwise step = tn_pointwise_of(fusion->graph, node, side);
  if (step.kind == TN_POINTWISE_CLAMP) return take_clamp(fusion, chain, &step);
  if (step.kind == TN_POINTWISE_LEAKY) return take_leak(chain, step.slope);
  if (step.kind != TN_POINTWISE_NEGATE && take_curve(fusion, node, chain)) return true;
  if (has_channel_operands(&step, node, chain)) {
    if (!tn_pointwise_is_affine(&step) || step.has_channels_first || chain->epilogue.activation) return false;
    return fusion->is_for_engines ? tn_fuse_merge(fusion, index, chain, &step) : take_affine(chain, &step);
  }
  return adds(&step) && step.operands[0]->count == node->outputs[0]->count &&
         take_residual(chain, node->inputs[1 - side]);
}

bool tn_fuse_epilogue(const tn_fusion *fusion, uint32_t index) {
  const tn_node *node = tn_fusion_node(fusion, index);
  size_t sides = node->input_count == 2 ? 2 : 1;
  for (size_t side = 0; side < sides; side++) {
    tn_chain *chain = tn_fusion_open_chain(fusion, node->inputs[side]);
    if (!chain || tn_fusion_input(fusion, node, side)->count != node->outputs[0]->count) continue;
    if (!take(fusion, index, side, chain)) continue;
    chain->has_gained = true;
    tn_fusion_extend(fusion, node->inputs[side].node, index);
    return true;
  }
  return false;
}
