/* The `check` of HostCall: types, extents and broadcasting, on shapes that may be partly unknown. */
#include "executor/base/invariant.h"
#include "ops/host/call.h"
#include <inttypes.h>

tn_status tn_host_report(tn_call *call, const tn_host *host, tn_shape batch, size_t position, const tn_fault *fault) {
  const char *name = host->prototype.name;
  if (position == SIZE_MAX || batch.rank <= 0) return tn_call_fail(call, fault->code, "%s: %s", name, fault->text);
  int64_t index[TN_MAX_RANK];
  for (int axis = batch.rank; axis--; position /= batch.dims[axis])
    index[axis] = (int64_t)(position % batch.dims[axis]);
  return tn_call_fail(call, fault->code, "%s, at position %s of the batch: %s", name,
                      TN_SHAPE_TEXT(((tn_shape){batch.rank, index})), fault->text);
}

static tn_status fail_count(tn_call *call, const tn_prototype *prototype, bool of_inputs) {
  const tn_host_port *ports = of_inputs ? prototype->inputs : prototype->outputs;
  size_t count = of_inputs ? prototype->input_count : prototype->output_count;
  tn_text names = {.context = call->scope->context};
  for (size_t i = 0; i < count; i++)
    tn_text_printf(&names, "%s%s%s", i ? ", " : " (", ports[i].name, i + 1 == count ? ")" : "");
  tn_status status =
      tn_call_fail(call, TN_INVALID_ARGUMENT, "%s has %zu %s%s%s, but %s %zu", prototype->name, count,
                   of_inputs ? "input" : "output", count == 1 ? "" : "s", tn_text_string(&names),
                   of_inputs ? "is given" : "the node declares", of_inputs ? call->input_count : call->output_count);
  tn_text_free(&names);
  return status;
}

static bool check_input_type(const tn_host_port *port, const tn_tensor *input, tn_fault *fault) {
  tn_ctype ctype = port->field->ctype;
  if (!tn_ctype_takes(ctype, input->dtype))
    return tn_fault_set(fault, TN_INVALID_ARGUMENT,
                        "input '%s' is %s, but the function takes %s (%s); an input is converted only where that "
                        "loses nothing",
                        port->name, tn_dtype_name(input->dtype), tn_dtype_name(tn_ctypes[ctype].dtype),
                        tn_ctypes[ctype].name);
  if (input->shape.rank >= 0 && input->shape.rank < port->rank)
    return tn_fault_set(fault, TN_INVALID_ARGUMENT, "input '%s' has shape %s, but needs a rank of %d or more",
                        port->name, TN_SHAPE_TEXT(input->shape), port->rank);
  return true;
}

/* Reads an input that extents or fixed values are computed from, if it is known yet. */
static bool read_symbol(tn_call *call, size_t input, const tn_host_port *port, tn_cvalue *value, tn_fault *fault) {
  tn_shape shape = call->inputs[input]->shape;
  for (int axis = 0; axis < shape.rank; axis++)
    if (shape.dims[axis] >= 0 && shape.dims[axis] != 1)
      return tn_fault_set(fault, TN_INVALID_ARGUMENT,
                          "input '%s' has shape %s, but must be a single number, since other parameters depend on it",
                          port->name, TN_SHAPE_TEXT(shape));
  const tn_tensor *known = tn_call_value(call, input);
  if (!known) return true;
  tn_ctype ctype = port->field->ctype;
  tn_ccell widened;
  if (!tn_ctype_is(ctype, known->dtype)) tn_ctype_widen(ctype, &widened, known);
  *value = tn_cvalue_load(ctype, tn_ctype_is(ctype, known->dtype) ? known->data : &widened);
  bool is_negative = value->kind == TN_CVALUE_INTEGER ? value->integer < 0 : value->real < 0;
  return !is_negative || !port->param->is_in_extents ||
         tn_fault_set(fault, TN_INVALID_ARGUMENT, "input '%s' is %s, but an extent cannot be negative", port->name,
                      TN_CVALUE_TEXT_OF(fault, *value));
}

/* Adds an input's leading dimensions to the batch, whose `dims` are kept last first. */
static bool broadcast(const tn_host_port *port, tn_shape shape, int *rank, int64_t *dims, tn_fault *fault) {
  int leading = shape.rank - port->rank;
  for (int i = 0; i < leading; i++) {
    int64_t dim = shape.dims[leading - 1 - i];
    if (i == *rank) dims[(*rank)++] = 1;
    if (dim == 1 || dim == dims[i] || (dim < 0 && dims[i] != 1)) continue;
    if (dims[i] != 1 && dims[i] >= 0)
      return tn_fault_set(fault, TN_INVALID_ARGUMENT,
                          "input '%s' has shape %s, whose dimension %" PRId64 " does not broadcast with the %" PRId64
                          " of an earlier input",
                          port->name, TN_SHAPE_TEXT(shape), dim, dims[i]);
    dims[i] = dim;
  }
  return true;
}

/* `dims` receives the dimensions of the batch's shape. */
static bool check_inputs(tn_call *call, tn_host_batch *batch, int64_t *dims, tn_fault *fault) {
  const tn_prototype *prototype = batch->geometry.prototype;
  int64_t reversed[TN_MAX_RANK];
  int rank = 0;
  bool has_rank = true;
  for (size_t i = 0; i < call->input_count; i++) {
    const tn_host_port *port = &prototype->inputs[i];
    const tn_tensor *input = call->inputs[i];
    if (!check_input_type(port, input, fault)) return false;
    if (port->param->is_symbol && !tn_param_is_text(port->param) &&
        !read_symbol(call, i, port, &batch->geometry.symbols[port->param->index], fault))
      return false;
    has_rank &= input->shape.rank >= 0;
    if (!broadcast(port, input->shape, &rank, reversed, fault)) return false;
  }
  for (int axis = 0; axis < rank; axis++) dims[axis] = reversed[rank - 1 - axis];
  batch->shape = (tn_shape){has_rank ? rank : TN_UNKNOWN, dims};
  return tn_host_geometry_solve(&batch->geometry, call->inputs, fault);
}

static tn_status set_output(tn_call *call, tn_host_batch *batch, size_t output) {
  const tn_prototype *prototype = batch->geometry.prototype;
  const tn_host_port *port = &prototype->outputs[output];
  tn_dtype dtype = batch->output_types[output] = tn_call_output_dtype(call, output);
  if (!tn_ctype_gives(port->field->ctype, dtype))
    return tn_call_fail(call, TN_INVALID_ARGUMENT,
                        "%s: output '%s' is %s, but the node declares %s; only floating-point outputs are converted",
                        prototype->name, port->name, tn_dtype_name(tn_ctypes[port->field->ctype].dtype),
                        tn_dtype_name(dtype));
  if (batch->shape.rank < 0) return TN_OK;
  int64_t dims[TN_MAX_RANK + 2 * TN_MAX_EXTENTS];
  int rank = batch->shape.rank;
  for (int axis = 0; axis < rank; axis++) dims[axis] = batch->shape.dims[axis];
  rank += tn_host_port_dims(port, &batch->geometry.sizes[port->param->index], dims + rank);
  return tn_call_set_shape(call, output, (tn_shape){rank, dims});
}

static tn_status plan_loops(tn_call *call, tn_host_batch *batch) {
  const tn_prototype *prototype = batch->geometry.prototype;
  size_t input_count = call->input_count, most = TN_MAX(batch->shape.rank, 1);
  batch->loop_dims = tn_call_memory(call, most + (most + 1) * input_count, sizeof(size_t));
  if (!batch->loop_dims) return tn_call_status(call);
  batch->strides = batch->loop_dims + most;
  size_t *spans = batch->strides + most * input_count; /* each input's positions within the dimensions seen so far */
  for (size_t i = 0; i < input_count; i++) {
    spans[i] = 1;
    batch->strides[i] = 0;
  }
  batch->positions = batch->loop_dims[0] = 1;
  for (int back = 1; back <= batch->shape.rank; back++) {
    size_t dim = batch->shape.dims[batch->shape.rank - back];
    if (dim == 1) continue;
    if (!tn_size_multiply(batch->positions, dim, &batch->positions))
      return tn_call_fail(call, TN_LIMIT_EXCEEDED, "%s: the batch %s is too large", prototype->name,
                          TN_SHAPE_TEXT(batch->shape));
    int loop = batch->loop_rank;
    TN_ASSERT((size_t)loop < most); /* each dimension adds one loop at most */
    size_t *strides = batch->strides + loop * input_count;
    bool merges = loop > 0;
    for (size_t i = 0; i < input_count; i++) {
      tn_shape shape = call->inputs[i]->shape;
      int axis = shape.rank - prototype->inputs[i].rank - back;
      strides[i] = axis >= 0 && shape.dims[axis] != 1 ? spans[i] : 0;
      if (strides[i]) spans[i] *= dim;
      merges = merges && strides[i] == (strides - input_count)[i] * batch->loop_dims[loop - 1];
    }
    if (merges)
      batch->loop_dims[loop - 1] *= dim;
    else
      batch->loop_dims[batch->loop_rank++] = dim;
  }
  batch->loop_rank = TN_MAX(batch->loop_rank, 1);
  return TN_OK;
}

static bool converts_nothing(const tn_call *call, const tn_host_batch *batch) {
  const tn_prototype *prototype = batch->geometry.prototype;
  for (size_t i = 0; i < call->input_count; i++)
    if (!tn_ctype_is(prototype->inputs[i].field->ctype, call->inputs[i]->dtype)) return false;
  for (size_t i = 0; i < call->output_count; i++)
    if (!tn_ctype_is(prototype->outputs[i].field->ctype, batch->output_types[i])) return false;
  return true;
}

static tn_status check_batch(tn_call *call, tn_host *host, bool takes_shortcuts) {
  const tn_prototype *prototype = &host->prototype;
  size_t geometry_bytes = tn_host_geometry_bytes(prototype);
  tn_host_batch *batch = tn_call_params(call, sizeof *batch);
  int rank = 0;
  for (size_t i = 0; i < call->input_count; i++) rank = TN_MAX(rank, call->inputs[i]->shape.rank);
  size_t bytes = geometry_bytes + rank * sizeof(int64_t) + call->output_count * sizeof(tn_dtype);
  char *block = batch ? tn_call_memory(call, bytes, 1) : NULL;
  if (!block) return tn_call_status(call);
  int64_t *dims = (int64_t *)(block + geometry_bytes);
  batch->host = host;
  batch->geometry = tn_host_geometry_start(prototype, &call->use->attrs, block);
  batch->output_types = (tn_dtype *)(dims + rank);
  if (host->code) tn_host_set_closures(host, batch->geometry.sizes);

  tn_fault fault;
  fault.context = call->scope->context;
  if (!check_inputs(call, batch, dims, &fault)) return tn_host_report(call, host, batch->shape, SIZE_MAX, &fault);
  for (size_t i = 0; i < call->output_count; i++) TN_TRY(set_output(call, batch, i));
  if (!tn_shape_is_known(batch->shape)) return TN_OK;
  TN_TRY(plan_loops(call, batch));
  if (takes_shortcuts && host->is_simple && batch->positions == 1 && converts_nothing(call, batch))
    call->kernel = tn_host_run_once;
  return TN_OK;
}

/* Whether the inputs and outputs are exactly those of one position. */
static bool is_single_call(const tn_call *call, const tn_host *host) {
  for (size_t i = 0; i < call->input_count; i++) {
    const tn_tensor *input = call->inputs[i];
    if (!tn_ctype_is(host->prototype.inputs[i].field->ctype, input->dtype) ||
        !tn_shape_equal(input->shape, host->inputs.items[i]->shape))
      return false;
  }
  for (size_t i = 0; i < call->output_count; i++) {
    tn_dtype dtype = call->use->attrs.count ? tn_call_output_dtype(call, i) : host->outputs.items[i]->dtype;
    if (!tn_ctype_is(host->prototype.outputs[i].field->ctype, dtype)) return false;
  }
  return true;
}

tn_status tn_host_check(tn_call *call) {
  const tn_op_use *use = call->use;
  tn_host *host = use->attrs.count ? (tn_host *)tn_host_of(use->attrs) : use->op->def.user;
  if (!host || host->prototype.is_kernel)
    return tn_call_fail(call, TN_FAILED_PRECONDITION, "no host function is bound to it; use tn_host_call or a binding");
  if (call->input_count != host->prototype.input_count) return fail_count(call, &host->prototype, true);
  if (call->output_count != host->prototype.output_count) return fail_count(call, &host->prototype, false);
  bool takes_shortcuts = !call->scope->context->options.check_hosts;
  if (!takes_shortcuts || !host->single || !is_single_call(call, host)) return check_batch(call, host, takes_shortcuts);
  call->params = host->is_plain ? (void *)host : host->single;
  call->kernel = host->is_plain ? host->direct->once : tn_host_run_once;
  for (size_t i = 0; i < call->output_count; i++) TN_TRY(tn_call_set_shape(call, i, host->outputs.items[i]->shape));
  return TN_OK;
}
