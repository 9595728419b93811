#include "core.h"

PyTypeObject *py_handle_type;

PyObject *py_handle_new(tn_scope *s, const void *object, py_access access) {
  py_handle *handle = object ? (py_handle *)PyType_GenericAlloc(py_handle_type, 0) : NULL;
  if (!handle) return NULL;
  handle->context = tn_scope_context(s);
  handle->object = tn_retain(object);
  handle->access = access;
  return &handle->base;
}

static void deallocate(PyObject *self) {
  tn_release(((py_handle *)self)->object);
  PyObject_Free(self);
  Py_DECREF(py_handle_type);
}

static int get_buffer(PyObject *self, Py_buffer *view, int flags) {
  const py_handle *handle = (py_handle *)self;
  if (handle->access == PY_NO_BUFFER) {
    view->obj = NULL;
    PyErr_SetString(PyExc_BufferError, "the handle has no elements");
    return -1;
  }
  const tn_tensor *tensor = handle->object;
  size_t bytes = tn_tensor_count(tensor) * tn_dtype_size(tn_tensor_dtype(tensor));
  return PyBuffer_FillInfo(view, self, (void *)tn_tensor_data(tensor), (Py_ssize_t)bytes,
                           handle->access == PY_READ_ONLY, flags);
}

static PyObject *get_address(PyObject *self, void *closure) {
  (void)closure;
  return PyLong_FromVoidPtr(((py_handle *)self)->object);
}

static PyObject *get_context(PyObject *self, void *closure) {
  (void)closure;
  return PyLong_FromVoidPtr(((py_handle *)self)->context);
}

static PyGetSetDef properties[] = {
    {.name = "address", .get = get_address}, {.name = "context", .get = get_context}, {0}};
static PyType_Slot slots[] = {
    {Py_tp_dealloc, deallocate}, {Py_bf_getbuffer, get_buffer}, {Py_tp_getset, properties}, {0}};

PyType_Spec py_handle_spec = {"tenon._core.Handle", sizeof(py_handle), 0,
                              Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION, slots};
