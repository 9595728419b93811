/* Nodes and attrs as messages, and their names. */
#include "formats/model/export.h"
#include <string.h>

void tn_namespace_free(const tn_context *context, tn_namespace *space) {
  tn_free(context, space->entries.items);
  tn_table_free(context, &space->table);
}

static tn_named *find_name(const tn_namespace *space, const char *name) {
  uint64_t hash = tn_hash_text(name);
  uint32_t index;
  for (size_t cursor = 0; tn_table_next(&space->table, hash, &cursor, &index);)
    if (!strcmp(space->entries.items[index].name, name)) return &space->entries.items[index];
  return NULL;
}

static bool is_alphanumeric(char c) { return (c >= '0' && c <= '9') || ((c | 32) >= 'a' && (c | 32) <= 'z'); }

/* A node's name starts with a letter, a digit or '.', and may go on with any of "_-/>" too. */
static char *acceptable_name(tn_export *e, const char *wanted, bool is_function) {
  bool starts_well = is_function || is_alphanumeric(*wanted) || *wanted == '.';
  char *name = tn_arena_printf(e->s, &e->arena, "%s%s", starts_well ? "" : "n", wanted);
  for (char *at = name; at && *at; at++)
    if (!is_alphanumeric(*at) && (is_function || !strchr("./->", *at))) *at = '_';
  return name;
}

static tn_status messages_equal(tn_export *e, const void *a, const void *b, bool *are_equal) {
  *are_equal = protobuf_c_message_get_packed_size(a) == protobuf_c_message_get_packed_size(b);
  if (!*are_equal) return TN_OK;
  tn_text both = {.context = e->s->context};
  tn_status status = tn_proto_pack(e->s, a, &both);
  if (status == TN_OK) status = tn_proto_pack(e->s, b, &both);
  *are_equal = status == TN_OK && !memcmp(both.bytes, both.bytes + both.length / 2, both.length / 2);
  tn_text_free(&both);
  return status;
}

tn_status tn_export_name(tn_export *e, tn_namespace *space, const char *wanted, void *message, char **name) {
  char *base = *name = space->takes_any_name ? (char *)wanted : acceptable_name(e, wanted, space == &e->functions);
  if (!base) return tn_failure(e->s);
  tn_named *first = find_name(space, base);
  if (first && first->message && message && first->round != e->round) {
    bool is_shared;
    TN_TRY(messages_equal(e, first->message, message, &is_shared));
    if (is_shared) {
      first->round = e->round; /* two equal nodes of one graph stay two: each may have an effect */
      return TN_OK;
    }
  }
  while (first && find_name(space, *name)) {
    *name = tn_arena_printf(e->s, &e->arena, "%s__%u", base, ++first->next_suffix);
    if (!*name) return tn_failure(e->s);
  }
  TN_TRY(TN_PUSH(e->s, &space->entries, (tn_named){*name, message, e->round, 0}));
  return tn_table_add(e->s, &space->table, tn_hash_text(*name), (uint32_t)space->entries.count - 1);
}

void *tn_export_messages(tn_export *e, const tn_namespace *space, size_t *count) {
  void **messages = tn_arena_allocate(e->s, &e->arena, space->entries.count, sizeof *messages);
  *count = 0;
  for (size_t i = 0; messages && i < space->entries.count; i++)
    if (space->entries.items[i].message) messages[(*count)++] = space->entries.items[i].message;
  return messages;
}

tn_attr tn_export_strings(tn_export *e, const char *name, tn_names strings) {
  tn_string *items = tn_arena_allocate(e->s, &e->arena, strings.count, sizeof *items);
  for (size_t i = 0; items && i < strings.count; i++)
    items[i] = (tn_string){strlen(strings.items[i]), strings.items[i]};
  return tn_attr_list(name, TN_ATTR_STRING, strings.count, items);
}

static TnPb__Tensor *tensor_message(tn_export *e, const tn_tensor *tensor) {
  if (!tn_dtype_in(tensor->dtype, TN_OPAQUES)) return tn_tensor_to_proto(e->s, &e->arena, tensor);
  tn_fail(e->s, TN_UNSUPPORTED, "a constant of type %s, such as an iterator or a tensor list, cannot be saved",
          tn_dtype_name(tensor->dtype));
  return NULL;
}

static TnPb__FunctionName *function_message(tn_export *e, const char *name) {
  TnPb__FunctionName *function = name ? TN_PROTO_NEW(e->s, &e->arena, function_name) : NULL;
  if (function) function->name = (char *)name;
  return function;
}

/* Stores value `i` of an attr as element `i` of an array of the type that a message has for its kind. */
static bool store_value(tn_export *e, const tn_attr *attr, size_t i, void *to) {
  const void *from = tn_attr_values(attr);
  switch (attr->kind) {
  case TN_ATTR_INT: ((int64_t *)to)[i] = ((const int64_t *)from)[i]; return true;
  case TN_ATTR_FLOAT: ((float *)to)[i] = (float)((const double *)from)[i]; return true;
  case TN_ATTR_BOOL: ((protobuf_c_boolean *)to)[i] = ((const bool *)from)[i]; return true;
  case TN_ATTR_TYPE: ((TnPb__DataType *)to)[i] = (TnPb__DataType)((const tn_dtype *)from)[i]; return true;
  case TN_ATTR_STRING: {
    tn_string string = ((const tn_string *)from)[i];
    ((ProtobufCBinaryData *)to)[i] = (ProtobufCBinaryData){string.length, (uint8_t *)string.bytes};
    return true;
  }
  case TN_ATTR_SHAPE:
    return (((TnPb__Shape **)to)[i] = tn_shape_to_proto(e->s, &e->arena, ((const tn_shape *)from)[i]));
  case TN_ATTR_TENSOR: return (((TnPb__Tensor **)to)[i] = tensor_message(e, ((tn_tensor *const *)from)[i]));
  default: return (((TnPb__FunctionName **)to)[i] = function_message(e, ((const char *const *)from)[i]));
  }
}

static void attach_list(TnPb__AttrList *list, tn_attr_kind kind, size_t count, void *items) {
  switch (kind) {
  case TN_ATTR_INT:
    list->n_i = count;
    list->i = items;
    break;
  case TN_ATTR_FLOAT:
    list->n_f = count;
    list->f = items;
    break;
  case TN_ATTR_BOOL:
    list->n_b = count;
    list->b = items;
    break;
  case TN_ATTR_TYPE:
    list->n_type = count;
    list->type = items;
    break;
  case TN_ATTR_STRING:
    list->n_s = count;
    list->s = items;
    break;
  case TN_ATTR_SHAPE:
    list->n_shape = count;
    list->shape = items;
    break;
  case TN_ATTR_TENSOR:
    list->n_tensor = count;
    list->tensor = items;
    break;
  default:
    list->n_func = count;
    list->func = items;
    break;
  }
}

static TnPb__AttrValue *attr_message(tn_export *e, const tn_attr *attr) {
  static const uint8_t cases[] = {
      [TN_ATTR_INT] = TN_PB__ATTR_VALUE__VALUE_I,         [TN_ATTR_FLOAT] = TN_PB__ATTR_VALUE__VALUE_F,
      [TN_ATTR_BOOL] = TN_PB__ATTR_VALUE__VALUE_B,        [TN_ATTR_STRING] = TN_PB__ATTR_VALUE__VALUE_S,
      [TN_ATTR_TYPE] = TN_PB__ATTR_VALUE__VALUE_TYPE,     [TN_ATTR_SHAPE] = TN_PB__ATTR_VALUE__VALUE_SHAPE,
      [TN_ATTR_TENSOR] = TN_PB__ATTR_VALUE__VALUE_TENSOR, [TN_ATTR_OBJECT] = TN_PB__ATTR_VALUE__VALUE_FUNC};
  TnPb__AttrValue *value = TN_PROTO_NEW(e->s, &e->arena, attr_value);
  if (!value || (attr->is_list && attr->count && !attr->as.items)) return NULL;
  value->value_case = attr->is_list ? TN_PB__ATTR_VALUE__VALUE_LIST : cases[attr->kind];
  void *to = &value->s; /* all members of the union start there, and this is the largest */
  if (attr->is_list) {
    value->list = TN_PROTO_NEW(e->s, &e->arena, attr_list);
    to = tn_arena_allocate(e->s, &e->arena, attr->count, sizeof value->s);
    if (!value->list || !to) return NULL;
    attach_list(value->list, attr->kind, attr->count, to);
  }
  for (size_t i = 0; i < attr->count; i++)
    if (!store_value(e, attr, i, to)) return NULL;
  return value;
}

const char *tn_export_node(tn_export *e, tn_namespace *space, const char *name, const char *op_type, tn_names inputs,
                           tn_attrs attrs) {
  for (size_t i = 0; i < inputs.count; i++)
    if (!inputs.items[i]) return NULL;
  TnPb__Node *node = name ? TN_PROTO_NEW(e->s, &e->arena, node) : NULL;
  if (!node) return NULL;
  node->op = (char *)op_type;
  node->n_input = inputs.count;
  node->input = inputs.count ? tn_arena_copy(e->s, &e->arena, inputs.items, inputs.count, sizeof *inputs.items) : NULL;
  node->n_attr = attrs.count;
  node->attr = TN_PROTO_NEW_LIST(e->s, &e->arena, attr, attrs.count);
  if ((inputs.count && !node->input) || !node->attr) return NULL;
  for (size_t i = 0; i < attrs.count; i++) {
    node->attr[i]->key = (char *)attrs.items[i].name;
    node->attr[i]->value = attr_message(e, &attrs.items[i]);
    if (!node->attr[i]->value) return NULL;
  }
  return tn_export_name(e, space, name, node, &node->name) == TN_OK ? node->name : NULL;
}
