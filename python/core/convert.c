/* Converting and saving. */
#include "core.h"

static bool to_graphs(tn_scope *s, PyObject *handles, size_t *count, tn_graph *const **graphs) {
  *count = (size_t)PyTuple_Size(handles);
  tn_graph **items = py_scratch(s, *count, sizeof(tn_graph *));
  for (size_t i = 0; items && i < *count; i++) {
    py_handle *handle;
    if (!PyArg_Parse(PyTuple_GetItem(handles, (Py_ssize_t)i), "O!", py_handle_type, &handle)) return false;
    items[i] = handle->object;
  }
  *graphs = items;
  return items;
}

/* From a tuple with a tuple of inputs for each batch. */
static bool to_batches(tn_scope *s, PyObject *tuple, tn_ports ports, size_t *count, const tn_list **batches) {
  *count = (size_t)PyTuple_Size(tuple);
  tn_list *items = py_scratch(s, *count, sizeof *items);
  tn_tensor **specs = items ? py_scratch(s, ports.count, sizeof(tn_tensor *)) : NULL;
  if (!specs) return false;
  for (size_t i = 0; i < ports.count; i++) specs[i] = (tn_tensor *)ports.items[i].spec;
  for (size_t i = 0; i < *count; i++)
    if (!py_to_tensors(s, PyTuple_GetItem(tuple, (Py_ssize_t)i), (tn_list){ports.count, specs}, &items[i]))
      return false;
  *batches = items;
  return true;
}

static PyObject *from_name(const void *item) { return py_text(*(const char *const *)item); }

static PyObject *from_engine(const void *item) {
  const tn_engine_summary *engine = item;
  PyObject *nodes = py_list(engine->nodes.count, engine->nodes.items, sizeof(char *), from_name);
  return Py_BuildValue("NNsd", py_text(engine->name), nodes, tn_precision_name(engine->precision), engine->error);
}

static PyObject *convert(PyObject *module, PyObject *arguments) {
  (void)module;
  py_handle *graph;
  int precision;
  PyObject *calibration, *samples, *kept, *peers;
  py_call call;
  if (!PyArg_ParseTuple(arguments, "O!iO!O!O!O!", py_handle_type, &graph, &precision, &PyTuple_Type, &calibration,
                        &PyTuple_Type, &samples, &PyTuple_Type, &kept, &PyTuple_Type, &peers) ||
      !py_call_begin(&call, graph->context))
    return NULL;
  tn_scope *s = call.s;
  tn_convert_options options = {.size = sizeof options, .precision = precision};
  tn_ports ports = tn_graph_inputs(graph->object);
  if (!to_batches(s, calibration, ports, &options.calibration_count, &options.calibration) ||
      !to_batches(s, samples, ports, &options.sample_count, &options.samples) ||
      !py_to_names(s, kept, &options.keep_fp32) || !to_graphs(s, peers, &options.peer_count, &options.peers))
    return py_call_end(&call, NULL);
  const tn_convert_report *report;
  py_call_leave_python(&call, true);
  if (options.precision != TN_PRECISION_INT8) py_load_backend(graph->context);
  tn_graph *converted = tn_graph_convert(s, graph->object, &options, &report);
  py_call_reenter_python(&call);
  PyObject *engines =
      converted ? py_list(report->engine_count, report->engines, sizeof(tn_engine_summary), from_engine) : NULL;
  return py_call_end(&call, engines ? Py_BuildValue("NN", py_handle_new(s, converted, PY_NO_BUFFER), engines) : NULL);
}

/* With no graphs, saves the model's own. */
static PyObject *save(PyObject *module, PyObject *arguments) {
  (void)module;
  py_handle *model;
  const char *path;
  PyObject *texts, *handles;
  py_call call;
  if (!PyArg_ParseTuple(arguments, "O!yO!O!", py_handle_type, &model, &path, &PyTuple_Type, &texts, &PyTuple_Type,
                        &handles) ||
      !py_call_begin(&call, model->context))
    return NULL;
  tn_names keys;
  size_t count;
  tn_graph *const *graphs;
  if (!py_to_names(call.s, texts, &keys) || !to_graphs(call.s, handles, &count, &graphs))
    return py_call_end(&call, NULL);
  tn_status status;
  PY_WITHOUT_GIL(&call, status = count ? tn_model_save_graphs(call.s, model->object, keys, graphs, path)
                                       : tn_model_save(call.s, model->object, path));
  return py_call_end(&call, py_none_unless(status));
}

PyMethodDef py_convert_functions[] = {
    {"convert", convert, METH_VARARGS, NULL}, {"save", save, METH_VARARGS, NULL}, {0}};
