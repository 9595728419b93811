#include "executor/graph/match.h"
#include "executor/base/invariant.h"
#include "executor/base/text.h"
#include "executor/graph/lowering.h"

typedef enum term_kind { ANY, CONSTANT, NUMBER, NODE, RUN } term_kind;

/* A pattern is its terms in the order that they are written, so each comes after the one whose input it is. */
typedef struct term {
  term_kind kind;
  uint8_t parent, position; /* it is that input of that term */
  uint8_t same_as;          /* the first term of its name, or itself */
  uint8_t input_count, op_count;
  const tn_op *ops[TN_MATCH_OPS];
  double number;
} term;

typedef struct tn_pattern {
  const tn_rule *rule;
  size_t term_count;
  term *terms;
  uint8_t named['z' - 'a' + 1]; /* one more than the number of the term, or 0 */
} tn_pattern;

/* Parsing. */

typedef struct parser {
  tn_scope *s;
  const char *at;
  tn_pattern *pattern;
} parser;

static bool is_name(char c) { return c >= 'a' && c <= 'z'; }
static bool starts_op(char c) { return (c >= 'A' && c <= 'Z') || c == '_'; }
static bool continues_op(char c) { return starts_op(c) || is_name(c) || (c >= '0' && c <= '9'); }

static char peek(parser *p) {
  while (*p->at == ' ') p->at++;
  return *p->at;
}

static bool take(parser *p, char c) {
  if (peek(p) != c) return false;
  p->at++;
  return true;
}

static tn_status expected(const parser *p, const char *what) {
  return tn_fail(p->s, TN_INVALID_ARGUMENT, "expected %s at '%s'", what, p->at);
}

static tn_status parse_name(parser *p, uint8_t index) {
  if (!is_name(peek(p))) return expected(p, "a name");
  uint8_t *first = &p->pattern->named[*p->at++ - 'a'];
  if (!*first) *first = index + 1;
  p->pattern->terms[index].same_as = *first - 1;
  return TN_OK;
}

static tn_status parse_number(parser *p, term *own) {
  char *end;
  own->kind = NUMBER;
  own->number = tn_parse_double(p->s->context, p->at, &end);
  if (end == p->at) return expected(p, "a name, a number or an op");
  p->at = end;
  return TN_OK;
}

static tn_status parse_op(parser *p, term *own) {
  if (!starts_op(peek(p))) return expected(p, "an op");
  if (own->op_count == TN_MATCH_OPS) return expected(p, "fewer ops");
  char name[64];
  size_t length = 0;
  while (continues_op(*p->at) && length + 1 < sizeof name) name[length++] = *p->at++;
  name[length] = 0;
  const tn_op *op = tn_registry_require(p->s, name);
  if (!op) return tn_failure(p->s);
  /* A program's op in the place of a built-in one may compute anything. */
  own->ops[own->op_count++] = op->replaced ? op->replaced : op;
  return TN_OK;
}

/* The depth is at most TN_MATCH_TERMS. */
static tn_status parse_term(parser *p, uint8_t parent, uint8_t position) {
  if (p->pattern->term_count == TN_MATCH_TERMS) return expected(p, "fewer terms");
  uint8_t index = (uint8_t)p->pattern->term_count++;
  term *own = &p->pattern->terms[index];
  *own = (term){.kind = ANY, .parent = parent, .position = position, .same_as = index};
  if (take(p, '#')) {
    own->kind = CONSTANT;
    return parse_name(p, index);
  }
  if (is_name(peek(p))) {
    TN_TRY(parse_name(p, index));
    if (!take(p, '=')) return TN_OK;
  }
  if (!starts_op(peek(p))) return parse_number(p, own);
  do {
    TN_TRY(parse_op(p, own));
  } while (take(p, '|'));
  own->kind = take(p, '*') ? RUN : NODE;
  if (!take(p, '(')) return expected(p, "'('");
  do {
    TN_TRY(parse_term(p, index, own->input_count++));
  } while (own->kind == NODE && take(p, ','));
  return take(p, ')') ? TN_OK : expected(p, "')'");
}

static tn_status parse(tn_scope *s, tn_arena *arena, const tn_rule *rule, tn_pattern *pattern) {
  term terms[TN_MATCH_TERMS];
  tn_pattern parsed = {.rule = rule, .terms = terms};
  parser p = {.s = s, .at = rule->pattern, .pattern = &parsed};
  TN_TRY(parse_term(&p, 0, 0));
  if (peek(&p)) return expected(&p, "the end");
  if (terms[0].kind != NODE) return tn_fail(s, TN_INVALID_ARGUMENT, "its root must be one node");
  *pattern = parsed;
  pattern->terms = tn_arena_copy(s, arena, terms, parsed.term_count, sizeof *terms);
  return pattern->terms ? TN_OK : tn_failure(s);
}

tn_status tn_matcher_set_rules(tn_matcher *matcher, tn_arena *arena, const tn_rule *rules, size_t count) {
  tn_scope *s = matcher->s;
  tn_pattern *patterns = tn_arena_allocate(s, arena, count, sizeof *patterns);
  if (!patterns) return tn_failure(s);
  for (size_t i = 0; i < count; i++)
    if (parse(s, arena, &rules[i], &patterns[i])) return tn_fail_within(s, "pattern '%s'", rules[i].pattern);
  matcher->node_count = matcher->graph->nodes.count;
  matcher->patterns = patterns;
  matcher->pattern_count = count;
  return TN_OK;
}

/* Matching. */

static const tn_node *node_at(const tn_matcher *matcher, tn_edge edge) {
  return matcher->graph->nodes.items[edge.node];
}

static bool fits_op(const term *own, const tn_node *node) {
  for (size_t i = 0; i < own->op_count; i++)
    if (node->use.op == own->ops[i]) return tn_node_is_free(node);
  return false;
}

static bool is_number(const tn_tensor *value, double number) {
  if (!value->data || value->count != 1) return false;
  return tn_tensor_number(value, 0) == (value->dtype == TN_FLOAT32 ? (float)number : number);
}

/* Moves `edge` back to the one input that is no constant, if the node that makes it belongs in the run. */
static bool step_back(const tn_matcher *matcher, const term *run, tn_edge *edge) {
  const tn_node *node = node_at(matcher, *edge);
  if (edge->output || !fits_op(run, node) || matcher->readers[edge->node] != 1) return false;
  size_t varying_count = 0, varying = 0;
  for (size_t i = 0; i < node->input_count; i++) {
    if (tn_node_input(matcher->graph, node, i)->data) continue;
    varying = i;
    varying_count++;
  }
  if (varying_count == 1) *edge = node->inputs[varying];
  return varying_count == 1;
}

/* Moves `edge` from the end of a run to what it starts from, and stores the nodes between. */
static size_t walk_run(const tn_matcher *matcher, const term *run, tn_edge *edge, const tn_node *nodes[TN_MATCH_RUN]) {
  for (size_t count = 0; count < TN_MATCH_RUN; count++) {
    nodes[count] = node_at(matcher, *edge);
    if (!step_back(matcher, run, edge)) return count;
  }
  return TN_MATCH_RUN;
}

/* The nodes of a match, each once, though several terms may have met it. */
typedef struct members {
  size_t count;
  const tn_node *nodes[TN_MATCH_TERMS * TN_MATCH_RUN];
} members;

static void add_member(members *all, const tn_node *node) {
  for (size_t i = 0; i < all->count; i++)
    if (all->nodes[i] == node) return;
  all->nodes[all->count++] = node;
}

static void gather_members(const tn_match *match, members *all) {
  all->count = 0;
  for (size_t i = 0; i < match->pattern->term_count; i++) {
    const term *own = &match->pattern->terms[i];
    tn_edge edge = match->edges[i];
    const tn_node *run[TN_MATCH_RUN];
    size_t length = own->kind == RUN ? walk_run(match->matcher, own, &edge, run) : 0;
    for (size_t k = 0; k < length; k++) add_member(all, run[k]);
    if (own->kind == NODE) add_member(all, node_at(match->matcher, edge));
  }
}

static bool are_all_readers(const tn_matcher *matcher, const members *all, uint32_t read) {
  uint32_t reads = 0;
  for (size_t i = 0; i < all->count; i++)
    for (size_t k = 0; k < all->nodes[i]->input_count; k++) reads += all->nodes[i]->inputs[k].node == read;
  return read < matcher->node_count && reads == matcher->readers[read];
}

static bool accepts(const tn_match *match) {
  const tn_pattern *pattern = match->pattern;
  members all;
  gather_members(match, &all);
  for (size_t i = 1; i < pattern->term_count; i++)
    if (pattern->terms[i].kind == NODE && !are_all_readers(match->matcher, &all, match->edges[i].node)) return false;
  return !pattern->rule->condition || pattern->rule->condition(match);
}

static bool commutes(const tn_matcher *matcher, const tn_node *node) {
  return tn_op_has(node->use.op, TN_OP_COMMUTES) && node->input_count == 2 &&
         tn_node_input(matcher->graph, node, 0)->dtype != TN_STRING;
}

/* The value that a term is to match. Bit i of `swaps` says that the node of term i has its inputs the other way. */
static tn_edge edge_for(const tn_match *match, const term *own, uint64_t swaps) {
  const term *parent = &match->pattern->terms[own->parent];
  tn_edge edge = match->edges[own->parent];
  if (parent->kind == NODE) return node_at(match->matcher, edge)->inputs[own->position ^ (swaps >> own->parent & 1)];
  const tn_node *nodes[TN_MATCH_RUN];
  walk_run(match->matcher, parent, &edge, nodes);
  return edge;
}

static bool fits(const tn_matcher *matcher, const term *own, tn_edge edge) {
  const tn_node *node = node_at(matcher, edge);
  switch (own->kind) {
  case CONSTANT: return node->outputs[edge.output]->data != NULL;
  case NUMBER: return is_number(node->outputs[edge.output], own->number);
  case NODE: return fits_op(own, node) && !edge.output && node->input_count == own->input_count;
  default: return true;
  }
}

/* Matches the terms from `index` on. Where that fails, it is tried again with the last choice of order reversed. */
static bool match_from(const tn_match *match, size_t index, uint64_t swaps) {
  if (index == match->pattern->term_count) return accepts(match);
  const term *own = &match->pattern->terms[index];
  if (index) match->edges[index] = edge_for(match, own, swaps);
  tn_edge edge = match->edges[index];
  if (!tn_edge_equal(edge, match->edges[own->same_as]) || !fits(match->matcher, own, edge)) return false;
  if (match_from(match, index + 1, swaps)) return true;
  return own->kind == NODE && commutes(match->matcher, node_at(match->matcher, edge)) &&
         match_from(match, index + 1, swaps | UINT64_C(1) << index);
}

tn_status tn_matcher_apply(const tn_matcher *matcher, uint32_t root) {
  tn_edge edges[TN_MATCH_TERMS];
  edges[0] = (tn_edge){root, 0};
  const tn_node *node = node_at(matcher, edges[0]);
  for (size_t i = 0; i < matcher->pattern_count; i++) {
    const tn_pattern *pattern = &matcher->patterns[i];
    if (!fits_op(&pattern->terms[0], node)) continue;
    tn_match match = {matcher, pattern, edges};
    if (match_from(&match, 0, 0)) return pattern->rule->replacement(&match);
  }
  return TN_OK;
}

/* Reading a match. */

static size_t term_named(const tn_match *match, char name) {
  if (name == TN_MATCH_ROOT) return 0;
  TN_ASSERT(is_name(name) && match->pattern->named[name - 'a']);
  return match->pattern->named[name - 'a'] - 1u;
}

tn_edge tn_match_edge(const tn_match *match, char name) { return match->edges[term_named(match, name)]; }

size_t tn_match_run(const tn_match *match, char name, const tn_node *nodes[TN_MATCH_RUN]) {
  const term *run = &match->pattern->terms[term_named(match, name)];
  tn_edge edge = tn_match_edge(match, name);
  TN_ASSERT(run->kind == RUN);
  return walk_run(match->matcher, run, &edge, nodes);
}

bool tn_match_encloses(const tn_match *match, char name) {
  members all;
  gather_members(match, &all);
  return are_all_readers(match->matcher, &all, tn_match_edge(match, name).node);
}

/* Replacing. */

/* Constants that were added after the readers were counted are left out. */
static void count_reads(const tn_matcher *matcher, const tn_node *node, int change) {
  for (size_t i = 0; i < node->input_count; i++)
    if (node->inputs[i].node < matcher->node_count) matcher->readers[node->inputs[i].node] += (uint32_t)change;
}

tn_status tn_match_replace(const tn_match *match, const char *op_name, const tn_edge *inputs, size_t input_count,
                           tn_attrs attrs) {
  const tn_matcher *matcher = match->matcher;
  const tn_op *op = tn_registry_literal(matcher->s, op_name);
  if (!op) return tn_failure(matcher->s);
  tn_edge root = match->edges[0];
  tn_node_def def = {.use = {.op = op, .attrs = attrs}, .inputs = inputs, .input_count = input_count};
  count_reads(matcher, node_at(matcher, root), -1);
  tn_status status = tn_rewrite_node(matcher->s, matcher->graph, root.node, &def);
  count_reads(matcher, node_at(matcher, root), 1);
  return status;
}

static tn_status apply_everywhere(const tn_matcher *matcher) {
  for (uint32_t index = (uint32_t)matcher->node_count; index--;) {
    const tn_node *node = matcher->graph->nodes.items[index];
    if (matcher->readers[index])
      TN_TRY(tn_matcher_apply(matcher, index));
    else if (!node->is_dead)
      count_reads(matcher, node, -1); /* a replacement has left it unread */
  }
  return TN_OK;
}

tn_status tn_rewrite_matches(tn_scope *s, tn_graph *graph, const tn_rule *rules, size_t count, void *user) {
  tn_matcher matcher = {.s = s, .graph = graph, .readers = tn_rewrite_count_readers(s, graph), .user = user};
  if (!matcher.readers) return tn_failure(s);
  tn_arena arena = {0};
  tn_status status = tn_matcher_set_rules(&matcher, &arena, rules, count);
  if (!status) status = apply_everywhere(&matcher);
  tn_arena_free(s->context, &arena);
  tn_free(s->context, matcher.readers);
  return status;
}

tn_status tn_rewrite_around(tn_scope *s, tn_graph *graph, const char *op_name, const tn_rule *rules, size_t count) {
  const tn_op *op = tn_registry_literal(s, op_name);
  if (!op) return tn_failure(s);
  for (size_t i = 0; i < graph->nodes.count; i++) {
    if (graph->nodes.items[i]->use.op != op || !tn_node_is_free(graph->nodes.items[i])) continue;
    TN_TRY(tn_rewrite_matches(s, graph, rules, count, NULL));
    if (graph->is_rewritten) tn_prune(graph);
    break;
  }
  return TN_OK;
}
