#include "executor/base/scope.h"
#include "executor/base/sized.h"
#include <stdlib.h>
#include <string.h>
#ifdef __x86_64__
#include <cpuid.h>
#endif

enum { MOST_THREADS = 1024 };

const char *tn_version(void) { return TN_VERSION; }

static void *system_reallocate(void *block, size_t size, void *user) {
  (void)user;
  if (size) return block ? realloc(block, size) : malloc(size);
  free(block);
  return NULL;
}

#ifdef __x86_64__
/* Not every compiler's __builtin_cpu_supports knows F16C. A hypervisor makes CPUID slow, so it is asked once. */
static bool has_f16c(void) {
  static atomic_uint features;
  unsigned eax = 0, ebx = 0, ecx = features, edx = 0;
  if (!ecx && __get_cpuid(1, &eax, &ebx, &ecx, &edx)) features = ecx;
  return ecx & bit_F16C;
}
#endif

/* Each level needs all that its ISA_FLAGS in the Makefile let the compiler use, and what those flags imply. */
static tn_vectors best_vectors(void) {
#ifdef __x86_64__
  __builtin_cpu_init();
  bool has_implied = __builtin_cpu_supports("sse3") && __builtin_cpu_supports("ssse3") &&
                     __builtin_cpu_supports("sse4.1") && __builtin_cpu_supports("sse4.2") &&
                     __builtin_cpu_supports("popcnt") && __builtin_cpu_supports("avx");
  if (!has_implied || !__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma") || !has_f16c())
    return TN_VECTORS_PORTABLE;
  bool wide = __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
              __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vl");
  return wide ? TN_VECTORS_AVX512 : TN_VECTORS_AVX2;
#elif defined(__aarch64__)
  return TN_VECTORS_NEON;
#else
  return TN_VECTORS_PORTABLE;
#endif
}

/* Returns what is wrong, or NULL. */
static const char *read_options(tn_context_options *options, const tn_context_options *given) {
  options->size = TN_RELEASED_SIZE(tn_context_options); /* a program of any release may copy the defaults */
  tn_status status = given ? tn_struct_copy(options, sizeof *options, options->size, given) : TN_OK;
  if (status == TN_UNSUPPORTED) return "the options set a field that Tenon " TN_VERSION " does not have";
  if (status != TN_OK) return "the options have no size";
  if (options->threads < 0 || options->threads > MOST_THREADS) return "the option threads must be from 1 to 1024";
  if (options->max_rank < 0 || options->max_rank > TN_MAX_RANK) return "the option max_rank must be from 1 to 32";
  if (options->max_nesting < 0 || options->max_call_depth < 0) return "a limit among the options is negative";
  if (options->flags & ~(size_t)TN_CONTEXT_MAPS_FILES) return "the option flags are not all known";
  if ((unsigned)options->vectors > TN_VECTORS_NEON) return "the option vectors is none of TN_VECTORS_*";

  tn_vectors best = best_vectors();
  bool has_level =
      options->vectors == TN_VECTORS_PORTABLE || (options->vectors == TN_VECTORS_AVX2 && best == TN_VECTORS_AVX512);
  if (!has_level) options->vectors = best;
  if (!options->threads) options->threads = 1;
  if (!options->reallocate) options->reallocate = system_reallocate;
  if (!options->max_bytes) options->max_bytes = (size_t)TN_MIN(UINT64_C(4) << 30, (uint64_t)SIZE_MAX);
  if (!options->max_nodes) options->max_nodes = 1000000;
  if (!options->max_rank) options->max_rank = TN_MAX_RANK;
  if (!options->max_nesting) options->max_nesting = 48;
  if (!options->max_call_depth) options->max_call_depth = 64;
  /* So that adding a few sizes, or counting nodes and their outputs in 32 bits, cannot overflow. */
  options->max_bytes = TN_MIN(options->max_bytes, SIZE_MAX / 16);
  options->max_nodes = TN_MIN(options->max_nodes, (size_t)1 << 28);
  return NULL;
}

static tn_context *refuse(const tn_context_options *options, const char *why) {
  if (options->log) options->log(why, options->user);
  if (options->destroy) options->destroy(options->user);
  return NULL;
}

tn_context *tn_context_new_empty(const tn_context_options *given) {
  tn_context_options options = {0};
  const char *fault = read_options(&options, given);
  if (fault) return refuse(&options, fault);
  tn_context *context = options.reallocate(NULL, sizeof *context, options.user);
  if (!context) return refuse(&options, "out of memory for a context");
  *context = (tn_context){.options = options, .c_locale = newlocale(LC_ALL_MASK, "C", (locale_t)0)};
  pthread_rwlock_init(&context->registry_lock, NULL);
  pthread_mutex_init(&context->shared.lock, NULL);
  if (context->c_locale && tn_pool_start(context)) return context;
  if (options.log) options.log("out of memory or threads for a context", options.user);
  tn_context_free(context);
  return NULL;
}

void tn_context_free(tn_context *context) {
  if (!context) return;
  tn_context_options options = context->options;
  tn_pool_stop(context);
  tn_arena_free(context, &context->op_memory);
  tn_table_free(context, &context->op_names);
  tn_free(context, context->ops.items);
  pthread_rwlock_destroy(&context->registry_lock);
  pthread_mutex_destroy(&context->shared.lock);
  if (context->c_locale) freelocale(context->c_locale);
  options.reallocate(context, 0, options.user);
  if (options.destroy) options.destroy(options.user);
}

const tn_context_options *tn_context_get_options(const tn_context *context) {
  return context ? &context->options : NULL;
}

tn_status tn_context_defer(tn_scope *s, void *user, tn_destructor destroy) {
  if (!destroy) return TN_OK;
  tn_arena *arena = &s->context->op_memory;
  pthread_rwlock_wrlock(&s->context->registry_lock);
  /* Room is made first, so that a failure does not run the destructor under the lock. */
  char *room = tn_arena_allocate(s, arena, 1, TN_ALIGNMENT);
  if (room) arena->next = room;
  tn_status status = room ? tn_arena_defer(s, arena, user, destroy) : tn_failure(s);
  pthread_rwlock_unlock(&s->context->registry_lock);
  if (!room) destroy(user);
  return status;
}
