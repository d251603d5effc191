/* Expat for a device: namespaces, no external DTDs, and its own option for small code. */
#define BYTEORDER 1234
#define XML_MIN_SIZE
#define XML_NS
#define XML_POOR_ENTROPY

/* Without this, the debugging output that a variable turns on would link printf. */
#include <stdlib.h>
#define getenv(name) NULL
