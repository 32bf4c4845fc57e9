/** Spins on a virtual thread, before and after it has been off its carrier. */
public class Virtual {
    static long sum;

    /** Its carrier's CPU time in nanoseconds. The JVM tells none for a virtual thread. */
    static long used() {
        try (var file = new java.util.Scanner(new java.io.FileInputStream("/proc/thread-self/schedstat"))) {
            return file.nextLong();
        } catch (java.io.IOException error) {
            throw new java.io.UncheckedIOException(error);
        }
    }

    static void spin() {
        long end = used() + 500_000_000;
        while (used() < end) for (int n = 0; n < 50_000_000; n++) sum += n ^ sum >> 7;
    }

    static void fresh() { spin(); }
    static void thawed() { Thread.yield(); spin(); }
    static void nest(int depth) { if (depth == 0) thawed(); else nest(depth - 1); }

    public static void main(String[] arguments) throws Exception {
        Thread.ofVirtual().start(() -> { fresh(); nest(20); }).join();
    }
}
