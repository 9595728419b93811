/* Fuses the ops that only move elements about: reshapes, zero Pads, and the pair that stands for a dilation. */
#include "ops/nn/fuse.h"

/* The node's inputs from the second on are constants, so that it has no way to fail. */
static bool has_constant_arguments(const tn_fusion *fusion, const tn_node *node) {
  for (size_t i = 1; i < node->input_count; i++)
    if (!tn_fusion_input(fusion, node, i)->data) return false;
  return true;
}

static bool can_be_skipped(const tn_fusion *fusion, const tn_node *node) {
  return tn_node_is_free(node) && has_constant_arguments(fusion, node) && tn_fusion_input(fusion, node, 0)->count &&
         node->outputs[0]->count;
}

static bool is_move(const tn_fusion *fusion, const tn_node *node, const char *op_name) {
  return tn_node_is(node, op_name) && can_be_skipped(fusion, node);
}

static bool is_reshape(const tn_fusion *fusion, const tn_node *node) {
  return tn_op_has(node->use.op, TN_OP_RESHAPES) && can_be_skipped(fusion, node);
}

/* The node that made a value's elements. Few reshapes are looked through, so that many readers of a long row of them
 * do not each walk all of it. */
static const tn_node *maker_of(const tn_fusion *fusion, tn_edge edge) {
  const tn_node *node = tn_fusion_node(fusion, edge.node);
  for (int i = 0; i < 8 && is_reshape(fusion, node); i++) node = tn_fusion_node(fusion, node->inputs[0].node);
  return node;
}

/* What a Pad, SpaceToBatchND or BatchToSpaceND does along one axis of a window. */
typedef struct axis_change {
  int64_t block, before, after;
} axis_change;

/* Restates the arguments of such an op, given for the axes of `shape` from `first` on, for the same elements seen as
 * images of [batch, height, width, any]. False if it changes anything but those two axes. `blocks` may be NULL. */
static bool match_axes(tn_shape shape, int first, const tn_tensor *blocks, const tn_tensor *margins, int64_t batch,
                       const int64_t lengths[2], axis_change changes[2]) {
  changes[0] = changes[1] = (axis_change){.block = 1};
  if (first && shape.dims[0] != batch) return false;
  int64_t outer = first ? batch : 1;
  int next = 0; /* axes of length 1 could match either, so they are taken in order */
  for (size_t i = 0; i < margins->count / 2; outer *= shape.dims[first + i++]) {
    axis_change change = {blocks ? tn_tensor_integer(blocks, i) : 1, tn_tensor_integer(margins, 2 * i),
                          tn_tensor_integer(margins, 2 * i + 1)};
    if (change.block == 1 && !change.before && !change.after) continue;
    while (next < 2 && (outer != (next ? batch * lengths[0] : batch) || shape.dims[first + i] != lengths[next])) next++;
    if (next == 2 || TN_MAX(change.block, TN_MAX(change.before, change.after)) > INT32_MAX) return false;
    changes[next++] = change;
  }
  return true;
}

static bool match_input_axes(const tn_window *window, const tn_node *node, int first, const tn_tensor *blocks,
                             const tn_tensor *margins, axis_change changes[2]) {
  const int64_t lengths[] = {window->y.input, window->x.input};
  return match_axes(node->outputs[0]->shape, first, blocks, margins, window->batch, lengths, changes);
}

static bool is_zero_pad(const tn_fusion *fusion, const tn_node *node) {
  return is_move(fusion, node, "Pad") ||
         (is_move(fusion, node, "PadV2") && tn_tensor_number(tn_fusion_input(fusion, node, 2), 0) == 0);
}

void tn_fuse_pads(const tn_fusion *fusion, tn_chain *chain) {
  for (int i = 0; i < 8 && chain->is_convolution; i++) {
    const tn_node *pad = maker_of(fusion, chain->input);
    axis_change changes[2];
    if (!is_zero_pad(fusion, pad) ||
        !match_input_axes(&chain->window, pad, 0, NULL, tn_fusion_input(fusion, pad, 1), changes))
      return;
    for (int which = 0; which < 2; which++) {
      tn_window_axis *axis = which ? &chain->window.x : &chain->window.y;
      axis->input -= changes[which].before + changes[which].after;
      axis->before += changes[which].before;
      axis->after += changes[which].after;
    }
    chain->input = pad->inputs[0];
    chain->has_gained = true;
  }
}

/* A window over every block-th element is a dilated one over them all. What is cropped is padding that is not needed.
 */
static bool dilate(tn_window_axis *axis, axis_change split, axis_change join) {
  int64_t block = split.block;
  if (join.block != block || axis->stride != 1 || axis->dilation > INT32_MAX / block ||
      TN_MAX(axis->before, axis->after) > INT32_MAX / block)
    return false;
  axis->dilation *= block;
  axis->input = axis->input * block - split.before - split.after;
  axis->output = axis->output * block - join.before - join.after;
  axis->before = axis->before * block + split.before - join.before;
  axis->after = axis->after * block + split.after - join.after;
  return axis->before >= 0 && axis->after >= 0;
}

static bool fuse_dilation(const tn_fusion *fusion, const tn_node *join, tn_chain *chain) {
  const tn_node *split = maker_of(fusion, chain->input);
  tn_window window = chain->window;
  const int64_t outputs[] = {window.y.output, window.x.output};
  axis_change splits[2], joins[2];
  if (!chain->is_convolution || chain->has_residual || !is_move(fusion, split, "SpaceToBatchND") ||
      !match_input_axes(&window, split, 1, tn_fusion_input(fusion, split, 1), tn_fusion_input(fusion, split, 2),
                        splits) ||
      !match_axes(tn_fusion_input(fusion, join, 0)->shape, 1, tn_fusion_input(fusion, join, 1),
                  tn_fusion_input(fusion, join, 2), window.batch, outputs, joins) ||
      !dilate(&window.y, splits[0], joins[0]) || !dilate(&window.x, splits[1], joins[1]))
    return false;
  window.batch /= splits[0].block * splits[1].block;
  chain->window = window;
  chain->input = split->inputs[0];
  chain->has_gained = true;
  return true;
}

bool tn_fuse_reshuffle(const tn_fusion *fusion, uint32_t index) {
  const tn_node *node = tn_fusion_node(fusion, index);
  tn_chain *chain = tn_fusion_open_chain(fusion, node->inputs[0]);
  if (!chain) return false;
  bool joins =
      is_reshape(fusion, node) || (is_move(fusion, node, "BatchToSpaceND") && fuse_dilation(fusion, node, chain));
  if (joins) tn_fusion_extend(fusion, node->inputs[0].node, index);
  return joins;
}
