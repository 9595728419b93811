/* What the import of a model asks about its ONNX nodes, beyond their translation. */
#include "formats/model/import.h"
#include "formats/onnx/onnx.h"

/* Where our ops cannot tell a rank, the file may. A node with bodies is not believed, since their ranks may differ. */
static tn_status take_declared_rank(sheet_import *im, const tn_source_node *node, const tn_link *link, tn_edge *edge) {
  const tn_onnx_node *maker = im->reading.sheet->nodes[link->node].onnx;
  int rank = maker && !maker->body_count ? maker->outputs[link->index].shape.rank : TN_UNKNOWN;
  if (rank < 0 || tn_graph_value(im->graph, *edge)->shape.rank >= 0) return TN_OK;
  tn_attr shape = tn_attr_shape("shape", tn_shape_of_rank(rank));
  tn_edge input = *edge;
  tn_node_def def = {{tn_registry_literal(im->s, "EnsureShape"),
                      tn_arena_printf(im->s, &im->arena, "%s/EnsureShape", node->op_type),
                      tn_arena_printf(im->s, &im->arena, "%s/EnsureShape", node->name),
                      {1, &shape}},
                     &input,
                     1,
                     NULL,
                     0};
  edge->output = 0;
  return def.use.op_type && def.use.name ? tn_graph_add(im->s, im->graph, &def, &edge->node) : tn_failure(im->s);
}

tn_status tn_onnx_free_name(sheet_import *im, const tn_source_node *node) {
  tn_graph *graph = im->graph;
  uint32_t index;
  for (size_t cursor = 0; tn_table_next(&graph->names, tn_hash_text(node->name), &cursor, &index);) {
    tn_op_use *holder = &graph->nodes.items[index]->use;
    if (strcmp(holder->name, node->name) != 0) continue;
    const char *name = node->name;
    while (tn_graph_find(graph, name)) name = tn_arena_printf(im->s, &graph->arena, "%s_%u", name, index);
    if (!name) return tn_failure(im->s);
    holder->name = name;
    return tn_table_add(im->s, &graph->names, tn_hash_text(name), index);
  }
  return TN_OK;
}

tn_status tn_onnx_import_node(sheet_import *im, const tn_source_node *node, tn_edge *inputs, uint32_t *result) {
  for (size_t i = 0; i < node->input_count; i++) TN_TRY(take_declared_rank(im, node, &node->links[i], &inputs[i]));
  return tn_onnx_translate(im->s, &(tn_onnx_import){node, im->graph, inputs, im->shared}, result);
}

bool tn_onnx_declares_outputs(const tn_onnx_node *node) {
  for (size_t i = 0; i < node->output_count; i++)
    if (!node->outputs[i].is_declared) return false;
  return true;
}

tn_status tn_onnx_note_unbound(sheet_import *im, const tn_source_node *node, tn_node_def *def,
                               const tn_dtype *outputs) {
  for (size_t i = 0; im->shared->model->is_being_read && i < def->input_count; i++)
    node->onnx->input_types[i] = tn_graph_value(im->graph, def->inputs[i])->dtype;
  for (size_t i = 0; im->shared->model->is_being_read && i < node->onnx->output_count; i++)
    node->onnx->outputs[i].dtype = outputs[i];
  /* Once saved, it must not be taken for the op of TensorFlow's that has its name. */
  tn_source_node saved = {.op_type = node->op_type, .proto = node->proto};
  tn_node_kind kind = tn_source_kind(im->s->context, im->reading.source, &saved, NULL);
  if (kind != TN_NODE_MISSING && !tn_source_attr(node, TN_ATTR_PROTOTYPE))
    def->use.op_type = tn_arena_printf(im->s, &im->arena, "Custom%s", node->op_type);
  return def->use.op_type ? TN_OK : tn_failure(im->s);
}

/* Imports a part of the model only to learn its types. A failure is left for whoever needs that part. */
static tn_status try_import(tn_scope *s, tn_model *model, const tn_model_query *query, tn_dtype *dtype, int *rank) {
  tn_scope *trial = tn_scope_new_led_by(s);
  if (!trial) return tn_fail_memory(s, sizeof *trial);
  const tn_graph *graph = tn_model_graph(trial, model, query);
  if (graph) {
    *dtype = graph->outputs.items[0].spec->dtype;
    *rank = graph->outputs.items[0].spec->shape.rank;
  }
  tn_status status = graph ? TN_OK : tn_error_code(trial);
  bool must_stop = status == TN_OUT_OF_MEMORY || status == TN_CANCELLED || status == TN_DEADLINE_EXCEEDED;
  if (must_stop) tn_fail(s, status, "%s", tn_error_message(trial));
  tn_scope_free(trial);
  return must_stop ? status : TN_OK;
}

tn_status tn_onnx_find_site_types(tn_scope *s, tn_model *model) {
  tn_model_query query = TN_MODEL_QUERY_INIT;
  query.allow_unbound = true;
  model->is_being_read = true;
  tn_status status = try_import(s, model, &query, &(tn_dtype){0}, &(int){0});
  model->is_being_read = false;
  return status;
}

tn_status tn_onnx_describe_feed(sheet_import *im, const tn_tap *feed, tn_dtype *dtype, tn_shape *shape) {
  const tn_onnx_output *output = &im->reading.sheet->nodes[feed->node].onnx->outputs[feed->output];
  *dtype = output->dtype;
  *shape = output->shape;
  if (shape->rank >= 0 && *dtype) return TN_OK;
  int rank = feed->example ? feed->example->shape.rank : TN_UNKNOWN, found = TN_UNKNOWN;
  if (feed->example && !output->is_declared) *dtype = feed->example->dtype;
  tn_model_query query = TN_MODEL_QUERY_INIT;
  query.outputs = (tn_names){1, &feed->name};
  TN_TRY(try_import(im->s, im->shared->model, &query, dtype, &found));
  *shape = tn_shape_of_rank(found >= 0 ? found : rank);
  return TN_OK;
}
