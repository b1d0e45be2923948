# `make fuzz` runs each fuzzer on a seeded number of inputs; FUZZ_RUNS=-1 goes on until one fails.
FUZZ_RUNS ?= 15000
# clang objects to NULL + 0, which is the end of every empty vector.
FUZZ_FLAGS := -O1 -g -fsanitize=fuzzer-no-link,address,undefined -fno-sanitize-recover=all -fno-sanitize=pointer-overflow
FUZZ := $(BUILD)/fuzz

.PHONY: fuzz
fuzz: $(FUZZ)/seeds
	@$(MAKE) -s CC=clang-22 BUILD=$(FUZZ) CFLAGS="$(FUZZ_FLAGS)" $(FUZZ)/binary_fuzz
	@mkdir -p $(FUZZ)/found
	cd $(FUZZ) && ./binary_fuzz -seed=1 -runs=$(FUZZ_RUNS) -timeout=20 -verbosity=0 -print_funcs=0 -print_final_stats=1 found seeds

$(BUILD)/%_fuzz: $(BUILD)/obj/test/fuzz/%_fuzz.o $(LIBRARY)
	$(CC) $(CFLAGS) -fsanitize=fuzzer -o $@ $^ $(LIBS)

# Small files, so that most changes hit something that is read.
SMALL := -O2 -nostdlib -Wl,-z,noseparate-code,-z,max-page-size=64,-z,common-page-size=64,-z,norelro
$(FUZZ)/seeds: $(wildcard test/fixtures/flow/*)
	@mkdir -p $@
	cd test/fixtures/flow && for source in *.c *.cpp *.S; do \
	    gcc -O2 -c $$source -o $(abspath $@)/$$source.o && \
	    gcc $(SMALL) -shared -fPIC $$source -o $(abspath $@)/$$source.so || exit 1; done
	gcc $(SMALL) -s -fno-asynchronous-unwind-tables -fno-pie -no-pie -Wl,-e,dense,--unresolved-symbols=ignore-all \
	    test/fixtures/flow/switches.c -o $@/bare
	@touch $@
