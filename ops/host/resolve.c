/* What a parsed prototype means: which parameters are inputs and outputs, and what each name stands for. */
#include "ops/host/prototype.h"
#include <string.h>

typedef struct resolver {
  tn_scope *s;
  tn_arena *arena;
  tn_prototype *prototype;
  struct resolver *outer; /* for a callback: that of the function which takes it */
} resolver;

static bool resolve(resolver *r);

#define REFUSE(r, at, ...) tn_prototype_fail((r)->s, (r)->prototype->text, at, __VA_ARGS__)

/* The result answers to "return". */
static tn_param *find_param(const tn_prototype *prototype, const char *name) {
  for (tn_param *param = prototype->params; param <= prototype->result; param++)
    if (!strcmp(param->name, name)) return param;
  return NULL;
}

static tn_dimension *find_dimension(const tn_prototype *prototype, const char *name) {
  for (size_t i = 0; i < prototype->dimension_count; i++)
    if (!strcmp(prototype->dimensions[i].name, name)) return &prototype->dimensions[i];
  return NULL;
}

static bool is_scalar(const tn_param *param) {
  return param->form <= TN_FORM_ADDRESS && !param->rank && param->type.ctype < TN_C_POINTER;
}

static bool is_one_integer(const tn_param *param) { return is_scalar(param) && tn_ctype_is_integer(param->type.ctype); }

static bool is_writable(const tn_param *param) { return param->form == TN_FORM_ADDRESS && !param->is_const; }

static bool has_text_field(const tn_param *param) {
  for (size_t i = 0; i < param->type.field_count; i++)
    if (param->type.fields[i].ctype == TN_C_CHAR) return true;
  return false;
}

static bool check_words(resolver *r, const tn_param *param) {
  const char *name = param->name;
  bool can_be_owned = param->form == TN_FORM_ADDRESS && tn_param_holds_pointers(param);
  if ((param->release_name && !can_be_owned) || (param->is_resource && param->type.ctype != TN_C_OBJECT))
    return REFUSE(r, param->at,
                  "only a string or an object that the function gives can be owned, and only 'void *' is a resource");
  if (tn_param_holds_pointers(param) &&
      (param->is_inout || param->is_scratch || (param->release_name && (param->is_unused || param->is_ignored))))
    return REFUSE(r, param->at, "'%s' is either taken or given, so 'inout', 'scratch' and 'unused' do not apply", name);
  if ((param->is_inout || param->is_scratch) && (!is_writable(param) || param->is_fixed))
    return REFUSE(r, param->at, "'%s' needs memory to write; write '&%s' or '%s[n]', with no 'const' and no value",
                  param->is_inout ? "inout" : "scratch", name, name);
  if (param->is_colmajor && !param->rank)
    return REFUSE(r, param->at, "'colmajor' needs extents, as in '%s[m][n]'", name);
  if (param->status && (!is_one_integer(param) || !is_writable(param) || param->is_inout || param->is_unused))
    return REFUSE(r, param->at, "a status is an integer that the function writes, as in 'status int &%s'", name);
  if (param->rank > (param->type.ctype == TN_C_CHAR) && has_text_field(param) && param->form == TN_FORM_ADDRESS)
    return REFUSE(r, param->at,
                  "plain char is text, one string per call; for an array of bytes write 'unsigned char', and for a "
                  "list of strings 'const char *%s[n]'",
                  name);
  if (param->value_count && (param->type.ctype == TN_C_STRUCT || param->is_colmajor))
    return REFUSE(r, param->at, "a struct or a colmajor array cannot have a fixed or checked value");
  if (param->is_list && !param->rank && param->value_count > 1)
    return REFUSE(r, param->at, "'%s' is one value, not a list; an array is written '%s[%zu]'", name, name,
                  param->value_count);
  return true;
}

/* Gives a parameter the part that its own words say; reporters and extents change that later. */
static bool classify(resolver *r, tn_param *param) {
  if (find_param(r->prototype, param->name) != param || !strcmp(param->name, "return"))
    return REFUSE(r, param->at, "the name '%s' is taken", param->name);
  if (!check_words(r, param)) return false;
  if (param->is_ignored) {
    /* Extents may read a number that a callback is passed. */
    param->is_input = r->outer && is_scalar(param) && !tn_param_is_text(param) && !param->is_fixed;
  } else if (param->form == TN_FORM_POINTER) {
    param->is_input = param->is_resource;
    param->is_closure = !param->is_fixed && !param->maker && !param->callback && !param->is_resource;
  } else if (!param->is_fixed && !param->status && !param->member_count) {
    param->is_input = !is_writable(param) || param->is_inout;
    param->is_output = is_writable(param) && !param->is_scratch;
  }
  return !param->is_checked || param->is_input ||
         REFUSE(r, param->at, "only an input can be checked with '=='; write 'const' before its type");
}

static bool resolve_reporter(resolver *r, tn_param *param, tn_extent *extent) {
  const char *name = extent->reporter_name;
  if (!param->is_output) return REFUSE(r, extent->at, "only the length of an output can be reported");
  tn_param *reporter = find_param(r->prototype, name);
  if (reporter == r->prototype->result) {
    if (!is_one_integer(reporter))
      return REFUSE(r, extent->at, "the function must return an integer to report a length");
  } else if (!reporter || !is_one_integer(reporter) || !is_writable(reporter) || reporter->is_unused ||
             reporter->is_fixed) {
    return REFUSE(r, extent->at, "a reported length is 'return', or a parameter such as 'size_t &%s'", name);
  }
  extent->reporter = reporter;
  param->is_cut = true;
  reporter->is_input = reporter->is_output = reporter->is_checked = false;
  if (!reporter->bound) {
    reporter->bound = extent;
    reporter->bounded = param;
  }
  return true;
}

/* In an output, the bare name of a length that is reported for another has the same bound. */
static void share_reporter(resolver *r, tn_param *param, tn_extent *extent) {
  const tn_term *term = tn_formula_bare(&extent->formula);
  const tn_param *reporter = term && !extent->reporter ? find_param(r->prototype, term->name) : NULL;
  if (!reporter || !reporter->bound || !param->is_output) return;
  extent->formula = reporter->bound->formula;
  extent->reporter = reporter;
  param->is_cut = true;
}

/* Gives a parameter the value of a name. */
static bool fix_to_name(resolver *r, tn_param *param) {
  tn_term term = {.kind = TN_TERM_SYMBOL, .at = param->at, .name = param->name};
  tn_formula formula = {1, tn_arena_copy(r->s, r->arena, &term, 1, sizeof term), param->name};
  param->is_fixed = true;
  param->is_input = param->is_output = false;
  param->value_count = 1;
  if (!formula.terms) return false;
  param->values = tn_arena_copy(r->s, r->arena, &formula, 1, sizeof formula);
  return param->values != NULL;
}

/* A bare name among an input's extents is a dimension, unless a parameter gives it a value in another way. */
static bool define_dimension(resolver *r, const tn_param *input, tn_extent *extent) {
  tn_prototype *prototype = r->prototype;
  const tn_term *term = tn_formula_bare(&extent->formula);
  if (!term) return true;
  tn_dimension *dimension = find_dimension(prototype, term->name);
  if (!dimension) {
    tn_param *param = find_param(prototype, term->name);
    if (param) {
      bool is_plain = (param->is_input || param->is_output) && !param->is_inout && !param->is_checked;
      if (!is_plain || !is_scalar(param) || tn_param_is_text(param) || param == prototype->result) return true;
      if (!fix_to_name(r, param)) return false;
    }
    dimension = &prototype->dimensions[prototype->dimension_count++];
    *dimension = (tn_dimension){.name = term->name, .source = input, .is_varying = !r->outer};
  }
  if (dimension->is_varying && !tn_param_is_text(input))
    *dimension = (tn_dimension){.name = term->name, .source = input};
  extent->defines = true;
  return true;
}

static bool fail_unknown_name(resolver *r, const tn_term *term) {
  tn_near near = {.wrong = term->name};
  for (tn_param *param = r->prototype->params; param < r->prototype->result; param++) tn_near_offer(&near, param->name);
  for (size_t i = 0; i < r->prototype->dimension_count; i++) tn_near_offer(&near, r->prototype->dimensions[i].name);
  return REFUSE(r, term->at,
                "nothing gives '%s' a value; make it an extent of an input, as in 'const float x[%s]', add the "
                "parameter 'unused int %s', or write a number in place of a macro%s",
                term->name, term->name, term->name, tn_near_text(&near));
}

static bool resolve_name(resolver *r, tn_term *term, bool is_measured, bool is_extent) {
  tn_prototype *prototype = r->prototype;
  if (r->outer && !find_dimension(prototype, term->name) && !find_param(prototype, term->name)) {
    if (prototype->dimension_count >= TN_MAX_PARAMS) return REFUSE(r, term->at, "the callback has too many names");
    prototype->dimensions[prototype->dimension_count++] = (tn_dimension){.name = term->name};
  }
  const tn_dimension *dimension = find_dimension(prototype, term->name);
  if (dimension) {
    term->symbol = prototype->param_count + 1 + (dimension - prototype->dimensions);
    return !is_measured || REFUSE(r, term->at, "'%s' is not a string", term->name);
  }
  tn_param *param = find_param(prototype, term->name);
  if (!param) return fail_unknown_name(r, term);
  term->symbol = param->index;
  if (!param->is_input && !param->is_fixed)
    return REFUSE(r, term->at,
                  "'%s' has no value before the call; a length that the function reports is written "
                  "with its bound, as in '[%s <= n]'",
                  term->name, term->name);
  bool is_string = tn_param_is_text(param) && (param->is_input || param->form == TN_FORM_STRING);
  if (is_measured && r->outer) return REFUSE(r, term->at, "'strlen' has no place in a callback");
  if (is_measured && !is_string) return REFUSE(r, term->at, "'%s' is not a string", term->name);
  if (!is_measured && is_string)
    return REFUSE(r, term->at, "'%s' is a string; its length is 'strlen(%s)'", term->name, term->name);
  if (!is_measured && (!is_scalar(param) || tn_ctype_is_complex(param->type.ctype)))
    return REFUSE(r, term->at, "'%s' is not one real number", term->name);
  param->is_symbol = param->is_input;
  param->is_in_extents |= is_extent;
  return true;
}

static bool resolve_formula(resolver *r, const tn_formula *formula, bool is_extent) {
  for (size_t i = 0; i < formula->count; i++) {
    bool is_measured = i + 1 < formula->count && formula->terms[i + 1].kind == TN_TERM_STRLEN;
    if (formula->terms[i].kind == TN_TERM_SYMBOL && !resolve_name(r, &formula->terms[i], is_measured, is_extent))
      return false;
  }
  return true;
}

static bool resolve_formulas(resolver *r, const tn_param *param) {
  for (tn_extent *extent = param->extents; extent < param->extents + param->rank; extent++)
    if (!resolve_formula(r, &extent->formula, true)) return false;
  for (size_t i = 0; i < param->value_count; i++)
    if (!resolve_formula(r, &param->values[i], false)) return false;
  return true;
}

static bool resolve_maker_param(resolver *r, const tn_param *handle, tn_param *param) {
  if (!check_words(r, param)) return false;
  param->argument = param->index;
  if (param->is_checked || param->status || param->is_unused || tn_param_holds_pointers(param) ||
      (param->is_fixed && tn_param_is_text(param) && param->rank))
    return REFUSE(r, param->at, "a handle is made from fixed values, extents and the call's own buffers");
  if (param->is_fixed) return resolve_formulas(r, param);
  if (is_scalar(param)) return fix_to_name(r, param) && resolve_formulas(r, param);
  const tn_param *source = param->source = find_param(r->prototype, param->name);
  if (!source || source->form == TN_FORM_VALUE || param->form == TN_FORM_VALUE || source == r->prototype->result)
    return REFUSE(r, param->at, "the call has no buffer or pointer named '%s' to give to %s", param->name,
                  handle->maker->name);
  if (source->maker) return REFUSE(r, param->at, "a handle cannot be made from another handle");
  if (source->member_count || source->callback || tn_param_holds_pointers(source))
    return REFUSE(r, param->at, "a handle cannot be made from an object, a callback, or what holds pointers");
  if (param->form != TN_FORM_POINTER && param->type.ctype != source->type.ctype)
    return REFUSE(r, param->at, "'%s' holds %s in the call, so it must here", param->name,
                  tn_ctypes[source->type.ctype].name);
  return true;
}

static bool is_varying_symbol(const tn_prototype *prototype, size_t symbol) {
  if (symbol > prototype->param_count) return prototype->dimensions[symbol - prototype->param_count - 1].is_varying;
  const tn_param *param = &prototype->params[symbol];
  return param->is_fixed ? param->is_varying : tn_param_is_text(param);
}

static bool formula_varies(const tn_prototype *prototype, const tn_formula *formula) {
  for (const tn_term *term = formula->terms; term < formula->terms + formula->count; term++)
    if (term->kind == TN_TERM_SYMBOL && is_varying_symbol(prototype, term->symbol)) return true;
  return false;
}

static bool reads_only(const tn_prototype *prototype, const tn_formula *formula, const bool *is_ready) {
  for (const tn_term *term = formula->terms; term < formula->terms + formula->count; term++)
    if (term->kind == TN_TERM_SYMBOL && term->symbol < prototype->param_count && !is_ready[term->symbol]) return false;
  return true;
}

static bool order_fixed_values(resolver *r) {
  tn_prototype *prototype = r->prototype;
  prototype->fixed = tn_arena_allocate(r->s, r->arena, prototype->param_count, sizeof(tn_param *));
  if (!prototype->fixed) return false;
  bool is_ready[TN_MAX_PARAMS] = {0};
  for (tn_param *param = prototype->params; param < prototype->result; param++)
    is_ready[param->index] = !param->is_fixed || !param->value_count || param->rank;
  for (bool moved = true; moved;) {
    moved = false;
    for (tn_param *param = prototype->params; param < prototype->result; param++) {
      if (is_ready[param->index] || !reads_only(prototype, param->values, is_ready)) continue;
      param->is_varying = formula_varies(prototype, param->values);
      prototype->fixed[prototype->fixed_count++] = param;
      moved = is_ready[param->index] = true;
    }
  }
  for (tn_param *param = prototype->params; param < prototype->result; param++)
    if (!is_ready[param->index]) return REFUSE(r, param->at, "the value of '%s' depends on itself", param->name);
  return true;
}

static tn_passing choose_passing(const tn_param *param) {
  if (param->maker) return TN_PASS_HANDLE;
  if (param->is_resource) return TN_PASS_OBJECT;
  if (tn_param_holds_pointers(param)) return TN_PASS_STAGED;
  if (param->form == TN_FORM_POINTER || (param->form == TN_FORM_VALUE && param->is_fixed)) return TN_PASS_CONSTANT;
  if (tn_param_is_text(param)) {
    bool is_literal = param->form == TN_FORM_STRING && param->is_fixed && param->is_const &&
                      param->values->count == 1 && param->values->terms->kind == TN_TERM_LITERAL;
    bool is_read = param->is_input && param->is_const && (param->rank || param->form == TN_FORM_STRING);
    return is_literal || is_read ? TN_PASS_STRING : TN_PASS_STAGED;
  }
  if (param->type.ctype == TN_C_STRUCT || (param->is_colmajor && param->rank > 1)) return TN_PASS_STAGED;
  if (param->form == TN_FORM_VALUE) return TN_PASS_ELEMENT;
  for (int axis = 1; axis < param->rank; axis++)
    if (param->extents[axis].reporter) return TN_PASS_STAGED;
  if (param->is_output) return TN_PASS_OUTPUT;
  return param->is_input && param->is_const ? TN_PASS_INPUT : TN_PASS_STAGED;
}

static void finish_param(tn_prototype *prototype, tn_param *param) {
  param->passing = choose_passing(param);
  param->argument = tn_param_is_argument(param) ? prototype->argument_count++ : prototype->param_count;
  prototype->closure_count += param->is_closure;
  prototype->handle_count += param->maker != NULL;
  prototype->callback_count += param->callback != NULL;
  prototype->has_members |= param->member_count > 0;
  prototype->has_objects |= param->type.ctype == TN_C_OBJECT;
  prototype->has_lists |= param->type.ctype == TN_C_STRING;
  prototype->has_checks |= param->is_checked;
  prototype->has_status |= param->status;
  prototype->has_aftermath |= param->is_cut || (param->is_output && param->passing == TN_PASS_STAGED);
  param->is_varying |= param->is_input && tn_param_is_text(param) && (param->rank || param->is_symbol);
  for (tn_extent *extent = param->extents; extent < param->extents + param->rank; extent++)
    param->is_varying |= formula_varies(prototype, &extent->formula);
  for (size_t i = 0; i < param->value_count; i++) param->is_varying |= formula_varies(prototype, &param->values[i]);
  prototype->is_varying |= param->is_varying;
}

static bool assign_parts(resolver *r) {
  tn_prototype *prototype = r->prototype;
  tn_param *result = prototype->result;
  if (result->status && result->form != TN_FORM_POINTER && !is_one_integer(result))
    return REFUSE(r, result->at, "a status must be an integer, as in 'status int'");
  prototype->has_status = result->status;
  result->is_output = !result->status && result->type.ctype != TN_C_VOID;
  prototype->has_objects = result->type.ctype == TN_C_OBJECT;
  size_t extents = r->outer ? TN_MAX_PARAMS : 0;
  for (tn_param *param = prototype->params; param < prototype->result; param++) {
    if (!classify(r, param)) return false;
    extents += param->rank;
  }
  for (tn_param *param = prototype->params; param < prototype->result; param++)
    for (tn_extent *extent = param->extents; extent < param->extents + param->rank; extent++)
      if (extent->reporter_name && !resolve_reporter(r, param, extent)) return false;
  prototype->dimensions = tn_arena_allocate(r->s, r->arena, extents, sizeof(tn_dimension));
  if (!prototype->dimensions) return false;
  for (tn_param *param = prototype->params; param < prototype->result; param++)
    for (tn_extent *extent = param->extents; extent < param->extents + param->rank; extent++) {
      share_reporter(r, param, extent);
      if (param->is_input && !define_dimension(r, param, extent)) return false;
    }
  return true;
}

static bool check_callback_param(resolver *r, const tn_param *param) {
  bool is_given_text = param->is_output && (has_text_field(param) || tn_param_holds_pointers(param));
  if (is_given_text || param->is_resource || param->maker || param->is_cut || param->is_checked)
    return REFUSE(r, param->at,
                  "a callback takes numbers and strings, and gives numbers, of known extents; if '%s' does not matter, "
                  "write 'unused' before it",
                  param->name);
  return true;
}

/* A callback has no shapes to take its dimensions from: C passes each, or it is a name in the function's prototype. */
static bool find_giver(resolver *r, const tn_param *pointer, tn_dimension *dimension) {
  const tn_prototype *prototype = r->prototype;
  for (const tn_param *param = prototype->params; !dimension->giver && param < prototype->result; param++) {
    const tn_term *term = param->is_fixed && is_one_integer(param) ? tn_formula_bare(param->values) : NULL;
    if (term && !strcmp(term->name, dimension->name)) dimension->giver = param;
  }
  tn_term outer = {.kind = TN_TERM_SYMBOL, .at = pointer->at, .name = dimension->name};
  if (!dimension->giver && !resolve_name(r->outer, &outer, false, true)) return false;
  dimension->outer_symbol = outer.symbol;
  return true;
}

static bool resolve_callback(resolver *outer, const tn_param *pointer) {
  tn_prototype *callback = pointer->callback;
  callback->name = pointer->name;
  resolver r = {outer->s, outer->arena, callback, outer};
  if (!resolve(&r)) return false;
  for (const tn_param *param = callback->params; param <= callback->result; param++)
    if (!check_callback_param(&r, param)) return false;
  for (size_t i = 0; i < callback->dimension_count; i++)
    if (!find_giver(&r, pointer, &callback->dimensions[i])) return false;
  return true;
}

static bool resolve(resolver *r) {
  tn_prototype *prototype = r->prototype;
  if (!assign_parts(r)) return false;
  for (tn_param *param = prototype->params; param < prototype->result; param++) {
    if (!resolve_formulas(r, param) || (param->callback && !resolve_callback(r, param))) return false;
    for (size_t i = 0; param->maker && i < param->maker->param_count; i++)
      if (!resolve_maker_param(r, param, &param->maker->params[i])) return false;
  }
  if (!order_fixed_values(r)) return false;
  for (tn_param *param = prototype->params; param < prototype->result; param++) finish_param(prototype, param);
  /* Calls on an object keep their order, whatever is claimed. */
  prototype->is_stateless &= !prototype->has_objects;
  return tn_prototype_list_ports(r->s, r->arena, prototype);
}

tn_status tn_prototype_resolve(tn_scope *s, tn_arena *arena, tn_prototype *prototype) {
  return resolve(&(resolver){s, arena, prototype, NULL}) ? TN_OK : tn_failure(s);
}
