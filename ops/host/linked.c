/* One call whose arguments hold pointers: containers, lists of strings, objects and callbacks. */
#include "ops/host/call.h"
#include <inttypes.h>
#include <string.h>

/* Inner containers come later in the list, so they are filled first. */
static void fill_containers(tn_host_worker *worker) {
  const tn_prototype *prototype = &worker->host->prototype;
  for (size_t i = prototype->param_count; i--;) {
    const tn_param *member = &prototype->params[i];
    if (!member->container) continue;
    const tn_param_size *size = &worker->geometry.sizes[i];
    void *pointer = member->passing == TN_PASS_CONSTANT ? size->cell.pointer : worker->arguments[i].address;
    const void *from = member->is_inline ? pointer : &pointer;
    size_t bytes = member->is_inline ? (size_t)size->bytes : sizeof pointer;
    const tn_host_argument *container = &worker->arguments[member->container->index];
    memcpy(container->buffer + member->offset, from, bytes);
    /* Under check_hosts, C is shown a copy. */
    if (container->address != container->buffer) memcpy((char *)container->address + member->offset, from, bytes);
  }
}

static void empty_containers(tn_host_worker *worker) {
  const tn_prototype *prototype = &worker->host->prototype;
  for (const tn_param *member = prototype->params; member < prototype->result; member++)
    if (member->is_inline && !member->is_const)
      memcpy(worker->arguments[member->index].address,
             worker->arguments[member->container->index].buffer + member->offset,
             worker->geometry.sizes[member->index].bytes);
}

static bool keep_list(tn_host_worker *worker, const tn_param *param, char *const *list, int64_t count) {
  if (param->first_output >= worker->host->prototype.output_count) return true;
  for (int64_t i = 0; i < count; i++) {
    if (!list || !list[i])
      return tn_fault_set(&worker->fault, TN_HOST_FAILED, "left NULL in place of string %" PRId64 " of '%s'", i,
                          param->name);
    if (!tn_host_keep_text(worker, param->first_output, i, list[i], strlen(list[i]))) return false;
  }
  return true;
}

/* Copies the strings that were given, and releases those that are owned. A function that failed tells no count. */
TN_CALLS_BY_ABI static bool collect_list(tn_host_worker *worker, const tn_param *param, bool has_succeeded,
                                         bool is_wanted) {
  char **stored = (char **)worker->arguments[param->index].buffer;
  int64_t count = 1;
  bool is_counted = has_succeeded && tn_host_read_lengths(worker, param, &count);
  bool is_kept =
      is_counted && is_wanted && keep_list(worker, param, param->is_indirect ? (char **)*stored : stored, count);
  if (!param->release_name) return is_kept;
  if (param->is_indirect || !param->rank)
    count = 1;
  else if (!is_counted)
    count = 0;
  for (int64_t i = 0; i < count; i++)
    if (stored[i]) ((tn_destructor)worker->host->helpers[param->index].release)(stored[i]);
  return is_kept;
}

/* Whatever has gone wrong, all that the function gave is taken over or released. */
static bool collect_all(tn_host_worker *worker, const tn_taken_objects *taken) {
  const tn_prototype *prototype = &worker->host->prototype;
  bool is_whole = tn_host_collect_result(worker);
  bool is_intact = !worker->run->is_guarded || tn_host_guards_leave(worker, "it");
  if (is_intact && prototype->has_members) empty_containers(worker);
  if (prototype->has_objects) is_whole &= tn_objects_collect(worker, taken, is_intact);
  if (!is_intact) return false;
  bool has_succeeded = !prototype->has_status || tn_host_check_statuses(worker);
  is_whole &= has_succeeded;
  for (const tn_param *param = prototype->params; prototype->has_lists && param < prototype->result; param++)
    if (param->type.ctype == TN_C_STRING && param->is_output)
      is_whole &= collect_list(worker, param, has_succeeded, is_whole);
  return is_whole && (!prototype->has_aftermath || tn_host_collect_params(worker));
}

bool tn_host_call_linked(tn_host_worker *worker) {
  const tn_prototype *prototype = &worker->host->prototype;
  tn_taken_objects taken;
  taken.count = 0;
  if (prototype->has_objects && !tn_objects_lock(worker, &taken)) return false;
  if (prototype->has_members) fill_containers(worker);
  tn_fault inner;
  bool is_answered = tn_callbacks_call(worker, &inner);
  /* Strings that the function lent may lie in an object, so that stays locked until they are copied. */
  bool is_collected = collect_all(worker, &taken);
  tn_objects_unlock(&taken);
  if (!is_answered) worker->fault = inner;
  return is_answered && is_collected;
}
