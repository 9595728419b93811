/* The general kernel of HostCall: whole tensors to and from C's types, and the batch over the threads. */
#include "ops/host/call.h"
#include <inttypes.h>
#include <string.h>
#include <time.h>

/* A finished output: the op's own tensor, or one that is yet to be given to it. */
typedef struct finished_output {
  tn_tensor *tensor;
  bool is_owned;
} finished_output;

static const tn_prototype *prototype_of(const tn_host_run *run) { return &run->batch->host->prototype; }

static tn_status report(const tn_host_run *run, size_t position, const tn_fault *fault) {
  return tn_host_report(run->call, run->batch->host, run->batch->shape, position, fault);
}

/* The bytes of one position in an output's column. */
static size_t port_bytes(const tn_host_port *port, const tn_param_size *size) {
  if (port->field->ctype == TN_C_CHAR) return sizeof(tn_host_piece);
  size_t element = port->field->ctype == TN_C_STRING ? sizeof(tn_host_piece) : port->field->bytes, bytes = element;
  bool fits = !port->param->rank || tn_size_multiply(size->bytes / port->param->type.size, element, &bytes);
  return fits ? bytes : SIZE_MAX;
}

static tn_status set_inputs(tn_host_run *run) {
  tn_call *call = run->call;
  for (size_t i = 0; i < call->input_count; i++) {
    const tn_host_port *port = &prototype_of(run)->inputs[i];
    const tn_tensor *input = call->inputs[i];
    tn_ctype ctype = port->field->ctype;
    tn_host_column *column = &run->inputs[i];
    *column = (tn_host_column){input->data, tn_ctype_is_text(ctype) ? sizeof(tn_string) : tn_ctypes[ctype].size};
    if (!tn_ctype_is(ctype, input->dtype)) {
      column->data = tn_call_memory(call, input->count, column->stride);
      if (!column->data) return tn_call_status(call);
      tn_ctype_widen(ctype, column->data, input);
    }
    for (int back = 1; back <= port->rank; back++) column->stride *= tn_shape_dim(input->shape, -back);
    if (!port->param->is_checked || prototype_of(run)->is_varying) continue;
    size_t bytes = input->count * (ctype == TN_C_CHAR ? sizeof(tn_string) : tn_ctypes[ctype].size);
    tn_host_geometry geometry = run->batch->geometry;
    geometry.attrs = &call->use->attrs;
    tn_fault fault = {.context = call->scope->context};
    for (size_t at = 0; at < bytes; at += column->stride)
      if (!tn_host_geometry_verify(&geometry, port->param, column->data + at, &fault))
        return report(run, SIZE_MAX, &fault);
  }
  return TN_OK;
}

/* Points the cursors at a position, and returns how many follow from there at the innermost strides. */
static size_t seek(tn_host_worker *worker, size_t position) {
  const tn_host_run *run = worker->run;
  const tn_host_batch *batch = run->batch;
  size_t input_count = run->call->input_count, in_row = 0;
  worker->position = position;
  for (size_t i = 0; i < input_count; i++) worker->cursors[i] = run->inputs[i].data;
  for (int loop = 0; position; loop++) {
    size_t index = position % batch->loop_dims[loop];
    position /= batch->loop_dims[loop];
    if (!loop) in_row = index;
    for (size_t i = 0; i < input_count; i++)
      worker->cursors[i] += index * batch->strides[loop * input_count + i] * run->inputs[i].stride;
  }
  return batch->loop_dims[0] - in_row;
}

static void run_range(tn_host_worker *worker, size_t begin, size_t end) {
  while (begin < end) {
    size_t in_row = seek(worker, begin), count = TN_MIN(in_row, end - begin);
    if (!tn_host_run_row(worker, count)) return;
    begin += count;
  }
}

static uint64_t now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return (uint64_t)time.tv_sec * 1000000000 + time.tv_nsec;
}

static void run_share(size_t begin, size_t end, size_t thread, void *user) {
  tn_host_run *run = user;
  uint64_t start = begin ? 0 : now();
  run_range(run->workers[thread], begin, end);
  if (!begin) atomic_store_explicit(&run->batch->host->nanoseconds, (now() - start) / end + 1, memory_order_relaxed);
}

static void free_strings(void *text) { tn_text_free(text); }

static tn_host_worker *new_worker(tn_host_run *run) {
  const tn_prototype *prototype = prototype_of(run);
  size_t params = prototype->param_count + 1;
  size_t geometry_bytes = prototype->is_varying ? tn_host_geometry_bytes(prototype) : 0;
  size_t head = tn_round_up(sizeof(tn_host_worker), 16) + geometry_bytes;
  size_t copy_count = params + prototype->input_count + prototype->written_count;
  size_t bytes = head + params * (sizeof(tn_host_argument) + sizeof(tn_host_advance) + sizeof(void *)) +
                 copy_count * sizeof(tn_host_copy) + prototype->input_count * sizeof(char *);
  char *block = tn_call_memory(run->call, bytes, 1);
  if (!block) return NULL;
  tn_host_worker *worker = (tn_host_worker *)block;
  worker->run = run;
  worker->host = run->batch->host;
  worker->failed_position = SIZE_MAX;
  worker->geometry = run->batch->geometry;
  worker->arguments = (tn_host_argument *)(block + head);
  worker->advances = (tn_host_advance *)(worker->arguments + params);
  worker->copies = (tn_host_copy *)(worker->advances + params);
  worker->values = (void **)(worker->copies + copy_count);
  worker->cursors = (const char **)(worker->values + params);
  worker->strings = (tn_text){.context = worker->fault.context = run->call->scope->context};
  if (geometry_bytes) {
    worker->geometry = tn_host_geometry_start(prototype, NULL, block + head - geometry_bytes);
    memcpy(worker->geometry.symbols, run->batch->geometry.symbols, geometry_bytes);
  }
  worker->geometry.attrs = &run->call->use->attrs;
  return worker;
}

static tn_status equip_worker(tn_host_worker *worker) {
  tn_call *call = worker->run->call;
  const tn_prototype *prototype = &worker->host->prototype;
  for (const tn_param *param = prototype->params; param <= prototype->result; param++) {
    tn_host_argument *argument = &worker->arguments[param->index];
    argument->address = NULL;
    argument->guard = NULL;
    argument->buffer = (char *)&argument->cell;
    /* With room for a NUL, and for libffi to read a struct in whole words. */
    size_t bytes = worker->run->largest[param->index].bytes;
    if ((param->passing == TN_PASS_STAGED || param == prototype->result) && bytes >= sizeof argument->cell) {
      argument->buffer = tn_call_memory(call, bytes + 8, 1);
      if (!argument->buffer) return tn_call_status(call);
    }
    if (param->maker) {
      argument->key = tn_call_memory(call, param->maker->param_count, sizeof(uint64_t));
      if (!argument->key) return tn_call_status(call);
    }
    if (param == prototype->result) break;
    void **value = &worker->values[param->argument];
    if (param->passing == TN_PASS_CONSTANT)
      *value = &worker->geometry.sizes[param->index].cell;
    else
      *value = param->form == TN_FORM_VALUE ? (void *)argument->buffer : &argument->address;
  }
  for (size_t i = 0; i < prototype->written_count; i++)
    if (tn_ctype_is_text(prototype->outputs[i].field->ctype))
      return tn_call_defer(call, &worker->strings, free_strings);
  return TN_OK;
}

static bool note_size(const tn_param *param, const tn_param_size *size, tn_param_size *largest, tn_fault *fault) {
  largest->bytes = TN_MAX(largest->bytes, size->bytes);
  for (int axis = 0; param->is_output && !tn_param_is_text(param) && axis < param->rank; axis++) {
    if (largest->dims[axis] >= 0 && largest->dims[axis] != size->dims[axis] && !param->extents[axis].reporter)
      return tn_fault_set(fault, TN_INVALID_ARGUMENT,
                          "the extent '%s' of '%s' is %" PRId64 ", but %" PRId64 " before; a tensor cannot be ragged",
                          param->extents[axis].formula.text, param->name, size->dims[axis], largest->dims[axis]);
    largest->dims[axis] = size->dims[axis];
  }
  return true;
}

/* Where sizes follow the lengths of strings, finds the room that any position needs. */
static tn_status survey(tn_host_run *run, tn_host_worker *worker) {
  const tn_prototype *prototype = prototype_of(run);
  tn_param_size *largest = tn_call_memory(run->call, prototype->param_count + 1, sizeof *largest);
  if (!largest) return tn_call_status(run->call);
  run->largest = memcpy(largest, run->largest, (prototype->param_count + 1) * sizeof *largest);
  bool needs_room = false;
  for (const tn_param *param = prototype->params; param < prototype->result; param++) {
    largest[param->index].bytes = TN_MAX(largest[param->index].bytes, 0);
    needs_room |= param->is_varying && param->rank && (param->passing == TN_PASS_STAGED || param->is_output);
  }
  for (size_t position = 0; needs_room && position < run->batch->positions; position++) {
    seek(worker, position);
    bool fits = tn_host_geometry_update(&worker->geometry, run->call->inputs, worker->cursors, &worker->fault);
    for (size_t i = 0; fits && i < prototype->param_count; i++)
      fits = note_size(&prototype->params[i], &worker->geometry.sizes[i], &largest[i], &worker->fault);
    if (!fits) return report(run, position, &worker->fault);
  }
  return TN_OK;
}

/* The shape of an output, with the lengths that were reported; what no position told is 0. */
static tn_shape output_shape(const tn_host_run *run, const tn_host_port *port, int64_t *dims) {
  tn_shape batch = run->batch->shape;
  for (int axis = 0; axis < batch.rank; axis++) dims[axis] = batch.dims[axis];
  int64_t *own = dims + batch.rank;
  tn_host_port_dims(port, &run->largest[port->param->index], own);
  for (int axis = 0; axis < port->rank; axis++) {
    const tn_param *reporter = axis < port->param->rank ? port->param->extents[axis].reporter : NULL;
    own[axis] = reporter && run->batch->positions ? run->lengths[reporter->index][0] : TN_MAX(own[axis], 0);
  }
  return (tn_shape){batch.rank + port->rank, dims};
}

static tn_status make_output(const tn_host_run *run, size_t output, bool is_trial, finished_output *finished) {
  if (!is_trial && tn_call_output(run->call, output)) {
    finished->tensor = run->call->outputs[output];
    return TN_OK;
  }
  int64_t dims[TN_MAX_RANK + 2 * TN_MAX_EXTENTS];
  finished->tensor = tn_tensor_new(run->call->scope, run->batch->output_types[output],
                                   output_shape(run, &prototype_of(run)->outputs[output], dims));
  finished->is_owned = finished->tensor;
  return finished->tensor ? TN_OK : tn_call_status(run->call);
}

static bool is_written_in_place(const tn_host_run *run, size_t output) {
  const tn_host_port *port = &prototype_of(run)->outputs[output];
  return output < run->call->output_count && !tn_ctype_is_text(port->field->ctype) && !port->param->is_cut &&
         tn_ctype_is(port->field->ctype, run->batch->output_types[output]);
}

static tn_status set_outputs(tn_host_run *run, bool is_trial, finished_output *finished) {
  tn_call *call = run->call;
  const tn_prototype *prototype = prototype_of(run);
  for (size_t i = 0; i < prototype->written_count; i++) {
    const tn_host_port *port = &prototype->outputs[i];
    tn_host_column *column = &run->outputs[i];
    column->stride = port_bytes(port, &run->largest[port->param->index]);
    if (is_written_in_place(run, i)) {
      TN_TRY(make_output(run, i, is_trial, &finished[i]));
      column->data = finished[i].tensor->data;
    } else {
      column->data = tn_call_memory(call, run->batch->positions, column->stride);
      if (!column->data) return tn_call_status(call);
    }
  }
  for (const tn_param *param = prototype->params; param <= prototype->result; param++) {
    if (!param->bound) continue;
    run->lengths[param->index] = tn_call_memory(call, run->batch->positions, sizeof(int64_t));
    if (!run->lengths[param->index]) return tn_call_status(call);
  }
  return TN_OK;
}

static tn_status check_lengths(const tn_host_run *run, const tn_host_port *port) {
  for (int axis = 0; axis < TN_MIN(port->rank, port->param->rank); axis++) {
    const tn_param *reporter = port->param->extents[axis].reporter;
    for (size_t position = 1; reporter && position < run->batch->positions; position++) {
      const int64_t *lengths = run->lengths[reporter->index];
      if (lengths[position] == lengths[0]) continue;
      tn_fault fault = {.context = run->call->scope->context};
      tn_fault_set(&fault, TN_HOST_FAILED,
                   "reported the length %" PRId64 " for '%s', but %" PRId64 " before; a tensor cannot be ragged",
                   lengths[position], port->name, lengths[0]);
      return report(run, position, &fault);
    }
  }
  return TN_OK;
}

static tn_status finish_output(const tn_host_run *run, size_t output, bool is_trial, finished_output *finished) {
  const tn_host_port *port = &prototype_of(run)->outputs[output];
  const tn_host_column *column = &run->outputs[output];
  tn_ctype ctype = port->field->ctype;
  TN_TRY(check_lengths(run, port));
  TN_TRY(make_output(run, output, is_trial, finished));
  tn_tensor *tensor = finished->tensor;
  if (!tensor->count) return TN_OK;
  if (tn_ctype_is_text(ctype)) {
    size_t length = port->rank ? (size_t)tn_shape_dim(tensor->shape, -1) : 1;
    tn_string *next = tensor->data;
    for (size_t position = 0; position < run->batch->positions; position++) {
      const tn_host_piece *pieces = (const tn_host_piece *)(column->data + position * column->stride);
      for (size_t i = 0; i < length; i++)
        *next++ = (tn_string){pieces[i].length, tn_text_string(pieces[i].text) + pieces[i].offset};
    }
    return finished->is_owned ? tn_tensor_seal(run->call->scope, tensor) : TN_OK;
  }
  size_t rows = port->param->is_cut ? TN_MAX(run->batch->positions, 1) : 1, count = tensor->count / rows;
  size_t bytes = count * tn_dtype_sizes[tensor->dtype];
  for (size_t row = 0; row < rows; row++) {
    char *from = column->data + row * column->stride, *to = (char *)tensor->data + row * bytes;
    if (tn_ctype_is(ctype, tensor->dtype))
      memcpy(to, from, bytes);
    else
      tn_ctype_round(ctype, from, tensor->dtype, to, count);
  }
  return TN_OK;
}

/* The positions that are worth another thread's while, or 0 to use none. */
static size_t choose_grain(const tn_host_run *run) {
  enum { WORTHWHILE_NANOSECONDS = 20000 };
  tn_host *host = run->batch->host;
  if (run->call->scope->context->options.threads < 2 || !host->prototype.is_stateless || run->is_guarded ||
      run->batch->positions < 2 || host->prototype.callback_count /* which run in this thread's scope */)
    return 0;
  uint64_t nanoseconds = atomic_load_explicit(&host->nanoseconds, memory_order_relaxed);
  return nanoseconds ? WORTHWHILE_NANOSECONDS / nanoseconds + 1 : 1;
}

static tn_status call_all(tn_host_run *run, tn_host_worker *first) {
  const tn_prototype *prototype = prototype_of(run);
  size_t grain = choose_grain(run), positions = run->batch->positions;
  bool is_shared = grain && positions > grain;
  size_t worker_count = is_shared ? run->call->scope->context->options.threads : 1;
  tn_host_worker **workers = run->workers = tn_call_memory(run->call, worker_count, sizeof first);
  if (!workers) return tn_call_status(run->call);
  for (size_t i = 0; i < worker_count; i++) {
    workers[i] = i ? new_worker(run) : first;
    if (!workers[i]) return tn_call_status(run->call);
    TN_TRY(equip_worker(workers[i]));
  }
  if (is_shared)
    tn_call_parallel(run->call, positions, grain, run_share, run);
  else if (grain)
    run_share(0, positions, 0, run);
  else
    run_range(first, 0, positions);

  tn_status status = TN_OK;
  size_t failure = atomic_load_explicit(&run->first_failure, memory_order_relaxed);
  for (size_t i = 0; i < worker_count; i++) {
    for (const tn_param *param = prototype->params; prototype->handle_count && param < prototype->result; param++)
      if (param->maker) tn_handle_return(workers[i], param);
    if (failure != SIZE_MAX && workers[i]->failed_position == failure)
      status = report(run, failure, &workers[i]->fault);
  }
  return status;
}

/* Runs the whole batch. A trial leaves the op's own outputs alone. */
static tn_status run_all(tn_call *call, bool is_trial, finished_output *finished) {
  const tn_host_batch *batch = call->params;
  const tn_prototype *prototype = &batch->host->prototype;
  size_t column_count = call->input_count + prototype->written_count;
  tn_host_run run = {.call = call,
                     .batch = batch,
                     .largest = batch->geometry.sizes,
                     .first_failure = SIZE_MAX,
                     .is_guarded = call->scope->context->options.check_hosts,
                     .guard_seed = is_trial};
  run.inputs =
      tn_call_memory(call, column_count * sizeof(tn_host_column) + (prototype->param_count + 1) * sizeof(int64_t *), 1);
  tn_host_worker *first = run.inputs ? new_worker(&run) : NULL;
  if (!first) return tn_call_status(call);
  run.outputs = run.inputs + call->input_count;
  run.lengths = (int64_t **)(run.inputs + column_count);
  TN_TRY(set_inputs(&run));
  if (prototype->is_varying) TN_TRY(survey(&run, first));
  TN_TRY(set_outputs(&run, is_trial, finished));
  if (batch->positions) TN_TRY(call_all(&run, first));
  for (size_t i = 0; i < call->output_count; i++)
    if (!is_written_in_place(&run, i)) TN_TRY(finish_output(&run, i, is_trial, &finished[i]));
  return TN_OK;
}

static tn_status run_again_and_compare(tn_call *call, const finished_output *first, finished_output *second) {
  const tn_prototype *prototype = &((const tn_host_batch *)call->params)->host->prototype;
  tn_status status = run_all(call, true, second);
  if (status == TN_HOST_FAILED)
    return tn_call_fail(call, TN_CHECK_FAILED, "%s is declared stateless, but failed on inputs that it had taken: %s",
                        prototype->name, tn_error_message(call->scope));
  for (size_t i = 0; !status && i < call->output_count; i++)
    if (!tn_tensor_identical(first[i].tensor, second[i].tensor))
      return tn_call_fail(call, TN_CHECK_FAILED,
                          "%s is declared stateless, but gave two different values of '%s' for the same inputs; it "
                          "keeps state, or reads outside a buffer",
                          prototype->name, prototype->outputs[i].name);
  return status;
}

tn_status tn_host_run_batch(tn_call *call) {
  const tn_host *host = ((const tn_host_batch *)call->params)->host;
  if (!host->code) return tn_host_fail_codeless(call, host);
  size_t count = call->output_count;
  finished_output *finished = tn_call_memory(call, 2 * count, sizeof *finished);
  if (!finished) return tn_call_status(call);
  memset(finished, 0, 2 * count * sizeof *finished);
  tn_status status = run_all(call, false, finished);
  if (!status && host->prototype.is_stateless && call->scope->context->options.check_hosts)
    status = run_again_and_compare(call, finished, finished + count);
  for (size_t i = 0; i < 2 * count; i++) {
    if (!finished[i].is_owned) continue;
    if (!status && i < count) status = tn_call_set_output(call, i, finished[i].tensor);
    tn_recycle(call->scope, finished[i].tensor);
  }
  return status;
}
