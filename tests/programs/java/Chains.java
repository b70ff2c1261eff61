import java.io.InputStream;
import java.lang.invoke.MethodHandle;
import java.lang.invoke.MethodHandles;
import java.lang.invoke.MethodType;
import java.lang.management.ManagementFactory;
import java.lang.management.ThreadMXBean;
import java.math.BigInteger;
import java.nio.charset.StandardCharsets;
import java.security.MessageDigest;
import java.util.zip.CRC32;
import java.util.zip.CRC32C;
import javax.crypto.Cipher;
import javax.crypto.spec.SecretKeySpec;

/**
 * Work whose call chains are known: each call between this file's methods is marked with its
 * callees. Arguments: the JNI library, milliseconds of processor time for each part, and the parts.
 */
public class Chains {
    static volatile long sink;
    static final byte[] DATA = new byte[8192];

    // ---- Small methods, so that many samples fall in prologues, epilogues and adapters ----

    interface Step {
        int take(int n);
    }

    static class First implements Step {
        public int take(int n) {
            return n + 1;
        }
    }

    static class Second implements Step {
        public int take(int n) {
            return n ^ 5;
        }
    }

    static class Third implements Step {
        public int take(int n) {
            return fibonacci(n & 3); // calls fibonacci
        }
    }

    static final Step[] STEPS = {new First(), new Second(), new Third()};

    static int fibonacci(int n) {
        return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2); // calls fibonacci
    }

    /** The tests keep this one from being compiled. It has arguments on the stack. */
    static long interpreted(int a, long b, int c, int d, int e, int f, int g, long h) {
        return compiled(a, b, c, d, e, f, g, h) + (long) Math.sqrt(a); // calls compiled
    }

    static long compiled(int a, long b, int c, int d, int e, int f, int g, long h) {
        return a + b + c + d + e + f + g + h;
    }

    static void calls() {
        int n = 0;
        for (int i = 0; i < 300; i++) n = STEPS[i % 3].take(n); // calls take
        for (int i = 0; i < 30; i++) n += interpreted(i, 1, 2, 3, 4, 5, 6, n); // calls interpreted
        sink = n + fibonacci(11); // calls fibonacci
    }

    // ---- Hand-written stubs ----

    static final BigInteger LARGE = BigInteger.ONE.shiftLeft(2000).subtract(BigInteger.TEN);
    static MessageDigest[] digests;
    static Cipher cipher;

    static void intrinsics() throws Exception {
        if (cipher == null) {
            digests = new MessageDigest[] {
                MessageDigest.getInstance("MD5"),
                MessageDigest.getInstance("SHA-1"),
                MessageDigest.getInstance("SHA-256"),
                MessageDigest.getInstance("SHA-512"),
            };
            cipher = Cipher.getInstance("AES/CTR/NoPadding");
            cipher.init(Cipher.ENCRYPT_MODE, new SecretKeySpec(new byte[16], "AES"));
        }
        for (MessageDigest digest : digests) digest.update(DATA, 0, 256);
        cipher.update(DATA, 0, 256, DATA, 256);
        CRC32 crc = new CRC32();
        crc.update(DATA);
        CRC32C crc32c = new CRC32C();
        crc32c.update(DATA);
        System.arraycopy(DATA, 0, DATA, 1, 8000);
        double x = crc.getValue() + crc32c.getValue();
        for (int i = 0; i < 8; i++) x = Math.pow(Math.abs(Math.sin(x)), 1.5) + Math.exp(i);
        sink = (long) x + LARGE.multiply(LARGE.add(BigInteger.ONE)).bitLength();
    }

    // ---- Native code, exceptions and method handles ----

    static native int throughC(int n); // calls fromC

    static int fromC(int n) {
        return fibonacci(n & 7); // calls fibonacci
    }

    static void jni() {
        for (int i = 0; i < 20; i++) sink = throughC(i); // calls throughC
    }

    static int thrower(int depth) {
        if (depth == 0) throw new IllegalStateException();
        return thrower(depth - 1) + 1; // calls thrower
    }

    static void exceptions() {
        try {
            thrower(6); // calls thrower
        } catch (IllegalStateException expected) {
            sink++;
        }
    }

    static MethodHandle handle;

    static void handles() throws Throwable {
        if (handle == null) {
            MethodType type = MethodType.methodType(int.class, int.class);
            handle = MethodHandles.lookup().findStatic(Chains.class, "fibonacci", type);
        }
        for (int i = 0; i < 100; i++) sink = (int) handle.invokeExact(i & 1); // calls fibonacci
    }

    // ---- The collector's barriers and safepoints ----

    static final Object[] KEPT = new Object[1 << 14];

    static void garbage() {
        for (int i = 0; i < 1000; i++) KEPT[(int) sink++ & KEPT.length - 1] = new long[i & 63];
    }

    // ---- Classes that are loaded, compiled, deoptimized and unloaded, at the same addresses ----

    public static class Guest0 implements Runnable {
        static int work(int n) {
            return n < 60000 ? n * 31 % 7 : n / 3;
        }

        public void run() {
            int sum = 0;
            for (int i = 0; i < 120000; i++) sum += work(i); // calls work
            System.identityHashCode(sum);
        }
    }

    static class Loader extends ClassLoader {
        Runnable load(int number) throws Exception {
            try (InputStream in = Chains.class.getResourceAsStream("Chains$Guest0.class")) {
                String code = new String(in.readAllBytes(), StandardCharsets.ISO_8859_1);
                byte[] renamed =
                        code.replace("Guest0", "Guest" + number).getBytes(StandardCharsets.ISO_8859_1);
                Class<?> guest = defineClass(null, renamed, 0, renamed.length);
                return (Runnable) guest.getConstructor().newInstance();
            }
        }
    }

    static void host1(Runnable guest) {
        guest.run(); // calls Guest1.run
    }

    static void host2(Runnable guest) {
        guest.run(); // calls Guest2.run
    }

    static void host3(Runnable guest) {
        guest.run(); // calls Guest3.run
    }

    static int guestCount;

    static void unloading() throws Exception {
        System.gc();
        int number = guestCount++ % 3 + 1;
        Runnable guest = new Loader().load(number); // calls <init> load
        for (int i = 0; i < 30; i++) {
            if (number == 1) host1(guest); // calls host1
            if (number == 2) host2(guest); // calls host2
            if (number == 3) host3(guest); // calls host3
        }
    }

    /** Each collection frees the code that a better compiler has replaced, for the next to use. */
    static void collecting() throws Throwable {
        for (int i = 0; i < 100; i++) {
            calls(); // calls calls
            exceptions(); // calls exceptions
            handles(); // calls handles
        }
        System.gc();
    }

    static void run(String part) throws Throwable {
        switch (part) {
            case "calls" -> calls(); // calls calls
            case "intrinsics" -> intrinsics(); // calls intrinsics
            case "jni" -> jni(); // calls jni
            case "exceptions" -> exceptions(); // calls exceptions
            case "handles" -> handles(); // calls handles
            case "garbage" -> garbage(); // calls garbage
            case "unloading" -> unloading(); // calls unloading
            case "collecting" -> collecting(); // calls collecting
            default -> throw new IllegalArgumentException(part);
        }
    }

    public static void main(String[] arguments) throws Throwable {
        System.load(arguments[0]);
        ThreadMXBean clock = ManagementFactory.getThreadMXBean();
        for (int i = 2; i < arguments.length; i++) {
            long end = clock.getCurrentThreadCpuTime() + Long.parseLong(arguments[1]) * 1000000;
            int rounds = arguments[i].endsWith("ing") ? 1 : 100;
            while (clock.getCurrentThreadCpuTime() < end) {
                for (int round = 0; round < rounds; round++) run(arguments[i]); // calls run
            }
        }
        System.out.println("done");
        System.in.read();
    }
}
