/*
 * A plugin that pauses qemu before each translated block, which -singlestep makes one instruction.
 * GDB's protocol can step too, but qemu then throws away all its translations at every step.
 */
#include "qemu_pause.h"

#include <errno.h>
#include <stdint.h>
#include <unistd.h>

#define EXPORTED __attribute__((visibility("default")))

/* Version 1 of qemu's plugin interface, whose header Debian does not ship. */
struct qemu_plugin_tb;
void qemu_plugin_register_vcpu_tb_trans_cb(uint64_t plugin,
                                           void (*callback)(uint64_t, struct qemu_plugin_tb *));
void qemu_plugin_register_vcpu_tb_exec_cb(struct qemu_plugin_tb *block,
                                          void (*callback)(unsigned, void *), int flags,
                                          void *context);
EXPORTED int qemu_plugin_install(uint64_t plugin, const void *info, int argc, char **argv);
EXPORTED int qemu_plugin_version = 1;

static void pause_guest(__attribute__((unused)) unsigned cpu, __attribute__((unused)) void *context)
{
    char byte = PAUSE_MARK;
    if (write(LOG_DESCRIPTOR, &byte, 1) != 1)
        _exit(1);
    for (ssize_t got; (got = read(RESUME_DESCRIPTOR, &byte, 1)) != 1;) {
        if (got == 0 || errno != EINTR)
            _exit(1);
    }
}

static void on_translation(__attribute__((unused)) uint64_t plugin, struct qemu_plugin_tb *block)
{
    qemu_plugin_register_vcpu_tb_exec_cb(block, pause_guest, 0, NULL);
}

int qemu_plugin_install(uint64_t plugin, __attribute__((unused)) const void *info,
                        __attribute__((unused)) int argc, __attribute__((unused)) char **argv)
{
    qemu_plugin_register_vcpu_tb_trans_cb(plugin, on_translation);
    return 0;
}
