/* From tensors to text, and to the log. */
#include "ops/strings/strings.h"
#include <float.h>
#include <stdio.h>
#include <stdlib.h>

/* Part 0 of a real element; part 0 or 1 of a complex one. */
static double part_of(const tn_tensor *tensor, size_t at, size_t part) {
  if (tensor->dtype == TN_COMPLEX64) return ((const float *)tensor->data)[2 * at + part];
  if (tensor->dtype == TN_COMPLEX128) return ((const double *)tensor->data)[2 * at + part];
  return tn_tensor_number(tensor, at);
}

static tn_status add_text(tn_call *call, tn_blob *blob, const char *text) {
  return tn_blob_append(call, blob, text, strlen(text));
}

/* AsString */

enum { WIDEST = 1 << 20, FORMAT_SIZE = 64 };

static const char *conversion_for(const tn_call *call, tn_dtype dtype) {
  if (dtype == TN_STRING) return "s";
  if (tn_dtype_in(dtype, TN_SIGNED)) return PRId64;
  if (tn_dtype_in(dtype, TN_UNSIGNED)) return PRIu64;
  if (tn_call_bool(call, "shortest")) return "g";
  return tn_call_bool(call, "scientific") ? "e" : "f";
}

/* The params are a format for printf, made of checked parts alone. */
static tn_status check_as_string(tn_call *call) {
  tn_dtype dtype = call->inputs[0]->dtype;
  int64_t width = tn_call_int(call, "width"), precision = tn_call_int(call, "precision");
  int styles = tn_call_bool(call, "scientific") + tn_call_bool(call, "shortest");
  tn_string fill = tn_call_string(call, "fill");
  TN_REQUIRE(call, tn_dtype_in(dtype, TN_FLOATS | TN_COMPLEXES) || (!styles && precision < 0),
             "precision, scientific and shortest are not for %s", tn_dtype_name(dtype));
  TN_REQUIRE(call, styles < 2, "scientific and shortest exclude each other");
  TN_REQUIRE(call, !fill.length || (fill.length == 1 && *fill.bytes && strchr(" +-0#", *fill.bytes)),
             "the fill '%.*s' is not one of ' ', '+', '-', '0' and '#'", TN_EXCERPT(fill));
  TN_REQUIRE(call, width <= WIDEST && precision <= WIDEST, "the width or the precision is past %d", WIDEST);
  char *format = tn_call_params(call, FORMAT_SIZE), one[FORMAT_SIZE / 2 - 2];
  if (!format) return tn_call_status(call);
  int length = snprintf(one, sizeof one, "%%%.*s", TN_EXCERPT(fill));
  if (width > 0) length += snprintf(one + length, sizeof one - (size_t)length, "%d", (int)width);
  if (precision >= 0) length += snprintf(one + length, sizeof one - (size_t)length, ".%d", (int)precision);
  snprintf(one + length, sizeof one - (size_t)length, "%s", conversion_for(call, dtype));
  if (tn_dtype_in(dtype, TN_COMPLEXES))
    snprintf(format, FORMAT_SIZE, "(%s,%s)", one, one);
  else
    snprintf(format, FORMAT_SIZE, "%s", one);
  if (dtype == TN_STRING && width <= 0 && tn_shape_is_known(call->inputs[0]->shape))
    return tn_call_forward(call, 0, 0, call->inputs[0]->shape);
  return tn_check_like_input(call);
}

static tn_status add_formatted(tn_call *call, tn_blob *text, const tn_tensor *x, size_t at) {
  const char *format = call->params;
  if (x->dtype == TN_BOOL) return add_text(call, text, tn_tensor_integer(x, at) ? "true" : "false");
  if (x->dtype == TN_STRING) return tn_blob_printf(call, text, format, ((const tn_string *)x->data)[at].bytes);
  if (tn_dtype_in(x->dtype, TN_INTEGERS)) return tn_blob_printf(call, text, format, tn_index_at(x, at));
  return tn_blob_printf(call, text, format, part_of(x, at, 0), part_of(x, at, 1));
}

static tn_status run_as_string(tn_call *call) {
  const tn_tensor *x = call->inputs[0];
  tn_strings texts = {0};
  for (size_t i = 0; i < x->count; i++) {
    TN_TRY(add_formatted(call, &texts.text, x, i));
    TN_TRY(tn_strings_end(call, &texts));
  }
  return tn_give_strings(call, 0, x->shape, &texts);
}

/* Summaries, as tf.print writes them */

typedef struct summary {
  tn_call *call;
  tn_blob *text;
  const tn_tensor *tensor;
  int64_t edge; /* the entries shown at each end of an axis */
} summary;

/* With the digits that the type always keeps, or with all that it needs if those do not read back. */
static tn_status add_real(const summary *m, double value, bool is_double) {
  size_t start = m->text->length;
  TN_TRY(tn_blob_printf(m->call, m->text, "%.*g", is_double ? DBL_DIG : FLT_DIG, value));
  double again = tn_parse_double(m->call->scope->context, m->text->bytes + start, NULL);
  if ((is_double ? again : (float)again) == value) return TN_OK;
  m->text->length = start;
  return tn_blob_printf(m->call, m->text, "%.*g", is_double ? DBL_DECIMAL_DIG : FLT_DECIMAL_DIG, value);
}

static tn_status add_quoted(const summary *m, tn_string string) {
  static const char special[] = "\n\r\t\"'\\", letters[] = "nrt\"'\\";
  TN_TRY(add_text(m->call, m->text, "\""));
  for (size_t i = 0; i < string.length; i++) {
    unsigned char c = (unsigned char)string.bytes[i];
    const char *found = c ? strchr(special, c) : NULL;
    if (found)
      TN_TRY(tn_blob_printf(m->call, m->text, "\\%c", letters[found - special]));
    else
      TN_TRY(tn_blob_printf(m->call, m->text, c < ' ' || c == 0x7f ? "\\%03o" : "%c", c));
  }
  return add_text(m->call, m->text, "\"");
}

static tn_status add_element(const summary *m, size_t at) {
  const tn_tensor *x = m->tensor;
  if (x->dtype == TN_STRING) return add_quoted(m, ((const tn_string *)x->data)[at]);
  if (tn_dtype_in(x->dtype, TN_FLOATS)) return add_real(m, tn_tensor_number(x, at), x->dtype == TN_FLOAT64);
  if (tn_dtype_in(x->dtype, TN_COMPLEXES | TN_OPAQUES)) return add_text(m->call, m->text, "?");
  return tn_blob_printf(m->call, m->text, x->dtype == TN_UINT64 ? "%" PRIu64 : "%" PRId64, tn_tensor_integer(x, at));
}

static tn_status add_gap(const summary *m, int axis) {
  int breaks = m->tensor->shape.rank - axis - 1;
  for (int i = 0; i < breaks; i++) TN_TRY(add_text(m->call, m->text, "\n"));
  return tn_blob_printf(m->call, m->text, "%*s", breaks ? axis + 1 : 1, "");
}

static tn_status add_axis(const summary *m, int axis, int64_t first) {
  tn_shape shape = m->tensor->shape;
  if (axis == shape.rank) return add_element(m, (size_t)first);
  TN_TRY(tn_call_poll(m->call));
  TN_TRY(add_text(m->call, m->text, "["));
  int64_t count = shape.dims[axis], stride = tn_dims_product(shape, axis + 1, shape.rank);
  for (int64_t i = 0; i < count; i++) {
    bool is_left_out = i == m->edge && count - i > m->edge;
    if (i || is_left_out) TN_TRY(add_gap(m, axis));
    TN_TRY(is_left_out ? add_text(m->call, m->text, "...") : add_axis(m, axis + 1, first + i * stride));
    if (is_left_out) i = count - m->edge - 1;
  }
  return add_text(m->call, m->text, "]");
}

static tn_status add_summary(tn_call *call, tn_blob *text, const tn_tensor *tensor) {
  int64_t asked = tn_call_int(call, "summarize"), count = (int64_t)tensor->count;
  summary m = {call, text, tensor, asked < 0 ? count : TN_MIN(asked, count)};
  return tensor->shape.rank || m.edge ? add_axis(&m, 0, 0) : add_text(call, text, "...");
}

/* Takes the text before the next placeholder, and the placeholder, off `rest`. False if there is none. */
static bool take_literal(tn_string *rest, tn_string placeholder, tn_string *literal) {
  const char *found = rest->length ? memmem(rest->bytes, rest->length, placeholder.bytes, placeholder.length) : NULL;
  if (!found) return false;
  *literal = (tn_string){(size_t)(found - rest->bytes), rest->bytes};
  *rest = (tn_string){rest->length - literal->length - placeholder.length, found + placeholder.length};
  return true;
}

static tn_status check_format(tn_call *call) {
  tn_string rest = tn_call_string(call, "template"), placeholder = tn_call_string(call, "placeholder"), literal;
  TN_REQUIRE(call, placeholder.length, "the placeholder is empty");
  size_t count = 0;
  while (take_literal(&rest, placeholder, &literal)) count++;
  TN_REQUIRE(call, count == call->input_count, "the template has %zu placeholders, but there are %zu inputs", count,
             call->input_count);
  return tn_check_scalars(call);
}

static tn_status run_format(tn_call *call) {
  tn_string rest = tn_call_string(call, "template"), placeholder = tn_call_string(call, "placeholder"), literal;
  tn_strings result = {0};
  for (size_t i = 0; take_literal(&rest, placeholder, &literal); i++) {
    TN_TRY(tn_blob_append(call, &result.text, literal.bytes, literal.length));
    TN_TRY(add_summary(call, &result.text, call->inputs[i]));
  }
  TN_TRY(tn_strings_add(call, &result, rest.bytes, rest.length));
  return tn_give_strings(call, 0, TN_SCALAR, &result);
}

/* Printing goes to the log hook, whatever stream or file the node names. */

static void log_text(tn_call *call, const char *bytes, size_t length) {
  tn_warn(call->scope, "%.*s", (int)TN_MIN(length, (size_t)INT32_MAX), length ? bytes : "");
}

static tn_status check_print_v2(tn_call *call) { return tn_require_rank(call, 0, 0); }

static tn_status run_print_v2(tn_call *call) {
  const tn_string *text = call->inputs[0]->data;
  log_text(call, text->bytes, text->length);
  return TN_OK;
}

/* The params point to the count of runs, which first_n bounds. */
static tn_status check_print(tn_call *call) {
  _Atomic int64_t **runs = tn_call_params(call, sizeof *runs);
  if (!runs || !(*runs = tn_call_memory(call, 1, sizeof **runs))) return tn_call_status(call);
  atomic_init(*runs, 0);
  return tn_call_set_like(call, 0, call->inputs[0]);
}

static tn_status run_print(tn_call *call) {
  _Atomic int64_t **runs = call->params;
  int64_t most = tn_call_int(call, "first_n");
  if (most < 0 || atomic_fetch_add(*runs, 1) < most) {
    tn_string message = tn_call_string(call, "message");
    tn_blob text = {0};
    TN_TRY(tn_blob_append(call, &text, message.bytes, message.length));
    for (size_t i = 1; i < call->input_count; i++) {
      bool is_scalar = call->inputs[i]->shape.rank == 0;
      if (is_scalar) TN_TRY(add_text(call, &text, "["));
      TN_TRY(add_summary(call, &text, call->inputs[i]));
      if (is_scalar) TN_TRY(add_text(call, &text, "]"));
    }
    log_text(call, text.bytes, text.length);
  }
  return tn_call_set_output(call, 0, call->inputs[0]);
}

enum { PRINTS = TN_OP_STATEFUL | TN_OP_EFFECT_ON_INPUTS | TN_OP_MAKES_OUTPUTS };

static const tn_op_def ops[] = {
    TN_OP_ROW(TN_OP_MAKES_OUTPUTS, "AsString", "input: T", "output: string",
              "T: {numbers, bool, string}, precision: int = -1, scientific: bool = false, shortest: bool = false, "
              "width: int = -1, fill: string = ''",
              check_as_string, run_as_string),
    TN_OP_ROW(TN_OP_MAKES_OUTPUTS, "StringFormat", "inputs: T", "output: string",
              "T: list(type), template: string = '%s', placeholder: string = '%s', summarize: int = 3", check_format,
              run_format),
    TN_OP_ROW(PRINTS, "Print", "input: T, data: U", "output: T",
              "T: type, U: list(type), message: string = '', first_n: int = -1, summarize: int = 3", check_print,
              run_print),
    TN_OP_ROW(PRINTS, "PrintV2", "input: string", NULL, "output_stream: string = 'stderr', end: string = '\n'",
              check_print_v2, run_print_v2),
};

tn_status tn_register_string_format_ops(tn_scope *s) { return tn_op_register_all(s, ops, TN_COUNT_OF(ops)); }
