/* Parse a device's configuration in pieces, in UTF-8 and UTF-16, and reject damaged copies. */
#include <string.h>

#include "expat.h"
#include "runtime.h"

static const char document[] =
    "<?xml version='1.0'?><!DOCTYPE plant [<!ENTITY site 'North &amp; East'>"
    "<!ATTLIST pump state (on|off) 'off'>]>\n"
    "<plant xmlns='urn:plant' xmlns:u='urn:units' name='&site;'><!-- checked -->\n"
    "<pump id='1' u:flow='3.5'/><pump id='2' state='on'>&site; &#x20AC;</pump>\n"
    "<?reload now?><script><![CDATA[a < b]]></script></plant>";
enum { SIZE = sizeof document - 1 };

struct counts {
    int depth, elements, attributes;
};

static void start(void *data, const char *name, const char **attributes) {
    struct counts *counts = data;
    counts->depth++;
    counts->elements++;
    digest_string(name);
    for (; *attributes; attributes += 2, counts->attributes++)
        digest_string(attributes[1]);
}

static void end(void *data, const char *name) { ((struct counts *)data)->depth--; }
static void characters(void *data, const char *text, int size) { digest(text, size); }
static void comment(void *data, const char *text) { digest_string(text); }
static void pair(void *data, const char *name, const char *value) { digest_string(value); }

static enum XML_Error parse(XML_Parser parser, const char *text, int size, int piece) {
    struct counts counts = {0};
    CHECK(XML_ParserReset(parser, NULL) && XML_SetHashSalt(parser, 12345));
    XML_SetUserData(parser, &counts);
    XML_SetElementHandler(parser, start, end);
    XML_SetCharacterDataHandler(parser, characters);
    XML_SetCommentHandler(parser, comment);
    XML_SetProcessingInstructionHandler(parser, pair);
    XML_SetStartNamespaceDeclHandler(parser, pair);
    for (; size > 0; text += piece, size -= piece) {
        if (XML_Parse(parser, text, size < piece ? size : piece, size <= piece) != XML_STATUS_OK) {
            digest_string(XML_ErrorString(XML_GetErrorCode(parser)));
            digest_number(XML_GetCurrentLineNumber(parser));
            digest_number(XML_GetCurrentColumnNumber(parser));
            return XML_GetErrorCode(parser);
        }
    }
    CHECK(counts.depth == 0 && counts.elements == 4 && counts.attributes == 6);
    return XML_ERROR_NONE;
}

int main(void) {
    static char copy[2 * SIZE];
    XML_Parser parser = XML_ParserCreateNS(NULL, '|');
    CHECK(parser);
    for (int piece = 1; piece < 2 * SIZE; piece *= 3)
        CHECK(parse(parser, document, SIZE, piece) == XML_ERROR_NONE);
    for (int low_byte = 0; low_byte < 2; low_byte++) {
        memset(copy, 0, sizeof copy);
        for (int at = 0; at < SIZE; at++)
            copy[2 * at + low_byte] = document[at];
        CHECK(parse(parser, copy, 2 * SIZE, 64) == XML_ERROR_NONE);
    }
    for (int at = 0; at < SIZE; at += 7) {
        memcpy(copy, document, SIZE);
        copy[at] = 1;
        CHECK(parse(parser, copy, SIZE, 64) != XML_ERROR_NONE);
    }
    XML_ParserFree(parser);
    return report();
}
