/* What the parts of the prototype parser share. A function that returns false or NULL has set the scope's error. */
#ifndef TENON_OPS_HOST_PARSER_H
#define TENON_OPS_HOST_PARSER_H

#include "ops/host/prototype.h"
#include <string.h>

typedef struct tn_ctoken {
  enum { TN_CTOKEN_END, TN_CTOKEN_WORD, TN_CTOKEN_LITERAL, TN_CTOKEN_MARK } kind;
  size_t at, length;
  tn_cvalue literal;
} tn_ctoken;

typedef struct tn_cparser {
  tn_scope *s;
  tn_arena *arena;
  const char *text;
  TN_VECTOR(tn_ctoken) tokens;
  const tn_ctoken *token;   /* the next one */
  TN_VECTOR(tn_term) terms; /* of the formula being read */
  int nesting;
  bool is_in_callback;
} tn_cparser;

#define TN_SYNTAX_ERROR(parser, at, ...) tn_prototype_fail((parser)->s, (parser)->text, at, __VA_ARGS__)

/* Splits the text into tokens, without comments and the words of headers that mean nothing here. */
bool tn_cparser_scan(tn_cparser *parser);

static inline bool tn_ctoken_is(const tn_cparser *parser, const tn_ctoken *token, const char *text) {
  return token->kind != TN_CTOKEN_LITERAL && token->length == strlen(text) &&
         !memcmp(parser->text + token->at, text, token->length);
}

static inline bool tn_cparser_sees(const tn_cparser *parser, const char *text) {
  return tn_ctoken_is(parser, parser->token, text);
}

bool tn_cparser_accept(tn_cparser *parser, const char *text);
bool tn_cparser_expect(tn_cparser *parser, const char *text);

/* Fails with "expected WHAT, but found ...". */
bool tn_cparser_expected(tn_cparser *parser, const char *what);

/* Takes a word, and returns a copy. */
const char *tn_cparser_name(tn_cparser *parser, const char *what);

/* A copy of the text from a token up to the next one to be read. */
const char *tn_cparser_text_since(tn_cparser *parser, const tn_ctoken *first);

/* Moves past the parentheses or brackets that open at the next token. */
bool tn_cparser_skip_group(tn_cparser *parser);

bool tn_cparser_formula(tn_cparser *parser, tn_formula *formula);

/* Reads a type with its qualifiers. */
bool tn_cparser_type(tn_cparser *parser, tn_clayout *type, bool *is_const);

bool tn_cparser_scalar(tn_cparser *parser, tn_ctype ctype, tn_clayout *type);

/* A struct's layout is built a field at a time: `own` is the field as declared, and `member` the type of an element. */
typedef TN_VECTOR(tn_cfield) tn_cfields;
bool tn_cparser_start_struct(tn_cparser *parser, tn_clayout *type);
bool tn_cparser_add_extent(tn_cparser *parser, size_t at, const tn_formula *extent, tn_cfield *own);
bool tn_cparser_add_field(tn_cparser *parser, size_t at, tn_cfield own, const tn_clayout *member, tn_clayout *type,
                          tn_cfields *fields);
bool tn_cparser_end_struct(tn_cparser *parser, bool is_read, tn_clayout *type, tn_cfields *fields);

typedef enum tn_param_place { TN_IN_FUNCTION, TN_IN_MAKER, TN_IN_STRUCT } tn_param_place;
typedef TN_VECTOR(tn_param) tn_params;

/* The two halves of a parameter or a member: our words with the type, whose text it gives; and the rest. */
const char *tn_cparser_specifiers(tn_cparser *parser, tn_param_place place, tn_param *param);
bool tn_cparser_declarator(tn_cparser *parser, tn_param_place place, const char *type, tn_param *param);

/* Whether a container is next; and reading it, as the type of `param`. */
bool tn_cparser_sees_container(const tn_cparser *parser);
bool tn_cparser_container(tn_cparser *parser, tn_param *param);

/* Adds a parameter whose declarator has been read to a list, with its members after it. */
bool tn_cparser_add_param(tn_cparser *parser, tn_param *param, tn_params *params);

/* Once a list has its last address, gives each member its container. */
void tn_link_members(tn_param *params, size_t count);

#endif
