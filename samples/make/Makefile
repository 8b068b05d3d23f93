# C firmware with one Cmm module. `make` builds it, and `make run` runs it under QEMU.
CMMC ?= cmmc
CC = arm-none-eabi-gcc
BOARD = ../board

# Both compilers take the same options for the processor, includes and dependencies.
TARGET_FLAGS = -mcpu=cortex-m4 -mthumb -mfloat-abi=hard -mfpu=fpv4-sp-d16
FLAGS = $(TARGET_FLAGS) -O2 -g -Wall -Werror -Ibuild -I$(BOARD) -MD -MP
LDFLAGS = $(TARGET_FLAGS) -nostartfiles --specs=nano.specs -T $(BOARD)/mps2.ld -Wl,--gc-sections

vpath %.c $(BOARD)

build/firmware.elf: build/startup.o build/main.o build/average.o build/libcmmrt.a
	$(CC) $(LDFLAGS) $^ -o $@

build/%.o: %.c | build
	$(CC) $(FLAGS) -c $< -o $@

# One run writes the object, and the header that declares it to C.
build/%.o build/%.h: %.cmm | build
	$(CMMC) $(FLAGS) -c $< -o build/$*.o --header build/$*.h

build/libcmmrt.a build/cmm_runtime.h &:
	$(CMMC) runtime $(TARGET_FLAGS) -o build

# Generated headers must exist before the first compilation; after it, the .d files know of them.
build/main.o: build/average.h build/cmm_runtime.h

build:
	mkdir -p $@

run: build/firmware.elf
	qemu-system-arm -M mps2-an386 -display none -monitor none -serial none -kernel $< \
	    -chardev stdio,id=console -semihosting-config enable=on,target=native,chardev=console

clean:
	rm -rf build

.PHONY: run clean
.DELETE_ON_ERROR:
-include $(wildcard build/*.d)
