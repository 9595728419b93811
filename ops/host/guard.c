/* For check_hosts: each buffer is copied between guard bytes for the call, and compared afterwards. */
#include "ops/host/call.h"
#include <string.h>

enum { GUARD_BYTES = 4096 };

typedef struct tn_host_guard {
  uint8_t *inside; /* GUARD_BYTES into its block */
  size_t room, bytes;
  void *original;
} tn_host_guard;

static bool is_buffer(const tn_param *param) { return param->form == TN_FORM_ADDRESS || param->form == TN_FORM_STRING; }

/* Zero only at the far end, where it stops a function that reads on through a string. The seed differs between the two
 * runs of a stateless function, so that one which reads past its input answers differently. */
static uint8_t guard_byte(uint8_t seed, size_t distance) {
  return distance + 1 == GUARD_BYTES ? 0 : (uint8_t)(0x41 + (distance * 7 + seed * 3) % 11);
}

static tn_host_guard *guard_with_room(tn_call *call, tn_host_argument *argument, size_t bytes) {
  if (argument->guard && argument->guard->room >= bytes) return argument->guard;
  size_t room = argument->guard ? TN_MAX(bytes, 2 * argument->guard->room) : bytes;
  tn_host_guard *guard = tn_call_memory(call, 1, sizeof *guard);
  uint8_t *block = guard ? tn_call_memory(call, room + 2 * GUARD_BYTES, 1) : NULL;
  if (!block) return NULL;
  *guard = (tn_host_guard){.inside = block + GUARD_BYTES, .room = room};
  return argument->guard = guard;
}

bool tn_host_guards_enter(tn_host_worker *worker) {
  const tn_prototype *prototype = &worker->host->prototype;
  for (const tn_param *param = prototype->params; param < prototype->result; param++) {
    if (!is_buffer(param)) continue;
    tn_host_argument *argument = &worker->arguments[param->index];
    size_t bytes = param->form == TN_FORM_STRING ? strlen(argument->address) + 1
                                                 : tn_host_buffer_bytes(param, &worker->geometry.sizes[param->index]);
    tn_host_guard *guard = guard_with_room(worker->run->call, argument, bytes);
    if (!guard)
      return tn_fault_set(&worker->fault, tn_call_status(worker->run->call), "out of memory for guarding '%s'",
                          param->name);
    guard->bytes = bytes;
    guard->original = argument->address;
    argument->address = memcpy(guard->inside, guard->original, bytes);
    for (size_t i = 0; i < GUARD_BYTES; i++)
      guard->inside[bytes + i] = *(guard->inside - 1 - i) = guard_byte(worker->run->guard_seed, i);
  }
  return true;
}

static bool verify(const tn_host_guard *guard, uint8_t seed, const tn_param *param, const char *function,
                   tn_fault *fault) {
  for (size_t i = GUARD_BYTES; i--;) {
    if (guard->inside[guard->bytes + i] != guard_byte(seed, i))
      return tn_fault_set(fault, TN_CHECK_FAILED, "%s wrote up to %zu bytes past the end of '%s', which has %zu",
                          function, i + 1, param->name, guard->bytes);
    if (*(guard->inside - 1 - i) != guard_byte(seed, i))
      return tn_fault_set(fault, TN_CHECK_FAILED, "%s wrote up to %zu bytes before the start of '%s'", function, i + 1,
                          param->name);
  }
  return !param->is_const || !memcmp(guard->inside, guard->original, guard->bytes) ||
         tn_fault_set(fault, TN_CHECK_FAILED,
                      "%s changed '%s', which is const; an input that it may destroy is 'scratch inout'", function,
                      param->name);
}

bool tn_host_guards_leave(tn_host_worker *worker, const char *function) {
  const tn_prototype *prototype = &worker->host->prototype;
  for (const tn_param *param = prototype->params; param < prototype->result; param++) {
    if (!is_buffer(param)) continue;
    tn_host_argument *argument = &worker->arguments[param->index];
    const tn_host_guard *guard = argument->guard;
    if (!verify(guard, worker->run->guard_seed, param, function, &worker->fault)) return false;
    if (!param->is_const) memcpy(guard->original, guard->inside, guard->bytes);
    argument->address = guard->original;
  }
  return true;
}
