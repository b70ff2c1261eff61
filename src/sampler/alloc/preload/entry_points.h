/*
 * The functions of allocators that are hooked, other than malloc() and free(). The file that
 * includes this defines a macro for each kind. A row gives a family, a name and how many arguments
 * it has, which are called a, b and c. Then:
 *
 *   ALLOCATES: the size, and the alignment or 0.     RESIZES: the new size of block a.
 *   STORES: the same, for a block that goes to *a.   FREES: nothing; the block is a.
 */

ALLOCATES(LIBC, calloc, 2, product(a, b), 0)
ALLOCATES(LIBC, aligned_alloc, 2, b, a)
ALLOCATES(LIBC, memalign, 2, b, a)
ALLOCATES(LIBC, valloc, 1, a, PAGE)
ALLOCATES(LIBC, pvalloc, 1, a, PAGE)
STORES(LIBC, posix_memalign, 3, c, b)
RESIZES(LIBC, realloc, 2, b)
RESIZES(LIBC, reallocarray, 3, product(b, c))
FREES(LIBC, free_sized, 2)
FREES(LIBC, free_aligned_sized, 3)

/* In a mangled name, size_t is m or j. */
#if __SIZEOF_SIZE_T__ == 8
#define OPERATOR_WITH_SIZE(kind, start, end, ...) kind(CXX, start##m##end, __VA_ARGS__)
#else
#define OPERATOR_WITH_SIZE(kind, start, end, ...) kind(CXX, start##j##end, __VA_ARGS__)
#endif
#define OPERATORS(new, delete)                                                 \
    OPERATOR_WITH_SIZE(ALLOCATES, new, , 1, a, 0)                              \
    OPERATOR_WITH_SIZE(ALLOCATES, new, RKSt9nothrow_t, 2, a, 0)                \
    OPERATOR_WITH_SIZE(ALLOCATES, new, St11align_val_t, 2, a, b)               \
    OPERATOR_WITH_SIZE(ALLOCATES, new, St11align_val_tRKSt9nothrow_t, 3, a, b) \
    FREES(CXX, delete, 1)                                                      \
    FREES(CXX, delete##RKSt9nothrow_t, 2)                                      \
    FREES(CXX, delete##St11align_val_t, 2)                                     \
    FREES(CXX, delete##St11align_val_tRKSt9nothrow_t, 3)                       \
    OPERATOR_WITH_SIZE(FREES, delete, , 2)                                     \
    OPERATOR_WITH_SIZE(FREES, delete, St11align_val_t, 3)
OPERATORS(_Znw, _ZdlPv)
OPERATORS(_Zna, _ZdaPv)
#undef OPERATORS
#undef OPERATOR_WITH_SIZE

ALLOCATES(JEMALLOC, mallocx, 2, a, (size_t)1 << b % (8 * sizeof b))
RESIZES(JEMALLOC, rallocx, 3, b)
FREES(JEMALLOC, dallocx, 2)
FREES(JEMALLOC, sdallocx, 3)

ALLOCATES(TCMALLOC, tc_malloc, 1, a, 0)
ALLOCATES(TCMALLOC, tc_malloc_skip_new_handler, 1, a, 0)
ALLOCATES(TCMALLOC, tc_calloc, 2, product(a, b), 0)
ALLOCATES(TCMALLOC, tc_memalign, 2, b, a)
ALLOCATES(TCMALLOC, tc_valloc, 1, a, PAGE)
ALLOCATES(TCMALLOC, tc_pvalloc, 1, a, PAGE)
ALLOCATES(TCMALLOC, tc_new, 1, a, 0)
ALLOCATES(TCMALLOC, tc_new_nothrow, 2, a, 0)
ALLOCATES(TCMALLOC, tc_newarray, 1, a, 0)
ALLOCATES(TCMALLOC, tc_newarray_nothrow, 2, a, 0)
STORES(TCMALLOC, tc_posix_memalign, 3, c, b)
RESIZES(TCMALLOC, tc_realloc, 2, b)
FREES(TCMALLOC, tc_free, 1)
FREES(TCMALLOC, tc_free_sized, 2)
FREES(TCMALLOC, tc_cfree, 1)
FREES(TCMALLOC, tc_delete, 1)
FREES(TCMALLOC, tc_delete_sized, 2)
FREES(TCMALLOC, tc_delete_nothrow, 2)
FREES(TCMALLOC, tc_deletearray, 1)
FREES(TCMALLOC, tc_deletearray_sized, 2)
FREES(TCMALLOC, tc_deletearray_nothrow, 2)

ALLOCATES(MIMALLOC, mi_malloc, 1, a, 0)
ALLOCATES(MIMALLOC, mi_zalloc, 1, a, 0)
ALLOCATES(MIMALLOC, mi_malloc_small, 1, a, 0)
ALLOCATES(MIMALLOC, mi_zalloc_small, 1, a, 0)
ALLOCATES(MIMALLOC, mi_calloc, 2, product(a, b), 0)
ALLOCATES(MIMALLOC, mi_mallocn, 2, product(a, b), 0)
ALLOCATES(MIMALLOC, mi_malloc_aligned, 2, a, b)
ALLOCATES(MIMALLOC, mi_zalloc_aligned, 2, a, b)
ALLOCATES(MIMALLOC, mi_calloc_aligned, 3, product(a, b), c)
ALLOCATES(MIMALLOC, mi_aligned_alloc, 2, b, a)
ALLOCATES(MIMALLOC, mi_memalign, 2, b, a)
ALLOCATES(MIMALLOC, mi_new, 1, a, 0)
ALLOCATES(MIMALLOC, mi_new_n, 2, product(a, b), 0)
ALLOCATES(MIMALLOC, mi_new_nothrow, 1, a, 0)
ALLOCATES(MIMALLOC, mi_new_aligned, 2, a, b)
ALLOCATES(MIMALLOC, mi_new_aligned_nothrow, 2, a, b)
STORES(MIMALLOC, mi_posix_memalign, 3, c, b)
RESIZES(MIMALLOC, mi_realloc, 2, b)
RESIZES(MIMALLOC, mi_reallocn, 3, product(b, c))
RESIZES(MIMALLOC, mi_rezalloc, 2, b)
RESIZES(MIMALLOC, mi_recalloc, 3, product(b, c))
RESIZES(MIMALLOC, mi_realloc_aligned, 3, b)
FREES(MIMALLOC, mi_free, 1)
FREES(MIMALLOC, mi_free_size, 2)
FREES(MIMALLOC, mi_free_aligned, 2)
FREES(MIMALLOC, mi_free_size_aligned, 3)

#undef ALLOCATES
#undef STORES
#undef RESIZES
#undef FREES
