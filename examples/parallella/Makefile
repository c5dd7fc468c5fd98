# Builds every example into $(OUT). First run: eval "$(corefield sdk env)"

ifndef EPIPHANY_HOME
$(error run this first: eval "$$(corefield sdk env)")
endif

OUT = build
EXAMPLES = hello swap shared-memory dma-ring cannon
SCRIPT = internal
FLAGS = -O2 -g -Wall -Wextra

all: $(EXAMPLES:%=$(OUT)/%) $(EXAMPLES:%=$(OUT)/%.elf) $(OUT)/swap-right.elf

$(OUT)/%: %/host.c check.h $(wildcard */common.h) | $(OUT)
	$(CC) $(FLAGS) -DBUILD='"$(abspath $(OUT))"' -I$(EPIPHANY_HOME)/tools/host/include $< -o $@ \
	    -L$(EPIPHANY_HOME)/tools/host/lib -le-hal -le-loader

DEVICE_BUILD = e-gcc $(FLAGS) -T $(EPIPHANY_HOME)/bsps/current/$(SCRIPT).ldf $< -o $@ -le-lib

$(OUT)/%.elf: %/device.c $(wildcard */common.h) | $(OUT)
	$(DEVICE_BUILD)

$(OUT)/swap-right.elf: swap/device.c swap/common.h | $(OUT)
	$(DEVICE_BUILD) -DRIGHT

# snprintf does not fit in a core.
$(OUT)/hello.elf: SCRIPT = fast

$(OUT):
	mkdir -p $@
