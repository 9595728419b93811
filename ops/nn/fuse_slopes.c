/* Fuses the ways in which models spell out a PReLU or a leaky ReLU after a product. In each pattern, x is the end of a
 * chain, and the run s scales the part below zero. */
#include "ops/nn/fuse.h"

/* What the run multiplies by, as the root sees it. Signs can be gathered without changing a bit; factors cannot. */
typedef struct slopes {
  float sign;
  const tn_tensor *factor, *gain; /* the first and the second, or NULL */
} slopes;

static tn_chain *chain_of(const tn_match *match) {
  const tn_fusion *fusion = match->matcher->user;
  return fusion->chains[tn_match_edge(match, 'x').node];
}

/* False unless the run has at most a factor for each channel, and then a single one. */
static bool read_slopes(const tn_match *match, slopes *found) {
  const tn_graph *graph = match->matcher->graph;
  const tn_node *nodes[TN_MATCH_RUN];
  bool is_subtracted = tn_pointwise_kind_of(tn_match_node(match, TN_MATCH_ROOT)) == TN_POINTWISE_SUBTRACT;
  *found = (slopes){.sign = is_subtracted ? -1 : 1};
  for (size_t i = tn_match_run(match, 's', nodes); i--;) {
    if (tn_pointwise_kind_of(nodes[i]) == TN_POINTWISE_NEGATE) {
      found->sign = -found->sign;
      continue;
    }
    const tn_tensor *factor = tn_node_input(graph, nodes[i], 1);
    if (!factor->data) factor = tn_node_input(graph, nodes[i], 0);
    if (!tn_is_per_channel(factor, nodes[i], chain_of(match))) return false;
    if (!found->factor)
      found->factor = factor;
    else if (!found->gain && factor->count == 1)
      found->gain = factor;
    else
      return false;
  }
  return true;
}

static float slope_at(const slopes *found, size_t channel) {
  return found->factor ? found->sign * (float)tn_at_channel(found->factor, channel) : found->sign;
}

/* Whether the chain can take the match as its activation. */
static bool can_take(const tn_match *match, slopes *found) {
  const tn_chain *chain = chain_of(match);
  return chain && !chain->curve && !chain->epilogue.activation && tn_match_encloses(match, 'x') &&
         tn_match_value(match, 'x')->count == tn_match_value(match, TN_MATCH_ROOT)->count && read_slopes(match, found);
}

static bool has_slopes(const tn_match *match) { return can_take(match, &(slopes){0}); }

static bool has_plain_slopes(const tn_match *match) {
  slopes found;
  return can_take(match, &found) && !found.gain;
}

/* Of two zeros, Minimum gives the first, and the kernel gives x. */
static bool has_slopes_of_minimum(const tn_match *match) {
  return tn_edge_equal(tn_match_node(match, 'm')->inputs[0], tn_match_edge(match, 'x')) && has_plain_slopes(match);
}

static bool is_leak(const tn_match *match) {
  slopes found;
  if (!can_take(match, &found) || !found.factor || found.gain) return false;
  for (size_t channel = 0; channel < found.factor->count; channel++)
    if (!(slope_at(&found, channel) > 0 && slope_at(&found, channel) <= 1)) return false;
  return true;
}

static tn_status activate(const tn_match *match, tn_activation activation, float sign) {
  tn_chain *chain = chain_of(match);
  slopes found;
  (void)read_slopes(match, &found); /* the condition has accepted them */
  for (size_t channel = 0; channel < chain->channels; channel++)
    tn_chain_next_terms(chain)[channel] = sign * slope_at(&found, channel);
  if (found.gain) chain->epilogue.gain = (float)tn_at_channel(found.gain, 0);
  chain->epilogue.activation = activation;
  chain->has_gained = true;
  tn_fusion_extend(match->matcher->user, tn_match_edge(match, 'x').node, tn_match_edge(match, TN_MATCH_ROOT).node);
  return TN_OK;
}

static tn_status take_slopes(const tn_match *match) { return activate(match, TN_ACTIVATION_SLOPE, 1); }
static tn_status take_negated_slopes(const tn_match *match) { return activate(match, TN_ACTIVATION_SLOPE, -1); }
static tn_status take_abs_slopes(const tn_match *match) { return activate(match, TN_ACTIVATION_ABS_SLOPE, 1); }
static tn_status take_leak(const tn_match *match) { return activate(match, TN_ACTIVATION_LEAK, 1); }

static const tn_rule rules[] = {
    {"Add|AddV2|Sub(Relu(x), s=Mul|Neg*(m=Minimum(x, 0)))", has_slopes_of_minimum, take_slopes},
    {"Add|AddV2|Sub(Relu(x), s=Mul|Neg*(Relu(Neg(x))))", has_plain_slopes, take_negated_slopes},
    {"Add|AddV2|Sub(Relu(x), s=Mul|Neg*(Sub(x, Abs(x))))", has_slopes, take_abs_slopes},
    {"Maximum(x, s=Mul|Neg*(x))", is_leak, take_leak},
};

tn_status tn_fuse_start_slopes(tn_fusion *fusion) {
  fusion->slopes.readers = fusion->readers;
  fusion->slopes.user = fusion;
  return tn_matcher_set_rules(&fusion->slopes, &fusion->arena, rules, TN_COUNT_OF(rules));
}
