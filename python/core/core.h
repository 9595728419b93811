/* The extension tenon._core; python/tenon/_core.pyi says what it offers. Unless told otherwise, a function here needs
 * the GIL, and fails with a Python exception or with an error in its scope, which py_call_end turns into one. */
#ifndef TENON_PYTHON_CORE_H
#define TENON_PYTHON_CORE_H

#define Py_LIMITED_API 0x030b0000
#define PY_SSIZE_T_CLEAN
#include <Python.h>
#include <stdlib.h>
#include <string.h>
#include <tenon/tenon.h>

/* module.c */

/* The module tenon._values, for what is better said in Python. */
extern PyObject *py_helpers;

/* Library text as a str, whatever its bytes. */
PyObject *py_text(const char *text);

/* A list of `make(items + i * size)` for each i. */
PyObject *py_list(size_t count, const void *items, size_t size, PyObject *(*make)(const void *item));

/* A converter for "O&", from a context's address to a tn_context *. */
int py_as_context(PyObject *object, void *context);

/* handle.c: a reference to a counted object. That of a tensor is also a buffer of its elements. */

typedef enum py_access { PY_NO_BUFFER, PY_READ_ONLY, PY_WRITABLE } py_access;

typedef struct py_handle {
  PyObject base;
  tn_context *context;
  void *object;
  py_access access;
} py_handle;

extern PyTypeObject *py_handle_type;
extern PyType_Spec py_handle_spec;

/* Retains `object`. Given NULL, returns NULL. */
PyObject *py_handle_new(tn_scope *s, const void *object, py_access access);

/* call.c: one stay in the library */

typedef struct py_call {
  tn_scope *s;
  struct py_thread *own;
  struct py_call *outer;
  PyObject *watching, *watched_scope; /* the thread's, set aside so that calls from callbacks are not watched */
  PyObject *exception;                /* the first that a callback raised on this thread */
  PyThreadState *thread;
  tn_scope *outer_interruptible;
  bool owns_scope, is_interruptible, was_interrupted;
} py_call;

/* Begins a call in a scope of its own. Unless it fails, py_call_end must follow. */
bool py_call_begin(py_call *call, tn_context *context);

/* Begins a call in `s`, or in the thread's watched scope if it has one. */
bool py_call_begin_in(py_call *call, tn_scope *s);

/* Between these two the GIL is released, and Ctrl-C cancels the scope if `is_long`. */
void py_call_leave_python(py_call *call, bool is_long);
void py_call_reenter_python(py_call *call);

#define PY_WITHOUT_GIL(call, statement)                                                                                \
  do {                                                                                                                 \
    py_call_leave_python(call, true);                                                                                  \
    statement;                                                                                                         \
    py_call_reenter_python(call);                                                                                      \
  } while (0)

/* Returns `result`; if that is NULL, raises what went wrong. */
PyObject *py_call_end(py_call *call, PyObject *result);

/* None, or NULL for a failure. */
static inline PyObject *py_none_unless(tn_status status) { return status ? NULL : Py_NewRef(Py_None); }

/* A callback's time in Python, on any thread. An exception that is on its way out is set aside meanwhile. */
typedef struct py_visit {
  PyGILState_STATE gil;
  PyObject *type, *value, *traceback;
} py_visit;

/* Takes the GIL; fails once Python is exiting. */
bool py_visit_begin(py_visit *visit);
void py_visit_end(py_visit *visit);

/* For a callback that failed: moves any Python exception aside for py_call_end, and returns the scope's failure. */
tn_status py_call_fail(tn_scope *s);

/* interrupt.c: on the main thread, Ctrl-C cancels an armed call. Disarming needs no GIL. */

void py_interrupt_arm(py_call *call);
void py_interrupt_disarm(py_call *call);
bool py_interrupt_start(void);

/* tensors.c */

bool py_tensors_start(void);

/* A tensor of the scope's. Plain Python values take the type `wanted`. With a `view`, which the caller zeroes and
 * releases, an array's memory is lent; without one it is copied. `owner` is kept alive by an object that is passed. */
tn_tensor *py_to_tensor(tn_scope *s, PyObject *value, tn_dtype wanted, const char *name, Py_buffer *view,
                        PyObject *owner);

/* Copies of a tuple's items, typed as `specs` are where it has them. They last until the scope is reset. */
bool py_to_tensors(tn_scope *s, PyObject *values, tn_list specs, tn_list *tensors);

typedef enum py_sharing {
  PY_COPY,  /* writable, in memory of its own */
  PY_SHARE, /* read-only */
  PY_TAKE   /* writable: nothing else holds the tensor */
} py_sharing;

/* An array, a scalar, bytes, an Object or, for a tensor with no data, a Spec. */
PyObject *py_from_tensor(tn_scope *s, const tn_tensor *tensor, py_sharing sharing);
PyObject *py_from_tensors(tn_scope *s, tn_list tensors, py_sharing sharing);

PyObject *py_shape(tn_shape shape);
PyObject *py_spec(const char *name, tn_dtype dtype, tn_shape shape);
PyObject *py_ports(tn_ports ports);

/* Zeroed memory that lasts until the scope is reset. */
void *py_scratch(tn_scope *s, size_t count, size_t size);

/* The texts of a tuple of str, which must outlive them. */
bool py_to_names(tn_scope *s, PyObject *texts, tn_names *names);

/* attrs.c */

/* They last until the scope is reset. */
bool py_to_attrs(tn_scope *s, PyObject *dict, tn_attrs *attrs);
PyObject *py_from_attrs(tn_scope *s, tn_attrs attrs);

/* models.c: loads oneDNN where it is there; without it, engines run their fallbacks. Needs no GIL. */
void py_load_backend(tn_context *context);

/* What the other files add to the module. */

extern PyType_Spec py_runner_spec;
extern PyMethodDef py_call_functions[], py_host_functions[], py_model_functions[], py_watch_functions[],
    py_recording_functions[], py_convert_functions[], py_report_functions[];

#endif
