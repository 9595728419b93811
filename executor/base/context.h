/* The context as the library sees it. */
#ifndef TENON_EXECUTOR_BASE_CONTEXT_H
#define TENON_EXECUTOR_BASE_CONTEXT_H

#include "executor/base/memory.h"
#include "executor/base/object.h"
#include "executor/base/table.h"
#include <locale.h>
#include <pthread.h>
#include <stdatomic.h>
#include <tenon/context.h>
#include <tenon/kernel.h>

typedef struct tn_op tn_op;

/* The parts that ops play in building graphs, with the attrs that each is given. ops/ says which op plays each and what
 * it calls those attrs, so the executor names neither. */
typedef enum tn_role {
  TN_ROLE_CONSTANT,    /* the tensor and its type */
  TN_ROLE_PLACEHOLDER, /* a type and a shape */
  TN_ROLE_IDENTITY,
  TN_ROLE_ENSURE_SHAPE,   /* the shape */
  TN_ROLE_STATELESS_CALL, /* the graph and the types of its outputs */
  TN_ROLE_STATEFUL_CALL,  /* likewise */
  TN_ROLE_VARIABLE,       /* its type, shape, name and handle */
  TN_ROLE_READ_VARIABLE,
  TN_ROLE_COUNT
} tn_role;

/* Rewrites a graph in place as it is lowered, after folding and pruning; see executor/graph/rewrite.h. */
typedef tn_status (*tn_pass)(tn_scope *s, tn_graph *graph);

struct tn_context {
  tn_uncounted uncounted;
  tn_context_options options; /* `vectors` is never TN_VECTORS_BEST here */
  locale_t c_locale;
  struct tn_pool *pool; /* NULL with one thread */

  pthread_rwlock_t registry_lock;
  TN_VECTOR(tn_op *) ops;
  tn_table op_names;
  tn_arena op_memory;        /* under the lock; what is deferred here runs when the context is freed */
  struct tn_waiter *waiters; /* under the same lock: the threads that wait for another one to finish a trace */
  struct tn_shared_resource *shared_resources; /* under the same lock */
  bool (*keeps_name)(const char *op);          /* whether a program may not replace that built-in op */
  const char *(*pack_of)(const char *op);      /* the pack that has an op, or NULL */

  const tn_op *roles[TN_ROLE_COUNT];
  const char *const *role_attrs[TN_ROLE_COUNT]; /* each ends with NULL */
  const tn_pass *passes;                        /* ends with NULL */

  struct tn_shared_table { /* of executor/graph/shared.h */
    pthread_mutex_t lock;
    struct tn_shared **buckets;
    size_t count, capacity;
  } shared;

  _Atomic uint64_t next_id;
  _Atomic uint64_t variable_epoch; /* moves on when a variable that plans took for a constant is assigned */
};

/* A context with no ops, or NULL. */
tn_context *tn_context_new_empty(const tn_context_options *options);

/* Keeps something until the context is freed, after its ops; `destroy` runs at once if this fails. */
tn_status tn_context_defer(tn_scope *s, void *user, tn_destructor destroy);

/* The first of `count` numbers that the context never gives out again; never 0. */
static inline uint64_t tn_context_new_ids(tn_context *context, uint64_t count) {
  return atomic_fetch_add_explicit(&context->next_id, count, memory_order_relaxed) + 1;
}

/* Starts and stops the context's threads. */
bool tn_pool_start(tn_context *context);
void tn_pool_stop(tn_context *context);

/* As tn_call_parallel. */
void tn_parallel(const tn_context *context, size_t count, size_t grain, tn_task task, void *user);

#endif
