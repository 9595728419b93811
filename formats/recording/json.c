#include "formats/recording/json.h"
#include "executor/tensor/attr.h"
#include "formats/escape.h"
#include "formats/recording/health.h"
#include <inttypes.h>
#include <math.h>

enum { LONGEST_IN_MESSAGE = 80 };

static void put(tn_text *text, const char *literal) { tn_text_append(text, literal, strlen(literal)); }

void tn_json_string(tn_text *text, const char *bytes, size_t length) {
  tn_text_quote(text, TN_ESCAPE_JSON, (tn_string){length, bytes}, SIZE_MAX);
}

void tn_json_text(tn_text *text, const char *string) { tn_json_string(text, string, strlen(string)); }

/* With the fewest digits that read back as the same double, or float. */
static void put_real(tn_text *text, double value, bool is_float, bool is_bare) {
  if (!isfinite(value)) {
    const char *infinity = value < 0 ? "-inf" : "inf";
    tn_text_printf(text, is_bare ? "%s" : "\"%s\"", isnan(value) ? "nan" : infinity);
    return;
  }
  size_t start = text->length;
  for (int digits = is_float ? 6 : 15; digits <= 17 && !text->failed; digits++) {
    text->length = start;
    tn_text_printf(text, "%.*g", digits, value);
    double back = text->failed ? 0 : tn_parse_double(text->context, tn_text_string(text) + start, NULL);
    if (is_float ? (float)back == (float)value : back == value) break;
  }
}

void tn_json_element(tn_text *text, const tn_tensor *tensor, size_t element, bool for_message) {
  bool is_float = tn_part_dtype(tensor->dtype) != TN_FLOAT64;
  if (tensor->dtype == TN_STRING) {
    tn_string string = ((const tn_string *)tensor->data)[element];
    bool is_cut = tn_text_quote(text, TN_ESCAPE_JSON, string, for_message ? LONGEST_IN_MESSAGE : SIZE_MAX);
    if (is_cut) tn_text_printf(text, "... (%zu bytes)", string.length);
  } else if (tensor->dtype == TN_BOOL) {
    put(text, ((const uint8_t *)tensor->data)[element] ? "true" : "false");
  } else if (tensor->dtype == TN_UINT64) {
    tn_text_printf(text, "%" PRIu64, ((const uint64_t *)tensor->data)[element]);
  } else if (tn_dtype_in(tensor->dtype, TN_INTEGERS)) {
    tn_text_printf(text, "%" PRId64, tn_tensor_integer(tensor, element));
  } else if (tn_dtype_in(tensor->dtype, TN_COMPLEXES)) {
    put(text, "[");
    put_real(text, tn_part_at(tensor, 2 * element), is_float, for_message);
    put(text, ", ");
    put_real(text, tn_part_at(tensor, 2 * element + 1), is_float, for_message);
    put(text, "]");
  } else {
    put_real(text, tn_part_at(tensor, element), is_float, for_message);
  }
}

void tn_json_place(tn_text *text, tn_shape shape, size_t element) {
  size_t place[TN_MAX_RANK];
  for (int i = shape.rank; i-- > 0; element /= (size_t)shape.dims[i]) place[i] = element % (size_t)shape.dims[i];
  put(text, "[");
  for (int i = 0; i < shape.rank; i++) tn_text_printf(text, i ? ", %zu" : "%zu", place[i]);
  put(text, "]");
}

static void put_shape(tn_text *text, tn_shape shape) {
  put(text, shape.rank < 0 ? "null" : "[");
  for (int i = 0; i < shape.rank; i++) {
    if (i) put(text, ", ");
    if (shape.dims[i] < 0)
      put(text, "null");
    else
      tn_text_printf(text, "%" PRId64, shape.dims[i]);
  }
  if (shape.rank >= 0) put(text, "]");
}

/* Leaves the object open. */
static void put_type(tn_text *text, tn_dtype dtype, tn_shape shape) {
  if (dtype == TN_NO_DTYPE)
    put(text, "{\"dtype\": null, \"shape\": ");
  else
    tn_text_printf(text, "{\"dtype\": \"%s\", \"shape\": ", tn_dtype_name(dtype));
  put_shape(text, shape);
}

static void put_attr_value(tn_text *text, const tn_attr *attr, size_t i) {
  const void *values = tn_attr_values(attr);
  switch (attr->kind) {
  case TN_ATTR_INT: tn_text_printf(text, "%" PRId64, ((const int64_t *)values)[i]); break;
  case TN_ATTR_FLOAT: {
    double value = ((const double *)values)[i];
    put_real(text, value, (float)value == value, false);
    break;
  }
  case TN_ATTR_BOOL: put(text, ((const bool *)values)[i] ? "true" : "false"); break;
  case TN_ATTR_STRING: {
    tn_string string = ((const tn_string *)values)[i];
    tn_json_string(text, string.bytes, string.length);
    break;
  }
  case TN_ATTR_TYPE: tn_json_text(text, tn_dtype_name(((const tn_dtype *)values)[i])); break;
  case TN_ATTR_SHAPE: put_shape(text, ((const tn_shape *)values)[i]); break;
  default: {
    const tn_tensor *spec = ((tn_tensor *const *)values)[i];
    put_type(text, spec->dtype, spec->shape);
    put(text, "}");
  }
  }
}

static void put_attrs(tn_text *text, tn_attrs attrs) {
  put(text, ", \"attrs\": {");
  for (size_t i = 0; i < attrs.count; i++) {
    const tn_attr *attr = &attrs.items[i];
    if (i) put(text, ", ");
    tn_json_text(text, attr->name);
    put(text, attr->is_list ? ": [" : ": ");
    for (size_t j = 0; j < attr->count; j++) {
      if (j) put(text, ", ");
      put_attr_value(text, attr, j);
    }
    if (attr->is_list) put(text, "]");
  }
  put(text, "}");
}

static void put_health(tn_text *text, tn_dtype dtype, const tn_health *health) {
  const char *keys[] = {", \"health\": {\"min\": ", ", \"max\": ", ", \"mean\": "};
  const double reals[] = {health->minimum, health->maximum, health->mean};
  bool is_float = tn_dtype_in(dtype, TN_FLOATS | TN_COMPLEXES) && tn_part_dtype(dtype) != TN_FLOAT64;
  for (size_t i = 0; i < TN_COUNT_OF(keys); i++) {
    put(text, keys[i]);
    if (isnan(reals[i]))
      put(text, "null");
    else
      put_real(text, reals[i], is_float, false);
  }
  tn_text_printf(text, ", \"nan\": %" PRIu64 ", \"-inf\": %" PRIu64 ", \"inf\": %" PRIu64 ", \"zero\": %" PRIu64 "}",
                 health->nans, health->negative_infinities, health->positive_infinities, health->zeros);
}

static tn_status put_value(tn_scope *s, tn_text *text, tn_reader *reader, const tn_recorded_value *value,
                           size_t max_elements) {
  put_type(text, value->dtype, value->shape);
  if (value->maker_name) {
    tn_text_printf(text, ", \"from\": {\"index\": %" PRIu64 ", \"name\": ", value->maker);
    tn_json_text(text, value->maker_name);
    tn_text_printf(text, ", \"output\": %" PRIu64 "}", value->maker_output);
  }
  if (value->has_health) {
    tn_health health;
    TN_TRY(tn_reader_health(s, reader, value, &health));
    put_health(text, value->dtype, &health);
  }
  if (value->has_data && max_elements) {
    const tn_tensor *tensor = tn_reader_tensor(s, reader, value);
    if (!tensor) return tn_failure(s);
    if (tensor->count <= max_elements) {
      put(text, ", \"values\": [");
      for (size_t i = 0; i < tensor->count; i++) {
        if (i) put(text, ", ");
        tn_json_element(text, tensor, i, false);
      }
      put(text, "]");
    }
  }
  put(text, "}");
  return TN_OK;
}

static tn_status put_values(tn_scope *s, tn_text *text, tn_reader *reader, const char *key, size_t count,
                            const tn_recorded_value *const *values, size_t max_elements) {
  tn_text_printf(text, ", \"%s\": [", key);
  for (size_t i = 0; i < count; i++) {
    if (i) put(text, ", ");
    TN_TRY(put_value(s, text, reader, values[i], max_elements));
  }
  put(text, "]");
  return TN_OK;
}

tn_status tn_json_op(tn_scope *s, tn_text *text, tn_reader *reader, size_t max_elements) {
  const tn_recorded_op *op = &reader->op;
  tn_text_printf(text, "{\"index\": %" PRIu64 ", \"op_type\": ", op->index);
  tn_json_text(text, op->op_type);
  put(text, ", \"name\": ");
  tn_json_text(text, op->name);
  put(text, op->graph_name ? ", \"graph\": " : ", \"graph\": null");
  if (op->graph_name) {
    tn_json_text(text, op->graph_name);
    tn_text_printf(text, ", \"graph_version\": %" PRIu64, op->graph_version);
  }
  tn_text_printf(text, ", \"thread\": %" PRIu64 ", \"call\": %" PRIu64, op->thread, op->call);
  if (op->turn >= 0) tn_text_printf(text, ", \"turn\": %" PRId64, op->turn);
  put_attrs(text, op->attrs);
  TN_TRY(put_values(s, text, reader, "inputs", op->input_count, op->inputs, max_elements));
  TN_TRY(put_values(s, text, reader, "outputs", op->output_count, op->outputs, max_elements));
  if (reader->recording->info.has_times)
    tn_text_printf(text, ", \"start_ns\": %" PRIu64 ", \"duration_ns\": %" PRIu64, op->start, op->duration);
  if (op->status != TN_OK) {
    tn_text_printf(text, ", \"status\": \"%s\", \"error\": ", tn_status_name(op->status));
    tn_json_text(text, op->error);
  }
  put(text, "}");
  return tn_text_status(s, text);
}
