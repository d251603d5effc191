// What configure gives on x86-64 Linux, without threads, and without SSE4.1, whose files need
// flags of their own.
#define HAVE_BUILTIN_BSWAP16 1
#define HAVE_BUILTIN_BSWAP32 1
#define HAVE_BUILTIN_BSWAP64 1
#define WEBP_HAVE_SSE2 1
#define WEBP_NEAR_LOSSLESS 1
