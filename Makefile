# make            the libraries and the command, under $(BUILD)
# make test       the Criterion suites; ONLY=ops/math picks one folder of tests/
# make bench      the speed rows; ONLY=host picks one file of bench/
# SANITIZE=address,undefined (or thread) builds into a folder of its own. Further targets are in mk/.
# V=1 prints whole commands. All cores are used, unless -j says otherwise.

VERSION := 0.2.0
ABI := 0
comma := ,
BUILD ?= build$(if $(SANITIZE),-$(subst $(comma),-,$(SANITIZE)))
CFLAGS ?= $(if $(SANITIZE),-O1,-O2) -g
# What is installed: libraries to link with, each shared and static, and plugins.
PUBLIC_LIBRARIES := tenon tenon_stream
PLUGINS :=
PKG_CONFIG ?= pkg-config
PACKAGES := libffi libprotobuf-c

# Begins a line of a recipe: $(call step,VERB) COMMAND.
has_flag = $(findstring $(1),$(firstword -$(MAKEFLAGS)))
step = $(if $(filter 1,$(V))$(call has_flag,s)$(call has_flag,n),,@printf '  %-8s %s\n' $(1) $(@:$(BUILD)/%=%);)

# Make prefers a -j on its command line to this one. Some goals must not run beside others.
GOALS := $(filter-out setup,$(MAKECMDGOALS))
HAS_ORDERED_GOALS := $(and $(word 2,$(GOALS)),$(filter clean format ops-page bench uninstall,$(GOALS)))
ifeq ($(filter-out 0,$(MAKELEVEL))$(filter -j% --jobs%,$(shell echo "$$MAKEFLAGS"))$(HAS_ORDERED_GOALS),)
MAKEFLAGS += --jobs=$(shell nproc)
endif

SANITIZE_FLAGS := $(if $(SANITIZE),-fsanitize=$(SANITIZE) -fno-sanitize-recover=all -fno-omit-frame-pointer)
# Contraction is off so that a result does not depend on what a compiler chose to fuse; kernels ask for FMA by name.
PUBLIC_FLAGS = -std=c11 -Wall -Wextra $(if $(CI)$(WERROR),-Werror) -D_GNU_SOURCE -Iinclude -pthread -ffp-contract=off
# OpenBLAS gives its header alone: ops/blas.c loads it at run time.
PACKAGE_FLAGS := $(patsubst -I%,-isystem %,$(shell $(PKG_CONFIG) --cflags $(PACKAGES) openblas 2>/dev/null))
PRIVATE_FLAGS = -I. -isystem $(BUILD)/generated $(PACKAGE_FLAGS)
LIBRARY_FLAGS = -fPIC -fvisibility=hidden -fno-semantic-interposition -fno-plt -fno-math-errno
PACKAGE_LIBS := $(shell $(PKG_CONFIG) --libs $(PACKAGES) 2>/dev/null)
LIBS := $(PACKAGE_LIBS) -lm -ldl -pthread
COMPILE = $(CC) $(PUBLIC_FLAGS) $(CPPFLAGS) $(CFLAGS) $(SANITIZE_FLAGS) -MMD -MP
LINK = $(CC) $(CFLAGS) $(SANITIZE_FLAGS) $(LDFLAGS)

# A file named *.simd.c is compiled once for each instruction set; see ops/simd.h.
MACHINE := $(shell $(CC) -dumpmachine 2>/dev/null)
ISAS := portable $(if $(findstring x86_64,$(MACHINE)),avx2 avx512) $(if $(findstring aarch64,$(MACHINE)),neon)
ISA_FLAGS_neon := -DTN_NEON
# A short loop can take half as long again where it straddles a cache line.
ISA_FLAGS_avx2 := -mavx2 -mfma -mf16c -falign-loops=64
ISA_FLAGS_avx512 := $(ISA_FLAGS_avx2) -mavx512f -mavx512dq -mavx512bw -mavx512vl -mprefer-vector-width=512

sources_under = $(sort $(shell find $(1) -name '*.c' 2>/dev/null))
objects_of = $(patsubst %.c,$(BUILD)/obj/%.o,$(filter-out %.simd.c,$(1))) \
  $(foreach isa,$(ISAS),$(patsubst %.simd.c,$(BUILD)/obj/%.$(isa).o,$(filter %.simd.c,$(1))))

# These become libraries of their own, so that the core does not link what they need.
SEPARATE := ops/engine/onednn/% callbacks/stream/% ops/text/% ops/image/%
LIBRARY_SOURCES := $(filter-out $(SEPARATE),$(call sources_under,executor ops formats callbacks))
LIBRARY_OBJECTS := $(call objects_of,$(LIBRARY_SOURCES))
CLI_OBJECTS := $(call objects_of,$(call sources_under,cli))
EXAMPLES := $(patsubst %.c,$(BUILD)/%,$(wildcard examples/*.c))
BENCHES := $(patsubst %.c,$(BUILD)/%,$(wildcard bench/$(or $(ONLY),*).c))
ALL_SUITES := $(filter-out tests/support,$(sort $(patsubst %/,%,$(dir $(shell find tests -name 'test_*.c')))))
SUITES := $(if $(ONLY),$(filter tests/$(ONLY) tests/$(ONLY)/%,$(ALL_SUITES)),$(ALL_SUITES))

.PHONY: all test bench examples clean
.SECONDARY:
.DELETE_ON_ERROR:
all: $(BUILD)/libtenon.so $(BUILD)/libtenon.a $(if $(CLI_OBJECTS),$(BUILD)/tenon)

# A part adds to GENERATED (headers to make first), LIBRARY_OBJECTS, TEST_NEEDS, CLI_LIBS or LIBS_<suite or program>.
include $(sort $(wildcard mk/*.mk))

$(BUILD)/obj/%.o: %.c | $(GENERATED)
	@mkdir -p $(@D)
	$(call step,compile) $(COMPILE) $(PRIVATE_FLAGS) $(LIBRARY_FLAGS) $(EXTRA_FLAGS) -c $< -o $@

define isa_rule
$(BUILD)/obj/%.$(1).o: %.simd.c | $(GENERATED)
	@mkdir -p $$(@D)
	$$(call step,compile) $$(COMPILE) $$(PRIVATE_FLAGS) $$(LIBRARY_FLAGS) $(ISA_FLAGS_$(1)) -DTN_ISA=$(1) \
	  $$(EXTRA_FLAGS) -c $$< -o $$@
endef
$(foreach isa,$(ISAS),$(eval $(call isa_rule,$(isa))))

# The command, the examples and the benchmarks see the public headers alone.
$(BUILD)/obj/cli/%.o $(BUILD)/obj/examples/%.o $(BUILD)/obj/bench/%.o: PRIVATE_FLAGS = $(PACKAGE_FLAGS)
$(BUILD)/obj/cli/%.o $(BUILD)/obj/examples/%.o $(BUILD)/obj/bench/%.o $(BUILD)/obj/tests/%.o: LIBRARY_FLAGS = -fPIC
$(BUILD)/obj/tests/%.o: EXTRA_FLAGS += -O0 -DBUILD_DIR='"$(BUILD)"'

$(BUILD)/libtenon.so.$(VERSION): $(LIBRARY_OBJECTS)
	$(call step,link) $(LINK) -shared -Wl,-soname,libtenon.so.$(ABI) -Wl,-Bsymbolic-functions $(PACKED_RELOCATIONS) $^ $(LIBS) -o $@

$(BUILD)/%.so: $(BUILD)/%.so.$(VERSION)
	$(call step,symlink) ln -sf $(<F) $@.$(ABI) && ln -sf $(@F).$(ABI) $@

$(BUILD)/libtenon.a: $(LIBRARY_OBJECTS)
	@rm -f $@
	$(call step,archive) $(AR) qcs $@ $^

link_command = $(LINK) $(CLI_OBJECTS) -L$(BUILD) $(CLI_LIBS) -ltenon $(if $(1),-Wl$(comma)-rpath$(comma)'$(1)') $(LIBS)
$(BUILD)/tenon: $(CLI_OBJECTS) $(BUILD)/libtenon.so
	$(call step,link) $(call link_command,$$ORIGIN) -o $@

LINK_PROGRAM = $(LINK) $(filter %.o,$^) -L$(BUILD) $(LIBS_$(@:$(BUILD)/%=%)) -ltenon -Wl,-rpath,'$$ORIGIN/..' $(LIBS) -o $@

examples: $(EXAMPLES)
$(EXAMPLES): $(BUILD)/%: $(BUILD)/obj/%.o $(BUILD)/libtenon.so
	@mkdir -p $(@D)
	$(call step,link) $(LINK_PROGRAM)

$(BENCHES): $(BUILD)/%: $(BUILD)/obj/%.o $(call objects_of,$(wildcard bench/support/*.c)) $(BUILD)/libtenon.so
	@mkdir -p $(@D)
	$(call step,link) $(LINK_PROGRAM)

bench: all $(BENCHES)
	@for program in $(BENCHES); do OPENBLAS_NUM_THREADS=1 $$program || exit 1; done

# A suite holds the whole library and exports it, so that the plugins it loads share its copy.
define suite_rule
$(BUILD)/$(1)/suite: $(call objects_of,$(wildcard $(1)/*.c tests/support/*.c)) $(call library_for,$(1))
	@mkdir -p $$(@D)
	$$(call step,link) $$(LINK) -rdynamic $$(filter %.o,$$^) $$(LIBS_$(1)) $$(RUNNER_LIBS) $$(LIBS) $(SUITE_WRAPS) -o $$@
endef
$(foreach suite,$(ALL_SUITES),$(eval $(call suite_rule,$(suite))))

test: all $(EXAMPLES) $(TEST_NEEDS) $(SUITES:%=$(BUILD)/%/suite) $(if $(COUNTS_OPS),$(OPS_REPORT))
	@$(if $(COUNTS_OPS),rm -f $(OP_MARKS); export TENON_OPS_RUN=$(OP_MARKS);) status=0; \
	  for suite in $(SUITES); do echo "$$suite"; \
	    $(if $(TEST_FLAGS),$(BUILD)/$$suite/suite $(TEST_FLAGS),$(call run_listing_threads,$$suite)) || status=1; done; \
	  $(if $(COUNTS_OPS),$(OPS_REPORT) $(OP_MARKS) $(PLUGINS) || status=1;) exit $$status

clean:
	rm -rf build build-*/

-include $(shell find $(BUILD)/obj -name '*.d' 2>/dev/null)
