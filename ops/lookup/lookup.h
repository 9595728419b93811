/* Lookup tables: resources that map keys to values. Any number of threads may use one at once. */
#ifndef TENON_OPS_LOOKUP_LOOKUP_H
#define TENON_OPS_LOOKUP_LOOKUP_H

#include "executor/op/call.h"

/* A node that makes a table gives this one instead, if it has the attr. So a model's tables are its own. */
#define TN_ATTR_TABLE "_table"

typedef enum tn_lookup_style {
  TN_NO_LOOKUP,
  TN_LOOKUP_STATIC, /* filled once */
  TN_LOOKUP_MUTABLE,
  TN_LOOKUP_DENSE /* mutable, with keys of any shape, two of which are reserved */
} tn_lookup_style;

typedef struct tn_lookup_spec {
  tn_lookup_style style;
  tn_dtype key_type, value_type;
  tn_shape value_shape;
} tn_lookup_spec;

typedef struct tn_lookup tn_lookup;

/* What kind of table an op makes, if it is a built-in one that does. `op` may be NULL. */
tn_lookup_style tn_lookup_style_of(const tn_op *op);

/* The handle of an empty table, which the caller owns. */
tn_tensor *tn_lookup_new(tn_scope *s, const tn_lookup_spec *spec);

/* The table in a handle, or NULL with an error. */
tn_lookup *tn_lookup_of(tn_scope *s, const tn_tensor *handle);

const tn_lookup_spec *tn_lookup_spec_of(const tn_lookup *table);

/* Fails unless the table is of that kind, as one that is found by a shared name need not be. */
tn_status tn_lookup_match(tn_scope *s, const tn_lookup *table, const tn_lookup_spec *spec);

/* Gives a dense table its empty key, and perhaps its deleted one, unless it has them. It needs them before any use. */
tn_status tn_lookup_reserve(tn_scope *s, tn_lookup *table, tn_list keys);
tn_list tn_lookup_reserved(tn_lookup *table);

/* The values of the keys, which the caller owns; `fallback` is one value, or one for each key. */
tn_tensor *tn_lookup_find(tn_scope *s, tn_lookup *table, const tn_tensor *keys, const tn_tensor *fallback);

tn_status tn_lookup_insert(tn_scope *s, tn_lookup *table, const tn_tensor *keys, const tn_tensor *values);
tn_status tn_lookup_remove(tn_scope *s, tn_lookup *table, const tn_tensor *keys);

/* Replaces all entries, or fails and changes nothing. A static table that is filled takes only the same again. */
tn_status tn_lookup_import(tn_scope *s, tn_lookup *table, const tn_tensor *keys, const tn_tensor *values);

/* Stores the keys and the values, which the caller owns; or fails, and stores NULLs. */
tn_status tn_lookup_export(tn_scope *s, tn_lookup *table, tn_tensor *entries[2]);

size_t tn_lookup_size(tn_lookup *table);

/* False for a static table that has not been filled. */
bool tn_lookup_is_ready(tn_lookup *table);

#endif
