/* Saving variables: in a SavedModel's checkpoint, or in a GraphDef itself. */
#include "executor/tensor/variable.h"
#include "formats/crc32c.h"
#include "formats/model/export.h"
#include "formats/tensorflow/checkpoint.h"
#include <stdlib.h>
#include <string.h>

tn_status tn_export_variable(tn_export *e, const tn_tensor *handle, uint32_t *index) {
  tn_variable *variable = tn_variable_of(handle);
  if (!variable)
    return tn_fail(e->s, TN_UNSUPPORTED, "a resource that is no variable, such as an iterator, cannot be saved");
  uint64_t hash = tn_hash_mix(0, (uintptr_t)variable);
  for (size_t cursor = 0; tn_table_next(&e->variable_table, hash, &cursor, index);)
    if (tn_variable_of(e->variables.items[*index].handle) == variable) return TN_OK;

  tn_tensor *value = tn_variable_load(variable);
  if (value) TN_TRY(tn_arena_defer(e->s, &e->arena, value, tn_release_object));
  if (value) TN_TRY(tn_mapped_verify(e->s, value));
  if (value && tn_dtype_in(value->dtype, TN_OPAQUES))
    return tn_fail(e->s, TN_UNSUPPORTED, "a variable of type %s cannot be saved", tn_dtype_name(value->dtype));
  *index = (uint32_t)e->variables.count;
  TN_TRY(TN_PUSH(e->s, &e->variables, (tn_saved_variable){.handle = handle, .value = value, .is_only_read = true}));
  return tn_table_add(e->s, &e->variable_table, hash, *index);
}

static const char *part_of(tn_export *e, const char *name, const char *part) {
  return tn_arena_printf(e->s, &e->arena, "%s/%s", name, part);
}

const char *tn_export_control(tn_export *e, const char *name) {
  return name ? tn_arena_printf(e->s, &e->arena, "^%s", name) : NULL;
}

const char *tn_export_constant(tn_export *e, const char *name, const tn_tensor *value) {
  tn_attrs attrs = TN_ATTRS(tn_attr_type("dtype", value->dtype), tn_attr_tensor("value", (tn_tensor *)value));
  return tn_export_node(e, &e->nodes, name, "Const", TN_NO_NAMES, attrs);
}

static const char *add_handle(tn_export *e, tn_namespace *space, const tn_saved_variable *variable, const char *name,
                              tn_names controls, const tn_attr *mark) {
  const tn_tensor *content = tn_tensor_content(variable->handle);
  tn_attr attrs[] = {tn_attr_type("dtype", content->dtype), tn_attr_shape("shape", content->shape),
                     tn_attr_string("shared_name", variable->shared_name), mark ? *mark : (tn_attr){0}};
  return tn_export_node(e, space, name, "VarHandleOp", controls, (tn_attrs){TN_COUNT_OF(attrs) - !mark, attrs});
}

static const char *add_marked_handle(tn_export *e, tn_namespace *space, const tn_saved_variable *variable,
                                     const char *name, tn_names controls) {
  tn_attr mark = tn_attr_string(TN_ATTR_INITIAL_VALUE, variable->initial_value ? variable->initial_value : "");
  return add_handle(e, space, variable, name, controls, variable->initial_value ? &mark : NULL);
}

const char *tn_export_handle(tn_export *e, tn_namespace *space, uint32_t index, const char *name) {
  return add_marked_handle(e, space, &e->variables.items[index], name, TN_NO_NAMES);
}

/* A function of a handle and a value, which assigns it or does nothing. */
static tn_status add_initializer(tn_export *e, tn_dtype dtype, bool assigns, const char **name) {
  tn_scope *s = e->s;
  TnPb__Function *function = TN_PROTO_NEW(s, &e->arena, function);
  TnPb__FunctionSignature *signature = TN_PROTO_NEW(s, &e->arena, function_signature);
  TnPb__Arg **args = TN_PROTO_NEW_LIST(s, &e->arena, arg, 2);
  TnPb__NamePair **effects = TN_PROTO_NEW_LIST(s, &e->arena, name_pair, 1);
  const char *wanted = tn_arena_printf(s, &e->arena, "__%s_%s", assigns ? "initialize" : "keep", tn_dtype_name(dtype));
  if (!function || !signature || !args || !effects || !wanted) return tn_failure(s);
  args[0]->name = "handle";
  args[0]->type = (TnPb__DataType)TN_RESOURCE;
  args[1]->name = "value";
  args[1]->type = (TnPb__DataType)dtype;
  effects[0]->key = effects[0]->value = "assign";
  function->signature = signature;
  signature->n_input_arg = 2;
  signature->input_arg = args;
  signature->is_stateful = true;
  function->n_control_ret = signature->n_control_output = assigns;
  function->control_ret = effects;
  signature->control_output = &effects[0]->key;

  tn_namespace nodes = {0};
  if (!assigns || tn_export_node(e, &nodes, "assign", "AssignVariableOp", TN_NAMES("handle", "value"),
                                 TN_ATTRS(tn_attr_type("dtype", dtype))))
    function->node_def = tn_export_messages(e, &nodes, &function->n_node_def);
  tn_namespace_free(s->context, &nodes);
  TN_TRY(function->node_def ? tn_export_name(e, &e->functions, wanted, function, &signature->name) : tn_failure(s));
  *name = signature->name;
  return TN_OK;
}

/* A GraphDef has no init op, so the handle waits for a node that gives the variable its value if it has none. */
static const char *add_self_initializing(tn_export *e, tn_saved_variable *variable, const char *name) {
  tn_dtype dtype = variable->value->dtype;
  const char **branches = e->initializers[dtype];
  for (int assigns = 0; assigns < 2; assigns++)
    if (!branches[assigns] && add_initializer(e, dtype, assigns, &branches[assigns]) != TN_OK) return NULL;
  variable->initial_value = tn_export_constant(e, part_of(e, name, "initial_value"), variable->value);
  tn_attr mark = tn_attr_bool(TN_ATTR_INITIALIZER, true);
  const char *handle = add_handle(e, &e->nodes, variable, part_of(e, name, "handle"), TN_NO_NAMES, &mark);
  const char *has_value =
      tn_export_node(e, &e->nodes, part_of(e, name, "has_value"), "VarIsInitializedOp", TN_NAMES(handle), TN_NO_ATTRS);
  const char *initialize = tn_export_node(
      e, &e->nodes, part_of(e, name, "initialize"), "If", TN_NAMES(has_value, handle, variable->initial_value),
      TN_ATTRS(tn_attr_type("Tcond", TN_BOOL), tn_attr_list("Tin", TN_ATTR_TYPE, 2, (tn_dtype[]){TN_RESOURCE, dtype}),
               tn_attr_list("Tout", TN_ATTR_TYPE, 0, NULL), tn_attr_functions("then_branch", false, 1, &branches[0]),
               tn_attr_functions("else_branch", false, 1, &branches[1])));
  return add_marked_handle(e, &e->nodes, variable, name, TN_NAMES(tn_export_control(e, initialize)));
}

tn_status tn_export_declare(tn_export *e, uint32_t index, const char *name) {
  tn_saved_variable *variable = &e->variables.items[index];
  if (variable->node) return TN_OK;
  const tn_tensor *value = variable->value;
  /* In TensorFlow, the models that one process loads share their variables by this name. */
  uint32_t mark = value && value->dtype != TN_STRING ? tn_crc32c(0, value->data, tn_tensor_bytes(value)) : 0;
  variable->shared_name = tn_arena_printf(e->s, &e->arena, "tenon_%u_%08x", index, tn_crc32c(mark, name, strlen(name)));
  if (!variable->shared_name) return tn_failure(e->s);
  variable->is_only_read &= value && !e->is_saved_model;
  if (value && variable->is_only_read)
    variable->node = tn_export_constant(e, name, value);
  else if (value && !e->is_saved_model)
    variable->node = add_self_initializing(e, variable, name);
  else
    variable->node = add_handle(e, &e->nodes, variable, name, TN_NO_NAMES, NULL);
  return variable->node ? TN_OK : tn_failure(e->s);
}

typedef struct saved_list {
  size_t count;
  const char **keys; /* the variables' nodes */
  tn_tensor **values;
  tn_dtype *types;
} saved_list;

static int compare_nodes(const void *a, const void *b) {
  return strcmp(((const tn_saved_variable *)a)->node, ((const tn_saved_variable *)b)->node);
}

static tn_status list_values(tn_export *e, saved_list *list) {
  size_t most = e->variables.count;
  tn_saved_variable *sorted = tn_arena_allocate(e->s, &e->arena, most, sizeof *sorted);
  list->keys = tn_arena_allocate(e->s, &e->arena, most, sizeof *list->keys);
  list->values = tn_arena_allocate(e->s, &e->arena, most, sizeof *list->values);
  list->types = tn_arena_allocate(e->s, &e->arena, most, sizeof *list->types);
  if (!sorted || !list->keys || !list->values || !list->types) return tn_failure(e->s);
  for (size_t i = 0; i < most; i++)
    if (e->variables.items[i].value && e->variables.items[i].node) sorted[list->count++] = e->variables.items[i];
  qsort(sorted, list->count, sizeof *sorted, compare_nodes);
  for (size_t i = 0; i < list->count; i++) {
    list->keys[i] = sorted[i].node;
    list->values[i] = (tn_tensor *)sorted[i].value;
    list->types[i] = sorted[i].value->dtype;
  }
  return TN_OK;
}

/* A constant list of `texts`, or of as many empty strings. */
static const char *add_strings(tn_export *e, const char *name, size_t count, const char *const *texts) {
  tn_tensor *tensor = tn_tensor_new(e->s, TN_STRING, TN_SHAPE((int64_t)count));
  if (!tn_arena_adopt(e->s, &e->arena, tensor)) return NULL;
  for (size_t i = 0; texts && i < count; i++) ((tn_string *)tensor->data)[i] = (tn_string){strlen(texts[i]), texts[i]};
  return tn_tensor_seal(e->s, tensor) == TN_OK ? tn_export_constant(e, name, tensor) : NULL;
}

static tn_status add_saver(tn_export *e, const saved_list *list, TnPb__Saver *saver) {
  enum { PREFIX, KEYS, SLICES, VALUES };
  const char **inputs = tn_arena_allocate(e->s, &e->arena, VALUES + list->count, sizeof *inputs);
  const char **assigned = tn_arena_allocate(e->s, &e->arena, list->count, sizeof *assigned);
  if (!inputs || !assigned) return tn_failure(e->s);
  inputs[PREFIX] = tn_export_node(e, &e->nodes, "saver/prefix", "Placeholder", TN_NO_NAMES,
                                  TN_ATTRS(tn_attr_type("dtype", TN_STRING), tn_attr_shape("shape", TN_SCALAR)));
  inputs[KEYS] = add_strings(e, "saver/keys", list->count, list->keys);
  inputs[SLICES] = add_strings(e, "saver/slices", list->count, NULL);
  tn_attrs types = TN_ATTRS(tn_attr_list("dtypes", TN_ATTR_TYPE, list->count, list->types));
  const char *load = tn_export_node(e, &e->nodes, "saver/load", "RestoreV2", (tn_names){VALUES, inputs}, types);
  if (!load) return tn_failure(e->s);
  for (size_t i = 0; i < list->count; i++) {
    tn_attrs type = TN_ATTRS(tn_attr_type("dtype", list->types[i]));
    tn_names assign = TN_NAMES(list->keys[i], tn_arena_printf(e->s, &e->arena, "%s:%zu", load, i));
    assigned[i] = tn_export_control(e, tn_export_node(e, &e->nodes, "saver/assign", "AssignVariableOp", assign, type));
    inputs[VALUES + i] = tn_export_node(e, &e->nodes, "saver/read", "ReadVariableOp", TN_NAMES(list->keys[i]), type);
  }
  const char *restore =
      tn_export_node(e, &e->nodes, "saver/restore", "NoOp", (tn_names){list->count, assigned}, TN_NO_ATTRS);
  const char *store =
      tn_export_node(e, &e->nodes, "saver/store", "SaveV2", (tn_names){VALUES + list->count, inputs}, types);
  const char *save =
      tn_export_node(e, &e->nodes, "saver/save", "Identity", TN_NAMES(inputs[PREFIX], tn_export_control(e, store)),
                     TN_ATTRS(tn_attr_type("T", TN_STRING)));
  if (!restore || !save) return tn_failure(e->s);
  saver->filename_tensor_name = tn_arena_printf(e->s, &e->arena, "%s:0", inputs[PREFIX]);
  saver->save_tensor_name = tn_arena_printf(e->s, &e->arena, "%s:0", save);
  saver->restore_op_name = (char *)restore;
  saver->version = TN_PB__SAVER__VERSION__V2;
  return saver->filename_tensor_name && saver->save_tensor_name ? TN_OK : tn_failure(e->s);
}

tn_status tn_export_checkpoint(tn_export *e, const char *prefix, TnPb__Saver **saver) {
  saved_list list = {0};
  TN_TRY(list_values(e, &list));
  if (!list.count) return TN_OK;
  *saver = TN_PROTO_NEW(e->s, &e->arena, saver);
  TN_TRY(*saver ? add_saver(e, &list, *saver) : tn_failure(e->s));
  return tn_checkpoint_write(e->s, prefix, list.count, list.keys, list.values);
}
