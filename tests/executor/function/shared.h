/* Short names for values, and bodies that several of these suites trace. */
#ifndef TENON_TESTS_FUNCTION_SHARED_H
#define TENON_TESTS_FUNCTION_SHARED_H

#include "tests/support/bodies.h"
#include "tests/support/support.h"

#define TUPLE(...) tn_value_tuple(s, TN_VALUES(__VA_ARGS__))
#define LIST(...) tn_value_list(s, TN_VALUES(__VA_ARGS__))
#define INT(value) tn_value_int(s, value)
#define TEXT(value) tn_value_string(s, value)
#define FLOATS(...) tn_tensor_copy(s, TN_FLOAT32, TN_SHAPE(__VA_ARGS__), NULL)
#define SPEC(...) tn_tensor_spec(s, TN_FLOAT32, TN_SHAPE(__VA_ARGS__), NULL)
#define ARGUMENT(index) tn_value_as_tensor(arguments.items[index])

static inline tn_tensor *number(double value) { return tn_tensor_scalar(s, TN_FLOAT32, value); }
static inline tn_tensor *variable(double value) { return tn_variable_new(s, number(value), NULL); }

/* The first element of a value that must be a concrete tensor. */
double number_in(tn_value value);

/* A function of "x", or of "x" and "y", with no options. */
tn_function *function_of_x(tn_function_body body, void *user);
tn_function *function_of_xy(tn_function_body body, void *user);

/* Returns x; returns x - y; and returns the number of the trace, which `user` counts, as a plain int. */
tn_value first_argument(tn_scope *s, tn_values arguments, void *user);
tn_value difference(tn_scope *s, tn_values arguments, void *user);
tn_value trace_number(tn_scope *s, tn_values arguments, void *user);

/* A destructor that adds one to the int that it is given. */
void count_up(void *counter);

/* Runs `work` on `count` threads at once, with 256 KB of stack and a new scope each. Asserts that all return TN_OK. */
void run_on_threads(int count, tn_status (*work)(tn_scope *own, int index, void *user), void *user);

/* A user's object, whose kinds compare it by `key`, and which counts its own end. */
typedef struct thing {
  int key;
  int destroyed;
} thing;

extern const tn_object_def by_identity, by_key;
tn_value thing_value(const tn_object_def *def, thing *object);

#endif
