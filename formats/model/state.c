/* A model's variables, and its init op. */
#include "executor/graph/lowering.h"
#include "executor/tensor/variable.h"
#include "formats/model/model.h"
#include <string.h>

/* TensorFlow's shared_name for a variable that is shared with no other. */
#define ANONYMOUS "cd2c89b7-88b7-44c8-ad83-06c2a9158347"

static void append_key(tn_text *key, const tn_sheet *sheet, const tn_source_node *node) {
  tn_string container = tn_source_string(node, "container"), shared = tn_source_string(node, "shared_name");
  bool is_handle = tn_source_is(node, "VarHandleOp");
  tn_text_printf(key, "%zu:%.*s", container.length, (int)container.length, container.bytes);
  if (tn_string_is(shared, ANONYMOUS))
    tn_text_printf(key, "^%zu/%s", sheet->number, node->name);
  else if (!shared.length && !is_handle)
    tn_text_printf(key, "%s", node->name);
  else
    tn_text_printf(key, "%.*s", (int)shared.length, shared.bytes);
}

static tn_status store_initial_value(tn_scope *s, tn_model *model, const tn_source_node *node, tn_tensor *handle) {
  tn_string name = tn_source_string(node, TN_ATTR_INITIAL_VALUE);
  if (!name.length) return TN_OK;
  uint32_t constant = tn_sheet_find(&model->source.graph, name.bytes, name.length);
  if (constant == TN_NO_NODE)
    return tn_fail(s, TN_NOT_FOUND, "its first value '%.*s' is not in the graph", (int)name.length, name.bytes);
  const tn_tensor *value = tn_source_constant(s, &model->source, &model->source.graph.nodes[constant]);
  return value ? tn_variable_store(s, tn_variable_of(handle), value) : tn_failure(s);
}

static tn_tensor *add_variable(tn_scope *s, tn_model *model, const tn_source_node *node, tn_dtype dtype,
                               const char *key) {
  tn_shape shape;
  tn_model_variable variable = {tn_arena_text(s, &model->arena, key, strlen(key)), NULL};
  if (!variable.key || tn_source_shape(s, &model->source, node, &model->arena, &shape) != TN_OK ||
      TN_MAKE_ROOM(s, &model->variables, 1) != TN_OK)
    return NULL;
  variable.handle = tn_variable_declare(s, dtype, shape, node->name);
  if (!variable.handle || store_initial_value(s, model, node, variable.handle) != TN_OK ||
      tn_table_add(s, &model->variable_keys, tn_hash_text(key), (uint32_t)model->variables.count) != TN_OK) {
    tn_release(variable.handle);
    return NULL;
  }
  model->variables.items[model->variables.count++] = variable;
  return variable.handle;
}

static tn_tensor *find_variable(const tn_model *model, const char *key) {
  uint64_t hash = tn_hash_text(key);
  uint32_t index;
  for (size_t cursor = 0; tn_table_next(&model->variable_keys, hash, &cursor, &index);)
    if (!strcmp(model->variables.items[index].key, key)) return model->variables.items[index].handle;
  return NULL;
}

tn_tensor *tn_model_variable_of(tn_scope *s, tn_model *model, const tn_sheet *sheet, const tn_source_node *node) {
  if (node->original) {
    sheet = node->original_sheet;
    node = node->original;
  }
  const TnPb__AttrValue *type = TN_SOURCE_ATTR(node, "dtype", TYPE);
  tn_dtype dtype = type ? tn_dtype_from_proto((int)type->type) : TN_NO_DTYPE;
  if (!dtype) {
    tn_fail(s, TN_UNSUPPORTED, "the type of variable '%s' is missing or not supported", node->name);
    return NULL;
  }
  tn_text key = {.context = s->context};
  append_key(&key, sheet, node);
  tn_tensor *handle = NULL;
  if (tn_text_status(s, &key) == TN_OK) {
    pthread_mutex_lock(&model->lock);
    handle = find_variable(model, tn_text_string(&key));
    if (!handle) handle = add_variable(s, model, node, dtype, tn_text_string(&key));
    pthread_mutex_unlock(&model->lock);
  }
  tn_text_free(&key);
  const tn_tensor *content = handle ? tn_tensor_content(handle) : NULL;
  if (!content || content->dtype == dtype) return handle;
  tn_fail(s, TN_INVALID_ARGUMENT, "the %s variable '%s' has the same shared_name as the %s variable '%s'",
          tn_dtype_name(dtype), node->name, tn_dtype_name(content->dtype), tn_tensor_name(content));
  return NULL;
}

static tn_status run_step(tn_scope *s, tn_model *model, tn_tap *step, bool *is_blocked) {
  const tn_binding *bindings = tn_model_bindings(model);
  tn_cut cut = {.name = "init", .targets = {step, 1, 1}};
  tn_order order = {0};
  tn_status status = tn_walk(TN_MODEL_READING(s, model), &cut, &order);
  if (status == TN_OK) status = tn_refuse_unbound(TN_MODEL_READING(s, model), model, bindings, &order);
  tn_graph *graph = status == TN_OK ? tn_import(s, model, bindings, &cut, &order) : NULL;
  tn_free(s->context, order.items);
  /* A step that cannot even be imported is left to the graphs that need it, as one that is unbound is. */
  *is_blocked = !graph && !tn_stops_lowering(tn_failure(s));
  if (*is_blocked && status != TN_FAILED_PRECONDITION)
    tn_warn(s, "the step '%s' of the init op is left out: %s", step->name, tn_error_message(s));
  if (!graph) return *is_blocked ? TN_OK : tn_failure(s);
  status = tn_graph_call(s, graph, TN_NO_TENSORS, 0, NULL);
  tn_release(graph);
  if (status == TN_OK || status == TN_OUT_OF_MEMORY || model->is_saved_model) return status;
  /* Nobody asked for the table initializer of a frozen graph, and the graph that is asked for may not need it. */
  tn_warn(s, "the step '%s' of the init op is left out: %s", step->name, tn_error_message(s));
  return TN_OK;
}

/* In a scope of its own, so that the caller's callbacks and trace see nothing of it. */
static tn_status run_steps(tn_scope *s, tn_model *model, tn_taps *blocked) {
  tn_scope *own = NULL;
  tn_status status = TN_OK;
  for (size_t i = 0; status == TN_OK && i < model->init_steps.count; i++) {
    tn_init_step *step = &model->init_steps.items[i];
    if (step->is_done) continue;
    if (!own) own = tn_scope_new_led_by(s);
    if (!own) return tn_fail(s, TN_OUT_OF_MEMORY, "out of memory");
    tn_tap tap = {.name = model->source.graph.nodes[step->node].name, .node = step->node};
    bool is_blocked = false;
    status = run_step(own, model, &tap, &is_blocked);
    step->is_done = status == TN_OK && !is_blocked;
    if (status != TN_OK) tn_fail(s, status, "the model's init op failed: %s", tn_error_message(own));
    if (status == TN_OK && is_blocked) status = TN_PUSH(s, blocked, tap);
  }
  tn_scope_free(own);
  return status;
}

/* Under the model's lock. Another thread's init op may never end, so the wait is cut into short ones. */
static tn_status take_turn(tn_scope *s, tn_model *model) {
  enum { WAIT_NANOSECONDS = 5000000, SECOND = 1000000000 };
  while (model->is_initializing) {
    TN_TRY(tn_scope_poll(s));
    struct timespec until;
    clock_gettime(CLOCK_REALTIME, &until);
    until.tv_sec += (until.tv_nsec + WAIT_NANOSECONDS) / SECOND;
    until.tv_nsec = (until.tv_nsec + WAIT_NANOSECONDS) % SECOND;
    pthread_cond_timedwait(&model->initialized, &model->lock, &until);
  }
  model->is_initializing = true;
  model->initializer = pthread_self();
  return TN_OK;
}

tn_status tn_model_initialize(tn_scope *s, tn_model *model, tn_taps *blocked) {
  if (!model->init_steps.count) return TN_OK;
  pthread_mutex_lock(&model->lock);
  bool is_reentered = model->is_initializing && pthread_equal(model->initializer, pthread_self());
  tn_status status = is_reentered ? TN_OK : take_turn(s, model);
  pthread_mutex_unlock(&model->lock);
  if (status != TN_OK || is_reentered) return status; /* by a host function of the init op itself */

  status = run_steps(s, model, blocked);
  pthread_mutex_lock(&model->lock);
  model->is_initializing = false;
  pthread_cond_broadcast(&model->initialized);
  pthread_mutex_unlock(&model->lock);
  return status;
}
