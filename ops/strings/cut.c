/* Measuring strings, and taking parts of them. The parts borrow from the input until the kernel returns. */
#include "ops/math/program.h"
#include "ops/strings/strings.h"

static bool continues_character(char byte) { return (byte & 0xc0) == 0x80; }

static size_t count_characters(tn_string text) {
  size_t count = 0;
  for (size_t i = 0; i < text.length; i++) count += !continues_character(text.bytes[i]);
  return count;
}

static tn_status run_length(tn_call *call) {
  const tn_string *texts = call->inputs[0]->data;
  int32_t *lengths = call->outputs[0]->data;
  bool in_bytes = tn_call_is(call, "unit", "BYTE");
  for (size_t i = 0; i < call->inputs[0]->count; i++) {
    size_t length = in_bytes ? texts[i].length : count_characters(texts[i]);
    TN_REQUIRE(call, length <= INT32_MAX, "the length %zu does not fit int32", length);
    lengths[i] = (int32_t)length;
  }
  return TN_OK;
}

static tn_status run_strip(tn_call *call) {
  const tn_string *texts = call->inputs[0]->data;
  tn_string *stripped = call->outputs[0]->data;
  for (size_t i = 0; i < call->inputs[0]->count; i++) stripped[i] = tn_string_strip(texts[i]);
  return TN_OK;
}

/* Substr */

static tn_status check_substr(tn_call *call) {
  tn_shape texts = call->inputs[0]->shape, places = call->inputs[1]->shape;
  TN_TRY(tn_require_shape(call, 2, places));
  int64_t dims[TN_MAX_RANK];
  tn_shape shape;
  TN_REQUIRE(call, tn_broadcast_shapes((tn_shape[]){texts, places}, 2, dims, &shape),
             "the shapes %s and %s do not broadcast", TN_SHAPE_TEXT(texts), TN_SHAPE_TEXT(places));
  return tn_call_set_shape(call, 0, shape);
}

/* Each moves a place in the text by `count` characters, and is false if it meets the end first. */
static bool step_forward(tn_string text, int64_t count, size_t *at) {
  for (; count > 0 && *at < text.length; count--) {
    ++*at;
    while (*at < text.length && continues_character(text.bytes[*at])) ++*at;
  }
  return count <= 0;
}

static bool step_back(tn_string text, uint64_t count, size_t *at) {
  for (; count && *at; count--) {
    --*at;
    while (*at && continues_character(text.bytes[*at])) --*at;
  }
  return !count;
}

static bool cut_characters(tn_string text, int64_t start, int64_t length, tn_string *part) {
  size_t begin = start < 0 ? text.length : 0;
  if (start < 0 ? !step_back(text, -(uint64_t)start, &begin) : !step_forward(text, start, &begin)) return false;
  size_t end = begin;
  step_forward(text, length, &end); /* a length past the end takes the rest */
  *part = (tn_string){end - begin, text.bytes + begin};
  return true;
}

static bool cut_bytes(tn_string text, int64_t start, int64_t length, tn_string *part) {
  size_t begin = (size_t)start + (start < 0 ? text.length : 0);
  if (begin > text.length) return false;
  *part = (tn_string){TN_MIN((size_t)length, text.length - begin), text.bytes + begin};
  return true;
}

static tn_status run_substr(tn_call *call) {
  const tn_tensor *texts = call->inputs[0], *result = call->outputs[0];
  bool in_bytes = tn_call_is(call, "unit", "BYTE");
  for (size_t i = 0; i < result->count; i++) {
    tn_string text = ((const tn_string *)texts->data)[tn_broadcast_source(texts->shape, result->shape, i)];
    size_t place = tn_broadcast_source(call->inputs[1]->shape, result->shape, i);
    int64_t start = tn_index_at(call->inputs[1], place), length = tn_index_at(call->inputs[2], place);
    TN_REQUIRE(call, (in_bytes ? cut_bytes : cut_characters)(text, start, length, (tn_string *)result->data + i),
               "pos %" PRId64 " is out of range for the string '%.*s'", start, TN_EXCERPT(text));
    TN_TRY(tn_call_poll(call));
  }
  return TN_OK;
}

/* Splitting */

typedef struct splitter {
  tn_call *call;
  tn_string separator;
  int64_t most_splits; /* negative for any number */
  bool skips_empty;
  tn_blob indices, tokens;
  int64_t row, column;
} splitter;

static tn_status add_token(splitter *p, const char *begin, const char *end) {
  int64_t index[] = {p->row, p->column++};
  TN_TRY(tn_blob_append(p->call, &p->indices, index, sizeof index));
  return tn_blob_append(p->call, &p->tokens, &(tn_string){(size_t)(end - begin), begin}, sizeof(tn_string));
}

static tn_status split_into_bytes(splitter *p, const char *at, const char *end) {
  for (; at < end; at++) TN_TRY(add_token(p, at, at + 1));
  return TN_OK;
}

static tn_status split_at_any(splitter *p, const char *at, const char *end) {
  if (at == end) return TN_OK;
  for (const char *begin = at;; at++) {
    if (at < end && !memchr(p->separator.bytes, *at, p->separator.length)) continue;
    if (at > begin || !p->skips_empty) TN_TRY(add_token(p, begin, at));
    if (at == end) return TN_OK;
    begin = at + 1;
  }
}

static tn_status split_at_blanks(splitter *p, const char *at, const char *end) {
  while (p->column != p->most_splits) {
    while (at < end && tn_is_blank(*at)) at++;
    if (at == end) return TN_OK;
    const char *begin = at;
    while (at < end && !tn_is_blank(*at)) at++;
    TN_TRY(add_token(p, begin, at));
    while (at < end && tn_is_blank(*at)) at++;
  }
  return add_token(p, at, end);
}

static tn_status split_at_whole(splitter *p, const char *at, const char *end) {
  while (p->column != p->most_splits) {
    const char *found = memmem(at, (size_t)(end - at), p->separator.bytes, p->separator.length);
    if (!found) break;
    TN_TRY(add_token(p, at, found));
    at = found + p->separator.length;
  }
  return add_token(p, at, end);
}

static tn_status check_split(tn_call *call) {
  TN_TRY(tn_require_rank(call, 0, 1));
  TN_TRY(tn_require_rank(call, 1, 0));
  TN_TRY(tn_call_set_shape(call, 0, TN_SHAPE(TN_UNKNOWN, 2)));
  TN_TRY(tn_call_set_shape(call, 1, TN_SHAPE(TN_UNKNOWN)));
  return tn_call_set_shape(call, 2, TN_SHAPE(2));
}

typedef tn_status split_rule(splitter *p, const char *at, const char *end);

static tn_status split(tn_call *call, split_rule *with_separator, split_rule *without) {
  splitter p = {.call = call,
                .separator = *(const tn_string *)call->inputs[1]->data,
                .most_splits = tn_call_int(call, "maxsplit"),
                .skips_empty = tn_call_bool(call, "skip_empty")};
  const tn_string *texts = call->inputs[0]->data;
  int64_t *shape = call->outputs[2]->data;
  shape[0] = (int64_t)call->inputs[0]->count;
  shape[1] = 0;
  for (; p.row < shape[0]; p.row++) {
    const char *text = texts[p.row].length ? texts[p.row].bytes : "";
    p.column = 0;
    TN_TRY((p.separator.length ? with_separator : without)(&p, text, text + texts[p.row].length));
    TN_TRY(tn_call_poll(call));
    shape[1] = TN_MAX(shape[1], p.column);
  }
  int64_t count = (int64_t)(p.tokens.length / sizeof(tn_string));
  TN_TRY(tn_give_blob(call, 0, TN_SHAPE(count, 2), &p.indices));
  void *tokens = tn_call_allocate(call, 1, TN_SHAPE(count));
  if (!tokens) return tn_call_status(call);
  if (count) memcpy(tokens, p.tokens.bytes, p.tokens.length);
  return TN_OK;
}

static tn_status run_split(tn_call *call) { return split(call, split_at_any, split_into_bytes); }
static tn_status run_split_v2(tn_call *call) { return split(call, split_at_whole, split_at_blanks); }

#define UNIT "unit: {'BYTE', 'UTF8_CHAR'} = 'BYTE'"
#define TOKENS "indices: int64, values: string, shape: int64"

static const tn_op_def ops[] = {
    TN_OP_ROW(0, "StringLength", "input: string", "output: int32", UNIT, tn_check_like_input, run_length),
    TN_OP_ROW(0, "StringStrip", "input: string", "output: string", NULL, tn_check_like_input, run_strip),
    TN_OP_ROW(0, "Substr", "input: string, pos: T, len: T", "output: string", "T: {indices}, " UNIT, check_substr,
              run_substr),
    TN_OP_ROW(0, "StringSplit", "input: string, delimiter: string", TOKENS, "skip_empty: bool = true", check_split,
              run_split),
    TN_OP_ROW(0, "StringSplitV2", "input: string, sep: string", TOKENS, "maxsplit: int = -1", check_split,
              run_split_v2),
};

tn_status tn_register_string_cut_ops(tn_scope *s) { return tn_op_register_all(s, ops, TN_COUNT_OF(ops)); }
