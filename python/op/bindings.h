/* Which function a node runs. Hosts are kept until the process ends, since nothing tells when the last graph has gone.
 */
#ifndef TENON_PYTHON_OP_BINDINGS_H
#define TENON_PYTHON_OP_BINDINGS_H

#include <tenon/tenon.h>

typedef struct binding {
  const struct binding *older;
  tn_context *context; /* the host's */
  const tn_host *host;
  int64_t key;
  char name[];
} binding;

/* For Python. Gives a host to the nodes that have `key`, or if that is 0, to those that have `name` and a key of
 * another process. Returns false when out of memory. */
TN_API bool tenon_op_bind(int64_t key, const char *name, tn_context *context, const tn_host *host);

/* A scope in the op's own context, or NULL. */
tn_scope *op_scope_new(void);

/* The binding of a node, from Python or else from the file that TENON_BINDINGS names. NULL with an error if there is
 * none, or it does not fit. `s` is from op_scope_new. */
const binding *binding_find(tn_scope *s, int64_t key, const char *name, const char *prototype);

#endif
