# The runtime goes inside other people's programs, so it takes none of the user's flags, sanitizers least of all.
RUNTIME := arch-x86_64/runtime
RUNTIME_OUT := $(BUILD)/obj/$(RUNTIME)
RUNTIME_SHARED := $(filter-out %/audit.c %/embedded.c,$(wildcard $(RUNTIME)/*.c)) $(wildcard $(RUNTIME)/*.S)
RUNTIME_INPUTS := $(RUNTIME_SHARED) $(wildcard $(RUNTIME)/*.h) core/run/abi.h
RUNTIME_CC := $(CC) -std=c23 -D_GNU_SOURCE $(WARNINGS) -Icore -Icore/include -O2 -fPIC -fvisibility=hidden -ffreestanding \
              -mgeneral-regs-only -fno-stack-protector -fcf-protection=none -fno-strict-aliasing -U_FORTIFY_SOURCE \
              -fasynchronous-unwind-tables

# Bytes that work at any address: $(1) are the flags and the sources.
define link_blob
	@mkdir -p $(@D)
	$(RUNTIME_CC) -nostdlib -static -Wl,-T,$(RUNTIME)/embedded.ld,--build-id=none,-e,0 -o $(@:.bin=.elf) $(1)
	objcopy -O binary $(@:.bin=.elf) $@
endef

$(RUNTIME_OUT)/embedded.bin: $(RUNTIME_INPUTS) $(RUNTIME)/embedded.c $(RUNTIME)/embedded.ld
	$(call link_blob,-DEMBEDDED $(RUNTIME_SHARED) $(RUNTIME)/embedded.c)

$(RUNTIME_OUT)/head.bin: $(RUNTIME_INPUTS) $(RUNTIME)/embedded.ld
	$(call link_blob,-DHEAD_ALONE $(RUNTIME)/head.S)

$(RUNTIME_OUT)/audit.so: $(RUNTIME_INPUTS) $(RUNTIME)/audit.c
	@mkdir -p $(@D)
	$(RUNTIME_CC) -nostdlib -shared -Wl,-z,defs -o $@ $(RUNTIME_SHARED) $(RUNTIME)/audit.c

$(RUNTIME_OUT)/audit-libc.so: $(RUNTIME_INPUTS) $(RUNTIME)/audit.c
	@mkdir -p $(@D)
	$(RUNTIME_CC) -DWITH_LIBC -shared -Wl,-z,now -o $@ $(RUNTIME_SHARED) $(RUNTIME)/audit.c -ldl

EMBEDDING := $(BUILD)/obj/arch-x86_64/probe/codegen.o tidy/arch-x86_64/probe/codegen.c
$(EMBEDDING): $(addprefix $(RUNTIME_OUT)/,head.bin embedded.bin audit.so audit-libc.so)
$(EMBEDDING): PUBLIC += --embed-dir=$(RUNTIME_OUT)
