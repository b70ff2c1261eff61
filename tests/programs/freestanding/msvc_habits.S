/* Frames as Microsoft's x86 compiler lays them out, and clang does not. The test adds frame data. */
.intel_syntax noprefix

.macro function name
    .def _\name; .scl 2; .type 32; .endef
    .globl _\name
_\name:
.endm

function entry
    push ebp
    mov ebp, esp
    call _framed_by_helpers
    call _large_frame
    call _realigned_by_ebx
    call _biased_frame
    call _leaves_arguments
    mov edx, 2
1:  call _table_in_code
    call _two_tables
    call _points_at_local
    dec edx
    jns 1b
    xor eax, eax
    pop ebp
    ret

function pops_two
    mov eax, [esp + 4]
    ret 8

function plain
    ret

function framed_by_helpers
    push 24
    call _make_frame
    push 1
    push 2
    call [to_pops_two]
    call _check_and_drop_frame
    ret

/* Its argument, the size of the locals, gives way to the saved ebp. */
function make_frame
    mov eax, [esp + 4]
    mov [esp + 4], ebp
    lea ebp, [esp + 4]
    sub esp, eax
    push esi
    push [ebp - 4]
    ret

function check_and_drop_frame
    call _plain
    pop ecx
    pop esi
    mov esp, ebp
    pop ebp
    push ecx
    ret

function large_frame
    mov eax, 8192
    call _grow_stack
    push esi
    push 1
    push 2
    call _pops_two
    pop esi
    add esp, 8192
    ret

function grow_stack
    neg eax
    lea eax, [esp + eax]
    mov ecx, [esp]
    mov [eax], ecx
    xchg eax, esp
    ret

function realigned_by_ebx
    push ebx
    mov ebx, esp
    and esp, -16
    push ebp
    mov ebp, esp
    sub esp, 32
    push 1
    push 2
    call [to_pops_two]
    mov esp, ebp
    pop ebp
    mov esp, ebx
    pop ebx
    ret

function biased_frame
    push ebp
    lea ebp, [esp - 120]
    sub esp, 200
    push 1
    push 2
    call [to_pops_two]
    add ebp, 120
    leave
    ret

/* One call's arguments wait under another's, and pops drop them late. */
function leaves_arguments
    push esi
    push 1
    call _plain
    push 2
    push 3
    push 4
    call _pops_two
    push eax
    call _plain
    pop ecx
    pop ecx
    pop ecx
    pop esi
    ret

/* Read as instructions, the table runs on into the cases. */
function table_in_code
    push edi
    push esi
    push 1
    push 2
    call [to_pops_two]
    jmp [4 * edx + cases]
cases:
    .long 1f, 2f, 3f
    .byte 0xb0
1:  pop esi
    pop edi
    ret
2:  push 1
    push 2
    call [to_pops_two]
    jmp 1b
3:  push 1
    call [to_plain]
    add esp, 4
    jmp 1b

/* Only one way has a frame, and its table follows the other's. */
function two_tables
    test edx, edx
    jnz 4f
    jmp [4 * edx + early_cases]
1:  ret
4:  push esi
    call _plain
    call _plain
    jmp [4 * edx + late_cases]
2:  nop
3:  pop esi
    ret
    .balign 4
early_cases:
    .long 1b, 1b, 1b
late_cases:
    .long 2b, 2b, 3b

/* Past a call that cannot be read, only one way leaves edi as a copy of esp. */
function points_at_local
    push edi
    mov edi, esp
    call [to_plain]
    test edx, edx
    jz 1f
    xor edi, edi
1:  pop edi
    ret

.data
to_pops_two: .long _pops_two
to_plain: .long _plain
