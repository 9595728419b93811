/* Ctrl-C. Python's handler only sets a flag for the main thread to see, which is of no use while that is in a run. So
 * ours goes in front of it, and cancels the run. A program that has set a handler of its own is left alone. */
#include "core.h"
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>

static pthread_t main_thread;
static PyObject *get_signal, *default_handler;
static void (*pythons_handler)(int);
static _Atomic(tn_scope *) interruptible;
static atomic_int handlers_running;
static atomic_bool has_cancelled;

static void on_interrupt(int number) {
  handlers_running++;
  pythons_handler(number);
  tn_scope *s = interruptible;
  if (s) has_cancelled = true;
  tn_scope_cancel(s);
  handlers_running--;
}

/* Asked anew for each run, since signal.signal() takes ours away, and notebooks call that all the time. */
static bool install_handler(void) {
  struct sigaction action;
  if (sigaction(SIGINT, NULL, &action)) return false;
  if (action.sa_handler == on_interrupt) return true;
  if (action.sa_flags & SA_SIGINFO || action.sa_handler == SIG_DFL || action.sa_handler == SIG_IGN) return false;
  /* Any other than the first that we met may be one that goes on to ours. */
  if (pythons_handler && action.sa_handler != pythons_handler) return false;
  PyObject *handler = PyObject_CallFunction(get_signal, "i", SIGINT);
  bool is_default = handler == default_handler;
  if (!handler) PyErr_Clear();
  Py_XDECREF(handler);
  if (!is_default) return false;
  pythons_handler = action.sa_handler;
  action.sa_handler = on_interrupt;
  return sigaction(SIGINT, &action, NULL) == 0;
}

void py_interrupt_arm(py_call *call) {
  call->is_interruptible = pthread_equal(pthread_self(), main_thread) && install_handler();
  if (call->is_interruptible) call->outer_interruptible = atomic_exchange(&interruptible, call->s);
}

void py_interrupt_disarm(py_call *call) {
  interruptible = call->outer_interruptible;
  while (handlers_running) sched_yield(); /* one on another thread may still hold the scope */
  call->is_interruptible = false;
  call->was_interrupted |= has_cancelled;
  if (call->was_interrupted && !call->outer_interruptible) has_cancelled = false;
}

static void after_fork(void) {
  if (!pthread_equal(pthread_self(), main_thread)) interruptible = NULL;
  main_thread = pthread_self();
  handlers_running = 0;
}

bool py_interrupt_start(void) {
  PyObject *facts = PyObject_CallMethod(py_helpers, "interrupt_facts", NULL);
  unsigned long thread;
  if (!facts || !PyArg_ParseTuple(facts, "kOO", &thread, &get_signal, &default_handler)) return false;
  main_thread = (pthread_t)thread;
  return pthread_atfork(NULL, NULL, after_fork) == 0 || PyErr_NoMemory();
}
