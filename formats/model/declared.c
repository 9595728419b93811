/* What a file's nodes are, and the types that their attrs declare. */
#include "formats/onnx/onnx.h"
#include "ops/host/host.h"
#include "ops/layers/grappler.h"
#include "ops/packs.h"
#include <string.h>

enum { FIRST_PRODUCER_WITH_SCALAR_PLACEHOLDERS = 22 };

bool tn_source_is_py_func(const tn_source_node *node) {
  return tn_source_is(node, "PyFunc") || tn_source_is(node, "PyFuncStateless") || tn_source_is(node, "EagerPyFunc");
}

bool tn_source_is_placeholder(const tn_source_node *node) {
  return tn_source_is(node, "Placeholder") || tn_source_is(node, "PlaceholderV2");
}

const char *tn_source_resource_twin(const tn_source_node *node) {
  static const char twins[][2][28] = {{"Assign", "AssignVariableOp"},
                                      {"AssignAdd", "AssignAddVariableOp"},
                                      {"AssignSub", "AssignSubVariableOp"},
                                      {"IsVariableInitialized", "VarIsInitializedOp"},
                                      {"ScatterUpdate", "ResourceScatterUpdate"},
                                      {"ScatterAdd", "ResourceScatterAdd"},
                                      {"ScatterSub", "ResourceScatterSub"},
                                      {"ScatterMul", "ResourceScatterMul"},
                                      {"ScatterDiv", "ResourceScatterDiv"},
                                      {"ScatterMin", "ResourceScatterMin"},
                                      {"ScatterMax", "ResourceScatterMax"},
                                      {"ScatterNdUpdate", "ResourceScatterNdUpdate"},
                                      {"ScatterNdAdd", "ResourceScatterNdAdd"},
                                      {"ScatterNdSub", "ResourceScatterNdSub"},
                                      {"ScatterNdMin", "ResourceScatterNdMin"},
                                      {"ScatterNdMax", "ResourceScatterNdMax"},
                                      {"StridedSliceAssign", "ResourceStridedSliceAssign"}};
  for (size_t i = 0; i < TN_COUNT_OF(twins); i++)
    if (tn_source_is(node, twins[i][0])) return twins[i][1];
  return NULL;
}

tn_flow_op tn_source_flow_op(const tn_source_node *node) {
  static const char types[][16] = {"",     "Switch",        "Merge",    "Enter",
                                   "Exit", "NextIteration", "LoopCond", "ControlTrigger"};
  if (node->onnx) return TN_FLOW_NONE;
  const char *type = node->op_type + (strncmp(node->op_type, "Ref", 3) ? 0 : 3);
  for (tn_flow_op op = TN_FLOW_SWITCH; op <= TN_FLOW_TRIGGER; op++)
    if (*type == *types[op] && !strcmp(type, types[op])) return op;
  return strcmp(node->op_type, "_SwitchN") ? TN_FLOW_NONE : TN_FLOW_SWITCH;
}

bool tn_source_is_host(const tn_source_node *node) {
  return tn_source_is_py_func(node) || tn_source_is(node, TN_HOST_OP) || tn_source_is(node, "HostKernel") ||
         tn_source_attr(node, TN_ATTR_PROTOTYPE);
}

tn_node_kind tn_source_kind(const tn_context *context, const tn_source *source, const tn_source_node *node,
                            const tn_op **op) {
  if (op) *op = NULL;
  if (!node->proto) return TN_NODE_ARGUMENT;
  if (node->onnx && node->onnx->row) return TN_NODE_TRANSLATED;
  if (tn_source_is_host(node)) return TN_NODE_HOST;
  if (tn_source_is(node, "VarHandleOp") || tn_source_is(node, "VariableV2") || tn_source_is(node, "Variable"))
    return TN_NODE_VARIABLE;
  if (tn_source_resource_twin(node)) return TN_NODE_REFERENCE;
  /* Other ops whose names start with '_' than Grappler's are the library's own, and trust their attrs. */
  const char *op_type = tn_source_is_placeholder(node) ? "Placeholder" : node->op_type;
  const tn_op *found = op_type[0] == '_' && !tn_is_grappler_op(op_type) ? NULL : tn_pack_find_op(context, op_type);
  /* A custom node of ONNX's may be a plugin's op, but means nothing by TensorFlow's names. */
  if (node->onnx && (!found || found->is_builtin)) return TN_NODE_MISSING;
  if (op) *op = found;
  if (found) return TN_NODE_REGISTERED;
  if (tn_source_has_function(source, op_type)) return TN_NODE_CALL;
  return tn_source_flow_op(node) ? TN_NODE_FLOW : TN_NODE_MISSING;
}

static tn_dtype type_attr(const tn_source_node *node, const char *name) {
  const TnPb__AttrValue *attr = TN_SOURCE_ATTR(node, name, TYPE);
  return attr ? tn_dtype_from_proto((int)attr->type) : TN_NO_DTYPE;
}

/* One side of a node: how many it has, and the type of the one that was asked about. */
typedef struct side {
  size_t count;
  tn_dtype dtype;
} side;

static side listed_types(const tn_source_node *node, const char *name, size_t index) {
  const TnPb__AttrValue *attr = TN_SOURCE_ATTR(node, name, LIST);
  size_t count = attr ? attr->list->n_type : 0;
  return (side){count, index < count ? tn_dtype_from_proto((int)attr->list->type[index]) : TN_NO_DTYPE};
}

/* Any inputs between the variable and the value are indices. */
static side reference_types(const tn_source_node *node, bool outputs, size_t index) {
  bool is_slice = tn_source_is(node, "StridedSliceAssign");
  size_t count = is_slice ? 5 : 2 + !strncmp(node->op_type, "Scatter", strlen("Scatter"));
  if (outputs || index == 0 || index + 1 >= count) return (side){outputs ? 1 : count, type_attr(node, "T")};
  return (side){count, type_attr(node, is_slice ? "Index" : "Tindices")};
}

static side arg_types(const tn_reading *reading, const tn_source_node *node, const tn_arg_def *arg, size_t index) {
  if (arg->type_attr && arg->type_attr->value.is_list) return listed_types(node, arg->type_attr->value.name, index);
  side found = {1, arg->dtype};
  if (arg->type_attr) {
    bool is_default = arg->type_attr->has_default && !tn_source_attr(node, arg->type_attr->value.name);
    found.dtype = is_default ? arg->type_attr->value.as.type : type_attr(node, arg->type_attr->value.name);
  }
  if (arg->count_attr) {
    const TnPb__AttrValue *attr = TN_SOURCE_ATTR(node, arg->count_attr->value.name, I);
    int64_t by_default = arg->count_attr->has_default ? arg->count_attr->value.as.integer : 0;
    int64_t count = attr ? attr->i : by_default;
    found.count = count < 0 ? 0 : TN_MIN((size_t)count, reading->s->context->options.max_nodes);
  }
  return found;
}

static side registered_types(const tn_reading *reading, const tn_source_node *node, const tn_arg_def *args,
                             size_t arg_count, size_t index) {
  side all = {0, TN_NO_DTYPE};
  for (size_t i = 0; i < arg_count; i++) {
    side one = arg_types(reading, node, &args[i], index - all.count);
    if (index >= all.count && index - all.count < one.count) all.dtype = one.dtype;
    all.count += one.count;
  }
  return all;
}

/* A function that cannot be decoded tells nothing here; importing the call reports it. */
static const TnPb__FunctionSignature *callee(const tn_reading *reading, const tn_source_node *node) {
  tn_saved_error saved;
  tn_error_save(reading->s, &saved);
  const tn_sheet *sheet = tn_source_function(reading->s, reading->source, node->op_type);
  tn_error_restore(reading->s, &saved);
  return sheet ? sheet->signature : NULL;
}

static side signature_types(const TnPb__FunctionSignature *signature, bool outputs, size_t index) {
  if (!signature) return (side){0, TN_NO_DTYPE};
  size_t count = outputs ? signature->n_output_arg : signature->n_input_arg;
  if (index >= count) return (side){count, TN_NO_DTYPE};
  return (side){count, tn_dtype_from_proto((int)(outputs ? signature->output_arg : signature->input_arg)[index]->type)};
}

static side flow_types(const tn_reading *reading, const tn_source_node *node, bool outputs, size_t index) {
  side found = {outputs ? 1 : node->input_count, type_attr(node, "T")};
  const TnPb__AttrValue *sides = tn_source_is(node, "_SwitchN") ? TN_SOURCE_ATTR(node, "num_outs", I) : NULL;
  switch (tn_source_flow_op(node)) {
  case TN_FLOW_SWITCH:
    if (outputs) found.count = sides ? TN_MIN((size_t)sides->i, reading->s->context->options.max_nodes) : 2;
    if (!outputs && index == 1) found.dtype = sides ? TN_INT32 : TN_BOOL;
    return found;
  case TN_FLOW_MERGE:
    if (outputs && index) found.dtype = TN_INT32;
    return (side){outputs ? 2 : found.count, found.dtype};
  case TN_FLOW_CONDITION: return (side){1, TN_BOOL};
  case TN_FLOW_TRIGGER: return (side){0, TN_NO_DTYPE};
  default: return found;
  }
}

static side declared(const tn_reading *reading, uint32_t number, bool outputs, size_t index) {
  const tn_source_node *node = &reading->sheet->nodes[number];
  if (node->onnx && !outputs)
    return (side){node->input_count, node->onnx->input_types ? node->onnx->input_types[index] : TN_NO_DTYPE};
  if (node->onnx)
    return (side){node->onnx->output_count,
                  index < node->onnx->output_count ? node->onnx->outputs[index].dtype : TN_NO_DTYPE};
  const tn_op *op;
  switch (tn_source_kind(reading->s->context, reading->source, node, &op)) {
  case TN_NODE_ARGUMENT: return (side){outputs, signature_types(reading->sheet->signature, false, number).dtype};
  case TN_NODE_REGISTERED:
    return registered_types(reading, node, outputs ? op->outputs : op->inputs,
                            outputs ? op->output_count : op->input_count, index);
  case TN_NODE_HOST:
    if (tn_source_is_py_func(node)) return listed_types(node, outputs ? "Tout" : "Tin", index);
    return listed_types(node, outputs ? TN_ATTR_HOST_OUTPUTS : TN_ATTR_HOST_INPUTS, index);
  case TN_NODE_VARIABLE:
    return (side){outputs, tn_source_is(node, "VarHandleOp") ? TN_RESOURCE : type_attr(node, "dtype")};
  case TN_NODE_REFERENCE:
    if (!tn_source_is(node, "IsVariableInitialized")) return reference_types(node, outputs, index);
    return (side){1, outputs ? TN_BOOL : type_attr(node, "dtype")};
  case TN_NODE_FLOW: return flow_types(reading, node, outputs, index);
  case TN_NODE_CALL: return signature_types(callee(reading, node), outputs, index);
  default: return (side){0, TN_NO_DTYPE};
  }
}

static bool same_output(const tn_link *a, const tn_link *b) {
  return !a->is_control && !b->is_control && a->index == b->index && a->arg && b->arg && !strcmp(a->arg, b->arg);
}

/* Nothing tells the order of a missing op's named outputs, so they are numbered as they turn up among its readers. */
static uint32_t number_missing_output(const tn_source_node *node, const tn_link *link) {
  enum { MOST_OUTPUTS = 256 };
  const tn_link *distinct[MOST_OUTPUTS];
  uint32_t count = 0;
  for (const tn_link *other = node->readers; other && count < MOST_OUTPUTS; other = other->next) {
    if (same_output(other, link)) return count;
    uint32_t known = 0;
    while (known < count && !same_output(distinct[known], other)) known++;
    if (known == count && other->arg) distinct[count++] = other;
  }
  return TN_NO_NODE;
}

uint32_t tn_source_output_of(const tn_reading *reading, const tn_link *link) {
  if (!link->arg) return link->index;
  const tn_source_node *node = &reading->sheet->nodes[link->node];
  const tn_op *op;
  tn_node_kind kind = tn_source_kind(reading->s->context, reading->source, node, &op);
  if (kind == TN_NODE_MISSING) return number_missing_output(node, link);
  if (kind == TN_NODE_FLOW)
    return link->index + (!strcmp(link->arg, "output_true") || !strcmp(link->arg, "value_index"));
  if (kind == TN_NODE_CALL) {
    const TnPb__FunctionSignature *signature = callee(reading, node);
    for (uint32_t i = 0; signature && i < signature->n_output_arg; i++)
      if (!strcmp(signature->output_arg[i]->name, link->arg)) return link->index ? TN_NO_NODE : i;
    return TN_NO_NODE;
  }
  if (!op || op->output_count == 1) return link->index;
  size_t first = 0;
  for (size_t i = 0; i < op->output_count; i++) {
    size_t count = arg_types(reading, node, &op->outputs[i], 0).count;
    if (!strcmp(op->outputs[i].name, link->arg))
      return link->index < count ? (uint32_t)first + link->index : TN_NO_NODE;
    first += count;
  }
  return TN_NO_NODE;
}

size_t tn_source_output_count(const tn_reading *reading, uint32_t number) {
  const tn_source_node *node = &reading->sheet->nodes[number];
  if (node->onnx || tn_source_kind(reading->s->context, reading->source, node, NULL) != TN_NODE_MISSING)
    return declared(reading, number, true, 0).count;
  size_t count = !node->readers && !reading->sheet->signature; /* an end of the graph is taken to give something */
  for (const tn_link *link = node->readers; link; link = link->next) {
    uint32_t output = link->is_control ? TN_NO_NODE : tn_source_output_of(reading, link);
    if (output < reading->s->context->options.max_nodes) count = TN_MAX(count, output + 1);
  }
  return count;
}

tn_dtype tn_source_output_type(const tn_reading *reading, uint32_t node, size_t output) {
  side own = declared(reading, node, true, output);
  tn_dtype dtype = output < own.count ? own.dtype : TN_NO_DTYPE;
  for (const tn_link *link = reading->sheet->nodes[node].readers; link && !dtype; link = link->next) {
    if (link->is_control || tn_source_output_of(reading, link) != output) continue;
    dtype = link->reader == TN_NO_NODE ? signature_types(reading->sheet->signature, true, link->position).dtype
                                       : declared(reading, link->reader, false, link->position).dtype;
  }
  return dtype;
}

tn_dtype tn_source_input_type(const tn_reading *reading, uint32_t node, size_t input) {
  tn_dtype dtype = declared(reading, node, false, input).dtype;
  const tn_link *link = &reading->sheet->nodes[node].links[input];
  if (dtype || link->node == TN_NO_NODE) return dtype;
  return tn_source_output_type(reading, link->node, tn_source_output_of(reading, link));
}

tn_status tn_source_shape(tn_scope *s, const tn_source *source, const tn_source_node *node, tn_arena *arena,
                          tn_shape *shape) {
  *shape = TN_ANY_SHAPE;
  const TnPb__AttrValue *attr = TN_SOURCE_ATTR(node, "shape", SHAPE);
  bool has_shape = tn_source_is_placeholder(node) || tn_source_is(node, "PlaceholderWithDefault") ||
                   tn_source_kind(s->context, source, node, NULL) == TN_NODE_VARIABLE;
  if (!attr || !has_shape || node->is_reshaped) return TN_OK;
  bool empty_is_unknown =
      tn_source_is(node, "Variable") ||
      (tn_source_is(node, "Placeholder") && source->producer < FIRST_PRODUCER_WITH_SCALAR_PLACEHOLDERS);
  if (empty_is_unknown && attr->shape->n_dim == 0) return TN_OK;
  return tn_shape_from_proto(s, arena, attr->shape, shape);
}
