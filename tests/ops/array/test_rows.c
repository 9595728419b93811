#include "tests/ops/array/helpers.h"

TENON_SUITE(rows);

static tn_tensor *words(void) {
  const tn_string items[] = {{1, "a"}, {0, ""}, {3, "c\0c"}};
  return tn_tensor_copy(s, TN_STRING, TN_SHAPE(3), items);
}

Test(rows, roll_moves_each_element_by_the_summed_shifts) {
  seed_random(1);
  for (int round = 0; round < 100; round++) {
    int64_t dims[3], shifts[4], axes[4], total[3] = {0};
    for (int i = 0; i < 3; i++) dims[i] = 1 + (int64_t)random_below(4);
    int count = (int)random_below(5);
    for (int i = 0; i < count; i++) {
      axes[i] = (int64_t)random_below(6) - 3;
      total[(axes[i] + 3) % 3] += shifts[i] = (int64_t)random_below(21) - 10;
    }
    tn_tensor *got = APPLY("Roll", counting((tn_shape){3, dims}), vector_of((tn_shape){count, shifts}),
                           vector_of((tn_shape){count, axes}));
    assert_made(got);
    for (int64_t from = 0; from < dims[0] * dims[1] * dims[2]; from++) {
      int64_t index[] = {from / dims[2] / dims[1], from / dims[2] % dims[1], from % dims[2]}, to = 0;
      for (int i = 0; i < 3; i++) to = to * dims[i] + (index[i] + total[i] + 40 * dims[i]) % dims[i];
      cr_assert_eq(tn_tensor_number(got, (size_t)to), (double)from);
    }
  }
  assert_same(APPLY("Roll", words(), INT(1), INT(0)), tn_gather(s, words(), VECTOR(2, 0, 1), 0));
  assert_shape(APPLY("Roll", counting(TN_SHAPE(0, 2)), INT(1), INT(0)), "[0, 2]");
  assert_error(!APPLY("Roll", words(), INT(1), INT(1)), "axis");
  assert_error(!APPLY("Roll", words(), VECTOR(1, 2), VECTOR(0)), "equally long");
}

static tn_tensor *reverse_sequence(tn_tensor *x, tn_tensor *lengths, int batch, int time) {
  return APPLY_WITH("ReverseSequence", TN_ATTRS(tn_attr_int("batch_dim", batch), tn_attr_int("seq_dim", time)), x,
                    lengths);
}

Test(rows, reverse_sequence_turns_only_the_head_of_each) {
  assert_same(reverse_sequence(counting(TN_SHAPE(3, 3)), VECTOR(2, 0, 3), 0, 1),
              INTS(TN_SHAPE(3, 3), 1, 0, 2, 3, 4, 5, 8, 7, 6));
  assert_same(reverse_sequence(counting(TN_SHAPE(2, 2, 2)), VECTOR(1, 2), 1, 0),
              INTS(TN_SHAPE(2, 2, 2), 0, 1, 6, 7, 4, 5, 2, 3));
  assert_error(!reverse_sequence(counting(TN_SHAPE(1, 3)), VECTOR(4), 0, 1), "seq_lengths[0] is 4");
  assert_error(!reverse_sequence(counting(TN_SHAPE(2, 3)), VECTOR(1), 0, 1), "seq_lengths has shape [1]");
  assert_error(!reverse_sequence(counting(TN_SHAPE(2, 3)), VECTOR(1, 1), 0, 2), "seq_dim 2");
}

Test(rows, a_band_is_kept_in_each_matrix) {
  assert_same(APPLY("MatrixBandPart", counting(TN_SHAPE(2, 2, 3)), INT(-1), INT(0)),
              INTS(TN_SHAPE(2, 2, 3), 0, 0, 0, 3, 4, 0, 6, 0, 0, 9, 10, 0));
  assert_same(APPLY("MatrixBandPart", counting(TN_SHAPE(4, 2)), INT(1), INT(-1)),
              INTS(TN_SHAPE(4, 2), 0, 1, 2, 3, 0, 5, 0, 0));
  assert_error(!APPLY("MatrixBandPart", counting(TN_SHAPE(2, 2)), INT(3), INT(0)), "num_lower is 3");
  assert_error(!APPLY("MatrixBandPart", counting(TN_SHAPE(2)), INT(0), INT(0)), "rank of at least 2");
}

Test(rows, scatters_replace_or_add_slices) {
  tn_tensor *x = counting(TN_SHAPE(3, 2)), *twice = INTS(TN_SHAPE(2, 1), 2, 2),
            *rows = INTS(TN_SHAPE(2, 2), 10, 20, 30, 40);
  assert_same(APPLY("TensorScatterUpdate", x, twice, rows), INTS(TN_SHAPE(3, 2), 0, 1, 2, 3, 30, 40));
  assert_same(APPLY("TensorScatterUpdate", x, PAIRS(1, 0), INTS(TN_SHAPE(1), 9)),
              INTS(TN_SHAPE(3, 2), 0, 1, 9, 3, 4, 5));
  assert_same(APPLY("TensorScatterUpdate", words(), VECTOR(1), tn_tensor_string(s, "a")),
              tn_gather(s, words(), VECTOR(0, 0, 2), 0));
  const tn_dtype dtypes[] = {TN_INT32, TN_INT64, TN_FLOAT32, TN_FLOAT64};
  for (size_t i = 0; i < 4; i++) {
    assert_same(APPLY("TensorScatterAdd", tn_cast(s, x, dtypes[i]), twice, tn_cast(s, rows, dtypes[i])),
                tensor_of(dtypes[i], TN_SHAPE(3, 2), 0, 1, 2, 3, 44, 65));
    assert_same(APPLY("ScatterNd", twice, tn_cast(s, rows, dtypes[i]), INTS(TN_SHAPE(2), 3, 2)),
                tensor_of(dtypes[i], TN_SHAPE(3, 2), 0, 0, 0, 0, 40, 60));
  }
  assert_error(!APPLY("ScatterNd", twice, rows, INTS(TN_SHAPE(2), 2, 2)), "index 2", "[0, 2)");
  assert_error(!APPLY("TensorScatterAdd", x, twice, x), "updates has shape [3, 2], but must have [2, 2]");
}
