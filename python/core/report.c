/* Recording values that another executor made, as `tenon serve` does: an op for each. */
#include "core.h"

static PyObject *report_value(PyObject *module, PyObject *arguments) {
  (void)module;
  py_handle *recorder;
  PyObject *attrs, *value;
  unsigned short slot;
  tn_op_report op = TN_OP_REPORT_INIT;
  py_call call;
  if (!PyArg_ParseTuple(arguments, "O!ssO!HO", py_handle_type, &recorder, &op.op_type, &op.name, &PyDict_Type, &attrs,
                        &slot, &value) ||
      !py_call_begin(&call, recorder->context))
    return NULL;
  tn_tensor **outputs = py_scratch(call.s, slot + 1U, sizeof *outputs);
  if (!outputs || !py_to_attrs(call.s, attrs, &op.attrs)) return py_call_end(&call, NULL);
  outputs[slot] = py_to_tensor(call.s, value, TN_NO_DTYPE, op.name, NULL, Py_None);
  if (!outputs[slot]) return py_call_end(&call, NULL);
  op.graph_name = "stream"; /* marks the recording as one of TensorFlow */
  op.outputs = (tn_list){slot + 1U, outputs};
  return py_call_end(&call, py_none_unless(tn_recorder_write(call.s, recorder->object, &op)));
}

PyMethodDef py_report_functions[] = {{"report_value", report_value, METH_VARARGS, NULL}, {0}};
