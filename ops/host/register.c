/* The two ops behind every host node, and what a context's hosts share. */
#include "ops/builtin.h"
#include "ops/host/call.h"

tn_status tn_host_fail_codeless(tn_call *call, const tn_host *host) {
  return tn_call_fail(call, TN_FAILED_PRECONDITION,
                      "%s has a prototype but no code; bind it to a function, or supply its outputs in a 'before' hook",
                      host->prototype.name);
}

static tn_status check_kernel(tn_call *call) {
  const tn_host *host = tn_host_of(call->use->attrs);
  if (!host || !host->prototype.is_kernel)
    return tn_call_fail(call, TN_FAILED_PRECONDITION, "no kernel is bound to it; use tn_host_call or a binding");
  return TN_OK;
}

static tn_status run_kernel(tn_call *call) {
  const tn_host *host = tn_host_of(call->use->attrs);
  if (!host->code) return tn_host_fail_codeless(call, host);
  /* The kernel finds its user data where any op's does. */
  const tn_op_use *shared_use = call->use;
  tn_op op = *shared_use->op;
  tn_op_use use = *shared_use;
  op.def.user = host->closures ? host->closures->user : NULL;
  use.op = &op;
  call->use = &use;
  uint64_t serial = call->scope->work->error_serial;
  tn_status status = ((tn_kernel)host->code)(call);
  call->use = shared_use;
  return status ? tn_fail_unexplained(call->scope, status, serial, host->prototype.name) : TN_OK;
}

static bool has_effect(tn_attrs attrs) { return !tn_attrs_find(attrs, "_stateless"); }

static void free_commons(void *user) {
  tn_host_commons *commons = user;
  pthread_mutex_destroy(&commons->handle_lock);
  pthread_mutex_destroy(&commons->plugin_lock);
  tn_free(commons->context, commons->plugins.items);
  tn_free(commons->context, commons);
}

tn_host_commons *tn_host_commons_of(tn_scope *s) { return tn_registry_literal(s, TN_HOST_OP)->def.user; }

tn_status tn_register_host_ops(tn_scope *s) {
  tn_host_commons *commons = tn_allocate_zeroed(s, 1, sizeof *commons);
  if (!commons) return tn_failure(s);
  commons->context = s->context;
  pthread_mutexattr_t recursive;
  pthread_mutexattr_init(&recursive);
  pthread_mutexattr_settype(&recursive, PTHREAD_MUTEX_RECURSIVE);
  pthread_mutex_init(&commons->handle_lock, &recursive);
  pthread_mutexattr_destroy(&recursive);
  pthread_mutex_init(&commons->plugin_lock, NULL);
  TN_TRY(tn_context_defer(s, commons, free_commons));

  enum { FLAGS = TN_OP_STATEFUL | TN_OP_NEVER_FOLDED | TN_OP_ANY_ATTRS };
  const char *inputs = "input: _Tin", *outputs = "output: _Tout", *attrs = "_Tin: list(type), _Tout: list(type)";
  const tn_op_def defs[] = {
      {.name = TN_HOST_OP,
       inputs,
       outputs,
       attrs,
       FLAGS | TN_OP_BORROWS,
       tn_host_check,
       tn_host_run_batch,
       .user = commons},
      {.name = TN_HOST_KERNEL_OP, inputs, outputs, attrs, FLAGS | TN_OP_MAKES_OUTPUTS, check_kernel, run_kernel},
  };
  TN_TRY(tn_op_register_all(s, defs, TN_COUNT_OF(defs)));
  for (size_t i = 0; i < TN_COUNT_OF(defs); i++)
    ((tn_op *)tn_registry_find(s->context, defs[i].name))->has_effect = has_effect;
  return TN_OK;
}
