BUILD ?= build
CFLAGS ?= -O2 -g
WARNINGS := -Wall -Wextra -Wshadow -Wstrict-prototypes -Wmissing-prototypes -Werror
ALL_CFLAGS = -std=c11 -D_GNU_SOURCE -fPIC -I. $(WARNINGS) $(CFLAGS)

SOURCES := $(wildcard support/*.c ir/*.c frontend/*.c passes/*.c codegen/*.c)
OBJECTS := $(SOURCES:%.c=$(BUILD)/%.o)

$(BUILD)/libtilec.a: $(OBJECTS)
	$(AR) rcs $@ $^

$(BUILD)/%.o: %.c
	@mkdir -p $(@D)
	$(CC) $(ALL_CFLAGS) -MMD -c $< -o $@

-include $(OBJECTS:.o=.d)
