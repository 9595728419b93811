/* What a writer remembers of the nodes and values that it has written. Both tables forget, so that their memory stays
 * bounded however long the program runs; what is forgotten is written again when it is next needed. */
#ifndef TENON_FORMATS_RECORDING_SEEN_H
#define TENON_FORMATS_RECORDING_SEEN_H

#include "executor/scope.h"

typedef struct tn_seen_node {
  uint64_t key, position;
} tn_seen_node;

typedef struct tn_seen_value {
  uint64_t id;
  uint64_t maker;    /* the position of the op that made it, or 0 */
  uint64_t contents; /* the position of its health or data, plus 1 for data; or 0 */
  uint32_t maker_output;
  uint32_t expiry; /* on the clock below */
} tn_seen_value;

enum { TN_SEEN_WAYS = 4 };

/* Starts zeroed. */
typedef struct tn_seen {
  tn_seen_node *nodes;
  size_t node_count, node_capacity;
  tn_seen_value *values;
  size_t set_mask;
  uint64_t clock, next_growth; /* count the values that were added */
} tn_seen;

tn_status tn_seen_grow(tn_scope *s, tn_seen *seen);
void tn_seen_free(const tn_context *context, tn_seen *seen);

/* Comes before each record's look-ups: makes room for two nodes, and for values. */
static inline tn_status tn_seen_prepare(tn_scope *s, tn_seen *seen) {
  bool has_room = 2 * (seen->node_count + 2) <= seen->node_capacity && seen->clock < seen->next_growth;
  return TN_LIKELY(has_room) ? TN_OK : tn_seen_grow(s, seen);
}

/* The entry for a key other than 0, added with no position if it is new. */
static inline tn_seen_node *tn_seen_node_for(tn_seen *seen, uint64_t key) {
  for (size_t at = tn_hash_mix(0, key);; at++) {
    tn_seen_node *node = &seen->nodes[at & (seen->node_capacity - 1)];
    if (node->key == key) return node;
    if (node->key) continue;
    seen->node_count++;
    node->key = key;
    return node;
  }
}

/* Ids mostly come in order, so their low bits spread them evenly and walk the table from end to end. */
static inline tn_seen_value *tn_seen_set(const tn_seen *seen, uint64_t id) {
  return &seen->values[(id & seen->set_mask) * TN_SEEN_WAYS];
}

/* A value lasts the longer, the more it would cost to write again. */
static inline void tn_seen_touch(const tn_seen *seen, tn_seen_value *value, size_t stored_bytes) {
  value->expiry = (uint32_t)(seen->clock + (TN_MIN(stored_bytes, (size_t)1 << 20) << 8));
}

/* For an id other than 0: its entry, or NULL. */
static inline tn_seen_value *tn_seen_find(const tn_seen *seen, uint64_t id) {
  tn_seen_value *set = tn_seen_set(seen, id);
  for (int way = 0; way < TN_SEEN_WAYS; way++)
    if (set[way].id == id) return &set[way];
  return NULL;
}

/* The same, but a new entry takes the place of the one that expires first. */
static inline tn_seen_value *tn_seen_value_for(tn_seen *seen, uint64_t id) {
  tn_seen_value *set = tn_seen_set(seen, id), *first = set;
  for (int way = 0; way < TN_SEEN_WAYS; way++) {
    if (set[way].id == id) return &set[way];
    if (!set[way].id) {
      first = &set[way];
      break;
    }
    if ((int32_t)(set[way].expiry - first->expiry) < 0) first = &set[way];
  }
  *first = (tn_seen_value){.id = id, .expiry = (uint32_t)++seen->clock};
  return first;
}

#endif
