/* A function's traces, by the types of their arguments. */
#ifndef TENON_EXECUTOR_FUNCTION_CACHE_H
#define TENON_EXECUTOR_FUNCTION_CACHE_H

#include "executor/function/type.h"

/* What tracing a body gives. */
typedef struct tn_traced {
  tn_graph *graph;
  tn_value result; /* as the body gave it; its tensors, but not its specs, are the graph's outputs in order */
  size_t output_count;
} tn_traced;

/* A trace, under the type that it was made for; or a shortcut to one, under a subtype that has been called. */
typedef struct tn_entry {
  tn_object object;
  /* The id of its cache while it is in there, else 0. A thread may keep the entry and use it without the lock. */
  _Atomic uint64_t cache_id;
  atomic_bool is_used; /* since the clock hand last passed */
  bool is_shortcut;
  bool is_flat; /* its arguments are unnamed tensors that are no resources */
  const tn_trace_type *type;
  tn_traced traced;
  struct tn_entry *next; /* in its bucket; or, once out of the cache, among those to release */
} tn_entry;

typedef struct tn_entry_ring {
  TN_VECTOR(tn_entry *) entries;
  size_t hand;
} tn_entry_ring;

typedef struct tn_cache {
  uint64_t id;
  size_t place;     /* in a workspace's recent_traces */
  const char *name; /* of the function */
  size_t limit, relax_after;

  pthread_mutex_t lock; /* over all that follows */
  pthread_cond_t job_done;
  tn_entry **buckets;
  size_t bucket_count;
  tn_entry_ring traces, shortcuts;
  size_t general_count, mortal_count;     /* of the traces whose types are general, and have objects */
  struct tn_job *jobs;                    /* the traces being made */
  uint64_t version;                       /* moves on when a trace is added or a job starts */
  size_t trace_count;                     /* ever made */
  const tn_trace_type *latest, *previous; /* of the last two made */
  bool has_warned;
} tn_cache;

/* The first fields may be set until the cache is used. */
void tn_cache_open(tn_scope *s, tn_cache *cache, size_t limit);

/* Also empties the entries that threads still keep, so nothing that the traces hold outlasts the function. */
void tn_cache_close(const tn_context *context, tn_cache *cache);

/* The entry for the very type of arguments that have no objects, which the caller owns; or NULL, with no error. */
tn_entry *tn_cache_find(tn_cache *cache, const tn_nest *arguments, const tn_leaves *leaves);

/* Traces the body for `type`, which is the one asked for or a supertype of it. */
typedef tn_status (*tn_tracer)(tn_scope *s, const tn_trace_type *type, tn_traced *traced, void *user);

/* The entry that serves `type`, which the caller owns: one that is there, one that another thread is making, or else
 * one that `trace` makes now. With `is_exact`, only a trace of that very type serves. */
tn_entry *tn_cache_obtain(tn_scope *s, tn_cache *cache, const tn_trace_type *type, bool is_exact, tn_tracer trace,
                          void *user);

typedef struct tn_cache_counts {
  size_t made, kept;
} tn_cache_counts;

tn_cache_counts tn_cache_count(tn_cache *cache);

/* Writes why the latest trace was made. */
tn_status tn_cache_write_reason(tn_scope *s, tn_cache *cache, tn_text *text);

static inline void tn_entry_touch(tn_entry *entry) {
  if (!atomic_load_explicit(&entry->is_used, memory_order_relaxed))
    atomic_store_explicit(&entry->is_used, true, memory_order_relaxed);
}

#endif
