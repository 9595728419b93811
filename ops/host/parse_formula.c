/* Reading expressions, with C's precedence. */
#include "executor/base/invariant.h"
#include "ops/host/parser.h"
#include <math.h>

static bool parse_binary(tn_cparser *parser, int least_precedence);

static bool emit(tn_cparser *parser, tn_term term) { return !TN_PUSH(parser->s, &parser->terms, term); }

static bool parse_attr(tn_cparser *parser, tn_term term) {
  term.kind = TN_TERM_ATTR;
  term.name = tn_cparser_name(parser, "the name of an attr");
  if (!term.name) return false;
  if (tn_cparser_accept(parser, "(")) {
    term.kind = TN_TERM_ATTR_OR_DEFAULT;
    if (!parse_binary(parser, 0) || !tn_cparser_expect(parser, ")")) return false;
  }
  return emit(parser, term);
}

static bool parse_function(tn_cparser *parser, tn_term term) {
  if (!strcmp(term.name, "strlen")) {
    term.kind = TN_TERM_STRLEN;
    return parse_binary(parser, 0) && tn_cparser_expect(parser, ")") && emit(parser, term);
  }
  if (strcmp(term.name, "min") != 0 && strcmp(term.name, "max") != 0)
    return TN_SYNTAX_ERROR(parser, term.at, "'%s' cannot be called here; the functions are min, max and strlen",
                           term.name);
  term.kind = strcmp(term.name, "min") ? TN_TERM_MAX : TN_TERM_MIN;
  if (!parse_binary(parser, 0) || !tn_cparser_expect(parser, ",")) return false;
  do {
    if (!parse_binary(parser, 0) || !emit(parser, term)) return false;
  } while (tn_cparser_accept(parser, ","));
  return tn_cparser_expect(parser, ")");
}

static bool accept_literal(tn_cparser *parser, tn_cvalue *value) {
  if (parser->token->kind == TN_CTOKEN_LITERAL)
    *value = parser->token++->literal;
  else if (tn_cparser_accept(parser, "true"))
    *value = tn_cvalue_integer(1);
  else if (tn_cparser_accept(parser, "false"))
    *value = tn_cvalue_integer(0);
  else if (tn_cparser_accept(parser, "INFINITY"))
    *value = tn_cvalue_real(INFINITY);
  else if (tn_cparser_accept(parser, "NAN"))
    *value = tn_cvalue_real(NAN);
  return value->kind != TN_CVALUE_UNKNOWN;
}

static bool parse_operand(tn_cparser *parser);

static bool parse_nested_operand(tn_cparser *parser) {
  tn_term term = {.kind = TN_TERM_LITERAL, .at = parser->token->at};
  if (accept_literal(parser, &term.literal)) return emit(parser, term);
  if (tn_cparser_accept(parser, "(")) return parse_binary(parser, 0) && tn_cparser_expect(parser, ")");
  if (tn_cparser_accept(parser, "@")) return parse_attr(parser, term);
  if (tn_cparser_accept(parser, "+")) return parse_operand(parser);
  if (tn_cparser_accept(parser, "-")) return parse_operand(parser) && emit(parser, (tn_term){.kind = TN_TERM_NEGATE});
  term.name = tn_cparser_name(parser, "a number or a name");
  if (!term.name) return false;
  if (tn_cparser_accept(parser, "(")) return parse_function(parser, term);
  term.kind = TN_TERM_SYMBOL;
  return emit(parser, term);
}

static bool fail_too_deep(tn_cparser *parser, size_t at) {
  return TN_SYNTAX_ERROR(parser, at, "this expression is nested more than %d deep", TN_FORMULA_DEPTH);
}

static bool parse_operand(tn_cparser *parser) {
  if (parser->nesting >= TN_FORMULA_DEPTH) return fail_too_deep(parser, parser->token->at);
  parser->nesting++;
  bool is_read = parse_nested_operand(parser);
  parser->nesting--;
  return is_read;
}

static bool parse_binary(tn_cparser *parser, int least_precedence) {
  static const struct {
    const char *mark;
    tn_term_kind kind;
    int precedence;
  } operators[] = {{"|", TN_TERM_OR, 0},       {"<<", TN_TERM_SHIFT, 1}, {"+", TN_TERM_ADD, 2},
                   {"-", TN_TERM_SUBTRACT, 2}, {"/", TN_TERM_DIVIDE, 3}, {"*", TN_TERM_MULTIPLY, 3},
                   {"%", TN_TERM_REMAINDER, 3}};
  if (!parse_operand(parser)) return false;
  for (;;) {
    size_t i = 0;
    while (i < TN_COUNT_OF(operators) && !tn_cparser_sees(parser, operators[i].mark)) i++;
    if (i == TN_COUNT_OF(operators) || operators[i].precedence < least_precedence) return true;
    parser->token++;
    if (!parse_binary(parser, operators[i].precedence + 1) || !emit(parser, (tn_term){.kind = operators[i].kind}))
      return false;
  }
}

bool tn_cparser_formula(tn_cparser *parser, tn_formula *formula) {
  const tn_ctoken *first = parser->token;
  parser->terms.count = 0;
  if (!parse_binary(parser, 0)) return false;
  int depth = 0;
  for (size_t i = 0; i < parser->terms.count; i++) {
    depth += 1 - tn_term_operands(parser->terms.items[i].kind);
    TN_ASSERT(depth >= 1); /* operands come before their use, so tn_formula_compute need not check its stack */
    if (depth > TN_FORMULA_DEPTH) return fail_too_deep(parser, first->at);
  }
  formula->count = parser->terms.count;
  formula->terms = tn_arena_copy(parser->s, parser->arena, parser->terms.items, formula->count, sizeof(tn_term));
  if (!formula->terms) return false;
  formula->text = tn_cparser_text_since(parser, first);
  return formula->text != NULL;
}
