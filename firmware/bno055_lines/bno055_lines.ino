// Prints a BNO055's readings for CellSense's `lines` driver. It needs no library but Wire. UNTRIED ON HARDWARE.
//
// In cell.toml: driver = "lines", samples = "imu" and baud = 500000. The header says the rest.
#include <Arduino.h>
#include <Wire.h>

const uint8_t ADDRESS = 0x28;  // 0x29 with the ADR pin high
const uint8_t CHIP_ID = 0x00, GYRO = 0x14, UNITS = 0x3B, MODE = 0x3D;
const uint8_t CONFIG_MODE = 0x00, IMU_MODE = 0x08;  // without the magnetometer, which motors and steel mislead
const uint8_t WORDS = 13;                           // from GYRO on: gyro, Euler angles, quaternion, linear acceleration
const uint32_t PERIOD_MS = 10;
const uint8_t HEADER_EVERY = 100;  // lines, for a reader that joins late

uint32_t dueMs;
uint8_t lines = 0;

void writeRegister(uint8_t address, uint8_t value) {
  Wire.beginTransmission(ADDRESS);
  Wire.write(address);
  Wire.write(value);
  Wire.endTransmission();
  delay(30);
}

bool readRegisters(uint8_t address, void *into, uint8_t count) {
  Wire.beginTransmission(ADDRESS);
  Wire.write(address);
  if (Wire.endTransmission() != 0 || Wire.requestFrom(ADDRESS, count) != count) return false;
  return Wire.readBytes((uint8_t *)into, count) == count;
}

void printValues(const int16_t *counts, uint8_t count, float perUnit, uint8_t decimals) {
  for (uint8_t at = 0; at < count; at++) {
    Serial.print(',');
    Serial.print(counts[at] / perUnit, decimals);
  }
}

void setup() {
  Serial.begin(500000);
  Wire.begin();
  uint8_t id = 0;
  while (!readRegisters(CHIP_ID, &id, 1) || id != 0xA0) {
    Serial.println(F("Waiting for the BNO055"));
    delay(300);
  }
  writeRegister(MODE, CONFIG_MODE);
  writeRegister(UNITS, 0);  // m/s2 and degrees
  writeRegister(MODE, IMU_MODE);
  dueMs = millis();
}

void loop() {
  if (int32_t(millis() - dueMs) < 0) return;
  dueMs += PERIOD_MS;
  const uint32_t nowMs = millis();
  int16_t words[WORDS];
  if (!readRegisters(GYRO, words, sizeof words)) return setup();
  if (lines == 0) Serial.println(F("t_ms,lax,lay,laz,gx (deg/s),gy (deg/s),gz (deg/s),qw,qx,qy,qz"));
  lines = (lines + 1) % HEADER_EVERY;
  Serial.print(nowMs);
  printValues(words + 10, 3, 100, 2);
  printValues(words, 3, 16, 2);
  printValues(words + 6, 4, 16384, 5);
  Serial.println();
}
