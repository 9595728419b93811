/* Memory for what a public function hands out until the scope is reset. */
#ifndef TENON_EXECUTOR_BASE_RESULT_H
#define TENON_EXECUTOR_BASE_RESULT_H

#include "executor/base/scope.h"

/* A new arena, which the scope holds; or NULL. */
tn_arena *tn_result_memory(tn_scope *s);

#endif
