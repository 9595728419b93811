#include "tests/support/literals.h"

TENON_SUITE(examples);

/* The Example has a = [1, 2], v = [1.0, 2.0, 3.0] and s = ["x", "y"]. The sequence has that as its context, and the
 * lists d = [[1, 2], [3, 4]] and t = [[], ["p", "q"]]. */
static tn_tensor *serialized(const char *name, bool with_empty_one) {
  char path[64] = "tests/fuzz/corpus/example/";
  tn_string both[] = {read_file(strcat(path, name)), {0, ""}};
  return tn_tensor_copy(s, TN_STRING, with_empty_one ? TN_SHAPE(2) : TN_SCALAR, both);
}

static tn_tensor *none(tn_dtype dtype) { return tn_tensor_copy(s, dtype, TN_SHAPE(0), &(tn_string){0}); }

#define KEY_LIST(name, key) tn_attr_list(name, TN_ATTR_STRING, 1, (tn_string[]){{1, key}})
#define PAIR_SHAPE(name) tn_attr_list(name, TN_ATTR_SHAPE, 1, (tn_shape[]){TN_SHAPE(2)})
#define SPARSE_S_DENSE_A TYPE_LIST("sparse_types", TN_STRING), PAIR_SHAPE("dense_shapes")

SweptTest(examples, dense_sparse_and_ragged) {
  tn_tensor *batch = serialized("example", true);
  GIVES("ParseExample", TN_LIST(batch, none(TN_STRING), TEXTS("'s'"), TEXTS("'a'"), INT64S("[8, 9]")),
        TN_ATTRS(SPARSE_S_DENSE_A, tn_attr_int("Nsparse", 1), tn_attr_int("Ndense", 1), TYPE_LIST("Tdense", TN_INT64)),
        INT64S("[[0, 0], [0, 1]]"), TEXTS("['x', 'y']"), INT64S("[2, 2]"), INT64S("[[1, 2], [8, 9]]"));
  GIVES("ParseExampleV2",
        TN_LIST(batch, none(TN_STRING), none(TN_STRING), TEXTS("['v']"), TEXTS("['a']"), FLOAT32S("-1")),
        TN_ATTRS(tn_attr_int("num_sparse", 0), NO_TYPES("sparse_types"), TYPE_LIST("ragged_value_types", TN_INT64),
                 TYPE_LIST("ragged_split_types", TN_INT32),
                 tn_attr_list("dense_shapes", TN_ATTR_SHAPE, 1, (tn_shape[]){TN_SHAPE(TN_UNKNOWN)})),
        FLOAT32S("[[1, 2, 3], [-1, -1, -1]]"), INT64S("[1, 2]"), INT32S("[0, 2, 2]"));
  GIVES("ParseSingleExample", TN_LIST(serialized("example", false), none(TN_INT64)),
        TN_ATTRS(SPARSE_S_DENSE_A, tn_attr_int("num_sparse", 1), KEY_LIST("sparse_keys", "s"),
                 KEY_LIST("dense_keys", "a")),
        INT64S("[[0], [1]]"), TEXTS("['x', 'y']"), INT64S("[2]"), INT64S("[1, 2]"));
  return TN_OK;
}

#define DENSE_LIST_D                                                                                                   \
  tn_attr_int("Nfeature_list_dense", 1), TYPE_LIST("feature_list_dense_types", TN_INT64),                              \
      PAIR_SHAPE("feature_list_dense_shapes")
#define SPARSE_LIST_T tn_attr_int("Nfeature_list_sparse", 1), TYPE_LIST("feature_list_sparse_types", TN_STRING)

SweptTest(examples, sequences) {
  tn_tensor *batch = serialized("sequence", true), *no_keys = none(TN_STRING);
  GIVES("ParseSequenceExample", TN_LIST(batch, no_keys, INT64S("[8, 9]")),
        TN_ATTRS(DENSE_LIST_D, SPARSE_LIST_T, KEY_LIST("feature_list_dense_missing_assumed_empty", "d"),
                 tn_attr_list("context_sparse_keys", TN_ATTR_STRING, 0, NULL), KEY_LIST("context_dense_keys", "a"),
                 PAIR_SHAPE("context_dense_shapes"), KEY_LIST("feature_list_sparse_keys", "t"),
                 KEY_LIST("feature_list_dense_keys", "d")),
        INT64S("[[1, 2], [8, 9]]"), INT64S("[[0, 1, 0], [0, 1, 1]]"), TEXTS("['p', 'q']"), INT64S("[2, 2, 2]"),
        INT64S("[[[1, 2], [3, 4]], [[0, 0], [0, 0]]]"), INT64S("[2, 0]"));
  GIVES("ParseSequenceExampleV2",
        TN_LIST(batch, no_keys, no_keys, no_keys, no_keys, no_keys, no_keys, TEXTS("['t']"), none(TN_BOOL)),
        TN_ATTRS(TYPE_LIST("feature_list_ragged_value_types", TN_STRING),
                 TYPE_LIST("feature_list_ragged_split_types", TN_INT64)),
        TEXTS("['p', 'q']"), INT64S("[0, 2, 2]"), INT64S("[0, 0, 2]"));
  GIVES("ParseSingleSequenceExample",
        TN_LIST(serialized("sequence", false), no_keys, TEXTS("'t'"), TEXTS("'d'"), TEXTS("''")),
        TN_ATTRS(DENSE_LIST_D, SPARSE_LIST_T), INT64S("[[1, 0], [1, 1]]"), TEXTS("['p', 'q']"), INT64S("[2, 2]"),
        INT64S("[[1, 2], [3, 4]]"));
  return TN_OK;
}

static tn_tensor *parse_pair(tn_tensor *example, const char *key, tn_dtype dtype) {
  return tn_op_apply(s, "ParseSingleExample", TN_LIST(example, none(dtype)),
                     TN_ATTRS(tn_attr_int("num_sparse", 0), NO_TYPES("sparse_types"), PAIR_SHAPE("dense_shapes"),
                              tn_attr_list("sparse_keys", TN_ATTR_STRING, 0, NULL), KEY_LIST("dense_keys", key)));
}

Test(examples, a_fault_is_told_with_its_feature) {
  tn_tensor *example = serialized("example", false);
  assert_error(!parse_pair(example, "z", TN_INT64), "example 0: feature 'z'", "required");
  assert_error(!parse_pair(example, "v", TN_INT64), "feature 'v'", "float32, not int64");
  assert_error(!parse_pair(example, "v", TN_FLOAT32), "feature 'v'", "3 values", "[2]");
  const tn_string *whole = tn_tensor_data(example);
  for (size_t length = 1; length < whole->length; length++)
    assert_error(
        !parse_pair(tn_tensor_copy(s, TN_STRING, TN_SCALAR, &(tn_string){length, whole->bytes}), "a", TN_INT64),
        "cut short or damaged");
}
