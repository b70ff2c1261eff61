import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.util.Arrays;
import javax.tools.ToolProvider;

/**
 * Runs javac with its own arguments for each line of input, and prints the seconds that it took.
 * A line that is not empty is a command for async-profiler instead.
 */
public class CompileOften {
    static void serve(String[] arguments) throws Exception {
        BufferedReader input = new BufferedReader(new InputStreamReader(System.in));
        for (String line; (line = input.readLine()) != null; ) {
            long start = System.nanoTime();
            if (!line.isEmpty()) {
                Class<?> profiler = Class.forName("one.profiler.AsyncProfiler");
                Object instance = profiler.getMethod("getInstance").invoke(null);
                profiler.getMethod("execute", String.class).invoke(instance, line);
            } else if (ToolProvider.getSystemJavaCompiler().run(null, null, null, arguments) != 0) {
                throw new IllegalStateException(Arrays.toString(arguments));
            }
            System.out.println((System.nanoTime() - start) / 1e9);
        }
    }

    public static void main(String[] arguments) {
        new Thread(() -> {
            try {
                serve(arguments);
            } catch (Exception failure) {
                throw new IllegalStateException(failure);
            }
        }, "workload").start();
    }
}
