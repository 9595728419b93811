/* Prints the most threads that the process had around a large product, with default options. */
#include <dirent.h>
#include <stdio.h>
#include <tenon/tenon.h>

static int most_threads;

static tn_status count_threads(const tn_event *event, void *user) {
  (void)event;
  (void)user;
  DIR *tasks = opendir("/proc/self/task");
  if (!tasks) return TN_IO_ERROR;
  int count = 0;
  for (const struct dirent *entry; (entry = readdir(tasks));) count += entry->d_name[0] != '.';
  closedir(tasks);
  if (count > most_threads) most_threads = count;
  return TN_OK;
}

int main(void) {
  tn_context *context = tn_context_new(NULL);
  tn_scope *s = tn_scope_new(context);
  tn_callback counter = TN_CALLBACK_INIT;
  counter.before = counter.after = count_threads;
  tn_callback_add(s, &counter);
  tn_tensor *singles = tn_tensor_copy(s, TN_FLOAT32, TN_SHAPE(512, 512), NULL),
            *doubles = tn_cast(s, singles, TN_FLOAT64);
  bool worked = tn_matmul(s, singles, singles) && tn_matmul(s, doubles, doubles);
  printf("%d\n", most_threads);
  tn_scope_free(s);
  tn_context_free(context);
  return !worked;
}
