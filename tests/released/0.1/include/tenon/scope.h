/* A scope is one thread's place to work. It holds the callbacks, the last error and a reference to all that was made
 * through it. Function bodies, kernels and hooks are given a child scope, which shares its parent's error and
 * callbacks, and drops what it made when they return. */
#ifndef TENON_SCOPE_H
#define TENON_SCOPE_H

#include <tenon/base.h>

/* Makes a scope, for use by one thread at a time. Returns NULL when out of memory or `context` is NULL; every call
 * that is then given the NULL scope fails with TN_OUT_OF_MEMORY. */
TN_API tn_scope *tn_scope_new(tn_context *context);

/* Removes the scope's callbacks, drops its references and frees it. NULL and child scopes are ignored. */
TN_API void tn_scope_free(tn_scope *s);

/* Drops the scope's values (tensors, specs, nests) and its error. Keeps callbacks, hosts, graphs, functions, variables
 * and models. Does nothing when called from inside an op or a body that the scope is running. */
TN_API void tn_scope_reset(tn_scope *s);

/* Gives the scope a reference of its own to `object`, as if it had made it. Returns `object`, or NULL. */
TN_API void *tn_scope_hold(tn_scope *s, const void *object);

/* Drops the scope's reference to one object ahead of time, such as a model that is no longer needed. */
TN_API tn_status tn_scope_drop(tn_scope *s, const void *object);

/* The context that the scope works in. */
TN_API tn_context *tn_scope_context(const tn_scope *s);

/* Whether ops issued through the scope are being added to a graph instead of run. */
TN_API bool tn_scope_is_tracing(const tn_scope *s);

/* Stops the graph that the scope is running, or else the next one, with TN_CANCELLED, between two ops. Later calls are
 * not affected. The one call on a scope that is safe from another thread and from a signal handler. */
TN_API void tn_scope_cancel(tn_scope *s);

/* Makes graphs that are running `seconds` from now, or later, stop with TN_DEADLINE_EXCEEDED. 0 lifts the deadline. */
TN_API void tn_scope_set_deadline(tn_scope *s, double seconds);

/* The code of the last failure since the scope was made or reset. A later success does not clear it. */
TN_API tn_status tn_error_code(const tn_scope *s);

/* The message of that failure, or "". Valid until the next call on the scope. */
TN_API const char *tn_error_message(const tn_scope *s);

/* Records a failure, from a hook or a body, and returns `code`. The arguments may include the present message. */
TN_API tn_status tn_fail(tn_scope *s, tn_status code, const char *format, ...) TN_PRINTF(3);

/* Sends a message to the context's log hook. */
TN_API void tn_warn(tn_scope *s, const char *format, ...) TN_PRINTF(2);

#endif
