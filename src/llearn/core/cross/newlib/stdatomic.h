/* GCC has a <stdatomic.h> of its own, where clang's defers to the C library's. That of newlib uses
   the types of <stdint.h> without including it. */
#include <stdint.h>
#include_next <stdatomic.h>
