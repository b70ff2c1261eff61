/* Which kernels get the BPF program. */
#include <string.h>

#include "unit.h"

#if UNSPOOL_WITH_BPF
#include "sampler/bpf/kernels.h"

TEST(old_and_freezing_kernels_are_refused)
{
    static const struct {
        const char *release, *version, *reason;
    } kernels[] = {
        {"4.19.0-27-amd64", "#1 SMP Debian 4.19.316-1 (2024-06-25)", "needs Linux 5.17"},
        {"5.15.0-122-generic", "#132-Ubuntu SMP", "needs Linux 5.17"},
        {"5.17.0", "#1 SMP", NULL},
        {"5.18.19", "#1 SMP", NULL},
        {"5.19.0-50-generic", "#50-Ubuntu SMP", "freeze"},
        {"6.0", "#1 SMP", "freeze"},
        {"6.1.0-9-amd64", "#1 SMP PREEMPT_DYNAMIC Debian 6.1.27-1 (2023-05-08)", "freeze"},
        {"6.1.0-10-amd64", "#1 SMP PREEMPT_DYNAMIC Debian 6.1.37-1 (2023-07-03)", NULL},
        {"6.1.0-rpi7-rpi-v8", "#1 SMP PREEMPT Debian 1:6.1.63-1+rpt1 (2023-11-24)", NULL},
        {"6.1.0-custom", "#1 SMP built on Debian 12.4", "freeze"},
        {"6.1.35", "#1 SMP", "freeze"},
        {"6.1.36", "#1 SMP", NULL},
        {"6.1.27-43.48.amzn2023.x86_64", "#1 SMP", "freeze"},
        {"6.2.16-300.fc38.x86_64", "#1 SMP", "freeze"},
        {"6.3.9-arch1-1", "#1 SMP", "freeze"},
        {"6.3.10", "#1 SMP", NULL},
        {"6.4.0-rc1", "#1 SMP", NULL},
        {"7.3.0", "#1 SMP", NULL},
        {"", "", "needs Linux 5.17"},
    };
    for (size_t i = 0; i < sizeof kernels / sizeof *kernels; i++) {
        unspool_error error = {0};
        bool suits = us_kernel_suits_bpf(kernels[i].release, kernels[i].version, &error);
        if (suits != !kernels[i].reason || (!suits && !strstr(error.message, kernels[i].reason)))
            fail_msg("%s: %s", kernels[i].release, suits ? "accepted" : error.message);
    }
}
#else
TEST(old_and_freezing_kernels_are_refused)
{
    print_message("This build has no BPF.\n");
    skip();
}
#endif

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(old_and_freezing_kernels_are_refused)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
