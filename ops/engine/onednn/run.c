/* Running the steps. oneDNN's memory objects point at one run's buffers, so each run at a time has its own set. */
#include "onednn.h"
#include <stdlib.h>
#include <string.h>

typedef struct bound_step {
  dnnl_exec_arg_t arguments[MOST_ARGUMENTS];
  void *addresses[MOST_ARGUMENTS]; /* that the arguments point at */
} bound_step;

typedef struct runner {
  struct runner *next;
  dnnl_stream_t stream;
  bound_step steps[];
} runner;

static void free_runner(const executable *x, runner *r) {
  for (size_t i = 0; i < x->step_count; i++)
    for (int k = 0; k < MOST_ARGUMENTS; k++) dnnl_memory_destroy(r->steps[i].arguments[k].memory);
  dnnl_stream_destroy(r->stream);
  free(r);
}

void free_runners(executable *x) {
  for (runner *r = x->idle_runners, *next; r; r = next) {
    next = r->next;
    free_runner(x, r);
  }
}

static dnnl_status_t new_runner(const executable *x, runner **made) {
  runner *r = calloc(1, sizeof *r + x->step_count * sizeof *r->steps);
  if (!r) return dnnl_out_of_memory;
  dnnl_status_t status = dnnl_stream_create(&r->stream, x->device->engine, dnnl_stream_default_flags);
  bound_step *bound = r->steps;
  for (const step *t = x->steps; t; t = t->next, bound++)
    for (int k = 0; !status && t->primitive && k < t->argument_count; k++) {
      bound->arguments[k].arg = t->arguments[k].role;
      status = dnnl_memory_create(&bound->arguments[k].memory, t->arguments[k].layout, x->device->engine, NULL);
    }
  if (status) {
    free_runner(x, r);
    return status;
  }
  *made = r;
  return dnnl_success;
}

/* The two innermost axes of a copy, whose runs are often too short for memcpy. */
static void copy_plane(const tn_layer *copy, const float *from, float *to) {
  int last = copy->rank - 1;
  int64_t rows = last ? copy->dims[last - 1] : 1, length = copy->dims[last];
  int64_t from_row = last ? copy->input_strides[last - 1] : 0, to_row = last ? copy->output_strides[last - 1] : 0;
  int64_t from_step = copy->input_strides[last], to_step = copy->output_strides[last];
  if (from_step == 1 && to_step == 1 && length == 2)
    for (int64_t row = 0; row < rows; row++) memcpy(to + row * to_row, from + row * from_row, 2 * sizeof *to);
  else if (from_step == 1 && to_step == 1 && length >= 8)
    for (int64_t row = 0; row < rows; row++)
      memcpy(to + row * to_row, from + row * from_row, (size_t)length * sizeof *to);
  else
    for (int64_t row = 0; row < rows; row++)
      for (int64_t i = 0; i < length; i++) to[row * to_row + i * to_step] = from[row * from_row + i * from_step];
}

static void run_copy(const step *t, const float *from, float *to) {
  const tn_layer *copy = t->copy;
  if (copy->clears) memset(to, 0, t->arguments[1].buffer->bytes);
  int64_t index[TN_LAYER_RANK] = {0}, from_at = copy->input_offset, to_at = copy->output_offset;
  for (int axis = 0; axis >= 0;) {
    copy_plane(copy, from + from_at, to + to_at);
    for (axis = copy->rank - 3; axis >= 0; axis--) {
      int64_t moves = ++index[axis] < copy->dims[axis] ? 1 : 1 - index[axis];
      from_at += moves * copy->input_strides[axis];
      to_at += moves * copy->output_strides[axis];
      if (moves == 1) break;
      index[axis] = 0;
    }
  }
}

static void run_own(const step *t, void *const *addresses) {
  if (t->copy) run_copy(t, addresses[0], addresses[1]);
  if (t->gathering) run_gathering(t->gathering, addresses[0], addresses[1], addresses[2]);
}

static void *address_of(const buffer *of, const float *const *inputs, float *const *outputs, char *workspace) {
  switch (of->place) {
  case IN_WORKSPACE: return workspace + of->at;
  case IN_INPUT: return (void *)inputs[of->at];
  case IN_OUTPUT: return outputs[of->at];
  default: return of->constant;
  }
}

static dnnl_status_t run_with(const executable *x, runner *r, const float *const *inputs, float *const *outputs,
                              char *workspace) {
  dnnl_status_t status = dnnl_success;
  bound_step *bound = r->steps;
  for (const step *t = x->steps; t && !status; t = t->next, bound++) {
    for (int k = 0; !status && k < t->argument_count; k++) {
      void *address = address_of(t->arguments[k].buffer, inputs, outputs, workspace);
      if (t->primitive && address != bound->addresses[k])
        status = dnnl_memory_set_data_handle(bound->arguments[k].memory, address);
      bound->addresses[k] = status ? NULL : address;
    }
    if (status) break;
    if (t->primitive) {
      status = dnnl_primitive_execute(t->primitive, r->stream, t->argument_count, bound->arguments);
    } else {
      status = dnnl_stream_wait(r->stream);
      if (!status) run_own(t, bound->addresses);
    }
  }
  return status ? status : dnnl_stream_wait(r->stream);
}

tn_status run_steps(tn_scope *s, executable *x, const float *const *inputs, float *const *outputs, char *workspace) {
  pthread_mutex_lock(&x->lock);
  runner *r = x->idle_runners;
  if (r) x->idle_runners = r->next;
  pthread_mutex_unlock(&x->lock);
  dnnl_status_t status = r ? dnnl_success : new_runner(x, &r);
  if (status) return check_dnnl(s, status);
  status = run_with(x, r, inputs, outputs, workspace);
  pthread_mutex_lock(&x->lock);
  r->next = x->idle_runners;
  x->idle_runners = r;
  pthread_mutex_unlock(&x->lock);
  return check_dnnl(s, status);
}
