# Builds the SDK's libraries, linker scripts and tools into ROOT, which already holds the compiler.
# corefield embeds this folder, and runs this file in a fresh copy of it whenever it has changed.
# It then moves the result to FINAL_ROOT, which is the path that the files must name.

GNU := $(ROOT)/tools/e-gnu
WARNINGS := -Wall -Wextra

.PHONY: all
all: device host

include device.mk host.mk
