/* Which settings make node and .NET name their code, without changing what a program does. */
#include "jit_names.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

/* We ask node for a perf map: it buffers a jitdump, loses its end to Ctrl-C, and puts it in ".". */
#define ALL_CODE "--perf-basic-prof"
#define ONLY_FUNCTIONS "--perf-basic-prof-only-functions"
#define INTERPRETED_FRAMES "--interpreted-frames-native-stack"

/* 2 asks .NET for a jitdump alone. The 0 tells our setting from one that a user's script makes. */
#define DOTNET_VALUE "02"

enum {
    OLDEST_NODE_WITH_ALL_OPTIONS = 14,
    /* Only with these, and only for ONLY_FUNCTIONS, does V8 write no log in the working folder. */
    OLDEST_QUIET_NODE = 18,
    NEWEST_QUIET_NODE = 22,
    PROBE_MILLISECONDS = 5000,
    SNAPSHOT_FAILURE = 14, /* An exit status of node's. */
};

struct node {
    long version; /* The major one; 0 if it is unknown. */
    bool takes_map, takes_interpreted_frames;
};

/* ---- Which node would run ---- */

static bool is_node(const char *command)
{
    return strcmp(basename(command), "node") == 0 || strcmp(basename(command), "nodejs") == 0;
}

static bool is_program(const char *path)
{
    return kind_of_file(path) == S_IFREG && access(path, X_OK) == 0;
}

static bool find_program(const char *name, char path[PATH_MAX])
{
    if (strchr(name, '/'))
        return snprintf(path, PATH_MAX, "%s", name) < PATH_MAX && is_program(path);
    for (const char *folder = getenv("PATH"); folder && *folder; folder += *folder == ':') {
        int size = (int)strcspn(folder, ":");
        if (size && snprintf(path, PATH_MAX, "%.*s/%s", size, folder, name) < PATH_MAX &&
            is_program(path))
            return true;
        folder += size;
    }
    return false;
}

/* Most installations have node's headers, which saves running it. */
static long version_in_headers(const char *program)
{
    static const char definition[] = "#define NODE_MAJOR_VERSION ";
    char real[PATH_MAX], path[PATH_MAX + 64], line[200];
    if (!realpath(program, real) || !is_node(real))
        return 0;
    snprintf(path, sizeof path, "%.*s../include/node/node_version.h", (int)(basename(real) - real),
             real);
    FILE *header = fopen(path, "re");
    long version = 0;
    while (header && !version && fgets(line, sizeof line, header)) {
        if (strncmp(line, definition, strlen(definition)) == 0)
            version = strtol(line + strlen(definition), NULL, 10);
    }
    if (header)
        fclose(header);
    return version;
}

static _Noreturn void print_node_version(const char *program, const char *options, int output)
{
    int nothing = open("/dev/null", O_RDWR | O_CLOEXEC);
    if (dup2(output, STDOUT_FILENO) >= 0 && dup2(nothing, STDIN_FILENO) >= 0 &&
        dup2(nothing, STDERR_FILENO) >= 0 && setenv("NODE_OPTIONS", options, true) == 0)
        execl(program, program, "--version", (char *)NULL);
    _exit(EXIT_FAILED);
}

/* node checks its options before it prints its version. Gives 0 if it refuses them. */
static long version_with_options(const char *program, const char *options)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0)
        return 0;
    pid_t pid = fork();
    if (pid == 0)
        print_node_version(program, options, ends[1]);
    close(ends[1]);
    char answer[32] = "";
    if (pid > 0 && poll(&(struct pollfd){ends[0], POLLIN, 0}, 1, PROBE_MILLISECONDS) > 0)
        (void)!read(ends[0], answer, sizeof answer - 1);
    close(ends[0]);
    if (pid > 0 && kill(pid, SIGKILL) == 0)
        waitpid(pid, NULL, 0);
    return *answer == 'v' ? strtol(answer + 1, NULL, 10) : 0;
}

/* Whether it is a script or one of the usual ways to run one. */
static bool starts_others(const char *command)
{
    static const char *const launchers[] = {"sh", "bash", "dash", "zsh", "env", "make"};
    for (size_t i = 0; i < sizeof launchers / sizeof *launchers; i++) {
        if (strcmp(basename(command), launchers[i]) == 0)
            return true;
    }
    char path[PATH_MAX], start[3] = "";
    int file = find_program(command, path) ? open(path, O_RDONLY | O_CLOEXEC) : -1;
    if (file < 0)
        return false;
    (void)!read(file, start, sizeof start - 1);
    close(file);
    return strcmp(start, "#!") == 0;
}

/* The command if that is a node, or else the one that npm or a script would find. */
static struct node examine_node(const char *command)
{
    char program[PATH_MAX];
    if (!find_program(is_node(command) ? command : "node", program))
        return (struct node){0, true, true};
    long version = version_in_headers(program);
    /* A version manager's node may do much on its first run, so it needs a reason to be run. */
    bool may_be_run = version || is_node(command) || starts_others(command);
    if (version >= OLDEST_NODE_WITH_ALL_OPTIONS || !may_be_run ||
        (version = version_with_options(program, ALL_CODE " " INTERPRETED_FRAMES)))
        return (struct node){version, true, true};
    version = version_with_options(program, ALL_CODE);
    return (struct node){version, version != 0, false};
}

/* ---- The settings ---- */

static bool is_mentioned(const char *text, char **words)
{
    const char *options = getenv("NODE_OPTIONS");
    while (*words && !strstr(*words, text))
        words++;
    return *words || (options && strstr(options, text));
}

/* V8 refuses a snapshot or a file of bytecode that was made with other flags. */
static bool uses_saved_code(char **words)
{
    return is_mentioned("--snapshot-blob", words) || is_mentioned("--build-snapshot", words) ||
           is_mentioned("bytenode", words);
}

static void choose_node_options(struct jit_request *request, char **words,
                                const struct shared_options *shared)
{
    const char *users = getenv("NODE_OPTIONS");
    if (users && has_perf_option(users))
        return;
    struct node node = examine_node(*words);
    bool is_quiet = node.version >= OLDEST_QUIET_NODE && node.version <= NEWEST_QUIET_NODE;
    /* V8 aborts if it cannot make its map, and prints its log if it cannot make that. */
    const char *obstacle = !node.takes_map                       ? "it refuses " ALL_CODE
                           : uses_saved_code(words)              ? "saved code is tied to its flags"
                           : access("/tmp", W_OK) != 0           ? "it could not write in /tmp"
                           : !is_quiet && access(".", W_OK) != 0 ? "it could not write its log here"
                                                                 : NULL;
    if (obstacle && is_node(*words))
        warn_user(shared, "node is not asked to name its code: %s", obstacle);
    if (obstacle)
        return;
    bool has_frames = node.takes_interpreted_frames && !is_mentioned("jitless", words);
    /* The two blanks tell our options from the same ones in a script of the user's. */
    snprintf(request->node_options, sizeof request->node_options, "%s  %s",
             is_quiet ? ONLY_FUNCTIONS : ALL_CODE, has_frames ? INTERPRETED_FRAMES : "");
}

static bool has_dotnet_setting(const char *name)
{
    char current[64], older[64];
    snprintf(current, sizeof current, "DOTNET_%s", name);
    snprintf(older, sizeof older, "COMPlus_%s", name);
    return getenv(current) || getenv(older);
}

static struct jit_request request;

void ask_for_jit_names(struct child *child, char **words, const struct shared_options *shared)
{
    snprintf(request.recorder, sizeof request.recorder, "UNSPOOL_RECORDER=%d", (int)getpid());
    choose_node_options(&request, words, shared);
    if (!has_dotnet_setting("PerfMapEnabled"))
        request.dotnet_setting = "DOTNET_PerfMapEnabled=" DOTNET_VALUE;
    if (!*request.node_options && !request.dotnet_setting)
        return;
    if (!expect_jit_files(&request)) {
        if (errno != ENOENT)
            warn_user(shared, "node and .NET are not asked to name their code: inotify: %s",
                      strerror(errno));
        return;
    }
    set_child_variable(child, "UNSPOOL_RECORDER", strchr(request.recorder, '=') + 1);
    if (*request.node_options)
        prepend_to_child_variable(child, "NODE_OPTIONS", request.node_options, " ");
    if (request.dotnet_setting)
        set_child_variable(child, "DOTNET_PerfMapEnabled", DOTNET_VALUE);
    /* By default .NET 10 logs whole blocks of stubs, fails to, and then logs nothing more. */
    if (request.dotnet_setting && !has_dotnet_setting("PerfMapStubGranularity"))
        set_child_variable(child, "DOTNET_PerfMapStubGranularity", "2");
}

void explain_node_failure(int exit_status, const struct shared_options *shared)
{
    if (*request.node_options && exit_status &&
        (exit_status == SNAPSHOT_FAILURE || (exit_status < EXIT_BY_SIGNAL && has_node_run())))
        warn_user(shared, "node was given flags to name its code. If it refused a snapshot or "
                          "cached code because of them, use --no-jit-names");
}
