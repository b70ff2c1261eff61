#include "self/memory.h"

UNSANITIZED void us_copy_readable(uint64_t address, void *out, size_t size)
{
    const volatile unsigned char *bytes = pointer_to(address);
    if (size == sizeof(uintptr_t) && (address | (uintptr_t)out) % size == 0) {
        __builtin_memcpy(out, pointer_to(address), sizeof(uintptr_t));
        return;
    }
    for (size_t i = 0; i < size; i++)
        ((unsigned char *)out)[i] = bytes[i];
}

bool us_probe_and_copy(uint64_t address, void *out, size_t size)
{
    if (!us_is_readable(address, size))
        return false;
    us_copy_readable(address, out, size);
    return true;
}

UNSANITIZED void us_copy_text(char *out, size_t capacity, const volatile char *text)
{
    size_t size = 0;
    for (; text && size + 1 < capacity && text[size]; size++)
        out[size] = text[size];
    out[size] = '\0';
}
