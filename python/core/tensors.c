/* Python's values as tensors, and back. Only the common cases are here; tenon._values turns the rest into those. */
#include "core.h"

enum { DTYPE_END = TN_UINT64 + 1 };

static PyObject *ndarray, *empty;
static struct {
  PyObject *dtype;
  PyTypeObject *scalar; /* NULL unless its value lies right behind the object's header */
} numpy_types[DTYPE_END];

bool py_tensors_start(void) {
  ndarray = PyObject_GetAttrString(py_helpers, "ndarray");
  empty = ndarray ? PyObject_GetAttrString(py_helpers, "empty") : NULL;
  for (int dtype = 0; empty && dtype < DTYPE_END; dtype++) {
    PyObject *pair = PyObject_CallMethod(py_helpers, "numpy_type", "s", tn_dtype_name(dtype)), *scalar;
    if (!pair) return false;
    if (pair == Py_None) continue;
    if (!PyArg_ParseTuple(pair, "OO", &numpy_types[dtype].dtype, &scalar)) return false;
    if (scalar != Py_None) numpy_types[dtype].scalar = (PyTypeObject *)scalar;
  }
  return empty;
}

/* As tn_scope_hold, but for anything, and only until the scope is reset. */
static void *hold(tn_scope *s, void *object, tn_destructor destroy) {
  static const uint8_t nothing;
  return tn_tensor_wrap(s, TN_UINT8, TN_SCALAR, &nothing, object, destroy) ? object : NULL;
}

static void release(void *object) { tn_release(object); }

void *py_scratch(tn_scope *s, size_t count, size_t size) {
  void *block = calloc(count + 1, size);
  if (!block) return PyErr_NoMemory();
  return hold(s, block, free);
}

bool py_to_names(tn_scope *s, PyObject *texts, tn_names *names) {
  size_t count = (size_t)PyTuple_Size(texts);
  const char **items = py_scratch(s, count, sizeof *items);
  for (size_t i = 0; items && i < count; i++)
    if (!PyArg_Parse(PyTuple_GetItem(texts, (Py_ssize_t)i), "s", &items[i])) return false;
  *names = (tn_names){count, items};
  return items;
}

/* TN_NO_DTYPE for another byte order, and for all that is no number. */
static tn_dtype dtype_of_format(const Py_buffer *view) {
  static const tn_dtype signed_types[] = {[1] = TN_INT8, [2] = TN_INT16, [4] = TN_INT32, [8] = TN_INT64};
  static const tn_dtype unsigned_types[] = {[1] = TN_UINT8, [2] = TN_UINT16, [4] = TN_UINT32, [8] = TN_UINT64};
  const char *format = view->format + (view->format[0] == '=');
  if (strcmp(format, "Zf") == 0) return TN_COMPLEX64;
  if (strcmp(format, "Zd") == 0) return TN_COMPLEX128;
  if (!format[0] || format[1]) return TN_NO_DTYPE;
  switch (format[0]) {
  case 'f': return TN_FLOAT32;
  case 'd': return TN_FLOAT64;
  case 'e': return TN_FLOAT16;
  case '?': return TN_BOOL;
  default: break;
  }
  if (strchr("bhilq", format[0])) return signed_types[view->itemsize];
  return strchr("BHILQ", format[0]) ? unsigned_types[view->itemsize] : TN_NO_DTYPE;
}

/* Returns the type of a dense array of numbers, and then holds its view; else TN_NO_DTYPE. */
static tn_dtype view_array(PyObject *value, Py_buffer *view) {
  if ((PyObject *)Py_TYPE(value) != ndarray) return TN_NO_DTYPE;
  if (PyObject_GetBuffer(value, view, PyBUF_C_CONTIGUOUS | PyBUF_FORMAT)) {
    PyErr_Clear();
    view->obj = NULL;
    return TN_NO_DTYPE;
  }
  tn_dtype dtype = dtype_of_format(view);
  if (!dtype) PyBuffer_Release(view);
  return dtype;
}

static tn_tensor *from_view(tn_scope *s, tn_dtype dtype, const Py_buffer *view, bool is_lent) {
  int64_t dims[PyBUF_MAX_NDIM];
  for (int axis = 0; axis < view->ndim; axis++) dims[axis] = view->shape[axis];
  tn_shape shape = {view->ndim, dims};
  return is_lent ? tn_tensor_wrap(s, dtype, shape, view->buf, NULL, NULL) : tn_tensor_copy(s, dtype, shape, view->buf);
}

/* NULL, with no error, for all but the commonest scalars. */
static tn_tensor *from_scalar(tn_scope *s, PyObject *value, tn_dtype wanted) {
  if (PyFloat_CheckExact(value) && (wanted == TN_FLOAT32 || wanted == TN_FLOAT64))
    return tn_tensor_scalar(s, wanted, PyFloat_AsDouble(value));
  if (wanted < (int)DTYPE_END && Py_TYPE(value) == numpy_types[wanted].scalar)
    return tn_tensor_copy(s, wanted, TN_SCALAR, value + 1);
  if (!PyLong_CheckExact(value)) return NULL;
  int overflows;
  long number = PyLong_AsLongAndOverflow(value, &overflows);
  bool takes_it = wanted == TN_INT32 || wanted == TN_INT64 || wanted == TN_FLOAT32 || wanted == TN_FLOAT64 ||
                  (number >= 0 && (wanted == TN_UINT32 || wanted == TN_UINT64));
  return takes_it && !overflows && number == (int32_t)number ? tn_tensor_scalar(s, wanted, (double)number) : NULL;
}

static tn_tensor *from_strings(tn_scope *s, tn_shape shape, PyObject *list) {
  Py_ssize_t count = PyList_Size(list);
  tn_string *strings = py_scratch(s, (size_t)count, sizeof *strings);
  for (Py_ssize_t i = 0; strings && i < count; i++)
    if (!PyArg_Parse(PyList_GetItem(list, i), "y#", &strings[i].bytes, &strings[i].length)) return NULL;
  return strings ? tn_tensor_copy(s, TN_STRING, shape, strings) : NULL;
}

/* A type's name, a shape or None, and a list of strings, the elements' bytes, or None for a spec. */
static tn_tensor *from_parts(tn_scope *s, PyObject *parts) {
  const char *name;
  PyObject *extents, *data;
  if (!PyArg_ParseTuple(parts, "sOO", &name, &extents, &data)) return NULL;
  int rank = extents == Py_None ? TN_UNKNOWN : (int)PyTuple_Size(extents);
  int64_t *dims = py_scratch(s, (size_t)rank + 1, sizeof *dims);
  if (!dims) return NULL;
  for (int axis = 0; axis < rank; axis++) {
    PyObject *extent = PyTuple_GetItem(extents, axis);
    dims[axis] = extent == Py_None ? TN_UNKNOWN : PyLong_AsLongLong(extent);
    if (PyErr_Occurred()) return NULL;
  }
  tn_shape shape = {rank, dims};
  if (data == Py_None) return tn_tensor_spec(s, tn_dtype_named(name), shape, NULL);
  if (PyList_Check(data)) return from_strings(s, shape, data);
  return tn_tensor_copy(s, tn_dtype_named(name), shape, PyBytes_AsString(data));
}

tn_tensor *py_to_tensor(tn_scope *s, PyObject *value, tn_dtype wanted, const char *name, Py_buffer *view,
                        PyObject *owner) {
  tn_tensor *tensor = from_scalar(s, value, wanted);
  if (tensor) return tensor;
  Py_buffer own_view = {0}, *used = view ? view : &own_view;
  tn_dtype dtype = wanted == TN_BFLOAT16 ? TN_NO_DTYPE : view_array(value, used);
  PyObject *plain = NULL;
  if (!dtype) {
    plain = PyObject_CallMethod(py_helpers, "to_tensor", "OsNO", value, tn_dtype_name(wanted), py_text(name), owner);
    if (!plain) return NULL;
    dtype = view_array(plain, used);
  }
  if (dtype)
    tensor = from_view(s, dtype, used, view != NULL);
  else if (Py_TYPE(plain) == py_handle_type)
    tensor = hold(s, tn_retain(((py_handle *)plain)->object), release);
  else
    tensor = from_parts(s, plain);
  PyBuffer_Release(&own_view);
  Py_XDECREF(plain);
  return tensor;
}

bool py_to_tensors(tn_scope *s, PyObject *values, tn_list specs, tn_list *tensors) {
  size_t count = (size_t)PyTuple_Size(values);
  tn_tensor **items = py_scratch(s, count, sizeof *items);
  for (size_t i = 0; items && i < count; i++) {
    const tn_tensor *spec = i < specs.count ? specs.items[i] : NULL;
    PyObject *value = PyTuple_GetItem(values, (Py_ssize_t)i);
    items[i] = py_to_tensor(s, value, tn_tensor_dtype(spec), spec ? tn_tensor_name(spec) : "", NULL, Py_None);
    if (!items[i]) return false;
  }
  *tensors = (tn_list){count, items};
  return items;
}

PyObject *py_shape(tn_shape shape) {
  if (shape.rank < 0) return Py_NewRef(Py_None);
  PyObject *tuple = PyTuple_New(shape.rank);
  for (int axis = 0; tuple && axis < shape.rank; axis++) {
    PyObject *extent = shape.dims[axis] < 0 ? Py_NewRef(Py_None) : PyLong_FromLongLong(shape.dims[axis]);
    if (!extent || PyTuple_SetItem(tuple, axis, extent)) Py_CLEAR(tuple);
  }
  return tuple;
}

PyObject *py_spec(const char *name, tn_dtype dtype, tn_shape shape) {
  return PyObject_CallMethod(py_helpers, "Spec", "NsN", py_text(name), dtype ? tn_dtype_name(dtype) : "",
                             py_shape(shape));
}

static PyObject *spec_of_port(const void *item) {
  const tn_port *port = item;
  return py_spec(port->name, tn_tensor_dtype(port->spec), tn_tensor_shape(port->spec));
}

PyObject *py_ports(tn_ports ports) { return py_list(ports.count, ports.items, sizeof(tn_port), spec_of_port); }

static PyObject *to_bytes(const void *item) {
  const tn_string *string = item;
  return PyBytes_FromStringAndSize(string->bytes, (Py_ssize_t)string->length);
}

static PyObject *copy_to_array(const tn_tensor *tensor, PyObject *shape, PyObject *dtype) {
  PyObject *array = PyObject_CallFunctionObjArgs(empty, shape, dtype, NULL);
  Py_buffer view;
  if (array && PyObject_GetBuffer(array, &view, PyBUF_WRITABLE)) Py_CLEAR(array);
  if (!array) return NULL;
  memcpy(view.buf, tn_tensor_data(tensor), (size_t)view.len);
  PyBuffer_Release(&view);
  return array;
}

static PyObject *keep(tn_scope *s, const tn_tensor *tensor, py_access access) {
  tn_tensor *kept = tn_tensor_keep(s, tensor);
  PyObject *handle = py_handle_new(s, kept, access);
  tn_release(kept);
  return handle;
}

static PyObject *to_array(tn_scope *s, const tn_tensor *tensor, PyObject *dtype, py_sharing sharing) {
  PyObject *shape = py_shape(tn_tensor_shape(tensor)), *memory = NULL, *array = NULL;
  if (!shape) return NULL;
  if (sharing == PY_COPY)
    array = copy_to_array(tensor, shape, dtype);
  else
    memory = keep(s, tensor, sharing == PY_TAKE ? PY_WRITABLE : PY_READ_ONLY);
  if (memory) array = PyObject_CallFunctionObjArgs(ndarray, shape, dtype, memory, NULL);
  Py_DECREF(shape);
  Py_XDECREF(memory);
  return array;
}

static PyObject *to_number(const tn_tensor *tensor, tn_dtype dtype) {
  PyObject *scalar = PyType_GenericAlloc(numpy_types[dtype].scalar, 0);
  if (scalar) memcpy(scalar + 1, tn_tensor_data(tensor), tn_dtype_size(dtype));
  return scalar;
}

PyObject *py_from_tensor(tn_scope *s, const tn_tensor *tensor, py_sharing sharing) {
  tn_dtype dtype = tn_tensor_dtype(tensor);
  tn_shape shape = tn_tensor_shape(tensor);
  const void *data = tn_tensor_data(tensor);
  if (!data) return py_spec(tn_tensor_name(tensor), dtype, shape);
  if (shape.rank == 0 && numpy_types[dtype].scalar) return to_number(tensor, dtype);
  if (dtype == TN_STRING && shape.rank == 0) return to_bytes(data);
  if (dtype == TN_STRING)
    return PyObject_CallMethod(py_helpers, "from_strings", "NN",
                               py_list(tn_tensor_count(tensor), data, sizeof(tn_string), to_bytes), py_shape(shape));
  if (dtype == TN_RESOURCE || dtype == TN_VARIANT) {
    PyObject *handle = keep(s, tensor, PY_NO_BUFFER);
    return handle ? PyObject_CallMethod(py_helpers, "Object", "NN", handle, py_spec("", dtype, shape)) : NULL;
  }
  PyObject *array = to_array(s, tensor, numpy_types[dtype == TN_BFLOAT16 ? TN_UINT16 : dtype].dtype, sharing);
  if (!array || (shape.rank && dtype != TN_BFLOAT16)) return array;
  return PyObject_CallMethod(py_helpers, "from_array", "Ns", array, tn_dtype_name(dtype));
}

PyObject *py_from_tensors(tn_scope *s, tn_list tensors, py_sharing sharing) {
  PyObject *tuple = PyTuple_New((Py_ssize_t)tensors.count);
  for (size_t i = 0; tuple && i < tensors.count; i++) {
    PyObject *item = py_from_tensor(s, tensors.items[i], sharing);
    if (!item || PyTuple_SetItem(tuple, (Py_ssize_t)i, item)) Py_CLEAR(tuple);
  }
  return tuple;
}
