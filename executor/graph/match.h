/* Finding patterns in a graph that is being lowered. A rule is a pattern, a condition and a replacement:
 *
 *   {"Mul(x, Sigmoid(x))", is_float, make_swish}
 *
 *   x           any value. A name is one small letter, and stands for the same value wherever it appears
 *   #c          a constant
 *   0.5         a constant whose one element is that number; it may have any rank
 *   A|B(p, q)   the first output of a node with one of these ops and just these inputs; in either order if it commutes
 *   A|B*(p)     p, behind the longest run of up to TN_MATCH_RUN such nodes, or none, whose other inputs are constant
 *   y=...       names the number, node or run that follows
 *
 * Every node of a match is free (tn_node_is_free), and none but the root is read from outside it. Types, shapes and
 * attrs are for the condition to judge. Trying a node costs no more in a large graph than in a small one. */
#ifndef TENON_EXECUTOR_GRAPH_MATCH_H
#define TENON_EXECUTOR_GRAPH_MATCH_H

#include "executor/graph/rewrite.h"

enum { TN_MATCH_TERMS = 48, TN_MATCH_OPS = 4, TN_MATCH_RUN = 8 };

typedef struct tn_match tn_match;

typedef struct tn_rule {
  const char *pattern;
  /* May be NULL. It is asked about each way in which the pattern fits, until it accepts one, so it changes nothing. */
  bool (*condition)(const tn_match *match);
  /* Most call tn_match_replace. */
  tn_status (*replacement)(const tn_match *match);
} tn_rule;

/* Fill in the first four fields, and add rules. */
typedef struct tn_matcher {
  tn_scope *s;
  tn_graph *graph;
  uint32_t *readers; /* from tn_rewrite_count_readers */
  void *user;

  size_t node_count; /* that `readers` covers */
  size_t pattern_count;
  struct tn_pattern *patterns;
} tn_matcher;

struct tn_match {
  const tn_matcher *matcher;
  const struct tn_pattern *pattern;
  tn_edge *edges; /* for each term of the pattern; the first is the root's */
};

/* Parses the rules into `arena`. Fails for a pattern that is malformed, or names an op that the context lacks. */
tn_status tn_matcher_set_rules(tn_matcher *matcher, tn_arena *arena, const tn_rule *rules, size_t count);

/* Applies the first rule, if any, that fits with node `root` as its root. */
tn_status tn_matcher_apply(const tn_matcher *matcher, uint32_t root);

/* A whole pass: does that for each node from the last, so that a pattern is found before those that are parts of it. */
tn_status tn_rewrite_matches(tn_scope *s, tn_graph *graph, const tn_rule *rules, size_t count, void *user);

/* The same for a table of rules that all involve the op of that literal name, so that a graph without it pays little.
 * The graph is pruned afterwards, so one table may build on what another has made. */
#define TN_REWRITE_AROUND(s, graph, op_name, rules) tn_rewrite_around(s, graph, op_name, rules, TN_COUNT_OF(rules))
tn_status tn_rewrite_around(tn_scope *s, tn_graph *graph, const char *op_name, const tn_rule *rules, size_t count);

/* What a name of the pattern stands for; TN_MATCH_ROOT names the root. */
#define TN_MATCH_ROOT '\0'
tn_edge tn_match_edge(const tn_match *match, char name);

static inline const tn_tensor *tn_match_value(const tn_match *match, char name) {
  return tn_graph_value(match->matcher->graph, tn_match_edge(match, name));
}

static inline const tn_node *tn_match_node(const tn_match *match, char name) {
  return match->matcher->graph->nodes.items[tn_match_edge(match, name).node];
}

/* Stores the nodes of a named run, latest first, and returns their number. */
size_t tn_match_run(const tn_match *match, char name, const tn_node *nodes[TN_MATCH_RUN]);

/* Whether only the nodes of the match read the node of that name. */
bool tn_match_encloses(const tn_match *match, char name);

/* Turns the root into the op named by the literal `op_name`, as tn_rewrite_node does, and keeps `readers` right. */
tn_status tn_match_replace(const tn_match *match, const char *op_name, const tn_edge *inputs, size_t input_count,
                           tn_attrs attrs);

#endif
