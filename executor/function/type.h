/* Trace types as the library sees them. Whatever is made here is owned by the caller, not by the scope. */
#ifndef TENON_EXECUTOR_FUNCTION_TYPE_H
#define TENON_EXECUTOR_FUNCTION_TYPE_H

#include "executor/function/value.h"
#include <tenon/trace_type.h>

typedef enum tn_type_form {
  TN_TYPE_TENSOR,   /* its one item, if any, is the type of what it holds as a resource */
  TN_TYPE_PLAIN,    /* stands for the one value `label` */
  TN_TYPE_NEST,     /* has the types of the nest's items */
  TN_TYPE_OBJECT,   /* stands for the object in `cell`, and those equal to it */
  TN_TYPE_SUPPLIED, /* its one item is the type that an object of the kind `identity` gave */
  TN_TYPE_CUSTOM    /* of the user's own kind `identity` */
} tn_type_form;

typedef struct tn_custom_type {
  tn_trace_type_def def;
  void *user;
  tn_destructor destroy;
} tn_custom_type;

struct tn_trace_type {
  tn_object object;
  tn_type_form form;
  tn_value_kind kind; /* of a nest */
  tn_dtype dtype;
  int depth;
  bool is_general;  /* it may have subtypes that do not equal it */
  bool has_objects; /* of the form TN_TYPE_OBJECT, which may die */
  tn_shape shape;
  uint64_t hash;
  size_t size;          /* the types in it, itself included */
  const tn_nest *label; /* a plain value; or a string, the name of a spec or of a kind; or NULL */
  const tn_nest *keys;
  const void *identity;
  tn_cell *cell;
  tn_custom_type *custom;
  const uint32_t *aliases; /* as in tn_leaves; only the type of a whole value has them */
  size_t alias_count;
  size_t count;
  const tn_trace_type *items[];
};

/* The type of a nest whose leaves have been gathered. With `is_arguments`, an error names the argument. */
const tn_trace_type *tn_type_of_nest(tn_scope *s, const tn_nest *nest, const tn_leaves *leaves, bool is_arguments);

/* Whether `type` is that of a nest that has no objects. Builds nothing, and runs none of the user's code. */
bool tn_type_describes(const tn_trace_type *type, const tn_nest *nest, const tn_leaves *leaves);

/* Whether `type` equals `other`, or with `allows_subtype` is a subtype of it. */
tn_status tn_type_compare(tn_scope *s, const tn_trace_type *type, const tn_trace_type *other, bool allows_subtype,
                          bool *answer);

/* Whether two types agree in all but their shapes, their aliases, their items and what the user's code says. */
bool tn_type_same_outline(const tn_trace_type *a, const tn_trace_type *b);

/* As tn_trace_type_supertype. */
tn_status tn_type_join(tn_scope *s, const tn_trace_type *a, const tn_trace_type *b, const tn_trace_type **joined);

/* Whether an object in the type has died, so that no value will have the type again. */
bool tn_type_is_dead(const tn_trace_type *type);

/* A spec of a tensor's type. `name` may be NULL. */
tn_tensor *tn_type_spec(tn_scope *s, const tn_trace_type *type, const char *name);

void tn_type_write(tn_text *text, const tn_trace_type *type);

/* Says in which arguments two types of one function's arguments differ. */
tn_status tn_type_write_change(tn_scope *s, tn_text *text, const tn_trace_type *before, const tn_trace_type *now);

/* The text as a string that the scope holds, or NULL. Frees `text`. */
const char *tn_text_publish(tn_scope *s, tn_text *text);

#endif
