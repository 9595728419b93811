/* The type Runner, which calls a host or a graph on Python's values: the hot path. */
#include "core.h"

enum { MOST_IDLE_SCOPES = 64, FEW_PORTS = 8 };

/* A scope keeps its latest plans, and so their weights. The idle ones are the runner's own, to be freed with it. */
typedef struct runner {
  PyObject base;
  tn_context *context;
  tn_host *host; /* or else */
  tn_graph *graph;
  size_t idle_count;
  tn_scope *idle[MOST_IDLE_SCOPES];
} runner;

typedef struct run {
  py_call call;
  runner *runner;
  size_t input_count;
  tn_tensor **inputs;
  Py_buffer *views;
  bool is_long, has_objects;
} run;

static int initialize(PyObject *object, PyObject *arguments, PyObject *keywords) {
  (void)keywords;
  runner *self = (runner *)object;
  py_handle *handle;
  int is_graph;
  if (!PyArg_ParseTuple(arguments, "O!p", py_handle_type, &handle, &is_graph)) return -1;
  if (self->context) return 0;
  self->context = handle->context;
  if (is_graph)
    self->graph = tn_retain(handle->object);
  else
    self->host = tn_retain(handle->object);
  return 0;
}

static void deallocate(PyObject *object) {
  runner *self = (runner *)object;
  while (self->idle_count) tn_scope_free(self->idle[--self->idle_count]);
  tn_release(self->host);
  tn_release(self->graph);
  PyTypeObject *type = Py_TYPE(object);
  ((freefunc)PyType_GetSlot(type, Py_tp_free))(object);
  Py_DECREF(type);
}

static bool is_opaque(const tn_tensor *tensor) {
  tn_dtype dtype = tn_tensor_dtype(tensor);
  return dtype == TN_RESOURCE || dtype == TN_VARIANT;
}

static bool read_inputs(run *r, PyObject *values) {
  runner *self = r->runner;
  tn_list specs = tn_host_inputs(self->host);
  tn_ports ports = self->graph ? tn_graph_inputs(self->graph) : (tn_ports){0};
  for (size_t i = 0; i < r->input_count; i++) {
    tn_port port = {.name = ""};
    if (i < ports.count) port = ports.items[i];
    if (i < specs.count) port = (tn_port){.name = tn_tensor_name(specs.items[i]), .spec = specs.items[i]};
    r->inputs[i] = py_to_tensor(r->call.s, PyTuple_GetItem(values, (Py_ssize_t)i), tn_tensor_dtype(port.spec),
                                port.name, &r->views[i], &self->base);
    if (!r->inputs[i]) return false;
    r->is_long |= is_opaque(r->inputs[i]);
  }
  return true;
}

static size_t count_outputs(const run *r, tn_attrs attrs) {
  const runner *self = r->runner;
  if (self->graph) return tn_graph_outputs(self->graph).count;
  if (!tn_host_is_kernel(self->host)) return tn_host_outputs(self->host).count;
  const tn_attr *types = tn_attrs_find(attrs, "Tout");
  return types && types->kind == TN_ATTR_TYPE ? types->count : r->input_count > 0;
}

static PyObject *deliver(run *r, tn_list outputs) {
  const runner *self = r->runner;
  /* Only what a function has just written is sure to be no one else's. */
  bool is_fresh = self->host && !tn_host_is_kernel(self->host) && !r->call.watched_scope;
  py_sharing sharing = is_fresh ? PY_TAKE : PY_COPY;
  for (size_t i = 0; i < outputs.count; i++) r->has_objects |= is_opaque(outputs.items[i]);
  if (self->graph || outputs.count > 1) return py_from_tensors(r->call.s, outputs, sharing);
  return outputs.count ? py_from_tensor(r->call.s, outputs.items[0], sharing) : Py_NewRef(Py_None);
}

static PyObject *execute(run *r, PyObject *values, PyObject *keywords, double timeout) {
  const runner *self = r->runner;
  tn_scope *s = r->call.s;
  tn_attrs attrs;
  if (!read_inputs(r, values) || !py_to_attrs(s, keywords, &attrs)) return NULL;
  size_t count = count_outputs(r, attrs);
  tn_tensor *few[FEW_PORTS], **outputs = count <= FEW_PORTS ? few : py_scratch(s, count, sizeof *outputs);
  if (!outputs) return NULL;
  tn_list inputs = {r->input_count, r->inputs};
  if (timeout != 0) tn_scope_set_deadline(s, timeout);
  py_call_leave_python(&r->call, r->is_long);
  tn_status status = self->graph ? tn_graph_call(s, self->graph, inputs, count, outputs)
                                 : tn_host_call(s, self->host, inputs, attrs, count, outputs);
  py_call_reenter_python(&r->call);
  if (timeout != 0) tn_scope_set_deadline(s, 0);
  PyObject *result = status ? NULL : deliver(r, (tn_list){count, outputs});
  if (!result || !r->has_objects) return result;
  return PyObject_CallMethod(py_helpers, "adopt", "NOO", result, self, values);
}

static PyObject *run_in(runner *self, tn_scope *s, PyObject *values, PyObject *keywords, double timeout) {
  tn_tensor *few_inputs[FEW_PORTS];
  Py_buffer few_views[FEW_PORTS];
  run r = {.runner = self, .input_count = (size_t)PyTuple_Size(values), .inputs = few_inputs, .views = few_views};
  /* Only graphs and callbacks look out for a cancel. */
  r.is_long = self->graph || tn_host_callbacks(self->host).count || tn_host_is_kernel(self->host);
  if (!py_call_begin_in(&r.call, s)) return NULL;
  if (r.input_count > FEW_PORTS) {
    r.inputs = py_scratch(r.call.s, r.input_count, sizeof *r.inputs);
    r.views = py_scratch(r.call.s, r.input_count, sizeof *r.views);
    if (!r.inputs || !r.views) return py_call_end(&r.call, NULL);
  }
  for (size_t i = 0; i < r.input_count; i++) r.views[i].obj = NULL;
  PyObject *result = execute(&r, values, keywords, timeout);
  for (size_t i = 0; i < r.input_count; i++)
    if (r.views[i].obj) PyBuffer_Release(&r.views[i]);
  return py_call_end(&r.call, result);
}

static PyObject *run_in_idle_scope(runner *self, PyObject *values, PyObject *keywords, double timeout) {
  if (!self->context) return PyErr_Format(PyExc_TypeError, "a host is made by tenon.host()");
  tn_scope *s = self->idle_count ? self->idle[--self->idle_count] : tn_scope_new(self->context);
  if (!s) return PyErr_NoMemory();
  PyObject *result = run_in(self, s, values, keywords, timeout);
  if (self->idle_count < MOST_IDLE_SCOPES)
    self->idle[self->idle_count++] = s;
  else
    tn_scope_free(s);
  return result;
}

static PyObject *call(PyObject *self, PyObject *values, PyObject *keywords) {
  return run_in_idle_scope((runner *)self, values, keywords && PyDict_Size(keywords) ? keywords : NULL, 0);
}

static PyObject *call_within(PyObject *self, PyObject *arguments) {
  double timeout;
  PyObject *values;
  if (!PyArg_ParseTuple(arguments, "dO!", &timeout, &PyTuple_Type, &values)) return NULL;
  return run_in_idle_scope((runner *)self, values, NULL, timeout);
}

static PyMethodDef methods[] = {{"_call_within", call_within, METH_VARARGS, NULL}, {0}};
static PyType_Slot slots[] = {{Py_tp_new, PyType_GenericNew}, {Py_tp_init, initialize},
                              {Py_tp_dealloc, deallocate},    {Py_tp_call, call},
                              {Py_tp_methods, methods},       {0}};

PyType_Spec py_runner_spec = {"tenon._core.Runner", sizeof(runner), 0, Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE, slots};
