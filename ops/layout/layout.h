/* The layout pass. It builds the graph's list of nodes again, and puts off each transpose for as long as the ops after
 * it can work on the order that the elements already have. So transposes meet and cancel, or end up at the edges. */
#ifndef TENON_OPS_LAYOUT_LAYOUT_H
#define TENON_OPS_LAYOUT_LAYOUT_H

#include "executor/graph/rewrite.h"

enum { TN_LAYOUT_RANK = 8 };

/* As a Transpose's: axis i of the result is axis `axes[i]` of the source. */
typedef struct tn_order {
  int rank;
  uint8_t axes[TN_LAYOUT_RANK];
} tn_order;

/* A value of the old graph: `base`, an edge of the new one, under a transpose that has not been made. */
typedef struct tn_pending {
  tn_edge base;
  tn_order order; /* of rank 0 if there is none */
} tn_pending;

typedef struct tn_layout {
  tn_scope *s;
  tn_graph *graph;
  tn_arena arena;
  tn_node **old;
  tn_pending **values; /* for each old node, of its outputs */
  uint32_t at;         /* the old node that is being placed */
  TN_VECTOR(struct tn_transposed) made;
  tn_table made_table;
} tn_layout;

static inline const tn_node *tn_layout_node(const tn_layout *l) { return l->old[l->at]; }

/* An input of the node being placed: where it is, and what the old graph knew of it. */
tn_pending tn_layout_input(const tn_layout *l, size_t input);
const tn_tensor *tn_layout_known(const tn_layout *l, size_t input);

tn_order tn_order_inverse(tn_order order);

/* `value`, transposed further. */
tn_pending tn_pending_then(tn_pending value, tn_order order);

/* An edge that holds the value; and whether making it would move no elements at run time. */
tn_status tn_layout_settle(tn_layout *l, tn_pending value, tn_edge *edge);
bool tn_layout_is_settled(const tn_layout *l, tn_pending value);

/* Says that `edge` holds the value. */
tn_status tn_layout_remember(tn_layout *l, tn_pending value, tn_edge edge);

/* Each adds to the new graph, under the name of the node being placed. */
tn_status tn_layout_add(tn_layout *l, tn_op_use use, const tn_edge *inputs, size_t input_count, tn_edge *edge);
tn_status tn_layout_reshape(tn_layout *l, tn_edge from, tn_shape shape, tn_edge *edge);
tn_status tn_layout_integers(tn_layout *l, tn_dtype dtype, tn_shape shape, const int64_t *values, tn_edge *edge);

/* Places the node, a stateless one with known shapes, so that it leaves a transpose to be made; if it knows how. */
tn_status tn_layout_apply_rules(tn_layout *l, bool *did);

/* Whether the node's op would rather have its channels last, and they are first. */
bool tn_layout_has_channels_first(const tn_node *node);

#endif
