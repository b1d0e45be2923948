# The analyses of an event stream each link the C that they share.
STREAM_OBJECTS := $(patsubst %.c,$(BUILD)/obj/%.o,$(wildcard plugins/common/streams/*.c))
$(addprefix $(BUILD)/plugins/,$(addsuffix /native.so,common memprof numa mica phases)): $(STREAM_OBJECTS)
# They count bits and use SSE4.1, as any processor since 2011 can. Counters that the compiler pairs into vectors
# would wait for stores that cannot be forwarded.
$(foreach name,common/streams memprof mica numa phases,$(BUILD)/obj/plugins/$(name)/%.o tidy/plugins/$(name)/%.c): \
    PUBLIC += -march=x86-64-v2 -fno-tree-slp-vectorize
$(BUILD)/plugins/profile/native.so $(BUILD)/plugins/diagnose/native.so: $(BUILD)/obj/plugins/common/streams/predictor.o
$(BUILD)/plugins/common/native.so: PLUGIN_LIBS := -lhwloc
