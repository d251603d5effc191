// Frames SIZE network packets: the Internet checksum, a CRC-32, byte stuffing and Base64.
#include "random.h"

enum { POOL = 1 << 18, MTU = 1500, FLAG = 0x7e, ESCAPE = 0x7d };

static uint32_t crc_table[256];

static void make_crc_table(void) {
  for (uint32_t i = 0; i < 256; i++) {
    uint32_t crc = i;
    for (int bit = 0; bit < 8; bit++) crc = crc & 1 ? crc >> 1 ^ 0xedb88320 : crc >> 1;
    crc_table[i] = crc;
  }
}

static uint32_t crc32(const uint8_t *data, int size) {
  uint32_t crc = 0xffffffff;
  for (int i = 0; i < size; i++) crc = crc_table[(crc ^ data[i]) & 255] ^ crc >> 8;
  return ~crc;
}

static uint16_t internet_checksum(const uint8_t *data, int size) {
  uint32_t sum = 0;
  for (int i = 0; i + 1 < size; i += 2) sum += data[i] << 8 | data[i + 1];
  if (size % 2) sum += data[size - 1] << 8;
  while (sum >> 16) sum = (sum & 0xffff) + (sum >> 16);
  return (uint16_t)~sum;
}

static int stuff(const uint8_t *data, int size, uint8_t *out) {
  int length = 0;
  out[length++] = FLAG;
  for (int i = 0; i < size; i++) {
    if (data[i] == FLAG || data[i] == ESCAPE) {
      out[length++] = ESCAPE;
      out[length++] = data[i] ^ 0x20;
    } else {
      out[length++] = data[i];
    }
  }
  out[length++] = FLAG;
  return length;
}

static int base64(const uint8_t *data, int size, char *out) {
  static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
  int length = 0;
  for (int i = 0; i < size; i += 3) {
    uint32_t group = data[i] << 16;
    if (i + 1 < size) group |= data[i + 1] << 8;
    if (i + 2 < size) group |= data[i + 2];
    out[length++] = digits[group >> 18];
    out[length++] = digits[group >> 12 & 63];
    out[length++] = i + 1 < size ? digits[group >> 6 & 63] : '=';
    out[length++] = i + 2 < size ? digits[group & 63] : '=';
  }
  return length;
}

int main(int argc, char **argv) {
  int packets = read_arguments(argc, argv);
  static uint8_t pool[POOL];
  for (int i = 0; i < POOL; i++) pool[i] = random_below(256);
  make_crc_table();
  for (int i = 0; i < packets; i++) {
    const uint8_t *packet = pool + random_below(POOL - MTU);
    int size = random_below(3) ? 40 + random_skewed(MTU - 40) : MTU;
    uint8_t frame[2 * MTU + 2];
    char text[3 * MTU];
    checksum_add(internet_checksum(packet, size));
    checksum_add(crc32(packet, size));
    checksum_bytes(text, base64(frame, stuff(packet, size, frame), text));
  }
  checksum_print();
}
