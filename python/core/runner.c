/* The type Runner, which calls a host or a graph on Python's values: the hot path. */
#include "core.h"

enum { MOST_IDLE_SCOPES = 64, FEW_PORTS = 8 };

typedef struct input {
  const char *name;
  tn_dtype dtype;
} input;

/* A scope keeps its latest plans, and so their weights. The idle ones are the runner's own, to be freed with it. */
typedef struct runner {
  PyObject base;
  tn_context *context;
  tn_host *host; /* or else */
  tn_graph *graph;
  PyObject *input_names, *output_names; /* of a graph: tuples of str */
  input *inputs;
  size_t input_count, output_count;
  bool is_kernel, is_long; /* the latter if it looks out for a cancel, which a plain batch does not */
  size_t idle_count;
  tn_scope *idle[MOST_IDLE_SCOPES];
} runner;

typedef struct run {
  py_call call;
  runner *runner;
  size_t input_count;
  tn_tensor **inputs;
  Py_buffer *views;
  bool has_objects;
} run;

/* Asked once, since the questions would take a good part of a quick call. */
static bool learn_ports(runner *self) {
  tn_list specs = tn_host_inputs(self->host);
  tn_ports ports = self->graph ? tn_graph_inputs(self->graph) : (tn_ports){0};
  self->inputs = calloc(specs.count + ports.count + 1, sizeof *self->inputs);
  if (!self->inputs) return PyErr_NoMemory();
  for (size_t i = 0; i < specs.count; i++)
    self->inputs[self->input_count++] = (input){tn_tensor_name(specs.items[i]), tn_tensor_dtype(specs.items[i])};
  for (size_t i = 0; i < ports.count; i++)
    self->inputs[self->input_count++] = (input){ports.items[i].name, tn_tensor_dtype(ports.items[i].spec)};
  self->output_count = self->graph ? tn_graph_outputs(self->graph).count : tn_host_outputs(self->host).count;
  self->is_kernel = tn_host_is_kernel(self->host);
  self->is_long = self->graph || self->is_kernel || tn_host_callbacks(self->host).count;
  for (size_t i = 0; i < self->input_count; i++) self->is_long |= self->inputs[i].dtype == TN_RESOURCE;
  return true;
}

static int initialize(PyObject *object, PyObject *arguments, PyObject *keywords) {
  (void)keywords;
  runner *self = (runner *)object;
  py_handle *handle;
  PyObject *input_names = NULL, *output_names = NULL;
  if (!PyArg_ParseTuple(arguments, "O!|O!O!", py_handle_type, &handle, &PyTuple_Type, &input_names, &PyTuple_Type,
                        &output_names))
    return -1;
  if (self->context) return 0;
  self->context = handle->context;
  self->input_names = Py_XNewRef(input_names);
  self->output_names = Py_XNewRef(output_names);
  if (output_names)
    self->graph = tn_retain(handle->object);
  else
    self->host = tn_retain(handle->object);
  return learn_ports(self) ? 0 : -1;
}

static void deallocate(PyObject *object) {
  runner *self = (runner *)object;
  while (self->idle_count) tn_scope_free(self->idle[--self->idle_count]);
  tn_release(self->host);
  tn_release(self->graph);
  free(self->inputs);
  Py_XDECREF(self->input_names);
  Py_XDECREF(self->output_names);
  PyTypeObject *type = Py_TYPE(object);
  ((freefunc)PyType_GetSlot(type, Py_tp_free))(object);
  Py_DECREF(type);
}

static bool read_inputs(run *r, PyObject *values) {
  runner *self = r->runner;
  for (size_t i = 0; i < r->input_count; i++) {
    input port = i < self->input_count ? self->inputs[i] : (input){.name = ""};
    PyObject *value = PyTuple_GetItem(values, (Py_ssize_t)i);
    r->inputs[i] = py_to_tensor(r->call.s, value, port.dtype, port.name, &r->views[i], &self->base);
    if (!r->inputs[i]) return false;
  }
  return true;
}

static size_t count_outputs(const run *r, tn_attrs attrs) {
  if (!r->runner->is_kernel) return r->runner->output_count;
  const tn_attr *types = tn_attrs_find(attrs, "Tout");
  return types && types->kind == TN_ATTR_TYPE ? types->count : r->input_count > 0;
}

static PyObject *deliver(run *r, tn_list outputs) {
  const runner *self = r->runner;
  /* Only what a function has just written is sure to be no one else's. */
  bool is_fresh = self->host && !self->is_kernel && !r->call.watched_scope;
  py_sharing sharing = is_fresh ? PY_TAKE : PY_COPY;
  for (size_t i = 0; i < outputs.count; i++) r->has_objects |= tn_tensor_dtype(outputs.items[i]) == TN_RESOURCE;
  if (self->graph || outputs.count > 1) return py_from_tensors(r->call.s, outputs, sharing);
  return outputs.count ? py_from_tensor(r->call.s, outputs.items[0], sharing) : Py_NewRef(Py_None);
}

static PyObject *execute(run *r, PyObject *values, PyObject *keywords, double timeout) {
  const runner *self = r->runner;
  tn_scope *s = r->call.s;
  tn_attrs attrs = TN_NO_ATTRS;
  if (!read_inputs(r, values) || (keywords && !py_to_attrs(s, keywords, &attrs))) return NULL;
  size_t count = count_outputs(r, attrs);
  tn_tensor *few[FEW_PORTS], **outputs = count <= FEW_PORTS ? few : py_scratch(s, count, sizeof *outputs);
  if (!outputs) return NULL;
  tn_list inputs = {r->input_count, r->inputs};
  if (timeout != 0) tn_scope_set_deadline(s, timeout);
  py_call_leave_python(&r->call, self->is_long);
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

/* None if the dict has other keys. */
static PyObject *values_by_name(PyObject *dict, PyObject *names) {
  Py_ssize_t count = PyTuple_Size(names);
  if (!PyDict_CheckExact(dict) || PyDict_Size(dict) != count) return Py_NewRef(Py_None);
  PyObject *values = PyTuple_New(count);
  for (Py_ssize_t i = 0; values && i < count; i++) {
    PyObject *value = PyDict_GetItemWithError(dict, PyTuple_GetItem(names, i));
    if (!value) {
      Py_DECREF(values);
      return PyErr_Occurred() ? NULL : Py_NewRef(Py_None);
    }
    PyTuple_SetItem(values, i, Py_NewRef(value));
  }
  return values;
}

static PyObject *run_by_name(PyObject *object, PyObject *const *arguments, Py_ssize_t count) {
  runner *self = (runner *)object;
  if (count != 2 || !self->graph) return PyErr_Format(PyExc_TypeError, "a graph takes a dict and a timeout");
  double timeout = arguments[1] == Py_None ? 0 : PyFloat_AsDouble(arguments[1]);
  PyObject *values = timeout == -1 && PyErr_Occurred() ? NULL : values_by_name(arguments[0], self->input_names);
  if (!values || values == Py_None) return values;
  PyObject *outputs = run_in_idle_scope(self, values, NULL, timeout);
  PyObject *dict = outputs ? PyDict_New() : NULL;
  for (Py_ssize_t i = 0; dict && i < PyTuple_Size(outputs); i++)
    if (PyDict_SetItem(dict, PyTuple_GetItem(self->output_names, i), PyTuple_GetItem(outputs, i))) Py_CLEAR(dict);
  Py_DECREF(values);
  Py_XDECREF(outputs);
  return dict;
}

static PyMethodDef methods[] = {{"_run", (PyCFunction)(tn_code)run_by_name, METH_FASTCALL, NULL}, {0}};
static PyType_Slot slots[] = {{Py_tp_new, PyType_GenericNew}, {Py_tp_init, initialize},
                              {Py_tp_dealloc, deallocate},    {Py_tp_call, call},
                              {Py_tp_methods, methods},       {0}};

PyType_Spec py_runner_spec = {"tenon._core.Runner", sizeof(runner), 0, Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE, slots};
