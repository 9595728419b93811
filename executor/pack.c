/* Packs lifetimes into one block: the largest first, each into the lowest gap among those that it overlaps in time. To
 * stay near linear, time is cut into spans, and each span lists the lifetimes that have been placed in it. */
#include "executor/steps.h"
#include <stdlib.h>

enum { LEAST_SPAN = 8, ENTRIES_PER_LIFETIME = 8, MOST_NEIGHBOURS = 512 };

typedef struct entry {
  struct entry *next;
  const tn_lifetime *lifetime;
} entry;

typedef struct packer {
  size_t span, top;
  entry **spans;
  const tn_lifetime **neighbours;
} packer;

static int by_size(const void *left, const void *right) {
  const tn_lifetime *a = *(const tn_lifetime *const *)left, *b = *(const tn_lifetime *const *)right;
  if (a->bytes != b->bytes) return a->bytes < b->bytes ? 1 : -1;
  return (a > b) - (a < b);
}

static int by_offset(const void *left, const void *right) {
  const tn_lifetime *a = *(const tn_lifetime *const *)left, *b = *(const tn_lifetime *const *)right;
  return (a->offset > b->offset) - (a->offset < b->offset);
}

static size_t lowest_offset(const packer *p, const tn_lifetime *lifetime) {
  size_t count = 0, first_span = lifetime->first / p->span;
  for (size_t span = first_span; span <= lifetime->last / p->span; span++) {
    size_t listed = 0;
    for (const entry *at = p->spans[span]; at; at = at->next) {
      const tn_lifetime *other = at->lifetime;
      /* Among so many there is little to gain. */
      if (++listed > MOST_NEIGHBOURS) return p->top;
      bool is_new = span == TN_MAX(first_span, other->first / p->span);
      if (is_new && other->first <= lifetime->last && lifetime->first <= other->last) p->neighbours[count++] = other;
    }
  }
  qsort(p->neighbours, count, sizeof *p->neighbours, by_offset);
  size_t offset = 0;
  for (size_t i = 0; i < count && p->neighbours[i]->offset < offset + lifetime->bytes; i++)
    offset = TN_MAX(offset, p->neighbours[i]->offset + p->neighbours[i]->bytes);
  return offset;
}

static tn_status pack(tn_scope *s, tn_arena *arena, tn_lifetime *lifetimes, size_t count, size_t step_count,
                      size_t *total) {
  size_t steps_covered = 0;
  for (size_t i = 0; i < count; i++) steps_covered += lifetimes[i].last - lifetimes[i].first + 1;
  packer p = {.span = TN_MAX((size_t)LEAST_SPAN, steps_covered / (ENTRIES_PER_LIFETIME * count))};
  tn_lifetime **order = tn_arena_allocate(s, arena, count, sizeof *order);
  p.neighbours = tn_arena_allocate(s, arena, count, sizeof *p.neighbours);
  p.spans = tn_arena_zeroed(s, arena, step_count / p.span + 1, sizeof *p.spans);
  if (!order || !p.neighbours || !p.spans) return tn_failure(s);
  for (size_t i = 0; i < count; i++) order[i] = &lifetimes[i];
  qsort(order, count, sizeof *order, by_size);
  for (size_t i = 0; i < count; i++) {
    tn_lifetime *lifetime = order[i];
    lifetime->offset = lowest_offset(&p, lifetime);
    p.top = TN_MAX(p.top, lifetime->offset + lifetime->bytes);
    if (p.top > TN_MAX(s->context->options.max_bytes, (size_t)1 << 16))
      return tn_fail(s, TN_LIMIT_EXCEEDED, "the intermediate values together pass the limit of %zu bytes (max_bytes)",
                     s->context->options.max_bytes);
    for (size_t span = lifetime->first / p.span; span <= lifetime->last / p.span; span++) {
      entry *listed = tn_arena_allocate(s, arena, 1, sizeof *listed);
      if (!listed) return tn_failure(s);
      *listed = (entry){p.spans[span], lifetime};
      p.spans[span] = listed;
    }
  }
  *total = p.top;
  return TN_OK;
}

tn_status tn_pack_lifetimes(tn_scope *s, tn_lifetime *lifetimes, size_t count, size_t step_count, size_t *total) {
  tn_arena arena = {0};
  *total = 0;
  tn_status status = count ? pack(s, &arena, lifetimes, count, step_count, total) : TN_OK;
  tn_arena_free(s->context, &arena);
  return status;
}
