/* Making hosts and calling them. */
#include "executor/base/sized.h"
#include "executor/run/dispatch.h"
#include "ops/host/call.h"
#include <stdlib.h>
#include <string.h>

static void finish_host(tn_object *object) { tn_arena_free(object->context, &((tn_host *)object)->arena); }

const tn_class tn_host_class = {.name = "host", .finish = finish_host};

static void destroy_closures(const tn_closure *closures, size_t count) {
  for (size_t i = 0; i < count; i++)
    if (closures[i].destroy) closures[i].destroy(closures[i].user);
}

/* A host that has nothing but its closures, whose destructors have run if this fails. */
static tn_host *start_host(tn_scope *s, const tn_closure *closures, size_t count) {
  tn_host *host = s ? tn_object_new(s, &tn_host_class, sizeof *host) : NULL;
  if (host && count) host->closures = tn_arena_copy(s, &host->arena, closures, count, sizeof *closures);
  bool is_whole = host && (!count || host->closures);
  for (size_t i = 0; i < count; i++) {
    if (!is_whole)
      destroy_closures(&closures[i], 1);
    else if (closures[i].destroy)
      is_whole = !tn_arena_defer(s, &host->arena, closures[i].user, closures[i].destroy);
  }
  if (is_whole) return host;
  tn_release(host);
  return NULL;
}

static tn_status make_specs(tn_scope *s, tn_host *host, const tn_host_geometry *geometry, bool of_inputs,
                            tn_list *list) {
  const tn_prototype *prototype = &host->prototype;
  size_t count = of_inputs ? prototype->input_count : prototype->output_count;
  tn_tensor **specs = tn_arena_allocate(s, &host->arena, count, sizeof(tn_tensor *));
  if (!specs) return tn_failure(s);
  for (size_t i = 0; i < count; i++) {
    const tn_host_port *port = of_inputs ? &prototype->inputs[i] : &prototype->outputs[i];
    int64_t dims[2 * TN_MAX_EXTENTS];
    tn_shape shape = {tn_host_port_dims(port, &geometry->sizes[port->param->index], dims), dims};
    specs[i] = tn_spec_new(s, tn_ctypes[port->field->ctype].dtype, shape, port->name, NULL);
    if (!specs[i]) return tn_failure(s);
    TN_TRY(tn_arena_defer(s, &host->arena, specs[i], tn_release_object));
  }
  *list = (tn_list){count, specs};
  return TN_OK;
}

/* A value that can never be right, such as a negative extent, is left for the op to refuse. */
static tn_status describe(tn_scope *s, tn_host *host) {
  const tn_prototype *prototype = &host->prototype;
  void *block = tn_allocate(s, tn_host_geometry_bytes(prototype), 1);
  if (!block) return tn_failure(s);
  tn_host_geometry geometry = tn_host_geometry_start(prototype, NULL, block);
  /* A fault leaves the extents unknown here. A call that meets it again reports it. */
  if (!tn_host_geometry_solve(&geometry, NULL, &(tn_fault){.context = s->context}))
    for (size_t i = 0; i < prototype->param_count; i++)
      for (int axis = 0; axis < TN_MAX_EXTENTS; axis++) geometry.sizes[i].dims[axis] = TN_UNKNOWN;
  tn_status status = make_specs(s, host, &geometry, true, &host->inputs);
  if (!status) status = make_specs(s, host, &geometry, false, &host->outputs);
  tn_free(s->context, block);
  return status;
}

static tn_status make_attrs(tn_scope *s, tn_host *host) {
  const tn_prototype *prototype = &host->prototype;
  tn_dtype *types = tn_arena_allocate(s, &host->arena, host->outputs.count, sizeof *types);
  if (!types) return tn_failure(s);
  for (size_t i = 0; i < host->outputs.count; i++) types[i] = host->outputs.items[i]->dtype;
  const tn_attr attrs[] = {tn_attr_list("_Tout", TN_ATTR_TYPE, host->outputs.count, types),
                           tn_attr_object("_host", host), tn_attr_string("_host_name", prototype->name),
                           tn_attr_string("_prototype", prototype->text), tn_attr_bool("_stateless", true)};
  size_t count = TN_COUNT_OF(attrs) - !prototype->is_stateless;
  host->attrs = (tn_attrs){count, tn_arena_copy(s, &host->arena, attrs, count, sizeof *attrs)};
  return host->attrs.items ? TN_OK : tn_failure(s);
}

static tn_status make_own_op(tn_scope *s, tn_host *host) {
  size_t input_count = host->inputs.count, output_count = host->outputs.count;
  tn_arg_def *args = tn_arena_allocate(s, &host->arena, input_count + output_count, sizeof *args);
  if (!args) return tn_failure(s);
  for (size_t i = 0; i < input_count + output_count; i++)
    args[i] = (tn_arg_def){.name = "",
                           .dtypes = TN_ALL_DTYPES,
                           .dtype = i < input_count ? TN_NO_DTYPE : host->outputs.items[i - input_count]->dtype,
                           .type_source = -1};
  host->own_op = (tn_op){.def = host->op->def,
                         .input_count = input_count,
                         .output_count = output_count,
                         .inputs = args,
                         .outputs = args + input_count,
                         .is_simple = true};
  host->own_op.def.user = host;
  return TN_OK;
}

static tn_status name_callbacks(tn_scope *s, tn_host *host) {
  const tn_prototype *prototype = &host->prototype;
  const char **names = tn_arena_allocate(s, &host->arena, prototype->callback_count, sizeof *names);
  if (!names) return tn_failure(s);
  for (const tn_param *param = prototype->params; param < prototype->result; param++)
    if (param->callback) names[host->callbacks.count++] = param->name;
  host->callbacks.items = names;
  return TN_OK;
}

static tn_status read_prototype(tn_scope *s, tn_host *host, const char *text) {
  if (!text) return tn_fail_null(s, "the prototype");
  const tn_prototype *prototype = &host->prototype;
  TN_TRY(tn_prototype_parse(s, &host->arena, text, &host->prototype));
  host->op = tn_registry_require(s, prototype->is_kernel ? TN_HOST_KERNEL_OP : TN_HOST_OP);
  if (!host->op) return tn_failure(s);
  if (prototype->is_kernel) return TN_OK;
  TN_TRY(describe(s, host));
  TN_TRY(name_callbacks(s, host));
  return make_own_op(s, host);
}

static tn_status check_closures(tn_scope *s, const tn_prototype *prototype, size_t given) {
  if (prototype->is_kernel ? given <= 1 : given == prototype->closure_count) return TN_OK;
  size_t seen = 0;
  for (const tn_param *param = prototype->params; param < prototype->result; param++) {
    if (!param->is_closure || seen++ < given) continue;
    tn_prototype_fail(
        s, prototype->text, param->at,
        "no pointer is given for '%s'; give one when binding from C, or write 'void *%s = NULL', a handle "
        "such as 'void *%s = make() ~ destroy', or an array such as 'const unsigned char %s[n]'",
        param->name, param->name, param->name, param->name);
    return tn_failure(s);
  }
  return tn_fail(s, TN_INVALID_ARGUMENT, "%s has %zu 'void *' parameters without a value, but %zu pointers are given",
                 prototype->name, prototype->closure_count, given);
}

/* The allocator is the process's own, which may stand in for the one that the library links. */
static tn_code find_helper(tn_scope *s, void *library, const char *library_name, const char *name) {
  static const struct {
    const char *name;
    tn_code code;
  } allocator[] = {{"free", TN_CODE(free)},
                   {"malloc", TN_CODE(malloc)},
                   {"calloc", TN_CODE(calloc)},
                   {"aligned_alloc", TN_CODE(aligned_alloc)}};
  for (size_t i = 0; i < TN_COUNT_OF(allocator); i++)
    if (!strcmp(name, allocator[i].name)) return allocator[i].code;
  return tn_library_find(s, library, library_name, name);
}

static tn_status find_helpers(tn_scope *s, tn_host *host, const char *library_name, const tn_param *param) {
  tn_host_helpers *helpers = &host->helpers[param->index];
  if (param->release_name) {
    helpers->release = find_helper(s, host->library, library_name, param->release_name);
    if (!helpers->release) return tn_failure(s);
  }
  const tn_maker *maker = param->maker;
  if (!maker) return TN_OK;
  tn_code make = find_helper(s, host->library, library_name, maker->name);
  if (!make) return tn_failure(s);
  tn_code destroy = find_helper(s, host->library, library_name, maker->destroy_name);
  if (!destroy) return tn_failure(s);
  helpers->handles = tn_handle_cache_new(s, &host->arena, maker, make, destroy);
  return helpers->handles ? TN_OK : tn_failure(s);
}

static bool names_helpers(const tn_prototype *prototype) {
  for (const tn_param *param = prototype->params; param <= prototype->result; param++)
    if (param->release_name || param->maker) return true;
  return false;
}

static tn_status find_code(tn_scope *s, tn_host *host, const tn_host_def *def) {
  const tn_prototype *prototype = &host->prototype;
  TN_TRY(check_closures(s, prototype, def->closure_count));
  host->helpers = tn_arena_zeroed(s, &host->arena, prototype->param_count + 1, sizeof *host->helpers);
  if (!host->helpers) return tn_failure(s);
  TN_TRY(tn_callbacks_bind(s, host, def->callback_count, def->callbacks));
  if (!def->function || def->library || names_helpers(prototype)) {
    host->library = tn_library_open(s, def->library);
    if (!host->library) return tn_failure(s);
    TN_TRY(tn_arena_defer(s, &host->arena, host->library, tn_library_close));
  }
  host->code = def->function ? def->function : tn_library_find(s, host->library, def->library, prototype->symbol);
  if (!host->code) return tn_failure(s);
  host->is_of_library = !def->function && def->library && *def->library;
  if (prototype->is_kernel) return TN_OK;
  for (const tn_param *param = prototype->params; param <= prototype->result; param++)
    TN_TRY(find_helpers(s, host, def->library, param));
  TN_TRY(tn_host_find_shortcuts(s, host));
  return tn_csignature_prepare(s, &host->arena, prototype->params, prototype->param_count, prototype->result,
                               prototype->is_variadic, &host->signature);
}

static tn_host *deliver(tn_scope *s, tn_host *host, tn_status status) {
  /* Last, since a callback may have made it stateful. */
  if (!status) status = make_attrs(s, host);
  if (!status) return tn_scope_adopt(s, host);
  tn_release(host);
  return NULL;
}

tn_host *tn_host_define(tn_scope *s, const tn_host_def *given) {
  if (!given) {
    tn_fail_null(s, "the host's definition");
    return NULL;
  }
  tn_host_def def;
  if (!s || TN_STRUCT_READ(s, tn_host_def, &def, given)) {
    if (given->size >= TN_RELEASED_SIZE(tn_host_def) && given->closures)
      destroy_closures(given->closures, given->closure_count);
    return NULL;
  }
  if (def.closure_count && !def.closures) {
    tn_fail_null(s, "the list of closures");
    return NULL;
  }
  tn_host *host = start_host(s, def.closures, def.closure_count);
  if (!host) return NULL;
  tn_status status = read_prototype(s, host, def.prototype);
  return deliver(s, host, status ? status : find_code(s, host, &def));
}

tn_host *tn_host_open(tn_scope *s, const char *library, const char *prototype) {
  return tn_host_define(s, &(tn_host_def){.size = sizeof(tn_host_def), .prototype = prototype, .library = library});
}

static tn_host *from_pointer(tn_scope *s, const char *prototype, tn_code function, bool is_kernel, tn_closure closure) {
  tn_host *host = start_host(s, &closure, 1);
  if (!host) return NULL;
  tn_status status = function ? read_prototype(s, host, prototype) : tn_fail_null(s, "the function");
  if (!status && host->prototype.is_kernel != is_kernel)
    status = tn_fail(s, TN_INVALID_ARGUMENT, "'%s' is %s", prototype,
                     is_kernel ? "a prototype, but a kernel has only a name; use tn_host_new"
                               : "a bare name; write the function's prototype, or use tn_host_from_kernel");
  tn_host_def def = {.function = function, .closure_count = is_kernel || host->prototype.closure_count};
  return deliver(s, host, status ? status : find_code(s, host, &def));
}

tn_host *tn_host_new(tn_scope *s, const char *prototype, tn_code function, void *user, tn_destructor destroy) {
  return from_pointer(s, prototype, function, false, (tn_closure){user, destroy});
}

tn_host *tn_host_from_kernel(tn_scope *s, const char *name, tn_kernel kernel, void *user, tn_destructor destroy) {
  return from_pointer(s, name, TN_CODE(kernel), true, (tn_closure){user, destroy});
}

tn_host *tn_host_declare(tn_scope *s, const char *prototype) {
  tn_host *host = start_host(s, NULL, 0);
  return host ? deliver(s, host, read_prototype(s, host, prototype)) : NULL;
}

static tn_status issue_with_attrs(tn_scope *s, const tn_host *host, tn_list inputs, tn_attrs attrs, size_t output_count,
                                  tn_tensor **outputs) {
  for (size_t i = 0; i < attrs.count; i++) TN_TRY(tn_attr_validate(s, &attrs.items[i]));
  tn_dtype only_type;
  tn_declared_types types = tn_host_kernel_types(attrs, inputs.count ? inputs.items[0] : NULL, &only_type);
  tn_arena *arena = &s->work->temporary;
  char *mark = arena->next;
  tn_op_use use = {host->op, TN_HOST_OP, NULL, {0}};
  tn_status status = tn_host_join_attrs(s, arena, host, host->prototype.is_kernel ? &types : NULL, attrs, &use.attrs);
  if (!status) status = tn_issue(s, &use, inputs, output_count, outputs);
  tn_arena_rewind(s->context, arena, mark);
  return status;
}

static tn_status issue_in_full(tn_scope *s, const tn_host *host, tn_list inputs, tn_attrs attrs, size_t output_count,
                               tn_tensor **outputs) {
  if (!s || !host)
    tn_fail_null(s, "the host");
  else if ((output_count && !outputs) || (inputs.count && !inputs.items) || (attrs.count && !attrs.items))
    tn_fail(s, TN_INVALID_ARGUMENT, "an array of inputs, attrs or outputs is NULL");
  else if (host->object.context != s->context)
    tn_fail(s, TN_INVALID_ARGUMENT, "the host %s belongs to another context", host->prototype.name);
  else if (issue_with_attrs(s, host, inputs, attrs, output_count, outputs) == TN_OK)
    return TN_OK;
  /* Issuing no op keeps the error, clears the outputs, and fails the trace if there is one. */
  return tn_issue(s, &(tn_op_use){0}, inputs, output_count, outputs);
}

static inline tn_status issue(tn_scope *s, const tn_host *host, tn_list inputs, tn_attrs attrs, size_t output_count,
                              tn_tensor **outputs) {
  if (TN_LIKELY(s && host && host->object.context == s->context && !attrs.count && !s->trace && !s->work->watchers &&
                host->own_op.is_simple && inputs.count == host->inputs.count && (inputs.items || !inputs.count) &&
                outputs))
    return tn_issue(s, &(tn_op_use){&host->own_op, TN_HOST_OP, NULL, {0}}, inputs, output_count, outputs);
  return issue_in_full(s, host, inputs, attrs, output_count, outputs);
}

tn_status tn_host_call(tn_scope *s, const tn_host *host, tn_list inputs, tn_attrs attrs, size_t output_count,
                       tn_tensor **outputs) {
  tn_tensor *no_outputs;
  return issue(s, host, inputs, attrs, output_count, output_count ? outputs : &no_outputs);
}

tn_tensor *tn_host_apply(tn_scope *s, const tn_host *host, tn_list inputs) {
  tn_tensor *output;
  issue(s, host, inputs, TN_NO_ATTRS, 1, &output);
  return output;
}

const char *tn_host_name(const tn_host *host) { return host ? host->prototype.name : ""; }
const char *tn_host_prototype(const tn_host *host) { return host ? host->prototype.text : ""; }
bool tn_host_is_stateless(const tn_host *host) { return host && host->prototype.is_stateless; }
bool tn_host_is_kernel(const tn_host *host) { return host && host->prototype.is_kernel; }
tn_list tn_host_inputs(const tn_host *host) { return host ? host->inputs : TN_NO_TENSORS; }
tn_list tn_host_outputs(const tn_host *host) { return host ? host->outputs : TN_NO_TENSORS; }
tn_names tn_host_callbacks(const tn_host *host) { return host ? host->callbacks : (tn_names){0}; }
