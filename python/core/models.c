/* Loading models, and taking graphs from them. */
#include "core.h"

void py_load_backend(tn_context *context) {
  tn_scope *s = tn_scope_new(context);
  tn_status status = tn_onednn_load(s);
  if (s && status != TN_OK && status != TN_NOT_FOUND) tn_warn(s, "%s", tn_error_message(s));
  tn_scope_free(s);
}

static PyObject *load_model(PyObject *module, PyObject *arguments) {
  (void)module;
  tn_context *context;
  const char *source;
  Py_ssize_t length;
  int is_path;
  py_call call;
  if (!PyArg_ParseTuple(arguments, "O&y#p", py_as_context, &context, &source, &length, &is_path) ||
      !py_call_begin(&call, context))
    return NULL;
  py_call_leave_python(&call, true);
  tn_model *model = is_path ? tn_model_load(call.s, source) : tn_model_parse(call.s, source, (size_t)length);
  if (model && tn_model_may_have_op(model, TN_ENGINE_OP)) py_load_backend(context);
  py_call_reenter_python(&call);
  return py_call_end(&call, py_handle_new(call.s, model, PY_NO_BUFFER));
}

static PyObject *bind(PyObject *module, PyObject *arguments) {
  (void)module;
  py_handle *model, *host;
  const char *target;
  py_call call;
  if (!PyArg_ParseTuple(arguments, "O!sO!", py_handle_type, &model, &target, py_handle_type, &host) ||
      !py_call_begin(&call, model->context))
    return NULL;
  tn_status status;
  PY_WITHOUT_GIL(&call, status = tn_model_bind(call.s, model->object, target, host->object));
  return py_call_end(&call, py_none_unless(status));
}

static PyObject *model_graph(PyObject *module, PyObject *arguments) {
  (void)module;
  py_handle *model;
  tn_model_query query = TN_MODEL_QUERY_INIT;
  PyObject *inputs, *outputs, *examples;
  int allow_unbound;
  py_call call;
  if (!PyArg_ParseTuple(arguments, "O!zO!O!O!p", py_handle_type, &model, &query.signature, &PyTuple_Type, &inputs,
                        &PyTuple_Type, &outputs, &PyTuple_Type, &examples, &allow_unbound) ||
      !py_call_begin(&call, model->context))
    return NULL;
  query.allow_unbound = allow_unbound;
  tn_graph *graph = NULL;
  if (py_to_names(call.s, inputs, &query.inputs) && py_to_names(call.s, outputs, &query.outputs) &&
      py_to_tensors(call.s, examples, TN_NO_TENSORS, &query.examples))
    PY_WITHOUT_GIL(&call, graph = tn_model_graph(call.s, model->object, &query));
  if (!graph) return py_call_end(&call, NULL);
  PyObject *input_specs = py_ports(tn_graph_inputs(graph));
  PyObject *output_specs = input_specs ? py_ports(tn_graph_outputs(graph)) : NULL;
  return py_call_end(&call,
                     Py_BuildValue("NNN", py_handle_new(call.s, graph, PY_NO_BUFFER), input_specs, output_specs));
}

static PyObject *from_value(const void *item) {
  const tn_model_value *value = item;
  return py_spec(value->name, value->dtype, value->shape);
}

static PyObject *from_entry(const void *item) {
  const tn_model_entry *entry = item;
  PyObject *inputs = py_list(entry->input_count, entry->inputs, sizeof(tn_model_value), from_value);
  PyObject *outputs = inputs ? py_list(entry->output_count, entry->outputs, sizeof(tn_model_value), from_value) : NULL;
  return Py_BuildValue("NNN", py_text(entry->key), inputs, outputs);
}

static PyObject *from_site(const void *item) {
  const tn_model_site *site = item;
  return Py_BuildValue("NNNN", py_text(site->name), py_text(site->op_type), py_text(site->token),
                       py_text(site->prototype));
}

static PyObject *describe_model(PyObject *module, PyObject *argument) {
  (void)module;
  py_handle *model;
  py_call call;
  if (!PyArg_Parse(argument, "O!", py_handle_type, &model) || !py_call_begin(&call, model->context)) return NULL;
  const tn_model_info *info;
  PY_WITHOUT_GIL(&call, info = tn_model_describe(call.s, model->object));
  PyObject *entries = info ? py_list(info->entry_count, info->entries, sizeof(tn_model_entry), from_entry) : NULL;
  if (!entries) return py_call_end(&call, NULL);
  PyObject *sites = py_list(info->site_count, info->sites, sizeof(tn_model_site), from_site);
  return py_call_end(&call, Py_BuildValue("NN", entries, sites));
}

PyMethodDef py_model_functions[] = {{"load_model", load_model, METH_VARARGS, NULL},
                                    {"bind", bind, METH_VARARGS, NULL},
                                    {"model_graph", model_graph, METH_VARARGS, NULL},
                                    {"describe_model", describe_model, METH_O, NULL},
                                    {0}};
