/* One call of a host function: setting up its arguments, and collecting what it gave. */
#include "ops/host/call.h"
#include <inttypes.h>
#include <string.h>

void tn_host_copy_field(const tn_param *param, const tn_param_size *size, const int64_t *dims, const tn_cfield *field,
                        char *buffer, char *dense, bool into_buffer) {
  size_t strides[TN_MAX_EXTENTS] = {0}, stride = param->type.size, count = 1;
  for (int i = 0; i < param->rank; i++) {
    int axis = param->is_colmajor ? i : param->rank - 1 - i;
    strides[axis] = stride;
    stride *= size->dims[axis];
    count *= dims[axis];
  }
  int last = param->rank - 1;
  size_t row_length = dims[last], step = strides[last], bytes = field->bytes;
  int64_t index[TN_MAX_EXTENTS] = {0};
  for (size_t done = 0; done < count; done += row_length) {
    char *element = buffer + field->offset;
    for (int axis = 0; axis < last; axis++) element += index[axis] * strides[axis];
    for (int axis = last - 1; axis >= 0 && ++index[axis] == dims[axis]; axis--) index[axis] = 0;
    if (into_buffer)
      for (size_t i = 0; i < row_length; i++, dense += bytes) tn_copy_small(element + i * step, dense, bytes);
    else
      for (size_t i = 0; i < row_length; i++, dense += bytes) tn_copy_small(dense, element + i * step, bytes);
  }
}

static bool stage_text(tn_host_worker *worker, const tn_host_port *port, tn_string text, char *to, size_t room) {
  bool is_one_char = !port->param->rank && !port->field->rank;
  if (is_one_char ? text.length != 1 : text.length > room)
    return tn_fault_set(&worker->fault, TN_INVALID_ARGUMENT, "the string '%s' has %zu bytes, but its C type holds %zu",
                        port->name, text.length, room);
  if (text.length) memcpy(to, text.bytes, text.length);
  return true;
}

static bool stage_input(tn_host_worker *worker, const tn_param *param, const tn_param_size *size, char *buffer) {
  for (size_t i = 0; i < param->type.field_count; i++) {
    const tn_cfield *field = &param->type.fields[i];
    const char *cursor = worker->cursors[param->field_inputs[i]];
    if (field->ctype == TN_C_CHAR) {
      if (!stage_text(worker, &worker->host->prototype.inputs[param->field_inputs[i]], *(const tn_string *)cursor,
                      buffer + field->offset, param->rank ? (size_t)size->bytes : field->bytes))
        return false;
    } else if (!param->rank) {
      tn_copy_small(buffer + field->offset, cursor, field->bytes);
    } else if (param->type.ctype != TN_C_STRUCT && !param->is_colmajor) {
      memcpy(buffer, cursor, size->bytes);
    } else {
      tn_host_copy_field(param, size, size->dims, field, buffer, (char *)cursor, true);
    }
  }
  return true;
}

static bool stage_list(tn_host_worker *worker, const tn_param *param, const tn_param_size *size, const char **list) {
  memset(list, 0, tn_host_buffer_bytes(param, size));
  for (int64_t i = 0; param->is_input && i < size->dims[0]; i++) {
    tn_string text = ((const tn_string *)worker->cursors[param->first_input])[i];
    list[i] = text.length ? text.bytes : "";
    if (memchr(list[i], 0, text.length))
      return tn_fault_set(&worker->fault, TN_INVALID_ARGUMENT, "string %" PRId64 " of '%s' has a NUL inside", i,
                          param->name);
  }
  return true;
}

static bool stage(tn_host_worker *worker, const tn_param *param, char *buffer) {
  const tn_host_geometry *geometry = &worker->geometry;
  const tn_param_size *size = &geometry->sizes[param->index];
  if (param->is_fixed && param->form != TN_FORM_STRING && !param->rank) {
    memcpy(buffer, &size->cell, sizeof size->cell);
    return true;
  }
  if (param->bound && !param->is_fixed) {
    int64_t bound = geometry->sizes[param->bounded->index].dims[param->bound - param->bounded->extents];
    return tn_cvalue_store(tn_cvalue_integer(bound), param->type.ctype, buffer, param->name, &worker->fault);
  }
  if (param->type.ctype == TN_C_STRING) return stage_list(worker, param, size, (const char **)buffer);
  /* Text is followed by a NUL, so that a function may treat it as a C string. */
  if (!param->is_input || param->type.ctype == TN_C_STRUCT || tn_param_is_text(param))
    tn_host_start_output(buffer, NULL, size->bytes + tn_param_is_text(param));
  if (param->is_fixed)
    return tn_host_geometry_fill(geometry, param, size->bytes / param->type.size, buffer, &worker->fault);
  return !param->is_input || stage_input(worker, param, size, buffer);
}

static bool pass_string(tn_host_worker *worker, const tn_param *param, tn_host_argument *argument) {
  tn_string text = param->is_fixed ? worker->geometry.symbols[param->index].text
                                   : *(const tn_string *)worker->cursors[param->first_input];
  argument->address = (void *)(text.length ? text.bytes : "");
  return param->rank || !memchr(argument->address, 0, text.length) ||
         tn_fault_set(&worker->fault, TN_INVALID_ARGUMENT,
                      "the string '%s' has a NUL inside; 'const char %s[n]' takes any bytes", param->name, param->name);
}

static bool set_arguments(tn_host_worker *worker) {
  const tn_prototype *prototype = &worker->host->prototype;
  tn_host_argument *argument = worker->arguments;
  for (const tn_param *param = prototype->params; param < prototype->result; param++, argument++) {
    switch (param->passing) {
    case TN_PASS_ELEMENT: worker->values[param->argument] = (void *)worker->cursors[param->first_input]; break;
    case TN_PASS_INPUT: argument->address = (void *)worker->cursors[param->first_input]; break;
    case TN_PASS_OUTPUT:
      argument->address = tn_host_output_at(worker, param->first_output);
      tn_host_start_output(argument->address, param->is_input ? worker->cursors[param->first_input] : NULL,
                           worker->geometry.sizes[param->index].bytes);
      break;
    case TN_PASS_STRING:
      if (!pass_string(worker, param, argument)) return false;
      break;
    case TN_PASS_STAGED:
      argument->address = argument->buffer;
      if (!stage(worker, param, argument->buffer)) return false;
      break;
    default: break;
    }
  }
  return !worker->run->is_guarded || tn_host_guards_enter(worker);
}

static bool take_handles(tn_host_worker *worker) {
  const tn_prototype *prototype = &worker->host->prototype;
  for (const tn_param *param = prototype->params; param < prototype->result; param++) {
    bool is_new = false;
    if (param->maker && !tn_handle_take(worker, param, &is_new)) return false;
    if (!is_new) continue;
    /* A planner may try out the buffers that it is shown. */
    if (worker->run->is_guarded && !tn_host_guards_leave(worker, param->maker->name)) return false;
    if (!set_arguments(worker)) return false;
  }
  return true;
}

bool tn_host_is_success(const tn_param *param, tn_wide code) {
  switch (param->status) {
  case TN_STATUS_EQUAL: return code == param->status_operand;
  case TN_STATUS_UNEQUAL: return code != param->status_operand;
  case TN_STATUS_AT_LEAST: return code >= param->status_operand;
  case TN_STATUS_AT_MOST: return code <= param->status_operand;
  case TN_STATUS_ABOVE: return code > param->status_operand;
  case TN_STATUS_BELOW: return code < param->status_operand;
  default: return false;
  }
}

bool tn_host_check_status(const tn_param *param, const void *value, tn_fault *fault) {
  tn_cvalue code = tn_cvalue_load(param->form == TN_FORM_POINTER ? TN_C_POINTER : param->type.ctype, value);
  if (tn_host_is_success(param, code.integer)) return true;
  if (param->form != TN_FORM_ADDRESS)
    return tn_fault_set(fault, TN_HOST_FAILED, "returned the status %s", TN_CVALUE_TEXT_OF(fault, code));
  return tn_fault_set(fault, TN_HOST_FAILED, "set the status '%s' to %s", param->name, TN_CVALUE_TEXT_OF(fault, code));
}

bool tn_host_read_lengths(tn_host_worker *worker, const tn_param *param, int64_t *dims) {
  const int64_t *bounds = worker->geometry.sizes[param->index].dims;
  for (int axis = 0; axis < param->rank; axis++) {
    const tn_param *reporter = param->extents[axis].reporter;
    dims[axis] = bounds[axis];
    if (!reporter) continue;
    tn_cvalue length = tn_cvalue_load(reporter->type.ctype, worker->arguments[reporter->index].buffer);
    if (length.integer < 0 || length.integer > bounds[axis])
      return tn_fault_set(&worker->fault, TN_HOST_FAILED,
                          "reported the length %s for '%s', which is not between 0 and its bound %" PRId64,
                          TN_CVALUE_TEXT_OF(&worker->fault, length), param->name, bounds[axis]);
    worker->run->lengths[reporter->index][worker->position] = dims[axis] = (int64_t)length.integer;
  }
  return true;
}

bool tn_host_keep_text(tn_host_worker *worker, size_t output, size_t element, const char *bytes, size_t length) {
  ((tn_host_piece *)tn_host_output_at(worker, output))[element] =
      (tn_host_piece){&worker->strings, worker->strings.length, length};
  tn_text_append(&worker->strings, bytes, length);
  return !worker->strings.failed || tn_fault_set(&worker->fault, TN_OUT_OF_MEMORY, "out of memory for the string '%s'",
                                                 worker->host->prototype.outputs[output].name);
}

static bool collect(tn_host_worker *worker, const tn_param *param) {
  const tn_param_size *size = &worker->geometry.sizes[param->index];
  int64_t cut[TN_MAX_EXTENTS] = {0};
  if (param->is_cut && !tn_host_read_lengths(worker, param, cut)) return false;
  if (param->passing == TN_PASS_OUTPUT) return true;
  const int64_t *dims = param->is_cut ? cut : size->dims;
  char *buffer = worker->arguments[param->index].buffer;
  for (size_t i = 0; i < param->type.field_count; i++) {
    const tn_cfield *field = &param->type.fields[i];
    const char *from = buffer + field->offset;
    size_t output = param->field_outputs[i];
    if (field->ctype == TN_C_CHAR) {
      size_t length = 1;
      if (param->rank)
        length = (size_t)dims[0];
      else if (field->rank)
        length = strnlen(from, field->bytes);
      if (!tn_host_keep_text(worker, output, 0, from, length)) return false;
    } else if (param->rank) {
      tn_host_copy_field(param, size, dims, field, buffer, tn_host_output_at(worker, output), false);
    } else {
      tn_copy_small(tn_host_output_at(worker, output), from, field->bytes);
    }
  }
  return true;
}

TN_CALLS_BY_ABI static bool collect_returned_string(tn_host_worker *worker, char *text) {
  if (!text) return tn_fault_set(&worker->fault, TN_HOST_FAILED, "returned NULL in place of a string");
  const tn_param *result = worker->host->prototype.result;
  bool is_kept = tn_host_keep_text(worker, result->first_output, 0, text, strlen(text));
  if (result->release_name) ((tn_destructor)worker->host->helpers[result->index].release)(text);
  return is_kept;
}

bool tn_host_collect_result(tn_host_worker *worker) {
  const tn_param *result = worker->host->prototype.result;
  const tn_host_argument *returned = &worker->arguments[result->index];
  if (!result->is_output || result->type.ctype == TN_C_OBJECT) return true;
  if (result->form == TN_FORM_STRING) return collect_returned_string(worker, returned->cell.pointer);
  if (result->type.ctype == TN_C_STRUCT || result->type.ctype == TN_C_CHAR) return collect(worker, result);
  tn_copy_small(tn_host_output_at(worker, result->first_output), returned->buffer, result->type.size);
  return true;
}

bool tn_host_check_statuses(tn_host_worker *worker) {
  const tn_prototype *prototype = &worker->host->prototype;
  for (const tn_param *param = prototype->params; param <= prototype->result; param++)
    if (param->status && !tn_host_check_status(param, worker->arguments[param->index].buffer, &worker->fault))
      return false;
  return true;
}

bool tn_host_collect_params(tn_host_worker *worker) {
  const tn_prototype *prototype = &worker->host->prototype;
  for (const tn_param *param = prototype->params; param < prototype->result; param++)
    if (param->is_output && !tn_param_holds_pointers(param) && (param->passing == TN_PASS_STAGED || param->is_cut) &&
        !collect(worker, param))
      return false;
  return true;
}

static bool follow_strings(tn_host_worker *worker) {
  const tn_prototype *prototype = &worker->host->prototype;
  if (!tn_host_geometry_update(&worker->geometry, worker->run->call->inputs, worker->cursors, &worker->fault))
    return false;
  for (size_t i = 0; prototype->has_checks && i < prototype->input_count; i++)
    if (prototype->inputs[i].param->is_checked &&
        !tn_host_geometry_verify(&worker->geometry, prototype->inputs[i].param, worker->cursors[i], &worker->fault))
      return false;
  return true;
}

bool tn_host_call_position(tn_host_worker *worker) {
  const tn_host *host = worker->host;
  const tn_prototype *prototype = &host->prototype;
  const tn_param *result = prototype->result;
  if (prototype->is_varying && !follow_strings(worker)) return false;
  if (!set_arguments(worker) || (prototype->handle_count && !take_handles(worker))) return false;
  if (tn_prototype_is_linked(prototype)) return tn_host_call_linked(worker);
  tn_csignature_call(&host->signature, host->code, worker->values, worker->arguments[result->index].buffer);
  bool is_collected = tn_host_collect_result(worker);
  if (worker->run->is_guarded && !tn_host_guards_leave(worker, "it")) return false;
  /* A function that failed need not have set its lengths. */
  if (prototype->has_status && !tn_host_check_statuses(worker)) return false;
  return (!prototype->has_aftermath || tn_host_collect_params(worker)) && is_collected;
}
