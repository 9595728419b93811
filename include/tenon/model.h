/* Models of TensorFlow and ONNX: loading, binding and saving.
 *
 *   tn_model *model = tn_model_load(s, "exported");
 *   tn_graph *serve = tn_model_signature(s, model, NULL);
 *   tn_tensor *y = tn_graph_apply(s, serve, TN_LIST(x));
 *
 * A model owns its variables, and all graphs taken from it share them. Such a graph outlives the model. Every call here
 * is safe beside others on the same model. No file causes code to load, or a path outside its folder to be read. */
#ifndef TENON_MODEL_H
#define TENON_MODEL_H

#include <tenon/graph.h>

typedef struct tn_model tn_model;
typedef struct tn_host tn_host;

/* Loads a GraphDef, binary or text, a SavedModel by its folder or its saved_model.pb, or an ONNX file. It restores the
 * variables, but checks no node and runs nothing: the first request for a graph runs the init op, unseen by callbacks.
 * Files of 4 MiB or more stay mapped: remove one or rename another over it, but do not write to it. */
TN_API tn_model *tn_model_load(tn_scope *s, const char *path);

/* Loads a GraphDef, a saved_model.pb with no variables, or ONNX with no external data, from bytes, which are not kept.
 * Opens no file. */
TN_API tn_model *tn_model_parse(tn_scope *s, const void *bytes, size_t length);

/* Has `host` run in place of the nodes that `target` matches, in the graphs that are asked for from now on. A target is
 * a node's name ("calling_node/node" inside a function), a token such as "pyfunc_0", the name of a saved host call, or
 * an op type, built in or not; a node takes its most specific match, in that order. The type "PyFunc" also stands for
 * "PyFuncStateless" and "EagerPyFunc". A target that is none of those may be the end of a name, from after a slash: it
 * takes every host node that ends so, ahead of a token; else the one other node that does. A target that matches
 * nothing is refused with TN_NOT_FOUND; one that was bound before is bound anew. The model retains the host. */
TN_API tn_status tn_model_bind(tn_scope *s, tn_model *model, const char *target, const tn_host *host);

/* The graph of a signature. Its inputs and outputs are sorted by their keys, which are the names of its ports; an ONNX
 * graph, or one that Tenon saved, keeps its order. A NULL key means "serving_default", or the only signature; for a
 * GraphDef, it means all that leads from its placeholders, in the file's order, to its ends. Fails, listing them all,
 * if it needs unbound host nodes or missing ops. */
TN_API tn_graph *tn_model_signature(tn_scope *s, tn_model *model, const char *key);

/* A part of a model. A name is a key of the signature, or a tensor of the graph, as "node" or "node:1"; inside a called
 * function, as "calling_node/node". Where nothing has the name, it may be the end of one, from after a slash; the
 * signature's own nodes come first, and the error lists them if several end so. */
typedef struct tn_model_query {
  size_t size;
  const char *signature; /* NULL as for tn_model_signature; then none is needed if outputs or targets are named */
  /* Feeding a tensor cuts off what produces it. The graph's inputs are these, in order, and then the other placeholders
   * that it needs: so more ports than names means that some input was left out. */
  tn_names inputs;
  tn_names outputs; /* none: the signature's, or the graph's ends */
  tn_names targets; /* nodes that run for their effect alone, ahead of the outputs */
  /* Optional, and NULL where there is none: a tensor or spec for each name in `inputs`. It gives the type where neither
   * the node that makes the tensor nor any that reads it tells. */
  tn_list examples;
  bool targets_only;  /* the graph has no outputs */
  bool allow_unbound; /* unbound host nodes and missing ops stay in the graph, can be saved, and fail if they run */
} tn_model_query;

#define TN_MODEL_QUERY_INIT TN_STRUCT_INIT(tn_model_query)

/* A graph of only the nodes that the query's outputs and targets need. Its ports have the names that were asked for,
 * and tell the types and shapes. */
TN_API tn_graph *tn_model_graph(tn_scope *s, tn_model *model, const tn_model_query *query);

/* An input or output as the file declares it. */
typedef struct tn_model_value {
  const char *name;   /* the key in a signature; else the same as `tensor` */
  const char *tensor; /* "node" or "node:1" */
  tn_dtype dtype;     /* TN_NO_DTYPE if the file does not tell */
  tn_shape shape;
} tn_model_value;

typedef struct tn_model_entry {
  const char *key; /* of the signature; "" for the placeholders and ends of a model that has none */
  size_t input_count, output_count;
  const tn_model_value *inputs, *outputs;
} tn_model_entry;

typedef struct tn_model_op {
  const char *op_type;
  size_t count;
} tn_model_op;

/* A node that needs a binding. */
typedef struct tn_model_site {
  const char *name; /* as a target, with the names of the nodes that call it */
  const char *op_type;
  const char *token;     /* of a PyFunc, or the name of a saved host call; else "" */
  const char *prototype; /* of a saved host call; else "" */
  const char *binding;   /* a pattern, "TARGET=LIBRARY:PROTOTYPE"; "" for a missing op that none is known to fit */
  bool is_missing_op;    /* else it is a host node */
  size_t input_count, output_count;
  /* TN_NO_DTYPE where the file does not tell. Nor does a function tell the order of a missing op's outputs. */
  const tn_dtype *input_types, *output_types;
} tn_model_site;

/* What the file notes, or what follows from the model's inputs: one for each type of the site. */
typedef struct tn_model_site_shapes {
  const tn_shape *inputs, *outputs;
} tn_model_site_shapes;

/* It only grows at the end. */
typedef struct tn_model_info {
  const char *format; /* "GraphDef", "text GraphDef", "SavedModel" or "ONNX" */
  size_t node_count, variable_count;
  size_t entry_count, op_count, site_count;
  const tn_model_entry *entries;           /* at least one, sorted by key */
  const tn_model_op *ops;                  /* sorted by type; a function's nodes count once */
  const tn_model_site *sites;              /* bound or not */
  const tn_model_site_shapes *site_shapes; /* one for each site */
} tn_model_info;

/* Describes all of a GraphDef, or what the signatures of a SavedModel need, without running anything. The answer lasts
 * as long as the model. Its texts come from the file, and may hold any bytes but NUL. */
TN_API const tn_model_info *tn_model_describe(tn_scope *s, tn_model *model);

/* False only if no node in the file, needed or not, has that op type. Much quicker than describing the model. */
TN_API bool tn_model_may_have_op(tn_model *model, const char *op_type);

/* The op type of the node with that name ("calling_node/node" inside a function), or NULL with TN_NOT_FOUND. */
TN_API const char *tn_model_node_type(tn_scope *s, tn_model *model, const char *name);

/* The tensors that such a node reads, as a vector of strings "node:0"; past any Enter, and a debugger's Copy. Stores
 * its token, which may be empty and lasts as long as the model, unless `token` is NULL. */
TN_API tn_tensor *tn_model_node_inputs(tn_scope *s, tn_model *model, const char *name, tn_string *token);

/* Draws what is described in Graphviz's DOT, with host nodes and missing ops marked. Returns a scalar string. */
TN_API tn_tensor *tn_model_dot(tn_scope *s, tn_model *model);

/* Saving. A path that ends in ".pb" gets a binary GraphDef, one in ".pbtxt" a text one, and any other a SavedModel.
 * Variables are saved with the values that they have now; a host call as its name and prototype. The result appears
 * whole or not at all, and never replaces a folder that holds anything but a model. */

/* Saves a graph; in a SavedModel, as the signature "serving_default", with its ports' names as the keys. */
TN_API tn_status tn_graph_save(tn_scope *s, const tn_graph *graph, const char *path);

/* Saves one graph for each key as the signatures of a SavedModel, sharing their variables. A GraphDef takes only one.
 */
TN_API tn_status tn_graphs_save(tn_scope *s, tn_names keys, tn_graph *const *graphs, const char *path);

/* Saves all signatures of a model as a SavedModel, or its default graph as a GraphDef. Nothing needs to be bound. */
TN_API tn_status tn_model_save(tn_scope *s, tn_model *model, const char *path);

/* As tn_graphs_save, for graphs that were made from a model's, such as converted ones. A SavedModel keeps the steps of
 * that model's init op that fill more than variables. */
TN_API tn_status tn_model_save_graphs(tn_scope *s, tn_model *model, tn_names keys, tn_graph *const *graphs,
                                      const char *path);

/* A graph as the bytes of a binary GraphDef, in a scalar string. */
TN_API tn_tensor *tn_graph_serialize(tn_scope *s, const tn_graph *graph);

#endif
