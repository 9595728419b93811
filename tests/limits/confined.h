/* Running with 1 GB of address space and a 256 KB stack. */
#ifndef TENON_TESTS_LIMITS_CONFINED_H
#define TENON_TESTS_LIMITS_CONFINED_H

#include "tests/support/support.h"

/* Runs `work` on a thread with such a stack, and returns what it does. It must not assert. The address space stays
 * limited for the rest of the test. Under a sanitizer the stack is larger, and the address space is left alone. */
void *confined(void *(*work)(void *user), void *user);

/* Runs the command with these arguments in the same way. */
command_result confined_command(const char *arguments);

/* `head`, `count` times `open`, `middle`, `count` times `close`, and `tail`; valid until the test ends. */
tn_string nested_text(const char *head, const char *open, const char *middle, const char *close, const char *tail,
                      size_t count);

#endif
