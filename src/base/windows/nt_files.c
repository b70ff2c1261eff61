#include "base/windows/nt_files.h"

#include <string.h>
#include <winternl.h>

#include "base/compiler.h"

enum {
    PREFIX_ROOM = 8,
};

static __typeof__(NtCreateFile) *create_file;
static __typeof__(RtlNtStatusToDosError) *error_of;

bool us_prepare_nt_files(void)
{
    typedef void any_fn(void);
    HMODULE ntdll = GetModuleHandleW(L"ntdll.dll");
    create_file = (__typeof__(create_file))(any_fn *)GetProcAddress(ntdll, "NtCreateFile");
    error_of = (__typeof__(error_of))(any_fn *)GetProcAddress(ntdll, "RtlNtStatusToDosError");
    return create_file && error_of;
}

/* Puts the kernel's prefix in the room before a full path, and gives the new start. */
static wchar_t *add_prefix(wchar_t *path)
{
    const wchar_t *prefix = L"\\??\\";
    if (wcsncmp(path, L"\\\\?\\", 4) == 0 || wcsncmp(path, L"\\\\.\\", 4) == 0) {
        path += 4;
    } else if (wcsncmp(path, L"\\\\", 2) == 0) {
        path += 2;
        prefix = L"\\??\\UNC\\";
    }
    return memcpy(path - wcslen(prefix), prefix, wcslen(prefix) * sizeof *prefix);
}

size_t us_full_path_without_heap(const char *path, wchar_t *full, size_t capacity)
{
    wchar_t given[LONGEST_WIDE_PATH];
    if (!MultiByteToWideChar(CP_UTF8, MB_ERR_INVALID_CHARS, path, -1, given, COUNT_OF(given)))
        return 0;
    /* Wine takes a first '/' for Unix's root, and allocates to convert the path. */
    given[0] = given[0] == L'/' ? L'\\' : given[0];
    size_t length = GetFullPathNameW(given, (DWORD)capacity, full, NULL);
    return length < capacity ? length : 0;
}

HANDLE us_open_nt_file(const char *path, DWORD access)
{
    wchar_t full[PREFIX_ROOM + LONGEST_WIDE_PATH];
    if (!us_full_path_without_heap(path, full + PREFIX_ROOM, LONGEST_WIDE_PATH)) {
        SetLastError(ERROR_BAD_PATHNAME);
        return INVALID_HANDLE_VALUE;
    }
    wchar_t *whole = add_prefix(full + PREFIX_ROOM);
    USHORT size = (USHORT)(wcslen(whole) * sizeof *whole);
    UNICODE_STRING name = {size, size, whole};
    OBJECT_ATTRIBUTES attributes = {
        .Length = sizeof attributes, .ObjectName = &name, .Attributes = OBJ_CASE_INSENSITIVE};
    HANDLE file;
    IO_STATUS_BLOCK outcome;
    NTSTATUS status =
        create_file(&file, access | SYNCHRONIZE | FILE_READ_ATTRIBUTES, &attributes, &outcome, NULL,
                    FILE_ATTRIBUTE_NORMAL, FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE,
                    access == FILE_APPEND_DATA ? FILE_OPEN_IF : FILE_OPEN,
                    FILE_SYNCHRONOUS_IO_NONALERT, NULL, 0);
    if (NT_SUCCESS(status))
        return file;
    SetLastError(error_of(status));
    return INVALID_HANDLE_VALUE;
}
