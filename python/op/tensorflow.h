/* The little that the op uses of TensorFlow's C API, found in the process that loads it. */
#ifndef TENON_PYTHON_OP_TENSORFLOW_H
#define TENON_PYTHON_OP_TENSORFLOW_H

#include <tenon/tensor.h>

typedef struct tf_status tf_status;
typedef struct tf_tensor tf_tensor;
typedef struct tf_op_builder tf_op_builder;
typedef struct tf_kernel_builder tf_kernel_builder;
typedef struct tf_shapes tf_shapes;
typedef struct tf_node tf_node; /* a kernel that is being made */
typedef struct tf_call tf_call; /* one that runs */

/* An element of a string tensor. */
typedef struct tf_string {
  size_t opaque[3];
} tf_string;

enum { TF_INVALID_ARGUMENT = 3, TF_NOT_FOUND = 5, TF_RESOURCE_EXHAUSTED = 8, TF_UNKNOWN = 2 };

/* Each is "TF_" and its name. Types are numbered as Tenon's are. */
#define TF_FUNCTIONS(X)                                                                                                \
  X(tf_status *, NewStatus, (void))                                                                                    \
  X(void, DeleteStatus, (tf_status *))                                                                                 \
  X(void, SetStatus, (tf_status *, int code, const char *message))                                                     \
  X(int, GetCode, (const tf_status *))                                                                                 \
  X(const char *, Message, (const tf_status *))                                                                        \
  X(tf_op_builder *, NewOpDefinitionBuilder, (const char *op_type))                                                    \
  X(void, OpDefinitionBuilderAddInput, (tf_op_builder *, const char *))                                                \
  X(void, OpDefinitionBuilderAddOutput, (tf_op_builder *, const char *))                                               \
  X(void, OpDefinitionBuilderAddAttr, (tf_op_builder *, const char *))                                                 \
  X(void, OpDefinitionBuilderSetIsStateful, (tf_op_builder *, bool))                                                   \
  X(void, OpDefinitionBuilderSetShapeInferenceFunction, (tf_op_builder *, void (*)(tf_shapes *, tf_status *)))         \
  X(void, ShapeInferenceContextSetUnknownShape, (tf_shapes *, tf_status *))                                            \
  X(void, RegisterOpDefinition, (tf_op_builder *, tf_status *))                                                        \
  X(tf_kernel_builder *, NewKernelBuilder,                                                                             \
    (const char *op_type, const char *device, void *(*)(tf_node *), void (*)(void *, tf_call *), void (*)(void *)))    \
  X(void, RegisterKernelBuilder, (const char *name, tf_kernel_builder *, tf_status *))                                 \
  X(void, OpKernelConstruction_GetAttrSize, (tf_node *, const char *, int32_t *count, int32_t *bytes, tf_status *))    \
  X(void, OpKernelConstruction_GetAttrInt64, (tf_node *, const char *, int64_t *, tf_status *))                        \
  X(void, OpKernelConstruction_GetAttrString, (tf_node *, const char *, char *, size_t room, tf_status *))             \
  X(void, OpKernelConstruction_GetAttrTypeList, (tf_node *, const char *, tn_dtype *, int count, tf_status *))         \
  X(void, OpKernelConstruction_GetAttrStringList,                                                                      \
    (tf_node *, const char *, char **, size_t *lengths, int count, void *storage, size_t room, tf_status *))           \
  X(void, OpKernelConstruction_Failure, (tf_node *, tf_status *))                                                      \
  X(int, NumInputs, (tf_call *))                                                                                       \
  X(int, NumOutputs, (tf_call *))                                                                                      \
  X(void, GetInput, (tf_call *, int index, tf_tensor **, tf_status *))                                                 \
  X(tn_dtype, ExpectedOutputDataType, (tf_call *, int index))                                                          \
  X(tf_tensor *, AllocateOutput, (tf_call *, int index, tn_dtype, const int64_t *, int rank, size_t, tf_status *))     \
  X(void, OpKernelContext_Failure, (tf_call *, tf_status *))                                                           \
  X(void, DeleteTensor, (tf_tensor *))                                                                                 \
  X(tn_dtype, TensorType, (const tf_tensor *))                                                                         \
  X(int, NumDims, (const tf_tensor *))                                                                                 \
  X(int64_t, Dim, (const tf_tensor *, int axis))                                                                       \
  X(int64_t, TensorElementCount, (const tf_tensor *))                                                                  \
  X(void *, TensorData, (const tf_tensor *))                                                                           \
  X(const char *, StringGetDataPointer, (const tf_string *))                                                           \
  X(size_t, StringGetSize, (const tf_string *))                                                                        \
  X(void, StringCopy, (tf_string *, const char *bytes, size_t length))

/* NOLINTNEXTLINE(bugprone-macro-parentheses): these are parts of a declaration */
#define TF_MEMBER(result, name, parameters) result(*name) parameters;
extern struct tf_api { TF_FUNCTIONS(TF_MEMBER) } tf;
#undef TF_MEMBER

/* Fills `tf`. Returns the name of a function that the process lacks, or NULL. */
const char *tf_find_functions(void);

#endif
