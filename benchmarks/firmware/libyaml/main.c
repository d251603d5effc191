/* Load a configuration, add to it, write it out, and check that the result reads back the same. */
#include <string.h>

#include "runtime.h"
#include "yaml.h"

static const yaml_char_t configuration[] =
    "%YAML 1.1\n---\ndefaults: &common {rate: 9600, parity: 'none'}\n"
    "ports:\n  - *common\n  - name: \"caf\\u00e9\\t2\"\n    pins: [1, 2, !!float 3]\n"
    "banner: |\n  two\n  lines\nnote: >-\n  folded\n  text # kept\n? [a, b]\n: ~\n";

static int load(yaml_document_t *document, const yaml_char_t *text, size_t size) {
    yaml_parser_t parser;
    CHECK(yaml_parser_initialize(&parser));
    yaml_parser_set_input_string(&parser, text, size);
    int is_loaded = yaml_parser_load(&parser, document);
    if (!is_loaded) {
        digest_string(parser.problem);
        digest_number(parser.problem_mark.line);
    }
    yaml_parser_delete(&parser);
    return is_loaded;
}

/* The emitter frees the document. */
static size_t dump(yaml_document_t *document, yaml_char_t *text, size_t room, int is_canonical) {
    yaml_emitter_t emitter;
    size_t size;
    CHECK(yaml_emitter_initialize(&emitter));
    yaml_emitter_set_output_string(&emitter, text, room, &size);
    yaml_emitter_set_canonical(&emitter, is_canonical);
    yaml_emitter_set_width(&emitter, 40);
    CHECK(yaml_emitter_dump(&emitter, document) && yaml_emitter_close(&emitter));
    yaml_emitter_delete(&emitter);
    return size;
}

int main(void) {
    static yaml_char_t first[2000], second[2000];
    yaml_document_t document;
    for (int is_canonical = 0; is_canonical < 2; is_canonical++) {
        CHECK(load(&document, configuration, sizeof configuration - 1));
        CHECK(yaml_document_get_root_node(&document)->type == YAML_MAPPING_NODE);
        int key = yaml_document_add_scalar(&document, NULL, (yaml_char_t *)"added", -1, 0);
        int list = yaml_document_add_sequence(&document, NULL, YAML_ANY_SEQUENCE_STYLE);
        CHECK(yaml_document_append_mapping_pair(&document, 1, key, list));
        size_t size = dump(&document, first, sizeof first, is_canonical);
        CHECK(load(&document, first, size));
        CHECK(dump(&document, second, sizeof second, is_canonical) == size);
        CHECK(!memcmp(first, second, size));
        digest(first, size);
    }
    CHECK(!load(&document, configuration, 40));
    return report();
}
