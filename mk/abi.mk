# make check-exports   only tn_ symbols leave the libraries
# make check-size      libtenon.so, stripped, is under 3 MB
# make check-abi       the shared libraries keep what packaging/abi/ records; additions pass
# make abi-baseline    records them anew: at a release, or with a new ABI number

SIZE_LIMIT := 3000000
STRIP ?= strip
NM ?= nm
ABIDW = abidw --suppressions $(CURDIR)/packaging/abi/private.suppress --exported-interfaces-only --drop-undefined-syms \
  --no-corpus-path --no-comp-dir-path --no-show-locs --no-elf-needed --no-parameter-names --type-id-style hash

.PHONY: check-exports check-size check-abi abi-baseline

check-exports: all
	@$(NM) --print-file-name --defined-only --dynamic $(PUBLIC_LIBRARIES:%=$(BUILD)/lib%.so) $(PLUGINS) >$(BUILD)/exports
	@$(NM) --print-file-name --defined-only --extern-only $(PUBLIC_LIBRARIES:%=$(BUILD)/lib%.a) >>$(BUILD)/exports
	@awk 'NF > 1 && $$NF !~ /^tn_/ { print "exported without tn_: " $$0; status = 1 } END { exit status || !NR }' $(BUILD)/exports

check-size: all
	@$(STRIP) -o $(BUILD)/libtenon.stripped $(BUILD)/libtenon.so
	@size=$$(wc -c <$(BUILD)/libtenon.stripped); echo "libtenon.so, stripped: $$size of $(SIZE_LIMIT) bytes"; \
	  [ $$size -lt $(SIZE_LIMIT) ]

# Without debug information, abidiff would compare only the names of the symbols.
$(BUILD)/abi/%.abi: $(BUILD)/%.so
	@mkdir -p $(@D)
	$(ABIDW) $< --out-file $@
	@grep -q '<function-decl' $@ || { echo "$< has no debug information: build it with -g" >&2; exit 1; }

check-abi: $(PUBLIC_LIBRARIES:%=$(BUILD)/abi/lib%.abi)
	@ABIDW='$(ABIDW)' bash tests/install/checks_can_fail.sh
	@for now in $^; do sh packaging/abi/compare.sh packaging/abi/$${now##*/} $$now || exit; done

abi-baseline: $(PUBLIC_LIBRARIES:%=$(BUILD)/abi/lib%.abi)
	cp $^ packaging/abi/
