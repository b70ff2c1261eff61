/** Loads a library, and then counts the exceptions that the JVM makes out of faults. */
public class Recovers {
    static int[] nothing;
    static int count;

    static int descend() {
        return descend() + 1;
    }

    static void fault() {
        for (int i = 0; i < 50; i++) {
            try {
                nothing[0] = 1;
            } catch (NullPointerException expected) {
                count++;
            }
            try {
                descend();
            } catch (StackOverflowError expected) {
                count++;
            }
        }
    }

    public static void main(String[] arguments) throws InterruptedException {
        System.load(arguments[1]);
        fault();
        Thread later = new Thread(Recovers::fault);
        later.start();
        later.join();
        System.out.println(count);
    }
}
