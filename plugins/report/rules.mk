# The page's script, with dagre and d3 inside it. Without npm, or without its packages, the rest of bina still builds.
PAGE := plugins/report/page

$(BUILD)/plugins/report/native.so: PLUGIN_LIBS += -lz

ifneq ($(shell command -v npm),)
all: $(BUILD)/plugins/report/page.js
lint: lint-page
endif

$(PAGE)/node_modules/.package-lock.json: $(PAGE)/package-lock.json
	cd $(PAGE) && npm ci --silent --ignore-scripts --no-audit --no-fund --fetch-retries=1 --fetch-retry-mintimeout=1000 \
	    || echo "npm cannot fetch the packages of the browser report, so bina is built without it" >&2

$(BUILD)/plugins/report/page.js: $(PAGE)/node_modules/.package-lock.json $(wildcard $(PAGE)/src/*.* $(PAGE)/src/*/*.*)
	if [ -f $< ]; then $(PAGE)/node_modules/.bin/esbuild $(PAGE)/src/main.js --bundle --minify --log-level=warning \
	    --outfile=$@; fi

.PHONY: lint-page
lint-page: $(PAGE)/node_modules/.package-lock.json
	cd $(PAGE) && npm run --silent lint
