# `make` builds $(BUILD)/bina. The program finds its Lua library, plugins and processor models beside itself,
# so $(BUILD) has the shape of the installed PREFIX/lib/bina.
BUILD ?= build
CFLAGS ?= -O2 -g

WARNINGS := -Wall -Wextra -Wshadow -Wstrict-prototypes -Wno-missing-field-initializers
PUBLIC := -std=c11 -D_GNU_SOURCE $(WARNINGS) -Icore/include $(shell pkg-config --cflags lua5.4)
LIBS := -lZydis -lelf -lz -ldwarf -liberty $(shell pkg-config --libs lua5.4 libffi) -ledit -ldl -lm -pthread

CORE := $(wildcard core/*/*.c arch-*/*.c)
LIBRARY := $(patsubst %.c,$(BUILD)/obj/%.o,$(filter-out core/host/%,$(CORE)))
HOST := $(patsubst %.c,$(BUILD)/obj/%.o,$(filter core/host/%,$(CORE)))
C_PLUGINS := $(sort $(patsubst plugins/%/,%,$(dir $(wildcard plugins/*/*.c))))
COPIED := $(addprefix $(BUILD)/,$(shell find lua plugins -name '*.lua' 2>/dev/null)) \
          $(patsubst arch-x86_64/%,$(BUILD)/%,$(shell find arch-x86_64/cpus -name "*.cpu"))

.PHONY: all clean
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

$(BUILD)/cpus/%: arch-x86_64/cpus/%
	@install -D -m 644 $< $@

# A part with build rules of its own keeps them in a rules.mk beside its source.
include $(wildcard arch-*/rules.mk arch-*/*/rules.mk plugins/*/rules.mk test/rules.mk)

clean:
	rm -rf $(BUILD)

-include $(shell find $(BUILD)/obj -name '*.d' 2>/dev/null)
