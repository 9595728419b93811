/* What a writer remembers of the nodes and values that it has written. Both tables forget, so that their memory stays
 * bounded however long the program runs; what is forgotten is written again when it is next needed. */
#ifndef TENON_FORMATS_RECORDING_SEEN_H
#define TENON_FORMATS_RECORDING_SEEN_H

#include "executor/base/scope.h"

typedef struct tn_seen_node {
  uint64_t key, position;
} tn_seen_node;

typedef struct tn_seen_tensor {
  uint64_t id;
  uint64_t maker;                              /* the position of the op that made it, or 0 */
  uint64_t contents;                           /* the position of its health or data, plus 1 for data; or 0 */
  uint32_t maker_output : 21, maker_call : 11; /* the last bits of its call's number */
  uint32_t expiry;                             /* on the clock below */
} tn_seen_tensor;

/* Starts zeroed. Ids mostly come in order, so a new value takes the place in `recent` that its id's low bits give, and
 * the writer walks that table from end to end. What it displaces moves to `lasting` if it has not expired. */
typedef struct tn_seen {
  tn_seen_node *nodes;
  size_t node_count, node_capacity;
  tn_seen_tensor *recent, *lasting; /* one block, with `value_mask` + 1 places in each */
  size_t value_mask;
  uint64_t last_moved;         /* the highest id that `lasting` may hold */
  uint64_t clock, next_growth; /* count the values that were added */
} tn_seen;

enum { TN_SEEN_WAYS = 4 }; /* the places in `lasting` that a value may have */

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

static inline tn_seen_tensor *tn_seen_ways(const tn_seen *seen, uint64_t id) {
  return &seen->lasting[tn_hash_mix(0, id) & seen->value_mask & ~(size_t)(TN_SEEN_WAYS - 1)];
}

/* A value that is used lasts for half a walk of the table, and the longer, the more it would cost to write again. */
static inline void tn_seen_touch(const tn_seen *seen, tn_seen_tensor *value, size_t stored_bytes) {
  value->expiry = (uint32_t)(seen->clock + seen->value_mask / 2 + (TN_MIN(stored_bytes, (size_t)1 << 20) << 8));
}

/* For an id other than 0: its entry, or NULL. */
static inline tn_seen_tensor *tn_seen_find(const tn_seen *seen, uint64_t id) {
  tn_seen_tensor *place = &seen->recent[id & seen->value_mask];
  if (TN_LIKELY(place->id == id)) return place;
  if (id > seen->last_moved) return NULL;
  tn_seen_tensor *ways = tn_seen_ways(seen, id);
  for (int way = 0; way < TN_SEEN_WAYS; way++)
    if (ways[way].id == id) return &ways[way];
  return NULL;
}

/* Moves an entry to `lasting`, in place of one that expires sooner. */
void tn_seen_keep(tn_seen *seen, const tn_seen_tensor *value);

/* As tn_seen_find, but adds an empty entry if there is none. That may move or drop others. */
static inline tn_seen_tensor *tn_seen_value_for(tn_seen *seen, uint64_t id) {
  tn_seen_tensor *place = tn_seen_find(seen, id);
  if (place) return place;
  place = &seen->recent[id & seen->value_mask];
  __builtin_prefetch(&seen->recent[(id + 8) & seen->value_mask], 1);
  if (TN_UNLIKELY((int32_t)(place->expiry - (uint32_t)seen->clock) > 0) && place->id) tn_seen_keep(seen, place);
  seen->clock++;
  *place = (tn_seen_tensor){.id = id};
  tn_seen_touch(seen, place, 0);
  return place;
}

#endif
