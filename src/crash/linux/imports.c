#include "crash/linux/imports.h"

#include <dlfcn.h>
#include <link.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "self/linux/loader.h"
#include "self/memory.h"

#if UINTPTR_MAX > UINT32_MAX
#define SYMBOL_INDEX ELF64_R_SYM
#else
#define SYMBOL_INDEX ELF32_R_SYM
#endif

struct request {
    const struct redirection *redirections;
    size_t count;
};

struct importer {
    const struct dl_phdr_info *library;
    uintptr_t dynamic[DT_JMPREL + 1]; /* The values of its dynamic section, by tag. */
};

static const ElfW(Phdr) *
    segment_at(const struct dl_phdr_info *library, unsigned type, uintptr_t address)
{
    for (size_t i = 0; i < library->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &library->dlpi_phdr[i];
        if (segment->p_type == type &&
            address - library->dlpi_addr - segment->p_vaddr < segment->p_memsz)
            return segment;
    }
    return NULL;
}

/* glibc relocates these addresses in place, and other loaders do not. */
static const void *table_of(const struct importer *importer, size_t tag)
{
    uintptr_t address = importer->dynamic[tag];
    bool is_absolute = segment_at(importer->library, PT_LOAD, address);
    return pointer_to(is_absolute ? address : address + importer->library->dlpi_addr);
}

static void write_slot(const struct dl_phdr_info *library, uintptr_t slot, uintptr_t value)
{
    uintptr_t page_size = (uintptr_t)getpagesize(), page = slot / page_size * page_size;
    void *pages = (void *)pointer_to(page);
    /* The loader protects no page that goes on past the end of the range. */
    bool is_protected = segment_at(library, PT_GNU_RELRO, page + page_size - 1);
    if (is_protected && mprotect(pages, page_size, PROT_READ | PROT_WRITE) != 0)
        return;
    __atomic_store_n((uintptr_t *)pointer_to(slot), value, __ATOMIC_RELEASE);
    if (is_protected)
        mprotect(pages, page_size, PROT_READ);
}

/* Another thread's dlopen() lists a library before it has finished writing to the slots. */
static bool is_relocated(uintptr_t slot)
{
#ifdef DLFO_EH_SEGMENT_TYPE
    return _dl_find_object((void *)pointer_to(slot), &(struct dl_find_object){0}) == 0;
#else
    (void)slot;
    return true;
#endif
}

static void redirect_slot(const struct dl_phdr_info *library, uintptr_t slot,
                          const struct redirection *redirection)
{
    const ElfW(Phdr) *segment = segment_at(library, PT_LOAD, slot);
    if (!segment || !(segment->p_flags & PF_W) || slot % sizeof slot)
        return;
    if (redirection->original) {
        uintptr_t target = *(const uintptr_t *)pointer_to(slot);
        /* A slot that is not bound yet points into the library's own PLT. */
        bool is_unbound = segment_at(library, PT_LOAD, target);
        /* Without PIE, a function's address may be the program's stub, which uses this slot. */
        if ((target != redirection->original && !is_unbound) ||
            segment_at(library, PT_LOAD, redirection->original) || !is_relocated(slot))
            return;
    }
    write_slot(library, slot, redirection->replacement);
}

/* An entry with an addend begins as one without does. */
static void redirect_table(const struct importer *importer, size_t tag, size_t size_tag,
                           bool has_addends, const struct request *request)
{
    const ElfW(Sym) *symbols = table_of(importer, DT_SYMTAB);
    const char *names = table_of(importer, DT_STRTAB), *table = table_of(importer, tag);
    size_t entry_size = has_addends ? sizeof(ElfW(Rela)) : sizeof(ElfW(Rel));
    for (size_t offset = 0; offset < importer->dynamic[size_tag]; offset += entry_size) {
        const ElfW(Rel) *entry = (const void *)(table + offset);
        size_t symbol = SYMBOL_INDEX(entry->r_info);
        for (size_t i = 0; symbol && i < request->count; i++) {
            if (strcmp(names + symbols[symbol].st_name, request->redirections[i].name) == 0)
                redirect_slot(importer->library, importer->library->dlpi_addr + entry->r_offset,
                              &request->redirections[i]);
        }
    }
}

static int redirect_library(struct dl_phdr_info *library, __attribute__((unused)) size_t size,
                            void *request)
{
    struct importer importer = {library, {0}};
    for (size_t i = 0; i < library->dlpi_phnum; i++) {
        if (library->dlpi_phdr[i].p_type != PT_DYNAMIC)
            continue;
        const ElfW(Dyn) *entry = pointer_to(library->dlpi_addr + library->dlpi_phdr[i].p_vaddr);
        for (; entry->d_tag != DT_NULL; entry++) {
            if ((size_t)entry->d_tag < COUNT_OF(importer.dynamic))
                importer.dynamic[entry->d_tag] = entry->d_un.d_val;
        }
    }
    redirect_table(&importer, DT_RELA, DT_RELASZ, true, request);
    redirect_table(&importer, DT_REL, DT_RELSZ, false, request);
    redirect_table(&importer, DT_JMPREL, DT_PLTRELSZ, importer.dynamic[DT_PLTREL] == DT_RELA,
                   request);
    return 0;
}

void us_redirect_imports(const struct redirection *redirections, size_t count)
{
    us_each_library(redirect_library, &(struct request){redirections, count});
}
