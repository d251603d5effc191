/* A QEMU plugin that prints the number of executed instructions to standard error.
 *
 * Debian has no package with qemu-plugin.h, so this declares what it uses of the plugin interface's
 * version 1, which is QEMU 7.2's.
 */
#include <inttypes.h>
#include <stdio.h>

struct block;
enum { INLINE_ADD_U64 };

size_t qemu_plugin_tb_n_insns(const struct block *);
void *qemu_plugin_tb_get_insn(const struct block *, size_t index);
void qemu_plugin_register_vcpu_insn_exec_inline(void *instruction, int operation, void *, uint64_t);
void qemu_plugin_register_vcpu_tb_trans_cb(uint64_t id, void (*)(uint64_t, struct block *));
void qemu_plugin_register_atexit_cb(uint64_t id, void (*)(uint64_t, void *), void *);

int qemu_plugin_version = 1;
static uint64_t executed;

static void instrument(uint64_t id, struct block *block) {
    for (size_t index = 0; index < qemu_plugin_tb_n_insns(block); index++) {
        void *instruction = qemu_plugin_tb_get_insn(block, index);
        qemu_plugin_register_vcpu_insn_exec_inline(instruction, INLINE_ADD_U64, &executed, 1);
    }
}

static void print_count(uint64_t id, void *unused) { fprintf(stderr, "%" PRIu64 "\n", executed); }

int qemu_plugin_install(uint64_t id, const void *info, int argc, char **argv) {
    qemu_plugin_register_vcpu_tb_trans_cb(id, instrument);
    qemu_plugin_register_atexit_cb(id, print_count, NULL);
    return 0;
}
