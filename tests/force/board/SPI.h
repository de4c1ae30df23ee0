// A BioTac on the bus. Channel c reads 1000 + 7c, and a breach of the protocol gets the sensor's error word.
#pragma once
#include "Arduino.h"

struct SPISettings {
  SPISettings(uint32_t, int, int) {}
};

inline struct {
  uint8_t command = 0;
  uint32_t commandedUs = 0;

  void begin() {}
  void beginTransaction(SPISettings) {}
  static uint8_t withParity(uint8_t bits) { return bits | !__builtin_parity(bits); }

  uint16_t transfer16(uint16_t word) {
    if (!selected) return 0xFFFF;
    if (word & 0x8000) {
      command = word >> 8;
      commandedUs = nowUs;
      return 0;
    }
    if (!__builtin_parity(command)) return 0xA545;
    if (nowUs - commandedUs < 50) return 0xA52D;
    const uint16_t value = 1000 + 7 * (command >> 1 & 0x3F);
    return withParity(value >> 5 << 1) << 8 | withParity((value & 31) << 3);
  }
} SPI;
