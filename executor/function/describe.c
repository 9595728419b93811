/* Trace types, and how two of them differ, as text for people. */
#include "executor/function/type.h"

enum { MOST_TEXT = 400, MOST_CHANGES = 3 };

static void write_tensor(tn_text *text, const tn_trace_type *type) {
  if (type->count) {
    const tn_trace_type *content = type->items[0];
    tn_text_printf(text, content->count ? "iterator of " : "variable ");
    write_tensor(text, content->count ? content->items[0] : content);
  } else {
    tn_text_printf(text, "%s%s", tn_dtype_name(type->dtype), TN_SHAPE_TEXT(type->shape));
  }
  if (type->label) tn_text_printf(text, " named '%s'", type->label->as.text);
}

static void write_type(tn_text *text, const tn_trace_type *type, size_t end);

static const char *brackets_of(tn_value_kind kind) {
  if (kind == TN_VALUE_LIST) return "[]";
  return kind == TN_VALUE_DICT ? "{}" : "()";
}

static void write_nest(tn_text *text, const tn_trace_type *type, size_t end) {
  const char *brackets = brackets_of(type->kind);
  tn_text_printf(text, "%s%c", type->label ? type->label->as.text : "", brackets[0]);
  for (size_t i = 0; i < type->count; i++) {
    if (i) tn_text_printf(text, ", ");
    if (text->length > end) {
      tn_text_printf(text, "...");
      break;
    }
    if (type->kind == TN_VALUE_DICT) {
      tn_key_write(text, type->keys->items[i]);
      tn_text_printf(text, ": ");
    } else if (type->keys) {
      tn_text_printf(text, "%s=", tn_value_as_string(type->keys->items[i]));
    }
    write_type(text, type->items[i], end);
  }
  tn_text_printf(text, "%c", brackets[1]);
}

static void write_type(tn_text *text, const tn_trace_type *type, size_t end) {
  switch (type->form) {
  case TN_TYPE_TENSOR: write_tensor(text, type); break;
  case TN_TYPE_PLAIN: tn_key_write(text, type->label); break;
  case TN_TYPE_NEST: write_nest(text, type, end); break;
  case TN_TYPE_OBJECT:
    tn_text_printf(text, "<%s%s>", tn_type_is_dead(type) ? "dead " : "", type->label->as.text);
    break;
  case TN_TYPE_SUPPLIED:
    tn_text_printf(text, "<%s: ", type->label->as.text);
    write_type(text, type->items[0], end);
    tn_text_printf(text, ">");
    break;
  case TN_TYPE_CUSTOM: tn_text_printf(text, "%s", type->label->as.text); break;
  }
}

void tn_type_write(tn_text *text, const tn_trace_type *type) { write_type(text, type, text->length + MOST_TEXT); }

const char *tn_text_publish(tn_scope *s, tn_text *text) {
  const char *held = tn_text_status(s, text) ? NULL : tn_value_as_string(tn_value_string(s, tn_text_string(text)));
  tn_text_free(text);
  return held;
}

const char *tn_trace_type_format(tn_scope *s, const tn_trace_type *type) {
  if (!s || !type) {
    tn_fail_null(s, "the trace type");
    return NULL;
  }
  tn_text text = {.context = s->context};
  tn_type_write(&text, type);
  return tn_text_publish(s, &text);
}

typedef struct comparison {
  tn_scope *s;
  tn_text *text;
  size_t changes;
  size_t resources; /* passed so far */
  const tn_trace_type *before, *now;
} comparison;

/* Starts a remark, unless there have been enough. */
static bool begin_change(comparison *c, const tn_path *path) {
  if (c->changes++ == MOST_CHANGES) tn_text_printf(c->text, "; and more");
  if (c->changes > MOST_CHANGES) return false;
  tn_text_printf(c->text, "%sargument '", c->changes > 1 ? "; " : "");
  tn_path_write(c->text, path);
  tn_text_printf(c->text, "' ");
  return true;
}

static tn_status write_changes(comparison *c, const tn_trace_type *before, const tn_trace_type *now,
                               const tn_path *path) {
  if (now->form == TN_TYPE_NEST && tn_type_same_outline(before, now)) {
    for (size_t i = 0; i < now->count; i++)
      TN_TRY(write_changes(c, before->items[i], now->items[i], &(tn_path){path, now->keys, i}));
    return TN_OK;
  }
  bool is_equal = false;
  if (before->hash == now->hash) TN_TRY(tn_type_compare(c->s, before, now, false, &is_equal));
  if (is_equal) {
    /* Up to the first change, both types have their resources in the same places. */
    if (c->changes || now->dtype != TN_RESOURCE) return TN_OK;
    size_t place = c->resources++;
    if (c->before->aliases[place] != c->now->aliases[place] && begin_change(c, path))
      tn_text_printf(c->text, "has changed in which earlier variable or iterator it is the same as, if any");
  } else if (begin_change(c, path)) {
    tn_text_printf(c->text, "was ");
    tn_type_write(c->text, before);
    tn_text_printf(c->text, " and is now %s", now->identity && now->identity == before->identity ? "another, " : "");
    tn_type_write(c->text, now);
  }
  return TN_OK;
}

tn_status tn_type_write_change(tn_scope *s, tn_text *text, const tn_trace_type *before, const tn_trace_type *now) {
  comparison c = {.s = s, .text = text, .before = before, .now = now};
  return write_changes(&c, before, now, NULL);
}
