/* What top's screen shows, and what each key does. */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "top.h"

enum {
    TITLES_LINE = 1,
    LINES_ABOVE_ROWS = 2, /* The heading and the titles. */
    LINES_BELOW_ROWS = 2, /* The last message and the keys. */
};

static void say(struct screen *screen, const char *message)
{
    snprintf(screen->message, sizeof screen->message, "%s", message);
}

/* ---- Rows ---- */

static struct view view_of_profile(const struct screen *screen)
{
    struct view view = screen->view;
    view.keys = screen->keys;
    view.search = *screen->search ? screen->search : NULL;
    return view;
}

static const unspool_function *find_opened(const struct screen *screen)
{
    const unspool_function *function;
    for (size_t i = 0; (function = unspool_profile_function_at(screen->profile, i)); i++) {
        if (strcmp(function->name, screen->opened_name) == 0 &&
            strcmp(function->module ? function->module : "", screen->opened_module) == 0)
            break;
    }
    return function;
}

static void choose_again(struct screen *screen)
{
    struct view view = view_of_profile(screen);
    free(screen->rows.items);
    screen->rows = (struct rows){.profile = screen->profile};
    bool is_chosen = true;
    const unspool_function *opened;
    if (screen->profile && !screen->opened_name)
        is_chosen = choose_rows(&screen->rows, screen->profile, &view, view.most_rows);
    else if (screen->profile && screen->keys == FUNCTION_KEYS && (opened = find_opened(screen)))
        is_chosen = choose_calls(&screen->rows, screen->profile, opened, &view, view.most_rows);
    if (!is_chosen)
        say(screen, "out of memory");
}

void show_profile(struct screen *screen, const struct news *news)
{
    unspool_profile_free(screen->profile);
    screen->profile = news->profile;
    screen->keys = news->keys;
    screen->seconds = news->seconds;
    choose_again(screen);
}

/* ---- Keys ---- */

static void close_function(struct screen *screen)
{
    free(screen->opened_name);
    free(screen->opened_module);
    screen->opened_name = screen->opened_module = NULL;
    screen->orders.keys = screen->view.keys;
    screen->chosen = screen->chosen_in_table;
}

static void open_function(struct screen *screen)
{
    if (screen->chosen >= screen->rows.count)
        return;
    if (!(screen->keys & UNSPOOL_GROUP_BY_FUNCTION)) {
        say(screen, "only a function has callers; g changes the grouping");
        return;
    }
    const unspool_function *function = screen->rows.items[screen->chosen].function;
    if (!screen->opened_name)
        screen->chosen_in_table = screen->chosen;
    close_function(screen);
    screen->opened_name = strdup(function->name);
    screen->opened_module = strdup(function->module ? function->module : "");
    if (!screen->opened_name || !screen->opened_module) {
        close_function(screen);
        say(screen, "out of memory");
        return;
    }
    screen->orders.keys = FUNCTION_KEYS;
    screen->chosen = 0;
}

static void group_by_next(struct screen *screen)
{
    static const uint64_t groupings[] = {FUNCTION_KEYS, LINE_KEYS, UNSPOOL_GROUP_BY_MODULE,
                                         THREAD_KEYS, UNSPOOL_GROUP_BY_PROGRAM};
    uint64_t next = groupings[0];
    for (size_t i = 1; i < sizeof groupings / sizeof *groupings; i++)
        next = groupings[i - 1] == screen->view.keys ? groupings[i] : next;
    screen->view.keys = next;
    settle_view(&screen->view);
    screen->orders.keys = screen->view.keys;
}

/* These keys change the table, so they lead back to its top. */
static void press_table_key(struct screen *screen, int key)
{
    close_function(screen);
    screen->chosen = 0;
    if (key == 's') {
        screen->view.order = (screen->view.order + 1) % ORDER_COUNT;
        settle_view(&screen->view);
    } else if (key == 'g') {
        group_by_next(screen);
    } else {
        screen->is_typing = true;
    }
}

static void type_key(struct screen *screen, int key)
{
    char *search = screen->search;
    size_t size = strlen(search);
    if (key == OPEN_KEY || key == BACK_KEY) {
        screen->is_typing = false;
        size = key == OPEN_KEY ? size : 0;
    } else if (key == ERASE_KEY) {
        while (size && (search[--size] & 0xc0) == 0x80)
            continue;
    } else if (key <= UINT8_MAX && size + 1 < sizeof screen->search) {
        search[size++] = (char)key;
    }
    search[size] = '\0';
}

static size_t moved_choice(const struct screen *screen, int key)
{
    size_t chosen = screen->chosen,
           step = key == PAGE_UP_KEY || key == PAGE_DOWN_KEY ? screen->page_size : 1;
    if (key == UP_KEY || key == 'k' || key == PAGE_UP_KEY)
        return chosen > step ? chosen - step : 0;
    if (key == DOWN_KEY || key == 'j' || key == PAGE_DOWN_KEY)
        return chosen + step;
    return key == HOME_KEY ? 0 : key == END_KEY ? screen->rows.count : chosen;
}

static void keep_choice_among_rows(struct screen *screen)
{
    if (screen->rows.count && screen->chosen >= screen->rows.count)
        screen->chosen = screen->rows.count - 1;
}

void press_key(struct screen *screen, int key)
{
    *screen->message = '\0';
    if (screen->is_typing)
        type_key(screen, key);
    else if (key == 's' || key == 'g' || key == '/')
        press_table_key(screen, key);
    else if (key == OPEN_KEY)
        open_function(screen);
    else if ((key == BACK_KEY || key == ERASE_KEY) && screen->opened_name)
        close_function(screen);
    else if (key == BACK_KEY)
        *screen->search = '\0';
    else if (key == 'p' || key == ' ')
        screen->orders.is_paused = !screen->orders.is_paused;
    else if (key == 'w')
        screen->orders.saves = true;
    else if (key == 'z')
        screen->orders.forgets = true;
    else if (key == 'q')
        screen->wants_to_quit = true;
    else
        screen->chosen = moved_choice(screen, key);
    choose_again(screen);
    keep_choice_among_rows(screen);
}

/* ---- Drawing ---- */

struct heading heading_of_screen(const struct screen *screen)
{
    if (!screen->profile)
        return (struct heading){"waiting for samples"};
    struct heading heading = heading_of(screen->profile);
    size_t used = strlen(heading.text);
    snprintf(heading.text + used, sizeof heading.text - used, ", over %.1fs", screen->seconds);
    return heading;
}

static void scroll_to_choice(struct screen *screen)
{
    size_t count = screen->rows.count, page = screen->page_size, first = screen->first_shown;
    keep_choice_among_rows(screen);
    if (first + page <= screen->chosen)
        first = screen->chosen + 1 - page;
    if (first + page > count)
        first = count > page ? count - page : 0;
    screen->first_shown = first < screen->chosen ? first : screen->chosen;
}

/* Fills the lines of the titles and of the rows. */
static void write_rows(struct screen *screen, FILE *stream, size_t width)
{
    struct view view = view_of_profile(screen);
    struct table table = {0};
    size_t count = 0;
    if (screen->rows.count) {
        tabulate_rows(&table, &screen->rows, &view, screen->first_shown, screen->page_size);
        fit_table(&table, width);
        write_titles(&table, stream);
        fputc('\n', stream);
        count = count_rows(&table);
    } else if (screen->opened_name) {
        print_line(stream, width, "no samples now of %s", screen->opened_name);
    } else {
        print_line(stream, width, "%s", view.search ? "no row matches the filter" : "");
    }
    for (size_t row = 0; row < screen->page_size; row++) {
        if (row < count)
            write_row(&table, row, stream);
        fputc('\n', stream);
    }
    if (table.is_out_of_memory)
        say(screen, "out of memory");
    free_table(&table);
}

static void write_lines(struct screen *screen, FILE *stream, size_t width)
{
    static const char *const orders[] = {
        [ORDER_BY_SELF] = "self", [ORDER_BY_TOTAL] = "total", [ORDER_BY_NAME] = "name"};
    bool is_filtered = *screen->search && !screen->opened_name;
    print_line(stream, width, "%s%s; by %s%s%s", screen->orders.is_paused ? "PAUSED  " : "",
               heading_of_screen(screen).text,
               screen->opened_name ? "calls" : orders[screen->view.order],
               is_filtered ? "; filter: " : "", is_filtered ? screen->search : "");
    write_rows(screen, stream, width);
    print_line(stream, width, "%s", screen->message);
    if (screen->is_typing)
        print_line(stream, width, "Filter: %s_  (Enter keeps it, Esc clears it)", screen->search);
    else
        print_line(stream, width, "q quit  %s  / filter  s sort  g group  p pause  w save  z zero",
                   screen->opened_name ? "Esc back" : "Enter callers");
}

void draw_screen(struct screen *screen)
{
    struct terminal_size size = size_of_terminal(STDOUT_FILENO);
    size_t fixed = LINES_ABOVE_ROWS + LINES_BELOW_ROWS, text_size;
    screen->page_size = size.height > fixed ? size.height - fixed : 1;
    scroll_to_choice(screen);
    char *text = NULL;
    FILE *stream = open_memstream(&text, &text_size);
    if (stream) {
        write_lines(screen, stream, size.width);
        fclose(stream);
    }
    size_t chosen_line = LINES_ABOVE_ROWS + screen->chosen - screen->first_shown;
    if (size.width) /* It has none once it has hung up. */
        paint_terminal(text ? text : "out of memory", size, TITLES_LINE,
                       screen->rows.count ? chosen_line : SIZE_MAX);
    free(text);
}

void free_screen(struct screen *screen)
{
    close_function(screen);
    free(screen->rows.items);
    unspool_profile_free(screen->profile);
}
