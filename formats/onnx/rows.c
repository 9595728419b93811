#include "formats/onnx/rows.h"

extern const tn_onnx_rows tn_onnx_elementwise_rows;
extern const tn_onnx_rows tn_onnx_shape_rows;
extern const tn_onnx_rows tn_onnx_index_rows;
extern const tn_onnx_rows tn_onnx_control_rows;
extern const tn_onnx_rows tn_onnx_window_rows;
extern const tn_onnx_rows tn_onnx_layer_rows;
extern const tn_onnx_rows tn_onnx_reduce_rows;
extern const tn_onnx_rows tn_onnx_sequence_rows;
extern const tn_onnx_rows tn_onnx_recurrent_rows;
extern const tn_onnx_rows tn_onnx_quantize_rows;
extern const tn_onnx_rows tn_onnx_image_rows;
extern const tn_onnx_rows tn_onnx_attention_rows;
extern const tn_onnx_rows tn_onnx_statistics_rows;
extern const tn_onnx_rows tn_onnx_signal_rows;
extern const tn_onnx_rows tn_onnx_string_rows;
extern const tn_onnx_rows tn_onnx_scatter_rows;
extern const tn_onnx_rows tn_onnx_random_rows;

static const tn_onnx_rows *const tables[] = {
    &tn_onnx_elementwise_rows, &tn_onnx_shape_rows,    &tn_onnx_index_rows,  &tn_onnx_control_rows,
    &tn_onnx_window_rows,      &tn_onnx_layer_rows,    &tn_onnx_reduce_rows, &tn_onnx_sequence_rows,
    &tn_onnx_recurrent_rows,   &tn_onnx_quantize_rows, &tn_onnx_image_rows,  &tn_onnx_attention_rows,
    &tn_onnx_statistics_rows,  &tn_onnx_signal_rows,   &tn_onnx_string_rows, &tn_onnx_scatter_rows,
    &tn_onnx_random_rows,
};

const tn_onnx_row *tn_onnx_row_at(size_t index) {
  for (size_t i = 0; i < TN_COUNT_OF(tables); index -= tables[i++]->count)
    if (index < tables[i]->count) return &tables[i]->items[index];
  return NULL;
}

static bool is_of_type(const tn_onnx_row *row, const char *domain, size_t length, const char *type) {
  if (!length) return *row->type == *type && !strcmp(row->type, type) && !strchr(type, '.');
  return !strncmp(row->type, domain, length) && row->type[length] == '.' && !strcmp(row->type + length + 1, type);
}

const tn_onnx_row *tn_onnx_find_row(const char *domain, const char *type, int opset) {
  const tn_onnx_row *best = NULL;
  size_t length = strlen(domain);
  for (size_t i = 0; i < TN_COUNT_OF(tables); i++)
    for (const tn_onnx_row *row = tables[i]->items; row < tables[i]->items + tables[i]->count; row++)
      if (is_of_type(row, domain, length, type) && row->since <= opset && (!best || row->since > best->since))
        best = row;
  return best;
}
