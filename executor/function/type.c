/* Making and comparing trace types. */
#include "executor/function/type.h"
#include "executor/base/sized.h"
#include <string.h>

static void finish_type(tn_object *object) {
  tn_trace_type *type = (tn_trace_type *)object;
  for (size_t i = 0; i < type->count; i++) tn_release(type->items[i]);
  tn_release(type->label);
  tn_release(type->keys);
  tn_release(type->cell);
  if (type->custom && type->custom->destroy) type->custom->destroy(type->custom->user);
}

static const tn_class type_class = {.name = "trace type", .finish = finish_type, .is_value = true};

/* A type with the form, labels, shape and aliases of `like`, and room for `count` items. The counts are those of nests,
 * which fit 31 bits. */
static tn_trace_type *begin_type(tn_scope *s, const tn_trace_type *like, size_t count) {
  size_t item_bytes = count * sizeof *like->items, dim_bytes = (size_t)TN_MAX(like->shape.rank, 0) * sizeof(int64_t);
  size_t alias_bytes = like->alias_count * sizeof *like->aliases;
  tn_trace_type *type = tn_object_new(s, &type_class, sizeof *type + item_bytes + dim_bytes + alias_bytes);
  if (!type) return NULL;
  char *tail = (char *)type->items + item_bytes;
  type->form = like->form;
  type->kind = like->kind;
  type->dtype = like->dtype;
  type->shape = (tn_shape){like->shape.rank, dim_bytes ? memcpy(tail, like->shape.dims, dim_bytes) : NULL};
  type->aliases = alias_bytes ? memcpy(tail + dim_bytes, like->aliases, alias_bytes) : NULL;
  type->alias_count = like->alias_count;
  type->label = tn_retain(like->label);
  type->keys = tn_retain(like->keys);
  type->identity = like->identity;
  return type;
}

static const tn_trace_type *discard(const tn_trace_type *type) {
  tn_release(type);
  return NULL;
}

/* Takes over an item, unless it is NULL. */
static bool add_item(tn_trace_type *type, const tn_trace_type *item) {
  if (item) type->items[type->count++] = item;
  return item != NULL;
}

/* Works out what follows from the items. The hash must come out as tn_nest_summarize makes it. */
static const tn_trace_type *end_type(tn_trace_type *type) {
  switch (type->form) {
  case TN_TYPE_TENSOR:
    type->hash = tn_tensor_type_hash(type->dtype, type->shape);
    type->is_general = type->label || !tn_shape_is_known(type->shape);
    break;
  case TN_TYPE_PLAIN: type->hash = type->label->hash; break;
  case TN_TYPE_NEST: type->hash = tn_label_hash(type->kind, type->label, type->keys); break;
  default: type->hash = tn_hash_mix(type->hash, (uintptr_t)type->identity);
  }
  type->size = 1;
  for (size_t i = 0; i < type->count; i++) {
    const tn_trace_type *item = type->items[i];
    type->hash = tn_hash_mix(type->hash, item->hash);
    type->is_general |= item->is_general;
    type->has_objects |= item->has_objects;
    type->depth = TN_MAX(type->depth, item->depth + 1);
    type->size += item->size;
  }
  return type;
}

/* The user's functions */

typedef tn_status (*question)(tn_scope *s, void *user, void *other, bool *answer);

/* After one of the user's functions has run in `child`, which is left. */
static tn_status answered(tn_scope *s, tn_scope *child, tn_status status, uint64_t serial, const tn_nest *kind) {
  tn_scope_leave(child);
  return status ? tn_fail_unexplained(s, status, serial, kind->as.text) : TN_OK;
}

static tn_status ask(tn_scope *s, const tn_nest *kind, question asked, void *user, void *other, bool *answer) {
  *answer = false;
  if (!asked) return TN_OK;
  tn_scope *child = tn_scope_enter(s);
  if (!child) return tn_failure(s);
  uint64_t serial = s->work->error_serial;
  return answered(s, child, asked(child, user, other, answer), serial, kind);
}

static tn_status hash_object(tn_scope *s, const tn_nest *object, uint64_t *hash) {
  const tn_cell *cell = object->as.cell;
  if (!cell->def.hash) {
    *hash = (uintptr_t)cell->user;
    if (!cell->def.equal) return TN_OK;
    return tn_fail(s, TN_INVALID_ARGUMENT,
                   "a '%s' cannot be hashed: its tn_object_def has `equal`, so it needs `hash` or `trace_type` too",
                   object->name->as.text);
  }
  tn_scope *child = tn_scope_enter(s);
  if (!child) return tn_failure(s);
  uint64_t serial = s->work->error_serial;
  if (!answered(s, child, cell->def.hash(child, cell->user, hash), serial, object->name)) return TN_OK;
  return tn_fail_within(s, "a '%s' cannot be hashed", object->name->as.text);
}

/* Types hold types by way of objects, which no limit on nests has seen. */
static tn_status check_supplied(tn_scope *s, const tn_trace_type *type, const tn_nest *kind) {
  const tn_context_options *limits = &s->context->options;
  if (!tn_object_as(type, &type_class))
    return tn_fail(s, TN_INVALID_ARGUMENT, "a '%s' gave something that is no trace type", kind->as.text);
  if (type->depth <= limits->max_nesting && type->size <= limits->max_nodes) return TN_OK;
  return tn_fail(s, TN_LIMIT_EXCEEDED, "the trace type of a '%s' is over max_nesting (%d) or max_nodes (%zu)",
                 kind->as.text, limits->max_nesting, limits->max_nodes);
}

static const tn_trace_type *supplied_by(tn_scope *s, const tn_nest *object) {
  tn_scope *child = tn_scope_enter(s);
  if (!child) return NULL;
  uint64_t serial = s->work->error_serial;
  const tn_trace_type *type = tn_retain(object->as.cell->def.trace_type(child, object->as.cell->user));
  tn_status status = type ? check_supplied(s, type, object->name) : tn_failure(s);
  return answered(s, child, status, serial, object->name) ? discard(type) : type;
}

/* The types of values */

static const tn_trace_type *type_of_object(tn_scope *s, const tn_nest *object) {
  tn_cell *cell = object->as.cell;
  tn_type_form form = cell->def.trace_type ? TN_TYPE_SUPPLIED : TN_TYPE_OBJECT;
  tn_trace_type *type =
      begin_type(s, &(tn_trace_type){.form = form, .label = object->name, .identity = cell->identity}, 1);
  if (!type) return NULL;
  if (form == TN_TYPE_SUPPLIED) return add_item(type, supplied_by(s, object)) ? end_type(type) : discard(type);
  type->cell = tn_retain(cell);
  type->has_objects = true;
  return hash_object(s, object, &type->hash) ? discard(type) : end_type(type);
}

static const char *spec_name(const tn_tensor *tensor) {
  const char *name = tn_tensor_is_spec(tensor) ? tn_spec_tail_of(tensor)->name : NULL;
  return name && *name ? name : NULL;
}

/* The name of what a resource holds is no part of its type. */
static const tn_trace_type *type_of_tensor(tn_scope *s, const tn_tensor *tensor, bool varies, bool is_content) {
  int64_t dims[TN_MAX_RANK];
  tn_trace_type like = {.form = TN_TYPE_TENSOR, .dtype = tensor->dtype, .shape = tn_typed_shape(tensor, varies, dims)};
  const tn_tensor *content = tn_typed_content(tensor, is_content);
  const char *name = is_content ? NULL : spec_name(tensor);
  tn_trace_type *type = begin_type(s, &like, content != NULL);
  if (!type) return NULL;
  if (name) {
    type->label = tn_nest_string(s, name);
    if (!type->label) return discard(type);
  }
  if (content && !add_item(type, type_of_tensor(s, content, false, true))) return discard(type);
  return end_type(type);
}

typedef struct typing {
  const tn_leaves *leaves; /* NULL except for a whole value */
  const tn_path *path;
  bool is_arguments;
} typing;

static const tn_trace_type *type_of_nest(tn_scope *s, const tn_nest *nest, typing at) {
  if (nest->kind == TN_VALUE_OBJECT) {
    const tn_trace_type *type = type_of_object(s, nest);
    if (!type && at.is_arguments) tn_fail_at(s, at.path);
    return type;
  }
  bool is_plain = tn_kind_is_plain(nest->kind);
  tn_trace_type like = {.form = is_plain ? TN_TYPE_PLAIN : TN_TYPE_NEST,
                        .kind = nest->kind,
                        .label = is_plain ? nest : nest->name,
                        .keys = nest->keys,
                        .aliases = at.leaves ? at.leaves->aliases : NULL,
                        .alias_count = at.leaves ? at.leaves->alias_count : 0};
  tn_trace_type *type = begin_type(s, &like, nest->count);
  if (!type) return NULL;
  for (size_t i = 0; i < nest->count; i++) {
    tn_value item = nest->items[i];
    typing inside = {NULL, &(tn_path){at.path, nest->keys, i}, at.is_arguments};
    if (!add_item(type, tn_value_is_tensor(item) ? type_of_tensor(s, item, i < nest->as.varying, false)
                                                 : type_of_nest(s, item, inside)))
      return discard(type);
  }
  return end_type(type);
}

const tn_trace_type *tn_type_of_nest(tn_scope *s, const tn_nest *nest, const tn_leaves *leaves, bool is_arguments) {
  return type_of_nest(s, nest, (typing){leaves, NULL, is_arguments});
}

static const tn_trace_type *type_of_value(tn_scope *s, tn_value value) {
  if (tn_value_is_tensor(value)) return type_of_tensor(s, value, false, false);
  const tn_nest *nest = tn_object_as(value, &tn_nest_class);
  if (!nest) {
    tn_fail(s, TN_INVALID_ARGUMENT, "a %s is no value, so it has no trace type",
            ((const tn_object *)value)->type->name);
    return NULL;
  }
  if (!nest->has_resources) return tn_type_of_nest(s, nest, NULL, false);
  char *mark = s->work->temporary.next;
  tn_leaves leaves;
  const tn_trace_type *type =
      tn_leaves_gather(s, nest, true, &leaves) ? NULL : tn_type_of_nest(s, nest, &leaves, false);
  tn_arena_rewind(s->context, &s->work->temporary, mark);
  return type;
}

const tn_trace_type *tn_trace_type_of(tn_scope *s, tn_value value) {
  if (s && value) return tn_scope_adopt(s, (void *)type_of_value(s, value));
  tn_fail_null(s, "the value");
  return NULL;
}

static tn_trace_type *begin_custom(tn_scope *s, const tn_trace_type_def *def) {
  tn_trace_type_def copy;
  if (!s || !def) {
    tn_fail_null(s, "the tn_trace_type_def");
    return NULL;
  }
  if (TN_STRUCT_READ(s, tn_trace_type_def, &copy, def)) return NULL;
  if (!copy.equal) {
    tn_fail(s, TN_INVALID_ARGUMENT, "a tn_trace_type_def needs `equal`");
    return NULL;
  }
  tn_trace_type *type = tn_object_new(s, &type_class, sizeof *type + sizeof(tn_custom_type));
  if (!type) return NULL;
  type->form = TN_TYPE_CUSTOM;
  type->identity = def;
  type->is_general = copy.is_subtype_of != NULL;
  type->custom = (tn_custom_type *)type->items;
  type->custom->def = copy;
  type->label = tn_nest_string(s, copy.name ? copy.name : "type");
  if (type->label) return type;
  tn_release(type);
  return NULL;
}

const tn_trace_type *tn_trace_type_new(tn_scope *s, const tn_trace_type_def *def, uint64_t hash, void *user,
                                       tn_destructor destroy) {
  tn_trace_type *type = begin_custom(s, def);
  if (!type) {
    if (destroy) destroy(user);
    return NULL;
  }
  type->hash = hash;
  type->custom->user = user;
  type->custom->destroy = destroy;
  return tn_scope_adopt(s, (void *)end_type(type));
}

tn_tensor *tn_type_spec(tn_scope *s, const tn_trace_type *type, const char *name) {
  tn_tensor *content = type->count ? tn_type_spec(s, type->items[0], name) : NULL;
  tn_tensor *spec = content || !type->count ? tn_spec_new(s, type->dtype, type->shape, name, content) : NULL;
  tn_release(content);
  return spec;
}

/* Matching values against a type */

static bool has_aliases(const tn_trace_type *type, const uint32_t *aliases, size_t count) {
  return type->alias_count == count && (!count || memcmp(type->aliases, aliases, count * sizeof *aliases) == 0);
}

static bool same_key(const tn_nest *a, const tn_nest *b) { return a == b || tn_key_compare(a, b) == 0; }

static bool describes_tensor(const tn_trace_type *type, const tn_tensor *tensor, bool varies, bool is_content) {
  int64_t dims[TN_MAX_RANK];
  if (type->form != TN_TYPE_TENSOR || type->dtype != tensor->dtype ||
      !tn_shape_equal(type->shape, varies ? tn_typed_shape(tensor, true, dims) : tensor->shape))
    return false;
  const char *name = is_content ? NULL : spec_name(tensor);
  if (name && type->label ? strcmp(name, type->label->as.text) != 0 : name || type->label) return false;
  const tn_tensor *content = tn_typed_content(tensor, is_content);
  return content ? type->count && describes_tensor(type->items[0], content, false, true) : !type->count;
}

static bool describes_nest(const tn_trace_type *type, const tn_nest *nest) {
  if (type->kind != nest->kind || type->count != nest->count) return false;
  if (type->form == TN_TYPE_PLAIN) return same_key(type->label, nest);
  if (!same_key(type->label, nest->name) || !same_key(type->keys, nest->keys)) return false;
  for (size_t i = 0; i < nest->count; i++) {
    tn_value item = nest->items[i];
    if (!(tn_value_is_tensor(item) ? describes_tensor(type->items[i], item, i < nest->as.varying, false)
                                   : describes_nest(type->items[i], item)))
      return false;
  }
  return true;
}

bool tn_type_describes(const tn_trace_type *type, const tn_nest *nest, const tn_leaves *leaves) {
  return type->hash == nest->hash && has_aliases(type, leaves->aliases, leaves->alias_count) &&
         describes_nest(type, nest);
}

/* Relations between types */

bool tn_type_same_outline(const tn_trace_type *a, const tn_trace_type *b) {
  return a->form == b->form && a->kind == b->kind && a->dtype == b->dtype && a->count == b->count &&
         a->identity == b->identity && same_key(a->keys, b->keys) &&
         (a->form == TN_TYPE_TENSOR || a->identity || same_key(a->label, b->label));
}

static tn_status compare_objects(tn_scope *s, const tn_trace_type *a, const tn_trace_type *b, bool *is_equal) {
  tn_status status = TN_OK;
  if (!tn_cell_pin(a->cell)) return status;
  if (tn_cell_pin(b->cell)) {
    *is_equal = a->cell->user == b->cell->user;
    if (!*is_equal) status = ask(s, a->label, a->cell->def.equal, a->cell->user, b->cell->user, is_equal);
    tn_cell_unpin(b->cell);
  }
  tn_cell_unpin(a->cell);
  return status;
}

static tn_status compare_custom(tn_scope *s, const tn_trace_type *type, const tn_trace_type *other, bool allows_subtype,
                                bool *answer) {
  const tn_custom_type *custom = type->custom;
  TN_TRY(ask(s, type->label, custom->def.equal, custom->user, other->custom->user, answer));
  if (*answer || !allows_subtype) return TN_OK;
  return ask(s, type->label, custom->def.is_subtype_of, custom->user, other->custom->user, answer);
}

/* A trace for a named spec serves tensors, which have no name; so a tensor's type is a subtype of a named spec's. */
static bool tensor_fits(const tn_trace_type *type, const tn_trace_type *other, bool allows_subtype) {
  if (!allows_subtype) return tn_shape_equal(type->shape, other->shape) && same_key(type->label, other->label);
  return tn_shape_covers(other->shape, type->shape) && (!type->label || same_key(type->label, other->label));
}

tn_status tn_type_compare(tn_scope *s, const tn_trace_type *type, const tn_trace_type *other, bool allows_subtype,
                          bool *answer) {
  *answer = false;
  if (!tn_type_same_outline(type, other) || !has_aliases(type, other->aliases, other->alias_count)) return TN_OK;
  if (type->form == TN_TYPE_OBJECT) return compare_objects(s, type, other, answer);
  if (type->form == TN_TYPE_CUSTOM) return compare_custom(s, type, other, allows_subtype, answer);
  *answer = type->form != TN_TYPE_TENSOR || tensor_fits(type, other, allows_subtype);
  for (size_t i = 0; *answer && i < type->count; i++)
    TN_TRY(tn_type_compare(s, type->items[i], other->items[i], allows_subtype, answer));
  return TN_OK;
}

static tn_status join_custom(tn_scope *s, const tn_trace_type *a, const tn_trace_type *b,
                             const tn_trace_type **joined) {
  tn_scope *child = tn_scope_enter(s);
  if (!child) return tn_failure(s);
  uint64_t serial = s->work->error_serial;
  const tn_trace_type *given = NULL;
  tn_status status = a->custom->def.supertype(child, a->custom->user, b->custom->user, &given);
  if (!status && given) status = check_supplied(s, given, a->label);
  if (!status && given) *joined = tn_retain(given);
  if (!status && !given && s->work->error_serial != serial) status = tn_failure(s);
  return answered(s, child, status, serial, a->label);
}

/* For types that only the user's code can tell apart. */
static tn_status join_opaque(tn_scope *s, const tn_trace_type *a, const tn_trace_type *b,
                             const tn_trace_type **joined) {
  bool a_fits = false, b_fits = false;
  TN_TRY(tn_type_compare(s, a, b, true, &a_fits));
  if (!a_fits && a->is_general) TN_TRY(tn_type_compare(s, b, a, true, &b_fits));
  if (a_fits || b_fits)
    *joined = tn_retain(a_fits ? b : a);
  else if (a->custom && a->custom->def.supertype)
    return join_custom(s, a, b, joined);
  return TN_OK;
}

/* Apart from tn_type_join, so that the dimensions are not on the stack at each level of a nest. */
__attribute__((noinline)) static tn_trace_type *begin_joined(tn_scope *s, const tn_trace_type *a,
                                                             const tn_trace_type *b) {
  int64_t dims[TN_MAX_RANK];
  tn_trace_type like = {.form = a->form,
                        .kind = a->kind,
                        .dtype = a->dtype,
                        .shape = tn_shape_relax(a->shape, b->shape, dims),
                        .label = a->label ? a->label : b->label,
                        .keys = a->keys,
                        .identity = a->identity,
                        .aliases = a->aliases,
                        .alias_count = a->alias_count};
  return begin_type(s, &like, a->count);
}

tn_status tn_type_join(tn_scope *s, const tn_trace_type *a, const tn_trace_type *b, const tn_trace_type **joined) {
  *joined = NULL;
  if (!tn_type_same_outline(a, b) || !has_aliases(a, b->aliases, b->alias_count)) return TN_OK;
  if (a->form == TN_TYPE_OBJECT || a->form == TN_TYPE_CUSTOM) return join_opaque(s, a, b, joined);
  if (a->form == TN_TYPE_TENSOR && a->label && b->label && !same_key(a->label, b->label)) return TN_OK;
  tn_trace_type *type = begin_joined(s, a, b);
  if (!type) return tn_failure(s);
  for (size_t i = 0; i < a->count; i++) {
    const tn_trace_type *item;
    tn_status status = tn_type_join(s, a->items[i], b->items[i], &item);
    if (add_item(type, item)) continue;
    tn_release(type);
    return status;
  }
  *joined = end_type(type);
  return TN_OK;
}

bool tn_type_is_dead(const tn_trace_type *type) {
  if (type->cell) return atomic_load(&type->cell->pins) == 0;
  for (size_t i = 0; type->has_objects && i < type->count; i++)
    if (tn_type_is_dead(type->items[i])) return true;
  return false;
}

uint64_t tn_trace_type_hash(const tn_trace_type *type) { return type ? type->hash : 0; }

static tn_status compare_given(tn_scope *s, const tn_trace_type *a, const tn_trace_type *b, bool allows_subtype,
                               bool *answer) {
  if (answer) *answer = false;
  if (!s || !a || !b || !answer) return tn_fail_null(s, "a trace type, or the place for the answer,");
  tn_status status = tn_type_compare(s, a, b, allows_subtype, answer);
  if (status) *answer = false;
  return status;
}

tn_status tn_trace_type_equal(tn_scope *s, const tn_trace_type *a, const tn_trace_type *b, bool *is_equal) {
  return compare_given(s, a, b, false, is_equal);
}

tn_status tn_trace_type_is_subtype_of(tn_scope *s, const tn_trace_type *type, const tn_trace_type *other,
                                      bool *is_subtype) {
  return compare_given(s, type, other, true, is_subtype);
}

tn_status tn_trace_type_supertype(tn_scope *s, const tn_trace_type *a, const tn_trace_type *b,
                                  const tn_trace_type **supertype) {
  if (supertype) *supertype = NULL;
  if (!s || !a || !b || !supertype) return tn_fail_null(s, "a trace type, or the place for the supertype,");
  const tn_trace_type *joined;
  TN_TRY(tn_type_join(s, a, b, &joined));
  if (!joined) return TN_OK;
  *supertype = tn_scope_adopt(s, (void *)joined);
  return *supertype ? TN_OK : tn_failure(s);
}
