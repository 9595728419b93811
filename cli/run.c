#include "session.h"

static int run(tn_scope *s, cli_words operands) {
  cli_session session = {.s = s};
  uint64_t calls = options.repeat ? (uint64_t)options.repeat : 1;
  tn_status status = session_open(&session, operands.items[0]);
  if (status == TN_OK) progress_start("running", calls);
  for (uint64_t done = 0; done < calls && status == TN_OK; progress_set(++done)) status = session_call(&session);
  if (status == TN_OK) status = check_interrupt(s); /* it may have cut a blocking host function short */
  return session_close(&session, status, true);
}

const cli_command run_command = {
    .name = "run",
    .operands = "MODEL",
    .least_operands = 1,
    .most_operands = 1,
    .summary = "Run a model and print its outputs.",
    .details =
        "MODEL is a GraphDef, binary or text, a SavedModel folder, or an ONNX file.\n"
        "NAME is a key of the signature, or a tensor of the graph, as node or node:1.\n"
        "VALUE is an .npy or .csv file, @FILE for its bytes as one string, or a literal: 3, [[1, 2]], \"text\".\n"
        "TARGET is a node's name, a token such as pyfunc_0, or an op type; 'tenon info' lists those to bind.",
    .example = "tenon run model.pb --input 'x=[[1, 2]]' --bind 'PyFunc=libm.so.6:stateless float erff(float x)'",
    .tables = {RUN_TABLES, expect_options, tolerance_options},
    .run = run,
};
