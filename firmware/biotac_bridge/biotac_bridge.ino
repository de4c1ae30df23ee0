// Reads a BioTac over SPI and sends its frames to CellSense's `biotac` driver. UNTRIED ON HARDWARE.
//
// A frame is 55 AA, a sequence number, the count of words, the sensor's reply words untouched, and a
// CRC-16/CCITT-FALSE of all but the first two bytes. The host checks the words' parity and names any error.
#include <Arduino.h>
#include <SPI.h>

#ifndef ELECTRODES
#define ELECTRODES 19  // 24 for a BioTac SP
#endif

const uint8_t SELECT_PIN = 10;
const uint32_t BAUD = 500000;       // exact at 16 MHz, where 230400 would be 3.5% slow
const uint32_t SAMPLE_US = 227;     // 4,400 samples a second
const uint16_t CONVERSION_US = 60;  // the sensor needs at least 50
const uint8_t PAC = 0, PDC = 1, TAC = 2, TDC = 3, FIRST_ELECTRODE = 17;

uint8_t sequence = 0;
uint16_t crc;
uint32_t lastSampleUs;

void send(uint8_t value) {
  Serial.write(value);
  crc ^= uint16_t(value) << 8;
  for (uint8_t bit = 0; bit < 8; bit++) crc = crc & 0x8000 ? crc << 1 ^ 0x1021 : crc << 1;
}

uint16_t exchange(uint16_t word) {
  digitalWrite(SELECT_PIN, LOW);
  const uint16_t reply = SPI.transfer16(word);
  digitalWrite(SELECT_PIN, HIGH);
  return reply;
}

// Each word leaves as soon as it is read: a whole frame would overfill the port's buffer and stall the sampling.
void sample(uint8_t channel) {
  while (uint32_t(micros() - lastSampleUs) < SAMPLE_US) {}
  lastSampleUs += SAMPLE_US;
  const uint8_t command = 0x80 | channel << 1;
  exchange(uint16_t(command | !__builtin_parity(command)) << 8);
  delayMicroseconds(CONVERSION_US);
  const uint16_t reply = exchange(0x0001);
  send(reply >> 8);
  send(reply);
}

void sampleWithVibration(uint8_t channel) {
  sample(channel);
  sample(PAC);
}

void setup() {
  Serial.begin(BAUD);
  digitalWrite(SELECT_PIN, HIGH);
  pinMode(SELECT_PIN, OUTPUT);
  SPI.begin();
  SPI.beginTransaction(SPISettings(4000000, MSBFIRST, SPI_MODE0));
}

void loop() {
  if (uint32_t(micros() - lastSampleUs) > 4 * SAMPLE_US) lastSampleUs = micros();  // never race to catch up
  Serial.write(0x55);
  Serial.write(0xAA);
  crc = 0xFFFF;
  send(sequence++);
  send(2 * (ELECTRODES + 3));
  for (uint8_t electrode = 0; electrode < ELECTRODES; electrode++) sampleWithVibration(FIRST_ELECTRODE + electrode);
  sampleWithVibration(PDC);
  sampleWithVibration(TAC);
  sampleWithVibration(TDC);
  Serial.write(crc >> 8);
  Serial.write(crc & 0xFF);
}
