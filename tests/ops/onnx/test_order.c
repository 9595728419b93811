#include "tests/support/literals.h"

TENON_SUITE(order);

SweptTest(order, slices_are_ordered_as_words_are) {
  GIVES("OnnxOrder", TN_LIST(FLOAT32S("[[nan, 0], [1, 2], [1, -2], [1, 2]]")), TN_NO_ATTRS, INT64S("[2, 1, 3, 0]"));
  GIVES("OnnxOrder", TN_LIST(INT64S("[9007199254740993, 9007199254740992, -1]")), TN_NO_ATTRS, INT64S("[2, 1, 0]"));
  GIVES("OnnxOrder", TN_LIST(TEXTS("['b', 'ab', '', 'a']")), TN_NO_ATTRS, INT64S("[2, 3, 1, 0]"));
  return TN_OK;
}
