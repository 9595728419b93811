#include "command.h"

TENON_SUITE(usage);

Test(usage, every_command_has_help_with_an_example) {
  static const char *const names[] = {"run", "call", "bench", "info", "show", "diff", "export", "convert", "serve"};
  for (size_t i = 0; i < sizeof names / sizeof *names; i++) {
    assert_exit(tenon("--help"), 0, names[i]);
    assert_exit(tenon("%s --help", names[i]), 0, "Usage: tenon", "Example:\n  tenon ");
  }
  assert_exit(tenon("help run"), 0, "--bind TARGET=LIBRARY:PROTOTYPE", "--check-numerics[=nan|all]");
  assert_exit(tenon("--version"), 0, "tenon " TN_VERSION "\n");
}

Test(usage, misuse_gives_status_2_and_says_what_is_wrong) {
  assert_exit(tenon(""), 2, "Usage");
  assert_exit(tenon("rnu m.pb"), 2, "did you mean 'run'?");
  assert_exit(tenon("run"), 2, "needs MODEL");
  assert_exit(tenon("run m.pb extra"), 2, "'extra'");
  assert_exit(tenon("run m.pb --ouptut=y"), 2, "'--ouptut'", "did you mean '--output'?");
  assert_exit(tenon("run m.pb -threads 2"), 2, "did you mean '--threads'?");
  assert_exit(tenon("run m.pb --json"), 2, "no option '--json'");
  assert_exit(tenon("run m.pb --save"), 2, "--save needs DIR");
  assert_exit(tenon("run m.pb --save --check-hosts"), 2, "--save needs DIR");
  assert_exit(tenon("run m.pb --input x"), 2, "NAME=VALUE");
  assert_exit(tenon("run m.pb --threads 0"), 2, "from 1 to");
  assert_exit(tenon("run m.pb --repeat 2x"), 2, "'2x'");
  assert_exit(tenon("run m.pb --check-hosts=yes"), 2, "no value");
  assert_exit(tenon("run m.pb --check-numerics=some"), 2, "nan|all");
  assert_exit(tenon("diff a b --tolerance -1"), 2, "not negative");
  assert_exit(tenon("info m.pb --json --dot"), 2, "not both");
}

Test(usage, the_last_value_of_an_option_counts) {
  assert_exit(tenon("call libc.so.6 'void putchar(int c)' 33 --repeat 5 --repeat 2 | tail -1 | grep -x '!!'"), 0, "!!");
}

Test(usage, a_failed_write_is_an_error) {
  assert_exit(tenon("--version >/dev/full"), 1, "standard output");
  assert_exit(tenon("call libc.so.6 'int abs(int x)' 1 >/dev/full"), 1, "standard output");
}
