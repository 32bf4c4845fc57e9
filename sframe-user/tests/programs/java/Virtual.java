/** Spins on a virtual thread, before and after it has been off its carrier. */
public class Virtual {
    static long sum;

    static void spin() {
        long end = System.nanoTime() + 500_000_000;
        while (System.nanoTime() < end) for (int n = 0; n < 1000; n++) sum += n;
    }

    static void fresh() { spin(); }
    static void thawed() { Thread.yield(); spin(); }
    static void nest(int depth) { if (depth == 0) thawed(); else nest(depth - 1); }

    public static void main(String[] arguments) throws Exception {
        Thread.ofVirtual().start(() -> { fresh(); nest(20); }).join();
    }
}
