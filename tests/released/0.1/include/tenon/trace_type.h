/* A trace type is all that a trace depends on in a value: values of equal types share one, and a trace serves every
 * subtype of the type it was made for. docs/functions.md has the rules for each kind of value. Types are immutable and
 * counted, and tn_scope_reset drops them. */
#ifndef TENON_TRACE_TYPE_H
#define TENON_TRACE_TYPE_H

#include <tenon/value.h>

/* The type of a value. Fails if one of the user's objects in it does, or cannot be hashed. */
TN_API const tn_trace_type *tn_trace_type_of(tn_scope *s, tn_value value);

/* Equal types have equal hashes. */
TN_API uint64_t tn_trace_type_hash(const tn_trace_type *type);

/* Each stores its answer, and fails only with the error of one of the user's functions, or for a NULL. A type is a
 * subtype of those that equal it. */
TN_API tn_status tn_trace_type_equal(tn_scope *s, const tn_trace_type *a, const tn_trace_type *b, bool *is_equal);
TN_API tn_status tn_trace_type_is_subtype_of(tn_scope *s, const tn_trace_type *type, const tn_trace_type *other,
                                             bool *is_subtype);

/* Stores the most specific type that both are subtypes of, or NULL if there is none. */
TN_API tn_status tn_trace_type_supertype(tn_scope *s, const tn_trace_type *a, const tn_trace_type *b,
                                         const tn_trace_type **supertype);

/* A type as text for people, such as "(float32[2, ?], {'n': 3})", held by the scope; a long one is cut short. */
TN_API const char *tn_trace_type_format(tn_scope *s, const tn_trace_type *type);

/* A kind of the user's own trace types, known by its address. Its functions are given two types of this kind and a
 * child scope, from any thread that calls a function. */
typedef struct tn_trace_type_def {
  size_t size;
  const char *name;
  tn_status (*equal)(tn_scope *s, void *user, void *other, bool *is_equal);
  /* These two are asked only about unequal types. NULL means that there are no subtypes, or no supertypes. */
  tn_status (*is_subtype_of)(tn_scope *s, void *user, void *other, bool *is_subtype);
  tn_status (*supertype)(tn_scope *s, void *user, void *other, const tn_trace_type **supertype);
} tn_trace_type_def;

#define TN_TRACE_TYPE_DEF_INIT TN_STRUCT_INIT(tn_trace_type_def)

/* Makes a type of the user's own, for an object's `trace_type` to return. A cache keeps it, and so `user`, alive. */
TN_API const tn_trace_type *tn_trace_type_new(tn_scope *s, const tn_trace_type_def *def, uint64_t hash, void *user,
                                              tn_destructor destroy);

#endif
