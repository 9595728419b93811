/* Cuts the segments that become engines. Each node starts as a cluster of its own, and the two ends of an edge are
 * merged unless some other path joins them, which would then be a cycle. */
#include "ops/engine/convert.h"

/* Searches can be quadratic. Past this many steps in all, only the merges that need none are made. */
enum { SEARCH_BUDGET = 100 * 1000 * 1000 };

typedef struct cluster {
  uint32_t parent;     /* itself at the root */
  uint32_t next, last; /* its members, from the root on */
  uint32_t seen_by;    /* the number of a search */
  int64_t max_batch;   /* at the root: that of any member, or 0 */
} cluster;

typedef struct cutter {
  tn_converter *c;
  cluster *clusters;
  uint32_t *queue;
  uint32_t search;
  size_t steps;
} cutter;

static tn_status list_needs(tn_converter *c, uint32_t index, uint32_t last_effect) {
  const tn_node *node = tn_flat_node(c, index);
  tn_candidate *self = &c->nodes[index];
  self->needs = tn_arena_allocate(c->s, &c->arena, node->input_count + node->control_count + 1, sizeof *self->needs);
  if (!self->needs) return tn_failure(c->s);
  for (size_t i = 0; i < node->input_count; i++) {
    tn_edge edge = node->inputs[i];
    if (self->rule && !tn_is_constant_at(c, edge) && c->nodes[edge.node].shape_depth)
      edge = c->nodes[edge.node].shape_source;
    if (!self->rule || !tn_is_constant_at(c, edge)) self->needs[self->need_count++] = edge;
  }
  self->data_need_count = self->need_count;
  for (size_t i = 0; i < node->control_count; i++) self->needs[self->need_count++] = (tn_edge){node->controls[i], 0};
  if (node->is_stateful && last_effect != TN_NOWHERE) self->needs[self->need_count++] = (tn_edge){last_effect, 0};
  return TN_OK;
}

/* Before segments exist, counts on every node that could be in one. */
static void mark_live(tn_converter *c, bool has_segments) {
  const tn_graph *flat = c->flat;
  for (uint32_t i = 0; i < flat->nodes.count; i++) c->nodes[i].is_live = flat->nodes.items[i]->is_stateful;
  for (size_t i = 0; i < flat->outputs.count; i++) c->nodes[flat->outputs.items[i].edge.node].is_live = true;
  for (size_t i = 0; i < flat->targets.count; i++) c->nodes[flat->targets.items[i].edge.node].is_live = true;
  for (uint32_t i = (uint32_t)flat->nodes.count; i-- > 0;) {
    const tn_candidate *self = &c->nodes[i];
    const tn_node *node = flat->nodes.items[i];
    if (!self->is_live) continue;
    for (size_t k = 0; k < self->need_count; k++) c->nodes[self->needs[k].node].is_live = true;
    for (size_t k = 0; has_segments && self->segment == TN_NOWHERE && k < node->input_count; k++)
      c->nodes[node->inputs[k].node].is_live = true;
  }
}

static uint32_t root_of(const cutter *u, uint32_t node) {
  while (u->clusters[node].parent != node) {
    u->clusters[node].parent = u->clusters[u->clusters[node].parent].parent;
    node = u->clusters[node].parent;
  }
  return node;
}

/* Whether `to` needs `from` through some third cluster. */
static bool has_detour(cutter *u, uint32_t from, uint32_t to) {
  size_t count = 0;
  u->queue[count++] = to;
  u->clusters[to].seen_by = ++u->search;
  for (size_t at = 0; at < count; at++)
    for (uint32_t member = u->queue[at]; member != TN_NOWHERE; member = u->clusters[member].next) {
      const tn_candidate *node = &u->c->nodes[member];
      if ((at || member != to) && (u->steps += 1 + node->need_count) > SEARCH_BUDGET) return true;
      for (size_t i = 0; i < node->need_count; i++) {
        uint32_t needed = root_of(u, node->needs[i].node);
        if (needed == from && at) return true;
        if (needed == from || u->clusters[needed].seen_by == u->search) continue;
        u->clusters[needed].seen_by = u->search;
        u->queue[count++] = needed;
      }
    }
  return false;
}

static bool try_merge(cutter *u, uint32_t source, uint32_t reader) {
  const tn_candidate *nodes = u->c->nodes;
  if (!nodes[source].rule) return false;
  uint32_t from = root_of(u, source), to = root_of(u, reader);
  int64_t ours = u->clusters[from].max_batch, theirs = u->clusters[to].max_batch;
  if (from == to || (ours && theirs && ours != theirs) || has_detour(u, from, to)) return false;
  u->clusters[from].max_batch = TN_MAX(ours, theirs);
  u->clusters[to].parent = from;
  u->clusters[u->clusters[from].last].next = to;
  u->clusters[from].last = u->clusters[to].last;
  return true;
}

/* A merge can remove the detour that stood in the way of another, so the passes go on until one makes none. */
static void merge_all(cutter *u) {
  const tn_converter *c = u->c;
  for (bool merged = true; merged && u->steps <= SEARCH_BUDGET;) {
    merged = false;
    for (uint32_t i = 0; i < c->flat->nodes.count; i++)
      for (size_t k = 0; c->nodes[i].rule && k < c->nodes[i].data_need_count; k++)
        merged |= try_merge(u, c->nodes[i].needs[k].node, i);
  }
}

static bool is_identity(const tn_candidate *node) { return node->rule->family == TN_FAMILY_IDENTITY; }

static tn_status judge_cluster(const cutter *u, uint32_t root, const char **reason) {
  tn_converter *c = u->c;
  size_t count = 0;
  bool has_input = false, has_shapes = true, computes = false;
  for (uint32_t member = root; member != TN_NOWHERE; member = u->clusters[member].next) {
    const tn_candidate *node = &c->nodes[member];
    count += !is_identity(node);
    computes |= !is_identity(node) && node->rule->family != TN_FAMILY_RESHAPE;
    for (size_t i = 0; i < node->data_need_count; i++) {
      if (root_of(u, node->needs[i].node) == root) continue;
      tn_shape shape = tn_graph_value(c->flat, node->needs[i])->shape;
      if (c->options.has_implicit_batch && shape.rank > 0) shape = (tn_shape){shape.rank - 1, shape.dims + 1};
      has_input = true;
      has_shapes &= tn_shape_is_known(shape);
    }
  }
  if (count < c->options.min_nodes) {
    *reason = tn_arena_printf(c->s, &c->arena, "its segment has %zu node%s, and an engine needs %zu", count,
                              count == 1 ? "" : "s", c->options.min_nodes);
    return *reason ? TN_OK : tn_failure(c->s);
  }
  if (!computes || !has_input) *reason = "its segment computes nothing from an input";
  if (c->options.is_static && !has_shapes && !c->options.sample_count)
    *reason = "a static engine needs samples, or inputs of known shapes";
  return TN_OK;
}

static tn_status make_segments(const cutter *u) {
  tn_converter *c = u->c;
  for (uint32_t i = 0; i < c->flat->nodes.count; i++) {
    if (!c->nodes[i].rule || c->nodes[i].segment != TN_NOWHERE) continue;
    uint32_t root = root_of(u, i);
    const char *reason = NULL;
    TN_TRY(judge_cluster(u, root, &reason));
    if (!reason) TN_TRY(TN_PUSH(c->s, &c->segments, (tn_segment){.first = TN_NOWHERE}));
    for (uint32_t member = root; member != TN_NOWHERE; member = u->clusters[member].next) {
      tn_candidate *node = &c->nodes[member];
      node->max_batch = u->clusters[root].max_batch ? u->clusters[root].max_batch : c->usual_batch;
      if (!reason) node->segment = (uint32_t)c->segments.count - 1;
      if (reason && !is_identity(node)) node->reason = reason;
      if (reason) node->rule = NULL;
    }
  }
  for (uint32_t i = (uint32_t)c->flat->nodes.count; i-- > 0;) {
    tn_candidate *node = &c->nodes[i];
    if (!node->rule) continue;
    tn_segment *segment = &c->segments.items[node->segment];
    node->next_member = segment->first;
    segment->first = i;
    segment->node_count++;
    segment->has_product |= node->rule->family == TN_FAMILY_PRODUCT;
  }
  return TN_OK;
}

static void mark_outside_reads(const tn_converter *c) {
  for (size_t i = 0; i < c->flat->outputs.count; i++)
    tn_observed_at(c, c->flat->outputs.items[i].edge)->is_read_outside = true;
  for (uint32_t i = 0; i < c->flat->nodes.count; i++) {
    const tn_candidate *self = &c->nodes[i];
    const tn_node *node = tn_flat_node(c, i);
    const tn_edge *reads = self->rule ? self->needs : node->inputs;
    for (size_t k = 0; self->is_live && k < (self->rule ? self->data_need_count : node->input_count); k++)
      if (c->nodes[reads[k].node].segment != self->segment) tn_observed_at(c, reads[k])->is_read_outside = true;
  }
}

static tn_status list_boundary(tn_converter *c, uint32_t number, uint32_t *listed_by) {
  tn_segment *segment = &c->segments.items[number];
  size_t most_inputs = 0;
  for (uint32_t i = segment->first; i != TN_NOWHERE; i = c->nodes[i].next_member)
    most_inputs += c->nodes[i].data_need_count;
  segment->inputs = tn_arena_allocate(c->s, &c->arena, most_inputs, sizeof(tn_edge));
  segment->outputs = tn_arena_allocate(c->s, &c->arena, segment->node_count, sizeof(tn_edge));
  if (!segment->inputs || !segment->outputs) return tn_failure(c->s);
  for (uint32_t i = segment->first; i != TN_NOWHERE; i = c->nodes[i].next_member) {
    const tn_candidate *node = &c->nodes[i];
    for (const tn_edge *edge = node->needs; edge < node->needs + node->data_need_count; edge++) {
      uint32_t *lister = &listed_by[tn_observed_at(c, *edge) - c->values];
      if (c->nodes[edge->node].segment == number || *lister == number + 1) continue;
      *lister = number + 1;
      segment->inputs[segment->input_count++] = *edge;
    }
    /* A segment that only control edges lead out of still needs an output. */
    if (c->values[node->first_value].is_read_outside || (node->next_member == TN_NOWHERE && !segment->output_count))
      segment->outputs[segment->output_count++] = (tn_edge){i, 0};
  }
  return TN_OK;
}

tn_status tn_converter_segment(tn_converter *c) {
  size_t count = c->flat->nodes.count;
  cutter u = {.c = c,
              .clusters = tn_arena_allocate(c->s, &c->arena, count, sizeof *u.clusters),
              .queue = tn_arena_allocate(c->s, &c->arena, count, sizeof *u.queue)};
  uint32_t *listed_by = tn_arena_zeroed(c->s, &c->arena, c->value_count, sizeof *listed_by);
  if (!u.clusters || !u.queue || !listed_by) return tn_failure(c->s);
  for (uint32_t i = 0, last_effect = TN_NOWHERE; i < count; i++) {
    u.clusters[i] = (cluster){.parent = i, .next = TN_NOWHERE, .last = i, .max_batch = c->nodes[i].max_batch};
    c->nodes[i].segment = TN_NOWHERE;
    TN_TRY(list_needs(c, i, last_effect));
    if (tn_flat_node(c, i)->is_stateful) last_effect = i;
  }
  mark_live(c, false);
  for (uint32_t i = 0; i < count; i++)
    if (!c->nodes[i].is_live) c->nodes[i].rule = NULL;
  merge_all(&u);
  TN_TRY(make_segments(&u));
  mark_live(c, true);
  mark_outside_reads(c);
  for (uint32_t i = 0; i < c->segments.count; i++) TN_TRY(list_boundary(c, i, listed_by));
  return TN_OK;
}
