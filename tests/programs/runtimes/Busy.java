import java.lang.management.ManagementFactory;
import java.lang.management.ThreadMXBean;
import java.util.ArrayList;
import java.util.List;

/** Runs through the interpreter, both compilers, stubs, and calls into the VM. */
public class Busy {
    static double leaf(int n) {
        double sum = 0;
        for (int i = 0; i < n; i++) sum += Math.sqrt(i) * 3;
        return sum;
    }

    static double fibonacci(int n) {
        return n < 2 ? leaf(40) : fibonacci(n - 1) + fibonacci(n - 2);
    }

    static int sorts() {
        List<String> items = new ArrayList<>();
        for (int i = 0; i < 2000; i++) items.add(Integer.toString(i * 7919 % 2003));
        items.sort(null);
        return items.size() + new Throwable().getStackTrace().length;
    }

    static double outer() {
        return fibonacci(16) + sorts();
    }

    public static void main(String[] arguments) {
        double sum = 0;
        ThreadMXBean clock = ManagementFactory.getThreadMXBean();
        long end = Long.parseLong(arguments[0]) * 1000000;
        while (clock.getCurrentThreadCpuTime() < end) sum += outer();
        System.err.println(sum);
    }
}
