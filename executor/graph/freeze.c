/* Decides which reads of variables a plan may take for constants. */
#include "executor/graph/lowering.h"

struct tn_frozen {
  tn_variable *variable; /* the graph being lowered keeps it alive */
  tn_tensor *value;
};

static uint64_t hash_of(const tn_variable *variable) { return tn_hash_mix(0, (uintptr_t)variable); }

static bool is_assigned(const tn_freezer *freezer, const tn_variable *variable) {
  uint32_t index;
  for (size_t cursor = 0; tn_table_next(&freezer->assigned_table, hash_of(variable), &cursor, &index);)
    if (freezer->assigned.items[index] == variable) return true;
  return false;
}

/* A model's own variables are not ordered against its host calls in TensorFlow either. */
static bool may_freeze(const tn_freezer *freezer, const tn_variable *variable) {
  if (freezer->is_off || is_assigned(freezer, variable)) return false;
  /* A single value may be a flag that a loop polls until another thread sets it. */
  return !tn_variable_is_exposed(variable) ||
         (!freezer->runs_foreign_code && ((const tn_resource *)variable)->content->count != 1);
}

static tn_status note_assignments(tn_scope *s, tn_freezer *freezer, const tn_graph *graph, const tn_node *node) {
  unsigned flags = node->use.op->def.flags;
  if (flags & TN_OP_EFFECT_OF_BODIES && freezer->sees_bodies) return TN_OK;
  freezer->runs_foreign_code |= !(flags & TN_OP_EFFECT_ON_INPUTS);
  for (size_t i = 0; i < node->input_count; i++) {
    const tn_tensor *input = tn_graph_value(graph, node->inputs[i]);
    if (input->dtype != TN_RESOURCE) continue;
    const tn_variable *variable = tn_variable_of(input);
    freezer->is_off |= !input->data;
    if (!variable || is_assigned(freezer, variable)) continue;
    TN_TRY(TN_PUSH(s, &freezer->assigned, variable));
    TN_TRY(tn_table_add(s, &freezer->assigned_table, hash_of(variable), (uint32_t)freezer->assigned.count - 1));
  }
  return TN_OK;
}

tn_status tn_freezer_visit(tn_scope *s, tn_freezer *freezer, const tn_graph *graph, const tn_node *node,
                           tn_tensor **value) {
  *value = NULL;
  if (freezer->is_off) return TN_OK;
  if (node->use.op != s->context->roles[TN_ROLE_READ_VARIABLE]) return note_assignments(s, freezer, graph, node);
  tn_variable *variable = tn_variable_of(tn_graph_value(graph, node->inputs[0]));
  if (!variable || node->wanted_by || node->is_faulty || !may_freeze(freezer, variable) ||
      !tn_variable_is_steady(variable))
    return TN_OK;
  TN_TRY(TN_MAKE_ROOM(s, &freezer->frozen, 1));
  if ((*value = tn_variable_load(variable)))
    freezer->frozen.items[freezer->frozen.count++] = (struct tn_frozen){variable, tn_retain(*value)};
  return TN_OK;
}

static void forget_frozen(tn_freezer *freezer) {
  while (freezer->frozen.count) tn_release(freezer->frozen.items[--freezer->frozen.count].value);
}

bool tn_freezer_settle(tn_freezer *freezer, bool watch) {
  bool held = true;
  for (size_t i = 0; held && i < freezer->frozen.count; i++)
    held = may_freeze(freezer, freezer->frozen.items[i].variable);
  for (size_t i = 0; watch && held && i < freezer->frozen.count; i++) {
    held = tn_variable_freeze(freezer->frozen.items[i].variable, freezer->frozen.items[i].value);
    freezer->is_off = !held; /* another thread is assigning */
  }
  if (!held) forget_frozen(freezer);
  return held;
}

void tn_freezer_free(const tn_context *context, tn_freezer *freezer) {
  forget_frozen(freezer);
  tn_free(context, freezer->frozen.items);
  tn_free(context, freezer->assigned.items);
  tn_table_free(context, &freezer->assigned_table);
}
