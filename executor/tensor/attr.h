/* Keeping and comparing attrs. */
#ifndef TENON_EXECUTOR_TENSOR_ATTR_H
#define TENON_EXECUTOR_TENSOR_ATTR_H

#include "executor/base/memory.h"
#include <tenon/attr.h>

static inline tn_attr tn_attr_object(const char *name, const void *object) {
  return (tn_attr){.name = name, .kind = TN_ATTR_OBJECT, .count = 1, .as.object = (void *)object};
}

/* The `count` values of an attr as an array, whether or not it is a list. */
static inline const void *tn_attr_values(const tn_attr *attr) { return attr->is_list ? attr->as.items : &attr->as; }

size_t tn_attr_value_size(tn_attr_kind kind);
const char *tn_attr_kind_name(tn_attr_kind kind);

/* Whether an attr is one string, equal to `text`. */
bool tn_attr_is(const tn_attr *attr, const char *text);

/* Refuses an attr with no name, an unknown kind, a bad type or shape, or a tensor that is not concrete. */
tn_status tn_attr_validate(tn_scope *s, const tn_attr *attr);

/* Copies attrs and all that they point to into an arena, which retains their objects. */
tn_status tn_attr_copy(tn_scope *s, tn_arena *arena, const tn_attr *attr, tn_attr *copy);
tn_status tn_attrs_copy(tn_scope *s, tn_arena *arena, tn_attrs attrs, tn_attrs *copy);

/* By name and value; graphs and objects by identity. */
bool tn_attr_equal(const tn_attr *a, const tn_attr *b);
uint64_t tn_attr_hash(const tn_attr *attr);

#endif
