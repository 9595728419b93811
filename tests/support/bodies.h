/* Short ways to write the bodies that tests trace. A body has its scope `t`, `in`, `out` and `user`. */
#ifndef TENON_TESTS_BODIES_H
#define TENON_TESTS_BODIES_H

#include <tenon/tenon.h>

#define UNUSED __attribute__((unused))

#define BODY(name)                                                                                                     \
  static tn_status name(UNUSED tn_scope *t, UNUSED tn_list in, UNUSED tn_tensor **out, UNUSED void *user)

/* A whole body, whose one output is `result`. */
#define BODY_GIVING(name, result)                                                                                      \
  BODY(name) {                                                                                                         \
    out[0] = (result);                                                                                                 \
    return TN_OK;                                                                                                      \
  }

#endif
