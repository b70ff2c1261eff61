/* Stands in for macOS's kernel as it delivers a signal, by bsd/dev/{arm,i386}/unix_signal.c. */
#ifndef XNU_H
#define XNU_H

#include "machine.h"

struct xnu {
    uint64_t trampoline, handler, sigreturn; /* Zero if the program takes no signals. */
    uc_context *interrupted;                 /* NULL unless a handler is running. */
    uint64_t interrupted_pc;
    bool signs;
};

/* Finds the program's _sigtramp, handle_signal and __sigreturn. */
void xnu_init(struct xnu *xnu, const struct machine *machine, bool signs);

/* Given the registers that the machine has taken. */
void xnu_send_signal(struct xnu *xnu, struct machine *machine);

void xnu_resume(struct xnu *xnu, struct machine *machine);

#endif
