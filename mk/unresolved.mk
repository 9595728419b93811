# Lets the command link while the library lacks some of what its headers declare.
CLI_LIBS += -Wl,--unresolved-symbols=ignore-all -Wl,-z,lazy
