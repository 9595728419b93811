/* Attrs from and to dicts. */
#include "core.h"

/* Each part is a tensor: the name, and the values in the type of their kind. */
static bool to_attr(tn_scope *s, PyObject *encoded, tn_attr *attr) {
  tn_list parts;
  int is_type;
  PyObject *values;
  if (!PyArg_ParseTuple(encoded, "pO", &is_type, &values) || !py_to_tensors(s, values, TN_NO_TENSORS, &parts))
    return false;
  const tn_string *name = tn_tensor_data(parts.items[0]);
  const tn_tensor *value = parts.items[1];
  const void *items = tn_tensor_data(value);
  size_t count = tn_tensor_count(value), size = tn_dtype_size(tn_tensor_dtype(value));
  static const tn_attr_kind kinds[] = {
      [TN_INT64] = TN_ATTR_INT, [TN_FLOAT64] = TN_ATTR_FLOAT, [TN_BOOL] = TN_ATTR_BOOL, [TN_STRING] = TN_ATTR_STRING};
  if (is_type) {
    tn_dtype *types = py_scratch(s, count, sizeof *types);
    if (!types) return false;
    for (size_t i = 0; i < count; i++) types[i] = tn_dtype_named(((const tn_string *)items)[i].bytes);
    items = types;
    size = sizeof *types;
  }
  *attr = tn_attr_list(name->bytes, is_type ? TN_ATTR_TYPE : kinds[tn_tensor_dtype(value)], count, items);
  attr->is_list = tn_tensor_shape(value).rank > 0;
  if (!attr->is_list) memcpy(&attr->as, items, size);
  return true;
}

bool py_to_attrs(tn_scope *s, PyObject *dict, tn_attrs *attrs) {
  PyObject *list = PyObject_CallMethod(py_helpers, "to_attrs", "(O)", dict);
  if (!list) return false;
  size_t count = (size_t)PyList_Size(list);
  tn_attr *items = py_scratch(s, count, sizeof *items);
  bool is_whole = items;
  for (size_t i = 0; is_whole && i < count; i++) is_whole = to_attr(s, PyList_GetItem(list, (Py_ssize_t)i), &items[i]);
  Py_DECREF(list);
  *attrs = (tn_attrs){count, items};
  return is_whole;
}

static PyObject *from_item(tn_scope *s, const tn_attr *attr, size_t i) {
  const void *items = attr->is_list ? attr->as.items : &attr->as;
  switch (attr->kind) {
  case TN_ATTR_INT: return PyLong_FromLongLong(((const int64_t *)items)[i]);
  case TN_ATTR_FLOAT: return PyFloat_FromDouble(((const double *)items)[i]);
  case TN_ATTR_BOOL: return PyBool_FromLong(((const bool *)items)[i]);
  case TN_ATTR_STRING: {
    tn_string string = ((const tn_string *)items)[i];
    return PyUnicode_DecodeUTF8(string.bytes, (Py_ssize_t)string.length, "surrogateescape");
  }
  case TN_ATTR_TYPE: return py_text(tn_dtype_name(((const tn_dtype *)items)[i]));
  case TN_ATTR_SHAPE: return py_shape(((const tn_shape *)items)[i]);
  case TN_ATTR_TENSOR: return py_from_tensor(s, ((tn_tensor *const *)items)[i], PY_SHARE);
  case TN_ATTR_GRAPH: return py_text(tn_graph_name(((tn_graph *const *)items)[i]));
  default: return Py_NewRef(Py_None);
  }
}

static PyObject *from_attr(tn_scope *s, const tn_attr *attr) {
  if (!attr->is_list) return from_item(s, attr, 0);
  PyObject *list = PyList_New((Py_ssize_t)attr->count);
  for (size_t i = 0; list && i < attr->count; i++) {
    PyObject *item = from_item(s, attr, i);
    if (!item || PyList_SetItem(list, (Py_ssize_t)i, item)) Py_CLEAR(list);
  }
  return list;
}

PyObject *py_from_attrs(tn_scope *s, tn_attrs attrs) {
  PyObject *dict = PyDict_New();
  for (size_t i = 0; dict && i < attrs.count; i++) {
    if (attrs.items[i].kind == TN_ATTR_OBJECT) continue;
    PyObject *value = from_attr(s, &attrs.items[i]), *name = value ? py_text(attrs.items[i].name) : NULL;
    if (!name || PyDict_SetItem(dict, name, value)) Py_CLEAR(dict);
    Py_XDECREF(name);
    Py_XDECREF(value);
  }
  return dict;
}
