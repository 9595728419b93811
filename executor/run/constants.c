/* The constants of a plan: what `prepare` makes of them, and letting go of those that no step then reads. */
#include "executor/base/invariant.h"
#include "executor/graph/lowering.h"
#include "executor/graph/shared.h"
#include "executor/run/steps.h"
#include "executor/tensor/mapping.h"

/* A smaller one is not worth folding again for a second shape. */
enum { LEAST_DROPPED_BYTES = 64 << 10, MOST_RECIPE_INPUTS = 32 };

static bool has_input(uint32_t inputs, size_t input) { return input < MOST_RECIPE_INPUTS && inputs >> input & 1; }

typedef struct making {
  const tn_call *call;
  const tn_recipe *recipe;
} making;

static tn_tensor *follow_recipe(tn_scope *s, const void *user) {
  const tn_call *call = ((const making *)user)->call;
  const tn_recipe *recipe = ((const making *)user)->recipe;
  /* So large a tensor is aligned for vectors. */
  size_t bytes = TN_MAX(recipe->bytes, (size_t)TN_SMALL_CONSTANT);
  tn_tensor *made = tn_tensor_new_lasting(s, TN_UINT8, TN_SHAPE((int64_t)bytes));
  if (!made) return NULL;
  recipe->make(made->data, recipe->user);
  for (size_t i = 0; i < call->input_count; i++)
    if (has_input(recipe->inputs, i)) tn_mapped_give_back(call->inputs[i]);
  return made;
}

const void *tn_call_shared(tn_call *call, const tn_recipe *recipe) {
  tn_key key = {.s = call->scope};
  tn_key_add(&key, (const void *)&recipe->make, sizeof recipe->make);
  tn_key_add_number(&key, recipe->bytes);
  tn_key_add_number(&key, recipe->layout_size);
  tn_key_add(&key, recipe->layout, recipe->layout_size);
  for (size_t i = 0; i < call->input_count; i++) {
    if (!has_input(recipe->inputs, i)) continue;
    TN_ASSERT(call->inputs[i]->data);
    tn_key_add_tensor(&key, call->inputs[i]);
  }
  const tn_tensor *made = tn_shared_make(&key, call->arena, follow_recipe, &(making){call, recipe});
  return made ? made->data : NULL;
}

void tn_call_spare_input(tn_call *call, size_t input) {
  if (call->findings && input < MOST_RECIPE_INPUTS) call->findings->spared_inputs |= UINT32_C(1) << input;
}

static tn_tensor *retain_constant(tn_scope *s, const void *constant) {
  (void)s;
  return tn_retain(constant);
}

/* A pass makes its constants anew for each plan. Equal ones become one, so that what is made of them is found. */
static tn_status share_by_content(tn_scope *s, tn_plan *plan, tn_tensor **constant) {
  const tn_tensor *own = *constant;
  if (!own->data || !tn_dtype_in(own->dtype, TN_PLAIN) || tn_is_small_constant(own) || atomic_load(&own->id))
    return TN_OK;
  char *mark = s->work->temporary.next;
  tn_key key = {.s = s};
  tn_key_add_number(&key, own->dtype);
  tn_key_add(&key, own->shape.dims, (size_t)own->shape.rank * sizeof *own->shape.dims);
  tn_key_add_number(&key, tn_hash_bytes(own->data, tn_tensor_bytes(own)));
  const tn_tensor *shared = tn_shared_make(&key, &plan->arena, retain_constant, own);
  tn_arena_rewind(s->context, &s->work->temporary, mark);
  if (!shared) return tn_failure(s);
  if (!tn_tensor_identical(shared, own)) return TN_OK;
  *constant = tn_retain(shared);
  tn_release(own);
  return TN_OK;
}

static tn_status unmap(tn_scope *s, tn_plan *plan, tn_edge edge) {
  return tn_shared_unmap(s, &plan->arena, &plan->graph->nodes.items[edge.node]->outputs[edge.output]);
}

tn_status tn_plan_start_constants(tn_scope *s, tn_plan *plan) {
  const tn_graph *graph = plan->graph;
  for (size_t i = 0; i < graph->nodes.count; i++) {
    tn_node *node = graph->nodes.items[i];
    if (node->is_dead) continue;
    for (size_t j = 0; j < node->input_count; j++) graph->nodes.items[node->inputs[j].node]->fold_readers++;
    if (!node->origin && node->output_count == 1) TN_TRY(share_by_content(s, plan, &node->outputs[0]));
  }
  for (size_t i = 0; i < graph->outputs.count; i++) {
    graph->nodes.items[graph->outputs.items[i].edge.node]->fold_readers++;
    TN_TRY(unmap(s, plan, graph->outputs.items[i].edge));
  }
  return TN_OK;
}

/* A kernel still finds the type and the shape. One that reads on in spite of its word crashes rather than errs. */
static tn_status drop(tn_scope *s, tn_shared *shared, tn_tensor **value) {
  if (tn_tensor_bytes(*value) < LEAST_DROPPED_BYTES || !tn_shared_drop(shared)) return TN_OK;
  tn_tensor *hollow = tn_tensor_over(s, (*value)->dtype, (*value)->shape, (const void *)TN_ALIGNMENT, NULL);
  if (!hollow) return tn_failure(s);
  tn_release(*value);
  *value = hollow;
  return TN_OK;
}

tn_status tn_plan_before_step(tn_scope *s, tn_plan *plan, const tn_step *step) {
  const tn_op *op = step->node->use.op;
  bool may_pack = op->is_builtin && op->def.prepare && op->def.flags & TN_OP_BORROWS;
  for (size_t i = 0; !may_pack && i < step->input_count; i++) TN_TRY(unmap(s, plan, step->node->inputs[i]));
  return TN_OK;
}

static tn_status end_reading(tn_scope *s, tn_node *source) {
  if (--source->fold_readers || !source->folds) return TN_OK;
  for (size_t i = 0; i < source->output_count; i++) TN_TRY(drop(s, source->folds[i], &source->outputs[i]));
  return TN_OK;
}

tn_status tn_plan_after_step(tn_scope *s, tn_plan *plan, const tn_step *step, uint32_t spared_inputs) {
  if (step->kind != TN_STEP_FIXED || step->watched_by) spared_inputs = 0;
  for (size_t i = 0; i < step->input_count; i++) {
    tn_edge edge = step->node->inputs[i];
    TN_TRY(has_input(spared_inputs, i) ? end_reading(s, plan->graph->nodes.items[edge.node]) : unmap(s, plan, edge));
  }
  return TN_OK;
}
