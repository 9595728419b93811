#include "formats/recording/seen.h"
#include <string.h>

enum { FIRST_CAPACITY = 64, MOST_NODES = 1 << 19, MOST_SETS = 1 << 13 };

static tn_status grow_nodes(tn_scope *s, tn_seen *seen) {
  if (seen->node_capacity >= MOST_NODES) {
    memset(seen->nodes, 0, seen->node_capacity * sizeof *seen->nodes);
    seen->node_count = 0;
    return TN_OK;
  }
  tn_seen old = *seen;
  size_t capacity = TN_MAX(2 * old.node_capacity, (size_t)FIRST_CAPACITY);
  tn_seen_node *nodes = tn_allocate_zeroed(s, capacity, sizeof *nodes);
  if (!nodes) return tn_failure(s);
  seen->nodes = nodes;
  seen->node_capacity = capacity;
  seen->node_count = 0;
  for (size_t i = 0; i < old.node_capacity; i++)
    if (old.nodes[i].key) *tn_seen_node_for(seen, old.nodes[i].key) = old.nodes[i];
  tn_free(s->context, old.nodes);
  return TN_OK;
}

static tn_status grow_values(tn_scope *s, tn_seen *seen) {
  tn_seen old = *seen;
  size_t old_sets = old.values ? old.set_mask + 1 : 0, sets = TN_MAX(2 * old_sets, (size_t)FIRST_CAPACITY);
  /* A large graph may keep a value of each of its nodes alive. */
  if (old_sets >= TN_MAX((size_t)MOST_SETS, seen->node_count / 2)) {
    seen->next_growth = seen->clock + old_sets;
    return TN_OK;
  }
  tn_seen_value *values = tn_allocate_zeroed(s, sets * TN_SEEN_WAYS, sizeof *values);
  if (!values) return tn_failure(s);
  seen->values = values;
  seen->set_mask = sets - 1;
  for (size_t i = 0; i < old_sets * TN_SEEN_WAYS; i++)
    if (old.values[i].id) *tn_seen_value_for(seen, old.values[i].id) = old.values[i];
  seen->clock = old.clock;
  seen->next_growth = sets / 2;
  tn_free(s->context, old.values);
  return TN_OK;
}

tn_status tn_seen_grow(tn_scope *s, tn_seen *seen) {
  if (2 * (seen->node_count + 2) > seen->node_capacity) TN_TRY(grow_nodes(s, seen));
  while (seen->clock >= seen->next_growth) TN_TRY(grow_values(s, seen));
  return TN_OK;
}

void tn_seen_free(const tn_context *context, tn_seen *seen) {
  tn_free(context, seen->nodes);
  tn_free(context, seen->values);
  *seen = (tn_seen){0};
}
