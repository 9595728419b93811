/* Reading containers: structs whose fields are written as parameters are. */
#include "ops/host/parser.h"

static bool marks_member(const tn_cparser *parser, const tn_ctoken *token) {
  static const char *const marks[] = {"*", "&", "=", "==", "("};
  static const char *const keywords[] = {"inout", "scratch", "colmajor", "unused", "status"};
  for (size_t i = 0; i < TN_COUNT_OF(marks); i++)
    if (tn_ctoken_is(parser, token, marks[i])) return true;
  for (size_t i = 0; token[1].kind == TN_CTOKEN_WORD && i < TN_COUNT_OF(keywords); i++)
    if (tn_ctoken_is(parser, token, keywords[i]) && !tn_ctoken_is(parser, token - 1, "enum")) return true;
  return false;
}

bool tn_cparser_sees_container(const tn_cparser *parser) {
  if (!tn_cparser_sees(parser, "struct")) return false;
  const tn_ctoken *token = parser->token + 1;
  token += token->kind == TN_CTOKEN_WORD;
  for (int braces = 0, brackets = 0; token->kind != TN_CTOKEN_END; token++) {
    braces += tn_ctoken_is(parser, token, "{") - tn_ctoken_is(parser, token, "}");
    brackets += tn_ctoken_is(parser, token, "[") - tn_ctoken_is(parser, token, "]");
    if (braces <= 0) break;
    if (!brackets && marks_member(parser, token)) return true;
  }
  return false;
}

/* Text of a fixed size is padded with NULs, as in any struct: so it becomes a struct of that one field. */
static bool wrap_text(tn_cparser *parser, tn_cfield own, tn_param *member) {
  own.name = "";
  member->rank = 0;
  member->type =
      (tn_clayout){TN_C_STRUCT, own.bytes, 1, 1, tn_arena_copy(parser->s, parser->arena, &own, 1, sizeof own)};
  return member->type.fields != NULL;
}

static bool lay_out(tn_cparser *parser, tn_param *member, tn_clayout *type, tn_cfields *fields) {
  const tn_clayout pointer = {TN_C_POINTER, sizeof(void *), _Alignof(void *), 1, NULL};
  const tn_clayout *element = member->is_inline ? &member->type : &pointer;
  tn_cfield own = {.name = member->name, .ctype = element->ctype, .bytes = element->size};
  for (int axis = 0; member->is_inline && axis < member->rank; axis++)
    if (!tn_cparser_add_extent(parser, member->extents[axis].at, &member->extents[axis].formula, &own)) return false;
  if (!tn_cparser_add_field(parser, member->at, own, element, type, fields)) return false;
  member->offset = type->size - own.bytes;
  member->field_name = member->name;
  if (member->is_inline) member->form = TN_FORM_ADDRESS;
  bool is_padded = own.ctype == TN_C_CHAR && own.rank && !member->value_count && !member->extents->reporter_name;
  return !is_padded || wrap_text(parser, own, member);
}

static bool parse_members(tn_cparser *parser, tn_clayout *type, tn_cfields *fields, tn_params *members) {
  do {
    tn_param shared = {0};
    const char *text = tn_cparser_specifiers(parser, TN_IN_STRUCT, &shared);
    if (!text) return false;
    do {
      tn_param member = shared;
      if (!tn_cparser_declarator(parser, TN_IN_STRUCT, text, &member) || !lay_out(parser, &member, type, fields) ||
          !tn_cparser_add_param(parser, &member, members))
        return false;
      if (members->count >= TN_MAX_PARAMS)
        return TN_SYNTAX_ERROR(parser, member.at, "there may be %d parameters at most, with these fields",
                               TN_MAX_PARAMS);
    } while (!shared.member_count && tn_cparser_accept(parser, ","));
    if (!tn_cparser_sees(parser, "}") && !tn_cparser_expect(parser, ";")) return false;
  } while (!tn_cparser_accept(parser, "}"));
  return true;
}

bool tn_cparser_container(tn_cparser *parser, tn_param *param) {
  if (!tn_cparser_start_struct(parser, &param->type)) return false;
  tn_cfields fields = {0};
  tn_params members = {0};
  if (tn_cparser_end_struct(parser, parse_members(parser, &param->type, &fields, &members), &param->type, &fields))
    param->members = tn_arena_copy(parser->s, parser->arena, members.items, members.count, sizeof *param);
  param->member_count = members.count;
  tn_free(parser->s->context, members.items);
  param->is_const |= tn_cparser_accept(parser, "const");
  return param->members != NULL;
}

/* Gives the names in a member's formulas that are `from` the text `to`, and says if there are any. */
static bool rename_in(const tn_param *member, const char *from, const char *to) {
  bool is_found = false;
  for (size_t i = 0; i < member->rank + member->value_count; i++) {
    tn_extent *extent = i < (size_t)member->rank ? &member->extents[i] : NULL;
    if (extent && extent->reporter_name && !strcmp(extent->reporter_name, from)) extent->reporter_name = to;
    const tn_formula *formula = extent ? &extent->formula : &member->values[i - member->rank];
    for (tn_term *term = formula->terms; term < formula->terms + formula->count; term++) {
      if (term->kind != TN_TERM_SYMBOL || strcmp(term->name, from) != 0) continue;
      term->name = to;
      is_found = true;
    }
  }
  return is_found;
}

/* Within the struct a field goes by its own name, unless it is fixed to something of that name, as in `size_t n = n`.
 */
static bool qualify_names(tn_cparser *parser, const tn_param *container) {
  tn_param *members = container->members, *end = members + container->member_count;
  for (tn_param *member = members; member < end; member++) {
    const char *own = member->name;
    member->name = tn_arena_printf(parser->s, parser->arena, "%s_%s", container->name, own);
    if (!member->name) return false;
    if (rename_in(member, own, own)) continue;
    for (const tn_param *reader = members; reader < end; reader++) rename_in(reader, own, member->name);
  }
  return true;
}

/* A field that says nothing else goes the way of its struct. */
static void pass_down(const tn_param *container) {
  tn_param *end = container->members + container->member_count;
  for (tn_param *member = container->members; member < end; member += 1 + member->member_count) {
    member->is_ignored |= container->is_ignored;
    if (member->is_inline) {
      member->is_const |= container->is_const || container->form == TN_FORM_VALUE;
      if (!member->is_const && !member->is_fixed && !member->status && !member->is_inout && !member->is_scratch) {
        member->is_inout = container->is_inout;
        member->is_scratch = container->is_scratch;
      }
    }
    member->members = member + 1;
    pass_down(member);
  }
}

bool tn_cparser_add_param(tn_cparser *parser, tn_param *param, tn_params *params) {
  if (param->form == TN_FORM_POINTER) param->member_count = 0; /* it is NULL */
  if (param->member_count) {
    if (param->rank)
      return TN_SYNTAX_ERROR(parser, param->at, "a struct with pointers or fixed fields cannot be in an array");
    if (!qualify_names(parser, param)) return false;
    pass_down(param);
  }
  if (TN_PUSH(parser->s, params, *param)) return false;
  for (size_t i = 0; i < param->member_count; i++)
    if (TN_PUSH(parser->s, params, param->members[i])) return false;
  return true;
}

void tn_link_members(tn_param *params, size_t count) {
  for (size_t i = 0; i < count; i++) {
    params[i].index = i;
    params[i].members = &params[i + 1];
    /* An inner container comes later, and takes its own. */
    for (size_t k = 0; k < params[i].member_count; k++) params[i].members[k].container = &params[i];
  }
}
