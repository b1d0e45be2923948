# The page's script, with dagre and d3 inside it. Without npm, or without its packages, the rest of bina still builds.
PAGE := plugins/report/page
PACKAGES := $(PAGE)/node_modules/.package-lock.json

$(BUILD)/plugins/report/native.so: PLUGIN_LIBS += -lz

$(PACKAGES): $(PAGE)/package-lock.json
	cd $(PAGE) && npm ci --silent --engine-strict --ignore-scripts --no-audit --no-fund --fetch-retries=1 --fetch-retry-mintimeout=1000 \
	    || echo "npm cannot fetch the packages of the browser report, so bina is built without it" >&2

ifneq ($(wildcard $(PAGE)/bundled),)
all: $(BUILD)/plugins/report/page.js
$(BUILD)/plugins/report/page.js: $(wildcard $(PAGE)/bundled/*)
	@install -D -m 644 -t $(@D) $^
else ifneq ($(shell command -v npm),)
all: $(BUILD)/plugins/report/page.js
$(BUILD)/plugins/report/page.js: $(PACKAGES) $(wildcard $(PAGE)/src/*.* $(PAGE)/src/*/*.*)
	[ ! -f $< ] || $(PAGE)/node_modules/.bin/esbuild $(PAGE)/src/main.js --bundle --minify --log-level=warning \
	    --outfile=$@ --banner:js="/* With d3 and dagre. $$(cat $(PAGE)/node_modules/d3/LICENSE \
	    $(PAGE)/node_modules/@dagrejs/dagre/LICENSE) */"
endif

.PHONY: lint-page
lint: lint-page
lint-page: $(PACKAGES)
	cd $(PAGE) && npm run --silent lint

# The browser tests drive Chromium with one of the packages.
check: $(PACKAGES)
