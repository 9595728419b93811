#include "formats/recording/seen.h"
#include <string.h>

enum { FIRST_NODES = 64, FIRST_VALUES = 1 << 10, MOST_NODES = 1 << 19, MOST_VALUES = 1 << 14 };

static tn_status grow_nodes(tn_scope *s, tn_seen *seen) {
  if (seen->node_capacity >= MOST_NODES) {
    memset(seen->nodes, 0, seen->node_capacity * sizeof *seen->nodes);
    seen->node_count = 0;
    return TN_OK;
  }
  tn_seen old = *seen;
  size_t capacity = TN_MAX(2 * old.node_capacity, (size_t)FIRST_NODES);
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

void tn_seen_keep(tn_seen *seen, const tn_seen_tensor *value) {
  tn_seen_tensor *ways = tn_seen_ways(seen, value->id), *place = ways;
  for (int way = 1; way < TN_SEEN_WAYS && place->id; way++)
    if (!ways[way].id || (int32_t)(ways[way].expiry - place->expiry) < 0) place = &ways[way];
  bool has_expired = (int32_t)(place->expiry - (uint32_t)seen->clock) <= 0;
  if (place->id && !has_expired && (int32_t)(place->expiry - value->expiry) > 0) return;
  *place = *value;
  seen->last_moved = TN_MAX(seen->last_moved, value->id);
}

static tn_status grow_values(tn_scope *s, tn_seen *seen) {
  tn_seen old = *seen;
  size_t old_size = old.recent ? old.value_mask + 1 : 0, size = TN_MAX(2 * old_size, (size_t)FIRST_VALUES);
  /* A large graph may keep a value of each of its nodes alive; each node has two keys. */
  if (old_size >= TN_MAX((size_t)MOST_VALUES, seen->node_count)) {
    seen->next_growth = seen->clock + old_size / 4;
    return TN_OK;
  }
  tn_seen_tensor *values = tn_allocate_zeroed(s, 2 * size, sizeof *values);
  if (!values) return tn_failure(s);
  seen->recent = values;
  seen->lasting = values + size;
  seen->value_mask = size - 1;
  seen->next_growth = size / 4;
  for (size_t i = 0; i < 2 * old_size; i++) {
    const tn_seen_tensor *value = &old.recent[i];
    if (value->id && i < old_size) seen->recent[value->id & seen->value_mask] = *value;
    if (value->id && i >= old_size) tn_seen_keep(seen, value);
  }
  tn_free(s->context, old.recent);
  return TN_OK;
}

tn_status tn_seen_grow(tn_scope *s, tn_seen *seen) {
  if (2 * (seen->node_count + 2) > seen->node_capacity) TN_TRY(grow_nodes(s, seen));
  while (seen->clock >= seen->next_growth) TN_TRY(grow_values(s, seen));
  return TN_OK;
}

void tn_seen_free(const tn_context *context, tn_seen *seen) {
  tn_free(context, seen->nodes);
  tn_free(context, seen->recent);
  *seen = (tn_seen){0};
}
