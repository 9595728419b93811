/* A plugin as a later version of the headers would build it. */
#include <tenon/plugin.h>

const tn_plugin *tn_plugin_entry(void) {
  static const tn_plugin plugin = {sizeof plugin, TN_PLUGIN_ABI + 1, NULL};
  return &plugin;
}
