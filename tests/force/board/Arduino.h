// As much of an Arduino as the sketch uses, with a virtual clock and standard output for a serial port.
#pragma once
#include <cstdint>
#include <cstdio>

enum { LOW, HIGH, OUTPUT, MSBFIRST, SPI_MODE0 };
inline uint32_t nowUs = 0xFFFFF000;  // about to wrap
inline bool selected = false;

inline uint32_t micros() { return nowUs++; }
inline void delayMicroseconds(uint32_t us) { nowUs += us; }
inline void pinMode(int, int) {}
inline void digitalWrite(int, int level) { selected = level == LOW; }

inline struct {
  void begin(uint32_t) {}
  void write(uint8_t value) { putchar(value); }
} Serial;

void setup();
void loop();

int main() {
  setup();
  const uint32_t beganUs = nowUs;
  for (int frame = 0; frame < 300; frame++) loop();
  fprintf(stderr, "%u", (nowUs - beganUs) / 300);
}
