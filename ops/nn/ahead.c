/* A recurrent layer multiplies one item of a list by its weights on each turn, and so spends its time on fetching them.
 * _ProductAhead is that MatMul, but takes the next few items along, and keeps their results for the turns to come. The
 * list and the index are only hints: a kept result is used for the very input that it was made from. */
#include "executor/graph/match.h"
#include "executor/run/plan.h"
#include "ops/array/list.h"
#include "ops/nn/describe.h"
#include "ops/nn/ops.h"
#include "ops/nn/product.h"

enum { ITEM, WEIGHTS, LIST, INDEX };

typedef struct ahead {
  tn_product product; /* of all the items that are taken at once */
  size_t items;
} ahead;

/* Room for the inputs and then for the results follows it. */
typedef struct batch {
  _Alignas(TN_ALIGNMENT) size_t count;
  size_t used;
  int64_t first_index;
} batch;

static tn_status check_ahead(tn_call *call) {
  enum { NEAR_WEIGHTS = 128 * 1024 }; /* from the second cache, they feed fewer rows at full speed */
  tn_shape item = call->inputs[ITEM]->shape, weights = call->inputs[WEIGHTS]->shape;
  bool is_transposed = tn_call_bool(call, "transpose_b");
  ahead *a = tn_call_params(call, sizeof *a);
  if (!a) return tn_call_status(call);
  size_t rows = call->inputs[WEIGHTS]->count > NEAR_WEIGHTS ? TN_ROW_MULTIPLE : TN_ROW_MULTIPLE / 2;
  a->items = rows / (size_t)item.dims[0];
  a->product = tn_product_of_matrices(TN_FLOAT32, rows, (size_t)item.dims[1], (size_t)weights.dims[!is_transposed],
                                      is_transposed);
  TN_TRY(tn_product_plan(call, &a->product, (size_t)call->scope->context->options.threads));
  return tn_call_set_shape(call, 0, TN_SHAPE(item.dims[0], weights.dims[!is_transposed]));
}

static size_t inputs_size(const tn_product *product) {
  return tn_round_up(product->pixels * product->depth, TN_ALIGNMENT / sizeof(float));
}

static size_t batch_bytes(const tn_product *product) {
  return sizeof(batch) + (inputs_size(product) + product->pixels * product->outputs) * sizeof(float);
}

static void gather_items(const tn_call *call, batch *kept, float *inputs) {
  const ahead *a = call->params;
  const tn_tensor *item = call->inputs[ITEM], *hint = call->inputs[LIST];
  const tn_tensor_list *list = hint->count == 1 ? tn_tensor_unbox(hint, &tn_tensor_list_class) : NULL;
  *kept = (batch){.count = 1, .first_index = tn_index_at(call->inputs[INDEX], 0)};
  memcpy(inputs, item->data, tn_tensor_bytes(item));
  for (; list && list->dtype == TN_FLOAT32 && kept->count < a->items; kept->count++) {
    size_t index = (size_t)kept->first_index + kept->count;
    tn_list_span span = index < list->count ? tn_tensor_list_span(list, index) : (tn_list_span){0};
    if (!span.source || span.item_size != item->count) break;
    memcpy(inputs + kept->count * item->count, (const float *)span.source->data + span.first, tn_tensor_bytes(item));
  }
  memset(inputs + kept->count * item->count, 0, (a->items - kept->count) * tn_tensor_bytes(item));
}

static tn_status run_ahead(tn_call *call) {
  const tn_product *product = &((const ahead *)call->params)->product;
  const tn_tensor *item = call->inputs[ITEM], *output = call->outputs[0];
  batch *kept = tn_call_lasting_memory(call, batch_bytes(product));
  if (!kept) return tn_call_status(call);
  float *inputs = (float *)(kept + 1), *results = inputs + inputs_size(product);
  if (kept->used == kept->count || tn_index_at(call->inputs[INDEX], 0) != kept->first_index + (int64_t)kept->used ||
      memcmp(item->data, inputs + kept->used * item->count, tn_tensor_bytes(item)) != 0) {
    gather_items(call, kept, inputs);
    tn_product_data data = {.input = inputs, .weights = call->inputs[WEIGHTS]->data, .output = results};
    tn_status status = tn_product_compute(call, product, &data);
    if (status) {
      kept->count = 0;
      return status;
    }
  }
  memcpy(output->data, results + kept->used++ * output->count, tn_tensor_bytes(output));
  return TN_OK;
}

static tn_status prepare_ahead(tn_call *call) {
  return tn_product_prepare_alone(call, &((ahead *)call->params)->product, WEIGHTS);
}

tn_status tn_register_ahead_op(tn_scope *s) {
  static const tn_op_def row =
      TN_OP_ROW(TN_OP_BORROWS, "_ProductAhead", "item: float32, weights: float32, list: variant, index: int32",
                "product: float32", "transpose_b: bool", check_ahead, run_ahead, .prepare = prepare_ahead);
  return tn_op_register_all(s, &row, 1);
}

/* What the body of a loop gives the next turn in the place of one of its inputs; NULL for any other value. */
static const tn_edge *next_turn(const tn_graph *graph, tn_edge edge) {
  for (size_t i = 0; graph->inputs.count == graph->outputs.count && i < graph->inputs.count; i++)
    if (tn_edge_equal(graph->inputs.items[i].edge, edge)) return &graph->outputs.items[i].edge;
  return NULL;
}

static bool counts_up(const tn_graph *graph, tn_edge index) {
  const tn_edge *next = next_turn(graph, index);
  const tn_node *sum = next ? graph->nodes.items[next->node] : NULL;
  if (!sum || tn_pointwise_kind_of(sum) != TN_POINTWISE_ADD) return false;
  size_t side = tn_edge_equal(sum->inputs[1], index);
  const tn_tensor *step = tn_node_input(graph, sum, !side);
  return tn_edge_equal(sum->inputs[side], index) && step->data && step->count == 1 && tn_index_at(step, 0) == 1;
}

static bool reads_in_order(const tn_match *match) {
  enum { LEAST_WEIGHTS = 1024 };
  const tn_graph *graph = match->matcher->graph;
  const tn_node *read = tn_match_node(match, 'x');
  const tn_tensor *item = tn_match_value(match, 'x');
  if (!tn_node_is(read, "TensorListGetItem") || !tn_node_is_free(read) || item->dtype != TN_FLOAT32 || !item->count ||
      item->shape.dims[0] > TN_FEW_ROWS || tn_match_value(match, 'w')->count < LEAST_WEIGHTS ||
      tn_node_transposes(tn_match_node(match, TN_MATCH_ROOT), 0))
    return false;
  const tn_edge *next_list = next_turn(graph, read->inputs[0]);
  return next_list && tn_edge_equal(*next_list, read->inputs[0]) && tn_node_input(graph, read, 0)->count == 1 &&
         tn_node_input(graph, read, 1)->count == 1 && counts_up(graph, read->inputs[1]);
}

static tn_status look_ahead(const tn_match *match) {
  const tn_node *read = tn_match_node(match, 'x');
  tn_edge inputs[] = {tn_match_edge(match, 'x'), tn_match_edge(match, 'w'), read->inputs[0], read->inputs[1]};
  return tn_match_replace(
      match, "_ProductAhead", inputs, TN_COUNT_OF(inputs),
      TN_ATTRS(tn_attr_bool("transpose_b", tn_node_transposes(tn_match_node(match, TN_MATCH_ROOT), 1))));
}

tn_status tn_multiply_ahead(tn_scope *s, tn_graph *graph) {
  static const tn_rule rules[] = {{"MatMul(x, #w)", reads_in_order, look_ahead}};
  return TN_REWRITE_AROUND(s, graph, "TensorListGetItem", rules);
}
