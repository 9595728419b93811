/* `make setup`, against stand-ins for the package tools, which note their arguments in a log. */
#include "command.h"

#include <sys/stat.h>

TENON_SUITE(setup);

static void stand_in(const char *name, const char *script) { cr_assert_eq(chmod(scratch_text(name, script), 0755), 0); }

/* All is installed but libffi-dev, and pkg-config finds nothing until that is. */
static command_result make_on_fresh_machine(const char *user_id, const char *apt_status) {
  stand_in("dpkg-query", "#!/bin/sh\n[ \"$4\" != libffi-dev ] && echo installed\n");
  stand_in("apt-get", "#!/bin/sh\necho apt-get \"$@\" >>\"$LOG\"; exit $APT_STATUS\n");
  stand_in("sudo", "#!/bin/sh\nprintf 'sudo ' >>\"$LOG\"; exec \"$@\"\n");
  stand_in("id", "#!/bin/sh\necho $USER_ID\n");
  stand_in("pkg-config", "#!/bin/sh\ngrep -qs install \"$LOG\" && echo -lfound\n");
  return run_command("env -i PATH=%s:\"$PATH\" LOG=%s USER_ID=%s APT_STATUS=%s make -j4 BUILD=%s setup probe "
                     "--eval 'probe: ; @echo links $(LIBS)'",
                     scratch_path(""), scratch_path("log"), user_id, apt_status, scratch_path("build"));
}

Test(setup, later_targets_see_the_new_packages) {
  assert_exit(make_on_fresh_machine("0", "0"), 0, "links -lfound");
  cr_assert_str_eq(read_file(scratch_path("log")).bytes,
                   "apt-get update\napt-get install --yes --no-install-recommends libffi-dev\n");
}

Test(setup, others_than_root_use_sudo) {
  assert_exit(make_on_fresh_machine("1000", "0"), 0, "installing libffi-dev\n");
  cr_assert(strstr(read_file(scratch_path("log")).bytes, "sudo apt-get install"));
}

Test(setup, a_failed_installation_stops_make) {
  command_result result = make_on_fresh_machine("0", "100");
  cr_assert(result.status != 0 && !strstr(result.out, "links"), "%s", result.out);
}
