/* Bindings, and the visit of every node under the name that they know it by. */
#include "formats/model/flow.h"
#include <string.h>

/* Higher is more specific; 0 is no match. */
static size_t match_of(const tn_binding *binding, const tn_bindable *node) {
  const char *target = binding->target;
  if (binding->is_ending)
    return node->is_host && tn_path_ends_with(node->path, target, strlen(target)) ? 4 + strlen(target) : 0;
  if (!strcmp(target, node->path)) return SIZE_MAX;
  if (node->is_py_func && tn_string_is(node->token, target)) return 4;
  if (tn_string_is(node->host_name, target)) return 3;
  if (!strcmp(target, node->op_type)) return 2;
  return node->is_py_func && !strcmp(target, "PyFunc");
}

const tn_binding *tn_binding_matching(const tn_binding *bindings, const tn_bindable *node) {
  const tn_binding *best = NULL;
  for (size_t best_match = 0; bindings; bindings = bindings->older) {
    size_t match = match_of(bindings, node);
    if (match <= best_match) continue;
    best = bindings;
    best_match = match;
  }
  return best;
}

const tn_binding *tn_binding_for(const tn_binding *bindings, const tn_source_node *node, const char *path) {
  if (!bindings || !node->proto || tn_source_is_placeholder(node)) return NULL;
  tn_bindable bindable = {.path = path,
                          .op_type = node->op_type,
                          .token = tn_source_string(node, "token"),
                          .host_name = tn_source_string(node, TN_ATTR_HOST_NAME),
                          .is_host = tn_source_is_host(node),
                          .is_py_func = tn_source_is_py_func(node)};
  return tn_binding_matching(bindings, &bindable);
}

static bool reaches_into(const tn_binding *binding, const char *prefix) {
  const char *target = binding->target;
  if (!binding->is_ending) return !strncmp(target, prefix, strlen(prefix));
  for (const char *slash = target; (slash = strchr(slash, '/')); slash++)
    if (tn_path_ends_with(prefix, target, (size_t)(slash + 1 - target))) return true;
  return !*target;
}

bool tn_bindings_reach_into(const tn_binding *bindings, const char *prefix) {
  for (; bindings; bindings = bindings->older)
    if (reaches_into(bindings, prefix)) return true;
  return false;
}

bool tn_source_callee(const tn_source_node *node, tn_node_kind kind, size_t number, tn_callee *callee) {
  if (kind == TN_NODE_CALL) {
    *callee = (tn_callee){.function = node->op_type, .attr = "f"};
    return number == 0;
  }
  for (size_t i = 0; (kind == TN_NODE_REGISTERED || kind == TN_NODE_TRANSLATED) && i < node->proto->n_attr; i++) {
    const TnPb__Attr *attr = node->proto->attr[i];
    if (!attr->value || attr->key[0] == '_') continue;
    bool is_listed = attr->value->value_case == TN_PB__ATTR_VALUE__VALUE_LIST;
    size_t count = is_listed ? attr->value->list->n_func : attr->value->value_case == TN_PB__ATTR_VALUE__VALUE_FUNC;
    if (number < count) {
      const TnPb__FunctionName *function = is_listed ? attr->value->list->func[number] : attr->value->func;
      *callee = (tn_callee){function->name, attr->key, is_listed, number};
      return true;
    }
    number -= count;
  }
  return false;
}

void tn_append_node_name(tn_text *path, const tn_source_node *node) {
  if (!tn_is_raised(node->name)) tn_text_append(path, node->name, strlen(node->name));
}

tn_status tn_append_callee_label(tn_scope *s, tn_text *path, const tn_op *op, const tn_callee *callee) {
  if (!path->length || path->bytes[path->length - 1] == '/') return TN_OK; /* the caller is raised */
  char *mark = s->work->temporary.next;
  tn_attr attr = {.name = callee->attr, .is_list = callee->is_listed};
  /* ONNX's nodes with bodies become an If or a While, whose attrs have the same names. */
  if (!op && strcmp(attr.name, "f") != 0) op = tn_registry_literal(s, strcmp(attr.name, "body") ? "If" : "While");
  const char *label = tn_body_label(s, &s->work->temporary, op, &attr, callee->index);
  /* The caller's name is in the path already. */
  const char *rest = label ? tn_body_path(s, &s->work->temporary, "", label) : NULL;
  if (rest) tn_text_printf(path, "/%s", rest);
  tn_arena_rewind(s->context, &s->work->temporary, mark);
  return rest ? tn_text_status(s, path) : tn_failure(s);
}

/* Release 0.1 labelled most bodies by the whole name of their attr, and its programs may still ask by such names. */
static void append_old_label(tn_text *path, const tn_callee *callee) {
  if (callee->is_listed)
    tn_text_printf(path, "/branch%zu/", callee->index);
  else if (!strcmp(callee->attr, "then_branch") || !strcmp(callee->attr, "else_branch"))
    tn_text_printf(path, "/%.4s/", callee->attr);
  else if (!strcmp(callee->attr, "f"))
    tn_text_printf(path, "/");
  else
    tn_text_printf(path, "/%s/", callee->attr);
}

enum { WAS_SEEN = 1, IS_ENTERED = 2, HAS_SITES = 4 };

typedef struct survey {
  tn_scope *s;
  tn_source *source;
  const tn_binding *bindings;
  tn_visitor visitor;
  void *user;
  tn_text path, old_path;
  uint8_t *marks; /* for each sheet */
  size_t visit_count;
  int depth;
  bool is_conditional; /* the call that led here */
} survey;

static tn_status survey_sheet(survey *v, tn_sheet *sheet, const tn_order *order, bool is_repeat);

static tn_status survey_call(survey *v, const tn_sheet *caller, const tn_callee *callee) {
  tn_scope *s = v->s;
  tn_sheet *sheet = tn_source_function(s, v->source, callee->function);
  if (!sheet) return tn_failure(s);
  uint8_t *mark = &v->marks[sheet->number];
  if (*mark & IS_ENTERED)
    return tn_fail(s, TN_UNSUPPORTED, "the function '%s' calls itself; recursion is not supported", sheet->name);
  bool is_special = tn_bindings_reach_into(v->bindings, tn_text_string(&v->path)) ||
                    tn_bindings_reach_into(v->bindings, tn_text_string(&v->old_path));
  if (*mark == WAS_SEEN && !is_special) return TN_OK;
  if (v->depth >= s->context->options.max_nesting)
    return tn_fail(s, TN_LIMIT_EXCEEDED, "functions nest deeper than the limit of %d (max_nesting) at '%s'",
                   s->context->options.max_nesting, sheet->name);

  bool is_repeat = *mark & WAS_SEEN;
  /* What a binding by name hides from this call may show at another. */
  *mark |= WAS_SEEN | IS_ENTERED | (is_special ? HAS_SITES : 0);
  v->depth++;
  tn_order order = {0};
  tn_status status = tn_walk(&(tn_reading){s, v->source, sheet}, NULL, &order);
  if (status == TN_OK) status = survey_sheet(v, sheet, &order, is_repeat);
  tn_free(s->context, order.items);
  v->depth--;
  *mark &= (uint8_t)~IS_ENTERED;
  v->marks[caller->number] |= *mark & HAS_SITES;
  return status;
}

static tn_status survey_nodes(survey *v, tn_sheet *sheet, const tn_order *order, const tn_flow *flow, bool is_repeat) {
  bool is_conditional = v->is_conditional;
  tn_scope *s = v->s;
  v->visit_count += order->count;
  if (v->visit_count > s->context->options.max_nodes)
    return tn_fail(s, TN_LIMIT_EXCEEDED, "with its calls inlined, the graph has more than %zu nodes (max_nodes)",
                   s->context->options.max_nodes);
  size_t prefix_length = v->path.length, old_prefix_length = v->old_path.length;
  for (size_t i = 0; i < order->count; i++) {
    const tn_source_node *node = &sheet->nodes[order->items[i]];
    v->path.length = prefix_length;
    tn_append_node_name(&v->path, node);
    TN_TRY(tn_text_status(s, &v->path));
    v->old_path.length = old_prefix_length;
    tn_text_append(&v->old_path, node->name, strlen(node->name));
    TN_TRY(tn_text_status(s, &v->old_path));
    const tn_op *op;
    tn_visit visit = {.reading = {s, v->source, sheet},
                      .node = order->items[i],
                      .kind = tn_source_kind(s->context, v->source, node, &op),
                      .path = tn_text_string(&v->path),
                      .old_path = tn_text_string(&v->old_path),
                      .is_conditional = is_conditional || tn_flow_is_conditional(flow, order->items[i]),
                      .is_repeat = is_repeat};
    visit.binding = tn_binding_for(v->bindings, node, visit.path);
    if (visit.kind == TN_NODE_HOST || visit.kind == TN_NODE_MISSING) v->marks[sheet->number] |= HAS_SITES;
    TN_TRY(v->visitor(&visit, v->user));

    size_t path_length = v->path.length, old_path_length = v->old_path.length;
    tn_callee callee;
    for (size_t k = 0; !visit.binding && tn_source_callee(node, visit.kind, k, &callee); k++) {
      v->path.length = path_length;
      TN_TRY(tn_append_callee_label(s, &v->path, op, &callee));
      v->old_path.length = old_path_length;
      append_old_label(&v->old_path, &callee);
      TN_TRY(tn_text_status(s, &v->old_path));
      v->is_conditional = visit.is_conditional;
      TN_TRY(survey_call(v, sheet, &callee));
    }
  }
  return TN_OK;
}

static tn_status survey_sheet(survey *v, tn_sheet *sheet, const tn_order *order, bool is_repeat) {
  tn_flow flow = {0};
  tn_status status = tn_flow_label(&(tn_reading){v->s, v->source, sheet}, NULL, order, &flow);
  if (status == TN_OK) status = survey_nodes(v, sheet, order, &flow, is_repeat);
  tn_flow_free(v->s->context, &flow);
  return status;
}

tn_status tn_survey(const tn_reading *graph, const tn_binding *bindings, const tn_order *order, tn_visitor visitor,
                    void *user) {
  tn_scope *s = graph->s;
  survey v = {
      s, graph->source, bindings, visitor, user, .path = {.context = s->context}, .old_path = {.context = s->context}};
  v.marks = tn_allocate_zeroed(s, graph->source->functions.count + 1, sizeof *v.marks);
  tn_status status = v.marks ? survey_sheet(&v, graph->sheet, order, false) : tn_failure(s);
  tn_free(s->context, v.marks);
  tn_text_free(&v.path);
  tn_text_free(&v.old_path);
  return status;
}

const tn_binding *tn_model_bindings(tn_model *model) {
  pthread_mutex_lock(&model->lock);
  const tn_binding *bindings = model->bindings;
  pthread_mutex_unlock(&model->lock);
  return bindings;
}

tn_status tn_stop_at_site(const tn_visit *visit, void *user) {
  (void)user;
  return visit->kind == TN_NODE_HOST || visit->kind == TN_NODE_MISSING ? TN_CANCELLED : TN_OK;
}

static tn_status stop_at_match(const tn_visit *visit, void *user) {
  (void)user;
  return visit->binding ? TN_CANCELLED : TN_OK;
}

typedef struct suggestions {
  tn_near near;
  tn_arena arena;
  tn_text sites;
  size_t site_count;
} suggestions;

static tn_status suggest_target(const tn_visit *visit, void *user) {
  enum { MOST_SITES = 8 };
  suggestions *found = user;
  tn_near_offer(&found->near, visit->reading.sheet->nodes[visit->node].op_type);
  if (!visit->reading.sheet->signature) tn_near_offer(&found->near, visit->reading.sheet->nodes[visit->node].name);
  if (visit->kind != TN_NODE_HOST || found->site_count++ >= MOST_SITES) return TN_OK;
  tn_model_site site;
  TN_TRY(tn_describe_site(visit, &found->arena, &site));
  tn_text_printf(&found->sites, "%s'%s' (%s)", found->site_count == 1 ? ". Its host nodes include " : ", ", site.name,
                 *site.token ? site.token : site.op_type);
  return TN_OK;
}

static tn_status refuse_target(tn_scope *s, tn_model *model, const char *target, const tn_order *all) {
  suggestions found = {.near = {.wrong = target}, .sites = {.context = s->context}};
  tn_status status = tn_survey(TN_MODEL_READING(s, model), NULL, all, suggest_target, &found);
  if (status == TN_OK) status = tn_text_status(s, &found.sites);
  if (status == TN_OK)
    status = tn_fail(s, TN_NOT_FOUND, "the binding for '%s' matches no node, token or op type in the model%s%s", target,
                     tn_near_text(&found.near), tn_text_string(&found.sites));
  tn_text_free(&found.sites);
  tn_arena_free(s->context, &found.arena);
  return status;
}

typedef struct lookup {
  const char *name;
  const char *op_type; /* NULL if no node has the name */
  tn_text *renamed;    /* or NULL; gets today's name for one of release 0.1 */
  tn_reading reading;  /* where the node is */
  uint32_t node;
} lookup;

static tn_status stop_at_name(const tn_visit *visit, void *user) {
  lookup *found = user;
  bool has_name = !strcmp(visit->path, found->name);
  if (!has_name && (found->op_type || strcmp(visit->old_path, found->name) != 0)) return TN_OK;
  found->op_type = visit->reading.sheet->nodes[visit->node].op_type;
  found->reading = visit->reading;
  found->node = visit->node;
  if (has_name) return TN_CANCELLED;
  if (found->renamed) tn_text_printf(found->renamed, "%s", visit->path);
  return TN_OK; /* a later node may have the name today */
}

static tn_status look_up(tn_scope *s, tn_model *model, lookup *found) {
  const char *name = found->name;
  const tn_sheet *graph = &model->source.graph;
  /* Only a node whose name starts this one can be it, or call it. A binding under the name leads the survey there. */
  tn_text inside = {.context = s->context};
  tn_text_printf(&inside, "%s/", name);
  tn_binding guide = {.target = tn_text_string(&inside)};
  tn_status status = tn_text_status(s, &inside);
  for (size_t length = strlen(name); status == TN_OK && length > 0; length--) {
    uint32_t node = !name[length] || name[length] == '/' ? tn_sheet_find(graph, name, length) : TN_NO_NODE;
    if (node != TN_NO_NODE)
      status = tn_survey(TN_MODEL_READING(s, model), &guide, &(tn_order){&node, 1, 1}, stop_at_name, found);
  }
  tn_text_free(&inside);
  return status == TN_CANCELLED ? TN_OK : status; /* that is how the visitor stops at the name */
}

static tn_status require_node(tn_scope *s, tn_model *model, lookup *found) {
  TN_TRY(tn_model_require(s, model));
  if (!found->name) return tn_fail_null(s, "the name");
  TN_TRY(look_up(s, model, found));
  return found->op_type ? TN_OK : tn_fail(s, TN_NOT_FOUND, "the model has no node '%s'", found->name);
}

const char *tn_model_node_type(tn_scope *s, tn_model *model, const char *name) {
  lookup found = {.name = name};
  return require_node(s, model, &found) == TN_OK ? found.op_type : NULL;
}

/* TensorFlow's debugger puts a Copy on each edge, and sends the value of an Enter later than it is read. */
static const tn_link *link_to_maker(const tn_sheet *sheet, const tn_link *link) {
  enum { MOST_STEPS = 64 };
  for (int step = 0; step < MOST_STEPS && link->node != TN_NO_NODE; step++) {
    const tn_source_node *node = &sheet->nodes[link->node];
    bool passes_on =
        tn_source_is(node, "Copy") || tn_source_is(node, "CopyHost") || tn_source_flow_op(node) == TN_FLOW_ENTER;
    if (!passes_on || !node->input_count) break;
    link = node->links;
  }
  return link;
}

tn_tensor *tn_model_node_inputs(tn_scope *s, tn_model *model, const char *name, tn_string *token) {
  lookup found = {.name = name};
  const tn_sheet *sheet = require_node(s, model, &found) == TN_OK ? found.reading.sheet : NULL;
  if (!sheet) return NULL;
  const tn_source_node *node = &sheet->nodes[found.node];
  if (token) *token = tn_source_string(node, "token");
  int prefix_length = (int)(strlen(name) - TN_MIN(strlen(name), strlen(node->name)));
  tn_arena arena = {0};
  tn_string *names = tn_arena_allocate(s, &arena, node->input_count, sizeof *names);
  for (size_t i = 0; names && i < node->input_count; i++) {
    const tn_link *link = link_to_maker(sheet, &node->links[i]);
    const char *text = link->text;
    if (link->node != TN_NO_NODE)
      text = tn_arena_printf(s, &arena, "%.*s%s:%u", prefix_length, name, sheet->nodes[link->node].name,
                             tn_source_output_of(&found.reading, link));
    if (text)
      names[i] = (tn_string){strlen(text), text};
    else
      names = NULL;
  }
  tn_tensor *inputs = names ? tn_tensor_copy(s, TN_STRING, TN_SHAPE(node->input_count), names) : NULL;
  tn_arena_free(s->context, &arena);
  return inputs;
}

static tn_status list_all(tn_scope *s, const tn_model *model, tn_order *all) {
  TN_TRY(TN_MAKE_ROOM(s, all, model->source.graph.node_count));
  for (uint32_t i = 0; i < model->source.graph.node_count; i++) all->items[all->count++] = i;
  return TN_OK;
}

static tn_status offer_path(const tn_visit *visit, void *ending) {
  tn_ending_offer(ending, visit->path);
  return TN_OK;
}

tn_status tn_offer_paths(tn_scope *s, tn_model *model, const tn_order *order, tn_ending *ending) {
  tn_order all = {0};
  if (!order) TN_TRY(list_all(s, model, &all));
  tn_binding guide = {.target = "", .is_ending = true};
  tn_status status = tn_survey(TN_MODEL_READING(s, model), &guide, order ? order : &all, offer_path, ending);
  tn_free(s->context, all.items);
  return status;
}

/* Ends with TN_CANCELLED at the first way in which the target matches. `renamed` gets the name of the node, if that is
 * not the target. */
static tn_status find_match(tn_scope *s, tn_model *model, const tn_order *all, tn_binding *binding, tn_text *renamed) {
  const char *target = binding->target;
  TN_TRY(tn_survey(TN_MODEL_READING(s, model), binding, all, stop_at_match, NULL));
  lookup found = {.name = target, .renamed = renamed};
  TN_TRY(look_up(s, model, &found));
  TN_TRY(tn_text_status(s, renamed));
  if (found.op_type) return TN_CANCELLED;

  binding->is_ending = true;
  TN_TRY(tn_survey(TN_MODEL_READING(s, model), binding, all, stop_at_match, NULL));
  binding->is_ending = false;
  tn_ending ending = {target, strlen(target), .paths = *renamed};
  tn_status status = tn_offer_paths(s, model, all, &ending);
  if (status == TN_OK) status = tn_ending_require_unique(s, &ending);
  *renamed = ending.paths;
  TN_TRY(status);
  return ending.count ? TN_CANCELLED : refuse_target(s, model, target, all);
}

static tn_status add_binding(tn_scope *s, tn_model *model, tn_binding binding) {
  binding.target = tn_arena_text(s, &model->arena, binding.target, strlen(binding.target));
  binding.older = model->bindings;
  const tn_binding *kept = binding.target ? tn_arena_copy(s, &model->arena, &binding, 1, sizeof binding) : NULL;
  TN_TRY(kept ? tn_arena_hold(s, &model->arena, binding.host) : tn_failure(s));
  model->bindings = kept;
  return TN_OK;
}

tn_status tn_model_bind(tn_scope *s, tn_model *model, const char *target, const tn_host *host) {
  TN_TRY(tn_model_require(s, model));
  if (!target || !host) return tn_fail_null(s, target ? "the host" : "the target");
  if (!*target) return tn_fail(s, TN_INVALID_ARGUMENT, "the binding's target is empty");
  tn_order all = {0};
  TN_TRY(list_all(s, model, &all));
  tn_binding binding = {.target = target, .host = host};
  tn_text renamed = {.context = s->context};
  tn_status status = find_match(s, model, &all, &binding, &renamed);
  if (renamed.length) binding.target = tn_text_string(&renamed);
  pthread_mutex_lock(&model->lock);
  if (status == TN_CANCELLED) status = add_binding(s, model, binding);
  pthread_mutex_unlock(&model->lock);
  tn_text_free(&renamed);
  tn_free(s->context, all.items);
  return status;
}

static bool sheet_may_have_op(const tn_sheet *sheet, const char *op_type) {
  if (sheet->encoded) return memmem(sheet->encoded, sheet->encoded_length, op_type, strlen(op_type));
  for (size_t i = 0; i < sheet->node_count; i++)
    if (sheet->nodes[i].proto && !strcmp(sheet->nodes[i].op_type, op_type)) return true;
  return false;
}

bool tn_model_may_have_op(tn_model *model, const char *op_type) {
  if (!model || !op_type) return false;
  tn_source *source = &model->source;
  pthread_mutex_lock(&source->lock);
  bool has_op = sheet_may_have_op(&source->graph, op_type);
  for (size_t i = 0; !has_op && i < source->functions.count; i++)
    has_op = sheet_may_have_op(&source->functions.items[i], op_type);
  pthread_mutex_unlock(&source->lock);
  return has_op;
}
