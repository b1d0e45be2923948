all: $(BUILD)/cpus/knc.cpu

$(BUILD)/cpus/knc.cpu: arch-knc/knc.cpu
	@install -D -m 644 $< $@
