/* Making and calling functions. A call takes the first of three roads that is open:
 *   1. plain tensors that fit the entry which this thread used last: no lock, no atomic write, no allocation;
 *   2. arguments without objects, whose hash finds an entry that describes them: no type is built;
 *   3. their type is built, and the cache finds a trace that serves it or has one made. */
#include "executor/function/function.h"
#include "executor/base/sized.h"
#include "executor/run/trace.h"

enum { DEFAULT_MAX_TRACES = 1024, FEW_PARAMETERS = 8 };

static void finish_function(tn_object *object) {
  tn_function *function = (tn_function *)object;
  tn_cache_close(object->context, &function->cache);
  tn_release(function->signature_type);
  tn_release(function->signature);
  tn_release(function->defaults);
  tn_release(function->parameters);
  tn_release(function->name);
  if (function->destroy) function->destroy(function->user);
}

static const tn_class function_class = {.name = "function", .finish = finish_function};

static tn_nest arguments_of(const tn_function *function, const tn_value *items) {
  const tn_nest *parameters = function->parameters;
  return (tn_nest){.kind = TN_VALUE_TUPLE, .keys = parameters, .count = parameters->count, .items = items};
}

static const char *parameter_name(const tn_function *function, size_t index) {
  return ((const tn_nest *)function->parameters->items[index])->as.text;
}

static tn_status set_signature(tn_scope *s, tn_function *function, tn_values specs) {
  tn_nest like = arguments_of(function, NULL);
  if (specs.count != like.count)
    return tn_fail(s, TN_INVALID_ARGUMENT, "the signature has %zu entries for %zu parameters", specs.count, like.count);
  function->signature = tn_nest_like(s, &like, specs.items);
  if (!function->signature) return tn_failure(s);
  TN_TRY(tn_signature_check(s, function->signature));
  function->signature_type = tn_type_of_nest(s, function->signature, NULL, true);
  return function->signature_type ? TN_OK : tn_failure(s);
}

static tn_status set_up(tn_scope *s, tn_function *function, const char *name, tn_names parameters,
                        const tn_function_options *given) {
  tn_function_options options = {0};
  if (given) TN_TRY(TN_STRUCT_READ(s, tn_function_options, &options, given));
  function->name = tn_nest_string(s, name);
  if (!function->name) return tn_failure(s);
  function->cache.name = function->name->as.text;
  function->cache.relax_after = options.relax_after;
  if (options.max_traces) function->cache.limit = options.max_traces;
  function->parameters = tn_nest_names(s, parameters, "parameter");
  if (!function->parameters) return tn_failure(s);
  if (options.defaults.count > parameters.count)
    return tn_fail(s, TN_INVALID_ARGUMENT, "there are %zu defaults for %zu parameters", options.defaults.count,
                   parameters.count);
  tn_nest like = {.kind = TN_VALUE_TUPLE, .count = options.defaults.count};
  function->defaults = tn_nest_like(s, &like, options.defaults.items);
  if (!function->defaults) return tn_failure(s);
  return options.signature.count ? set_signature(s, function, options.signature) : TN_OK;
}

tn_function *tn_function_new(tn_scope *s, const char *name, tn_names parameters, tn_function_body body,
                             const tn_function_options *options, void *user, tn_destructor destroy) {
  tn_function *function = NULL;
  if (s && name && body)
    function = tn_object_new(s, &function_class, sizeof *function);
  else
    tn_fail_null(s, name ? "the function's body" : "the function's name");
  if (!function) {
    if (destroy) destroy(user);
    return NULL;
  }
  function->body = body;
  function->user = user;
  function->destroy = destroy;
  tn_cache_open(s, &function->cache, DEFAULT_MAX_TRACES);
  if (set_up(s, function, name, parameters, options) == TN_OK) return tn_scope_adopt(s, function);
  tn_fail_within(s, "function '%s'", name);
  tn_release(function);
  return NULL;
}

/* Binding arguments to parameters */

/* For a fault in the arguments: says which function they were for. Returns the code. */
static tn_status fail_in(tn_scope *s, const tn_function *function) {
  return tn_fail_within(s, "function '%s'", function->name->as.text);
}

__attribute__((cold, noinline)) static tn_status fail_unknown(tn_scope *s, const tn_function *function,
                                                              const char *name) {
  tn_text names = {.context = s->context};
  tn_key_write(&names, function->parameters);
  tn_fail(s, TN_INVALID_ARGUMENT, "there is no parameter '%s'; the parameters are %s", name, tn_text_string(&names));
  tn_text_free(&names);
  return fail_in(s, function);
}

static tn_status fail_argument(tn_scope *s, const tn_function *function, size_t index, const char *fault) {
  tn_fail(s, TN_INVALID_ARGUMENT, "argument '%s' %s", parameter_name(function, index), fault);
  return fail_in(s, function);
}

/* Names are short, so a call of strcmp would cost more than the loop. */
static bool same_name(const char *a, const char *b) {
  for (; *a == *b; a++, b++)
    if (!*a) return true;
  return false;
}

static tn_status check_given(tn_scope *s, const tn_function *function, tn_values arguments, tn_names names) {
  if ((arguments.count && !arguments.items) || (names.count && !names.items))
    return tn_fail_null(s, "the array of arguments or of their names");
  for (size_t i = 0; i < arguments.count; i++)
    if (!arguments.items[i]) return tn_fail_null(s, "an argument");
  if (names.count > arguments.count)
    tn_fail(s, TN_INVALID_ARGUMENT, "there are %zu names for %zu arguments", names.count, arguments.count);
  else if (arguments.count - names.count > function->parameters->count)
    tn_fail(s, TN_INVALID_ARGUMENT, "%zu arguments are given by position, but there are %zu parameters",
            arguments.count - names.count, function->parameters->count);
  else
    return TN_OK;
  return fail_in(s, function);
}

/* Stores an argument for each parameter. */
static tn_status bind(tn_scope *s, const tn_function *function, tn_values arguments, tn_names names, tn_value *bound) {
  TN_TRY(check_given(s, function, arguments, names));
  size_t count = function->parameters->count, positional = arguments.count - names.count;
  for (size_t i = 0; i < count; i++) bound[i] = i < positional ? arguments.items[i] : NULL;
  for (size_t i = 0; i < names.count; i++) {
    if (!names.items[i]) return tn_fail_null(s, "the name of an argument");
    size_t index = 0;
    while (index < count && !same_name(names.items[i], parameter_name(function, index))) index++;
    if (index == count) return fail_unknown(s, function, names.items[i]);
    if (bound[index]) return fail_argument(s, function, index, "is given twice");
    bound[index] = arguments.items[positional + i];
  }
  if (arguments.count == count) return TN_OK;
  size_t required = count - function->defaults->count;
  for (size_t i = positional; i < count; i++) {
    if (!bound[i] && i < required) return fail_argument(s, function, i, "is missing");
    if (!bound[i]) bound[i] = function->defaults->items[i - required];
  }
  return TN_OK;
}

/* Finding the trace */

/* One call, or one request for a graph. What is not borrowed is in the temporary arena, or the scope's. */
typedef struct invocation {
  tn_function *function;
  tn_nest given;
  const tn_nest *arguments; /* `given`, or what the signature made of it */
  tn_leaves leaves;
} invocation;

static tn_status prepare(tn_scope *s, invocation *call, tn_values arguments, tn_names names) {
  const tn_function *function = call->function;
  tn_value *bound = tn_arena_allocate(s, &s->work->temporary, function->parameters->count, sizeof *bound);
  if (!bound) return tn_failure(s);
  TN_TRY(bind(s, function, arguments, names, bound));
  call->given = arguments_of(function, bound);
  call->arguments = &call->given;
  if (tn_nest_summarize(s, &call->given)) return fail_in(s, function);
  if (function->signature && !tn_signature_fits(function->signature, &call->given)) {
    const tn_nest *converted = tn_signature_convert(s, function->signature, &call->given);
    call->arguments = tn_scope_adopt(s, (void *)converted);
    if (!call->arguments) return fail_in(s, function);
  }
  return tn_leaves_gather(s, call->arguments, !function->signature, &call->leaves);
}

static bool fails_for_no_value(tn_value leaf, const tn_path *path, void *user) {
  tn_scope *s = user;
  const tn_tensor *tensor = tn_value_as_tensor(leaf);
  if (!tensor || tensor->data || (tensor->is_symbolic && s->trace)) return false;
  if (tensor->is_symbolic)
    tn_fail(s, TN_INVALID_ARGUMENT, "the symbolic tensor '%s' is used outside its trace, that of '%s'",
            tn_tensor_name(tensor), tn_graph_name((const tn_graph *)tensor->owner));
  else
    tn_fail(s, TN_INVALID_ARGUMENT, "a spec has no value to call with; tn_function_graph takes specs");
  tn_fail_at(s, path);
  return true;
}

static tn_status require_values(tn_scope *s, const invocation *call) {
  for (size_t i = 0; i < call->leaves.count; i++) {
    if (call->leaves.items[i]->data) continue;
    return tn_value_search(call->arguments, NULL, fails_for_no_value, s) ? fail_in(s, call->function) : TN_OK;
  }
  return TN_OK;
}

/* Asks the cache, by the second road or else the third. The caller owns the entry. */
static tn_entry *obtain(tn_scope *s, const invocation *call, bool is_exact) {
  tn_function *function = call->function;
  if (function->signature)
    return tn_cache_obtain(s, &function->cache, function->signature_type, true, tn_function_trace,
                           &(tn_occasion){function, function->signature});
  if (!call->arguments->has_objects) {
    tn_entry *found = tn_cache_find(&function->cache, call->arguments, &call->leaves);
    if (found && !(is_exact && found->is_shortcut)) return found;
    tn_release(found);
  }
  const tn_trace_type *type = tn_type_of_nest(s, call->arguments, &call->leaves, true);
  if (!type) {
    fail_in(s, function);
    return NULL;
  }
  tn_entry *entry = tn_cache_obtain(s, &function->cache, type, is_exact, tn_function_trace,
                                    &(tn_occasion){function, call->arguments});
  tn_release(type);
  return entry;
}

/* Where this thread keeps the entry that it last used for the function, or for another that shares the place. */
static inline tn_entry **recent_place(const tn_scope *s, const tn_function *function) {
  return &s->work->recent_traces[function->cache.place];
}

static inline bool is_entry_of(const tn_entry *entry, const tn_function *function) {
  return entry && atomic_load_explicit(&entry->cache_id, memory_order_relaxed) == function->cache.id;
}

/* An entry is taken out of its place while it runs, since the graph may call back in and put another there. */
static inline void put_back(tn_entry **place, tn_entry *entry) {
  tn_entry *other = *place;
  *place = entry;
  tn_entry_touch(entry);
  if (TN_UNLIKELY(other)) tn_release(other);
}

/* The caller owns the entry. */
static tn_entry *find_entry(tn_scope *s, const invocation *call) {
  tn_function *function = call->function;
  tn_entry **place = recent_place(s, function), *entry = *place;
  if (call->arguments->has_objects || !is_entry_of(entry, function) ||
      !(function->signature || tn_type_describes(entry->type, call->arguments, &call->leaves)))
    return obtain(s, call, false);
  *place = NULL;
  return entry;
}

/* Calling */

static inline bool returns_tensor(const tn_traced *traced) {
  return traced->output_count && tn_value_is_tensor(traced->result);
}

static tn_value run(tn_scope *s, const tn_traced *traced, tn_list inputs, const tn_nest *arguments) {
  char *mark = s->work->temporary.next;
  tn_value result = NULL;
  tn_tensor **outputs = tn_arena_allocate(s, &s->work->temporary, traced->output_count, sizeof *outputs);
  if (outputs && tn_graph_call(s, traced->graph, inputs, traced->output_count, outputs) == TN_OK)
    result = returns_tensor(traced) ? outputs[0]
                                    : tn_scope_adopt(s, (void *)tn_traced_result(s, traced, outputs, arguments));
  tn_arena_rewind(s->context, &s->work->temporary, mark);
  return result;
}

/* A call that fails does so as an op would: it uses up the next name, and spoils the trace that it is part of. */
static tn_value spoil_if_null(tn_scope *s, tn_value result) {
  if (result || !s) return result;
  s->work->has_next_name = false;
  tn_trace_spoil(s);
  return NULL;
}

__attribute__((noinline)) static tn_value call_any(tn_scope *s, tn_function *function, tn_values arguments,
                                                   tn_names names) {
  if (!s || !function) {
    tn_fail_null(s, "the function");
    return spoil_if_null(s, NULL);
  }
  char *mark = s->work->temporary.next;
  invocation call;
  call.function = function;
  tn_entry *entry = prepare(s, &call, arguments, names) || require_values(s, &call) ? NULL : find_entry(s, &call);
  tn_value result = NULL;
  if (entry) {
    result = run(s, &entry->traced, (tn_list){call.leaves.count, call.leaves.items}, call.arguments);
    put_back(recent_place(s, function), entry);
  }
  tn_arena_rewind(s->context, &s->work->temporary, mark);
  return spoil_if_null(s, result);
}

/* An iterator's type and shape do not tell whether it fits. */
static inline bool has_plain_signature(const tn_function *function) {
  return function->signature && !function->signature->has_resources;
}

/* Whether the arguments are concrete tensors that a flat entry, or a signature, serves. */
static inline bool fit_flat(const tn_function *function, const tn_trace_type *type, tn_values arguments) {
  if (arguments.count != type->count || (arguments.count && !arguments.items)) return false;
  for (size_t i = 0; i < arguments.count; i++) {
    const tn_tensor *tensor = tn_object_as(arguments.items[i], &tn_tensor_class);
    const tn_trace_type *expected = type->items[i];
    if (!tensor || !tensor->data || tensor->dtype != expected->dtype) return false;
    if (!tn_shape_equal(expected->shape, tensor->shape) &&
        !(function->signature && tn_shape_covers(expected->shape, tensor->shape)))
      return false;
  }
  return true;
}

tn_value tn_function_call(tn_scope *s, tn_function *function, tn_values arguments) {
  if (TN_LIKELY(s && function)) {
    tn_entry **place = recent_place(s, function), *entry = *place;
    if (TN_LIKELY(is_entry_of(entry, function) && (entry->is_flat || has_plain_signature(function)) &&
                  fit_flat(function, entry->type, arguments))) {
      *place = NULL;
      tn_list inputs = {arguments.count, (tn_tensor *const *)arguments.items};
      tn_tensor *output;
      tn_value result;
      if (TN_LIKELY(returns_tensor(&entry->traced)))
        result = tn_graph_call(s, entry->traced.graph, inputs, 1, &output) ? NULL : output;
      else
        result = spoil_if_null(s, run(s, &entry->traced, inputs, NULL));
      put_back(place, entry);
      return result;
    }
  }
  return call_any(s, function, arguments, TN_EMPTY_PAIR(tn_names, 0));
}

tn_value tn_function_call_named(tn_scope *s, tn_function *function, tn_values arguments, tn_names names) {
  if (!s || !function || function->parameters->count > FEW_PARAMETERS) return call_any(s, function, arguments, names);
  tn_value bound[FEW_PARAMETERS];
  if (bind(s, function, arguments, names, bound)) return spoil_if_null(s, NULL);
  return tn_function_call(s, function, (tn_values){function->parameters->count, bound});
}

tn_tensor *tn_function_apply(tn_scope *s, tn_function *function, tn_list arguments) {
  tn_value result = tn_function_call(s, function, (tn_values){arguments.count, (const tn_value *)arguments.items});
  if (!result || tn_value_is_tensor(result)) return (tn_tensor *)result;
  tn_fail(s, TN_INVALID_ARGUMENT, "function '%s' gives %s, not a tensor; use tn_function_call", function->name->as.text,
          tn_kind_phrase(tn_value_kind_of(result)));
  tn_trace_spoil(s);
  return NULL;
}

tn_graph *tn_function_graph(tn_scope *s, tn_function *function, tn_values arguments) {
  if (!s || !function) {
    tn_fail_null(s, "the function");
    return NULL;
  }
  if (function->signature && !arguments.count) arguments = tn_value_items(function->signature);
  char *mark = s->work->temporary.next;
  invocation call = {.function = function};
  tn_entry *entry = prepare(s, &call, arguments, TN_EMPTY_PAIR(tn_names, 0)) ? NULL : obtain(s, &call, true);
  tn_arena_rewind(s->context, &s->work->temporary, mark);
  if (!entry) return NULL;
  tn_graph *graph = tn_scope_hold(s, entry->traced.graph);
  tn_release(entry);
  return graph;
}

/* What a function tells about itself */

const char *tn_function_name(const tn_function *function) { return function ? function->name->as.text : ""; }

size_t tn_function_trace_count(const tn_function *function) {
  return function ? tn_cache_count((tn_cache *)&function->cache).made : 0;
}

size_t tn_function_cache_size(const tn_function *function) {
  return function ? tn_cache_count((tn_cache *)&function->cache).kept : 0;
}

const char *tn_function_retrace_reason(tn_scope *s, const tn_function *function) {
  if (!s || !function) {
    tn_fail_null(s, "the function");
    return NULL;
  }
  tn_text text = {.context = s->context};
  if (tn_cache_write_reason(s, (tn_cache *)&function->cache, &text) == TN_OK) return tn_text_publish(s, &text);
  tn_text_free(&text);
  return NULL;
}
