$(BUILD)/plugins/decan/native.so: PLUGIN_LIBS := -lZydis

# These probes run inside the user's program, static or not, so they take no library and none of the user's flags.
all: $(BUILD)/plugins/decan/probes.so
$(BUILD)/plugins/decan/probes.so: $(wildcard plugins/decan/probe/*) core/include/bina/patch.h
	@mkdir -p $(@D)
	$(CC) -std=c23 -D_GNU_SOURCE $(WARNINGS) -Icore/include -O2 -fPIC -fvisibility=hidden -ffreestanding \
	    -fno-stack-protector -U_FORTIFY_SOURCE -nostdlib -shared -Wl,-z,defs -o $@ $(filter %.c,$^)
