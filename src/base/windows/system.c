#include "base/system.h"

#include <errno.h>
#include <fcntl.h>
#include <io.h>
#include <stdlib.h>
#include <windows.h>

#include "base/spare_heap.h"
#include "base/text.h"
#include "base/windows/nt_files.h"

static void set_errno(void)
{
    switch (GetLastError()) {
    case ERROR_FILE_NOT_FOUND:
    case ERROR_PATH_NOT_FOUND:
    case ERROR_INVALID_DRIVE:
    case ERROR_INVALID_NAME: /* Another system's path may be one that no file here can have. */
    case ERROR_BAD_PATHNAME:
    case ERROR_NO_UNICODE_TRANSLATION:
        errno = ENOENT;
        break;
    case ERROR_ACCESS_DENIED:
    case ERROR_SHARING_VIOLATION:
        errno = EACCES;
        break;
    case ERROR_FILENAME_EXCED_RANGE:
        errno = ENAMETOOLONG;
        break;
    case ERROR_NOT_ENOUGH_MEMORY:
        errno = ENOMEM;
        break;
    default:
        errno = EIO;
    }
}

/* The caller frees it. Returns NULL on failure, and sets errno. */
static wchar_t *wide_path(const char *path)
{
    int length = MultiByteToWideChar(CP_UTF8, MB_ERR_INVALID_CHARS, path, -1, NULL, 0);
    wchar_t *wide = length ? malloc((size_t)length * sizeof *wide) : NULL;
    if (wide)
        MultiByteToWideChar(CP_UTF8, 0, path, -1, wide, length);
    else if (length)
        errno = ENOMEM;
    else
        set_errno();
    return wide;
}

/* Folders too. As with POSIX, others may write and delete the file meanwhile. */
static HANDLE open_handle(const char *path, DWORD access)
{
    wchar_t *wide = wide_path(path);
    if (!wide)
        return INVALID_HANDLE_VALUE;
    HANDLE file =
        us_spare_heap_is_in_use()
            ? us_open_nt_file(path, access)
            : CreateFileW(wide, access, FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE,
                          NULL, OPEN_EXISTING, FILE_FLAG_BACKUP_SEMANTICS, NULL);
    if (file == INVALID_HANDLE_VALUE)
        set_errno();
    free(wide);
    return file;
}

/* A descriptor is a handle, which fits 32 bits. The C library's own would take its locks. */
static HANDLE handle_of(int descriptor)
{
    return LongToHandle(descriptor); /* NOLINT(performance-no-int-to-ptr) */
}

int us_open_regular_file(const char *path, uint64_t *size)
{
    HANDLE file = open_handle(path, GENERIC_READ);
    if (file == INVALID_HANDLE_VALUE)
        return OPEN_FAILED;
    BY_HANDLE_FILE_INFORMATION status;
    if (GetFileType(file) != FILE_TYPE_DISK || !GetFileInformationByHandle(file, &status) ||
        status.dwFileAttributes & FILE_ATTRIBUTE_DIRECTORY) {
        CloseHandle(file);
        return OPEN_NOT_REGULAR;
    }
    *size = (uint64_t)status.nFileSizeHigh << 32 | status.nFileSizeLow;
    return HandleToLong(file);
}

void us_close_file(int descriptor)
{
    CloseHandle(handle_of(descriptor));
}

struct file_birth us_file_birth(const char *path)
{
    (void)path;
    return (struct file_birth){0};
}

FILE *us_open_stream(const char *path)
{
    HANDLE file = open_handle(path, GENERIC_READ);
    if (file == INVALID_HANDLE_VALUE)
        return NULL;
    int descriptor = _open_osfhandle((intptr_t)file, O_RDONLY | O_NOINHERIT);
    FILE *stream = descriptor < 0 ? NULL : _fdopen(descriptor, "rb");
    if (descriptor < 0)
        CloseHandle(file);
    else if (!stream)
        _close(descriptor);
    return stream;
}

ptrdiff_t us_read_at(int descriptor, void *out, size_t size, uint64_t offset)
{
    OVERLAPPED place = {.Offset = (DWORD)offset, .OffsetHigh = (DWORD)(offset >> 32)};
    DWORD count = 0;
    if (ReadFile(handle_of(descriptor), out, (DWORD)MIN(size, INT32_MAX), &count, &place) ||
        GetLastError() == ERROR_HANDLE_EOF)
        return (ptrdiff_t)count;
    set_errno();
    return -1;
}

static char *narrow_path(const wchar_t *wide)
{
    int size = WideCharToMultiByte(CP_UTF8, 0, wide, -1, NULL, 0, NULL, NULL);
    char *path = size ? malloc((size_t)size) : NULL;
    if (!path) {
        errno = ENOMEM;
        return NULL;
    }
    WideCharToMultiByte(CP_UTF8, 0, wide, -1, path, size, NULL, NULL);
    for (char *slash = path; (slash = strchr(slash, '\\'));)
        *slash = '/';
    return path;
}

/* The system's answer begins "\\?\", after which it would take neither '/' nor "..". */
static const wchar_t *without_prefix(wchar_t *path)
{
    static const wchar_t local[] = L"\\\\?\\", remote[] = L"\\\\?\\UNC\\";
    if (wcsncmp(path, remote, wcslen(remote)) != 0)
        return wcsncmp(path, local, wcslen(local)) == 0 ? path + wcslen(local) : path;
    path += wcslen(remote) - 2;
    *path = L'\\';
    return path;
}

char *us_absolute_path(const char *path)
{
    wchar_t full[LONGEST_WIDE_PATH];
    if (us_full_path_without_heap(path, full, COUNT_OF(full)))
        return narrow_path(without_prefix(full));
    errno = ENAMETOOLONG;
    return NULL;
}

char *us_real_path(const char *path)
{
    HANDLE file = open_handle(path, 0);
    if (file == INVALID_HANDLE_VALUE)
        return NULL;
    /* Following links takes the process's heap. */
    if (us_spare_heap_is_in_use()) {
        CloseHandle(file);
        return us_absolute_path(path);
    }
    DWORD capacity = GetFinalPathNameByHandleW(file, NULL, 0, 0) + 1;
    wchar_t *wide = malloc(capacity * sizeof *wide);
    DWORD length = wide ? GetFinalPathNameByHandleW(file, wide, capacity, 0) : 0;
    char *real = NULL;
    if (length && length < capacity)
        real = narrow_path(without_prefix(wide));
    else if (wide)
        set_errno();
    else
        errno = ENOMEM;
    free(wide);
    CloseHandle(file);
    return real;
}

const uint8_t *us_map_descriptor(int descriptor, uint64_t offset, size_t size)
{
    HANDLE section = CreateFileMappingW(handle_of(descriptor), NULL, PAGE_READONLY, 0, 0, NULL);
    const uint8_t *data =
        section ? MapViewOfFile(section, FILE_MAP_READ, (DWORD)(offset >> 32), (DWORD)offset, size)
                : NULL;
    if (!data)
        set_errno();
    if (section)
        CloseHandle(section);
    return data;
}

/* Unlocking pages that are not locked takes them out of the working set. */
void us_release_pages(struct bytes mapping)
{
    VirtualUnlock((void *)mapping.data, mapping.size);
}

void us_unmap(struct bytes mapping)
{
    UnmapViewOfFile(mapping.data);
}

void *us_map_zeros(size_t size)
{
    return VirtualAlloc(NULL, size, MEM_RESERVE | MEM_COMMIT, PAGE_READWRITE);
}

uintptr_t us_thread_identity(void)
{
    return GetCurrentThreadId();
}

bool us_folder_each(const char *folder, path_fn *visit, void *context)
{
    struct text path = {0};
    us_text_format(&path, "%s/*", folder);
    wchar_t *pattern = path.failed ? NULL : wide_path(us_text_string(&path));
    bool has_memory = pattern || (!path.failed && errno != ENOMEM);
    WIN32_FIND_DATAW entry;
    HANDLE entries = pattern ? FindFirstFileW(pattern, &entry) : INVALID_HANDLE_VALUE;
    free(pattern);
    if (entries == INVALID_HANDLE_VALUE) {
        us_text_free(&path);
        return has_memory;
    }
    do {
        char *name = narrow_path(entry.cFileName);
        path.size = 0;
        us_text_format(&path, "%s/%s", folder, name ? name : "");
        has_memory = name && !path.failed;
        if (has_memory && !is_system_entry(name))
            visit(context, us_text_string(&path));
        free(name);
    } while (has_memory && FindNextFileW(entries, &entry));
    us_text_free(&path);
    FindClose(entries);
    return has_memory;
}

bool us_is_path_separator(char character)
{
    return character == '/' || character == '\\';
}

size_t us_count_processors(void)
{
    DWORD_PTR allowed, all;
    return GetProcessAffinityMask(GetCurrentProcess(), &allowed, &all)
               ? (size_t)__builtin_popcountll(allowed)
               : 0;
}

const uint8_t *us_own_vdso(void)
{
    return NULL;
}

bool us_bytes_contain(struct bytes bytes, struct bytes part)
{
    for (size_t at = 0; at + part.size <= bytes.size; at++) {
        if (bytes_equal(bytes_slice(bytes, at, part.size), part))
            return true;
    }
    return false;
}
