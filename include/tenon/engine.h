/* Handing the heavy parts of a graph to a back end; see docs/engines.md.
 *
 *   tn_onednn_load(s);
 *   tn_graph *fast = tn_graph_convert(s, graph, NULL, NULL);
 *
 * Each part becomes one node of the op TenonEngine, which keeps the nodes that it replaces as its fallback. */
#ifndef TENON_ENGINE_H
#define TENON_ENGINE_H

#include <tenon/backend.h>
#include <tenon/graph.h>

#define TN_ENGINE_OP "TenonEngine"
#define TN_ATTR_MAX_BATCH "_max_batch"
#define TN_ONEDNN_PLUGIN "libtenon_onednn.so"

/* Loads the oneDNN plugin from beside the library, or else as tn_plugin_load finds it. Fails with TN_NOT_FOUND where it
 * is not installed, and with TN_FAILED_PRECONDITION if the one beside the library cannot be loaded. */
TN_API tn_status tn_onednn_load(tn_scope *s);

/* The values that a tensor takes, by the name of an input or of the node that makes it. */
typedef struct tn_range {
  const char *name;
  double low, high;
} tn_range;

/* The largest batch of one node. A node's attr `_max_batch` says the same, as does TensorFlow's
 * `_tftrt_op_max_batch_size` in a file. */
typedef struct tn_batch_limit {
  const char *name;
  int64_t max_batch;
} tn_batch_limit;

/* A field left at zero takes its default. Inside a call, a node's name is "calling_node/node"; its end is
 * enough if no other ends so. */
typedef struct tn_convert_options {
  size_t size;
  tn_precision precision;
  const char *backend; /* default: the first that is loaded where the graph runs; for INT8, "tenon" and not oneDNN */
  size_t min_nodes;    /* of one engine, not counting constants and identities; default 2 */
  tn_names keep_fp32;  /* nodes that are left to the library's own kernels */

  /* For INT8: batches of inputs to run the graph on, and ranges, which take the place of those that the runs find. The
   * runs work on copies of the variables, and obey the scope's deadline and cancel. They do call host functions. */
  size_t calibration_count, range_count;
  const tn_list *calibration;
  const tn_range *ranges;

  /* Inputs on which the error of each engine is measured, and for whose shapes static engines are prepared. */
  size_t sample_count;
  const tn_list *samples;

  bool is_static;       /* built when the graph is made or loaded, for the samples' or else the graph's own shapes */
  size_t max_shapes;    /* that a dynamic engine is built for, each on first use; default 16 */
  size_t max_workspace; /* bytes for one run of one engine; default: the context's max_bytes */

  /* The first dimension is a batch, and an engine serves every batch up to a maximum: its nodes' own limit, else the
   * graph's static batch, else `max_batch`. */
  bool has_implicit_batch;
  int64_t max_batch; /* default 32 */
  size_t limit_count;
  const tn_batch_limit *limits;

  /* Other graphs that may assign this one's variables, such as the other signatures of its model. A variable that none
   * of them assigns becomes a constant, with the value that it has now. */
  size_t peer_count;
  tn_graph *const *peers;

  void (*progress)(size_t done, size_t total, void *user); /* after each run of a batch or a sample */
  void *user;
} tn_convert_options;

#define TN_CONVERT_OPTIONS_INIT TN_STRUCT_INIT(tn_convert_options)

typedef struct tn_engine_summary {
  const char *name;
  tn_names nodes;
  tn_precision precision; /* FP32 if it has no product */
  int64_t max_batch;      /* 0 with explicit shapes */
  double error;           /* the largest |engine - original| / (1 + |original|) on the samples; NaN if not measured */
  const char *note;       /* why it could not be measured on them, or "" */
} tn_engine_summary;

typedef struct tn_left_out {
  const char *name, *op_type, *reason;
} tn_left_out;

/* It only grows at the end. Inputs, constants and identities are not listed as left out. */
typedef struct tn_convert_report {
  size_t engine_count, left_out_count;
  const tn_engine_summary *engines;
  const tn_left_out *left_out;
} tn_convert_report;

/* A graph with the same ports and effects, whose calls are inlined and whose suitable parts are engines. It can be
 * called, traced into others and saved, and needs no back end for any of that. `options` and `report` may be NULL; the
 * report lasts as long as the graph. Fails if an engine's error on the samples is far beyond its precision's. */
TN_API tn_graph *tn_graph_convert(tn_scope *s, const tn_graph *graph, const tn_convert_options *options,
                                  const tn_convert_report **report);

/* The engines of a graph and its bodies. */
TN_API size_t tn_graph_engine_count(const tn_graph *graph);

/* Has the context build every engine from now on, whatever it gains, and fail with TN_FAILED_PRECONDITION where a
 * fallback would run, unless that is for the sake of NaN, infinity or -0. Call it before the graphs are made. */
TN_API tn_status tn_engines_require(tn_scope *s, bool required);

#endif
