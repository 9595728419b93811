/* Reading a declaration: its result, its name and its parameters. */
#include "ops/host/parser.h"

static bool parse_params(tn_cparser *parser, bool of_maker, tn_params *params, bool *is_variadic);

/* A word of ours is a keyword only in front of a type. */
static bool accept_keyword(tn_cparser *parser, const char *word) {
  return tn_cparser_sees(parser, word) && parser->token[1].kind == TN_CTOKEN_WORD && tn_cparser_accept(parser, word);
}

static bool parse_success(tn_cparser *parser, tn_param *param) {
  static const char *const marks[] = {
      [TN_STATUS_EQUAL] = "==",   [TN_STATUS_UNEQUAL] = "!=", [TN_STATUS_AT_LEAST] = ">=",
      [TN_STATUS_AT_MOST] = "<=", [TN_STATUS_ABOVE] = ">",    [TN_STATUS_BELOW] = "<"};
  for (tn_status_test i = TN_STATUS_EQUAL; i <= TN_STATUS_BELOW && !param->status; i++)
    if (tn_cparser_accept(parser, marks[i])) param->status = i;
  if (!param->status) return tn_cparser_expected(parser, "what success is, as in 'status(>= 0)'");
  bool is_negative = tn_cparser_accept(parser, "-");
  const tn_cvalue *operand = &parser->token->literal;
  if (operand->kind != TN_CVALUE_INTEGER || operand->integer > INT64_MAX)
    return tn_cparser_expected(parser, "an integer");
  param->status_operand = (int64_t)(is_negative ? -operand->integer : operand->integer);
  parser->token++;
  return tn_cparser_expect(parser, ")");
}

static bool parse_keywords(tn_cparser *parser, tn_param *param) {
  for (;;) {
    if (accept_keyword(parser, "inout"))
      param->is_inout = true;
    else if (accept_keyword(parser, "scratch"))
      param->is_scratch = true;
    else if (accept_keyword(parser, "colmajor"))
      param->is_colmajor = true;
    else if (accept_keyword(parser, "unused"))
      param->is_unused = true;
    else if (accept_keyword(parser, "resource"))
      param->is_resource = true;
    else if (accept_keyword(parser, "const"))
      param->is_const = true;
    else if (accept_keyword(parser, "status"))
      param->status = TN_STATUS_EQUAL;
    else if (tn_cparser_accept(parser, "status")) {
      if (!tn_cparser_expect(parser, "(") || !parse_success(parser, param)) return false;
    } else if (tn_cparser_accept(parser, "resource")) {
      if (!tn_cparser_expect(parser, "(")) return false;
      param->is_resource = true;
      param->kind_name = tn_cparser_name(parser, "the function that releases the object");
      if (!param->kind_name || !tn_cparser_expect(parser, ")")) return false;
    } else if (tn_cparser_accept(parser, "owned")) {
      if (!tn_cparser_accept(parser, "(")) return tn_cparser_expected(parser, "'(', as in 'owned(free)'");
      param->release_name = tn_cparser_name(parser, "the function that releases it");
      if (!param->release_name || !tn_cparser_expect(parser, ")")) return false;
    } else
      return true;
  }
}

static size_t count_stars(tn_cparser *parser) {
  size_t stars = 0;
  for (; tn_cparser_accept(parser, "*"); stars++) tn_cparser_accept(parser, "const");
  return stars;
}

static bool parse_extents(tn_cparser *parser, tn_param *param) {
  tn_extent extents[TN_MAX_EXTENTS] = {0};
  while (tn_cparser_accept(parser, "[")) {
    tn_cparser_accept(parser, "const");
    size_t at = parser->token->at;
    if (param->rank == TN_MAX_EXTENTS)
      return TN_SYNTAX_ERROR(parser, at, "'%s' has more than %d extents", param->name, TN_MAX_EXTENTS);
    if (tn_cparser_sees(parser, "]") || tn_cparser_sees(parser, "*"))
      return TN_SYNTAX_ERROR(parser, at, "'%s' needs its extent written in, as in '%s[n]'", param->name, param->name);
    tn_extent *extent = &extents[param->rank++];
    extent->at = at;
    if (parser->token->kind == TN_CTOKEN_WORD && tn_ctoken_is(parser, parser->token + 1, "<=")) {
      extent->reporter_name = tn_cparser_name(parser, "a name");
      if (!extent->reporter_name) return false;
      parser->token++;
    }
    if (!tn_cparser_formula(parser, &extent->formula) || !tn_cparser_expect(parser, "]")) return false;
  }
  param->extents = tn_arena_copy(parser->s, parser->arena, extents, param->rank, sizeof *extents);
  return param->extents != NULL;
}

static bool parse_values(tn_cparser *parser, tn_param *param) {
  TN_VECTOR(tn_formula) values = {0};
  param->is_list = tn_cparser_accept(parser, "{");
  bool is_read;
  do {
    tn_formula value;
    is_read = tn_cparser_formula(parser, &value) && !TN_PUSH(parser->s, &values, value);
  } while (is_read && param->is_list && tn_cparser_accept(parser, ",") && !tn_cparser_sees(parser, "}"));
  param->value_count = values.count;
  if (is_read && (!param->is_list || tn_cparser_expect(parser, "}")))
    param->values = tn_arena_copy(parser->s, parser->arena, values.items, values.count, sizeof(tn_formula));
  tn_free(parser->s->context, values.items);
  return param->values;
}

static bool parse_maker(tn_cparser *parser, tn_param *param) {
  tn_maker *maker = tn_arena_zeroed(parser->s, parser->arena, 1, sizeof *maker);
  if (!maker) return false;
  param->maker = maker;
  maker->name = tn_cparser_name(parser, "a function");
  if (!maker->name) return false;
  tn_params params = {0};
  if (parse_params(parser, true, &params, NULL))
    maker->params = tn_arena_copy(parser->s, parser->arena, params.items, params.count, sizeof(tn_param));
  maker->param_count = params.count;
  tn_free(parser->s->context, params.items);
  if (!maker->params) return false;
  if (!tn_cparser_accept(parser, "~"))
    return tn_cparser_expected(parser, "the function that destroys the handle, as in '~ free'");
  maker->destroy_name = tn_cparser_name(parser, "the function that destroys the handle");
  return maker->destroy_name != NULL;
}

static bool accept_null(tn_cparser *parser) {
  const tn_cvalue *literal = &parser->token->literal;
  if (literal->kind == TN_CVALUE_INTEGER && literal->integer == 0) return parser->token++;
  return tn_cparser_accept(parser, "NULL") || tn_cparser_accept(parser, "nullptr");
}

static bool fail_pointer(tn_cparser *parser, tn_param_place place, const tn_param *param, const char *type,
                         size_t stars) {
  const char *name = param->name;
  if (stars > 1 || param->rank || param->form == TN_FORM_ADDRESS)
    return TN_SYNTAX_ERROR(parser, param->at,
                           "'%s' points to pointers, which no tensor holds; write 'void *%s = NULL' to pass nothing, "
                           "'const char *%s[n]' for a list of strings, or 'owned(destroy) void *&%s' for an object",
                           name, name, name, name);
  if (param->type.ctype == TN_C_CHAR)
    return TN_SYNTAX_ERROR(parser, param->at,
                           "'%s' is a pointer with no extent; write 'const char *%s' for a string that is read, or "
                           "'char %s[n]' for one that is written",
                           name, name, name);
  const char *qualifier = param->is_const ? "const " : "";
  if (place == TN_IN_STRUCT)
    return TN_SYNTAX_ERROR(parser, param->at,
                           "'%s' is a pointer with no extent; write '%s%s (*%s)[n]', or 'void *%s = NULL'", name,
                           qualifier, type, name, name);
  return TN_SYNTAX_ERROR(parser, param->at,
                         "'%s' is a pointer with no extent; write '%s%s %s[n]' for an array, or '%s%s &%s' for one "
                         "value%s",
                         name, qualifier, type, name, qualifier, type, name,
                         param->is_const ? "" : "; with 'const' in front, either is an input");
}

/* For `char *` with extents or '&'. The `const` is the characters', so it does not say which way the list goes. */
static bool make_list(tn_cparser *parser, tn_param *param) {
  const char *name = param->name;
  if (param->rank > 1 || param->is_inout || param->is_scratch)
    return TN_SYNTAX_ERROR(parser, param->at, "a list of strings has one extent, and is either read or written");
  if (!param->is_const && !param->release_name)
    return TN_SYNTAX_ERROR(parser, param->at,
                           "who frees the strings of '%s'? Write 'owned(free) char *' if the caller does, or "
                           "'const char *' if nobody does",
                           name);
  param->is_const = param->rank && !param->extents->reporter_name && !param->release_name && !param->is_indirect;
  return tn_cparser_scalar(parser, TN_C_STRING, &param->type);
}

static bool make_object(tn_cparser *parser, tn_param *param, size_t stars) {
  bool is_stored = param->form == TN_FORM_ADDRESS;
  if (stars != 1 || param->rank || param->type.ctype != TN_C_VOID || param->is_resource == is_stored ||
      (param->is_resource && param->release_name))
    return TN_SYNTAX_ERROR(parser, param->at,
                           "an object is taken as 'resource void *%s', and made as 'owned(destroy) void *&%s'; only "
                           "objects and strings can be owned",
                           param->name, param->name);
  param->is_const = false;
  if (!is_stored) param->form = TN_FORM_POINTER;
  return tn_cparser_scalar(parser, TN_C_OBJECT, &param->type);
}

/* What follows the declarator of a parameter with stars. */
static bool parse_pointer(tn_cparser *parser, tn_param_place place, tn_param *param, const char *type, size_t stars) {
  bool of_maker = place == TN_IN_MAKER;
  bool is_single = stars == 1 && param->form == TN_FORM_VALUE;
  bool is_opaque = is_single && param->type.ctype == TN_C_VOID, is_text = is_single && param->type.ctype == TN_C_CHAR;
  param->is_fixed = tn_cparser_accept(parser, "=");
  if (param->is_fixed ? accept_null(parser) : param->is_ignored) {
    param->form = TN_FORM_POINTER;
    param->rank = 0;
    return true;
  }
  if (stars == 1 && !is_single && param->type.ctype == TN_C_CHAR && !param->is_fixed) return make_list(parser, param);
  if (is_text && (param->is_const || param->is_fixed)) {
    param->form = TN_FORM_STRING;
    param->is_checked = !param->is_fixed && tn_cparser_accept(parser, "==");
    return !(param->is_fixed || param->is_checked) || parse_values(parser, param);
  }
  if (!is_opaque) return fail_pointer(parser, place, param, type, stars);
  param->form = TN_FORM_POINTER;
  if (!param->is_fixed) return true;
  param->is_fixed = false;
  if (of_maker || parser->token->kind != TN_CTOKEN_WORD || !tn_ctoken_is(parser, parser->token + 1, "("))
    return tn_cparser_expected(parser, of_maker ? "NULL" : "NULL, or a handle such as 'make(int n) ~ destroy'");
  return parse_maker(parser, param);
}

static bool parse_names(tn_cparser *parser, tn_port_order *order) {
  order->at = parser->token[-1].at;
  if (!tn_cparser_expect(parser, "(")) return false;
  size_t most = 0;
  while (parser->token[most].kind == TN_CTOKEN_WORD || tn_ctoken_is(parser, parser->token + most, ",")) most++;
  order->items = tn_arena_allocate(parser->s, parser->arena, most, sizeof *order->items);
  if (!order->items) return false;
  if (tn_cparser_accept(parser, ")")) return true;
  do {
    size_t at = parser->token->at;
    const char *name = tn_cparser_name(parser, "the name of a parameter");
    if (!name) return false;
    order->items[order->count++] = (struct tn_listed_port){name, at};
  } while (tn_cparser_accept(parser, ","));
  return tn_cparser_accept(parser, ")") || tn_cparser_expected(parser, "',' or ')'");
}

static bool parse_order(tn_cparser *parser, tn_prototype *prototype) {
  bool has_as = tn_cparser_accept(parser, "as");
  if (has_as && !tn_cparser_sees(parser, "->") && !parse_names(parser, &prototype->input_order)) return false;
  return !tn_cparser_accept(parser, "->") || parse_names(parser, &prototype->output_order);
}

/* Reads the parameters of a function or a callback, and lists them with its result. */
static bool parse_signature(tn_cparser *parser, tn_prototype *prototype, tn_param result) {
  tn_params params = {0};
  bool is_read = prototype->is_kernel || parse_params(parser, false, &params, &prototype->is_variadic);
  result.index = prototype->param_count = params.count;
  if (is_read && !TN_PUSH(parser->s, &params, result))
    prototype->params = tn_arena_copy(parser->s, parser->arena, params.items, params.count, sizeof result);
  tn_free(parser->s->context, params.items);
  if (!prototype->params) return false;
  prototype->result = &prototype->params[prototype->param_count];
  tn_link_members(prototype->params, prototype->param_count);
  return true;
}

/* At the parameters of `(*name)(...)`. What was read so far as the type of `param` is that of the result. */
static bool parse_callback(tn_cparser *parser, tn_param_place place, tn_param *param, size_t stars) {
  tn_param result = {.name = "return",
                     .at = param->at,
                     .type = param->type,
                     .status = param->status,
                     .status_operand = param->status_operand};
  param->status = TN_STATUS_NONE;
  param->form = TN_FORM_POINTER;
  const tn_ctoken *first = parser->token;
  if (!tn_cparser_scalar(parser, TN_C_VOID, &param->type) || !tn_cparser_skip_group(parser)) return false;
  param->is_fixed = tn_cparser_accept(parser, "=");
  if (param->is_fixed) return accept_null(parser) || tn_cparser_expected(parser, "NULL");
  if (param->is_ignored) return true;
  if (parser->is_in_callback || place == TN_IN_MAKER)
    return TN_SYNTAX_ERROR(parser, param->at, "'%s' points to a function, which has no place in a callback or a handle",
                           param->name);
  if (stars) return TN_SYNTAX_ERROR(parser, param->at, "the callback '%s' cannot return a pointer", param->name);
  param->callback = tn_arena_zeroed(parser->s, parser->arena, 1, sizeof(tn_prototype));
  if (!param->callback) return false;
  param->callback->text = parser->text;
  parser->token = first;
  parser->is_in_callback = true;
  bool is_read = parse_signature(parser, param->callback, result) && parse_order(parser, param->callback);
  parser->is_in_callback = false;
  return is_read;
}

static bool parse_name(tn_cparser *parser, tn_param_place place, tn_param *param) {
  bool is_named = parser->token->kind == TN_CTOKEN_WORD || place == TN_IN_STRUCT;
  param->name = is_named ? tn_cparser_name(parser, "the name of a field")
                         : tn_arena_printf(parser->s, parser->arena, "arg%zu", param->index);
  return param->name != NULL;
}

/* At the parenthesis of `(*name)[2]`, `(*&name)[2]` or `(*name)(...)`. */
static bool parse_grouped(tn_cparser *parser, tn_param_place place, tn_param *param, const char *type, size_t stars) {
  param->at = parser->token++->at;
  if (!tn_cparser_expect(parser, "*")) return false;
  tn_cparser_accept(parser, "const");
  param->is_indirect = tn_cparser_accept(parser, "&");
  if (!parse_name(parser, place, param) || !tn_cparser_expect(parser, ")")) return false;
  bool is_list = stars == 1 && param->type.ctype == TN_C_CHAR;
  if (param->is_indirect && (!is_list || !tn_cparser_sees(parser, "[")))
    return TN_SYNTAX_ERROR(parser, param->at, "'(*&%s)' is for a list of strings, as in 'const char *(*&%s)[m <= 64]'",
                           param->name, param->name);
  const tn_ctoken *first = parser->token;
  if (!parse_extents(parser, param)) return false;
  if (!param->rank && tn_cparser_sees(parser, "(") && !param->member_count)
    return parse_callback(parser, place, param, stars);
  if (!param->rank) return tn_cparser_expected(parser, "extents or parameters");
  param->form = TN_FORM_ADDRESS;
  if (place == TN_IN_STRUCT || param->is_indirect)
    return !(stars || tn_cparser_sees(parser, "=")) || parse_pointer(parser, place, param, type, stars);
  const char *extents = tn_cparser_text_since(parser, first);
  return extents && TN_SYNTAX_ERROR(parser, param->at, "'%s' is a pointer with no extent; write '%s%s %s[n]%s'",
                                    param->name, param->is_const ? "const " : "", type, param->name, extents);
}

/* An object may be written with its own type, as in `struct sqlite3 *`. */
static bool parse_type(tn_cparser *parser, tn_param *param) {
  const tn_ctoken *token = parser->token;
  bool is_opaque = (param->is_resource || param->release_name || param->is_ignored) &&
                   tn_cparser_sees(parser, "struct") && token[1].kind == TN_CTOKEN_WORD &&
                   tn_ctoken_is(parser, token + 2, "*");
  if (!is_opaque) return tn_cparser_type(parser, &param->type, &param->is_const);
  parser->token += 2;
  return tn_cparser_scalar(parser, TN_C_VOID, &param->type);
}

const char *tn_cparser_specifiers(tn_cparser *parser, tn_param_place place, tn_param *param) {
  if (!parse_keywords(parser, param)) return NULL;
  if (place == TN_IN_STRUCT || parser->is_in_callback) {
    param->is_ignored = param->is_unused;
    param->is_unused = false;
  }
  const tn_ctoken *first = parser->token;
  param->at = first->at;
  bool is_container = place != TN_IN_MAKER && tn_cparser_sees_container(parser);
  bool is_read = is_container ? tn_cparser_container(parser, param) : parse_type(parser, param);
  return is_read ? tn_cparser_text_since(parser, first) : NULL;
}

bool tn_cparser_declarator(tn_cparser *parser, tn_param_place place, const char *type, tn_param *param) {
  size_t type_at = param->at;
  param->at = parser->token->at;
  size_t stars = count_stars(parser);
  if (tn_cparser_sees(parser, "(")) return parse_grouped(parser, place, param, type, stars);
  bool has_address = tn_cparser_accept(parser, "&");
  if (!stars) param->at = parser->token->kind == TN_CTOKEN_WORD ? parser->token->at : type_at;
  if (!parse_name(parser, place, param) || !parse_extents(parser, param)) return false;
  if (has_address && param->rank)
    return TN_SYNTAX_ERROR(parser, param->at, "an array is passed by address already; leave out the '&'");
  param->form = has_address || param->rank ? TN_FORM_ADDRESS : TN_FORM_VALUE;
  param->is_inline = place == TN_IN_STRUCT && !has_address && (!stars || param->rank);
  if (param->is_resource || (param->release_name && param->type.ctype != TN_C_CHAR))
    return make_object(parser, param, stars);
  if (stars && param->is_inline)
    return TN_SYNTAX_ERROR(parser, param->at, "an array of pointers cannot be a field; write each element as a field");
  if (stars) return parse_pointer(parser, place, param, type, stars);
  if (param->type.ctype == TN_C_VOID)
    return TN_SYNTAX_ERROR(parser, type_at, "'%s' needs a type with values; for bytes write 'unsigned char'",
                           param->name);
  param->is_fixed = tn_cparser_accept(parser, "=");
  param->is_checked = !param->is_fixed && tn_cparser_accept(parser, "==");
  if (param->is_fixed && tn_cparser_sees(parser, "NULL"))
    return TN_SYNTAX_ERROR(parser, param->at, "only a pointer can be NULL; write '%s *%s = NULL'", type, param->name);
  return !(param->is_fixed || param->is_checked) || parse_values(parser, param);
}

static bool parse_params(tn_cparser *parser, bool of_maker, tn_params *params, bool *is_variadic) {
  size_t most = of_maker ? TN_MAX_MAKER_PARAMS : TN_MAX_PARAMS;
  if (!tn_cparser_expect(parser, "(")) return false;
  if (tn_cparser_sees(parser, "void") && tn_ctoken_is(parser, parser->token + 1, ")")) parser->token++;
  if (tn_cparser_accept(parser, ")")) return true;
  tn_param_place place = of_maker ? TN_IN_MAKER : TN_IN_FUNCTION;
  do {
    size_t at = parser->token->at;
    if (tn_cparser_accept(parser, "...")) {
      if (of_maker || parser->is_in_callback || *is_variadic || !params->count)
        return TN_SYNTAX_ERROR(parser, at, "'...' may stand once, after a parameter of the function itself");
      *is_variadic = true;
      continue;
    }
    tn_param param = {.index = params->count, .is_variadic = !of_maker && *is_variadic};
    const char *type = tn_cparser_specifiers(parser, place, &param);
    if (!type || !tn_cparser_declarator(parser, place, type, &param) || !tn_cparser_add_param(parser, &param, params))
      return false;
    if (params->count > most) return TN_SYNTAX_ERROR(parser, at, "there may be %zu parameters at most", most);
  } while (tn_cparser_accept(parser, ","));
  return tn_cparser_accept(parser, ")") || tn_cparser_expected(parser, "',' or ')'");
}

static bool parse_result(tn_cparser *parser, tn_param *result) {
  size_t at = result->at = parser->token->at;
  if (!parse_keywords(parser, result) || !parse_type(parser, result)) return false;
  if (result->is_inout || result->is_scratch || result->is_colmajor || result->is_unused || result->is_resource)
    return TN_SYNTAX_ERROR(parser, at, "only 'status' and 'owned' can stand before the return type");
  size_t star_at = parser->token->at, stars = count_stars(parser);
  if (stars == 1 && result->type.ctype == TN_C_CHAR && !result->status) {
    result->form = TN_FORM_STRING;
    return result->is_const || result->release_name ||
           TN_SYNTAX_ERROR(parser, star_at,
                           "who frees the returned string? Write 'owned(free) char *' if the caller does, or "
                           "'const char *' if nobody does");
  }
  if (stars) result->form = TN_FORM_POINTER;
  if (result->release_name && stars == 1 && result->type.ctype == TN_C_VOID && !result->status)
    return tn_cparser_scalar(parser, TN_C_OBJECT, &result->type);
  if (result->release_name) return TN_SYNTAX_ERROR(parser, at, "only a returned 'char *' or 'void *' can be owned");
  return !stars || result->status ||
         TN_SYNTAX_ERROR(parser, star_at,
                         "no tensor holds a returned pointer; write 'owned(destroy) void *' for an object, 'void' to "
                         "ignore it, or 'status(!= 0) void *' to fail on NULL");
}

static bool parse_asm_label(tn_cparser *parser, tn_prototype *prototype) {
  if (!tn_cparser_expect(parser, "(")) return false;
  for (prototype->symbol = ""; prototype->symbol && parser->token->literal.kind == TN_CVALUE_TEXT; parser->token++)
    if (parser->token->literal.text.length) prototype->symbol = parser->token->literal.text.bytes;
  return tn_cparser_expect(parser, ")");
}

/* Headers end their declarations with reserved words and macros, such as `__THROW __nonnull ((1))`. */
static bool parse_ending(tn_cparser *parser, tn_prototype *prototype) {
  for (;;) {
    const char *word = parser->text + parser->token->at;
    if (tn_cparser_accept(parser, "__asm__") || tn_cparser_accept(parser, "__asm") ||
        tn_cparser_accept(parser, "asm")) {
      if (!parse_asm_label(parser, prototype)) return false;
    } else if ((word[0] == '_' && word[1] == '_') || tn_cparser_sees(parser, "noexcept") ||
               tn_cparser_sees(parser, "throw")) {
      parser->token++;
      if (tn_cparser_sees(parser, "(") && !tn_cparser_skip_group(parser)) return false;
    } else {
      tn_cparser_accept(parser, ";");
      if (!parse_order(parser, prototype)) return false;
      tn_cparser_accept(parser, ";");
      return parser->token->kind == TN_CTOKEN_END || tn_cparser_expected(parser, "the end of the declaration");
    }
  }
}

static bool parse_declaration(tn_cparser *parser, tn_prototype *prototype) {
  prototype->is_stateless = accept_keyword(parser, "stateless");
  prototype->is_kernel = parser->token->kind == TN_CTOKEN_WORD && parser->token[1].kind == TN_CTOKEN_END;
  tn_param result = {.name = "return"};
  if (!prototype->is_kernel && !parse_result(parser, &result)) return false;
  prototype->symbol = prototype->name = tn_cparser_name(parser, "the name of the function");
  if (!prototype->name) return false;
  if (parser->token->kind == TN_CTOKEN_WORD)
    return TN_SYNTAX_ERROR(parser, parser->token[-1].at, "unknown word '%s'; leave it out if it is a macro",
                           prototype->name);
  return parse_signature(parser, prototype, result) && parse_ending(parser, prototype);
}

tn_status tn_prototype_parse(tn_scope *s, tn_arena *arena, const char *text, tn_prototype *prototype) {
  size_t length = strnlen(text, TN_MAX_PROTOTYPE_BYTES + 1);
  if (length > TN_MAX_PROTOTYPE_BYTES)
    return tn_fail(s, TN_LIMIT_EXCEEDED, "the prototype is longer than %d bytes", TN_MAX_PROTOTYPE_BYTES);
  *prototype = (tn_prototype){.text = tn_arena_text(s, arena, text, length)};
  if (!prototype->text) return tn_failure(s);
  tn_cparser parser = {.s = s, .arena = arena, .text = prototype->text};
  bool is_read = tn_cparser_scan(&parser) && parse_declaration(&parser, prototype);
  tn_free(s->context, parser.tokens.items);
  tn_free(s->context, parser.terms.items);
  if (!is_read) return tn_failure(s);
  return prototype->is_kernel ? TN_OK : tn_prototype_resolve(s, arena, prototype);
}
