/* Interrupts, and crashes in the code that a user has bound. */
#include "process.h"

#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/time.h>
#include <unistd.h>

static _Atomic(tn_scope *) cancelled_scope;
static atomic_bool interrupted, is_overdue;

static void on_interrupt(int number) {
  (void)number;
  tn_scope *s = cancelled_scope;
  interrupted = true;
  if (s) tn_scope_cancel(s); /* NOLINT(bugprone-signal-handler): its contract allows this */
}

void interrupts_cancel(tn_scope *s) {
  static const int numbers[] = {SIGINT, SIGTERM};
  cancelled_scope = s;
  for (size_t i = 0; s && i < sizeof numbers / sizeof *numbers; i++)
    sigaction(numbers[i], &(struct sigaction){.sa_handler = on_interrupt, .sa_flags = SA_RESETHAND}, NULL);
}

bool is_interrupted(void) { return atomic_load_explicit(&interrupted, memory_order_relaxed); }

tn_status check_interrupt(tn_scope *s) {
  if (!is_interrupted()) return TN_OK;
  return is_overdue ? tn_fail(s, TN_DEADLINE_EXCEEDED, "the deadline has passed")
                    : tn_fail(s, TN_CANCELLED, "cancelled");
}

static const struct {
  int number;
  const char *text;
} crashes[] = {{SIGSEGV, "SIGSEGV (a bad memory access)"}, {SIGBUS, "SIGBUS (a bad memory access)"},
               {SIGFPE, "SIGFPE (an arithmetic fault)"},   {SIGILL, "SIGILL (an illegal instruction)"},
               {SIGABRT, "SIGABRT (it called abort)"},     {SIGTRAP, "SIGTRAP (a trap)"}};

/* Copies, since a handler cannot know how long the originals last. `kind` is NULL while nothing is blamed. */
static struct {
  const char *volatile kind;
  char name[256], node[256];
} blamed;

static void say(const char *text) {
  if (write(STDERR_FILENO, text, strlen(text)) < 0) _exit(EXIT_FAILURE);
}

static void say_name(const char *name) {
  say(" '");
  for (tn_string rest = {strlen(name), name}; rest.length;) {
    char piece[TN_ESCAPE_LEAST_ROOM];
    tn_escape(TN_ESCAPE_TERMINAL, &rest, piece, sizeof piece);
    say(piece);
  }
  say("'");
}

static void say_blamed(void) {
  say("tenon: ");
  say(blamed.kind ? blamed.kind : "the process, which has run code from other libraries,");
  if (blamed.kind) say_name(blamed.name);
  if (blamed.kind && *blamed.node) {
    say(" at node");
    say_name(blamed.node);
  }
}

static void on_deadline(int number) {
  (void)number;
  bool is_second = atomic_exchange(&is_overdue, true);
  interrupted = true;
  if (!is_second) return;
  if (blamed.kind) say_blamed();
  say(blamed.kind ? " is still running" : "tenon: the work is still going on");
  say(" after the deadline, so the process is ended\n");
  _exit(EXIT_FAILURE);
}

void deadline_start(tn_scope *s, double seconds) {
  enum { GRACE_SECONDS = 2, MOST_SECONDS = 1 << 26 };
  if (seconds > MOST_SECONDS) return;
  tn_scope_set_deadline(s, seconds);
  int64_t microseconds = (int64_t)(seconds * 1e6) + 1;
  sigaction(SIGALRM, &(struct sigaction){.sa_handler = on_deadline}, NULL);
  setitimer(ITIMER_REAL, &(struct itimerval){{GRACE_SECONDS, 0}, {microseconds / 1000000, microseconds % 1000000}},
            NULL);
}

static void on_crash(int number) {
  static atomic_flag is_reported = ATOMIC_FLAG_INIT;
  while (atomic_flag_test_and_set(&is_reported)) pause(); /* another thread is about to end the process */
  say_blamed();
  say(" crashed with signal ");
  for (size_t i = 0; i < sizeof crashes / sizeof *crashes; i++)
    if (crashes[i].number == number) say(crashes[i].text);
  say(number == SIGABRT ? "\nA library that aborts on errors can often be told not to, with --init.\n"
                        : "\nA prototype must match its function; --check-hosts finds writes outside a buffer.\n");
  _exit(EXIT_FAILURE);
}

/* Fortran's STOP, for one, exits with status 0. */
static void on_exit_called(void) {
  if (!blamed.kind) return;
  fflush(NULL);
  say_blamed();
  say(" ended the process\n");
  _exit(EXIT_FAILURE);
}

static void catch_crashes(void) {
  static char spare_stack[1 << 16]; /* for when the crash is an overflow of the usual one */
  static bool is_caught;
  if (is_caught) return;
  is_caught = true;
  stack_t stack;
  if (sigaltstack(NULL, &stack) == 0 && (stack.ss_flags & SS_DISABLE))
    sigaltstack(&(stack_t){.ss_sp = spare_stack, .ss_size = sizeof spare_stack}, NULL);
  for (size_t i = 0; i < sizeof crashes / sizeof *crashes; i++)
    sigaction(crashes[i].number, &(struct sigaction){.sa_handler = on_crash, .sa_flags = SA_ONSTACK}, NULL);
  atexit(on_exit_called);
}

static void copy_name(char *copy, size_t size, const char *name) {
  size_t length = strnlen(name, size - 1);
  memcpy(copy, name, length);
  copy[length] = '\0';
}

void crash_blame(const char *kind, const char *name) {
  catch_crashes();
  copy_name(blamed.name, sizeof blamed.name, name);
  blamed.node[0] = '\0';
  blamed.kind = kind;
}

void crash_blame_nothing(void) { blamed.kind = NULL; }

static tn_status before_op(const tn_event *event, void *user) {
  (void)user;
  const tn_attr *host = tn_attrs_find(tn_event_attrs(event), "_host_name");
  bool is_host = host && host->kind == TN_ATTR_STRING && !host->is_list;
  crash_blame(is_host ? "host function" : "op", is_host ? host->as.string.bytes : tn_event_op_type(event));
  copy_name(blamed.node, sizeof blamed.node, tn_event_name(event));
  return TN_OK;
}

static tn_status after_op(const tn_event *event, void *user) {
  (void)event;
  (void)user;
  crash_blame_nothing();
  return TN_OK;
}

tn_watcher *crash_blame_ops(tn_scope *s) {
  tn_callback callback = TN_CALLBACK_INIT;
  callback.flags = TN_CALLBACK_AS_PLANNED;
  callback.before = before_op;
  callback.after = callback.failed = callback.end = after_op;
  return tn_callback_add(s, &callback);
}
