#include "sampler/alloc/programs.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "object/elf/elf.h"
#include "sampler/alloc/foreign.h"

enum {
    MOST_NESTED_SCRIPTS = 4, /* As the kernel allows. */
    PT_INTERP = 3,
    DT_SONAME = 14,
};

static bool gains_privileges(const char *path, const struct stat *file)
{
    struct statvfs mount;
    if (prctl(PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0) > 0 ||
        (statvfs(path, &mount) == 0 && (mount.f_flag & ST_NOSUID)))
        return false;
    return ((file->st_mode & S_ISUID) && file->st_uid != getuid()) ||
           ((file->st_mode & S_ISGID) && (file->st_mode & S_IXGRP) && file->st_gid != getgid()) ||
           (getuid() != 0 && getxattr(path, "security.capability", NULL, 0) > 0);
}

static bool is_not_interpreter(__attribute__((unused)) void *context,
                               const struct program_header *header)
{
    return header->type != PT_INTERP;
}

/* The loader has no interpreter either, but it can be run to load a program. */
static bool is_static(const struct object *program)
{
    return us_elf_visit_program_headers(program->image, is_not_interpreter, NULL) &&
           !us_elf_dynamic(program, DT_SONAME);
}

/* An allocator that defines malloc() itself is found later, when the program runs. */
static bool has_private_allocator(const struct object *program)
{
    static const char *const names[] = {"_rjem_malloc", "_rjem_mallocx", "je_malloc",
                                        "je_mallocx",   "mi_malloc",     "mi_malloc_aligned",
                                        "tc_malloc"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        if (us_elf_find_symbol(program, names[i]))
            return true;
    }
    return false;
}

static struct obstacle obstacle_in_binary(const struct object *program)
{
    if (us_object_section(program, ".go.buildinfo") || us_object_section(program, ".gopclntab"))
        return (struct obstacle){"it is a Go program, and Go's heap does not come from malloc; "
                                 "Go's own runtime/pprof profiles that",
                                 is_static(program)};
    if (is_static(program))
        return (struct obstacle){"it is linked statically, so no library can be preloaded", true};
    return (struct obstacle){has_private_allocator(program)
                                 ? "it has an allocator linked in, which cannot be hooked"
                                 : NULL,
                             false};
}

static struct bytes read_start(const char *path, uint8_t buffer[PROGRAM_START_SIZE])
{
    int file = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    ssize_t size = file < 0 ? 0 : read(file, buffer, PROGRAM_START_SIZE);
    if (file >= 0)
        close(file);
    return (struct bytes){buffer, (size_t)MAX(size, 0)};
}

static struct obstacle obstacle_in(const char *path, unsigned depth);

static struct obstacle obstacle_in_script(struct bytes start, unsigned depth)
{
    struct cursor lines = cursor_at(start, strlen("#!"));
    struct cursor line = cursor_over(cursor_until(&lines, '\n'));
    struct bytes word = cursor_word(&line);
    struct text interpreter = {0};
    text_add(&interpreter, word.data, word.size);
    struct obstacle obstacle = obstacle_in(us_text_string(&interpreter), depth + 1);
    us_text_free(&interpreter);
    return obstacle;
}

static struct obstacle obstacle_in(const char *path, unsigned depth)
{
    struct stat file;
    struct obstacle obstacle = {0};
    if (depth > MOST_NESTED_SCRIPTS || stat(path, &file) != 0 || !S_ISREG(file.st_mode))
        return obstacle;
    uint8_t buffer[PROGRAM_START_SIZE];
    struct bytes start = read_start(path, buffer);
    struct object *program = NULL;
    if (bytes_begin_with(start, "#!"))
        obstacle = obstacle_in_script(start, depth);
    else if (gains_privileges(path, &file))
        obstacle = (struct obstacle){
            "it is setuid or setgid, or has capabilities, so the loader preloads nothing", true};
    else if (is_for_other_processor(start))
        obstacle = (struct obstacle){"it is for another word size or processor than unspool", true};
    else if (is_for_other_c_library(start))
        obstacle = (struct obstacle){"it is for another C library than unspool", true};
    else if ((program = us_object_open(path, NULL, (struct warner){0}, NULL)) && is_elf(program))
        obstacle = obstacle_in_binary(program);
    us_object_close(program);
    return obstacle;
}

struct obstacle us_find_obstacle(const char *path)
{
    return obstacle_in(path, 0);
}

bool us_find_on_path(const char *name, struct text *path)
{
    const char *list = strchr(name, '/') ? "" : getenv("PATH");
    struct cursor folders = cursor_over(bytes_of_string(list ? list : "/bin:/usr/bin"));
    do {
        struct bytes folder = cursor_until(&folders, ':');
        struct stat file;
        path->size = 0;
        text_add(path, folder.data, folder.size);
        us_text_format(path, "%s%s", folder.size ? "/" : "", name);
        if (access(us_text_string(path), X_OK) == 0 && stat(us_text_string(path), &file) == 0 &&
            S_ISREG(file.st_mode))
            return true;
    } while (cursor_left(&folders));
    return false;
}
