/* Host calls as the rest of the library sees them.
 *
 * Every host node, called or bound, uses the op HostCall (HostKernel for a kernel, under the same op type) and has,
 * beside its own attrs, these: _host_name, _prototype  strings; what recordings and saved models hold in place of code
 *   _Tin, _Tout             lists of the inputs' and outputs' types
 *   _host                   the host, an object; never stored
 *   _stateless              only if the prototype says so; never stored, and never taken from a file */
#ifndef TENON_OPS_HOST_HOST_H
#define TENON_OPS_HOST_HOST_H

#include "executor/graph/graph.h"
#include <tenon/host.h>

#define TN_HOST_OP "HostCall"

/* Whether an attr's name is one of the six above. */
bool tn_host_owns_attr(const char *name);

/* The host of a node, from its attrs; NULL for any other node. */
const tn_host *tn_host_of(tn_attrs attrs);

/* The output types that a node declares. */
typedef struct tn_declared_types {
  size_t count;
  const tn_dtype *items;
} tn_declared_types;

/* As tn_graph_add, for a model's node that `host` is bound to. `def->use.op` is ignored, `def->use.op_type` is kept,
 * and any of the six attrs among `def->use.attrs` is replaced. `declared` is NULL where the model declares no output
 * types. A binding that does not fit the node is refused, with an error that names both. */
tn_status tn_host_add_node(tn_scope *s, tn_graph *graph, const tn_host *host, const tn_node_def *def,
                           const tn_declared_types *declared, uint32_t *index);

/* The output of a bound node that a function body calls "node:NAME:index", for an op with no declaration to tell. A
 * single output answers to any name; several answer to their parameters' names, or to "output" by their index. */
tn_status tn_host_find_output(tn_scope *s, const tn_node *node, const char *name, size_t index, uint32_t *output);

/* dlopen with RTLD_NOW and RTLD_LOCAL, but never from the working directory unless `name` has a slash. NULL or "" is
 * the running program. Returns NULL with an error that names the library. tn_library_close is a tn_destructor. */
void *tn_library_open(tn_scope *s, const char *name);
void tn_library_close(void *library);

#endif
