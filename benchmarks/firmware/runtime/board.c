/* Start-up code and system calls of the bare-metal targets.
 *
 * qemu-user plays the board: it loads .data, clears .bss, gives a stack and serves Linux's system
 * calls. The C libraries' own sbrk takes the heap from the linker script.
 */
#include <sys/time.h>
#include <unistd.h>

int main(void);

#ifdef __arm__
enum { SYSTEM_EXIT = 1, SYSTEM_WRITE = 4 };

/* r7 may be the frame pointer, so it cannot be an operand. */
static long system_call(long number, long first, long second, long third) {
    register long r0 __asm__("r0") = first, r1 __asm__("r1") = second, r2 __asm__("r2") = third;
    register long r3 __asm__("r3") = number;
    __asm__ volatile("push {r7}; mov r7, r3; svc 0; pop {r7}"
                     : "+r"(r0)
                     : "r"(r1), "r"(r2), "r"(r3)
                     : "memory");
    return r0;
}

void _start(void) { _exit(main()); }

/* newlib calls the board by these names, and libnosys has the rest. */
#define write _write
#else
enum { SYSTEM_EXIT = 93, SYSTEM_WRITE = 64 };

static long system_call(long number, long first, long second, long third) {
    register long a0 __asm__("a0") = first, a1 __asm__("a1") = second, a2 __asm__("a2") = third;
    register long a7 __asm__("a7") = number;
    __asm__ volatile("ecall" : "+r"(a0) : "r"(a1), "r"(a2), "r"(a7) : "memory");
    return a0;
}

/* picolibc keeps errno in thread-local storage, which tp points to. */
void _start(void) {
    __asm__ volatile(".option push; .option norelax; la gp, __global_pointer$; .option pop;"
                     "la tp, __tls_base" ::: "memory");
    _exit(main());
}

/* picolibc has no stubs of its own for these. */
int gettimeofday(struct timeval *now, void *zone) {
    *now = (struct timeval){0};
    return 0;
}

int open(const char *path, int flags, ...) { return -1; }
int close(int file) { return -1; }
ssize_t read(int file, void *bytes, size_t size) { return -1; }
off_t lseek(int file, off_t offset, int origin) { return -1; }

/* abort needs these, and GCC links abort only after its LTO has dropped what seems unused. */
__attribute__((used)) pid_t getpid(void) { return 1; }
__attribute__((used)) int kill(pid_t process, int signal) { return -1; }
#endif

ssize_t write(int file, const void *bytes, size_t size) {
    return system_call(SYSTEM_WRITE, file, (long)bytes, size);
}

void _exit(int status) {
    for (;;)
        system_call(SYSTEM_EXIT, status, 0, 0);
}
