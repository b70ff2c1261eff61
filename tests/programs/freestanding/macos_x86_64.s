# The parts of macOS that keep to no convention, each shaped like the real one.

    .intel_syntax noprefix

.macro make_frame
    .cfi_startproc
    push rbp
    .cfi_def_cfa_offset 16
    .cfi_offset rbp, -16
    mov rbp, rsp
    .cfi_def_cfa_register rbp
.endm

    .text
    .globl _system
_system:
    make_frame
    sub rsp, 32
    # In dyld's place, it binds the one entry of the GOT.
    lea rax, [rip + dyld_stub_binder]
    mov [rip + "section$start$__DATA_CONST$__got"], rax
    call _entry
    call _first_import
    call _second_import
    call _mach_msg
    call _probes_its_stack
    xor eax, eax
    leave
    ret
    .cfi_endproc

# It makes no frame, so by frame pointers its caller would go missing.
_mach_msg_trap:
    mov r10, rcx
    mov eax, 0x100001f
    nop # In place of the system call.
    ret

_mach_msg:
    make_frame
    call _mach_msg_trap
    call _read
    pop rbp
    ret
    .cfi_endproc

# A BSD system call that has failed jumps on to where errno is set.
_read:
    mov eax, 0x2000003
    stc
    jae 1f
    mov rdi, rax
    jmp _mach_msg_trap
1:  ret

_probes_its_stack:
    make_frame
    push rbx
    .cfi_offset rbx, -24
    mov eax, 8200
    call ____chkstk_darwin
    sub rsp, rax
    call _mach_msg
    add rsp, 8200
    pop rbx
    pop rbp
    ret
    .cfi_endproc

____chkstk_darwin:
    push rcx
    push rax
    lea rcx, [rsp + 24]
1:  sub rcx, 4096
    test [rcx], rcx
    sub rax, 4096
    ja 1b
    pop rax
    pop rcx
    ret

# __stub_helper has pushed two words, which it drops before it goes on to the function.
dyld_stub_binder:
    push rbp
    mov rbp, rsp
    sub rsp, 200
    and rsp, -64
    call _mach_msg
    lea r11, [rip + _mach_msg]
    mov rsp, rbp
    pop rbp
    add rsp, 16
    jmp r11

__sigtramp:
    push rbp
    mov rbp, rsp
    mov rax, rdi
    mov rbx, r8
    call rax
    mov rdi, rbx
    call ___sigreturn
    ud2

# It loses the ucontext that the kernel passed, and for a while the trampoline's copy too.
_handle_signal:
    push rbx
    xor ebx, ebx
    xor r8d, r8d
    call _mach_msg_trap
    pop rbx
    ret

___sigreturn:
    mov eax, 0x20000b8
    syscall
    ret

    .subsections_via_symbols
