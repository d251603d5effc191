/* lwIP's port to the compiler. Its defaults suit GCC and clang. */
#include "runtime.h"

#define LWIP_RAND() next_random()
#define LWIP_PLATFORM_DIAG(message)
#define LWIP_NO_CTYPE_H 1
