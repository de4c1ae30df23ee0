# Builds the sketch for an Uno with Debian's arduino-mk and arduino-core-avr. `make upload` flashes it.
BOARD_TAG = uno
ARDUINO_DIR = /usr/share/arduino
ARDUINO_LIBS = Wire
ARDUINO_QUIET = 1
OBJDIR = ../../build/bno055_lines
# Debian 12's avr-gcc lacks a constant that the core's String class needs.
CPPFLAGS += -DDECIMAL_DIG=__DECIMAL_DIG__

include $(ARDUINO_DIR)/Arduino.mk
