/* What the tests of engines share. */
#ifndef TENON_TESTS_OPS_ENGINE_COMMON_H
#define TENON_TESTS_OPS_ENGINE_COMMON_H

#include "tests/support/support.h"
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define PLUGIN BUILD_DIR "/" TN_ONEDNN_PLUGIN

/* Skips the test where the plugin has not been built. */
void need_plugin(void);

/* Loads the plugin, and adds the back end "spy", which passes on to it. */
void load_backends(void);

typedef struct spy_state {
  atomic_int builds, runs;
  size_t refused_count; /* a build fails if its first input has that many elements */
  float forged;         /* unless 0, takes the place of the first element of the first output */
  size_t layer_count;   /* of the last build */
} spy_state;
extern spy_state spy;

/* Options for engines of the spy. */
tn_convert_options spied(tn_precision precision);

/* Gives the next op a name, and returns the scope: tn_relu(named(t, "relu"), x). Its inputs must be ready. */
tn_scope *named(tn_scope *t, const char *name);

/* Random weights whose sums of `terms` products stay near the size of their inputs. */
tn_tensor *weights(tn_shape shape, double terms);

/* A graph of one float32 input "x". */
tn_graph *trace(tn_body body, void *user, tn_shape shape, size_t output_count);

/* x[batch, 4] -> "product", "bias", "relu". */
tn_status dense_body(tn_scope *t, tn_list inputs, tn_tensor **outputs, void *user);
tn_graph *dense_graph(int64_t batch);

/* Converts, and asserts the engines' nodes, written as "a b | c d". */
tn_graph *convert_into(const tn_graph *graph, const tn_convert_options *options, const char *engines);
extern const tn_convert_report *report;

/* Why the last conversion left a node out, or "". */
const char *reason_for(const char *name);

/* Saves a graph and loads it again. */
tn_graph *reloaded(const tn_graph *graph, const char *file);

/* Asserts that two graphs give close outputs for an input. */
void assert_agree(const tn_graph *got, const tn_graph *expected, tn_tensor *x, double tolerance);

/* Whether the first output of a converted graph comes from the back end, and not from the fallback. */
bool uses_back_end(const tn_graph *converted, tn_tensor *x);

size_t count_lines(const char *text);

#endif
