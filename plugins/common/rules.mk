# The analyses of an event stream each link the C that they share.
STREAM_OBJECTS := $(patsubst %.c,$(BUILD)/obj/%.o,$(wildcard plugins/common/streams/*.c))
$(addprefix $(BUILD)/plugins/,$(addsuffix /native.so,common memprof numa mica phases)): $(STREAM_OBJECTS)
$(BUILD)/plugins/profile/native.so $(BUILD)/plugins/diagnose/native.so: $(BUILD)/obj/plugins/common/streams/predictor.o
$(BUILD)/plugins/common/native.so: PLUGIN_LIBS := -lhwloc
