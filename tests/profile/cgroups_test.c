#include "unit.h"

#if UNSPOOL_WITH_RECORDING
#include "profile/cgroups.h"

#define ID "0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"
#define OUTER "ffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffff"

TEST(labels_in_the_paths_of_runtimes)
{
    static const struct {
        const char *lines, *container, *unit;
    } cases[] = {
        {"0::/\n", "", ""},
        {"0::/system.slice/nginx.service\n", "", "nginx.service"},
        {"0::/system.slice/gone.service (deleted)\n", "", "gone.service"},
        {"0::/user.slice/user@0.service/app.slice/a:b.scope\n", "", "a:b.scope"},
        {"0::/docker/" ID "\n", ID, ""},
        {"0::/docker/" OUTER "/docker/" ID "/init\n", ID, ""},
        {"0::/../../kubepods.slice/crio-" ID ".scope/container\n", ID, "crio-" ID ".scope"},
        {"0::/containerd.service/pod1.slice:cri-containerd:" ID "\n", ID, "containerd.service"},
        {"0::/machine.slice/libpod-conmon-" ID ".scope\n", "", "libpod-conmon-" ID ".scope"},
        {"0::/docker/0" ID "/x" ID "\n", "", ""},
        {"4:cpu:/docker/" ID "\n2:name=systemd:/a.service\n1:pids:/b.service\n0::/\n", ID,
         "a.service"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct cgroup_labels labels = us_parse_cgroups(bytes_of_string(cases[i].lines));
        if (!bytes_equal(labels.container, bytes_of_string(cases[i].container)) ||
            !bytes_equal(labels.unit, bytes_of_string(cases[i].unit)))
            fail_msg("wrong labels for %s", cases[i].lines);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(labels_in_the_paths_of_runtimes)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
#else
int main(void)
{
    return 0;
}
#endif
