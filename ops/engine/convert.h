/* The stages of converting a graph: flatten it, judge its nodes, cut segments, observe values, and emit the result. */
#ifndef TENON_OPS_ENGINE_CONVERT_H
#define TENON_OPS_ENGINE_CONVERT_H

#include "executor/graph/copy.h"
#include "executor/graph/freeze.h"
#include "ops/engine/layers.h"

/* What is known of a node of the flat graph. */
typedef struct tn_candidate {
  const tn_layer_rule *rule; /* NULL if it cannot be in an engine */
  const char *reason;        /* why it is in none; NULL for what is not worth reporting */
  int64_t max_batch;         /* its own or 0, until it has its segment's */
  uint32_t first_value;      /* the number of its first output */
  uint32_t segment;          /* or TN_NOWHERE */
  uint32_t next_member;      /* of its segment, in order */
  bool is_live;
  bool stays_fp32;
  bool follows_product, leads_to_product;

  /* Integers that follow from the shape of one tensor alone. An engine takes its own copy of such nodes. */
  int shape_depth; /* 0 for any other node */
  tn_edge shape_source;

  /* What it needs when in an engine: data, then control edges and the effect before it. */
  tn_edge *needs;
  uint32_t data_need_count, need_count;
} tn_candidate;

/* What is known of an output of such a node. */
typedef struct tn_observed {
  double low, high; /* low > high while there is no range */
  bool is_given, is_not_finite;
  bool is_read_outside; /* of its node's segment */
  tn_tensor **samples;  /* one for each sample, at the boundary of a segment; else NULL */
} tn_observed;

typedef struct tn_segment {
  uint32_t first; /* member */
  bool has_product;
  size_t node_count, input_count, output_count;
  tn_edge *inputs, *outputs;
} tn_segment;

typedef struct tn_converter {
  tn_scope *s;
  tn_convert_options options;
  bool is_own; /* the engines are for tn_own_backend */
  tn_arena arena;
  tn_graph *flat;
  tn_assignments assigned; /* by the graph or its peers */
  tn_candidate *nodes;
  tn_observed *values;
  size_t value_count;
  int64_t usual_batch;     /* the maximum of a segment whose nodes have none; 0 with explicit shapes */
  const char *sample_note; /* why the samples were given up, or NULL */
  TN_VECTOR(tn_segment) segments;
} tn_converter;

static inline const tn_node *tn_flat_node(const tn_converter *c, uint32_t index) { return c->flat->nodes.items[index]; }

static inline tn_observed *tn_observed_at(const tn_converter *c, tn_edge edge) {
  return &c->values[c->nodes[edge.node].first_value + edge.output];
}

static inline bool tn_is_constant_at(const tn_converter *c, tn_edge edge) {
  return tn_graph_value(c->flat, edge)->data && !tn_flat_node(c, edge.node)->is_stateful;
}

/* Makes `flat`: the graph with its calls inlined, its constants folded, and the variables that nothing assigns made
 * constants. Unlike a lowered graph, it keeps its identities and control edges, and can be saved. */
tn_status tn_converter_flatten(tn_converter *c, const tn_graph *graph);

/* Makes `nodes` and `values`, and says which nodes engines can take. */
tn_status tn_converter_judge(tn_converter *c);

/* The number of the flat graph's node with that name, or a failure that names the option. */
tn_status tn_converter_find(tn_converter *c, const char *option, const char *name, uint32_t *index);

/* Makes `segments`. */
tn_status tn_converter_segment(tn_converter *c);

/* Refuses bad batches and samples, before any work is done. */
tn_status tn_converter_check_data(tn_converter *c, const tn_graph *graph);

/* Runs the batches and the samples, and makes sure that INT8 has the ranges that it needs. */
tn_status tn_converter_observe(tn_converter *c);

/* Fills the empty `graph`, and a report in its arena. */
tn_status tn_converter_emit(tn_converter *c, tn_graph *graph, tn_convert_report *report);

#endif
