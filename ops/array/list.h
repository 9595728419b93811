/* Tensor lists: immutable counted objects that travel in TN_VARIANT scalars. A new version shares nearly all of its
 * storage with the old one, so setting an item costs the same whatever the length and whoever holds the old one. */
#ifndef TENON_OPS_ARRAY_LIST_H
#define TENON_OPS_ARRAY_LIST_H

#include "executor/tensor/tensor.h"

enum { TN_LIST_BITS = 4, TN_LIST_FANOUT = 1 << TN_LIST_BITS };

/* An item is what the leaf at hand holds for it, or outside that leaf what the tree holds. Failing that, it is a row of
 * `base`, or else unset. */
typedef struct tn_tensor_list {
  tn_object object;
  tn_dtype dtype;
  int nesting;            /* of lists within lists */
  tn_shape element_shape; /* as it was declared */
  size_t count;
  int64_t max_count; /* or -1 */

  const tn_tensor *base; /* what the list was unstacked from, or NULL */
  size_t base_count;

  struct tn_list_node *root; /* a radix tree, or NULL */
  int height;                /* the levels above its leaves */

  /* The leaf at hand, which makes a run of neighbouring changes reach the tree only once. */
  size_t leaf_start;
  bool leaf_is_changed;
  const void *leaf[TN_LIST_FANOUT];
  int64_t dims[];
} tn_tensor_list;

extern const tn_class tn_tensor_list_class;

/* Each makes a list that the caller owns, and may change until it is shared: an empty one; and a copy. */
tn_tensor_list *tn_tensor_list_new(tn_scope *s, tn_dtype dtype, tn_shape element_shape);
tn_tensor_list *tn_tensor_list_copy(tn_scope *s, const tn_tensor_list *list);

/* Makes the items of an empty list the rows of a tensor. */
tn_status tn_tensor_list_unstack(tn_scope *s, tn_tensor_list *list, const tn_tensor *rows);

/* Drops items, or adds unset ones. */
tn_status tn_tensor_list_resize(tn_scope *s, tn_tensor_list *list, size_t count);

/* Sets an item below the count, and retains it. */
tn_status tn_tensor_list_set(tn_scope *s, tn_tensor_list *list, size_t index, const tn_tensor *item);

/* Neighbouring items that are all unset, or have one shape and lie one after the other in `source`. */
typedef struct tn_list_span {
  size_t count;
  const tn_tensor *source; /* NULL if they are unset */
  tn_shape shape;
  size_t first, item_size; /* in elements */
} tn_list_span;

/* The span that starts at an index below the count. */
tn_list_span tn_tensor_list_span(const tn_tensor_list *list, size_t index);

/* The check of ZerosLike, or of AddN of several inputs, where those are variants. */
tn_status tn_check_on_lists(tn_call *call);

#endif
