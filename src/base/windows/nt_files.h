/* Opening files while the process's heap is corrupt or locked. CreateFileW() allocates from it. */
#ifndef UNSPOOL_BASE_WINDOWS_NT_FILES_H
#define UNSPOOL_BASE_WINDOWS_NT_FILES_H

#include <stdbool.h>
#include <windows.h>

enum {
    LONGEST_WIDE_PATH = 2048,
};

/* Must come first. It takes the loader's lock. */
bool us_prepare_nt_files(void);

/* Returns its length, or 0. It needs no preparing. */
size_t us_full_path_without_heap(const char *path, wchar_t *full, size_t capacity);

/* With FILE_APPEND_DATA it makes a file that is missing. It fails as CreateFileW() does. */
HANDLE us_open_nt_file(const char *path, DWORD access);

#endif
