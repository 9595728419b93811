/* Holds one use of an op against its declarations, and works out what follows from them. */
#include "executor/op/call.h"
#include <inttypes.h>
#include <string.h>
#include <tenon/op.h>

enum { MOST_OUTPUTS = 1 << 20 };

/* Of each input that is a list, where they share one attr for it. */
static size_t list_length(const tn_op *op, size_t input_count) {
  size_t listed = input_count + op->list_count - op->input_count;
  return op->list_count > 1 ? listed / op->list_count : listed;
}

static const tn_attr *given_or_default(const tn_op_use *use, const tn_attr_def *def) {
  const tn_attr *attr = tn_attrs_find(use->attrs, def->value.name);
  return attr ? attr : &def->value;
}

size_t tn_op_arg_length(const tn_op_use *use, const tn_arg_def *arg, size_t input_count) {
  const tn_attr_def *def = tn_arg_length_attr(arg);
  if (!def) return 1;
  if (def->is_inferred) return list_length(use->op, input_count);
  const tn_attr *attr = given_or_default(use, def);
  return arg->count_attr ? (size_t)attr->as.integer : attr->count;
}

/* Where declared input `arg` starts among the inputs. */
static __attribute__((noinline)) size_t position_of(const tn_op_use *use, size_t arg, size_t input_count) {
  size_t position = 0;
  for (size_t i = 0; i < arg; i++) position += tn_op_arg_length(use, &use->op->inputs[i], input_count);
  return position;
}

static inline tn_dtype dtype_of(const tn_op_use *use, const tn_arg_def *arg, tn_list inputs, size_t item) {
  if (!arg->type_attr) return arg->dtype;
  bool is_list = arg->type_attr->value.is_list;
  if (arg->type_source < 0) {
    const tn_attr *attr = given_or_default(use, arg->type_attr);
    return is_list ? attr->as.types[item] : attr->as.type;
  }
  size_t first = (size_t)arg->type_source;
  if (first && use->op->list_count) first = position_of(use, first, inputs.count);
  return inputs.items[first + (is_list ? item : 0)]->dtype;
}

tn_dtype tn_op_output_dtype(const tn_op_use *use, tn_list inputs, size_t output) {
  const tn_op *op = use->op;
  if (op->is_simple) return dtype_of(use, &op->outputs[output], inputs, 0);
  for (size_t i = 0; i < op->output_count; i++) {
    size_t length = tn_op_arg_length(use, &op->outputs[i], inputs.count);
    if (output < length) return dtype_of(use, &op->outputs[i], inputs, output);
    output -= length;
  }
  return TN_NO_DTYPE;
}

/* What stands before an item of "a, b or c". */
static const char *separator(bool is_first, bool is_last) {
  if (is_first) return "";
  return is_last ? " or " : ", ";
}

static tn_status refuse_dtype(tn_scope *s, const char *what, const char *name, tn_dtype dtype, uint32_t allowed) {
  tn_text names = {.context = s->context};
  for (int other = 0; other < TN_DTYPE_LIMIT; other++)
    if (allowed >> other & 1)
      tn_text_printf(&names, "%s%s", separator(!names.length, allowed >> other == 1), tn_dtype_name(other));
  tn_fail(s, TN_INVALID_ARGUMENT, "%s '%s' is %s, but must be %s", what, name, tn_dtype_name(dtype),
          tn_text_string(&names));
  tn_text_free(&names);
  return TN_INVALID_ARGUMENT;
}

static tn_status verify_inferred_count(tn_scope *s, const tn_op *op, size_t count) {
  size_t least = op->list_count ? op->least_inputs : op->input_count;
  if (op->list_count ? count < least : count != least)
    return tn_fail(s, TN_INVALID_ARGUMENT, "takes %s%zu input%s (%s), not %zu", op->list_count ? "at least " : "",
                   least, least == 1 ? "" : "s", op->def.inputs ? op->def.inputs : "none", count);
  if (op->list_count > 1 && (count - least) % op->list_count)
    return tn_fail(s, TN_INVALID_ARGUMENT, "takes lists of one length (%s), which %zu inputs cannot be", op->def.inputs,
                   count);
  return TN_OK;
}

static tn_status verify_attr(tn_scope *s, const tn_op_use *use, tn_list inputs, const tn_attr *attr);

static tn_status verify_stated_count(tn_scope *s, const tn_op_use *use, tn_list inputs) {
  const tn_op *op = use->op;
  size_t total = op->input_count - op->list_count;
  for (size_t i = 0; i < op->input_count; i++) {
    const tn_arg_def *arg = &op->inputs[i];
    const tn_attr_def *def = tn_arg_length_attr(arg);
    if (!def) continue;
    const tn_attr *attr = tn_attrs_find(use->attrs, def->value.name);
    if (!attr && !def->has_default)
      return tn_fail(s, TN_INVALID_ARGUMENT, "attr '%s' is missing; it tells how many inputs are '%s'", def->value.name,
                     arg->name);
    if (attr) TN_TRY(verify_attr(s, use, inputs, attr));
    size_t length = tn_op_arg_length(use, arg, inputs.count), least = arg->type_source == (int)i;
    if (length < least || length > inputs.count)
      return tn_fail(s, TN_INVALID_ARGUMENT, "attr '%s' is for %" PRId64 " inputs '%s'; from %zu to %zu are possible",
                     def->value.name, (int64_t)length, arg->name, least, inputs.count);
    total += length;
  }
  if (total == inputs.count) return TN_OK;
  return tn_fail(s, TN_INVALID_ARGUMENT, "its attrs are for %zu inputs (%s), not %zu", total, op->def.inputs,
                 inputs.count);
}

static tn_status refuse_mismatch(tn_scope *s, const tn_op *op, const tn_arg_def *arg, tn_dtype dtype, tn_dtype wanted) {
  if (arg->type_source < 0)
    return tn_fail(s, TN_INVALID_ARGUMENT, "input '%s' is %s, but attr '%s' says %s", arg->name, tn_dtype_name(dtype),
                   arg->type_attr->value.name, tn_dtype_name(wanted));
  return tn_fail(s, TN_INVALID_ARGUMENT, "input '%s' is %s, but must have the type of '%s', which is %s", arg->name,
                 tn_dtype_name(dtype), op->inputs[arg->type_source].name, tn_dtype_name(wanted));
}

static tn_status verify_inputs(tn_scope *s, const tn_op_use *use, tn_list inputs) {
  const tn_op *op = use->op;
  if (op->has_stated_lengths)
    TN_TRY(verify_stated_count(s, use, inputs));
  else if (op->list_count || inputs.count != op->input_count)
    TN_TRY(verify_inferred_count(s, op, inputs.count));
  for (size_t i = 0, at = 0; i < op->input_count; i++) {
    const tn_arg_def *arg = &op->inputs[i];
    size_t length = op->list_count && tn_arg_length_attr(arg) ? tn_op_arg_length(use, arg, inputs.count) : 1;
    for (size_t item = 0; item < length; item++) {
      tn_dtype dtype = inputs.items[at++]->dtype, wanted = dtype_of(use, arg, inputs, item);
      if (dtype != wanted && arg->type_attr) return refuse_mismatch(s, op, arg, dtype, wanted);
      if (!tn_dtype_in(dtype, arg->dtypes)) return refuse_dtype(s, "input", arg->name, dtype, arg->dtypes);
    }
  }
  return TN_OK;
}

/* The first input that an inferred attr follows from. */
static const tn_arg_def *source_of(const tn_op *op, const tn_attr_def *def) {
  const tn_arg_def *arg = op->inputs;
  while (arg->type_attr != def && arg->count_attr != def) arg++;
  return arg;
}

static tn_status verify_inferred(tn_scope *s, const tn_op_use *use, tn_list inputs, const tn_attr_def *def,
                                 const tn_attr *attr) {
  const tn_arg_def *arg = source_of(use->op, def);
  bool is_count = arg->count_attr == def;
  int64_t said = is_count ? attr->as.integer : (int64_t)attr->count;
  if ((is_count || attr->is_list) && said != (int64_t)list_length(use->op, inputs.count))
    return tn_fail(s, TN_INVALID_ARGUMENT, "attr '%s' is for %" PRId64 " inputs '%s', but there are %zu", attr->name,
                   said, arg->name, list_length(use->op, inputs.count));
  for (size_t i = 0; !is_count && i < attr->count; i++) {
    tn_dtype wanted = ((const tn_dtype *)tn_attr_values(attr))[i], dtype = dtype_of(use, arg, inputs, i);
    if (dtype != wanted)
      return tn_fail(s, TN_INVALID_ARGUMENT, "input '%s' is %s, but attr '%s' says %s", arg->name, tn_dtype_name(dtype),
                     attr->name, tn_dtype_name(wanted));
  }
  return TN_OK;
}

static tn_status verify_choice(tn_scope *s, const tn_attr_def *def, tn_string value) {
  for (size_t i = 0; i < def->choice_count; i++)
    if (strlen(def->choices[i]) == value.length &&
        (!value.length || !memcmp(def->choices[i], value.bytes, value.length)))
      return TN_OK;
  tn_text choices = {.context = s->context};
  for (size_t i = 0; i < def->choice_count; i++)
    tn_text_printf(&choices, "%s'%s'", separator(!i, i + 1 == def->choice_count), def->choices[i]);
  tn_fail(s, TN_UNSUPPORTED, "attr '%s' is '%.*s', but must be %s", def->value.name,
          (int)TN_MIN(value.length, (size_t)80), value.length ? value.bytes : "", tn_text_string(&choices));
  tn_text_free(&choices);
  return TN_UNSUPPORTED;
}

static tn_status refuse_unknown_attr(tn_scope *s, const tn_op *op, const char *name) {
  tn_near near = {.wrong = name};
  for (size_t i = 0; i < op->attr_count; i++) tn_near_offer(&near, op->attrs[i].value.name);
  return tn_fail(s, TN_INVALID_ARGUMENT, "there is no attr '%s'%s", name, tn_near_text(&near));
}

static tn_status verify_attr(tn_scope *s, const tn_op_use *use, tn_list inputs, const tn_attr *attr) {
  TN_TRY(tn_attr_validate(s, attr));
  const tn_attr_def *def = tn_op_attr_def(use->op, attr->name);
  if (!def)
    return attr->name[0] == '_' || use->op->def.flags & TN_OP_ANY_ATTRS ? TN_OK
                                                                        : refuse_unknown_attr(s, use->op, attr->name);
  if (attr->is_list != def->value.is_list || (attr->count && attr->kind != def->value.kind))
    return tn_fail(s, TN_INVALID_ARGUMENT, "attr '%s' is %s%s, but must be %s%s", attr->name,
                   attr->is_list ? "a list of " : "", tn_attr_kind_name(attr->kind),
                   def->value.is_list ? "a list of " : "", tn_attr_kind_name(def->value.kind));
  if (def->is_inferred) return verify_inferred(s, use, inputs, def, attr);
  for (size_t i = 0; def->choice_count && i < attr->count; i++)
    TN_TRY(verify_choice(s, def, ((const tn_string *)tn_attr_values(attr))[i]));
  for (size_t i = 0; attr->kind == TN_ATTR_TYPE && i < attr->count; i++) {
    tn_dtype dtype = ((const tn_dtype *)tn_attr_values(attr))[i];
    if (!tn_dtype_in(dtype, def->dtypes)) return refuse_dtype(s, "attr", attr->name, dtype, def->dtypes);
  }
  return TN_OK;
}

static __attribute__((noinline)) tn_status verify_in_full(tn_scope *s, const tn_op_use *use, tn_list inputs,
                                                          size_t *output_count) {
  const tn_op *op = use->op;
  TN_TRY(verify_inputs(s, use, inputs));
  for (size_t i = 0; i < use->attrs.count; i++) TN_TRY(verify_attr(s, use, inputs, &use->attrs.items[i]));
  for (size_t i = 0; op->needs_attrs && i < op->attr_count; i++) {
    const tn_attr_def *def = &op->attrs[i];
    if (!def->has_default && !def->is_inferred && !tn_attrs_find(use->attrs, def->value.name))
      return tn_fail(s, TN_INVALID_ARGUMENT, "attr '%s' is missing", def->value.name);
  }
  *output_count = 0;
  for (size_t i = 0; i < op->output_count; i++) {
    size_t length = tn_op_arg_length(use, &op->outputs[i], inputs.count);
    if (length > MOST_OUTPUTS)
      return tn_fail(s, TN_INVALID_ARGUMENT, "there would be %" PRId64 " outputs '%s'; from 0 to %d are allowed",
                     (int64_t)length, op->outputs[i].name, MOST_OUTPUTS);
    *output_count += length;
  }
  return TN_OK;
}

tn_status tn_op_verify(tn_scope *s, const tn_op_use *use, tn_list inputs, size_t *output_count) {
  const tn_op *op = use->op;
  if (!op->is_simple || op->needs_attrs || use->attrs.count || inputs.count != op->input_count)
    return verify_in_full(s, use, inputs, output_count);
  for (size_t i = 0; i < inputs.count; i++) {
    const tn_arg_def *arg = &op->inputs[i];
    tn_dtype dtype = inputs.items[i]->dtype;
    if (TN_UNLIKELY(!(arg->dtypes >> dtype & 1) ||
                    (arg->type_source >= 0 && inputs.items[arg->type_source]->dtype != dtype)))
      return verify_in_full(s, use, inputs, output_count);
  }
  *output_count = op->output_count;
  return TN_OK;
}

tn_status tn_op_output_count(tn_scope *s, const char *op_type, tn_list inputs, tn_attrs attrs, size_t *count) {
  if (count) *count = 0;
  if (!s || !op_type || !count || (inputs.count && !inputs.items) || (attrs.count && !attrs.items))
    return tn_fail_null(s, "the op type, the count, or an array of inputs or attrs,");
  for (size_t i = 0; i < inputs.count; i++)
    if (!inputs.items[i]) return tn_fail_null(s, "an input");
  tn_op_use use = {.op = tn_registry_require(s, op_type), .attrs = attrs};
  if (!use.op) return tn_failure(s);
  if (tn_op_verify(s, &use, inputs, count) == TN_OK) return TN_OK;
  *count = 0;
  return tn_fail_within(s, "%s", op_type);
}

static tn_status infer_attr(tn_scope *s, tn_arena *arena, const tn_op_use *use, tn_list inputs, const tn_attr_def *def,
                            tn_attr *attr) {
  const tn_arg_def *arg = source_of(use->op, def);
  size_t length = list_length(use->op, inputs.count);
  if (arg->count_attr == def) {
    *attr = tn_attr_int(def->value.name, (int64_t)length);
  } else if (!def->value.is_list) {
    *attr = tn_attr_type(def->value.name, dtype_of(use, arg, inputs, 0));
  } else {
    tn_dtype *dtypes = tn_arena_allocate(s, arena, length, sizeof *dtypes);
    if (!dtypes) return tn_failure(s);
    for (size_t i = 0; i < length; i++) dtypes[i] = dtype_of(use, arg, inputs, i);
    *attr = tn_attr_list(def->value.name, TN_ATTR_TYPE, length, dtypes);
  }
  return TN_OK;
}

tn_status tn_op_complete_attrs(tn_scope *s, tn_arena *arena, const tn_op_use *use, tn_list inputs, tn_attrs *attrs) {
  const tn_op *op = use->op;
  tn_attr *items = tn_arena_allocate(s, arena, op->attr_count + use->attrs.count, sizeof *items);
  if (!items) return tn_failure(s);
  size_t count = 0, declared = 0;
  for (; count < op->attr_count; count++) {
    const tn_attr_def *def = &op->attrs[count];
    if (def->is_inferred) {
      TN_TRY(infer_attr(s, arena, use, inputs, def, &items[count]));
    } else {
      const tn_attr *attr = given_or_default(use, def);
      declared += attr != &def->value;
      items[count] = *attr;
      items[count].kind = def->value.kind; /* an empty list comes without one */
    }
  }
  for (size_t i = 0; declared < use->attrs.count && i < use->attrs.count; i++)
    if (!tn_op_attr_def(op, use->attrs.items[i].name)) items[count++] = use->attrs.items[i];
  *attrs = (tn_attrs){count, items};
  return TN_OK;
}
