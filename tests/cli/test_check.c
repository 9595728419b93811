/* Proving a port. tests/interop/check_port.py made served.* with TensorFlow; served_by_0.1.tnr is the same run. */
#include "tests/cli/command.h"
#include <stdlib.h>

TENON_SUITE(check);

#define SERVED "tests/formats/recording/served.tnr "
#define SERVED_BY_0_1 "tests/formats/recording/served_by_0.1.tnr "
#define RUN "run tests/formats/recording/served.pb --output z --repeat 2 "
#define INPUT "--input 'x=[1, 2, 3, 4]' "
#define SINE "--bind 'sine=libm.so.6:float sinf(float x)' "
#define PARTS "--bind 'parts=libm.so.6:float frexpf(float x, int &exponent)' "
#define SQUASH(function) "--bind 'squash=libm.so.6:float " function "(float x)' "
#define PORT SINE PARTS SQUASH("tanhf")
#define ROOTS "call libm.so.6 'float sqrtf(float x)' "

static const char *recorded(const char *arguments) {
  const char *path = scratch_path("own.tnr");
  assert_exit(tenon("%s --record %s", arguments, path), 0, "");
  return path;
}

Test(check, outputs_are_compared_with_a_folder) {
  const char *folder = scratch_path(".");
  assert_exit(tenon(ROOTS "'[4, 9]' --expect %s", folder), 1, "'return'", "return.npy");
  assert_ok(tn_npy_save(s, tensor_of(TN_FLOAT64, TN_SHAPE(2), 2, 3), scratch_path("return.npy")));
  assert_exit(tenon(ROOTS "'[4, 9]' --expect %s", folder), 0, "return agrees exactly");
  assert_exit(tenon(ROOTS "'[4.1, 16]' --expect %s", folder), 1, "element [1]: 4 against 3 (2 of 2 differ)");
  assert_exit(tenon(ROOTS "'[4, 16]' --expect %s --tolerance 0.3", folder), 0, "agrees: error 1, element [1]");
  assert_exit(tenon(ROOTS "'[4, -1]' --expect %s --tolerance 9", folder), 1, "nan against 3");
  assert_exit(tenon(ROOTS "4 --expect %s", folder), 1, "float32 [] against float64 [2]");
  assert_exit(tenon(ROOTS "'[1, 1]' --expect %s --save %s", folder, folder), 1, "1 against 3");
}

Test(check, tensors_of_one_kind_are_compared_by_value) {
  uint64_t largest = UINT64_MAX;
  tn_tensor *minus_one = tn_tensor_scalar(s, TN_INT64, -1);
  cr_assert_eq(tn_tensor_compare(s, minus_one, tn_tensor_scalar(s, TN_INT8, -1), 0)->count, 0);
  cr_assert_eq(tn_tensor_compare(s, minus_one, tn_tensor_copy(s, TN_UINT64, TN_SCALAR, &largest), 0)->count, 1);
  cr_assert_eq(tn_tensor_compare(s, minus_one, tn_tensor_scalar(s, TN_FLOAT32, -1), 1)->count, 1);
  assert_error(!tn_tensor_compare(s, minus_one, tn_tensor_spec(s, TN_INT64, TN_SCALAR, NULL), 0), "no elements");
}

Test(check, functions_get_the_recorded_inputs) {
  const char *recordings[] = {SERVED, recorded(RUN INPUT PORT)};
  for (size_t i = 0; i < 2; i++) {
    const char *path = recordings[i];
    assert_exit(tenon("check %s " PORT, path), 0, "frexpf for parts: 2 calls, largest error 0\n", "squash: 6 calls");
    assert_exit(tenon("check %s " SQUASH("atanf"), path), 1, "call 1 of 'while/body/squash'", "atanf", "element [0, ");
    assert_exit(tenon("check %s --tolerance 0.2 " SQUASH("atanf"), path), 0, "6 calls, largest error 0.");
    assert_exit(tenon("check %s --bind 'pyfunc_0=libm.so.6:double sin(double)'", path), 0, "2 calls");
    assert_exit(tenon("check %s --bind 'parts=libm.so.6:float sinf(float)'", path), 1, "1 outputs", "has 2");
    assert_exit(tenon("check %s --bind 'sin=libm.so.6:float sinf(float)'", path), 1, "'sin' matches no", "'sine'");
    assert_exit(tenon("check %s --bind 'Mul=libm.so.6:float fmaf(float, float, float z = 0)'", path), 0, "for Mul");
    cr_assert(strstr(tenon("check %s " SINE, path).err, "'parts' has no binding"));
  }
}

Test(check, guards_are_on_and_what_cannot_be_checked_is_refused) {
  assert_exit(tenon("check " SERVED "--bind 'sine=libm.so.6:float modff(float x, scratch float whole[0])'"), 1,
              "whole");
  assert_exit(tenon("check " SERVED), 2, "--bind");
  assert_exit(tenon("check " SERVED_BY_0_1 SINE), 1, "does not tell the inputs");
  assert_exit(tenon("check %s " SINE, recorded(RUN INPUT PORT "--record-level health")), 1, "holds no values");
}

Test(check, what_tensorflow_served_replays) {
  assert_exit(tenon(RUN INPUT PORT "--save %s", scratch_path("port")), 0, "");
  assert_exit(tenon(RUN INPUT "--replay " SERVED "--expect %s", scratch_path("port")), 0, "z agrees");
  assert_exit(tenon(RUN INPUT "--replay " SERVED_BY_0_1 "--expect %s", scratch_path("port")), 0, "z agrees");
  assert_exit(tenon(RUN "--input 'x=[1, 2, 3, 5]' --replay " SERVED), 1, "call 1 of 'parts'", "15", "12");
  assert_exit(tenon("run tests/cli/sums.pbtxt --replay " SERVED), 1, "another model");
}

Test(check, a_difference_from_tensorflow_is_the_first_real_one) {
  const char *const served[] = {SERVED, SERVED_BY_0_1};
  for (size_t i = 0; i < 2; i++) {
    const char *own = recorded(RUN INPUT PORT);
    assert_exit(tenon("diff %s %s --tolerance 1e-5", served[i], own), 0, "paired ops agree\n");
    assert_exit(tenon("diff %s %s --tolerance 1e-5", own, served[i]), 0, "paired ops agree\n");
    command_result result = tenon("diff %s %s --tolerance 1e-5", recorded(RUN INPUT PORT SQUASH("atanf")), served[i]);
    cr_assert(result.status == 1 && strstr(result.out, "first difference: while/body/squash"), "%s", result.out);
    result = tenon("diff %s %s", served[i], recorded(RUN "--input 'x=[1, 2, 3, 5]' " PORT));
    cr_assert(result.status == 1 && strstr(result.out, "halves (Split): output 1,"), "%s", result.out);
    result = tenon("diff %s %s --tolerance 1e-5", served[i], recorded(RUN INPUT PORT "--repeat 1"));
    cr_assert(result.status == 1 && strstr(result.out, "sine (PyFunc), occurrence 2"), "%s", result.out);
  }
}

static void *counter_new(int start) {
  int *count = malloc(sizeof *count);
  if (count) *count = start;
  return count;
}

static int counter_next(void *count) { return ++*(int *)count; }

Test(check, each_call_gets_the_object_that_it_had) {
  tn_checked_host hosts[] = {
      {"make", .host = tn_host_new(s, "owned(free) void *make(int start)", TN_CODE(counter_new), NULL, NULL)},
      {"next", .host = tn_host_new(s, "int next(resource void *count)", TN_CODE(counter_next), NULL, NULL)}};
  tn_recorder *recorder = tn_recorder_new(s, scratch_path("objects.tnr"), NULL);
  tn_watcher *watcher = tn_recorder_attach(s, recorder);
  tn_tensor *counters[2];
  for (int i = 0; i < 2; i++)
    counters[i] = tn_host_apply(s, hosts[0].host, TN_LIST(tn_tensor_scalar(s, TN_INT32, 10 * i)));
  for (int i = 0; i < 5; i++) assert_made(tn_host_apply(s, hosts[1].host, TN_LIST(counters[i % 2])));
  assert_ok(tn_callback_remove(s, watcher));
  assert_ok(tn_recorder_close(s, recorder));
  tn_recording *recording = tn_recording_open(s, scratch_path("objects.tnr"));
  assert_ok(tn_recording_check(s, recording, 2, hosts, 0));
  cr_assert(hosts[0].calls == 2 && hosts[1].calls == 5);
  assert_error(tn_recording_check(s, recording, 1, hosts + 1, 0), "call 1 of 'next'", "no bound call has made");
}

static float same(float x) { return x; }

static tn_status check_and_compare(void) {
  tn_recording *recording = tn_recording_open(s, "tests/formats/recording/served.tnr");
  tn_checked_host host = {.target = "squash",
                          .host = recording ? tn_host_new(s, "float f(float)", TN_CODE(same), NULL, NULL) : NULL};
  if (!host.host || tn_recording_check(s, recording, 1, &host, 9) != TN_OK) return tn_error_code(s);
  cr_assert_eq(host.calls, 6);
  return tn_recording_compare(s, recording, recording, 0) && tn_replay_attach(s, recording, NULL, NULL)
             ? TN_OK
             : tn_error_code(s);
}

Test(check, each_allocation_may_fail) { cr_assert_gt(fail_each_allocation(check_and_compare), 0); }
