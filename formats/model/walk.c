/* Finding the nodes that are needed, and an order for them. */
#include "formats/model/model.h"
#include <string.h>

enum { IS_OPEN = 1, IS_DONE = 2, IS_FED = 4, IS_BYPASSED = 8, MOST_NAMES_IN_CYCLE = 8 };

typedef struct step {
  uint32_t node, links_taken;
} step;

typedef struct walk {
  const tn_reading *reading;
  const tn_cut *cut;
  tn_order *order;
  uint8_t *marks;
  step *stack;
  size_t depth;
  tn_order postponed;
} walk;

uint32_t tn_cut_find_feed(const tn_cut *cut, uint32_t node, uint32_t output) {
  for (uint32_t i = cut ? (uint32_t)cut->feeds.count : 0; i-- > 0;)
    if (cut->feeds.items[i].node == node && cut->feeds.items[i].output == output) return i;
  return TN_NO_NODE;
}

void tn_cut_free(const tn_context *context, tn_cut *cut) {
  tn_free(context, cut->feeds.items);
  tn_free(context, cut->fetches.items);
  tn_free(context, cut->targets.items);
}

static tn_status refuse_cycle(const walk *w, uint32_t node) {
  const tn_source_node *nodes = w->reading->sheet->nodes;
  size_t first = 0;
  while (w->stack[first].node != node) first++;
  tn_text text = {.context = w->reading->s->context};
  for (size_t i = first; i < w->depth && i < first + MOST_NAMES_IN_CYCLE; i++)
    tn_text_printf(&text, "'%s' <- ", nodes[w->stack[i].node].name);
  tn_fail(w->reading->s, TN_INVALID_ARGUMENT, "the nodes form a cycle: %s%s'%s'", tn_text_string(&text),
          w->depth - first > MOST_NAMES_IN_CYCLE ? "... <- " : "", nodes[node].name);
  tn_status status = tn_text_status(w->reading->s, &text);
  tn_text_free(&text);
  return status != TN_OK ? status : TN_INVALID_ARGUMENT;
}

static tn_status refuse_dangling(const walk *w, const tn_link *link) {
  const tn_sheet *sheet = w->reading->sheet;
  tn_near near = {.wrong = link->text + (link->text[0] == '^')};
  for (size_t i = 0; i < sheet->node_count; i++)
    if (i != link->reader) tn_near_offer(&near, sheet->nodes[i].name);
  if (link->reader == TN_NO_NODE)
    return tn_fail(w->reading->s, TN_NOT_FOUND, "the result '%s' is dangling: there is no such node%s", link->text,
                   tn_near_text(&near));
  return tn_fail(w->reading->s, TN_NOT_FOUND, "node '%s' has the dangling input '%s': there is no such node%s",
                 sheet->nodes[link->reader].name, link->text, tn_near_text(&near));
}

static bool is_cut_off(const walk *w, uint32_t node, uint32_t output, bool is_control) {
  if (is_control && w->marks[node] & IS_BYPASSED) return true;
  if (!(w->marks[node] & IS_FED)) return false;
  /* A node whose output is fed still runs for whatever waits on it, unless all it does is to take an input. */
  const tn_source_node *fed = &w->reading->sheet->nodes[node];
  if (tn_source_is_placeholder(fed) || tn_source_is(fed, "PlaceholderWithDefault")) return true;

  return !is_control && tn_cut_find_feed(w->cut, node, output) != TN_NO_NODE;
}

static void open_node(walk *w, uint32_t node) {
  w->marks[node] |= IS_OPEN;
  w->stack[w->depth++] = (step){node, 0};
}

/* The back edge of a first-generation loop is no cycle, and is followed once all else has been. */
static bool is_back_edge(const tn_sheet *sheet, const tn_link *link) {
  return !link->is_control && link->node != TN_NO_NODE &&
         tn_source_flow_op(&sheet->nodes[link->reader]) == TN_FLOW_MERGE &&
         tn_source_flow_op(&sheet->nodes[link->node]) == TN_FLOW_NEXT;
}

/* A variable saved with its first value has controls only so that TensorFlow initializes it. */
static uint32_t links_to_follow(const tn_source_node *node) {
  bool is_leaf = node->asset_path || (tn_source_is(node, "VarHandleOp") && tn_source_attr(node, TN_ATTR_INITIAL_VALUE));
  return is_leaf ? 0 : node->link_count;
}

static tn_status reach(walk *w, uint32_t root) {
  if (w->marks[root] & IS_DONE) return TN_OK;
  for (open_node(w, root); w->depth > 0;) {
    step *top = &w->stack[w->depth - 1];
    const tn_source_node *node = &w->reading->sheet->nodes[top->node];
    if (top->links_taken == (top->links_taken ? node->link_count : links_to_follow(node))) {
      w->marks[top->node] |= IS_DONE;
      w->depth--;
      TN_TRY(TN_PUSH(w->reading->s, w->order, top->node));
      continue;
    }
    /* Controls come first, so that a variable is read as late as it can be. */
    const tn_link *link = &node->links[(node->input_count + top->links_taken++) % node->link_count];
    if (link->node == TN_NO_NODE) return refuse_dangling(w, link);
    if (w->marks[link->node] & IS_DONE || is_cut_off(w, link->node, link->index, link->is_control)) continue;
    if (is_back_edge(w->reading->sheet, link)) {
      TN_TRY(TN_PUSH(w->reading->s, &w->postponed, link->node));
      continue;
    }
    if (w->marks[link->node] & IS_OPEN) return refuse_cycle(w, link->node);
    open_node(w, link->node);
  }
  return TN_OK;
}

static void bypass(walk *w, uint32_t number) {
  const tn_source_node *node = number == TN_NO_NODE ? NULL : &w->reading->sheet->nodes[number];
  if (!node || !node->original || !node->original_sheet->signature || w->marks[number] & IS_BYPASSED) return;
  w->marks[number] |= IS_BYPASSED;
  w->stack[w->depth++].node = number;
}

/* In a function, whatever has an effect is waited on. A feed there would never cut off what produces it, unless those
 * nodes ran only where their values are read. */
static void bypass_producers(walk *w, uint32_t fed) {
  for (bypass(w, fed); w->depth > 0;) {
    const tn_source_node *node = &w->reading->sheet->nodes[w->stack[--w->depth].node];
    for (size_t i = 0; i < node->input_count; i++) bypass(w, node->links[i].node);
  }
}

static tn_status walk_cut(walk *w) {
  const tn_cut *cut = w->cut;
  for (size_t i = 0; i < cut->feeds.count; i++) {
    w->marks[cut->feeds.items[i].node] |= IS_FED;
    bypass_producers(w, cut->feeds.items[i].node);
  }
  for (size_t i = 0; i < cut->targets.count; i++)
    if (!is_cut_off(w, cut->targets.items[i].node, 0, true)) TN_TRY(reach(w, cut->targets.items[i].node));
  for (const tn_tap *tap = cut->fetches.items; tap && tap < cut->fetches.items + cut->fetches.count; tap++)
    if (!is_cut_off(w, tap->node, tap->output, false)) TN_TRY(reach(w, tap->node));
  return TN_OK;
}

bool tn_source_has_effect(const tn_reading *reading, const tn_source_node *node) {
  for (const tn_link *link = node->readers; link; link = link->next)
    if (link->reader == TN_NO_NODE && link->is_control) return true;
  const tn_op *op;
  switch (tn_source_kind(reading->s->context, reading->source, node, &op)) {
  case TN_NODE_ARGUMENT:
  case TN_NODE_REFERENCE: return true;
  case TN_NODE_HOST: return !tn_source_is(node, "PyFuncStateless");
  case TN_NODE_REGISTERED:
    if (op->def.flags & TN_OP_EFFECT_OF_BODIES)
      return strncmp(node->op_type, "Stateless", strlen("Stateless")) != 0 && !tn_source_is(node, "PartitionedCall");
    return op->def.flags & TN_OP_STATEFUL && !tn_source_is(node, "ReadVariableOp");
  default: return false;
  }
}

static tn_status walk_function(walk *w) {
  const tn_sheet *sheet = w->reading->sheet;
  for (uint32_t i = 0; i < sheet->node_count; i++)
    if (tn_source_has_effect(w->reading, &sheet->nodes[i])) TN_TRY(reach(w, i));
  for (size_t i = 0; i < sheet->result_count; i++)
    TN_TRY(sheet->results[i].node == TN_NO_NODE ? refuse_dangling(w, &sheet->results[i])
                                                : reach(w, sheet->results[i].node));
  return TN_OK;
}

tn_status tn_walk(const tn_reading *reading, const tn_cut *cut, tn_order *order) {
  tn_scope *s = reading->s;
  walk w = {.reading = reading, .cut = cut, .order = order};
  w.marks = tn_allocate_zeroed(s, reading->sheet->node_count, sizeof *w.marks);
  w.stack = w.marks ? tn_allocate(s, reading->sheet->node_count, sizeof *w.stack) : NULL;
  tn_status status = w.stack ? TN_OK : tn_failure(s);
  if (status == TN_OK) status = cut ? walk_cut(&w) : walk_function(&w);
  for (size_t i = 0; status == TN_OK && i < w.postponed.count; i++) status = reach(&w, w.postponed.items[i]);
  tn_free(s->context, w.postponed.items);
  tn_free(s->context, w.marks);
  tn_free(s->context, w.stack);
  return status == TN_OK || cut ? status : tn_fail_within(s, "function '%s'", reading->sheet->name);
}
