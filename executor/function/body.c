/* Tracing a function's body: symbolic arguments in, the graph's outputs and a pattern for results out. */
#include "executor/function/function.h"
#include "executor/run/trace.h"

typedef struct tracing {
  tn_trace trace;
  const tn_nest *arguments;
  tn_text name; /* of the port being added */
  const uint32_t *next_alias;
  TN_VECTOR(tn_tensor *) inputs;
  bool is_result_keyed;
} tracing;

/* Arguments */

/* An input is a node, so its name keeps to the characters that graph files allow. */
static void write_node_name(tn_text *name, const tn_path *path) {
  tn_path_write(name, path);
  for (size_t i = 0; i < name->length; i++) {
    char c = name->bytes[i];
    if (!(c >= 'a' && c <= 'z') && !(c >= 'A' && c <= 'Z') && !(c >= '0' && c <= '9') && c != '.' && c != '-')
      name->bytes[i] = '_';
  }
}

static tn_tensor *input_for(tn_scope *s, tracing *t, const tn_trace_type *type, const tn_path *path) {
  /* A signature has no aliases: its one trace serves iterators whether or not they are the same. */
  if (type->dtype == TN_RESOURCE && t->next_alias) {
    uint32_t alias = *t->next_alias++;
    if (alias < t->inputs.count) return t->inputs.items[alias];
  }
  t->name.length = 0;
  write_node_name(&t->name, path);
  if (tn_text_status(s, &t->name)) return NULL;
  const char *name = type->label ? type->label->as.text : tn_text_string(&t->name);
  tn_tensor *spec = tn_type_spec(s, type, name);
  tn_tensor *input = spec ? tn_trace_input(&t->trace, name, spec) : NULL;
  tn_release(spec);
  return input && !TN_PUSH(s, &t->inputs, input) ? input : NULL;
}

/* A nest among the arguments, with the type that it is traced for. */
typedef struct typed_nest {
  tracing *t;
  const tn_nest *nest;
  const tn_trace_type *type;
  const tn_path *path;
} typed_nest;

static tn_value symbolic_item(tn_scope *s, size_t index, void *user) {
  const typed_nest *outer = user;
  tn_path path = {outer->path, outer->nest->keys, index};
  tn_value item = outer->nest->items[index];
  const tn_trace_type *type = outer->type->items[index];
  if (tn_value_is_tensor(item)) return tn_retain(input_for(s, outer->t, type, &path));
  if (!((const tn_nest *)item)->tensor_count) return tn_retain(item);
  return tn_nest_generate(s, item, symbolic_item, &(typed_nest){outer->t, item, type, &path});
}

/* Results */

/* Counts the objects among the arguments, until it reaches `object`, or else the one at `place`. */
typedef struct object_search {
  tn_value object;
  int64_t place, passed;
} object_search;

static bool is_sought(tn_value leaf, const tn_path *path, void *user) {
  (void)path;
  object_search *search = user;
  if (tn_value_is_tensor(leaf)) return false;
  if (search->object ? leaf != search->object : search->passed != search->place) {
    search->passed++;
    return false;
  }
  search->object = leaf;
  return true;
}

static void write_output_name(tracing *t, const tn_path *path) {
  t->name.length = 0;
  if (!t->is_result_keyed) tn_text_printf(&t->name, path ? "output_" : "output_0");
  if (path) tn_path_write(&t->name, path);
}

/* An argument that is returned leaves only its place, since the trace must not keep it alive, and may serve others. */
static tn_value note_leaf(tn_scope *s, tn_value leaf, const tn_path *path, void *user) {
  tracing *t = user;
  if (tn_value_is_tensor(leaf)) {
    if (tn_tensor_is_spec(leaf)) return tn_retain(leaf);
    write_output_name(t, path);
    if (tn_text_status(s, &t->name) || tn_trace_output(&t->trace, tn_text_string(&t->name), leaf)) return NULL;
    return tn_retain(leaf);
  }
  object_search search = {.object = leaf};
  if (!tn_value_search(t->arguments, NULL, is_sought, &search)) return tn_retain(leaf);
  tn_nest *place = tn_nest_new(s, TN_NO_VALUE, 0);
  if (!place) return NULL;
  place->as.integer = search.passed;
  place->has_objects = true;
  return place;
}

typedef struct filling {
  tn_tensor *const *next_output;
  const tn_nest *arguments;
} filling;

static tn_value fill_leaf(tn_scope *s, tn_value leaf, const tn_path *path, void *user) {
  (void)s;
  (void)path;
  filling *f = user;
  if (tn_value_is_tensor(leaf)) return tn_retain(tn_tensor_is_spec(leaf) ? leaf : *f->next_output++);
  const tn_nest *nest = leaf;
  if (nest->kind != TN_NO_VALUE) return tn_retain(leaf);
  object_search search = {.place = nest->as.integer};
  tn_value_search(f->arguments, NULL, is_sought, &search);
  return tn_retain(search.object);
}

tn_value tn_traced_result(tn_scope *s, const tn_traced *traced, tn_tensor *const *outputs, const tn_nest *arguments) {
  return tn_value_map(s, traced->result, NULL, fill_leaf, &(filling){outputs, arguments});
}

static tn_status run_body(tracing *t, const tn_function *function, const tn_trace_type *type, tn_value *pattern) {
  tn_scope *s = t->trace.scope;
  const tn_nest *symbolic =
      tn_scope_adopt(s, tn_nest_generate(s, t->arguments, symbolic_item, &(typed_nest){t, t->arguments, type, NULL}));
  if (!symbolic) return tn_failure(s);
  uint64_t serial = s->work->error_serial;
  tn_value result = function->body(s, tn_value_items(symbolic), function->user);
  if (!result && s->work->error_serial != serial) return tn_failure(s);
  if (tn_value_kind_of(result) == TN_NO_VALUE)
    return tn_fail(s, TN_INVALID_ARGUMENT, "the body of '%s' returned %s; for no result, return tn_value_none",
                   function->name->as.text, result ? "something that is no value" : "NULL without an error");
  t->is_result_keyed = tn_value_keys(result).count > 0;
  *pattern = tn_value_map(s, result, NULL, note_leaf, t);
  return *pattern ? TN_OK : tn_failure(s);
}

static tn_status trace(tn_scope *s, const tn_trace_type *type, tn_traced *traced, const tn_occasion *occasion) {
  tracing t = {.arguments = occasion->arguments, .name.context = s->context, .next_alias = type->aliases};
  TN_TRY(tn_trace_begin(s, &t.trace, occasion->function->name->as.text, NULL));
  traced->graph = tn_trace_end(&t.trace, run_body(&t, occasion->function, type, &traced->result));
  tn_text_free(&t.name);
  tn_free(s->context, t.inputs.items);
  if (!traced->graph) return tn_failure(s);
  traced->output_count = traced->graph->outputs.count;
  return TN_OK;
}

/* A name that waits for the next op is meant for the call, not for the first op of the body. */
tn_status tn_function_trace(tn_scope *s, const tn_trace_type *type, tn_traced *traced, void *user) {
  tn_workspace *work = s->work;
  tn_text next_name = work->next_name;
  bool has_next_name = work->has_next_name;
  work->next_name = (tn_text){.context = s->context};
  work->has_next_name = false;
  tn_status status = trace(s, type, traced, user);
  tn_text_free(&work->next_name);
  work->next_name = next_name;
  work->has_next_name = has_next_name;
  return status;
}
