/* Loading shared libraries and plugins. */
#include "executor/base/sized.h"
#include "ops/host/call.h"
#include <dlfcn.h>
#include <link.h>
#include <string.h>
#include <tenon/plugin.h>
#include <unistd.h>

/* Code is never unmapped: a library may have started threads, been set up by an earlier call, or lent its data. */
enum { OPEN_FLAGS = RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE };

static void *open_path(tn_scope *s, const char *path, const char *name) {
  void *library = dlopen(path, OPEN_FLAGS);
  if (library) return library;
  const char *reason = dlerror();
  bool is_here = !strchr(name, '/') && access(name, F_OK) == 0;
  tn_fail(s, TN_NOT_FOUND, "cannot load the library '%s': %s%s%s%s", name, reason ? reason : "no reason is given",
          is_here ? "; the working directory is never searched, so write './" : "", is_here ? name : "",
          is_here ? "'" : "");
  return NULL;
}

/* The folders that dlopen searches for this code, or NULL. */
static Dl_serinfo *search_path(tn_scope *s) {
  Dl_info info;
  struct link_map *self = NULL;
  Dl_serinfo size;
  if (!dladdr1(&tn_host_class, &info, (void **)&self, RTLD_DL_LINKMAP) || dlinfo(self, RTLD_DI_SERINFOSIZE, &size))
    size = (Dl_serinfo){.dls_size = sizeof size};
  Dl_serinfo *folders = tn_allocate(s, TN_MAX(size.dls_size, sizeof size), 1);
  if (!folders) return NULL;
  *folders = size;
  if (size.dls_cnt && dlinfo(self, RTLD_DI_SERINFO, folders)) folders->dls_cnt = 0;
  return folders;
}

/* An empty or relative entry of LD_LIBRARY_PATH makes the loader look in the working directory. Where it would find
 * something there, the search is made here instead, without those entries. */
static void *open_by_name(tn_scope *s, const char *name) {
  Dl_serinfo *folders = search_path(s);
  if (!folders) return NULL;
  tn_text path = {.context = s->context};
  bool is_shadowed = false, is_found = false;
  for (const Dl_serpath *folder = folders->dls_serpath; !is_found && folder < folders->dls_serpath + folders->dls_cnt;
       folder++) {
    path.length = 0;
    tn_text_printf(&path, "%s/%s", *folder->dls_name ? folder->dls_name : ".", name);
    bool exists = access(tn_text_string(&path), F_OK) == 0;
    is_found = exists && *folder->dls_name == '/';
    is_shadowed |= exists && !is_found;
  }
  void *library = NULL;
  if (tn_text_status(s, &path) == TN_OK) {
    if (is_shadowed && !is_found)
      tn_fail(s, TN_NOT_FOUND,
              "cannot load the library '%s': the working directory is never searched; give its path, with a slash",
              name);
    else
      library = open_path(s, is_shadowed ? tn_text_string(&path) : name, name);
  }
  tn_text_free(&path);
  tn_free(s->context, folders);
  return library;
}

void *tn_library_open(tn_scope *s, const char *name) {
  if (!name || !*name) return open_path(s, NULL, "");
  return strchr(name, '/') ? open_path(s, name, name) : open_by_name(s, name);
}

void tn_library_close(void *library) { dlclose(library); }

tn_code tn_library_find(tn_scope *s, void *library, const char *library_name, const char *symbol) {
  void *address = dlsym(library, symbol);
  Dl_info info;
  const ElfW(Sym) *entry = NULL;
  bool is_data = address && dladdr1(address, &info, (void **)&entry, RTLD_DL_SYMENT) && entry &&
                 ELF64_ST_TYPE(entry->st_info) == STT_OBJECT;
  if (address && !is_data) return (tn_code)address;
  const char *where = library_name && *library_name ? library_name : "the running program";
  tn_text fortran = {.context = s->context};
  tn_text_printf(&fortran, "%s_", symbol);
  if (is_data)
    tn_fail(s, TN_INVALID_ARGUMENT, "'%s' in %s is a variable, not a function", symbol, where);
  else if (!fortran.failed && dlsym(library, fortran.bytes))
    tn_fail(s, TN_NOT_FOUND, "there is no function '%s' in %s; did you mean '%s'?", symbol, where, fortran.bytes);
  else
    tn_fail(s, TN_NOT_FOUND, "there is no function '%s' in %s", symbol, where);
  tn_text_free(&fortran);
  return NULL;
}

static bool has_started(tn_host_commons *commons, const tn_plugin *plugin) {
  bool is_listed = false;
  pthread_mutex_lock(&commons->plugin_lock);
  for (size_t i = 0; i < commons->plugins.count; i++) is_listed |= commons->plugins.items[i] == plugin;
  pthread_mutex_unlock(&commons->plugin_lock);
  return is_listed;
}

/* Lists a plugin ahead of its start, since that cannot be undone if there is then no room. */
static tn_status set_started(tn_scope *s, const tn_plugin *plugin, bool is_started) {
  tn_host_commons *commons = tn_host_commons_of(s);
  pthread_mutex_lock(&commons->plugin_lock);
  tn_status status = is_started ? TN_PUSH(s, &commons->plugins, plugin) : TN_OK;
  for (size_t i = 0; !is_started && i < commons->plugins.count; i++)
    if (commons->plugins.items[i] == plugin)
      commons->plugins.items[i] = commons->plugins.items[--commons->plugins.count];
  pthread_mutex_unlock(&commons->plugin_lock);
  return status;
}

static tn_status start_plugin(tn_scope *s, void *library) {
  const tn_plugin *(*entry)(void) = (const tn_plugin *(*)(void))dlsym(library, "tn_plugin_entry");
  const tn_plugin *plugin = entry ? entry() : NULL;
  if (!plugin) return tn_fail(s, TN_NOT_FOUND, "it has no entry point tn_plugin_entry, which TN_PLUGIN defines");
  if (plugin->abi != TN_PLUGIN_ABI)
    return tn_fail(s, TN_UNSUPPORTED, "it was built for ABI version %d, and this is version %d; rebuild it",
                   plugin->abi, TN_PLUGIN_ABI);
  if (plugin->size < TN_RELEASED_SIZE(tn_plugin) || !plugin->start)
    return tn_fail(s, TN_INVALID_ARGUMENT, "its entry point gives no start function");
  if (has_started(tn_host_commons_of(s), plugin)) return TN_OK;
  TN_TRY(set_started(s, plugin, true));
  uint64_t serial = s->work->error_serial;
  tn_scope *child = tn_scope_enter(s);
  tn_status status = child ? plugin->start(child) : tn_failure(s);
  if (child) tn_scope_leave(child);
  if (!status) return TN_OK;
  set_started(s, plugin, false); /* only listing can fail */
  return tn_fail_unexplained(s, status, serial, "its start function");
}

tn_status tn_plugin_load(tn_scope *s, const char *name) {
  if (!s || !name) return tn_fail_null(s, "the plugin's name");
  if (!*name) return tn_fail(s, TN_INVALID_ARGUMENT, "the plugin's name is empty");
  void *library = tn_library_open(s, name);
  if (!library) return tn_failure(s);
  tn_status status = start_plugin(s, library);
  tn_library_close(library);
  return status ? tn_fail_within(s, "plugin '%s'", name) : TN_OK;
}
