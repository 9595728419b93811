/* Names such as "calling_node/node" reach into functions. For those, a query works on a copy of the graph in which the
 * function's nodes stand under these names, its arguments are identities, and the call passes on its results. */
#include "formats/model/model.h"

typedef struct opened_sheet {
  tn_sheet sheet;
  const tn_context *context;
} opened_sheet;

typedef struct opening {
  tn_scope *s;
  tn_arena *arena;
  tn_reading outer, inner;
  uint32_t call;
  tn_sheet *sheet; /* the outer nodes under their own numbers, then the inner ones */
} opening;

static void free_names(void *opened) {
  tn_table_free(((opened_sheet *)opened)->context, &((opened_sheet *)opened)->sheet.names);
}

/* Makes a node an Identity of one argument, or an IdentityN of the results. */
static tn_status make_identity(const opening *o, tn_source_node *node, TnPb__Arg *const *args, size_t count,
                               bool is_list) {
  struct {
    TnPb__Node node;
    TnPb__Attr attr, *attrs;
    TnPb__AttrValue value;
    TnPb__AttrList list;
  } *made = tn_arena_allocate(o->s, o->arena, 1, sizeof *made);
  int32_t *types = tn_arena_allocate(o->s, o->arena, count, sizeof *types);
  if (!made || !types) return tn_failure(o->s);
  for (size_t i = 0; i < count; i++) types[i] = (int32_t)args[i]->type;
  tn_pb__attr_list__init(&made->list);
  made->list.n_type = count;
  made->list.type = (void *)types;
  tn_pb__attr_value__init(&made->value);
  made->value.value_case = is_list ? TN_PB__ATTR_VALUE__VALUE_LIST : TN_PB__ATTR_VALUE__VALUE_TYPE;
  if (is_list)
    made->value.list = &made->list;
  else
    made->value.type = args[0]->type;
  tn_pb__attr__init(&made->attr);
  made->attr.key = "T";
  made->attr.value = &made->value;
  made->attrs = &made->attr;
  tn_pb__node__init(&made->node);
  made->node.n_attr = 1;
  made->node.attr = &made->attrs;
  node->proto = &made->node;
  node->op_type = is_list ? "IdentityN" : "Identity";
  return TN_OK;
}

/* Gives a node of the new sheet a link of the outer or the inner one, with its output as a plain number if that is
 * known. */
static void copy_link(const opening *o, uint32_t reader, const tn_reading *from, tn_link link) {
  tn_source_node *node = &o->sheet->nodes[reader];
  if (link.node != TN_NO_NODE) {
    if (link.arg &&
        tn_source_kind(o->s->context, from->source, &from->sheet->nodes[link.node], NULL) != TN_NODE_MISSING) {
      link.index = tn_source_output_of(from, &link);
      link.arg = NULL;
    }
    if (from == &o->inner) link.node += (uint32_t)o->outer.sheet->node_count;
    link.next = o->sheet->nodes[link.node].readers;
    o->sheet->nodes[link.node].readers = &node->links[node->link_count];
  }
  link.reader = reader;
  link.position = node->link_count;
  node->links[node->link_count++] = link;
  node->input_count += !link.is_control;
}

static tn_status start_node(const opening *o, uint32_t number, const tn_reading *from, tn_source_node *old,
                            const char *name, size_t most_links) {
  tn_source_node *node = &o->sheet->nodes[number];
  node->name = name;
  node->op_type = old->op_type;
  node->proto = old->proto;
  node->asset_path = old->asset_path;
  node->is_reshaped = old->is_reshaped;
  node->original = old->original ? old->original : old;
  node->original_sheet = old->original ? old->original_sheet : from->sheet;
  node->links = tn_arena_allocate(o->s, o->arena, most_links, sizeof *node->links);
  return name && node->links ? tn_table_add(o->s, &o->sheet->names, tn_hash_text(name), number) : tn_failure(o->s);
}

static tn_status copy_outer_node(const opening *o, uint32_t number) {
  tn_source_node *old = &o->outer.sheet->nodes[number];
  TN_TRY(start_node(o, number, &o->outer, old, old->name, old->link_count));
  for (size_t i = 0; i < old->link_count; i++) copy_link(o, number, &o->outer, old->links[i]);
  return TN_OK;
}

/* Each waits for what the call waited for. */
static tn_status copy_inner_node(const opening *o, uint32_t inner_number) {
  const tn_source_node *call = &o->outer.sheet->nodes[o->call];
  tn_source_node *old = &o->inner.sheet->nodes[inner_number];
  uint32_t number = (uint32_t)o->outer.sheet->node_count + inner_number;
  const char *name = tn_arena_printf(o->s, o->arena, "%s/%s", call->name, old->name);
  TN_TRY(start_node(o, number, &o->inner, old, name, 1 + old->link_count + call->link_count - call->input_count));
  if (!old->proto) {
    TN_TRY(make_identity(o, &o->sheet->nodes[number], &o->inner.sheet->signature->input_arg[inner_number], 1, false));
    copy_link(o, number, &o->outer, call->links[inner_number]);
  }
  for (size_t i = 0; i < old->link_count; i++) copy_link(o, number, &o->inner, old->links[i]);
  for (size_t i = call->input_count; i < call->link_count; i++) copy_link(o, number, &o->outer, call->links[i]);
  return TN_OK;
}

/* Whoever needs the call still gets the function's effects. */
static tn_status replace_call(const opening *o) {
  const tn_sheet *function = o->inner.sheet;
  tn_source_node *old = &o->outer.sheet->nodes[o->call];
  size_t output_count = function->signature->n_output_arg;
  TN_TRY(start_node(o, o->call, &o->outer, old, old->name, output_count + function->node_count));
  TN_TRY(make_identity(o, &o->sheet->nodes[o->call], function->signature->output_arg, output_count, true));
  for (size_t i = 0; i < output_count; i++) copy_link(o, o->call, &o->inner, function->results[i]);
  for (uint32_t i = 0; i < function->node_count; i++)
    if (function->nodes[i].proto && tn_source_has_effect(&o->inner, &function->nodes[i]))
      copy_link(o, o->call, &o->inner, (tn_link){.text = function->nodes[i].name, .node = i, .is_control = true});
  return TN_OK;
}

static tn_status open_call(opening *o, const char *function) {
  tn_scope *s = o->s;
  const tn_source_node *call = &o->outer.sheet->nodes[o->call];
  if (!(o->inner.sheet = tn_source_function(s, o->outer.source, function))) return tn_failure(s);
  size_t count = o->outer.sheet->node_count + o->inner.sheet->node_count;
  if (call->input_count != o->inner.sheet->signature->n_input_arg)
    return tn_fail(s, TN_INVALID_ARGUMENT, "node '%s' has %u inputs, but its function takes %zu", call->name,
                   call->input_count, o->inner.sheet->signature->n_input_arg);
  if (count > s->context->options.max_nodes)
    return tn_fail(s, TN_LIMIT_EXCEEDED, "with node '%s' opened, the graph has more than %zu nodes (max_nodes)",
                   call->name, s->context->options.max_nodes);
  opened_sheet *opened = tn_arena_allocate(s, o->arena, 1, sizeof *opened);
  tn_source_node *nodes = tn_arena_zeroed(s, o->arena, count, sizeof *nodes);
  if (!opened || !nodes) return tn_failure(s);
  *opened = (opened_sheet){{.name = o->outer.sheet->name, .node_count = count, .nodes = nodes}, s->context};
  TN_TRY(tn_arena_defer(s, o->arena, opened, free_names));
  o->sheet = &opened->sheet;
  for (uint32_t i = 0; i < o->outer.sheet->node_count; i++)
    TN_TRY(i == o->call ? replace_call(o) : copy_outer_node(o, i));
  for (uint32_t i = 0; i < o->inner.sheet->node_count; i++) TN_TRY(copy_inner_node(o, i));
  return TN_OK;
}

/* The node with a function whose name, and a slash, start `name`; or TN_NO_NODE. */
static uint32_t find_caller(const tn_reading *reading, const char *name, tn_callee *callee) {
  for (const char *slash = name; (slash = strchr(slash, '/')); slash++) {
    uint32_t number = tn_sheet_find(reading->sheet, name, (size_t)(slash - name));
    if (number == TN_NO_NODE) continue;
    const tn_source_node *node = &reading->sheet->nodes[number];
    if (tn_source_callee(node, tn_source_kind(reading->s->context, reading->source, node, NULL), 0, callee))
      return number;
  }
  return TN_NO_NODE;
}

tn_status tn_open_calls_towards(tn_reading *reading, tn_arena *arena, const char *name) {
  tn_scope *s = reading->s;
  uint32_t output;
  for (int depth = 0;
       depth < s->context->options.max_nesting && tn_sheet_find_tensor(reading->sheet, name, &output) == TN_NO_NODE;
       depth++) {
    tn_callee callee;
    opening o = {s, arena, *reading, *reading, find_caller(reading, name, &callee), NULL};
    if (o.call == TN_NO_NODE) break;
    const tn_source_node *call = &reading->sheet->nodes[o.call];
    if (!tn_ends_with(call->op_type, "PartitionedCall") && callee.function != call->op_type)
      return tn_fail(s, TN_UNSUPPORTED,
                     "'%s' is inside node '%s' (%s), where it may run any number of times, so it cannot be fed or "
                     "fetched; record the run to see its values",
                     name, call->name, call->op_type);
    TN_TRY(open_call(&o, callee.function));
    reading->sheet = o.sheet;
  }
  return TN_OK;
}
