/* Functions that are traced once for each type of their arguments. A function is counted, outlasts tn_scope_reset, and
 * may be called from any number of threads, which trace once between them. */
#ifndef TENON_FUNCTION_H
#define TENON_FUNCTION_H

#include <tenon/graph.h>
#include <tenon/iterator.h>
#include <tenon/trace_type.h>
#include <tenon/value.h>

typedef struct tn_function tn_function;

/* A C body, with one argument for each parameter. Returns any value, or NULL to fail with the scope's error. When it is
 * traced, the tensors, variables and iterators in its arguments are symbolic. To run it eagerly, call it. */
typedef tn_value (*tn_function_body)(tn_scope *s, tn_values arguments, void *user);

/* A field left at zero takes its default. */
typedef struct tn_function_options {
  size_t size;
  /* A spec, or a nest of specs, for each parameter. There is then one trace. Where a spec stands, a plain value or a
   * sequence of such is made a tensor, a variable is read, and whatever does not fit is refused. */
  tn_values signature;
  tn_values defaults; /* of the last parameters */
  size_t max_traces;  /* that are kept; past it, one that has not been used lately is dropped; default 1024 */
  /* Once this many traces have a supertype in common with a call that none fits, the call is traced for that supertype,
   * which knows less of the shapes. Default: never. */
  size_t relax_after;
} tn_function_options;

#define TN_FUNCTION_OPTIONS_INIT TN_STRUCT_INIT(tn_function_options)

/* Makes a function with distinctly named parameters. `options` may be NULL. Nothing is traced yet. */
TN_API tn_function *tn_function_new(tn_scope *s, const char *name, tn_names parameters, tn_function_body body,
                                    const tn_function_options *options, void *user, tn_destructor destroy);

/* Calls the most specific trace that fits the arguments, after making one if none does. While tracing, adds the call to
 * the graph being traced. The result is what the body returned, with this call's tensors and objects in it. */
TN_API tn_value tn_function_call(tn_scope *s, tn_function *function, tn_values arguments);

/* The same, where `names` are the parameters of the last arguments, in any order. */
TN_API tn_value tn_function_call_named(tn_scope *s, tn_function *function, tn_values arguments, tn_names names);

/* Calls a function of tensors whose result is one tensor. */
TN_API tn_tensor *tn_function_apply(tn_scope *s, tn_function *function, tn_list arguments);

/* The graph for the very types of these arguments, in which specs may stand for tensors; it is traced if need be, and
 * serves later calls. A function with a signature needs no arguments here. The inputs are the arguments' tensors in
 * order, with each variable or iterator once, named as their spec is or else by their path, such as "batch.images.0".
 * The outputs are the result's tensors, named by their path in a dict or record, or else from "output_0" on. */
TN_API tn_graph *tn_function_graph(tn_scope *s, tn_function *function, tn_values arguments);

/* The name that the function was given. */
TN_API const char *tn_function_name(const tn_function *function);

/* The traces made so far, and those of them that are still kept. */
TN_API size_t tn_function_trace_count(const tn_function *function);
TN_API size_t tn_function_cache_size(const tn_function *function);

/* How the arguments of the latest trace differ from those of the one before, such as "argument 'x.0' was int32[2] and
 * is now int32[3]"; "" until there are two. The scope holds the text. */
TN_API const char *tn_function_retrace_reason(tn_scope *s, const tn_function *function);

#endif
