/* From graphs to the messages of a file. */
#ifndef TENON_FORMATS_MODEL_EXPORT_H
#define TENON_FORMATS_MODEL_EXPORT_H

#include "formats/model/model.h"

/* Messages under names that are unique, and that TensorFlow accepts. */
typedef struct tn_named {
  const char *name;
  void *message; /* may be NULL, for a name that is only reserved */
  size_t round;  /* the graph that it was made for */
  unsigned next_suffix;
} tn_named;

typedef struct tn_namespace {
  TN_VECTOR(tn_named) entries;
  tn_table table;
  bool takes_any_name; /* as the keys of a signature do */
} tn_namespace;

typedef struct tn_saved_variable {
  const tn_tensor *handle;
  const tn_tensor *value; /* NULL if it has none */
  const char *shared_name;
  const char *node;          /* in the graph itself; NULL until it is declared */
  const char *initial_value; /* the node that holds it, in a GraphDef */
  bool is_only_read;         /* and only by the graph itself, so that a GraphDef can hold a constant instead */
} tn_saved_variable;

typedef struct tn_saved_asset {
  const char *node;
  const char *path; /* where it is now */
  const char *name; /* below the new assets/ */
} tn_saved_asset;

typedef struct tn_export {
  tn_scope *s;
  bool is_saved_model;
  const tn_model *model; /* that the graphs were made from; may be NULL */
  tn_arena arena;        /* holds every message; they borrow from the graphs */
  size_t round;
  tn_namespace nodes, functions;
  TN_VECTOR(tn_saved_variable) variables;
  tn_table variable_table;
  TN_VECTOR(struct tn_exported_body *) bodies;
  tn_table body_table;
  TN_VECTOR(TnPb__NamedSignature *) signatures;
  TN_VECTOR(tn_saved_asset) assets;
  TN_VECTOR(struct tn_saved_table *) tables;
  const char *initializers[TN_DTYPE_LIMIT][2]; /* the functions that give a variable its first value, or do not */
} tn_export;

void tn_export_free(tn_export *e);

/* Adds a graph's nodes, and a signature for them. */
tn_status tn_export_graph(tn_export *e, const char *key, const tn_graph *graph);

/* The message for all that has been added, or NULL. */
TnPb__Graph *tn_export_finish(tn_export *e);

/* Gives a node or a function a free name like `wanted`, in `*name`, which is a field of `message` if there is one. An
 * equal message from an earlier graph is shared instead. */
tn_status tn_export_name(tn_export *e, tn_namespace *space, const char *wanted, void *message, char **name);

/* The messages of a namespace, in order, or NULL. */
void *tn_export_messages(tn_export *e, const tn_namespace *space, size_t *count);

void tn_namespace_free(const tn_context *context, tn_namespace *space);

/* Adds a node, and returns its name or NULL. Graph attrs must have been turned into tn_attr_functions. A NULL among the
 * inputs keeps the scope's error. */
const char *tn_export_node(tn_export *e, tn_namespace *space, const char *name, const char *op_type, tn_names inputs,
                           tn_attrs attrs);

#define TN_NO_NAMES TN_EMPTY_PAIR(tn_names, 0)

/* A graph attr as the names of functions. It is an attr of objects, which no file holds otherwise. */
static inline tn_attr tn_attr_functions(const char *name, bool is_list, size_t count, const char *const *functions) {
  tn_attr attr = {.name = name, .kind = TN_ATTR_OBJECT, .is_list = is_list, .count = count};
  attr.as.items = is_list ? (const void *)functions : functions[0];
  return attr;
}

/* A list of strings from C strings; NULL items on failure, which tn_export_node notices. */
tn_attr tn_export_strings(tn_export *e, const char *name, tn_names strings);

/* Adds a constant to the graph itself; and gives "^name". Each returns NULL on failure, or for a NULL name. */
const char *tn_export_constant(tn_export *e, const char *name, const tn_tensor *value);
const char *tn_export_control(tn_export *e, const char *name);

/* Makes a signature that of the init op, which is that node. */
tn_status tn_export_init_op(tn_export *e, TnPb__Signature *signature, const char *node);

/* If a node stands for a model's table, notes the table, and changes how the node is written to name it. */
tn_status tn_export_table(tn_export *e, const tn_node *node, const char **op_type, tn_attrs *attrs);

/* After the last graph: adds what fills the tables that were noted with the entries that they had. */
tn_status tn_export_table_entries(tn_export *e);

/* The number of a variable among `e->variables`, which it joins with the value that it has now. */
tn_status tn_export_variable(tn_export *e, const tn_tensor *handle, uint32_t *index);

/* Adds a variable to the graph itself, unless it is there. */
tn_status tn_export_declare(tn_export *e, uint32_t index, const char *name);

/* Adds a node that gives the handle of a declared variable, to a function that cannot be passed it. */
const char *tn_export_handle(tn_export *e, tn_namespace *space, uint32_t index, const char *name);

/* Adds the ops that save and restore the variables, and writes their checkpoint. `*saver` stays NULL with none. */
tn_status tn_export_checkpoint(tn_export *e, const char *prefix, TnPb__Saver **saver);

/* Adds the node for a constant that has TN_ATTR_ASSET to a SavedModel, and returns its name or NULL. */
const char *tn_export_asset(tn_export *e, const tn_node *node);

/* Copies the assets into `folder`, and lists them. */
tn_status tn_export_assets(tn_export *e, const char *folder, TnPb__MetaGraph *meta_graph);

#endif
