#include "tests/support/support.h"
#include <math.h>

TENON_SUITE(suppression);

enum { COUNT = 900 };

static tn_tensor *scalar(double value) { return tn_tensor_scalar(s, TN_FLOAT32, value); }
static tn_tensor *integer(double value) { return tn_tensor_scalar(s, TN_INT32, value); }

static double overlap_of(const double *a, const double *b) {
  double shared = fmax(fmin(a[2], b[2]) - fmax(a[0], b[0]), 0) * fmax(fmin(a[3], b[3]) - fmax(a[1], b[1]), 0);
  return shared > 0 ? shared / ((a[2] - a[0]) * (a[3] - a[1]) + (b[2] - b[0]) * (b[3] - b[1]) - shared) : 0;
}

Test(suppression, many_boxes_agree_with_the_definition) {
  static double boxes[4 * COUNT], scores[COUNT], kept[COUNT], kept_scores[COUNT];
  for (int trial = 0; trial < 6; trial++) {
    double sigma = trial % 2 ? .5 : 0, limit = (trial >> 1) * .3125;
    for (size_t i = 0; i < COUNT; i++) {
      for (size_t j = 4 * i; j < 4 * i + 2; j++) {
        boxes[j] = (double)random_below(200);
        boxes[j + 2] = boxes[j] + (double)random_below(i % 50 ? 20 : 150);
      }
      scores[i] = sigma > 0 ? (float)random_between(0, 1) : (double)random_below(50);
    }
    tn_tensor *got[3];
    assert_ok(tn_op_call(s, "NonMaxSuppressionV5",
                         TN_LIST(tensor_from(TN_FLOAT32, TN_SHAPE(COUNT, 4), boxes),
                                 tensor_from(TN_FLOAT32, TN_SHAPE(COUNT), scores), integer(COUNT), scalar(limit),
                                 scalar(.125), scalar(sigma)),
                         TN_NO_ATTRS, 3, got));
    int64_t count = 0;
    for (;; count++) {
      size_t best = 0;
      for (size_t i = 0; i < COUNT; i++) best = scores[i] > scores[best] ? i : best;
      if (scores[best] <= .125) break;
      /* Lowered scores that differ only by rounding may come in either order. */
      size_t chosen = (size_t)count < tn_tensor_count(got[0]) ? (size_t)tn_tensor_number(got[0], (size_t)count) : best;
      if (sigma > 0 && scores[chosen] > scores[best] - 1e-6) best = chosen;
      kept[count] = (double)best;
      kept_scores[count] = scores[best];
      scores[best] = 0;
      for (size_t i = 0; i < COUNT; i++) {
        double overlap = overlap_of(boxes + 4 * i, boxes + 4 * best);
        scores[i] *= sigma > 0 ? exp(-overlap * overlap / (2 * sigma)) : overlap <= limit;
      }
    }
    cr_assert_gt(count, 200, "too few are kept to need the tree");
    assert_close(got[1], tensor_from(TN_FLOAT32, TN_SHAPE(count), kept_scores), 3e-7);
    assert_same(got[0], tensor_from(TN_INT32, TN_SHAPE(count), kept));
    assert_same(got[2], integer((double)count));
  }
}

Test(suppression, every_version_keeps_the_same_boxes) {
  tn_tensor *boxes = tensor_of(TN_FLOAT32, TN_SHAPE(3, 4), 0, 0, 1, 1, 1, 1, 0, .1, 0, 2, 1, 3);
  tn_tensor *scores = tensor_of(TN_FLOAT32, TN_SHAPE(3), .5, .75, .25), *kept = tensor_of(TN_INT32, TN_SHAPE(2), 1, 2);
  tn_tensor *inputs[] = {boxes, scores, integer(4), scalar(.5), scalar(0)}, *got[2];
  assert_same(tn_op_apply(s, "NonMaxSuppression", (tn_list){3, inputs}, TN_NO_ATTRS), kept);
  assert_same(tn_op_apply(s, "NonMaxSuppressionV2", (tn_list){4, inputs}, TN_NO_ATTRS), kept);
  assert_same(tn_op_apply(s, "NonMaxSuppressionV3", (tn_list){5, inputs}, TN_NO_ATTRS), kept);
  assert_ok(tn_op_call(s, "NonMaxSuppressionV4", (tn_list){5, inputs},
                       TN_ATTRS(tn_attr_bool("pad_to_max_output_size", true)), 2, got));
  assert_same(got[0], tensor_of(TN_INT32, TN_SHAPE(4), 1, 2, 0, 0));
  assert_same(got[1], integer(2));
  inputs[0] = tensor_of(TN_FLOAT32, TN_SHAPE(3, 3), 1, .9, 0, .9, 1, 0, 0, 0, 1);
  assert_same(tn_op_apply(s, "NonMaxSuppressionWithOverlaps", (tn_list){5, inputs}, TN_NO_ATTRS), kept);
  assert_error(!tn_op_apply(s, "NonMaxSuppressionV3", (tn_list){5, inputs}, TN_NO_ATTRS), "boxes", "[3, 3]");
  assert_error(!tn_op_apply(s, "NonMaxSuppressionV2", TN_LIST(boxes, scores, integer(1), scalar(2)), TN_NO_ATTRS),
               "from 0 to 1");
}

Test(suppression, classes_are_suppressed_apart_and_then_merged) {
  tn_tensor *got[4];
  assert_ok(tn_op_call(s, "CombinedNonMaxSuppression",
                       TN_LIST(tensor_of(TN_FLOAT32, TN_SHAPE(1, 2, 1, 4), 0, 0, 1, 1.25, 0, .125, 1, 1),
                               tensor_of(TN_FLOAT32, TN_SHAPE(1, 2, 2), .5, .25, .25, .75), integer(2), integer(3),
                               scalar(.5), scalar(0)),
                       TN_NO_ATTRS, 4, got));
  assert_same(got[0], tensor_of(TN_FLOAT32, TN_SHAPE(1, 3, 4), 0, .125, 1, 1, 0, 0, 1, 1, 0, 0, 0, 0));
  assert_same(got[1], tensor_of(TN_FLOAT32, TN_SHAPE(1, 3), .75, .5, 0));
  assert_same(got[2], tensor_of(TN_FLOAT32, TN_SHAPE(1, 3), 1, 0, 0));
  assert_same(got[3], tensor_of(TN_INT32, TN_SHAPE(1), 2));
}

static tn_status keep_empty_boxes(void) {
  tn_tensor *kept = tn_op_apply(s, "NonMaxSuppression",
                                TN_LIST(tn_tensor_copy(s, TN_FLOAT32, TN_SHAPE(COUNT, 4), NULL),
                                        tn_tensor_copy(s, TN_FLOAT32, TN_SHAPE(COUNT), NULL), integer(500)),
                                TN_NO_ATTRS);
  if (!kept) return tn_error_code(s);
  assert_shape(kept, "[500]");
  return TN_OK;
}

Test(suppression, every_allocation_may_fail) { cr_assert_gt(fail_each_allocation(keep_empty_boxes), 0); }
