/* From strings to what they spell: numbers, base64, raw elements and CSV fields. */
#include "ops/strings/strings.h"
#include <stdlib.h>

static bool read_integer(tn_string text, tn_dtype dtype, void *elements, size_t at) {
  bool is_signed = tn_dtype_in(dtype, TN_SIGNED), is_negative = is_signed && text.length && *text.bytes == '-';
  size_t first = is_negative || (text.length && *text.bytes == '+');
  uint64_t most = (UINT64_MAX >> (64 - 8 * tn_dtype_sizes[dtype] + is_signed)) + is_negative, value = 0;
  for (size_t i = first; i < text.length; i++) {
    unsigned digit = (unsigned)(text.bytes[i] - '0');
    if (digit > 9 || !tn_size_multiply(value, 10, &value) || !tn_size_add(value, digit, &value)) return false;
  }
  tn_store_integer(elements, dtype, at, is_negative ? -value : value);
  return text.length > first && value <= most;
}

static bool read_real(const tn_context *context, tn_string text, tn_dtype dtype, void *elements, size_t at) {
  char digits[400], *end;
  if (!text.length || text.length >= sizeof digits) return false;
  memcpy(digits, text.bytes, text.length);
  digits[text.length] = 0;
  if (dtype == TN_FLOAT32)
    ((float *)elements)[at] = strtof_l(digits, &end, context->c_locale);
  else
    ((double *)elements)[at] = tn_parse_double(context, digits, &end);
  return end == digits + text.length;
}

tn_status tn_read_number(tn_call *call, tn_string text, tn_dtype dtype, void *elements, size_t at) {
  tn_string bare = tn_string_strip(text);
  bool is_read = tn_dtype_in(dtype, TN_FLOATS) ? read_real(call->scope->context, bare, dtype, elements, at)
                                               : read_integer(bare, dtype, elements, at);
  TN_REQUIRE(call, is_read, "'%.*s' is not a number of type %s", TN_EXCERPT(text), tn_dtype_name(dtype));
  return tn_call_poll(call);
}

static tn_status run_to_number(tn_call *call) {
  const tn_string *texts = call->inputs[0]->data;
  const tn_tensor *numbers = call->outputs[0];
  for (size_t i = 0; i < numbers->count; i++) TN_TRY(tn_read_number(call, texts[i], numbers->dtype, numbers->data, i));
  return TN_OK;
}

/* Base64, with the alphabet that is safe in URLs */

static const char alphabet[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_";

static tn_status run_encode_base64(tn_call *call) {
  const tn_string *texts = call->inputs[0]->data;
  tn_string *encoded = call->outputs[0]->data;
  bool pads = tn_call_bool(call, "pad");
  for (size_t i = 0; i < call->inputs[0]->count; i++) {
    char *out = tn_call_memory(call, texts[i].length / 3 + 1, 4);
    if (!out) return tn_call_status(call);
    size_t length = 0;
    unsigned bits = 0, held = 0;
    for (size_t k = 0; k < texts[i].length; k++) {
      bits = bits << 8 | (uint8_t)texts[i].bytes[k];
      for (held += 8; held >= 6; held -= 6) out[length++] = alphabet[bits >> (held - 6) & 63];
    }
    if (held) out[length++] = alphabet[bits << (6 - held) & 63];
    while (pads && length % 4) out[length++] = '=';
    encoded[i] = (tn_string){length, out};
  }
  return TN_OK;
}

static tn_status run_decode_base64(tn_call *call) {
  const tn_string *texts = call->inputs[0]->data;
  tn_string *decoded = call->outputs[0]->data;
  uint8_t values[256];
  memset(values, UINT8_MAX, sizeof values);
  for (uint8_t value = 0; value < 64; value++) values[(uint8_t)alphabet[value]] = value;
  for (size_t i = 0; i < call->inputs[0]->count; i++) {
    size_t digits = texts[i].length, length = 0;
    while (digits && texts[i].length % 4 == 0 && digits + 2 > texts[i].length && texts[i].bytes[digits - 1] == '=')
      digits--;
    TN_REQUIRE(call, digits % 4 != 1, "string %zu is not base64: its length is 1 more than a multiple of 4", i);
    char *out = tn_call_memory(call, digits / 4 + 1, 3);
    if (!out) return tn_call_status(call);
    const uint8_t *text = (const uint8_t *)texts[i].bytes;
    unsigned bits = 0;
    for (size_t k = 0; k < digits; k++) {
      unsigned digit = values[text[k]];
      TN_REQUIRE(call, digit < 64, "byte %zu of string %zu is not of web-safe base64, which has '-' and '_'", k, i);
      bits = bits << 6 | digit;
      if (k % 4) out[length++] = (char)(bits >> (6 - k % 4 * 2));
    }
    decoded[i] = (tn_string){length, out};
  }
  return TN_OK;
}

/* Raw elements */

/* The input's shape with one more axis, for the elements in `length` bytes. */
static tn_status raw_shape(tn_call *call, int64_t length, tn_dims *dims) {
  tn_dtype dtype = tn_call_output_dtype(call, 0);
  int64_t size = tn_dtype_sizes[dtype];
  TN_REQUIRE(call, length < 0 || length % size == 0, "the length %" PRId64 " is not a multiple of the size of %s",
             length, tn_dtype_name(dtype));
  tn_shape shape = call->inputs[0]->shape;
  tn_dims_with(dims, shape, shape.rank, length < 0 ? TN_UNKNOWN : length / size);
  return TN_OK;
}

static tn_status check_raw(tn_call *call) {
  tn_integers length = {.items = {TN_UNKNOWN}};
  if (call->input_count > 1) TN_TRY(tn_read_integer(call, 1, &length));
  TN_REQUIRE(call, !length.is_known || length.items[0] > 0, "fixed_length must be positive");
  tn_dims dims;
  TN_TRY(raw_shape(call, length.items[0], &dims));
  return tn_call_set_shape(call, 0, tn_dims_shape(&dims));
}

static void swap_bytes(char *bytes, size_t length, size_t size) {
  for (char *word = bytes; word < bytes + length; word += size) {
    for (size_t i = 0; i < size / 2; i++) {
      char first = word[i];
      word[i] = word[size - 1 - i];
      word[size - 1 - i] = first;
    }
  }
}

static tn_status run_raw(tn_call *call) {
  const tn_string *texts = call->inputs[0]->data;
  size_t count = call->inputs[0]->count, length = count ? texts[0].length : 0;
  bool pads = call->input_count > 1;
  if (pads) length = (size_t)tn_index_at(call->inputs[1], 0);
  tn_dims dims;
  TN_TRY(raw_shape(call, (int64_t)length, &dims));
  char *bytes = tn_call_allocate(call, 0, tn_dims_shape(&dims));
  if (!bytes) return tn_call_status(call);
  for (size_t i = 0; i < count; i++) {
    TN_REQUIRE(call, pads || texts[i].length == length, "string %zu has %zu bytes, but the first has %zu", i,
               texts[i].length, length);
    size_t taken = TN_MIN(texts[i].length, length);
    if (taken) memcpy(bytes + i * length, texts[i].bytes, taken);
    memset(bytes + i * length + taken, 0, length - taken);
  }
  tn_dtype dtype = tn_call_output_dtype(call, 0);
  for (size_t i = 0; dtype == TN_BOOL && i < count * length; i++) bytes[i] = (char)(bytes[i] != 0);
  if (!tn_call_bool(call, "little_endian"))
    swap_bytes(bytes, count * length, tn_dtype_sizes[dtype] >> tn_dtype_in(dtype, TN_COMPLEXES));
  return TN_OK;
}

/* DecodeCSV */

static tn_status check_csv(tn_call *call) {
  TN_REQUIRE(call, tn_call_string(call, "field_delim").length == 1, "field_delim must be one byte");
  const tn_attr *chosen = tn_call_attr(call, "select_cols");
  TN_REQUIRE(call, !chosen->count || chosen->count == call->output_count, "select_cols has %zu columns, not %zu",
             chosen->count, call->output_count);
  for (size_t i = 0; i < chosen->count; i++)
    TN_REQUIRE(call, chosen->as.integers[i] > (i ? chosen->as.integers[i - 1] : -1), "select_cols must rise from 0");
  for (size_t i = 1; i < call->input_count; i++) {
    tn_shape shape = call->inputs[i]->shape;
    TN_TRY(tn_require_ranks(call, i, 0, 1));
    TN_REQUIRE(call, shape.rank < 1 || shape.dims[0] <= 1, "%s has more than one value", TN_INPUT_NAME(call, i));
  }
  return tn_check_like_input(call);
}

typedef struct record_reader {
  tn_call *call;
  char delimiter;
  bool has_quotes;
  tn_string missing;
  const tn_attr *chosen;
  const char *at, *end;
} record_reader;

static tn_status read_quoted_field(record_reader *r, tn_string *field) {
  const char *begin = ++r->at;
  size_t doubled = 0;
  for (;; r->at++) {
    TN_REQUIRE(r->call, r->at < r->end, "a quoted field has no closing quote");
    if (*r->at != '"') continue;
    if (++r->at == r->end || *r->at == r->delimiter) break;
    TN_REQUIRE(r->call, *r->at == '"', "a quote inside a quoted field is not doubled");
    doubled++;
  }
  *field = (tn_string){(size_t)(r->at - 1 - begin) - doubled, begin};
  if (!doubled) return TN_OK;
  char *plain = tn_call_memory(r->call, field->length, 1);
  if (!plain) return tn_call_status(r->call);
  for (size_t i = 0; i < field->length; i++, begin += 1 + (*begin == '"')) plain[i] = *begin;
  field->bytes = plain;
  return TN_OK;
}

/* Stops at the delimiter or the end. */
static tn_status read_field(record_reader *r, tn_string *field) {
  if (r->at < r->end && r->has_quotes && *r->at == '"') return read_quoted_field(r, field);
  const char *begin = r->at;
  for (; r->at < r->end && *r->at != r->delimiter; r->at++)
    TN_REQUIRE(r->call, *r->at != '\n' && *r->at != '\r' && (*r->at != '"' || !r->has_quotes),
               "a field that is not quoted holds a quote or a line break");
  *field = (tn_string){(size_t)(r->at - begin), begin};
  return TN_OK;
}

static tn_status store_field(const record_reader *r, tn_string field, size_t output, size_t row) {
  const tn_tensor *column = r->call->outputs[output], *fallback = r->call->inputs[output + 1];
  size_t size = tn_dtype_sizes[column->dtype];
  const void *value = &field;
  if (!field.length || tn_strings_equal(field, r->missing)) {
    TN_REQUIRE(r->call, fallback->count, "field %zu is missing, and has no default", output);
    value = fallback->data;
  } else if (column->dtype != TN_STRING) {
    return tn_read_number(r->call, field, column->dtype, column->data, row);
  }
  memcpy((char *)column->data + row * size, value, size);
  return TN_OK;
}

static tn_status read_record(record_reader *r, size_t row) {
  size_t found = 0, wanted = r->call->output_count;
  bool has_more = r->at < r->end;
  for (int64_t column = 0; has_more && (!r->chosen->count || found < wanted); column++) {
    const char *start = r->at;
    while (r->at < r->end && (*r->at == '\n' || *r->at == '\r')) r->at++;
    if (r->at == r->end && r->at > start) break;
    tn_string field = {0};
    TN_TRY(read_field(r, &field));
    has_more = r->at < r->end;
    r->at += has_more;
    if (r->chosen->count && r->chosen->as.integers[found] != column) continue;
    if (found < wanted) TN_TRY(store_field(r, field, found, row));
    found++;
  }
  TN_REQUIRE(r->call, found == wanted, "there are %zu fields, not %zu", found, wanted);
  return tn_call_poll(r->call);
}

static tn_status run_csv(tn_call *call) {
  record_reader r = {.call = call,
                     .delimiter = *tn_call_string(call, "field_delim").bytes,
                     .has_quotes = tn_call_bool(call, "use_quote_delim"),
                     .missing = tn_call_string(call, "na_value"),
                     .chosen = tn_call_attr(call, "select_cols")};
  const tn_string *records = call->inputs[0]->data;
  for (size_t row = 0; row < call->inputs[0]->count; row++) {
    r.at = records[row].bytes;
    r.end = r.at + records[row].length;
    if (read_record(&r, row)) return tn_fail_within(call->scope, "record %zu", row);
  }
  return TN_OK;
}

#define RAW_TYPES "floats, signed, uint8, uint16"

static const tn_op_def ops[] = {
    TN_OP_ROW(0, "StringToNumber", "string_tensor: string", "output: out_type",
              "out_type: {float32, float64, int32, int64, uint32, uint64} = float32", tn_check_like_input,
              run_to_number),
    TN_OP_ROW(0, "EncodeBase64", "input: string", "output: string", "pad: bool = false", tn_check_like_input,
              run_encode_base64),
    TN_OP_ROW(0, "DecodeBase64", "input: string", "output: string", NULL, tn_check_like_input, run_decode_base64),
    TN_OP_ROW(TN_OP_MAKES_OUTPUTS, "DecodeRaw", "bytes: string", "output: out_type",
              "out_type: {" RAW_TYPES ", complexes, bool}, little_endian: bool = true", check_raw, run_raw),
    TN_OP_ROW(TN_OP_MAKES_OUTPUTS, "DecodePaddedRaw", "input_bytes: string, fixed_length: int32", "output: out_type",
              "out_type: {" RAW_TYPES "}, little_endian: bool = true", check_raw, run_raw),
    TN_OP_ROW(0, "DecodeCSV", "records: string, record_defaults: OUT_TYPE", "output: OUT_TYPE",
              "OUT_TYPE: list({float32, float64, int32, int64, string}), field_delim: string = ',', "
              "use_quote_delim: bool = true, na_value: string = '', select_cols: list(int) = []",
              check_csv, run_csv),
};

tn_status tn_register_string_decode_ops(tn_scope *s) { return tn_op_register_all(s, ops, TN_COUNT_OF(ops)); }
