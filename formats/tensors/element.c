#include "formats/tensors/element.h"
#include "formats/escape.h"

#include "executor/tensor/half.h"
#include <math.h>

/* A real number as written: digits * 10^exponent, unless `dropped` says that further non-zero digits followed. */
typedef struct numeral {
  tn_string text;
  uint64_t digits;
  int64_t exponent;
  bool negative, dropped, is_plain_integer;
  double special; /* NaN or an infinity, else 0 */
} numeral;

typedef struct number {
  numeral real, imaginary;
  bool is_complex;
} number;

bool tn_word_is(tn_string word, const char *lower) {
  if (word.length != strlen(lower)) return false;
  for (size_t i = 0; i < word.length; i++) {
    char c = word.bytes[i];
    if ((c >= 'A' && c <= 'Z' ? c + ('a' - 'A') : c) != lower[i]) return false;
  }
  return true;
}

static const char *scan_special(const char *at, const char *end, numeral *result) {
  static const char *const names[] = {"infinity", "inf", "nan"};
  for (size_t i = 0; i < TN_COUNT_OF(names); i++) {
    size_t length = strlen(names[i]);
    if ((size_t)(end - at) < length || !tn_word_is((tn_string){length, at}, names[i])) continue;
    const float infinity = result->negative ? -INFINITY : INFINITY;
    result->special = names[i][0] == 'n' ? NAN : infinity;
    return at + length;
  }
  return NULL;
}

static const char *scan_exponent(const char *at, const char *end, numeral *result) {
  if (at == end || (*at != 'e' && *at != 'E')) return at;
  bool negative = ++at < end && *at == '-';
  if (at < end && (*at == '-' || *at == '+')) at++;
  if (at == end || !tn_is_digit(*at)) return NULL;
  int64_t exponent = 0;
  for (; at < end && tn_is_digit(*at); at++) exponent = TN_MIN(exponent * 10 + (*at - '0'), INT64_C(1) << 48);
  result->exponent += negative ? -exponent : exponent;
  result->is_plain_integer = false;
  return at;
}

/* Returns where the numeral ends, or NULL if none starts at `at`. */
static const char *scan_numeral(const char *at, const char *end, numeral *result) {
  *result = (numeral){.text.bytes = at, .negative = at < end && *at == '-'};
  if (at < end && (*at == '-' || *at == '+')) at++;
  if (at < end && !tn_is_digit(*at) && *at != '.') return scan_special(at, end, result);

  bool has_digit = false, has_point = false, is_full = false;
  for (; at < end && (tn_is_digit(*at) || (*at == '.' && !has_point)); at++) {
    uint64_t more;
    if (*at == '.') {
      has_point = true;
    } else if (!is_full && tn_size_multiply(result->digits, 10, &more) && tn_size_add(more, *at - '0', &more)) {
      has_digit = true;
      result->digits = more;
      result->exponent -= has_point;
    } else {
      is_full = true;
      result->dropped |= *at != '0';
      result->exponent += !has_point;
    }
  }
  result->is_plain_integer = !has_point;
  if (!has_digit || !(at = scan_exponent(at, end, result))) return NULL;
  result->text.length = (size_t)(at - result->text.bytes);
  return at;
}

static bool ends_imaginary(const char *at, const char *end) {
  return at && at + 1 == end && (*at == 'j' || *at == 'i');
}

/* Accepts 1.5, 2j, 1+2j and (1+2j). */
static bool scan_number(tn_string word, number *result) {
  if (word.length == 0) return false;
  const char *at = word.bytes, *end = at + word.length;
  bool in_brackets = *at == '(' && end[-1] == ')';
  if (in_brackets) {
    at++;
    end--;
  }
  result->imaginary = (numeral){0};
  if (!(at = scan_numeral(at, end, &result->real))) return false;
  result->is_complex = at != end;
  if (at == end) return !in_brackets; /* accountants write a negative number so */
  if (ends_imaginary(at, end)) {
    result->imaginary = result->real;
    result->real = (numeral){0};
    return true;
  }
  return (*at == '+' || *at == '-') && ends_imaginary(scan_numeral(at, end, &result->imaginary), end);
}

static tn_status numeral_value(tn_scope *s, const numeral *written, double *value) {
  static const double powers[] = {1e0,  1e1,  1e2,  1e3,  1e4,  1e5,  1e6,  1e7,  1e8,  1e9,  1e10, 1e11,
                                  1e12, 1e13, 1e14, 1e15, 1e16, 1e17, 1e18, 1e19, 1e20, 1e21, 1e22};
  if (written->special != 0) {
    *value = written->special;
    return TN_OK;
  }
  /* Both operands are exact here, so the one rounding is the right one. */
  if (written->digits <= UINT64_C(1) << 53 && written->exponent >= -22 && written->exponent <= 22) {
    double digits = written->negative ? -(double)written->digits : (double)written->digits;
    *value = written->exponent < 0 ? digits / powers[-written->exponent] : digits * powers[written->exponent];
    return TN_OK;
  }
  char buffer[64];
  size_t length = written->text.length;
  char *copy = length < sizeof buffer ? buffer : tn_allocate(s, length + 1, 1);
  if (!copy) return tn_failure(s);
  memcpy(copy, written->text.bytes, length);
  copy[length] = '\0';
  char *end;
  *value = tn_parse_double(s->context, copy, &end);
  if (copy != buffer) tn_free(s->context, copy);
  return TN_OK;
}

typedef enum wholeness { WHOLE, NOT_WHOLE, TOO_LARGE } wholeness;

static wholeness numeral_magnitude(const numeral *written, uint64_t *magnitude) {
  *magnitude = written->digits;
  if (written->special != 0) return NOT_WHOLE;
  if (written->dropped) return written->exponent > 0 ? TOO_LARGE : NOT_WHOLE;
  for (int64_t i = written->exponent; i > 0 && *magnitude; i--)
    if (!tn_size_multiply(*magnitude, 10, magnitude)) return TOO_LARGE;
  for (int64_t i = written->exponent; i < 0 && *magnitude; i++) {
    if (*magnitude % 10) return NOT_WHOLE;
    *magnitude /= 10;
  }
  return WHOLE;
}

tn_dtype tn_element_dtype(tn_string word) {
  number written;
  if (!scan_number(word, &written))
    return tn_word_is(word, "true") || tn_word_is(word, "false") ? TN_BOOL : TN_NO_DTYPE;
  if (written.is_complex) return TN_COMPLEX64;
  if (!written.real.is_plain_integer) return TN_FLOAT32;
  return written.real.digits <= (uint64_t)INT32_MAX + written.real.negative ? TN_INT32 : TN_INT64;
}

tn_dtype tn_element_wider(tn_dtype a, tn_dtype b) {
  static const uint8_t order[TN_DTYPE_LIMIT] = {
      [TN_BOOL] = 1, [TN_INT32] = 2, [TN_INT64] = 3, [TN_FLOAT32] = 4, [TN_COMPLEX64] = 5, [TN_STRING] = 6};
  return order[a] > order[b] ? a : b;
}

static tn_status store_integer(tn_scope *s, tn_tensor *tensor, size_t index, tn_string word, const numeral *written) {
  const char *type = tn_dtype_name(tensor->dtype);
  size_t size = tn_dtype_sizes[tensor->dtype];
  bool is_signed = tn_dtype_in(tensor->dtype, TN_SIGNED);
  uint64_t most = tensor->dtype == TN_BOOL ? 1 : UINT64_MAX >> (64 - 8 * size + is_signed);
  uint64_t least = is_signed ? most + 1 : 0, magnitude;
  wholeness kind = numeral_magnitude(written, &magnitude);
  if (kind == NOT_WHOLE) return tn_fail_word(s, word, "does not fit %s: it is not a whole number", type);
  if (kind == TOO_LARGE || magnitude > (written->negative ? least : most))
    return tn_fail_word(s, word, "does not fit %s, which holds %s%llu to %llu", type, is_signed ? "-" : "",
                        (unsigned long long)least, (unsigned long long)most);
  uint64_t bits = written->negative ? 0 - magnitude : magnitude;
  switch (size) {
  case 1: ((uint8_t *)tensor->data)[index] = (uint8_t)bits; break;
  case 2: ((uint16_t *)tensor->data)[index] = (uint16_t)bits; break;
  case 4: ((uint32_t *)tensor->data)[index] = (uint32_t)bits; break;
  default: ((uint64_t *)tensor->data)[index] = bits;
  }
  return TN_OK;
}

/* `index` counts the two parts of a complex number apart. */
static tn_status store_float(tn_scope *s, tn_tensor *tensor, size_t index, tn_string word, const numeral *written) {
  double value = 0;
  TN_TRY(numeral_value(s, written, &value));
  switch (tensor->dtype) {
  case TN_FLOAT16: value = tn_float16_to_float(((uint16_t *)tensor->data)[index] = tn_float_to_float16(value)); break;
  case TN_BFLOAT16:
    value = tn_bfloat16_to_float(((uint16_t *)tensor->data)[index] = tn_float_to_bfloat16(value));
    break;
  case TN_FLOAT32:
  case TN_COMPLEX64: value = ((float *)tensor->data)[index] = (float)value; break;
  default: ((double *)tensor->data)[index] = value;
  }
  if (isinf(value) && written->special == 0)
    return tn_fail_word(s, word, "is too large for %s", tn_dtype_name(tensor->dtype));
  return TN_OK;
}

tn_status tn_element_store(tn_scope *s, tn_tensor *tensor, size_t index, tn_string word) {
  number written;
  if (!scan_number(word, &written)) {
    bool is_bool = tn_element_dtype(word) == TN_BOOL;
    if (tensor->dtype != TN_BOOL) return tn_fail_word(s, word, "is not a number");
    if (!is_bool) return tn_fail_word(s, word, "is not true, false, 0 or 1");
    ((uint8_t *)tensor->data)[index] = tn_word_is(word, "true");
    return TN_OK;
  }
  if (tn_dtype_in(tensor->dtype, TN_COMPLEXES)) {
    TN_TRY(store_float(s, tensor, 2 * index, word, &written.real));
    return store_float(s, tensor, 2 * index + 1, word, &written.imaginary);
  }
  if (written.is_complex) return tn_fail_word(s, word, "does not fit %s: it is complex", tn_dtype_name(tensor->dtype));
  if (tn_dtype_in(tensor->dtype, TN_FLOATS)) return store_float(s, tensor, index, word, &written.real);
  return store_integer(s, tensor, index, word, &written.real);
}

tn_tensor *tn_element_finish(tn_scope *s, tn_tensor *tensor, tn_status status) {
  if (tensor && status == TN_OK && tn_tensor_seal(s, tensor) == TN_OK) return tn_scope_adopt(s, tensor);
  tn_release(tensor);
  return NULL;
}

tn_status tn_fail_word(tn_scope *s, tn_string word, const char *format, ...) {
  tn_text text = {.context = s->context};
  if (tn_text_quote(&text, TN_ESCAPE_LITERAL, word, 40)) tn_text_append(&text, "...", 3);
  tn_text_append(&text, " ", 1);
  va_list arguments;
  va_start(arguments, format);
  tn_text_vprintf(&text, format, arguments);
  va_end(arguments);
  if (tn_text_status(s, &text) == TN_OK) tn_fail(s, TN_INVALID_ARGUMENT, "%s", tn_text_string(&text));
  tn_text_free(&text);
  return tn_failure(s);
}
