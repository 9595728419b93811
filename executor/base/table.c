#include "executor/base/scope.h"
#include <string.h>

struct tn_table_slot {
  uint32_t hash;
  uint32_t position; /* the index plus one; 0 when the slot is empty */
};

uint64_t tn_hash_bytes(const void *bytes, size_t length) {
  const unsigned char *at = bytes;
  uint64_t hash = tn_hash_mix(0x243f6a8885a308d3u, length), word;
  for (; length >= sizeof word; at += sizeof word, length -= sizeof word) {
    memcpy(&word, at, sizeof word);
    hash = tn_hash_mix(hash, word);
  }
  for (word = 0; length; length--) word = word << 8 | *at++;
  return tn_hash_mix(hash, word);
}

uint64_t tn_hash_text(const char *text) { return tn_hash_bytes(text, strlen(text)); }

static uint32_t shorten(uint64_t hash) { return (uint32_t)tn_hash_mix(hash, hash >> 29); }

static void place(tn_table *table, struct tn_table_slot slot) {
  size_t at = slot.hash & (table->capacity - 1);
  while (table->slots[at].position) at = (at + 1) & (table->capacity - 1);
  table->slots[at] = slot;
}

tn_status tn_table_add(tn_scope *s, tn_table *table, uint64_t hash, uint32_t index) {
  if (2 * (table->count + 1) > table->capacity) {
    tn_table grown = {.count = table->count, .capacity = TN_MAX(2 * table->capacity, (size_t)16)};
    if (!(grown.slots = tn_allocate_zeroed(s, grown.capacity, sizeof *grown.slots))) return tn_failure(s);
    for (size_t i = 0; i < table->capacity; i++)
      if (table->slots[i].position) place(&grown, table->slots[i]);
    tn_free(s->context, table->slots);
    *table = grown;
  }
  place(table, (struct tn_table_slot){shorten(hash), index + 1});
  table->count++;
  return TN_OK;
}

bool tn_table_next(const tn_table *table, uint64_t hash, size_t *cursor, uint32_t *index) {
  if (!table->count) return false;
  for (uint32_t wanted = shorten(hash);;) {
    struct tn_table_slot slot = table->slots[(wanted + (*cursor)++) & (table->capacity - 1)];
    if (!slot.position) return false;
    if (slot.hash != wanted) continue;
    *index = slot.position - 1;
    return true;
  }
}

void tn_table_free(const tn_context *context, tn_table *table) {
  tn_free(context, table->slots);
  *table = (tn_table){0};
}
