// Parses an XML catalogue of SIZE KiB with Expat, fed in pieces as if from a file.
#include <expat.h>

#include "inputs.h"

enum { ROUNDS = 24, PIECE = 65536 };

static void on_start(void *context, const XML_Char *name, const XML_Char **attributes) {
  int *depth = context;
  checksum_add(++*depth * 256 + name[0]);
  for (; *attributes; attributes += 2) checksum_add(attributes[0][0] * 256 + attributes[1][0]);
}

static void on_end(void *context, const XML_Char *name) {
  int *depth = context;
  checksum_add(--*depth * 256 + name[0]);
}

static void on_text(void *context, const XML_Char *text, int length) {
  (void)context;
  if (length > 0) checksum_add(length * 256 + text[0]);
}

int main(int argc, char **argv) {
  Buffer input = make_xml((size_t)read_arguments(argc, argv) * 1024);
  for (int round = 0; round < ROUNDS; round++) {
    int depth = 0;
    XML_Parser parser = XML_ParserCreate(NULL);
    require(parser != NULL, "making a parser");
    XML_SetHashSalt(parser, round + 1);  // So that every run does the same work.
    XML_SetUserData(parser, &depth);
    XML_SetElementHandler(parser, on_start, on_end);
    XML_SetCharacterDataHandler(parser, on_text);
    for (size_t at = 0; at < input.size; at += PIECE) {
      int last = input.size - at <= PIECE, size = last ? input.size - at : PIECE;
      require(XML_Parse(parser, (char *)input.data + at, size, last) == XML_STATUS_OK, "parsing");
    }
    XML_ParserFree(parser);
  }
  checksum_print();
  free(input.data);
}
