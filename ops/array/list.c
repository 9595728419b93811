#include "ops/array/list.h"
#include <string.h>

/* Ops number items with int32, which also bounds the depth of the recursions here. */
#define MOST_ITEMS ((size_t)INT32_MAX)

typedef struct tn_list_node {
  tn_object object;
  const void *slots[TN_LIST_FANOUT]; /* tensors in a leaf, nodes above it; NULL where there are none */
} list_node;

static void release_slots(const void *const *slots) {
  for (size_t i = 0; i < TN_LIST_FANOUT; i++)
    if (slots[i]) tn_release(slots[i]);
}

/* Fills `to` with the first `count` of `from`, which may be NULL, and then with NULLs. */
static void share_slots(const void **to, const void *const *from, size_t count) {
  for (size_t i = 0; i < TN_LIST_FANOUT; i++) to[i] = from && i < count && from[i] ? tn_retain(from[i]) : NULL;
}

static void finish_node(tn_object *object) { release_slots(((list_node *)object)->slots); }

static void finish_list(tn_object *object) {
  tn_tensor_list *list = (tn_tensor_list *)object;
  release_slots(list->leaf);
  tn_release(list->root);
  tn_release(list->base);
}

static const tn_class node_class = {.name = "tensor list node", .finish = finish_node};
const tn_class tn_tensor_list_class = {.name = "tensor list", .finish = finish_list, .is_value = true};

static list_node *node_of(tn_scope *s, const void *const *slots, size_t count) {
  list_node *node = tn_object_new(s, &node_class, sizeof *node);
  if (node) share_slots(node->slots, slots, count);
  return node;
}

/* How many items a node at that height covers, and which of its slots leads to an item. */
static uint64_t reach(int height) { return (uint64_t)TN_LIST_FANOUT << (TN_LIST_BITS * height); }
static size_t slot_of(size_t index, int height) { return index >> (TN_LIST_BITS * height) & (TN_LIST_FANOUT - 1); }

/* The tree's leaf for an item; or NULL, with in `*gap_end` an index before which there is no other. */
static const list_node *find_leaf(const tn_tensor_list *list, size_t index, uint64_t *gap_end) {
  *gap_end = UINT64_MAX;
  const list_node *node = index < reach(list->height) ? list->root : NULL;
  for (int height = list->height; node && height > 0; height--) {
    node = node->slots[slot_of(index, height)];
    *gap_end = (index | (reach(height - 1) - 1)) + 1;
  }
  return node;
}

/* Gives `*node` in a copy that holds the leaf at hand. With `cut`, all that lies beyond that leaf is left out. */
static list_node *with_leaf(tn_scope *s, const tn_tensor_list *list, const list_node *node, int height, bool cut) {
  if (height == 0) return node_of(s, list->leaf, TN_LIST_FANOUT);
  size_t slot = slot_of(list->leaf_start, height);
  list_node *child = with_leaf(s, list, node ? node->slots[slot] : NULL, height - 1, cut);
  if (!child) return NULL;
  list_node *copy = node_of(s, node ? node->slots : NULL, cut ? slot : TN_LIST_FANOUT);
  if (!copy) {
    tn_release(child);
    return NULL;
  }
  tn_release(copy->slots[slot]);
  copy->slots[slot] = child;
  return copy;
}

static tn_status store_leaf(tn_scope *s, tn_tensor_list *list, bool cut) {
  while (list->leaf_start >= reach(list->height)) {
    list_node *above = node_of(s, NULL, 0);
    if (!above) return tn_failure(s);
    above->slots[0] = list->root;
    list->root = above;
    list->height++;
  }
  list_node *root = with_leaf(s, list, list->root, list->height, cut);
  if (!root) return tn_failure(s);
  tn_release(list->root);
  list->root = root;
  list->leaf_is_changed = false;
  return TN_OK;
}

static bool is_at_hand(const tn_tensor_list *list, size_t index) { return index - list->leaf_start < TN_LIST_FANOUT; }

static tn_status take_leaf(tn_scope *s, tn_tensor_list *list, size_t index) {
  if (is_at_hand(list, index)) return TN_OK;
  if (list->leaf_is_changed) TN_TRY(store_leaf(s, list, false));
  uint64_t gap_end;
  const list_node *leaf = find_leaf(list, index, &gap_end);
  release_slots(list->leaf);
  share_slots(list->leaf, leaf ? leaf->slots : NULL, TN_LIST_FANOUT);
  list->leaf_start = index - slot_of(index, 0);
  return TN_OK;
}

tn_tensor_list *tn_tensor_list_new(tn_scope *s, tn_dtype dtype, tn_shape element_shape) {
  size_t rank = (size_t)TN_MAX(element_shape.rank, 0);
  tn_tensor_list *list = tn_object_new(s, &tn_tensor_list_class, sizeof *list + rank * sizeof(int64_t));
  if (!list) return NULL;
  for (size_t i = 0; i < rank; i++) list->dims[i] = element_shape.dims[i];
  list->element_shape = (tn_shape){element_shape.rank, list->dims};
  list->dtype = dtype;
  list->max_count = -1;
  return list;
}

tn_tensor_list *tn_tensor_list_copy(tn_scope *s, const tn_tensor_list *list) {
  tn_tensor_list *copy = tn_tensor_list_new(s, list->dtype, list->element_shape);
  if (!copy) return NULL;
  copy->nesting = list->nesting;
  copy->count = list->count;
  copy->max_count = list->max_count;
  copy->base = tn_retain(list->base);
  copy->base_count = list->base_count;
  copy->root = tn_retain(list->root);
  copy->height = list->height;
  copy->leaf_start = list->leaf_start;
  copy->leaf_is_changed = list->leaf_is_changed;
  share_slots(copy->leaf, list->leaf, TN_LIST_FANOUT);
  return copy;
}

/* Releasing a list recurses into those that it holds, so their depth is limited. */
static tn_status note_nesting(tn_scope *s, tn_tensor_list *list, const tn_tensor *held) {
  for (size_t i = 0; held->dtype == TN_VARIANT && i < held->count; i++) {
    const tn_tensor_list *inner = tn_object_as(((void *const *)held->data)[i], &tn_tensor_list_class);
    if (inner) list->nesting = TN_MAX(list->nesting, inner->nesting + 1);
  }
  int limit = s->context->options.max_nesting;
  if (list->nesting < limit) return TN_OK;
  return tn_fail(s, TN_LIMIT_EXCEEDED, "tensor lists are nested more than max_nesting = %d deep", limit);
}

tn_status tn_tensor_list_unstack(tn_scope *s, tn_tensor_list *list, const tn_tensor *rows) {
  TN_TRY(note_nesting(s, list, rows));
  TN_TRY(tn_tensor_list_resize(s, list, (size_t)rows->shape.dims[0]));
  list->base = tn_tensor_keep(s, rows);
  if (!list->base) return tn_failure(s);
  list->base_count = list->count;
  return TN_OK;
}

tn_status tn_tensor_list_resize(tn_scope *s, tn_tensor_list *list, size_t count) {
  if (count > MOST_ITEMS)
    return tn_fail(s, TN_LIMIT_EXCEEDED, "a tensor list holds at most %zu items, not %zu", MOST_ITEMS, count);
  if (count < list->count) {
    TN_TRY(take_leaf(s, list, count));
    for (size_t i = slot_of(count, 0); i < TN_LIST_FANOUT; i++) {
      tn_release(list->leaf[i]);
      list->leaf[i] = NULL;
    }
    list->leaf_is_changed = true;
    if (!is_at_hand(list, list->count - 1)) TN_TRY(store_leaf(s, list, true));
    list->base_count = TN_MIN(list->base_count, count);
  }
  list->count = count;
  return TN_OK;
}

tn_status tn_tensor_list_set(tn_scope *s, tn_tensor_list *list, size_t index, const tn_tensor *item) {
  TN_TRY(note_nesting(s, list, item));
  TN_TRY(take_leaf(s, list, index));
  const void **slot = &list->leaf[slot_of(index, 0)];
  const tn_tensor *kept = tn_tensor_keep(s, item);
  if (!kept) return tn_failure(s);
  tn_release(*slot);
  *slot = kept;
  list->leaf_is_changed = true;
  return TN_OK;
}

tn_list_span tn_tensor_list_span(const tn_tensor_list *list, size_t index) {
  const void *const *slots = list->leaf;
  uint64_t end = 0;
  if (!is_at_hand(list, index)) {
    const list_node *leaf = find_leaf(list, index, &end);
    slots = leaf ? leaf->slots : NULL;
    if (index < list->leaf_start) end = TN_MIN(end, list->leaf_start);
  }
  if (slots) {
    const tn_tensor *item = slots[slot_of(index, 0)];
    if (item) return (tn_list_span){1, item, item->shape, 0, item->count};
    end = index + 1;
  }
  if (index >= list->base_count) return (tn_list_span){.count = TN_MIN(end, list->count) - index};
  const tn_tensor *base = list->base;
  size_t row_size = base->count / (size_t)base->shape.dims[0];
  tn_shape row = {base->shape.rank - 1, base->shape.dims + 1};
  return (tn_list_span){TN_MIN(end, list->base_count) - index, base, row, index * row_size, row_size};
}
