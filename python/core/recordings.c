/* Reading recordings. */
#include "core.h"

static PyObject *open_recording(PyObject *module, PyObject *arguments) {
  (void)module;
  tn_context *context;
  const char *path;
  py_call call;
  if (!PyArg_ParseTuple(arguments, "O&y", py_as_context, &context, &path) || !py_call_begin(&call, context))
    return NULL;
  tn_recording *recording;
  PY_WITHOUT_GIL(&call, recording = tn_recording_open(call.s, path));
  if (!recording) return py_call_end(&call, NULL);
  const tn_recording_info *info = tn_recording_describe(recording);
  bool is_complete = !info->is_cut && !info->is_full && !info->dropped_first && !info->dropped_later;
  return py_call_end(&call, Py_BuildValue("NKiNN", py_handle_new(call.s, recording, PY_NO_BUFFER),
                                          (unsigned long long)info->op_count, (int)info->level,
                                          PyBool_FromLong(is_complete), py_text(info->error)));
}

static PyObject *from_value(tn_scope *s, tn_recording *recording, const tn_recorded_value *value) {
  if (value->has_data) {
    tn_tensor *tensor = tn_recording_tensor(s, recording, value);
    return tensor ? py_from_tensor(s, tensor, PY_SHARE) : NULL;
  }
  if (!value->has_health) return py_spec("", value->dtype, value->shape);
  tn_health health;
  if (tn_recording_health(s, recording, value, &health)) return NULL;
  unsigned long long infinities = health.negative_infinities + health.positive_infinities;
  return PyObject_CallMethod(py_helpers, "Health", "sNdddKK", tn_dtype_name(value->dtype), py_shape(value->shape),
                             health.minimum, health.maximum, health.mean, (unsigned long long)health.nans, infinities);
}

static PyObject *from_values(tn_scope *s, tn_recording *recording, size_t count,
                             const tn_recorded_value *const *values) {
  PyObject *tuple = PyTuple_New((Py_ssize_t)count);
  for (size_t i = 0; tuple && i < count; i++) {
    PyObject *item = from_value(s, recording, values[i]);
    if (!item || PyTuple_SetItem(tuple, (Py_ssize_t)i, item)) Py_CLEAR(tuple);
  }
  return tuple;
}

static PyObject *from_op(tn_scope *s, tn_recording *recording, const tn_recorded_op *op) {
  PyObject *attrs = py_from_attrs(s, op->attrs);
  PyObject *inputs = attrs ? from_values(s, recording, op->input_count, op->inputs) : NULL;
  PyObject *outputs = inputs ? from_values(s, recording, op->output_count, op->outputs) : NULL;
  PyObject *event = NULL;
  if (outputs)
    event = PyObject_CallMethod(py_helpers, "Event", "NNOOOKLKNd", py_text(op->op_type), py_text(op->name), attrs,
                                inputs, outputs, (unsigned long long)op->call, (long long)op->turn,
                                (unsigned long long)op->thread, py_text(op->error), 1e-9 * (double)op->duration);
  Py_XDECREF(attrs);
  Py_XDECREF(inputs);
  Py_XDECREF(outputs);
  return event;
}

static PyObject *next_op(PyObject *module, PyObject *argument) {
  (void)module;
  py_handle *recording;
  py_call call;
  if (!PyArg_Parse(argument, "O!", py_handle_type, &recording) || !py_call_begin(&call, recording->context))
    return NULL;
  const tn_recorded_op *op;
  if (tn_recording_next(call.s, recording->object, &op)) return py_call_end(&call, NULL);
  return py_call_end(&call, op ? from_op(call.s, recording->object, op) : Py_NewRef(Py_None));
}

PyMethodDef py_recording_functions[] = {
    {"open_recording", open_recording, METH_VARARGS, NULL}, {"next_op", next_op, METH_O, NULL}, {0}};
