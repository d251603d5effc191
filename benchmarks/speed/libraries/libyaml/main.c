// Loads SIZE KiB of YAML documents with LibYAML and writes each out again.
#include <yaml.h>

#include "inputs.h"

enum { ROUNDS = 6 };

static int on_output(void *context, unsigned char *bytes, size_t size) {
  (void)context;
  checksum_bytes(bytes, size);
  return 1;
}

int main(int argc, char **argv) {
  Buffer input = make_yaml((size_t)read_arguments(argc, argv) * 1024);
  for (int round = 0; round < ROUNDS; round++) {
    yaml_parser_t parser;
    yaml_emitter_t emitter;
    require(yaml_parser_initialize(&parser) && yaml_emitter_initialize(&emitter), "starting");
    yaml_parser_set_input_string(&parser, input.data, input.size);
    yaml_emitter_set_output(&emitter, on_output, NULL);
    for (int more = 1; more;) {
      yaml_document_t document;
      require(yaml_parser_load(&parser, &document), "loading");
      more = yaml_document_get_root_node(&document) != NULL;
      // This frees the document. An empty one ends the stream.
      require(yaml_emitter_dump(&emitter, &document), "writing");
    }
    yaml_parser_delete(&parser);
    yaml_emitter_delete(&emitter);
  }
  checksum_print();
  free(input.data);
}
