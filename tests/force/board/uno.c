// Runs a compiled sketch on simavr's ATmega328P, with a BioTac on its SPI bus. Channel c reads 1000 + 7c, and a breach
// of the protocol gets the sensor's error word. Prints the serial port's bytes, and on stderr its true baud rate.
#include <simavr/avr_uart.h>
#include <simavr/sim_avr.h>
#include <simavr/sim_elf.h>
#include <stdio.h>

enum { CLOCK_HZ = 16000000, CYCLES_PER_US = CLOCK_HZ / 1000000, SECONDS = 1 };
enum { PORTB = 0x25, SPSR = 0x4D, SPDR = 0x4E, UCSR0A = 0xC0, UBRR0L = 0xC4 };
enum { SELECT_BIT = 1 << 2, SPI_DONE_BIT = 1 << 7, DOUBLE_SPEED_BIT = 1 << 1, SPI_BYTE_CYCLES = 8 * 4 };

static uint8_t command, second_byte, reply_byte;
static uint16_t reply;
static avr_cycle_count_t commanded;

static uint8_t with_parity(uint8_t bits) { return bits | !__builtin_parity(bits); }

static uint16_t answer(avr_t *avr) {
  if (avr->data[PORTB] & SELECT_BIT) return 0xFFFF;
  if (!__builtin_parity(command)) return 0xA545;
  if (avr->cycle - commanded < 50 * CYCLES_PER_US) return 0xA52D;
  const uint16_t value = 1000 + 7 * (command >> 1 & 0x3F);
  return with_parity(value >> 5 << 1) << 8 | with_parity((value & 31) << 3);
}

static avr_cycle_count_t finish_byte(avr_t *avr, avr_cycle_count_t when, void *unused) {
  avr->data[SPSR] |= SPI_DONE_BIT;
  return 0;
}

static void write_spi(avr_t *avr, avr_io_addr_t address, uint8_t byte, void *unused) {
  if (!second_byte && byte & 0x80) command = byte, commanded = avr->cycle + 2 * SPI_BYTE_CYCLES, reply = 0;
  else if (!second_byte) reply = answer(avr);
  reply_byte = second_byte ? reply : reply >> 8;
  second_byte = !second_byte;
  avr->data[SPSR] &= ~SPI_DONE_BIT;
  avr_cycle_timer_register(avr, SPI_BYTE_CYCLES, finish_byte, NULL);
}

static uint8_t read_spi(avr_t *avr, avr_io_addr_t address, void *unused) { return reply_byte; }

static void print_byte(avr_irq_t *irq, uint32_t byte, void *unused) { putchar(byte); }

static void log_nothing(avr_t *avr, const int level, const char *format, va_list arguments) {}

int main(int count, char **arguments) {
  elf_firmware_t firmware = {0};
  uint32_t uart_flags = 0;  // no echo to the console, and no sleeping
  avr_global_logger_set(log_nothing);
  if (count != 2 || elf_read_firmware(arguments[1], &firmware)) return 1;
  avr_t *avr = avr_make_mcu_by_name("atmega328p");
  avr_init(avr);
  firmware.frequency = CLOCK_HZ;
  avr_load_firmware(avr, &firmware);
  avr_ioctl(avr, AVR_IOCTL_UART_SET_FLAGS('0'), &uart_flags);
  avr_irq_register_notify(avr_io_getirq(avr, AVR_IOCTL_UART_GETIRQ('0'), UART_IRQ_OUTPUT), print_byte, NULL);
  // simavr's own SPI takes 100 microseconds a byte whatever its clock, where the sketch's 4 MHz takes 2.
  avr->io[AVR_DATA_TO_IO(SPDR)].w.c = write_spi;
  avr->io[AVR_DATA_TO_IO(SPDR)].r.c = read_spi;
  while (avr->cycle < SECONDS * CLOCK_HZ)
    if (avr_run(avr) == cpu_Crashed) return 1;
  fprintf(stderr, "%d", CLOCK_HZ / (avr->data[UCSR0A] & DOUBLE_SPEED_BIT ? 8 : 16) / (avr->data[UBRR0L] + 1));
}
