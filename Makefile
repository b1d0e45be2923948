# `make` builds $(BUILD)/bina. The program finds its Lua library, plugins and processor models beside itself,
# so $(BUILD) has the shape of the installed PREFIX/lib/bina.
BUILD ?= build
CFLAGS ?= -O2 -g
PREFIX ?= /usr/local
VERSION := $(shell sed -n 's/.*define BINA_VERSION "\(.*\)"/\1/p' core/include/bina/plugin.h)

CC_VERSION := $(shell $(CC) -dumpversion 2>/dev/null)
ifneq ($(shell [ "$(firstword $(subst ., ,$(CC_VERSION)))" -ge 16 ] 2>/dev/null && echo new),new)
$(error bina needs GCC 16, but `$(CC)` is $(if $(CC_VERSION),version $(CC_VERSION),not installed); name it with CC=)
endif

WARNINGS := -Wall -Wextra -Wshadow -Wno-missing-field-initializers -Wno-unused-parameter
# libdwarf 20210528 has no pkg-config file.
DWARF_HEADERS := $(shell pkg-config --silence-errors --cflags libdwarf || echo -I/usr/include/libdwarf)
DWARF_LIBS := $(shell pkg-config --silence-errors --libs libdwarf || echo -ldwarf)
PUBLIC := $(DWARF_HEADERS) -std=c23 -D_GNU_SOURCE $(WARNINGS) -Icore/include $(shell pkg-config --cflags lua5.4)
LIBS := -lZydis -lelf -lz -lzstd $(DWARF_LIBS) -liberty $(shell pkg-config --libs lua5.4 libffi jansson) -ledit -ldl -lm -pthread

CORE := $(wildcard core/*/*.c arch-*/*.c arch-*/probe/*.c)
LIBRARY := $(patsubst %.c,$(BUILD)/obj/%.o,$(filter-out core/host/%,$(CORE)))
HOST := $(patsubst %.c,$(BUILD)/obj/%.o,$(filter core/host/%,$(CORE)))
C_PLUGINS := $(sort $(patsubst plugins/%/,%,$(dir $(wildcard plugins/*/*.c))))
COPIED := $(addprefix $(BUILD)/,$(shell find lua plugins -name '*.lua' -not -path '*/node_modules/*')) \
          $(patsubst core/%,$(BUILD)/%,$(shell find core/include -name '*.h')) \
          $(patsubst arch-x86_64/%,$(BUILD)/%,$(shell find arch-x86_64/cpus -name "*.cpu"))

.PHONY: all clean demo install dist test check lint lint-c lint-lua format reference bench
all: $(BUILD)/bina $(COPIED) $(C_PLUGINS:%=$(BUILD)/plugins/%/native.so)

$(BUILD)/bina: $(HOST) $(LIBRARY)
	$(CC) $(CFLAGS) $(LDFLAGS) -Wl,--export-dynamic -o $@ $^ $(LIBS)

# Plugins see the public headers alone, as an outsider's do.
$(BUILD)/obj/plugins/%.o: plugins/%.c
	@mkdir -p $(@D)
	$(CC) $(PUBLIC) -Iplugins -fPIC -fvisibility=hidden $(CFLAGS) -MMD -MP -c $< -o $@

$(BUILD)/obj/%.o: %.c
	@mkdir -p $(@D)
	$(CC) $(PUBLIC) -I. -Icore -fvisibility=hidden $(CFLAGS) -MMD -MP -c $< -o $@

objects_of = $(patsubst %.c,$(BUILD)/obj/%.o,$(wildcard plugins/$(1)/*.c))
.SECONDEXPANSION:
.SECONDARY:
$(BUILD)/plugins/%/native.so: $$(call objects_of,$$*)
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(LDFLAGS) -shared -o $@ $^ $(PLUGIN_LIBS) -lm

$(BUILD)/%.lua: %.lua
	@install -D -m 644 $< $@

$(BUILD)/include/%: core/include/%
	@install -D -m 644 $< $@

$(BUILD)/cpus/%: arch-x86_64/cpus/%
	@install -D -m 644 $< $@

# A part with build rules of its own keeps them in a rules.mk beside its source.
include $(wildcard arch-*/rules.mk arch-*/*/rules.mk plugins/*/rules.mk test/*/rules.mk)

# The build folder's other contents (obj, test, demo) are not part of the product.
install: all
	install -d $(addprefix "$(DESTDIR)$(PREFIX)"/,bin include lib/bina lib/pkgconfig share/bina)
	tar -C $(BUILD) --anchored $(addprefix --exclude=./,obj test demo dist sanitized 'fuzz*') -c . | \
	    tar -C "$(DESTDIR)$(PREFIX)/lib/bina" --no-same-owner -x
	ln -sf ../lib/bina/bina "$(DESTDIR)$(PREFIX)/bin/bina"
	install -D -m 644 scripts/completion/bina.bash "$(DESTDIR)$(PREFIX)/share/bash-completion/completions/bina"
	install -D -m 644 scripts/completion/bina.zsh "$(DESTDIR)$(PREFIX)/share/zsh/site-functions/_bina"
	BINA_PLUGIN_PATH= $(BUILD)/bina scripts/dev/manual-pages.lua "$(DESTDIR)$(PREFIX)/share/man/man1"
	cp -R core/include/. "$(DESTDIR)$(PREFIX)/include"
	cp -R doc scripts/*.lua LICENSE "$(DESTDIR)$(PREFIX)/share/bina"
	sed s/@VERSION@/$(VERSION)/ core/bina.pc.in \
	    >"$(DESTDIR)$(PREFIX)/lib/pkgconfig/bina.pc"

# The last commit, with the report's page already bundled, so that it builds without Node.js.
dist: $(BUILD)/plugins/report/page.js
	@mkdir -p $(BUILD)/dist
	git archive -o $(BUILD)/dist/bina-$(VERSION).tar.gz --prefix=bina-$(VERSION)/$(PAGE)/bundled/ \
	    --add-file=$< --add-file=$(<:.js=.css) --prefix=bina-$(VERSION)/ HEAD

# `demo` and `test` start make anew, since what they install changes what pkg-config says.
JOBS := -j$(shell nproc) --no-print-directory

demo:
	@scripts/dev/install-packages build
	@$(MAKE) -s $(JOBS) all $(BUILD)/demo/particles
	$(BUILD)/bina -m cqa $(BUILD)/demo/particles

$(BUILD)/demo/particles: doc/examples/particles.c
	@mkdir -p $(@D)
	$(CC) -O3 -g -o $@ $< -lm

test:
	@scripts/dev/install-packages build test
	@$(MAKE) -s $(JOBS) check

# Runs the tests and installs nothing. SPEC=test/spec/cli_spec.lua runs one file.
UNITS := $(patsubst test/unit/%.c,$(BUILD)/test/%,$(wildcard test/unit/*_test.c))
BROWSER_TESTS ?= $(wildcard test/browser/*_test.mjs)
SPEC ?= $(BROWSER_TESTS) $(wildcard test/spec/*_spec.lua) $(UNITS)
check: all $(filter $(UNITS),$(SPEC))
	@test/run $(BUILD) $(SPEC)

$(BUILD)/test/%: $(BUILD)/obj/test/unit/%.o $(LIBRARY)
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $^ $(LIBS) -lcmocka

# Times every module. BENCH=speed runs one file of test/bench; ARGS are its arguments.
bench: all
	@$(if $(BENCH),,scripts/dev/install-packages test bench &&) for name in $(or $(BENCH),speed runs mca); do \
	    LUA_PATH="$(CURDIR)/?.lua;$(CURDIR)/?/init.lua;;" $(BUILD)/bina test/bench/$$name.lua $(ARGS) || exit; done

# Fixtures are inputs, kept in the shape that each test needs.
C_FILES = $(shell find core arch-* plugins test -name '*.[ch]' -not -path 'test/fixtures/*' -not -path '*/node_modules/*')
TIDIED = $(addprefix tidy/,$(filter %.c,$(C_FILES)))

lint: lint-c lint-lua

lint-c: $(TIDIED)
	clang-format-22 --dry-run -Werror $(C_FILES)

tidy/%:
	@clang-tidy-22 --quiet $* -- $(PUBLIC) -I. -Icore -Iplugins 2>/dev/null

lint-lua:
	luacheck --quiet .
	lua-language-server --check . --checklevel=Warning

reference: all
	$(BUILD)/bina scripts/dev/lua-reference.lua >doc/lua-reference.md

format:
	clang-format-22 -i $(C_FILES)

clean:
	rm -rf $(BUILD)

-include $(shell find $(BUILD)/obj -name '*.d' 2>/dev/null)
