/* The ops that only move elements about, as copies of boxes. */
#include "ops/engine/layers.h"

enum { MOST_AXES = 2 * TN_MAX_RANK };

/* A copy before its axes are merged. */
typedef struct box {
  int rank;
  int64_t dims[MOST_AXES], from[MOST_AXES], to[MOST_AXES];
  int64_t from_offset, to_offset;
} box;

/* Stores the strides of a dense array, and returns its count. */
static size_t dense_strides(tn_shape shape, int64_t *strides) {
  int64_t count = 1;
  for (int axis = shape.rank; axis-- > 0; count *= shape.dims[axis]) strides[axis] = count;
  return (size_t)count;
}

static box box_of(tn_shape shape) {
  box b = {.rank = shape.rank};
  for (int axis = 0; axis < shape.rank; axis++) b.dims[axis] = shape.dims[axis];
  return b;
}

/* Copies into a new value of `count` elements, or into `*output` if that is 0. */
static tn_status add_copy(tn_layering *l, size_t input, const box *b, size_t count, size_t *output) {
  tn_layer *layer = tn_layering_add(l, TN_LAYER_COPY, input, count);
  if (!layer) return tn_failure(l->s);
  if (!count) layer->output = *output;
  *output = layer->output;
  layer->input_offset = b->from_offset;
  layer->output_offset = b->to_offset;
  for (int axis = 0; axis < b->rank; axis++) {
    int64_t length = b->dims[axis];
    int last = layer->rank - 1;
    if (length == 1) continue;
    if (last < 0 || layer->input_strides[last] != b->from[axis] * length ||
        layer->output_strides[last] != b->to[axis] * length) {
      if (layer->rank == TN_LAYER_RANK) return tn_fail(l->s, TN_UNSUPPORTED, "it moves along too many axes");
      last = layer->rank++;
      layer->dims[last] = 1;
    }
    layer->dims[last] *= length;
    layer->input_strides[last] = b->from[axis];
    layer->output_strides[last] = b->to[axis];
  }
  if (!layer->rank) layer->dims[0] = layer->input_strides[0] = layer->output_strides[0] = layer->rank = 1;
  return TN_OK;
}

tn_status tn_layering_expand(tn_layering *l, tn_operand input, tn_shape shape, size_t *output) {
  box b = box_of(shape);
  int added = shape.rank - input.shape.rank;
  dense_strides(input.shape, b.from + added);
  for (int axis = 0; axis < input.shape.rank; axis++)
    if (input.shape.dims[axis] == 1) b.from[added + axis] = 0;
  return add_copy(l, input.value, &b, dense_strides(shape, b.to), output);
}

tn_status tn_layering_permute(tn_layering *l, tn_operand input, const int64_t *order, size_t *output) {
  box b = {.rank = input.shape.rank};
  int64_t strides[MOST_AXES];
  dense_strides(input.shape, strides);
  for (int axis = 0; axis < b.rank; axis++) {
    b.dims[axis] = input.shape.dims[order[axis]];
    b.from[axis] = strides[order[axis]];
  }
  size_t count = dense_strides((tn_shape){b.rank, b.dims}, b.to);
  bool moves = false;
  for (int axis = 0; axis < b.rank; axis++) moves |= b.dims[axis] > 1 && b.from[axis] != b.to[axis];
  *output = input.value;
  return moves ? add_copy(l, input.value, &b, count, output) : TN_OK;
}

tn_status tn_add_transpose_layers(tn_layering *l, int variant, size_t *output) {
  (void)variant;
  tn_operand x;
  TN_TRY(tn_layering_input(l, 0, &x));
  int64_t order[TN_MAX_RANK] = {0};
  for (int axis = 0; axis < x.shape.rank; axis++)
    order[axis] = (tn_tensor_integer(tn_layering_tensor(l, 1), (size_t)axis) + x.shape.rank) % x.shape.rank;
  return tn_layering_permute(l, x, order, output);
}

tn_status tn_add_depth_layers(tn_layering *l, int is_to_space, size_t *output) {
  if (tn_node_has_channels_first(l->node)) return tn_fail(l->s, TN_UNSUPPORTED, "its channels are not last");
  tn_operand x;
  TN_TRY(tn_layering_input(l, 0, &x));
  int64_t block = tn_node_attr(l->node, "block_size")->as.integer;
  const int64_t *deep = is_to_space ? x.shape.dims : l->node->outputs[0]->shape.dims;
  int64_t rows = deep[0] * deep[1], run = deep[3] / block;
  tn_shape seen = TN_SHAPE(rows, is_to_space ? deep[2] : block, is_to_space ? block : deep[2], run);
  return tn_layering_permute(l, (tn_operand){x.value, seen}, (const int64_t[]){0, 2, 1, 3}, output);
}

/* Copies between an array and a larger one, in which it starts at the index `before`. */
static tn_status add_inset(tn_layering *l, tn_shape inner, tn_shape outer, const int64_t *before, bool pads,
                           size_t *value) {
  if (tn_shape_equal(inner, outer)) return TN_OK;
  box b = box_of(inner);
  int64_t *outer_strides = pads ? b.to : b.from, *offset = pads ? &b.to_offset : &b.from_offset;
  size_t outer_count = dense_strides(outer, outer_strides), inner_count = dense_strides(inner, pads ? b.from : b.to);
  for (int axis = 0; axis < inner.rank; axis++) *offset += before[axis] * outer_strides[axis];
  TN_TRY(add_copy(l, *value, &b, pads ? outer_count : inner_count, value));
  l->layers.items[l->layers.count - 1]->clears = pads;
  return TN_OK;
}

tn_status tn_layering_pad(tn_layering *l, tn_operand input, tn_shape shape, const int64_t *before, size_t *output) {
  *output = input.value;
  return add_inset(l, input.shape, shape, before, true, output);
}

/* `margins` has a pair for each of some axes from `first` on. */
static tn_status add_margins(tn_layering *l, tn_shape inner, tn_shape outer, const tn_tensor *margins, size_t first,
                             bool pads, size_t *value) {
  int64_t before[TN_MAX_RANK] = {0};
  for (size_t i = 0; i < margins->count / 2; i++) before[first + i] = tn_tensor_integer(margins, 2 * i);
  return add_inset(l, inner, outer, before, pads, value);
}

tn_status tn_add_pad_layers(tn_layering *l, int variant, size_t *output) {
  (void)variant;
  tn_operand x;
  TN_TRY(tn_layering_input(l, 0, &x));
  *output = x.value;
  return add_margins(l, x.shape, l->node->outputs[0]->shape, tn_layering_tensor(l, 1), 0, true, output);
}

/* The space is [batch, (length, block)..., rest], with margins; the batches are [block..., batch, length..., rest]. */
tn_status tn_add_batch_layers(tn_layering *l, int is_to_space, size_t *output) {
  tn_operand x;
  TN_TRY(tn_layering_input(l, 0, &x));
  const tn_tensor *blocks = tn_layering_tensor(l, 1), *margins = tn_layering_tensor(l, 2);
  tn_shape result = l->node->outputs[0]->shape;
  tn_shape space = is_to_space ? result : x.shape, batches = is_to_space ? x.shape : result;
  int axes = (int)blocks->count, rank = 2 * axes + 2;
  int64_t padded[TN_MAX_RANK] = {0}, split[MOST_AXES] = {space.dims[0]}, order[MOST_AXES] = {0};
  split[rank - 1] = 1;
  for (int axis = 0; axis < space.rank; axis++) {
    padded[axis] = space.dims[axis];
    if (axis > axes) split[rank - 1] *= space.dims[axis];
  }
  for (int i = 0; i < axes; i++) {
    split[2 * i + 1] = batches.dims[i + 1];
    split[2 * i + 2] = tn_tensor_integer(blocks, (size_t)i);
    padded[i + 1] = split[2 * i + 1] * split[2 * i + 2];
    order[i] = 2 * i + 2;
    order[axes + 1 + i] = 2 * i + 1;
  }
  order[rank - 1] = rank - 1;
  tn_shape outer = {space.rank, padded};
  *output = x.value;
  if (!is_to_space) {
    TN_TRY(add_margins(l, space, outer, margins, 1, true, output));
    return tn_layering_permute(l, (tn_operand){*output, {rank, split}}, order, output);
  }
  int64_t dims[MOST_AXES] = {0}, inverse[MOST_AXES] = {0};
  for (int axis = 0; axis < rank; axis++) {
    dims[axis] = split[order[axis]];
    inverse[order[axis]] = axis;
  }
  TN_TRY(tn_layering_permute(l, (tn_operand){x.value, {rank, dims}}, inverse, output));
  return add_margins(l, space, outer, margins, 1, false, output);
}

tn_status tn_add_concat_layers(tn_layering *l, int variant, size_t *output) {
  (void)variant;
  const tn_tensor *whole = l->node->outputs[0];
  size_t parts = l->node->input_count - 1;
  if (!whole->shape.rank) return tn_fail(l->s, TN_UNSUPPORTED, "it joins scalars");
  int64_t axis = (tn_tensor_integer(tn_layering_tensor(l, parts), 0) + whole->shape.rank) % whole->shape.rank, at = 0;
  TN_TRY(tn_layering_value(l, whole->count, NULL, output));
  for (size_t i = 0; i < parts; i++) {
    tn_operand part;
    TN_TRY(tn_layering_input(l, i, &part));
    if (part.shape.rank != whole->shape.rank) return tn_fail(l->s, TN_UNSUPPORTED, "it joins scalars");
    box b = box_of(part.shape);
    dense_strides(part.shape, b.from);
    dense_strides(whole->shape, b.to);
    b.to_offset = at * b.to[axis];
    at += part.shape.dims[axis];
    TN_TRY(add_copy(l, part.value, &b, 0, output));
  }
  return TN_OK;
}
