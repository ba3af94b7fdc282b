# `sam build` runs this. The layer is read-only in Lambda, so bytecode that is not shipped is compiled on every cold start.
# requirements.txt leaves out anyio, which only httpx's async client uses.
SITE = $(ARTIFACTS_DIR)/python
PIP = python3.13 -m pip install --quiet --no-compile --no-deps --only-binary :all: --python-version 3.13

build-DependenciesLayer:
	$(PIP) --platform manylinux2014_aarch64 --target "$(SITE)" --requirement requirements.txt
	@# The native modules that are needed are named by architecture, so the same layer also runs on an x86_64 laptop or CI.
	$(PIP) --platform manylinux2014_x86_64 --target x86_64 $$(grep -iE '^(pydantic.core|python.calamine)' requirements.txt)
	cp x86_64/pydantic_core/*.so "$(SITE)/pydantic_core/"
	cp x86_64/python_calamine/*.so "$(SITE)/python_calamine/"
	python3.13 trim_botocore.py "$(SITE)/botocore"
	rm -rf "$(SITE)/bin"
	python3.13 -m compileall -q -j 0 --invalidation-mode unchecked-hash -s "$(ARTIFACTS_DIR)" -p /opt "$(SITE)"
