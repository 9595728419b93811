/* Host nodes: their attrs, and binding a model's nodes. */
#include "ops/host/call.h"
#include <string.h>

bool tn_host_owns_attr(const char *name) {
  static const char *const names[] = {"_Tin", "_Tout", "_host", "_host_name", "_prototype", "_stateless"};
  for (size_t i = 0; name[0] == '_' && i < TN_COUNT_OF(names); i++)
    if (!strcmp(name, names[i])) return true;
  return false;
}

const tn_host *tn_host_of(tn_attrs attrs) {
  for (const tn_attr *attr = attrs.items; attrs.count && attr < attrs.items + attrs.count; attr++)
    if (attr->kind == TN_ATTR_OBJECT && !attr->is_list && tn_object_as(attr->as.object, &tn_host_class))
      return attr->as.object;
  return NULL;
}

tn_declared_types tn_host_kernel_types(tn_attrs attrs, const tn_tensor *first_input, tn_dtype *room) {
  const tn_attr *types = tn_attrs_find(attrs, "Tout");
  if (types && types->kind == TN_ATTR_TYPE) return (tn_declared_types){types->count, tn_attr_values(types)};
  *room = tn_tensor_dtype(first_input);
  return (tn_declared_types){first_input != NULL, room};
}

tn_status tn_host_join_attrs(tn_scope *s, tn_arena *arena, const tn_host *host, const tn_declared_types *types,
                             tn_attrs given, tn_attrs *joined) {
  size_t count = host->attrs.count;
  tn_attr *items = tn_arena_allocate(s, arena, count + given.count, sizeof *items);
  if (!items) return tn_failure(s);
  memcpy(items, host->attrs.items, count * sizeof *items);
  if (types) items[0] = tn_attr_list("_Tout", TN_ATTR_TYPE, types->count, types->items);
  for (size_t i = 0; i < given.count; i++)
    if (!tn_host_owns_attr(given.items[i].name)) items[count++] = given.items[i];
  *joined = (tn_attrs){count, items};
  return TN_OK;
}

/* A file may leave out an attr that has its default, which the prototype may still read. */
static tn_status add_defaults(tn_scope *s, tn_arena *arena, const char *op_type, tn_attrs *attrs) {
  const tn_op *op = op_type ? tn_registry_find(s->context, op_type) : NULL;
  if (!op) return TN_OK;
  tn_attr *items = tn_arena_allocate(s, arena, attrs->count + op->attr_count, sizeof *items);
  if (!items) return tn_failure(s);
  size_t count = 0;
  for (; count < attrs->count; count++) items[count] = attrs->items[count];
  for (const tn_attr_def *def = op->attrs; def < op->attrs + op->attr_count; def++)
    if (def->has_default && !def->is_inferred && !tn_attrs_find(*attrs, def->value.name)) items[count++] = def->value;
  *attrs = (tn_attrs){count, items};
  return TN_OK;
}

tn_status tn_host_add_node(tn_scope *s, tn_graph *graph, const tn_host *host, const tn_node_def *def,
                           const tn_declared_types *declared, uint32_t *index) {
  if (host->object.context != s->context)
    return tn_fail(s, TN_INVALID_ARGUMENT, "the host %s belongs to another context", host->prototype.name);
  tn_dtype only_type;
  tn_declared_types guessed =
      tn_host_kernel_types(def->use.attrs, def->input_count ? tn_graph_value(graph, def->inputs[0]) : NULL, &only_type);
  if (!declared && host->prototype.is_kernel) declared = &guessed;
  tn_node_def bound = *def;
  bound.use.op = host->op;
  if (!bound.use.op_type) bound.use.op_type = TN_HOST_OP;
  tn_arena arena = {0};
  tn_status status = add_defaults(s, &arena, def->use.op_type, &bound.use.attrs);
  if (!status) status = tn_host_join_attrs(s, &arena, host, declared, bound.use.attrs, &bound.use.attrs);
  if (!status) status = tn_graph_add(s, graph, &bound, index);
  tn_arena_free(s->context, &arena);
  return status;
}

tn_status tn_host_find_output(tn_scope *s, const tn_node *node, const char *name, size_t index, uint32_t *output) {
  const tn_host *host = tn_host_of(node->use.attrs);
  tn_list outputs = tn_host_outputs(host);
  for (*output = 0; !index && *output < outputs.count; ++*output)
    if (!strcmp(tn_tensor_name(outputs.items[*output]), name)) return TN_OK;
  *output = (uint32_t)index;
  if (index < node->output_count && (node->output_count == 1 || !strcmp(name, "output"))) return TN_OK;
  tn_text names = {.context = s->context};
  for (size_t i = 0; i < outputs.count; i++)
    tn_text_printf(&names, "%s'%s'", i ? ", " : ": ", tn_tensor_name(outputs.items[i]));
  tn_fail(s, TN_NOT_FOUND, "the output '%s:%zu' of node '%s' is read, but the outputs of %s are %u%s", name, index,
          node->use.name, tn_host_name(host), node->output_count, tn_text_string(&names));
  tn_text_free(&names);
  return TN_NOT_FOUND;
}
