#include "shadow.h"

#include <dlfcn.h>
#include <execinfo.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

_Thread_local struct shadow shadow;

void give_up(const char *why)
{
    fprintf(stderr, "%s\n", why);
    _Exit(1);
}

static uint64_t without_mode(const void *address)
{
#if defined(__arm__)
    return (uintptr_t)address & ~1U;
#else
    return (uintptr_t)address;
#endif
}

void shadow_push(const void *return_address)
{
    shadow.addresses[shadow.depth] = without_mode(return_address);
    shadow.depth++;
}

NOT_INLINED void shadow_begin(void)
{
    unspool_frame frames[MOST_FRAMES];
    void *theirs[MOST_FRAMES];
    unspool_end end;
    size_t count = unspool_backtrace(NULL, frames, MOST_FRAMES, &end);
    if (end != UNSPOOL_END_ROOT || frames[1].address != without_mode(__builtin_return_address(0)))
        give_up("the first stack is not whole");
    /*
     * glibc's backtrace() gains a frame under a sanitizer. It also stops early on Arm, and runs on
     * past the root of a fiber.
     */
    int their_count = backtrace(theirs, MOST_FRAMES), at = 0;
    while (at < their_count && without_mode(theirs[at]) != frames[1].address)
        at++;
    for (size_t i = 1; at < their_count && i < count; at++, i++) {
        if (without_mode(theirs[at]) != frames[i].address)
            give_up("the first stack is not glibc's");
    }
    for (shadow.depth = 0; count > 2; shadow.depth++)
        shadow.addresses[shadow.depth] = frames[--count].address;
}

int frames_above_shadow(const unspool_frame *frames, size_t count, unspool_end end)
{
    size_t depth = shadow.depth;
    if (end != UNSPOOL_END_ROOT || count < depth)
        return -1;
    for (size_t i = 0; i < depth; i++) {
        if (frames[count - 1 - i].address != shadow.addresses[i])
            return -1;
    }
    return (int)(count - depth);
}

bool is_only_short(const unspool_frame *frames, size_t count, unspool_end end)
{
    bool has_reached_shadow = false;
    for (size_t first = 0; first < count; first++) {
        size_t matched = 0;
        while (first + matched < count && matched < shadow.depth &&
               frames[first + matched].address == shadow.addresses[shadow.depth - 1 - matched])
            matched++;
        if (first + matched == count)
            return end != UNSPOOL_END_ROOT;
        for (size_t i = 0; i < shadow.depth; i++)
            has_reached_shadow |= frames[first].address == shadow.addresses[i];
    }
    return !has_reached_shadow && end != UNSPOOL_END_ROOT;
}

const char *plugin_path(bool has_build_id, bool is_large)
{
    static _Thread_local char path[sizeof PLUGIN_FOLDER + 32];
    snprintf(path, sizeof path, "%s/libplugin_%s_%d.so", PLUGIN_FOLDER,
             has_build_id ? "sha1" : "none", is_large ? 72 : 40);
    return path;
}

void *open_plugin(bool has_build_id, bool is_large, relay_fn **relay)
{
    void *handle = dlopen(plugin_path(has_build_id, is_large), RTLD_NOW);
    if (!handle)
        give_up(dlerror());
    *(void **)relay = dlsym(handle, "call_back");
    return handle;
}

void *map_code(size_t size)
{
    void *code =
        mmap(NULL, size, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (code == MAP_FAILED)
        give_up("no memory for code");
    return code;
}

/* Each stub lowers sp first, keeps its return address at the top of its frame, and returns last. */
struct stub {
    int32_t frame_size, return_offset;
    uint8_t sp, return_column, made_at, saved_at, left_at;
    uint8_t code[STUB_SIZE];
};

#if defined(__x86_64__)
/* sub rsp, n; mov rax, rdi; mov rdi, [rsp + n]; call rax; add rsp, n; ret */
#define STUB(n)                                                                                 \
    {                                                                                           \
        (n) + 8, -8, 7, 16, 4, 0, 18,                                                           \
        {                                                                                       \
            0x48, 0x83, 0xec, n, 0x48, 0x89, 0xf8, 0x48, 0x8b, 0x7c, 0x24, n, 0xff, 0xd0, 0x48, \
                0x83, 0xc4, n, 0xc3                                                             \
        }                                                                                       \
    }
static const struct stub stubs[] = {STUB(24), STUB(56)};
#elif defined(__i386__)
/* sub esp, n; mov eax, [esp + n]; mov [esp], eax; call [esp + n + 4]; add esp, n; ret */
#define STUB(n)                                                                                    \
    {                                                                                              \
        (n) + 4, -4, 4, 8, 3, 0, 17,                                                               \
        {                                                                                          \
            0x83, 0xec, n, 0x8b, 0x44, 0x24, n, 0x89, 0x04, 0x24, 0xff, 0x54, 0x24, (n) + 4, 0x83, \
                0xc4, n, 0xc3                                                                      \
        }                                                                                          \
    }
static const struct stub stubs[] = {STUB(28), STUB(60)};
#else
#define WORD(w) (w) & 255, (w) >> 8 & 255, (w) >> 16 & 255, (w) >> 24
#if defined(__aarch64__)
/* sub sp, n; str x30, [sp, n - 8]; mov x1, x0; mov x0, x30; blr x1; ldr x30, ...; add sp, n; ret */
#define STUB(n)                                                                         \
    {                                                                                   \
        n, -8, 31, 30, 4, 8, 28,                                                        \
        {                                                                               \
            WORD(0xd10003ffU | (n) << 10), WORD(0xf90003feU | ((n) / 8 - 1) << 10),     \
                WORD(0xaa0003e1U), WORD(0xaa1e03e0U), WORD(0xd63f0020U),                \
                WORD(0xf94003feU | ((n) / 8 - 1) << 10), WORD(0x910003ffU | (n) << 10), \
                WORD(0xd65f03c0U)                                                       \
        }                                                                               \
    }
#else
/* The same in Arm's instructions. */
#define STUB(n)                                                                      \
    {                                                                                \
        n, -4, 13, 14, 4, 8, 28,                                                     \
        {                                                                            \
            WORD(0xe24dd000U | (n)), WORD(0xe58de000U | ((n)-4)), WORD(0xe1a01000U), \
                WORD(0xe1a0000eU), WORD(0xe12fff31U), WORD(0xe59de000U | ((n)-4)),   \
                WORD(0xe28dd000U | (n)), WORD(0xe12fff1eU)                           \
        }                                                                            \
    }
#endif
static const struct stub stubs[] = {STUB(32), STUB(64)};
#endif

static bool find_rule(void *context, uint64_t offset, unspool_code_rule *rule)
{
    const struct stub *stub = context;
    int32_t pushed = stub->saved_at ? 0 : -stub->return_offset;
    rule->cfa_register = stub->sp;
    rule->cfa_offset =
        offset >= stub->made_at && offset < stub->left_at ? stub->frame_size : pushed;
    if (pushed || (offset >= stub->saved_at && offset < stub->left_at))
        rule->saved[stub->return_column] = stub->return_offset;
    return true;
}

relay_fn *write_stub(void *code, bool is_large, unspool_code *range)
{
    const struct stub *stub = &stubs[is_large];
    memcpy(code, stub->code, STUB_SIZE);
    __builtin___clear_cache(code, (char *)code + STUB_SIZE);
    *range = (unspool_code){sizeof *range,
                            (uintptr_t)code,
                            (uintptr_t)code + STUB_SIZE,
                            is_large ? "large" : "small",
                            .find_rule = find_rule,
                            .context = (void *)stub};
    relay_fn *relay;
    memcpy(&relay, &code, sizeof relay);
    return relay;
}
