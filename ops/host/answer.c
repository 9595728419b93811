/* When C calls back: its arguments become tensors, a host or a graph runs, and the results go where C wants them. */
#include "ops/host/callback.h"
#include <math.h>
#include <string.h>

/* A function that this thread is in, and that may call back. */
typedef struct caller {
  const tn_host_worker *worker;
  tn_fault *fault; /* the first in a callback */
} caller;

static _Thread_local const caller *innermost;

static void take_stray_fault(tn_host_answerer *answerer, tn_fault *fault) {
  pthread_mutex_lock(&answerer->stray_lock);
  if (answerer->stray.code && !fault->code) *fault = answerer->stray;
  answerer->stray.code = TN_OK;
  pthread_mutex_unlock(&answerer->stray_lock);
}

bool tn_callbacks_call(tn_host_worker *worker, tn_fault *fault) {
  const tn_host *host = worker->host;
  const tn_prototype *prototype = &host->prototype;
  fault->context = worker->fault.context;
  fault->code = TN_OK;
  const caller *outer = innermost, self = {worker, fault};
  /* An object may have kept a callback from an earlier call. Any other function may be on a thread with no scope. */
  innermost = prototype->callback_count || prototype->has_objects ? &self : NULL;
  tn_csignature_call(&host->signature, host->code, worker->values, worker->arguments[prototype->param_count].buffer);
  innermost = outer;
  for (size_t i = 0; prototype->callback_count && i < prototype->param_count; i++)
    if (host->helpers[i].answerer) take_stray_fault(host->helpers[i].answerer, fault);
  return !fault->code;
}

typedef struct answer {
  const tn_host_answerer *answerer;
  const tn_prototype *prototype;
  const tn_host_worker *worker; /* if the function that was given the callback is making it */
  tn_host_geometry geometry;
  char **places; /* of each parameter's value or elements, and of the result; NULL where C passed that */
  tn_fault *fault;
} answer;

static void find_places(const answer *a, void **arguments) {
  for (const tn_param *param = a->prototype->params; param < a->prototype->result; param++) {
    char *place = param->container ? a->places[param->container->index] : arguments[param->argument];
    if (place) place += param->offset;
    bool is_pointed_to = param->form != TN_FORM_VALUE && !param->is_inline;
    a->places[param->index] = place && is_pointed_to ? *(char **)place : place;
  }
}

static bool fail_null(const answer *a, const tn_param *param) {
  return tn_fault_set(a->fault, TN_HOST_FAILED, "C passed NULL for '%s'", param->name);
}

static bool load(const answer *a, const tn_param *param, tn_cvalue *value) {
  if (!a->places[param->index]) return fail_null(a, param);
  *value = tn_cvalue_load(param->type.ctype, a->places[param->index]);
  return true;
}

/* A fixed number, such as a stride, is what the prototype relies on C to pass. */
static bool verify_fixed(const answer *a, const tn_param *param) {
  tn_cvalue passed = {0};
  if (param->form == TN_FORM_STRING) return true;
  if (!load(a, param, &passed)) return false;
  tn_cvalue wanted = tn_cvalue_load(param->type.ctype, &a->geometry.sizes[param->index].cell);
  if (passed.kind == TN_CVALUE_REAL ? passed.real == wanted.real : passed.integer == wanted.integer) return true;
  return tn_fault_set(a->fault, TN_HOST_FAILED, "C passed %s for '%s', where the prototype has %s",
                      TN_CVALUE_TEXT_OF(a->fault, passed), param->name, TN_CVALUE_TEXT_OF(a->fault, wanted));
}

static bool solve(answer *a) {
  const tn_prototype *prototype = a->prototype;
  tn_cvalue *symbols = a->geometry.symbols;
  for (const tn_param *param = prototype->params; param < prototype->result; param++)
    if (param->is_symbol && !load(a, param, &symbols[param->index])) return false;
  for (size_t i = 0; i < prototype->dimension_count; i++) {
    const tn_dimension *dimension = &prototype->dimensions[i];
    tn_cvalue *value = &symbols[prototype->param_count + 1 + i];
    if (dimension->giver && !load(a, dimension->giver, value)) return false;
    if (!dimension->giver && a->worker) *value = a->worker->geometry.symbols[dimension->outer_symbol];
    if (value->kind == TN_CVALUE_UNKNOWN)
      return tn_fault_set(a->fault, TN_FAILED_PRECONDITION, "'%s' is known only during a call of %s, on its thread",
                          dimension->name, a->answerer->owner->prototype.name);
  }
  a->geometry.attrs = a->worker ? a->worker->geometry.attrs : &(const tn_attrs){0};
  bool is_solved = tn_host_geometry_solve(&a->geometry, NULL, a->fault);
  a->geometry.attrs = NULL;
  for (size_t i = 0; is_solved && i < prototype->fixed_count; i++) is_solved = verify_fixed(a, prototype->fixed[i]);
  return is_solved;
}

/* Between C's place for a port and a dense array of its C type. */
static void copy_port(const answer *a, const tn_host_port *port, void *dense, bool into_place) {
  const tn_param *param = port->param;
  const tn_param_size *size = &a->geometry.sizes[param->index];
  char *place = a->places[param->index];
  if (param->rank && (param->is_colmajor || param->type.ctype == TN_C_STRUCT)) {
    tn_host_copy_field(param, size, size->dims, port->field, place, dense, into_place);
    return;
  }
  place += port->field->offset;
  tn_copy_small(into_place ? place : dense, into_place ? dense : place,
                param->rank ? (size_t)size->bytes : port->field->bytes);
}

/* A NULL string is an empty one. */
static void read_texts(const answer *a, const tn_host_port *port, tn_tensor *tensor) {
  const tn_param *param = port->param;
  const char *place = a->places[param->index];
  for (size_t i = 0; place && i < tensor->count; i++) {
    const char *text = param->type.ctype == TN_C_STRING ? ((char *const *)place)[i] : place + port->field->offset;
    size_t length = (size_t)a->geometry.sizes[param->index].bytes;
    if (param->type.ctype == TN_C_STRING || param->form == TN_FORM_STRING)
      length = text ? strlen(text) : 0;
    else if (param->type.ctype == TN_C_STRUCT)
      length = port->field->rank ? strnlen(text, port->field->bytes) : 1;
    ((tn_string *)tensor->data)[i] = (tn_string){length, text};
  }
}

/* The tensor is a copy, since an op may keep it. It is the scope's. */
static tn_tensor *read_input(tn_scope *s, const answer *a, const tn_answer_input *input) {
  const tn_host_port *port = input->port;
  int64_t dims[TN_MAX_RANK + 2 * TN_MAX_EXTENTS];
  tn_shape shape = {input->leading_ones, dims};
  for (int axis = 0; axis < shape.rank; axis++) dims[axis] = 1;
  if (port->rank) shape.rank += tn_host_port_dims(port, &a->geometry.sizes[port->param->index], dims + shape.rank);
  tn_ctype ctype = port->field->ctype;
  tn_tensor *tensor = tn_scope_adopt(s, tn_tensor_new(s, tn_ctypes[ctype].dtype, shape));
  if (!tensor) return NULL;
  if (tn_ctype_is_text(ctype)) {
    read_texts(a, port, tensor);
    return tn_tensor_seal(s, tensor) ? NULL : tensor;
  }
  if (tensor->count && !a->places[port->param->index]) {
    tn_fail(s, TN_HOST_FAILED, "C passed NULL for '%s'", port->name);
    return NULL;
  }
  void *dense = tn_ctype_is(ctype, tensor->dtype) ? tensor->data : tn_allocate(s, tensor->count, tn_ctypes[ctype].size);
  if (!dense) return NULL;
  if (tensor->count) copy_port(a, port, dense, false);
  if (dense != tensor->data) {
    tn_ctype_round(ctype, dense, tensor->dtype, tensor->data, tensor->count);
    tn_free(s->context, dense);
  }
  if (!input->wider) return tensor;
  tn_tensor *wider = tn_scope_adopt(s, tn_tensor_new(s, tn_ctypes[input->wider].dtype, shape));
  if (wider) tn_ctype_widen(input->wider, wider->data, tensor);
  return wider;
}

/* Dimensions of 1 make no difference. */
static bool has_same_elements(tn_shape a, tn_shape b) {
  for (int i = 0, k = 0;; i++, k++) {
    while (i < a.rank && a.dims[i] == 1) i++;
    while (k < b.rank && b.dims[k] == 1) k++;
    if (i == a.rank || k == b.rank) return i == a.rank && k == b.rank;
    if (a.dims[i] != b.dims[k]) return false;
  }
}

/* C may pass NULL for an output that it does not want this time. */
static tn_status write_output(tn_scope *s, const answer *a, const tn_host_port *port, const tn_tensor *tensor) {
  int64_t dims[2 * TN_MAX_EXTENTS];
  tn_shape shape = {port->rank ? tn_host_port_dims(port, &a->geometry.sizes[port->param->index], dims) : 0, dims};
  if (!has_same_elements(shape, tensor->shape))
    return tn_fail(s, TN_INVALID_ARGUMENT, "C wants '%s' of shape %s, but is given %s", port->name,
                   TN_SHAPE_TEXT(shape), TN_SHAPE_TEXT(tensor->shape));
  if (!tensor->count || !a->places[port->param->index]) return TN_OK;
  tn_ctype ctype = port->field->ctype;
  if (tn_ctype_is(ctype, tensor->dtype)) {
    copy_port(a, port, tensor->data, true);
    return TN_OK;
  }
  void *dense = tn_arena_allocate(s, &s->work->temporary, tensor->count, tn_ctypes[ctype].size);
  if (!dense) return tn_failure(s);
  tn_ctype_widen(ctype, dense, tensor);
  copy_port(a, port, dense, true);
  return TN_OK;
}

static tn_status run_op(tn_scope *s, const answer *a) {
  const tn_host_answerer *answerer = a->answerer;
  size_t output_count = a->prototype->output_count;
  tn_tensor *tensors[answerer->input_count + output_count + 1], **outputs = tensors + answerer->input_count;
  TN_TRY(tn_scope_poll(s));
  for (size_t i = 0; i < answerer->input_count; i++)
    if (!(tensors[i] = read_input(s, a, &answerer->inputs[i]))) return tn_failure(s);
  tn_list inputs = {answerer->input_count, tensors};
  tn_attrs attrs = {answerer->kernel_types.name != NULL, &answerer->kernel_types};
  TN_TRY(answerer->graph ? tn_graph_call(s, answerer->graph, inputs, output_count, outputs)
                         : tn_host_call(s, answerer->host, inputs, attrs, output_count, outputs));
  for (size_t i = 0; i < output_count; i++) TN_TRY(write_output(s, a, &a->prototype->outputs[i], outputs[i]));
  return TN_OK;
}

/* In a child of the caller's scope, so that its callbacks, cancel and deadline hold; with no caller, in a new one. */
static bool run_in_scope(const answer *a, const caller *from) {
  tn_scope *parent = from ? from->worker->run->call->scope : tn_scope_new(a->answerer->owner->object.context);
  if (!parent) return tn_fault_set(a->fault, TN_OUT_OF_MEMORY, "out of memory for a scope");
  char *mark = parent->work->temporary.next;
  tn_scope *s = tn_scope_child(parent);
  tn_status status = s ? run_op(s, a) : tn_failure(parent);
  if (status) tn_fault_set(a->fault, status, "%s", tn_error_message(parent));
  if (s) tn_scope_leave(s);
  if (parent->work->temporary.next != mark) tn_arena_rewind(parent->context, &parent->work->temporary, mark);
  if (!from) tn_scope_free(parent);
  return !status;
}

/* NaN, or zero for a type that has none. */
static void spoil_output(const answer *a, const tn_host_port *port) {
  const tn_param *param = port->param;
  tn_ctype part = tn_ctype_part(port->field->ctype);
  tn_cvalue value = tn_ctype_is_floating(part) ? tn_cvalue_real(NAN) : tn_cvalue_integer(0);
  char *place = a->places[param->index];
  tn_fault never = {.context = a->fault->context};
  for (int64_t at = 0; place && at < a->geometry.sizes[param->index].bytes; at += (int64_t)param->type.size)
    for (size_t in = 0; in < port->field->bytes; in += tn_ctypes[part].size)
      tn_cvalue_store(value, part, place + at + port->field->offset + in, port->name, &never);
}

/* Makes a status say how it went, unless it does already. */
static void set_status(const tn_param *param, void *place, bool has_succeeded) {
  const tn_wide operand = param->status_operand, codes[] = {0, -1, 1, operand, operand - 1, operand + 1};
  for (size_t i = 0; i < TN_COUNT_OF(codes); i++) {
    if (tn_host_is_success(param, tn_cvalue_load(param->type.ctype, place).integer) == has_succeeded) return;
    uint64_t bits = param->type.ctype == TN_C_BOOL ? codes[i] != 0 : (uint64_t)codes[i];
    memcpy(place, &bits, param->type.size);
  }
}

static void keep_fault(tn_host_answerer *answerer, const caller *from, const tn_fault *fault) {
  if (!from) pthread_mutex_lock(&answerer->stray_lock);
  tn_fault *kept = from ? from->fault : &answerer->stray;
  if (!kept->code) {
    kept->context = fault->context;
    tn_fault_set(kept, fault->code, "in the callback '%s': %s", answerer->prototype->name, fault->text);
  }
  if (!from) pthread_mutex_unlock(&answerer->stray_lock);
}

void tn_callback_answer(ffi_cif *cif, void *returned, void **arguments, void *user) {
  (void)cif;
  tn_host_answerer *answerer = user;
  const tn_prototype *prototype = answerer->prototype;
  const tn_param *result = prototype->result;
  tn_fault fault;
  fault.context = answerer->owner->object.context;
  const caller *from = innermost && innermost->fault->context == fault.context ? innermost : NULL;
  char *places[prototype->param_count + 1];
  max_align_t block[tn_host_geometry_bytes(prototype) / sizeof(max_align_t) + 1];
  answer a = {answerer,
              prototype,
              from && from->worker->host == answerer->owner ? from->worker : NULL,
              tn_host_geometry_start(prototype, NULL, block),
              places,
              &fault};
  find_places(&a, arguments);
  /* The result may share its memory with the arguments, so it is written last. */
  max_align_t room[result->type.size / sizeof(max_align_t) + 1];
  places[result->index] = memset(room, 0, sizeof room);

  bool is_solved = !answerer->has_geometry || solve(&a), is_given_up = from && from->fault->code;
  bool has_succeeded = is_solved && !is_given_up && run_in_scope(&a, from);
  if (!has_succeeded && !is_given_up) keep_fault(answerer, from, &fault);
  for (size_t i = 0; !has_succeeded && i < prototype->output_count; i++)
    if (is_solved || !prototype->outputs[i].param->rank) spoil_output(&a, &prototype->outputs[i]);
  for (const tn_param *param = prototype->params; prototype->has_status && param <= result; param++)
    if (param->status && places[param->index]) set_status(param, places[param->index], has_succeeded);
  /* libffi takes a narrow integer as a whole word. */
  if (tn_ctype_is_integer(result->type.ctype) && result->type.size < sizeof(ffi_arg))
    *(ffi_arg *)returned = (ffi_arg)tn_cvalue_load(result->type.ctype, room).integer;
  else
    tn_copy_small(returned, room, result->type.size);
}
