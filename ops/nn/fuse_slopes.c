/* Fuses the ways in which models spell out a PReLU or a leaky ReLU after a product. In each pattern, x is the end of a
 * chain, and the run s scales the part below zero. */
#include "ops/nn/fuse.h"

enum { MOST_FACTORS = 3 };

/* What the run multiplies by, as the root sees it. */
typedef struct slopes {
  double sign;
  size_t factor_count;
  const tn_tensor *factors[MOST_FACTORS];
} slopes;

static tn_chain *chain_of(const tn_match *match) {
  const tn_fusion *fusion = match->matcher->user;
  return fusion->chains[tn_match_edge(match, 'x').node];
}

/* False unless the run has a few factors for each channel. */
static bool read_slopes(const tn_match *match, slopes *found) {
  const tn_graph *graph = match->matcher->graph;
  const tn_node *nodes[TN_MATCH_RUN];
  bool is_subtracted = tn_pointwise_kind_of(tn_match_node(match, TN_MATCH_ROOT)) == TN_POINTWISE_SUBTRACT;
  *found = (slopes){.sign = is_subtracted ? -1 : 1};
  size_t node_count = tn_match_run(match, 's', nodes);
  if (node_count > MOST_FACTORS) return false;
  for (size_t i = 0; i < node_count; i++) {
    if (tn_pointwise_kind_of(nodes[i]) == TN_POINTWISE_NEGATE) {
      found->sign = -found->sign;
      continue;
    }
    const tn_tensor *factor = tn_node_input(graph, nodes[i], 1);
    if (!factor->data) factor = tn_node_input(graph, nodes[i], 0);
    if (!tn_is_per_channel(factor, nodes[i], chain_of(match))) return false;
    found->factors[found->factor_count++] = factor;
  }
  return true;
}

static double slope_at(const slopes *found, size_t channel) {
  double slope = found->sign;
  for (size_t i = 0; i < found->factor_count; i++) slope *= tn_at_channel(found->factors[i], channel);
  return slope;
}

/* Whether the chain can take the match as its activation, and each slope is a float from `least` to `most`. */
static bool has_slopes_within(const tn_match *match, double least, double most) {
  const tn_chain *chain = chain_of(match);
  if (!chain || chain->activation || !tn_match_encloses(match, 'x')) return false;
  if (tn_match_value(match, 'x')->count != tn_match_value(match, TN_MATCH_ROOT)->count) return false;
  slopes found;
  if (!read_slopes(match, &found)) return false;
  for (size_t channel = 0; channel < chain->channels; channel++) {
    double slope = slope_at(&found, channel);
    if (!tn_is_normal_float(slope) || slope < least || slope > most) return false;
  }
  return true;
}

static bool is_prelu(const tn_match *match) { return has_slopes_within(match, -FLT_MAX, FLT_MAX); }

static bool is_leak(const tn_match *match) {
  bool is_scaled = !tn_edge_equal(tn_match_edge(match, 's'), tn_match_edge(match, 'x'));
  return is_scaled && has_slopes_within(match, FLT_MIN, 1);
}

static tn_status activate(const tn_match *match, tn_activation activation, double sign) {
  tn_chain *chain = chain_of(match);
  slopes found;
  (void)read_slopes(match, &found); /* the condition has accepted them */
  for (size_t channel = 0; channel < chain->channels; channel++)
    chain->slope[channel] = sign * slope_at(&found, channel);
  chain->activation = activation;
  chain->has_gained = true;
  tn_fusion_extend(match->matcher->user, tn_match_edge(match, 'x').node, tn_match_edge(match, TN_MATCH_ROOT).node);
  return TN_OK;
}

static tn_status take_slopes(const tn_match *match) { return activate(match, TN_ACTIVATION_SLOPE, 1); }
static tn_status take_negated_slopes(const tn_match *match) { return activate(match, TN_ACTIVATION_SLOPE, -1); }
static tn_status take_abs_slopes(const tn_match *match) { return activate(match, TN_ACTIVATION_ABS_SLOPE, 1); }

static const tn_rule rules[] = {
    {"Add|AddV2|Sub(Relu(x), s=Mul|Neg*(Minimum(x, 0)))", is_prelu, take_slopes},
    {"Add|AddV2|Sub(Relu(x), s=Mul|Neg*(Relu(Neg(x))))", is_prelu, take_negated_slopes},
    {"Add|AddV2|Sub(Relu(x), s=Mul|Neg*(Sub(x, Abs(x))))", is_prelu, take_abs_slopes},
    {"Maximum(x, s=Mul|Neg*(x))", is_leak, take_slopes},
};

tn_status tn_fuse_start_slopes(tn_fusion *fusion) {
  fusion->slopes.readers = fusion->readers;
  fusion->slopes.user = fusion;
  return tn_matcher_set_rules(&fusion->slopes, &fusion->arena, rules, TN_COUNT_OF(rules));
}
