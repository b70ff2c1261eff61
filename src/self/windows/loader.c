#include "self/windows/loader.h"

#include <stdlib.h>
#include <windows.h>

#include <psapi.h>

#include "self/shared_steps.h"

enum {
    MOST_MODULES = 4096, /* Frames in any others are right, but not cached. */
    ALIGNMENT_BITS = 16,
    REASON_LOADED = 1,
};

/* As Microsoft documents LdrRegisterDllNotification(), which has no header. */
struct notification {
    ULONG flags;
    const void *path, *name, *base;
    ULONG size;
};
typedef void CALLBACK notify_fn(ULONG reason, const struct notification *module, void *context);
typedef LONG NTAPI subscribe_fn(ULONG flags, notify_fn *notify, void *context, void **cookie);
typedef LONG NTAPI unsubscribe_fn(void *cookie);

_Atomic uint64_t us_loader_salt;

/* An entry is 0, or packs a module's base and size into a word, so that one load reads both. */
static _Atomic uint64_t modules[MOST_MODULES];
static atomic_size_t used_count;
static void *subscription;
static unsubscribe_fn *unsubscribe;

static uintptr_t base_of(uint64_t module)
{
    return module >> 32 << ALIGNMENT_BITS;
}

static void add_module(uintptr_t base, uint32_t size)
{
    uint64_t module = base >> ALIGNMENT_BITS << 32 | size;
    for (size_t i = 0; i < MOST_MODULES && base_of(module) == base; i++) {
        uint64_t nothing = 0;
        if (atomic_compare_exchange_strong(&modules[i], &nothing, module)) {
            raise_to(&used_count, i + 1);
            return;
        }
    }
}

static void CALLBACK notify(ULONG reason, const struct notification *module, void *context)
{
    (void)context;
    if (reason == REASON_LOADED) {
        add_module((uintptr_t)module->base, module->size);
        return;
    }
    for (size_t i = 0; i < atomic_load(&used_count); i++) {
        if (base_of(atomic_load(&modules[i])) == (uintptr_t)module->base)
            atomic_store(&modules[i], 0);
    }
    renew_salt(&us_loader_salt);
}

uintptr_t us_loaded_module_at(uint64_t address)
{
    for (size_t i = 0, count = atomic_load(&used_count); i < count; i++) {
        uint64_t module = atomic_load(&modules[i]);
        if (address - base_of(module) < (uint32_t)module)
            return base_of(module);
    }
    return 0;
}

/* Holds a reference to each module while adding it, so that it cannot be unloaded meanwhile. */
static void add_present_modules(void)
{
    HMODULE *handles = malloc(MOST_MODULES * sizeof *handles);
    DWORD size = 0;
    if (handles &&
        !K32EnumProcessModules(GetCurrentProcess(), handles, MOST_MODULES * sizeof *handles, &size))
        size = 0;
    for (size_t i = 0; i < MIN(size / sizeof *handles, MOST_MODULES); i++) {
        HMODULE held;
        MODULEINFO module;
        if (!GetModuleHandleExW(GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS, (void *)handles[i], &held))
            continue;
        if (K32GetModuleInformation(GetCurrentProcess(), held, &module, sizeof module))
            add_module((uintptr_t)held, module.SizeOfImage);
        FreeLibrary(held);
    }
    free(handles);
}

ntdll_fn *us_find_in_ntdll(const char *name)
{
    return (ntdll_fn *)GetProcAddress(GetModuleHandleW(L"ntdll.dll"), name);
}

/*
 * A second caller does not wait for the first, as it may hold the loader's lock. Until the first is
 * done, walks are right but cache less.
 */
void us_watch_loader(void)
{
    static atomic_flag has_begun = ATOMIC_FLAG_INIT;
    if (atomic_flag_test_and_set(&has_begun))
        return;
    subscribe_fn *subscribe = (subscribe_fn *)us_find_in_ntdll("LdrRegisterDllNotification");
    unsubscribe = (unsubscribe_fn *)us_find_in_ntdll("LdrUnregisterDllNotification");
    if (subscribe && unsubscribe && subscribe(0, notify, NULL, &subscription) == 0)
        add_present_modules();
}

__attribute__((destructor)) static void stop_watching(void)
{
    if (subscription)
        unsubscribe(subscription);
    atomic_store(&used_count, 0);
    renew_salt(&us_loader_salt);
}
