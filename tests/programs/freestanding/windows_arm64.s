// What MSVC and hand-written code put in arm64's function tables, and clang does not.

.macro function name
    .text
    .globl \name
    .def \name; .scl 2; .type 32; .endef
\name:
.L\name:
.endm

// An instruction, and the directive that describes it.
.macro step instruction, directive
    \instruction
    .seh_\directive
.endm

.macro packed start, end, kind, link, integers, floats, homes, size
    .section .pdata, "dr"
    .rva \start
    .long \end - \start + (\kind | \floats << 13 | \integers << 16 | \homes << 20 | \link << 21 | \size << 19)
    .text
.endm

// It can be left only if x29 has been recovered.
function entry
    .seh_proc entry
    step "stp x29, x30, [sp, #-16]!", "save_fplr_x 16"
    step "mov x29, sp", set_fp
    .seh_endprologue
    sub sp, sp, #48
    .irp argument, 0, 1
    .irp callee, every_save, any_registers, with_fragments, homes, homes_late, pairs_with_lr, large_signed
    mov x0, #\argument
    bl \callee
    .endr
    .endr
    mov x0, #0
    .seh_startepilogue
    step "mov sp, x29", set_fp
    step "ldp x29, x30, [sp], #16", "save_fplr_x 16"
    .seh_endepilogue
    ret
    .seh_endproc

function leaf
    ret

function every_save
    .seh_proc every_save
    step pacibsp, pac_sign_lr
    step "stp x19, x20, [sp, #-48]!", "save_r19r20_x 48"
    step "stp x21, x22, [sp, #16]", save_next
    step "stp x23, x24, [sp, #32]", save_next
    step "str x25, [sp, #-16]!", "save_reg_x x25, 16"
    step "stp x26, x27, [sp, #-32]!", "save_regp_x x26, 32"
    step "stp x28, x29, [sp, #16]", "save_regp x28, 16"
    step "str d8, [sp, #-32]!", "save_freg_x d8, 32"
    step "str d9, [sp, #8]", "save_freg d9, 8"
    step "str x30, [sp, #16]", "save_reg x30, 16"
    step "stp d10, d11, [sp, #-32]!", "save_fregp_x d10, 32"
    step "stp d12, d13, [sp, #16]", "save_fregp d12, 16"
    step "mov x29, #0", nop
    step "sub sp, sp, #0x10000", "stackalloc 0x10000"
    .seh_endprologue
    bl leaf
    .irp leave, "b leaf", ret
    eor x0, x0, #1
    .ifnc "\leave", "ret"
    cbz x0, 1f
    .endif
    .seh_startepilogue
    step "add sp, sp, #0x10000", "stackalloc 0x10000"
    step "add sp, sp, #32", "stackalloc 32"
    step "ldr x30, [sp, #16]", "save_reg x30, 16"
    step "add sp, sp, #32", "stackalloc 32"
    step "ldp x28, x29, [sp, #16]", "save_regp x28, 16"
    step "add sp, sp, #96", "stackalloc 96"
    step autibsp, pac_sign_lr
    .seh_endepilogue
    \leave
1:
    .endr
    .seh_endproc

function any_registers
    .seh_proc any_registers
    step "stp q6, q7, [sp, #-64]!", "save_any_reg_px q6, 64"
    step "str x29, [sp, #40]", "save_any_reg x29, 40"
    step "str x0, [sp, #-32]!", "save_any_reg_x x0, 32"
    step "stp x21, x30, [sp, #16]", "save_lrpair x21, 16"
    .seh_endprologue
    mov x29, #0
    bl leaf
    .seh_startepilogue
    step "ldp x21, x30, [sp, #16]", "save_lrpair x21, 16"
    step "ldr x0, [sp], #32", "save_any_reg_x x0, 32"
    step "ldr x29, [sp, #40]", "save_any_reg x29, 40"
    step "ldp q6, q7, [sp], #64", "save_any_reg_px q6, 64"
    .seh_endepilogue
    ret
    .seh_endproc

// Its parts have: the prologue; nothing, packed; a further save; and the epilogue.
function with_fragments
    stp x29, x30, [sp, #-32]!
    mov x29, sp
    b .Lbare
.Lbare:
    bl leaf
    b .Lsaves_more
.Lbare_end:
.Lends:
    bl leaf
    ldp x29, x30, [sp], #32
    ret
.Lsaves_more:
    str x19, [sp, #16]
    bl leaf
    ldr x19, [sp, #16]
    b .Lends

function homes
    stp x19, x20, [sp, #-112]!
    stp d8, d9, [sp, #16]
    str d10, [sp, #32]
    .irp first, 0, 1, 2, 3
    stp x0, x1, [sp, #48 + 16 * \first]
    .endr
    stp x29, x30, [sp, #-16]!
    mov x29, sp
    bl leaf
    ldp x29, x30, [sp], #16
    ldr d10, [sp, #32]
    ldp d8, d9, [sp, #16]
    ldp x19, x20, [sp], #112
    ret

function homes_late
    stp x29, x30, [sp, #-80]!
    mov x29, sp
    stp x0, x1, [sp, #16]
    bl leaf
    ldp x29, x30, [sp], #80
    ret

function pairs_with_lr
    sub sp, sp, #16
    stp x19, x30, [sp]
    sub sp, sp, #32
    bl leaf
    add sp, sp, #32
    ldp x19, x30, [sp]
    add sp, sp, #16
    ret

function large_signed
    pacibsp
    stp x19, x20, [sp, #-32]!
    str x21, [sp, #16]
    sub sp, sp, #4080
    sub sp, sp, #64
    stp x29, x30, [sp]
    mov x29, sp
    bl leaf
    ldp x29, x30, [sp]
    add sp, sp, #64
    add sp, sp, #4080
    ldr x21, [sp, #16]
    ldp x19, x20, [sp], #32
    autibsp
    ret
.Llarge_signed_end:

// The addresses, and then the fields Flag, CR, RegI, RegF and H, and the size of the frame.
packed .Lbare, .Lbare_end, 2, 3, 0, 0, 0, 32
packed .Lhomes, .Lhomes_late, 1, 3, 2, 2, 1, 128
packed .Lhomes_late, .Lpairs_with_lr, 1, 3, 0, 0, 1, 80
packed .Lpairs_with_lr, .Llarge_signed, 1, 1, 1, 0, 0, 48
packed .Llarge_signed, .Llarge_signed_end, 1, 2, 3, 0, 0, 4176

// Nothing here can interrupt, so these are never run.
.irp state, pushframe, context, trap_frame, ec_context, clear_unwound_to_call
function after_\state
    .seh_proc after_\state
    .seh_\state
    step "sub sp, sp, #16", "stackalloc 16"
    .seh_endprologue
    brk #0
    .seh_endproc
.endr

    .section .xdata, "dr"
    .balign 4
.Lprologue_data:
    .long 3 | 1 << 27
    .byte 0xe1, 0x83, 0xe4, 0xe3
.Lends_data: // In the longer form of header.
    .long 3, 1 | 1 << 16, 1 | 2 << 22
    .byte 0xe5, 0xe1, 0x83, 0xe4
.Lsaves_more_data:
    .long 4 | 1 << 21 | 2 << 27
    .byte 0xd0, 0x02, 0xe5, 0xe1, 0x83, 0xe4, 0xe3, 0xe3

    .section .pdata, "dr"
    .rva with_fragments, .Lprologue_data, .Lends, .Lends_data, .Lsaves_more, .Lsaves_more_data
