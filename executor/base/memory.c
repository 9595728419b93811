#include "executor/base/scope.h"
#include <string.h>

/* The library's own tables must fit however low max_bytes is set. */
enum { LEAST_LIMIT = 1 << 16 };
enum { FIRST_CHUNK = 4096, LARGEST_GROWN_CHUNK = 1 << 18, MOST_SPARE_CHUNKS = 16, MOST_SPARE_BYTES = 128 << 20 };

struct tn_chunk {
  struct tn_chunk *previous;
  size_t size; /* with this head */
};

struct tn_cleanup {
  struct tn_cleanup *previous;
  void *user;
  tn_destructor destroy;
};

void *tn_reallocate(const tn_context *context, void *block, size_t size) {
  return context->options.reallocate(block, size, context->options.user);
}

tn_status tn_fail_memory(tn_scope *s, size_t bytes) {
  return tn_fail(s, TN_OUT_OF_MEMORY, "out of memory for %zu bytes", bytes);
}

static size_t byte_limit(const tn_scope *s) { return TN_MAX(s->context->options.max_bytes, (size_t)LEAST_LIMIT); }

static tn_status count_bytes(tn_scope *s, size_t count, size_t size, size_t *bytes) {
  if (tn_size_multiply(count, size, bytes) && *bytes <= byte_limit(s)) return TN_OK;
  return tn_fail(s, TN_LIMIT_EXCEEDED, "%zu items of %zu bytes pass the limit of %zu bytes (max_bytes)", count, size,
                 s->context->options.max_bytes);
}

void *tn_allocate(tn_scope *s, size_t count, size_t size) {
  size_t bytes;
  if (count_bytes(s, count, size, &bytes)) return NULL;
  void *block = tn_reallocate(s->context, NULL, bytes ? bytes : 1);
  if (!block) tn_fail_memory(s, bytes);
  return block;
}

void *tn_allocate_zeroed(tn_scope *s, size_t count, size_t size) {
  void *block = tn_allocate(s, count, size);
  return block ? memset(block, 0, count * size) : NULL;
}

char *tn_duplicate(tn_scope *s, const char *text) {
  size_t size = strlen(text) + 1;
  char *copy = tn_allocate(s, size, 1);
  return copy ? memcpy(copy, text, size) : NULL;
}

void tn_free(const tn_context *context, const void *block) {
  if (block) tn_reallocate(context, (void *)block, 0);
}

tn_status tn_reserve(tn_scope *s, void *items_pointer, size_t *capacity, size_t needed, size_t size) {
  if (needed <= *capacity) return TN_OK;
  size_t bytes;
  TN_TRY(count_bytes(s, needed, size, &bytes));
  size_t room = TN_MAX(needed, TN_MIN(TN_MAX(2 * *capacity, (size_t)8), byte_limit(s) / size));
  void *items;
  memcpy(&items, items_pointer, sizeof items);
  if (!(items = tn_reallocate(s->context, items, room * size))) return tn_fail_memory(s, room * size);
  memcpy(items_pointer, &items, sizeof items);
  *capacity = room;
  return TN_OK;
}

static struct tn_chunk *take_spare_chunk(tn_arena *arena, size_t size) {
  struct tn_chunk **best = NULL;
  for (struct tn_chunk **link = &arena->spare; *link; link = &(*link)->previous)
    if ((*link)->size >= size && (!best || (*link)->size < (*best)->size)) best = link;
  if (!best) return NULL;
  struct tn_chunk *chunk = *best;
  *best = chunk->previous;
  return chunk;
}

void *tn_arena_grow(tn_scope *s, tn_arena *arena, size_t count, size_t size) {
  size_t bytes;
  if (count_bytes(s, count, size, &bytes)) return NULL;
  size_t needed = sizeof(struct tn_chunk) + TN_ALIGNMENT + bytes + 1 + TN_ARENA_GAP;
  struct tn_chunk *chunk = take_spare_chunk(arena, needed);
  if (!chunk) {
    size_t grown = arena->chunks ? TN_MIN(2 * arena->chunks->size, (size_t)LARGEST_GROWN_CHUNK) : FIRST_CHUNK;
    needed = TN_MAX(needed, grown);
    chunk = tn_reallocate(s->context, NULL, needed);
    if (!chunk) {
      tn_fail_memory(s, needed);
      return NULL;
    }
    chunk->size = needed;
  }
  chunk->previous = arena->chunks;
  arena->chunks = chunk;
  char *block = (char *)(chunk + 1);
  block += -(uintptr_t)block & (TN_ALIGNMENT - 1);
  ASAN_POISON_MEMORY_REGION(chunk + 1, chunk->size - sizeof *chunk);
  ASAN_UNPOISON_MEMORY_REGION(block, bytes);
  arena->next = block + bytes + !bytes + TN_ARENA_GAP;
  arena->end = (char *)chunk + chunk->size;
  return block;
}

void *tn_arena_zeroed(tn_scope *s, tn_arena *arena, size_t count, size_t size) {
  void *block = tn_arena_allocate(s, arena, count, size);
  return block ? memset(block, 0, count * size) : NULL;
}

void *tn_arena_copy(tn_scope *s, tn_arena *arena, const void *items, size_t count, size_t size) {
  void *block = tn_arena_allocate(s, arena, count, size);
  return block && count ? memcpy(block, items, count * size) : block;
}

char *tn_arena_text(tn_scope *s, tn_arena *arena, const char *bytes, size_t length) {
  char *text = tn_arena_allocate(s, arena, length + (length < SIZE_MAX), 1);
  if (!text) return NULL;
  if (length) memcpy(text, bytes, length);
  text[length] = 0;
  return text;
}

char *tn_arena_printf(tn_scope *s, tn_arena *arena, const char *format, ...) {
  char first_try[128];
  va_list arguments;
  va_start(arguments, format);
  size_t length = (size_t)tn_vformat(s->context, first_try, sizeof first_try, format, arguments);
  va_end(arguments);
  if (length < sizeof first_try) return tn_arena_text(s, arena, first_try, length);
  char *text = tn_arena_allocate(s, arena, length + 1, 1);
  if (!text) return NULL;
  va_start(arguments, format);
  tn_vformat(s->context, text, length + 1, format, arguments);
  va_end(arguments);
  return text;
}

tn_status tn_arena_defer(tn_scope *s, tn_arena *arena, void *user, tn_destructor destroy) {
  if (!destroy) return TN_OK;
  struct tn_cleanup *cleanup = tn_arena_allocate(s, arena, 1, sizeof *cleanup);
  if (!cleanup) {
    destroy(user);
    return tn_failure(s);
  }
  *cleanup = (struct tn_cleanup){arena->cleanups, user, destroy};
  arena->cleanups = cleanup;
  return TN_OK;
}

tn_status tn_arena_hold(tn_scope *s, tn_arena *arena, const void *object) {
  return tn_arena_defer(s, arena, tn_retain(object), tn_release_object);
}

void *tn_arena_adopt(tn_scope *s, tn_arena *arena, void *object) {
  return object && tn_arena_defer(s, arena, object, tn_release_object) == TN_OK ? object : NULL;
}

static bool lies_between(const void *address, const void *first, const void *last) {
  return (uintptr_t)address >= (uintptr_t)first && (uintptr_t)address <= (uintptr_t)last;
}

static void run_cleanups_between(tn_arena *arena, const void *first, const void *last) {
  while (arena->cleanups && lies_between(arena->cleanups, first, last)) {
    struct tn_cleanup *cleanup = arena->cleanups;
    arena->cleanups = cleanup->previous;
    cleanup->destroy(cleanup->user);
  }
}

static void free_chunks(const tn_context *context, struct tn_chunk **link) {
  while (*link) {
    struct tn_chunk *chunk = *link;
    *link = chunk->previous;
    ASAN_UNPOISON_MEMORY_REGION(chunk, chunk->size);
    tn_free(context, chunk);
  }
}

static void trim_spare_chunks(const tn_context *context, tn_arena *arena) {
  struct tn_chunk **link = &arena->spare;
  for (size_t count = 0, bytes = 0; *link && count < MOST_SPARE_CHUNKS; link = &(*link)->previous, count++)
    if ((bytes += (*link)->size) > MOST_SPARE_BYTES) break;
  free_chunks(context, link);
}

void tn_arena_rewind(const tn_context *context, tn_arena *arena, char *mark) {
  while (arena->chunks && !lies_between(mark, arena->chunks + 1, arena->end)) {
    struct tn_chunk *chunk = arena->chunks;
    run_cleanups_between(arena, chunk, arena->end);
    ASAN_POISON_MEMORY_REGION(chunk + 1, chunk->size - sizeof *chunk);
    arena->chunks = chunk->previous;
    arena->next = arena->end = arena->chunks ? (char *)arena->chunks + arena->chunks->size : NULL;
    chunk->previous = arena->spare;
    arena->spare = chunk;
    trim_spare_chunks(context, arena);
  }
  run_cleanups_between(arena, mark, arena->end);
  if (mark && mark < arena->next) ASAN_POISON_MEMORY_REGION(mark, (size_t)(arena->next - mark));
  arena->next = mark;
}

void tn_arena_free(const tn_context *context, tn_arena *arena) {
  tn_arena_rewind(context, arena, NULL);
  free_chunks(context, &arena->spare);
}
