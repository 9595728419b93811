/* Macros that make a tn_loop of an expression in the elements x, y and z. */
#ifndef TENON_OPS_MATH_DEFINE_H
#define TENON_OPS_MATH_DEFINE_H

#include "ops/math/loops.h"

#define UNUSED __attribute__((unused))
#define LOOP(name)                                                                                                     \
  static bool name(size_t count, void *out, const void *a, UNUSED const void *b, UNUSED const void *c,                 \
                   UNUSED unsigned repeats)

/* How far operand number `operand` moves from one element to the next. */
#define STEP(operand) ((size_t)(~repeats >> (operand)&1))

/* An output is an operand or apart from it, so no element depends on another. */
#ifdef __clang__
#define EACH_ELEMENT for (size_t i = 0; i < count; i++)
#else
#define EACH_ELEMENT _Pragma("GCC ivdep") for (size_t i = 0; i < count; i++)
#endif

#define UNARY(name, in, result, expression)                                                                            \
  LOOP(name) {                                                                                                         \
    EACH_ELEMENT {                                                                                                     \
      in x = ((const in *)a)[i];                                                                                       \
      ((result *)out)[i] = (result)(expression);                                                                       \
    }                                                                                                                  \
    return true;                                                                                                       \
  }

#define PAIRS(in, result, x_at, y_at, is_valid, expression)                                                            \
  EACH_ELEMENT {                                                                                                       \
    in x = ((const in *)a)[x_at], y = ((const in *)b)[y_at];                                                           \
    if (!(is_valid)) return false;                                                                                     \
    ((result *)out)[i] = (expression);                                                                                 \
  }

#define CHECKED_BINARY(name, in, result, is_valid, expression)                                                         \
  LOOP(name) {                                                                                                         \
    PAIRS(in, result, STEP(0) * i, STEP(1) * i, is_valid, expression)                                                  \
    return true;                                                                                                       \
  }

#define BINARY(name, in, result, expression) CHECKED_BINARY(name, in, result, true, expression)

/* For cheap expressions: the compiler makes vector code of the two common cases. */
#define QUICK_BINARY(name, in, result, expression)                                                                     \
  LOOP(name) {                                                                                                         \
    if (count < 4 || repeats & 1) {                                                                                    \
      PAIRS(in, result, STEP(0) * i, STEP(1) * i, true, expression)                                                    \
    } else if (repeats) {                                                                                              \
      PAIRS(in, result, i, 0, true, expression)                                                                        \
    } else {                                                                                                           \
      PAIRS(in, result, i, i, true, expression)                                                                        \
    }                                                                                                                  \
    return true;                                                                                                       \
  }

#define TERNARY(name, first, in, expression)                                                                           \
  LOOP(name) {                                                                                                         \
    EACH_ELEMENT {                                                                                                     \
      first x = ((const first *)a)[STEP(0) * i];                                                                       \
      in y = ((const in *)b)[STEP(1) * i], z = ((const in *)c)[STEP(2) * i];                                           \
      ((in *)out)[i] = (expression);                                                                                   \
    }                                                                                                                  \
    return true;                                                                                                       \
  }

#define COMPARISONS(DEFINE, suffix, type)                                                                              \
  DEFINE(equal_##suffix, type, uint8_t, x == y)                                                                        \
  DEFINE(not_equal_##suffix, type, uint8_t, x != y)                                                                    \
  DEFINE(less_##suffix, type, uint8_t, x < y)                                                                          \
  DEFINE(less_equal_##suffix, type, uint8_t, x <= y)                                                                   \
  DEFINE(greater_##suffix, type, uint8_t, x > y)                                                                       \
  DEFINE(greater_equal_##suffix, type, uint8_t, x >= y)

/* A NaN on either side wins; of two equals, the first. */
#define LARGER(x, y) ((y) > (x) || (y) != (y) ? (y) : (x))
#define SMALLER(x, y) ((y) < (x) || (y) != (y) ? (y) : (x))

#define SELU_SCALE 1.0507009873554804934193349852946
#define SELU_SCALED_ALPHA 1.7580993408473768599402175208123

#endif
