/* Two targets that make programs for compare.c. */
#include "executor/base/context.h"
#include "tests/fuzz/program.h"
#include <unistd.h>

enum { SEED_BYTES = 4, MOST_PICKS = 10 };

/* Without a back end, a converted graph would only run its fallback; and so it mostly would unless they are required.
 */
void require_engines(tn_scope *s) {
  static const char plugin[] = BUILD_DIR "/" TN_ONEDNN_PLUGIN;
  if (access(plugin, F_OK) != 0) return;
  require(tn_plugin_load(s, plugin) == TN_OK && tn_engines_require(s, true) == TN_OK, "%s", tn_error_message(s));
}

/* Four bytes seed how the program is run, and then four each step: any op of the registry, or a layer. */
void fuzz_ops(tn_scope *s, const uint8_t *bytes, size_t length) {
  program p = {.s = s};
  const tn_context *context = s->context;
  for (size_t at = SEED_BYTES; at + SEED_BYTES <= length && at <= MOST_PICKS * SEED_BYTES && !p.last_step_fails;
       at += SEED_BYTES) {
    dice d = dice_from(bytes + at, SEED_BYTES);
    size_t number = bytes[at] | (size_t)(bytes[at + 1] & 63) << 8;
    if (bytes[at + 1] >> 6 == 3)
      add_layer(&p, &d, !p.step_count, 4);
    else
      add_step(&p, &d, context->ops.items[number % context->ops.count]);
  }
  dice d = dice_from(bytes, TN_MIN(length, SEED_BYTES));
  compare_program(&p, &d, false);
  tn_arena_free(context, &p.arena);
}

/* All the bytes seed a network that starts with a product. */
void fuzz_layers(tn_scope *s, const uint8_t *bytes, size_t length) {
  program p = {.s = s};
  dice d = dice_from(bytes, length);
  unsigned wildness = ONE_OF(&d, unsigned, 0, 0, 3, 8);
  for (int64_t left = roll_between(&d, 2, 8); left; left--) add_layer(&p, &d, !p.step_count, wildness);
  compare_program(&p, &d, true);
  tn_arena_free(s->context, &p.arena);
}
