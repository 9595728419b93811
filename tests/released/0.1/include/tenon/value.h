/* The arguments and results of functions: tensors, plain numbers and strings, the user's objects, and nests of these.
 * Values are immutable and counted, and tn_scope_reset drops them. */
#ifndef TENON_VALUE_H
#define TENON_VALUE_H

#include <tenon/tensor.h>

/* A tn_tensor as it is (so also a spec, a variable or an iterator), or something made here. */
typedef const void *tn_value;

typedef struct tn_values {
  size_t count;
  const tn_value *items;
} tn_values;

/* As in TN_VALUES(x, tn_value_int(s, 3)). They last as TN_LIST does. */
#define TN_VALUES(...) TN_PAIR(tn_values, tn_value, __VA_ARGS__)
#define TN_NO_VALUES TN_EMPTY_PAIR(tn_values, 0)

typedef enum tn_value_kind {
  TN_NO_VALUE, /* NULL, or a counted object of another kind */
  TN_VALUE_TENSOR,
  TN_VALUE_NONE,
  TN_VALUE_BOOL,
  TN_VALUE_INT,
  TN_VALUE_FLOAT,
  TN_VALUE_STRING,
  TN_VALUE_TUPLE,
  TN_VALUE_LIST,
  TN_VALUE_DICT,
  TN_VALUE_RECORD,
  TN_VALUE_COMPOSITE,
  TN_VALUE_OBJECT
} tn_value_kind;

/* Each makes a plain value, which a body can read while it is traced. */
TN_API tn_value tn_value_none(tn_scope *s);
TN_API tn_value tn_value_bool(tn_scope *s, bool value);
TN_API tn_value tn_value_int(tn_scope *s, int64_t value);
TN_API tn_value tn_value_float(tn_scope *s, double value);
TN_API tn_value tn_value_string(tn_scope *s, const char *text);

/* Each makes a sequence. A nest may be max_nesting deep and hold max_nodes values in all. */
TN_API tn_value tn_value_tuple(tn_scope *s, tn_values items);
TN_API tn_value tn_value_list(tn_scope *s, tn_values items);

/* Makes a dict, which keeps its items sorted by key. The keys are distinct: plain values, or tuples of keys. */
TN_API tn_value tn_value_dict(tn_scope *s, tn_values keys, tn_values items);

/* Makes a record of the kind `name`, with distinct fields in the order given. */
TN_API tn_value tn_value_record(tn_scope *s, const char *name, tn_names fields, tn_values items);

/* Makes a composite: a record of tensors that stand for one value, or of specs, which is the spec of such a value. The
 * lengths (first dimensions) of its first `varying` components are no part of its type. */
TN_API tn_value tn_value_composite(tn_scope *s, const char *name, tn_names fields, tn_list components, size_t varying);

/* Makes the composite "Ragged", with the fields "values" and "row_splits", whose row i is
 * values[row_splits[i]:row_splits[i + 1]]. The splits are an int32 or int64 vector that starts at 0, never falls, and
 * ends at the length of `values`. */
TN_API tn_value tn_value_ragged(tn_scope *s, tn_tensor *values, tn_tensor *row_splits);

/* Makes the spec of a ragged value with int64 splits. `shape` is [rows, TN_UNKNOWN, ...]. */
TN_API tn_value tn_value_ragged_spec(tn_scope *s, tn_dtype dtype, tn_shape shape);

/* See <tenon/trace_type.h>. */
typedef struct tn_trace_type tn_trace_type;

/* A kind of the user's objects, known by its address. Every function may be NULL, is given a child scope, and may be
 * called from any thread that calls a function. Objects are the same if their `user` is, or else if `equal` says so. */
typedef struct tn_object_def {
  size_t size;
  const char *name;
  /* If set, alone decides which objects of this kind share a trace. */
  const tn_trace_type *(*trace_type)(tn_scope *s, void *user);
  tn_status (*equal)(tn_scope *s, void *user, void *other, bool *is_equal);
  /* Equal objects have equal hashes. An object with `equal` but no `hash` has no trace type. */
  tn_status (*hash)(tn_scope *s, void *user, uint64_t *hash);
} tn_object_def;

#define TN_OBJECT_DEF_INIT TN_STRUCT_INIT(tn_object_def)

/* Makes a value of one of the user's objects. Trace types and caches do not keep it alive. */
TN_API tn_value tn_value_object(tn_scope *s, const tn_object_def *def, void *user, tn_destructor destroy);

/* The getters below take any value or NULL. For one of another kind they give NULL, 0, NaN or no values. */
TN_API tn_value_kind tn_value_kind_of(tn_value value);
TN_API tn_tensor *tn_value_as_tensor(tn_value value);

/* An int or a bool; and those or a float. */
TN_API int64_t tn_value_as_int(tn_value value);
TN_API double tn_value_as_float(tn_value value);

/* A string's text; and the name of a record's, composite's or object's kind. */
TN_API const char *tn_value_as_string(tn_value value);
TN_API const char *tn_value_name(tn_value value);

/* What a nest holds; and, in the same order, its keys, or its fields as strings. */
TN_API tn_values tn_value_items(tn_value value);
TN_API tn_values tn_value_keys(tn_value value);

/* One item of a nest, or NULL: by position, by field or string key, and by any key. */
TN_API tn_value tn_value_at(tn_value value, size_t index);
TN_API tn_value tn_value_get(tn_value value, const char *key);
TN_API tn_value tn_value_find(tn_value value, tn_value key);

/* The `user` of an object of that kind. */
TN_API void *tn_value_user(tn_value value, const tn_object_def *def);

#endif
