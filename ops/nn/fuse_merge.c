/* An engine's product has one scale and one bias. Steps are merged into them while that changes only the rounding; the
 * first that would change more stays a node of its own. */
#include "ops/nn/fuse.h"
#include <float.h>

/* An engine runs only on ordinary values, which a moderate scale cannot make overflow or vanish. */
static const double MODERATE_SCALE = 0x1p16, MODERATE_SHIFT = 256;

static tn_affine so_far(const tn_chain *chain, size_t channel) {
  if (!chain->epilogue.stages) return (tn_affine){1, TN_NO_SHIFT};
  return (tn_affine){chain->terms[channel], chain->terms[chain->channels + channel]};
}

static tn_affine merged(tn_affine first, tn_affine next) {
  return (tn_affine){first.factor * next.factor, first.shift * next.factor + next.shift};
}

static bool is_shift(double shift) { return !tn_is_negative_zero(shift); }

/* Whether the node's one reader adds a constant, after which the sign of a zero does not show. */
static bool is_shifted_next(const tn_fusion *fusion, uint32_t index) {
  enum { NEAR = 16 };
  size_t end = TN_MIN(fusion->graph->nodes.count, (size_t)index + NEAR);
  for (uint32_t later = index + 1; fusion->readers[index] == 1 && later < end; later++) {
    const tn_node *node = tn_fusion_node(fusion, later);
    tn_pointwise_kind kind = node->is_dead ? TN_POINTWISE_NONE : tn_pointwise_kind_of(node);
    if (kind != TN_POINTWISE_ADD && kind != TN_POINTWISE_BIAS) continue;
    if (node->inputs[0].node != index && node->inputs[1].node != index) continue;
    const tn_tensor *shifts = tn_fusion_input(fusion, node, node->inputs[0].node == index);
    for (size_t i = 0; shifts->data && i < shifts->count; i++)
      if (!is_shift(tn_at_channel(shifts, i))) return false;
    return shifts->data != NULL;
  }
  return false;
}

static bool only_rounds(const tn_chain *chain, tn_affine first, tn_affine next, bool is_shifted_later) {
  tn_affine both = merged(first, next);
  double scale = fabs(both.factor), carried = fabs(first.shift * next.factor);
  if (!(scale <= MODERATE_SCALE && fabs(both.shift) <= FLT_MAX) || (scale && scale < FLT_MIN)) return false;
  if (fabs(first.factor) < 1 / MODERATE_SCALE && fabs(next.factor) > 1) return false;
  if (chain->has_residual && (next.factor != 1 || fabs(next.shift) > MODERATE_SHIFT)) return false;
  if (carried > MODERATE_SHIFT + 2 * fabs(both.shift)) return false; /* (y + k) - k rounds y */
  if (is_shifted_later || is_shift(next.shift)) return true;
  if (scale && scale < 1 / MODERATE_SCALE) return false; /* quantized weights would lose what no shift hides */
  return next.factor > 0 || !is_shift(first.shift);      /* (y + 1) * -2 is -0 where y * -2 - 2 is +0 */
}

bool tn_fuse_merge(const tn_fusion *fusion, uint32_t index, tn_chain *chain, const tn_pointwise *step) {
  bool is_shifted_later = is_shifted_next(fusion, index);
  for (size_t channel = 0; channel < chain->channels; channel++)
    if (!only_rounds(chain, so_far(chain, channel), tn_pointwise_affine(step, channel), is_shifted_later)) return false;
  for (size_t channel = 0; channel < chain->channels; channel++) {
    tn_affine first = so_far(chain, channel), next = tn_pointwise_affine(step, channel), both = merged(first, next);
    chain->terms[channel] = (float)both.factor;
    chain->terms[chain->channels + channel] = is_shift(first.shift) ? (float)both.shift : (float)next.shift;
  }
  chain->epilogue.stages = chain->epilogue.early_stages = 1;
  return true;
}
