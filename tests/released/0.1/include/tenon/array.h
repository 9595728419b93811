/* Typed calls for the common ops that rearrange tensors. They take any element type. A negative axis counts from the
 * end. Each issues the op that its comment names; tn_op_apply issues the others. */
#ifndef TENON_ARRAY_H
#define TENON_ARRAY_H

#include <tenon/graph.h>

/* Reshape: the same elements under another shape, in which one dimension may be -1 for the rest. Copies nothing. */
TN_API tn_tensor *tn_reshape(tn_scope *s, tn_tensor *x, tn_shape shape);

/* Transpose: dimension i of the result is dimension order[i] of `x`, as in tn_transpose(s, x, TN_SHAPE(1, 0)). */
TN_API tn_tensor *tn_transpose(tn_scope *s, tn_tensor *x, tn_shape order);

/* Slice: size[i] elements from begin[i] on, along each dimension. A size of -1 takes all that are left. */
TN_API tn_tensor *tn_slice(tn_scope *s, tn_tensor *x, tn_shape begin, tn_shape size);

/* GatherV2: the slices of `x` along `axis` at `indices`, whose shape takes the place of that dimension. An index that
 * is negative or too large is an error. */
TN_API tn_tensor *tn_gather(tn_scope *s, tn_tensor *x, tn_tensor *indices, int axis);

/* ConcatV2: joins tensors that differ only along `axis`. A single value is passed through Identity. */
TN_API tn_tensor *tn_concat(tn_scope *s, tn_list values, int axis);

/* Pack: joins tensors of one shape along a new dimension, which is number `axis` of the result. */
TN_API tn_tensor *tn_stack(tn_scope *s, tn_list values, int axis);

/* Shape: the dimensions of `x` as an int32 vector; in a graph, those that it has when the graph runs. */
TN_API tn_tensor *tn_shape_of(tn_scope *s, tn_tensor *x);

/* EnsureShape: `x` itself, which must fit `shape`. In a graph, later ops know all that `shape` tells. */
TN_API tn_tensor *tn_ensure_shape(tn_scope *s, tn_tensor *x, tn_shape shape);

#endif
