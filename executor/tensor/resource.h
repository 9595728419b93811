/* Resources of the kinds that ops define; <tenon/kit.h> has the public calls. */
#ifndef TENON_EXECUTOR_TENSOR_RESOURCE_H
#define TENON_EXECUTOR_TENSOR_RESOURCE_H

#include "executor/tensor/tensor.h"

/* As tn_resource_new with no name, but the caller owns the result. `content` is as in tn_resource, and is retained. */
tn_tensor *tn_resource_make(tn_scope *s, const tn_resource_kind *kind, void *object, const tn_tensor *content);

/* Takes over what tn_resource_make gave, and returns the resource that the context shares under its kind and `name`,
 * which the caller owns. With an empty name, that is `resource` itself. */
tn_tensor *tn_resource_share(tn_scope *s, tn_tensor *resource, tn_string name);

#endif
