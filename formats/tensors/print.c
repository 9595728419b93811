/* Tensors as text for people. */
#include "formats/escape.h"
#include "formats/tensors/element.h"

#include "executor/tensor/half.h"
#include <math.h>
#include <tenon/io.h>

enum { SHOWN_STRING_BYTES = 200, EDGE_ITEMS = 3 };

typedef struct printer {
  tn_text text;
  const tn_tensor *tensor;
  size_t string_limit;
  int64_t head[TN_MAX_RANK], tail[TN_MAX_RANK]; /* how many items are shown at each end of a dimension */
} printer;

static double rounded_to(tn_dtype dtype, double value) {
  switch (dtype) {
  case TN_FLOAT16: return tn_float16_to_float(tn_float_to_float16((float)value));
  case TN_BFLOAT16: return tn_bfloat16_to_float(tn_float_to_bfloat16((float)value));
  case TN_FLOAT32: return (float)value;
  default: return value;
  }
}

TN_PRINTF(3) static void format_number(const tn_context *context, char buffer[32], const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  tn_vformat(context, buffer, 32, format, arguments);
  va_end(arguments);
}

static int sure_digits(tn_dtype dtype) {
  if (dtype == TN_FLOAT64) return 15;
  return dtype == TN_FLOAT32 ? 6 : 2;
}

/* With the fewest digits that read back as the same value. */
static void print_float(tn_text *text, tn_dtype dtype, double value) {
  char buffer[32] = "nan", *end;
  if (value == trunc(value) && fabs(value) < 1e7) {
    format_number(text->context, buffer, "%.0f", value);
  } else if (!isnan(value)) {
    for (int digits = sure_digits(dtype); digits <= 17; digits++) {
      format_number(text->context, buffer, "%.*g", digits, value);
      if (rounded_to(dtype, tn_parse_double(text->context, buffer, &end)) == value) break;
    }
  }
  tn_text_append(text, buffer, strlen(buffer));
}

static void print_complex(tn_text *text, tn_dtype part, double real, double imaginary) {
  print_float(text, part, real);
  if (isnan(imaginary) || !signbit(imaginary)) tn_text_append(text, "+", 1);
  print_float(text, part, imaginary);
  tn_text_append(text, "j", 1);
}

static void print_element(printer *out, size_t index) {
  const tn_tensor *tensor = out->tensor;
  const float *floats = tensor->data;
  const double *doubles = tensor->data;
  tn_text *text = &out->text;
  switch (tensor->dtype) {
  case TN_STRING:
    if (tn_text_quote(text, TN_ESCAPE_LITERAL, ((const tn_string *)tensor->data)[index], out->string_limit))
      tn_text_append(text, "...", 3);
    break;
  case TN_BOOL: tn_text_printf(text, "%s", ((const uint8_t *)tensor->data)[index] ? "true" : "false"); break;
  case TN_UINT64: tn_text_printf(text, "%llu", (unsigned long long)((const uint64_t *)tensor->data)[index]); break;
  case TN_COMPLEX64: print_complex(text, TN_FLOAT32, floats[2 * index], floats[2 * index + 1]); break;
  case TN_COMPLEX128: print_complex(text, TN_FLOAT64, doubles[2 * index], doubles[2 * index + 1]); break;
  case TN_RESOURCE:
  case TN_VARIANT: tn_text_printf(text, "<%s>", tn_dtype_name(tensor->dtype)); break;
  default:
    if (tn_dtype_in(tensor->dtype, TN_FLOATS))
      print_float(text, tensor->dtype, tn_tensor_number(tensor, index));
    else
      tn_text_printf(text, "%lld", (long long)tn_tensor_integer(tensor, index));
  }
}

/* Recurses over the rank alone. */
static void print_items(printer *out, int axis, size_t position) {
  tn_shape shape = out->tensor->shape;
  if (axis == shape.rank) {
    print_element(out, position);
    return;
  }
  int64_t length = shape.dims[axis], resume = length - out->tail[axis];
  tn_text_append(&out->text, "[", 1);
  for (int64_t i = 0; i < length && !out->text.failed; i++) {
    if (i > 0 && axis == shape.rank - 1) tn_text_append(&out->text, ", ", 2);
    if (i > 0 && axis < shape.rank - 1) tn_text_printf(&out->text, ",\n%*s", axis + 1, "");
    if (i == out->head[axis] && i < resume) {
      tn_text_append(&out->text, "...", 3);
      i = resume - 1;
    } else {
      print_items(out, axis + 1, position * (size_t)length + (size_t)i);
    }
  }
  tn_text_append(&out->text, "]", 1);
}

/* Shares the elements that may be shown among the dimensions, innermost first. */
static void choose_shown(printer *out, size_t max_elements) {
  tn_shape shape = out->tensor->shape;
  bool is_whole = max_elements == 0 || out->tensor->count <= max_elements;
  size_t room = max_elements;
  for (int axis = shape.rank - 1; axis >= 0; axis--) {
    int64_t shown = is_whole ? shape.dims[axis] : TN_MIN(shape.dims[axis], (int64_t)TN_MIN(room, 2 * EDGE_ITEMS));
    out->tail[axis] = shown / 2;
    out->head[axis] = shown - shown / 2;
    room /= (size_t)shown;
  }
}

const char *tn_tensor_format(tn_scope *s, const tn_tensor *tensor, size_t max_elements) {
  if (!s || !tensor) {
    tn_fail_null(s, "the tensor to format");
    return NULL;
  }
  if (!tensor->data) {
    tn_fail(s, TN_INVALID_ARGUMENT, "a tensor without data has no values to format");
    return NULL;
  }
  printer out = {.text.context = s->context, .tensor = tensor};
  out.string_limit = max_elements ? SHOWN_STRING_BYTES : SIZE_MAX;
  if (tensor->count == 0) return "[]";
  choose_shown(&out, max_elements);
  print_items(&out, 0, 0);
  tn_tensor *kept = tn_text_status(s, &out.text) == TN_OK ? tn_tensor_string(s, tn_text_string(&out.text)) : NULL;
  tn_text_free(&out.text);
  return kept ? ((const tn_string *)kept->data)->bytes : NULL;
}
