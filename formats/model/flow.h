/* First-generation control flow, read as the branches and loops that it stands for.
 *
 * In TensorFlow a Switch leaves one output dead, whatever reads a dead tensor is dead, and a Merge passes on the input
 * that lives. So each node has a *guard*: the region, a nest of branches and loops, in which it lives. It also has a
 * *home*: the region in whose body it is imported. That is its guard, except that nodes which compute nothing stay
 * outside with their inputs, since conditions on one predicate share them. The nodes that hang together inside a
 * region, with the Merges or Exits that close it, are a *construct*: one If, Case or While. */
#ifndef TENON_FORMATS_MODEL_FLOW_H
#define TENON_FORMATS_MODEL_FLOW_H

#include "formats/model/model.h"

/* Region 0 is the sheet itself, and this one is never entered. */
#define TN_DEAD UINT32_MAX

typedef struct tn_region {
  uint32_t parent, depth;
  const tn_link *predicate; /* NULL for a loop */
  uint32_t side, side_count;
  bool is_case;
  tn_string frame; /* of a loop */
} tn_region;

typedef struct tn_flow_node {
  tn_flow_op op;
  uint32_t guard, home;
  uint32_t inner;        /* the loop that an Enter opens; the loop or a branch that an Exit or a Merge closes; or 0 */
  uint32_t construct;    /* that it closes, or else the innermost that it lies in */
  uint32_t clash;        /* of a node that is dead because something read both sides of a condition: one of them */
  uint32_t leaves;       /* for an Identity of the output by which a loop ends: that Switch, plus 1 */
  const tn_link *origin; /* where its value comes from, if it only passes one on */
  const tn_link *passed; /* the input that a node of control flow passes on; a loop variable's first value */
  const tn_link *next;   /* a loop variable's next value: it is a Merge, and this reads a NextIteration */
  const char *fault;     /* how it is malformed */
  /* A fetch from a branch fails unless that is taken, so the side is assumed, and each Switch asserts it. Of the node
   * that makes the predicate: its output, and the side plus 1. Of a Switch: the side that it is known to take. */
  uint32_t assumed_output, assumed_side, known_side;
  uint32_t slot; /* among the outputs of its If or While */
  bool is_needed, is_fed, is_loop_switch, is_asserted, gives_index;
} tn_flow_node;

/* A *unit* is what a body is a sequence of: a node's number, or the sheet's count of nodes plus a construct's. */
typedef struct tn_construct {
  uint32_t region;           /* the loop, or one of the branches */
  uint32_t first, condition; /* nodes: the first that was met, and a loop's LoopCond */
  tn_order units, closers, variables;
  tn_order parts;                   /* once it has been split: the Merges that were its closers */
  TN_VECTOR(const tn_link *) needs; /* what it reads or waits for outside */
  bool has_effect;
} tn_construct;

typedef struct tn_flow {
  tn_reading reading;
  const tn_cut *cut;
  tn_flow_node *nodes; /* NULL if there is no control flow */
  TN_VECTOR(tn_region) regions;
  tn_table region_table;
  TN_VECTOR(tn_construct) constructs; /* the first is the sheet itself */
  struct tn_flow_mark {
    uint32_t order;  /* says whether the unit is open or done in some ordering */
    bool is_claimed; /* by a part of a split construct */
  } * marks;         /* by unit */
  uint32_t last_mark;
  size_t part_units; /* of all split constructs, since those repeat nodes */
} tn_flow;

/* Finds the guards and homes of the nodes that a walk gave. `cut` may be NULL. Malformed nodes are noted and not
 * refused. The flow starts zeroed, and must be freed even if this fails. */
tn_status tn_flow_label(const tn_reading *reading, const tn_cut *cut, const tn_order *order, tn_flow *flow);

/* Refuses labelled nodes that are malformed, and results that have no value outside a branch or a loop. */
tn_status tn_flow_check(tn_flow *flow, const tn_order *order);
tn_status tn_flow_refuse(const tn_flow *flow, uint32_t node, const char *fault);

/* Labels the nodes, refuses what is malformed, and finds the constructs. */
tn_status tn_flow_raise(const tn_reading *reading, const tn_cut *cut, const tn_order *order, tn_flow *flow);

void tn_flow_free(const tn_context *context, tn_flow *flow);

/* Whether a node is in a branch, and so perhaps never runs. */
bool tn_flow_is_conditional(const tn_flow *flow, uint32_t node);

/* Drops the ends of a model's graph that lie inside a branch or a loop, unless that would leave none. */
tn_status tn_flow_drop_inner_ends(const tn_reading *reading, tn_taps *ends);

/* Whether a link reads a node that runs, rather than a feed. */
bool tn_flow_is_linked(const tn_flow *flow, const tn_link *link);

/* The region in which the tensor that a link reads lives. */
tn_status tn_flow_guard(tn_flow *flow, const tn_link *link, uint32_t *guard);

/* The branch beside `region` for that side. */
tn_status tn_flow_side(tn_flow *flow, uint32_t region, uint32_t side, uint32_t *branch);

/* Whether two regions are one loop, or sides of one condition. */
bool tn_flow_are_siblings(const tn_flow *flow, uint32_t a, uint32_t b);

/* The region around `region`, or itself, that is at most that deep. */
uint32_t tn_flow_region_at(const tn_flow *flow, uint32_t region, uint32_t depth);

/* Whether a node is a Merge or an Exit that gives an output of a construct. */
static inline bool tn_flow_closes(const tn_flow_node *n) { return n->inner && n->op != TN_FLOW_ENTER; }

/* A link of a node; but the Exit of a loop that never turns reads the Enter itself. */
const tn_link *tn_flow_link(const tn_flow *flow, uint32_t node, uint32_t position);

/* Whether a node needs what such a link reads. */
bool tn_flow_needs(const tn_flow *flow, const tn_flow_node *n, const tn_link *link);

/* Whether it would show if a node ran twice. */
bool tn_flow_has_effect(const tn_flow *flow, uint32_t node);

/* Appends those of `roots` that are at home in the region, each after the units that it needs there. */
tn_status tn_flow_order(tn_flow *flow, uint32_t region, const tn_order *roots, tn_order *units);

/* The same for the two bodies of a loop. */
tn_status tn_flow_order_turn(tn_flow *flow, const tn_construct *loop, tn_order *condition, tn_order *body);

#endif
