/* What a model has beside its nodes: signatures, assets, and the ops that restore and initialize it. */
#include "formats/model/model.h"
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#define HIDDEN_SIGNATURE_PREFIX "__saved_model_"

enum { MODEL_META_GRAPH = 2 };
enum { META_INFO = 1, META_GRAPH = 2, META_SAVER = 3, META_COLLECTION = 4, META_SIGNATURE = 5, META_ASSET = 6 };
enum { INFO_TAG = 4, ENTRY_KEY = 1 };

typedef struct loading {
  tn_scope *s;
  tn_model *model;
  const char *folder;
  const char *restore_op, *init_op, *main_op, *legacy_init_op;
} loading;

static bool spells(tn_bytes bytes, const char *text) {
  return tn_bytes_left(bytes) == strlen(text) && !memcmp(bytes.at, text, strlen(text));
}

/* Best is a graph tagged "serve" alone; then one with other tags too, such as "gpu". */
static int fitness_of(tn_bytes meta_graph) {
  size_t tags = 0, serving_tags = 0;
  tn_field field;
  for (tn_bytes info = tn_proto_find(meta_graph, META_INFO); tn_take_field(&info, &field);) {
    tags += field.number == INFO_TAG;
    serving_tags += field.number == INFO_TAG && spells(field.bytes, "serve");
  }
  if (!serving_tags) return 0;
  return tags == serving_tags ? 2 : 1;
}

static tn_status choose_meta_graph(tn_scope *s, tn_bytes bytes, tn_bytes *chosen) {
  size_t count = 0;
  int best = -1;
  for (tn_field field; bytes.at < bytes.end;) {
    if (!tn_take_field(&bytes, &field) || (field.number == MODEL_META_GRAPH && !tn_proto_is_whole(field.bytes)))
      return tn_fail(s, TN_DATA_LOSS, "the SavedModel is cut short or damaged");
    if (field.number != MODEL_META_GRAPH) continue;
    count++;
    int fitness = fitness_of(field.bytes);
    if (fitness > best) {
      best = fitness;
      *chosen = field.bytes;
    }
  }
  if (count == 0) return tn_fail(s, TN_DATA_LOSS, "the SavedModel holds no graph");
  if (count > 1 && best == 0)
    return tn_fail(s, TN_NOT_FOUND, "none of the SavedModel's %zu graphs has the tag 'serve'", count);
  return TN_OK;
}

static int compare_values(const void *a, const void *b) {
  return strcmp(((const tn_model_value *)a)->name, ((const tn_model_value *)b)->name);
}

static int compare_entries(const void *a, const void *b) {
  return strcmp(((const tn_model_entry *)a)->key, ((const tn_model_entry *)b)->key);
}

typedef struct value_list {
  TnPb__NamedTensorInfo *const *keys;
  size_t key_count;
  TN_VECTOR(tn_model_value) values;
  const char *key; /* that is being read */
  size_t parts;    /* of that key, so far */
} value_list;

/* The parts of a key are named as TensorFlow 2 names them when it exports: x, x_1, x_2. If such a name is another key,
 * the part goes by its tensor's. */
static tn_status add_part(const loading *l, value_list *list, const char *tensor, tn_dtype dtype, tn_shape shape) {
  const char *name =
      list->parts ? tn_arena_printf(l->s, &l->model->arena, "%s_%zu", list->key, list->parts) : list->key;
  if (!name) return tn_failure(l->s);
  for (size_t i = 0; list->parts && i < list->key_count; i++)
    if (!strcmp(list->keys[i]->key, name)) name = tensor;
  list->parts++;
  return TN_PUSH(l->s, &list->values, (tn_model_value){name, tensor, dtype, shape});
}

static tn_status add_dense_part(const loading *l, value_list *list, const char *tensor, TnPb__DataType dtype,
                                const TnPb__Shape *declared) {
  tn_shape shape = TN_ANY_SHAPE;
  if (declared) TN_TRY(tn_shape_from_proto(l->s, &l->model->arena, declared, &shape));
  return add_part(l, list, tensor, tn_dtype_from_proto((int)dtype), shape);
}

static tn_status add_parts(const loading *l, value_list *list, const TnPb__TensorInfo *info) {
  static const int64_t unknown[] = {TN_UNKNOWN, TN_UNKNOWN};
  if (!info) return add_part(l, list, "", TN_NO_DTYPE, TN_ANY_SHAPE);
  tn_dtype dtype = tn_dtype_from_proto((int)info->dtype);
  const TnPb__CooSparse *sparse = info->coo_sparse;
  if (sparse) {
    TN_TRY(add_part(l, list, sparse->indices_tensor_name, TN_INT64, (tn_shape){2, unknown}));
    TN_TRY(add_part(l, list, sparse->values_tensor_name, dtype, (tn_shape){1, unknown}));
    return add_part(l, list, sparse->dense_shape_tensor_name, TN_INT64, (tn_shape){1, unknown});
  }
  const TnPb__Composite *composite = info->composite_tensor;
  if (!composite) return add_dense_part(l, list, info->name, info->dtype, info->tensor_shape);
  for (size_t i = 0; i < composite->n_components; i++) {
    const TnPb__Component *part = composite->components[i];
    TN_TRY(add_dense_part(l, list, part->name, part->dtype, part->tensor_shape));
  }
  return TN_OK;
}

static const tn_model_value *read_values(const loading *l, TnPb__NamedTensorInfo *const *keys, size_t *count) {
  value_list list = {.keys = keys, .key_count = *count};
  tn_status status = TN_OK;
  for (size_t i = 0; status == TN_OK && i < list.key_count; i++) {
    list.key = keys[i]->key;
    list.parts = 0;
    status = add_parts(l, &list, keys[i]->value);
  }
  *count = list.values.count;
  tn_model_value *values = status == TN_OK ? tn_arena_allocate(l->s, &l->model->arena, *count, sizeof *values) : NULL;
  for (size_t i = 0; values && i < *count; i++) values[i] = list.values.items[i];
  if (values) qsort(values, *count, sizeof *values, compare_values);
  tn_free(l->s->context, list.values.items);
  return values;
}

static tn_status read_signature(loading *l, tn_bytes bytes) {
  const TnPb__NamedSignature *named =
      tn_proto_unpack(l->s, &l->model->arena, &tn_pb__named_signature__descriptor, bytes);
  if (!named) return tn_failure(l->s);
  const TnPb__Signature *signature = named->value;
  if (!signature) return TN_OK;
  tn_model_entry entry = {.key = named->key, .input_count = signature->n_inputs, .output_count = signature->n_outputs};
  entry.inputs = read_values(l, signature->inputs, &entry.input_count);
  entry.outputs = entry.inputs ? read_values(l, signature->outputs, &entry.output_count) : NULL;
  if (!entry.outputs) return tn_fail_within(l->s, "signature '%s'", named->key);
  if (!strcmp(named->key, TN_INIT_SIGNATURE) && entry.output_count) l->init_op = entry.outputs[0].tensor;
  if (!strncmp(named->key, HIDDEN_SIGNATURE_PREFIX, strlen(HIDDEN_SIGNATURE_PREFIX))) return TN_OK;
  return TN_PUSH(l->s, &l->model->signatures, entry);
}

static tn_status read_asset(loading *l, tn_bytes bytes) {
  tn_arena *arena = &l->model->arena;
  const TnPb__AssetFile *asset = tn_proto_unpack(l->s, arena, &tn_pb__asset_file__descriptor, bytes);
  if (!asset) return tn_failure(l->s);
  if (!tn_stays_inside(asset->filename))
    return tn_fail(l->s, TN_INVALID_ARGUMENT, "the asset name '%s' leaves the model's folder", asset->filename);
  if (!l->folder)
    return tn_fail(l->s, TN_UNSUPPORTED, "it has the asset '%s', so it must be loaded from its folder",
                   asset->filename);
  const char *path = tn_arena_printf(l->s, arena, "%s/assets/%s", l->folder, asset->filename);
  bool is_inside = false;
  TN_TRY(path ? tn_resolves_inside(l->s, l->folder, path, &is_inside) : tn_failure(l->s));
  if (!is_inside)
    return tn_fail(l->s, TN_INVALID_ARGUMENT,
                   "the asset '%s' is a link that leaves the model's folder; copy the model with `cp -rL`",
                   asset->filename);
  uint32_t output;
  tn_sheet *graph = &l->model->source.graph;
  uint32_t node = asset->tensor_info ? tn_sheet_find_tensor(graph, asset->tensor_info->name, &output) : TN_NO_NODE;
  if (node == TN_NO_NODE) return TN_OK;
  graph->nodes[node].asset_path = path;
  graph->nodes[node].asset_name = asset->filename;
  return TN_OK;
}

static tn_status read_collection(loading *l, tn_bytes bytes) {
  tn_bytes key = tn_proto_find(bytes, ENTRY_KEY);
  bool is_assets = spells(key, "saved_model_assets"), is_main_op = spells(key, "saved_model_main_op");
  if (!is_assets && !is_main_op && !spells(key, "legacy_init_op")) return TN_OK;
  const TnPb__NamedCollection *named =
      tn_proto_unpack(l->s, &l->model->arena, &tn_pb__named_collection__descriptor, bytes);
  if (!named) return tn_failure(l->s);
  const TnPb__AnyList *assets = is_assets && named->value ? named->value->any_list : NULL;
  for (size_t i = 0; assets && i < assets->n_value; i++) {
    ProtobufCBinaryData asset = assets->value[i]->value;
    if (asset.len) TN_TRY(read_asset(l, (tn_bytes){asset.data, asset.data + asset.len}));
  }
  const TnPb__NodeList *nodes = !is_assets && named->value ? named->value->node_list : NULL;
  if (nodes && nodes->n_value) *(is_main_op ? &l->main_op : &l->legacy_init_op) = nodes->value[0];
  return TN_OK;
}

static tn_status read_part(loading *l, const tn_field *field) {
  switch (field->number) {
  case META_SIGNATURE: return read_signature(l, field->bytes);
  case META_COLLECTION: return read_collection(l, field->bytes);
  case META_ASSET: return read_asset(l, field->bytes);
  case META_SAVER: {
    const TnPb__Saver *saver = tn_proto_unpack(l->s, &l->model->arena, &tn_pb__saver__descriptor, field->bytes);
    if (!saver) return tn_failure(l->s);
    l->restore_op = *saver->restore_op_name ? saver->restore_op_name : NULL;
    return TN_OK;
  }
  default: return TN_OK;
  }
}

/* The init op groups unrelated steps under NoOps. They are taken apart, so that each can run without the others. */
tn_status tn_model_list_init_steps(tn_scope *s, tn_model *model, const char *init_op) {
  const tn_sheet *graph = &model->source.graph;
  uint32_t output, root = tn_sheet_find_tensor(graph, init_op + (*init_op == '^'), &output);
  if (root == TN_NO_NODE) return tn_fail(s, TN_NOT_FOUND, "the init op '%s' is not in the graph", init_op);
  bool *is_listed = tn_allocate_zeroed(s, graph->node_count, sizeof *is_listed);
  if (!is_listed) return tn_failure(s);
  tn_order pending = {0};
  tn_status status = TN_PUSH(s, &pending, root);
  while (status == TN_OK && pending.count) {
    uint32_t number = pending.items[--pending.count];
    if (number == TN_NO_NODE || is_listed[number]) continue;
    is_listed[number] = true;
    const tn_source_node *node = &graph->nodes[number];
    if (!tn_source_is(node, "NoOp")) status = TN_PUSH(s, &model->init_steps, (tn_init_step){.node = number});
    for (uint32_t i = node->link_count; status == TN_OK && tn_source_is(node, "NoOp") && i-- > 0;)
      status = TN_PUSH(s, &pending, node->links[i].node);
  }
  tn_free(s->context, pending.items);
  tn_free(s->context, is_listed);
  return status;
}

tn_status tn_model_read_saved(tn_scope *s, tn_model *model, const tn_file *file, tn_bytes bytes, const char *folder) {
  tn_bytes meta_graph = bytes;
  TN_TRY(choose_meta_graph(s, bytes, &meta_graph));
  TN_TRY(tn_source_read(s, &model->source, file, tn_proto_find(meta_graph, META_GRAPH)));
  loading l = {.s = s, .model = model, .folder = folder};
  for (tn_field field; tn_take_field(&meta_graph, &field);) TN_TRY(read_part(&l, &field));
  tn_file_done_with(file, bytes.at, bytes.end);
  if (model->signatures.count)
    qsort(model->signatures.items, model->signatures.count, sizeof *model->signatures.items, compare_entries);

  const char *init_op = l.init_op ? l.init_op : l.main_op;
  if (!init_op) init_op = l.legacy_init_op;
  if (init_op) TN_TRY(tn_model_list_init_steps(s, model, init_op));
  return l.restore_op ? tn_model_restore(s, model, l.restore_op, folder) : TN_OK;
}

tn_status tn_check_saved_format(tn_scope *s, const tn_source_node *node) {
  const TnPb__AttrValue *format = TN_SOURCE_ATTR(node, TN_ATTR_FORMAT, I);
  if (!format || format->i <= TN_SAVED_FORMAT) return TN_OK;
  return tn_fail(s, TN_UNSUPPORTED, "it was saved in Tenon's format %lld, and this version reads up to %d",
                 (long long)format->i, TN_SAVED_FORMAT);
}

uint32_t tn_model_find_marker(const tn_model *model, const char *key) {
  for (uint32_t i = 0; i < model->source.graph.node_count; i++) {
    const tn_source_node *node = &model->source.graph.nodes[i];
    if (!tn_source_is(node, "NoOp") || !TN_SOURCE_ATTR(node, TN_ATTR_SIGNATURE, S)) continue;
    if (!key || tn_string_is(tn_source_string(node, TN_ATTR_SIGNATURE), key)) return i;
  }
  return TN_NO_NODE;
}

/* A marker lists each port as its name, then its tensor. What a signature declares of it is among `declared`. */
static const tn_model_value *read_marked_ports(tn_scope *s, tn_model *model, const TnPb__AttrValue *attr,
                                               const tn_model_value *declared, size_t *count) {
  size_t declared_count = *count;
  *count = attr ? attr->list->n_s / 2 : 0;
  tn_model_value *values = tn_arena_allocate(s, &model->arena, *count, sizeof *values);
  tn_reading reading = {s, &model->source, &model->source.graph};
  for (size_t i = 0; values && i < *count; i++) {
    tn_string name = tn_string_of(attr->list->s[2 * i]), tensor = tn_string_of(attr->list->s[2 * i + 1]);
    values[i] =
        (tn_model_value){tn_arena_text(s, &model->arena, name.bytes, name.length),
                         tn_arena_text(s, &model->arena, tensor.bytes, tensor.length), TN_NO_DTYPE, TN_ANY_SHAPE};
    if (!values[i].name || !values[i].tensor) return NULL;
    const tn_model_value *known =
        declared ? bsearch(&values[i], declared, declared_count, sizeof *declared, compare_values) : NULL;
    if (known) values[i] = *known;
    uint32_t output, node = tn_sheet_find_tensor(reading.sheet, values[i].tensor, &output);
    if (known || node == TN_NO_NODE) continue;
    values[i].dtype = tn_source_output_type(&reading, node, output);
    if (tn_source_shape(s, &model->source, &reading.sheet->nodes[node], &model->arena, &values[i].shape) != TN_OK)
      return NULL;
  }
  return values;
}

static tn_status apply_marker(tn_scope *s, tn_model *model, const tn_source_node *marker, tn_model_entry *entry) {
  TN_TRY(tn_check_saved_format(s, marker));
  entry->inputs = read_marked_ports(s, model, TN_SOURCE_ATTR(marker, TN_ATTR_SIGNATURE_INPUTS, LIST), entry->inputs,
                                    &entry->input_count);
  entry->outputs = read_marked_ports(s, model, TN_SOURCE_ATTR(marker, TN_ATTR_SIGNATURE_OUTPUTS, LIST), entry->outputs,
                                     &entry->output_count);
  return entry->inputs && entry->outputs ? TN_OK : tn_failure(s);
}

tn_status tn_model_read_markers(tn_scope *s, tn_model *model) {
  const tn_source_node *nodes = model->source.graph.nodes;
  uint32_t first = tn_model_find_marker(model, NULL);
  if (first == TN_NO_NODE) return TN_OK;
  if (!model->is_saved_model) {
    tn_string key = tn_source_string(&nodes[first], TN_ATTR_SIGNATURE);
    tn_model_entry entry = {.key = tn_arena_text(s, &model->arena, key.bytes, key.length)};
    TN_TRY(entry.key ? TN_PUSH(s, &model->signatures, entry) : tn_failure(s));
  }
  for (size_t i = 0; i < model->signatures.count; i++) {
    uint32_t marker = tn_model_find_marker(model, model->signatures.items[i].key);
    if (marker != TN_NO_NODE) TN_TRY(apply_marker(s, model, &nodes[marker], &model->signatures.items[i]));
  }
  return TN_OK;
}
