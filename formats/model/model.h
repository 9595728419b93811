/* A loaded model, and the steps from it to a graph: walk what is needed, survey it for unbound nodes, import it. */
#ifndef TENON_FORMATS_MODEL_MODEL_H
#define TENON_FORMATS_MODEL_MODEL_H

#include "executor/op/label.h"
#include "formats/model/source.h"
#include "formats/tensorflow/saved_model.pb-c.h"
#include <tenon/model.h>

#define TN_DEFAULT_SIGNATURE "serving_default"
#define TN_INIT_SIGNATURE "__saved_model_init_op"

/* The node of a graph that stands for an unbound one has this list: the saved name and prototype, or two "". */
#define TN_ATTR_UNBOUND "_unbound"

/* The constant that holds an asset's path has this attr, with its name below assets/. */
#define TN_ATTR_ASSET "_asset"

typedef struct tn_binding {
  const char *target;
  const tn_host *host;
  const struct tn_binding *older;
  bool is_ending; /* it takes the host nodes whose paths end with the target; "" takes none, and reaches everywhere */
} tn_binding;

typedef struct tn_model_variable {
  const char *key;
  tn_tensor *handle;
} tn_model_variable;

/* One of the nodes that make up the init op. */
typedef struct tn_init_step {
  uint32_t node;
  bool is_done;
} tn_init_step;

struct tn_model {
  tn_object object;
  tn_source source;
  const char *format;
  const char *folder; /* its real path; NULL for a model from memory */
  bool is_saved_model;
  bool is_being_read;                   /* so no other thread has it yet */
  TN_VECTOR(tn_model_entry) signatures; /* sorted by key */

  pthread_mutex_t lock; /* over all that follows */
  tn_arena arena;
  const tn_binding *bindings; /* newest first; a list is never changed, so one pointer is a snapshot */
  TN_VECTOR(tn_model_variable) variables;
  tn_table variable_keys;
  TN_VECTOR(tn_model_variable) tables; /* the arena holds their handles */
  tn_table table_keys;
  const tn_model_info *info;
  size_t ops_when_described;
  TN_VECTOR(tn_init_step) init_steps;
  bool is_initializing;
  pthread_t initializer;
  pthread_cond_t initialized;
};

/* The address of a reading of the model's own graph. */
#define TN_MODEL_READING(s, model) (&(tn_reading){s, &(model)->source, &(model)->source.graph})

/* Fails if `model` is NULL or another kind of object. */
tn_status tn_model_require(tn_scope *s, const tn_model *model);

const tn_binding *tn_model_bindings(tn_model *model);

/* Reads what a SavedModel has beside its graph, and restores its variables. `folder` is NULL for one in memory. */
tn_status tn_model_read_saved(tn_scope *s, tn_model *model, const tn_file *file, tn_bytes bytes, const char *folder);

/* Adds the steps of the init op of that name to those of the model. */
tn_status tn_model_list_init_steps(tn_scope *s, tn_model *model, const char *init_op);

/* In a file that Tenon saved, reads the nodes that give each signature's ports in order. */
tn_status tn_model_read_markers(tn_scope *s, tn_model *model);

/* The node that runs the effects of a signature saved by Tenon, or TN_NO_NODE. */
uint32_t tn_model_find_marker(const tn_model *model, const char *key);

/* Refuses a node that a later version of Tenon saved. */
tn_status tn_check_saved_format(tn_scope *s, const tn_source_node *node);

/* Fails, saying what it is and what to do, if a file or folder is a known thing that is not a model. */
tn_status tn_refuse_other_file(tn_scope *s, const char *path, tn_bytes bytes);
tn_status tn_refuse_other_folder(tn_scope *s, const char *path);

/* The handle of the variable that a TN_NODE_VARIABLE stands for, borrowed. */
tn_tensor *tn_model_variable_of(tn_scope *s, tn_model *model, const tn_sheet *sheet, const tn_source_node *node);

tn_status tn_model_restore(tn_scope *s, tn_model *model, const char *restore_op, const char *folder);

/* A tensor or node of the graph itself that is fed, fetched or run. */
typedef struct tn_tap {
  const char *name;
  uint32_t node, output;
  const tn_tensor *example; /* of a feed; may be NULL */
} tn_tap;

typedef TN_VECTOR(tn_tap) tn_taps;
typedef TN_VECTOR(uint32_t) tn_order;

typedef struct tn_cut {
  const char *name;
  tn_taps feeds, fetches, targets;
  tn_sheet *graph; /* with calls opened for these names; if NULL, the model's own */
} tn_cut;

void tn_cut_free(const tn_context *context, tn_cut *cut);

/* The number of the last feed of that tensor, or TN_NO_NODE. */
uint32_t tn_cut_find_feed(const tn_cut *cut, uint32_t node, uint32_t output);

/* Fills a zeroed cut for a query. Its names last as long as `arena`, the query and the model. */
tn_status tn_model_cut(tn_scope *s, tn_model *model, const tn_model_query *query, tn_arena *arena, tn_cut *cut);

/* Appends the outputs of the nodes that nothing reads. */
tn_status tn_model_ends(tn_scope *s, tn_model *model, tn_arena *arena, tn_taps *ends);

/* Appends the nodes that a cut of the graph itself needs, or (`cut` is NULL) that a function does, each after all that
 * it reads. Names a cycle or a dangling input. */
tn_status tn_walk(const tn_reading *reading, const tn_cut *cut, tn_order *order);

/* Whether a node of a function runs even if no result reads it. */
bool tn_source_has_effect(const tn_reading *reading, const tn_source_node *node);

/* If `name` leads into a function, makes the reading's sheet a copy, in `arena`, that has a node of that name. */
tn_status tn_open_calls_towards(tn_reading *reading, tn_arena *arena, const char *name);

/* Runs the steps of the init op that have not run and can. Appends to `blocked` those that need a binding. */
tn_status tn_model_initialize(tn_scope *s, tn_model *model, tn_taps *blocked);

/* The function of a node with that number among those it calls, or NULL past the last. */
typedef struct tn_callee {
  const char *function;
  const char *attr;
  bool is_listed;
  size_t index; /* in the list */
} tn_callee;
bool tn_source_callee(const tn_source_node *node, tn_node_kind kind, size_t number, tn_callee *callee);

/* Appends a node's part of a path. A raised If or While has none. */
void tn_append_node_name(tn_text *path, const tn_source_node *node);

/* Appends to the path of a calling node what goes before the names in its callee: "/" or "/then/". `op` is NULL for a
 * node that calls a function by its name. */
tn_status tn_append_callee_label(tn_scope *s, tn_text *path, const tn_op *op, const tn_callee *callee);

/* What a target can match, in a model or a recording. */
typedef struct tn_bindable {
  const char *path, *op_type;
  tn_string token, host_name;
  bool is_host, is_py_func;
} tn_bindable;

/* The most specific match, or NULL. */
const tn_binding *tn_binding_matching(const tn_binding *bindings, const tn_bindable *node);

/* The host for a node whose name, with those of its callers, is `path`; or NULL. */
const tn_binding *tn_binding_for(const tn_binding *bindings, const tn_source_node *node, const char *path);

/* Whether some target starts with `prefix`, so that the function called there may differ from its other uses. */
bool tn_bindings_reach_into(const tn_binding *bindings, const char *prefix);

/* Visits nodes, and those of the functions that they call, in order. */
typedef struct tn_visit {
  tn_reading reading;
  uint32_t node;
  tn_node_kind kind;
  const char *path;
  const char *old_path;      /* as release 0.1 had it */
  const tn_binding *binding; /* or NULL */
  bool is_conditional;       /* it is in a first-generation branch, which may never be taken */
  bool is_repeat;            /* its function was visited through another call */
} tn_visit;

/* Returning TN_CANCELLED ends the survey with that status, and no error. */
typedef tn_status (*tn_visitor)(const tn_visit *visit, void *user);

tn_status tn_survey(const tn_reading *graph, const tn_binding *bindings, const tn_order *order, tn_visitor visitor,
                    void *user);

/* Offers the path of each of the nodes, and of those that they call. A NULL `order` is the whole graph. */
tn_status tn_offer_paths(tn_scope *s, tn_model *model, const tn_order *order, tn_ending *ending);

/* A visitor that ends the survey at a host node or a missing op. */
tn_status tn_stop_at_site(const tn_visit *visit, void *user);

/* Describes a node that needs a binding, in `arena`. */
tn_status tn_describe_site(const tn_visit *visit, tn_arena *arena, tn_model_site *site);

/* The binding of a site that has all else, in `arena`: "" if none is known to be right; NULL on failure. */
const char *tn_suggest_binding(const tn_visit *visit, tn_arena *arena, const tn_model_site *site);

/* Fills a table, by which the number of the site with a name is then found; or TN_NO_NODE. */
tn_status tn_index_sites(tn_scope *s, const tn_model_site *sites, size_t count, tn_table *names);
uint32_t tn_find_site(const tn_model_site *sites, const tn_table *names, const char *name);

/* The shape that the file declares or notes for an output, in `arena`. */
tn_status tn_noted_shape(const tn_reading *reading, uint32_t node, uint32_t output, tn_arena *arena, tn_shape *shape);

/* The shapes that the file notes for a site's inputs and outputs, in `arena`. */
tn_status tn_note_site_shapes(const tn_visit *visit, tn_arena *arena, const tn_model_site *site,
                              tn_model_site_shapes *shapes);

/* Adds to those what follows from the model's inputs. Then gives the binding of each host node those extents, and the
 * shortest name that is enough. */
tn_status tn_refine_sites(tn_scope *s, tn_model *model, tn_arena *arena, tn_model_site *sites,
                          tn_model_site_shapes *shapes, size_t count);

/* A host node's binding by that target, for a function of whole arrays where their extents are known; in `arena`. */
const char *tn_suggest_host_binding(tn_scope *s, tn_arena *arena, const char *target, const tn_model_site *site,
                                    const tn_model_site_shapes *shapes);

/* The name by which a missing op's output is read, with ":INDEX" unless that is 0; "" if it is read by its number; NULL
 * on failure. */
const char *tn_output_label(const tn_visit *visit, tn_arena *arena, size_t output);

/* One binding serves all nodes of a missing op, so this withdraws it where they need different ones. `node_counts`, if
 * not NULL, starts zeroed, and gets their number at the first of them, and 1 at each host node. */
tn_status tn_group_sites(tn_scope *s, tn_model_site *sites, size_t count, size_t *node_counts);

/* Fails with TN_FAILED_PRECONDITION if any of the nodes needs a binding, listing them all. */
tn_status tn_refuse_unbound(const tn_reading *graph, tn_model *model, const tn_binding *bindings,
                            const tn_order *order);

/* A graph, which the caller owns, of the nodes that a walk of the cut gave. */
tn_graph *tn_import(tn_scope *s, tn_model *model, const tn_binding *bindings, const tn_cut *cut, const tn_order *order);

/* Converts an attr that holds no function. What it points to is borrowed from the file, or lives in `arena`. `def`, if
 * not NULL, gives the kind of an empty list. */
tn_status tn_attr_from_proto(tn_scope *s, tn_source *source, tn_arena *arena, const TnPb__Attr *proto,
                             const tn_attr_def *def, tn_attr *attr);

/* Gives such an attr of floats the 64 bits that Tenon saved beside it, if it did. */
void tn_restore_exact_floats(const tn_source_node *node, tn_attr *attr);

#endif
