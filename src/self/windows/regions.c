/* What lies at an address now: registered code, a module, or code with a function table. */
#include <windows.h>
#include <winternl.h>

#include "base/spare_heap.h"
#include "object/pe/pe.h"
#include "self/self.h"
#include "self/windows/probe.h"

enum {
    WIDEST_UTF8 = 3, /* Bytes for one unit of UTF-16. */
};

/* A range that was given only names may have its rules in a table of Windows', now or later. */
static struct found_region find_registered(struct host_room *room, const struct region *region,
                                           uint64_t address)
{
    const struct generated_code *code = region->code;
    bool has_rules = code->eh_frame || code->find_rule || code->functions;
    const struct region *described =
        has_rules ? NULL : us_view_table_code(&room->table_code, region, address);
    return (struct found_region){described ? described : region, "", 0, true, has_rules};
}

static const struct region *view_module(struct workspace *workspace, uintptr_t base,
                                        uint64_t address)
{
    struct library_view *view = &workspace->room.view;
    us_begin_view(view);
    if (!us_pe_view_loaded(&view->object, (struct bytes){pointer_to(base), PROBED_PAGE}) ||
        !us_object_is_code(&view->object, address - base))
        return NULL;
    us_finish_view(&view->module);
    workspace->region = (struct region){.load_bias = base, .module = &view->module};
    return &workspace->region;
}

struct found_region us_find_region(struct self *self, struct workspace *workspace, uint64_t address)
{
    const struct region *region =
        us_space_region(registered_code(self, us_pin_map(self, workspace)), address);
    if (region)
        return find_registered(&workspace->room, region, address);
    uintptr_t base = us_loaded_module_at(address);
    if (base) {
        region = view_module(workspace, base, address);
        return (struct found_region){.region = region, .can_be_cached = region != NULL};
    }
    /* A module that we have not been told of, as while its imports are being loaded. */
    base = us_image_base_at(address);
    region =
        base && us_is_readable(base, PROBED_PAGE) ? view_module(workspace, base, address) : NULL;
    return (struct found_region){
        .region = region ? region : us_view_table_code(&workspace->room.table_code, NULL, address)};
}

/* For a crash report, which cannot wait for the loader's lock, and survives a fault. */
static DWORD copy_path_unlocked(HMODULE module, wchar_t *path, DWORD capacity)
{
    const TEB *thread = this_thread();
    const LIST_ENTRY *head = &thread->ProcessEnvironmentBlock->Ldr->InMemoryOrderModuleList;
    for (const LIST_ENTRY *link = head->Flink; link != head; link = link->Flink) {
        const LDR_DATA_TABLE_ENTRY *entry =
            CONTAINING_RECORD(link, LDR_DATA_TABLE_ENTRY, InMemoryOrderLinks);
        if (entry->DllBase == module) {
            DWORD length = MIN(entry->FullDllName.Length / (DWORD)sizeof *path, capacity);
            memcpy(path, entry->FullDllName.Buffer, length * sizeof *path);
            return length;
        }
    }
    return 0;
}

static DWORD copy_path(HMODULE module, wchar_t *path, DWORD capacity)
{
    return us_spare_heap_is_in_use() ? copy_path_unlocked(module, path, capacity)
                                     : GetModuleFileNameW(module, path, capacity);
}

void us_copy_library_path(struct found_region found, bool is_shown, char *path, size_t capacity)
{
    (void)is_shown;
    wchar_t wide[LONGEST_PATH / WIDEST_UTF8];
    DWORD saved_error = GetLastError();
    HMODULE module = found.region->module ? (HMODULE)pointer_to(found.region->load_bias) : NULL;
    int length = module ? (int)copy_path(module, wide, COUNT_OF(wide)) : 0, size = 0;
    while (length && !(size = WideCharToMultiByte(CP_UTF8, 0, wide, length, path, (int)capacity - 1,
                                                  NULL, NULL)))
        length--;
    path[size] = '\0';
    SetLastError(saved_error);
}

bool us_is_in_library(const struct self *self, uint64_t address)
{
    (void)self;
    return us_loaded_module_at(address) != 0;
}

/* Many DLLs have no build id, and a loaded file can be renamed and another put at its path. */
bool us_open_library_file(struct self *self, const char *path, const struct object *loaded,
                          struct found_binary *found)
{
    struct pe_identity identity;
    *found = (struct found_binary){0};
    if (!us_pe_identity(loaded, &identity))
        return true;
    struct wanted_binary wanted = {
        .path = path,
        .evidence = {.time_stamp = identity.time_stamp, .image_size = identity.image_size},
        .system = SYSTEM_WINDOWS,
        .loaded = loaded,
    };
    return us_self_locate_file(self, wanted, found);
}
