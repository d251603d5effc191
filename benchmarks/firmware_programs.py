"""The programs and targets of the size benchmark. `firmware.py` builds and runs them.

A program is the source of one of Debian 12's libraries, with the driver and the configuration
headers in `firmware/NAME/`.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class Target:
    """A CPU with its C library, from Debian's packages. Flags are separated by spaces."""

    triple: str
    gcc: str
    emulator: str
    cpu_flags: str = ""
    """The CPU and ABI, for both compilers."""
    headers: str = ""
    """The C library's include folders, for clang."""
    gcc_flags: str = ""
    """What makes GCC use that C library."""
    bare_metal_libraries: str = ""
    """The archives to link, for a target that has no operating system."""


TARGETS = {
    "cortex-m4": Target(
        triple="thumbv7em-none-eabi",
        gcc="arm-none-eabi-gcc",
        # QEMU 7.2's user mode aborts on any M-profile CPU. The R5 has the M4's Thumb-2 and DSP.
        emulator="qemu-arm -cpu cortex-r5",
        cpu_flags="-mcpu=cortex-m4 -mthumb -mfloat-abi=soft -fshort-enums",
        headers="/usr/include/newlib/nano /usr/include/newlib",
        gcc_flags="--specs=nano.specs",
        bare_metal_libraries="-L/usr/lib/arm-none-eabi/newlib/thumb/v7e-m/nofp"
        " -lm -lc_nano -lnosys",
    ),
    "rv32": Target(
        triple="riscv32-unknown-elf",
        gcc="riscv64-unknown-elf-gcc",
        emulator="qemu-riscv32",
        cpu_flags="-march=rv32imac -mabi=ilp32",
        headers="/usr/lib/picolibc/riscv64-unknown-elf/include",
        gcc_flags="--specs=picolibc.specs",
        bare_metal_libraries="-L/usr/lib/picolibc/riscv64-unknown-elf/lib/rv32imac/ilp32"
        " -lc -ldummyhost",
    ),
    "aarch64": Target(
        triple="aarch64-linux-gnu",
        gcc="aarch64-linux-gnu-gcc",
        emulator="qemu-aarch64 -cpu cortex-a72 -L /usr/aarch64-linux-gnu",
        headers="/usr/aarch64-linux-gnu/include",
    ),
    "x86-64": Target(triple="x86_64-linux-gnu", gcc="gcc", emulator="qemu-x86_64"),
}


@dataclass(frozen=True)
class Library:
    """What a program takes from its library. Paths and flags are separated by spaces."""

    folder: str
    files: str
    """The sources that the link needs, as patterns inside the folder."""
    includes: str = "."
    flags: str = ""
    linux_libraries: str = ""
    targets: tuple[str, ...] = tuple(TARGETS)


JUDGED = {
    "expat": Library("libraries/expat/expat/lib", "xmlparse.c xmlrole.c xmltok.c"),
    "lz4": Library("libraries/lz4/lib", "lz4.c lz4hc.c", flags="-DLZ4_MEMORY_USAGE=12"),
    "nanopb": Library("libraries/nanopb", "pb_*.c", flags="-DPB_NO_ERRMSG"),
    "lwip": Library(
        "libraries/lwip/src",
        "core/def.c core/inet_chksum.c core/init.c core/ip.c core/mem*.c core/netif.c core/pbuf.c"
        " core/tcp*.c core/timeouts.c core/udp.c core/ipv4/icmp.c core/ipv4/ip4*.c",
        includes="include",
    ),
    "mbedtls": Library(
        "libraries/mbedtls/library",
        "aes.c bignum.c cipher*.c constant_time.c ecdh.c ecp*.c gcm.c hkdf.c hmac_drbg.c md.c"
        " platform_util.c sha256.c",
        includes=". ../include",
        flags="-DMBEDTLS_CONFIG_FILE=<device_config.h>",
    ),
    "zlib": Library(
        "projects/zlib",
        "adler32.c compress.c deflate.c inffast.c inflate.c inftrees.c trees.c uncompr.c zutil.c",
        flags="-DNO_GZIP",
    ),
}
"""No model or shipped policy is trained on these."""

TRAINING = {
    "libyaml": Library("libraries/libyaml", "src/*.c", "include", flags="-DHAVE_CONFIG_H"),
    "xz": Library(
        "libraries/xz/src/liblzma",
        "check/crc32_small.c common/common.c common/filter_buffer_encoder.c common/filter_common.c"
        " common/filter_??coder.c delta/*.c lz/*.c lzma/lzma*.c rangecoder/price_table.c"
        " simple/armthumb.c simple/simple_*.c",
        includes="api check common delta lz lzma rangecoder simple ../common",
        flags="-DHAVE_CONFIG_H",
    ),
    "libwebp": Library(
        "libraries/libwebp",
        "src/dec/*.c src/dsp/alpha_processing.c src/dsp/cpu.c src/dsp/dec.c"
        " src/dsp/dec_clip_tables.c src/dsp/filters.c src/dsp/lossless.c src/dsp/upsampling.c"
        " src/dsp/rescaler.c src/dsp/yuv.c src/utils/bit_reader_utils.c"
        " src/utils/color_cache_utils.c src/utils/huffman_utils.c src/utils/random_utils.c"
        " src/utils/quant_levels_dec_utils.c src/utils/rescaler_utils.c src/utils/thread_utils.c"
        " src/utils/utils.c",
        flags="-DHAVE_CONFIG_H -DWEBP_REDUCE_CSP -DWEBP_REDUCE_SIZE",
    ),
    "lua": Library(
        "projects/lua/src",
        "lapi.c lauxlib.c lbaselib.c lc*.c ldebug.c ldo.c ldump.c lfunc.c lgc.c llex.c lmem.c"
        " lobject.c lopcodes.c lparser.c ls*.c lt*.c lundump.c lvm.c lzio.c",
        # C89's integers are long, which newlib-nano can print. Fixed seeds make runs repeat.
        flags="-DLUA_USE_C89 -Dluai_makeseed(L)=0 -Dl_randomizePivot()=0",
        linux_libraries="-lm",
    ),
    "zstd": Library(
        "projects/zstd/lib",
        "common/e*.c common/fse_decompress.c common/xxhash.c common/zstd_common.c decompress/*.c",
        # The options of its own ZSTD_LIB_MINIFY, without assembly or tracing.
        flags="-DHUF_FORCE_DECOMPRESS_X1 -DZSTD_FORCE_DECOMPRESS_SEQUENCES_SHORT -DZSTD_NO_INLINE"
        " -DZSTD_STRIP_ERROR_STRINGS -DZSTD_DISABLE_ASM -DDYNAMIC_BMI2=0 -DZSTD_TRACE=0",
    ),
    "brotli": Library(
        "libraries/brotli/c",
        "common/*.c dec/*.c",
        includes="include",
        flags="-DBROTLI_EXTERNAL_DICTIONARY_DATA",
    ),
    "tinyxml2": Library(
        "projects/tinyxml2",
        "tinyxml2.cpp",
        flags="-fno-exceptions -fno-rtti",
        linux_libraries="-lstdc++",
        targets=("aarch64", "x86-64"),
    ),
}
"""These are for training, and are never judged."""

PROGRAMS = JUDGED | TRAINING
