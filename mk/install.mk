# make install    under PREFIX, or BINDIR, LIBDIR, INCLUDEDIR and MANDIR; DESTDIR goes in front of all
# make uninstall  with the same settings
# make dist       a source archive, and make deb a Debian package, under $(BUILD)

PREFIX ?= /usr/local
BINDIR ?= $(PREFIX)/bin
LIBDIR ?= $(PREFIX)/lib
INCLUDEDIR ?= $(PREFIX)/include
MANDIR ?= $(PREFIX)/share/man
INSTALL ?= install
LDCONFIG ?= ldconfig

relative_path = $(shell realpath --canonicalize-missing --no-symlinks --relative-to='$(1)' '$(2)')

# The command finds the libraries from where it lies, so an installed tree may be moved. RUNPATH= leaves that out.
RUNPATH ?= $$ORIGIN/$(call relative_path,$(BINDIR),$(LIBDIR))

HEADERS := $(wildcard include/tenon/*.h)
PKGCONFIG_FILES = $(subst _,-,$(PUBLIC_LIBRARIES:%=%.pc))
CMAKE_FILES := tenon-config.cmake tenon-config-version.cmake
LIBRARY_FILES = $(foreach name,$(PUBLIC_LIBRARIES:%=lib%),$(name).a $(name).so $(name).so.$(ABI) $(name).so.$(VERSION))

FILL_IN = sed -e 's|@VERSION@|$(VERSION)|g; s|@ABI@|$(ABI)|g; s|@LIBS@|$(strip $(LIBS))|' \
  -e 's|@STREAM_LIBS@|$(strip $(STREAM_LIBS))|; s|@PREFIX@|$(PREFIX)|' \
  -e 's|@LIBDIR@|$(call relative_path,$(PREFIX),$(LIBDIR))|; s|@INCLUDEDIR@|$(call relative_path,$(PREFIX),$(INCLUDEDIR))|' \
  -e 's|@INCLUDEDIR_FROM_LIBDIR@|$(call relative_path,$(LIBDIR),$(INCLUDEDIR))|'

# The loader's cache must follow, if this is one of its folders and we may write it.
UPDATE_LOADER = $(if $(DESTDIR),,@if [ "$$(id -u)" = 0 ] && $(LDCONFIG) -vNX 2>/dev/null | grep -q '^$(LIBDIR):'; then \
  $(LDCONFIG); fi)

.PHONY: install uninstall dist deb test-install

install: all
	$(INSTALL) -d '$(DESTDIR)$(BINDIR)' '$(DESTDIR)$(INCLUDEDIR)/tenon' '$(DESTDIR)$(MANDIR)/man1' \
	  '$(DESTDIR)$(LIBDIR)/pkgconfig' '$(DESTDIR)$(LIBDIR)/cmake/tenon'
	$(INSTALL) -m 644 $(HEADERS) '$(DESTDIR)$(INCLUDEDIR)/tenon'
	$(INSTALL) -m 644 $(foreach name,$(PUBLIC_LIBRARIES:%=$(BUILD)/lib%),$(name).a $(name).so.$(VERSION)) $(PLUGINS) \
	  '$(DESTDIR)$(LIBDIR)'
	cd '$(DESTDIR)$(LIBDIR)' && for name in $(PUBLIC_LIBRARIES:%=lib%.so); do \
	  ln -sf $$name.$(VERSION) $$name.$(ABI) && ln -sf $$name.$(ABI) $$name || exit; done
	umask 022 && $(call link_command,$(RUNPATH)) -o '$(DESTDIR)$(BINDIR)/tenon'
	umask 022 && for name in $(PKGCONFIG_FILES); do \
	  $(FILL_IN) packaging/$$name.in >'$(DESTDIR)$(LIBDIR)'/pkgconfig/$$name || exit; done
	umask 022 && for name in $(CMAKE_FILES); do \
	  $(FILL_IN) packaging/$$name.in >'$(DESTDIR)$(LIBDIR)'/cmake/tenon/$$name || exit; done
	umask 022 && sh packaging/man.sh $(EMULATOR) $(BUILD)/tenon >'$(DESTDIR)$(MANDIR)/man1/tenon.1'
	$(UPDATE_LOADER)

uninstall:
	rm -f '$(DESTDIR)$(BINDIR)/tenon' '$(DESTDIR)$(MANDIR)/man1/tenon.1' \
	  $(foreach name,$(HEADERS:include/%=%),'$(DESTDIR)$(INCLUDEDIR)/$(name)') \
	  $(foreach name,$(LIBRARY_FILES) $(notdir $(PLUGINS)) $(PKGCONFIG_FILES:%=pkgconfig/%) \
	    $(CMAKE_FILES:%=cmake/tenon/%),'$(DESTDIR)$(LIBDIR)/$(name)')
	for folder in '$(DESTDIR)$(INCLUDEDIR)/tenon' '$(DESTDIR)$(LIBDIR)/cmake/tenon'; do \
	  [ ! -d "$$folder" ] || rmdir --ignore-fail-on-non-empty "$$folder"; done
	$(UPDATE_LOADER)

# The time of the last commit; an unpacked archive has it on each file.
SOURCE_DATE_EPOCH ?= $(shell [ -e .git ] && git log -1 --format=%ct || stat --format=%Y Makefile)
LIST_SOURCES = $(if $(wildcard .git),git ls-files -z, \
  find . \( -path ./build -o -path './build-*' -o -name __pycache__ -o -name '.*_cache' \) -prune -o ! -type d -printf '%P\0')

dist:
	@mkdir -p $(BUILD)
	$(LIST_SOURCES) >$(BUILD)/dist.list
	LC_ALL=C sort -z $(BUILD)/dist.list | tar --create --null --files-from=- --format=gnu --owner=0 --group=0 \
	  --numeric-owner --mode=u=rwX,go=rX --mtime=@$(SOURCE_DATE_EPOCH) --transform='s|^|tenon-$(VERSION)/|S' \
	  --use-compress-program='gzip -9n' --file=$(BUILD)/tenon-$(VERSION).tar.gz

deb: all
	rm -rf $(BUILD)/deb
	$(MAKE) install DESTDIR=$(BUILD)/deb/debian/tenon PREFIX=/usr BINDIR=/usr/bin INCLUDEDIR=/usr/include \
	  MANDIR=/usr/share/man LIBDIR=/usr/lib/$(shell dpkg-architecture --query DEB_HOST_MULTIARCH) RUNPATH=
	SOURCE_DATE_EPOCH=$(SOURCE_DATE_EPOCH) sh packaging/deb.sh $(BUILD)/deb $(VERSION) $(BUILD)

test-install:
	+bash tests/install/check.sh $(VERSION)
