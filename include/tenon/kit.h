/* The kit for writing ops in C: rows, attrs, checks of inputs, and outputs whose size the data tells. It adds to
 * <tenon/kernel.h>; docs/plugins.md shows it at work. <tenon/tenon.h> leaves it out, since its names are short.
 *
 * Inputs and outputs are numbered with their lists laid out flat. A check passes on what is not known yet, and its
 * message calls an input by its declared name. */
#ifndef TENON_KIT_H
#define TENON_KIT_H

#include <inttypes.h>
#include <tenon/context.h>
#include <tenon/kernel.h>

#define TN_COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define TN_MIN(a, b) ((a) < (b) ? (a) : (b))
#define TN_MAX(a, b) ((a) > (b) ? (a) : (b))

/* Rows */

/* A tn_op_def for a table. After the check come the kernel and any other fields, as in `run, .prepare = pack`. */
#define TN_OP_ROW(op_flags, op_name, op_inputs, op_outputs, op_attrs, op_check, ...)                                   \
  {                                                                                                                    \
    .size = sizeof(tn_op_def), .name = op_name, .inputs = op_inputs, .outputs = op_outputs, .attrs = op_attrs,         \
    .flags = op_flags, .check = op_check, .kernel = __VA_ARGS__                                                        \
  }

/* As tn_op_register for each row, up to the first that fails; the user data of the rest is then destroyed. */
TN_API tn_status tn_op_register_rows(tn_scope *s, const tn_op_def *rows, size_t count);

/* Failing */

/* Returns from the calling function if `expression` fails. */
#define TN_TRY(expression)                                                                                             \
  do {                                                                                                                 \
    tn_status tried_ = (expression);                                                                                   \
    if (__builtin_expect(tried_ != TN_OK, 0)) return tried_;                                                           \
  } while (0)

/* Fails the op with TN_INVALID_ARGUMENT and a message, as of printf, unless `condition` holds. */
#define TN_REQUIRE(call, condition, ...)                                                                               \
  do {                                                                                                                 \
    if (__builtin_expect(!(condition), 0)) {                                                                           \
      tn_call_fail(call, TN_INVALID_ARGUMENT, __VA_ARGS__);                                                            \
      return TN_INVALID_ARGUMENT;                                                                                      \
    }                                                                                                                  \
  } while (0)

/* For "%s" in a message: a shape, a tn_integers, and an input's name, such as "axis" or "values[2]". */
#define TN_SHAPE_TEXT(shape) tn_shape_format(shape, (char[96]){0}, 96)
#define TN_INTEGERS_TEXT(integers) tn_integers_format(integers, (char[96]){0}, 96)
#define TN_INPUT_NAME(call, input) tn_input_name(call, input, (char[96]){0}, 96)

/* Fails once the run is cancelled or past its deadline. Cheap: call it in any loop that may go on for long, though not
 * from a task. */
TN_API tn_status tn_call_poll(tn_call *call);

/* The context's limits and thread count. Outputs, blobs and tn_call_memory keep to max_bytes by themselves. */
TN_API const tn_context_options *tn_call_options(const tn_call *call);

/* Attrs: as given, else the default, else what the inputs tell. With no attr of that name and kind, the value is zero
 * or empty. For lists of other kinds, use the `count` and `as` of tn_call_attr. */

TN_API int64_t tn_call_int(const tn_call *call, const char *name);
TN_API double tn_call_float(const tn_call *call, const char *name);
TN_API bool tn_call_bool(const tn_call *call, const char *name);
TN_API tn_string tn_call_string(const tn_call *call, const char *name);

/* Whether a string attr is `text`; and its place in its declared set of strings, or -1. */
TN_API bool tn_call_is(const tn_call *call, const char *name, const char *text);
TN_API int tn_call_choice(const tn_call *call, const char *name);

/* Stores a list(int) attr, and fails unless it has `count` items. */
TN_API tn_status tn_call_ints(tn_call *call, const char *name, size_t count, int64_t *items);

/* Shapes, which may be partly unknown */

static inline bool tn_shape_is_known(tn_shape shape) {
  for (int i = 0; i < shape.rank; i++)
    if (shape.dims[i] < 0) return false;
  return shape.rank >= 0;
}

/* The same in what is known and what is not. */
static inline bool tn_shape_equal(tn_shape a, tn_shape b) {
  if (a.rank != b.rank) return false;
  for (int i = 0; i < a.rank; i++)
    if (a.dims[i] != b.dims[i]) return false;
  return true;
}

/* A dimension that the shape has, from the end if `axis` is negative; TN_UNKNOWN if the rank is unknown. */
static inline int64_t tn_shape_dim(tn_shape shape, int axis) {
  if (shape.rank < 0) return TN_UNKNOWN;
  return shape.dims[axis < 0 ? axis + shape.rank : axis];
}

/* Whether some shape fits both; and then all that either knows, with its dimensions in `dims`. */
TN_API bool tn_shape_compatible(tn_shape a, tn_shape b);
TN_API tn_shape tn_shape_merge(tn_shape a, tn_shape b, int64_t dims[TN_MAX_RANK]);

/* A shape of which only the rank is known, if that. The rank is at most 3 * TN_MAX_RANK. */
TN_API tn_shape tn_shape_of_rank(int rank);

/* Whether two dimensions are known to differ. */
static inline bool tn_dims_differ(int64_t a, int64_t b) { return a >= 0 && b >= 0 && a != b; }

/* The product of a tensor's dimensions in [begin, end), which are known. It cannot overflow. */
static inline int64_t tn_dims_product(tn_shape shape, int begin, int end) {
  int64_t product = 1;
  for (int i = begin; i < end; i++) product *= shape.dims[i];
  return product;
}

/* The sum and the product of two dimensions, unknown if they must be. They fail on overflow. */
TN_API tn_status tn_dims_add(tn_call *call, int64_t a, int64_t b, int64_t *sum);
TN_API tn_status tn_dims_multiply(tn_call *call, int64_t a, int64_t b, int64_t *product);

/* A shape being put together. It has room for three whole shapes; tn_call_set_shape refuses too high a rank. */
typedef struct tn_dims {
  int rank;
  int64_t items[3 * TN_MAX_RANK];
} tn_dims;

static inline tn_shape tn_dims_shape(const tn_dims *dims) {
  tn_shape shape = {dims->rank, dims->items};
  return shape;
}

static inline void tn_dims_append(tn_dims *dims, tn_shape shape, int begin, int end) {
  for (int i = begin; i < end; i++) dims->items[dims->rank++] = shape.dims[i];
}

/* Sets `dims` to a shape; to one with `dim` put in at `axis`; and to one without `axis`. An unknown rank stays so. */
TN_API void tn_dims_copy(tn_dims *dims, tn_shape shape);
TN_API void tn_dims_with(tn_dims *dims, tn_shape shape, int axis, int64_t dim);
TN_API void tn_dims_without(tn_dims *dims, tn_shape shape, int axis);

/* Each turns an axis in [-rank, rank) into one in [0, rank), or fails. An unknown rank gives TN_UNKNOWN. The second
 * names the shape in its message. */
TN_API tn_status tn_wrap_axis(tn_call *call, int64_t given, int rank, int *axis);
TN_API tn_status tn_resolve_axis(tn_call *call, int64_t given, tn_shape shape, int *axis);

/* Inputs */

/* An input, or NULL past the last; its shape; and, for the kernel, its number of elements and the elements. */
TN_API const tn_tensor *tn_input(const tn_call *call, size_t input);
static inline tn_shape tn_input_shape(const tn_call *call, size_t input) {
  return tn_tensor_shape(tn_input(call, input));
}
static inline size_t tn_input_size(const tn_call *call, size_t input) { return tn_tensor_count(tn_input(call, input)); }
static inline const void *tn_input_data(const tn_call *call, size_t input) {
  return tn_tensor_data(tn_input(call, input));
}

/* Writes an input's name, cut to fit `size` bytes. Returns `buffer`. */
TN_API const char *tn_input_name(const tn_call *call, size_t input, char *buffer, size_t size);

/* The tensors of the declared input of that name; none if there is no such input. */
TN_API tn_list tn_input_list(const tn_call *call, const char *name);

/* The number at which the declared input, or output, of that name starts; one past the last if there is none. */
TN_API size_t tn_first_input(const tn_call *call, const char *name);
TN_API size_t tn_first_output(const tn_call *call, const char *name);

/* Require that an input has that rank; a rank in [least, most]; a shape that fits one which may be partly unknown, as
 * another input's; and exactly one element. */
TN_API tn_status tn_require_rank(tn_call *call, size_t input, int rank);
TN_API tn_status tn_require_ranks(tn_call *call, size_t input, int least, int most);
TN_API tn_status tn_require_shape(tn_call *call, size_t input, tn_shape shape);
TN_API tn_status tn_require_single(tn_call *call, size_t input);

/* As tn_require_rank, for any shape, which messages call `name`. */
TN_API tn_status tn_require_rank_of(tn_call *call, const char *name, tn_shape shape, int rank);

/* An element that a concrete tensor of an integer type or TN_BOOL has. tn_tensor_number reads any other number. */
TN_API int64_t tn_tensor_integer(const tn_tensor *tensor, size_t index);

/* The values of a small input of an integer type, as far as they are known. In a kernel they always are. */
typedef struct tn_integers {
  int count;                      /* of items, or of pairs; TN_UNKNOWN if not even that is known */
  bool is_known;                  /* otherwise every item is TN_UNKNOWN */
  int64_t items[2 * TN_MAX_RANK]; /* pairs lie one after the other */
} tn_integers;

/* Each reads an input: a tensor of one element; a vector of at most TN_MAX_RANK; such a vector or a scalar, with no
 * item below `least`; and a matrix of at most TN_MAX_RANK rows of two, none negative. */
TN_API tn_status tn_read_integer(tn_call *call, size_t input, tn_integers *result);
TN_API tn_status tn_read_vector(tn_call *call, size_t input, tn_integers *result);
TN_API tn_status tn_read_dims(tn_call *call, size_t input, int64_t least, tn_integers *result);
TN_API tn_status tn_read_pairs(tn_call *call, size_t input, tn_integers *result);

/* Reads a scalar input as an axis of `shape`. It is TN_UNKNOWN while the value or the rank is. */
TN_API tn_status tn_read_axis(tn_call *call, size_t input, tn_shape shape, int *axis);

/* What tn_read_dims gave, as a shape. */
static inline tn_shape tn_integers_shape(const tn_integers *dims) {
  tn_shape shape = {dims->count, dims->items};
  return shape;
}

/* Requires one item for each dimension of `*shape`. If its rank is unknown, the count of items gives it one. */
TN_API tn_status tn_match_rank(tn_call *call, const tn_integers *vector, const char *name, tn_shape *shape);

/* Writes a vector as "[2, -1]", cut to fit `size` bytes. Returns `buffer`. */
TN_API const char *tn_integers_format(const tn_integers *vector, char *buffer, size_t size);

/* Outputs */

/* A whole check, for an op whose outputs all have the shape of input 0; and for one whose outputs are scalars. */
TN_API tn_status tn_check_like_input(tn_call *call);
TN_API tn_status tn_check_scalars(tn_call *call);

/* Stores the low bits of `value` as an element of an integer type. */
TN_API void tn_store_integer(void *elements, tn_dtype dtype, size_t at, uint64_t value);

/* Gives an output of type int32 or int64 from `values`, and fails if one does not fit. For `check`, or for a kernel
 * whose check left the shape open. */
TN_API tn_status tn_give_integers(tn_call *call, size_t output, tn_shape shape, const int64_t *values);

/* Bytes that grow, in the call's memory and up to max_bytes. Starts zeroed. For the kernel, and not its tasks. */
typedef struct tn_blob {
  char *bytes;
  size_t length, capacity;
} tn_blob;

/* Adds `length` bytes: uninitialised ones, which it returns, or NULL; a copy; and text, with numbers written as in the
 * C locale. Each may move the bytes. */
TN_API void *tn_blob_extend(tn_call *call, tn_blob *blob, size_t length);
TN_API tn_status tn_blob_append(tn_call *call, tn_blob *blob, const void *bytes, size_t length);
TN_API tn_status tn_blob_printf(tn_call *call, tn_blob *blob, const char *format, ...) TN_PRINTF(3);

/* Gives an output of numbers or bools from a blob that holds exactly its elements. */
TN_API tn_status tn_give_blob(tn_call *call, size_t output, tn_shape shape, const tn_blob *blob);

/* The elements of a string output, as they are made. Starts zeroed. */
typedef struct tn_strings {
  size_t count;
  tn_blob text; /* add the pieces of an element here, then call tn_strings_end */
  tn_blob ends;
} tn_strings;

/* Ends an element; and adds `length` bytes, then ends it. Both also do what tn_call_poll does. */
TN_API tn_status tn_strings_end(tn_call *call, tn_strings *strings);
TN_API tn_status tn_strings_add(tn_call *call, tn_strings *strings, const char *bytes, size_t length);

/* Gives a string output, whose shape must have exactly `strings->count` elements. */
TN_API tn_status tn_give_strings(tn_call *call, size_t output, tn_shape shape, const tn_strings *strings);

/* Resources: objects of a kind that an op defines, which travel in scalars of type TN_RESOURCE. An op that makes, reads
 * or changes one is TN_OP_STATEFUL, and does its own locking. A kind is told by its address, and must outlast its
 * resources, as in: static const tn_resource_kind table = TN_RESOURCE_KIND("table", free_table); */
typedef struct tn_resource_kind {
  size_t size;
  const char *name;
  tn_destructor destroy; /* may be NULL */
} tn_resource_kind;

#define TN_RESOURCE_KIND(name, destroy)                                                                                \
  { sizeof(tn_resource_kind), name, destroy }

/* Makes a resource of `object`, which is not NULL, and is destroyed when the last reference goes or this call fails.
 * Like a variable, it outlasts tn_scope_reset. Given a `shared_name` that is not NULL or empty, the context keeps the
 * first resource of that kind and name until it is freed; later calls return that one, and destroy their `object`. */
TN_API tn_tensor *tn_resource_new(tn_scope *s, const tn_resource_kind *kind, void *object, const char *shared_name);

/* The object in a resource of that kind; else NULL, with an error that names both kinds. */
TN_API void *tn_resource_get(tn_scope *s, const tn_tensor *resource, const tn_resource_kind *kind);

/* The same two for a kernel's output and input. The name may be empty, or come from tn_call_string. */
TN_API tn_status tn_give_resource(tn_call *call, size_t output, const tn_resource_kind *kind, void *object,
                                  tn_string shared_name);
TN_API void *tn_input_resource(tn_call *call, size_t input, const tn_resource_kind *kind);

#endif
