/* What a model holds, as a summary and as a drawing. */
#include "formats/escape.h"
#include "formats/onnx/onnx.h"
#include <stdlib.h>
#include <string.h>

/* The nodes of the graph itself that are described. */
static tn_status walk_described(tn_scope *s, tn_model *model, tn_order *order) {
  const tn_sheet *graph = &model->source.graph;
  tn_cut cut = {0};
  tn_status status = TN_OK;
  bool is_whole = !model->is_saved_model || !model->signatures.count;
  for (uint32_t i = 0; is_whole && status == TN_OK && i < graph->node_count; i++)
    status = TN_PUSH(s, &cut.targets, (tn_tap){.node = i});
  for (size_t i = 0; !is_whole && i < model->signatures.count; i++) {
    const tn_model_entry *entry = &model->signatures.items[i];
    for (size_t k = 0; status == TN_OK && k <= entry->output_count; k++) {
      uint32_t output, node = k < entry->output_count ? tn_sheet_find_tensor(graph, entry->outputs[k].tensor, &output)
                                                      : tn_model_find_marker(model, entry->key);
      if (node != TN_NO_NODE) status = TN_PUSH(s, &cut.targets, (tn_tap){.node = node});
    }
  }
  for (size_t i = 0; !is_whole && status == TN_OK && i < model->init_steps.count; i++)
    status = TN_PUSH(s, &cut.targets, (tn_tap){.node = model->init_steps.items[i].node});
  if (status == TN_OK) status = tn_walk(TN_MODEL_READING(s, model), &cut, order);
  tn_cut_free(s->context, &cut);
  return status;
}

static tn_status survey_described(tn_scope *s, tn_model *model, tn_visitor visitor, void *user) {
  tn_order order = {0};
  tn_status status = walk_described(s, model, &order);
  if (status == TN_OK) status = tn_survey(TN_MODEL_READING(s, model), NULL, &order, visitor, user);
  tn_free(s->context, order.items);
  return status;
}

/* It is made without the model's lock, so it has memory of its own. */
typedef struct description {
  tn_model_info info;
  const tn_context *context;
  tn_arena arena;
  TN_VECTOR(tn_model_op) ops;
  tn_table op_types;
  TN_VECTOR(tn_model_site) sites;
  TN_VECTOR(tn_model_site_shapes) shapes;
  TN_VECTOR(tn_model_value) values; /* of a model with no signature: the inputs, then the outputs */
  tn_model_entry entry;
} description;

static void free_description(void *user) {
  description *d = user;
  tn_free(d->context, d->ops.items);
  tn_table_free(d->context, &d->op_types);
  tn_free(d->context, d->sites.items);
  tn_free(d->context, d->shapes.items);
  tn_free(d->context, d->values.items);
  tn_arena_free(d->context, &d->arena);
  tn_free(d->context, d);
}

static tn_status count_op(tn_scope *s, description *d, const char *op_type) {
  uint64_t hash = tn_hash_text(op_type);
  uint32_t index;
  for (size_t cursor = 0; tn_table_next(&d->op_types, hash, &cursor, &index);) {
    if (strcmp(d->ops.items[index].op_type, op_type) != 0) continue;
    d->ops.items[index].count++;
    return TN_OK;
  }
  TN_TRY(TN_PUSH(s, &d->ops, (tn_model_op){op_type, 1}));
  return tn_table_add(s, &d->op_types, hash, (uint32_t)d->ops.count - 1);
}

static tn_status describe_node(const tn_visit *visit, void *user) {
  description *d = user;
  tn_scope *s = visit->reading.s;
  const tn_source_node *node = &visit->reading.sheet->nodes[visit->node];
  if (visit->kind == TN_NODE_HOST || visit->kind == TN_NODE_MISSING) {
    tn_model_site site;
    TN_TRY(tn_describe_site(visit, &d->arena, &site));
    TN_TRY(TN_PUSH(s, &d->sites, site));
    tn_model_site_shapes shapes;
    TN_TRY(tn_note_site_shapes(visit, &d->arena, &site, &shapes));
    TN_TRY(TN_PUSH(s, &d->shapes, shapes));
  }
  if (visit->is_repeat || visit->kind == TN_NODE_ARGUMENT) return TN_OK;
  d->info.node_count++;
  d->info.variable_count += visit->kind == TN_NODE_VARIABLE && !tn_source_attr(node, TN_ATTR_INITIALIZER);
  return count_op(s, d, node->op_type);
}

tn_status tn_noted_shape(const tn_reading *reading, uint32_t number, uint32_t output, tn_arena *arena,
                         tn_shape *shape) {
  const tn_source_node *node = &reading->sheet->nodes[number];
  TN_TRY(tn_source_shape(reading->s, reading->source, node, arena, shape));
  if (shape->rank < 0 && node->onnx && output < node->onnx->output_count) *shape = node->onnx->outputs[output].shape;
  const TnPb__AttrValue *shapes = TN_SOURCE_ATTR(node, "_output_shapes", LIST);
  if (shape->rank >= 0 || !shapes || output >= shapes->list->n_shape) return TN_OK;
  return tn_shape_from_proto(reading->s, arena, shapes->list->shape[output], shape);
}

static tn_status describe_value(const tn_reading *reading, description *d, tn_tap tap) {
  tn_model_value value = {tap.name, tap.name, tn_source_output_type(reading, tap.node, tap.output), TN_ANY_SHAPE};
  TN_TRY(tn_noted_shape(reading, tap.node, tap.output, &d->arena, &value.shape));
  return TN_PUSH(reading->s, &d->values, value);
}

static tn_status describe_ends(tn_scope *s, tn_model *model, description *d) {
  tn_reading reading = {s, &model->source, &model->source.graph};
  for (uint32_t i = 0; i < reading.sheet->node_count; i++) {
    const tn_source_node *node = &reading.sheet->nodes[i];
    if (tn_source_is_placeholder(node) || tn_source_is(node, "PlaceholderWithDefault"))
      TN_TRY(describe_value(&reading, d, (tn_tap){.name = node->name, .node = i}));
  }
  size_t inputs = d->values.count;
  tn_taps ends = {0};
  tn_status status = tn_model_ends(s, model, &d->arena, &ends);
  for (size_t i = 0; status == TN_OK && i < ends.count; i++) status = describe_value(&reading, d, ends.items[i]);
  d->entry =
      (tn_model_entry){"", inputs, ends.count, d->values.items, d->values.count ? d->values.items + inputs : NULL};
  tn_free(s->context, ends.items);
  return status;
}

static int compare_ops(const void *a, const void *b) {
  return strcmp(((const tn_model_op *)a)->op_type, ((const tn_model_op *)b)->op_type);
}

static tn_status fill_description(tn_scope *s, tn_model *model, description *d) {
  TN_TRY(survey_described(s, model, describe_node, d));
  TN_TRY(tn_group_sites(s, d->sites.items, d->sites.count, NULL));
  TN_TRY(tn_refine_sites(s, model, &d->arena, d->sites.items, d->shapes.items, d->sites.count));
  if (!model->signatures.count) TN_TRY(describe_ends(s, model, d));
  if (d->ops.count) qsort(d->ops.items, d->ops.count, sizeof *d->ops.items, compare_ops);
  d->info.format = model->format;
  d->info.entry_count = TN_MAX(model->signatures.count, 1);
  d->info.entries = model->signatures.count ? model->signatures.items : &d->entry;
  d->info.op_count = d->ops.count;
  d->info.ops = d->ops.items;
  d->info.site_count = d->sites.count;
  d->info.sites = d->sites.items;
  d->info.site_shapes = d->shapes.items;
  return TN_OK;
}

static size_t count_ops(const tn_context *context, size_t at_least) {
  while (tn_op_at(context, at_least)) at_least++;
  return at_least;
}

const tn_model_info *tn_model_describe(tn_scope *s, tn_model *model) {
  if (tn_model_require(s, model) != TN_OK) return NULL;
  pthread_mutex_lock(&model->lock);
  const tn_model_info *info = model->info;
  size_t known_ops = model->ops_when_described;
  pthread_mutex_unlock(&model->lock);
  /* An op that has been registered since may be one that was missing. */
  size_t ops = count_ops(s->context, known_ops);
  if (info && ops == known_ops) return info;

  description *d = tn_allocate_zeroed(s, 1, sizeof *d);
  if (!d) return NULL;
  d->context = s->context;
  if (fill_description(s, model, d) != TN_OK) {
    free_description(d);
    return NULL;
  }
  pthread_mutex_lock(&model->lock);
  info = tn_arena_defer(s, &model->arena, d, free_description) == TN_OK ? &d->info : NULL;
  model->info = info;
  model->ops_when_described = ops;
  pthread_mutex_unlock(&model->lock);
  return info;
}

static void append_label(tn_text *dot, const char *text) {
  tn_text_escape(dot, TN_ESCAPE_DOT, (tn_string){strlen(text), text});
}

typedef struct drawing {
  tn_text nodes, edges; /* an edge within a cluster would draw both its ends there */
  const tn_sheet *open_sheet;
} drawing;

static void enter_sheet(drawing *d, const tn_sheet *sheet) {
  if (sheet == d->open_sheet) return;
  if (d->open_sheet && d->open_sheet->signature) tn_text_printf(&d->nodes, "  }\n");
  d->open_sheet = sheet;
  if (!sheet || !sheet->signature) return;
  tn_text_printf(&d->nodes, "  subgraph cluster_%zu {\n  label=\"", sheet->number);
  append_label(&d->nodes, sheet->name);
  tn_text_printf(&d->nodes, "\";\n");
}

static void draw_box(tn_text *dot, const tn_visit *visit, const tn_source_node *node) {
  tn_text_printf(dot, "  n%zu_%u [label=\"", visit->reading.sheet->number, visit->node);
  append_label(dot, node->name);
  tn_text_printf(dot, "\\n");
  append_label(dot, node->op_type);
  if (visit->kind == TN_NODE_HOST) {
    tn_string token = tn_source_string(node, tn_source_is_py_func(node) ? "token" : TN_ATTR_HOST_NAME);
    tn_text_printf(dot, "\\nhost: ");
    tn_text_escape(dot, TN_ESCAPE_DOT, token);
    tn_text_printf(dot, "\", class=\"host\", style=filled, fillcolor=gold];\n");
  } else if (visit->kind == TN_NODE_MISSING) {
    tn_text_printf(dot, "\\nmissing op\", class=\"missing\", style=filled, fillcolor=salmon];\n");
  } else {
    tn_text_printf(dot, "\"%s];\n", !node->proto || tn_source_is_placeholder(node) ? ", shape=ellipse" : "");
  }
}

static tn_status draw_node(const tn_visit *visit, void *user) {
  drawing *d = user;
  if (visit->is_repeat) return TN_OK;
  const tn_sheet *sheet = visit->reading.sheet;
  const tn_source_node *node = &sheet->nodes[visit->node];
  enter_sheet(d, sheet);
  draw_box(&d->nodes, visit, node);
  for (const tn_link *link = node->links; link && link < node->links + node->link_count; link++) {
    if (link->node == TN_NO_NODE) continue;
    tn_text_printf(&d->edges, "  n%zu_%u -> n%zu_%u", sheet->number, link->node, sheet->number, visit->node);
    if (link->is_control) tn_text_printf(&d->edges, " [style=dashed]");
    if (link->index) tn_text_printf(&d->edges, " [label=\"%u\"]", link->index);
    tn_text_printf(&d->edges, ";\n");
  }
  tn_callee callee;
  for (size_t i = 0; tn_source_callee(node, visit->kind, i, &callee); i++) {
    const tn_sheet *function = tn_source_function(visit->reading.s, visit->reading.source, callee.function);
    if (!function) return tn_failure(visit->reading.s);
    uint32_t end = function->result_count ? function->results[0].node : TN_NO_NODE;
    if (end == TN_NO_NODE) continue;
    tn_text_printf(&d->edges, "  n%zu_%u -> n%zu_%u [style=dotted, ltail=cluster_%zu, label=\"", function->number, end,
                   sheet->number, visit->node, function->number);
    append_label(&d->edges, callee.attr);
    tn_text_printf(&d->edges, "\"];\n");
  }
  return TN_OK;
}

tn_tensor *tn_model_dot(tn_scope *s, tn_model *model) {
  if (tn_model_require(s, model) != TN_OK) return NULL;
  drawing d = {.nodes = {.context = s->context}, .edges = {.context = s->context}};
  tn_text_printf(&d.nodes, "digraph model {\n  compound=true;\n  node [shape=box];\n");
  tn_status status = survey_described(s, model, draw_node, &d);
  enter_sheet(&d, NULL);
  tn_text_printf(&d.nodes, "%s}\n", tn_text_string(&d.edges));
  bool is_drawn = status == TN_OK && tn_text_status(s, &d.edges) == TN_OK && tn_text_status(s, &d.nodes) == TN_OK;
  tn_tensor *dot = is_drawn ? tn_tensor_string(s, tn_text_string(&d.nodes)) : NULL;
  tn_text_free(&d.nodes);
  tn_text_free(&d.edges);
  return dot;
}
