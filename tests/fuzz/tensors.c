/* NPY, CSV and literals: whatever is read fits its spec, and reads back the same after it is written. */
#include "tests/fuzz/fuzz.h"
#include <string.h>

enum { MOST_PRINTED = 256 };

typedef tn_tensor *text_reader(tn_scope *s, const void *bytes, size_t length, const tn_tensor *spec);

static void print_and_read_back(tn_scope *s, const tn_tensor *tensor) {
  touch_tensor(tensor);
  const char *text = tn_tensor_format(s, tensor, 6);
  if (went_well(s, text)) touch_text(text);
  if (!tn_tensor_count(tensor) || tn_tensor_count(tensor) > MOST_PRINTED) return;
  text = tn_tensor_format(s, tensor, 0);
  if (!went_well(s, text)) return;
  for (const char *at = text; *at; at++) require((uint8_t)*at >= ' ' || *at == '\n', "a control character is printed");
  const tn_tensor *again = tn_literal_parse(s, text, strlen(text), tensor);
  require(again ? tensors_agree(again, tensor) : met_limit(s), "%s does not read back: %s", text, tn_error_message(s));
}

void fuzz_npy(tn_scope *s, const uint8_t *bytes, size_t length) {
  const tn_tensor *tensor = tn_npy_parse(s, bytes, length);
  if (!went_well(s, tensor)) return;
  print_and_read_back(s, tensor);
  if (!went_well(s, tn_npy_save(s, tensor, fuzz_path("tensor.npy")) == TN_OK)) return;
  const tn_tensor *again = tn_npy_load(s, fuzz_path("tensor.npy"));
  require(again ? tensors_agree(again, tensor) : met_limit(s), "it does not load again: %s", tn_error_message(s));
}

/* Reads the text with no spec, and with a few that follow from its bytes. */
static void read_text(tn_scope *s, text_reader *read, const uint8_t *bytes, size_t length) {
  const tn_tensor *tensor = read(s, bytes, length, NULL);
  if (went_well(s, tensor)) print_and_read_back(s, tensor);
  dice d = dice_from(bytes, length);
  for (int i = 0; i < 3; i++) {
    int64_t dims[4];
    for (int j = 0; j < 4; j++) {
      if (one_in(&d, 16))
        dims[j] = INT32_MAX;
      else
        dims[j] = roll_between(&d, -1, one_in(&d, 2) ? 1 : 4);
    }
    tn_dtype dtype = roll_dtype(&d);
    const tn_tensor *spec = tn_tensor_spec(s, dtype, (tn_shape){(int)roll_between(&d, -1, 4), dims}, NULL);
    tensor = spec ? read(s, bytes, length, spec) : NULL;
    if (!went_well(s, tensor)) continue;
    require(tn_tensor_dtype(tensor) == dtype, "the type is not the spec's");
    print_and_read_back(s, tensor);
  }
}

static void read_columns(tn_scope *s, const uint8_t *bytes, size_t length) {
  tn_tensor *columns[2], *numbers = tn_tensor_spec(s, TN_FLOAT32, TN_ANY_SHAPE, "x");
  tn_tensor *strings = tn_tensor_spec(s, TN_STRING, TN_ANY_SHAPE, "y");
  fuzz_write("table.csv", bytes, length);
  if (!went_well(s, tn_csv_load_columns(s, fuzz_path("table.csv"), TN_LIST(numbers, strings), columns) == TN_OK))
    return;
  if (!columns[0] || !columns[1]) return;
  require(tn_tensor_count(columns[0]) == tn_tensor_count(columns[1]), "the columns differ in length");
  print_and_read_back(s, columns[1]);
}

void fuzz_csv(tn_scope *s, const uint8_t *bytes, size_t length) {
  read_columns(s, bytes, length);
  read_text(s, tn_csv_parse, bytes, length);
}
void fuzz_literal(tn_scope *s, const uint8_t *bytes, size_t length) { read_text(s, tn_literal_parse, bytes, length); }
