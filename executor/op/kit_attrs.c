/* Reading a call's attrs; the contracts are in <tenon/kernel.h> and <tenon/kit.h>. */
#include "executor/op/call.h"
#include <string.h>

static inline __attribute__((always_inline)) const tn_attr *find_attr(const tn_call *call, const char *name) {
  const tn_attr *attr = tn_attrs_find(call->use->attrs, name);
  if (attr || !name) return attr;
  const tn_attr_def *def = tn_op_attr_def(call->use->op, name);
  return def && def->has_default && !def->is_inferred ? &def->value : NULL;
}

const tn_attr *tn_call_attr(const tn_call *call, const char *name) { return find_attr(call, name); }

static inline __attribute__((always_inline)) const tn_attr *single_attr(const tn_call *call, const char *name,
                                                                        tn_attr_kind kind) {
  const tn_attr *attr = find_attr(call, name);
  return attr && attr->kind == kind && !attr->is_list ? attr : NULL;
}

static __attribute__((noinline)) int64_t count_from_inputs(const tn_call *call, const char *name) {
  const tn_op *op = call->use->op;
  for (const tn_arg_def *arg = op->inputs; arg < op->inputs + op->input_count; arg++)
    if (arg->count_attr && !strcmp(arg->count_attr->value.name, name))
      return (int64_t)tn_op_arg_length(call->use, arg, call->input_count);
  return 0;
}

int64_t tn_call_int(const tn_call *call, const char *name) {
  const tn_attr *attr = single_attr(call, name, TN_ATTR_INT);
  return TN_LIKELY(attr) ? attr->as.integer : count_from_inputs(call, name);
}

double tn_call_float(const tn_call *call, const char *name) {
  const tn_attr *attr = single_attr(call, name, TN_ATTR_FLOAT);
  return attr ? attr->as.real : 0;
}

bool tn_call_bool(const tn_call *call, const char *name) {
  const tn_attr *attr = single_attr(call, name, TN_ATTR_BOOL);
  return attr && attr->as.boolean;
}

tn_string tn_call_string(const tn_call *call, const char *name) {
  const tn_attr *attr = single_attr(call, name, TN_ATTR_STRING);
  return attr && attr->as.string.length ? attr->as.string : (tn_string){0, ""};
}

bool tn_call_is(const tn_call *call, const char *name, const char *text) {
  const tn_attr *attr = tn_call_attr(call, name);
  return attr && tn_attr_is(attr, text);
}

int tn_call_choice(const tn_call *call, const char *name) {
  const tn_attr_def *def = tn_op_attr_def(call->use->op, name);
  for (size_t i = 0; def && i < def->choice_count; i++)
    if (tn_call_is(call, name, def->choices[i])) return (int)i;
  return -1;
}

tn_status tn_call_ints(tn_call *call, const char *name, size_t count, int64_t *items) {
  const tn_attr *attr = tn_call_attr(call, name);
  size_t given = attr && attr->is_list && attr->kind == TN_ATTR_INT ? attr->count : 0;
  TN_REQUIRE(call, given == count, "attr '%s' has %zu items, but must have %zu", name, given, count);
  for (size_t i = 0; i < count; i++) items[i] = attr->as.integers[i];
  return TN_OK;
}
