/* The ways of feeding a model from files, and of bounding a command. */
#include "command.h"
#include "tests/formats/models.h"

TENON_SUITE(inputs);

#define TYPED(type) ATTR("dtype", "type: " type)
#define BATCH ATTR("shape", "shape { dim { size: -1 } }")
#define SCALE                                                                                                          \
  CONSTANT("one", "DT_FLOAT", "float_val: 1")                                                                          \
  NODE("scale", "PlaceholderWithDefault", IN("one") TYPED("DT_FLOAT") ATTR("shape", "shape { unknown_rank: true }"))

static const char *model(void) {
  return scratch_text("model.pbtxt", NODE("in/size", "Placeholder", TYPED("DT_FLOAT") BATCH)
                                         NODE("town", "Placeholder", TYPED("DT_STRING") BATCH)
                                             SCALE NODE("place", "Identity", IN("town"))
                                                 NODE("y", "Mul", IN("in/size") IN("scale") FLOATS));
}

Test(inputs, a_table_feeds_the_inputs_that_it_names) {
  const char *table = scratch_text("a.csv", "id,town,in/size,y\nk1,Ulm,1.5,0\nk2,\"Bad, Ems\",2,0\n");
  assert_exit(tenon("run %s --inputs %s", model(), table), 0, "[1.5, 2]", "[\"Ulm\", \"Bad, Ems\"]");
  assert_exit(tenon("run %s --inputs %s --input in/size:0=[7]", model(), table), 0, "[7]", "Ulm");
  const char *more = scratch_text("b.csv", "scale;in/size\n2;3\n10;4\n");
  assert_exit(tenon("run %s --inputs %s --inputs %s", model(), table, more), 0, "[6, 40]", "Ulm");
  assert_exit(tenon("run %s --inputs %s", model(), more), 1, "no column", "--input town=");
  assert_exit(tenon("run %s --inputs %s", model(), scratch_text("c.csv", "1,2\n")), 1, "no column",
              "'in/size', 'town'");
}

Test(inputs, a_folder_is_read_as_it_was_saved) {
  const char *folder = scratch_path("saved");
  assert_exit(tenon("run %s --input in/size=[3] --input 'town=[\"Ulm\"]' --output in/size --output town --save %s",
                    model(), folder),
              0, "Ulm");
  assert_exit(tenon("run %s --inputs %s --input scale=2", model(), folder), 0, "[6]", "Ulm");
  assert_exit(
      run_command("cp %s/town.npy %s/scale.npy && " TENON "run %s --inputs %s", folder, folder, model(), folder), 1,
      "'scale' takes float32", "scale.npy");
}

Test(inputs, the_bytes_of_a_file_are_a_batch_of_one) {
  write_file(scratch_path("sound"), "a\0\xff", 3);
  assert_exit(tenon("run %s --input town=@%s --output town", model(), scratch_path("sound")), 0, "string [1]", "\\xff");
}

Test(inputs, bindings_may_have_any_line_ends) {
  const char *file = scratch_text("b", "# both\ry=:int abs(int) # one\rMystery=:int abs(int)\r");
  assert_exit(tenon("run tests/cli/hosted.pbtxt --input x=-3 --bindings %s", file), 0, "y: int32 []\n3");
}

Test(inputs, a_name_cannot_split_a_message) {
  const char *path =
      scratch_text("odd.pbtxt", FLOAT_INPUT("x") NODE("a\\ntenon: b", "Neg", IN("x") FLOATS ATTR("c\\nd", "i: 1"))
                                    NODE("e\\n  f", "Mystery", IN("x")));
  assert_exit(tenon("run %s --input x=1", path), 1, "'e\\x0a  f'");
  command_result warned = tenon("run %s --input x=1 --output 'a\ntenon: b'", path);
  cr_assert_str_eq(warned.err, "tenon: warning: node 'a\\x0atenon: b' (Neg): the unknown attr 'c\\x0ad' is ignored\n");
}

Test(inputs, a_limit_is_set_by_the_option_that_its_error_names) {
  assert_exit(tenon("info %s --max-bytes 10", model()), 1, "limit of 10", "--max-bytes sets");
  assert_exit(tenon("info %s --max-nodes 2", model()), 1, "--max-nodes sets");
  char text[1024], *at = stpcpy(text, FLOAT_INPUT("x"));
  for (int i = 0; i < 120; i++) at = stpcpy(at, i < 60 ? "a { " : "} ");
  assert_exit(tenon("info %s", scratch_text("deep.pbtxt", text)), 1, "--max-nesting sets");
  assert_exit(tenon("info %s --max-nesting 60", scratch_path("deep.pbtxt")), 0, "1 node");
}

Test(inputs, a_deadline_ends_any_work) {
  assert_exit(tenon("run tests/cli/sums.pbtxt --input a=[[1,2]] --input b=1 --repeat 9999999999 --deadline 0.1"), 1,
              "deadline");
  assert_exit(tenon("call libc.so.6 'unsigned sleep(unsigned)' 100 --deadline 0.1"), 1, "deadline");
  assert_exit(tenon("call libm.so.6 'double fabs(double)' -2 --deadline 100"), 0, "2");
}

Test(inputs, a_deadline_ends_a_host_that_never_returns) {
  skip_under_thread_sanitizer();
  assert_exit(tenon("call libc.so.6 'int pthread_mutex_lock(inout int lock[16])' [1,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0] "
                    "--deadline 0.1"),
              1, "deadline");
}
