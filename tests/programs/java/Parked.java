import java.io.IOException;
import java.lang.reflect.Method;
import java.util.concurrent.locks.LockSupport;
import java.util.function.IntUnaryOperator;
import java.util.stream.IntStream;

/**
 * Leaves a thread waiting under each kind of frame, and then prints a line. With -Xbatch, a method
 * is compiled before the call that asked for it goes on, so warming one up needs no waiting.
 */
public class Parked {
    static final Object LOCK = new Object();
    static final int FOR_C1 = 1000, FOR_C2 = 30000;
    static volatile int sink;

    /** Is compiled with this branch taken, so that waiting deoptimizes nothing. */
    static int pause(int round) {
        if (round % 16 == 0) {
            do LockSupport.parkNanos(round == 0 ? Long.MAX_VALUE : 0);
            while (round == 0);
        }
        return round;
    }

    static int inner(int round) {
        return pause(round) + 1;
    }

    static int middle(int round) {
        return inner(round) * 3;
    }

    static int byC1(int round) {
        return middle(round) + 1;
    }

    static int byC2(int round) {
        int sum = middle(round | 1);
        return sum + middle(round);
    }

    static void warmAndPause(IntUnaryOperator method, int rounds) {
        for (int round = rounds; round >= 0; round--) sink = method.applyAsInt(round);
    }

    /** Is replaced on the stack. */
    static void longLoop() {
        for (int round = 300000; round >= 0; round--) {
            if (round % 1024 == 0) sink = pause(round);
        }
    }

    static class Shape {
        int sides() {
            return 0;
        }
    }

    /** Loading this undoes the code that took Shape to have no subclass. */
    static class Square extends Shape {
        int sides() {
            return 4;
        }
    }

    static Shape shape = new Shape();

    static int undone(int round) {
        return middle(round) + shape.sides();
    }

    static int recurse(int depth, int round) {
        return depth == 0 ? pause(round) : recurse(depth - 1, round) + 1;
    }

    static native int throughC(int round);

    static int fromC(int round) {
        return middle(round);
    }

    static void reflected() throws Exception {
        Method method = Parked.class.getDeclaredMethod("middle", int.class);
        method.invoke(null, 0);
    }

    static class Initialized {
        static int value = pause(0);
    }

    static synchronized void naïve𝒳() {
        // A gap of more than seven lines takes the long form in a table of lines.
        sink = 1;
        //
        //
        //
        //
        //
        //
        //
        //
        for (int i = 0; i < 2; i += pause(i - 1)) {
            i++;
        }
    }

    static void blocked() {
        synchronized (LOCK) {
            sink++;
        }
    }

    interface Task {
        void run() throws Exception;
    }

    static void start(String name, Task task) throws InterruptedException {
        Thread thread = new Thread(() -> {
            try {
                task.run();
            } catch (Exception failure) {
                throw new IllegalStateException(failure);
            }
        }, name);
        thread.setDaemon(true);
        thread.start();
        while (thread.getState() != Thread.State.TIMED_WAITING
                && thread.getState() != Thread.State.BLOCKED) {
            Thread.sleep(1);
        }
    }

    public static void main(String[] arguments) throws IOException, InterruptedException {
        System.load(arguments[0]);
        start("interpreted", () -> middle(0));
        start("c1", () -> warmAndPause(Parked::byC1, FOR_C1));
        start("c2", () -> warmAndPause(Parked::byC2, FOR_C2));
        start("osr", Parked::longLoop);
        start("undone", () -> warmAndPause(Parked::undone, FOR_C2));
        shape = new Square();
        start("recursive", () -> warmAndPause(round -> recurse(round == 0 ? 300 : 3, round), FOR_C2));
        start("jni", () -> throughC(0));
        start("compiled-jni", () -> warmAndPause(Parked::throughC, FOR_C2));
        start("reflected", Parked::reflected);
        start("initializer", () -> sink = Initialized.value);
        start("unicode", Parked::naïve𝒳);
        start("stream", () -> IntStream.range(0, 1).boxed().map(Parked::middle).toList());
        start("sleeper", () -> Thread.sleep(Long.MAX_VALUE));
        synchronized (LOCK) {
            start("blocked", Parked::blocked);
            System.out.println("ready");
            System.in.read();
        }
    }
}
