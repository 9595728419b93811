/* An order for the units of each raised body. */
#include "formats/model/flow.h"

typedef struct step {
  uint32_t unit, links_taken;
} step;

typedef struct ordering {
  tn_flow *flow;
  uint32_t region, open, done; /* the last two are marks */
  TN_VECTOR(step) stack;
} ordering;

static tn_construct *construct_of(const tn_flow *f, uint32_t unit) {
  size_t node_count = f->reading.sheet->node_count;
  return unit < node_count ? NULL : &f->constructs.items[unit - node_count];
}

static bool has_effect(const tn_flow *f, uint32_t unit) {
  return construct_of(f, unit) ? construct_of(f, unit)->has_effect : tn_flow_has_effect(f, unit);
}

static uint32_t node_in(const tn_flow *f, uint32_t unit) {
  return construct_of(f, unit) ? construct_of(f, unit)->first : unit;
}

static tn_status refuse_repeat(const tn_flow *f, uint32_t unit, const char *readers) {
  const tn_source_node *node = &f->reading.sheet->nodes[node_in(f, unit)];
  return tn_fail(f->reading.s, TN_UNSUPPORTED, "node '%s' (%s) has an effect, so it cannot be shared by %s", node->name,
                 node->op_type, readers);
}

/* The next link that a unit needs, or NULL. Within a turn, a loop's variables and its condition are given. */
static const tn_link *take_link(const tn_flow *f, step *at) {
  const tn_construct *c = construct_of(f, at->unit);
  if (c) return at->links_taken < c->needs.count ? c->needs.items[at->links_taken++] : NULL;
  const tn_source_node *node = &f->reading.sheet->nodes[at->unit];
  const tn_flow_node *n = &f->nodes[at->unit];
  while (!n->next && at->links_taken < node->link_count) {
    uint32_t i = (node->input_count + at->links_taken++) % node->link_count; /* controls first, as in the walk */
    const tn_link *link = tn_flow_link(f, at->unit, i);
    if (tn_flow_needs(f, n, link) && !(n->is_loop_switch && i == 1)) return link;
  }
  return NULL;
}

static uint32_t take_node(const tn_flow *f, step *at) {
  const tn_link *link = take_link(f, at);
  if (link) return link->node;
  const tn_construct *c = construct_of(f, at->unit);
  return c && at->links_taken - c->needs.count < c->parts.count ? c->parts.items[at->links_taken++ - c->needs.count]
                                                                : TN_NO_NODE;
}

static tn_status note_needs(const tn_flow *f, uint32_t unit, tn_construct *part) {
  uint32_t depth = f->regions.items[part->region].depth;
  step at = {unit, 0};
  for (const tn_link *link; (link = take_link(f, &at));)
    if (f->regions.items[f->nodes[link->node].home].depth < depth) TN_TRY(TN_PUSH(f->reading.s, &part->needs, link));
  return TN_OK;
}

/* Gives a part the units, on every side, that its one Merge needs. */
static tn_status fill_part(tn_flow *f, uint32_t merge, tn_construct *part) {
  TN_TRY(TN_PUSH(f->reading.s, &part->closers, merge));
  step at = {merge, 0};
  tn_order roots = {0};
  tn_status status = TN_OK;
  for (const tn_link *link; status == TN_OK && (link = take_link(f, &at));)
    status = TN_PUSH(f->reading.s, &roots, link->node);
  for (uint32_t side = 0, branch; status == TN_OK && side < f->regions.items[part->region].side_count; side++) {
    status = tn_flow_side(f, part->region, side, &branch);
    if (status == TN_OK) status = tn_flow_order(f, branch, &roots, &part->units);
  }
  tn_free(f->reading.s->context, roots.items);
  TN_TRY(status);
  f->part_units += part->units.count;
  if (f->part_units > f->reading.s->context->options.max_nodes)
    return tn_fail(f->reading.s, TN_LIMIT_EXCEEDED,
                   "with its conditions raised, the graph passes %zu nodes (max_nodes)",
                   f->reading.s->context->options.max_nodes);
  for (size_t i = 0; i < part->units.count; i++) {
    uint32_t unit = part->units.items[i];
    TN_TRY(note_needs(f, unit, part));
    if (!has_effect(f, unit)) continue;
    if (f->marks[unit].is_claimed) return refuse_repeat(f, unit, "conditions that need each other's results");
    f->marks[unit].is_claimed = part->has_effect = true;
  }
  return note_needs(f, merge, part);
}

/* Conditions on one predicate may share nodes, after Grappler or in a gradient, though one needs the other's result.
 * Then each Merge gets an If of its own, which computes the shared nodes again. The whole keeps any other effects. */
static tn_status split(tn_flow *f, tn_construct *whole) {
  whole->parts = whole->closers;
  whole->closers = (tn_order){0};
  for (size_t i = 0; i < whole->parts.count; i++) {
    uint32_t merge = whole->parts.items[i];
    f->nodes[merge].construct = (uint32_t)f->constructs.count;
    tn_construct *part = &f->constructs.items[f->constructs.count++];
    *part = (tn_construct){whole->region, merge, .condition = TN_NO_NODE};
    TN_TRY(fill_part(f, merge, part));
  }
  size_t kept = 0;
  for (size_t i = 0; i < whole->units.count; i++) {
    uint32_t unit = whole->units.items[i];
    const tn_construct *inner = construct_of(f, unit);
    bool is_assertion = !inner && tn_source_is(&f->reading.sheet->nodes[unit], "Assert");
    if ((has_effect(f, unit) || is_assertion) && !f->marks[unit].is_claimed) whole->units.items[kept++] = unit;
  }
  whole->units.count = kept;
  whole->has_effect &= kept > 0;
  return TN_OK;
}

/* Splits a condition on the cycle that ends at an open unit, and goes back to before that was opened. */
static tn_status break_cycle(ordering *o, uint32_t unit) {
  tn_flow *f = o->flow;
  for (uint32_t top = TN_NO_NODE; top != unit && o->stack.count;) {
    top = o->stack.items[--o->stack.count].unit;
    f->marks[top].order = 0;
    tn_construct *c = construct_of(f, top);
    if (!c || c->closers.count < 2 || !f->regions.items[c->region].predicate) continue;
    if (o->stack.count) o->stack.items[o->stack.count - 1].links_taken--;
    TN_TRY(tn_scope_poll(f->reading.s));
    return split(f, c);
  }
  return tn_flow_refuse(f, node_in(f, unit), "the loop or condition needs one of its own results");
}

static tn_status open_unit(ordering *o, uint32_t unit) {
  tn_flow *f = o->flow;
  const tn_construct *c = construct_of(f, unit);
  if ((c ? f->regions.items[c->region].parent : f->nodes[unit].home) != o->region) return TN_OK;
  if (!c && tn_flow_closes(&f->nodes[unit]))
    return open_unit(o, (uint32_t)f->reading.sheet->node_count + f->nodes[unit].construct);
  if (f->marks[unit].order == o->done) return TN_OK;
  if (f->marks[unit].order == o->open) return break_cycle(o, unit);
  f->marks[unit].order = o->open;
  return TN_PUSH(f->reading.s, &o->stack, (step){unit, 0});
}

static tn_status order_from(ordering *o, uint32_t root, tn_order *units) {
  for (;;) {
    /* The root is opened again if it has been split. */
    if (!o->stack.count) TN_TRY(open_unit(o, root));
    if (!o->stack.count) return TN_OK;
    step *top = &o->stack.items[o->stack.count - 1];
    uint32_t node = take_node(o->flow, top);
    if (node != TN_NO_NODE) {
      TN_TRY(open_unit(o, node));
      continue;
    }
    o->flow->marks[top->unit].order = o->done;
    o->stack.count--;
    TN_TRY(TN_PUSH(o->flow->reading.s, units, top->unit));
  }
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
  for (size_t i = 0; i < loop->variables.count; i++) {
    uint32_t next = f->nodes[loop->variables.items[i]].next->node;
    /* One that reads a feed is in no region. */
    if (f->nodes[next].guard && f->nodes[next].guard != loop->region)
      return tn_flow_refuse(f, next, "it does not get a value on every turn of its Merge's loop");
  }
  uint32_t in_condition = f->last_mark + 2;
  TN_TRY(tn_flow_order(f, loop->region, &(tn_order){(uint32_t[]){loop->condition}, 1, 1}, condition));
  tn_order rest = {0};
  TN_TRY(TN_MAKE_ROOM(s, &rest, loop->units.count));
  for (size_t i = 0; i < loop->units.count; i++)
    if (f->marks[loop->units.items[i]].order != in_condition) rest.items[rest.count++] = loop->units.items[i];
  tn_status status = tn_flow_order(f, loop->region, &rest, body);
  tn_free(s->context, rest.items);
  /* What the condition computes and the body reads is computed twice. */
  for (size_t i = 0; status == TN_OK && i < condition->count; i++)
    if (f->marks[condition->items[i]].order != in_condition && has_effect(f, condition->items[i]))
      status = refuse_repeat(f, condition->items[i], "a loop's condition and its body");
  return status;
}
