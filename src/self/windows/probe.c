#include "self/windows/probe.h"

#include <windows.h>

#include "self/windows/host.h"

enum {
    READABLE_CODE = PAGE_EXECUTE_READ | PAGE_EXECUTE_READWRITE | PAGE_EXECUTE_WRITECOPY,
    READABLE = PAGE_READONLY | PAGE_READWRITE | PAGE_WRITECOPY | READABLE_CODE,
};

int us_last_error(void)
{
    return (int)GetLastError();
}

void us_set_last_error(int code)
{
    SetLastError((DWORD)code);
}

/* All zero unless the page can be used. To touch a guard page would disarm it. */
static MEMORY_BASIC_INFORMATION query(uint64_t address)
{
    MEMORY_BASIC_INFORMATION pages;
    DWORD saved_error = GetLastError();
    if (!VirtualQuery(pointer_to(address), &pages, sizeof pages) || pages.State != MEM_COMMIT ||
        pages.Protect & PAGE_GUARD)
        pages = (MEMORY_BASIC_INFORMATION){0};
    SetLastError(saved_error);
    return pages;
}

struct window us_readable_from(uint64_t address)
{
    MEMORY_BASIC_INFORMATION pages = query(address);
    uintptr_t low = (uintptr_t)pages.BaseAddress;
    return pages.Protect & READABLE ? (struct window){low, low + pages.RegionSize}
                                    : (struct window){0};
}

bool us_is_readable(uint64_t address, size_t size)
{
    if (address > UINTPTR_MAX - size)
        return false;
    for (uint64_t next = address; next < address + size;) {
        next = us_readable_from(next).high;
        if (!next)
            return false;
    }
    return true;
}

bool us_is_executable(uint64_t address)
{
    return query(address).Protect & (READABLE_CODE | PAGE_EXECUTE);
}

uintptr_t us_image_base_at(uint64_t address)
{
    MEMORY_BASIC_INFORMATION pages = query(address);
    return pages.Type == MEM_IMAGE ? (uintptr_t)pages.AllocationBase : 0;
}
