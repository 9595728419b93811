/* A callback that keeps in memory the ops that a scope issues and the values that they give. In a graph, it wraps each
 * wanted output in a host call that notes the value as it passes. Results stay those of the graph run op by op. */
#ifndef TENON_INSTRUMENT_H
#define TENON_INSTRUMENT_H

#include <tenon/callback.h>

/* Counted, and outlasts tn_scope_reset. Ask it on the thread that uses its scope. */
typedef struct tn_instrumenter tn_instrumenter;

/* Adds an instrumenter to the scope's callbacks. `wants` is as in tn_callback, and may be NULL. */
TN_API tn_instrumenter *tn_instrumenter_attach(tn_scope *s,
                                               bool (*wants)(const char *op_type, const char *name, void *user),
                                               void *user, tn_destructor destroy);

/* Takes it out of the callbacks of the scope that it was added to. It keeps what it has seen. */
TN_API tn_status tn_instrumenter_remove(tn_scope *s, tn_instrumenter *instrumenter);

/* Forgets the eager ops and all values, whose memory otherwise only grows. */
TN_API void tn_instrumenter_clear(tn_instrumenter *instrumenter);

/* An op that was seen. It lasts as long as the instrumenter, an eager one until that is cleared. */
typedef struct tn_seen_op {
  const char *op_type;
  const char *name; /* as tn_event_name gives it */
  tn_attrs attrs;
  /* Eager: the tensors. In a graph: specs; an input's is named after the node that gives it, as "name" or "name:1". */
  tn_list inputs, outputs;
  const char *graph_name; /* NULL if eager */
  uint64_t graph_id;      /* 0 if eager */
} tn_seen_op;

/* The op at that position, or NULL past the last: of those that ran eagerly, and of the nodes of the graphs called. */
TN_API const tn_seen_op *tn_instrumenter_eager_op(const tn_instrumenter *instrumenter, size_t index);
TN_API const tn_seen_op *tn_instrumenter_graph_op(const tn_instrumenter *instrumenter, size_t index);

/* One output of one run of a node. Variables, iterators and tensor lists pass through unrecorded. */
typedef struct tn_seen_value {
  const tn_seen_op *op;
  size_t output;
  uint64_t call; /* as tn_event_call gives it */
  int64_t turn;  /* as tn_event_turn gives it */
  tn_tensor *tensor;
} tn_seen_value;

/* The values of the nodes of that name, or of the only name that ends so, in the order that they were made, and their
 * count. They last until the instrumenter sees another op or is cleared; retain a tensor to keep it. */
TN_API const tn_seen_value *tn_instrumenter_values(const tn_instrumenter *instrumenter, const char *name,
                                                   size_t *count);

/* The latest of those for that output, call and turn, or NULL. Call 0 means any; the turn is -1 outside a loop. */
TN_API tn_tensor *tn_instrumenter_value(const tn_instrumenter *instrumenter, const char *name, size_t output,
                                        uint64_t call, int64_t turn);

#endif
