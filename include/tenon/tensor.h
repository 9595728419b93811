/* A tensor is an immutable, counted value in row-major order. It is concrete (it has data), symbolic (it stands for a
 * value of the graph being traced), or a spec (a type and a shape alone). The same calls serve all three. */
#ifndef TENON_TENSOR_H
#define TENON_TENSOR_H

#include <tenon/base.h>

/* Element types, numbered as in TensorFlow's files. */
typedef enum tn_dtype {
  TN_NO_DTYPE = 0,
  TN_FLOAT32 = 1,
  TN_FLOAT64 = 2,
  TN_INT32 = 3,
  TN_UINT8 = 4,
  TN_INT16 = 5,
  TN_INT8 = 6,
  TN_STRING = 7, /* elements are tn_string */
  TN_COMPLEX64 = 8,
  TN_INT64 = 9,
  TN_BOOL = 10,     /* one byte, 0 or 1 */
  TN_BFLOAT16 = 14, /* the bits, in a uint16_t */
  TN_UINT16 = 17,
  TN_COMPLEX128 = 18,
  TN_FLOAT16 = 19,  /* the bits, in a uint16_t */
  TN_RESOURCE = 20, /* opaque: a variable, an iterator, or a kind that an op defines */
  TN_VARIANT = 21,  /* opaque: a tensor list */
  TN_UINT32 = 22,
  TN_UINT64 = 23
} tn_dtype;

/* Any bytes. Those that the library hands out are followed by a NUL, which `length` does not count. */
typedef struct tn_string {
  size_t length;
  const char *bytes;
} tn_string;

#define TN_MAX_RANK 32
#define TN_UNKNOWN (-1) /* a dimension or a rank that is not known yet */

typedef struct tn_shape {
  int rank;
  const int64_t *dims;
} tn_shape;

typedef struct tn_list {
  size_t count;
  tn_tensor *const *items;
} tn_list;

/* These last until the end of the block in C, and of the full expression in C++. */
#define TN_SHAPE(...) TN_PAIR(tn_shape, int64_t, __VA_ARGS__)
#define TN_SCALAR TN_EMPTY_PAIR(tn_shape, 0)
#define TN_ANY_SHAPE TN_EMPTY_PAIR(tn_shape, TN_UNKNOWN)
#define TN_LIST(...) TN_PAIR(tn_list, tn_tensor *, __VA_ARGS__)
#define TN_NO_TENSORS TN_EMPTY_PAIR(tn_list, 0)

/* A type's name, such as "float32"; "invalid" for a number that is no type. */
TN_API const char *tn_dtype_name(tn_dtype dtype);

/* The type of that name, or TN_NO_DTYPE. */
TN_API tn_dtype tn_dtype_named(const char *name);

/* The bytes of one element; 0 for a number that is no type. */
TN_API size_t tn_dtype_size(tn_dtype dtype);

/* Writes a shape as "[2, ?]", or "[...]" for an unknown rank, cut to fit `size` bytes. Returns `buffer`. */
TN_API const char *tn_shape_format(tn_shape shape, char *buffer, size_t size);

/* Makes a tensor from a copy of `data`, or of zeros or empty strings if `data` is NULL. Not for the opaque types. */
TN_API tn_tensor *tn_tensor_copy(tn_scope *s, tn_dtype dtype, tn_shape shape, const void *data);

/* Makes a tensor over the caller's memory, which must not change until `destroy(user)` is called. The data is copied,
 * and the destructor run at once, if it is not aligned for its element type, or the type is TN_STRING or TN_BOOL with
 * a byte other than 0 or 1. With a NULL `destroy`, the memory is only lent, and may be refilled between calls: results,
 * variables, graphs and all else that outlasts a call take a copy. */
TN_API tn_tensor *tn_tensor_wrap(tn_scope *s, tn_dtype dtype, tn_shape shape, const void *data, void *user,
                                 tn_destructor destroy);

/* As tn_retain, but gives a copy if the elements are only lent: by tn_tensor_wrap, or to a kernel or hook that borrows.
 * For whatever stores a tensor that it was passed. Returns NULL on failure; give the result to tn_release. */
TN_API tn_tensor *tn_tensor_keep(tn_scope *s, const tn_tensor *tensor);

/* Makes a scalar of a numeric type or TN_BOOL. Floats are rounded; an integer type must hold the value exactly. */
TN_API tn_tensor *tn_tensor_scalar(tn_scope *s, tn_dtype dtype, double value);

/* Makes a scalar string from NUL-terminated text. */
TN_API tn_tensor *tn_tensor_string(tn_scope *s, const char *text);

/* Makes a spec: a type and a shape, which may be partly unknown, with no data. `name` may be NULL. */
TN_API tn_tensor *tn_tensor_spec(tn_scope *s, tn_dtype dtype, tn_shape shape, const char *name);

/* The element type; TN_NO_DTYPE for NULL. */
TN_API tn_dtype tn_tensor_dtype(const tn_tensor *tensor);

/* The shape, as far as it is known. */
TN_API tn_shape tn_tensor_shape(const tn_tensor *tensor);

/* The number of elements; 0 while the shape is not fully known. */
TN_API size_t tn_tensor_count(const tn_tensor *tensor);

/* The elements. NULL exactly when the tensor is not concrete. */
TN_API const void *tn_tensor_data(const tn_tensor *tensor);

/* One element of a concrete tensor as a double (the real part of a complex one), or NaN if there is no such number. */
TN_API double tn_tensor_number(const tn_tensor *tensor, size_t index);

/* The name of a spec or a variable, or of the node that makes a symbolic tensor; else "". */
TN_API const char *tn_tensor_name(const tn_tensor *tensor);

#endif
