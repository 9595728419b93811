/* Packs lifetimes into one block, each into the lowest gap among those that it overlaps in time. No one order of
 * placing them suits every graph, so several are tried. To stay near linear, time is cut into spans, and each span
 * lists the lifetimes that have been placed in it. */
#include "executor/run/steps.h"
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

typedef struct ranked {
  double rank; /* the highest is placed first */
  tn_lifetime *lifetime;
} ranked;

typedef enum order { LARGEST, LARGEST_AREA, LONGEST, EARLIEST, LATEST, ORDER_COUNT } order;

static double rank_of(const tn_lifetime *lifetime, order by) {
  double steps = lifetime->last - lifetime->first + 1;
  switch (by) {
  case LARGEST: return (double)lifetime->bytes;
  case LARGEST_AREA: return (double)lifetime->bytes * steps;
  case LONGEST: return steps;
  case EARLIEST: return -(double)lifetime->first;
  default: return lifetime->last;
  }
}

static int by_rank(const void *left, const void *right) {
  const ranked *a = left, *b = right;
  if (a->rank != b->rank) return a->rank < b->rank ? 1 : -1;
  return (a->lifetime > b->lifetime) - (a->lifetime < b->lifetime);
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

static tn_status pack(tn_scope *s, tn_arena *arena, const tn_lifetimes *all, order by, size_t *total) {
  size_t steps_covered = 0, count = all->count;
  for (size_t i = 0; i < count; i++) steps_covered += all->items[i].last - all->items[i].first + 1;
  packer p = {.span = TN_MAX((size_t)LEAST_SPAN, steps_covered / (ENTRIES_PER_LIFETIME * count))};
  ranked *queue = tn_arena_allocate(s, arena, count, sizeof *queue);
  p.neighbours = tn_arena_allocate(s, arena, count, sizeof *p.neighbours);
  p.spans = tn_arena_zeroed(s, arena, all->step_count / p.span + 1, sizeof *p.spans);
  if (!queue || !p.neighbours || !p.spans) return tn_failure(s);
  for (size_t i = 0; i < count; i++) queue[i] = (ranked){rank_of(&all->items[i], by), &all->items[i]};
  qsort(queue, count, sizeof *queue, by_rank);
  for (size_t i = 0; i < count; i++) {
    tn_lifetime *lifetime = queue[i].lifetime;
    lifetime->offset = lowest_offset(&p, lifetime);
    p.top = TN_MAX(p.top, lifetime->offset + lifetime->bytes);
    if (p.top > SIZE_MAX / 4) break; /* far past any limit, and not yet overflowing */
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

static tn_status pack_in_order(tn_scope *s, const tn_lifetimes *all, order by, size_t *total) {
  tn_arena arena = {0};
  tn_status status = pack(s, &arena, all, by, total);
  tn_arena_free(s->context, &arena);
  return status;
}

tn_status tn_pack_lifetimes(tn_scope *s, const tn_lifetimes *all, size_t most_live, size_t *total) {
  *total = 0;
  if (!all->count) return TN_OK;
  order by = LARGEST, best = by;
  for (size_t bytes = 0; by < ORDER_COUNT && (by == LARGEST || *total > most_live + most_live / 20); by++) {
    TN_TRY(pack_in_order(s, all, by, &bytes));
    if (by != LARGEST && bytes >= *total) continue;
    best = by;
    *total = bytes;
  }
  if (best != by - 1) TN_TRY(pack_in_order(s, all, best, total));
  if (*total <= TN_MAX(s->context->options.max_bytes, (size_t)1 << 16)) return TN_OK;
  return tn_fail(s, TN_LIMIT_EXCEEDED, "the intermediate values together pass the limit of %zu bytes (max_bytes)",
                 s->context->options.max_bytes);
}
