# make coverage   runs the suites, and prints the share of lines that they reach, by folder.
# build-coverage/missed.txt then lists the other lines.

GCOV ?= gcov

.PHONY: coverage coverage-report
coverage:
	@[ ! -d build-coverage ] || find build-coverage -name '*.gcda' -delete
	@status=0; $(MAKE) --keep-going suites BUILD=build-coverage CFLAGS=-O0 COVERAGE=1 || status=1; \
	  $(MAKE) --no-print-directory coverage-report && exit $$status

coverage-report:
	@find $(addprefix build-coverage/obj/,executor noting ops formats callbacks cli) \
	  -name '*.gcno' ! -name '*.pb-c.gcno' | \
	  xargs $(GCOV) --stdout 2>/dev/null | awk -v missed=build-coverage/missed.txt -f mk/coverage.awk

ifdef COVERAGE
SANITIZE_FLAGS += --coverage
endif
