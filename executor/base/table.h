/* A hash table from a 64-bit hash to indices into an array that the caller keeps, and compares against. */
#ifndef TENON_EXECUTOR_BASE_TABLE_H
#define TENON_EXECUTOR_BASE_TABLE_H

#include <tenon/base.h>

/* Starts zeroed. */
typedef struct tn_table {
  struct tn_table_slot *slots;
  size_t count, capacity;
} tn_table;

uint64_t tn_hash_bytes(const void *bytes, size_t length);
uint64_t tn_hash_text(const char *text);

static inline uint64_t tn_hash_mix(uint64_t hash, uint64_t value) {
  hash = (hash ^ value) * 0x9e3779b97f4a7c15u;
  return hash ^ hash >> 32;
}

tn_status tn_table_add(tn_scope *s, tn_table *table, uint64_t hash, uint32_t index);

/* Steps through the indices that may have `hash`; `*cursor` starts at 0:
 *   for (size_t cursor = 0; tn_table_next(table, hash, &cursor, &index);) if (equal(items[index], key)) ... */
bool tn_table_next(const tn_table *table, uint64_t hash, size_t *cursor, uint32_t *index);

void tn_table_free(const tn_context *context, tn_table *table);

#endif
