/* Walking nests: their paths, their tensors, and copies with other leaves. */
#include "executor/base/invariant.h"
#include "executor/function/value.h"
#include <inttypes.h>
#include <string.h>

const char *tn_kind_phrase(tn_value_kind kind) {
  static const char *const phrases[] = {
      [TN_NO_VALUE] = "no value",      [TN_VALUE_TENSOR] = "a tensor", [TN_VALUE_NONE] = "none",
      [TN_VALUE_BOOL] = "a bool",      [TN_VALUE_INT] = "an int",      [TN_VALUE_FLOAT] = "a float",
      [TN_VALUE_STRING] = "a string",  [TN_VALUE_TUPLE] = "a tuple",   [TN_VALUE_LIST] = "a list",
      [TN_VALUE_DICT] = "a dict",      [TN_VALUE_RECORD] = "a record", [TN_VALUE_COMPOSITE] = "a composite",
      [TN_VALUE_OBJECT] = "an object",
  };
  return phrases[kind];
}

/* As few digits as tell the number from its neighbours, and a point, which tells it from an int. */
static void write_float(tn_text *text, double value) {
  size_t start = text->length;
  tn_text_printf(text, "%.15g", value);
  if (text->failed) return;
  if (tn_parse_double(text->context, tn_text_string(text) + start, NULL) != value) {
    text->length = start;
    tn_text_printf(text, "%.17g", value);
  }
  if (!text->failed && !strpbrk(tn_text_string(text) + start, ".en")) tn_text_printf(text, ".0");
}

void tn_key_write(tn_text *text, const tn_nest *key) {
  switch (key->kind) {
  case TN_VALUE_NONE: tn_text_printf(text, "none"); break;
  case TN_VALUE_BOOL: tn_text_printf(text, "%s", key->as.integer ? "true" : "false"); break;
  case TN_VALUE_INT: tn_text_printf(text, "%" PRId64, key->as.integer); break;
  case TN_VALUE_FLOAT: write_float(text, key->as.real); break;
  case TN_VALUE_STRING: tn_text_printf(text, "'%s'", key->as.text); break;
  default:
    tn_text_printf(text, "(");
    for (size_t i = 0; i < key->count; i++) {
      if (i) tn_text_printf(text, ", ");
      tn_key_write(text, key->items[i]);
    }
    tn_text_printf(text, ")");
  }
}

void tn_path_write(tn_text *text, const tn_path *path) {
  if (path->parent) {
    tn_path_write(text, path->parent);
    tn_text_printf(text, ".");
  }
  const tn_nest *key = path->keys ? path->keys->items[path->index] : NULL;
  if (!key)
    tn_text_printf(text, "%zu", path->index);
  else if (key->kind == TN_VALUE_STRING)
    tn_text_printf(text, "%s", key->as.text);
  else
    tn_key_write(text, key);
}

tn_status tn_fail_at(tn_scope *s, const tn_path *path) {
  if (!path) return tn_failure(s);
  tn_text text = {.context = s->context};
  tn_path_write(&text, path);
  if (!text.failed) tn_fail_within(s, "argument '%s'", tn_text_string(&text));
  tn_text_free(&text);
  return tn_failure(s);
}

typedef struct gatherer {
  tn_leaves leaves;
  uint32_t *slots; /* an open hash table of the resources so far: their index plus one */
  size_t mask;
} gatherer;

/* What tells resources apart: the object of a concrete one, and the edge of a symbolic one. */
typedef struct identity {
  const void *object;
  uint64_t edge;
} identity;

static identity identity_of(const tn_tensor *resource) {
  if (resource->data && resource->count == 1) return (identity){*(void *const *)resource->data, 0};
  if (!resource->is_symbolic) return (identity){resource, 0};
  tn_edge edge = tn_spec_tail_of(resource)->edge;
  return (identity){resource->owner, (uint64_t)edge.output << 32 | edge.node};
}

static void gather_resource(gatherer *g, tn_tensor *resource) {
  tn_leaves *leaves = &g->leaves;
  TN_ASSERT(leaves->alias_count <= g->mask / 2); /* the table is at most half full, so the search ends */
  identity wanted = identity_of(resource);
  size_t slot = tn_hash_mix((uintptr_t)wanted.object, wanted.edge) & g->mask;
  for (; g->slots[slot]; slot = (slot + 1) & g->mask) {
    identity other = identity_of(leaves->items[g->slots[slot] - 1]);
    if (other.object == wanted.object && other.edge == wanted.edge) break;
  }
  if (!g->slots[slot]) {
    leaves->items[leaves->count++] = resource;
    g->slots[slot] = (uint32_t)leaves->count;
  }
  leaves->aliases[leaves->alias_count++] = g->slots[slot] - 1;
}

static void gather(gatherer *g, const tn_nest *nest) {
  for (size_t i = 0; i < nest->count; i++) {
    tn_tensor *tensor = (tn_tensor *)nest->items[i];
    if (!tn_value_is_tensor(tensor))
      gather(g, nest->items[i]);
    else if (g->slots && tensor->dtype == TN_RESOURCE)
      gather_resource(g, tensor);
    else
      g->leaves.items[g->leaves.count++] = tensor;
  }
}

tn_status tn_leaves_gather(tn_scope *s, const tn_nest *nest, bool merges_aliases, tn_leaves *leaves) {
  tn_arena *arena = &s->work->temporary;
  gatherer g = {.leaves.items = tn_arena_allocate(s, arena, nest->tensor_count, sizeof(tn_tensor *))};
  if (!g.leaves.items) return tn_failure(s);
  if (merges_aliases && nest->has_resources) {
    size_t capacity = 4;
    while (capacity < 2 * nest->tensor_count) capacity *= 2;
    g.mask = capacity - 1;
    g.slots = tn_arena_zeroed(s, arena, capacity + nest->tensor_count, sizeof *g.slots);
    if (!g.slots) return tn_failure(s);
    g.leaves.aliases = g.slots + capacity;
  }
  gather(&g, nest);
  TN_ASSERT(g.leaves.count <= nest->tensor_count); /* fewer where a resource came twice */
  *leaves = g.leaves;
  return TN_OK;
}

static bool is_leaf(tn_value value) {
  return tn_value_is_tensor(value) || (((const tn_nest *)value)->has_objects && !((const tn_nest *)value)->count);
}

static bool has_leaves(const tn_nest *nest) { return nest->tensor_count || nest->has_objects; }

typedef struct mapping {
  const tn_nest *nest;
  const tn_path *path;
  tn_leaf_mapper replace;
  void *user;
} mapping;

static tn_value map_item(tn_scope *s, size_t index, void *user) {
  const mapping *m = user;
  return tn_value_map(s, m->nest->items[index], &(tn_path){m->path, m->nest->keys, index}, m->replace, m->user);
}

tn_value tn_value_map(tn_scope *s, tn_value value, const tn_path *path, tn_leaf_mapper replace, void *user) {
  if (is_leaf(value)) return replace(s, value, path, user);
  if (!has_leaves(value)) return tn_retain(value);
  return tn_nest_generate(s, value, map_item, &(mapping){value, path, replace, user});
}

bool tn_value_search(tn_value value, const tn_path *path, tn_leaf_visitor visit, void *user) {
  if (is_leaf(value)) return visit(value, path, user);
  const tn_nest *nest = value;
  for (size_t i = 0; i < nest->count; i++)
    if (tn_value_search(nest->items[i], &(tn_path){path, nest->keys, i}, visit, user)) return true;
  return false;
}
