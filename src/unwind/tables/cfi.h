/* DWARF call frame information: .debug_frame (DWARF 5, section 6.4) and .eh_frame (the LSB). */
#ifndef UNSPOOL_UNWIND_TABLES_CFI_H
#define UNSPOOL_UNWIND_TABLES_CFI_H

#include "unwind/tables/table.h"

enum {
    DW_EH_PE_absptr = 0x00,
    DW_EH_PE_uleb128 = 0x01,
    DW_EH_PE_udata2 = 0x02,
    DW_EH_PE_udata4 = 0x03,
    DW_EH_PE_udata8 = 0x04,
    DW_EH_PE_signed = 0x08,
    DW_EH_PE_sleb128 = 0x09,
    DW_EH_PE_sdata2 = 0x0a,
    DW_EH_PE_sdata4 = 0x0b,
    DW_EH_PE_sdata8 = 0x0c,
    DW_EH_PE_pcrel = 0x10,
    DW_EH_PE_textrel = 0x20,
    DW_EH_PE_datarel = 0x30,
    DW_EH_PE_aligned = 0x50,
    DW_EH_PE_omit = 0xff,
};

struct cfi_section {
    struct bytes bytes;
    uint64_t link_address;
    uint8_t address_size;
    bool is_eh_frame;
    uint64_t text_address; /* Only JITs count from it. */
    bool is_apple;         /* Its compilers leave the epilogues out on x86-64 too. */
};

/* A function's entry, together with what its CIE says. */
struct fde {
    uint64_t start, end;
    struct bytes initial_instructions, instructions;
    uint64_t code_alignment;
    int64_t data_alignment;
    uint8_t return_column;
    uint8_t pointer_encoding;
    bool is_signal_frame;
};

enum cfi_entry {
    CFI_FDE,
    CFI_OTHER, /* A CIE or a terminator. */
    CFI_DAMAGED,
};

/* ---- cfi_entries.c ---- */

/* Reads a pointer from a cursor that lies in `section`. */
uint64_t us_cfi_pointer(const struct cfi_section *section, struct cursor *cursor, uint8_t encoding);

/* Reads the entry at the cursor, and moves past it if its length can be trusted. */
enum cfi_entry us_cfi_next_entry(const struct cfi_section *section, struct cursor *cursor,
                                 struct fde *fde);

/* ---- cfi_table.c ---- */

/* Opens a lone .eh_frame, for the other functions of us_eh_frame_format. False if it has no FDE. */
bool us_cfi_open_section(struct cfi_section section, struct table_room *room);

/* ---- cfi_program.c ---- */

/* Returns false if the instructions are damaged. */
bool us_cfi_row_at(const struct cfi_section *section, const struct fde *fde, uint64_t link_address,
                   struct row *row);

/* LOOKUP_FOUND means that `visit` asked to stop. */
enum lookup us_cfi_each_row(const struct cfi_section *section, const struct fde *fde, row_fn *visit,
                            void *context);

#endif
