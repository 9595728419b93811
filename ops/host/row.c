/* Calls for a row: positions between which every input advances by a fixed stride. */
#include "ops/host/call.h"

static void run_direct(const tn_host_worker *worker, size_t count) {
  const tn_host_run *run = worker->run;
  const tn_prototype *prototype = &worker->host->prototype;
  tn_host_stream streams[TN_MOST_DIRECT_ARGUMENTS];
  for (const tn_param *param = prototype->params; param < prototype->result; param++) {
    if (param->is_unused) continue;
    size_t input = param->first_input;
    streams[param->argument] =
        param->is_input ? (tn_host_stream){worker->cursors[input], run->batch->strides[input] * param->type.size}
                        : (tn_host_stream){worker->values[param->argument], 0};
  }
  worker->host->direct->loop(worker->host->code, streams, run->outputs->data + worker->position * run->outputs->stride,
                             count);
}

/* Earlier positions go on after a failure, so that the one reported does not depend on the threads. */
static bool is_past_failure(const tn_host_worker *worker, size_t position) {
  return atomic_load_explicit(&worker->run->first_failure, memory_order_relaxed) < position;
}

static bool note_failure(tn_host_worker *worker, size_t position) {
  _Atomic size_t *first_failure = &worker->run->first_failure;
  size_t first = atomic_load(first_failure);
  while (position < first && !atomic_compare_exchange_weak(first_failure, &first, position)) continue;
  worker->failed_position = position;
  return false;
}

static bool run_positions(tn_host_worker *worker, size_t count) {
  const tn_host_run *run = worker->run;
  size_t input_count = run->call->input_count;
  for (size_t end = worker->position + count;;) {
    if (is_past_failure(worker, worker->position)) return false;
    if (!tn_host_call_position(worker)) return note_failure(worker, worker->position);
    if (++worker->position == end) return true;
    for (size_t i = 0; i < input_count; i++) worker->cursors[i] += run->batch->strides[i] * run->inputs[i].stride;
  }
}

/* For a regular host, all that position.c would do for each call comes down to these. */
typedef struct row_steps {
  tn_host_copy *before, *before_end, *after, *after_end;
  tn_host_advance *advances, *advances_end;
} row_steps;

static tn_host_stream input_stream(const tn_host_worker *worker, size_t input) {
  return (tn_host_stream){worker->cursors[input],
                          worker->run->batch->strides[input] * worker->run->inputs[input].stride};
}

static tn_host_stream output_stream(const tn_host_worker *worker, size_t output) {
  const tn_host_column *column = &worker->run->outputs[output];
  return (tn_host_stream){column->data + worker->position * column->stride, column->stride};
}

static void add_advance(row_steps *steps, void **pointer, tn_host_stream stream) {
  *pointer = (void *)stream.data;
  *steps->advances_end++ = (tn_host_advance){pointer, stream.stride};
}

static void add_staging(row_steps *steps, const tn_host_worker *worker, const tn_param *param) {
  const tn_param_size *size = &worker->geometry.sizes[param->index];
  const char *buffer = worker->arguments[param->index].buffer;
  bool is_result = param == worker->host->prototype.result;
  if (!param->is_input && !is_result)
    *steps->before_end++ =
        (tn_host_copy){{buffer, 0}, {param->is_fixed ? (const char *)&size->cell : NULL, 0}, size->bytes};
  for (size_t i = 0; i < param->type.field_count; i++) {
    const tn_cfield *field = &param->type.fields[i];
    tn_host_stream place = {buffer + field->offset, 0};
    size_t bytes = param->rank ? (size_t)size->bytes : field->bytes;
    if (param->is_input)
      *steps->before_end++ = (tn_host_copy){place, input_stream(worker, param->field_inputs[i]), bytes};
    if (param->is_output)
      *steps->after_end++ = (tn_host_copy){output_stream(worker, param->field_outputs[i]), place, bytes};
  }
}

static row_steps plan_row(tn_host_worker *worker) {
  const tn_prototype *prototype = &worker->host->prototype;
  tn_host_copy *before = worker->copies + prototype->written_count;
  row_steps steps = {before, before, worker->copies, worker->copies, worker->advances, worker->advances};
  for (const tn_param *param = prototype->params; param < prototype->result; param++) {
    tn_host_argument *argument = &worker->arguments[param->index];
    tn_host_stream input = param->is_input ? input_stream(worker, param->first_input) : (tn_host_stream){0};
    if (param->passing == TN_PASS_ELEMENT) {
      add_advance(&steps, &worker->values[param->argument], input);
    } else if (param->passing == TN_PASS_INPUT) {
      add_advance(&steps, &argument->address, input);
    } else if (param->passing == TN_PASS_OUTPUT) {
      tn_host_stream output = output_stream(worker, param->first_output);
      add_advance(&steps, &argument->address, output);
      *steps.before_end++ = (tn_host_copy){output, input, worker->geometry.sizes[param->index].bytes};
    } else if (param->passing == TN_PASS_STAGED) {
      argument->address = argument->buffer;
      add_staging(&steps, worker, param);
    }
  }
  add_staging(&steps, worker, prototype->result);
  return steps;
}

static inline char *at(tn_host_stream stream, size_t index) { return (char *)stream.data + index * stream.stride; }

static bool run_regular(tn_host_worker *worker, size_t count) {
  const tn_host *host = worker->host;
  const row_steps steps = plan_row(worker);
  void *returned = worker->arguments[host->prototype.param_count].buffer;
  bool can_fail = host->prototype.has_status;
  for (size_t i = 0; i < count; i++) {
    if (can_fail && is_past_failure(worker, worker->position + i)) return false;
    for (const tn_host_copy *copy = steps.before; copy < steps.before_end; copy++)
      tn_host_start_output(at(copy->to, i), copy->from.data ? at(copy->from, i) : NULL, copy->bytes);
    tn_csignature_call(&host->signature, host->code, worker->values, returned);
    if (can_fail && !tn_host_check_statuses(worker)) return note_failure(worker, worker->position + i);
    for (const tn_host_copy *copy = steps.after; copy < steps.after_end; copy++)
      tn_copy_small(at(copy->to, i), copy->from.data, copy->bytes);
    for (const tn_host_advance *advance = steps.advances; advance < steps.advances_end; advance++)
      *advance->pointer = (char *)*advance->pointer + advance->stride;
  }
  return true;
}

bool tn_host_run_row(tn_host_worker *worker, size_t count) {
  const tn_host *host = worker->host;
  if (worker->run->is_guarded || !host->is_regular) return run_positions(worker, count);
  if (!host->direct) return run_regular(worker, count);
  run_direct(worker, count);
  return true;
}
