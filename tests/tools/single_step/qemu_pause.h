/* How qemu_step and its plugin in qemu take turns. */
#ifndef QEMU_PAUSE_H
#define QEMU_PAUSE_H

enum {
    LOG_DESCRIPTOR = 200, /* qemu logs the registers here, and the plugin then adds PAUSE_MARK. */
    RESUME_DESCRIPTOR = 201, /* A byte from here lets one instruction run. */
    PAUSE_MARK = '\0',
};

#endif
