/* Ctrl-C. Python's handler only sets a flag for the main thread to see, which is of no use while that is in a run. So
 * ours goes in front of it, and cancels the run. A program that has set a handler of its own is left alone. */
#include "core.h"
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <time.h>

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

/* signal.signal() takes our handler away, and notebooks call it all the time. So the system is asked for each call,
 * but for one that repeats the last within a tick of the clock: of so quick a run, that would take a tenth. */
static bool has_handler(const py_call *call) {
  static struct timespec asked_at;
  static const tn_scope *asked_for;
  static bool answer;
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
  bool is_repeat = call->s == asked_for && now.tv_nsec == asked_at.tv_nsec && now.tv_sec == asked_at.tv_sec;
  if (!is_repeat) answer = install_handler();
  asked_at = now;
  asked_for = call->owns_scope || call->watched_scope ? NULL : call->s;
  return answer;
}

void py_interrupt_arm(py_call *call) {
  call->is_interruptible = pthread_equal(pthread_self(), main_thread) && has_handler(call);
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
