/* The entries of a lookup table: a chained hash table whose keys and values are runs of elements. It takes no locks. */
#ifndef TENON_OPS_LOOKUP_ENTRIES_H
#define TENON_OPS_LOOKUP_ENTRIES_H

#include "executor/tensor/tensor.h"

enum { TN_KEY, TN_VALUE };

typedef struct tn_entry_part {
  bool is_text;
  size_t size; /* in bytes; for strings, of the tn_string */
} tn_entry_part;

/* Starts zeroed but for the parts. The rows have no gaps, and own their strings. */
typedef struct tn_entries {
  tn_entry_part parts[2];
  size_t count, capacity; /* the capacity is a power of two, and is also the number of chains */
  char *rows;
  uint32_t *chains; /* each the number of a row plus one, or 0 */
  size_t text_bytes;
} tn_entries;

/* A part of the row with that number. */
void *tn_entry_at(const tn_entries *entries, size_t row, int part);

/* The value of a key, or NULL. */
void *tn_entries_find(const tn_entries *entries, const void *key);

/* Adds or replaces an entry. On failure, which may be that of max_bytes, the entries are as before. */
tn_status tn_entries_put(tn_scope *s, tn_entries *entries, const void *key, const void *value);

void tn_entries_remove(const tn_context *context, tn_entries *entries, const void *key);
void tn_entries_free(const tn_context *context, tn_entries *entries);

bool tn_entry_parts_equal(tn_entry_part part, const void *a, const void *b);

#endif
