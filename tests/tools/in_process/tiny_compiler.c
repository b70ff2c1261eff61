#include "tiny_compiler.h"

#include <string.h>

enum {
    RIP = UNSPOOL_X86_64_RIP,
};

struct emitter {
    struct compiled *out;
    unspool_code_rule rule; /* Of the next instruction. */
};

static void emit(struct emitter *emitter, const char *opcode, size_t size, int64_t operand,
                 size_t operand_size)
{
    struct compiled *out = emitter->out;
    memcpy(out->code + out->size, opcode, size);
    memcpy(out->code + out->size + size, &operand, operand_size);
    for (size += operand_size; size--;)
        out->rules[out->size++] = emitter->rule;
}

#define EMIT(opcode, operand, size) emit(emitter, opcode, sizeof(opcode) - 1, operand, size)

static const struct {
    const char *push, *pop;
    unsigned number;
} saved[] = {{"\x55", "\x5d", 6},
             {"\x41\x54", "\x41\x5c", 12},
             {"\x41\x55", "\x41\x5d", 13},
             {"\x41\x56", "\x41\x5e", 14}};

static int32_t frame_size(const struct source *source)
{
    return source->local_size + (source->push_count % 2 ? 16 : 8);
}

static void emit_prologue(struct emitter *emitter, const struct source *source)
{
    for (unsigned i = 0; i < source->push_count; i++) {
        emit(emitter, saved[i].push, strlen(saved[i].push), 0, 0);
        emitter->rule.cfa_offset += 8;
        emitter->rule.saved[saved[i].number] = -emitter->rule.cfa_offset;
        if (i == 0 && source->style == STYLE_FRAME_POINTER)
            EMIT("\x48\x89\xe5", 0, 0); /* mov rbp, rsp */
        else if (i == 0)
            EMIT("\xbd", 12345, 4); /* mov ebp, ... */
    }
    EMIT("\x48\x81\xec", frame_size(source), 4);
    emitter->rule.cfa_offset += frame_size(source);
}

static void emit_epilogue(struct emitter *emitter, const struct source *source)
{
    unspool_code_rule body = emitter->rule;
    EMIT("\x48\x81\xc4", frame_size(source), 4);
    emitter->rule.cfa_offset -= frame_size(source);
    for (unsigned i = source->push_count; i--;) {
        emit(emitter, saved[i].pop, strlen(saved[i].pop), 0, 0);
        emitter->rule.cfa_offset -= 8;
        emitter->rule.saved[saved[i].number] = 0;
    }
    EMIT("\xc3", 0, 0);
    emitter->rule = body;
}

static void emit_call(struct emitter *emitter, compiled_fn *callee)
{
    if (!callee)
        return;
    EMIT("\x48\x8b\x3c\x24", 0, 0); /* mov rdi, [rsp] */
    EMIT("\x48\xd1\xef", 0, 0);     /* shr rdi, 1 */
    EMIT("\x48\xb8", (intptr_t)callee, 8);
    EMIT("\xff\xd0", 0, 0);
}

static void add_bytes(struct compiled *out, const void *data, size_t size)
{
    memcpy(out->eh_frame + out->eh_frame_size, data, size);
    out->eh_frame_size += size;
}

static void write_eh_frame(struct compiled *out)
{
    /* "zR", pc-relative pointers, cfa=rsp+8 and ra=[cfa-8] */
    static const uint8_t cie[24] = {20, 0, 0,    0,   0, 0,    0,    0, 1, 'z',        'R',
                                    0,  1, 0x78, RIP, 1, 0x1b, 0x0c, 7, 8, 0x80 | RIP, 1};
    add_bytes(out, cie, sizeof cie);
    int32_t head[] = {0, sizeof cie + 4, -(int32_t)((out->size + 7) / 8 * 8 + sizeof cie + 8),
                      (int32_t)out->size, 0};
    add_bytes(out, head, sizeof head - 3);
    for (size_t at = 1, last = 0; at < out->size; at++) {
        const unspool_code_rule *rule = &out->rules[at];
        if (memcmp(rule, rule - 1, sizeof *rule) == 0)
            continue;
        add_bytes(out,
                  (uint8_t[]){0x02, (uint8_t)(at - last), 0x0e, (uint8_t)(rule->cfa_offset | 0x80),
                              (uint8_t)(rule->cfa_offset >> 7)},
                  5);
        for (unsigned number = 0; number < RIP; number++) {
            if (rule->saved[number] != rule[-1].saved[number])
                add_bytes(out,
                          (uint8_t[]){(uint8_t)((rule->saved[number] ? 0x80 : 0xc0) | number),
                                      (uint8_t)(rule->saved[number] / -8)},
                          2);
        }
        last = at;
    }
    uint32_t length = (uint32_t)(out->eh_frame_size - sizeof cie - 4);
    memcpy(out->eh_frame + sizeof cie, &length, sizeof length);
}

void compile(const struct source *source, struct compiled *out)
{
    struct emitter *emitter = &(struct emitter){out, {UNSPOOL_X86_64_RSP, 8, .saved[RIP] = -8}};
    out->size = out->eh_frame_size = 0;
    emit_prologue(emitter, source);
    EMIT("\x48\x89\x3c\x24", 0, 0); /* mov [rsp], rdi */
    out->loop_offset = out->size;
    EMIT("\xb9", source->loop_count, 4);
    EMIT("\xff\xc9", 0, 0); /* dec ecx */
    EMIT("\x75\xfc", 0, 0);
    out->call_offset = out->size;
    emit_call(emitter, source->callees[0]);
    EMIT("\xf6\x04\x24\x01", 0, 0); /* test byte [rsp], 1 */
    EMIT("\x74", 0, 1);
    size_t skipped = out->size;
    emit_epilogue(emitter, source);
    out->code[skipped - 1] = (uint8_t)(out->size - skipped);
    emit_call(emitter, source->callees[1]);
    emit_epilogue(emitter, source);
    write_eh_frame(out);
}
