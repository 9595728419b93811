/* Tracing flat bodies, and the plans that run them. */
#include "executor/run/plan.h"
#include "tests/support/bodies.h"
#include "tests/support/support.h"
#include <pthread.h>

TENON_SUITE(graph);

static tn_tensor *number(tn_scope *t, double value) { return tn_tensor_scalar(t, TN_FLOAT32, value); }

static tn_graph *trace(tn_body body, void *user, tn_shape shape, size_t output_count) {
  return tn_graph_trace(s, "f", body, user, TN_LIST(tn_tensor_spec(s, TN_FLOAT32, shape, "x")), output_count);
}

BODY_GIVING(polynomial, tn_add(t, tn_multiply(t, in.items[0], in.items[0]), number(t, 1)))

Test(graph, a_trace_has_named_nodes_and_partial_shapes) {
  tn_graph *graph = trace(polynomial, NULL, TN_SHAPE(-1, 2), 1);
  cr_assert_eq(tn_graph_version(graph), 4);
  cr_assert_str_eq(tn_graph_inputs(graph).items[0].name, "x");
  assert_shape(tn_graph_outputs(graph).items[0].spec, "[?, 2]");
  size_t count;
  const tn_edge *inputs = tn_node_inputs(tn_graph_find(graph, "AddV2"), &count);
  cr_assert_eq(count, 2);
  cr_assert_str_eq(tn_node_op_type(tn_graph_node(graph, inputs[1].node)), "Const");
  for (int64_t rows = 0; rows < 20; rows++) {
    tn_tensor *x = random_tensor(TN_FLOAT32, TN_SHAPE(rows, 2), -1, 1), *eager;
    polynomial(s, TN_LIST(x), &eager, NULL);
    assert_same(tn_graph_apply(s, graph, TN_LIST(x)), eager);
  }
  assert_error(!tn_graph_apply(s, graph, TN_LIST(number(s, 1))), "'x'", "float32[?, 2]", "float32[]");
  assert_error(!tn_graph_apply(s, graph, TN_NO_TENSORS), "1 input");
}

BODY(ignores_a_failure) {
  tn_add(t, in.items[0], tn_tensor_scalar(t, TN_INT32, 1));
  out[0] = in.items[0];
  return TN_OK;
}

BODY(leaks_its_input) {
  out[0] = tn_tanh(t, in.items[0]);
  *(tn_tensor **)user = tn_retain(out[0]);
  return TN_OK;
}
BODY_GIVING(uses_a_stranger, tn_add(t, in.items[0], user))

Test(graph, a_trace_fails_as_a_whole) {
  assert_error(!trace(ignores_a_failure, NULL, TN_SCALAR, 1), "AddV2", "int32");
  assert_error(!trace(polynomial, NULL, TN_SCALAR, 2), "did not set its output 1");
}

Test(graph, a_symbolic_tensor_is_refused_outside_its_trace) {
  tn_tensor *leaked;
  assert_made(trace(leaks_its_input, &leaked, TN_SCALAR, 1));
  assert_error(!trace(uses_a_stranger, leaked, TN_SCALAR, 1), "'Tanh'", "outside its trace");
  assert_error(!tn_tanh(s, leaked), "'Tanh'", "outside its trace");
  tn_release(leaked);
}

static tn_status check_counted(tn_call *call) { return tn_call_set_shape(call, 0, TN_SCALAR); }

static tn_status run_counted(tn_call *call) {
  ++*(int *)tn_call_user(call);
  *(float *)tn_call_output(call, 0) = (float)tn_tensor_number(tn_call_inputs(call).items[0], 0);
  return TN_OK;
}

static void register_counted(int *runs, unsigned flags) {
  assert_ok(tn_op_register(s, &(tn_op_def){.size = sizeof(tn_op_def),
                                           .name = "Counted",
                                           .inputs = "x: float32",
                                           .outputs = "y: float32",
                                           .flags = flags,
                                           .check = check_counted,
                                           .kernel = run_counted,
                                           .user = runs}));
}

static tn_tensor *counted(tn_scope *t, tn_tensor *x) { return tn_op_apply(t, "Counted", TN_LIST(x), TN_NO_ATTRS); }

BODY(redundant) {
  counted(t, tn_tanh(t, in.items[0]));
  tn_tensor *twice = tn_add(t, counted(t, in.items[0]), counted(t, in.items[0]));
  out[0] = tn_add(t, twice, counted(t, number(t, 5)));
  return TN_OK;
}

BODY_GIVING(calls_another, tn_graph_apply(t, user, in))

static int runs_of_three_calls(unsigned flags) {
  static int runs;
  register_counted(&runs, flags);
  tn_graph *graph = trace(calls_another, trace(redundant, NULL, TN_SCALAR, 1), TN_SCALAR, 1);
  for (int i = 0; i < 3; i++)
    cr_assert_eq(tn_tensor_number(tn_graph_apply(s, graph, TN_LIST(number(s, i))), 0), 2 * i + 5);
  return runs;
}

Test(graph, stateless_ops_are_pruned_merged_and_folded) { cr_assert_eq(runs_of_three_calls(0), 1 + 3); }
Test(graph, folding_can_be_declined) { cr_assert_eq(runs_of_three_calls(TN_OP_NEVER_FOLDED), 2 * 3); }
Test(graph, stateful_ops_all_run) { cr_assert_eq(runs_of_three_calls(TN_OP_STATEFUL), 4 * 3); }

BODY(effect_then_fault) {
  counted(t, number(t, 0));
  out[0] = tn_add(t, in.items[0], tn_tensor_copy(t, TN_FLOAT32, TN_SHAPE(2), NULL));
  return TN_OK;
}

Test(graph, a_fault_found_while_planning_comes_after_the_effects_before_it) {
  int runs = 0;
  register_counted(&runs, TN_OP_STATEFUL);
  tn_graph *graph = trace(effect_then_fault, NULL, TN_SHAPE(-1), 1);
  assert_error(!tn_graph_apply(s, graph, TN_LIST(tensor_of(TN_FLOAT32, TN_SHAPE(3), 1, 2, 3))), "node 'AddV2'", "[3]");
  cr_assert_eq(runs, 1);
  assert_made(tn_graph_apply(s, graph, TN_LIST(tensor_of(TN_FLOAT32, TN_SHAPE(2), 1, 2))));
}

BODY(repeats_its_results) {
  out[0] = out[1] = tn_tanh(t, in.items[0]);
  out[2] = in.items[0];
  out[3] = number(t, 3);
  out[4] = tn_reshape(t, out[0], TN_SHAPE(1));
  return TN_OK;
}

Test(graph, results_may_be_inputs_constants_and_repeats_and_never_change) {
  tn_graph *graph = trace(repeats_its_results, NULL, TN_SCALAR, 5);
  tn_tensor *first[5], *second[5], *zero = number(s, 0);
  assert_ok(tn_graph_call(s, graph, TN_LIST(zero), 5, first));
  assert_ok(tn_graph_call(s, graph, TN_LIST(number(s, 100)), 5, second));
  const double from_zero[] = {0, 0, 0, 3, 0}, from_hundred[] = {1, 1, 100, 3, 1};
  for (int i = 0; i < 5; i++) {
    cr_assert_eq(tn_tensor_number(first[i], 0), from_zero[i]);
    cr_assert_eq(tn_tensor_number(second[i], 0), from_hundred[i]);
  }
}

/* A random web of ops on 8 x 8 values, with views between them: what the placing of intermediates must get right. */
BODY(random_web) {
  tn_tensor *values[60] = {in.items[0]};
  seed_random(*(uint64_t *)user);
  for (size_t i = 1; i < 60; i++) {
    tn_tensor *a = values[i - 1 - random_below(i < 4 ? i : 4)], *b = values[random_below(i)];
    switch (random_below(7)) {
    case 0: values[i] = tn_subtract(t, a, b); break;
    case 1: values[i] = tn_tanh(t, a); break;
    case 2: values[i] = tn_transpose(t, a, TN_SHAPE(1, 0)); break;
    case 3: values[i] = tn_reshape(t, tn_negate(t, tn_reshape(t, a, TN_SHAPE(64))), TN_SHAPE(8, 8)); break;
    case 4: values[i] = tn_slice(t, tn_concat(t, TN_LIST(a, b), 0), TN_SHAPE(3, 0), TN_SHAPE(8, 8)); break;
    case 5: values[i] = tn_maximum(t, a, tn_slice(t, b, TN_SHAPE(0, 2), TN_SHAPE(8, 1))); break;
    default: values[i] = tn_cast(t, tn_cast(t, tn_add(t, a, b), TN_FLOAT64), TN_FLOAT32);
    }
  }
  out[0] = values[59];
  out[1] = values[30 + random_below(29)];
  return TN_OK;
}

Test(graph, plans_give_what_ops_give_one_by_one) {
  for (uint64_t seed = 0; seed < 150; seed++) {
    tn_graph *graph = trace(random_web, &seed, seed % 2 ? TN_SHAPE(8, 8) : TN_ANY_SHAPE, 2);
    for (int call = 0; call < 2; call++) {
      tn_tensor *x = random_tensor(TN_FLOAT32, TN_SHAPE(8, 8), -1, 1 + call), *eager[2], *planned[2];
      random_web(s, TN_LIST(x), eager, &seed);
      assert_ok(tn_graph_call(s, graph, TN_LIST(x), 2, planned));
      assert_same(planned[0], eager[0]);
      assert_same(planned[1], eager[1]);
    }
    tn_scope_reset(s);
  }
}

Test(graph, intermediates_take_little_more_than_what_is_live) {
  size_t all_reserved = 0, all_live = 0;
  for (uint64_t seed = 0; seed < 20; seed++) {
    tn_graph *graph = trace(random_web, &seed, TN_SHAPE(8, 8), 2);
    tn_plan *plan = tn_graph_plan(s, graph, TN_LIST(tn_tensor_copy(s, TN_FLOAT32, TN_SHAPE(8, 8), NULL)));
    size_t reserved, live;
    tn_plan_memory(plan, &reserved, &live);
    tn_release(plan);
    cr_assert_geq(reserved, live);
    all_reserved += reserved;
    all_live += live;
  }
  cr_assert_gt(all_live, 0);
  cr_assert_leq(all_reserved, all_live + all_live / 5);
}

Test(graph, a_warm_call_into_buffers_allocates_nothing) {
  tn_graph *graph = trace(random_web, &(uint64_t){7}, TN_SHAPE(8, 8), 2);
  tn_tensor *x = random_tensor(TN_FLOAT32, TN_SHAPE(8, 8), -1, 1);
  float first[64], second[64];
  tn_buffer buffers[] = {{sizeof first, first}, {sizeof second, second}};
  assert_ok(tn_graph_call_into(s, graph, TN_LIST(x), 2, buffers));
  size_t allocations = allocation_count();
  for (int i = 0; i < 10; i++) assert_ok(tn_graph_call_into(s, graph, TN_LIST(x), 2, buffers));
  cr_assert_eq(allocation_count(), allocations);
  cr_assert_arr_eq(first, tn_tensor_data(tn_graph_apply(s, graph, TN_LIST(x))), sizeof first);
  buffers[1].bytes = 4;
  assert_error(tn_graph_call_into(s, graph, TN_LIST(x), 2, buffers), "256 bytes", "not 4");
}

Test(graph, many_shapes_leave_memory_bounded) {
  tn_graph *graph = trace(polynomial, NULL, TN_ANY_SHAPE, 1);
  size_t held = 0;
  for (int64_t i = 1; i <= 2000; i++) {
    assert_made(tn_graph_apply(s, graph, TN_LIST(tn_tensor_copy(s, TN_FLOAT32, TN_SHAPE(i, 0), NULL))));
    tn_scope_reset(s);
    if (i == 100) held = allocated_bytes();
  }
  cr_assert_leq(allocated_bytes(), held + held / 10);
}

static void *call_often(void *graph) {
  tn_scope *own = tn_scope_new(context);
  bool is_right = true;
  for (int64_t i = 0; i < 600; i++) {
    float x[12] = {(float)i};
    tn_tensor *y = tn_graph_apply(own, graph, TN_LIST(tn_tensor_copy(own, TN_FLOAT32, TN_SHAPE(1 + i / 7 % 12), x)));
    is_right &= tn_tensor_number(y, 0) == (double)(i * i + 1);
    tn_scope_reset(own);
  }
  tn_scope_free(own);
  return is_right ? graph : NULL;
}

Test(graph, threads_share_a_graph) {
  tn_graph *graph = trace(polynomial, NULL, TN_SHAPE(-1), 1);
  pthread_t threads[4];
  for (int i = 0; i < 4; i++) pthread_create(&threads[i], NULL, call_often, graph);
  for (int i = 0; i < 4; i++) {
    void *result;
    pthread_join(threads[i], &result);
    cr_assert_eq(result, graph);
  }
}

BODY_GIVING(calls_twice, tn_graph_apply(t, user, TN_LIST(tn_graph_apply(t, user, in))))

Test(graph, nesting_and_inlined_size_are_limited) {
  tn_graph *graph = trace(polynomial, NULL, TN_SCALAR, 1);
  for (int i = 0; i < 48; i++) graph = trace(calls_another, graph, TN_SCALAR, 1);
  cr_assert_eq(tn_tensor_number(tn_graph_apply(s, graph, TN_LIST(number(s, 3))), 0), 10);
  assert_error(!trace(calls_another, graph, TN_SCALAR, 1), "max_nesting");
  graph = trace(polynomial, NULL, TN_SCALAR, 1);
  tn_scope_clear_error(s);
  for (int i = 0; graph && i < 30; i++) graph = trace(calls_twice, graph, TN_SCALAR, 1);
  assert_last_error(!graph, "max_nodes");
}

static tn_status trace_and_call(void) {
  tn_graph *graph = trace(calls_twice, trace(polynomial, NULL, TN_SHAPE(-1), 1), TN_SHAPE(-1), 1);
  tn_tensor *y = tn_graph_apply(s, graph, TN_LIST(tn_tensor_copy(s, TN_FLOAT32, TN_SHAPE(100), NULL)));
  if (!y) return tn_error_code(s);
  cr_assert_eq(tn_tensor_number(y, 99), 2);
  return TN_OK;
}

Test(graph, survives_each_failed_allocation) { cr_assert_gt(fail_each_allocation(trace_and_call), 20); }
