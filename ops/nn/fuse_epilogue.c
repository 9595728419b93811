/* Fuses what follows a product, in the order that kernels apply it: scales and shifts, one residual, one activation.
 * Scales multiply the finished sums and never the weights, so that a NaN or an infinity comes out as it would unfused,
 * and the weights need no second copy. */
#include "ops/nn/fuse.h"
#include <float.h>
#include <math.h>

static bool is_addition(const tn_node *node) { return tn_node_is(node, "AddV2") || tn_node_is(node, "Add"); }

static bool has_channels_last(const tn_node *node) {
  return tn_attrs_find(node->use.attrs, "data_format")->as.string.bytes[1] != 'C';
}

/* Whether a value is constant and finite, and, where `node` broadcasts it, the same in each of the chain's channels. */
static bool is_per_channel(const tn_tensor *value, const tn_node *node, const tn_chain *chain) {
  if (!value->data || value->dtype != TN_FLOAT32) return false;
  int64_t channels = (int64_t)chain->channels;
  if (value->count != 1 && (value->count != chain->channels || tn_shape_dim(value->shape, -1) != channels ||
                            tn_shape_dim(node->outputs[0]->shape, -1) != channels))
    return false;
  for (size_t i = 0; i < value->count; i++)
    if (!isfinite(((const float *)value->data)[i])) return false;
  return true;
}

static double at_channel(const tn_tensor *value, size_t channel) {
  return ((const float *)value->data)[value->count == 1 ? 0 : channel];
}

static bool is_normal_float(double value) { return value == 0 || (fabs(value) >= FLT_MIN && fabs(value) <= FLT_MAX); }

/* Scales and shifts. */

typedef enum affine_kind { ADD, SUBTRACT, SUBTRACT_FROM, MULTIPLY, DIVIDE, NEGATE, NORMALIZE } affine_kind;

typedef struct affine {
  affine_kind kind;
  const tn_tensor *values[4]; /* for NORMALIZE: the scale, offset, mean and variance */
  double epsilon;
} affine;

static void apply_affine(const affine *step, size_t channel, double *scale, double *bias) {
  double value = step->kind == NEGATE ? 0 : at_channel(step->values[0], channel), factor = 1, shift = 0;
  switch (step->kind) {
  case ADD: shift = value; break;
  case SUBTRACT: shift = -value; break;
  case NEGATE:
  case SUBTRACT_FROM: factor = -1, shift = value; break;
  case MULTIPLY: factor = value; break;
  case DIVIDE: factor = 1 / value; break;
  case NORMALIZE:
    factor = value / sqrt(at_channel(step->values[3], channel) + step->epsilon);
    shift = at_channel(step->values[1], channel) - at_channel(step->values[2], channel) * factor;
  }
  *scale *= factor;
  *bias = *bias * factor + shift;
}

static bool fold(tn_chain *chain, const affine *step) {
  if (chain->activation || (chain->has_residual && step->kind != ADD && step->kind != SUBTRACT)) return false;
  for (size_t channel = 0; channel < chain->channels; channel++) {
    double scale = chain->scale[channel], bias = chain->bias[channel];
    apply_affine(step, channel, &scale, &bias);
    if (!is_normal_float(scale) || !(fabs(bias) <= FLT_MAX)) return false;
  }
  for (size_t channel = 0; channel < chain->channels; channel++)
    apply_affine(step, channel, &chain->scale[channel], &chain->bias[channel]);
  return true;
}

static bool fold_batch_norm(const tn_fusion *fusion, const tn_node *node, tn_chain *chain) {
  affine step = {.kind = NORMALIZE, .epsilon = (float)tn_attrs_find(node->use.attrs, "epsilon")->as.real};
  if (tn_attrs_find(node->use.attrs, "is_training")->as.boolean || !has_channels_last(node)) return false;
  for (size_t i = 0; i < 4; i++)
    if (!is_per_channel(step.values[i] = tn_fusion_input(fusion, node, i + 1), node, chain)) return false;
  return fold(chain, &step);
}

/* Activations. */

static bool clamp(tn_chain *chain, double low, double high) {
  if (chain->activation > TN_ACTIVATION_CLAMP) return false;
  chain->activation = TN_ACTIVATION_CLAMP;
  chain->low = fmin(fmax(chain->low, low), high);
  chain->high = fmin(fmax(chain->high, low), high);
  return true;
}

static bool leak(tn_chain *chain, double slope) {
  if (chain->activation || !isfinite(slope)) return false;
  chain->activation = TN_ACTIVATION_SLOPE;
  for (size_t channel = 0; channel < chain->channels; channel++) chain->slope[channel] = slope;
  return true;
}

static bool same_edge(tn_edge a, tn_edge b) { return a.node == b.node && a.output == b.output; }

/* The node that makes a value, if it runs that op and nothing else needs it; else NULL. */
static const tn_node *inner_node(const tn_fusion *fusion, tn_edge edge, const char *op_name) {
  const tn_node *node = tn_fusion_node(fusion, edge.node);
  return fusion->readers[edge.node] == 1 && tn_node_is_free(node) && tn_node_is(node, op_name) ? node : NULL;
}

/* A value as some other times a few factors for each channel. */
typedef struct scaled {
  tn_edge base;
  double sign;
  size_t count;
  const tn_tensor *factors[3];
} scaled;

static scaled peel_factors(const tn_fusion *fusion, tn_edge edge, const tn_chain *chain) {
  scaled peeled = {.base = edge, .sign = 1};
  for (size_t steps = 0; steps < TN_COUNT_OF(peeled.factors); steps++) {
    const tn_node *negation = inner_node(fusion, peeled.base, "Neg"), *product = inner_node(fusion, peeled.base, "Mul");
    if (negation) {
      peeled.sign = -peeled.sign;
      peeled.base = negation->inputs[0];
      continue;
    }
    size_t side = product && tn_fusion_input(fusion, product, 1)->data;
    if (!product || !is_per_channel(tn_fusion_input(fusion, product, side), product, chain)) break;
    peeled.factors[peeled.count++] = tn_fusion_input(fusion, product, side);
    peeled.base = product->inputs[1 - side];
  }
  return peeled;
}

/* Takes the factors for slopes, if each is a float from `least` to `most`. */
static bool set_slopes(tn_chain *chain, tn_activation activation, const scaled *slopes, double least, double most) {
  if (chain->activation) return false;
  for (size_t channel = 0; channel < chain->channels; channel++) {
    double slope = slopes->sign;
    for (size_t i = 0; i < slopes->count; i++) slope *= at_channel(slopes->factors[i], channel);
    if (!is_normal_float(slope) || slope < least || slope > most) return false;
    chain->slope[channel] = slope;
  }
  chain->activation = activation;
  return true;
}

static bool is_zero(const tn_tensor *value) { return value->data && value->count == 1 && at_channel(value, 0) == 0; }

/* relu(x) plus multiples of x - |x|, relu(-x) or min(x, 0): the ways in which models write a PReLU. */
static bool fuse_prelu(const tn_fusion *fusion, const tn_node *node, size_t side, uint32_t *tail) {
  bool subtracts = side == 0 && tn_node_is(node, "Sub");
  const tn_node *positive = inner_node(fusion, node->inputs[side], "Relu"), *negative, *inner;
  if (!positive || (!subtracts && !is_addition(node))) return false;
  tn_edge x = positive->inputs[0];
  tn_chain *chain = fusion->chains[x.node];
  if (!chain || tn_graph_value(fusion->graph, x)->count != node->outputs[0]->count) return false;
  scaled slopes = peel_factors(fusion, node->inputs[1 - side], chain);
  if (subtracts) slopes.sign = -slopes.sign;
  tn_activation activation = TN_ACTIVATION_SLOPE;
  bool matches = false;
  if ((negative = inner_node(fusion, slopes.base, "Sub"))) {
    inner = inner_node(fusion, negative->inputs[1], "Abs");
    matches = inner && same_edge(inner->inputs[0], x) && same_edge(negative->inputs[0], x);
    activation = TN_ACTIVATION_ABS_SLOPE;
  } else if ((negative = inner_node(fusion, slopes.base, "Relu"))) {
    inner = inner_node(fusion, negative->inputs[0], "Neg");
    matches = inner && same_edge(inner->inputs[0], x);
    slopes.sign = -slopes.sign;
  } else if ((negative = inner_node(fusion, slopes.base, "Minimum"))) {
    size_t own = same_edge(negative->inputs[1], x);
    matches = same_edge(negative->inputs[own], x) && is_zero(tn_fusion_input(fusion, negative, 1 - own));
  }
  *tail = x.node;
  return matches && tn_fusion_chain(fusion, x, activation == TN_ACTIVATION_SLOPE ? 2 : 3) &&
         set_slopes(chain, activation, &slopes, -FLT_MAX, FLT_MAX);
}

/* max(x, slope * x) */
static bool fuse_leaky_maximum(const tn_fusion *fusion, const tn_node *node, size_t side, uint32_t *tail) {
  tn_edge x = node->inputs[side];
  tn_chain *chain = tn_fusion_chain(fusion, x, 2);
  if (!chain || !tn_node_is(node, "Maximum") || tn_graph_value(fusion->graph, x)->count != node->outputs[0]->count)
    return false;
  scaled slopes = peel_factors(fusion, node->inputs[1 - side], chain);
  *tail = x.node;
  return !same_edge(node->inputs[1 - side], x) && same_edge(slopes.base, x) &&
         set_slopes(chain, TN_ACTIVATION_SLOPE, &slopes, FLT_MIN, 1);
}

/* Nodes that read the chain once, as input `side`. */

static bool fuse_unary(const tn_node *node, tn_chain *chain) {
  if (tn_node_is(node, "Relu")) return clamp(chain, 0, INFINITY);
  if (tn_node_is(node, "Relu6")) return clamp(chain, 0, 6);
  if (tn_node_is(node, "LeakyRelu")) return leak(chain, (float)tn_attrs_find(node->use.attrs, "alpha")->as.real);
  return tn_node_is(node, "Neg") && fold(chain, &(affine){.kind = NEGATE});
}

static bool fuse_constant(const tn_node *node, size_t side, const tn_tensor *value, tn_chain *chain) {
  if (value->count == 1 && tn_node_is(node, "Maximum")) return clamp(chain, at_channel(value, 0), INFINITY);
  if (value->count == 1 && tn_node_is(node, "Minimum")) return clamp(chain, -INFINITY, at_channel(value, 0));
  affine step = {.values = {value}};
  if (is_addition(node) || (side == 0 && tn_node_is(node, "BiasAdd") && has_channels_last(node)))
    step.kind = ADD;
  else if (tn_node_is(node, "Sub"))
    step.kind = side ? SUBTRACT_FROM : SUBTRACT;
  else if (tn_node_is(node, "Mul"))
    step.kind = MULTIPLY;
  else if (side == 0 && tn_node_is(node, "RealDiv"))
    step.kind = DIVIDE;
  else
    return false;
  return fold(chain, &step);
}

static bool fuse_binary(const tn_fusion *fusion, const tn_node *node, size_t side, tn_chain *chain) {
  const tn_tensor *other = tn_fusion_input(fusion, node, 1 - side);
  if (is_per_channel(other, node, chain)) return fuse_constant(node, side, other, chain);
  bool adds = is_addition(node) || tn_node_is(node, "AddN") || tn_node_is(node, "BiasAdd");
  if (!adds || chain->activation || chain->has_residual || other->count != node->outputs[0]->count) return false;
  chain->residual = node->inputs[1 - side];
  return chain->has_residual = true;
}

static bool fuse_reader(const tn_fusion *fusion, const tn_node *node, size_t side, uint32_t *tail) {
  tn_chain *chain = tn_fusion_chain(fusion, node->inputs[side], 1);
  if (!chain || tn_fusion_input(fusion, node, side)->count != node->outputs[0]->count) return false;
  *tail = node->inputs[side].node;
  if (node->input_count == 1) return fuse_unary(node, chain);
  if (node->input_count == 2) return fuse_binary(fusion, node, side, chain);
  return (tn_node_is(node, "FusedBatchNorm") || tn_node_is(node, "FusedBatchNormV2") ||
          tn_node_is(node, "FusedBatchNormV3")) &&
         fold_batch_norm(fusion, node, chain);
}

bool tn_fuse_epilogue(const tn_fusion *fusion, const tn_node *node, uint32_t *tail) {
  bool is_binary = node->input_count == 2;
  for (size_t side = 0; side <= is_binary; side++)
    if (fuse_reader(fusion, node, side, tail) ||
        (is_binary && (fuse_prelu(fusion, node, side, tail) || fuse_leaky_maximum(fusion, node, side, tail))))
      return fusion->chains[*tail]->has_gained = true;
  return false;
}
