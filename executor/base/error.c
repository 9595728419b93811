/* The scope's error, and warnings. */
#include "executor/base/scope.h"
#include <string.h>

const char *tn_status_name(tn_status status) {
#define NAME(code, text) text,
  static const char *const names[] = {TN_STATUSES(NAME)};
#undef NAME
  return (unsigned)status < TN_COUNT_OF(names) ? names[status] : "unknown status";
}

tn_status tn_error_code(const tn_scope *s) { return s ? s->work->error_code : TN_OUT_OF_MEMORY; }

const char *tn_error_message(const tn_scope *s) {
  if (!s) return "out of memory for a scope";
  return s->work->error_code ? s->work->error_message : "";
}

void tn_scope_clear_error(tn_scope *s) {
  if (s) s->work->error_code = TN_OK;
}

/* The start of a message is always in `short_error`; the whole is in `whole` if it is longer and memory allowed. */
static void set_error(tn_workspace *work, tn_status code, const char *start, tn_text whole) {
  memcpy(work->short_error, start, sizeof work->short_error);
  tn_text_free(&work->error_text);
  work->error_text = whole;
  work->error_message = whole.length && !whole.failed ? whole.bytes : work->short_error;
  work->error_code = code;
  work->error_names_node = false;
  work->error_serial++;
}

tn_status tn_vfail(tn_scope *s, tn_status code, const char *format, va_list arguments) {
  if (code == TN_OK) code = TN_INVALID_ARGUMENT;
  if (!s) return code;
  char start[sizeof s->work->short_error] = "";
  tn_text whole = {.context = s->context};
  va_list again;
  va_copy(again, arguments);
  if ((size_t)tn_vformat(s->context, start, sizeof start, format, arguments) >= sizeof start)
    tn_text_vprintf(&whole, format, again);
  va_end(again);
  set_error(s->work, code, start, whole);
  return code;
}

tn_status tn_fail(tn_scope *s, tn_status code, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  code = tn_vfail(s, code, format, arguments);
  va_end(arguments);
  return code;
}

tn_status tn_fail_null(tn_scope *s, const char *what) {
  if (!s) return TN_OUT_OF_MEMORY;
  if (!s->work->error_code) return tn_fail(s, TN_INVALID_ARGUMENT, "%s is NULL", what);
  s->work->error_serial++; /* the old error explains this failure too */
  return s->work->error_code;
}

tn_status tn_fail_within(tn_scope *s, const char *format, ...) {
  if (!s) return TN_OUT_OF_MEMORY;
  tn_text place = {.context = s->context};
  va_list arguments;
  va_start(arguments, format);
  tn_text_vprintf(&place, format, arguments);
  va_end(arguments);
  if (!place.failed) tn_fail(s, tn_failure(s), "%s: %s", tn_text_string(&place), tn_error_message(s));
  tn_text_free(&place);
  return tn_failure(s);
}

tn_status tn_fail_unexplained(tn_scope *s, tn_status code, uint64_t serial, const char *who) {
  if (s->work->error_serial == serial || !s->work->error_code)
    return tn_fail(s, code, "%s failed (%s) and gave no message", who, tn_status_name(code));
  s->work->error_code = code;
  return code;
}

tn_status tn_fail_too_deep(tn_scope *s) {
  return tn_fail(s, TN_LIMIT_EXCEEDED, "calls are nested more than %d deep (max_call_depth); is a recursion endless?",
                 s->context->options.max_call_depth);
}

void tn_error_save(tn_scope *s, tn_saved_error *saved) {
  const tn_workspace *work = s->work;
  saved->code = work->error_code;
  saved->names_node = work->error_names_node;
  saved->text = (tn_text){.context = s->context};
  memcpy(saved->short_error, work->short_error, sizeof saved->short_error);
  if (saved->code && work->error_message != work->short_error)
    tn_text_append(&saved->text, work->error_text.bytes, work->error_text.length);
}

void tn_error_restore(tn_scope *s, tn_saved_error *saved) {
  set_error(s->work, saved->code, saved->short_error, saved->text);
  s->work->error_names_node = saved->names_node;
}

void tn_error_drop(tn_saved_error *saved) { tn_text_free(&saved->text); }

void tn_warn(tn_scope *s, const char *format, ...) {
  if (!s || !s->context->options.log) return;
  tn_text text = {.context = s->context};
  va_list arguments;
  va_start(arguments, format);
  tn_text_vprintf(&text, format, arguments);
  va_end(arguments);
  s->context->options.log(text.failed ? "out of memory for a warning" : tn_text_string(&text),
                          s->context->options.user);
  tn_text_free(&text);
}
