// The parts of macOS that keep to no convention, each shaped like the real one.

.macro function name
    .p2align 2
\name:
.endm

.macro address register, name
    adrp \register, \name@PAGE
    add \register, \register, \name@PAGEOFF
.endm

.macro describe_frame
    .cfi_def_cfa w29, 16
    .cfi_offset w30, -8
    .cfi_offset w29, -16
.endm

.macro make_frame
    .cfi_startproc
    stp x29, x30, [sp, #-16]!
    mov x29, sp
    describe_frame
.endm

    .text
    .globl _system
function _system
    make_frame
    sub sp, sp, #32
    // In dyld's place, it binds the one entry of the GOT.
    address x8, section$start$__DATA_CONST$__got
    address x9, dyld_stub_binder
    str x9, [x8]
    bl _entry
    bl _first_import
    bl _second_import
    bl _mach_msg
    bl _probes_its_stack
    bl _leaves_from_each_case
    bl _calls_its_neighbour
    mov x0, #0
    mov sp, x29
    ldp x29, x30, [sp], #16
    ret
    .cfi_endproc

// It makes no frame, so by frame pointers its caller would go missing.
function _mach_msg_trap
    mov x16, #-31
    nop // In place of the system call.
    ret

function _mach_msg
    make_frame
    bl _mach_msg_trap
    bl _read
    ldp x29, x30, [sp], #16
    ret
    .cfi_endproc

// A BSD system call makes a frame only when it has failed.
function _read
    mov x16, #3
    cmp x16, x16
    b.cc 1f
    pacibsp
    stp x29, x30, [sp, #-16]!
    mov x29, sp
    bl _mach_msg_trap
    mov sp, x29
    ldp x29, x30, [sp], #16
    retab
1:  ret

// Apple's compiler calls the probe through a register, in the middle of the prologue.
function _probes_its_stack
    .cfi_startproc
    stp x28, x27, [sp, #-32]!
    stp x29, x30, [sp, #16]
    add x29, sp, #16
    describe_frame
    .cfi_offset w27, -24
    .cfi_offset w28, -32
    mov w9, #8192
    address x16, ___chkstk_darwin
    blr x16
    sub sp, sp, #2, lsl #12
    bl _mach_msg
    add sp, sp, #2, lsl #12
    ldp x29, x30, [sp, #16]
    ldp x28, x27, [sp], #32
    ret
    .cfi_endproc

function ___chkstk_darwin
    stp x10, x11, [sp, #-16]!
    add x10, sp, #16
1:  sub x10, x10, #1, lsl #12
    ldr x11, [x10]
    subs x9, x9, #1, lsl #12
    b.hi 1b
    ldp x10, x11, [sp], #16
    ret

// With no table. The first jump is a switch, and the others are tail calls.
function _leaves_from_each_case
    sub sp, sp, #48
    stp x29, x30, [sp, #32]
    add x29, sp, #32
    address x3, _mach_msg
    adr x8, 1f
    add x8, x8, xzr, lsl #2
    br x8
1:  .irp exit, "br x3", "br x3", ret
    ldp x29, x30, [sp, #32]
    add sp, sp, #48
    \exit
    .endr

// With no table. What lies between a call and a callee this near is often mere padding.
function _calls_its_neighbour
    str x30, [sp, #-16]!
    bl _neighbour
    bl _neighbour
    ldr x30, [sp], #16
    ret

function _neighbour
    ret

// __stub_helper has pushed two words, which it drops before it goes on to the function.
function dyld_stub_binder
    stp x29, x30, [sp, #-16]!
    mov x29, sp
    sub sp, sp, #80
    bl _mach_msg
    address x16, _mach_msg
    mov sp, x29
    ldp x29, x30, [sp], #16
    add sp, sp, #16
    br x16

function __sigtramp
    .cfi_startproc
    pacibsp
    stp x20, x19, [sp, #-32]!
    stp x29, x30, [sp, #16]
    add x29, sp, #16
    describe_frame
    .cfi_offset w19, -24
    .cfi_offset w20, -32
    mov x19, x4
    blr x0
    mov x0, x19
    bl ___sigreturn
    brk #1
    .cfi_endproc

function _handle_signal
    b _mach_msg_trap

function ___sigreturn
    mov x16, #184
    svc #0x80
    ret

    .subsections_via_symbols
