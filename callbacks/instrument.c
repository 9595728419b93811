/* The instrumenter: `traced` wraps the outputs of nodes in a recording host call, and `after` notes eager ops. */
#include "executor/op/label.h"
#include "executor/run/trace.h"
#include <string.h>
#include <tenon/host.h>
#include <tenon/instrument.h>
#include <tenon/op.h>

/* The values of the nodes of one name. */
typedef struct series {
  const char *name;
  TN_VECTOR(tn_seen_value) values;
} series;

typedef struct seen_node {
  tn_seen_op op;
  uint32_t series;
} seen_node;

/* How the host finds its instrumenter. Plans may keep the host for longer, and must not keep all the values too. */
typedef struct backlink {
  tn_object object;
  tn_instrumenter *instrumenter;
} backlink;

struct tn_instrumenter {
  tn_object object;
  bool (*wants)(const char *op_type, const char *name, void *user);
  void *user;
  tn_destructor destroy;
  tn_watcher *watcher; /* NULL once removed */
  backlink *link;
  tn_host *host;

  tn_arena eager_memory, node_memory;
  TN_VECTOR(tn_seen_op *) eager_ops;
  TN_VECTOR(seen_node *) nodes;
  TN_VECTOR(series) series;
  tn_table node_table, series_table;
};

void tn_instrumenter_clear(tn_instrumenter *self) {
  if (!self) return;
  for (size_t i = 0; i < self->series.count; i++) {
    series *one = &self->series.items[i];
    for (size_t k = 0; k < one->values.count; k++) tn_release(one->values.items[k].tensor);
    tn_free(self->object.context, one->values.items);
    *one = (series){.name = one->name};
  }
  self->eager_ops.count = 0;
  tn_arena_free(self->object.context, &self->eager_memory);
  self->eager_memory = (tn_arena){0};
}

static void finish_instrumenter(tn_object *object) {
  tn_instrumenter *self = (tn_instrumenter *)object;
  if (self->link) self->link->instrumenter = NULL;
  tn_instrumenter_clear(self);
  tn_arena_free(object->context, &self->node_memory);
  tn_free(object->context, self->eager_ops.items);
  tn_free(object->context, self->nodes.items);
  tn_free(object->context, self->series.items);
  tn_table_free(object->context, &self->node_table);
  tn_table_free(object->context, &self->series_table);
  tn_release(self->host);
  tn_release(self->link);
  if (self->destroy) self->destroy(self->user);
}

static const tn_class instrumenter_class = {.name = "instrumenter", .finish = finish_instrumenter};
static const tn_class backlink_class = {.name = "backlink"};

static bool find_series(const tn_instrumenter *self, const char *name, uint32_t *index) {
  uint64_t hash = tn_hash_text(name);
  for (size_t cursor = 0; tn_table_next(&self->series_table, hash, &cursor, index);)
    if (strcmp(self->series.items[*index].name, name) == 0) return true;
  return false;
}

/* Noting ops */

/* Makes what is kept of an input or output, which the caller owns. */
typedef tn_tensor *(*tensor_keeper)(tn_scope *s, const tn_tensor *tensor);

static tn_tensor *keep_spec(tn_scope *s, const tn_tensor *tensor) { return tn_spec_like(s, tensor, tensor->shape); }

/* A recording call of any instrumenter, or the node after it that gives the static shape back. */
static bool is_wrapper(const tn_scope *s, const tn_node *node) {
  return node->first_watcher && node->input_count &&
         (node->use.op == s->context->roles[TN_ROLE_ENSURE_SHAPE] || tn_attrs_find(node->use.attrs, "_seen_node"));
}

/* The name is that of the node that was written, not of its wrappers. */
static tn_tensor *keep_named_spec(tn_scope *s, const tn_tensor *tensor) {
  if (!tensor->is_symbolic) return keep_spec(s, tensor);
  const tn_graph *graph = (const tn_graph *)tensor->owner;
  tn_edge edge = tn_spec_tail_of(tensor)->edge;
  while (is_wrapper(s, graph->nodes.items[edge.node])) edge = graph->nodes.items[edge.node]->inputs[0];
  tn_text name = {.context = s->context};
  tn_text_printf(&name, "%s%s", s->trace->copying->path, graph->nodes.items[edge.node]->use.name);
  if (edge.output) tn_text_printf(&name, ":%u", (unsigned)edge.output);
  tn_tensor *spec = tn_text_status(s, &name) ? NULL
                                             : tn_spec_new(s, tensor->dtype, tensor->shape, tn_text_string(&name),
                                                           tn_tensor_content(tensor));
  tn_text_free(&name);
  return spec;
}

static tn_status keep_list(tn_scope *s, tn_arena *arena, tn_list list, tensor_keeper keep, tn_list *kept) {
  tn_tensor **items = tn_arena_allocate(s, arena, list.count, sizeof *items);
  if (!items) return tn_failure(s);
  for (size_t i = 0; i < list.count; i++) {
    if (!(items[i] = keep(s, list.items[i]))) return tn_failure(s);
    TN_TRY(tn_arena_defer(s, arena, items[i], tn_release_object));
  }
  *kept = (tn_list){list.count, items};
  return TN_OK;
}

static const char *keep_text(tn_scope *s, tn_arena *arena, const char *text) {
  return tn_arena_text(s, arena, text, strlen(text));
}

static tn_status describe(tn_scope *s, tn_instrumenter *self, const tn_event *event, tn_seen_op *op) {
  const tn_graph *graph = s->trace ? s->trace->copying->source : NULL;
  tn_arena *arena = graph ? &self->node_memory : &self->eager_memory;
  *op = (tn_seen_op){.graph_id = graph ? tn_graph_id(graph) : 0};
  if (!(op->op_type = keep_text(s, arena, tn_event_op_type(event))) ||
      !(op->name = keep_text(s, arena, tn_event_name(event))) ||
      (graph && !(op->graph_name = keep_text(s, arena, tn_graph_name(graph)))))
    return tn_failure(s);
  TN_TRY(tn_attrs_copy(s, arena, tn_event_attrs(event), &op->attrs));
  TN_TRY(keep_list(s, arena, tn_event_inputs(event), graph ? keep_named_spec : tn_tensor_keep, &op->inputs));
  return keep_list(s, arena, tn_event_outputs(event), graph ? keep_spec : tn_tensor_keep, &op->outputs);
}

static tn_status note_eager_op(const tn_event *event, void *user) {
  if (tn_event_graph(event)) return TN_OK;
  tn_instrumenter *self = user;
  tn_scope *s = tn_event_scope(event);
  tn_seen_op *op = s ? tn_arena_allocate(s, &self->eager_memory, 1, sizeof *op) : NULL;
  if (!op) return tn_failure(s);
  TN_TRY(describe(s, self, event, op));
  return TN_PUSH(s, &self->eager_ops, op);
}

static tn_status add_series(tn_scope *s, tn_instrumenter *self, seen_node *node) {
  if (find_series(self, node->op.name, &node->series)) return TN_OK;
  node->series = (uint32_t)self->series.count;
  TN_TRY(TN_MAKE_ROOM(s, &self->series, 1));
  TN_TRY(tn_table_add(s, &self->series_table, tn_hash_text(node->op.name), node->series));
  self->series.items[self->series.count++] = (series){.name = node->op.name};
  return TN_OK;
}

/* A graph is copied again whenever the callbacks change; its nodes are noted once. */
static tn_status note_node(tn_scope *s, tn_instrumenter *self, const tn_event *event, uint32_t *index) {
  const char *name = tn_event_name(event);
  uint64_t graph_id = tn_graph_id(s->trace->copying->source), hash = tn_hash_mix(tn_hash_text(name), graph_id);
  for (size_t cursor = 0; tn_table_next(&self->node_table, hash, &cursor, index);) {
    const tn_seen_op *op = &self->nodes.items[*index]->op;
    if (op->graph_id == graph_id && strcmp(op->name, name) == 0) return TN_OK;
  }
  seen_node *node = tn_arena_allocate(s, &self->node_memory, 1, sizeof *node);
  if (!node) return tn_failure(s);
  TN_TRY(describe(s, self, event, &node->op));
  TN_TRY(add_series(s, self, node));
  *index = (uint32_t)self->nodes.count;
  TN_TRY(TN_MAKE_ROOM(s, &self->nodes, 1));
  TN_TRY(tn_table_add(s, &self->node_table, hash, *index));
  self->nodes.items[self->nodes.count++] = node;
  return TN_OK;
}

/* Noting values */

static const seen_node *recorded_by(const tn_instrumenter *self, tn_attrs attrs, size_t *output) {
  const tn_attr *node = tn_attrs_find(attrs, "_seen_node"), *position = tn_attrs_find(attrs, "_seen_output");
  if (!node || !position || (uint64_t)node->as.integer >= self->nodes.count) return NULL;
  *output = (size_t)position->as.integer;
  return self->nodes.items[node->as.integer];
}

static tn_status record_value(tn_call *call) {
  tn_instrumenter *self = ((backlink *)tn_call_user(call))->instrumenter;
  size_t output;
  const seen_node *node = self ? recorded_by(self, call->use->attrs, &output) : NULL;
  if (node) {
    const tn_workspace *work = call->scope->work;
    tn_seen_value seen = {&node->op, output, work->call, work->turn, tn_tensor_keep(call->scope, call->inputs[0])};
    if (!seen.tensor || TN_PUSH(call->scope, &self->series.items[node->series].values, seen)) {
      tn_release(seen.tensor);
      return tn_call_status(call);
    }
  }
  return tn_call_set_output(call, 0, call->inputs[0]);
}

static tn_status wrap_outputs(const tn_event *event, void *user) {
  tn_instrumenter *self = user;
  tn_scope *s = tn_event_scope(event);
  if (!s) return tn_failure(s);
  if (tn_attrs_find(tn_event_attrs(event), "_seen_node")) return TN_OK; /* an earlier instrumenter's own call */
  uint32_t index;
  TN_TRY(note_node(s, self, event, &index));
  tn_list outputs = tn_event_outputs(event);
  tn_tensor **wrapped = tn_allocate(s, outputs.count, sizeof *wrapped);
  if (!wrapped) return tn_failure(s);
  tn_status status = TN_OK;
  for (size_t i = 0; i < outputs.count && !status; i++) {
    wrapped[i] = outputs.items[i];
    if (tn_dtype_in(wrapped[i]->dtype, TN_OPAQUES)) continue;
    tn_attr place[] = {tn_attr_int("_seen_node", index), tn_attr_int("_seen_output", (int64_t)i)};
    status = tn_host_call(s, self->host, TN_LIST(outputs.items[i]), (tn_attrs){2, place}, 1, &wrapped[i]);
  }
  if (!status) status = tn_event_set_outputs(event, (tn_list){outputs.count, wrapped});
  tn_free(s->context, wrapped);
  return status;
}

/* The callback */

static bool is_wanted(const char *op_type, const char *name, void *user) {
  const tn_instrumenter *self = user;
  return self->wants(op_type, name, self->user);
}

static void leave_scope(void *user) {
  tn_instrumenter *self = user;
  self->watcher = NULL;
  tn_release(self);
}

static tn_status join_scope(tn_scope *s, tn_instrumenter *self) {
  if (!(self->link = tn_object_new(s, &backlink_class, sizeof *self->link))) return tn_failure(s);
  self->link->instrumenter = self;
  tn_host *host = tn_host_from_kernel(s, "record_value", record_value, tn_retain(self->link), tn_release_object);
  if (!(self->host = tn_retain(host))) return tn_failure(s);
  tn_callback callback = TN_CALLBACK_INIT;
  callback.wants = self->wants ? is_wanted : NULL;
  callback.traced = wrap_outputs;
  callback.after = note_eager_op;
  callback.user = tn_retain(self);
  callback.destroy = leave_scope;
  return (self->watcher = tn_callback_add(s, &callback)) ? TN_OK : tn_failure(s);
}

tn_instrumenter *tn_instrumenter_attach(tn_scope *s, bool (*wants)(const char *op_type, const char *name, void *user),
                                        void *user, tn_destructor destroy) {
  tn_instrumenter *self = s ? tn_object_new(s, &instrumenter_class, sizeof *self) : NULL;
  if (!self) {
    if (destroy) destroy(user);
    return NULL;
  }
  self->wants = wants;
  self->user = user;
  self->destroy = destroy;
  if (!tn_scope_adopt(s, self)) return NULL;
  if (join_scope(s, self) == TN_OK) return self;
  tn_scope_drop(s, self); /* cannot fail: it was just adopted */
  return NULL;
}

tn_status tn_instrumenter_remove(tn_scope *s, tn_instrumenter *self) {
  if (!s || !self) return tn_fail_null(s, "the instrumenter");
  if (!self->watcher) return tn_fail(s, TN_NOT_FOUND, "the instrumenter has been removed already");
  return tn_callback_remove(s, self->watcher);
}

/* What it has seen */

const tn_seen_op *tn_instrumenter_eager_op(const tn_instrumenter *self, size_t index) {
  return self && index < self->eager_ops.count ? self->eager_ops.items[index] : NULL;
}

const tn_seen_op *tn_instrumenter_graph_op(const tn_instrumenter *self, size_t index) {
  return self && index < self->nodes.count ? &self->nodes.items[index]->op : NULL;
}

/* The series of that name, or else the only one whose name ends so. */
static const series *series_named(const tn_instrumenter *self, const char *name) {
  uint32_t index;
  if (find_series(self, name, &index)) return &self->series.items[index];
  const series *found = NULL;
  for (size_t i = 0; i < self->series.count; i++) {
    if (!tn_path_ends_with(self->series.items[i].name, name, strlen(name))) continue;
    if (found) return NULL;
    found = &self->series.items[i];
  }
  return found;
}

const tn_seen_value *tn_instrumenter_values(const tn_instrumenter *self, const char *name, size_t *count) {
  const series *found = self && name ? series_named(self, name) : NULL;
  if (count) *count = found ? found->values.count : 0;
  return found ? found->values.items : NULL;
}

tn_tensor *tn_instrumenter_value(const tn_instrumenter *self, const char *name, size_t output, uint64_t call,
                                 int64_t turn) {
  size_t count;
  const tn_seen_value *values = tn_instrumenter_values(self, name, &count);
  while (count--)
    if (values[count].output == output && values[count].turn == turn && (!call || values[count].call == call))
      return values[count].tensor;
  return NULL;
}
