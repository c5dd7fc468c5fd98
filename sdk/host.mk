# What host programs build against, and the tools. I386_CC and ARM_CC are set where those
# compilers are installed.

HOST := $(ROOT)/tools/host
FINAL_HOST := $(FINAL_ROOT)/tools/host
HOST_FLAGS := -std=gnu11 -O2 $(WARNINGS) -Wno-missing-field-initializers -fPIC -D_GNU_SOURCE \
    -U_TIME_BITS -U_FILE_OFFSET_BITS -DSDK_ROOT='"$(FINAL_ROOT)"' -Icommon -Ie-hal/include
HAL_SOURCES := $(wildcard e-hal/src/*.c)
HAL_FLAGS := -fvisibility=hidden
SHARED_FLAGS := $(HAL_FLAGS) -DCOREFIELD_SHARED -shared -Wl,-Bsymbolic-functions
HAL_NAMES := e-hal e-loader e-trace

.PHONY: host host-headers native i386 arm board-folder host-tools
host: host-headers native board-folder host-tools $(if $(I386_CC),i386)

host-headers:
	mkdir -p $(HOST)/include
	cp common/*.h e-hal/include/*.h $(HOST)/include
	for alias in e_hal epiphany-hal epiphany-hal-api epiphany-hal-data-local; do \
	    ln -sf e-hal.h $(HOST)/include/$$alias.h; \
	done
	ln -sf e-loader.h $(HOST)/include/e_loader.h
	ln -sf e-trace.h $(HOST)/include/a_trace.h

# $(call library,COMPILER,FOLDER,SONAME): one library, which answers to every name that an eSDK
# release gave to a part of it.
define library
	$(1) $(HOST_FLAGS) -nostdlib -r $(filter-out %/sleeps.c,$(HAL_SOURCES)) $(HAL_FLAGS) -o $@.o
	$(1) $(HOST_FLAGS) $(SHARED_FLAGS),-soname,$(3) $@.o e-hal/src/sleeps.c -pthread -ldl -o $@.so
	$(1) $(HOST_FLAGS) -nostdlib -r $@.o e-hal/src/sleeps.c $(HAL_FLAGS) -o $@-static.o
	ar rcS $@.a $@-static.o && $$($(1) -print-prog-name=ranlib) $@.a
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
	$(ARM_CC) $(HOST_FLAGS) -DCOREFIELD_ESDK_2015_LAYOUT $(SHARED_FLAGS),-soname,libe-hal.so \
	    $(HAL_SOURCES) -pthread -ldl -o arm-2015.so
	install -D arm-2015.so $(HOST).armv7l/runtime/libe-hal.so
	ln -sf libe-hal.so $(HOST).armv7l/runtime/libe-loader.so
	for name in $(HAL_NAMES); do \
	    ln -sf ../lib/libcorefield-hal.so $(HOST).armv7l/runtime/lib$$name.so.0; \
	done

# Makefiles from the board name host.armv7l, whichever compiler they then call.
board-folder: native $(if $(ARM_CC),arm)
	mkdir -p $(HOST).armv7l/lib
	for part in bin include; do ln -sfn ../host/$$part $(HOST).armv7l/$$part; done
	for name in $(HAL_NAMES); do install -m 644 any-host.ld $(HOST).armv7l/lib/lib$$name.a; done

host-tools: native tool-names
	gcc $(HOST_FLAGS) tools/board-tools.c -L$(HOST)/lib/native -le-hal -o board-tools
	gcc $(HOST_FLAGS) -shared tools/arm-exec.c -ldl -o arm-exec.so
	install -D -t $(HOST)/libexec board-tools arm-exec.so tools/run-arm tools/arm-stand-in
	install -D -t $(ROOT)/tools/session tools/sudo
	for tool in run sim; do \
	    install tools/e-$$tool $(GNU)/bin/epiphany-elf-$$tool; \
	    ln -sf epiphany-elf-$$tool $(GNU)/bin/e-$$tool; \
	done
	mkdir -p $(HOST)/bin $(ROOT)/tools/stand-ins
	gcc $(HOST_FLAGS) tools/meshdump.c -o $(HOST)/bin/e-meshdump
	for tool in read write reset loader hw-rev dump-regs clear-shmtable trace-server trace-dump; do \
	    ln -sf ../libexec/board-tools $(HOST)/bin/e-$$tool; \
	done
	for tool in gcc g++ cc c++; do ln -sf ../host/libexec/arm-stand-in $(ROOT)/tools/session/$$tool; done
	echo 'eval "$$("$${COREFIELD:-$(FINAL_HOST)/libexec/corefield}" sdk env)"' | \
	    sed 's|^|export COREFIELD_SDK=$(FINAL_ROOT)\n|' >$(ROOT)/setup.sh
	ln -sf ../host/libexec/board-tools $(ROOT)/tools/session/sleep
	for tool in gcc g++ cc c++ ar ranlib strip nm objdump size; do \
	    ln -sf ../host/libexec/arm-stand-in $(ROOT)/tools/stand-ins/arm-linux-gnueabihf-$$tool; \
	done
