/* What the files of this folder share, beside their loops. */
#ifndef TENON_OPS_MATH_SHARED_H
#define TENON_OPS_MATH_SHARED_H

#include "ops/math/program.h"

tn_status tn_register_cast_ops(tn_scope *s);
tn_status tn_register_elementwise_ops(tn_scope *s);
tn_status tn_register_fused_ops(tn_scope *s);
tn_status tn_register_rare_math_ops(tn_scope *s);
tn_status tn_register_normalize_op(tn_scope *s);
tn_status tn_register_reduction_ops(tn_scope *s);
tn_status tn_register_axis_ops(tn_scope *s);

/* Elementwise ops: the operation of one whose inputs broadcast as in NumPy, or TN_OPERATION_COUNT for any other op. */
tn_operation tn_elementwise_operation(const tn_op_use *use);

/* The type that an operation gives for operands of type `dtype`. */
tn_dtype tn_operation_result(tn_operation operation, tn_dtype dtype);

/* Appends the steps of an operation, in a wider type if need be, and returns the value that they give. */
size_t tn_program_apply(tn_program *program, tn_operation operation, const size_t *operands, double constant);

/* Sets output 0 to the shape that the first `count` of `shapes` broadcast to, and stores it. */
tn_status tn_set_broadcast_shape(tn_call *call, const tn_shape *shapes, size_t count, int64_t dims[TN_MAX_RANK],
                                 tn_shape *shape);

/* For a kernel that computes in another type than its tensors': input 0 as `dtype`; room for output 0 as `dtype`; and
 * the conversion of that into the output. Nothing is copied where the types agree. NULL when out of memory. */
const void *tn_input_as(tn_call *call, tn_dtype dtype);
void *tn_output_as(tn_call *call, tn_dtype dtype);
void tn_finish_output(tn_call *call, tn_dtype dtype, const void *computed);

/* The type in which a fold of `dtype` is computed. */
tn_dtype tn_fold_dtype(tn_fold fold, tn_dtype dtype);

#endif
