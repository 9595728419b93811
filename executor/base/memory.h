/* Allocation through the context's hook, checked sizes, and arenas. Calls that take a scope set its error. */
#ifndef TENON_EXECUTOR_BASE_MEMORY_H
#define TENON_EXECUTOR_BASE_MEMORY_H

#include <tenon/kit.h>
#include <tenon/scope.h>

#define TN_LIKELY(condition) __builtin_expect(!!(condition), 1)
#define TN_UNLIKELY(condition) __builtin_expect(!!(condition), 0)
#define TN_ALIGNMENT 64

/* Spare blocks, the slack of live ones and the free parts of arenas are closed to AddressSanitizer, which would
 * otherwise see no overrun in them. */
#if defined(__has_feature)
#if __has_feature(address_sanitizer)
#define __SANITIZE_ADDRESS__ 1
#endif
#endif
#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#define TN_ARENA_GAP 16
#else
#define ASAN_POISON_MEMORY_REGION(start, size) ((void)(sizeof((char *)(start) + (size))))
#define ASAN_UNPOISON_MEMORY_REGION ASAN_POISON_MEMORY_REGION
#define TN_ARENA_GAP 0
#endif

/* Each stores the result in an integer of any type, and is false if it does not fit there. */
#define tn_size_multiply(a, b, result) (!__builtin_mul_overflow(a, b, result))
#define tn_size_add(a, b, result) (!__builtin_add_overflow(a, b, result))

static inline size_t tn_round_up(size_t size, size_t power_of_two) {
  return (size + power_of_two - 1) & ~(power_of_two - 1);
}

/* The context's hook itself. */
void *tn_reallocate(const tn_context *context, void *block, size_t size);
tn_status tn_fail_memory(tn_scope *s, size_t bytes);

/* These refuse more than the context's max_bytes. A size of 0 still gives a block. */
void *tn_allocate(tn_scope *s, size_t count, size_t size);
void *tn_allocate_zeroed(tn_scope *s, size_t count, size_t size);
char *tn_duplicate(tn_scope *s, const char *text);
void tn_free(const tn_context *context, const void *block);

/* Makes room for `needed` items in the array that `items_pointer` points to. On failure the array is unchanged. */
tn_status tn_reserve(tn_scope *s, void *items_pointer, size_t *capacity, size_t needed, size_t size);

/* A growing array; starts zeroed; freed with tn_free(context, vector.items). */
#define TN_VECTOR(type)                                                                                                \
  struct {                                                                                                             \
    type *items;                                                                                                       \
    size_t count, capacity;                                                                                            \
  }
#define TN_MAKE_ROOM(s, vector, more)                                                                                  \
  ((vector)->count + (more) <= (vector)->capacity                                                                      \
       ? TN_OK                                                                                                         \
       : tn_reserve(s, &(vector)->items, &(vector)->capacity, (vector)->count + (more), sizeof *(vector)->items))
#define TN_PUSH(s, vector, ...)                                                                                        \
  __extension__({                                                                                                      \
    tn_status pushed_ = TN_MAKE_ROOM(s, vector, 1) ? tn_failure(s) : TN_OK;                                            \
    if (!pushed_) (vector)->items[(vector)->count++] = (__VA_ARGS__);                                                  \
    pushed_;                                                                                                           \
  })

/* The code of the failure that a call has just reported by returning NULL; never TN_OK. */
static inline tn_status tn_failure(const tn_scope *s) {
  tn_status code = tn_error_code(s);
  return code != TN_OK ? code : TN_INVALID_ARGUMENT;
}

/* Memory that is freed all at once, or back to a mark. Starts zeroed. */
typedef struct tn_arena {
  char *next, *end;
  struct tn_chunk *chunks, *spare;
  struct tn_cleanup *cleanups;
} tn_arena;

void *tn_arena_grow(tn_scope *s, tn_arena *arena, size_t count, size_t size);

/* Uninitialised; 16-byte aligned, or TN_ALIGNMENT when at least that large. */
static inline void *tn_arena_allocate(tn_scope *s, tn_arena *arena, size_t count, size_t size) {
  size_t bytes;
  if (TN_LIKELY(tn_size_multiply(count, size, &bytes))) {
    size_t skip = -(uintptr_t)arena->next & (bytes < TN_ALIGNMENT ? 15 : TN_ALIGNMENT - 1);
    size_t room = (uintptr_t)arena->end - (uintptr_t)arena->next;
    if (TN_LIKELY(skip + TN_ARENA_GAP < room && bytes < room - skip - TN_ARENA_GAP)) {
      char *block = arena->next + skip;
      arena->next = block + bytes + !bytes + TN_ARENA_GAP; /* always moves, so that `next` alone serves as a mark */
      ASAN_UNPOISON_MEMORY_REGION(block, bytes);
      return block;
    }
  }
  return tn_arena_grow(s, arena, count, size);
}

void *tn_arena_zeroed(tn_scope *s, tn_arena *arena, size_t count, size_t size);
void *tn_arena_copy(tn_scope *s, tn_arena *arena, const void *items, size_t count, size_t size);
char *tn_arena_text(tn_scope *s, tn_arena *arena, const char *bytes, size_t length); /* adds a NUL */
char *tn_arena_printf(tn_scope *s, tn_arena *arena, const char *format, ...) TN_PRINTF(3);

/* Runs `destroy(user)` when the arena is freed or rewound past here, or at once if this fails. */
tn_status tn_arena_defer(tn_scope *s, tn_arena *arena, void *user, tn_destructor destroy);

/* Retains a counted object for as long. */
tn_status tn_arena_hold(tn_scope *s, tn_arena *arena, const void *object);

/* As tn_scope_adopt, for an arena: takes over the caller's reference, and returns `object` or NULL. */
void *tn_arena_adopt(tn_scope *s, tn_arena *arena, void *object);

/* Frees all that was taken since `arena->next` was `mark`, keeping the chunks for reuse. */
void tn_arena_rewind(const tn_context *context, tn_arena *arena, char *mark);
void tn_arena_free(const tn_context *context, tn_arena *arena);

#endif
