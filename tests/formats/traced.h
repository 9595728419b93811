/* A traced function with all that is hard to save: variables that a loop and a branch capture, and a loose effect. */
#ifndef TENON_TESTS_FORMATS_TRACED_H
#define TENON_TESTS_FORMATS_TRACED_H

#include <tenon/tenon.h>

/* Of x, float32[?, 2]:
 *   three times: x = x @ [[0.5, 1], [-1, 0.25]]; count += 1
 *   output_0 = x + [10, 20] if the given x sums to more than 0, else -x
 *   output_1 = count, which starts at 100; afterwards count += 1000 */
tn_graph *trace_stateful_example(tn_scope *s);

#endif
