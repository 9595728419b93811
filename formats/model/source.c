#include "formats/model/source.h"
#include "formats/tensorflow/versions.h"
#include <string.h>

enum { GRAPH_NODE = 1, GRAPH_LIBRARY = 2, GRAPH_VERSIONS = 4, LIBRARY_FUNCTION = 1, FUNCTION_SIGNATURE = 1, NAME = 1 };

static void finish_store(tn_object *object) {
  tn_arena_free(object->context, &((struct tn_source_store *)object)->arena);
}

static const tn_class store_class = {.name = "model file", .finish = finish_store};

tn_status tn_source_start(tn_scope *s, tn_source *source) {
  pthread_mutex_init(&source->lock, NULL);
  source->graph.name = "graph";
  source->store = tn_object_new(s, &store_class, sizeof *source->store);
  return source->store ? TN_OK : tn_failure(s);
}

static void free_sheet(const tn_context *context, tn_sheet *sheet) {
  for (size_t i = 0; i < sheet->node_count; i++) tn_release(atomic_load(&sheet->nodes[i].value));
  tn_table_free(context, &sheet->names);
  tn_table_free(context, &sheet->tensor_names);
  tn_free(context, sheet->encoded);
}

void tn_source_free(const tn_context *context, tn_source *source) {
  free_sheet(context, &source->graph);
  for (size_t i = 0; i < source->functions.count; i++) free_sheet(context, &source->functions.items[i]);
  tn_free(context, source->functions.items);
  tn_table_free(context, &source->function_names);
  tn_release(source->store);
  pthread_mutex_destroy(&source->lock);
}

static uint32_t find_among(const tn_sheet *sheet, const char *name, size_t length, bool arguments) {
  uint64_t hash = tn_hash_bytes(name, length);
  uint32_t index;
  for (size_t cursor = 0; tn_table_next(&sheet->names, hash, &cursor, &index);) {
    const tn_source_node *node = &sheet->nodes[index];
    if (!node->proto == arguments && strlen(node->name) == length && !memcmp(node->name, name, length)) return index;
  }
  return TN_NO_NODE;
}

uint32_t tn_sheet_find(const tn_sheet *sheet, const char *name, size_t length) {
  return find_among(sheet, name, length, false);
}

bool tn_split_index(const char *text, size_t *length, uint32_t *index) {
  size_t first = *length;
  while (first > 0 && text[first - 1] >= '0' && text[first - 1] <= '9') first--;
  *index = 0;
  if (first == *length || first == 0 || text[first - 1] != ':' || *length - first > 9) return false;
  for (size_t i = first; i < *length; i++) *index = *index * 10 + (uint32_t)(text[i] - '0');
  *length = first - 1;
  return true;
}

const tn_link *tn_sheet_named_tensor(const tn_sheet *sheet, const char *name) {
  uint64_t hash = tn_hash_text(name);
  uint32_t index;
  for (size_t cursor = 0; tn_table_next(&sheet->tensor_names, hash, &cursor, &index);)
    if (!strcmp(sheet->tensors[index].text, name)) return &sheet->tensors[index];
  return NULL;
}

uint32_t tn_sheet_find_tensor(const tn_sheet *sheet, const char *name, uint32_t *output) {
  const tn_link *named = tn_sheet_named_tensor(sheet, name);
  if (named) {
    *output = named->index;
    return named->node;
  }
  size_t length = strlen(name);
  tn_split_index(name, &length, output);
  return tn_sheet_find(sheet, name, length);
}

static tn_status resolve(tn_scope *s, tn_arena *arena, tn_sheet *sheet, tn_link *link) {
  const char *text = link->text + (link->text[0] == '^');
  link->is_control |= text != link->text;
  size_t length = strlen(text);
  bool has_index = !link->is_control && tn_split_index(text, &length, &link->index);
  const char *colon = sheet->signature && has_index ? memrchr(text, ':', length) : NULL;
  if (colon) {
    link->arg = tn_arena_text(s, arena, colon + 1, (size_t)(text + length - colon - 1));
    if (!link->arg) return tn_failure(s);
    length = (size_t)(colon - text);
  }
  bool is_argument = sheet->signature && !colon && !link->is_control;
  link->node = find_among(sheet, text, length, is_argument);
  if (link->node == TN_NO_NODE && !colon) link->node = find_among(sheet, text, length, !is_argument);
  if (link->node != TN_NO_NODE) {
    link->next = sheet->nodes[link->node].readers;
    sheet->nodes[link->node].readers = link;
  }
  return TN_OK;
}

static tn_status link_node(tn_scope *s, tn_arena *arena, tn_sheet *sheet, uint32_t index) {
  tn_source_node *node = &sheet->nodes[index];
  if (!node->proto || !node->proto->n_input) return TN_OK;
  node->links = tn_arena_allocate(s, arena, node->proto->n_input, sizeof *node->links);
  if (!node->links) return tn_failure(s);
  for (int controls = 0; controls < 2; controls++) {
    node->input_count = node->link_count;
    for (size_t i = 0; i < node->proto->n_input; i++) {
      const char *text = node->proto->input[i];
      if ((text[0] == '^') != controls) continue;
      tn_link *link = &node->links[node->link_count];
      *link = (tn_link){.text = text, .reader = index, .position = node->link_count++};
      TN_TRY(resolve(s, arena, sheet, link));
    }
  }
  const TnPb__AttrValue *validate = tn_source_is(node, "Assign") ? TN_SOURCE_ATTR(node, "validate_shape", B) : NULL;
  if (validate && !validate->b && node->links[0].node != TN_NO_NODE)
    sheet->nodes[node->links[0].node].is_reshaped = true;
  return TN_OK;
}

static tn_status make_room_for_nodes(tn_scope *s, tn_arena *arena, tn_sheet *sheet, size_t count) {
  size_t limit = TN_MIN(s->context->options.max_nodes, TN_NO_NODE - 1);
  if (count > limit)
    tn_fail(s, TN_LIMIT_EXCEEDED, "there are %zu nodes, and the limit is %zu (max_nodes)", count, limit);
  else
    sheet->nodes = tn_arena_zeroed(s, arena, count, sizeof *sheet->nodes);
  return sheet->nodes ? TN_OK : tn_failure(s);
}

static tn_status append_node(tn_scope *s, tn_sheet *sheet, const char *name, const TnPb__Node *proto) {
  size_t length = strlen(name);
  if (!length || (proto && !*proto->op))
    return tn_fail(s, TN_DATA_LOSS, "node %zu ('%s') has no name or no op type", sheet->node_count, name);
  if (find_among(sheet, name, length, !proto) != TN_NO_NODE)
    return tn_fail(s, TN_INVALID_ARGUMENT, "two nodes have the name '%s'", name);
  tn_source_node *node = &sheet->nodes[sheet->node_count];
  node->name = name;
  node->op_type = proto ? proto->op : "Placeholder";
  node->proto = proto;
  if (proto) tn_adopt_plugin_call(node);
  return tn_table_add(s, &sheet->names, tn_hash_bytes(name, length), (uint32_t)sheet->node_count++);
}

static tn_status link_nodes(tn_scope *s, tn_arena *arena, tn_sheet *sheet) {
  for (uint32_t i = 0; i < sheet->node_count; i++) TN_TRY(link_node(s, arena, sheet, i));
  return TN_OK;
}

static tn_status refuse_damage(tn_scope *s, const char *part) {
  return tn_fail(s, TN_DATA_LOSS, "the %s is cut short or damaged", part);
}

static tn_sheet *find_function(const tn_source *source, const char *name) {
  uint64_t hash = tn_hash_text(name);
  uint32_t index;
  for (size_t cursor = 0; tn_table_next(&source->function_names, hash, &cursor, &index);)
    if (!strcmp(source->functions.items[index].name, name)) return &source->functions.items[index];
  return NULL;
}

static tn_status keep_function(tn_scope *s, tn_source *source, tn_bytes bytes) {
  tn_bytes name = tn_proto_find(tn_proto_find(bytes, FUNCTION_SIGNATURE), NAME);
  tn_sheet sheet = {.number = source->functions.count + 1, .encoded_length = tn_bytes_left(bytes)};
  sheet.name = tn_arena_text(s, &source->store->arena, (const char *)name.at, tn_bytes_left(name));
  if (!sheet.name) return tn_failure(s);
  if (find_function(source, sheet.name)) return TN_OK; /* libraries that were merged repeat their functions */
  TN_TRY(TN_MAKE_ROOM(s, &source->functions, 1));
  sheet.encoded = tn_allocate(s, sheet.encoded_length, 1);
  if (!sheet.encoded) return tn_failure(s);
  memcpy(sheet.encoded, bytes.at, sheet.encoded_length);
  source->functions.items[source->functions.count++] = sheet;
  return tn_table_add(s, &source->function_names, tn_hash_text(sheet.name), (uint32_t)sheet.number - 1);
}

static tn_status read_library(tn_scope *s, tn_source *source, const tn_file *file, tn_bytes bytes) {
  for (tn_field field; bytes.at < bytes.end;) {
    if (!tn_take_field(&bytes, &field)) return refuse_damage(s, "function library");
    if (field.number == LIBRARY_FUNCTION) TN_TRY(keep_function(s, source, field.bytes));
    tn_file_done_with(file, field.bytes.at, field.bytes.end);
  }
  return TN_OK;
}

/* The elements of a large constant stay in the mapped file. */
static const TnPb__Node *unpack_node(tn_scope *s, tn_source *source, const tn_file *file, tn_bytes bytes) {
  enum { NODE_ATTR = 5, ATTR_VALUE = 2, VALUE_TENSOR = 8, TENSOR_CONTENT = 4 };
  tn_arena *arena = &source->store->arena;
  bool may_stay = s->context->options.flags & TN_CONTEXT_MAPS_FILES;
  tn_bytes rest = may_stay && tn_mapping_keeps(file->mapping, bytes.at, tn_bytes_left(bytes)) ? bytes : (tn_bytes){0};
  size_t attr = 0;
  for (tn_field field; tn_take_field(&rest, &field); attr += field.number == NODE_ATTR) {
    tn_bytes value = tn_proto_find(field.bytes, ATTR_VALUE), tensor = tn_proto_find(value, VALUE_TENSOR);
    tn_bytes content = tn_proto_find(tensor, TENSOR_CONTENT), path[] = {field.bytes, value, tensor, content};
    if (field.number != NODE_ATTR || !tn_mapping_keeps(file->mapping, content.at, tn_bytes_left(content))) continue;
    if (!source->mapping && tn_arena_hold(s, arena, file->mapping)) return NULL;
    source->mapping = file->mapping;
    const TnPb__Node *node =
        tn_proto_unpack_without(s, arena, &tn_pb__node__descriptor, bytes, path, TN_COUNT_OF(path));
    const TnPb__AttrValue *unpacked = node ? node->attr[attr]->value : NULL;
    if (unpacked && unpacked->value_case == TN_PB__ATTR_VALUE__VALUE_TENSOR)
      unpacked->tensor->tensor_content = (ProtobufCBinaryData){tn_bytes_left(content), (uint8_t *)content.at};
    return node;
  }
  return tn_proto_unpack(s, arena, &tn_pb__node__descriptor, bytes);
}

tn_status tn_source_read(tn_scope *s, tn_source *source, const tn_file *file, tn_bytes bytes) {
  tn_arena *arena = &source->store->arena;
  size_t count = 0;
  tn_field field;
  for (tn_bytes rest = bytes; rest.at < rest.end; count += field.number == GRAPH_NODE) {
    if (!tn_take_field(&rest, &field)) return refuse_damage(s, "GraphDef");
    tn_file_done_with(file, field.bytes.at, field.bytes.end);
  }
  if (count == 0) return tn_fail(s, TN_DATA_LOSS, "there are no nodes; this is not a GraphDef or a SavedModel");
  TN_TRY(make_room_for_nodes(s, arena, &source->graph, count));

  while (tn_take_field(&bytes, &field)) {
    if (field.number == GRAPH_NODE && source->graph.node_count < count) {
      const TnPb__Node *node = unpack_node(s, source, file, field.bytes);
      TN_TRY(node ? append_node(s, &source->graph, node->name, node) : tn_failure(s));
      tn_file_done_with(file, field.bytes.at, field.bytes.end);
    } else if (field.number == GRAPH_LIBRARY) {
      TN_TRY(read_library(s, source, file, field.bytes));
    } else if (field.number == GRAPH_VERSIONS) {
      const TnPb__Versions *versions = tn_proto_unpack(s, arena, &tn_pb__versions__descriptor, field.bytes);
      TN_TRY(versions ? tn_check_consumer(s, versions, TN_GRAPH_CONSUMER) : tn_failure(s));
      source->producer = versions->producer;
    }
  }
  return link_nodes(s, arena, &source->graph);
}

/* The results are most often in the order of the output args. */
static const char *result_named(const TnPb__Function *function, const char *name, size_t likely) {
  for (size_t i = 0; i < function->n_ret; i++) {
    const TnPb__NamePair *pair = function->ret[(likely + i) % function->n_ret];
    if (!strcmp(pair->key, name)) return pair->value;
  }
  return NULL;
}

static tn_status link_results(tn_scope *s, tn_arena *arena, tn_sheet *sheet, const TnPb__Function *function) {
  size_t outputs = sheet->signature->n_output_arg;
  sheet->result_count = outputs + function->n_control_ret;
  sheet->results = tn_arena_allocate(s, arena, sheet->result_count, sizeof *sheet->results);
  if (!sheet->results) return tn_failure(s);
  for (uint32_t i = 0; i < sheet->result_count; i++) {
    const char *text = i < outputs ? result_named(function, sheet->signature->output_arg[i]->name, i)
                                   : function->control_ret[i - outputs]->value;
    if (!text) return tn_fail(s, TN_DATA_LOSS, "nothing gives the output '%s'", sheet->signature->output_arg[i]->name);
    sheet->results[i] = (tn_link){.text = text, .reader = TN_NO_NODE, .position = i, .is_control = i >= outputs};
    TN_TRY(resolve(s, arena, sheet, &sheet->results[i]));
  }
  return TN_OK;
}

static tn_status decode_into(tn_scope *s, tn_arena *arena, tn_bytes bytes, tn_sheet *sheet) {
  const TnPb__Function *function = tn_proto_unpack(s, arena, &tn_pb__function__descriptor, bytes);
  if (!function) return tn_failure(s);
  const TnPb__FunctionSignature *signature = sheet->signature = function->signature;
  if (!signature) return refuse_damage(s, "signature");
  TN_TRY(make_room_for_nodes(s, arena, sheet, signature->n_input_arg + function->n_node_def));
  for (size_t i = 0; i < signature->n_input_arg; i++)
    TN_TRY(append_node(s, sheet, signature->input_arg[i]->name, NULL));
  for (size_t i = 0; i < function->n_node_def; i++)
    TN_TRY(append_node(s, sheet, function->node_def[i]->name, function->node_def[i]));
  TN_TRY(link_nodes(s, arena, sheet));
  return link_results(s, arena, sheet, function);
}

static tn_status decode(tn_scope *s, tn_source *source, tn_sheet *sheet) {
  tn_arena *arena = &source->store->arena;
  char *mark = arena->next;
  tn_sheet decoded = {0};
  if (decode_into(s, arena, (tn_bytes){sheet->encoded, sheet->encoded + sheet->encoded_length}, &decoded) != TN_OK) {
    free_sheet(s->context, &decoded);
    tn_arena_rewind(s->context, arena, mark);
    return tn_fail_within(s, "function '%s'", sheet->name);
  }
  /* Other threads read the name without the lock, so the sheet is not assigned whole. */
  sheet->node_count = decoded.node_count;
  sheet->nodes = decoded.nodes;
  sheet->names = decoded.names;
  sheet->signature = decoded.signature;
  sheet->results = decoded.results;
  sheet->result_count = decoded.result_count;
  tn_free(s->context, sheet->encoded);
  sheet->encoded = NULL;
  return TN_OK;
}

bool tn_source_has_function(const tn_source *source, const char *name) { return find_function(source, name); }

tn_sheet *tn_source_function(tn_scope *s, tn_source *source, const char *name) {
  tn_sheet *sheet = find_function(source, name);
  if (!sheet) {
    tn_fail(s, TN_NOT_FOUND, "the function '%s' is not in the model's library", name);
    return NULL;
  }
  pthread_mutex_lock(&source->lock);
  tn_status status = sheet->encoded ? decode(s, source, sheet) : TN_OK;
  pthread_mutex_unlock(&source->lock);
  return status == TN_OK ? sheet : NULL;
}

/* The bytes that a tensor takes beyond those in the file, where one value can stand for any number of elements. */
static size_t claimed_bytes(const TnPb__Tensor *proto) {
  if (!proto || !proto->tensor_shape || proto->tensor_content.len) return 0;
  size_t bytes = tn_dtype_sizes[tn_dtype_from_proto((int)proto->dtype)];
  size_t count = 1, repeated = 0;
  for (size_t i = 0; i < proto->tensor_shape->n_dim; i++)
    if (!tn_size_multiply(count, TN_MAX(proto->tensor_shape->dim[i]->size, 0), &count)) count = SIZE_MAX;
  size_t given = proto->n_string_val;
  if (given && given < count && !tn_size_multiply(count - given, proto->string_val[given - 1].len, &repeated))
    return SIZE_MAX;
  return tn_size_multiply(bytes, count, &bytes) && tn_size_add(bytes, repeated, &bytes) ? bytes : SIZE_MAX;
}

static tn_status require_room(tn_scope *s, tn_source *source, size_t pending, size_t claimed) {
  size_t limit = s->context->options.max_bytes, room = limit - TN_MIN(limit, atomic_load(&source->constant_bytes));
  if (claimed <= room - TN_MIN(room, pending)) return TN_OK;
  return tn_fail(s, TN_LIMIT_EXCEEDED,
                 "a constant of %zu bytes takes the model's constants past the limit of %zu (max_bytes)", claimed,
                 limit);
}

tn_status tn_source_check_room(tn_scope *s, tn_source *source, const tn_source_node *node, size_t *pending) {
  if (!tn_source_is(node, "Const") || atomic_load(&(node->original ? node->original : node)->value)) return TN_OK;
  const TnPb__AttrValue *attr = TN_SOURCE_ATTR(node, "value", TENSOR);
  size_t claimed = attr ? claimed_bytes(attr->tensor) : 0;
  if (require_room(s, source, *pending, claimed) != TN_OK) return tn_fail_within(s, "node '%s'", node->name);
  *pending += claimed;
  return TN_OK;
}

tn_tensor *tn_source_tensor(tn_scope *s, tn_source *source, const TnPb__Tensor *proto) {
  size_t claimed = claimed_bytes(proto);
  if (require_room(s, source, 0, claimed) != TN_OK) return NULL;
  bool is_mapped = proto && tn_mapping_keeps(source->mapping, proto->tensor_content.data, proto->tensor_content.len);
  if (is_mapped && tn_mapping_verify(s, source->mapping) != TN_OK) return NULL;
  tn_tensor *tensor = tn_tensor_from_proto(s, proto, is_mapped ? (const void *)source->mapping : source->store);
  if (tensor) atomic_fetch_add(&source->constant_bytes, claimed);
  return tensor;
}

tn_tensor *tn_source_constant(tn_scope *s, tn_source *source, tn_source_node *node) {
  if (node->original) node = node->original;
  tn_tensor *known = atomic_load(&node->value);
  if (known) return known;
  const TnPb__AttrValue *attr = TN_SOURCE_ATTR(node, "value", TENSOR);
  if (!attr) {
    tn_fail(s, TN_INVALID_ARGUMENT, "the tensor attr 'value' is missing");
    return NULL;
  }
  tn_tensor *made = tn_source_tensor(s, source, attr->tensor);
  if (!made || atomic_compare_exchange_strong(&node->value, &known, made)) return made;
  tn_release(made);
  return known;
}

const TnPb__AttrValue *tn_source_attr(const tn_source_node *node, const char *name) {
  for (size_t i = node->proto ? node->proto->n_attr : 0; i-- > 0;)
    if (!strcmp(node->proto->attr[i]->key, name)) return node->proto->attr[i]->value;
  return NULL;
}

const TnPb__AttrValue *tn_source_attr_of(const tn_source_node *node, const char *name,
                                         TnPb__AttrValue__ValueCase kind) {
  const TnPb__AttrValue *attr = tn_source_attr(node, name);
  return attr && attr->value_case == kind ? attr : NULL;
}

tn_string tn_source_string(const tn_source_node *node, const char *name) {
  const TnPb__AttrValue *attr = TN_SOURCE_ATTR(node, name, S);
  return attr ? tn_string_of(attr->s) : (tn_string){0, ""};
}

bool tn_source_is(const tn_source_node *node, const char *op_type) {
  return node->proto && !node->onnx && !strcmp(node->op_type, op_type);
}
