/* A plugin for qemu-user 7.2 that counts the guest's instructions.
 *
 * The guest reads the count with syscall(READ_COUNT, &count), as pynq_mmul/measure/instructions.py does. */
#include <stddef.h>
#include <stdint.h>

enum { READ_COUNT = 4242 }; /* Linux has no system call of this number */

/* From qemu-plugin.h, which Debian does not ship. */
enum { QEMU_PLUGIN_INLINE_ADD_U64 = 0 };
void qemu_plugin_register_vcpu_tb_trans_cb(uint64_t id, void *callback);
void qemu_plugin_register_vcpu_syscall_cb(uint64_t id, void *callback);
void qemu_plugin_register_vcpu_tb_exec_inline(void *block, int operation, void *place, uint64_t value);
size_t qemu_plugin_tb_n_insns(void *block);

int qemu_plugin_version = 1;

/* Of all threads. The additions are not atomic, so it is exact only while the threads share one core. */
static uint64_t instructions;

static void on_translate(uint64_t id, void *block) {
  size_t length = qemu_plugin_tb_n_insns(block);
  qemu_plugin_register_vcpu_tb_exec_inline(block, QEMU_PLUGIN_INLINE_ADD_U64, &instructions, length);
}

static void on_syscall(uint64_t id, unsigned cpu, int64_t number, uint64_t address) {
  if (number == READ_COUNT) *(uint64_t *)address = instructions;
}

int qemu_plugin_install(uint64_t id, void *info, int argc, char **argv) {
  qemu_plugin_register_vcpu_tb_trans_cb(id, on_translate);
  qemu_plugin_register_vcpu_syscall_cb(id, on_syscall);
  return 0;
}
