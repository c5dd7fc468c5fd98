# What host programs build against, and the tools. I386_CC and ARM_CC are set where those
# compilers are installed.

HOST := $(ROOT)/tools/host
FINAL_HOST := $(FINAL_ROOT)/tools/host
HOST_FLAGS := -std=gnu11 -O2 $(WARNINGS) -Wno-missing-field-initializers -fPIC -D_GNU_SOURCE \
    -U_TIME_BITS -U_FILE_OFFSET_BITS -DSDK_ROOT='"$(FINAL_ROOT)"' -Icommon -Ie-hal/include
HAL_SOURCES := $(wildcard e-hal/src/*.c)
HAL_NAMES := e-hal e-loader e-trace

.PHONY: host host-headers native i386 arm host-tools
host: host-headers native host-tools $(if $(I386_CC),i386) $(if $(ARM_CC),arm)

host-headers:
	mkdir -p $(HOST)/include
	cp common/*.h e-hal/include/*.h $(HOST)/include
	for alias in e_hal e-loader e_loader epiphany-hal epiphany-hal-api epiphany-hal-api-local \
	    epiphany-hal-data-local epiphany-shm-manager; do \
	    ln -sf e-hal.h $(HOST)/include/$$alias.h; \
	done
	ln -sf e-trace.h $(HOST)/include/a_trace.h

# $(call library,COMPILER,FOLDER,SONAME): one library, which answers to every name that an eSDK
# release gave to a part of it.
define library
	$(1) $(HOST_FLAGS) -fvisibility=hidden -nostdlib -r $(HAL_SOURCES) -o $@.o
	$(1) -shared -Wl,-Bsymbolic-functions,-soname,$(3) $@.o -pthread -o $@.so
	ar rcS $@.a $@.o && $$($(1) -print-prog-name=ranlib) $@.a
	install -D $@.so $(2)/libcorefield-hal.so
	install -m 644 $@.a $(2)/libcorefield-hal.a
	for name in $(HAL_NAMES); do \
	    ln -sf libcorefield-hal.so $(2)/lib$$name.so; \
	    ln -sf libcorefield-hal.so $(2)/lib$$name.so.0; \
	    ln -sf libcorefield-hal.a $(2)/lib$$name.a; \
	done
endef

# With its path as its name, the library is found whatever a run script does to LD_LIBRARY_PATH.
#
# Build scripts name only tools/host/lib, so the files there are linker scripts. The .so leads to
# the native library. A linker for another kind of host skips it and tries the .a, which leads to
# all three.
native:
	$(call library,gcc,$(HOST)/lib/native,$(FINAL_HOST)/lib/native/libe-hal.so.0)
	echo "OUTPUT_FORMAT($$(ld --print-output-format))" >this-host.ld
	echo 'INPUT("$(FINAL_HOST)/lib/native/libcorefield-hal.so")' >>this-host.ld
	printf 'SEARCH_DIR("%s")\n' $(addprefix $(FINAL_HOST),.armv7l/lib .i386/lib /lib/native) >any-host.ld
	echo 'INPUT(-lcorefield-hal)' >>any-host.ld
	for name in $(HAL_NAMES); do \
	    install -m 644 this-host.ld $(HOST)/lib/lib$$name.so; \
	    install -m 644 any-host.ld $(HOST)/lib/lib$$name.a; \
	    ln -sf native/lib$$name.so.0 $(HOST)/lib; \
	done
	ln -sfn host $(HOST).$$(uname -m)

i386:
	$(call library,$(I386_CC) -idirafter /usr/include/$$(gcc -print-multiarch),$(HOST).i386/lib,$(FINAL_HOST).i386/lib/libe-hal.so.0)

# Binaries from a real board ask for libe-hal.so.0, or for libe-hal.so if they were built with eSDK
# 2015.1 or earlier, whose structs differ.
arm:
	$(call library,$(ARM_CC),$(HOST).armv7l/lib,libe-hal.so.0)
	$(ARM_CC) $(HOST_FLAGS) -fvisibility=hidden -DCOREFIELD_ESDK_2015_LAYOUT -shared \
	    -Wl,-Bsymbolic-functions,-soname,libe-hal.so $(HAL_SOURCES) -pthread -o arm-2015.so
	install -D arm-2015.so $(HOST).armv7l/runtime/libe-hal.so
	ln -sf libe-hal.so $(HOST).armv7l/runtime/libe-loader.so
	for name in $(HAL_NAMES); do \
	    ln -sf ../lib/libcorefield-hal.so $(HOST).armv7l/runtime/lib$$name.so.0; \
	done

host-tools: native tool-names
	gcc $(HOST_FLAGS) tools/board-tools.c -L$(HOST)/lib/native -le-hal -o board-tools
	gcc $(HOST_FLAGS) -shared tools/arm-exec.c -ldl -o arm-exec.so
	install -D -t $(HOST)/libexec board-tools arm-exec.so tools/run-arm tools/arm-stand-in
	install -D -t $(ROOT)/tools/session tools/sudo
	install tools/e-run $(GNU)/bin/epiphany-elf-run
	ln -sf epiphany-elf-run $(GNU)/bin/e-run
	mkdir -p $(HOST)/bin $(ROOT)/tools/stand-ins
	for tool in e-read e-write e-reset e-loader; do ln -sf ../libexec/board-tools $(HOST)/bin/$$tool; done
	ln -sf ../host/libexec/board-tools $(ROOT)/tools/session/sleep
	for tool in gcc g++ cc c++ ar ranlib strip nm objdump size; do \
	    ln -sf ../host/libexec/arm-stand-in $(ROOT)/tools/stand-ins/arm-linux-gnueabihf-$$tool; \
	done
