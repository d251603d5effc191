// Makes the drivers' inputs: prose, logs, tables, XML, YAML and pictures.
#ifndef SPEED_INPUTS_H
#define SPEED_INPUTS_H

#include <stdarg.h>

#include "../kernels/random.h"

typedef struct {
  unsigned char *data;
  size_t size, capacity;
} Buffer;

static inline void require(int condition, const char *what) {
  if (condition) return;
  fprintf(stderr, "failed: %s\n", what);
  exit(1);
}

static inline void append_bytes(Buffer *out, const void *data, size_t size) {
  if (out->size + size >= out->capacity) {
    out->capacity = 2 * (out->size + size) + 1;
    out->data = realloc(out->data, out->capacity);
    require(out->data != NULL, "allocating memory");
  }
  memcpy(out->data + out->size, data, size);
  out->size += size;
}

static inline void append(Buffer *out, const char *text) { append_bytes(out, text, strlen(text)); }

// Draw random arguments beforehand: C leaves the order of a call's arguments open.
static inline void append_format(Buffer *out, const char *format, ...) {
  char line[256];
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(line, sizeof line, format, arguments);
  va_end(arguments);
  append(out, line);
}

// A word of a vocabulary of 8,191. Each doubling of rank is equally likely, as by Zipf's law,
// and rarer words are longer.
static inline const char *random_word(void) {
  enum { OCTAVES = 13 };
  static char words[1 << OCTAVES][16];
  int octave = random_below(OCTAVES);
  char *word = words[(1 << octave) + random_below(1 << octave)];
  if (!word[0]) {
    int length = 2 + octave / 4 + random_below(2 + octave / 2), vowel = random_below(2);
    for (int i = 0; i < length; i++) {
      word[i] = vowel ? "eaoiuy"[random_below(1 + random_below(6))]
                      : "tnshrdlcmwfgpbvkjxqz"[random_below(1 + random_below(20))];
      vowel = !vowel && random_below(5);
    }
  }
  return word;
}

static inline void append_words(Buffer *out, int count) {
  for (int i = 0; i < count; i++) {
    if (i) append(out, " ");
    append(out, random_word());
  }
}

static inline void append_sentence(Buffer *out) {
  size_t start = out->size;
  append_words(out, 3 + random_below(10));
  out->data[start] += 'A' - 'a';
  while (random_below(3) == 0) {
    append(out, ", ");
    append_words(out, 2 + random_below(7));
  }
  append(out, ".");
}

static inline void append_paragraph(Buffer *out) {
  for (int left = 2 + random_below(6); left > 0; left--) {
    append_sentence(out);
    append(out, left > 1 ? " " : "\n\n");
  }
}

static inline void append_log_line(Buffer *out) {
  static long time = 1700000000000;
  time += random_skewed(2000);
  int client = random_skewed(4000), status = random_below(12) ? 200 : 404;
  int bytes = random_skewed(90000);
  const char *folder = random_word(), *page = random_word();
  append_format(out,
                "{\"time\":%ld,\"client\":\"10.4.%d.%d\",\"method\":\"GET\","
                "\"path\":\"/%s/%s.html\",\"status\":%d,\"bytes\":%d}\n",
                time, client / 250, client % 250, folder, page, status, bytes);
}

static inline void append_binary_record(Buffer *out) {
  static uint32_t serial, reading = 50000;
  reading += random_below(41) - 20;
  uint32_t sensor = random_skewed(64), flags = random_below(16) ? 1 : 0x81;
  uint32_t fields[6] = {serial++, sensor, reading, flags, 0, 1000 + sensor * 37};
  append_bytes(out, fields, sizeof fields);
}

// Like an archive of `size` bytes, whose members are prose, logs and binary tables in turn.
static inline Buffer make_archive(size_t size) {
  void (*const kinds[])(Buffer *) = {append_paragraph, append_log_line, append_paragraph,
                                     append_binary_record};
  Buffer out = {0};
  for (int member = 0; out.size < size; member++) {
    size_t end = out.size + 4096 + random_below(16384);
    while (out.size < end) kinds[member % 4](&out);
  }
  out.size = size;
  return out;
}

// A catalogue of at least `size` bytes.
static inline Buffer make_xml(size_t size) {
  Buffer out = {0};
  append(&out, "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<catalogue>\n");
  for (int id = 1; out.size < size; id++) {
    if (random_below(20) == 0) append_format(&out, "  <!-- %s -->\n", random_word());
    append_format(&out, "  <item id=\"%d\" category=\"%s\">\n    <title>", id, random_word());
    append_words(&out, 1 + random_below(5));
    append_format(&out, "</title>\n    <price currency=\"EUR\">%d.99</price>\n",
                  random_skewed(500));
    for (int left = random_below(5); left > 0; left--)
      append_format(&out, "    <tag name=\"%s\"/>\n", random_word());
    append(&out, "    <description>");
    for (int left = 1 + random_below(4); left > 0; left--) {
      append_sentence(&out);
      if (random_below(4) == 0) append_format(&out, " <em>%s</em> &amp; café", random_word());
      append(&out, left > 1 ? "\n      " : "</description>\n  </item>\n");
    }
  }
  append(&out, "</catalogue>\n");
  return out;
}

// A stream of configuration documents, of at least `size` bytes.
static inline Buffer make_yaml(size_t size) {
  Buffer out = {0};
  while (out.size < size) {
    append_format(&out, "---\n# Settings for %s\n", random_word());
    append_format(&out, "defaults: &defaults\n  retries: %d\nservices:\n", random_below(9));
    for (int services = 2 + random_below(12); services > 0; services--) {
      append_format(&out, "  - name: %s\n    policy: *defaults\n", random_word());
      append_format(&out, "    ports: [80, %d]\n    summary: \"", 1024 + random_below(9000));
      append_sentence(&out);
      append(&out, "\"\n    environment:\n");
      for (int left = 1 + random_below(6); left > 0; left--) {
        append_format(&out, "      %s_%d: ", random_word(), left);
        append_words(&out, 1 + random_below(3));
        append(&out, "\n");
      }
      if (random_below(3)) continue;
      append(&out, "    notes: |\n");
      for (int left = 1 + random_below(4); left > 0; left--) {
        append(&out, "      ");
        append_sentence(&out);
        append(&out, "\n");
      }
    }
  }
  return out;
}

// An RGB picture like a photograph: a shaded sky behind overlapping lit objects, some smooth
// and some textured, with sensor noise.
static inline uint8_t *make_photo(int width, int height) {
  uint8_t *pixels = allocate((size_t)width * height, 3);
  for (int y = 0; y < height; y++)
    for (int x = 0; x < width; x++) {
      int shade = 90 * y / height + 30 * x / width + random_below(4);
      for (int c = 0; c < 3; c++) pixels[3 * (y * width + x) + c] = 50 + 35 * c + shade;
    }
  for (int object = 0; object < 120; object++) {
    int cx = random_below(width), cy = random_below(height);
    int radius = 2 + width / 60 + random_skewed(width / 8), grain = 4 + random_skewed(48);
    int colour[3], brightness = 40 + random_below(90), texture = 0;
    for (int c = 0; c < 3; c++) colour[c] = brightness + random_below(50);
    for (int y = cy < radius ? 0 : cy - radius; y < cy + radius && y < height; y++)
      for (int x = cx < radius ? 0 : cx - radius; x < cx + radius && x < width; x++) {
        if ((x - cx) * (x - cx) + (y - cy) * (y - cy) > radius * radius) continue;
        texture = (texture + random_below(grain)) / 2;
        int shade = texture + 20 * (cx - x + cy - y) / radius;
        for (int c = 0; c < 3; c++) pixels[3 * (y * width + x) + c] = colour[c] + shade;
      }
  }
  return pixels;
}

#endif
