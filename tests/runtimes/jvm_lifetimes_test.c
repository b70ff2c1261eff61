#include "unit.h"

#if UNSPOOL_WITH_ELF
#include "runtimes/hotspot/lifetimes.h"

#define MILLISECONDS(count) (UINT64_C(1000000) * (count))

enum {
    DELAY = 20, /* From a sample to its walk. */
};

/* A JVM, as far as one of its counts of unloadings goes. */
struct watched {
    uint64_t count;
    struct unloadings unloadings;
};

static bool read_count(void *context, uint64_t address, void *out, size_t size)
{
    (void)address;
    memcpy(out, &((struct watched *)context)->count, size);
    return true;
}

static struct lifetime read_at(struct watched *jvm, uint64_t time)
{
    struct runtime_stack stack = {{NULL, read_count, jvm},
                                  .time = MILLISECONDS(time - DELAY),
                                  .time_now = MILLISECONDS(time)};
    return us_jvm_begin_lifetime(&jvm->unloadings, &stack);
}

static bool was_there(const struct watched *jvm, struct lifetime lifetime, uint64_t time)
{
    return us_jvm_was_there(&jvm->unloadings, &lifetime, MILLISECONDS(time));
}

TEST(only_an_unloading_between_sample_and_reading_is_doubted)
{
    struct watched jvm = {.unloadings.counter = 1};
    struct lifetime first = read_at(&jvm, 100);
    read_at(&jvm, 200);
    jvm.count++;
    read_at(&jvm, 210);
    struct lifetime second = read_at(&jvm, 300);
    assert_true(was_there(&jvm, first, 50) && was_there(&jvm, first, 200));
    assert_false(was_there(&jvm, first, 205) || was_there(&jvm, first, 250));
    assert_false(was_there(&jvm, second, 150) || was_there(&jvm, second, 205));
    assert_true(was_there(&jvm, second, 210) && was_there(&jvm, second, 9000));
}

TEST(unloadings_before_the_first_reading_may_have_been_at_any_time)
{
    struct watched jvm = {5, {.counter = 1}};
    struct lifetime lifetime = read_at(&jvm, 100);
    assert_false(was_there(&jvm, lifetime, 99));
    assert_true(was_there(&jvm, lifetime, 100));
}

TEST(a_method_is_read_again_after_an_unloading_or_a_second)
{
    struct watched jvm = {.unloadings.counter = 1};
    struct lifetime lifetime = read_at(&jvm, 100);
    read_at(&jvm, 200);
    assert_false(us_jvm_may_have_changed(&jvm.unloadings, &lifetime, MILLISECONDS(500)));
    assert_true(us_jvm_may_have_changed(&jvm.unloadings, &lifetime, MILLISECONDS(1200)));
    jvm.count++;
    read_at(&jvm, 300);
    assert_false(us_jvm_may_have_changed(&jvm.unloadings, &lifetime, MILLISECONDS(190)));
    assert_true(us_jvm_may_have_changed(&jvm.unloadings, &lifetime, MILLISECONDS(250)));
}

TEST(a_method_that_was_read_after_its_class_had_gone_is_read_again)
{
    struct watched jvm = {.unloadings.counter = 1};
    read_at(&jvm, 100);
    jvm.count++;
    read_at(&jvm, 105);
    struct lifetime remains = read_at(&jvm, 110), successor = read_at(&jvm, 140);
    assert_true(us_jvm_may_have_changed(&jvm.unloadings, &remains, MILLISECONDS(150)));
    assert_false(was_there(&jvm, remains, 150));
    assert_false(us_jvm_may_have_changed(&jvm.unloadings, &successor, MILLISECONDS(150)));
}

static uint64_t much_later(void)
{
    return MILLISECONDS(300);
}

TEST(an_unloading_during_a_walk_is_doubted)
{
    struct watched jvm = {.unloadings.counter = 1};
    read_at(&jvm, 100);
    jvm.count++;
    struct runtime_stack stack = {{NULL, read_count, &jvm},
                                  .time = MILLISECONDS(80),
                                  .time_now = MILLISECONDS(100),
                                  .read_clock = much_later};
    struct lifetime lifetime = us_jvm_begin_lifetime(&jvm.unloadings, &stack);
    assert_false(was_there(&jvm, lifetime, 80) || was_there(&jvm, lifetime, 200));
}

TEST(no_unloading_is_forgotten)
{
    struct watched jvm = {.unloadings.counter = 1};
    struct lifetime lifetime = read_at(&jvm, 100);
    for (uint64_t i = 0; i < 3 * (uint64_t)REMEMBERED_UNLOADINGS; i++) {
        jvm.count++;
        read_at(&jvm, 110 + i);
    }
    assert_false(was_there(&jvm, lifetime, 105));
}

TEST(with_no_count_only_the_time_between_two_readings_is_sure)
{
    struct watched jvm = {0};
    struct lifetime lifetime = read_at(&jvm, 200);
    assert_false(was_there(&jvm, lifetime, 190));
    struct runtime_stack later = {.time = MILLISECONDS(280), .time_now = MILLISECONDS(300)};
    extend_lifetime(&lifetime, &later);
    read_at(&jvm, 400);
    assert_true(was_there(&jvm, lifetime, 210) && was_there(&jvm, lifetime, 300));
    assert_false(was_there(&jvm, lifetime, 310));
}

TEST(a_replacement_shows_an_unloading_that_was_not_counted)
{
    struct watched jvm = {.unloadings.counter = 1};
    struct lifetime lifetime = read_at(&jvm, 200);
    assert_true(was_there(&jvm, lifetime, 190));
    us_jvm_note_replacement(&jvm.unloadings, (struct period){MILLISECONDS(180), MILLISECONDS(200)});
    assert_false(was_there(&jvm, lifetime, 190));
}

TEST(a_reading_proves_nothing_across_an_unloading)
{
    struct watched jvm = {.unloadings.counter = 1};
    struct lifetime before = read_at(&jvm, 100);
    read_at(&jvm, 200);
    jvm.count++;
    read_at(&jvm, 205);
    struct lifetime remains = read_at(&jvm, 210), after = read_at(&jvm, 300);
    assert_true(us_jvm_is_undisturbed(&jvm.unloadings, &before, MILLISECONDS(200)));
    assert_false(us_jvm_is_undisturbed(&jvm.unloadings, &remains, MILLISECONDS(208)));
    assert_false(us_jvm_is_undisturbed(&jvm.unloadings, &after, before.ran_at));
    assert_true(us_jvm_is_undisturbed(&jvm.unloadings, &after, MILLISECONDS(208)));
}

TEST(the_count_is_read_after_each_sample_and_may_be_lost)
{
    struct watched jvm = {.unloadings.counter = 1};
    struct lifetime lifetime = read_at(&jvm, 100);
    struct runtime_stack ended = {.time = MILLISECONDS(100) + 1, .time_now = MILLISECONDS(100) + 2};
    us_jvm_watch_unloadings(&jvm.unloadings, &ended);
    assert_true(us_jvm_is_undisturbed(&jvm.unloadings, &lifetime, MILLISECONDS(100)));
    assert_false(us_jvm_is_undisturbed(&jvm.unloadings, &lifetime, ended.time));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_an_unloading_between_sample_and_reading_is_doubted),
        cmocka_unit_test(unloadings_before_the_first_reading_may_have_been_at_any_time),
        cmocka_unit_test(a_method_is_read_again_after_an_unloading_or_a_second),
        cmocka_unit_test(a_method_that_was_read_after_its_class_had_gone_is_read_again),
        cmocka_unit_test(an_unloading_during_a_walk_is_doubted),
        cmocka_unit_test(no_unloading_is_forgotten),
        cmocka_unit_test(with_no_count_only_the_time_between_two_readings_is_sure),
        cmocka_unit_test(a_replacement_shows_an_unloading_that_was_not_counted),
        cmocka_unit_test(a_reading_proves_nothing_across_an_unloading),
        cmocka_unit_test(the_count_is_read_after_each_sample_and_may_be_lost),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
#else
int main(void)
{
    return 0;
}
#endif
