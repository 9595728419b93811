/* Which nodes make up each If and While, and an order for the nodes of each body. */
#include "formats/model/flow.h"

tn_status tn_flow_refuse(const tn_flow *f, uint32_t number, const char *fault) {
  const tn_source_node *node = &f->reading.sheet->nodes[number];
  return tn_fail(f->reading.s, TN_INVALID_ARGUMENT, "node '%s' (%s) is part of a malformed loop or condition: %s",
                 node->name, node->op_type, fault);
}

void tn_flow_free(const tn_context *context, tn_flow *f) {
  for (size_t i = 0; i < f->constructs.count; i++) {
    tn_construct *c = &f->constructs.items[i];
    void *arrays[] = {c->units.items, c->closers.items, c->variables.items, c->needs.items};
    for (size_t k = 0; k < TN_COUNT_OF(arrays); k++) tn_free(context, arrays[k]);
  }
  void *arrays[] = {f->nodes, f->regions.items, f->constructs.items, f->marks};
  for (size_t i = 0; i < TN_COUNT_OF(arrays); i++) tn_free(context, arrays[i]);
  tn_table_free(context, &f->region_table);
}

static uint32_t depth_of(const tn_flow *f, uint32_t region) { return f->regions.items[region].depth; }
static bool is_closer(const tn_flow_node *n) { return n->inner && n->op != TN_FLOW_ENTER; }

/* The innermost region whose construct a node is part of. */
static uint32_t innermost(const tn_flow_node *n) { return is_closer(n) ? n->inner : n->home; }

/* Whether a node needs what a link of its own reads. */
static bool is_followed(const tn_flow *f, const tn_flow_node *n, const tn_link *link) {
  if (!tn_flow_is_linked(f, link) || f->nodes[link->node].home == TN_DEAD) return false;
  uint32_t region = innermost(n), from = tn_flow_region_at(f, f->nodes[link->node].home, depth_of(f, region));
  if (is_closer(n) && link->is_control && depth_of(f, from) == depth_of(f, region))
    return tn_flow_are_siblings(f, from, region);
  /* A Merge or a ControlTrigger may wait for a node in some branch, which then runs for its own sake. */
  return is_closer(n) || from == f->nodes[link->node].home;
}

/* The Exit of a loop that never turns reads the Enter itself. */
static const tn_link *link_at(const tn_flow *f, uint32_t number, uint32_t i) {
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

static tn_status note_member(tn_flow *f, uint32_t number, uint32_t depth, tn_construct *c) {
  tn_scope *s = f->reading.s;
  const tn_flow_node *n = &f->nodes[number];
  if (!tn_flow_are_siblings(f, tn_flow_region_at(f, innermost(n), depth), c->region))
    return tn_flow_refuse(f, number, "it joins the insides of different conditions or loops");
  for (uint32_t i = 0; i < f->reading.sheet->nodes[number].link_count; i++) {
    const tn_link *link = link_at(f, number, i);
    if (is_followed(f, n, link) && depth_of(f, f->nodes[link->node].home) == depth - 1)
      TN_TRY(TN_PUSH(s, &c->needs, link));
  }
  if (depth_of(f, innermost(n)) > depth) return TN_OK;
  if (is_closer(n)) return TN_PUSH(s, &c->closers, number);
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
      const tn_link *link = link_at(f, number, k);
      if (is_followed(f, &f->nodes[number], link) && depth_of(f, f->nodes[link->node].home) >= depth)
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
      if (!is_closer(n)) TN_TRY(TN_PUSH(s, &f->constructs.items[n->construct].units, number));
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
  for (size_t i = 0; i < order->count; i++) {
    const tn_flow_node *n = &f->nodes[order->items[i]];
    if (n->home != TN_DEAD) TN_TRY(TN_PUSH(s, members, order->items[i]));
    if (n->home != TN_DEAD && n->next && f->nodes[n->next->node].guard != n->guard && f->nodes[n->next->node].guard)
      return tn_flow_refuse(f, n->next->node, "it is not in the loop of its Merge, or is in a branch of it");
  }
  for (uint32_t depth = 1; members->count; depth++) TN_TRY(divide(f, members, depth, groups));
  f->marks = tn_allocate_zeroed(s, f->reading.sheet->node_count + f->constructs.count, sizeof *f->marks);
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

typedef struct step {
  uint32_t unit, links_taken;
} step;

typedef struct ordering {
  tn_flow *flow;
  uint32_t region, open, done; /* the last two are marks */
  TN_VECTOR(step) stack;
} ordering;

static const tn_construct *construct_of(const tn_flow *f, uint32_t unit) {
  size_t node_count = f->reading.sheet->node_count;
  return unit < node_count ? NULL : &f->constructs.items[unit - node_count];
}

/* The next link that a unit needs, or NULL. Within a turn, a loop's variables and its condition are given. */
static const tn_link *take_link(const tn_flow *f, step *at) {
  const tn_construct *c = construct_of(f, at->unit);
  if (c) return at->links_taken < c->needs.count ? c->needs.items[at->links_taken++] : NULL;
  const tn_source_node *node = &f->reading.sheet->nodes[at->unit];
  const tn_flow_node *n = &f->nodes[at->unit];
  while (!n->next && at->links_taken < node->link_count) {
    uint32_t i = (node->input_count + at->links_taken++) % node->link_count; /* controls first, as in the walk */
    const tn_link *link = link_at(f, at->unit, i);
    if (is_followed(f, n, link) && !(n->is_loop_switch && i == 1)) return link;
  }
  return NULL;
}

static tn_status open_unit(ordering *o, uint32_t unit) {
  tn_flow *f = o->flow;
  const tn_construct *c = construct_of(f, unit);
  if ((c ? f->regions.items[c->region].parent : f->nodes[unit].home) != o->region) return TN_OK;
  if (!c && is_closer(&f->nodes[unit]))
    return open_unit(o, (uint32_t)f->reading.sheet->node_count + f->nodes[unit].construct);
  if (f->marks[unit] == o->done) return TN_OK;
  if (f->marks[unit] == o->open)
    return tn_flow_refuse(f, c ? c->first : unit, "the loop or condition needs one of its own results");
  f->marks[unit] = o->open;
  return TN_PUSH(f->reading.s, &o->stack, (step){unit, 0});
}

static tn_status order_from(ordering *o, uint32_t root, tn_order *units) {
  TN_TRY(open_unit(o, root));
  while (o->stack.count) {
    step *top = &o->stack.items[o->stack.count - 1];
    const tn_link *link = take_link(o->flow, top);
    if (link) {
      TN_TRY(open_unit(o, link->node));
      continue;
    }
    o->flow->marks[top->unit] = o->done;
    o->stack.count--;
    TN_TRY(TN_PUSH(o->flow->reading.s, units, top->unit));
  }
  return TN_OK;
}

tn_status tn_flow_order(tn_flow *f, uint32_t region, const tn_order *roots, tn_order *units) {
  ordering o = {.flow = f, .region = region, .open = f->last_mark + 1, .done = f->last_mark + 2};
  f->last_mark = o.done;
  tn_status status = TN_OK;
  for (size_t i = 0; status == TN_OK && i < roots->count; i++) status = order_from(&o, roots->items[i], units);
  tn_free(f->reading.s->context, o.stack.items);
  return status;
}

tn_status tn_flow_order_turn(tn_flow *f, const tn_construct *loop, tn_order *condition, tn_order *body) {
  tn_scope *s = f->reading.s;
  if (loop->condition == TN_NO_NODE) return tn_flow_refuse(f, loop->variables.items[0], "its loop has no LoopCond");
  TN_TRY(tn_flow_order(f, loop->region, &(tn_order){(uint32_t[]){loop->condition}, 1, 1}, condition));
  tn_order rest = {0};
  TN_TRY(TN_MAKE_ROOM(s, &rest, loop->units.count));
  for (size_t i = 0; i < loop->units.count; i++)
    if (f->marks[loop->units.items[i]] != f->last_mark) rest.items[rest.count++] = loop->units.items[i];
  tn_status status = tn_flow_order(f, loop->region, &rest, body);
  tn_free(s->context, rest.items);
  /* What the condition computes and the body reads is computed twice, which only an effect would show. */
  for (size_t i = 0; status == TN_OK && i < condition->count; i++) {
    uint32_t unit = condition->items[i];
    const tn_source_node *node = construct_of(f, unit) ? NULL : &f->reading.sheet->nodes[unit];
    if (node && f->marks[unit] == f->last_mark && tn_source_has_effect(&f->reading, node) &&
        !tn_source_is(node, "Assert"))
      status =
          tn_fail(s, TN_UNSUPPORTED, "node '%s' (%s) has an effect, and both a loop's condition and its body read it",
                  node->name, node->op_type);
  }
  return status;
}
