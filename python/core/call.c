/* Going into the library, and bringing its errors and those of callbacks back out. */
#include "core.h"

static _Thread_local struct py_thread {
  py_call *innermost;
  PyObject *watching; /* maps a context to the capsule of a scope with callbacks; or NULL */
} this_thread;

/* Exceptions from threads that have no call of their own, as pairs with the message that the library was given. They
 * wait for the call that fails with that message, or until no call is left. */
static PyObject *strays;
static size_t calls_in_progress;

static void push(py_call *call) {
  struct py_thread *own = call->own = &this_thread;
  call->outer = own->innermost;
  call->watching = own->watching;
  *own = (struct py_thread){.innermost = call};
  calls_in_progress++;
}

bool py_call_begin(py_call *call, tn_context *context) {
  *call = (py_call){.s = tn_scope_new(context), .owns_scope = true};
  if (!call->s) return PyErr_NoMemory();
  push(call);
  return true;
}

bool py_call_begin_in(py_call *call, tn_scope *s) {
  *call = (py_call){.s = s};
  push(call);
  if (!call->watching) return true;
  call->watched_scope = PyObject_CallMethod(call->watching, "scope", "N", PyLong_FromVoidPtr(tn_scope_context(s)));
  if (!call->watched_scope) return py_call_end(call, NULL);
  call->s = PyCapsule_GetPointer(call->watched_scope, NULL);
  return true;
}

void py_call_leave_python(py_call *call, bool is_long) {
  if (is_long) py_interrupt_arm(call);
  call->thread = PyEval_SaveThread();
}

void py_call_reenter_python(py_call *call) {
  if (call->is_interruptible) py_interrupt_disarm(call);
  PyEval_RestoreThread(call->thread);
}

bool py_visit_begin(py_visit *visit) {
  if (!Py_IsInitialized()) return false;
  visit->gil = PyGILState_Ensure();
  PyErr_Fetch(&visit->type, &visit->value, &visit->traceback);
  return true;
}

void py_visit_end(py_visit *visit) {
  PyErr_Restore(visit->type, visit->value, visit->traceback);
  PyGILState_Release(visit->gil);
}

static PyObject *take_exception(void) {
  PyObject *type, *value, *traceback;
  PyErr_Fetch(&type, &value, &traceback);
  PyErr_NormalizeException(&type, &value, &traceback);
  if (traceback) PyException_SetTraceback(value, traceback);
  Py_XDECREF(type);
  Py_XDECREF(traceback);
  return value;
}

tn_status py_call_fail(tn_scope *s) {
  if (!PyErr_Occurred()) return tn_error_code(s);
  PyObject *exception = take_exception();
  PyObject *message = PyObject_CallMethod(py_helpers, "describe", "(O)", exception);
  tn_fail(s, TN_HOST_FAILED, "%s", message ? PyBytes_AsString(message) : "a Python exception");
  py_call *call = this_thread.innermost;
  if (call && !call->exception) call->exception = Py_NewRef(exception);
  if (!call && message) {
    if (!strays) strays = PyDict_New();
    if (strays) PyDict_SetItem(strays, message, exception);
  }
  PyErr_Clear();
  Py_XDECREF(message);
  Py_DECREF(exception);
  return TN_HOST_FAILED;
}

static PyObject *take_stray(const char *message) {
  PyObject *key, *exception;
  for (Py_ssize_t at = 0; strays && PyDict_Next(strays, &at, &key, &exception);) {
    if (!strstr(message, PyBytes_AsString(key))) continue;
    Py_INCREF(exception);
    PyDict_DelItem(strays, key);
    return exception;
  }
  return NULL;
}

static void raise_failure(const py_call *call) {
  if (PyErr_Occurred() || PyErr_CheckSignals()) return;
  const char *message = tn_error_message(call->s);
  PyObject *exception = call->exception ? Py_NewRef(call->exception) : take_stray(message);
  if (!exception)
    exception =
        PyObject_CallMethod(py_helpers, "Error", "Ns", py_text(message), tn_status_name(tn_error_code(call->s)));
  if (exception)
    PyErr_Restore(Py_NewRef((PyObject *)Py_TYPE(exception)), exception, PyException_GetTraceback(exception));
}

static tn_status pass_on(tn_scope *s, tn_list inputs, tn_tensor **outputs, void *user) {
  (void)user;
  outputs[0] = tn_op_apply(s, "Neg", inputs, TN_NO_ATTRS);
  return TN_OK;
}

/* A cancel that came too late for its run would stop the next one; this gives it another to stop. */
static void use_up_cancel(tn_scope *s) {
  tn_scope *tracer = tn_scope_new(tn_scope_context(s));
  tn_tensor *zero = tn_tensor_scalar(tracer, TN_FLOAT32, 0);
  tn_scope_cancel(s);
  tn_graph_apply(s, tn_graph_trace(tracer, "interrupt", pass_on, NULL, TN_LIST(zero), 1), TN_LIST(zero));
  tn_scope_free(tracer);
}

PyObject *py_call_end(py_call *call, PyObject *result) {
  if (!result) raise_failure(call);
  if (call->owns_scope) {
    tn_scope_free(call->s);
  } else {
    if (call->was_interrupted) use_up_cancel(call->s);
    tn_scope_reset(call->s);
  }
  PyObject *left_behind = call->own->watching;
  *call->own = (struct py_thread){call->outer, call->watching};
  Py_XDECREF(left_behind);
  Py_XDECREF(call->watched_scope);
  Py_XDECREF(call->exception);
  if (--calls_in_progress == 0) Py_CLEAR(strays);
  return result;
}

static PyObject *swap_watching(PyObject *module, PyObject *watching) {
  (void)module;
  PyObject *before = this_thread.watching;
  this_thread.watching = watching == Py_None ? NULL : Py_NewRef(watching);
  return before ? before : Py_NewRef(Py_None);
}

PyMethodDef py_call_functions[] = {{"swap_watching", swap_watching, METH_O, NULL}, {0}};
