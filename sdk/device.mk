# What programs for the cores build against.

E := $(GNU)/bin/epiphany-elf-
E_LIB := $(GNU)/epiphany-elf/lib
E_INCLUDE := $(GNU)/epiphany-elf/include
# As in the eSDK, this holds e-lib's headers without the C library's, so host programs can use it.
E_OWN_INCLUDE := $(GNU)/epiphany-elf/sys-include
GCC_VERSION := $(shell $(E)gcc -dumpversion)
GCC_LIB := $(GNU)/lib/gcc/epiphany-elf/$(GCC_VERSION)

# Vectors lie at small addresses, and r40 to r43 stay free for -m1reg, as in the C library.
E_FLAGS := -O2 $(WARNINGS) -fno-delete-null-pointer-checks --param=min-pagesize=0 \
    -ffixed-r40 -ffixed-r41 -ffixed-r42 -ffixed-r43

.PHONY: device device-headers device-libraries underscore boards tool-names
device: underscore boards tool-names

device-headers:
	rm -f $(GCC_LIB)/specs
	$(E)gcc -dumpspecs | cat - runtime/specs >specs
	mv specs $(GCC_LIB)/specs
	cp common/*.h e-lib/include/*.h $(E_INCLUDE)
	cp runtime/epiphany_config.h $(E_INCLUDE)/machine
	sed -i '/^.ifdef __epiphany__/,/^.endif/ { s/_JBLEN 10/_JBLEN 12/; s/r32-r39/r32-r43/; }' \
	    $(E_INCLUDE)/machine/setjmp.h
	ln -sf e-lib.h $(E_INCLUDE)/e_lib.h
	rm -rf $(E_OWN_INCLUDE) && mkdir $(E_OWN_INCLUDE)
	for header in common/*.h e-lib/include/*.h e_lib.h; do \
	    ln -s ../include/$${header##*/} $(E_OWN_INCLUDE) || exit; \
	done

# Each `#ifdef L_name` block of a source file becomes one archive member, so that a program links
# only what it calls.
members = $(patsubst %,%.o,$(shell sed -n 's/^.ifdef L_//p' $(1)))
define member_rule
$(call members,$(1)): %.o: $(1) | device-headers
	$(E)gcc $(E_FLAGS) -DL_$$* -c $(1) -o $$@
endef
$(foreach source,$(wildcard runtime/*.c e-lib/src/*.c),$(eval $(call member_rule,$(source))))

libepiphany.a: $(call members,runtime/*.c)
	$(E)ar rcs $@ $^
libe-lib.a: $(call members,e-lib/src/*.c)
	$(E)ar rcs $@ $^

device-libraries: libepiphany.a libe-lib.a
	cp $^ $(E_LIB)
	$(E)gcc -c runtime/setjmp.S -o lib_a-setjmp.o
	for library in libc libg; do $(E)ar rs $(E_LIB)/$$library.a lib_a-setjmp.o || exit; done
	$(E)gcc -DOTHER_STACK=___stack -c runtime/crt0.S -o $(E_LIB)/crt0.o

# A second copy of every library, which -fleading-underscore selects (see runtime/specs).
underscore: device-libraries
	for member in e_mutex_init e_barrier_init; do \
	    $(E)gcc $(E_FLAGS) -fleading-underscore -DL_$$member -c e-lib/src/synchronise.c \
	        -o $$member.o || exit; \
	done
	for folder in $(E_LIB) $(GCC_LIB); do \
	    mkdir -p $$folder/underscore; \
	    for file in $$folder/*.[ao]; do \
	        $(E)objcopy --prefix-symbols=_ $$file $$folder/underscore/$${file##*/} || exit; \
	    done; \
	done
	$(E)gcc -fleading-underscore -DOTHER_STACK=__stack -c runtime/crt0.S \
	    -o $(E_LIB)/underscore/crt0.o
	$(E)ar rs $(E_LIB)/underscore/libe-lib.a e_mutex_init.o e_barrier_init.o
	for folder in $(E_INCLUDE)/c++/*/epiphany-elf; do ln -sfn . $$folder/underscore || exit; done
	install -D tools/gcc-underscore $(GNU)/bin-underscore/e-gcc
	for name in epiphany-elf-gcc e-g++ epiphany-elf-g++ e-c++ epiphany-elf-c++; do \
	    ln -sf e-gcc $(GNU)/bin-underscore/$$name; \
	done

# $(call board,FOLDER,CORES,SIDE,OTHER NAMES)
define board
	mkdir -p $(ROOT)/bsps/$(1)
	cp bsp/parallella$(2).hdf $(ROOT)/bsps/$(1)/platform.hdf
	for script in internal fast legacy private; do \
	    $(E)cpp -P -C -undef -DSIDE=$(3) -D$$(echo $$script | tr a-z A-Z) bsp/script.ldf.in \
	        -o $(ROOT)/bsps/$(1)/$$script.ldf || exit; \
	done
	for name in $(1) $(4); do ln -sf platform.hdf $(ROOT)/bsps/$(1)/$$name.hdf; done
	for name in $(4); do ln -sfn $(1) $(ROOT)/bsps/$$name; done
endef

boards: device-headers
	$(call board,parallella_E16G3_1GB,16,4,zed_E16G3_512mb)
	$(call board,parallella64,64,8,zed_E64G4_512mb p64v1521)
	test -e $(ROOT)/bsps/current || ln -s parallella_E16G3_1GB $(ROOT)/bsps/current

# Scripts that call the linker themselves name the folders of the eSDK's compilers.
tool-names:
	ln -sfn $(GCC_VERSION)/underscore $(dir $(GCC_LIB))4.8.2
	ln -sfn $(GCC_VERSION) $(dir $(GCC_LIB))5.4.0
	cd $(GNU)/bin && for tool in epiphany-elf-*; do ln -sf $$tool e-$${tool#epiphany-elf-}; done
	for machine in $$(uname -m) armv7l; do ln -sfn e-gnu $(GNU).$$machine; done
