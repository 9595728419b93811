#include "executor/graph/freeze.h"
#include "executor/graph/rewrite.h"

static uint64_t hash_of(const tn_variable *variable) { return tn_hash_mix(0, (uintptr_t)variable); }

static bool is_listed(const tn_assignments *assignments, const tn_variable *variable) {
  uint32_t index;
  for (size_t cursor = 0; tn_table_next(&assignments->table, hash_of(variable), &cursor, &index);)
    if (assignments->variables.items[index] == variable) return true;
  return false;
}

tn_status tn_assignments_note_value(tn_scope *s, tn_assignments *assignments, const tn_tensor *value) {
  if (value->dtype != TN_RESOURCE) return TN_OK;
  assignments->has_unknown_handle |= !value->data;
  tn_variable *variable = tn_variable_of(value);
  if (!variable || is_listed(assignments, variable)) return TN_OK;
  TN_TRY(TN_PUSH(s, &assignments->variables, variable));
  return tn_table_add(s, &assignments->table, hash_of(variable), (uint32_t)assignments->variables.count - 1);
}

tn_status tn_assignments_note_node(tn_scope *s, tn_assignments *assignments, const tn_graph *graph,
                                   const tn_node *node) {
  if (tn_node_plays(s, node, TN_ROLE_READ_VARIABLE) || tn_node_plays(s, node, TN_ROLE_IDENTITY)) return TN_OK;
  if (node->use.op->def.flags & TN_OP_SPARES_VARIABLES) return TN_OK;
  bool has_known_effects = node->use.op->def.flags & (TN_OP_EFFECT_ON_INPUTS | TN_OP_EFFECT_OF_BODIES);
  assignments->runs_foreign_code |= node->is_stateful && !has_known_effects;
  for (size_t i = 0; i < node->input_count; i++)
    TN_TRY(tn_assignments_note_value(s, assignments, tn_graph_value(graph, node->inputs[i])));
  return TN_OK;
}

bool tn_assignments_spare(const tn_assignments *assignments, const tn_variable *variable) {
  return !is_listed(assignments, variable) && !(assignments->runs_foreign_code && tn_variable_is_exposed(variable));
}

void tn_assignments_free(const tn_context *context, tn_assignments *assignments) {
  tn_free(context, assignments->variables.items);
  tn_table_free(context, &assignments->table);
}

static bool has_given_up(const tn_freezer *freezer) {
  return freezer->is_off || freezer->assignments.has_unknown_handle;
}

/* A model's own variables are not ordered against its host calls in TensorFlow either. */
static bool may_freeze(const tn_freezer *freezer, const tn_variable *variable) {
  if (has_given_up(freezer) || !tn_assignments_spare(&freezer->assignments, variable)) return false;
  /* A program's single value is likely a flag or a knob, and setting one should cost no new plan. */
  return !tn_variable_is_exposed(variable) || ((const tn_resource *)variable)->content->count != 1;
}

tn_status tn_freezer_visit(tn_scope *s, tn_freezer *freezer, const tn_graph *graph, const tn_node *node,
                           tn_tensor **value) {
  *value = NULL;
  if (has_given_up(freezer) || node->use.op->def.flags & TN_OP_EFFECT_OF_BODIES) return TN_OK;
  if (!tn_node_plays(s, node, TN_ROLE_READ_VARIABLE))
    return tn_assignments_note_node(s, &freezer->assignments, graph, node);
  tn_variable *variable = tn_variable_of(tn_graph_value(graph, node->inputs[0]));
  if (!variable || node->wanted_by || node->is_faulty || !may_freeze(freezer, variable) ||
      !tn_variable_is_steady(variable))
    return TN_OK;
  TN_TRY(TN_MAKE_ROOM(s, &freezer->frozen, 1));
  *value = tn_variable_load(variable);
  if (*value) freezer->frozen.items[freezer->frozen.count++] = (struct tn_frozen){variable, tn_retain(*value), 0};
  return TN_OK;
}

static void forget_frozen(tn_freezer *freezer) {
  while (freezer->frozen.count) tn_release(freezer->frozen.items[--freezer->frozen.count].value);
}

bool tn_freezer_settle(tn_freezer *freezer) {
  bool held = true;
  for (size_t i = 0; held && i < freezer->frozen.count; i++)
    held = may_freeze(freezer, freezer->frozen.items[i].variable);
  for (size_t i = 0; held && i < freezer->frozen.count; i++) {
    struct tn_frozen *frozen = &freezer->frozen.items[i];
    held = tn_variable_freeze(frozen->variable, frozen->value, &frozen->thaws);
    freezer->is_off = !held; /* another thread is assigning */
  }
  if (!held) forget_frozen(freezer);
  return held;
}

void tn_freezer_free(const tn_context *context, tn_freezer *freezer) {
  forget_frozen(freezer);
  tn_free(context, freezer->frozen.items);
  tn_assignments_free(context, &freezer->assignments);
}
