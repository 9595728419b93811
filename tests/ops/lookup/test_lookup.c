#include "tests/support/literals.h"
#include <pthread.h>
#include <stdio.h>

TENON_SUITE(lookup);

#define TYPES(key, value) tn_attr_type("key_dtype", key), tn_attr_type("value_dtype", value)
#define EXPORTED(key, value) TN_ATTRS(tn_attr_type("Tkeys", key), tn_attr_type("Tvalues", value))

static tn_tensor *new_table(const char *op, tn_dtype key, tn_dtype value) {
  return tn_op_apply(s, op, TN_NO_TENSORS, TN_ATTRS(TYPES(key, value)));
}

static tn_status change(const char *op, tn_list inputs) { return tn_op_call(s, op, inputs, TN_NO_ATTRS, 0, NULL); }

SweptTest(lookup, a_static_table_is_filled_once) {
  const char *ops[][4] = {{"HashTable", "InitializeTable", "LookupTableFind", "LookupTableSize"},
                          {"HashTableV2", "InitializeTableV2", "LookupTableFindV2", "LookupTableSizeV2"},
                          {"AnonymousHashTable", "LookupTableImport", "LookupTableFindV2", "LookupTableSizeV2"}};
  for (size_t i = 0; i < TN_COUNT_OF(ops); i++) {
    tn_tensor *table = new_table(ops[i][0], TN_STRING, TN_INT64);
    for (int again = 0; again < 2; again++)
      TN_TRY(change(ops[i][1], TN_LIST(table, TEXTS("['a', '', 'a']"), INT64S("[1, 2, 1]"))));
    GIVES(ops[i][2], TN_LIST(table, TEXTS("[[''], ['b']]"), INT64S("-1")), TN_NO_ATTRS, INT64S("[[2], [-1]]"));
    GIVES(ops[i][3], TN_LIST(table), TN_NO_ATTRS, INT64S("2"));
  }
  return TN_OK;
}

SweptTest(lookup, values_may_be_vectors_of_strings) {
  const char *ops[] = {"MutableHashTableOfTensors", "MutableHashTableOfTensorsV2",
                       "AnonymousMutableHashTableOfTensors"};
  for (size_t i = 0; i < TN_COUNT_OF(ops); i++) {
    tn_tensor *table = tn_op_apply(s, ops[i], TN_NO_TENSORS,
                                   TN_ATTRS(TYPES(TN_STRING, TN_STRING), tn_attr_shape("value_shape", TN_SHAPE(2))));
    TN_TRY(change("LookupTableInsert", TN_LIST(table, TEXTS("['k', 'k']"), TEXTS("[['a', 'b'], ['', 'cd']]"))));
    GIVES("LookupTableFindV2", TN_LIST(table, TEXTS("['k', 'j']"), TEXTS("[['w', 'x'], ['y', 'z']]")), TN_NO_ATTRS,
          TEXTS("[['', 'cd'], ['y', 'z']]"));
    GIVES("LookupTableExport", TN_LIST(table), EXPORTED(TN_STRING, TN_STRING), TEXTS("['k']"), TEXTS("[['', 'cd']]"));
  }
  return TN_OK;
}

SweptTest(lookup, a_dense_table_imports_buckets) {
  const char *ops[] = {"MutableDenseHashTable", "MutableDenseHashTableV2", "AnonymousMutableDenseHashTable"};
  for (size_t i = 0; i < TN_COUNT_OF(ops); i++) {
    tn_tensor *reserved[] = {INT64S("[0, 0]"), INT64S("[0, 1]")};
    tn_tensor *table = tn_op_apply(s, ops[i], (tn_list){i ? 2 : 1, reserved}, TN_ATTRS(TYPES(TN_INT64, TN_FLOAT32)));
    TN_TRY(change("LookupTableImportV2", TN_LIST(table, INT64S("[[0, 0], [0, 5]]"), FLOAT32S("[[9], [2]]"))));
    GIVES("LookupTableFindV2", TN_LIST(table, INT64S("[[5, 0], [0, 5]]"), FLOAT32S("-1")), TN_NO_ATTRS,
          FLOAT32S("[-1, 2]"));
    GIVES("LookupTableExportV2", TN_LIST(table), EXPORTED(TN_INT64, TN_FLOAT32), INT64S("[[0, 5]]"), FLOAT32S("[[2]]"));
  }
  return TN_OK;
}

Test(lookup, random_changes_agree_with_an_array) {
  enum { KEYS = 40 };
  const char *ops[] = {"MutableHashTable", "MutableHashTableV2", "AnonymousMutableHashTable"};
  double keys[KEYS];
  for (size_t i = 0; i < KEYS; i++) keys[i] = (double)i;
  seed_random(1);
  for (size_t i = 0; i < TN_COUNT_OF(ops); i++) {
    tn_tensor *table = new_table(ops[i], TN_INT32, TN_INT32), *all = tensor_from(TN_INT32, TN_SHAPE(KEYS), keys);
    double values[KEYS] = {0};
    for (int step = 1; step <= 500; step++) {
      uint64_t key = random_below(KEYS);
      values[key] = random_below(3) ? step : 0;
      tn_tensor *entry[] = {table, tn_tensor_scalar(s, TN_INT32, keys[key]), tn_tensor_scalar(s, TN_INT32, step)};
      assert_ok(values[key] ? change("LookupTableInsertV2", (tn_list){3, entry})
                            : change("LookupTableRemoveV2", (tn_list){2, entry}));
      assert_same(tn_op_apply(s, "LookupTableFindV2", TN_LIST(table, all, INT32S("0")), TN_NO_ATTRS),
                  tensor_from(TN_INT32, TN_SHAPE(KEYS), values));
    }
  }
}

static tn_status fill_from(tn_tensor *table, const char *op, const char *text, int64_t key_index, int64_t value_index) {
  write_file(scratch_path("words"), text, strlen(text));
  return tn_op_call(
      s, op, TN_LIST(table, tn_tensor_string(s, scratch_path("words"))),
      TN_ATTRS(tn_attr_int("key_index", key_index), tn_attr_int("value_index", value_index), tn_attr_int("offset", 10)),
      0, NULL);
}

SweptTest(lookup, a_text_file_gives_lines_columns_or_numbers) {
  tn_tensor *lines = new_table("HashTableV2", TN_STRING, TN_INT64),
            *cells = new_table("HashTable", TN_INT64, TN_STRING);
  TN_TRY(fill_from(lines, "InitializeTableFromTextFileV2", "no\r\nyes\tsure", -2, -1));
  GIVES("LookupTableFindV2", TN_LIST(lines, TEXTS("['yes\\tsure', 'no']"), INT64S("0")), TN_NO_ATTRS,
        INT64S("[11, 10]"));
  TN_TRY(fill_from(cells, "InitializeTableFromTextFile", "a\t7\tx\n\t-8\n", 1, 0));
  GIVES("LookupTableFind", TN_LIST(cells, INT64S("[7, -8, 1]"), TEXTS("'?'")), TN_NO_ATTRS, TEXTS("['a', '', '?']"));
  return TN_OK;
}

Test(lookup, misuse_is_named_and_changes_nothing) {
  tn_tensor *table = new_table("HashTableV2", TN_STRING, TN_INT64), *a = TEXTS("['a']"), *one = INT64S("[1]");
  assert_error(change("InitializeTableV2", TN_LIST(table, TEXTS("['a', 'a']"), INT64S("[1, 2]"))), "two values");
  assert_error(fill_from(table, "InitializeTableFromTextFileV2", "a\t1\nb", 0, 1), "words", "line 2", "no column 1");
  assert_error(fill_from(table, "InitializeTableFromTextFileV2", "a\n\nb", -2, -1), "line 2 is empty");
  assert_error(change("LookupTableFindV2", TN_LIST(table, a, one)), "not initialized");
  assert_ok(change("InitializeTableV2", TN_LIST(table, a, one)));
  assert_error(change("InitializeTableV2", TN_LIST(table, TEXTS("['b']"), one)), "already initialized");
  assert_error(change("LookupTableInsertV2", TN_LIST(table, a, one)), "static table");
  assert_error(change("LookupTableFindV2", TN_LIST(table, one, one)), "keys are string, not int64");
  assert_error(change("LookupTableFindV2", TN_LIST(table, a, INT64S("[1, 2]"))), "default_value", "[2]");
  tn_tensor *dense =
      tn_op_apply(s, "MutableDenseHashTableV2", TN_LIST(INT64S("0"), INT64S("1")), TN_ATTRS(TYPES(TN_INT64, TN_INT64)));
  assert_error(change("LookupTableInsertV2", TN_LIST(dense, one, one)), "deleted_key");
}

/* Each value is one letter repeated, so one that was torn or freed shows. */
static void *write_and_read(void *table) {
  tn_scope *own = tn_scope_new(context);
  bool is_whole = true;
  for (int i = 0; is_whole && i < 2000; i++) {
    char value[40] = "";
    memset(value, 'a' + i % 26, sizeof value - 1);
    tn_tensor *key = tn_tensor_scalar(own, TN_INT64, i % 5), *text = tn_tensor_string(own, value);
    tn_op_call(own, "LookupTableInsertV2", TN_LIST(table, key, text), TN_NO_ATTRS, 0, NULL);
    const tn_string *found =
        tn_tensor_data(tn_op_apply(own, "LookupTableFindV2", TN_LIST(table, key, text), TN_NO_ATTRS));
    is_whole = found && strspn(found->bytes, (char[]){*found->bytes, 0}) == sizeof value - 1;
  }
  tn_scope_free(own);
  return is_whole ? table : NULL;
}

Test(lookup, threads_share_a_table) {
  tn_tensor *table = new_table("MutableHashTableV2", TN_INT64, TN_STRING);
  pthread_t threads[3];
  for (size_t i = 0; i < TN_COUNT_OF(threads); i++)
    cr_assert_eq(pthread_create(&threads[i], NULL, write_and_read, table), 0);
  for (size_t i = 0; i < TN_COUNT_OF(threads); i++) {
    void *result;
    pthread_join(threads[i], &result);
    cr_assert_not_null(result);
  }
  assert_same(tn_op_apply(s, "LookupTableSizeV2", TN_LIST(table), TN_NO_ATTRS), INT64S("5"));
}
