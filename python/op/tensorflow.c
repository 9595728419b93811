#include "tensorflow.h"

#include <dlfcn.h>

struct tf_api tf;

/* Python keeps TensorFlow's libraries out of the global scope, and a server may have them linked in. */
static void *find(const char *name) {
  static const char *const libraries[] = {"libtensorflow_framework.so.2", "libtensorflow_cc.so.2",
                                          "libtensorflow.so.2"};
  void *function = dlsym(RTLD_DEFAULT, name);
  for (size_t i = 0; !function && i < sizeof libraries / sizeof *libraries; i++) {
    void *library = dlopen(libraries[i], RTLD_LAZY | RTLD_NOLOAD);
    if (!library) continue;
    function = dlsym(library, name);
    dlclose(library);
  }
  return function;
}

const char *tf_find_functions(void) {
#define TF_ROW(result, name, parameters) {"TF_" #name, (void **)&tf.name},
  static const struct {
    const char *name;
    void **place;
  } functions[] = {TF_FUNCTIONS(TF_ROW)};
  for (size_t i = 0; i < sizeof functions / sizeof *functions; i++) {
    *functions[i].place = find(functions[i].name);
    if (!*functions[i].place) return functions[i].name;
  }
  return NULL;
}
