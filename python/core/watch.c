/* Scopes with callbacks: Python's own, the recorder, the numerics check and replay. */
#include "core.h"

/* The user data of each of them. */
typedef struct choice {
  Py_ssize_t number; /* of the callable, as in hosts.c */
  size_t length;
  char names[]; /* op types and the ends of nodes' names, each with a NUL; none chooses all */
} choice;

static choice *new_choice(Py_ssize_t number, const char *names, Py_ssize_t length) {
  choice *made = malloc(sizeof *made + (size_t)length);
  if (!made) return (choice *)PyErr_NoMemory();
  *made = (choice){number, (size_t)length};
  memcpy(made->names, names, made->length);
  return made;
}

static bool ends_path(const char *path, const char *end) {
  size_t length = strlen(path), wanted = strlen(end);
  if (wanted > length || strcmp(path + length - wanted, end) != 0) return false;
  return wanted == length || path[length - wanted - 1] == '/';
}

static bool is_chosen(const char *op_type, const char *name, void *user) {
  const choice *chosen = user;
  for (const char *next = chosen->names; next < chosen->names + chosen->length; next += strlen(next) + 1)
    if (strcmp(next, op_type) == 0 || ends_path(name, next)) return true;
  return false;
}

static void free_scope(PyObject *capsule) { tn_scope_free(PyCapsule_GetPointer(capsule, NULL)); }

static PyObject *new_scope(PyObject *module, PyObject *argument) {
  (void)module;
  tn_context *context;
  if (!py_as_context(argument, &context)) return NULL;
  tn_scope *s = tn_scope_new(context);
  if (!s) return PyErr_NoMemory();
  PyObject *capsule = PyCapsule_New(s, NULL, free_scope);
  if (!capsule) tn_scope_free(s);
  return capsule;
}

static int as_scope(PyObject *capsule, void *s) {
  *(tn_scope **)s = PyCapsule_GetPointer(capsule, NULL);
  return !PyErr_Occurred();
}

/* None, or the new outputs. */
static PyObject *tell_python(const tn_event *event, tn_scope *s, const choice *chosen) {
  PyObject *attrs = py_from_attrs(s, tn_event_attrs(event));
  PyObject *inputs = attrs ? py_from_tensors(s, tn_event_inputs(event), PY_SHARE) : NULL;
  PyObject *outputs = inputs ? py_from_tensors(s, tn_event_outputs(event), PY_SHARE) : NULL;
  PyObject *answer = NULL;
  if (outputs)
    answer = PyObject_CallMethod(py_helpers, "notify", "nNNOOOKL", chosen->number, py_text(tn_event_op_type(event)),
                                 py_text(tn_event_name(event)), attrs, inputs, outputs,
                                 (unsigned long long)tn_event_call(event), (long long)tn_event_turn(event));
  Py_XDECREF(attrs);
  Py_XDECREF(inputs);
  Py_XDECREF(outputs);
  return answer;
}

static tn_status on_event(const tn_event *event, void *user) {
  tn_scope *s = tn_event_scope(event);
  if (!s) return TN_OUT_OF_MEMORY;
  py_visit visit;
  if (!py_visit_begin(&visit)) return tn_fail(s, TN_CANCELLED, "Python is exiting");
  PyObject *answer = tell_python(event, s, user);
  tn_status status = answer ? TN_OK : py_call_fail(s);
  if (answer && answer != Py_None) {
    tn_list outputs;
    bool is_read = py_to_tensors(s, answer, tn_event_outputs(event), &outputs);
    status = is_read ? tn_event_set_outputs(event, outputs) : py_call_fail(s);
  }
  Py_XDECREF(answer);
  py_visit_end(&visit);
  return status;
}

static PyObject *end_attaching(py_call *call, tn_watcher *watcher) {
  return py_call_end(call, py_handle_new(call->s, watcher, PY_NO_BUFFER));
}

static PyObject *attach_callable(PyObject *module, PyObject *arguments) {
  (void)module;
  tn_scope *s;
  Py_ssize_t number, length;
  const char *names;
  int is_before, as_planned;
  py_call call;
  if (!PyArg_ParseTuple(arguments, "O&y#npp", as_scope, &s, &names, &length, &number, &is_before, &as_planned) ||
      !py_call_begin_in(&call, s))
    return NULL;
  tn_callback callback = {.size = sizeof callback,
                          .flags = as_planned ? TN_CALLBACK_AS_PLANNED : 0,
                          .wants = length ? is_chosen : NULL,
                          .before = is_before ? on_event : NULL,
                          .after = is_before ? NULL : on_event,
                          .user = new_choice(number, names, length),
                          .destroy = free};
  return end_attaching(&call, callback.user ? tn_callback_add(s, &callback) : NULL);
}

static PyObject *attach_numerics(PyObject *module, PyObject *arguments) {
  (void)module;
  tn_scope *s;
  Py_ssize_t length;
  const char *names;
  int on_nan, on_infinity;
  py_call call;
  if (!PyArg_ParseTuple(arguments, "O&y#ii", as_scope, &s, &names, &length, &on_nan, &on_infinity) ||
      !py_call_begin_in(&call, s))
    return NULL;
  tn_numerics_policy policy = {.size = sizeof policy,
                               .on_nan = on_nan,
                               .on_infinity = on_infinity,
                               .wants = length ? is_chosen : NULL,
                               .user = new_choice(0, names, length),
                               .destroy = free};
  return end_attaching(&call, policy.user ? tn_numerics_attach(s, &policy) : NULL);
}

static PyObject *new_recorder(PyObject *module, PyObject *arguments) {
  (void)module;
  tn_context *context;
  Py_ssize_t length, max_bytes;
  const char *path, *names;
  int level, as_planned, times, keep_last;
  py_call call;
  if (!PyArg_ParseTuple(arguments, "O&yy#ipppn", py_as_context, &context, &path, &names, &length, &level, &as_planned,
                        &times, &keep_last, &max_bytes) ||
      !py_call_begin(&call, context))
    return NULL;
  tn_recorder_options options = {.size = sizeof options,
                                 .flags = as_planned ? TN_CALLBACK_AS_PLANNED : 0,
                                 .level = level,
                                 .times = times,
                                 .keep_last = keep_last,
                                 .max_bytes = (uint64_t)max_bytes,
                                 .wants = length ? is_chosen : NULL,
                                 .user = new_choice(0, names, length),
                                 .destroy = free};
  tn_recorder *recorder = options.user ? tn_recorder_new(call.s, path, &options) : NULL;
  return py_call_end(&call, py_handle_new(call.s, recorder, PY_NO_BUFFER));
}

static PyObject *attach_recorder(PyObject *module, PyObject *arguments) {
  (void)module;
  tn_scope *s;
  py_handle *recorder;
  py_call call;
  if (!PyArg_ParseTuple(arguments, "O&O!", as_scope, &s, py_handle_type, &recorder) || !py_call_begin_in(&call, s))
    return NULL;
  return end_attaching(&call, tn_recorder_attach(s, recorder->object));
}

static PyObject *close_recorder(PyObject *module, PyObject *argument) {
  (void)module;
  py_handle *recorder;
  py_call call;
  if (!PyArg_Parse(argument, "O!", py_handle_type, &recorder) || !py_call_begin(&call, recorder->context)) return NULL;
  tn_status status;
  PY_WITHOUT_GIL(&call, status = tn_recorder_close(call.s, recorder->object));
  return py_call_end(&call, py_none_unless(status));
}

static PyObject *attach_replay(PyObject *module, PyObject *arguments) {
  (void)module;
  tn_scope *s;
  py_handle *recording, *model;
  tn_replay_options options = TN_REPLAY_OPTIONS_INIT;
  py_call call;
  if (!PyArg_ParseTuple(arguments, "O&O!O!d", as_scope, &s, py_handle_type, &recording, py_handle_type, &model,
                        &options.tolerance) ||
      !py_call_begin_in(&call, s))
    return NULL;
  tn_watcher *watcher;
  PY_WITHOUT_GIL(&call, watcher = tn_replay_attach(s, recording->object, model->object, &options));
  return end_attaching(&call, watcher);
}

static PyObject *detach(PyObject *module, PyObject *arguments) {
  (void)module;
  tn_scope *s;
  py_handle *watcher;
  py_call call;
  if (!PyArg_ParseTuple(arguments, "O&O!", as_scope, &s, py_handle_type, &watcher) || !py_call_begin_in(&call, s))
    return NULL;
  return py_call_end(&call, py_none_unless(tn_callback_remove(s, watcher->object)));
}

PyMethodDef py_watch_functions[] = {{"new_scope", new_scope, METH_O, NULL},
                                    {"attach_callable", attach_callable, METH_VARARGS, NULL},
                                    {"attach_numerics", attach_numerics, METH_VARARGS, NULL},
                                    {"new_recorder", new_recorder, METH_VARARGS, NULL},
                                    {"attach_recorder", attach_recorder, METH_VARARGS, NULL},
                                    {"close_recorder", close_recorder, METH_O, NULL},
                                    {"attach_replay", attach_replay, METH_VARARGS, NULL},
                                    {"detach", detach, METH_VARARGS, NULL},
                                    {0}};
