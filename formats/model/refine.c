/* What the whole model tells of its host nodes: their shapes, and how little of a name is enough to bind each. */
#include "executor/graph/lowering.h"
#include "formats/model/model.h"

tn_status tn_note_site_shapes(const tn_visit *visit, tn_arena *arena, const tn_model_site *site,
                              tn_model_site_shapes *shapes) {
  const tn_reading *reading = &visit->reading;
  size_t count = site->input_count + site->output_count;
  tn_shape *all = tn_arena_allocate(reading->s, arena, count, sizeof *all);
  if (!all) return tn_failure(reading->s);
  for (size_t i = 0; i < count; i++) {
    const tn_link *link = i < site->input_count ? &reading->sheet->nodes[visit->node].links[i] : NULL;
    uint32_t node = link ? link->node : visit->node;
    all[i] = TN_ANY_SHAPE;
    if (node == TN_NO_NODE || !reading->sheet->nodes[node].proto) continue;
    uint32_t output = link ? tn_source_output_of(reading, link) : (uint32_t)(i - site->input_count);
    tn_status status = tn_noted_shape(reading, node, output, arena, &all[i]);
    if (status == TN_OUT_OF_MEMORY) return status;
    if (status != TN_OK) all[i] = TN_ANY_SHAPE; /* a bad note is no reason to withhold the rest */
  }
  *shapes = (tn_model_site_shapes){all, all + site->input_count};
  return TN_OK;
}

typedef struct refinement {
  tn_scope *s;
  tn_model *model;
  tn_arena *arena;
  tn_model_site *sites;
  tn_model_site_shapes *shapes;
  tn_table names;
} refinement;

static tn_status merge_shape(const refinement *r, tn_shape *known, tn_shape found) {
  int64_t dims[TN_MAX_RANK];
  if (found.rank < 0 || !tn_shape_compatible(*known, found)) return TN_OK;
  *known = tn_shape_merge(*known, found, dims);
  known->dims = tn_arena_copy(r->s, r->arena, known->dims, (size_t)known->rank, sizeof *dims);
  return known->dims ? TN_OK : tn_failure(r->s);
}

static tn_status take_shapes(const refinement *r, const tn_graph *graph) {
  for (size_t i = 0; i < graph->nodes.count; i++) {
    const tn_node *node = graph->nodes.items[i];
    uint32_t number = tn_find_site(r->sites, &r->names, node->use.name);
    if (number == TN_NO_NODE || node->input_count != r->sites[number].input_count) continue;
    tn_shape *inputs = (tn_shape *)r->shapes[number].inputs;
    for (size_t k = 0; k < node->input_count; k++)
      TN_TRY(merge_shape(r, &inputs[k], tn_graph_value(graph, node->inputs[k])->shape));
  }
  return TN_OK;
}

/* A signature with its calls inlined, for the shapes that its inputs declare. It is made without the init op. */
static tn_graph *specialize(tn_scope *s, tn_model *model, const char *key, tn_arena *arena) {
  tn_model_query query = TN_MODEL_QUERY_INIT;
  query.signature = key;
  tn_cut cut = {0};
  tn_order order = {0};
  tn_graph *graph = NULL;
  if (tn_model_cut(s, model, &query, arena, &cut) == TN_OK &&
      tn_walk(TN_MODEL_READING(s, model), &cut, &order) == TN_OK)
    graph = tn_arena_adopt(s, arena, tn_import(s, model, NULL, &cut, &order));
  tn_cut_free(s->context, &cut);
  tn_free(s->context, order.items);
  tn_tensor **specs = graph ? tn_arena_allocate(s, arena, graph->inputs.count, sizeof *specs) : NULL;
  if (!specs) return NULL;
  for (size_t i = 0; i < graph->inputs.count; i++) specs[i] = (tn_tensor *)graph->inputs.items[i].spec;
  return tn_graph_specialize(s, graph, (tn_list){graph->inputs.count, specs});
}

/* A signature that cannot be made tells no shapes, and says why when it is asked for. */
static tn_status infer_shapes(const refinement *r, const char *key) {
  tn_scope *trial = tn_scope_new(r->s->context);
  tn_arena arena = {0};
  tn_graph *graph = trial ? specialize(trial, r->model, key, &arena) : NULL;
  tn_status status = graph ? take_shapes(r, graph) : TN_OK;
  if (!graph && tn_error_code(trial) == TN_OUT_OF_MEMORY) status = tn_fail(r->s, TN_OUT_OF_MEMORY, "out of memory");
  tn_release(graph);
  tn_arena_free(r->s->context, &arena);
  tn_scope_free(trial);
  return status;
}

/* The end of some host nodes' names. */
typedef struct ending {
  const char *text;
  const tn_model_site *last;
  bool is_mixed; /* they may stand for different functions */
} ending;

typedef struct endings {
  TN_VECTOR(ending) all;
  tn_table table;
} endings;

static ending *find_ending(const endings *known, const char *text) {
  uint64_t hash = tn_hash_text(text);
  uint32_t index;
  for (size_t cursor = 0; known->all.items && tn_table_next(&known->table, hash, &cursor, &index);)
    if (!strcmp(known->all.items[index].text, text)) return &known->all.items[index];
  return NULL;
}

/* The length of the name of the top-level node that calls a site, or 0. */
static size_t caller_length(const tn_model *model, const char *name) {
  for (const char *slash = name; (slash = strchr(slash, '/')); slash++) {
    uint32_t node = tn_sheet_find(&model->source.graph, name, (size_t)(slash - name));
    if (node != TN_NO_NODE) return (size_t)(slash - name);
  }
  return 0;
}

/* TensorFlow traces a callback anew for each signature, under another token. */
static bool are_one_callback(const tn_model *model, const tn_model_site *a, const tn_model_site *b) {
  if (!strcmp(a->token, b->token)) return true;
  size_t a_caller = caller_length(model, a->name), b_caller = caller_length(model, b->name);
  return model->signatures.count > 1 && a_caller && b_caller && strncmp(a->name, b->name, a_caller + 1) != 0;
}

/* The ending that is one part longer than `text`, or NULL. Start with the end of the name. */
static const char *longer_ending(const char *name, const char *text) {
  if (text == name) return NULL;
  text--;
  while (text > name && text[-1] != '/') text--;
  return text;
}

static tn_status add_endings(const refinement *r, endings *known, const tn_model_site *site) {
  for (const char *text = strchr(site->name, 0); (text = longer_ending(site->name, text));) {
    ending *found = find_ending(known, text);
    if (found) {
      found->is_mixed |= !are_one_callback(r->model, found->last, site);
      found->last = site;
    } else {
      TN_TRY(TN_PUSH(r->s, &known->all, (ending){text, site, false}));
      TN_TRY(tn_table_add(r->s, &known->table, tn_hash_text(text), (uint32_t)known->all.count - 1));
    }
  }
  return TN_OK;
}

/* An ending counts only where nothing matches in full. */
static bool may_match_in_full(const refinement *r, const char *text) {
  if (caller_length(r->model, text) || tn_sheet_find(&r->model->source.graph, text, strlen(text)) != TN_NO_NODE)
    return true;
  return !strncmp(text, "pyfunc_", strlen("pyfunc_")) || !strcmp(text, "PyFunc") || !strcmp(text, "PyFuncStateless") ||
         !strcmp(text, "EagerPyFunc") || tn_op_find(r->s->context, text);
}

static const char *target_for(const refinement *r, const endings *known, const tn_model_site *site) {
  if (*site->prototype && *site->token) return site->token; /* the name of a saved call's function */
  const char *text = longer_ending(site->name, strchr(site->name, 0));
  while (text && text != site->name && (find_ending(known, text)->is_mixed || may_match_in_full(r, text)))
    text = longer_ending(site->name, text);
  bool can_be_written = text && !text[strcspn(text, "=#'\" \t\r\n")];
  if (can_be_written) return text;
  return *site->token ? site->token : site->name;
}

static tn_status suggest_bindings(const refinement *r, size_t count) {
  endings known = {0};
  tn_status status = TN_OK;
  for (size_t i = 0; status == TN_OK && i < count; i++)
    if (!r->sites[i].is_missing_op) status = add_endings(r, &known, &r->sites[i]);
  for (size_t i = 0; status == TN_OK && i < count; i++) {
    tn_model_site *site = &r->sites[i];
    if (site->is_missing_op) continue;
    site->binding = tn_suggest_host_binding(r->s, r->arena, target_for(r, &known, site), site, &r->shapes[i]);
    if (!site->binding) status = tn_failure(r->s);
  }
  tn_free(r->s->context, known.all.items);
  tn_table_free(r->s->context, &known.table);
  return status;
}

tn_status tn_refine_sites(tn_scope *s, tn_model *model, tn_arena *arena, tn_model_site *sites,
                          tn_model_site_shapes *shapes, size_t count) {
  bool has_hosts = false;
  for (size_t i = 0; i < count; i++) has_hosts |= !sites[i].is_missing_op;
  if (!has_hosts) return TN_OK;
  refinement r = {s, model, arena, sites, shapes, {0}};
  tn_status status = tn_index_sites(s, sites, count, &r.names);
  for (size_t i = 0; status == TN_OK && i < TN_MAX(model->signatures.count, 1); i++)
    status = infer_shapes(&r, model->signatures.count ? model->signatures.items[i].key : NULL);
  tn_table_free(s->context, &r.names);
  return status == TN_OK ? suggest_bindings(&r, count) : status;
}
