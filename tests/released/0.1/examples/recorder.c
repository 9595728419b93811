/* Leaves a small flight recorder on, and reads it back to find the first NaN. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <tenon/tenon.h>
#include <unistd.h>

static tn_status record(tn_scope *s, const char *path) {
  tn_recorder_options options = TN_RECORDER_OPTIONS_INIT;
  options.flags = TN_CALLBACK_AS_PLANNED;
  options.level = TN_RECORD_HEALTH;
  options.max_bytes = 1 << 20;
  options.keep_last = true;
  tn_recorder *recorder = tn_recorder_new(s, path, &options);
  if (!tn_recorder_attach(s, recorder)) return tn_error_code(s);

  tn_tensor *x = tn_tensor_copy(s, TN_FLOAT32, TN_SHAPE(3), (const float[]){4, -1, 9});
  if (!tn_exp(s, tn_sqrt(s, tn_add(s, x, x)))) return tn_error_code(s);
  return tn_recorder_close(s, recorder);
}

static tn_status print_first_nan(tn_scope *s, const char *path) {
  tn_recording *recording = tn_recording_open(s, path);
  const tn_recorded_op *op;
  tn_status status;
  while ((status = tn_recording_next(s, recording, &op)) == TN_OK && op) {
    tn_health health;
    if (op->output_count == 0 || !op->outputs[0]->has_health) continue;
    if ((status = tn_recording_health(s, recording, op->outputs[0], &health)) != TN_OK) break;
    if (health.nans == 0) continue;
    printf("op %" PRIu64 ", %s, gave %" PRIu64 " NaN\n", op->index, op->op_type, health.nans);
    break;
  }
  return status;
}

int main(void) {
  char path[] = "/tmp/tenon-example-XXXXXX";
  int descriptor = mkstemp(path);
  if (descriptor < 0) return 1;
  close(descriptor);

  tn_context *context = tn_context_new(NULL);
  tn_scope *s = tn_scope_new(context);
  bool ok = record(s, path) == TN_OK && print_first_nan(s, path) == TN_OK;
  if (!ok) fprintf(stderr, "%s\n", tn_error_message(s));
  tn_scope_free(s);
  tn_context_free(context);
  unlink(path);
  return !ok;
}
