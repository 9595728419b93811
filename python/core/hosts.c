/* Making hosts, of C functions and of Python's, and asking about them. */
#include "core.h"
#include <sys/mman.h>

static bool read_callbacks(tn_scope *s, PyObject *triples, tn_host_def *def) {
  def->callback_count = (size_t)PyList_Size(triples);
  tn_host_callback *callbacks = py_scratch(s, def->callback_count, sizeof *callbacks);
  for (size_t i = 0; callbacks && i < def->callback_count; i++) {
    py_handle *handle;
    int is_graph;
    if (!PyArg_ParseTuple(PyList_GetItem(triples, (Py_ssize_t)i), "sO!p", &callbacks[i].name, py_handle_type, &handle,
                          &is_graph))
      return false;
    if (is_graph)
      callbacks[i].graph = handle->object;
    else
      callbacks[i].host = handle->object;
  }
  def->callbacks = callbacks;
  return callbacks;
}

static PyObject *open_host(PyObject *module, PyObject *arguments) {
  (void)module;
  tn_context *context;
  tn_host_def def = TN_HOST_DEF_INIT;
  PyObject *callbacks;
  py_call call;
  if (!PyArg_ParseTuple(arguments, "O&ysO!", py_as_context, &context, &def.library, &def.prototype, &PyList_Type,
                        &callbacks) ||
      !py_call_begin(&call, context))
    return NULL;
  tn_host *host = NULL;
  if (read_callbacks(call.s, callbacks, &def)) PY_WITHOUT_GIL(&call, host = tn_host_define(call.s, &def));
  return py_call_end(&call, py_handle_new(call.s, host, PY_NO_BUFFER));
}

/* Not every build of Python has os.memfd_create. */
static PyObject *memory_file(PyObject *module, PyObject *nothing) {
  (void)module;
  (void)nothing;
  int descriptor = memfd_create("tenon", MFD_CLOEXEC);
  return descriptor < 0 ? PyErr_SetFromErrno(PyExc_OSError) : PyLong_FromLong(descriptor);
}

static PyObject *describe_host(PyObject *module, PyObject *argument) {
  (void)module;
  py_handle *handle;
  if (!PyArg_Parse(argument, "O!", py_handle_type, &handle)) return NULL;
  const tn_host *host = handle->object;
  PyObject *inputs = py_from_tensors(NULL, tn_host_inputs(host), PY_SHARE);
  PyObject *outputs = inputs ? py_from_tensors(NULL, tn_host_outputs(host), PY_SHARE) : NULL;
  return Py_BuildValue("sNNN", tn_host_name(host), PyBool_FromLong(tn_host_is_stateless(host)), inputs, outputs);
}

typedef struct inference {
  const tn_host *host;
  tn_attrs attrs;
  size_t output_count;
} inference;

static tn_status trace_call(tn_scope *s, tn_list inputs, tn_tensor **outputs, void *user) {
  const inference *asked = user;
  return tn_host_call(s, asked->host, inputs, asked->attrs, asked->output_count, outputs);
}

static PyObject *infer(PyObject *module, PyObject *arguments) {
  (void)module;
  py_handle *handle;
  PyObject *specs, *attrs;
  inference asked;
  py_call call;
  if (!PyArg_ParseTuple(arguments, "O!O!On", py_handle_type, &handle, &PyTuple_Type, &specs, &attrs,
                        &asked.output_count) ||
      !py_call_begin(&call, handle->context))
    return NULL;
  asked.host = handle->object;
  tn_list inputs;
  tn_graph *graph = NULL;
  if (py_to_tensors(call.s, specs, tn_host_inputs(asked.host), &inputs) && py_to_attrs(call.s, attrs, &asked.attrs))
    graph = tn_graph_trace(call.s, "infer", trace_call, &asked, inputs, asked.output_count);
  return py_call_end(&call, graph ? py_ports(tn_graph_outputs(graph)) : NULL);
}

static PyObject *ask_python(tn_call *call, tn_scope *s) {
  size_t count = tn_call_output_count(call);
  PyObject *dtypes = PyTuple_New((Py_ssize_t)count);
  for (size_t i = 0; dtypes && i < count; i++) {
    PyObject *name = py_text(tn_dtype_name(tn_call_output_dtype(call, i)));
    if (!name || PyTuple_SetItem(dtypes, (Py_ssize_t)i, name)) Py_CLEAR(dtypes);
  }
  PyObject *inputs = dtypes ? py_from_tensors(s, tn_call_inputs(call), PY_COPY) : NULL;
  PyObject *outputs = NULL;
  if (inputs) outputs = PyObject_CallMethod(py_helpers, "answer", "nOO", tn_call_user(call), inputs, dtypes);
  Py_XDECREF(inputs);
  Py_XDECREF(dtypes);
  return outputs;
}

/* Runs on any thread. Its user data is a number under which Python finds the callable, so that C holds no reference
 * that the collector cannot see. */
static tn_status run_callable(tn_call *call) {
  tn_scope *s = tn_call_scope(call);
  if (!s) return tn_call_status(call);
  py_visit visit;
  if (!py_visit_begin(&visit)) return tn_call_fail(call, TN_CANCELLED, "Python is exiting");
  PyObject *outputs = ask_python(call, s);
  tn_status status = outputs ? TN_OK : py_call_fail(s);
  for (size_t i = 0; !status && i < tn_call_output_count(call); i++) {
    PyObject *value = PyTuple_GetItem(outputs, (Py_ssize_t)i);
    tn_tensor *tensor = py_to_tensor(s, value, tn_call_output_dtype(call, i), "", NULL, Py_None);
    status = tensor ? tn_call_set_output(call, i, tensor) : py_call_fail(s);
  }
  Py_XDECREF(outputs);
  py_visit_end(&visit);
  return status;
}

static PyObject *wrap_callable(PyObject *module, PyObject *arguments) {
  (void)module;
  tn_context *context;
  const char *name;
  PyObject *number;
  py_call call;
  if (!PyArg_ParseTuple(arguments, "O&sO!", py_as_context, &context, &name, &PyLong_Type, &number) ||
      !py_call_begin(&call, context))
    return NULL;
  tn_host *host = tn_host_from_kernel(call.s, name, run_callable, PyLong_AsVoidPtr(number), NULL);
  return py_call_end(&call, py_handle_new(call.s, host, PY_NO_BUFFER));
}

PyMethodDef py_host_functions[] = {
    {"open_host", open_host, METH_VARARGS, NULL},         {"memory_file", memory_file, METH_NOARGS, NULL},
    {"describe_host", describe_host, METH_O, NULL},       {"infer", infer, METH_VARARGS, NULL},
    {"wrap_callable", wrap_callable, METH_VARARGS, NULL}, {0}};
