# What MSVC, GCC and hand-written code put in x86-64's function tables, and clang does not.
    .intel_syntax noprefix

.macro function name
    .text
    .globl \name
    .def \name; .scl 2; .type 32; .endef
\name:
.endm

.macro save register
    push \register
    .seh_pushreg \register
.endm

.macro allocate size
    sub rsp, \size
    .seh_stackalloc \size
.endm

# A link in a chain of callers. Each can be left only if its frame register has been recovered.
.macro frame_in name, register, callee
function \name
    .seh_proc \name
    save \register
    allocate 32
    lea \register, [rsp + 16]
    .seh_setframe \register, 16
    .seh_endprologue
    sub rsp, 48
    call \callee
    lea rsp, [\register + 16]
    pop \register
    ret
    .seh_endproc
.endm

frame_in entry, rbx, in_rsi
frame_in in_rsi, rsi, in_r13
frame_in in_r13, r13, in_rbp
frame_in in_rbp, rbp, call_all

function call_all
    .seh_proc call_all
    allocate 40
    .seh_endprologue
    .irp argument, 0, 1
    .irp callee, near_saves, far_saves, nested, split, listed, with_cold_part, jumps_inside, jumps_to_start, jumps_out, plain_jump_out, probed
    mov ecx, \argument
    call \callee
    .endr
    .endr
    xor eax, eax
    add rsp, 40
    ret
    .seh_endproc

function leaf
    test ecx, ecx
    jz 1f
    ret 0
1:  rep ret

function near_saves
    .seh_proc near_saves
    mov [rsp + 8], rbx
    save rsi
    allocate 0x200
    .seh_savereg rbx, 0x210
    movups [rsp + 0x30], xmm6
    .seh_savexmm xmm6, 0x30
    .seh_endprologue
    xor ebx, ebx
    xor esi, esi
    call leaf
    lea r11, [rsp + 0x200]
    mov rbx, [r11 + 16]
    mov rsp, r11
    pop rsi
    ret
    .seh_endproc

function far_saves
    .seh_proc far_saves
    allocate 0x110008
    mov [rsp + 0x90000], r13
    .seh_savereg r13, 0x90000
    movups [rsp + 0x100000], xmm7
    .seh_savexmm xmm7, 0x100000
    .seh_endprologue
    xor r13d, r13d
    call leaf
    mov r13, [rsp + 0x90000]
    add rsp, 0x110008
    ret
    .seh_endproc

# LLVM's chains: the range lies within its parent's.
function nested
    .seh_proc nested
    allocate 40
    .seh_endprologue
    test ecx, ecx
    jz 1f
    .seh_startchained
    mov [rsp + 32], rbx
    .seh_savereg rbx, 32
    .seh_endprologue
    xor ebx, ebx
    call leaf
    mov rbx, [rsp + 32]
    .seh_endchained
1:  call leaf
    add rsp, 40
    ret
    .seh_endproc

# MSVC's chains: the ranges lie side by side, and jumps go from one to another.
function split
    push rsi
    sub rsp, 48
    xor esi, esi
    jmp .Lsplit_saves
.Lsplit_ends:
    add rsp, 48
    pop rsi
    ret
.Lsplit_saves:
    mov [rsp + 32], rbx
    xor ebx, ebx
.Lsplit_saves_more:
    mov [rsp + 40], rbp
    xor ebp, ebp
    call leaf
    mov rbp, [rsp + 40]
    mov rbx, [rsp + 32]
    jmp .Lsplit_ends
.Lsplit_end:

# Version 2 lists its epilogues. Only the list shows that the first jump is a tail call.
function listed
    push r13
    push rbx
    sub rsp, 40
    xor ebx, ebx
    xor r13d, r13d
    lea rax, [rip + leaf]
    test ecx, ecx
    jz 1f
    lea rsp, [rsp + 40]
.Llisted_epilogue:
    pop rbx
    pop r13
    jmp rax
1:  add rsp, 40
    pop rbx
    pop r13
    ret
.Llisted_end:
.Lpointer:
    .quad leaf

# GCC's cold parts have entries of their own, which are not chained.
function with_cold_part
    .seh_proc with_cold_part
    save rbx
    .seh_endprologue
    xor ebx, ebx
    jmp with_cold_part.cold
.Lwarm:
    pop rbx
    ret
    .seh_endproc

function with_cold_part.cold
    .seh_proc with_cold_part.cold
    .seh_pushreg rbx
    .seh_endprologue
    call leaf
    jmp .Lwarm
    .seh_endproc

# The byte before each jump is 0x58, which alone would be `pop rax`.
function jumps_inside
    .seh_proc jumps_inside
    push rax
    .seh_stackalloc 8
    .seh_endprologue
    lea rdx, [rsp - 0x58]
    mov rax, [rdx + 0x58]
    jmp 1f
1:  lea rcx, [rip + 2f]
    mov rax, [rdx + 0x58]
    jmp rcx
2:  pop rcx
    ret
    .seh_endproc

function jumps_to_start
    .seh_proc jumps_to_start
    save rbx
    .seh_endprologue
    mov ebx, ecx
    dec ecx
    js 1f
    pop rbx
    jmp jumps_to_start
1:  pop rbx
    jmp leaf
    .seh_endproc

function jumps_out
    .seh_proc jumps_out
    save rsi
    .seh_endprologue
    lea rax, [rip + near_saves]
    test ecx, ecx
    jz 1f
    pop rsi
    rex64 jmp rax
1:  pop rsi
    jmp [rip + .Lpointer]
    .seh_endproc

# As in the stubs that load a DLL late.
function plain_jump_out
    .seh_proc plain_jump_out
    allocate 0x48
    .seh_endprologue
    lea rax, [rip + leaf]
    add rsp, 0x48
    jmp rax
    .seh_endproc

function probed
    .seh_proc probed
    save rbp
    mov eax, 0x2000
    call probe
    sub rsp, rax
    .seh_stackalloc 0x2000
    .seh_endprologue
    xor ebp, ebp
    add rsp, 0x2000
    pop rbp
    ret
    .seh_endproc

# It has no entry, as MinGW's ___chkstk_ms has none, and yet it is no leaf.
function probe
    push rcx
    push rax
    lea rcx, [rsp + 24]
    sub rcx, rax
    or qword ptr [rcx], 0
    pop rax
    pop rcx
    ret

# Nothing here can interrupt, so this is never run.
function interrupted
    .seh_proc interrupted
    .seh_pushframe @code
    save rbx
    .seh_endprologue
    nop
    pop rbx
    add rsp, 8
    iretq
    .seh_endproc

    .section .xdata, "dr"
    .balign 4
.Lsplit_info:
    .byte 1, 5, 2, 0, 5, 0x52, 1, 0x60
.Lsplit_saves_info:
    .byte 0x21, 5, 2, 0, 5, 0x34, 4, 0
    .rva split, .Lsplit_ends, .Lsplit_info
.Lsplit_saves_more_info:
    .byte 0x21, 5, 2, 0, 5, 0x54, 5, 0
    .rva .Lsplit_saves, .Lsplit_saves_more, .Lsplit_saves_info
.Lsplit_entry:
    .rva split, .Lsplit_ends, .Lsplit_info
.Llisted_info:
    .byte 2, 7, 5, 0, 4, 0x16, .Llisted_end - .Llisted_epilogue, 6, 7, 0x42, 3, 0x30, 2, 0xd0, 0, 0

    .section .pdata, "dr"
    .rva split, .Lsplit_ends, .Lsplit_info
    .rva .Lsplit_ends, .Lsplit_saves, .Lsplit_entry + 1
    .rva .Lsplit_saves, .Lsplit_saves_more, .Lsplit_saves_info
    .rva .Lsplit_saves_more, .Lsplit_end, .Lsplit_saves_more_info
    .rva listed, .Llisted_end, .Llisted_info
