/* The region that each node of a first-generation branch or loop lives in. */
#include "formats/model/flow.h"

enum { MOST_SIDES = 1024 };

static const tn_region *region_of(const tn_flow *f, uint32_t region) { return &f->regions.items[region]; }
static uint32_t output_of(const tn_flow *f, const tn_link *link) { return tn_source_output_of(&f->reading, link); }

bool tn_flow_is_linked(const tn_flow *f, const tn_link *link) {
  if (link->node == TN_NO_NODE || !f->nodes[link->node].is_needed) return false;
  return link->is_control || !f->nodes[link->node].is_fed ||
         tn_cut_find_feed(f->cut, link->node, link->index) == TN_NO_NODE;
}

static const tn_link *origin_of(const tn_flow *f, const tn_link *link) {
  return tn_flow_is_linked(f, link) && f->nodes[link->node].origin ? f->nodes[link->node].origin : link;
}

static tn_flow_op op_at(const tn_flow *f, const tn_link *link) {
  return tn_flow_is_linked(f, link) ? f->nodes[link->node].op : TN_FLOW_NONE;
}

static bool is_same_predicate(const tn_flow *f, const tn_region *a, const tn_region *b) {
  return a->predicate && b->predicate && a->predicate->node == b->predicate->node && a->side_count == b->side_count &&
         output_of(f, a->predicate) == output_of(f, b->predicate);
}

bool tn_flow_are_siblings(const tn_flow *f, uint32_t a, uint32_t b) {
  return a == b ||
         (region_of(f, a)->parent == region_of(f, b)->parent && is_same_predicate(f, region_of(f, a), region_of(f, b)));
}

uint32_t tn_flow_region_at(const tn_flow *f, uint32_t region, uint32_t depth) {
  while (region_of(f, region)->depth > depth) region = region_of(f, region)->parent;
  return region;
}

static bool is_within(const tn_flow *f, uint32_t region, uint32_t outer) {
  return tn_flow_region_at(f, region, region_of(f, outer)->depth) == outer;
}

static bool is_loop(const tn_flow *f, uint32_t region) { return region && !region_of(f, region)->predicate; }

/* The innermost loop that holds a region or is it; or 0. */
static uint32_t loop_around(const tn_flow *f, uint32_t region) {
  while (region && !is_loop(f, region)) region = region_of(f, region)->parent;
  return region;
}

static bool is_same_region(const tn_flow *f, const tn_region *a, const tn_region *b) {
  if (a->predicate || b->predicate) return a->parent == b->parent && a->side == b->side && is_same_predicate(f, a, b);
  return a->frame.length == b->frame.length && !memcmp(a->frame.bytes, b->frame.bytes, a->frame.length);
}

static tn_status find_region(tn_flow *f, tn_region wanted, uint32_t *region) {
  tn_scope *s = f->reading.s;
  uint64_t hash = wanted.predicate ? tn_hash_mix(tn_hash_mix(wanted.parent, wanted.predicate->node),
                                                 (uint64_t)output_of(f, wanted.predicate) << 32 | wanted.side)
                                   : tn_hash_bytes(wanted.frame.bytes, wanted.frame.length);
  for (size_t cursor = 0; tn_table_next(&f->region_table, hash, &cursor, region);)
    if (is_same_region(f, region_of(f, *region), &wanted)) return TN_OK;
  wanted.depth = region_of(f, wanted.parent)->depth + 1;
  if (wanted.depth > (uint32_t)s->context->options.max_nesting)
    return tn_fail(s, TN_LIMIT_EXCEEDED, "branches and loops nest deeper than the limit of %d (max_nesting)",
                   s->context->options.max_nesting);
  *region = (uint32_t)f->regions.count;
  TN_TRY(TN_PUSH(s, &f->regions, wanted));
  return tn_table_add(s, &f->region_table, hash, *region);
}

tn_status tn_flow_side(tn_flow *f, uint32_t region, uint32_t side, uint32_t *branch) {
  tn_region wanted = *region_of(f, region);
  wanted.side = side;
  return find_region(f, wanted, branch);
}

/* Inside a branch, its own predicate is known. */
static tn_status enter_branch(tn_flow *f, tn_region branch, uint32_t *region) {
  *region = branch.parent;
  for (uint32_t at = branch.parent; at && at != TN_DEAD; at = region_of(f, at)->parent) {
    if (!is_same_predicate(f, region_of(f, at), &branch)) continue;
    if (region_of(f, at)->side != branch.side) *region = TN_DEAD;
    return TN_OK;
  }
  return *region == TN_DEAD ? TN_OK : find_region(f, branch, region);
}

tn_status tn_flow_guard(tn_flow *f, const tn_link *link, uint32_t *guard) {
  *guard = 0;
  if (!tn_flow_is_linked(f, link)) return TN_OK;
  const tn_flow_node *from = &f->nodes[link->node];
  *guard = from->op == TN_FLOW_ENTER && from->inner ? from->inner : from->guard;
  bool branches = from->op == TN_FLOW_SWITCH && from->passed && !from->is_loop_switch && !from->fault;
  if (!branches || link->is_control || *guard == TN_DEAD) return TN_OK;
  const tn_source_node *node = &f->reading.sheet->nodes[link->node];
  tn_region branch = {.parent = *guard,
                      .predicate = origin_of(f, &node->links[1]),
                      .side = output_of(f, link),
                      .side_count = (uint32_t)tn_source_output_count(&f->reading, link->node),
                      .is_case = tn_source_is(node, "_SwitchN")};
  if (branch.side >= branch.side_count)
    return tn_fail(f->reading.s, TN_NOT_FOUND, "there is no tensor '%s': node '%s' (%s) has %u outputs", link->text,
                   node->name, node->op_type, branch.side_count);
  if (!from->known_side) return enter_branch(f, branch, guard);
  if (from->known_side != branch.side + 1) *guard = TN_DEAD;
  return TN_OK;
}

/* Narrows a node's guard to where `other` lives too. */
static tn_status join(tn_flow *f, tn_flow_node *n, uint32_t other) {
  if (n->guard == TN_DEAD || (other != TN_DEAD && is_within(f, n->guard, other))) return TN_OK;
  if (other == TN_DEAD || is_within(f, other, n->guard)) {
    n->guard = other;
    return TN_OK;
  }
  if (is_loop(f, other)) {
    n->fault = "its inputs come from different loops";
    return TN_OK;
  }
  tn_region branch = *region_of(f, other);
  TN_TRY(join(f, n, branch.parent));
  branch.parent = n->guard;
  TN_TRY(enter_branch(f, branch, &n->guard));
  if (n->guard == TN_DEAD && !n->clash) n->clash = other;
  return TN_OK;
}

static tn_status label_loop_variable(tn_flow *f, const tn_source_node *node, tn_flow_node *n) {
  for (const tn_link *link = node->links; link < node->links + node->input_count; link++)
    *(op_at(f, link) == TN_FLOW_NEXT ? &n->next : &n->passed) = link;
  bool is_entered = n->passed && op_at(f, n->passed) == TN_FLOW_ENTER && !f->nodes[n->passed->node].origin;
  if (node->input_count != 2 || !n->next || !is_entered)
    n->fault = "a loop's Merge must read one Enter that is not constant, and one NextIteration";
  return is_entered ? tn_flow_guard(f, n->passed, &n->guard) : TN_OK;
}

static tn_status label_merge(tn_flow *f, const tn_source_node *node, tn_flow_node *n) {
  const tn_link *end = node->links + node->input_count;
  for (const tn_link *link = node->links; link < end; link++)
    if (op_at(f, link) == TN_FLOW_NEXT || (op_at(f, link) == TN_FLOW_ENTER && !f->nodes[link->node].origin))
      return label_loop_variable(f, node, n);
  n->guard = TN_DEAD;
  for (const tn_link *link = node->links; link < end; link++) {
    uint32_t guard;
    TN_TRY(tn_flow_guard(f, link, &guard));
    if (guard == TN_DEAD) continue;
    if (!n->passed) {
      n->passed = link;
      n->guard = guard;
    }
    while (!is_within(f, guard, n->guard)) n->guard = region_of(f, n->guard)->parent;
  }
  for (const tn_link *link = node->links; link < end; link++) {
    uint32_t guard;
    TN_TRY(tn_flow_guard(f, link, &guard));
    if (guard == TN_DEAD || guard == n->guard) continue;
    if (!n->inner) n->inner = guard;
    if (is_loop(f, guard) || region_of(f, guard)->parent != n->guard || !tn_flow_are_siblings(f, guard, n->inner))
      n->fault = "its inputs are not the sides of one condition";
  }
  /* Grappler can tie a constant to the wrong side, which leaves the other one with no value. That fails if taken. */
  if (!n->inner && n->clash && n->guard != TN_DEAD && tn_flow_are_siblings(f, n->guard, n->clash)) {
    n->inner = n->guard;
    n->guard = region_of(f, n->inner)->parent;
  }
  return TN_OK;
}

static tn_status label_switch(tn_flow *f, const tn_source_node *node, tn_flow_node *n) {
  const tn_link *predicate = origin_of(f, &node->links[1]);
  size_t sides = tn_source_output_count(&f->reading, node->links[0].reader);
  if (!sides || sides > MOST_SIDES) n->fault = "it must have from 1 to 1024 outputs";
  n->is_loop_switch = op_at(f, predicate) == TN_FLOW_CONDITION;
  if (predicate->node == TN_NO_NODE) n->fault = "its predicate is dangling";
  if (n->is_loop_switch || n->fault) return TN_OK;
  const tn_flow_node *maker = &f->nodes[predicate->node];
  n->is_asserted = maker->assumed_side && maker->assumed_output == output_of(f, predicate);
  if (n->is_asserted) n->known_side = maker->assumed_side;
  tn_source_node *constant = &f->reading.sheet->nodes[predicate->node];
  if (!tn_flow_is_linked(f, predicate) || !tn_source_is(constant, "Const")) return TN_OK;
  const tn_tensor *value = tn_source_constant(f->reading.s, f->reading.source, constant);
  if (!value) return tn_fail_within(f->reading.s, "node '%s'", constant->name);
  if (value->shape.rank == 0 && (value->dtype == TN_BOOL || value->dtype == TN_INT32))
    n->known_side = 1 + (uint32_t)TN_MIN((uint64_t)tn_tensor_integer(value, 0), sides - 1);
  return TN_OK;
}

static tn_status label_enter(tn_flow *f, const tn_source_node *node, tn_flow_node *n) {
  TN_TRY(find_region(f, (tn_region){.parent = n->guard, .frame = tn_source_string(node, "frame_name")}, &n->inner));
  if (is_within(f, n->guard, n->inner)) n->fault = "it enters the loop that it is in";
  return TN_OK;
}

/* The Switch, plus 1, if a link reads the output by which a loop ends. */
static uint32_t way_out(const tn_flow *f, const tn_link *link) {
  if (!tn_flow_is_linked(f, link)) return 0;
  return f->nodes[link->node].is_loop_switch && output_of(f, link) == 0 ? link->node + 1 : f->nodes[link->node].leaves;
}

static void label_exit(const tn_flow *f, tn_flow_node *n) {
  if (!is_loop(f, n->guard) || !way_out(f, n->passed)) {
    n->fault = "an Exit must read output 0 of a Switch on its loop's LoopCond";
    return;
  }
  uint32_t loop = n->guard;
  n->guard = region_of(f, loop)->parent;
  n->passed = origin_of(f, n->passed);
  const tn_flow_node *variable = tn_flow_is_linked(f, n->passed) ? &f->nodes[n->passed->node] : NULL;
  /* Grappler takes the Merges out of a loop that never turns, and then the first value is the last. */
  if (variable && variable->next && variable->guard == loop)
    n->inner = loop;
  else if (!variable || variable->op != TN_FLOW_ENTER || variable->inner != loop)
    n->fault = "its Switch does not read a Merge of the loop";
}

static bool computes_nothing(const tn_flow *f, const tn_source_node *node, const tn_flow_node *n) {
  if (n->op) return n->op == TN_FLOW_ENTER || (n->op == TN_FLOW_SWITCH && !n->is_loop_switch && !n->is_asserted);
  if (tn_source_is(node, "Const") || tn_source_is(node, "NoOp")) return true;
  /* An Identity of a RefSwitch reads a variable, which may have a value only on that side. */
  return n->origin && op_at(f, node->links) && !tn_source_is(&f->reading.sheet->nodes[node->links->node], "RefSwitch");
}

static uint32_t deepest_home(const tn_flow *f, const tn_source_node *node) {
  uint32_t home = 0;
  for (uint32_t i = 0; i < node->link_count; i++) {
    uint32_t other = tn_flow_is_linked(f, &node->links[i]) ? f->nodes[node->links[i].node].home : 0;
    if (region_of(f, other)->depth > region_of(f, home)->depth) home = other;
  }
  return home;
}

static tn_status label_by_inputs(tn_flow *f, const tn_source_node *node, tn_flow_node *n) {
  for (uint32_t i = 0; i < node->link_count; i++) {
    uint32_t guard;
    TN_TRY(tn_flow_guard(f, &node->links[i], &guard));
    /* A ControlTrigger runs whether or not the nodes that it waits for did. */
    if (n->op == TN_FLOW_TRIGGER) guard = guard == TN_DEAD ? 0 : loop_around(f, guard);
    TN_TRY(join(f, n, guard));
  }
  if (n->guard == TN_DEAD || n->op == TN_FLOW_TRIGGER) return TN_OK;
  if (!n->op && (!tn_source_is(node, "Identity") || node->input_count != 1)) return TN_OK;
  if (node->input_count != (n->op == TN_FLOW_SWITCH ? 2 : 1)) n->fault = "it has the wrong number of inputs";
  if (n->fault) return TN_OK;
  n->passed = node->links;
  const TnPb__AttrValue *is_constant = TN_SOURCE_ATTR(node, "is_constant", B);
  if (!n->op || n->op == TN_FLOW_SWITCH || (n->op == TN_FLOW_ENTER && is_constant && is_constant->b))
    n->origin = origin_of(f, n->passed);
  if (!n->op) n->leaves = way_out(f, n->passed);
  if (n->op == TN_FLOW_EXIT) label_exit(f, n);
  if (n->op == TN_FLOW_CONDITION && !is_loop(f, n->guard)) n->fault = "it is not in a loop, or is in a branch of one";
  if (n->op == TN_FLOW_ENTER) return label_enter(f, node, n);
  return n->op == TN_FLOW_SWITCH ? label_switch(f, node, n) : TN_OK;
}

static tn_status label_node(tn_flow *f, uint32_t number) {
  const tn_source_node *node = &f->reading.sheet->nodes[number];
  tn_flow_node *n = &f->nodes[number];
  for (uint32_t i = 0; i < node->link_count && !n->clash; i++)
    if (tn_flow_is_linked(f, &node->links[i])) n->clash = f->nodes[node->links[i].node].clash;
  if (n->op == TN_FLOW_MERGE && !node->input_count)
    n->fault = "it has no inputs";
  else
    TN_TRY(n->op == TN_FLOW_MERGE ? label_merge(f, node, n) : label_by_inputs(f, node, n));
  if (n->guard != TN_DEAD) n->clash = 0;
  n->home = n->guard != TN_DEAD && computes_nothing(f, node, n) ? deepest_home(f, node) : n->guard;
  return TN_OK;
}

static tn_flow_op flow_op_of(const tn_reading *reading, uint32_t number) {
  const tn_source_node *node = &reading->sheet->nodes[number];
  tn_flow_op op = tn_source_flow_op(node);
  return op && tn_source_kind(reading->s->context, reading->source, node, NULL) == TN_NODE_FLOW ? op : TN_FLOW_NONE;
}

/* Starts afresh, but for what has been assumed. */
static tn_status label_nodes(tn_flow *f, const tn_order *order) {
  tn_table_free(f->reading.s->context, &f->region_table);
  f->region_table = (tn_table){0};
  f->regions.count = 0;
  TN_TRY(TN_PUSH(f->reading.s, &f->regions, (tn_region){0}));
  for (size_t i = 0; i < order->count; i++) {
    tn_flow_node *n = &f->nodes[order->items[i]];
    *n = (tn_flow_node){.op = flow_op_of(&f->reading, order->items[i]),
                        .assumed_output = n->assumed_output,
                        .assumed_side = n->assumed_side,
                        .is_needed = true,
                        .is_fed = n->is_fed};
  }
  for (size_t i = 0; i < order->count; i++) TN_TRY(label_node(f, order->items[i]));
  return TN_OK;
}

/* A tensor that the graph or function gives, as a link that lasts for the call. */
static bool find_result(const tn_flow *f, size_t i, tn_link *link) {
  const tn_sheet *sheet = f->reading.sheet;
  if (i >= (f->cut ? f->cut->fetches.count : sheet->signature->n_output_arg)) return false;
  const tn_tap *tap = f->cut ? &f->cut->fetches.items[i] : NULL;
  *link = tap ? (tn_link){.text = tap->name, .node = tap->node, .index = tap->output} : sheet->results[i];
  return true;
}

static tn_status assume_results_live(tn_flow *f, bool *has_assumed) {
  tn_link result;
  for (size_t i = 0; find_result(f, i, &result); i++) {
    uint32_t guard;
    TN_TRY(tn_flow_guard(f, &result, &guard));
    if (guard == TN_DEAD || loop_around(f, guard)) continue;
    for (const tn_region *at = region_of(f, guard); at->depth; at = region_of(f, at->parent)) {
      tn_flow_node *maker = &f->nodes[at->predicate->node];
      if (at->is_case || maker->assumed_side) continue;
      maker->assumed_output = output_of(f, at->predicate);
      maker->assumed_side = at->side + 1;
      *has_assumed = true;
    }
  }
  return TN_OK;
}

tn_status tn_flow_label(const tn_reading *reading, const tn_cut *cut, const tn_order *order, tn_flow *f) {
  size_t first = 0;
  while (first < order->count && !flow_op_of(reading, order->items[first])) first++;
  if (first == order->count) return TN_OK;
  f->reading = *reading;
  f->cut = cut;
  f->nodes = tn_allocate_zeroed(reading->s, reading->sheet->node_count, sizeof *f->nodes);
  if (!f->nodes) return tn_failure(reading->s);
  for (size_t i = 0; cut && i < cut->feeds.count; i++) f->nodes[cut->feeds.items[i].node].is_fed = true;
  return label_nodes(f, order);
}

tn_status tn_flow_check(tn_flow *f, const tn_order *order) {
  tn_scope *s = f->reading.s;
  bool has_assumed = false;
  TN_TRY(assume_results_live(f, &has_assumed));
  if (has_assumed) TN_TRY(label_nodes(f, order));
  for (size_t i = 0; i < order->count; i++) {
    const tn_source_node *node = &f->reading.sheet->nodes[order->items[i]];
    const char *fault = f->nodes[order->items[i]].fault;
    if (fault) return tn_flow_refuse(f, order->items[i], fault);
    for (const tn_link *link = node->links; link && link < node->links + node->input_count; link++)
      if (op_at(f, link) == TN_FLOW_MERGE && output_of(f, link) == 1) f->nodes[link->node].gives_index = true;
  }
  tn_link result;
  for (size_t i = 0; find_result(f, i, &result); i++) {
    uint32_t guard;
    TN_TRY(tn_flow_guard(f, &result, &guard));
    if (guard == TN_DEAD)
      return tn_fail(s, TN_INVALID_ARGUMENT, "'%s' has no value: it is in a branch that is not taken", result.text);
    if (guard)
      return tn_fail(s, TN_UNSUPPORTED,
                     "'%s' is inside a loop or a case, where it may run any number of times, so it cannot be fetched; "
                     "record the run to see its values",
                     result.text);
    if (op_at(f, &result) == TN_FLOW_MERGE && output_of(f, &result) == 1) f->nodes[result.node].gives_index = true;
  }
  return TN_OK;
}

bool tn_flow_is_conditional(const tn_flow *f, uint32_t node) {
  uint32_t region = f->nodes ? f->nodes[node].guard : 0;
  while (region != TN_DEAD && is_loop(f, region)) region = region_of(f, region)->parent;
  return region != 0;
}

/* A Switch that nothing reads leads into branches, and an Enter into a loop. */
static bool is_outer_end(const tn_flow *f, const tn_tap *end) {
  const tn_flow_node *n = &f->nodes[end->node];
  return !n->guard && n->op != TN_FLOW_SWITCH && n->op != TN_FLOW_ENTER && !(n->op == TN_FLOW_MERGE && end->output);
}

/* Where one side has been pruned, the model's answer is in the other; the pivots are still no answer. */
static bool is_computed_end(const tn_flow *f, const tn_tap *end) {
  const tn_flow_node *n = &f->nodes[end->node];
  return n->guard != TN_DEAD && n->home == n->guard && !loop_around(f, n->guard) && !n->op;
}

static void keep_ends(const tn_flow *f, tn_taps *ends, bool (*is_kept)(const tn_flow *, const tn_tap *), size_t *kept) {
  for (size_t i = 0; i < ends->count; i++)
    if (is_kept(f, &ends->items[i])) ends->items[(*kept)++] = ends->items[i];
}

tn_status tn_flow_drop_inner_ends(const tn_reading *reading, tn_taps *ends) {
  uint32_t first = 0;
  while (first < reading->sheet->node_count && !flow_op_of(reading, first)) first++;
  if (first == reading->sheet->node_count) return TN_OK;
  tn_order order = {0};
  tn_flow flow = {0};
  tn_status status = tn_walk(reading, &(tn_cut){.targets = *ends}, &order);
  if (status == TN_OK) status = tn_flow_label(reading, NULL, &order, &flow);
  size_t kept = 0;
  if (status == TN_OK && flow.nodes) keep_ends(&flow, ends, is_outer_end, &kept);
  if (status == TN_OK && flow.nodes && !kept) keep_ends(&flow, ends, is_computed_end, &kept);
  if (kept) ends->count = kept;
  tn_flow_free(reading->s->context, &flow);
  tn_free(reading->s->context, order.items);
  return status;
}
