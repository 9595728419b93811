/* Case, encodings and scripts, by ICU. */
#include "text.h"
#include <unicode/ucnv.h>
#include <unicode/uscript.h>
#include <unicode/ustring.h>

enum { REPLACEMENT = 0xfffd, LONGEST_TEXT = INT32_MAX / 16 };

static tn_status fail_in_icu(tn_call *call, UErrorCode error) {
  return tn_call_fail(call, error == U_MEMORY_ALLOCATION_ERROR ? TN_OUT_OF_MEMORY : TN_INVALID_ARGUMENT,
                      "ICU fails with %s", u_errorName(error));
}

/* Case */

static tn_status check_case(tn_call *call) {
  TN_REQUIRE(call, tn_call_is(call, "encoding", "") || tn_call_is(call, "encoding", "utf-8"),
             "the encoding must be '' (ASCII) or 'utf-8'");
  return tn_check_like_input(call);
}

static bool is_ascii(tn_string text) {
  unsigned bits = 0;
  for (size_t i = 0; i < text.length; i++) bits |= (uint8_t)text.bytes[i];
  return bits < 0x80;
}

static tn_status add_ascii_cased(tn_call *call, tn_blob *result, tn_string text, bool is_upper) {
  char *cased = tn_blob_extend(call, result, text.length), first = is_upper ? 'a' : 'A';
  if (!cased) return tn_call_status(call);
  for (size_t i = 0; i < text.length; i++)
    cased[i] = (char)(text.bytes[i] ^ (text.bytes[i] >= first && text.bytes[i] < first + 26 ? 0x20 : 0));
  return TN_OK;
}

/* A character's other case has at most three times as many units, and a unit at most three bytes. */
static tn_status add_cased(tn_call *call, tn_blob *result, tn_blob *scratch, tn_string text, bool is_upper) {
  TN_REQUIRE(call, text.length <= LONGEST_TEXT, "a string of %zu bytes is past the limit of %d", text.length,
             LONGEST_TEXT);
  int32_t room = (int32_t)text.length, length = 0;
  scratch->length = 0;
  UChar *units = tn_blob_extend(call, scratch, 4 * text.length * sizeof *units);
  if (!units) return tn_call_status(call);
  UErrorCode error = U_ZERO_ERROR;
  u_strFromUTF8WithSub(units, room, &length, text.bytes, room, REPLACEMENT, NULL, &error);
  length = (is_upper ? u_strToUpper : u_strToLower)(units + room, 3 * room, units, length, "", &error);
  if (U_FAILURE(error)) return fail_in_icu(call, error);
  int32_t most = 3 * length;
  char *bytes = tn_blob_extend(call, result, (size_t)most);
  if (!bytes) return tn_call_status(call);
  u_strToUTF8(bytes, most, &length, units + room, length, &error);
  result->length -= (size_t)(most - length);
  return U_FAILURE(error) ? fail_in_icu(call, error) : TN_OK;
}

static tn_status change_case(tn_call *call, bool is_upper) {
  const tn_string *texts = tn_input_data(call, 0);
  bool is_utf8 = tn_call_is(call, "encoding", "utf-8");
  tn_strings results = {0};
  tn_blob scratch = {0};
  for (size_t i = 0, count = tn_input_size(call, 0); i < count; i++) {
    TN_TRY(is_utf8 && !is_ascii(texts[i]) ? add_cased(call, &results.text, &scratch, texts[i], is_upper)
                                          : add_ascii_cased(call, &results.text, texts[i], is_upper));
    TN_TRY(tn_strings_end(call, &results));
  }
  return tn_give_strings(call, 0, tn_input_shape(call, 0), &results);
}

static tn_status run_lower(tn_call *call) { return change_case(call, false); }
static tn_status run_upper(tn_call *call) { return change_case(call, true); }

/* Encodings */

enum { STRICT, REPLACE, IGNORE };
enum { UTF_8, UTF_16, UTF_32 };

typedef struct coder {
  tn_call *call;
  int on_error, output_encoding;
  int32_t replacement;
  bool refuses_controls;
  UConverter *converter;
  bool has_met_error;
  tn_blob codes, offsets; /* of the characters that have been decoded */
} coder;

static tn_status check_replacement(tn_call *call) {
  int64_t code = tn_call_int(call, "replacement_char");
  TN_REQUIRE(call, code >= 0 && code <= 0x10ffff, "replacement_char is no code point");
  return TN_OK;
}

static coder coder_for(tn_call *call) {
  return (coder){.call = call,
                 .on_error = tn_call_choice(call, "errors"),
                 .output_encoding = tn_call_choice(call, "output_encoding"),
                 .replacement = (int32_t)tn_call_int(call, "replacement_char"),
                 .refuses_controls = tn_call_bool(call, "replace_control_characters")};
}

static void note_error(const void *user, UConverterToUnicodeArgs *arguments, const char *bytes, int32_t length,
                       UConverterCallbackReason reason, UErrorCode *error) {
  if (reason > UCNV_IRREGULAR) return; /* it is being reset or closed, and the coder may be gone */
  ((coder *)user)->has_met_error = true;
  UCNV_TO_U_CALLBACK_SUBSTITUTE(NULL, arguments, bytes, length, reason, error);
}

static void close_converter(void *converter) { ucnv_close(converter); }

/* Only by a name that ICU lists, since it takes any other for a file's. */
static tn_status open_converter(coder *c) {
  tn_string given = tn_call_string(c->call, "input_encoding");
  char alias[UCNV_MAX_CONVERTER_NAME_LENGTH] = "";
  if (given.length && given.length < sizeof alias) memcpy(alias, given.bytes, given.length);
  UErrorCode error = U_ZERO_ERROR;
  const char *name = ucnv_getAlias(alias, 0, &error);
  TN_REQUIRE(c->call, name, "the input_encoding '%s' is not known", alias);
  c->converter = ucnv_open(name, &error);
  if (U_FAILURE(error)) return fail_in_icu(c->call, error);
  TN_TRY(tn_call_defer(c->call, c->converter, close_converter));
  ucnv_setToUCallBack(c->converter, note_error, c, NULL, NULL, &error);
  return U_FAILURE(error) ? fail_in_icu(c->call, error) : TN_OK;
}

static tn_status decode(coder *c, tn_string text, size_t number, bool wants_offsets) {
  ucnv_reset(c->converter);
  for (const char *at = text.bytes, *end = at + text.length; at < end;) {
    int64_t offset = at - text.bytes;
    UErrorCode error = U_ZERO_ERROR;
    c->has_met_error = false;
    int32_t code = ucnv_getNextUChar(c->converter, &at, end, &error);
    if (error == U_INDEX_OUTOFBOUNDS_ERROR) break; /* only a mark or a shift was left */
    if (U_FAILURE(error)) return fail_in_icu(c->call, error);
    if (c->has_met_error || (c->refuses_controls && code < ' ')) {
      TN_REQUIRE(c->call, c->on_error != STRICT, "string %zu is not well-formed at byte %" PRId64, number, offset);
      if (c->on_error == IGNORE) continue;
      code = c->replacement;
    }
    TN_TRY(tn_blob_append(c->call, &c->codes, &code, sizeof code));
    if (wants_offsets) TN_TRY(tn_blob_append(c->call, &c->offsets, &offset, sizeof offset));
  }
  return tn_call_poll(c->call);
}

static size_t put_big_endian(uint8_t *bytes, uint32_t value, size_t size) {
  for (size_t i = 0; i < size; i++) bytes[i] = (uint8_t)(value >> 8 * (size - 1 - i));
  return size;
}

static tn_status encode(const coder *c, int32_t code, tn_blob *text) {
  uint8_t bytes[4];
  size_t length = 0;
  if (c->output_encoding == UTF_8 && U_IS_SURROGATE(code)) code = REPLACEMENT;
  if (c->output_encoding == UTF_8)
    U8_APPEND_UNSAFE(bytes, length, code);
  else if (c->output_encoding == UTF_16 && code > 0xffff)
    length = put_big_endian(bytes, (uint32_t)U16_LEAD(code) << 16 | U16_TRAIL(code), 4);
  else
    length = put_big_endian(bytes, (uint32_t)code, c->output_encoding == UTF_16 ? 2 : 4);
  return tn_blob_append(c->call, text, bytes, length);
}

static tn_status check_decode(tn_call *call) {
  TN_TRY(check_replacement(call));
  tn_shape shape = tn_input_shape(call, 0);
  int64_t splits = tn_shape_is_known(shape) ? tn_dims_product(shape, 0, shape.rank) + 1 : TN_UNKNOWN;
  for (size_t i = 0; i < tn_call_output_count(call); i++)
    TN_TRY(tn_call_set_shape(call, i, TN_SHAPE(i ? TN_UNKNOWN : splits)));
  return TN_OK;
}

static tn_status run_decode(tn_call *call) {
  coder c = coder_for(call);
  TN_TRY(open_converter(&c));
  const tn_string *texts = tn_input_data(call, 0);
  size_t count = tn_input_size(call, 0);
  bool wants_offsets = tn_call_output_count(call) > 2;
  int64_t *splits = tn_call_memory(call, count + 1, sizeof *splits);
  if (!splits) return tn_call_status(call);
  splits[0] = 0;
  for (size_t i = 0; i < count; i++) {
    TN_TRY(decode(&c, texts[i], i, wants_offsets));
    splits[i + 1] = (int64_t)(c.codes.length / sizeof(int32_t));
  }
  TN_TRY(tn_give_integers(call, 0, TN_SHAPE((int64_t)count + 1), splits));
  TN_TRY(tn_give_blob(call, 1, TN_SHAPE(splits[count]), &c.codes));
  return wants_offsets ? tn_give_blob(call, 2, TN_SHAPE(splits[count]), &c.offsets) : TN_OK;
}

static tn_status check_transcode(tn_call *call) {
  TN_TRY(check_replacement(call));
  return tn_check_like_input(call);
}

static tn_status run_transcode(tn_call *call) {
  coder c = coder_for(call);
  TN_TRY(open_converter(&c));
  const tn_string *texts = tn_input_data(call, 0);
  tn_strings results = {0};
  for (size_t i = 0, count = tn_input_size(call, 0); i < count; i++) {
    c.codes.length = 0;
    TN_TRY(decode(&c, texts[i], i, false));
    const int32_t *codes = (const void *)c.codes.bytes;
    for (size_t k = 0; k < c.codes.length / sizeof *codes; k++) TN_TRY(encode(&c, codes[k], &results.text));
    TN_TRY(tn_strings_end(call, &results));
  }
  return tn_give_strings(call, 0, tn_input_shape(call, 0), &results);
}

static tn_status check_encode(tn_call *call) {
  TN_TRY(check_replacement(call));
  TN_TRY(tn_require_rank(call, 0, 1));
  TN_TRY(tn_require_rank(call, 1, 1));
  int64_t splits = tn_shape_dim(tn_input_shape(call, 1), 0);
  TN_REQUIRE(call, splits != 0, "input_splits is empty");
  return tn_call_set_shape(call, 0, TN_SHAPE(splits < 0 ? TN_UNKNOWN : splits - 1));
}

static tn_status run_encode(tn_call *call) {
  coder c = coder_for(call);
  const int32_t *codes = tn_input_data(call, 0);
  const tn_tensor *splits = tn_input(call, 1);
  size_t rows = tn_tensor_count(splits) - 1;
  int64_t at = 0, count = (int64_t)tn_input_size(call, 0);
  TN_REQUIRE(call, tn_tensor_integer(splits, 0) == 0 && tn_tensor_integer(splits, rows) == count,
             "input_splits must go from 0 to the %" PRId64 " values", count);
  tn_strings results = {0};
  for (size_t row = 1; row <= rows; row++) {
    int64_t end = tn_tensor_integer(splits, row);
    TN_REQUIRE(call, at <= end && end <= count, "input_splits is not sorted at %zu", row);
    for (; at < end; at++) {
      bool is_valid = U_IS_UNICODE_CHAR(codes[at]);
      TN_REQUIRE(call, is_valid || c.on_error != STRICT, "%" PRId32 " is no Unicode character", codes[at]);
      /* To ignore an error, TensorFlow drops only what is no code point at all. */
      int32_t code = is_valid || c.on_error == IGNORE ? codes[at] : c.replacement;
      if (code >= 0 && code <= 0x10ffff) TN_TRY(encode(&c, code, &results.text));
    }
    TN_TRY(tn_strings_end(call, &results));
  }
  return tn_give_strings(call, 0, TN_SHAPE((int64_t)rows), &results);
}

static tn_status run_script(tn_call *call) {
  const int32_t *codes = tn_input_data(call, 0);
  int32_t *scripts = tn_call_output(call, 0);
  for (size_t i = 0, count = tn_input_size(call, 0); i < count; i++) {
    UErrorCode error = U_ZERO_ERROR; /* what is no code point gives -1, which is the answer */
    scripts[i] = uscript_getScript(codes[i], &error);
  }
  return TN_OK;
}

#define ERRORS "errors: {'strict', 'replace', 'ignore'} = 'replace', replacement_char: int = 65533"
#define DECODING "input_encoding: string, " ERRORS ", replace_control_characters: bool = false"
#define ENCODING "output_encoding: {'UTF-8', 'UTF-16-BE', 'UTF-32-BE'}"
#define SPLITS "Tsplits: {indices} = int64"

static const tn_op_def ops[] = {
    TN_OP_ROW(TN_OP_MAKES_OUTPUTS, "StringLower", "input: string", "output: string", "encoding: string = ''",
              check_case, run_lower),
    TN_OP_ROW(TN_OP_MAKES_OUTPUTS, "StringUpper", "input: string", "output: string", "encoding: string = ''",
              check_case, run_upper),
    TN_OP_ROW(TN_OP_MAKES_OUTPUTS, "UnicodeDecode", "input: string", "row_splits: Tsplits, char_values: int32",
              DECODING ", " SPLITS, check_decode, run_decode),
    TN_OP_ROW(TN_OP_MAKES_OUTPUTS, "UnicodeDecodeWithOffsets", "input: string",
              "row_splits: Tsplits, char_values: int32, char_to_byte_starts: int64", DECODING ", " SPLITS, check_decode,
              run_decode),
    TN_OP_ROW(TN_OP_MAKES_OUTPUTS, "UnicodeTranscode", "input: string", "output: string", DECODING ", " ENCODING,
              check_transcode, run_transcode),
    TN_OP_ROW(TN_OP_MAKES_OUTPUTS, "UnicodeEncode", "input_values: int32, input_splits: Tsplits", "output: string",
              ERRORS ", " ENCODING ", " SPLITS, check_encode, run_encode),
    TN_OP_ROW(0, "UnicodeScript", "input: int32", "output: int32", NULL, tn_check_like_input, run_script),
};

tn_status register_unicode_ops(tn_scope *s) { return tn_pack_register(s, ops, TN_COUNT_OF(ops)); }
