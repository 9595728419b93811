/* Examples and SequenceExamples: the sparse and the ragged form of a feature agree, and a sequence's context is what an
 * Example of the same bytes has. */
#include "tests/fuzz/fuzz.h"
#include <tenon/kit.h>

enum { FEATURES = 3 };

static const tn_dtype types[FEATURES] = {TN_INT64, TN_FLOAT32, TN_STRING};
static const tn_dtype split_types[FEATURES] = {TN_INT64, TN_INT32, TN_INT64};

static tn_tensor *keys_of(tn_scope *s, const char *letters, int64_t count) {
  return tn_tensor_copy(s, TN_STRING, TN_SHAPE(count), (tn_string[]){{1, letters}, {1, letters + 1}, {1, letters + 2}});
}

static tn_attr type_list(const char *name, const tn_dtype *items) {
  return tn_attr_list(name, TN_ATTR_TYPE, FEATURES, items);
}

static bool parse(tn_scope *s, const char *op, tn_list inputs, tn_attrs attrs, size_t count, tn_tensor **outputs) {
  if (!went_well(s, tn_op_call(s, op, inputs, attrs, count, outputs) == TN_OK)) return false;
  for (size_t i = 0; i < count; i++) touch_tensor(outputs[i]);
  return true;
}

void fuzz_example(tn_scope *s, const uint8_t *bytes, size_t length) {
  tn_string both[] = {{length, (const char *)bytes}, {0, ""}};
  tn_tensor *batch = tn_tensor_copy(s, TN_STRING, TN_SHAPE(2), both), *none = keys_of(s, "avs", 0);
  tn_tensor *keys = keys_of(s, "avs", FEATURES), *lists = keys_of(s, "dft", FEATURES);
  tn_tensor *example[5 * FEATURES + 1], *sequence[8 * FEATURES + 2];
  bool is_example = parse(
      s, "ParseExampleV2", TN_LIST(batch, none, keys, keys_of(s, "avs", 1), keys, tn_tensor_scalar(s, TN_INT64, 0)),
      TN_ATTRS(tn_attr_int("num_sparse", FEATURES), type_list("sparse_types", types),
               type_list("ragged_value_types", types), type_list("ragged_split_types", split_types),
               tn_attr_list("dense_shapes", TN_ATTR_SHAPE, 1, (tn_shape[]){TN_SHAPE(TN_UNKNOWN, 2)})),
      TN_COUNT_OF(example), example);
  bool is_sequence = parse(
      s, "ParseSequenceExampleV2",
      TN_LIST(batch, none, none, none, keys, lists, keys_of(s, "dft", 1), lists, tn_tensor_scalar(s, TN_BOOL, 1)),
      TN_ATTRS(type_list("context_ragged_value_types", types), type_list("context_ragged_split_types", split_types),
               tn_attr_int("Nfeature_list_sparse", FEATURES), type_list("feature_list_sparse_types", types),
               tn_attr_int("Nfeature_list_dense", 1), tn_attr_list("feature_list_dense_types", TN_ATTR_TYPE, 1, types),
               tn_attr_list("feature_list_dense_shapes", TN_ATTR_SHAPE, 1, (tn_shape[]){TN_SHAPE(2)}),
               type_list("feature_list_ragged_value_types", types),
               type_list("feature_list_ragged_split_types", split_types)),
      TN_COUNT_OF(sequence), sequence);
  for (size_t i = 0; i < FEATURES; i++) {
    require(!is_example || tensors_agree(example[FEATURES + i], example[3 * FEATURES + 1 + i]), "the forms differ");
    require(!is_sequence || tensors_agree(sequence[3 * FEATURES + i], sequence[5 * FEATURES + 2 + i]),
            "the forms of a list differ");
    require(!is_example || !is_sequence || tensors_agree(example[FEATURES + i], sequence[i]), "the context differs");
  }
}
