/* What the tests of model files share. tests/interop/make_fixtures.py makes the files in MODELS. */
#ifndef TENON_TESTS_FORMATS_MODELS_H
#define TENON_TESTS_FORMATS_MODELS_H

#include "tests/support/support.h"
#include <string.h>

#define MODELS "tests/formats/models/"

/* Pieces of a text GraphDef. */
#define NODE(name, op, rest) "node { name: '" name "' op: '" op "' " rest " }\n"
#define STEP(name, op, rest) "node_def { name: '" name "' op: '" op "' " rest " }\n"
#define IN(name) "input: '" name "' "
#define ATTR(key, value) "attr { key: '" key "' value { " value " } } "
#define FLOATS ATTR("T", "type: DT_FLOAT")
#define FLOAT_INPUT(name) NODE(name, "Placeholder", ATTR("dtype", "type: DT_FLOAT"))
#define CONSTANT(name, type, rest)                                                                                     \
  NODE(name, "Const", ATTR("dtype", "type: " type) ATTR("value", "tensor { dtype: " type " " rest " }"))
#define FLOAT_TO_FLOAT ATTR("Tin", "list { type: DT_FLOAT }") ATTR("Tout", "list { type: DT_FLOAT }")
#define PY_FUNC(name, input, token) NODE(name, "PyFunc", IN(input) ATTR("token", "s: '" token "'") FLOAT_TO_FLOAT)
#define CALL_OF(function) ATTR("f", "func { name: '" function "' }") FLOAT_TO_FLOAT
/* A function from the float `a` to a float. */
#define FUNCTION(name, result, steps)                                                                                  \
  "library { function { signature { name: '" name "' input_arg { name: 'a' type: DT_FLOAT } "                          \
  "output_arg { name: 'r' type: DT_FLOAT } } " steps " ret { key: 'r' value: '" result "' } } }\n"

static inline tn_model *parse(const char *text) { return tn_model_parse(s, text, strlen(text)); }
static inline tn_tensor *scalar(double value) { return tn_tensor_scalar(s, TN_FLOAT32, value); }

/* The graph from some tensors of a model to others. */
#define NO_NAMES ((tn_names){0})
tn_graph *graph_between(tn_model *model, tn_names inputs, tn_names outputs);

/* The first output of a model's default graph, for one float. NULL if any step fails. */
tn_tensor *apply_default(tn_model *model, double x);

/* The tensor "FIXTURE/in/KEY" or "FIXTURE/out/KEY" among TensorFlow's answers. */
tn_tensor *answer(const char *fixture, const char *side, const char *key);

/* Calls a model twice on the inputs of a fixture, and asserts the answers that TensorFlow gave for that. */
void assert_answers(tn_model *model, const char *fixture);

/* The path of a copy of a fixture that a test may change. */
const char *copy_of(const char *fixture);

/* Overwrites the first `old` in a file with as many bytes. */
void overwrite(const char *path, const char *old, const char *new_bytes);

#endif
