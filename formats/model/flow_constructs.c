/* Which nodes make up each If and While. */
#include "formats/model/flow.h"

tn_status tn_flow_refuse(const tn_flow *f, uint32_t number, const char *fault) {
  const tn_source_node *node = &f->reading.sheet->nodes[number];
  return tn_fail(f->reading.s, TN_INVALID_ARGUMENT, "node '%s' (%s) is part of a malformed loop or condition: %s",
                 node->name, node->op_type, fault);
}

void tn_flow_free(const tn_context *context, tn_flow *f) {
  for (size_t i = 0; i < f->constructs.count; i++) {
    tn_construct *c = &f->constructs.items[i];
    void *arrays[] = {c->units.items, c->closers.items, c->variables.items, c->parts.items, c->needs.items};
    for (size_t k = 0; k < TN_COUNT_OF(arrays); k++) tn_free(context, arrays[k]);
  }
  void *arrays[] = {f->nodes, f->regions.items, f->constructs.items, f->marks};
  for (size_t i = 0; i < TN_COUNT_OF(arrays); i++) tn_free(context, arrays[i]);
  tn_table_free(context, &f->region_table);
}

static uint32_t depth_of(const tn_flow *f, uint32_t region) { return f->regions.items[region].depth; }

/* The innermost region whose construct a node is part of. */
static uint32_t innermost(const tn_flow_node *n) { return tn_flow_closes(n) ? n->inner : n->home; }

bool tn_flow_needs(const tn_flow *f, const tn_flow_node *n, const tn_link *link) {
  if (!tn_flow_is_linked(f, link) || f->nodes[link->node].home == TN_DEAD) return false;
  uint32_t region = innermost(n), from = tn_flow_region_at(f, f->nodes[link->node].home, depth_of(f, region));
  if (tn_flow_closes(n) && link->is_control && depth_of(f, from) == depth_of(f, region))
    return tn_flow_are_siblings(f, from, region);
  /* A Merge or a ControlTrigger may wait for a node in some branch, which then runs for its own sake. */
  return tn_flow_closes(n) || from == f->nodes[link->node].home;
}

const tn_link *tn_flow_link(const tn_flow *f, uint32_t number, uint32_t i) {
  const tn_flow_node *n = &f->nodes[number];
  return n->op == TN_FLOW_EXIT && !n->inner && i == 0 ? n->passed : &f->reading.sheet->nodes[number].links[i];
}

/* Disjoint sets of nodes. */
typedef struct group {
  uint32_t leader, size, construct;
} group;

static group *group_of(group *groups, uint32_t node) {
  while (groups[node].leader != node) node = groups[node].leader = groups[groups[node].leader].leader;
  return &groups[node];
}

static void unite(group *a, group *b) {
  if (a == b) return;
  group *larger = a->size < b->size ? b : a;
  larger->size = a->size + b->size;
  a->leader = b->leader = larger->leader;
}

bool tn_flow_has_effect(const tn_flow *f, uint32_t number) {
  const tn_source_node *node = &f->reading.sheet->nodes[number];
  return !tn_source_is(node, "Assert") && tn_source_has_effect(&f->reading, node);
}

static tn_status note_member(tn_flow *f, uint32_t number, uint32_t depth, tn_construct *c) {
  tn_scope *s = f->reading.s;
  const tn_flow_node *n = &f->nodes[number];
  if (!tn_flow_are_siblings(f, tn_flow_region_at(f, innermost(n), depth), c->region))
    return tn_flow_refuse(f, number, "it joins the insides of different conditions or loops");
  for (uint32_t i = 0; i < f->reading.sheet->nodes[number].link_count; i++) {
    const tn_link *link = tn_flow_link(f, number, i);
    if (tn_flow_needs(f, n, link) && depth_of(f, f->nodes[link->node].home) < depth)
      TN_TRY(TN_PUSH(s, &c->needs, link));
  }
  c->has_effect |= tn_flow_has_effect(f, number);
  if (depth_of(f, innermost(n)) > depth) return TN_OK;
  if (tn_flow_closes(n)) return TN_PUSH(s, &c->closers, number);
  if (n->op == TN_FLOW_CONDITION && c->condition != TN_NO_NODE)
    return tn_flow_refuse(f, number, "its loop has another LoopCond");
  if (n->op == TN_FLOW_CONDITION) c->condition = number;
  return n->next ? TN_PUSH(s, &c->variables, number) : TN_OK;
}

static void group_members(const tn_flow *f, const tn_order *members, uint32_t depth, group *groups) {
  for (size_t i = 0; i < members->count; i++) groups[members->items[i]] = (group){members->items[i], 1, 0};
  for (size_t i = 0; i < members->count; i++) {
    uint32_t number = members->items[i];
    for (uint32_t k = 0; k < f->reading.sheet->nodes[number].link_count; k++) {
      const tn_link *link = tn_flow_link(f, number, k);
      if (tn_flow_needs(f, &f->nodes[number], link) && depth_of(f, f->nodes[link->node].home) >= depth)
        unite(group_of(groups, number), group_of(groups, link->node));
    }
  }
}

/* Divides the members of the constructs around that depth into their own units and the constructs at that depth, whose
 * members are then the ones left. */
static tn_status divide(tn_flow *f, tn_order *members, uint32_t depth, group *groups) {
  tn_scope *s = f->reading.s;
  group_members(f, members, depth, groups);
  size_t kept = 0;
  for (size_t i = 0; i < members->count; i++) {
    uint32_t number = members->items[i];
    tn_flow_node *n = &f->nodes[number];
    if (depth_of(f, innermost(n)) < depth) {
      if (!tn_flow_closes(n)) TN_TRY(TN_PUSH(s, &f->constructs.items[n->construct].units, number));
      continue;
    }
    group *g = group_of(groups, number);
    if (!g->construct) {
      g->construct = (uint32_t)f->constructs.count;
      tn_construct made = {tn_flow_region_at(f, innermost(n), depth), number, .condition = TN_NO_NODE};
      TN_TRY(TN_PUSH(s, &f->constructs, made));
      uint32_t unit = (uint32_t)f->reading.sheet->node_count + g->construct;
      TN_TRY(TN_PUSH(s, &f->constructs.items[n->construct].units, unit));
    }
    n->construct = g->construct;
    TN_TRY(note_member(f, number, depth, &f->constructs.items[g->construct]));
    members->items[kept++] = number;
  }
  members->count = kept;
  return TN_OK;
}

static tn_status find_constructs(tn_flow *f, const tn_order *order, tn_order *members, group *groups) {
  tn_scope *s = f->reading.s;
  TN_TRY(TN_PUSH(s, &f->constructs, (tn_construct){0}));
  for (size_t i = 0; i < order->count; i++)
    if (f->nodes[order->items[i]].home != TN_DEAD) TN_TRY(TN_PUSH(s, members, order->items[i]));
  for (uint32_t depth = 1; members->count; depth++) TN_TRY(divide(f, members, depth, groups));
  /* Ordering may give each closer a construct of its own, while others are being imported and must not move. */
  size_t closers = 0;
  for (size_t i = 0; i < f->constructs.count; i++) closers += f->constructs.items[i].closers.count;
  TN_TRY(TN_MAKE_ROOM(s, &f->constructs, closers));
  f->marks = tn_allocate_zeroed(s, f->reading.sheet->node_count + f->constructs.count + closers, sizeof *f->marks);
  return f->marks ? TN_OK : tn_failure(s);
}

tn_status tn_flow_raise(const tn_reading *reading, const tn_cut *cut, const tn_order *order, tn_flow *f) {
  TN_TRY(tn_flow_label(reading, cut, order, f));
  if (!f->nodes) return TN_OK;
  TN_TRY(tn_flow_check(f, order));
  tn_order members = {0};
  group *groups = tn_allocate(reading->s, reading->sheet->node_count, sizeof *groups);
  tn_status status = groups ? find_constructs(f, order, &members, groups) : tn_failure(reading->s);
  tn_free(reading->s->context, groups);
  tn_free(reading->s->context, members.items);
  return status;
}
