#include "formats/recording/served.h"
#include "executor/tensor/attr.h"
#include <stdlib.h>

enum { MOST_SLOTS = 4096 };

tn_status tn_recording_is_served(tn_scope *s, const tn_recording *recording, bool *is_served) {
  tn_reader reader = {.recording = recording};
  tn_node_record node;
  tn_status status = tn_reader_next_node(s, &reader, &node);
  *is_served =
      status == TN_OK && node.position && node.graph_name && !strcmp(node.graph_name, "stream") && !node.graph_id;
  tn_reader_free(&reader);
  return status;
}

/* The length of a text without a last "_NUMBER". */
static size_t without_number(const char *text, size_t length) {
  size_t end = length;
  while (end > 0 && text[end - 1] >= '0' && text[end - 1] <= '9') end--;
  return end < length && end > 0 && text[end - 1] == '_' ? end - 1 : length;
}

const char *tn_served_name(tn_scope *s, tn_text *name, const char *served) {
  name->length = 0;
  size_t length = strlen(served);
  if (!strncmp(served, "_arg_", strlen("_arg_"))) {
    served += strlen("_arg_");
    length = without_number(served, strlen(served));
    if (length > 2 && !strncmp(served + length - 2, "_0", 2)) length -= 2;
  }
  for (const char *slash; (slash = memchr(served, '/', length));) {
    size_t part = (size_t)(slash - served);
    if (!part || !name->length || without_number(served, part)) tn_text_append(name, served, part + 1);
    served += part + 1;
    length -= part + 1;
  }
  tn_text_append(name, served, length);
  return tn_text_status(s, name) == TN_OK ? tn_text_string(name) : NULL;
}

bool tn_is_steering(const char *op_type) {
  static const char *const types[] = {"Switch", "_SwitchN", "Merge", "Enter", "Exit", "NextIteration", "LoopCond"};
  if (!strncmp(op_type, "Ref", strlen("Ref"))) op_type += strlen("Ref");
  for (size_t i = 0; i < TN_COUNT_OF(types); i++)
    if (!strcmp(op_type, types[i])) return true;
  return false;
}

bool tn_is_host_type(const char *op_type) {
  return !strcmp(op_type, "PyFunc") || !strcmp(op_type, "PyFuncStateless") || !strcmp(op_type, "EagerPyFunc") ||
         !strcmp(op_type, "HostCall");
}

tn_status tn_require_recorded(tn_scope *s, const tn_recording *recording, const char *side, size_t number,
                              const tn_tensor *tensor) {
  if (tensor && (tn_tensor_data(tensor) || tn_dtype_in(tensor->dtype, TN_OPAQUES))) return TN_OK;
  return tn_fail(s, TN_FAILED_PRECONDITION, "the recording '%s' does not hold the elements of %s %zu%s",
                 recording->info.path, side, number,
                 tensor ? "" : ", which was not sent; watch the node that makes it");
}

const char *tn_recorded_text(tn_attrs attrs, const char *name) {
  const tn_attr *attr = tn_attrs_find(attrs, name);
  return attr && attr->kind == TN_ATTR_STRING && !attr->is_list ? attr->as.string.bytes : NULL;
}

/* The position of the latest value of "node:slot" from a sender, or 0. */
static tn_status find_read(tn_scope *s, tn_recorded_calls *calls, tn_string tensor, uint64_t sender,
                           uint64_t *position) {
  char *name = (char *)tn_arena_text(s, &calls->memory, tensor.bytes, tensor.length);
  if (!name) return tn_failure(s);
  char *colon = strrchr(name, ':');
  size_t slot = colon ? strtoul(colon + 1, NULL, 10) : 0;
  if (colon) *colon = 0;
  const tn_series *node = tn_pairing_find(&calls->latest, "", name, sender);
  *position = node && slot < node->positions.count ? node->positions.items[slot] : 0;
  return TN_OK;
}

static tn_status start_served_call(tn_scope *s, tn_recorded_calls *calls, const tn_reader *reader) {
  const tn_attr *reads = tn_attrs_find(reader->op.attrs, "_reads");
  tn_recorded_call call = {reader->op_position, true, .has_inputs = reads && reads->is_list};
  if (call.has_inputs && reads->kind == TN_ATTR_STRING) call.input_count = reads->count;
  call.inputs = tn_arena_zeroed(s, &calls->memory, call.input_count, sizeof *call.inputs);
  if (!call.inputs) return tn_failure(s);
  for (size_t i = 0; i < call.input_count; i++)
    TN_TRY(find_read(s, calls, ((const tn_string *)tn_attr_values(reads))[i], reader->op.thread, &call.inputs[i]));
  return TN_PUSH(s, &calls->all, call);
}

/* A node's series has the latest position of each output, and in `taken` the count of calls up to its latest. */
static tn_status add_served(tn_scope *s, tn_recorded_calls *calls, const tn_reader *reader, bool is_wanted) {
  const tn_recorded_op *op = &reader->op;
  if (!op->output_count || op->output_count > MOST_SLOTS) return TN_OK;
  size_t slot = op->output_count - 1;
  tn_series *node = tn_pairing_add(s, &calls->latest, "", op->name, op->thread);
  if (!node) return tn_failure(s);
  while (node->positions.count <= slot) TN_TRY(TN_PUSH(s, &node->positions, 0));
  node->positions.items[slot] = reader->op_position;
  if (!is_wanted) return TN_OK;

  tn_recorded_call *call = node->taken ? &calls->all.items[node->taken - 1] : NULL;
  if (!call || (slot < call->output_count && call->outputs[slot])) {
    TN_TRY(start_served_call(s, calls, reader));
    node->taken = calls->all.count;
    call = &calls->all.items[node->taken - 1];
  }
  if (slot >= call->output_count) {
    uint64_t *outputs = tn_arena_zeroed(s, &calls->memory, slot + 1, sizeof *outputs);
    if (!outputs) return tn_failure(s);
    for (size_t i = 0; i < call->output_count; i++) outputs[i] = call->outputs[i];
    call->outputs = outputs;
    call->output_count = slot + 1;
  }
  call->outputs[slot] = reader->op_position;
  return TN_OK;
}

/* An op is recorded before the one that it ran inside. */
typedef struct nested_op {
  struct nested_op *earlier;
  uint64_t depth, graph_id;
  bool has_graph;
  size_t call; /* its number among the calls, or SIZE_MAX */
} nested_op;

static tn_status follow_nesting(tn_scope *s, tn_recorded_calls *calls, const tn_recorded_op *op, size_t call) {
  tn_series *thread = tn_pairing_add(s, &calls->threads, "", "", op->thread);
  if (!thread) return tn_failure(s);
  nested_op *last = thread->user;
  for (; last && last->depth > op->depth && tn_recorded_text(op->attrs, "_host_name"); last = last->earlier) {
    if (last->call != SIZE_MAX) calls->all.items[last->call].is_called_back = true;
    if (last->has_graph && !tn_pairing_add(s, &calls->called_back, "", "", last->graph_id)) return tn_failure(s);
  }
  /* What ran inside any other op shares that op's lot. */
  for (nested_op *inner = last; inner && inner->depth > op->depth; inner = inner->earlier) inner->depth = op->depth;
  thread->user = op->depth ? last : NULL;
  bool tells_no_more = call == SIZE_MAX && last && last->depth == op->depth && last->graph_id == op->graph_id;
  if (!op->depth || tells_no_more) return TN_OK;
  nested_op own = {last, op->depth, op->graph_id, op->graph_name != NULL, call};
  thread->user = tn_arena_copy(s, &calls->memory, &own, 1, sizeof own);
  return thread->user ? TN_OK : tn_failure(s);
}

tn_status tn_calls_add(tn_scope *s, tn_recorded_calls *calls, const tn_reader *reader, bool is_served, bool is_wanted) {
  if (is_served) return add_served(s, calls, reader, is_wanted);
  TN_TRY(follow_nesting(s, calls, &reader->op, is_wanted ? calls->all.count : SIZE_MAX));
  if (!is_wanted) return TN_OK;
  return TN_PUSH(s, &calls->all,
                 (tn_recorded_call){reader->op_position, false, true, reader->op.input_count,
                                    .output_count = reader->op.output_count});
}

void tn_calls_free(const tn_context *context, tn_recorded_calls *calls) {
  tn_free(context, calls->all.items);
  tn_pairing_free(context, &calls->latest);
  tn_pairing_free(context, &calls->threads);
  tn_pairing_free(context, &calls->called_back);
  tn_arena_free(context, &calls->memory);
}

static tn_status load_value(tn_scope *s, tn_reader *reader, const tn_recorded_value *value, tn_tensor **tensor) {
  if (value->dtype == TN_NO_DTYPE) return TN_OK;
  if (value->has_data)
    *tensor = tn_scope_adopt(s, tn_retain(tn_reader_tensor(s, reader, value)));
  else
    *tensor = tn_tensor_spec(s, value->dtype, value->shape, NULL);
  return *tensor ? TN_OK : tn_failure(s);
}

static tn_status load_served(tn_scope *s, tn_reader *reader, const uint64_t *positions, size_t count,
                             tn_tensor **tensors) {
  for (size_t i = 0; i < count; i++) {
    if (!positions[i]) continue;
    const tn_recorded_op *op = tn_reader_op(s, reader, positions[i], TN_KIND_OP);
    if (!op) return tn_failure(s);
    if (op->output_count) TN_TRY(load_value(s, reader, op->outputs[op->output_count - 1], &tensors[i]));
  }
  return TN_OK;
}

static tn_status load_call(tn_scope *s, tn_reader *reader, const tn_recorded_call *call, tn_tensor **inputs,
                           tn_tensor **outputs) {
  if (call->is_served) {
    TN_TRY(load_served(s, reader, call->inputs, call->input_count, inputs));
    TN_TRY(load_served(s, reader, call->outputs, call->output_count, outputs));
  }
  const tn_recorded_op *op = tn_reader_op(s, reader, call->position, TN_KIND_OP);
  if (!op) return tn_failure(s);
  if (call->is_served) return TN_OK;
  for (size_t i = 0; i < TN_MIN(call->input_count, op->input_count); i++)
    TN_TRY(load_value(s, reader, op->inputs[i], &inputs[i]));
  for (size_t i = 0; i < TN_MIN(call->output_count, op->output_count); i++)
    TN_TRY(load_value(s, reader, op->outputs[i], &outputs[i]));
  return TN_OK;
}

const tn_recorded_op *tn_call_load(tn_scope *s, tn_reader *reader, const tn_recorded_call *call, tn_list *inputs,
                                   tn_list *outputs) {
  tn_arena *arena = tn_result_memory(s);
  tn_tensor **tensors =
      arena ? tn_arena_zeroed(s, arena, call->input_count + call->output_count, sizeof *tensors) : NULL;
  if (!tensors || load_call(s, reader, call, tensors, tensors + call->input_count) != TN_OK) return NULL;
  *inputs = (tn_list){call->input_count, tensors};
  *outputs = (tn_list){call->output_count, tensors + call->input_count};
  return &reader->op;
}
