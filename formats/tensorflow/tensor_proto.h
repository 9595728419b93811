/* Types, shapes and tensors to and from TensorFlow's messages. */
#ifndef TENON_FORMATS_TENSORFLOW_TENSOR_PROTO_H
#define TENON_FORMATS_TENSORFLOW_TENSOR_PROTO_H

#include "formats/proto.h"
#include "formats/tensorflow/tensor.pb-c.h"

/* A type as a file numbers it, with a reference type taken for its plain one; TN_NO_DTYPE if Tenon has no such type. */
tn_dtype tn_dtype_from_proto(int number);

/* The dimensions are in `arena`. A NULL message is a scalar. */
tn_status tn_shape_from_proto(tn_scope *s, tn_arena *arena, const TnPb__Shape *proto, tn_shape *shape);
TnPb__Shape *tn_shape_to_proto(tn_scope *s, tn_arena *arena, tn_shape shape);

/* A tensor that the caller owns. If `owner` is not NULL, it is a counted object that keeps the message alive, and the
 * tensor may share the message's memory; or it is the mapping in which the message's content lies. With an owner, the
 * tensor may be a mapped one (executor/tensor/mapping.h). */
tn_tensor *tn_tensor_from_proto(tn_scope *s, const TnPb__Tensor *proto, const void *owner);

/* A message in `arena`, which borrows the elements of a concrete tensor. An opaque one gives its type and shape. */
TnPb__Tensor *tn_tensor_to_proto(tn_scope *s, tn_arena *arena, const tn_tensor *tensor);

#endif
