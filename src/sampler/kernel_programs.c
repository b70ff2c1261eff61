/*
 * The BPF programs that were loaded before sampling began, as the records that the kernel gave when
 * they were. Only CAP_SYS_ADMIN may list them.
 */
#include <linux/bpf.h>

#include "sampler/btf.h"
#include "sampler/sampler.h"

enum {
    MOST_FUNCTIONS = 256, /* The verifier's limit for one program. */
    LONGEST_FUNCTION_NAME = 512,
};

struct program {
    struct bpf_prog_info info;
    uint64_t addresses[MOST_FUNCTIONS];
    uint32_t sizes[MOST_FUNCTIONS];
    uint8_t tags[MOST_FUNCTIONS][BPF_TAG_SIZE];
    struct bpf_func_info functions[MOST_FUNCTIONS];
};

static int call_bpf(enum bpf_cmd command, union bpf_attr *arguments)
{
    return (int)syscall(SYS_bpf, command, arguments, sizeof *arguments);
}

/* The kernel refuses arguments whose unused bytes are not zero. */
static union bpf_attr *cleared(union bpf_attr *arguments)
{
    return memset(arguments, 0, sizeof *arguments);
}

/* `opener` is the command that gives a descriptor for an id of that kind. */
static bool read_info(enum bpf_cmd opener, uint32_t id, void *info, uint32_t size)
{
    union bpf_attr arguments;
    cleared(&arguments)->start_id = id;
    int descriptor = call_bpf(opener, &arguments);
    if (descriptor < 0)
        return false;
    cleared(&arguments)->info.bpf_fd = (uint32_t)descriptor;
    arguments.info.info = (uintptr_t)info;
    arguments.info.info_len = size;
    bool is_read = call_bpf(BPF_OBJ_GET_INFO_BY_FD, &arguments) == 0;
    close(descriptor);
    return is_read;
}

/* ---- Names, from a program's BTF ---- */

static void read_btf(uint32_t id, struct text *btf)
{
    struct bpf_btf_info info = {0};
    btf->size = 0;
    if (!id || !read_info(BPF_BTF_GET_FD_BY_ID, id, &info, sizeof info) ||
        !text_reserve(btf, info.btf_size))
        return;
    uint32_t size = info.btf_size;
    info = (struct bpf_btf_info){.btf = (uintptr_t)btf->data, .btf_size = size};
    btf->size = read_info(BPF_BTF_GET_FD_BY_ID, id, &info, sizeof info) ? size : 0;
}

/* Empty if that type is no function. */
static struct bytes name_of_function(struct bytes btf, uint32_t type_id)
{
    struct btf_sections sections = btf_sections_of(btf);
    struct cursor types = cursor_over(sections.types);
    for (uint32_t id = 1; id <= type_id && cursor_left(&types); id++) {
        struct btf_type type = cursor_btf_entry(&types).head;
        if (id == type_id && BTF_INFO_KIND(type.info) == BTF_KIND_FUNC)
            return btf_string(sections, type.name_off);
    }
    return (struct bytes){0};
}

/* ---- The records ---- */

static bool read_program(uint32_t id, struct program *program)
{
    memset(program, 0, sizeof *program);
    struct bpf_prog_info *info = &program->info;
    info->nr_jited_ksyms = info->nr_jited_func_lens = MOST_FUNCTIONS;
    info->nr_prog_tags = info->nr_func_info = MOST_FUNCTIONS;
    info->func_info_rec_size = sizeof *program->functions;
    info->jited_ksyms = (uintptr_t)program->addresses;
    info->jited_func_lens = (uintptr_t)program->sizes;
    info->prog_tags = (uintptr_t)program->tags;
    info->func_info = (uintptr_t)program->functions;
    return read_info(BPF_PROG_GET_FD_BY_ID, id, info, sizeof *info);
}

/* As /proc/kallsyms has it: "bpf_prog_", a hash of the code, and the name if there is one. */
static void add_symbol_name(const struct program *program, size_t index, struct bytes btf,
                            struct text *out)
{
    const struct bpf_prog_info *info = &program->info;
    struct bytes name = name_of_function(btf, program->functions[index].type_id);
    if (!name.size)
        name = bytes_of_string(index ? "F" : info->name);
    text_add_string(out, "bpf_prog_");
    us_text_add_hex_bytes(out,
                          (struct bytes){index ? program->tags[index] : info->tag, BPF_TAG_SIZE});
    if (name.size) {
        text_add_char(out, '_');
        text_add(out, name.data, MIN(name.size, LONGEST_FUNCTION_NAME));
    }
}

static void add_program(const struct counters *counters, const struct program *program,
                        struct bytes btf, struct text *out)
{
    for (size_t i = 0; i < MOST_FUNCTIONS && program->addresses[i] && program->sizes[i]; i++) {
        size_t start = begin_record(out, RECORD_KSYMBOL, 0);
        text_add_u64(out, program->addresses[i]);
        text_add_u32(out, program->sizes[i]);
        text_add_u32(out, PERF_RECORD_KSYMBOL_TYPE_BPF); /* And 16 bits of flags. */
        add_symbol_name(program, i, btf, out);
        text_add_zeros(out, sizeof(uint64_t) - (out->size - start) % sizeof(uint64_t));
        us_end_made_up_record(counters, start, out);
    }
}

void us_add_kernel_programs(const struct counters *counters, struct text *out)
{
    struct program program;
    struct text btf = {0};
    union bpf_attr arguments;
    for (uint32_t id = 0, btf_id = 0;;) {
        cleared(&arguments)->start_id = id;
        if (call_bpf(BPF_PROG_GET_NEXT_ID, &arguments) != 0)
            break;
        id = arguments.next_id;
        if (!read_program(id, &program))
            continue;
        if (program.info.btf_id != btf_id)
            read_btf(btf_id = program.info.btf_id, &btf);
        add_program(counters, &program, text_bytes(&btf), out);
    }
    out->failed |= btf.failed;
    us_text_free(&btf);
}
