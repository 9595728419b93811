/* Giving a callback its host or graph, once their types are found to agree. */
#include "ops/host/callback.h"
#include <string.h>

static const char *name_of(const tn_host_answerer *answerer) {
  return answerer->host ? tn_host_name(answerer->host) : answerer->graph->name;
}

static size_t count_of(const tn_host_answerer *answerer, bool of_inputs) {
  if (answerer->graph) return of_inputs ? answerer->graph->inputs.count : answerer->graph->outputs.count;
  return of_inputs ? answerer->host->inputs.count : answerer->host->outputs.count;
}

static tn_status fail_count(tn_scope *s, const tn_host_answerer *answerer, bool of_inputs) {
  const tn_prototype *prototype = answerer->prototype;
  const tn_host_port *ports = of_inputs ? prototype->inputs : prototype->outputs;
  size_t count = of_inputs ? prototype->input_count : prototype->output_count;
  tn_text names = {.context = s->context};
  for (size_t i = 0; i < count; i++) tn_text_printf(&names, "%s%s", i ? ", " : "", ports[i].name);
  tn_status status =
      tn_fail(s, TN_INVALID_ARGUMENT, "it has %zu %s%s (%s), but '%s' has %zu%s", count, of_inputs ? "input" : "output",
              count == 1 ? "" : "s", tn_text_string(&names), name_of(answerer), count_of(answerer, of_inputs),
              of_inputs ? "; write 'unused' before a parameter that is not wanted" : "");
  tn_text_free(&names);
  return status;
}

/* TN_C_VOID if C has none. */
static tn_ctype ctype_of(tn_dtype dtype) {
  for (tn_ctype ctype = TN_C_CHAR; ctype < TN_C_POINTER; ctype++)
    if (tn_ctype_is(ctype, dtype)) return ctype;
  return TN_C_VOID;
}

static tn_status fit_input(tn_scope *s, const tn_host_answerer *answerer, size_t i, const tn_host_geometry *geometry) {
  tn_answer_input *input = &answerer->inputs[i];
  const tn_host_port *port = input->port;
  const tn_tensor *spec = answerer->graph ? answerer->graph->inputs.items[i].spec : answerer->host->inputs.items[i];
  tn_dtype dtype = tn_ctypes[port->field->ctype].dtype;
  int64_t dims[2 * TN_MAX_EXTENTS];
  tn_shape shape = {tn_host_port_dims(port, &geometry->sizes[port->param->index], dims), dims};
  bool fits = tn_ctype_takes(ctype_of(spec->dtype), dtype);
  /* A host batches over the dimensions that it lacks. */
  int extra = spec->shape.rank < 0 ? 0 : spec->shape.rank - shape.rank;
  fits &= answerer->graph ? extra >= 0 : extra <= 0;
  for (int axis = 0; fits && axis < spec->shape.rank; axis++) {
    int64_t given = axis < extra ? 1 : dims[axis - extra], wanted = spec->shape.dims[axis];
    fits = given == wanted || given < 0 || wanted < 0;
  }
  if (!fits)
    return tn_fail(s, TN_INVALID_ARGUMENT, "C passes '%s' as %s %s, but '%s' takes %s %s", port->name,
                   tn_dtype_name(dtype), TN_SHAPE_TEXT(shape), name_of(answerer), tn_dtype_name(spec->dtype),
                   TN_SHAPE_TEXT(spec->shape));
  if (!answerer->graph) return TN_OK;
  input->leading_ones = extra;
  if (spec->dtype != dtype) input->wider = ctype_of(spec->dtype);
  return TN_OK;
}

static tn_status fit_output(tn_scope *s, const tn_host_answerer *answerer, size_t i) {
  const tn_host_port *port = &answerer->prototype->outputs[i];
  const tn_tensor *spec = answerer->graph ? answerer->graph->outputs.items[i].spec : answerer->host->outputs.items[i];
  if (tn_ctype_takes(port->field->ctype, spec->dtype)) return TN_OK;
  return tn_fail(s, TN_INVALID_ARGUMENT, "C wants '%s' as %s, but '%s' gives %s", port->name,
                 tn_dtype_name(tn_ctypes[port->field->ctype].dtype), name_of(answerer), tn_dtype_name(spec->dtype));
}

static tn_status fit_kernel(tn_scope *s, tn_arena *arena, tn_host_answerer *answerer) {
  const tn_prototype *prototype = answerer->prototype;
  tn_dtype *types = tn_arena_allocate(s, arena, prototype->output_count, sizeof *types);
  if (!types) return tn_failure(s);
  for (size_t i = 0; i < prototype->output_count; i++) types[i] = tn_ctypes[prototype->outputs[i].field->ctype].dtype;
  answerer->kernel_types = tn_attr_list("Tout", TN_ATTR_TYPE, prototype->output_count, types);
  return TN_OK;
}

static tn_status fit(tn_scope *s, tn_arena *arena, tn_host_answerer *answerer) {
  const tn_prototype *prototype = answerer->prototype;
  answerer->inputs = tn_arena_zeroed(s, arena, prototype->input_count, sizeof *answerer->inputs);
  void *block = answerer->inputs ? tn_arena_allocate(s, arena, tn_host_geometry_bytes(prototype), 1) : NULL;
  if (!block) return tn_failure(s);
  bool is_kernel = tn_host_is_kernel(answerer->host);
  /* An op that takes fewer is not given the numbers that only tell extents. */
  bool takes_all = is_kernel || count_of(answerer, true) == prototype->input_count;
  for (const tn_host_port *port = prototype->inputs; port < prototype->inputs + prototype->input_count; port++)
    if (takes_all || !port->param->is_in_extents) answerer->inputs[answerer->input_count++].port = port;
  if (is_kernel) return fit_kernel(s, arena, answerer);
  if (count_of(answerer, true) != answerer->input_count) return fail_count(s, answerer, true);
  if (prototype->output_count && count_of(answerer, false) != prototype->output_count)
    return fail_count(s, answerer, false);
  tn_host_geometry geometry = tn_host_geometry_start(prototype, NULL, block);
  tn_fault fault = {.context = s->context};
  if (!tn_host_geometry_solve(&geometry, NULL, &fault)) return tn_fail(s, fault.code, "%s", fault.text);
  for (size_t i = 0; i < answerer->input_count; i++) TN_TRY(fit_input(s, answerer, i, &geometry));
  for (size_t i = 0; i < prototype->output_count; i++) TN_TRY(fit_output(s, answerer, i));
  return TN_OK;
}

static void finish_answerer(void *user) { pthread_mutex_destroy(&((tn_host_answerer *)user)->stray_lock); }

static tn_status bind(tn_scope *s, tn_host *host, const tn_param *param, const tn_host_callback *given) {
  if (!given->host == !given->graph)
    return given->host ? tn_fail(s, TN_INVALID_ARGUMENT, "both a host and a graph are given")
                       : tn_fail_null(s, "its host or graph");
  const tn_object *op = given->host ? &given->host->object : (const tn_object *)given->graph;
  if (op->context != s->context) return tn_fail(s, TN_INVALID_ARGUMENT, "what is given belongs to another context");
  tn_arena *arena = &host->arena;
  tn_host_helpers *helpers = &host->helpers[param->index];
  tn_host_answerer *answerer = helpers->answerer = tn_arena_allocate(s, arena, 1, sizeof *answerer);
  if (!answerer) return tn_failure(s);
  const tn_prototype *prototype = param->callback;
  *answerer = (tn_host_answerer){.owner = host, .prototype = prototype, .host = given->host, .graph = given->graph};
  for (const tn_param *own = prototype->params; own < prototype->result; own++)
    answerer->has_geometry |= own->rank || own->value_count;
  pthread_mutex_init(&answerer->stray_lock, NULL);
  TN_TRY(tn_arena_defer(s, arena, answerer, finish_answerer));
  TN_TRY(tn_arena_hold(s, arena, op));
  TN_TRY(fit(s, arena, answerer));
  host->prototype.is_stateless &= given->host ? tn_host_is_stateless(given->host) : !given->graph->is_stateful;

  TN_TRY(tn_csignature_describe(s, arena, prototype, &answerer->cif));
  ffi_closure *closure = ffi_closure_alloc(sizeof *closure, &helpers->entry);
  if (!closure) return tn_fail(s, TN_OUT_OF_MEMORY, "the system gives libffi no executable memory");
  TN_TRY(tn_arena_defer(s, arena, closure, ffi_closure_free));
  ffi_status status = ffi_prep_closure_loc(closure, &answerer->cif, tn_callback_answer, answerer, helpers->entry);
  return status == FFI_OK ? TN_OK : tn_fail(s, TN_UNSUPPORTED, "libffi refuses the closure with code %d", status);
}

static tn_status bind_named(tn_scope *s, tn_host *host, const tn_host_callback *given) {
  const tn_prototype *prototype = &host->prototype;
  if (!given->name) return tn_fail_null(s, "the name of a callback");
  tn_near near = {.wrong = given->name};
  for (const tn_param *param = prototype->params; param < prototype->result; param++) {
    if (!param->callback) continue;
    tn_near_offer(&near, param->name);
    if (strcmp(param->name, given->name) != 0) continue;
    tn_status status = host->helpers[param->index].answerer ? tn_fail(s, TN_INVALID_ARGUMENT, "it is given twice")
                                                            : bind(s, host, param, given);
    return status ? tn_fail_within(s, "the callback '%s' of %s", param->name, prototype->name) : TN_OK;
  }
  return tn_fail(s, TN_NOT_FOUND, "%s has no callback '%s'%s", prototype->name, given->name, tn_near_text(&near));
}

tn_status tn_callbacks_bind(tn_scope *s, tn_host *host, size_t count, const tn_host_callback *given) {
  const tn_prototype *prototype = &host->prototype;
  if (count && !given) return tn_fail_null(s, "the list of callbacks");
  for (size_t i = 0; i < count; i++) TN_TRY(bind_named(s, host, &given[i]));
  for (const tn_param *param = prototype->params; param < prototype->result; param++)
    if (param->callback && !host->helpers[param->index].answerer)
      return tn_fail(s, TN_INVALID_ARGUMENT, "no host or graph is given for the callback '%s' of %s", param->name,
                     prototype->name);
  return TN_OK;
}
