/* Holds one use of an op against its declarations, and works out what follows from them. */
#include "executor/op/call.h"
#include <inttypes.h>
#include <string.h>

enum { MOST_OUTPUTS = 1 << 20 };

static size_t list_length(const tn_op *op, size_t input_count) { return input_count + 1 - op->input_count; }

/* Where declared input `arg` starts among the inputs. */
static size_t position_of(const tn_op *op, size_t arg, size_t input_count) {
  return op->list_input >= 0 && arg > (size_t)op->list_input ? arg + list_length(op, input_count) - 1 : arg;
}

static const tn_attr *given_or_default(const tn_op_use *use, const tn_attr_def *def) {
  const tn_attr *attr = tn_attrs_find(use->attrs, def->value.name);
  return attr ? attr : &def->value;
}

size_t tn_op_arg_length(const tn_op_use *use, const tn_arg_def *arg, size_t input_count) {
  const tn_attr_def *def = arg->count_attr ? arg->count_attr : arg->type_attr;
  if (!arg->count_attr && !(def && def->value.is_list)) return 1;
  if (def->is_inferred) return list_length(use->op, input_count);
  const tn_attr *attr = given_or_default(use, def);
  return arg->count_attr ? (size_t)attr->as.integer : attr->count;
}

static tn_dtype dtype_of(const tn_op_use *use, const tn_arg_def *arg, tn_list inputs, size_t item) {
  if (!arg->type_attr) return arg->dtype;
  bool is_list = arg->type_attr->value.is_list;
  if (arg->type_source >= 0)
    return inputs.items[position_of(use->op, (size_t)arg->type_source, inputs.count) + (is_list ? item : 0)]->dtype;
  const tn_attr *attr = given_or_default(use, arg->type_attr);
  return is_list ? attr->as.types[item] : attr->as.type;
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

static tn_status refuse_dtype(tn_scope *s, const char *what, const char *name, tn_dtype dtype, uint32_t allowed) {
  tn_text names = {.context = s->context};
  for (int other = 0; other < TN_DTYPE_LIMIT; other++)
    if (allowed >> other & 1)
      tn_text_printf(&names, "%s%s", !names.length ? "" : allowed >> other == 1 ? " or " : ", ", tn_dtype_name(other));
  tn_fail(s, TN_INVALID_ARGUMENT, "%s '%s' is %s, but must be %s", what, name, tn_dtype_name(dtype),
          tn_text_string(&names));
  tn_text_free(&names);
  return TN_INVALID_ARGUMENT;
}

static tn_status verify_inputs(tn_scope *s, const tn_op_use *use, tn_list inputs) {
  const tn_op *op = use->op;
  size_t least = op->input_count - (op->list_input >= 0 && !op->inputs[op->list_input].count_attr);
  if (op->list_input < 0 ? inputs.count != least : inputs.count < least)
    return tn_fail(s, TN_INVALID_ARGUMENT, "takes %s%zu input%s (%s), not %zu", op->list_input < 0 ? "" : "at least ",
                   least, least == 1 ? "" : "s", op->def.inputs ? op->def.inputs : "none", inputs.count);
  for (size_t i = 0, at = 0; i < op->input_count; i++) {
    const tn_arg_def *arg = &op->inputs[i];
    size_t length = (int)i == op->list_input ? list_length(op, inputs.count) : 1;
    for (size_t item = 0; item < length; item++) {
      tn_dtype dtype = inputs.items[at++]->dtype, first = dtype_of(use, arg, inputs, item);
      if (dtype != first && arg->type_attr)
        return tn_fail(s, TN_INVALID_ARGUMENT, "input '%s' is %s, but must have the type of '%s', which is %s",
                       arg->name, tn_dtype_name(dtype), op->inputs[arg->type_source].name, tn_dtype_name(first));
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
    tn_text_printf(&choices, "%s'%s'", !i ? "" : i + 1 == def->choice_count ? " or " : ", ", def->choices[i]);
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
  size_t count = 0;
  for (; count < op->attr_count; count++) {
    const tn_attr_def *def = &op->attrs[count];
    if (def->is_inferred) {
      TN_TRY(infer_attr(s, arena, use, inputs, def, &items[count]));
    } else {
      items[count] = *given_or_default(use, def);
      items[count].kind = def->value.kind; /* an empty list comes without one */
    }
  }
  for (size_t i = 0; i < use->attrs.count; i++)
    if (!tn_op_attr_def(op, use->attrs.items[i].name)) items[count++] = use->attrs.items[i];
  *attrs = (tn_attrs){count, items};
  return TN_OK;
}
