/* Any C function as an op, from its prototype; docs/prototypes.md has the language. A prototype is trusted like a C
 * header: a wrong one can corrupt memory, and the context option check_hosts is how to find out. */
#ifndef TENON_HOST_H
#define TENON_HOST_H

#include <tenon/graph.h>
#include <tenon/kernel.h>

/* A function with its prototype. It is immutable and counted, and outlasts tn_scope_reset. */
typedef struct tn_host tn_host;

/* Any function, as in TN_CODE(erf). */
typedef void (*tn_code)(void);
#define TN_CODE(function) ((tn_code)(function))

/* Loads `library` and finds in it the function that `prototype` declares. A name without a slash is searched for as the
 * dynamic loader does, but never in the working directory; NULL or "" is the running program with its libraries. A bare
 * symbol in place of a prototype, after `stateless` or not, names a kernel; see tn_host_from_kernel. */
TN_API tn_host *tn_host_open(tn_scope *s, const char *library, const char *prototype);

/* Makes a host from a function pointer. `user` is passed as the prototype's `void *` parameter, if it has one. */
TN_API tn_host *tn_host_new(tn_scope *s, const char *prototype, tn_code function, void *user, tn_destructor destroy);

/* Makes a host with no code, for when a `before` hook supplies the outputs. Running it is an error. */
TN_API tn_host *tn_host_declare(tn_scope *s, const char *prototype);

/* Makes a host from a kernel. `name` may start with "stateless ". The kernel sees whole tensors, the attrs, and `user`
 * as tn_call_user, and makes each output with tn_call_allocate or tn_call_set_output. The outputs' types are those that
 * the bound node declares, else those in the attr `Tout`, else those that its readers take; else the first input's. */
TN_API tn_host *tn_host_from_kernel(tn_scope *s, const char *name, tn_kernel kernel, void *user, tn_destructor destroy);

/* The value of one `void *` parameter. `destroy` runs when the host is freed. */
typedef struct tn_closure {
  void *user;
  tn_destructor destroy;
} tn_closure;

/* What C calls through a pointer to a function: a host or a graph, whichever is not NULL. It is retained. */
typedef struct tn_host_callback {
  const char *name; /* of the parameter; for a struct's field, "parameter_field" */
  const tn_host *host;
  const tn_graph *graph;
} tn_host_callback;

/* The general form of tn_host_open and tn_host_new. */
typedef struct tn_host_def {
  size_t size;
  const char *prototype;
  const char *library; /* holds the functions that the prototype names; as for tn_host_open */
  tn_code function;    /* if not NULL, is called in place of the library's */
  size_t closure_count;
  const tn_closure *closures; /* one for each `void *` parameter with no value, in order */
  size_t callback_count;
  const tn_host_callback *callbacks; /* one for each pointer to a function with no value, in any order */
} tn_host_def;

#define TN_HOST_DEF_INIT TN_STRUCT_INIT(tn_host_def)

TN_API tn_host *tn_host_define(tn_scope *s, const tn_host_def *def);

/* Calls a host, or adds the call to the graph being traced, as an op of type "HostCall". Returns its first output. */
TN_API tn_tensor *tn_host_apply(tn_scope *s, const tn_host *host, tn_list inputs);

/* The same with attrs, which the prototype reads as `@name`. Stores the first `output_count` outputs, or NULLs if it
 * fails. The op also carries the string attrs `_host_name` and `_prototype`, as a bound node does. */
TN_API tn_status tn_host_call(tn_scope *s, const tn_host *host, tn_list inputs, tn_attrs attrs, size_t output_count,
                              tn_tensor **outputs);

/* The function's name, and the prototype as it was given. */
TN_API const char *tn_host_name(const tn_host *host);
TN_API const char *tn_host_prototype(const tn_host *host);

/* Whether the prototype starts with `stateless`, and has no object or stateful callback; and whether it is a bare
 * symbol. */
TN_API bool tn_host_is_stateless(const tn_host *host);
TN_API bool tn_host_is_kernel(const tn_host *host);

/* A spec for each input and output, with the type and shape of one position of the batch; a kernel has none. A spec's
 * name is its parameter's, "argN" for parameter N (from 0) if that has none, or "return"; a struct's field adds
 * "_field". */
TN_API tn_list tn_host_inputs(const tn_host *host);
TN_API tn_list tn_host_outputs(const tn_host *host);

/* The names of the callbacks that the prototype has. Ask a declared host to learn which must be given. */
TN_API tn_names tn_host_callbacks(const tn_host *host);

/* Fails if a host's prototype means something else than the one that a file holds, or the saved one does not parse.
 * Spelling, the names of the function, parameters and extents, and `stateless` make no difference. A kernel fits any.
 */
TN_API tn_status tn_host_match_prototype(tn_scope *s, const tn_host *host, const char *saved);

/* Is given the parts of a binding, which last until it returns. Opening the library is up to it. */
typedef tn_status (*tn_binder)(tn_scope *s, const char *target, const char *library, const char *prototype, void *user);

/* Reads one binding, "TARGET=LIBRARY:PROTOTYPE"; and a text file with one to a line, where '#' starts a comment. */
TN_API tn_status tn_binding_parse(tn_scope *s, const char *text, tn_binder bind, void *user);
TN_API tn_status tn_bindings_load(tn_scope *s, const char *path, tn_binder bind, void *user);

#endif
