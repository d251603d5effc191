/* What configure --enable-small --disable-threads gives, with LZMA2 and two filters. */
#define HAVE_SMALL 1
#define HAVE_INTTYPES_H 1
#define HAVE_LIMITS_H 1
#define HAVE_STDBOOL_H 1
#define HAVE_STDINT_H 1
#define HAVE_STRING_H 1
#define HAVE_VISIBILITY 0
#define SIZEOF_SIZE_T __SIZEOF_SIZE_T__

#define HAVE_CHECK_CRC32 1
#define HAVE_MF_BT4 1
#define HAVE_MF_HC4 1
#define HAVE_DECODERS 1
#define HAVE_DECODER_ARMTHUMB 1
#define HAVE_DECODER_DELTA 1
#define HAVE_DECODER_LZMA2 1
#define HAVE_ENCODERS 1
#define HAVE_ENCODER_ARMTHUMB 1
#define HAVE_ENCODER_DELTA 1
#define HAVE_ENCODER_LZMA2 1
