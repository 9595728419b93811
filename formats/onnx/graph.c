/* Graphs, subgraphs and functions as sheets. A function is read anew for each call, with the caller's attributes. */
#include "formats/onnx/reader.h"
#include "formats/onnx/rows.h"

enum {
  GRAPH_NODE = 1,
  GRAPH_INITIALIZER = 5,
  GRAPH_INPUT = 11,
  GRAPH_OUTPUT = 12,
  GRAPH_VALUE = 13,
  GRAPH_SPARSE = 15
};
enum {
  FUNCTION_INPUT = 4,
  FUNCTION_OUTPUT,
  FUNCTION_NODE = 7,
  FUNCTION_OPSET = 9,
  FUNCTION_DEFAULT = 11,
  FUNCTION_VALUE
};
enum { TENSOR_NAME = 8, SPARSE_VALUES = 1, ATTRIBUTE_NAME = 1 };
enum { KIND_FLOAT = 1, KIND_INT, KIND_STRING, KIND_TENSOR, KIND_GRAPH, KIND_FLOATS, KIND_INTS, KIND_STRINGS };

/* A call of a function. */
typedef struct call {
  const TnPb__OnnxNode *node;
  tn_bytes defaults; /* the part of the function that holds the defaults of its attributes */
} call;

typedef struct sheet_reader {
  tn_onnx_reader *r;
  tn_scope *s;
  const tn_onnx_opsets *opsets;
  const call *call;                 /* that this is, or lies within; or NULL */
  const struct sheet_reader *outer; /* of a subgraph */
  tn_sheet sheet;
  TN_VECTOR(tn_source_node) nodes;
  TN_VECTOR(tn_link) tensors; /* one of no node is an input that the caller left out */
  TN_VECTOR(tn_link) results;
  TN_VECTOR(tn_model_value) ports; /* of the model's own graph: the inputs, then the outputs */
  size_t own_count, first_capture;
} sheet_reader;

static void free_reader(sheet_reader *g) {
  const tn_context *context = g->s->context;
  tn_free(context, g->nodes.items);
  tn_free(context, g->tensors.items);
  tn_free(context, g->results.items);
  tn_free(context, g->ports.items);
  tn_table_free(context, &g->sheet.names);
  tn_table_free(context, &g->sheet.tensor_names);
}

static const char *keep(sheet_reader *g, const char *text) {
  return tn_arena_text(g->s, g->r->kept, text, strlen(text));
}

static const tn_link *find_tensor(const sheet_reader *g, const char *name) {
  return tn_sheet_named_tensor(&(tn_sheet){.tensor_names = g->sheet.tensor_names, .tensors = g->tensors.items}, name);
}

/* The node that gives a tensor, unless that is an input, or there is none. */
static const tn_onnx_node *maker_of(const sheet_reader *g, const tn_link *tensor) {
  return tensor && g->nodes.items && tensor->node != TN_NO_NODE ? g->nodes.items[tensor->node].onnx : NULL;
}

static tn_status define(sheet_reader *g, const char *name, uint32_t node, size_t output) {
  if (!name) return tn_failure(g->s);
  if (find_tensor(g, name)) return tn_fail(g->s, TN_INVALID_ARGUMENT, "two tensors have the name '%s'", name);
  TN_TRY(TN_PUSH(g->s, &g->tensors, (tn_link){.text = name, .node = node, .index = (uint32_t)output}));
  return tn_table_add(g->s, &g->sheet.tensor_names, tn_hash_text(name), (uint32_t)g->tensors.count - 1);
}

/* Nodes need no names in ONNX, and may share them with tensors. */
static tn_status add_node(sheet_reader *g, tn_source_node *node) {
  size_t limit = TN_MIN(g->s->context->options.max_nodes, TN_NO_NODE - 1);
  if (++g->r->node_count > limit)
    return tn_fail(g->s, TN_LIMIT_EXCEEDED, "with its calls inlined, the graph has more than %zu nodes (max_nodes)",
                   limit);
  TN_TRY(tn_scope_poll(g->s));
  g->sheet.nodes = g->nodes.items;
  while (node->name && tn_sheet_find(&g->sheet, node->name, strlen(node->name)) != TN_NO_NODE)
    node->name = tn_arena_printf(g->s, g->r->kept, "%s_%zu", node->name, g->nodes.count);
  TN_TRY(node->name ? TN_MAKE_ROOM(g->s, &g->nodes, 1) : tn_failure(g->s));
  memcpy(&g->nodes.items[g->nodes.count], node, sizeof *node);
  return tn_table_add(g->s, &g->sheet.names, tn_hash_text(node->name), (uint32_t)g->nodes.count++);
}

/* Adds a node that gives one tensor, and has its name. */
static tn_status add_leaf(sheet_reader *g, tn_source_node *node) {
  TN_TRY(define(g, node->name, (uint32_t)g->nodes.count, 0));
  return add_node(g, node);
}

static tn_status add_argument(sheet_reader *g, const char *name) {
  return add_leaf(g, &(tn_source_node){.name = name, .op_type = "Placeholder"});
}

/* A message with room for the few attrs that the rest of a model reads from there. */
static TnPb__Node *new_message(sheet_reader *g, size_t most_attrs) {
  TnPb__Node *message = TN_PROTO_NEW(g->s, g->r->kept, node);
  if (message) message->attr = tn_arena_allocate(g->s, g->r->kept, most_attrs, sizeof *message->attr);
  return message && message->attr ? message : NULL;
}

static TnPb__AttrValue *add_attr(sheet_reader *g, TnPb__Node *message, const char *key,
                                 TnPb__AttrValue__ValueCase kind) {
  TnPb__Attr *attr = message ? TN_PROTO_NEW(g->s, g->r->kept, attr) : NULL;
  if (!attr || !(attr->value = TN_PROTO_NEW(g->s, g->r->kept, attr_value))) return NULL;
  attr->key = (char *)key;
  attr->value->value_case = kind;
  message->attr[message->n_attr++] = attr;
  return attr->value;
}

static tn_status add_placeholder(sheet_reader *g, tn_model_value value) {
  TnPb__Node *message = new_message(g, 2);
  TnPb__AttrValue *dtype = add_attr(g, message, "dtype", TN_PB__ATTR_VALUE__VALUE_TYPE);
  TnPb__AttrValue *shape = add_attr(g, message, "shape", TN_PB__ATTR_VALUE__VALUE_SHAPE);
  if (!dtype || !shape || !(shape->shape = tn_shape_to_proto(g->s, g->r->kept, value.shape))) return tn_failure(g->s);
  dtype->type = (TnPb__DataType)value.dtype;
  TN_TRY(TN_PUSH(g->s, &g->ports, value));
  return add_leaf(g, &(tn_source_node){.name = value.name, .op_type = "Placeholder", .proto = message});
}

/* A tensor of a type that Tenon lacks matters only if its node is needed. */
static tn_status read_tensor_attr(sheet_reader *g, const char *name, tn_bytes bytes, tn_onnx_node *node,
                                  tn_attr *attrs) {
  tn_tensor *tensor = tn_onnx_read_tensor(g->r, bytes);
  if (tensor) attrs[node->attrs.count++] = tn_attr_tensor(name, tensor);
  if (!tensor && tn_error_code(g->s) == TN_UNSUPPORTED) node->refusal = keep(g, tn_error_message(g->s));
  return tensor || (node->refusal && tn_error_code(g->s) == TN_UNSUPPORTED) ? TN_OK : tn_failure(g->s);
}

static tn_status read_initializer(sheet_reader *g, tn_bytes bytes, bool is_sparse) {
  struct {
    tn_onnx_node node;
    tn_attr value;
    tn_onnx_output output;
  } *made = tn_arena_zeroed(g->s, g->r->kept, 1, sizeof *made);
  if (is_sparse) bytes = tn_proto_find(bytes, SPARSE_VALUES);
  const char *name = tn_onnx_text(g->s, g->r->kept, tn_proto_find(bytes, TENSOR_NAME));
  const TnPb__Node *message = new_message(g, 0);
  if (!made || !name || !message) return tn_failure(g->s);
  made->node = (tn_onnx_node){tn_onnx_find_row("", "Constant", 1), .attrs = {0, &made->value}, .output_count = 1,
                              .outputs = &made->output};
  made->output = (tn_onnx_output){.is_wanted = true, .shape = TN_ANY_SHAPE};
  if (is_sparse)
    made->node.refusal = "sparse initializers are not supported";
  else if (read_tensor_attr(g, "value", bytes, &made->node, &made->value) != TN_OK)
    return tn_fail_within(g->s, "initializer '%s'", name);
  const tn_tensor *value = made->value.as.tensor;
  if (value) made->output = (tn_onnx_output){true, true, value->dtype, value->shape};
  if (!g->r->depth) tn_file_done_with(g->r->file, bytes.at, bytes.end);
  return add_leaf(g, &(tn_source_node){.name = name, .op_type = "Const", .proto = message, .onnx = &made->node});
}

/* An initializer of the same name is the input's default. */
static tn_status read_input(sheet_reader *g, tn_bytes bytes) {
  tn_model_value value;
  TN_TRY(tn_onnx_read_value(g->r, bytes, &value));
  const tn_onnx_node *initializer = maker_of(g, find_tensor(g, value.name));
  if (initializer && tn_shape_covers(value.shape, initializer->outputs->shape))
    initializer->outputs->shape = value.shape;
  if (initializer) return TN_OK;
  g->own_count++;
  return g->outer ? add_argument(g, value.name) : add_placeholder(g, value);
}

static tn_status note_value(sheet_reader *g, tn_bytes bytes, bool is_output) {
  tn_model_value value;
  TN_TRY(tn_onnx_read_value(g->r, bytes, &value));
  const tn_link *known = find_tensor(g, value.name);
  const tn_onnx_node *node = maker_of(g, known);
  if (node && value.dtype && !node->outputs[known->index].is_declared)
    node->outputs[known->index] = (tn_onnx_output){true, true, value.dtype, value.shape};
  if (!is_output) return TN_OK;
  if (g->outer) return TN_PUSH(g->s, &g->results, (tn_link){.text = value.name});
  if (!known) return tn_fail(g->s, TN_NOT_FOUND, "nothing gives the output '%s'", value.name);
  return TN_PUSH(g->s, &g->ports, value);
}

/* A node as it is being read. */
typedef struct draft {
  TnPb__OnnxNode *proto;
  tn_onnx_node *node;
  TnPb__Node *message;
  tn_attr *attrs;
  tn_onnx_body *bodies;
  TN_VECTOR(tn_link) links;
} draft;

static tn_status read_graph(sheet_reader *g, tn_bytes bytes);
static tn_status read_function(sheet_reader *g, tn_bytes bytes);

/* Adds a sheet to the library, as a body of the node. What it takes from around it becomes further links. */
static tn_status add_body(sheet_reader *g, draft *d, const char *attr, const char *label, sheet_reader *inner) {
  tn_source *source = g->r->source;
  tn_sheet *sheet = &inner->sheet;
  sheet->number = source->functions.count + 1;
  sheet->name = tn_arena_printf(g->s, g->r->kept, "%s#%zu", label, sheet->number);
  sheet->signature = TN_PROTO_NEW(g->s, g->r->kept, function_signature);
  TnPb__AttrValue *value = add_attr(g, d->message, attr, TN_PB__ATTR_VALUE__VALUE_FUNC);
  if (!sheet->name || !sheet->signature || !value || !(value->func = TN_PROTO_NEW(g->s, g->r->kept, function_name)))
    return tn_failure(g->s);
  value->func->name = (char *)sheet->name;
  d->bodies[d->node->body_count++] = (tn_onnx_body){attr,
                                                    sheet->name,
                                                    inner->own_count,
                                                    sheet->result_count,
                                                    d->links.count,
                                                    sheet->node_count - inner->first_capture};
  for (size_t i = inner->first_capture; i < sheet->node_count; i++) {
    const char *name = inner->tensors.items[inner->tensors.count - (sheet->node_count - i)].text;
    TN_TRY(TN_PUSH(g->s, &d->links, (tn_link){.text = name}));
  }
  TN_TRY(TN_PUSH(g->s, &source->functions, *sheet));
  sheet->names = sheet->tensor_names = (tn_table){0};
  return tn_table_add(g->s, &source->function_names, tn_hash_text(sheet->name), (uint32_t)sheet->number - 1);
}

static tn_status read_body(sheet_reader *g, draft *d, const char *attr, const char *label, sheet_reader *inner,
                           tn_bytes bytes) {
  int limit = g->s->context->options.max_nesting;
  if (g->r->depth >= limit)
    return tn_fail(g->s, TN_LIMIT_EXCEEDED, "subgraphs and functions nest deeper than the limit of %d (max_nesting)",
                   limit);
  g->r->depth++;
  tn_status status = inner->outer ? read_graph(inner, bytes) : read_function(inner, bytes);
  g->r->depth--;
  if (status == TN_OK) status = add_body(g, d, attr, label, inner);
  free_reader(inner);
  return status;
}

static tn_bytes find_defaults(tn_bytes function) {
  tn_bytes span = {function.at, function.at};
  const uint8_t *start = function.at;
  for (tn_field field; tn_take_field(&function, &field); start = function.at) {
    if (field.number != FUNCTION_DEFAULT) continue;
    if (span.at == span.end) span.at = start;
    span.end = function.at;
  }
  return span;
}

static tn_status read_call(sheet_reader *g, draft *d, tn_onnx_function *function) {
  if (function->is_entered)
    return tn_fail(g->s, TN_INVALID_ARGUMENT, "the function '%s' calls itself; recursive functions are not allowed",
                   function->name);
  TN_TRY(tn_onnx_charge(g->r, tn_bytes_left(function->bytes)));
  tn_onnx_opsets opsets = {.outer = g->opsets};
  TN_TRY(tn_onnx_read_opsets(g->r, function->bytes, FUNCTION_OPSET, &opsets));
  function->is_entered = true;
  sheet_reader inner = {g->r, g->s, &opsets, .call = &(call){d->proto, find_defaults(function->bytes)}};
  TN_TRY(read_body(g, d, "f", function->name, &inner, function->bytes));
  function->is_entered = false;
  d->node->row = &tn_onnx_call_row;
  return TN_OK;
}

/* Makes an attribute that refers to one of the function's a copy of that; or of no kind, if it has no value. */
static tn_status follow_reference(sheet_reader *g, TnPb__OnnxAttribute *attribute) {
  const TnPb__OnnxAttribute *found = NULL;
  for (size_t i = 0; g->call && i < g->call->node->n_attribute; i++) {
    const TnPb__OnnxAttribute *given = g->call->node->attribute[i];
    if (given->kind && !strcmp(given->name, attribute->reference)) found = given;
  }
  tn_bytes rest = g->call ? g->call->defaults : (tn_bytes){0};
  for (tn_field field; !found && g->call && tn_take_field(&rest, &field);) {
    tn_bytes name = tn_proto_find(field.bytes, ATTRIBUTE_NAME);
    if (field.number != FUNCTION_DEFAULT ||
        !tn_string_is((tn_string){tn_bytes_left(name), (const char *)name.at}, attribute->reference))
      continue;
    found = tn_proto_unpack(g->s, &g->r->scratch, &tn_pb__onnx_attribute__descriptor, field.bytes);
    if (!found) return tn_failure(g->s);
  }
  char *name = attribute->name;
  attribute->kind = 0;
  if (found) *attribute = *found;
  attribute->name = name;
  return tn_onnx_charge(g->r, protobuf_c_message_get_packed_size(&attribute->base));
}

static tn_status read_plain_attr(sheet_reader *g, const char *name, const TnPb__OnnxAttribute *from, tn_attr *kept) {
  double *reals = tn_arena_allocate(g->s, &g->r->scratch, from->n_reals, sizeof *reals);
  tn_string *strings = tn_arena_allocate(g->s, &g->r->scratch, from->n_texts, sizeof *strings);
  if (!reals || !strings) return tn_failure(g->s);
  for (size_t i = 0; i < from->n_reals; i++) reals[i] = from->reals[i];
  for (size_t i = 0; i < from->n_texts; i++) strings[i] = tn_string_of(from->texts[i]);
  tn_attr by_kind[] = {[KIND_FLOAT] = tn_attr_float(name, from->real),
                       [KIND_INT] = tn_attr_int(name, from->integer),
                       [KIND_STRING] = {name, TN_ATTR_STRING, false, 1, {.string = tn_string_of(from->text)}},
                       [KIND_FLOATS] = tn_attr_list(name, TN_ATTR_FLOAT, from->n_reals, reals),
                       [KIND_INTS] = tn_attr_list(name, TN_ATTR_INT, from->n_integers, from->integers),
                       [KIND_STRINGS] = tn_attr_list(name, TN_ATTR_STRING, from->n_texts, strings)};
  tn_attrs copy;
  TN_TRY(tn_attrs_copy(g->s, g->r->kept, (tn_attrs){1, &by_kind[from->kind]}, &copy));
  *kept = copy.items[0];
  return TN_OK;
}

static tn_status read_attr(sheet_reader *g, draft *d, const TnPb__OnnxAttribute *from) {
  const char *name = keep(g, from->name);
  if (!name) return tn_failure(g->s);
  /* Such names are Tenon's own, and some of them are trusted. */
  if (*name == '_' || from->kind < KIND_FLOAT || from->kind > KIND_STRINGS) return TN_OK;
  if (from->kind == KIND_TENSOR) return read_tensor_attr(g, name, tn_onnx_bytes(from->tensor), d->node, d->attrs);
  if (from->kind == KIND_GRAPH) {
    sheet_reader inner = {g->r, g->s, g->opsets, g->call, .outer = g};
    return d->node->row ? read_body(g, d, name, name, &inner, tn_onnx_bytes(from->graph)) : TN_OK;
  }
  tn_attr *attr = &d->attrs[d->node->attrs.count];
  TN_TRY(read_plain_attr(g, name, from, attr));
  bool is_host_text = from->kind == KIND_STRING && !strcmp(d->proto->domain, TN_ONNX_HOST_DOMAIN) &&
                      (!strcmp(name, "name") || !strcmp(name, "prototype"));
  d->node->attrs.count += !is_host_text;
  if (!is_host_text) return TN_OK;
  TnPb__AttrValue *value =
      add_attr(g, d->message, *name == 'n' ? TN_ATTR_HOST_NAME : TN_ATTR_PROTOTYPE, TN_PB__ATTR_VALUE__VALUE_S);
  if (value) value->s = (ProtobufCBinaryData){attr->as.string.length, (uint8_t *)attr->as.string.bytes};
  return value ? TN_OK : tn_failure(g->s);
}

static int find_opset(const tn_onnx_opsets *opsets, const char *domain) {
  for (; opsets; opsets = opsets->outer)
    for (size_t i = 0; i < opsets->count; i++) {
      const TnPb__OnnxOpset *opset = opsets->items[i];
      if (tn_onnx_is_own_domain(domain) ? tn_onnx_is_own_domain(opset->domain) : !strcmp(opset->domain, domain))
        return (int)TN_MIN(TN_MAX(opset->version, 0), INT32_MAX);
    }
  return 0;
}

static bool is_left_out(const sheet_reader *g, const char *name) {
  for (; g && *name; g = g->outer) {
    const tn_link *known = find_tensor(g, name);
    if (known) return known->node == TN_NO_NODE;
  }
  return !*name;
}

static tn_status read_ports(sheet_reader *g, draft *d) {
  const TnPb__OnnxNode *proto = d->proto;
  tn_onnx_node *node = d->node;
  bool *is_given = tn_arena_allocate(g->s, g->r->kept, proto->n_input, sizeof *is_given);
  node->outputs = tn_arena_allocate(g->s, g->r->kept, proto->n_output, sizeof *node->outputs);
  if (!is_given || !node->outputs) return tn_failure(g->s);
  node->is_given = is_given;
  for (size_t i = 0; i < proto->n_input; i++) {
    is_given[i] = !is_left_out(g, proto->input[i]);
    if (!is_given[i]) {
      proto->input[i] = ""; /* for the function that it may call */
      continue;
    }
    node->input_count = i + 1;
    const char *name = keep(g, proto->input[i]);
    TN_TRY(name ? TN_PUSH(g->s, &d->links, (tn_link){.text = name}) : tn_failure(g->s));
  }
  node->output_count = proto->n_output;
  for (size_t i = 0; i < proto->n_output; i++) {
    node->outputs[i] = (tn_onnx_output){.is_wanted = *proto->output[i], .shape = TN_ANY_SHAPE};
    if (*proto->output[i]) TN_TRY(define(g, keep(g, proto->output[i]), (uint32_t)g->nodes.count, i));
  }
  return TN_OK;
}

static tn_status fill_node(sheet_reader *g, draft *d, const char *name) {
  TnPb__OnnxNode *proto = d->proto;
  if (!*proto->op_type) return tn_fail(g->s, TN_DATA_LOSS, "it has no op type");
  d->node = tn_arena_zeroed(g->s, g->r->kept, 1, sizeof *d->node);
  d->attrs = tn_arena_allocate(g->s, g->r->kept, proto->n_attribute, sizeof *d->attrs);
  d->bodies = tn_arena_allocate(g->s, g->r->kept, proto->n_attribute + 1, sizeof *d->bodies);
  d->message = new_message(g, proto->n_attribute + 1);
  const char *op_type = keep(g, proto->op_type);
  if (!d->node || !d->attrs || !d->bodies || !d->message || !op_type) return tn_failure(g->s);
  d->node->attrs.items = d->attrs;
  d->node->bodies = d->bodies;
  d->node->opset = find_opset(g->opsets, proto->domain);
  bool is_own = tn_onnx_is_own_domain(proto->domain);
  if (is_own && !d->node->opset) return tn_fail(g->s, TN_DATA_LOSS, "the model imports no opset of ONNX's own ops");
  tn_onnx_function *function = tn_onnx_find_function(g->r, proto->domain, op_type, proto->overload);
  if (!function) d->node->row = tn_onnx_find_row(is_own ? "" : proto->domain, op_type, d->node->opset);

  TN_TRY(read_ports(g, d));
  for (size_t i = 0; i < proto->n_attribute; i++) {
    if (*proto->attribute[i]->reference) TN_TRY(follow_reference(g, proto->attribute[i]));
    TN_TRY(read_attr(g, d, proto->attribute[i]));
  }
  if (function) TN_TRY(read_call(g, d, function));
  tn_link *links = tn_arena_copy(g->s, g->r->kept, d->links.items, d->links.count, sizeof *links);
  uint32_t count = (uint32_t)d->links.count;
  g->r->has_sites |= !d->node->row;
  if (!d->node->row) d->node->input_types = tn_arena_zeroed(g->s, g->r->kept, count, sizeof *d->node->input_types);
  if (!links || (!d->node->row && !d->node->input_types)) return tn_failure(g->s);
  return add_node(g, &(tn_source_node){keep(g, name), op_type, d->message, links, count, count, .onnx = d->node});
}

static tn_status read_node(sheet_reader *g, tn_bytes bytes) {
  draft d = {.proto = tn_proto_unpack(g->s, &g->r->scratch, &tn_pb__onnx_node__descriptor, bytes)};
  if (!d.proto) return tn_failure(g->s);
  const char *name = d.proto->name;
  for (size_t i = 0; !*name && i < d.proto->n_output; i++) name = d.proto->output[i];
  if (!*name) name = d.proto->op_type;
  tn_status status = fill_node(g, &d, name);
  tn_free(g->s->context, d.links.items);
  return status == TN_OK ? TN_OK : tn_fail_within(g->s, "node '%s' (%s)", name, d.proto->op_type);
}

/* In a subgraph, a name that it does not give is one more argument. Elsewhere it dangles, which a walk reports. */
static tn_status resolve(sheet_reader *g, tn_link *link, uint32_t reader, size_t position) {
  if (g->outer && !find_tensor(g, link->text)) TN_TRY(add_argument(g, link->text));
  const tn_link *known = find_tensor(g, link->text);
  *link = known ? *known : (tn_link){.text = link->text, .node = TN_NO_NODE};
  link->reader = reader;
  link->position = (uint32_t)position;
  if (link->node == TN_NO_NODE) return TN_OK;
  link->next = g->nodes.items[link->node].readers;
  g->nodes.items[link->node].readers = link;
  return TN_OK;
}

static tn_status finish_sheet(sheet_reader *g) {
  tn_sheet *sheet = &g->sheet;
  g->first_capture = g->nodes.count;
  for (uint32_t i = 0; i < g->first_capture; i++)
    for (size_t k = 0; k < g->nodes.items[i].link_count; k++) TN_TRY(resolve(g, &g->nodes.items[i].links[k], i, k));
  sheet->results = tn_arena_copy(g->s, g->r->kept, g->results.items, g->results.count, sizeof *sheet->results);
  if (!sheet->results) return tn_failure(g->s);
  sheet->result_count = g->results.count;
  for (size_t i = 0; i < sheet->result_count; i++) TN_TRY(resolve(g, &sheet->results[i], TN_NO_NODE, i));
  sheet->nodes = tn_arena_copy(g->s, g->r->kept, g->nodes.items, g->nodes.count, sizeof *sheet->nodes);
  sheet->tensors = tn_arena_copy(g->s, g->r->kept, g->tensors.items, g->tensors.count, sizeof *sheet->tensors);
  sheet->node_count = g->nodes.count;
  return sheet->nodes && sheet->tensors ? TN_OK : tn_failure(g->s);
}

static tn_status read_graph_field(sheet_reader *g, tn_field field) {
  switch (field.number) {
  case GRAPH_INPUT: return read_input(g, field.bytes);
  case GRAPH_NODE: return read_node(g, field.bytes);
  case GRAPH_OUTPUT:
  case GRAPH_VALUE: return note_value(g, field.bytes, field.number == GRAPH_OUTPUT);
  default: return read_initializer(g, field.bytes, field.number == GRAPH_SPARSE);
  }
}

static tn_status read_function_field(sheet_reader *g, tn_field field) {
  if (field.number == FUNCTION_NODE) return read_node(g, field.bytes);
  if (field.number == FUNCTION_VALUE) return note_value(g, field.bytes, false);
  const char *name = tn_onnx_text(g->s, g->r->kept, field.bytes);
  if (!name) return tn_failure(g->s);
  if (field.number == FUNCTION_OUTPUT) return TN_PUSH(g->s, &g->results, (tn_link){.text = name});
  const TnPb__OnnxNode *caller = g->call->node;
  size_t position = g->tensors.count;
  if (position >= caller->n_input || !*caller->input[position]) return define(g, name, TN_NO_NODE, 0);
  g->own_count++;
  return add_argument(g, name);
}

/* Reads all fields of each number in turn, up to a 0. */
static tn_status read_fields(sheet_reader *g, tn_bytes bytes, const uint8_t *numbers,
                             tn_status (*read)(sheet_reader *, tn_field)) {
  if (!tn_proto_is_whole(bytes)) return tn_fail(g->s, TN_DATA_LOSS, "an ONNX graph is cut short or damaged");
  char *mark = g->r->scratch.next;
  for (; *numbers; numbers++) {
    tn_bytes rest = bytes;
    for (tn_field field; tn_take_field(&rest, &field);) {
      if (field.number != *numbers) continue;
      TN_TRY(read(g, field));
      tn_arena_rewind(g->s->context, &g->r->scratch, mark);
    }
  }
  return finish_sheet(g);
}

static tn_status read_graph(sheet_reader *g, tn_bytes bytes) {
  static const uint8_t order[] = {
      GRAPH_INITIALIZER, GRAPH_SPARSE, GRAPH_INPUT, GRAPH_NODE, GRAPH_OUTPUT, GRAPH_VALUE, 0};
  return read_fields(g, bytes, order, read_graph_field);
}

static tn_status read_function(sheet_reader *g, tn_bytes bytes) {
  static const uint8_t order[] = {FUNCTION_INPUT, FUNCTION_NODE, FUNCTION_OUTPUT, FUNCTION_VALUE, 0};
  return read_fields(g, bytes, order, read_function_field);
}

tn_status tn_onnx_read_graph(tn_onnx_reader *r, const tn_onnx_opsets *opsets, tn_bytes bytes, tn_model_entry *entry) {
  sheet_reader g = {r, r->s, opsets, .sheet = {.name = r->source->graph.name}};
  tn_status status = read_graph(&g, bytes);
  if (status == TN_OK && g.ports.count == g.own_count)
    status = tn_fail(r->s, TN_DATA_LOSS, "the ONNX graph has no outputs");
  entry->inputs = status ? NULL : tn_arena_copy(r->s, r->kept, g.ports.items, g.ports.count, sizeof *entry->inputs);
  if (entry->inputs) {
    entry->input_count = g.own_count;
    entry->outputs = entry->inputs + g.own_count;
    entry->output_count = g.ports.count - g.own_count;
    r->source->graph = g.sheet;
    g.sheet.names = g.sheet.tensor_names = (tn_table){0};
  }
  free_reader(&g);
  return entry->inputs ? TN_OK : tn_failure(r->s);
}
