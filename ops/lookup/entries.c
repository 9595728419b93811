#include "ops/lookup/entries.h"
#include "ops/strings/strings.h"

/* The key and the value follow. */
typedef struct row_head {
  uint32_t next, hash;
} row_head;

static size_t offset_of(const tn_entries *e, int part) {
  return sizeof(row_head) + (part == TN_VALUE ? tn_round_up(e->parts[TN_KEY].size, 8) : 0);
}

static size_t row_size(const tn_entries *e) { return offset_of(e, TN_VALUE) + tn_round_up(e->parts[TN_VALUE].size, 8); }
static row_head *head_at(const tn_entries *e, size_t row) { return (row_head *)(void *)(e->rows + row * row_size(e)); }
static size_t text_count(tn_entry_part part) { return part.is_text ? part.size / sizeof(tn_string) : 0; }

void *tn_entry_at(const tn_entries *e, size_t row, int part) { return (char *)head_at(e, row) + offset_of(e, part); }

static uint32_t hash_of(const tn_entries *e, const void *key) {
  const tn_string *texts = key;
  uint64_t hash = e->parts[TN_KEY].is_text ? 0 : tn_hash_bytes(key, e->parts[TN_KEY].size);
  for (size_t i = 0; i < text_count(e->parts[TN_KEY]); i++)
    hash = tn_hash_mix(hash, tn_hash_bytes(texts[i].bytes, texts[i].length));
  return (uint32_t)tn_hash_mix(hash, 0);
}

bool tn_entry_parts_equal(tn_entry_part part, const void *a, const void *b) {
  if (!part.is_text) return !memcmp(a, b, part.size);
  for (size_t i = 0; i < text_count(part); i++)
    if (!tn_strings_equal(((const tn_string *)a)[i], ((const tn_string *)b)[i])) return false;
  return true;
}

/* The link that leads to a key's row, or NULL. */
static uint32_t *link_to(const tn_entries *e, const void *key, uint32_t hash) {
  if (!e->count) return NULL;
  for (uint32_t *link = &e->chains[hash & (e->capacity - 1)]; *link;) {
    row_head *head = head_at(e, *link - 1);
    if (head->hash == hash && tn_entry_parts_equal(e->parts[TN_KEY], head + 1, key)) return link;
    link = &head->next;
  }
  return NULL;
}

void *tn_entries_find(const tn_entries *e, const void *key) {
  const uint32_t *link = link_to(e, key, hash_of(e, key));
  return link ? tn_entry_at(e, *link - 1, TN_VALUE) : NULL;
}

static void chain(tn_entries *e, size_t row) {
  uint32_t *first = &e->chains[head_at(e, row)->hash & (e->capacity - 1)];
  head_at(e, row)->next = *first;
  *first = (uint32_t)row + 1;
}

static tn_status grow(tn_scope *s, tn_entries *e) {
  size_t capacity = TN_MAX(2 * e->capacity, (size_t)2);
  if (capacity > UINT32_MAX) return tn_fail(s, TN_LIMIT_EXCEEDED, "the table is full, at %zu entries", e->count);
  char *rows = tn_allocate(s, capacity, row_size(e));
  uint32_t *chains = rows ? tn_allocate_zeroed(s, capacity, sizeof *chains) : NULL;
  if (!chains) {
    tn_free(s->context, rows);
    return tn_failure(s);
  }
  if (e->count) memcpy(rows, e->rows, e->count * row_size(e));
  tn_free(s->context, e->rows);
  tn_free(s->context, e->chains);
  e->rows = rows;
  e->chains = chains;
  e->capacity = capacity;
  for (size_t row = 0; row < e->count; row++) chain(e, row);
  return TN_OK;
}

static size_t length_of(tn_entry_part part, const tn_string *texts) {
  size_t length = 0;
  for (size_t i = 0; i < text_count(part); i++) length += texts[i].length;
  return length;
}

/* The strings of a part share one block, at which the first points. */
static void free_part(const tn_context *context, tn_entries *e, size_t row, int part) {
  if (!text_count(e->parts[part])) return;
  const tn_string *texts = tn_entry_at(e, row, part);
  e->text_bytes -= length_of(e->parts[part], texts);
  tn_free(context, texts->bytes);
}

static tn_status store_part(tn_scope *s, tn_entries *e, size_t row, int part, const void *from, bool replaces) {
  tn_string *kept = tn_entry_at(e, row, part);
  if (!text_count(e->parts[part])) {
    memcpy(kept, from, e->parts[part].size);
    return TN_OK;
  }
  const tn_string *texts = from;
  size_t length = length_of(e->parts[part], texts), most = s->context->options.max_bytes;
  if (e->text_bytes + length > most)
    return tn_fail(s, TN_LIMIT_EXCEEDED, "the table's strings are past the limit of %zu bytes (max_bytes)", most);
  char *block = tn_allocate(s, length, 1);
  if (!block) return tn_failure(s);
  if (replaces) free_part(s->context, e, row, part);
  e->text_bytes += length;
  for (size_t i = 0; i < text_count(e->parts[part]); block += texts[i++].length) {
    kept[i] = (tn_string){texts[i].length, block};
    if (texts[i].length) memcpy(block, texts[i].bytes, texts[i].length);
  }
  return TN_OK;
}

tn_status tn_entries_put(tn_scope *s, tn_entries *e, const void *key, const void *value) {
  uint32_t hash = hash_of(e, key);
  const uint32_t *link = link_to(e, key, hash);
  if (link) return store_part(s, e, *link - 1, TN_VALUE, value, true);
  if (e->count == e->capacity) TN_TRY(grow(s, e));
  TN_TRY(store_part(s, e, e->count, TN_KEY, key, false));
  if (store_part(s, e, e->count, TN_VALUE, value, false)) {
    free_part(s->context, e, e->count, TN_KEY);
    return tn_failure(s);
  }
  head_at(e, e->count)->hash = hash;
  chain(e, e->count++);
  return TN_OK;
}

void tn_entries_remove(const tn_context *context, tn_entries *e, const void *key) {
  uint32_t *link = link_to(e, key, hash_of(e, key));
  if (!link) return;
  size_t row = *link - 1, last = e->count - 1;
  *link = head_at(e, row)->next;
  free_part(context, e, row, TN_KEY);
  free_part(context, e, row, TN_VALUE);
  if (row != last) { /* the last row fills the gap */
    *link_to(e, tn_entry_at(e, last, TN_KEY), head_at(e, last)->hash) = (uint32_t)row + 1;
    memcpy(head_at(e, row), head_at(e, last), row_size(e));
  }
  e->count--;
}

void tn_entries_free(const tn_context *context, tn_entries *e) {
  for (size_t row = 0; row < e->count; row++) {
    free_part(context, e, row, TN_KEY);
    free_part(context, e, row, TN_VALUE);
  }
  tn_free(context, e->rows);
  tn_free(context, e->chains);
}
