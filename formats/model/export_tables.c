/* Saving lookup tables: their entries as constants, and a node that puts those in. That node is the init op of a
 * SavedModel, or a part of it. */
#include "formats/crc32c.h"
#include "formats/model/export.h"
#include "formats/model/tables.h"
#include <string.h>

#define ANONYMOUS "Anonymous"
#define BY_NODE_NAME "use_node_name_sharing"

struct tn_saved_table {
  tn_lookup *table;
  tn_tensor *entries[2]; /* NULL if it has not been filled */
  const char *shared_name;
  const char *op_type; /* as one of its nodes was saved */
  tn_attrs attrs;
  size_t last_round;
};

static tn_status find_table(tn_export *e, const tn_tensor *handle, struct tn_saved_table **found) {
  tn_lookup *table = tn_lookup_of(e->s, handle);
  if (!table) return tn_failure(e->s);
  for (size_t i = 0; i < e->tables.count; i++)
    if ((*found = e->tables.items[i])->table == table) return TN_OK;
  struct tn_saved_table *saved = *found = tn_arena_zeroed(e->s, &e->arena, 1, sizeof *saved);
  if (!saved) return tn_failure(e->s);
  saved->table = table;
  uint32_t mark = 0; /* in TensorFlow, the models of one process may share their tables by this name */
  if (tn_lookup_is_ready(table)) TN_TRY(tn_lookup_export(e->s, table, saved->entries));
  tn_status status = TN_OK;
  for (size_t i = 0; i < TN_COUNT_OF(saved->entries) && saved->entries[i]; i++) {
    const tn_tensor *part = saved->entries[i];
    const tn_string *texts = part->dtype == TN_STRING ? part->data : NULL;
    for (size_t k = 0; texts && k < part->count; k++) mark = tn_crc32c(mark, texts[k].bytes, texts[k].length + 1);
    if (!texts) mark = tn_crc32c(mark, part->data, tn_tensor_bytes(part));
    if (!tn_arena_adopt(e->s, &e->arena, saved->entries[i])) status = tn_failure(e->s);
  }
  TN_TRY(status);
  saved->shared_name = tn_arena_printf(e->s, &e->arena, "tenon_table_%zu_%08x", e->tables.count, mark);
  return saved->shared_name ? TN_PUSH(e->s, &e->tables, saved) : tn_failure(e->s);
}

tn_status tn_export_table(tn_export *e, const tn_node *node, const char **op_type, tn_attrs *attrs) {
  const tn_attr *handle = tn_lookup_style_of(node->use.op) ? tn_attrs_find(node->use.attrs, TN_ATTR_TABLE) : NULL;
  if (!handle || handle->kind != TN_ATTR_TENSOR || handle->is_list) return TN_OK;
  struct tn_saved_table *saved = NULL;
  TN_TRY(find_table(e, handle->as.tensor, &saved));
  tn_attr *items = tn_arena_allocate(e->s, &e->arena, attrs->count + 2, sizeof *items);
  if (!strncmp(*op_type, ANONYMOUS, strlen(ANONYMOUS)))
    *op_type = tn_arena_printf(e->s, &e->arena, "%sV2", *op_type + strlen(ANONYMOUS));
  if (!items || !*op_type) return tn_failure(e->s);
  size_t count = 0;
  for (size_t i = 0; i < attrs->count; i++)
    if (strcmp(attrs->items[i].name, "shared_name") != 0 && strcmp(attrs->items[i].name, BY_NODE_NAME) != 0)
      items[count++] = attrs->items[i];
  items[count++] = tn_attr_string("shared_name", saved->shared_name);
  items[count++] = tn_attr_bool(BY_NODE_NAME, true); /* else tf.saved_model.load gives each node a table of its own */
  saved->attrs = *attrs = (tn_attrs){count, items};
  saved->op_type = *op_type;
  saved->last_round = e->round;
  return TN_OK;
}

/* Adds a node for the table, and one that fills it, whose name is returned; or NULL. */
static const char *add_filling(tn_export *e, const struct tn_saved_table *saved) {
  const char *reserved[2];
  tn_list keys = tn_lookup_reserved(saved->table);
  for (size_t i = 0; i < keys.count; i++) reserved[i] = tn_export_constant(e, "tables/reserved_key", keys.items[i]);
  const char *table =
      tn_export_node(e, &e->nodes, "tables/table", saved->op_type, (tn_names){keys.count, reserved}, saved->attrs);
  /* TensorFlow imports a dense table only in the order of its own buckets, so that is inserted, in its own shapes. */
  const tn_lookup_spec *spec = tn_lookup_spec_of(saved->table);
  const char *parts[2];
  for (size_t i = 0; i < TN_COUNT_OF(parts); i++) {
    tn_tensor *part = saved->entries[i];
    if (keys.count && !(i ? spec->value_shape : keys.items[0]->shape).rank)
      part = tn_arena_adopt(e->s, &e->arena, tn_tensor_view(e->s, part, 0, TN_SHAPE(part->shape.dims[0])));
    if (!part) return NULL;
    parts[i] = tn_export_constant(e, i ? "tables/values" : "tables/keys", part);
  }
  const char *op_type = tn_arena_printf(e->s, &e->arena, "LookupTable%s%s", keys.count ? "Insert" : "Import",
                                        tn_ends_with(saved->op_type, "V2") ? "V2" : "");
  if (!op_type) return NULL;
  return tn_export_node(e, &e->nodes, "tables/fill", op_type, TN_NAMES(table, parts[0], parts[1]),
                        TN_ATTRS(tn_attr_type("Tin", spec->key_type), tn_attr_type("Tout", spec->value_type)));
}

tn_status tn_export_table_entries(tn_export *e) {
  if (!e->tables.count) return TN_OK;
  TnPb__NamedSignature *init = e->signatures.items[e->signatures.count - 1];
  if (strcmp(init->key, TN_INIT_SIGNATURE) != 0) init = NULL;
  size_t init_round = init ? e->round : 0, count = 0;
  const char **steps = tn_arena_allocate(e->s, &e->arena, e->tables.count + 1, sizeof *steps);
  if (!steps) return tn_failure(e->s);
  e->round++;
  for (size_t i = 0; i < e->tables.count; i++) {
    const struct tn_saved_table *saved = e->tables.items[i];
    /* What is left of the init op fills its static tables itself, as from an asset. */
    bool is_refilled = saved->last_round == init_round && tn_lookup_spec_of(saved->table)->style == TN_LOOKUP_STATIC;
    if (saved->entries[0] && !is_refilled) steps[count++] = tn_export_control(e, add_filling(e, saved));
  }
  if (!count) return TN_OK;
  if (init) steps[count++] = tn_export_control(e, init->value->outputs[0]->value->name);
  const char *all = tn_export_node(e, &e->nodes, TN_TABLE_INITIALIZER, "NoOp", (tn_names){count, steps},
                                   TN_ATTRS(tn_attr_bool(TN_ATTR_FILLS_TABLES, true)));
  if (!all) return tn_failure(e->s);
  if (!init) {
    init = TN_PROTO_NEW(e->s, &e->arena, named_signature);
    if (init) init->value = TN_PROTO_NEW(e->s, &e->arena, signature);
    if (!init || !init->value) return tn_failure(e->s);
    init->key = TN_INIT_SIGNATURE;
    TN_TRY(TN_PUSH(e->s, &e->signatures, init));
  }
  return tn_export_init_op(e, init->value, all);
}
