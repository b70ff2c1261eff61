#include "runtimes/hotspot/steps.h"

#include "runtimes/hotspot/methods.h"
#include "runtimes/hotspot/sites.h"
#include "unwind/careful_step.h"

enum {
    COMPILED_FRAME_ALIGNMENT = 16,
};

/* The step from one frame. */
struct jvm_step {
    struct jvm *jvm;
    unspool_walker *walker;
    const struct site *site;
    uint64_t fp;       /* The frame's own, which a helper's hides. */
    bool lacks_memory; /* A slot lay beyond the copy of the stack. */
};

static bool is_in_code_cache(const struct jvm *jvm, uint64_t address)
{
    return jvm->code_start <= address && address < jvm->code_end;
}

static bool read_slot(struct jvm_step *step, uint64_t address, uint64_t *value)
{
    uint64_t sp = step->walker->at.sp;
    if (address < sp)
        return false;
    if (read_word(step->walker, address, value))
        return true;
    step->lacks_memory = true;
    return false;
}

static bool read_register(const struct jvm_step *step, unsigned number, uint64_t *value)
{
    if (number == RSP || number == RBP) {
        *value = number == RSP ? step->walker->at.sp : step->fp;
        return *value != UNKNOWN_FP;
    }
    const unspool_registers *registers = us_all_registers(step->walker);
    if (number >= ROW_REGISTERS || !register_is_known(registers, number))
        return false;
    *value = registers->value[number];
    return true;
}

static bool evaluate(struct jvm_step *step, struct value value, uint64_t *result)
{
    struct value saved = step->site->exit.saved_sp;
    if (value.base == BASE_SAVED_SP ? !read_register(step, saved.base, result) ||
                                          !read_slot(step, *result + (uint64_t)saved.offset, result)
                                    : !read_register(step, value.base, result))
        return false;
    *result += (uint64_t)value.offset;
    return !value.is_loaded || read_slot(step, *result, result);
}

/* ---- Naming ---- */

static void show(const struct jvm_step *step, struct scope scope, bool is_inlined,
                 bool may_be_stale)
{
    struct runtime_stack *stack = step->jvm->stack;
    size_t index = step->walker->at.depth;
    may_be_stale |= scope.may_be_stale;
    add_language_frame(stack, (struct language_frame){scope.function, scope.file, scope.line,
                                                      (uint32_t)index, is_inlined, may_be_stale});
    if (!is_inlined)
        us_set_native_role(stack, index, NATIVE_REPLACED);
}

static void show_unknown_method(const struct jvm_step *step)
{
    show(step, (struct scope){.function = "[unknown Java method]"}, false, true);
}

static void show_site(const struct jvm_step *step, const struct site *site)
{
    struct jvm *jvm = step->jvm;
    bool may_be_stale = site->is_provisional || !us_jvm_was_blob_there(jvm, site->blob);
    if (!site->scope_count)
        show_unknown_method(step);
    for (size_t i = 0; i < site->scope_count; i++)
        show(step, site->scopes[i], i + 1 < site->scope_count, may_be_stale);
    if (site->is_estimate && !jvm->has_warned_of_debug_info) {
        jvm->has_warned_of_debug_info = true;
        us_warn(&jvm->warner,
                "in the innermost compiled Java method, lines and inlined methods are estimated "
                "from the nearest safepoints. For exact ones, start java with "
                "-XX:+UnlockDiagnosticVMOptions -XX:+DebugNonSafepoints");
    }
}

/* A frame that awaits deoptimization returns to a handler, and keeps its true pc in a slot. */
static void show_deoptimized(struct jvm_step *step)
{
    const struct blob *blob = step->site->blob;
    const struct site *original = NULL;
    uint64_t pc;
    if (read_slot(step, step->walker->at.sp + (uint64_t)blob->original_pc_slot, &pc) &&
        pc - blob->code_start < blob->code.size)
        original = us_jvm_site(step->jvm, pc, UNSPOOL_ADDRESS_RETURN);
    show_site(step, original && original->blob == blob ? original : step->site);
}

/* The interpreter keeps its place in r13, and saves it in the frame before most calls. */
static bool find_bci(struct jvm_step *step, const struct method *method, uint64_t *bci)
{
    uint64_t place;
    *bci = 0;
    /* Until the frame is whole, the method is at its start. */
    if (!method->bytecode_size || step->site->phase == INTERPRETER_ENTERING ||
        step->walker->at.sp > step->fp + (uint64_t)SLOT_BYTECODE)
        return true;
    if (!read_slot(step, step->fp + (uint64_t)SLOT_BYTECODE, &place) ||
        (*bci = place - method->bytecode) >= method->bytecode_size)
        return false;
    if (read_register(step, R13, &place) && place - method->bytecode < method->bytecode_size)
        *bci = place - method->bytecode;
    return true;
}

static void show_interpreted(struct jvm_step *step)
{
    struct jvm *jvm = step->jvm;
    uint64_t address, bci, method_slot = step->fp + (uint64_t)SLOT_METHOD;
    bool is_in_register =
        step->site->phase == INTERPRETER_ENTERING || method_slot < step->walker->at.sp;
    if (!(is_in_register ? read_register(step, RBX, &address)
                         : read_slot(step, method_slot, &address)))
        return;
    bool may_be_stale;
    const struct method *method = us_jvm_method(jvm, address, &may_be_stale);
    if (!method || !find_bci(step, method, &bci)) {
        show_unknown_method(step);
        return;
    }
    struct scope scope = {method->name, method->file, us_jvm_line(jvm, method, (uint32_t)bci),
                          may_be_stale};
    show(step, scope, false, false);
}

/* ---- Stepping ---- */

static bool is_java_frame(const struct site *site)
{
    return site->blob->kind == BLOB_COMPILED || site->blob->kind == BLOB_INTERPRETER;
}

/* Whether the JVM would have called `callee` from there. */
static bool may_call(const struct site *caller, const struct site *callee)
{
    /* The frames that take the place of a deoptimized one are empty at first. */
    if (callee->blob->kind == BLOB_DEOPTIMIZER && caller->blob->kind != BLOB_COMPILED)
        return false;
    if (caller->blob->kind == BLOB_INTERPRETER)
        return true;
    if (caller->has_debug_point || caller->is_deopt_handler)
        return true;
    return caller->follows_call && !(caller->blob->kind == BLOB_COMPILED && is_java_frame(callee));
}

static bool is_found_by_frame_pointer(const struct jvm *jvm, const struct site *site, uint64_t pc)
{
    return pc == jvm->call_stub_return ||
           (site->blob->kind == BLOB_INTERPRETER && site->phase == INTERPRETER_IN_FRAME);
}

static unspool_end step_to_caller(struct jvm_step *step)
{
    struct jvm *jvm = step->jvm;
    unspool_walker *walker = step->walker;
    const struct site *site = step->site;
    struct frame_exit exit = site->exit;
    /* An interpreted frame's first slot is filled just after its frame pointer is set. */
    if (site->blob->kind == BLOB_INTERPRETER && site->phase == INTERPRETER_IN_FRAME &&
        walker->at.sp == step->fp)
        exit.sp = initial(R13);
    uint64_t pc, sp, fp;
    if (!evaluate(step, exit.pc, &pc))
        return step->lacks_memory ? memory_ran_out(walker) : UNSPOOL_END_NO_RULE;
    bool has_sp = evaluate(step, exit.sp, &sp);
    if (!evaluate(step, exit.fp, &fp))
        fp = UNKNOWN_FP;

    if (!is_in_code_cache(jvm, pc)) {
        if (!has_sp || is_java_frame(site) || is_nmethod(site->blob))
            return UNSPOOL_END_NO_RULE;
        /* With this method, the walker checks that a call precedes the address. */
        unspool_end end =
            us_move_to(walker, caller_of(walker, pc, sp, fp, UNSPOOL_METHOD_INSTRUCTIONS));
        if (!end)
            walker->at.method = UNSPOOL_METHOD_CALLBACK;
        return end;
    }
    const struct site *caller = us_jvm_site(jvm, pc, UNSPOOL_ADDRESS_RETURN);
    if (caller && caller->blob->kind == BLOB_CONTINUATION && !caller->follows_call)
        return UNSPOOL_END_OTHER_STACK;
    if (!caller || !may_call(caller, site))
        return UNSPOOL_END_NO_RULE;
    if (is_found_by_frame_pointer(jvm, caller, pc)) {
        if (fp == UNKNOWN_FP || fp % JVM_WORD || fp < walker->at.sp)
            return UNSPOOL_END_NO_RULE;
        /* An adapter may not have kept such a caller's sp, of which a lower bound will do. */
        if (!has_sp || sp <= walker->at.sp || sp > fp + (uint64_t)SLOT_BYTECODE)
            sp = walker->at.sp + JVM_WORD;
    } else if (!has_sp || (caller->has_debug_point && sp % COMPILED_FRAME_ALIGNMENT)) {
        return UNSPOOL_END_NO_RULE;
    }
    return us_move_to(walker, caller_of(walker, pc, sp, fp, UNSPOOL_METHOD_CALLBACK));
}

bool us_jvm_step(void *context, unspool_walker *walker, unspool_end *end)
{
    struct jvm *jvm = context;
    if (!is_in_code_cache(jvm, walker->at.pc))
        return false;
    struct jvm_step step = {jvm, walker, us_jvm_site(jvm, walker->at.pc, walker->at.kind),
                            .fp = walker->at.fp};
    const struct site *site = step.site;
    *end = UNSPOOL_END_NO_RULE;
    if (!site)
        return true;
    bool is_interpreter = site->blob->kind == BLOB_INTERPRETER;
    if (is_interpreter && site->phase == INTERPRETER_IN_HELPER &&
        !read_slot(&step, step.fp, &step.fp))
        return true;

    if (is_interpreter && site->phase != INTERPRETER_FRAMELESS)
        show_interpreted(&step);
    else if (site->is_deopt_handler)
        show_deoptimized(&step);
    else
        show_site(&step, site);
    uint64_t r13 = 0;
    bool has_r13 = site->exit.keeps_r13 && evaluate(&step, site->exit.r13, &r13);
    if ((*end = step_to_caller(&step)))
        return true;
    unspool_registers *registers = spare_registers(walker);
    forget_other_registers(walker); /* This fills in the spare ones. */
    if (has_r13)
        register_set(registers, R13, r13);
    return true;
}
