#include "formats/model/tables.h"
#include "formats/ops/register.h"

static void append_key(tn_text *key, const tn_sheet *sheet, const tn_source_node *node) {
  tn_string container = tn_source_string(node, "container"), shared = tn_source_string(node, "shared_name");
  const TnPb__AttrValue *by_name = TN_SOURCE_ATTR(node, "use_node_name_sharing", B);
  if (!shared.length) shared = (tn_string){strlen(node->name), node->name};
  if (shared.bytes == node->name && !(by_name && by_name->b)) tn_text_printf(key, "^%zu/", sheet->number);
  tn_text_printf(key, "%zu:%.*s%.*s", container.length, (int)container.length, container.bytes, (int)shared.length,
                 shared.bytes);
}

static tn_dtype type_attr(const tn_source_node *node, const char *name) {
  const TnPb__AttrValue *type = TN_SOURCE_ATTR(node, name, TYPE);
  return type ? tn_dtype_from_proto((int)type->type) : TN_NO_DTYPE;
}

static tn_status find_or_add(tn_scope *s, tn_model *model, const tn_source_node *node, const tn_op *op, const char *key,
                             tn_tensor **handle) {
  uint32_t index;
  for (size_t cursor = 0; tn_table_next(&model->table_keys, tn_hash_text(key), &cursor, &index);) {
    *handle = model->tables.items[index].handle;
    if (!strcmp(model->tables.items[index].key, key)) return TN_OK;
  }
  tn_lookup_spec spec = {tn_lookup_style_of(op), type_attr(node, "key_dtype"), type_attr(node, "value_dtype"),
                         TN_SCALAR};
  const TnPb__AttrValue *shape = TN_SOURCE_ATTR(node, "value_shape", SHAPE);
  if (shape && tn_op_attr_def(op, "value_shape"))
    TN_TRY(tn_shape_from_proto(s, &model->arena, shape->shape, &spec.value_shape));
  *handle = tn_arena_adopt(s, &model->arena, tn_lookup_new(s, &spec));
  const char *kept = *handle ? tn_arena_text(s, &model->arena, key, strlen(key)) : NULL;
  TN_TRY(kept ? TN_PUSH(s, &model->tables, (tn_model_variable){kept, *handle}) : tn_failure(s));
  return tn_table_add(s, &model->table_keys, tn_hash_text(key), (uint32_t)model->tables.count - 1);
}

/* An op that takes no name makes a new table each time that it runs. But at the top of a SavedModel from TensorFlow, it
 * stands for a table that an object of the model holds. */
static bool is_held(const tn_model *model, const tn_sheet *sheet, const tn_op *op) {
  return tn_op_attr_def(op, "shared_name") ||
         (model->is_saved_model && !sheet->signature && tn_model_find_marker(model, NULL) == TN_NO_NODE);
}

tn_status tn_model_table_of(const tn_reading *reading, tn_model *model, const tn_source_node *node,
                            tn_tensor **handle) {
  tn_scope *s = reading->s;
  const tn_sheet *sheet = node->original ? node->original_sheet : reading->sheet;
  if (node->original) node = node->original;
  const tn_op *op;
  *handle = NULL;
  tn_source_kind(s->context, reading->source, node, &op);
  if (!tn_lookup_style_of(op) || !is_held(model, sheet, op)) return TN_OK;
  tn_text key = {.context = s->context};
  append_key(&key, sheet, node);
  tn_status status = tn_text_status(s, &key);
  pthread_mutex_lock(&model->lock);
  if (status == TN_OK) status = find_or_add(s, model, node, op, tn_text_string(&key), handle);
  pthread_mutex_unlock(&model->lock);
  tn_text_free(&key);
  return status;
}

tn_status tn_model_tie_node(const tn_reading *reading, tn_model *model, const tn_source_node *node, const tn_op *op,
                            tn_attr *attrs, size_t *count) {
  if (tn_op_reads_files(op)) attrs[(*count)++] = tn_attr_string(TN_ATTR_FOLDER, model->folder ? model->folder : "");
  if (!tn_lookup_style_of(op)) return TN_OK;
  tn_tensor *handle;
  TN_TRY(tn_model_table_of(reading, model, node, &handle));
  if (handle) attrs[(*count)++] = tn_attr_tensor(TN_ATTR_TABLE, handle);
  return TN_OK;
}

tn_status tn_model_find_table_initializer(tn_scope *s, tn_model *model) {
  const tn_sheet *graph = &model->source.graph;
  for (const tn_source_node *node = graph->nodes; node < graph->nodes + graph->node_count; node++)
    if (tn_source_is(node, "NoOp") &&
        (!strcmp(node->name, TN_TABLE_INITIALIZER) || tn_source_attr(node, TN_ATTR_FILLS_TABLES)))
      TN_TRY(tn_model_list_init_steps(s, model, node->name));
  return TN_OK;
}
