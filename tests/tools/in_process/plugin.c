/* Calls back, and tells where its own call returns to. */
__attribute__((visibility("default"))) int call_back(int (*function)(void *return_address));

int call_back(int (*function)(void *return_address))
{
    char frame[FRAME_SIZE];
    frame[0] = 1;
    __asm__ volatile("" : : "r"(frame) : "memory"); /* Or clang keeps only the byte in use. */
    return function(__builtin_return_address(0)) + frame[0];
}
