/* The module, and contexts. */
#include "core.h"

PyObject *py_helpers;

PyObject *py_text(const char *text) { return PyUnicode_DecodeUTF8(text, (Py_ssize_t)strlen(text), "backslashreplace"); }

PyObject *py_list(size_t count, const void *items, size_t size, PyObject *(*make)(const void *item)) {
  PyObject *list = PyList_New((Py_ssize_t)count);
  for (size_t i = 0; list && i < count; i++) {
    PyObject *item = make((const char *)items + i * size);
    if (!item || PyList_SetItem(list, (Py_ssize_t)i, item)) Py_CLEAR(list);
  }
  return list;
}

int py_as_context(PyObject *object, void *context) {
  *(tn_context **)context = PyLong_AsVoidPtr(object);
  return !PyErr_Occurred();
}

static void log_warning(const char *message, void *user) {
  (void)user;
  py_visit visit;
  if (!py_visit_begin(&visit)) return;
  PyObject *result = PyObject_CallMethod(py_helpers, "warn", "N", py_text(message));
  if (!result) PyErr_WriteUnraisable(py_helpers);
  Py_XDECREF(result);
  py_visit_end(&visit);
}

/* A context is never freed, so what is made in it may be collected in any order. */
static PyObject *new_context(PyObject *module, PyObject *arguments) {
  (void)module;
  tn_context_options options = TN_CONTEXT_OPTIONS_INIT;
  int check_hosts;
  if (!PyArg_ParseTuple(arguments, "ipnn", &options.threads, &check_hosts, &options.max_bytes, &options.max_nodes))
    return NULL;
  options.check_hosts = check_hosts;
  options.log = log_warning;
  tn_context *context = tn_context_new(&options);
  if (!context) return Py_NewRef(Py_None);
  py_call call;
  if (!py_call_begin(&call, context)) return NULL;
  return py_call_end(&call, tn_packs_on_demand(call.s) ? NULL : PyLong_FromVoidPtr(context));
}

static PyObject *start(PyObject *module, PyObject *helpers) {
  (void)module;
  py_helpers = Py_NewRef(helpers);
  return py_tensors_start() && py_interrupt_start() ? Py_NewRef(Py_None) : NULL;
}

static PyMethodDef functions[] = {
    {"new_context", new_context, METH_VARARGS, NULL}, {"start", start, METH_O, NULL}, {0}};

static PyMethodDef *const function_tables[] = {functions,
                                               py_call_functions,
                                               py_host_functions,
                                               py_model_functions,
                                               py_watch_functions,
                                               py_recording_functions,
                                               py_convert_functions,
                                               py_report_functions,
                                               NULL};

static PyTypeObject *add_type(PyObject *module, PyType_Spec *spec) {
  PyTypeObject *type = (PyTypeObject *)PyType_FromSpec(spec);
  return type && PyModule_AddType(module, type) == 0 ? type : NULL;
}

PyMODINIT_FUNC PyInit__core(void) {
  static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "tenon._core", .m_size = -1};
  PyObject *module = PyModule_Create(&definition);
  if (!module) return NULL;
  py_handle_type = add_type(module, &py_handle_spec);
  bool is_whole = py_handle_type && add_type(module, &py_runner_spec);
  for (PyMethodDef *const *table = function_tables; is_whole && *table; table++)
    is_whole = PyModule_AddFunctions(module, *table) == 0;
  if (!is_whole || PyModule_AddStringConstant(module, "version", tn_version())) Py_CLEAR(module);
  return module;
}
