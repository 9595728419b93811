#include "executor/op/registry.h"

tn_op_use tn_role_use(const tn_context *context, tn_role role, const char *name, tn_attr *attrs) {
  const char *const *names = context->role_attrs[role];
  size_t count = 0;
  for (; names[count]; count++) attrs[count].name = names[count];
  return (tn_op_use){.op = context->roles[role], .name = name, .attrs = {count, attrs}};
}
