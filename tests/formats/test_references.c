/* First-generation scatters and slices into a VariableV2. */
#include "tests/formats/models.h"

TENON_SUITE(references);

#define INDEX(name, dims, value) CONSTANT(name, "DT_INT32", "tensor_shape { " dims " } int_val: " value)
#define ROWS ATTR("Tindices", "type: DT_INT32") FLOATS ATTR("use_locking", "b: false")

Test(references, scatters_and_slices_change_a_variable_and_survive_saving) {
  tn_model *model =
      parse(FLOAT_INPUT("x")
                NODE("v", "VariableV2", ATTR("dtype", "type: DT_FLOAT") ATTR("shape", "shape { dim { size: 3 } }"))
                    CONSTANT("ones", "DT_FLOAT", "tensor_shape { dim { size: 3 } } float_val: 1") INDEX("zero", "", "0")
                        INDEX("one", "dim { size: 1 }", "1") NODE("a", "Assign", IN("v") IN("ones") FLOATS)
                            NODE("b", "StridedSliceAssign",
                                 IN("a") IN("one") IN("one") IN("one") IN("x") FLOATS ATTR("Index", "type: DT_INT32")
                                     ATTR("end_mask", "i: 1")) NODE("c", "ScatterSub", IN("b") IN("zero") IN("x") ROWS)
                                NODE("y", "ScatterNdAdd", IN("c") IN("one") IN("x") ROWS));
  tn_graph *graph = graph_between(model, NO_NAMES, TN_NAMES("y"));
  tn_tensor *right = tensor_of(TN_FLOAT32, TN_SHAPE(3), -4, 10, 5);
  assert_same(tn_graph_apply(s, graph, TN_LIST(scalar(5))), right);
  assert_ok(tn_graph_save(s, graph, scratch_path("saved")));
  assert_same(apply_default(tn_model_load(s, scratch_path("saved")), 5), right);
}
