/* Callbacks watch or replace the ops that a scope runs. They run in the order added. Ops that a hook issues reach only
 * later callbacks. */
#ifndef TENON_CALLBACK_H
#define TENON_CALLBACK_H

#include <tenon/graph.h>

/* Valid only during the hook that it is passed to. */
typedef struct tn_event tn_event;

/* Any status but TN_OK fails the op or the call; say why with tn_fail(tn_event_scope(event), ...). */
typedef tn_status (*tn_hook)(const tn_event *event, void *user);

enum {
  /* See the plan as it is, with fused steps under their last node's name, and change no optimisation. Without this, a
   * wanted node is never folded, merged or fused away. */
  TN_CALLBACK_AS_PLANNED = 1 << 0,
  /* Run each engine's fallback, so that the nodes inside it are seen. */
  TN_CALLBACK_OPEN_ENGINES = 1 << 1,
  /* A promise that the hooks only look: they set no outputs and keep no tensor past their return. A plan may then show
   * them values in the memory that it reuses, which is quicker. */
  TN_CALLBACK_BORROWS = 1 << 2,
  /* With TN_CALLBACK_AS_PLANNED: also see the steps inside each INT8 engine that Tenon runs itself. */
  TN_CALLBACK_ENGINE_STEPS = 1 << 3
};

/* Every hook may be NULL. */
typedef struct tn_callback {
  size_t size;
  unsigned flags; /* TN_CALLBACK_* */

  /* Chooses the ops that the next four hooks see; NULL chooses all. Asked per eager op, and per node when a plan is
   * made, so it must give the same answer each time (see tn_event_set_filter). A node that nobody wants costs nothing.
   */
  bool (*wants)(const char *op_type, const char *name, void *user);
  /* A node was added to this scope's copy of a graph, on the first call since the callbacks changed. The event's
   * scope is tracing: the hook may issue ops on the symbolic outputs, and set those as the outputs. */
  tn_hook traced;
  /* An op is about to run; the outputs are specs. If the hook sets them, the kernel is skipped. */
  tn_hook before;
  /* An op has run. The hook may read the outputs, set them, or keep them (tn_tensor_keep). */
  tn_hook after;
  /* In place of `after`, when the op or an earlier hook failed. The event's scope holds the error, which stands. */
  tn_hook failed;
  /* Around a call of a graph, function or model. The op type is "Call", and the name the graph's. `end` runs if `begin`
   * passed, with the outputs, or with none and tn_event_status set. */
  tn_hook begin;
  tn_hook end;

  void *user;
  tn_destructor destroy; /* runs when the callback has been removed and none of its hooks is running */
} tn_callback;

#define TN_CALLBACK_INIT TN_STRUCT_INIT(tn_callback)

/* A callback as added to a scope; valid until it is removed, unless it is retained. */
typedef struct tn_watcher tn_watcher;

/* Adds a copy of `callback`, until it is removed or the scope ends. It sees the next op and the next call, also of a
 * graph that has run before. A scope takes up to 64. */
TN_API tn_watcher *tn_callback_add(tn_scope *s, const tn_callback *callback);

/* Removes a callback; a hook may remove its own. */
TN_API tn_status tn_callback_remove(tn_scope *s, tn_watcher *watcher);

/* The op's type, which for a bound node is the model's. */
TN_API const char *tn_event_op_type(const tn_event *event);

/* The node's name; inside a call, "calling_node/node", with then, else, cond, body or branchN in between under If,
 * While and Case. An eager op's name is "" unless one was given. */
TN_API const char *tn_event_name(const tn_event *event);

/* The attrs, with defaults and those that follow from the inputs. */
TN_API tn_attrs tn_event_attrs(const tn_event *event);

/* The inputs and outputs. A hook may retain them; a tensor never changes. */
TN_API tn_list tn_event_inputs(const tn_event *event);
TN_API tn_list tn_event_outputs(const tn_event *event);

/* A number for a concrete input or output, else 0. It is the same wherever that value is seen, and no other value of
 * the context ever has it. Lent memory (tn_tensor_wrap) counts as a new value in each call and eager op. */
TN_API uint64_t tn_event_value_id(const tn_event *event, const tn_tensor *value);

/* The graph that the node was written in, or that is being called; NULL for an eager op. */
TN_API const tn_graph *tn_event_graph(const tn_event *event);

/* A number under which a callback can keep what it has worked out: events that have the same one, other than 0, have
 * the same op type, name, attrs and graph. Every node of a plan has one, and so do the simplest eager ops. */
TN_API uint64_t tn_event_node_id(const tn_event *event);

/* The number of the call that the op belongs to, counting the scope's calls from 1; 0 outside any. */
TN_API uint64_t tn_event_call(const tn_event *event);

/* The turn of the innermost loop, from 0; -1 outside any. */
TN_API int64_t tn_event_turn(const tn_event *event);

/* In `failed` and `end`: how the op or the call ended. */
TN_API tn_status tn_event_status(const tn_event *event);

/* The callback whose hook is running. */
TN_API tn_watcher *tn_event_watcher(const tn_event *event);

/* A child scope for the hook's own tensors, ops and errors, or NULL. */
TN_API tn_scope *tn_event_scope(const tn_event *event);

/* In `traced`, `before` or `after`: sets all the outputs. Each must have the type of the one it replaces and a
 * compatible shape, and inherits its static shape. */
TN_API tn_status tn_event_set_outputs(const tn_event *event, tn_list outputs);

/* In `begin`: says that during this call `wants` chooses the set of nodes that the callback numbers `filter`. Plans
 * are kept per number; the number is 0 until it is set. */
TN_API tn_status tn_event_set_filter(const tn_event *event, uint64_t filter);

#endif
