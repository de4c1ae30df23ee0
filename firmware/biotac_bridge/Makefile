# Builds the sketch for an Uno with Debian's arduino-mk and arduino-core-avr. `make upload` flashes it.
BOARD_TAG = uno
ARDUINO_DIR = /usr/share/arduino
ARDUINO_LIBS = SPI
ARDUINO_QUIET = 1
OBJDIR = ../../build/firmware
# Debian 12's avr-gcc lacks a constant that the core's String class needs.
CPPFLAGS += -DDECIMAL_DIG=__DECIMAL_DIG__

include $(ARDUINO_DIR)/Arduino.mk
