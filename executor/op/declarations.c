/* Parses the declarations of an op's inputs, outputs and attrs; <tenon/kernel.h> gives the grammar. */
#include "executor/op/registry.h"
#include "executor/tensor/attr.h"
#include "executor/tensor/tensor.h"
#include <stdlib.h>
#include <string.h>

typedef struct parser {
  tn_scope *s;
  tn_arena *arena;
  tn_op *op;
  const char *at;
  char word[64];
} parser;

static tn_status expected(const parser *p, const char *what) {
  if (!*p->at) return tn_fail(p->s, TN_INVALID_ARGUMENT, "expected %s at the end of a declaration", what);
  return tn_fail(p->s, TN_INVALID_ARGUMENT, "expected %s at \"%.40s\"", what, p->at);
}

static void skip_spaces(parser *p) {
  while (*p->at == ' ' || *p->at == '\n' || *p->at == '\t') p->at++;
}

static bool accept(parser *p, char symbol) {
  skip_spaces(p);
  if (*p->at != symbol) return false;
  p->at++;
  return true;
}

static tn_status require(parser *p, char symbol) {
  return accept(p, symbol) ? TN_OK : expected(p, (char[]){'\'', symbol, '\'', 0});
}

static bool is_word_character(char c) {
  return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') || c == '_';
}

static tn_status read_word(parser *p, const char *what) {
  skip_spaces(p);
  size_t length = 0;
  for (; is_word_character(p->at[length]) && length + 1 < sizeof p->word; length++) p->word[length] = p->at[length];
  p->word[length] = 0;
  if (!length) return expected(p, what);
  p->at += length;
  return TN_OK;
}

static tn_status refuse_word(const parser *p, const char *what) {
  return tn_fail(p->s, TN_INVALID_ARGUMENT, "expected %s, not '%s'", what, p->word);
}

static tn_status read_name(parser *p, const char **name) {
  TN_TRY(read_word(p, "a name"));
  if (!(*name = tn_arena_text(p->s, p->arena, p->word, strlen(p->word)))) return tn_failure(p->s);
  return require(p, ':');
}

/* The comma-separated items from here to the end, or to the bracket that closes the present one. */
static size_t count_items(parser *p) {
  skip_spaces(p);
  size_t count = *p->at && *p->at != ']' && *p->at != '}';
  bool is_quoted = false;
  int depth = 0;
  static const char marks[] = "'[]{},";
  for (const char *at = strpbrk(p->at, marks); at && depth >= 0; at = strpbrk(at + 1, marks)) {
    if (*at == '\'') is_quoted = !is_quoted;
    if (is_quoted) continue;
    depth += (*at == '[' || *at == '{') - (*at == ']' || *at == '}');
    count += *at == ',' && !depth;
  }
  return count;
}

static tn_status read_quoted(parser *p, tn_string *string) {
  TN_TRY(require(p, '\''));
  string->length = strcspn(p->at, "'");
  if (!(string->bytes = tn_arena_text(p->s, p->arena, p->at, string->length))) return tn_failure(p->s);
  p->at += string->length;
  return require(p, '\'');
}

static uint32_t dtypes_named(const char *word) {
  static const struct {
    const char *name;
    uint32_t dtypes;
  } groups[] = {{"floats", TN_FLOATS},     {"complexes", TN_COMPLEXES},
                {"signed", TN_SIGNED},     {"unsigned", TN_UNSIGNED},
                {"integers", TN_INTEGERS}, {"reals", TN_REALS},
                {"numbers", TN_NUMBERS},   {"indices", TN_DTYPE_BIT(TN_INT32) | TN_DTYPE_BIT(TN_INT64)}};
  for (size_t i = 0; i < TN_COUNT_OF(groups); i++)
    if (groups[i].name[0] == word[0] && !strcmp(groups[i].name, word)) return groups[i].dtypes;
  tn_dtype dtype = tn_dtype_named(word);
  return dtype ? TN_DTYPE_BIT(dtype) : 0;
}

static tn_status read_set(parser *p, tn_attr_def *def) {
  size_t count = count_items(p);
  bool of_strings = *p->at == '\'';
  def->value.kind = of_strings ? TN_ATTR_STRING : TN_ATTR_TYPE;
  def->dtypes = 0;
  if (of_strings && !(def->choices = tn_arena_allocate(p->s, p->arena, count, sizeof *def->choices)))
    return tn_failure(p->s);
  for (size_t i = 0; i < count; i++) {
    if (i) TN_TRY(require(p, ','));
    if (of_strings) {
      tn_string choice;
      TN_TRY(read_quoted(p, &choice));
      def->choices[def->choice_count++] = choice.bytes;
    } else {
      TN_TRY(read_word(p, "a type"));
      uint32_t dtypes = dtypes_named(p->word);
      if (!dtypes) return refuse_word(p, "a type such as float32, or a group such as floats");
      def->dtypes |= dtypes;
    }
  }
  return require(p, '}');
}

static tn_status read_kind(parser *p, tn_attr_def *def) {
  def->dtypes = TN_ALL_DTYPES;
  if (accept(p, '{')) return read_set(p, def);
  TN_TRY(read_word(p, "a kind of attr"));
  if (!def->value.is_list && !strcmp(p->word, "list")) {
    def->value.is_list = true;
    TN_TRY(require(p, '('));
    TN_TRY(read_kind(p, def));
    return require(p, ')');
  }
  for (def->value.kind = TN_ATTR_INT; def->value.kind <= TN_ATTR_OBJECT; def->value.kind++)
    if (!strcmp(tn_attr_kind_name(def->value.kind), p->word)) return TN_OK;
  return refuse_word(p, "int, float, bool, string, type, shape, tensor, graph, list(...) or {...}");
}

static tn_status read_list(parser *p, tn_attr_kind kind, size_t *count, const void **items);

static tn_status read_value(parser *p, tn_attr_kind kind, void *value) {
  char *end = NULL;
  switch (kind) {
  case TN_ATTR_INT: *(int64_t *)value = strtoll(p->at, &end, 10); break;
  case TN_ATTR_FLOAT:
    /* Files hold float attrs in 32 bits, and a default must mean the same whether or not it was written out. */
    *(double *)value = (float)tn_parse_double(p->s->context, p->at, &end);
    break;
  case TN_ATTR_STRING: return read_quoted(p, value);
  case TN_ATTR_BOOL:
    TN_TRY(read_word(p, "true or false"));
    *(bool *)value = !strcmp(p->word, "true");
    return *(bool *)value || !strcmp(p->word, "false") ? TN_OK : refuse_word(p, "true or false");
  case TN_ATTR_TYPE:
    TN_TRY(read_word(p, "a type"));
    return (*(tn_dtype *)value = tn_dtype_named(p->word)) ? TN_OK : refuse_word(p, "a type such as float32");
  case TN_ATTR_SHAPE: {
    size_t rank = 0;
    const void *dims = NULL;
    bool is_unknown = accept(p, '?');
    if (!is_unknown) TN_TRY(read_list(p, TN_ATTR_INT, &rank, &dims));
    *(tn_shape *)value = (tn_shape){is_unknown ? TN_UNKNOWN : (int)rank, dims};
    return TN_OK;
  }
  default: return tn_fail(p->s, TN_INVALID_ARGUMENT, "a %s attr can have no default", tn_attr_kind_name(kind));
  }
  if (end == p->at) return expected(p, "a number");
  p->at = end;
  return TN_OK;
}

static tn_status read_list(parser *p, tn_attr_kind kind, size_t *count, const void **items) {
  TN_TRY(require(p, '['));
  size_t size = tn_attr_value_size(kind);
  char *values = tn_arena_allocate(p->s, p->arena, *count = count_items(p), size);
  if (!(*items = values)) return tn_failure(p->s);
  for (size_t i = 0; i < *count; i++) {
    if (i) TN_TRY(require(p, ','));
    TN_TRY(read_value(p, kind, values + i * size));
  }
  return require(p, ']');
}

static tn_status read_attr(parser *p, void *item) {
  tn_attr_def *def = item;
  tn_attr *value = &def->value;
  TN_TRY(read_name(p, &value->name));
  TN_TRY(read_kind(p, def));
  value->count = !value->is_list;
  if (!(def->has_default = accept(p, '='))) return TN_OK;
  TN_TRY(value->is_list ? read_list(p, value->kind, &value->count, &value->as.items)
                        : read_value(p, value->kind, &value->as));
  return tn_attr_validate(p->s, value);
}

static tn_status read_arg(parser *p, void *item) {
  tn_arg_def *arg = item;
  TN_TRY(read_name(p, &arg->name));
  TN_TRY(read_word(p, "a type"));
  if (accept(p, '*')) {
    arg->count_attr = tn_op_attr_def(p->op, p->word);
    if (!arg->count_attr || arg->count_attr->value.kind != TN_ATTR_INT || arg->count_attr->value.is_list)
      return refuse_word(p, "the name of an int attr");
    TN_TRY(read_word(p, "a type"));
  }
  arg->type_attr = tn_op_attr_def(p->op, p->word);
  if (arg->type_attr && arg->type_attr->value.kind == TN_ATTR_TYPE &&
      !(arg->count_attr && arg->type_attr->value.is_list)) {
    arg->dtypes = arg->type_attr->dtypes;
    return TN_OK;
  }
  arg->type_attr = NULL;
  if (!(arg->dtype = tn_dtype_named(p->word)))
    return refuse_word(p, "a type such as float32, or the name of a type attr");
  arg->dtypes = TN_DTYPE_BIT(arg->dtype);
  return TN_OK;
}

static tn_status read_all(parser *p, const char *text, tn_status (*read)(parser *, void *), size_t size, size_t *count,
                          void **items) {
  p->at = text ? text : "";
  size_t total = count_items(p);
  if (!(*items = tn_arena_zeroed(p->s, p->arena, total, size))) return tn_failure(p->s);
  for (size_t i = 0; i < total; i++) {
    if (i) TN_TRY(require(p, ','));
    TN_TRY(read(p, (char *)*items + i * size));
  }
  *count = total;
  skip_spaces(p);
  return *p->at ? expected(p, "','") : TN_OK;
}

static void count_lists(tn_op *op) {
  const tn_attr_def *previous = NULL;
  for (size_t i = 0; i < op->input_count; i++) {
    const tn_attr_def *length = tn_arg_length_attr(&op->inputs[i]);
    op->least_inputs += !length || op->inputs[i].count_attr;
    if (!length) continue;
    op->list_count++;
    op->has_stated_lengths |= previous && previous != length;
    previous = length;
  }
}

static void mark_inferred(tn_op *op, const tn_arg_def *input, const tn_attr_def *def) {
  bool is_stated = op->has_stated_lengths && def == tn_arg_length_attr(input);
  if (def && !is_stated) op->attrs[def - op->attrs].is_inferred = true;
}

static void link_arg(tn_op *op, tn_arg_def *arg) {
  arg->type_source = -1;
  for (size_t i = op->input_count; arg->type_attr && arg->type_attr->is_inferred && i--;)
    if (op->inputs[i].type_attr == arg->type_attr) arg->type_source = (int)i;
  op->is_simple &= !tn_arg_length_attr(arg);
}

static void link_args(tn_op *op) {
  count_lists(op);
  for (const tn_arg_def *arg = op->inputs; arg < op->inputs + op->input_count; arg++) {
    mark_inferred(op, arg, arg->type_attr);
    mark_inferred(op, arg, arg->count_attr);
  }
  op->is_simple = true;
  for (size_t i = 0; i < op->input_count; i++) link_arg(op, &op->inputs[i]);
  for (size_t i = 0; i < op->output_count; i++) link_arg(op, &op->outputs[i]);
  for (size_t i = 0; i < op->attr_count; i++) op->needs_attrs |= !op->attrs[i].has_default && !op->attrs[i].is_inferred;
}

tn_status tn_op_parse(tn_scope *s, tn_arena *arena, tn_op *op) {
  parser p = {.s = s, .arena = arena, .op = op};
  void *items;
  TN_TRY(read_all(&p, op->def.attrs, read_attr, sizeof *op->attrs, &op->attr_count, &items));
  op->attrs = items;
  TN_TRY(read_all(&p, op->def.inputs, read_arg, sizeof *op->inputs, &op->input_count, &items));
  op->inputs = items;
  TN_TRY(read_all(&p, op->def.outputs, read_arg, sizeof *op->outputs, &op->output_count, &items));
  op->outputs = items;
  link_args(op);
  return TN_OK;
}
